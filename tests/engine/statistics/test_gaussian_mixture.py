"""The Gaussian mixture, against scikit-learn and scipy."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.mixture import GaussianMixture

from hsimamba_plugin.engine.statistics.gaussian_mixture import fit_gaussian_mixture


def make_overlapping_clusters():
    rng = np.random.default_rng(0)
    first = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 400)
    second = rng.multivariate_normal([4, 1], [[0.8, -0.3], [-0.3, 0.5]], 200)
    return np.concatenate([first, second])


POINTS = make_overlapping_clusters()


def fit_seeded_mixture(points, component_count, **options):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return fit_gaussian_mixture(torch.tensor(points).float(), component_count, **options)


def get_covariances(mixture):
    return (mixture.cholesky_factors @ mixture.cholesky_factors.mT).numpy()


def test_fit_gaussian_mixture_without_prior_matches_scikit_learn():
    expected = GaussianMixture(2, tol=1e-10, max_iter=200, random_state=0).fit(POINTS)

    actual = fit_seeded_mixture(POINTS, 2, iteration_count=50, prior_sample_count=0)

    expected_order = expected.weights_.argsort()
    order = actual.weights.argsort().numpy()
    np.testing.assert_allclose(actual.weights[order], expected.weights_[expected_order], atol=1e-4)
    np.testing.assert_allclose(actual.means[order], expected.means_[expected_order], atol=1e-3)
    np.testing.assert_allclose(
        get_covariances(actual)[order], expected.covariances_[expected_order], atol=1e-3
    )


def test_fit_gaussian_mixture_returns_squared_mahalanobis_distances():
    mixture = fit_seeded_mixture(POINTS, 2)

    for index, covariance in enumerate(get_covariances(mixture)):
        mean = mixture.means[index, None].numpy()
        expected = cdist(mean, POINTS, "mahalanobis", VI=np.linalg.inv(covariance))[0] ** 2
        np.testing.assert_allclose(mixture.squared_distances[index], expected, rtol=1e-4, atol=1e-5)


def test_fit_gaussian_mixture_shrinks_covariances_towards_pooled_covariance():
    first, second = get_covariances(fit_seeded_mixture(POINTS, 2, prior_sample_count=1e6))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_fit_gaussian_mixture_stays_finite_with_more_components_than_points():
    mixture = fit_seeded_mixture(POINTS[:3], 8)

    assert float(mixture.weights.sum()) == pytest.approx(1)
    assert mixture.means.isfinite().all()
    assert mixture.cholesky_factors.isfinite().all()
