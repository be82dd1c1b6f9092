"""The MNF and MAF transforms, against Spectral Python, scipy and scikit-learn."""

import numpy as np
import pytest
import scipy.linalg
import spectral
import torch
from scipy.ndimage import gaussian_filter
from sklearn.covariance import empirical_covariance
from sklearn.linear_model import LinearRegression

from hsimamba_plugin.engine.backend.tiles import Tile
from hsimamba_plugin.engine.statistics import mnf

BAND_COUNT = 8


def make_standardized_cube():
    """Return a mixture of three sources of different smoothness, with band-dependent noise."""
    rng = np.random.default_rng(0)
    sources = np.stack([gaussian_filter(rng.normal(size=(40, 50)), sigma) for sigma in (1, 2, 5)])
    sources /= sources.std((1, 2), keepdims=True)
    cube = np.tensordot(rng.normal(size=(BAND_COUNT, 3)), sources, 1)
    cube += rng.normal(size=cube.shape) * np.linspace(0.1, 0.5, BAND_COUNT)[:, None, None]
    return (cube - cube.mean((1, 2), keepdims=True)) / cube.std((1, 2), keepdims=True)


CUBE = make_standardized_cube()
PIXELS = CUBE.reshape(BAND_COUNT, -1).T
COVARIANCE = torch.tensor(empirical_covariance(PIXELS))


def compute_absolute_cosines(first_rows, second_rows):
    products = (first_rows * second_rows).sum(1)
    return (
        np.abs(products) / np.linalg.norm(first_rows, axis=1) / np.linalg.norm(second_rows, axis=1)
    )


def test_compute_image_covariances_pools_valid_pixels_of_all_tiles():
    valid_mask = np.random.default_rng(1).random(CUBE.shape[1:]) > 0.2
    masked_cube = np.where(valid_mask, CUBE, np.nan)
    tiles = []
    differences = []
    for rows in (slice(15), slice(15, None)):
        tiles.append(Tile(torch.tensor(CUBE[:, rows]), torch.tensor(valid_mask[rows]).float()))
        for axis in (1, 2):
            differences.append(np.diff(masked_cube[:, rows], axis=axis).reshape(BAND_COUNT, -1).T)
    differences = np.concatenate(differences)
    differences = differences[~np.isnan(differences[:, 0])]

    covariance, difference_covariance = mnf.compute_image_covariances(tiles)

    expected = empirical_covariance(CUBE[:, valid_mask].T, assume_centered=True)
    np.testing.assert_allclose(covariance, expected)
    expected = empirical_covariance(differences, assume_centered=True) / 2
    np.testing.assert_allclose(difference_covariance, expected)


@pytest.mark.parametrize("band_index", [0, BAND_COUNT - 1])
def test_estimate_noise_variances_matches_regression_residual(band_index):
    other_bands = np.delete(PIXELS, band_index, axis=1)
    band = PIXELS[:, band_index]
    residuals = band - LinearRegression().fit(other_bands, band).predict(other_bands)

    actual = mnf.estimate_noise_variances(COVARIANCE)[band_index]

    assert float(actual) == pytest.approx(residuals.var(), abs=2e-5)


def test_compute_mnf_transform_matches_spectral_python_up_to_scale():
    noise_covariance = np.diag(mnf.estimate_noise_variances(COVARIANCE).numpy())
    reference = spectral.mnf(
        spectral.GaussianStats(np.zeros(BAND_COUNT), COVARIANCE.numpy()),
        spectral.GaussianStats(np.zeros(BAND_COUNT), noise_covariance),
    )
    expected = reference.get_reduction_transform(num=4)(PIXELS).real

    actual = PIXELS @ mnf.compute_mnf_transform(COVARIANCE, 4).numpy().T

    np.testing.assert_allclose(compute_absolute_cosines(actual.T, expected.T), 1, atol=1e-6)
    assert actual.var(0).sum() == pytest.approx(1)


def test_compute_maf_transform_solves_generalized_eigenproblem():
    tile = Tile(torch.tensor(CUBE), torch.ones(CUBE.shape[1:]))
    _, difference_covariance = mnf.compute_image_covariances([tile])
    ridge = 0.02 * difference_covariance.diag().mean() * torch.eye(BAND_COUNT)
    _, eigenvectors = scipy.linalg.eigh(COVARIANCE.numpy(), (difference_covariance + ridge).numpy())
    expected = eigenvectors.T[::-1][:3]

    actual = mnf.compute_maf_transform(COVARIANCE, difference_covariance, 3).numpy()

    np.testing.assert_allclose(compute_absolute_cosines(actual, expected), 1, atol=1e-6)
    assert (PIXELS @ actual.T).var(0).sum() == pytest.approx(1)


def test_compute_inverse_transform_matches_linear_regression():
    transform = mnf.compute_mnf_transform(COVARIANCE, 3)
    expected = LinearRegression().fit(PIXELS @ transform.numpy().T, PIXELS).coef_

    actual = mnf.compute_inverse_transform(transform, COVARIANCE)

    np.testing.assert_allclose(actual, expected, atol=1e-6)
