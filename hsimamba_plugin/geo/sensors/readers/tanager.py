"""Reader for Planet's Tanager ortho products, which are HDF-EOS5 grids.

The layout follows Planet's Tanager Product Specification (November 2025) and public readers.
"""

import re
from functools import partial

import numpy as np

from ...grid.grid import Grid
from ..product import (
    PixelSource,
    SensorProduct,
    build_band_metadata,
    build_north_up_grid,
    make_damaged_error,
    make_wrong_level_error,
    merge_cloud_flags,
)
from .hdf import HdfFile

PRODUCT_NAME = "Tanager ortho"
_GRID_KEY = "HDFEOS/GRIDS/HYP"
_REFLECTANCE_KEY = f"{_GRID_KEY}/Data Fields/surface_reflectance"
_RADIANCE_KEY = f"{_GRID_KEY}/Data Fields/toa_radiance"
_CLOUD_MASK_KEYS = (
    f"{_GRID_KEY}/Data Fields/beta_cloud_mask",
    f"{_GRID_KEY}/Data Fields/beta_cirrus_mask",
)
_STRUCT_METADATA_KEY = "HDFEOS INFORMATION/StructMetadata.0"
_NODATA = -9999.0
# The EPSG code of a WGS 84 UTM zone is one of these plus the zone number.
_UTM_NORTH_EPSG_BASE = 32600
_UTM_SOUTH_EPSG_BASE = 32700


def identify_product(file: HdfFile) -> str | None:
    """Return the product name of `file` at any level, or None if it is not from Tanager."""
    if "HYP" in file.list_groups("HDFEOS/GRIDS"):
        return PRODUCT_NAME
    return "Tanager basic" if "HYP" in file.list_groups("HDFEOS/SWATHS") else None


def read_product(file: HdfFile) -> SensorProduct:
    """Return the product in `file`, or raise `UserError` if it cannot be imported."""
    if identify_product(file) != PRODUCT_NAME:
        raise make_wrong_level_error(
            file.path, "a Tanager basic swath without a map grid", "the scene's ortho product"
        )
    is_radiance = file.has_key(_RADIANCE_KEY) and not file.has_key(_REFLECTANCE_KEY)
    cube_key = _RADIANCE_KEY if is_radiance else _REFLECTANCE_KEY
    pixels = file.open_cube(cube_key, "byx")
    bands = build_band_metadata(
        file.path,
        pixels.shape[0],
        wavelengths=file.read_array(f"{cube_key}/wavelengths"),
        fwhm=file.read_array(f"{cube_key}/fwhm"),
        good_flags=file.read_optional_array(f"{cube_key}/good_wavelengths"),
    )
    return SensorProduct(
        pixels=pixels,
        bands=bands,
        grid=_read_grid(file, pixels),
        nodata=_NODATA,
        files=file.files,
        warning="This product is radiance, not reflectance." if is_radiance else "",
        read_cloud_flags=partial(_read_cloud_flags, file),
    )


def _read_grid(file: HdfFile, pixels: PixelSource) -> Grid:
    # These are outer corners, not pixel centres.
    west, north = _read_struct_metadata(file, "UpperLeftPointMtrs")
    east, south = _read_struct_metadata(file, "LowerRightMtrs")
    if file.has_key(f"{_GRID_KEY}/epsg_code"):
        epsg_code = file.read_scalar(f"{_GRID_KEY}/epsg_code")
    else:
        (zone,) = _read_struct_metadata(file, "ZoneCode")  # negative in the southern hemisphere
        epsg_code = (_UTM_NORTH_EPSG_BASE if zone > 0 else _UTM_SOUTH_EPSG_BASE) + abs(zone)
    _, height, width = pixels.shape
    pixel_size = ((east - west) / width, (north - south) / height)
    return build_north_up_grid(pixels, (west, north), pixel_size, epsg_code)


def _read_struct_metadata(file: HdfFile, name: str) -> np.ndarray:
    """Return the numbers in a line such as `ZoneCode=-33` or `LowerRightMtrs=(1.5,2.5)`."""
    match = re.search(rf"\b{name}\s*=\s*\(?([-+.,\deE ]+)", file.read_text(_STRUCT_METADATA_KEY))
    if not match:
        raise make_damaged_error(file.path, f"it has no {name}")
    return np.array(match[1].split(","), float)


def _read_cloud_flags(file: HdfFile) -> np.ndarray | None:
    return merge_cloud_flags(
        file.read_array(key) == 1 for key in _CLOUD_MASK_KEYS if file.has_key(key)
    )
