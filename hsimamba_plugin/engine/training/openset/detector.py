"""Positive-unlabelled learning of the "Other" class (after Liu et al. 2002).

Unlabelled pixels that an initial score finds unlike the labels serve as negatives. A kernel
regression separates them from the labels, and selects the next iteration's negatives.
"""

import logging
import math

import torch
from torch import Tensor

from ...networks.common.base import Network
from ...networks.common.detector import Detector
from ...networks.scan.sparse_order import SparseScanOrder
from ...statistics.covariance import add_ridge, compute_covariance
from ...statistics.kernels import compute_cauchy_kernel
from ..config import DetectorConfig, MultiClassDetectorConfig, SingleClassDetectorConfig
from ..dataset import LabelTensors, PixelDataset
from ..sampling import sample_per_class, sample_rows

log = logging.getLogger(__name__)

_MIN_RESPONSE = 1e-3  # guards divisions by the labels' mean response


def fit_detector(
    network: Network,
    dataset: PixelDataset,
    labels: LabelTensors,
    base_values: Tensor,
    config: DetectorConfig,
) -> None:
    """Fit the detector that separates the labelled classes from "Other".

    Args:
        network: The network whose detector is fitted in place. Its smoothing weight must be set.
        dataset: The pixels.
        labels: The training labels.
        base_values: Further positives from a base model, shape (pixel, channel).
        config: The detector's hyperparameters.
    """
    detector = network.detector
    is_single_class = len(network.card.classes) == 1
    if is_single_class and _try_fit_single_class(detector, dataset, labels, base_values, config):
        return
    black_level = network.encoder.bias  # the encoding of a spectrum of zeros
    _fit_multi_class(detector, dataset, labels, base_values, black_level, config)


def compute_smoothed_logits(detector: Detector, values: Tensor, coordinates: Tensor) -> Tensor:
    """Return the logits that a map would have if all other pixels were nodata.

    Args:
        detector: A fitted detector.
        values: Encoded pixels, shape (pixel, channel).
        coordinates: Their rows and columns, shape (pixel, 2).
    """
    logits = detector(values.T)
    first, second = SparseScanOrder(coordinates).find_pairs(1)
    pixel_indices = torch.cat([first, second])
    neighbour_indices = torch.cat([second, first])
    neighbour_sums = torch.zeros_like(logits).index_add_(
        0, pixel_indices, logits[neighbour_indices]
    )
    neighbour_counts = pixel_indices.bincount(minlength=len(logits))
    return detector.scorer.smooth_logits(logits, neighbour_sums, neighbour_counts)


def _try_fit_single_class(
    detector: Detector,
    dataset: PixelDataset,
    labels: LabelTensors,
    base_values: Tensor,
    config: DetectorConfig,
) -> bool:
    """Fit a matched filter and a kernel regression to one class.

    Return False, without fitting, if the class covers too much of the scene for a matched filter.
    """
    single_config = config.single_class
    label_indices = sample_rows(labels.pixel_indices, config.max_labels)
    pixel_indices, rows = torch.cat([label_indices, dataset.unlabelled_indices]).unique(
        return_inverse=True
    )
    label_rows = rows[: len(label_indices)]
    scene_rows = rows[len(label_indices) :]
    values = dataset.features[pixel_indices, : len(detector.matched_filter)]
    positives = torch.cat([values[label_rows], base_values])
    scene_values = values[scene_rows]
    matched_filter = _fit_matched_filter(positives, scene_values, single_config)
    if matched_filter is None:
        return False

    scene_mean = scene_values.mean(dim=0)
    background = scene_values[~torch.isin(pixel_indices[scene_rows], labels.pixel_indices)]
    responses = (background - scene_mean) @ matched_filter
    detector.kernel_scale.copy_(_compute_kernel_scale(scene_values, config.kernel_width))
    for _ in range(config.iterations):
        negatives = background[responses < single_config.negative_threshold]
        _fit_kernel_regression(detector, positives, negatives, single_config, config)
        detector.kernel_weights.div_(detector(positives.T).mean().clamp(min=_MIN_RESPONSE))
        responses = detector(background.T)
    detector.kernel_weights.mul_(1 - single_config.matched_filter_weight)
    detector.matched_filter.copy_(single_config.matched_filter_weight * matched_filter)
    detector.bias.copy_(-detector.matched_filter @ scene_mean)

    responses = compute_smoothed_logits(detector, values, dataset.coordinates[pixel_indices])
    label_response = float(responses[label_rows].mean().clamp(min=_MIN_RESPONSE))
    relative_std = float(responses[label_rows].std(correction=0)) / label_response
    target_count = float((responses[scene_rows] > label_response / 2).sum() + 1)
    threshold = _select_threshold(relative_std, target_count / len(scene_rows), single_config)
    _rescale_to_logits(detector, label_response, threshold, config.temperature)
    return True


def _fit_matched_filter(
    positives: Tensor, scene_values: Tensor, config: SingleClassDetectorConfig
) -> Tensor | None:
    """Return a filter whose response rises by 1 from the scene's mean to the positives' mean.

    Return None if the two means are too close.
    """
    # Adding the target's covariance makes the filter less sensitive to variation within it.
    covariance = _compute_regularized_covariance(scene_values)
    covariance += config.target_covariance_weight * _compute_regularized_covariance(positives)
    difference = positives.mean(dim=0) - scene_values.mean(dim=0)
    direction = torch.linalg.solve(covariance, difference.double()).float()
    squared_distance = direction @ difference
    return None if squared_distance < config.min_distance else direction / squared_distance


def _select_threshold(
    relative_std: float, target_fraction: float, config: SingleClassDetectorConfig
) -> float:
    """Return the decision threshold, as a fraction of the labels' mean response."""
    threshold = config.threshold_intercept + config.threshold_std_coefficient * relative_std
    threshold += config.threshold_rarity_coefficient * -math.log10(target_fraction)
    upper_bound = min(config.max_threshold + relative_std, config.absolute_max_threshold)
    threshold = min(max(threshold, config.min_threshold), upper_bound)
    log.debug("Target fraction %.4f, detection threshold %.2f", target_fraction, threshold)
    return threshold


def _fit_multi_class(
    detector: Detector,
    dataset: PixelDataset,
    labels: LabelTensors,
    base_values: Tensor,
    black_level: Tensor,
    config: DetectorConfig,
) -> None:
    """Fit a kernel regression to several classes. Their mixtures count as positives too."""
    multi_config = config.multi_class
    channel_count = len(detector.matched_filter)
    class_count = len(labels.class_indices.unique())
    max_per_class = max(config.max_labels // class_count, multi_config.min_labels_per_class)
    subset = labels.select_rows(sample_per_class(labels.class_indices, max_per_class))
    base_values = sample_rows(base_values, config.max_labels)
    pure_values = torch.cat([dataset.features[subset.pixel_indices, :channel_count], base_values])
    group_ids = torch.cat([subset.group_ids, -1 - torch.arange(len(base_values))])
    positives, reference_distance = _mix_positives(
        pure_values, group_ids, black_level, multi_config
    )

    scene_indices = dataset.unlabelled_indices
    scene_indices = scene_indices[~torch.isin(scene_indices, labels.pixel_indices)]
    scene_indices = sample_rows(scene_indices, multi_config.max_background_pixels)
    background = dataset.features[scene_indices, :channel_count]
    distances = torch.cdist(background, positives).amin(dim=1)
    is_negative = distances > multi_config.negative_distance_ratio * reference_distance

    scale_values = torch.cat([background, pure_values[: multi_config.kernel_scale_labels]])
    detector.kernel_scale.copy_(_compute_kernel_scale(scale_values, config.kernel_width))
    for _ in range(config.iterations):
        _fit_kernel_regression(detector, positives, background[is_negative], multi_config, config)
        is_negative = detector(background.T) < multi_config.negative_threshold
    _rescale_to_logits(detector, 1, multi_config.threshold, config.temperature)


def _mix_positives(
    pure_values: Tensor, group_ids: Tensor, black_level: Tensor, config: MultiClassDetectorConfig
) -> tuple[Tensor, Tensor]:
    """Return the pure spectra followed by random mixtures of them, and a reference distance.

    That is a quantile of the distance from a pure spectrum to the other groups' positives.
    """
    first, second = torch.randint(len(pure_values), (2, config.mixture_count))
    brightness = (config.log_brightness_std * torch.randn(config.mixture_count, 1)).exp()
    fractions = torch.rand(config.mixture_count, 1)
    mixtures = torch.lerp(pure_values[first], pure_values[second], fractions)
    positives = torch.cat([pure_values, torch.lerp(black_level, mixtures, brightness)])

    distances = torch.cdist(pure_values, positives)
    for endmember_indices in (first, second):
        positive_group_ids = torch.cat([group_ids, group_ids[endmember_indices]])
        distances[group_ids[:, None] == positive_group_ids] = torch.inf
    return positives, distances.amin(dim=1).quantile(config.distance_quantile)


def _fit_kernel_regression(
    detector: Detector,
    positives: Tensor,
    negatives: Tensor,
    regression_config: SingleClassDetectorConfig | MultiClassDetectorConfig,
    config: DetectorConfig,
) -> None:
    """Regress a sample of the positives to 1 and of the negatives to 0, on the kernel centres."""
    positives = sample_rows(positives, regression_config.max_positives) * detector.kernel_scale
    negatives = sample_rows(negatives, regression_config.max_negatives) * detector.kernel_scale
    points = torch.cat([positives, negatives]).double()
    is_positive = torch.arange(len(points)) < len(positives)
    positive_weight = max(config.min_positive_weight / len(positives), 1.0)
    weights = torch.where(is_positive, positive_weight, 1.0).double() / regression_config.ridge

    # The detector stores a fixed number of centres, of which the positives may take half or more.
    capacity = len(detector.kernel_centres)
    positive_count = min(len(positives), max(capacity // 2, capacity - len(negatives)))
    centres = torch.cat([positives[:positive_count], negatives[: capacity - positive_count]])
    kernel = compute_cauchy_kernel(centres.double(), points.T)
    penalty = compute_cauchy_kernel(centres.double(), centres.double().T)
    system = add_ridge(kernel * weights @ kernel.T + penalty, 1e-4)
    solution = torch.linalg.solve(system, kernel @ (weights * is_positive))
    detector.kernel_centres.zero_()[: len(centres)] = centres
    detector.kernel_weights.zero_()[: len(centres)] = solution


def _rescale_to_logits(
    detector: Detector, label_response: float, threshold: float, temperature: float
) -> None:
    """Turn the response into a logit that is 0 at the fraction `threshold` of `label_response`."""
    detector.bias.sub_(label_response * threshold)
    for coefficients in (detector.kernel_weights, detector.matched_filter, detector.bias):
        coefficients.div_(label_response * temperature)


def _compute_kernel_scale(values: Tensor, kernel_width: float) -> Tensor:
    return (kernel_width * values.var(dim=0, correction=0).sum() + 1e-12).rsqrt()


def _compute_regularized_covariance(values: Tensor) -> Tensor:
    covariance = compute_covariance(values)
    return add_ridge(covariance, 1e-6 * covariance.trace() + 1e-12)
