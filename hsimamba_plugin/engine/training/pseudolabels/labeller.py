"""Pseudo-labels (Lee 2013), smoothed spatially as far as the held-out labels support it."""

import logging
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.scan.network import ScanEncoder
from ...networks.scan.sparse_order import SparseScanOrder
from ..calibration import fit_inverse_temperature
from ..config import SmoothingConfig, TrainingConfig
from ..dataset import PixelDataset
from ..sampling import CrossValidationSplit
from .ensemble import KernelEnsemble
from .speckle import estimate_noise_fraction, estimate_speckle_ratio

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PseudoLabels:
    """The ensemble's predictions for a dataset's unlabelled pixels.

    Attributes:
        logits: Uncalibrated logits, shape (class, unlabelled pixel).
        smoothing_weight: From 0 for single pixels to 1 for whole fields.
        inverse_temperature: The factor on the logits that calibrates them.
        class_separability: From 0 to 1, shape (class, class). 1 disables smoothing for a pair.
    """

    logits: Tensor
    smoothing_weight: float
    inverse_temperature: float
    class_separability: Tensor

    def compute_targets(self, sharpening: float) -> Tensor:
        """Return probabilities to train on, which are more confident than calibrated ones.

        Args:
            sharpening: The logits are multiplied by 1 + `sharpening` * `smoothing_weight`.
        """
        return (self.logits * (1 + sharpening * self.smoothing_weight)).softmax(dim=0)

    def compute_calibrated_probabilities(self) -> Tensor:
        """Return calibrated probabilities, shape (class, unlabelled pixel)."""
        return (self.logits * self.inverse_temperature).softmax(dim=0)


class PseudoLabeller:
    """Blends an ensemble's predictions into pseudo-labels.

    Intermediate predictions have shape (1 + fold, class, unlabelled pixel), so that each step can
    be scored on held-out labels.

    Args:
        dataset: The pixels.
        encoder: The encoder that computed their features.
        ensemble: The classifiers.
        split: The ensemble's labels and folds.
        config: The training configuration.
    """

    def __init__(
        self,
        dataset: PixelDataset,
        encoder: ScanEncoder,
        ensemble: KernelEnsemble,
        split: CrossValidationSplit,
        config: TrainingConfig,
    ) -> None:
        self._dataset = dataset
        self._encoder = encoder
        self._ensemble = ensemble
        self._split = split
        self._config = config
        pixel_indices = dataset.unlabelled_indices
        self._scan_order = SparseScanOrder(dataset.coordinates[pixel_indices])

        # Each label's position among the unlabelled pixels. One that is not there has no weight.
        label_indices = split.labels.pixel_indices
        positions = torch.searchsorted(pixel_indices, label_indices)
        self._label_positions = positions.clamp(max=len(pixel_indices) - 1)
        self._has_position = pixel_indices[self._label_positions] == label_indices
        self._label_weights = functional.normalize(split.weights * self._has_position, p=1, dim=0)

    def predict(self, smoothing_weight: float | None) -> PseudoLabels:
        """Label the dataset's unlabelled pixels.

        Args:
            smoothing_weight: From 0 to 1, or None to estimate it.
        """
        config = self._config.pseudolabels
        pixel_indices = self._dataset.unlabelled_indices
        spectral = self._ensemble.predict_spectral(pixel_indices)
        separability = compute_class_separability(spectral[0], config.overlap_scale)
        noise_fraction, speckle_ratio = self._measure_speckle(spectral.argmax(dim=1))
        if smoothing_weight == 0 or not self._encoder.spec.halo:
            logits = spectral.clamp(min=config.min_probability).log()
            inverse_temperature = self._fit_inverse_temperature(logits, speckle_ratio)
            return PseudoLabels(logits[0], 0, inverse_temperature, separability)

        # The spatial members extrapolate from nearby labels, so their weights decay with distance.
        local, field = self._ensemble.predict_spatial(pixel_indices)
        proximity = self._dataset.compute_proximity(
            pixel_indices, self._split.labels.pixel_indices, config.proximity_length_scale
        )
        local_weight = config.local_weight * proximity
        field_weight = config.field_weight * proximity
        weighted_sum = spectral + local_weight * local + field_weight * field
        smoothed = self._smooth_probabilities(weighted_sum / (1 + local_weight + field_weight))

        if smoothing_weight is None:
            z_score = self._compute_smoothing_z_score(spectral, smoothed)
            smoothing_weight = estimate_smoothing_weight(
                z_score, noise_fraction, speckle_ratio, self._config.smoothing
            )
        thinness = self._measure_thinness(smoothed[0])
        separability = torch.maximum(separability, thinness[:, None]).fill_diagonal_(0)

        pixel_probabilities = torch.lerp(spectral, local, local_weight / (1 + local_weight))
        pixel_logits = pixel_probabilities.clamp(min=config.min_probability).log()
        # Far from the labels the targets stay unsmoothed: the network's own scan smooths its
        # output, and smoothing twice would erase small classes.
        blend_weights = smoothing_weight * (config.proximity_smoothing_gain * proximity).clamp(
            max=1
        )
        logits = self._encoder.scans.blend_logits(
            pixel_logits, pixel_logits.softmax(dim=1), smoothed, blend_weights, separability
        )
        inverse_temperature = self._fit_inverse_temperature(logits, speckle_ratio)
        return PseudoLabels(logits[0], smoothing_weight, inverse_temperature, separability)

    def _smooth_probabilities(self, probabilities: Tensor) -> Tensor:
        """Apply the network's edge-aware scan of class probabilities."""
        encoder = self._encoder
        components = self._dataset.features[
            self._dataset.unlabelled_indices, : encoder.channel_count
        ]
        smoothed = self._scan_order.apply_scan(
            encoder.scans.far_scan,
            probabilities.flatten(0, 1),
            encoder.compute_guides(components.T),
        )
        return smoothed.view(probabilities.shape)

    def _measure_speckle(self, class_maps: Tensor) -> tuple[float, float]:
        """Return the noise fraction and the speckle ratio of maps (1 + fold, pixel)."""
        noise_fraction = estimate_noise_fraction(class_maps[0], self._scan_order)
        is_held_out = self._label_weights > 0
        positions = self._label_positions[is_held_out]
        folds = torch.full_like(class_maps[0], -1)
        folds[positions] = self._split.folds[is_held_out]
        class_indices = torch.full_like(class_maps[0], -1)
        class_indices[positions] = self._split.labels.class_indices[is_held_out]
        speckle_ratio = estimate_speckle_ratio(
            class_maps[1:],
            folds,
            class_indices,
            self._scan_order,
            prior_ratio=noise_fraction,
            prior_pair_count=self._config.smoothing.prior_pair_count,
        )
        return noise_fraction, speckle_ratio

    def _compute_smoothing_z_score(self, unsmoothed: Tensor, smoothed: Tensor) -> float:
        """Return by how many standard errors smoothing improves the held-out Brier score."""
        config = self._config.smoothing

        def compute_brier_scores(probabilities: Tensor) -> Tensor:
            sharpened = probabilities[..., self._label_positions] ** config.sharpening_exponent
            return self._split.compute_brier_scores(functional.normalize(sharpened, p=1, dim=1))

        improvement, standard_error = self._split.estimate_mean(
            compute_brier_scores(unsmoothed) - compute_brier_scores(smoothed), self._label_weights
        )
        z_score = improvement / math.hypot(standard_error, config.min_standard_error)
        return min(max(z_score, -config.max_z_score), config.max_z_score)

    def _measure_thinness(self, smoothed: Tensor) -> Tensor:
        """Return, for each class, from 0 to 1 as smoothing misclassifies more of its labels."""
        config = self._config.pseudolabels
        class_indices = self._split.labels.class_indices
        class_count = len(smoothed)
        predicted_classes = smoothed[:, self._label_positions].argmax(dim=0)
        is_misclassified = (predicted_classes != class_indices) & self._has_position
        error_rates = class_indices.bincount(is_misclassified.float(), class_count)
        error_rates /= class_indices.bincount(self._has_position.float(), class_count) + 1
        excess = (error_rates - config.thin_class_fraction) / (1 - config.thin_class_fraction)
        return (excess * config.thin_class_slope).clamp(0, 1)

    def _fit_inverse_temperature(self, logits: Tensor, speckle_ratio: float) -> float:
        """Calibrate on the held-out labels, and correct for their being easier than the map."""
        config = self._config.pseudolabels
        inverse_temperature = 1.0
        if self._label_weights.any():
            class_count = logits.shape[1]
            held_out_logits = self._split.select_held_out(logits[..., self._label_positions]).T
            # Post-stratify: a label represents the pixels with the same predicted class.
            strata = held_out_logits.argmax(dim=0)
            stratum_sizes = logits[0].argmax(dim=0).bincount(minlength=class_count)
            stratum_weights = strata.bincount(self._label_weights, class_count)
            weights = self._label_weights * (stratum_sizes / stratum_weights)[strata]
            targets = self._split.one_hot.T * weights.nan_to_num_(0)
            inverse_temperature = fit_inverse_temperature(
                held_out_logits, targets, self._config.calibration
            )
        correction = config.calibration_intercept + config.calibration_speckle_slope * speckle_ratio
        return inverse_temperature * correction


def estimate_smoothing_weight(
    z_score: float, noise_fraction: float, speckle_ratio: float, config: SmoothingConfig
) -> float:
    """Return a smoothing weight from 0 to 1, as a logistic function of three measurements.

    Held-out labels alone would always favour smoothing, as users label the interior of large,
    homogeneous objects.

    Args:
        z_score: The standard errors by which smoothing improves the held-out Brier score.
        noise_fraction: The fraction of the speckle that the variogram attributes to noise.
        speckle_ratio: The speckle inside labelled regions, relative to the whole map's.
        config: The coefficients.
    """
    log.debug(
        "Smoothing evidence: z-score %.1f, noise fraction %.2f, speckle ratio %.2f",
        z_score,
        noise_fraction,
        speckle_ratio,
    )
    label_term = config.intercept + config.z_score_coefficient * z_score
    speckle_term = (
        config.noise_coefficient * noise_fraction + config.speckle_ratio_coefficient * speckle_ratio
    )
    return 1 / (1 + math.exp(-(label_term + speckle_term)))


def compute_class_separability(probabilities: Tensor, overlap_scale: float) -> Tensor:
    """Return a (class, class) matrix: 1 for classes that never overlap, and 0 on the diagonal.

    Args:
        probabilities: Predicted probabilities, shape (class, pixel).
        overlap_scale: Overlap, as a fraction of the smaller class, at which the result is 1/e.
    """
    sharpened = functional.normalize(probabilities.square(), p=1, dim=0)
    class_sizes = sharpened.sum(dim=1).clamp(min=1e-9)
    overlap = sharpened @ sharpened.T / torch.minimum(class_sizes[:, None], class_sizes)
    return torch.exp(-(overlap / overlap_scale).square()).fill_diagonal_(0)
