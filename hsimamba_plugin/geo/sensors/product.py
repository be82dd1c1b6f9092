"""The sensor-independent description of a product, and helpers that the readers share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from osgeo import osr

from ...core.errors import UserError
from ...core.limits import MAX_BANDS
from ...core.window import Window
from ..bands.metadata import BandMetadata
from ..grid.grid import Grid

CubeShape = tuple[int, int, int]  # bands, rows, columns


@dataclass(frozen=True)
class PixelSource:
    """A stored cube, presented as (band, row, column) regardless of its interleave.

    Attributes:
        shape: Shape of the cube.
        chunk_shape: Shape of the smallest unit that can be read efficiently.
        dtype: Data type of the stored values.
        read: Returns the stored values for a slice of bands and a window.
    """

    shape: CubeShape
    chunk_shape: CubeShape
    dtype: np.dtype
    read: Callable[[slice, Window], np.ndarray]


@dataclass(frozen=True)
class SensorProduct:
    """A product's cube, with the metadata that is needed to write it as a GeoTIFF.

    Attributes:
        pixels: The stored cube.
        bands: Band metadata, in the stored order.
        grid: The output grid.
        nodata: The stored value of missing pixels.
        files: Paths of the product's files. The last one contains the pixels.
        lookup_table: For a swath, the stored row and column of each pixel of `grid`, as two arrays
            of shape (height, width). Both are negative outside the swath.
        bad_band_value: The stored value that fills bad bands, if it differs from `nodata`.
        warning: A warning for the user, or an empty string.
        read_cloud_flags: Returns a boolean (row, column) array of the stored cube that is true for
            cloud and cloud shadow, or None if the product has no such flags.
    """

    pixels: PixelSource
    bands: BandMetadata
    grid: Grid
    nodata: float
    files: tuple[str, ...]
    lookup_table: tuple[np.ndarray, np.ndarray] | None = None
    bad_band_value: float | None = None
    warning: str = ""
    read_cloud_flags: Callable[[], np.ndarray | None] = lambda: None


def make_damaged_error(path: str, cause: str) -> UserError:
    """Return the error for the damaged product at `path`. `cause` is a lower-case clause."""
    return UserError(f"{path} is damaged or incomplete ({cause}). Download the product again.")


def make_wrong_level_error(path: str, actual: str, expected: str) -> UserError:
    """Return the error for a product of an unsupported processing level or type.

    Args:
        path: The file that the user selected.
        actual: What the file is, as a noun phrase.
        expected: What to select instead, as a noun phrase.
    """
    return UserError(f"{path} is {actual}, which cannot be imported. Select {expected} instead.")


def build_band_metadata(
    path: str,
    band_count: int,
    wavelengths: ArrayLike,
    fwhm: ArrayLike | None,
    good_flags: ArrayLike | None = None,
    scale: ArrayLike = 1.0,
    offset: ArrayLike = 0.0,
) -> BandMetadata:
    """Validate a product's band table. Each column has shape (band_count,), or is a scalar.

    Args:
        path: The product's file, for error messages.
        band_count: Number of bands in the cube.
        wavelengths: Band centres, in nanometres.
        fwhm: Band widths in nanometres, if known.
        good_flags: 0 for a bad band. By default all bands are good.
        scale: Gain from stored to physical values.
        offset: Offset from stored to physical values.

    Raises:
        UserError: There are too many bands, or a column has the wrong length or is not finite.
    """
    if band_count > MAX_BANDS:
        raise UserError(
            f"{path} has {band_count} bands, and the limit is {MAX_BANDS}. Use a subset."
        )

    def validate_column(description: str, values: ArrayLike) -> np.ndarray:
        column = np.asarray(values, float)
        if column.ndim and column.size != band_count:
            cause = f"it lists {column.size} {description} for {band_count} bands"
            raise make_damaged_error(path, cause)
        if not np.isfinite(column).all():
            raise make_damaged_error(path, f"its {description} are not all finite")
        return np.full(band_count, column)

    return BandMetadata(
        wavelengths=validate_column("wavelengths", wavelengths),
        fwhm=None if fwhm is None else validate_column("band widths", fwhm),
        good_mask=validate_column("band flags", 1 if good_flags is None else good_flags) != 0,
        scale=validate_column("gains", scale),
        offset=validate_column("offsets", offset),
    )


def build_north_up_grid(
    pixels: PixelSource, origin: ArrayLike, pixel_size: ArrayLike, epsg_code: float
) -> Grid:
    """Return the grid of a cube that is not rotated.

    Args:
        pixels: The cube, which gives the grid's shape.
        origin: Easting and northing of the outer upper-left corner.
        pixel_size: Width and height of a pixel, in CRS units. Both are positive.
        epsg_code: EPSG code of the CRS.

    Raises:
        ValueError: The EPSG code is unknown.
    """
    west, north = np.asarray(origin).tolist()
    pixel_width, pixel_height = np.asarray(pixel_size).tolist()
    crs = osr.SpatialReference()
    if crs.ImportFromEPSG(int(epsg_code)):
        raise ValueError(f"unknown EPSG code {epsg_code:g}")
    _, height, width = pixels.shape
    transform = (west, pixel_width, 0.0, north, 0.0, -pixel_height)
    return Grid(height, width, transform, crs.ExportToWkt())


def merge_cloud_flags(masks: Iterable[np.ndarray]) -> np.ndarray | None:
    """Return the union of the boolean (row, column) `masks`, or None if there are none."""
    masks = list(masks)
    return np.any(masks, axis=0) if masks else None
