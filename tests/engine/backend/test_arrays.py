"""The array operations, on numpy and on torch, against reference implementations."""

import numpy as np
import pytest
import scipy.special
import torch

from hsimamba_plugin.engine.backend import arrays

VALUES = np.random.default_rng(0).normal(0, 3, (5, 4, 6)).astype(np.float32)
pytestmark = pytest.mark.parametrize("as_array", [np.array, torch.tensor], ids=["numpy", "torch"])


def test_compute_softmax_matches_scipy(as_array):
    actual = arrays.compute_softmax(as_array(VALUES))
    np.testing.assert_allclose(actual, scipy.special.softmax(VALUES, axis=0), atol=1e-6)


def test_apply_hard_swish_matches_definition(as_array):
    expected = VALUES * np.clip(VALUES + 3, 0, 6) / 6
    np.testing.assert_allclose(arrays.apply_hard_swish(as_array(VALUES)), expected, atol=1e-6)


def test_find_argmax_uint8_matches_argmax(as_array):
    actual = arrays.find_argmax_uint8(as_array(VALUES), as_array(VALUES.max(0)))
    np.testing.assert_array_equal(actual, VALUES.argmax(0))
