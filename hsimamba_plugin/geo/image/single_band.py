"""Single-band rasters of class codes or flags, read on their own grid or on an image's."""

from dataclasses import replace

import numpy as np
from osgeo import gdal

from ...core.errors import UserError
from ...core.sources import RasterSource
from ...core.window import Window
from ..grid.georeference import (
    compute_covering_window,
    create_transformation,
    crop_grid,
    get_grid_centre,
    get_transformer_options,
    is_georeferenced,
    reproject_points,
    sample_rectangle,
    to_map_coordinates,
    to_pixel_coordinates,
    unwrap_longitudes,
    write_grid,
)
from ..grid.grid import Grid
from ..io.envi_header import decode_gdal_text
from ..io.gdal_context import translate_gdal_errors
from ..io.open import open_raster
from .nodata import FLOAT_FILL_MAGNITUDE
from .reader import RasterReader

_ALIGNMENT_TOLERANCE = 1e-3  # pixels
_MIN_COVERED_FRACTION = 0.02  # of the target grid, above which all of it counts as covered


class SingleBandRaster:
    """A raster of codes or flags. Unlike in a `Cube`, undeclared fill and zero are valid.

    Args:
        source: The raster to open.
        purpose: What it is used as, for error messages, such as "a mask".

    Attributes:
        source: The raster that was opened.
        name: File name, for messages.
        grid: Size and georeference.
        files: Paths of all files that it reads.
        dataset: A separate GDAL handle, for metadata and warping.
        band_description: GDAL's description of the band.
        declares_nodata: Whether the file or `source` declares any nodata.

    Raises:
        UserError: If the raster is unreadable, or has several bands.
    """

    def __init__(self, source: RasterSource, purpose: str) -> None:
        self._reader = RasterReader(source)
        self.source = source
        self.name = self._reader.name
        self.grid = self._reader.grid
        self.files = self._reader.files
        if len(self._reader.bands) > 1:
            raise UserError(
                f"{self.name} has {len(self._reader.bands)} bands, so it cannot be {purpose}. "
                "Choose a raster with one band."
            )
        self.dataset = open_raster(source.path)
        self.band_description = decode_gdal_text(self.dataset.GetRasterBand(1).GetDescription())
        file_nodata = self._reader.declared_nodata[0]
        self.declares_nodata = file_nodata is not None or bool(source.nodata)
        self._nodata_ranges = list(source.nodata)
        if file_nodata is not None and not np.isnan(file_nodata):
            self._nodata_ranges.append((file_nodata, file_nodata))

    def check_pixel_limit(self) -> None:
        """Raise `UserError` if the raster has more than `MAX_PIXELS` pixels."""
        self._reader.check_pixel_limit()

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of `window` and the mask of valid pixels, each shape (row, column)."""
        values = self._reader.read_values(window, [0])[0]
        return values, self.compute_valid_mask(values) & self._reader.read_file_mask(window)

    def compute_valid_mask(self, values: np.ndarray) -> np.ndarray:
        """Return false for the `values` that are declared nodata, NaN or a float fill."""
        if values.dtype.kind == "f":
            valid_mask = np.abs(values) < FLOAT_FILL_MAGNITUDE
        else:
            valid_mask = np.ones(values.shape, bool)
        for low, high in self._nodata_ranges:
            valid_mask &= (values < low) | (values > high)  # false at an open end, which is NaN
        return valid_mask


class AlignedRaster:
    """A single-band raster on another grid, resampled by nearest neighbour if necessary.

    Args:
        raster: The raster to read.
        grid: The target grid.

    Attributes:
        window: The window of the target grid that the raster covers.

    Raises:
        UserError: If the sizes differ, and one of the two has no georeference.
    """

    def __init__(self, raster: SingleBandRaster, grid: Grid) -> None:
        self._raster = raster
        self._grid = grid
        # The raster's origin (row, column) in the target grid, or None if it must be resampled.
        self._offset: tuple[int, int] | None = None
        source_grid = raster.grid
        transformation = create_transformation(source_grid.crs, grid.crs)
        if source_grid == grid or not (is_georeferenced(source_grid) and is_georeferenced(grid)):
            if source_grid.window != grid.window:
                raise UserError(
                    f"{raster.name} and the image differ in size, and one has no georeference to "
                    "align them by. Georeference both, or give them the same size."
                )
            self._offset = (0, 0)
            self.window = grid.window
            return

        source_pixels = sample_rectangle(0, 0, source_grid.width, source_grid.height)
        points = reproject_points(to_map_coordinates(source_grid, source_pixels), transformation)
        target_pixels = to_pixel_coordinates(grid, points)
        self.window = compute_covering_window(target_pixels, grid)
        shift = np.round(target_pixels[0] - source_pixels[0])
        if np.abs(target_pixels - source_pixels - shift).max() < _ALIGNMENT_TOLERANCE:
            self._offset = (int(shift[1]), int(shift[0]))
            return

        if not transformation:
            source_grid = _unwrap_grid(replace(source_grid, crs=grid.crs), grid)
        elif _estimate_covered_fraction(source_grid, grid) > _MIN_COVERED_FRACTION:
            self.window = grid.window  # the points of a global raster are too sparse to bound it
        with translate_gdal_errors(f"Cannot read {raster.name}"):
            self._warp_source = gdal.Translate("", raster.dataset, format="VRT", noData="none")
            write_grid(self._warp_source, source_grid)
            if not source_grid.crs:
                self._warp_source.SetProjection("")

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and the valid mask of a `window` of the target grid.

        Both have shape (row, column). Pixels outside the raster are 0 and invalid.
        """
        shape = window.height, window.width
        overlap = window.intersect(self.window)
        if not overlap.area:
            return np.zeros(shape, np.uint8), np.zeros(shape, bool)
        if self._offset is None:
            overlap_values, overlap_mask = self._warp_window(overlap)
        else:
            row_offset, col_offset = self._offset
            source_window = replace(
                overlap, row=overlap.row - row_offset, col=overlap.col - col_offset
            )
            overlap_values, overlap_mask = self._raster.read(source_window)
        values = np.zeros(shape, overlap_values.dtype)
        valid_mask = np.zeros(shape, bool)
        values[overlap.to_slices(window)] = overlap_values
        valid_mask[overlap.to_slices(window)] = overlap_mask
        return values, valid_mask

    def _warp_window(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        with translate_gdal_errors(f"Cannot resample {self._raster.name} to the image's grid"):
            # Keep the raster's data type, so that its nodata value still compares equal.
            data_type = self._warp_source.GetRasterBand(1).DataType
            driver = gdal.GetDriverByName("MEM")
            target = driver.Create("", window.width, window.height, 2, data_type)
            target.GetRasterBand(2).SetColorInterpretation(gdal.GCI_AlphaBand)
            write_grid(target, crop_grid(self._grid, window))
            options = "-r near -ovr NONE -et 0.001 -dstalpha"
            for option in get_transformer_options(self._grid, self._raster.grid):
                options += f" -to {option}"
            gdal.Warp(target, self._warp_source, options=options)
            values, alpha = target.ReadAsArray()
            self._raster.dataset.FlushCache()
        return values, (alpha != 0) & self._raster.compute_valid_mask(values)


def _estimate_covered_fraction(source: Grid, target: Grid) -> float:
    """Return the fraction of `target` that lies inside `source`."""
    points = to_map_coordinates(target, sample_rectangle(0, 0, target.width, target.height))
    points = reproject_points(points, create_transformation(target.crs, source.crs))
    pixels = to_pixel_coordinates(source, points)
    return ((pixels >= 0) & (pixels <= (source.width, source.height))).all(axis=1).mean()


def _unwrap_grid(source: Grid, target: Grid) -> Grid:
    """Shift `source` across the antimeridian to `target`, which GDAL omits within one CRS."""
    if not source.transform:
        return source
    centre = get_grid_centre(source)
    shift = (unwrap_longitudes(target, centre) - centre)[0, 0]
    return replace(source, transform=(source.transform[0] + shift, *source.transform[1:]))
