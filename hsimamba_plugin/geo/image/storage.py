"""Inspection of how a GDAL dataset stores an image: data type, interleave and mask."""

import numpy as np
from osgeo import gdal

from ...core.errors import ErrorHint, UserError
from ...core.limits import MAX_BANDS

# For each interleave, the axes from outermost to innermost: band (0), row (1) and column (2).
AxisOrder = tuple[int, int, int]
BSQ = (0, 1, 2)
BIL = (1, 0, 2)
BIP = (1, 2, 0)

_DTYPE_BY_GDAL_NAME = {
    "Byte": "u1",
    "Int8": "i1",
    "UInt16": "u2",
    "Int16": "i2",
    "UInt32": "u4",
    "Int32": "i4",
    "Float32": "f4",
    "Float64": "f8",
}
_ALPHA_SAMPLE_ROW_COUNT = 7


def check_is_image(dataset: gdal.Dataset, name: str) -> None:
    """Check that `dataset`, called `name` in messages, is one image of at most `MAX_BANDS` bands.

    Raises:
        UserError: If it is a container of subdatasets, or has too many bands.
    """
    # GDAL's classic API treats the first axis of any HDF5 or netCDF array as bands.
    driver = dataset.GetDriver().ShortName
    is_gridded = driver == "netCDF" and dataset.GetGeoTransform(can_return_null=True)
    has_ambiguous_axes = driver.startswith(("HDF5", "netCDF")) and not is_gridded
    if not dataset.RasterCount or (has_ambiguous_axes and dataset.RasterCount > 1):
        raise UserError(
            f"{name} is a container of datasets, not one image. Save its cube as a GeoTIFF, "
            "unless it is a sensor's product.",
            ErrorHint.IMPORT_PRODUCT,
        )
    if dataset.RasterCount > MAX_BANDS:
        raise UserError(
            f"{name} has {dataset.RasterCount} bands, and the limit is {MAX_BANDS}. Use a subset."
        )


def split_mask_band(dataset: gdal.Dataset) -> tuple[list[gdal.Band], gdal.Band | None]:
    """Return the data bands of `dataset`, and its alpha band or per-dataset mask if it has one."""
    bands = [dataset.GetRasterBand(index + 1) for index in range(dataset.RasterCount)]
    if len(bands) > 1 and _is_alpha_band(bands[-1]):
        return bands[:-1], bands[-1]
    flags = bands[0].GetMaskFlags()
    has_mask = flags & gdal.GMF_PER_DATASET and not flags & gdal.GMF_ALPHA
    return bands, bands[0].GetMaskBand() if has_mask else None


def get_common_data_type(bands: list[gdal.Band], name: str) -> tuple[np.dtype, int]:
    """Return the numpy type and the GDAL type that can hold the values of all `bands`.

    Raises:
        UserError: If the raster, called `name` in messages, has complex values.
    """
    type_names = {gdal.GetDataTypeName(band.DataType).replace("UInt8", "Byte") for band in bands}
    if any(type_name.startswith("C") for type_name in type_names):
        raise UserError(f"{name} contains complex numbers. Convert them to amplitudes first.")
    if bands[0].GetMetadataItem("PIXELTYPE", "IMAGE_STRUCTURE") == "SIGNEDBYTE":
        return np.dtype("i1"), gdal.GDT_Byte
    dtype = np.result_type(*(_DTYPE_BY_GDAL_NAME.get(type_name, "f8") for type_name in type_names))
    for type_name, type_code in _DTYPE_BY_GDAL_NAME.items():
        if dtype == type_code:
            return dtype, gdal.GetDataTypeByName(type_name)
    return np.dtype("f8"), gdal.GDT_Float64


def get_raw_axis_order(dataset: gdal.Dataset) -> AxisOrder | None:
    """Return the interleave of `dataset` if it is an uncompressed GeoTIFF, ENVI or ESRI file."""
    structure = dataset.GetMetadata("IMAGE_STRUCTURE")
    driver = dataset.GetDriver().ShortName
    # GDAL 3.6 does not report the interleave of an ESRI file.
    is_raw = driver in ("GTiff", "ENVI") or (driver == "EHdr" and "INTERLEAVE" in structure)
    if not is_raw or "COMPRESSION" in structure:
        return None
    return {"PIXEL": BIP, "LINE": BIL}.get(structure.get("INTERLEAVE", ""), BSQ)


def _is_alpha_band(band: gdal.Band) -> bool:
    """Return whether `band` is marked as alpha, and most of its non-zero values are its maximum.

    By default GDAL marks the last of four byte bands as alpha, even if it is near infrared.
    """
    if band.GetColorInterpretation() != gdal.GCI_AlphaBand or band.GetMetadataItem("wavelength"):
        return False
    rows = np.unique(np.linspace(0, band.YSize - 1, _ALPHA_SAMPLE_ROW_COUNT).astype(int))
    values = np.concatenate([band.ReadAsArray(0, int(row), band.XSize, 1)[0] for row in rows])
    opacities = values[values > 0]
    return bool(not opacities.size or np.mean(opacities == opacities.max()) > 0.5)
