import pytest
import torch

from hsimamba_plugin.engine.networks.scan.sparse_order import SparseScanOrder
from hsimamba_plugin.engine.training.pseudolabels.speckle import (
    estimate_noise_fraction,
    estimate_speckle_ratio,
)

COORDINATES = torch.cartesian_prod(torch.arange(40), torch.arange(40))
SCAN_ORDER = SparseScanOrder(COORDINATES)
STRIPES = COORDINATES[:, 1] // 10


def estimate_ratio(class_map):
    """Estimate the ratio with every pixel labelled as in `STRIPES`, and a prior of 0.5."""
    folds = torch.zeros_like(STRIPES)
    return estimate_speckle_ratio(class_map[None], folds, STRIPES, SCAN_ORDER, 0.5, 30)


def test_estimate_noise_fraction_is_zero_for_clean_edges():
    assert estimate_noise_fraction(STRIPES, SCAN_ORDER) == 0


def test_estimate_noise_fraction_is_one_for_random_map():
    assert estimate_noise_fraction(torch.randint(4, (1600,)), SCAN_ORDER) > 0.95


def test_estimate_speckle_ratio_is_zero_when_edges_follow_labels():
    assert estimate_ratio(STRIPES) < 0.01


def test_estimate_speckle_ratio_is_one_for_random_map():
    assert estimate_ratio(torch.randint(4, (1600,))) == pytest.approx(1, abs=0.02)


def test_estimate_speckle_ratio_returns_prior_for_constant_map():
    assert estimate_ratio(torch.zeros_like(STRIPES)) == 0.5
