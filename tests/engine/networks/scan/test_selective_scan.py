"""The spatial scan, against its defining recurrence."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from hsimamba_plugin.engine.backend.tiles import restore_tile_shape
from hsimamba_plugin.engine.networks.scan.selective_scan import SelectiveScan, get_largest_radius
from hsimamba_plugin.engine.networks.scan.sparse_order import SparseScanOrder


def scan_rows_by_recurrence(scan, inputs, guides, valid_mask):
    """Run h[t] = a[t] h[t - 1] + u[t] separately for each pixel, from `radius` pixels away."""
    steps = scan.step + np.square(np.diff(guides)).sum(0) / scan.tolerance
    gates = np.exp(-steps) * valid_mask[:, 1:] * valid_mask[:, :-1]  # from each column to the next
    width = valid_mask.shape[1]
    outputs = inputs.copy()
    for col in range(width):
        if "forward" not in scan.ablations:
            state = 0
            for source in range(max(col - scan.radius, 0), col):
                state = (state + inputs[..., source]) * gates[:, source]
            outputs[..., col] += state
        if "backward" not in scan.ablations:
            state = 0
            for source in range(min(col + scan.radius, width - 1), col, -1):
                state = (state + inputs[..., source]) * gates[:, source - 1]
            outputs[..., col] += state
    return outputs


def smooth_by_recurrence(scan, values, guides, valid_mask):
    """Scan rows and then columns, and divide by the same scan of the mask."""
    states = np.concatenate([values * valid_mask, valid_mask[None]])
    states = scan_rows_by_recurrence(scan, states, guides, valid_mask)
    states = scan_rows_by_recurrence(
        scan, states.swapaxes(1, 2), guides.swapaxes(1, 2), valid_mask.T
    ).swapaxes(1, 2)
    return states[:-1] / np.maximum(states[-1], 1)


@settings(max_examples=25)
@given(
    st.sampled_from([0, 1, 3, 7, 15]),
    st.sampled_from([(), ("forward",), ("backward",), ("forward", "backward")]),
    st.integers(0, 1000),
)
def test_tile_and_sparse_scans_match_recurrence(radius, ablations, seed):
    rng = np.random.default_rng(seed)
    scan = SelectiveScan(radius, step=0.1, tolerance=3.0, ablations=ablations)
    values, guides = rng.random((2, 3, 18, 21))
    valid_mask = rng.random((18, 21)) > 0.1
    expected = smooth_by_recurrence(scan, values, guides, valid_mask)[:, valid_mask]

    padded_tensors = [
        functional.pad(torch.tensor(array, dtype=torch.float32), [radius] * 4)
        for array in (values, guides, valid_mask)
    ]
    width = padded_tensors[0].shape[-1]
    for as_array in (torch.as_tensor, torch.Tensor.numpy):
        flat_arrays = [as_array(tensor.flatten(-2)) for tensor in padded_tensors]
        actual = restore_tile_shape(scan.apply_to_tile(*flat_arrays, width), radius, width)
        np.testing.assert_allclose(actual[:, valid_mask], expected, atol=1e-5)

    order = rng.permutation(valid_mask.sum())
    scan_order = SparseScanOrder(torch.tensor(np.argwhere(valid_mask)[order]))
    sparse_tensors = [torch.tensor(array[:, valid_mask][:, order]) for array in (values, guides)]
    actual = scan_order.apply_scan(scan, *sparse_tensors)
    np.testing.assert_allclose(actual, expected[:, order], atol=1e-9)


@pytest.mark.parametrize(("lag", "expected"), [(1, {(2, 0), (0, 3), (2, 1)}), (2, {(2, 3)})])
def test_find_pairs_returns_pixels_at_lag_in_rows_and_columns(lag, expected):
    coordinates = torch.tensor([[0, 1], [1, 0], [0, 0], [0, 2], [5, 5]])

    first, second = SparseScanOrder(coordinates).find_pairs(lag)

    assert set(zip(first.tolist(), second.tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    ("max_radius", "expected"), [(0, 0), (1, 1), (2, 1), (6, 3), (7, 7), (40, 15)]
)
def test_get_largest_radius_rounds_down_to_valid_radius(max_radius, expected):
    assert get_largest_radius(max_radius) == expected
