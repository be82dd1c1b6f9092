"""Reader for PRISMA L2D: geocoded reflectance, with one cube for each of two detectors.

The layout and the scaling follow the prismaread package and other public readers.
"""

import re
from dataclasses import replace

import numpy as np

from ....core.window import Window
from ...bands.metadata import BandMetadata
from ...grid.grid import Grid
from ..product import (
    PixelSource,
    SensorProduct,
    build_band_metadata,
    build_north_up_grid,
    make_damaged_error,
    make_wrong_level_error,
)
from .hdf import HdfFile

PRODUCT_NAME = "PRISMA L2D"
_DATA_GROUP = "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields"
_DETECTORS = ("Vnir", "Swir")
_PIXEL_SIZE = 30.0  # metres
_MAX_DIGITAL_NUMBER = 65535
# The product marks a missing pixel with 0 in all bands, but dark surfaces are 0 in some bands. The
# output therefore needs another nodata value.
_NODATA = _MAX_DIGITAL_NUMBER


def identify_product(file: HdfFile) -> str | None:
    """Return the product name of `file` at any level, or None if it is not from PRISMA."""
    for swath_name in file.list_groups("HDFEOS/SWATHS"):
        if match := re.fullmatch(r"PRS_(L\w+)_HCO", swath_name):
            return f"PRISMA {match[1]}"
    return None


def read_product(file: HdfFile) -> SensorProduct:
    """Return the product in `file`, or raise `UserError` if it cannot be imported."""
    name = identify_product(file)
    if name != PRODUCT_NAME:
        raise make_wrong_level_error(
            file.path, f"a {name} product", "the scene's geocoded L2D product"
        )
    cubes = [
        file.open_cube(f"{_DATA_GROUP}/{detector.upper()}_Cube", "ybx") for detector in _DETECTORS
    ]
    if cubes[0].shape[1:] != cubes[1].shape[1:]:
        raise make_damaged_error(file.path, "its two cubes differ in size")

    detector_bands = [
        _read_detector_bands(file, detector, cube.shape[0])
        for detector, cube in zip(_DETECTORS, cubes, strict=True)
    ]
    # Unused band slots have a wavelength of 0.
    used_masks = [np.asarray(bands.wavelengths) > 0 for bands in detector_bands]
    pixels = _concatenate_cubes(cubes, used_masks)
    band_tables = [
        np.array([bands.wavelengths, bands.fwhm, bands.good_mask, bands.scale, bands.offset])
        for bands in detector_bands
    ]
    columns = np.hstack(band_tables)[:, np.hstack(used_masks)]
    bands = build_band_metadata(file.path, pixels.shape[0], *columns)
    return SensorProduct(pixels, bands, _read_grid(file, pixels), _NODATA, file.files)


def _read_detector_bands(file: HdfFile, detector: str, band_count: int) -> BandMetadata:
    min_reflectance = file.read_scalar(f"L2Scale{detector}Min")
    max_reflectance = file.read_scalar(f"L2Scale{detector}Max")
    return build_band_metadata(
        file.path,
        band_count,
        wavelengths=file.read_array(f"List_Cw_{detector}"),
        fwhm=file.read_array(f"List_Fwhm_{detector}"),
        good_flags=file.read_optional_array(f"List_Cw_{detector}_Flags"),
        scale=(max_reflectance - min_reflectance) / _MAX_DIGITAL_NUMBER,
        offset=min_reflectance,
    )


def _concatenate_cubes(cubes: list[PixelSource], used_masks: list[np.ndarray]) -> PixelSource:
    """Join the used bands of the detectors into one cube, with missing pixels set to nodata."""
    band_count = int(np.hstack(used_masks).sum())

    def read_window(band_slice: slice, window: Window) -> np.ndarray:
        values = np.concatenate(
            [
                cube.read(slice(0, used_mask.size), window)[used_mask]
                for cube, used_mask in zip(cubes, used_masks, strict=True)
            ]
        )
        np.minimum(values, _NODATA - 1, out=values)  # Saturated values must not become nodata.
        np.copyto(values, _NODATA, where=~values.any(axis=0))
        return values[band_slice]

    first_cube = cubes[0]
    return replace(
        first_cube,
        shape=(band_count, *first_cube.shape[1:]),
        chunk_shape=(band_count, *first_cube.chunk_shape[1:]),
        read=read_window,
    )


def _read_grid(file: HdfFile, pixels: PixelSource) -> Grid:
    west = file.read_scalar("Product_ULcorner_easting")
    north = file.read_scalar("Product_ULcorner_northing")
    east = file.read_scalar("Product_LRcorner_easting")
    south = file.read_scalar("Product_LRcorner_northing")
    _, height, width = pixels.shape
    # The corners are normally pixel centres, which span one pixel less than the image.
    span_in_pixels = np.array([east - west, north - south]) / _PIXEL_SIZE
    size_difference = np.array([width, height]) - span_in_pixels
    if np.allclose(size_difference, 1, atol=0.1):
        origin = (west - _PIXEL_SIZE / 2, north + _PIXEL_SIZE / 2)
    elif np.allclose(size_difference, 0, atol=0.1):
        origin = (west, north)
    else:
        cause = f"its corners do not match {width} x {height} pixels of {_PIXEL_SIZE:g} m"
        raise make_damaged_error(file.path, cause)
    epsg_code = file.read_scalar("Epsg_Code")
    return build_north_up_grid(pixels, origin, (_PIXEL_SIZE, _PIXEL_SIZE), epsg_code)
