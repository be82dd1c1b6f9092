"""Recommendations for improving or validating a map, derived from its report."""

import numpy as np

from ..metrics import compute_metrics
from .content import Assessment, Report

_MIN_CONFUSION_FRACTION = 0.02  # of the reference pixels
_MAX_CONFUSED_PAIRS = 2
_LOW_PRODUCERS_ACCURACY = 0.5
_MAX_INTERVAL_WIDTH = 0.1
_MAX_LISTED_NAMES = 4
_MAP_REGION_NAMES = (
    *("top left", "top", "top right"),
    *("left", "centre", "right"),
    *("bottom left", "bottom", "bottom right"),
)


def suggest_next_steps(report: Report) -> list[str]:
    """Return recommendations for the map in `report`, the most useful first."""
    assessment = report.assessment
    steps = []
    if assessment:
        steps += _describe_confusions(report, assessment)
        steps += _describe_weak_classes(report, assessment)
    if report.mislabelled_features:
        feature_ids = [str(feature.feature_id) for feature in report.mislabelled_features]
        steps.append(f"Check the class of these training features: {_format_list(feature_ids)}.")
    estimate = assessment.stratified_estimate if assessment else None
    if estimate is None:
        steps.append(
            "For unbiased estimates of accuracy and area, label a random sample of the map: use "
            'Validate in the dock, or "Sample points for validation".'
        )
    elif np.ptp(estimate.overall_interval) > _MAX_INTERVAL_WIDTH:
        steps.append(
            "For narrower intervals, use a larger sample: four times as many points halve them."
        )
    return steps


def _describe_confusions(report: Report, assessment: Assessment) -> list[str]:
    class_count = len(report.classes)
    fractions = assessment.matrix[:, :class_count] / assessment.matrix.sum()
    pair_errors = np.triu(fractions + fractions.T, k=1)
    flat_indices = np.argsort(-pair_errors, axis=None, kind="stable")[:_MAX_CONFUSED_PAIRS]
    steps = []
    for flat_index in flat_indices.tolist():
        first, second = divmod(flat_index, class_count)
        if pair_errors[first, second] < _MIN_CONFUSION_FRACTION:
            continue
        region = _locate_boundary(report.map.overview, first, second) if report.map else ""
        location = f", where they meet: mostly at the {region} of the map" if region else ""
        steps.append(
            f"The map confuses {report.classes[first].name} and {report.classes[second].name}, "
            f"which costs {100 * pair_errors[first, second]:.0f} points of overall accuracy. "
            f"Label more of both{location}."
        )
    return steps


def _describe_weak_classes(report: Report, assessment: Assessment) -> list[str]:
    names = [class_info.name for class_info in report.classes]
    producers = compute_metrics(assessment.matrix).producers
    weak_names = [names[index] for index in np.flatnonzero(producers < _LOW_PRODUCERS_ACCURACY)]
    untested_names = [names[index] for index in np.flatnonzero(~assessment.is_assessed)]
    steps = []
    if weak_names:
        steps.append(
            f"The map finds less than half of {_format_list(weak_names)}. Label more examples."
        )
    if untested_names and report.training_pixels is not None:
        steps.append(f"To assess {_format_list(untested_names)}, label a second, separate area.")
    return steps


def _locate_boundary(overview: np.ndarray, first_class: int, second_class: int) -> str:
    """Return the cell of a 3 x 3 grid that has most of the two classes' boundary, or ""."""
    signs = (overview == first_class).astype(np.int8) - (overview == second_class)
    is_above_boundary = signs[:-1, :-1] * signs[1:, :-1] < 0
    is_left_of_boundary = signs[:-1, :-1] * signs[:-1, 1:] < 0
    rows, cols = np.nonzero(is_above_boundary | is_left_of_boundary)
    if not len(rows):
        return ""
    height, width = overview.shape
    region_indices = 3 * (3 * rows // height) + 3 * cols // width
    return _MAP_REGION_NAMES[np.bincount(region_indices).argmax()]


def _format_list(names: list[str]) -> str:
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
