"""Reader for EMIT L2A reflectance: a swath with a geometry lookup table (GLT).

The layout of the GLT and the attributes follows real OBS and MASK files. That of the cube follows
other public readers.
"""

import os
from functools import partial

import numpy as np

from ....core.window import Window
from ...grid.grid import Grid
from ..product import SensorProduct, build_band_metadata, make_damaged_error, make_wrong_level_error
from ..vsi import is_readable_file, replace_filename
from .hdf import HdfFile

PRODUCT_NAME = "EMIT L2A"
_PRODUCT_NAMES_BY_ARRAY = {
    "reflectance": PRODUCT_NAME,
    "reflectance_uncertainty": "EMIT L2A RFLUNCERT",
    "mask": "EMIT L2A MASK",
    "obs": "EMIT L1B OBS",
    "radiance": "EMIT L1B RAD",
}
_NODATA = -9999.0
_BAD_BAND_VALUE = -0.01  # fills the bands in the deep water vapour absorptions
_CLOUD_BANDS = slice(0, 2)  # in the MASK file: cloud and cirrus


def identify_product(file: HdfFile) -> str | None:
    """Return the product name of `file` at any level, or None if it is not from EMIT."""
    if "sensor_band_parameters" not in file.list_groups() or not file.has_key("location/glt_x"):
        return None
    return next((name for key, name in _PRODUCT_NAMES_BY_ARRAY.items() if file.has_key(key)), None)


def read_product(file: HdfFile) -> SensorProduct:
    """Return the product in `file`, or raise `UserError` if it cannot be imported."""
    name = identify_product(file)
    if name != PRODUCT_NAME:
        raise make_wrong_level_error(file.path, f"an {name} file", "the scene's EMIT_L2A_RFL file")
    pixels = file.open_cube("reflectance", "yxb")
    band_count, swath_height, swath_width = pixels.shape
    bands = build_band_metadata(
        file.path,
        band_count,
        wavelengths=file.read_array("sensor_band_parameters/wavelengths"),
        fwhm=file.read_array("sensor_band_parameters/fwhm"),
        good_flags=file.read_optional_array("sensor_band_parameters/good_wavelengths"),
    )
    source_rows = _read_lookup_indices(file, "location/glt_y")
    source_cols = _read_lookup_indices(file, "location/glt_x")
    if (
        source_rows.shape != source_cols.shape
        or source_rows.max() >= swath_height
        or source_cols.max() >= swath_width
    ):
        raise make_damaged_error(file.path, "its lookup table does not match its swath")
    transform = tuple(file.read_array("geotransform").tolist())
    height, width = source_rows.shape
    return SensorProduct(
        pixels=pixels,
        bands=bands,
        grid=Grid(height, width, transform, file.read_text("spatial_ref")),
        nodata=_NODATA,
        files=file.files,
        lookup_table=(source_rows, source_cols),
        bad_band_value=_BAD_BAND_VALUE,
        read_cloud_flags=partial(_read_cloud_flags, file.path),
    )


def _read_lookup_indices(file: HdfFile, key: str) -> np.ndarray:
    """Return 0-based indices. The GLT is 1-based, and is 0 outside the swath."""
    return np.nan_to_num(file.read_array(key)).astype(np.int32) - 1


def _read_cloud_flags(reflectance_path: str) -> np.ndarray | None:
    """Read the cloud flags from the MASK file in the same directory, if there is one."""
    mask_filename = os.path.basename(reflectance_path).replace("_RFL_", "_MASK_")
    mask_path = replace_filename(reflectance_path, mask_filename)
    if mask_path == reflectance_path or not is_readable_file(mask_path):
        return None
    mask_cube = HdfFile(mask_path).open_cube("mask", "yxb")
    flags = mask_cube.read(_CLOUD_BANDS, Window(0, 0, *mask_cube.shape[1:]))
    return (flags == 1).any(axis=0)
