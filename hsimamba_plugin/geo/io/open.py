"""Opening a raster from any of the paths that a user may select for it."""

import logging
import os
from html import escape
from pathlib import Path

from osgeo import gdal

from ...core.errors import ErrorHint, UserError
from .envi import check_binary_layout, matches_header, open_with_header, read_envi_header
from .envi_header import find_header_file
from .gdal_context import translate_gdal_errors
from .unsupported_formats import check_supported_format

log = logging.getLogger(__name__)

MAX_VRT_DEPTH = 4  # levels of nested VRTs to follow

# In order of preference.
_DATA_SUFFIXES = (".bsq", ".bil", ".bip", ".img", ".dat", ".raw", ".bin", ".gz", ".tif", ".tiff")
_SIDECAR_SUFFIXES = {
    ".hdr",
    ".xml",
    ".qml",
    ".qmd",
    ".sta",
    ".ovr",
    ".enp",
    ".prj",
    ".txt",
    ".json",
}
# Raster drivers that also claim files which contain only vector layers.
_HYBRID_DRIVERS = ("GPKG", "SQLite", "KMLSUPEROVERLAY")


def resolve_data_path(path: str) -> str:
    """Return the path of the data file if `path` is a .hdr file, or else `path` itself.

    Raises:
        UserError: If the header has no data file.
    """
    header_file = Path(path)
    if header_file.suffix.lower() != ".hdr" or not header_file.is_file():
        return path
    # Try the common names first, because the directory may contain thousands of files.
    for suffix in ("", *_DATA_SUFFIXES):
        if header_file.with_suffix(suffix).is_file():
            return str(header_file.with_suffix(suffix))
    candidates = [
        file
        for file in sorted(header_file.parent.iterdir())
        if file.stem == header_file.stem
        and file.suffix.lower() not in _SIDECAR_SUFFIXES
        and file.is_file()
    ]
    if not candidates:
        raise UserError(
            f"{header_file.name} is only a header. Put its data file in the same directory."
        )
    for suffix in _DATA_SUFFIXES:
        for file in candidates:
            if file.suffix.lower() == suffix:
                return str(file)
    return str(max(candidates, key=os.path.getsize))


def open_raster(path: str) -> gdal.Dataset:
    """Open a raster for reading.

    An ENVI file is read as its header describes it, even if GDAL cannot parse that header. The
    pages of a multi-page TIFF become bands.

    Args:
        path: Path of the raster or of its .hdr file, or a GDAL dataset name.

    Raises:
        UserError: If `path` is not a raster that GDAL can read correctly.
    """
    path = resolve_data_path(path)
    with translate_gdal_errors(f"Cannot open {path} as a raster"):
        header = read_envi_header(path)
        if header and _identify_driver(path, gdal.OF_RASTER) not in ("", "ENVI", "EHdr"):
            header = {}  # only a sidecar, such as that of a GeoTIFF
        try:
            dataset = gdal.OpenEx(path, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
        except RuntimeError:
            if not header:
                _diagnose_open_failure(path)
                raise
            dataset = None
        if header and not (dataset and matches_header(dataset, header)):
            dataset = open_with_header(path, header)
        driver = dataset.GetDriver().ShortName
        log.debug("Opened %s with the driver %s", Path(path).name, driver)
        if driver in ("ENVI", "EHdr"):
            check_binary_layout(dataset, path)
        return _stack_tiff_pages(dataset) if driver == "GTiff" else dataset


def list_raster_files(dataset: gdal.Dataset, path: str, depth: int = 0) -> list[str]:
    """Return every file that a raster is read from, including the sources of a VRT.

    Args:
        dataset: The raster, as `open_raster` returns it.
        path: Path of its data file.
        depth: Number of VRTs that enclose it.
    """
    if os.path.isfile(path) and dataset.GetDescription().startswith("<"):
        return [path]  # the in-memory VRT of a multi-page TIFF
    files = dataset.GetFileList() or []
    driver = dataset.GetDriver().ShortName
    if driver == "ENVI" and (header_file := find_header_file(path)):
        # After `open_with_header`, GDAL lists only the virtual aliases.
        files = [path, str(header_file), *filter(os.path.isfile, files)]
    if driver == "VRT" and depth < MAX_VRT_DEPTH:
        for source in files[1:]:
            if not source.lower().endswith((".tif", ".tiff")) and gdal.IdentifyDriver(source):
                files += list_raster_files(open_raster(source), source, depth + 1)
    return list(dict.fromkeys(files))


def _identify_driver(path: str, open_flags: int) -> str:
    """Return the short name of the driver that claims `path`, or an empty string."""
    try:
        driver = gdal.IdentifyDriverEx(path, open_flags)
    except RuntimeError:  # some drivers identify a file by opening it
        return ""
    return driver.ShortName if driver else ""


def _diagnose_open_failure(path: str) -> None:
    """Raise a specific `UserError` if `path` is recognisably something other than a raster."""
    check_supported_format(path)
    if os.path.isdir(path):
        raise UserError(
            f"{Path(path).name} is a directory, not an image. Select an image in it, unless it "
            "contains the band files of one scene.",
            ErrorHint.STACK_BANDS,
        )
    is_vector = os.path.isfile(path) and _identify_driver(path, gdal.OF_VECTOR)
    if is_vector and _identify_driver(path, gdal.OF_RASTER) in ("", *_HYBRID_DRIVERS):
        raise UserError(
            f"{Path(path).name} contains vector layers, but a raster is required. Select a raster. "
            "To restrict the job to a study area, pass its polygons as the mask polygons."
        )


def _stack_tiff_pages(dataset: gdal.Dataset) -> gdal.Dataset:
    """Return a VRT of all full-size pages of a TIFF, or `dataset` itself if it has only one.

    Some cameras write one page per band, and GDAL exposes only the first page.
    """
    size_suffix = f"({dataset.RasterXSize}P x {dataset.RasterYSize}L x {dataset.RasterCount}B)"
    pages = [
        name for name, description in dataset.GetSubDatasets() if description.endswith(size_suffix)
    ]
    if len(pages) < 2:
        return dataset
    first_band = dataset.GetRasterBand(1)
    data_type = gdal.GetDataTypeName(first_band.DataType)
    nodata = first_band.GetNoDataValue()
    nodata_xml = "" if nodata is None else f"<NoDataValue>{nodata!r}</NoDataValue>"
    bands_xml = "".join(
        f'<VRTRasterBand dataType="{data_type}">{nodata_xml}'
        f"<SimpleSource><SourceFilename>{escape(page)}</SourceFilename>"
        f"<SourceBand>{band_number}</SourceBand></SimpleSource></VRTRasterBand>"
        for page in pages
        for band_number in range(1, dataset.RasterCount + 1)
    )
    size_xml = f'rasterXSize="{dataset.RasterXSize}" rasterYSize="{dataset.RasterYSize}"'
    vrt = gdal.Open(f"<VRTDataset {size_xml}>{bands_xml}</VRTDataset>")
    _copy_georeference(dataset, vrt)
    return vrt


def _copy_georeference(source: gdal.Dataset, target: gdal.Dataset) -> None:
    if transform := source.GetGeoTransform(can_return_null=True):
        target.SetGeoTransform(transform)
    if crs := source.GetProjection():
        target.SetProjection(crs)
    if source.GetGCPCount():
        target.SetGCPs(source.GetGCPs(), source.GetGCPProjection())
    if rpc := source.GetMetadata("RPC"):
        target.SetMetadata(rpc, "RPC")
