"""Simplifying a geometry with many vertices outside one window, to rasterize that window fast."""

from collections.abc import Sequence

import numpy as np

from ...core.window import Window

_RUN_LENGTH = 32  # vertices
_INTERSECTS = 0  # the side code of a bounding box that touches the window


class VertexRuns:
    """The vertices of a line string or polygon, divided into short runs with bounding boxes.

    A run that lies entirely on one side of a window can be replaced by its first and last vertex
    without changing any pixel in that window.

    Args:
        ring_sizes: The number of vertices in each ring.
        vertices: Fractional columns and rows of all rings, shape (vertex, 2).
    """

    def __init__(self, ring_sizes: Sequence[int], vertices: np.ndarray) -> None:
        ring_starts = np.cumsum([0, *ring_sizes[:-1]])
        self._vertices = vertices
        self._run_starts = np.union1d(ring_starts, np.arange(0, len(vertices), _RUN_LENGTH))
        self._run_sizes = np.diff(self._run_starts, append=len(vertices))
        self._run_rings = np.searchsorted(ring_starts, self._run_starts, "right") - 1
        self._run_bounds = compute_bounding_boxes(vertices, self._run_starts)
        self._ring_bounds = compute_bounding_boxes(vertices, ring_starts)

    def simplify_outside(self, window: Window) -> tuple[list[int], np.ndarray]:
        """Return the ring sizes and vertices of a geometry that is identical within `window`."""
        run_sides = _classify_sides(*self._run_bounds, window)
        run_intersects = run_sides == _INTERSECTS
        ring_intersects = _classify_sides(*self._ring_bounds, window) == _INTERSECTS

        # Of consecutive runs on one side of the window, only the first and the last are needed.
        continues_series = (np.diff(run_sides) == 0) & (np.diff(self._run_rings) == 0)
        continues_series = np.pad(continues_series, 1)
        is_series_interior = continues_series[1:] & continues_series[:-1]
        endpoint_counts = np.where(is_series_interior, 0, self._run_sizes.clip(max=2))
        vertex_counts = np.where(run_intersects, self._run_sizes, endpoint_counts)
        vertex_counts[~ring_intersects[self._run_rings]] = 0

        strides = np.where(run_intersects, 1, self._run_sizes - 1)
        output_starts = vertex_counts.cumsum() - vertex_counts
        index_in_run = np.arange(vertex_counts.sum()) - np.repeat(output_starts, vertex_counts)
        indices = np.repeat(self._run_starts, vertex_counts)
        indices += index_in_run * np.repeat(strides, vertex_counts)
        ring_sizes = np.bincount(self._run_rings, vertex_counts).astype(int)
        return ring_sizes[ring_sizes > 0].tolist(), self._vertices[indices]


def compute_bounding_boxes(
    vertices: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum corner of consecutive groups of vertices.

    Args:
        vertices: Coordinates, shape (vertex, 2).
        starts: The index of each group's first vertex, ascending, shape (group,).

    Returns:
        Two arrays of shape (group, 2).
    """
    return np.minimum.reduceat(vertices, starts), np.maximum.reduceat(vertices, starts)


def _classify_sides(min_corners: np.ndarray, max_corners: np.ndarray, window: Window) -> np.ndarray:
    """Return 1 to 4 for a box above, below, left or right of `window`; else `_INTERSECTS`."""
    conditions = [
        max_corners[:, 1] < window.row,
        min_corners[:, 1] > window.bottom,
        max_corners[:, 0] < window.col,
        min_corners[:, 0] > window.right,
    ]
    return np.select(conditions, [1, 2, 3, 4], _INTERSECTS)
