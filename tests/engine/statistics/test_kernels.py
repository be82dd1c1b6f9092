"""Squared distances and the Cauchy kernel, against scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn.gaussian_process.kernels import RationalQuadratic
from sklearn.metrics import euclidean_distances

from hsimamba_plugin.engine.statistics import kernels

CENTRES, POINTS = np.split(np.random.default_rng(0).normal(size=(20, 4)), [7])
pytestmark = pytest.mark.parametrize("as_array", [np.array, torch.tensor], ids=["numpy", "torch"])


def test_augmented_product_is_one_plus_squared_distance(as_array):
    points = kernels.augment_points(as_array(POINTS), axis=1)
    actual = points @ kernels.augment_centres(as_array(CENTRES)).T
    np.testing.assert_allclose(actual, 1 + euclidean_distances(POINTS, CENTRES, squared=True))


def test_compute_cauchy_kernel_matches_rational_quadratic_kernel(as_array):
    expected = RationalQuadratic(length_scale=0.5**0.5, alpha=1)(CENTRES, POINTS)
    actual = kernels.compute_cauchy_kernel(as_array(CENTRES), as_array(POINTS.T))
    np.testing.assert_allclose(actual, expected)


def test_compute_cauchy_kernel_stays_within_unit_interval_despite_rounding(as_array):
    points = (POINTS + 1e4).astype(np.float32)
    actual = kernels.compute_cauchy_kernel(as_array(points), as_array(points.T))
    assert ((actual > 0) & (actual <= 1)).all()
