"""Grouping of adjacent images into mosaics of one scene."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from .grid import Grid

# As a fraction of the smaller image. Images that overlap more are repeat acquisitions.
_MAX_OVERLAP = 0.5


def find_mosaics(grids: Sequence[Grid]) -> list[list[int]]:
    """Find the groups of adjacent `grids` that share a CRS, pixel size and pixel alignment.

    Returns:
        The indices into `grids` of each group of two or more.
    """
    indices_by_alignment: dict[tuple, list[int]] = defaultdict(list)
    bounds = np.zeros((len(grids), 4))
    for index, grid in enumerate(grids):
        if not grid.transform:
            continue
        coefficients = np.reshape(grid.transform, (2, 3)).astype(float)
        origin = coefficients[:, 0]
        linear_part = coefficients[:, 1:]
        # The origin in pixel units, whose fractional part is the same for aligned grids.
        top_left = np.linalg.lstsq(linear_part, origin, rcond=None)[0].round(2)
        alignment = grid.crs, *linear_part.astype(np.float32).ravel(), *(top_left % 1).round(2)
        indices_by_alignment[alignment].append(index)
        bounds[index] = np.concatenate([top_left, top_left + (grid.width, grid.height)])
    return [
        [indices[position] for position in group]
        for indices in indices_by_alignment.values()
        for group in _group_adjacent_bounds(bounds[indices])
        if len(group) > 1
    ]


def _group_adjacent_bounds(bounds: np.ndarray) -> list[list[int]]:
    """Group rows of (left, top, right, bottom) by region growing, up to `_MAX_OVERLAP`."""
    starts = bounds[:, :2]
    stops = bounds[:, 2:]
    areas = (stops - starts).prod(axis=1)
    is_ungrouped = np.ones(len(bounds), bool)
    groups = []
    while is_ungrouped.any():
        group = []
        is_eligible = is_ungrouped.copy()
        is_adjacent = np.zeros(len(bounds), bool)
        is_adjacent[is_ungrouped.argmax()] = True
        while (is_candidate := is_adjacent & is_eligible).any():
            index = int(is_candidate.argmax())
            group.append(index)
            overlaps = np.minimum(stops, stops[index]) - np.maximum(starts, starts[index])
            is_adjacent |= (overlaps > -0.5).all(axis=1)
            # This also rules out `index` itself, which overlaps itself completely.
            max_overlap_areas = _MAX_OVERLAP * np.minimum(areas, areas[index])
            is_eligible &= overlaps.clip(0).prod(axis=1) <= max_overlap_areas
        is_ungrouped[group] = False
        groups.append(group)
    return groups
