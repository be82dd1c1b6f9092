"""The metadata that marks the plugin's own rasters, and their identification by it."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from osgeo import gdal

from ...core.errors import UserError
from ...protocol import NODATA_INDEX
from .gdal_context import translate_gdal_errors

# The keys and values below are stored in users' files, and must not change.
CLASSES_KEY = "HSIMAMBA_CLASSES"  # JSON: a list of {code, name, color}
STACK_KEY = "HSIMAMBA_STACK"
AUXILIARY_BAND_KEY = "HSIMAMBA_LAYER"  # band metadata that marks a non-spectral band of a stack
IMPORTED_KEY = "HSIMAMBA_IMPORTED"
# File names joined by "/": in a class map its companion rasters, and in those the class map.
PARTNERS_KEY = "HSIMAMBA_PARTNERS"
CLOUD_MASK_VALUE = "CLOUD_MASK"  # the value of IMPORTED_KEY in an imported cloud mask
CLEAR_SKY_BAND_NAME = "Clear sky"  # the band description of an imported cloud mask

# Height and width of a map's blocks. Complete blocks leave GDAL's cache as soon as written.
MAP_BLOCK_SHAPE = (128, 256)


class RasterRole(Enum):
    """The kind of output that a raster is. Neither the names nor the values are stored."""

    MAP = auto()
    CONFIDENCE = auto()
    PROBABILITIES = auto()
    SCORE = auto()
    IMPORTED = auto()
    CLOUD_MASK = auto()


# Stored values, and the roles that they identify.
_ROLE_BY_IMPORTED_VALUE = {CLOUD_MASK_VALUE: RasterRole.CLOUD_MASK}
_ROLE_BY_BAND_DESCRIPTION = {"Confidence": RasterRole.CONFIDENCE, "Score": RasterRole.SCORE}


@dataclass(frozen=True)
class RasterIdentity:
    """What a raster's metadata says about its origin.

    Attributes:
        role: The kind of output, or None if the plugin did not write the raster.
        partners: Names of the files that were written with it.
    """

    role: RasterRole | None = None
    partners: tuple[str, ...] = ()


def identify_raster(file: Path) -> RasterIdentity:
    """Return the identity of `file`, which has no role unless the file is a readable GeoTIFF."""
    try:
        with translate_gdal_errors(f"Cannot open {file}"):
            dataset = gdal.OpenEx(str(file), gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR, ["GTiff"])
            partners = (dataset.GetMetadataItem(PARTNERS_KEY) or "").split("/")
            return RasterIdentity(_infer_role(dataset), tuple(filter(None, partners)))
    except UserError:
        return RasterIdentity()


def _infer_role(dataset: gdal.Dataset) -> RasterRole | None:
    band = dataset.GetRasterBand(1)
    if imported_value := dataset.GetMetadataItem(IMPORTED_KEY):
        return _ROLE_BY_IMPORTED_VALUE.get(imported_value, RasterRole.IMPORTED)
    # Tools that derive a raster from a map copy its metadata, but seldom its block shape.
    block_width, block_height = band.GetBlockSize()
    if (block_height, block_width) != MAP_BLOCK_SHAPE:
        return None
    if dataset.GetMetadataItem(CLASSES_KEY):
        return RasterRole.MAP
    if band.DataType != gdal.GDT_Float32 or band.GetNoDataValue() != NODATA_INDEX:
        return None
    if dataset.RasterCount == 1:
        return _ROLE_BY_BAND_DESCRIPTION.get(band.GetDescription())
    return RasterRole.PROBABILITIES if band.GetDescription() else None
