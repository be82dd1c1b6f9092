import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.utils.class_weight import compute_sample_weight

from hsimamba_plugin.accuracy.estimate import (
    MappedPixels,
    add_edge_errors,
    compute_cluster_interval,
    compute_map_weights,
    extrapolate_to_all_labels,
)

PERFECT_MATRIX = np.array([[50.0, 0, 0], [0, 50, 0]])
INTERIOR_PIXELS = np.array([[0, 1]] * 5)
# A pixel of a road that is one pixel wide, and a pixel of a field that borders nodata.
EDGE_PIXELS = np.array([[1, 1, 1, 0, 0], [0, 0, 0, 0, -1]]).T


def make_pixels(rng, near_fraction, class_fractions, count=4000):
    class_indices = rng.choice(3, count, p=class_fractions)
    return MappedPixels(class_indices, np.where(rng.random(count) < near_fraction, 1, 20))


def test_compute_map_weights_matches_classes_fully_and_distances_by_half():
    rng = np.random.default_rng(0)
    test_pixels = make_pixels(rng, 0.5, [0.3, 0.3, 0.4])
    map_pixels = make_pixels(rng, 0.1, [0.8, 0.1, 0.1])
    weights = compute_map_weights(test_pixels, np.arange(4000) // 10, map_pixels)
    class_fractions = np.bincount(test_pixels.class_indices, weights)
    assert class_fractions == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
    assert weights[test_pixels.distances == 1].sum() == pytest.approx(0.3, abs=0.02)


def test_compute_map_weights_matches_sklearn_balanced_weights_for_uniform_map():
    test_pixels = make_pixels(np.random.default_rng(0), 1, [0.7, 0.2, 0.1], count=300)
    map_pixels = MappedPixels(np.arange(300) % 3, np.ones(300))
    expected = compute_sample_weight("balanced", test_pixels.class_indices)
    actual = compute_map_weights(test_pixels, np.arange(300), map_pixels)
    np.testing.assert_allclose(actual, expected / expected.sum())


def test_extrapolate_to_all_labels_halves_errors_for_four_times_the_labels():
    matrix = np.array([[40.0, 4, 2, 2], [8, 40, 0, 0], [0, 0, 0, 0]])
    expected = [[44, 2, 2, 2], [4, 42, 0, 0], [0, 0, 0, 0]]
    assert extrapolate_to_all_labels(matrix, 0.25).tolist() == expected


def test_extrapolate_to_all_labels_keeps_matrix_of_random_classifier():
    matrix = np.array([[5.0, 5, 0], [5, 5, 0]])
    np.testing.assert_array_equal(extrapolate_to_all_labels(matrix, 0.25), matrix)


def test_add_edge_errors_adds_errors_when_labels_avoid_edges():
    actual = add_edge_errors(PERFECT_MATRIX, EDGE_PIXELS, INTERIOR_PIXELS)
    assert actual.tolist() == [[50, 20, 0], [0, 30, 0]]


@pytest.mark.parametrize(
    ("map_pixels", "label_pixels"),
    [
        (EDGE_PIXELS, EDGE_PIXELS),
        (INTERIOR_PIXELS, INTERIOR_PIXELS),
        (INTERIOR_PIXELS, EDGE_PIXELS),
    ],
)
def test_add_edge_errors_keeps_matrix_when_labels_have_as_many_edges(map_pixels, label_pixels):
    actual = add_edge_errors(PERFECT_MATRIX, map_pixels, label_pixels)
    np.testing.assert_array_equal(actual, PERFECT_MATRIX)


def test_cluster_interval_has_nominal_coverage_for_correlated_errors():
    rng = np.random.default_rng(0)
    cluster_ids = np.arange(600) // 20
    is_covered = []
    for _ in range(500):
        cluster_accuracies = rng.beta(0.7, 0.3, 30)
        is_correct = rng.random(600) < cluster_accuracies[cluster_ids]
        low, high = compute_cluster_interval(is_correct, np.ones(600), cluster_ids)
        is_covered.append(low <= 0.7 <= high)
    assert 0.93 <= np.mean(is_covered) <= 0.99


def test_cluster_interval_has_positive_width_without_errors():
    low, high = compute_cluster_interval(np.ones(600, bool), np.ones(600), np.arange(600) // 20)
    assert 0.85 < low < 0.95
    assert high == pytest.approx(1)


def test_cluster_interval_matches_scipy_wilson_interval_for_independent_pixels():
    is_correct = np.arange(1000) < 830
    expected = binomtest(830, 1000).proportion_ci(method="wilson")
    actual = compute_cluster_interval(is_correct, np.ones(1000), np.arange(1000))
    assert actual == pytest.approx(tuple(expected), abs=1e-4)
