"""The engine's implementation of the protocol's `DatasetCollector` and `Trainer`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ... import protocol
from ...modelcard import ModelBands, ModelCard
from ...modelcard.specs import NetworkSpec
from ...protocol import (
    BandMatch,
    FitOptions,
    FoldResult,
    ImageSample,
    LabelSet,
    LeaveOneGroupOutResult,
    LibrarySpectra,
    RadiometricCorrection,
    TrainingSummary,
)
from ..backend.arrays import CPU
from ..backend.devices import ComputeContext
from ..backend.torch_backend import limit_to_one_thread, seed_random_state
from ..networks.common.base import Network
from .config import TrainingConfig
from .dataset import ImagePixelCollector, LabelTensors, PixelDatasetBuilder
from .diagnostics.importance import compute_permutation_importance
from .library_mixing import add_library_mixtures
from .trainer import NetworkTrainer, fit_encoder

# Wraps a fitted network as a remote object. The caller supplies it, because `engine.service`
# implements models and imports this module.
ModelFactory = Callable[[Network, TrainingSummary], protocol.FittedModel]


@dataclass(frozen=True, kw_only=True)
class TrainingContext:
    """What every step of one training run shares.

    Attributes:
        seed: Seed of every random draw.
        compute_context: The device, threads and feedback of the job.
        create_model: Wraps each fitted network.
    """

    seed: int
    compute_context: ComputeContext
    create_model: ModelFactory


def start_training(
    network_spec: NetworkSpec,
    bands: ModelBands,
    band_matches: Sequence[BandMatch],
    samples: Sequence[ImageSample],
    context: TrainingContext,
) -> protocol.DatasetCollector:
    """Fit a new encoder, and return the collector for a model that uses it.

    Args:
        network_spec: Architecture and widths of the network.
        bands: The model's input bands.
        band_matches: Conversion of each training image's bands.
        samples: Unlabelled windows of the training images.
        context: The seed, the device and the model factory.
    """
    encoder = fit_encoder(network_spec, bands, band_matches, samples)
    return _DatasetCollector(PixelDatasetBuilder(encoder), None, context)


def start_fine_tuning(
    base_network: Network,
    base_corrections: Sequence[RadiometricCorrection | None] | None,
    band_matches: Sequence[BandMatch],
    samples: Sequence[ImageSample],
    context: TrainingContext,
) -> protocol.DatasetCollector:
    """Return the collector for a model that is initialised from another.

    Args:
        base_network: The network to start from. Its encoder is reused unless it is obsolete.
        base_corrections: For each image, the correction with which to compute the base network's
            predictions for distillation. None disables distillation.
        band_matches: Conversion of each training image's bands.
        samples: Unlabelled windows of the training images.
        context: The seed, the device and the model factory.
    """
    encoder = base_network.encoder
    network_spec = base_network.card.network.get_fine_tuning_spec()
    if network_spec != encoder.spec:
        encoder = fit_encoder(network_spec, encoder.bands, band_matches, samples)
    if base_corrections is None:
        builder = PixelDatasetBuilder(encoder)
    else:
        builder = PixelDatasetBuilder(encoder, base_network, base_corrections)
    return _DatasetCollector(builder, base_network, context)


def compute_network_importances(
    network: Network,
    encoded_pixels: np.ndarray,
    class_indices: np.ndarray,
    band_ranges: list[list[int]],
) -> np.ndarray:
    """Return the permutation importance of each band range, shape (class, range).

    Args:
        network: The fitted network.
        encoded_pixels: Output of its encoder, shape (pixel, channel).
        class_indices: True class of each pixel.
        band_ranges: Indices of the model bands in each range.
    """
    with seed_random_state(CPU, 0), limit_to_one_thread():
        importances = compute_permutation_importance(
            network,
            torch.tensor(encoded_pixels),
            torch.tensor(class_indices).long(),
            band_ranges,
            TrainingConfig().importance,
        )
    return importances.numpy()


class _DatasetCollector(protocol.DatasetCollector):
    def __init__(
        self, builder: PixelDatasetBuilder, base_network: Network | None, context: TrainingContext
    ) -> None:
        self._builder = builder
        self._base_network = base_network
        self._context = context

    def open_image(
        self, image_index: int, band_match: BandMatch, read_bands: list[int]
    ) -> protocol.ImageCollector:
        return ImagePixelCollector(self._builder, image_index, band_match, read_bands)

    def build_trainer(
        self,
        card: ModelCard,
        base_class_indices: list[int],
        library: LibrarySpectra | None = None,
        config_overrides: dict[str, object] | None = None,
    ) -> protocol.Trainer:
        config = TrainingConfig().with_overrides(config_overrides or {})
        context = self._context
        encoder = self._builder.encoder
        dataset = self._builder.build()
        library_labels = None
        if library:
            spectra = torch.tensor(library.spectra).float()
            class_indices = torch.tensor(library.class_indices)
            with seed_random_state(CPU, context.seed):
                dataset, library_labels = add_library_mixtures(
                    dataset, encoder, spectra, class_indices, config.library_mixing
                )
        trainer = NetworkTrainer(
            card,
            encoder,
            dataset,
            context.seed,
            context.compute_context,
            self._base_network,
            base_class_indices,
            config,
        )
        return _Trainer(trainer, library_labels, context.create_model)


class _Trainer(protocol.Trainer):
    """Converts label sets to tensors, and adds the library's labels to every fit."""

    def __init__(
        self,
        trainer: NetworkTrainer,
        library_labels: LabelTensors | None,
        create_model: ModelFactory,
    ) -> None:
        self._trainer = trainer
        self._library_labels = library_labels
        self._create_model = create_model

    def fit(self, labels: LabelSet, options: FitOptions) -> protocol.FittedModel:
        train_tensors = self._to_tensors(labels).concatenate(self._library_labels)
        network, summary = self._trainer.fit(train_tensors, options)
        return self._create_model(network, summary)

    def fit_and_predict(
        self,
        train_labels: LabelSet,
        test_labels: LabelSet,
        options: FitOptions,
        band_ranges: list[list[int]],
    ) -> FoldResult:
        train_tensors = self._to_tensors(train_labels).concatenate(self._library_labels)
        test_tensors = self._to_tensors(test_labels)
        return self._trainer.fit_and_predict(train_tensors, test_tensors, options, band_ranges)

    def predict_leave_one_group_out(self, labels: LabelSet) -> LeaveOneGroupOutResult:
        indices, probabilities = self._trainer.predict_leave_one_group_out(self._to_tensors(labels))
        return LeaveOneGroupOutResult(indices.numpy(), probabilities.numpy())

    def _to_tensors(self, labels: LabelSet) -> LabelTensors:
        return LabelTensors.from_label_set(labels, self._trainer.dataset)
