"""Estimates of accuracy and class areas from a stratified random sample.

The estimators are those of Olofsson et al. 2014, "Good practices for estimating area and assessing
accuracy of land change", Remote Sensing of Environment 148. They are written in the form of Stehman
2014 (International Journal of Remote Sensing 35), which also holds for another map's strata.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .metrics import compute_confusion_matrix, compute_metrics, divide_or_nan

Z95 = 1.96  # the normal quantile of a two-sided 95 % interval
MIN_POINTS_PER_STRATUM = 50
_MAX_PROPORTION_VARIANCE = 0.25


@dataclass(frozen=True)
class StratifiedEstimate:
    """Area-adjusted estimates. Each interval is (low, high) at 95 % confidence.

    Attributes:
        counts: Unweighted confusion matrix of the sample, shape (class, class + 1).
        matrix: The same matrix as fractions of the sampled area.
        overall_interval: Interval of the overall accuracy.
        producers_interval: Interval of each producer's accuracy, shape (class, 2).
        users_interval: Interval of each user's accuracy, shape (class, 2).
        area_fractions: True fraction of the map for each class; NaN if its stratum has no point.
        area_fractions_interval: Interval of each of those fractions, shape (class, 2).
        unsampled_fraction: Fraction of the map in strata that have no point.
    """

    counts: np.ndarray
    matrix: np.ndarray
    overall_interval: tuple[float, float]
    producers_interval: np.ndarray
    users_interval: np.ndarray
    area_fractions: np.ndarray
    area_fractions_interval: np.ndarray
    unsampled_fraction: float


def allocate_points(pixel_counts: np.ndarray, sample_size: int) -> np.ndarray:
    """Allocate sample points to strata in proportion to their size, subject to a minimum.

    Args:
        pixel_counts: Number of pixels in each stratum.
        sample_size: Total number of points. It is limited to the number of pixels.

    Returns:
        The number of points in each stratum.
    """
    sample_size = min(sample_size, int(pixel_counts.sum()))
    stratum_count = int(np.count_nonzero(pixel_counts))
    # The minima use at most about half of the sample, so that large strata remain precise.
    min_points = min(
        MIN_POINTS_PER_STRATUM,
        max(sample_size // (2 * stratum_count), 2),
        sample_size // stratum_count,
    )
    minima = np.minimum(pixel_counts, min_points)
    is_at_minimum = np.zeros(len(pixel_counts), bool)
    while True:
        remaining_points = sample_size - minima[is_at_minimum].sum()
        sampling_rate = remaining_points / pixel_counts[~is_at_minimum].sum()
        quotas = np.where(is_at_minimum, 0, pixel_counts) * sampling_rate
        is_below_minimum = ~is_at_minimum & (quotas < minima - 1e-9)
        if not is_below_minimum.any():
            break
        is_at_minimum |= is_below_minimum
    point_counts = np.where(is_at_minimum, minima, np.floor(quotas + 1e-9)).astype(np.int64)
    by_largest_remainder = np.argsort(point_counts - quotas, kind="stable")
    point_counts[by_largest_remainder[: sample_size - point_counts.sum()]] += 1
    return point_counts


def compute_sample_size(pixel_counts: ArrayLike, margin: float) -> int:
    """Return the number of points that achieves a margin of error for a map of any accuracy.

    Args:
        pixel_counts: Number of pixels in each stratum.
        margin: Half-width of the 95 % interval of overall accuracy, as a fraction of 1.
    """
    pixel_counts = np.asarray(pixel_counts)
    stratum_weights = pixel_counts / pixel_counts.sum()
    sample_size = max(math.ceil((Z95 / 2 / margin) ** 2), 2 * len(pixel_counts))
    while len(pixel_counts) > 1 and sample_size < pixel_counts.sum():
        degrees_of_freedom = np.maximum(allocate_points(pixel_counts, sample_size) - 1, 1)
        variance = stratum_weights**2 @ (_MAX_PROPORTION_VARIANCE / degrees_of_freedom)
        if Z95 * math.sqrt(variance) <= margin:
            break
        sample_size += 1 + sample_size // 100
    return sample_size


def estimate_from_stratified_sample(
    reference: np.ndarray,
    predicted: np.ndarray,
    stratum_indices: np.ndarray,
    stratum_sizes: np.ndarray,
    class_count: int,
) -> StratifiedEstimate:
    """Return area-adjusted estimates of accuracy and class areas.

    Args:
        reference: True class index of each point.
        predicted: Mapped class index of each point; `class_count` means "unclassified".
        stratum_indices: Stratum of each point. The stratum of a class has that class's index.
        stratum_sizes: Area of each stratum, in any unit.
        class_count: Number of classes.
    """
    point_counts = np.bincount(stratum_indices, minlength=len(stratum_sizes))
    is_sampled = point_counts > 0
    unsampled_fraction = float(stratum_sizes[~is_sampled].sum() / stratum_sizes.sum())
    stratum_weights = np.where(is_sampled, stratum_sizes, 0) / stratum_sizes[is_sampled].sum()
    design = _SampleDesign(stratum_indices, point_counts, stratum_weights)
    point_weights = stratum_weights[stratum_indices] / point_counts[stratum_indices]
    matrix = compute_confusion_matrix(reference, predicted, class_count, point_weights)
    metrics = compute_metrics(matrix)

    reference_rates = design.compute_class_rates(reference, class_count)
    predicted_rates = design.compute_class_rates(predicted, class_count)
    correct_classes = np.where(reference == predicted, reference, class_count)
    correct_rates = design.compute_class_rates(correct_classes, class_count)
    accuracies = correct_rates.sum(axis=1, keepdims=True)

    def extend_to_unsampled_strata(interval: np.ndarray) -> np.ndarray:
        # A stratum without a point may be entirely correct or incorrect, and of any class.
        return interval * (1 - unsampled_fraction) + [0, unsampled_fraction]

    overall_variance = design.compute_variance(accuracies, accuracies)[0]
    low, high = extend_to_unsampled_strata(
        _compute_normal_interval(np.array(metrics.overall), overall_variance)
    )
    area_fractions = matrix.sum(axis=1)
    area_variances = design.compute_variance(reference_rates, reference_rates)
    is_area_unknown = np.pad((stratum_sizes > 0) & ~is_sampled, (0, class_count))[:class_count]
    return StratifiedEstimate(
        counts=compute_confusion_matrix(reference, predicted, class_count),
        matrix=matrix,
        overall_interval=(float(low), float(high)),
        producers_interval=design.compute_ratio_interval(
            metrics.producers, correct_rates, reference_rates
        ),
        users_interval=design.compute_ratio_interval(metrics.users, correct_rates, predicted_rates),
        area_fractions=np.where(is_area_unknown, np.nan, area_fractions * (1 - unsampled_fraction)),
        area_fractions_interval=extend_to_unsampled_strata(
            _compute_normal_interval(area_fractions, area_variances)
        ),
        unsampled_fraction=unsampled_fraction,
    )


@dataclass(frozen=True)
class _SampleDesign:
    """The strata of a sample. Rates and means have shape (stratum, class)."""

    stratum_indices: np.ndarray
    point_counts: np.ndarray
    stratum_weights: np.ndarray

    def compute_class_rates(self, class_indices: np.ndarray, class_count: int) -> np.ndarray:
        """Return the fraction of each stratum's points that has each class."""
        stratum_count = len(self.point_counts)
        cell_indices = self.stratum_indices * (class_count + 1) + class_indices
        counts = np.bincount(cell_indices, minlength=stratum_count * (class_count + 1))
        class_counts = counts.reshape(stratum_count, -1)[:, :class_count]
        return class_counts / np.maximum(self.point_counts, 1)[:, None]

    def compute_variance(
        self, means: np.ndarray, mean_squares: np.ndarray, contributes: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return the variance of a stratified mean for each class."""
        degrees_of_freedom = np.maximum(self.point_counts - 1, 1)[:, None]
        variances = (mean_squares - means**2).clip(0) / degrees_of_freedom
        # One point has no sample variance, so its stratum gets the largest possible variance.
        has_one_point = (self.point_counts[:, None] == 1) & contributes
        variances = np.where(has_one_point, _MAX_PROPORTION_VARIANCE, variances)
        return self.stratum_weights**2 @ variances

    def compute_ratio_interval(
        self, ratios: np.ndarray, correct_rates: np.ndarray, total_rates: np.ndarray
    ) -> np.ndarray:
        """Return the interval of the ratio estimator `correct / total` for each class."""
        residual_means = correct_rates - ratios * total_rates
        residual_mean_squares = (
            correct_rates * (1 - ratios) ** 2 + (total_rates - correct_rates) * ratios**2
        )
        variances = self.compute_variance(residual_means, residual_mean_squares, total_rates > 0)
        totals = self.stratum_weights @ total_rates
        return _compute_normal_interval(ratios, divide_or_nan(variances, totals**2))


def _compute_normal_interval(proportions: np.ndarray, variances: np.ndarray) -> np.ndarray:
    margins = Z95 * np.sqrt(variances)
    return np.clip(np.stack([proportions - margins, proportions + margins], axis=-1), 0, 1)
