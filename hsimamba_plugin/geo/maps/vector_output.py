"""The vector layers that jobs produce, and writing them to files."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from osgeo import gdal, ogr

from ...core.atomic_outputs import AtomicOutputs, OutputKind
from ...core.errors import UserError
from ...core.redaction import escape_csv_formula
from ...modelcard import ClassInfo
from ..grid.georeference import create_spatial_reference
from ..io.gdal_context import list_vector_layers, translate_gdal_errors
from ..io.wkb import encode_point
from .qml import build_categorized_style

# A feature's geometry as WKB, and its value for each field.
OutputFeature = tuple[bytes, Sequence[object]]

# The OGR driver and layer creation options for each file extension.
_FORMATS = {
    ".gpkg": ("GPKG", []),
    ".shp": ("ESRI Shapefile", ["ENCODING=UTF-8"]),
    ".geojson": ("GeoJSON", []),
    ".json": ("GeoJSON", []),
    ".csv": ("CSV", ["WRITE_BOM=YES"]),
    ".fgb": ("FlatGeobuf", ["SPATIAL_INDEX=NO"]),  # the index would reorder the features
    ".sqlite": ("SQLite", []),
    ".kml": ("KML", []),
}
# The fields that the CSV and KML drivers add to a layer.
_DRIVER_FIELDS = {"X", "Y", "WKT", "id", "tessellate", "extrude", "visibility"}
_OGR_FIELD_TYPES = {int: ogr.OFTInteger64, float: ogr.OFTReal, str: ogr.OFTString}
_STYLE_TABLE = "layer_styles"  # where QGIS stores the styles of a GeoPackage
_STYLE_NAME = "HSIMamba"
_CLASS_POLYGONS_KEY = "HSIMAMBA_POLYGONS"  # marks a GeoPackage layer as written by `finish`


class OutputLayer(Protocol):
    """A vector layer that a job produces."""

    @property
    def crs(self) -> str:
        """The WKT of the CRS, or "" if there is none."""

    @property
    def geometry_type(self) -> int:
        """The WKB type of the geometries."""

    @property
    def field_types(self) -> dict[str, type]:
        """The type of each field: int, float or str."""

    @property
    def blank_fields(self) -> set[str]:
        """The fields that the user is to fill in."""

    @property
    def classes(self) -> Sequence[ClassInfo]:
        """The classes whose codes are in the first field; empty if the layer has no style."""

    def iterate_features(self) -> Iterator[OutputFeature]:
        """Yield the geometry and the field values of each feature."""


@dataclass(frozen=True)
class PointLayer:
    """An `OutputLayer` of points in memory.

    Attributes:
        crs: The WKT of the CRS, or "" if there is none.
        x: Each point's x coordinate.
        y: Each point's y coordinate.
        fields: The values of each field: all int, all float or all str, with None for NULL.
    """

    crs: str
    x: list[float]
    y: list[float]
    fields: dict[str, list]
    geometry_type = ogr.wkbPoint
    classes = ()

    @property
    def field_types(self) -> dict[str, type]:
        """The type of each field's first value that is not NULL, or else str."""
        return {
            name: next((type(value) for value in values if value is not None), str)
            for name, values in self.fields.items()
        }

    @property
    def blank_fields(self) -> set[str]:
        """The fields that contain only empty strings."""
        return {
            name for name, values in self.fields.items() if all(value == "" for value in values)
        }

    def iterate_features(self) -> Iterator[OutputFeature]:
        """Yield the geometry and the field values of each point."""
        for x, y, *values in zip(self.x, self.y, *self.fields.values(), strict=True):
            yield encode_point(x, y), values


class LayerWriter:
    """Writes a layer in the format of its path's extension.

    An existing GeoPackage gains a layer; any other file is replaced. Either way, a layer is
    overwritten only if it is an earlier output of the same kind that the user has not edited.

    Args:
        layer: The layer, whose features are not read until `write` is called.
        path: The output file, optionally with a layer name: "work.gpkg|layername=sample".
        title: A plural description, such as "class polygons", for messages and as a layer name.
        outputs: The job's outputs, among which a new file is staged.

    Raises:
        UserError: If the format is unsupported, or if the file must not be replaced.
    """

    def __init__(self, layer: OutputLayer, path: str, title: str, outputs: AtomicOutputs) -> None:
        self._layer = layer
        self._title = title
        self._path, _, self._layer_name = path.partition("|layername=")
        self._file = Path(self._path).expanduser()
        suffix = self._file.suffix.lower()
        if suffix not in _FORMATS:
            raise UserError(
                f"Cannot write {title} to {self._file.name}. Use one of {', '.join(_FORMATS)}."
            )
        self._driver_name, self._options = _FORMATS[suffix]
        if self._driver_name == "CSV":
            encoding = "AS_XY" if layer.geometry_type == ogr.wkbPoint else "AS_WKT"
            self._options = [*self._options, f"GEOMETRY={encoding}"]

        self._staged_path = None
        is_existing_geopackage = (
            self._driver_name == "GPKG" and self._file.is_file() and self._file.stat().st_size > 0
        )
        if not is_existing_geopackage:
            description = "an unlabelled layer" if layer.blank_fields else "a layer"
            kind = OutputKind(f"{description} of {title}", partial(_is_replaceable_file, layer))
            self._staged_path = outputs.stage_output(self._path, kind)

    def write(self) -> str:
        """Write the layer, and return its path, with its layer name if the file has others."""
        with translate_gdal_errors(f"Cannot write {self._file.name}"):
            if not self._staged_path:
                return self._add_to_geopackage()
            driver = gdal.GetDriverByName(self._driver_name)
            dataset = driver.Create(self._staged_path, 0, 0, 0, gdal.GDT_Unknown)
            _write_layer(self._layer, dataset, self._layer_name or self._file.stem, self._options)
            if self._layer.classes and self._driver_name not in ("GPKG", "CSV", "KML"):
                style_path = Path(self._staged_path).with_suffix(".qml")
                style_path.write_text(build_layer_style(self._layer), "utf-8")
        return self._path

    def _add_to_geopackage(self) -> str:
        """Update the file in place, because QGIS may have its other layers open."""
        dataset = gdal.OpenEx(str(self._file), gdal.OF_UPDATE | gdal.OF_VERBOSE_ERROR, ["GPKG"])
        name = self._choose_layer_name(dataset)
        _write_layer(self._layer, dataset, name, ["OVERWRITE=YES"])
        layer_names = {layer.GetName() for layer in list_vector_layers(dataset)}
        has_other_layers = bool(layer_names - {name, _STYLE_TABLE})
        return f"{self._path}|layername={name}" if has_other_layers else self._path

    def _choose_layer_name(self, dataset: gdal.Dataset) -> str:
        """Return a name that is unused in `dataset`, or is that of a replaceable layer."""
        result_set = dataset.ExecuteSQL("SELECT lower(name) FROM sqlite_master")
        table_names = {row[0] for row in result_set}
        dataset.ReleaseResultSet(result_set)
        replaceable_names = {
            layer.GetName().lower()
            for layer in list_vector_layers(dataset)
            if _is_replaceable_layer(self._layer, layer)
        }
        # The layer that was written together with the file is named after the file.
        if not self._layer_name and self._file.stem.lower() in replaceable_names:
            return self._file.stem
        stem = self._layer_name or self._title.replace(" ", "_")
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        reserved_names = table_names - replaceable_names
        return next(name for name in candidates if name.lower() not in reserved_names)


def save_layer(layer: OutputLayer, path: str, title: str, inputs: Iterable[str] = ()) -> str:
    """Write a layer that is a job's only output.

    Args:
        layer: The layer to write.
        path: The output file, optionally with a layer name.
        title: A plural description, such as "sample points".
        inputs: The job's input files, which must not be overwritten.

    Returns:
        The path, with the layer name if the file has other layers.
    """
    with AtomicOutputs(inputs) as outputs:
        return LayerWriter(layer, path, title, outputs).write()


def build_layer_style(layer: OutputLayer) -> str:
    """Return the QML that colours `layer` by the class codes in its first field."""
    code_field = next(iter(layer.field_types))
    return build_categorized_style(code_field, layer.classes)


def _is_replaceable_file(new_layer: OutputLayer, path: Path) -> bool:
    """Return whether the file has exactly one layer, and `new_layer` may replace it."""
    try:
        with translate_gdal_errors(f"Cannot read {path}"):
            dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
            layers = list_vector_layers(dataset)
            return len(layers) == 1 and _is_replaceable_layer(new_layer, layers[0])
    except UserError:
        return False


def _is_replaceable_layer(new_layer: OutputLayer, old_layer: ogr.Layer) -> bool:
    """Return whether `old_layer` has the generated fields, and no values in any other field."""
    generated_fields = new_layer.field_types.keys() - new_layer.blank_fields
    old_fields = {definition.GetName() for definition in old_layer.schema}
    if not generated_fields <= old_fields:
        return False
    # A user's own parcels may also have the fields code, name and hectares.
    is_in_geopackage = old_layer.GetFIDColumn() == "fid"
    if (
        new_layer.classes
        and is_in_geopackage
        and not old_layer.GetMetadataItem(_CLASS_POLYGONS_KEY)
    ):
        return False
    user_fields = old_fields - generated_fields - _DRIVER_FIELDS
    has_user_values = bool(user_fields) and any(
        feature.GetFieldAsString(name) for feature in old_layer for name in user_fields
    )
    old_layer.ResetReading()  # an open cursor would lock a GeoPackage
    return not has_user_values


@contextmanager
def _open_transaction(dataset: gdal.Dataset) -> Iterator[None]:
    """Restore an overwritten layer if the block fails, in the formats that have transactions."""
    if dataset.GetDriver().ShortName not in ("GPKG", "SQLite"):
        yield
        return
    dataset.StartTransaction()
    try:
        yield
    except BaseException:
        dataset.RollbackTransaction()
        raise
    dataset.CommitTransaction()


def _write_layer(source: OutputLayer, dataset: gdal.Dataset, name: str, options: list[str]) -> None:
    driver_name = dataset.GetDriver().ShortName
    with _open_transaction(dataset):
        spatial_reference = create_spatial_reference(source.crs) if source.crs else None
        layer = dataset.CreateLayer(name, spatial_reference, source.geometry_type, options)
        for field_name, field_type in source.field_types.items():
            layer.CreateField(ogr.FieldDefn(field_name, _OGR_FIELD_TYPES[field_type]))
        feature = ogr.Feature(layer.GetLayerDefn())
        for wkb, values in source.iterate_features():
            feature.SetFID(-1)
            feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(wkb))
            for index, value in enumerate(values):
                if driver_name == "CSV" and isinstance(value, str):
                    value = escape_csv_formula(value)
                feature.SetField(index, value)
            layer.CreateFeature(feature)
        if driver_name == "GPKG" and source.classes:
            layer.SetMetadataItem(_CLASS_POLYGONS_KEY, "YES")
            _store_style(dataset, layer, build_layer_style(source))
    dataset.FlushCache()


def _store_style(dataset: gdal.Dataset, layer: ogr.Layer, style: str) -> None:
    """Store `style` in a GeoPackage, as the layer's default unless the user has set another."""
    values: dict[str, object] = {
        "f_table_catalog": "",
        "f_table_schema": "",
        "f_table_name": layer.GetName(),
        "f_geometry_column": layer.GetGeometryColumn(),
        "styleName": _STYLE_NAME,
        "styleQML": style,
        "styleSLD": "",
        "useAsDefault": 1,
        "description": None,
        "owner": None,
        "ui": None,
        "update_time": None,
    }
    table = dataset.GetLayerByName(_STYLE_TABLE)
    if table is None:
        table = dataset.CreateLayer(_STYLE_TABLE, geom_type=ogr.wkbNone)
        field_types = {"useAsDefault": ogr.OFTInteger, "update_time": ogr.OFTDateTime}
        for field_name in values:
            table.CreateField(ogr.FieldDefn(field_name, field_types.get(field_name, ogr.OFTString)))

    existing_styles = [row for row in table if row["f_table_name"] == layer.GetName()]
    for row in existing_styles:
        if row["styleName"] == _STYLE_NAME:
            table.DeleteFeature(row.GetFID())
        elif row["useAsDefault"]:
            values["useAsDefault"] = 0
    feature = ogr.Feature(table.GetLayerDefn())
    for field_name, value in values.items():
        feature[field_name] = value
    table.CreateFeature(feature)
