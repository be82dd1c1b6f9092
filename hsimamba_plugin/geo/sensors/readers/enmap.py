"""Reader for EnMAP L2A reflectance.

The XML tags follow extracts of real metadata files, and other public readers.
"""

from functools import partial

import numpy as np

from ..product import SensorProduct, merge_cloud_flags
from .dlr import DlrScene

PRODUCT_NAME = "EnMAP L2A"
_BAND_TABLE_TAGS = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")
_CLOUD_VALUES_BY_LAYER = {
    "QL_QUALITY_CLOUD": [1],
    "QL_QUALITY_CLOUDSHADOW": [1],
    "QL_QUALITY_CIRRUS": [1, 2, 3],
}


def identify_product(scene: DlrScene) -> str | None:
    """Return the product name of `scene` at any level, or None if it is not from EnMAP."""
    if scene.find_xml_texts("FWHMOfBand") or scene.has_sensor_filename("ENMAP"):
        return f"EnMAP {scene.level}"
    return None


def read_product(scene: DlrScene) -> SensorProduct:
    """Return the product in `scene`, or raise `UserError` if it cannot be imported."""
    scene.check_importable("EnMAP", has_metadata=scene.has_xml)
    band_table = [scene.read_band_column(tag) for tag in _BAND_TABLE_TAGS]
    return scene.build_product(band_table, partial(_read_cloud_flags, scene))


def _read_cloud_flags(scene: DlrScene) -> np.ndarray | None:
    masks = []
    for layer_name, cloud_values in _CLOUD_VALUES_BY_LAYER.items():
        flags = scene.read_quality_layer(layer_name)
        if flags is not None:
            masks.append(np.isin(flags, cloud_values))
    return merge_cloud_flags(masks)
