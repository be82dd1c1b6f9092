import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from hsimamba_plugin.accuracy.metrics import compute_metrics
from hsimamba_plugin.accuracy.stratified import (
    allocate_points,
    compute_sample_size,
    estimate_from_stratified_sample,
)


def estimate_from_counts(counts, stratum_sizes):
    """Estimate from a matrix in the layout of Olofsson et al.: a row for each map class."""
    cell_indices = np.indices(np.shape(counts)).reshape(2, -1)
    predicted, reference = cell_indices.repeat(np.ravel(counts), axis=1)
    return estimate_from_stratified_sample(
        reference, predicted, predicted, np.array(stratum_sizes), len(counts)
    )


def get_margins(intervals):
    return np.diff(intervals).ravel() / 2


def test_stratified_estimate_reproduces_olofsson_2014_example():
    estimate = estimate_from_counts(
        [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]],
        [200_000, 150_000, 3_200_000, 6_450_000],
    )
    metrics = compute_metrics(estimate.matrix)
    total_hectares = 900_000
    hectares = estimate.area_fractions * total_hectares
    hectare_margins = get_margins(estimate.area_fractions_interval) * total_hectares
    assert hectares == pytest.approx([21158, 11686, 285770, 581386], abs=1)
    assert hectare_margins == pytest.approx([6158, 3756, 15510, 16282], abs=1)
    assert metrics.overall == pytest.approx(0.947, abs=0.0005)
    assert get_margins(estimate.overall_interval).round(2).tolist() == [0.02]
    assert metrics.users.round(2).tolist() == [0.88, 0.73, 0.93, 0.96]
    assert get_margins(estimate.users_interval).round(2).tolist() == [0.07, 0.10, 0.04, 0.02]
    assert metrics.producers.round(2).tolist() == [0.75, 0.85, 0.93, 0.96]
    # For the other two classes the paper prints 0.23 and 0.01, which its equation 7 does not give.
    assert get_margins(estimate.producers_interval)[[0, 2]].round(2).tolist() == [0.21, 0.03]


def test_stratified_estimate_matches_weighted_sklearn_metrics_for_strata_of_another_map():
    rng = np.random.default_rng(0)
    reference, predicted, stratum_indices = rng.integers(3, size=(3, 300))
    stratum_sizes = np.array([9000, 900, 100])
    weights = (stratum_sizes / np.bincount(stratum_indices))[stratum_indices]
    expected = sklearn_metrics.confusion_matrix(
        reference, predicted, sample_weight=weights, normalize="all"
    )
    estimate = estimate_from_stratified_sample(
        reference, predicted, stratum_indices, stratum_sizes, 3
    )
    np.testing.assert_allclose(estimate.matrix[:, :3], expected)
    np.testing.assert_allclose(estimate.area_fractions, expected.sum(axis=1))


@pytest.mark.slow
def test_stratified_intervals_have_nominal_coverage():
    rng = np.random.default_rng(0)
    stratum_sizes = np.array([600_000, 300_000, 80_000, 20_000])
    class_rates = np.array(
        [[0.8, 0.1, 0.06, 0.04], [0.15, 0.7, 0.1, 0.05], [0.1, 0.2, 0.6, 0.1], [0.1, 0.1, 0.1, 0.7]]
    )
    true_matrix = (class_rates * stratum_sizes[:, None] / stratum_sizes.sum()).T
    area_fractions = true_matrix.sum(axis=1)
    correct_fractions = true_matrix.diagonal()
    true_values = np.hstack(
        [
            correct_fractions.sum(),
            area_fractions,
            class_rates.diagonal(),
            correct_fractions / area_fractions,
        ]
    )
    point_counts = allocate_points(stratum_sizes, 600)
    is_covered = []
    for _ in range(1500):
        counts = list(map(rng.multinomial, point_counts, class_rates))
        estimate = estimate_from_counts(counts, stratum_sizes)
        intervals = [
            estimate.overall_interval,
            estimate.area_fractions_interval,
            estimate.users_interval,
            estimate.producers_interval,
        ]
        low, high = np.vstack(intervals).T
        is_covered.append((low <= true_values) & (true_values <= high))
    assert np.mean(is_covered, axis=0) == pytest.approx(np.full(13, 0.95), abs=0.025)


def test_stratified_estimate_widens_intervals_for_unsampled_stratum():
    counts = [[40, 10, 0], [5, 45, 0], [0, 0, 0]]
    fully_sampled = estimate_from_counts(counts, [400, 400, 0])
    estimate = estimate_from_counts(counts, [400, 400, 200])
    expected_interval = np.array(fully_sampled.overall_interval) * 0.8 + [0, 0.2]
    assert estimate.unsampled_fraction == 0.2
    assert estimate.overall_interval == pytest.approx(expected_interval)
    np.testing.assert_allclose(estimate.area_fractions, [0.36, 0.44, np.nan])


def test_stratified_estimate_assumes_max_variance_for_stratum_with_one_point():
    estimate = estimate_from_counts([[50, 0], [0, 1]], [900, 100])
    assert estimate.overall_interval == pytest.approx((1 - 1.96 * 0.1 * 0.5, 1))


def test_allocate_points_is_proportional_above_minimum():
    point_counts = allocate_points(np.array([60_000, 30_000, 500, 10, 0]), 660)
    assert point_counts.tolist() == [400, 200, 50, 10, 0]


@given(
    sizes=st.lists(st.integers(0, 50) | st.integers(0, 10**10), min_size=1),
    extra_points=st.integers(0, 5000),
)
def test_allocate_points_sums_to_sample_size_within_stratum_sizes(sizes, extra_points):
    pixel_counts = np.array([*sizes, 1])
    sample_size = np.count_nonzero(pixel_counts) + extra_points
    point_counts = allocate_points(pixel_counts, sample_size)
    assert point_counts.sum() == min(sample_size, pixel_counts.sum())
    assert (point_counts <= pixel_counts).all()
    assert (point_counts[pixel_counts > 0] > 0).all()


@pytest.mark.parametrize("margin", [0.03, 0.1])
def test_compute_sample_size_achieves_margin_at_max_variance(margin):
    pixel_counts = np.array([900_000, 80_000, 15_000, 4000, 700, 300])
    point_counts = allocate_points(pixel_counts, compute_sample_size(pixel_counts, margin))
    predicted = np.repeat(range(6), point_counts)
    reference = np.where(np.arange(len(predicted)) % 2, predicted, (predicted + 1) % 6)
    estimate = estimate_from_stratified_sample(reference, predicted, predicted, pixel_counts, 6)
    assert 1.9 * margin < np.ptp(estimate.overall_interval) <= 2 * margin
