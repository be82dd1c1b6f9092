"""Covariance and whitening, against scikit-learn and scipy."""

import numpy as np
import pytest
import scipy.linalg
import torch
from sklearn.covariance import empirical_covariance
from sklearn.decomposition import PCA

from hsimamba_plugin.engine.statistics import covariance

RNG = np.random.default_rng(0)
SAMPLES = RNG.normal(size=(300, 5)) @ (np.diag([5, 4, 3, 2, 1]) + RNG.normal(0, 0.3, (5, 5))) + 7
COVARIANCE = empirical_covariance(SAMPLES)


def test_compute_covariance_matches_scikit_learn():
    np.testing.assert_allclose(covariance.compute_covariance(torch.tensor(SAMPLES)), COVARIANCE)


def test_compute_second_moment_does_not_centre():
    expected = empirical_covariance(SAMPLES, assume_centered=True)
    np.testing.assert_allclose(covariance.compute_second_moment(torch.tensor(SAMPLES)), expected)


def test_add_ridge_broadcasts_over_batch():
    actual = covariance.add_ridge(torch.zeros(2, 3, 3), torch.tensor([1.0, 2.0])[:, None, None])
    np.testing.assert_array_equal(actual, [np.eye(3), 2 * np.eye(3)])


def test_compute_principal_axes_matches_pca_with_fixed_signs():
    pca = PCA(3).fit(SAMPLES)
    expected_axes = pca.components_ * np.sign((pca.components_**3).sum(1, keepdims=True))

    variances, axes = covariance.compute_principal_axes(torch.tensor(np.cov(SAMPLES.T)), 3)

    np.testing.assert_allclose(variances, pca.explained_variance_)
    np.testing.assert_allclose(axes, expected_axes, atol=1e-9)


@pytest.mark.parametrize("symmetric", [False, True])
def test_compute_whitening_matrix_gives_identity_covariance(symmetric):
    whitening = covariance.compute_whitening_matrix(
        torch.tensor(COVARIANCE), lambda variances: variances, symmetric
    )
    actual = empirical_covariance(SAMPLES @ whitening.numpy())
    np.testing.assert_allclose(actual, np.eye(5), atol=1e-9)


def test_compute_whitening_matrix_symmetric_is_regularized_inverse_square_root():
    expected = np.linalg.inv(scipy.linalg.sqrtm(COVARIANCE + 2 * np.eye(5)))

    actual = covariance.compute_whitening_matrix(
        torch.tensor(COVARIANCE), lambda variances: variances + 2, symmetric=True
    )

    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("exponent", [0, 0.3, 0.5])
def test_whiten_samples_matches_scaled_pca_up_to_sign(exponent):
    components = PCA().fit_transform(SAMPLES)
    variances = components.var(0)
    expected = components / (variances + 1e-4 * variances[0]) ** exponent

    actual = covariance.whiten_samples(torch.tensor(SAMPLES).float(), exponent)

    np.testing.assert_allclose(actual.abs(), np.abs(expected), atol=1e-4)
