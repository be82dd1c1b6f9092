"""Reader for DESIS L2A reflectance, whose band table is both in an ENVI header and in the XML.

The header keys follow the EnMAP-Box's importer, and the XML tags follow other public readers.
"""

from functools import partial

import numpy as np

from ...io.envi_header import parse_envi_header, split_header_list
from ..product import SensorProduct, make_damaged_error
from .dlr import DlrScene

PRODUCT_NAME = "DESIS L2A"
_BAND_TABLE_HEADER_KEYS = ("wavelength", "fwhm", "data gain values", "data offset values")
_BAND_TABLE_TAGS = ("wavelengthCenterOfBand", "wavelengthWidthOfBand", "gainOfBand", "offsetOfBand")
_CLOUD_BAND_INDICES = [0, 5, 6]  # in QL_QUALITY-2: shadow, cloud over land, cloud over water


def identify_product(scene: DlrScene) -> str | None:
    """Return the product name of `scene` at any level, or None if it is not from DESIS."""
    if scene.find_xml_texts("wavelengthWidthOfBand") or scene.has_sensor_filename("DESIS"):
        return f"DESIS {scene.level}"
    # Only a TIFF needs importing: GDAL itself reads the ENVI header of a raw image.
    is_tiff = (scene.image_path or "").lower().endswith((".tif", ".tiff"))
    return f"DESIS {scene.level}" if is_tiff and "DESIS" in scene.envi_header else None


def read_product(scene: DlrScene) -> SensorProduct:
    """Return the product in `scene`, or raise `UserError` if it cannot be imported."""
    scene.check_importable("DESIS", has_metadata=bool(scene.envi_header) or scene.has_xml)
    if scene.envi_header:
        band_table = [_read_header_column(scene, key) for key in _BAND_TABLE_HEADER_KEYS]
    else:
        band_table = [scene.read_band_column(tag) for tag in _BAND_TABLE_TAGS]
    return scene.build_product(band_table, partial(_read_cloud_flags, scene))


def _read_header_column(scene: DlrScene, key: str) -> list[float]:
    text = parse_envi_header(scene.envi_header).get(key.replace(" ", "_"))
    if not text:
        raise make_damaged_error(scene.selected_path, f"its header has no '{key}'")
    return [float(value) for value in split_header_list(text)]


def _read_cloud_flags(scene: DlrScene) -> np.ndarray | None:
    flags = scene.read_quality_layer("QL_QUALITY-2")
    if flags is None or len(flags) <= max(_CLOUD_BAND_INDICES):
        return None
    return (flags[_CLOUD_BAND_INDICES] == 1).any(axis=0)
