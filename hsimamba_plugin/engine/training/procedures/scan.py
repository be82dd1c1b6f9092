"""Training of the default network: distillation of a kernel ensemble's pseudo-labels."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from ....core.feedback import Feedback
from ....protocol import FitOptions, TrainingSummary
from ...backend.devices import ComputeContext
from ...backend.torch_backend import limit_to_one_thread
from ...networks.scan.network import ScanNetwork
from ..calibration import fit_inverse_temperature
from ..dataset import LabelTensors
from ..loop import train_network
from ..pseudolabels.ensemble import KernelEnsemble
from ..pseudolabels.feature_views import FeatureViews
from ..pseudolabels.labeller import PseudoLabeller, PseudoLabels
from ..sampling import CrossValidationSplit, sample_balanced
from ..schedules import prepare_scan_schedule
from .base import TrainingProcedure


class ScanProcedure(TrainingProcedure[ScanNetwork]):
    """Trains the default network's perceptron on the labels and on pseudo-labels."""

    @property
    def fold_epochs(self) -> int:
        """A fraction of the epochs of a full fit."""
        return max(self.config.scan.epochs // self.config.scan.fold_epoch_divisor, 1)

    def fit_classifier(
        self,
        network: ScanNetwork,
        labels: LabelTensors,
        options: FitOptions,
        compute_context: ComputeContext,
    ) -> TrainingSummary:
        """Predict pseudo-labels, train on them, and calibrate against them."""
        config = self.config
        feedback = compute_context.feedback
        pseudolabels = self._predict_pseudolabels(labels, options, compute_context)
        with limit_to_one_thread():
            schedule = prepare_scan_schedule(
                network.to(compute_context.device),
                self.dataset,
                labels,
                pseudolabels,
                self.prior,
                self.augmentation,
                options.epochs or config.scan.epochs,
                config,
            )
            curve = train_network(network, schedule, config.optimizer, feedback.report_progress)
        network.eval()

        smoothing_weight = pseudolabels.smoothing_weight
        separability = pseudolabels.class_separability
        if self.prior:
            separability = self.prior.merge_class_separability(separability)
        network.smoothing_weight.fill_(smoothing_weight)
        network.class_separability.copy_(separability)

        logits = self.predict_logits(network, self.dataset.unlabelled_indices, feedback)
        targets = pseudolabels.compute_calibrated_probabilities()
        inverse_temperature = fit_inverse_temperature(logits, targets, config.calibration)
        network.inverse_temperature.fill_(inverse_temperature)

        detail_weights = config.smoothing.detail_weights
        detail = min(detail_weights, key=lambda name: abs(detail_weights[name] - smoothing_weight))
        return TrainingSummary(curve.losses, curve.accuracies, smoothing_weight, detail)

    @torch.no_grad()
    def predict_logits(
        self, network: ScanNetwork, pixel_indices: Tensor, feedback: Feedback
    ) -> Tensor:
        """Scan all of the dataset's pixels, and select the requested ones."""
        logits = network.predict_sparse(self.dataset.features.T, self.dataset.scan_order)
        return logits[:, pixel_indices]

    @cached_property
    def _views(self) -> FeatureViews:
        return FeatureViews(self.dataset, self.initial_network.encoder, self.config.feature_views)

    def _predict_pseudolabels(
        self, labels: LabelTensors, options: FitOptions, compute_context: ComputeContext
    ) -> PseudoLabels:
        config = self.config
        network = self.initial_network
        divisor = config.sampling.preview_divisor if options.is_preview else 1
        labels = sample_balanced(labels, config.sampling, divisor)
        split = CrossValidationSplit(labels, len(network.card.classes), config.sampling)
        priors = self.prior.select_ensemble_priors(labels) if self.prior else [None]
        ensemble = KernelEnsemble(
            self.dataset, self._views, split, priors, compute_context, config.ensemble
        )

        smoothing_weight = config.smoothing.detail_weights.get(options.detail)
        if smoothing_weight is None and self.prior:
            smoothing_weight = self.prior.get_smoothing_weight()
        labeller = PseudoLabeller(self.dataset, network.encoder, ensemble, split, config)
        pseudolabels = labeller.predict(smoothing_weight)
        if pseudolabels.smoothing_weight < config.smoothing.min_weight:
            return replace(pseudolabels, smoothing_weight=0)
        return pseudolabels
