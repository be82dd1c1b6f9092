"""Choosing the grid of a stack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ...core.errors import UserError
from ...core.sources import RasterSource
from ...core.window import Window
from ..grid.footprint import reproject_pixels
from ..grid.georeference import (
    compute_covering_window,
    create_transformation,
    crop_grid,
    is_georeferenced,
    sample_rectangle,
)
from ..grid.grid import Grid
from ..image.cube import Cube

_MAX_GRID_SIDE = 10**6  # pixels


@dataclass(frozen=True)
class StackInput:
    """An input raster of a stack.

    Attributes:
        name: Its name in messages.
        grid: Its own grid.
        files: Paths of all the files that it is read from.
    """

    name: str
    grid: Grid
    files: list[str]

    @classmethod
    def from_raster(cls, raster: RasterSource) -> Self:
        """Open `raster`, and return its description."""
        with Cube(raster) as cube:
            return cls(cube.name, cube.grid, cube.files)


def compute_common_grid(
    inputs: Sequence[StackInput], spectral_inputs: Sequence[StackInput], resolution: float | None
) -> Grid:
    """Return the grid that covers the intersection of the inputs.

    It has the CRS of the first spectral input, and is aligned with the finest spectral input in
    that CRS.

    Args:
        inputs: The rasters to intersect.
        spectral_inputs: The rasters that have spectral bands. There must be at least one.
        resolution: Pixel size in CRS units, or None for that of the finest spectral input.

    Raises:
        UserError: The inputs do not overlap or cannot be aligned, or `resolution` is out of range.
    """
    reference = spectral_inputs[0]
    if not all(stack_input.grid.transform for stack_input in inputs):
        _check_no_resampling_needed(inputs, reference, resolution)
        return reference.grid

    grids_in_reference_crs = [
        stack_input.grid
        for stack_input in spectral_inputs
        if not create_transformation(stack_input.grid.crs, reference.grid.crs)
    ]
    grid = min(grids_in_reference_crs, key=_compute_pixel_size)
    if resolution:
        grid = _rescale_grid(grid, resolution)
    intersection = grid.window
    for stack_input in inputs:
        intersection = intersection.intersect(_compute_overlap(stack_input.grid, grid))
        if not intersection.area:
            raise UserError(
                f"{stack_input.name} does not overlap {reference.name} and the preceding inputs. "
                "Check its CRS. For adjacent tiles, build a mosaic or classify them as a batch."
            )
    return crop_grid(grid, intersection)


def _check_no_resampling_needed(
    inputs: Sequence[StackInput], reference: StackInput, resolution: float | None
) -> None:
    """Raise `UserError` unless the inputs match pixel for pixel, as some have no geotransform."""
    mismatched_inputs = [
        stack_input
        for stack_input in inputs
        if stack_input.grid != reference.grid
        and is_georeferenced(stack_input.grid)
        and is_georeferenced(reference.grid)
    ]
    mismatched_inputs += [
        stack_input for stack_input in inputs if stack_input.grid.window != reference.grid.window
    ]
    if mismatched_inputs:
        raise UserError(
            f"{mismatched_inputs[0].name} cannot be resampled, because an input has no "
            "geotransform. Georeference the inputs, or give them all the same size."
        )
    if resolution:
        raise UserError(
            f"{reference.name} cannot be resampled, because an input has no geotransform. "
            "Georeference the inputs, or leave the resolution unset.",
            options={"resolution": resolution},
        )


def _compute_pixel_size(grid: Grid) -> float:
    """Return the side of a square with the area of one pixel, in CRS units."""
    _, x_per_col, x_per_row, _, y_per_col, y_per_row = grid.transform or ()
    return abs(x_per_col * y_per_row - x_per_row * y_per_col) ** 0.5


def _rescale_grid(grid: Grid, resolution: float) -> Grid:
    """Return a grid with the same origin and rotation, and square pixels of `resolution`."""
    x_origin, x_per_col, x_per_row, y_origin, y_per_col, y_per_row = grid.transform or ()
    col_factor = resolution / math.hypot(x_per_col, y_per_col)
    row_factor = resolution / math.hypot(x_per_row, y_per_row)
    height = round(grid.height / row_factor)
    width = round(grid.width / col_factor)
    if min(height, width) < 1 or max(height, width) > _MAX_GRID_SIDE:
        raise UserError(
            f"This resolution gives {width:,} x {height:,} pixels. Specify it in the units of the "
            f"image's CRS, in which the pixel size is {_compute_pixel_size(grid):g}.",
            options={"resolution": resolution},
        )
    transform = (
        x_origin,
        x_per_col * col_factor,
        x_per_row * row_factor,
        y_origin,
        y_per_col * col_factor,
        y_per_row * row_factor,
    )
    return Grid(height, width, transform, grid.crs)


def _compute_overlap(source: Grid, target: Grid) -> Window:
    """Return the window of `target` that `source` covers."""
    # The outline of a global raster cannot be reprojected, so crop it to the target's extent first.
    target_outline = sample_rectangle(0, 0, target.width, target.height)
    window = compute_covering_window(reproject_pixels(target_outline, target, source), source)
    if not window.area:
        return window
    source_outline = sample_rectangle(window.col, window.row, window.right, window.bottom)
    return compute_covering_window(reproject_pixels(source_outline, source, target), target)
