"""k-means, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from hsimamba_plugin.engine.statistics.kmeans import (
    fit_kmeans,
    sample_kmeans_plus_plus,
    select_farthest_point,
)


@pytest.fixture(autouse=True)
def random_state():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_fit_kmeans_matches_scikit_learn_from_same_centres():
    points, _ = make_blobs(300, n_features=4, centers=5, cluster_std=4, random_state=0)
    initial_indices = iter(range(5))
    expected = KMeans(5, init=points[:5], n_init=1, max_iter=3, tol=0).fit(points)

    actual = fit_kmeans(
        torch.tensor(points).float(), 5, lambda _: next(initial_indices), iteration_count=3
    )

    np.testing.assert_allclose(actual.centres, expected.cluster_centers_, atol=1e-4)


def test_fit_kmeans_returns_nearest_centre_and_distance_after_convergence():
    points, _ = make_blobs(300, n_features=4, centers=3, random_state=0)

    actual = fit_kmeans(torch.tensor(points).float(), 3, select_farthest_point)

    distances = np.linalg.norm(points[:, None] - actual.centres.numpy(), axis=2)
    np.testing.assert_array_equal(actual.labels, distances.argmin(1))
    np.testing.assert_allclose(actual.distances, distances.min(1), atol=1e-3)


def test_select_farthest_point_gives_rare_group_its_own_cluster():
    points = torch.cat([torch.randn(500, 2), torch.full((2, 2), 30.0)])
    labels = fit_kmeans(points, 3, select_farthest_point).labels
    assert (labels == labels[-1]).sum() == 2


def test_sample_kmeans_plus_plus_is_proportional_to_capped_distances():
    squared_distances = torch.cat([torch.ones(100), torch.full((100,), 3.0), torch.tensor([1e9])])

    indices = torch.stack([sample_kmeans_plus_plus(squared_distances) for _ in range(1000)])

    assert float((indices < 100).float().mean()) == pytest.approx(0.25, abs=0.05)
    assert (indices == 200).sum() < 25


@pytest.mark.parametrize("select_centre", [select_farthest_point, sample_kmeans_plus_plus])
def test_fit_kmeans_accepts_more_clusters_than_distinct_points(select_centre):
    actual = fit_kmeans(torch.ones(3, 2), 5, select_centre)
    np.testing.assert_array_equal(actual.centres, np.ones((5, 2)))
