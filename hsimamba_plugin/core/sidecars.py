"""Sidecar files, which describe a dataset and become stale when it is replaced."""

import os
from contextlib import suppress
from pathlib import Path

_GEOTIFF_SUFFIXES = {".tif", ".tiff"}
_RASTER_SUFFIXES = {
    *_GEOTIFF_SUFFIXES,
    *("", ".hdr", ".img", ".vrt", ".jp2", ".png", ".jpg", ".nc", ".h5", ".gpkg"),
}
_VECTOR_SUFFIXES = {
    *(".gpkg", ".shp", ".geojson", ".json", ".csv"),
    *(".sqlite", ".fgb", ".kml", ".gml", ".tab"),
}


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether paths `first` and `second` refer to one file, which need not exist yet."""
    with suppress(OSError):
        return first.samefile(second)
    return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def list_sidecars(dataset: Path) -> list[Path]:
    """Return the paths at which GDAL, QGIS or SQLite may store sidecars of `dataset`."""
    suffix = dataset.suffix.lower()
    if suffix in _GEOTIFF_SUFFIXES:
        endings = (".aux.xml", ".aux", ".ovr", ".ovr.aux.xml", ".msk", ".vat.dbf", ".qml")
        return [dataset.with_suffix(".qml"), *(Path(f"{dataset}{ending}") for ending in endings)]
    if suffix == ".gpkg":
        return [Path(f"{dataset}-wal"), Path(f"{dataset}-shm")]
    if suffix == ".shp":
        return [dataset.with_suffix(ending) for ending in (".prj", ".cpg", ".qix", ".sbn", ".sbx")]
    return []


def is_style_of_sibling(dataset: Path) -> bool:
    """Return whether the existing QML style named after `dataset` belongs to another file.

    For example, points.tif and points.gpkg both take their style from points.qml.
    """
    style_path = dataset.with_suffix(".qml")
    if style_path == dataset or not style_path.is_file():
        return False
    style = style_path.read_bytes()
    suffixes = _RASTER_SUFFIXES if b"<rasterrenderer" in style else _VECTOR_SUFFIXES
    if dataset.exists() and b"<paletteEntry" in style:
        # A GeoPackage named like a class map more likely holds its polygons than a second raster.
        suffixes = suffixes - {".gpkg"}
    siblings = (
        dataset.with_suffix(variant) for suffix in suffixes for variant in (suffix, suffix.upper())
    )
    return any(sibling.is_file() and not is_same_file(sibling, dataset) for sibling in siblings)
