"""Training of the published network: supervised, on patches, as in Yang et al. (2024)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from ....core.feedback import Feedback
from ....protocol import FitOptions, TrainingSummary
from ...backend.devices import ComputeContext
from ...networks.common.base import Network
from ..calibration import fit_inverse_temperature
from ..dataset import LabelTensors
from ..loop import LearningCurve, train_network
from ..sampling import assign_folds, sample_rows
from ..schedules import build_published_schedule
from .base import TrainingProcedure

_MAIN_FIT_PROGRESS = 0.85  # the rest of the progress bar is the calibration's


class PublishedProcedure(TrainingProcedure[Network]):
    """Trains as the paper does, and calibrates with a shorter fit that holds out one fold."""

    @property
    def fold_epochs(self) -> int:
        """The epochs of a full fit."""
        return self.config.published.epochs

    def fit_classifier(
        self,
        network: Network,
        labels: LabelTensors,
        options: FitOptions,
        compute_context: ComputeContext,
    ) -> TrainingSummary:
        """Train on all labels, and calibrate if some of them can be held out."""
        epochs = options.epochs or self.config.published.epochs
        stage = compute_context.feedback.create_stage(0, _MAIN_FIT_PROGRESS)
        curve = self._train_network(network.to(compute_context.device), labels, epochs, stage)
        is_held_out = assign_folds(labels, self.config.published.calibration_fold_count) == 0
        if is_held_out.any():
            self._calibrate_network(network, labels, is_held_out, epochs, compute_context)
        return TrainingSummary(curve.losses, curve.accuracies)

    @torch.no_grad()
    def predict_logits(self, network: Network, pixel_indices: Tensor, feedback: Feedback) -> Tensor:
        """Classify the patch around each pixel, in batches."""
        device = network.encoder.bias.device
        features = self.dataset.pad_features()
        patches = self.dataset.find_patch_indices(pixel_indices, network.card.patch_size)
        logits = []
        for batch in patches.split(self.config.published.prediction_batch_size):
            feedback.check_cancelled()
            logits.append(network(features[batch].to(device)).cpu())
        return torch.cat(logits, dim=1)

    def _train_network(
        self, network: Network, labels: LabelTensors, epochs: int, feedback: Feedback
    ) -> LearningCurve:
        schedule = build_published_schedule(
            network, self.dataset, labels, self.prior, epochs, self.config
        )
        curve = train_network(network, schedule, self.config.optimizer, feedback.report_progress)
        network.eval()
        return curve

    def _calibrate_network(
        self,
        network: Network,
        labels: LabelTensors,
        is_held_out: Tensor,
        epochs: int,
        compute_context: ComputeContext,
    ) -> None:
        """Set the inverse temperature from that of a proxy, which has not seen some labels."""
        config = self.config.published
        feedback = compute_context.feedback
        train_labels = labels.select_rows(~is_held_out)
        test_labels = labels.select_rows(is_held_out)
        proxy = self.initial_network.copy().to(compute_context.device)
        proxy_epochs = math.ceil(epochs / config.calibration_epoch_divisor)
        stage = feedback.create_stage(_MAIN_FIT_PROGRESS, 1)
        self._train_network(proxy, train_labels, proxy_epochs, stage)

        logits = self.predict_logits(proxy, test_labels.pixel_indices, feedback)
        one_hot = functional.one_hot(test_labels.class_indices, len(network.card.classes)).T
        proxy_factor = fit_inverse_temperature(logits, one_hot, self.config.calibration)

        # Longer training mostly scales the logits up.
        sample_indices = sample_rows(train_labels.pixel_indices, config.calibration_sample_size)
        proxy_scale = self.predict_logits(proxy, sample_indices, feedback).std(dim=0).mean()
        network_scale = self.predict_logits(network, sample_indices, feedback).std(dim=0).mean()
        inverse_temperature = proxy_factor * proxy_scale / network_scale
        network.inverse_temperature.copy_(inverse_temperature.nan_to_num(1).clamp(max=1))
