"""The interface through which the trainer fits any architecture."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

from torch import Tensor

from ....core.feedback import Feedback
from ....protocol import FitOptions, TrainingSummary
from ...backend.devices import ComputeContext
from ...networks.common.base import Network
from ..augmentation import RadiometricAugmentation
from ..config import TrainingConfig
from ..dataset import LabelTensors, PixelDataset
from ..finetuning.prior import BaseModelPrior

NetworkT = TypeVar("NetworkT", bound=Network)


@dataclass(eq=False)
class TrainingProcedure(ABC, Generic[NetworkT]):
    """How one architecture's classifier is fitted, and the state that all its fits share.

    Attributes:
        initial_network: The weights from which each fit starts. Fits modify copies of it.
        dataset: The pixels, as encoded by that network's encoder.
        augmentation: The pool of radiometric perturbations.
        prior: The base model, when fine-tuning keeps its classes.
        config: The training configuration.
    """

    initial_network: NetworkT
    dataset: PixelDataset
    augmentation: RadiometricAugmentation
    prior: BaseModelPrior | None
    config: TrainingConfig

    @property
    @abstractmethod
    def fold_epochs(self) -> int:
        """The default number of epochs for a cross-validation fold."""

    @abstractmethod
    def fit_classifier(
        self,
        network: NetworkT,
        labels: LabelTensors,
        options: FitOptions,
        compute_context: ComputeContext,
    ) -> TrainingSummary:
        """Train and calibrate a network, and leave it in evaluation mode on the training device.

        Args:
            network: A copy of `initial_network`, with at least two classes.
            labels: The training labels.
            options: The user's options.
            compute_context: The device, the threads and the progress listener.
        """

    @abstractmethod
    def predict_logits(
        self, network: NetworkT, pixel_indices: Tensor, feedback: Feedback
    ) -> Tensor:
        """Return uncalibrated logits as a map would have them, shape (class, pixel), on the CPU.

        Args:
            network: A trained network, on any device.
            pixel_indices: Indices into the dataset.
            feedback: Is checked for cancellation.
        """
