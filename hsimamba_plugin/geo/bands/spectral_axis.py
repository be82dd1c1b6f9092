"""Reading the spectral coordinate variables of a netCDF or Zarr cube."""

import re

from osgeo import gdal

from ...core.errors import UserError

# The variable names that correspond to each key of an ENVI header.
_NAME_PATTERNS = {
    "wavelength": r"(band_?|cent(ral|er|re)_?)?(wavelengths?|wvl|wl|lambda)(_?[nu]m)?",
    "fwhm": r"fwhm|bandwidths?",
    "bbl": r"bbl|good_wavelengths",
}
_WAVELENGTH_UNIT_PATTERN = r"[nuµμ]m|nanomet\w+|micro\w+"


def read_spectral_axis(dataset: gdal.Dataset) -> dict[str, str]:
    """Return the wavelengths, widths and bad-band flags of `dataset`, as ENVI header items.

    Raises:
        UserError: If the wavelengths run along the axis that GDAL reads as rows or columns.
    """
    store = gdal.OpenEx(_get_store_path(dataset), gdal.OF_MULTIDIM_RASTER | gdal.OF_VERBOSE_ERROR)
    header: dict[str, str] = {}
    for variable in _list_numeric_vectors(store.GetRootGroup()):
        unit = variable.GetUnit() or ""
        size = variable.GetDimensions()[0].GetSize()
        key = _infer_header_key(variable.GetName(), unit)
        if key and size == dataset.RasterCount:
            header.setdefault(key, ",".join(map(str, variable.ReadAsArray().tolist())))
            if key == "wavelength":
                header["wavelength_units"] = unit
        elif key == "wavelength" and size in (dataset.RasterXSize, dataset.RasterYSize):
            raise UserError(
                f"The cube's axis '{variable.GetName()}' is not its first, so GDAL reads rows as "
                "bands. Save it in the order wavelength, y, x, or as a GeoTIFF."
            )
    return header


def _get_store_path(dataset: gdal.Dataset) -> str:
    """Return the path of the file or Zarr directory, of which `dataset` may be one array."""
    description = dataset.GetDescription()
    subdataset = re.fullmatch(r'(?i:netcdf|zarr):"?(.+?)"?:[^:]*', description)
    return re.sub(r"[/\\](zarr\.json|\.z\w+)$", "", subdataset[1] if subdataset else description)


def _infer_header_key(name: str, unit: str) -> str | None:
    for key, pattern in _NAME_PATTERNS.items():
        if re.fullmatch(pattern, name.lower()):
            return key
    return "wavelength" if re.fullmatch(_WAVELENGTH_UNIT_PATTERN, unit.lower()) else None


def _list_numeric_vectors(group: gdal.Group) -> list[gdal.MDArray]:
    """Return the one-dimensional numeric arrays of `group` and of all its subgroups."""
    vectors = [
        array
        for array in map(group.OpenMDArray, group.GetMDArrayNames() or [])
        if array.GetDimensionCount() == 1 and array.GetDataType().GetClass() == gdal.GEDTC_NUMERIC
    ]
    for name in group.GetGroupNames() or []:
        vectors += _list_numeric_vectors(group.OpenGroup(name))
    return vectors
