"""Run-length encoded sets of pixels, which record where a model was trained.

Models and their maps store these footprints, so that an accuracy assessment can exclude the
training pixels, even on another grid.
"""

import base64
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...core.errors import UserError
from ...core.window import Window
from .georeference import (
    compute_covering_window,
    create_transformation,
    reproject_points,
    sample_rectangle,
    to_map_coordinates,
    to_pixel_coordinates,
)
from .grid import Grid

# A pixel's linear index is row * _ROW_STRIDE + col. The stride exceeds the width of any grid, and
# is part of the stored format.
_ROW_STRIDE = 2**31
_MAX_DECOMPRESSED_BYTES = 2**26
# The keys of "grid" in `training_ground`, and the attribute of `Grid` that each one stores. The
# keys are in users' models and maps, so they must not change.
_GRID_KEY_TO_ATTRIBUTE = {
    "height": "height",
    "width": "width",
    "transform": "transform",
    "crs": "crs",
    "gcps": "gcps",
    "rpc": "rpc",
}


@dataclass(frozen=True, eq=False)
class Footprint:
    """A set of pixels on one grid.

    Attributes:
        grid: The grid of the pixels.
        run_bounds: Sorted linear indices, alternately the first pixel of a horizontal run and the
            pixel after its last.
        image_name: The name of the image, which is the only way to identify a grid without a CRS.
    """

    grid: Grid
    run_bounds: np.ndarray
    image_name: str = ""

    @classmethod
    def from_run_bounds(cls, grid: Grid, bounds_list: Iterable[np.ndarray]) -> Self:
        """Return the symmetric difference of sets of pixels, which for disjoint sets is the union.

        Args:
            grid: The grid of all sets.
            bounds_list: The result of `compute_run_bounds` for each set.
        """
        all_bounds = np.concatenate([np.zeros(0, np.int64), *bounds_list])
        bounds, counts = np.unique(all_bounds, return_counts=True)
        return cls(grid, bounds[counts % 2 == 1])

    @classmethod
    def from_grid(cls, grid: Grid) -> Self:
        """Return the footprint of every pixel of `grid`."""
        return cls(grid, np.array([0, (grid.height - 1) * _ROW_STRIDE + grid.width]))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Return the footprint that `to_dict` serialized as `data`."""
        compressed = base64.b64decode(data["runs"])
        differences = zlib.decompressobj().decompress(compressed, _MAX_DECOMPRESSED_BYTES)
        grid_arguments = {
            attribute: _convert_lists_to_tuples(data["grid"][key])
            for key, attribute in _GRID_KEY_TO_ATTRIBUTE.items()
            if key in data["grid"]
        }
        run_bounds = np.frombuffer(differences, "<i8").cumsum()
        return cls(Grid(**grid_arguments), run_bounds, data["image"])

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON values of one entry of `training_ground`."""
        differences = np.diff(self.run_bounds, prepend=0).astype("<i8")
        return {
            "image": self.image_name,
            "grid": {
                key: getattr(self.grid, attribute)
                for key, attribute in _GRID_KEY_TO_ATTRIBUTE.items()
            },
            "runs": base64.b64encode(zlib.compress(differences.tobytes())).decode(),
        }

    def contains_pixels(self, grid: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Return whether the centre of each pixel lies in the footprint, shape (pixel,).

        Args:
            grid: The grid of the pixels, which may differ from the footprint's.
            rows: Row indices, shape (pixel,).
            cols: Column indices, shape (pixel,).
        """
        if grid == self.grid:
            bound_counts = np.searchsorted(self.run_bounds, _to_linear_indices(rows, cols), "right")
            return bound_counts % 2 == 1

        # Reprojection is slow, so it is limited to the pixels within the bounding window.
        window = self.get_bounding_window(grid)
        is_inside = (rows >= window.row) & (rows < window.bottom)
        is_inside &= (cols >= window.col) & (cols < window.right)
        centres = np.column_stack([cols[is_inside], rows[is_inside]]) + 0.5
        reprojected = np.nan_to_num(reproject_pixels(centres, grid, self.grid), nan=-1)
        local_cols, local_rows = np.floor(reprojected).clip(-1, _ROW_STRIDE - 1).astype(np.int64).T
        is_inside[is_inside] = self.contains_pixels(self.grid, local_rows, local_cols)
        return is_inside

    def remove_pixels(self, rows: np.ndarray, cols: np.ndarray) -> Self:
        """Return the footprint without the distinct pixels at `rows` and `cols` of its grid."""
        is_inside = self.contains_pixels(self.grid, rows, cols)
        removed_bounds = compute_run_bounds(rows[is_inside], cols[is_inside])
        return self.from_run_bounds(self.grid, [self.run_bounds, removed_bounds])

    def get_bounding_window(self, grid: Grid) -> Window:
        """Return a window of `grid` that contains the footprint, with a margin."""
        if not len(self.run_bounds):
            return Window(0, 0, 0, 0)
        rows, cols = np.divmod(self.run_bounds, _ROW_STRIDE)
        points = sample_rectangle(cols.min() - 1, rows.min() - 1, cols.max() + 1, rows.max() + 2)
        return compute_covering_window(reproject_pixels(points, self.grid, grid), grid)


def compute_run_bounds(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Return the unsorted run bounds of the distinct pixels at `rows` and `cols`."""
    indices = np.sort(_to_linear_indices(rows, cols))
    gaps = np.flatnonzero(np.diff(indices) != 1)
    return np.concatenate([indices[:1], indices[gaps + 1], indices[gaps] + 1, indices[-1:] + 1])


def reproject_pixels(pixels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Convert pixel coordinates from one grid to another.

    Args:
        pixels: Fractional columns and rows on `source`, shape (point, 2).
        source: The grid of `pixels`.
        target: The grid of the result.

    Returns:
        Fractional columns and rows, shape (point, 2); NaN where there is no transformation.
    """
    try:
        transformation = create_transformation(source.crs, target.crs)
    except UserError:  # such as the CRSs of two planets
        return np.full(pixels.shape, np.nan)
    if not len(pixels):
        return pixels
    points = reproject_points(to_map_coordinates(source, pixels), transformation)
    return to_pixel_coordinates(target, points)


def load_overlapping_footprints(
    entries: Iterable[dict[str, Any]], grid: Grid, image_name: str
) -> list[Footprint]:
    """Deserialize the footprints that overlap an image.

    Args:
        entries: Results of `Footprint.to_dict`.
        grid: The grid of the image.
        image_name: The name of the image. If either grid has no CRS, the names must be equal.
    """
    footprints = []
    for footprint in map(Footprint.from_dict, entries):
        is_comparable = footprint.image_name == image_name or (footprint.grid.crs and grid.crs)
        if is_comparable and footprint.get_bounding_window(grid).area:
            footprints.append(footprint)
    return footprints


def is_in_footprints(
    footprints: Sequence[Footprint], grid: Grid, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """Return whether each pixel at `rows` and `cols` of `grid` lies in any of `footprints`."""
    is_inside = np.zeros(len(rows), bool)
    for footprint in footprints:
        is_inside |= footprint.contains_pixels(grid, rows, cols)
    return is_inside


def _to_linear_indices(rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    return rows.astype(np.int64) * _ROW_STRIDE + cols


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value
