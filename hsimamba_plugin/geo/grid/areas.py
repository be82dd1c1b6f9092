"""The ground area of a grid's pixels."""

from functools import cached_property
from typing import Self

import numpy as np
from osgeo import osr

from ...core.window import Window
from ..io.gdal_context import translate_gdal_errors
from .georeference import (
    create_spatial_reference,
    is_georeferenced,
    reproject_points,
    to_map_coordinates,
)
from .grid import Grid

SQUARE_METRES_PER_HECTARE = 10_000

_NODE_COUNT = 33  # per axis of the lattice on which areas are measured
# Below this distortion the nominal pixel area is used. That covers UTM and national grids, where
# users expect exactly 100 square metres for a 10 m pixel.
_MAX_NOMINAL_ERROR = 0.01


class PixelAreas:
    """Pixel areas on the ellipsoid in square metres, interpolated bilinearly from a lattice.

    Args:
        grid: The grid of the pixels.
        node_areas: The pixel area at each lattice node, or shape (1, 1) if it is constant.
    """

    def __init__(self, grid: Grid, node_areas: np.ndarray) -> None:
        self._grid = grid
        self._node_areas = node_areas

    @classmethod
    @translate_gdal_errors("Cannot compute pixel areas")
    def from_grid(cls, grid: Grid) -> Self | None:
        """Measure the pixels of `grid`, or return None if it has no CRS or no valid location."""
        if not grid.crs or not is_georeferenced(grid):
            return None
        reference = create_spatial_reference(grid.crs)
        node_areas = _measure_node_areas(grid, reference)
        is_on_earth = np.isfinite(node_areas)
        if not is_on_earth.any():
            return None
        node_areas = np.where(is_on_earth, node_areas, np.nanmedian(node_areas))
        if grid.transform and not reference.IsGeographic():
            _, x_per_col, x_per_row, _, y_per_col, y_per_row = grid.transform
            determinant = x_per_col * y_per_row - x_per_row * y_per_col
            nominal_area = abs(determinant) * reference.GetLinearUnits() ** 2
            if np.abs(node_areas / nominal_area - 1).max() < _MAX_NOMINAL_ERROR:
                node_areas = np.array([[nominal_area]])
        return cls(grid, node_areas)

    @property
    def mean_area(self) -> float:
        """Mean area of a pixel."""
        return float(self._node_areas.mean())

    def compute_window_areas(self, window: Window) -> np.ndarray:
        """Return the area of each pixel of `window`, shape (row, column)."""
        if self._node_areas.size == 1:
            return np.broadcast_to(self._node_areas, (window.height, window.width))
        row_weights = _compute_node_weights(np.arange(window.row, window.bottom), self._grid.height)
        col_weights = _compute_node_weights(np.arange(window.col, window.right), self._grid.width)
        return row_weights @ self._node_areas @ col_weights.T

    def compute_cumulative_areas(self, corners: np.ndarray) -> np.ndarray:
        """Return the total area above and to the left of pixel corners (a summed-area table).

        Args:
            corners: Integer columns and rows, shape (corner, 2).
        """
        if self._node_areas.size == 1:
            return corners.prod(axis=1) * self._node_areas.item()
        col_weights, row_weights = self._cumulative_weights
        cols, rows = corners.T
        return (row_weights[rows] @ self._node_areas * col_weights[cols]).sum(axis=1)

    @cached_property
    def _cumulative_weights(self) -> list[np.ndarray]:
        """Prefix sums of the columns' and the rows' node weights, each shape (size + 1, node)."""
        return [
            np.pad(_compute_node_weights(np.arange(size), size), ((1, 0), (0, 0))).cumsum(axis=0)
            for size in (self._grid.width, self._grid.height)
        ]


def _compute_node_weights(indices: np.ndarray, size: int) -> np.ndarray:
    """Return linear interpolation weights, shape (index, node), on an axis of `size` pixels."""
    node_positions = indices * (_NODE_COUNT - 1) / max(size - 1, 1)
    return (1 - np.abs(node_positions[:, None] - np.arange(_NODE_COUNT))).clip(0)


def _measure_node_areas(grid: Grid, reference: osr.SpatialReference) -> np.ndarray:
    """Return the pixel area at each node, as the cross product of the pixel's edge vectors."""
    size = np.array([grid.width, grid.height])
    axes = (np.linspace(0.5, length - 0.5, _NODE_COUNT) for length in size)
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    edge_vectors = []
    # The differences span many pixels, because a projection's rounding error can exceed a pixel of
    # a few millimetres.
    for step in np.diag((size / 256).clip(0.5, 16)):
        starts = (nodes - step).clip(0)
        ends = (nodes + step).clip(max=size)
        start_points = _to_geocentric(to_map_coordinates(grid, starts), reference)
        end_points = _to_geocentric(to_map_coordinates(grid, ends), reference)
        pixel_counts = (ends - starts).sum(axis=1, keepdims=True)
        edge_vectors.append((end_points - start_points) / pixel_counts)
    return np.linalg.norm(np.cross(*edge_vectors), axis=1).reshape(_NODE_COUNT, _NODE_COUNT)


def _to_geocentric(points: np.ndarray, reference: osr.SpatialReference) -> np.ndarray:
    """Return Earth-centred (x, y, z) in metres, which are continuous at poles and antimeridian."""
    if reference.IsLocal():
        return np.pad(points * reference.GetLinearUnits(), ((0, 0), (0, 1)))
    geographic = create_spatial_reference(reference.CloneGeogCS().ExportToWkt())
    if not reference.IsGeographic():
        points = reproject_points(points, osr.CoordinateTransformation(reference, geographic))
    longitude, latitude = points.T * geographic.GetAngularUnits()
    squared_axis_ratio = (geographic.GetSemiMinor() / geographic.GetSemiMajor()) ** 2
    prime_vertical_radius = geographic.GetSemiMajor() / np.sqrt(
        1 - (1 - squared_axis_ratio) * np.sin(latitude) ** 2
    )
    parallel_radius = prime_vertical_radius * np.cos(latitude)
    x = parallel_radius * np.cos(longitude)
    y = parallel_radius * np.sin(longitude)
    z = prime_vertical_radius * squared_axis_ratio * np.sin(latitude)
    return np.column_stack([x, y, z])
