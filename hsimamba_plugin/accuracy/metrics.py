"""Confusion matrices, and the accuracy metrics that follow from them.

A confusion matrix has shape (class, class + 1): a row for each reference class, a column for each
predicted class in the same order, and a last column for "unclassified". Counts may be weighted.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class AccuracyMetrics:
    """Accuracy metrics as fractions of 1. An undefined metric is NaN.

    Attributes:
        overall: Overall accuracy.
        average: Mean producer's accuracy of the classes that have reference pixels.
        kappa: Cohen's kappa.
        producers: Producer's accuracy (recall) of each class; NaN without reference pixels.
        users: User's accuracy (precision) of each class; NaN if it is never predicted.
        f1: F1 score of each class.
    """

    overall: float
    average: float
    kappa: float
    producers: np.ndarray
    users: np.ndarray
    f1: np.ndarray


def compute_confusion_matrix(
    reference: np.ndarray,
    predicted: np.ndarray,
    class_count: int,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Return the confusion matrix, shape (class, class + 1).

    Args:
        reference: True class index of each sample.
        predicted: Predicted class index of each sample; `class_count` means "unclassified".
        class_count: Number of classes.
        weights: Weight of each sample. By default each counts once.
    """
    column_count = class_count + 1
    cell_indices = np.asarray(reference, np.int64) * column_count + np.asarray(predicted, np.int64)
    counts = np.bincount(cell_indices, weights, minlength=class_count * column_count)
    return counts.reshape(class_count, column_count)


def compute_metrics(matrix: np.ndarray) -> AccuracyMetrics:
    """Return the metrics of the confusion `matrix`, which must have a positive total."""
    matrix = np.asarray(matrix, float)
    correct_counts = matrix.diagonal()
    reference_counts = matrix.sum(axis=1)
    predicted_counts = matrix.sum(axis=0)[:-1]
    total = matrix.sum()
    overall = correct_counts.sum() / total
    expected_agreement = (reference_counts / total) @ (predicted_counts / total)
    producers = divide_or_nan(correct_counts, reference_counts)
    return AccuracyMetrics(
        overall=float(overall),
        average=float(np.nanmean(producers)),
        kappa=float(divide_or_nan(overall - expected_agreement, 1 - expected_agreement)),
        producers=producers,
        users=divide_or_nan(correct_counts, predicted_counts),
        f1=divide_or_nan(2 * correct_counts, reference_counts + predicted_counts),
    )


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator / denominator`, with NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def compute_calibration_error(
    confidence: np.ndarray,
    is_correct: np.ndarray,
    weights: np.ndarray | None = None,
    bin_count: int = 10,
) -> float:
    """Return the expected calibration error: the mean gap between confidence and accuracy.

    Args:
        confidence: Confidence of each prediction, from 0 to 1.
        is_correct: Whether each prediction is correct.
        weights: Weight of each prediction. By default each counts once.
        bin_count: Number of confidence bins, which have equal widths.
    """
    if weights is None:
        weights = np.ones(len(confidence))
    bin_indices = np.minimum((confidence * bin_count).astype(int), bin_count - 1)
    bin_gaps = np.bincount(bin_indices, weights * (confidence - is_correct.astype(float)))
    return float(np.abs(bin_gaps).sum() / weights.sum())
