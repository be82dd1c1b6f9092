"""Listing the layers of a label file: a vector dataset, a table, or a zip archive of those."""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from osgeo import gdal, ogr, osr

from ....core.errors import UserError
from ....core.redaction import redact_path
from ...io.gdal_context import list_vector_layers
from ...io.tables import (
    TEXT_TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    decode_legacy_text,
    iterate_table_candidates,
    read_text,
)
from ...io.unsupported_formats import check_supported_format
from .coordinate_table import CoordinateTable, FeatureRecord

# The last two are training files of the Semi-Automatic Classification Plugin.
_ARCHIVE_SUFFIXES = (".zip", ".kmz", ".scp", ".scpx")
_ARCHIVE_ENTRY_SUFFIXES = (".shp", ".gpkg", ".kml", ".geojson", ".gpx", ".tab", ".fgb", ".csv")
# The placeholders with which a GeoPackage declares that a layer has no CRS.
_UNDEFINED_CRS = re.compile(r'\w+\["Undefined (geographic|Cartesian|SRS)', re.IGNORECASE)


@dataclass(frozen=True)
class SourceLayer:
    """A layer with geometries, whose features are read on demand.

    Attributes:
        name: The name of the layer or sheet.
        fields: The name of each attribute field.
        crs: The WKT of its CRS, or "" if it has none.
        feature_count: The number of features, or of non-empty rows in a table.
        iterate_records: Returns an iterator over the features.
        is_kml_container: Whether it is a KML folder. All folders of a file form one label layer.
    """

    name: str
    fields: list[str]
    crs: str
    feature_count: int
    iterate_records: Callable[[], Iterator[FeatureRecord]]
    is_kml_container: bool = False


def read_source_layers(path: str) -> list[SourceLayer]:
    """Return the layers with geometries in the file at `path`.

    Call this function, and iterate over the records, inside `translate_gdal_errors`.

    Raises:
        UserError: If the format is unsupported, or if a table has no coordinate columns.
    """
    check_supported_format(path)
    suffix = Path(redact_path(path)).suffix.lower()
    if suffix in _ARCHIVE_SUFFIXES and zipfile.is_zipfile(path):
        return _read_archive_layers(path)
    if suffix in TEXT_TABLE_SUFFIXES + WORKBOOK_SUFFIXES:
        return _read_table_layers(path)
    dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
    return [
        _wrap_ogr_layer(dataset, layer)
        for layer in list_vector_layers(dataset)
        if layer.GetGeomType() != ogr.wkbNone
    ]


def _read_archive_layers(path: str) -> list[SourceLayer]:
    """Return the layers of a zip archive's vector files, or of its tables if it has none."""
    with zipfile.ZipFile(path) as archive:
        entries = [PurePosixPath(name) for name in archive.namelist()]
    entries = [
        entry
        for entry in entries
        # macOS adds a hidden metadata file with the same suffix for each file.
        if entry.suffix.lower() in _ARCHIVE_ENTRY_SUFFIXES and not entry.name.startswith(".")
    ]
    vector_entries = [entry for entry in entries if entry.suffix.lower() not in TEXT_TABLE_SUFFIXES]
    layers = []
    for entry in vector_entries or entries:
        layers += read_source_layers(f"/vsizip/{{{path}}}/{entry}")
    return layers


def _wrap_ogr_layer(dataset: gdal.Dataset, layer: ogr.Layer) -> SourceLayer:
    spatial_reference = layer.GetSpatialRef()
    crs = spatial_reference.ExportToWkt() if spatial_reference else ""
    return SourceLayer(
        name=layer.GetName(),
        fields=[str(decode_legacy_text(definition.GetName())) for definition in layer.schema],
        crs="" if _UNDEFINED_CRS.match(crs) else crs,
        feature_count=layer.GetFeatureCount(),
        iterate_records=partial(_iterate_ogr_records, dataset, layer),
        is_kml_container=dataset.GetDriver().ShortName.endswith("KML"),
    )


def _iterate_ogr_records(dataset: gdal.Dataset, layer: ogr.Layer) -> Iterator[FeatureRecord]:
    """Yield the features of `layer`. The reference to `dataset` keeps the layer open."""
    field_indices = range(layer.GetLayerDefn().GetFieldCount())
    for feature in layer:
        geometry = feature.GetGeometryRef()
        wkb = bytes(geometry.ExportToIsoWkb()) if geometry else b""
        values = [decode_legacy_text(feature.GetField(index)) for index in field_indices]
        yield feature.GetFID(), wkb, values


def _read_table_layers(path: str) -> list[SourceLayer]:
    """Return a layer for each sheet that has coordinate columns."""
    file_name = redact_path(path)
    layers: dict[str, SourceLayer] = {}
    first_row_text = ""
    for sheet_name, rows in iterate_table_candidates(path):
        first_row_text = first_row_text or ", ".join(next(filter(None, rows), []))
        if sheet_name in layers:  # a text file has one candidate for each separator
            continue
        table = CoordinateTable.from_rows(rows)
        if table is None:
            continue
        crs = read_text(path[: -len(Path(path).suffix)] + ".prj")
        if table.is_geographic and not crs.startswith("GEOG"):
            crs = osr.SRS_WKT_WGS84_LAT_LONG
        layers[sheet_name] = SourceLayer(
            name=sheet_name,
            fields=table.fields,
            crs=crs,
            feature_count=sum(map(any, table.rows)),
            iterate_records=partial(table.iterate_records, file_name),
        )
    if not layers:
        raise UserError(
            f"{file_name} has no coordinates. Name its columns lon and lat, x and y, or wkt. Its "
            f"first row is: {first_row_text[:200]}"
        )
    return list(layers.values())
