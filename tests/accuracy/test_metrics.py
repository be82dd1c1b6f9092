from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from hsimamba_plugin.accuracy.metrics import (
    compute_calibration_error,
    compute_confusion_matrix,
    compute_metrics,
)

CLASS_COUNT = 5
# A reference class, a predicted class that may be "unclassified", and a weight.
SAMPLES = st.tuples(
    st.integers(0, CLASS_COUNT - 1), st.integers(0, CLASS_COUNT), st.floats(0.01, 100)
)

assert_close = partial(np.testing.assert_allclose, atol=1e-9)


@pytest.mark.filterwarnings("ignore:::sklearn")
@settings(max_examples=100)
@given(samples=st.lists(SAMPLES, min_size=1, max_size=40), is_weighted=st.booleans())
def test_compute_metrics_matches_sklearn(samples, is_weighted):
    reference, predicted, weights = map(np.array, zip(*samples, strict=True))
    weights = weights if is_weighted else None
    matrix = compute_confusion_matrix(reference, predicted, CLASS_COUNT, weights)
    actual = compute_metrics(matrix)

    def run_sklearn(function, **options):
        return function(reference, predicted, sample_weight=weights, **options)

    classes = range(CLASS_COUNT)
    square_matrix = run_sklearn(sklearn_metrics.confusion_matrix, labels=range(CLASS_COUNT + 1))
    assert_close(matrix, square_matrix[:-1])
    assert_close(actual.overall, run_sklearn(sklearn_metrics.accuracy_score))
    assert_close(actual.average, run_sklearn(sklearn_metrics.balanced_accuracy_score))
    assert_close(actual.kappa, run_sklearn(sklearn_metrics.cohen_kappa_score))
    expected = run_sklearn(sklearn_metrics.precision_recall_fscore_support, labels=classes)
    assert_close(np.nan_to_num([actual.users, actual.producers, actual.f1]), expected[:3])
    assert np.isnan(actual.users).tolist() == [index not in predicted for index in classes]
    assert np.isnan(actual.producers).tolist() == [index not in reference for index in classes]


def test_compute_metrics_counts_unclassified_as_error():
    matrix = compute_confusion_matrix(np.array([0, 0, 1, 1]), np.array([0, 2, 1, 1]), 2)
    metrics = compute_metrics(matrix)
    assert metrics.overall == 0.75
    assert metrics.producers.tolist() == [0.5, 1]
    assert metrics.users.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("weights", "expected"), [(None, (0.475 + 0.45) / 2), (np.array([0, 0, 1, 3]), 0.45)]
)
def test_calibration_error_is_weighted_mean_of_bin_gaps(weights, expected):
    confidence = np.array([0.95, 1.0, 0.55, 0.55])
    is_correct = np.array([True, False, True, True])
    assert compute_calibration_error(confidence, is_correct, weights) == pytest.approx(expected)


def test_calibration_error_matches_sklearn_calibration_curve():
    rng = np.random.default_rng(0)
    confidence = rng.random(2000)
    is_correct = rng.random(2000) < np.sin(2 * confidence) ** 2
    bin_accuracies, bin_confidences = calibration_curve(is_correct, confidence, n_bins=10)
    bin_sizes, _ = np.histogram(confidence, bins=10, range=(0, 1))
    expected = np.average(np.abs(bin_accuracies - bin_confidences), weights=bin_sizes)
    assert compute_calibration_error(confidence, is_correct) == pytest.approx(expected)
