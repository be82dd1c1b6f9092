"""Reader for NEON's airborne reflectance, as mosaic tiles or flight lines.

The layout follows NEON's tutorials on its HDF5 files, and a real tile.
"""

import numpy as np

from ....core.errors import UserError
from ...grid.grid import Grid
from ..product import (
    PixelSource,
    SensorProduct,
    build_band_metadata,
    build_north_up_grid,
    make_wrong_level_error,
)
from .hdf import HdfFile

PRODUCT_NAME = "NEON reflectance"
# The attributes that give the water vapour absorption ranges. The defaults, in nanometres, are from
# NEON's tutorials, and apply to a subset that has lost these attributes.
_DEFAULT_ABSORPTION_RANGES = {
    "Band_Window_1_Nanometers": (1340, 1445),
    "Band_Window_2_Nanometers": (1790, 1955),
}
_MAP_INFO_ROTATION_INDEX = 11


def identify_product(file: HdfFile) -> str | None:
    """Return the product name of `file` at any level, or None if it is not from NEON."""
    if _find_site_group(file, "Reflectance"):
        return PRODUCT_NAME
    return "NEON radiance" if _find_site_group(file, "Radiance") else None


def read_product(file: HdfFile) -> SensorProduct:
    """Return the product in `file`, or raise `UserError` if it cannot be imported."""
    site_group = _find_site_group(file, "Reflectance")
    if not site_group:
        raise make_wrong_level_error(file.path, "NEON radiance", "the reflectance product")
    group_key = f"{site_group}/Reflectance"
    cube_key = f"{group_key}/Reflectance_Data"
    pixels = file.open_cube(cube_key, "yxb")

    wavelengths = file.read_array(f"{group_key}/Metadata/Spectral_Data/Wavelength")
    good_mask = np.ones(wavelengths.shape, bool)
    for attribute_name, default_range in _DEFAULT_ABSORPTION_RANGES.items():
        declared_range = file.read_optional_array(f"{group_key}/{attribute_name}")
        start, end = default_range if declared_range is None else declared_range
        good_mask &= (wavelengths < start) | (wavelengths > end)
    bands = build_band_metadata(
        file.path,
        pixels.shape[0],
        wavelengths,
        fwhm=file.read_optional_array(f"{group_key}/Metadata/Spectral_Data/FWHM"),
        good_flags=good_mask,
        scale=1 / file.read_scalar(f"{cube_key}/Scale_Factor"),
    )
    grid = _read_grid(file, f"{group_key}/Metadata/Coordinate_System", pixels)
    nodata = file.read_scalar(f"{cube_key}/Data_Ignore_Value")
    return SensorProduct(pixels, bands, grid, nodata, file.files)


def _read_grid(file: HdfFile, group_key: str, pixels: PixelSource) -> Grid:
    """Parse ENVI's "map info": a 1-based reference pixel, its corner, and the pixel size."""
    map_info = file.read_text(f"{group_key}/Map_Info").split(",")
    col, row, easting, northing, pixel_width, pixel_height = map(float, map_info[1:7])
    if len(map_info) > _MAP_INFO_ROTATION_INDEX:
        rotation = float(map_info[_MAP_INFO_ROTATION_INDEX].rpartition("=")[2])
        if rotation:
            raise UserError(
                f"{file.path} is on a rotated grid. Select NEON's mosaic tiles instead."
            )
    origin = (easting - (col - 1) * pixel_width, northing + (row - 1) * pixel_height)
    epsg_code = file.read_scalar(f"{group_key}/EPSG Code")
    return build_north_up_grid(pixels, origin, (pixel_width, pixel_height), epsg_code)


def _find_site_group(file: HdfFile, quantity: str) -> str | None:
    """Return the top-level group, named after the field site, that contains `quantity`."""
    for site_group in file.list_groups():
        if "Metadata" in file.list_groups(f"{site_group}/{quantity}"):
            return site_group
    return None
