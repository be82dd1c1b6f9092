"""Edge-aware neighbourhood averages that exclude nodata.

A pass averages each pixel with the two pixels at a given lag along one axis, and crops that lag
from both ends of the axis. Doubling the lag gives a large radius in few passes.
"""

import torch
from torch import Tensor

from ...backend.tiles import COLUMN_AXIS, ROW_AXIS, compute_contrast, crop_axis, get_pairs

_MIN_LOG_WEIGHT = -20  # lower values lead to denormal numbers, which are slow


def smooth_tile(
    values: Tensor,
    valid_mask: Tensor,
    radius: int,
    *,
    tolerance: float | None = None,
    guide_count: int = 0,
    neighbour_weight: float = 1.0,
) -> Tensor:
    """Return a weighted average over each pixel's neighbourhood, cropped by its radius.

    Args:
        values: Shape (channel, row, column).
        valid_mask: 1.0 for valid pixels and 0.0 for nodata, shape (row, column).
        radius: Radius of the neighbourhood, in pixels.
        tolerance: The squared distance between two pixels' guides that reduces their weight by a
            factor of e. None ignores edges.
        guide_count: Number of leading channels that are the guides.
        neighbour_weight: Weight of an identical neighbour, where the pixel itself has 1.
    """
    for lag, axis in _plan_passes(radius):
        pair_weights = torch.mul(*get_pairs(valid_mask, lag, axis)).mul_(neighbour_weight)
        if tolerance is not None:
            contrasts = compute_contrast(values[:guide_count], lag, axis)
            pair_weights *= contrasts.div_(-tolerance).clamp_(min=_MIN_LOG_WEIGHT).exp_()
        values = _apply_pass(values, pair_weights, lag, axis)
        valid_mask = crop_axis(valid_mask, lag, axis)
    return values


def _plan_passes(radius: int) -> list[tuple[int, int]]:
    """Return (lag, axis) pairs whose lags 1, 2, 4, ... sum to `radius` along each axis."""
    passes = []
    axes = [COLUMN_AXIS, ROW_AXIS]
    max_lag = 1
    while radius:
        lag = min(max_lag, radius)
        passes += [(lag, axis) for axis in axes]
        axes.reverse()
        radius -= lag
        max_lag *= 2
    return passes


def _apply_pass(values: Tensor, pair_weights: Tensor, lag: int, axis: int) -> Tensor:
    previous_weights, next_weights = get_pairs(pair_weights, lag, axis)
    normalization = (previous_weights + next_weights).add_(1).reciprocal_()
    previous_values, next_values = get_pairs(values, 2 * lag, axis)
    averages = crop_axis(values, lag, axis) * normalization
    averages.addcmul_(previous_values, previous_weights * normalization)
    return averages.addcmul_(next_values, next_weights * normalization)
