"""Conversion between QGIS layers and the plain values that workflows use.

Call these functions on the thread that owns the layer.
"""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPalettedRasterRenderer,
    QgsProcessingFeatureSource,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.PyQt.QtCore import QVariant
from qgis.PyQt.QtXml import QDomDocument

from ..core.errors import UserError, attribute_errors
from ..core.feedback import Message
from ..core.sources import Category, Feature, RasterSource, VectorLabels, select_sample_attributes

if TYPE_CHECKING:
    from ..geo.maps.vector_output import OutputLayer


_WKB_POINT = 1
_MEMORY_FIELD_TYPES = {int: "int8", float: "double", str: "string(0)"}
# The prefix with which qgis_process opens the source of each file-based provider.
_SOURCE_PREFIXES = {"ogr": "", "delimitedtext": "delimitedtext://"}


def get_crs_wkt(crs: Any) -> str:
    """Return a QGIS `crs` as WKT, or "" if it is invalid."""
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else ""


def get_layer_path(layer: Any) -> str:
    """Return the path of the file of `layer`, or "" for a memory or database layer."""
    uri_parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    return uri_parts.get("path") or ""


def get_raster_source(layer: Any) -> RasterSource:
    """Return the file of a raster `layer`, with the CRS and nodata set in Layer Properties.

    Raises:
        UserError: If GDAL does not provide the layer, or its file is missing.
    """
    if layer.providerType() != "gdal":
        raise UserError(
            f'The layer "{layer.name()}" is not a raster file. Export it as a GeoTIFF first.'
        )
    if not layer.isValid():
        raise UserError(f'The file of the layer "{layer.name()}" is missing. Repair its source.')
    provider = layer.dataProvider()
    # Layer Properties gives all bands the same ranges, in which an open end is NaN.
    nodata_ranges = tuple(
        (
            -math.inf if math.isnan(value_range.min()) else value_range.min(),
            math.inf if math.isnan(value_range.max()) else value_range.max(),
        )
        for value_range in provider.userNoDataValues(1)
    )
    return RasterSource(
        layer.source(),
        crs=get_crs_wkt(layer.crs()) if layer.crs() != provider.crs() else "",
        nodata=nodata_ranges,
        use_file_nodata=provider.useSourceNoDataValue(1) or not provider.sourceHasNoDataValue(1),
    )


def get_raster_categories(layer: Any) -> tuple[Category, ...]:
    """Return the integer entries of the paletted style of `layer`, or () for any other style."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsPalettedRasterRenderer):
        return ()
    return tuple(
        Category(int(entry.value), entry.label, entry.color.name())
        for entry in renderer.classes()
        if float(entry.value).is_integer()
    )


def get_categorized_field_index(layer: Any) -> int:
    """Return the index of the field by which the style of `layer` is categorized, or -1."""
    renderer = layer.renderer()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer):
        return -1
    return QgsExpression.expressionToLayerFieldIndex(renderer.classAttribute(), layer)


def read_vector_labels(layer: Any, field: str | None, name_field: str = "") -> VectorLabels:
    """Read the labels of `layer` now. `field` and `name_field` are as in `create_label_reader`."""
    return create_label_reader(layer, field, name_field)()


def create_label_reader(
    layer: Any,
    field: str | None,
    name_field: str = "",
    source: Any = None,
    *,
    field_option: str = "field",
) -> Callable[[], VectorLabels]:
    """Take a snapshot of a vector layer, and return a function that reads it on any thread.

    The labels reflect the layer as it is displayed: with its filter, unsaved edits and style.

    Args:
        layer: The vector layer.
        field: The class field. With None, every feature has class 1.
        name_field: The field with the names of integer classes, if any.
        source: A Processing feature source that restricts the layer, such as to its selection.
        field_option: The API keyword that supplied `field`, to which an error is attributed.

    Raises:
        UserError: If the layer has no geometry or lacks a field.
    """
    if not layer.isSpatial():
        raise UserError(
            f'The layer "{layer.name()}" has no geometry. If it is a table of coordinates, load it'
            " with Layer > Add Layer > Add Delimited Text Layer."
        )
    field_names = layer.fields().names()
    with attribute_errors(field_option, field or None):
        class_index = None if field is None else _find_field_index(layer, field)
    with attribute_errors("name_field", name_field):
        name_index = _find_field_index(layer, name_field) if name_field else None
    style_index = -1 if class_index is None else get_categorized_field_index(layer)
    style_categories = _get_vector_categories(layer) if style_index >= 0 else ()
    empty_labels = VectorLabels(
        [],
        get_crs_wkt(layer.crs()),
        _get_shareable_source(layer),
        field or "",
        (),
        name_field or "",
        _describe_differences_from_file(layer, source),
    )
    snapshot = QgsVectorLayerFeatureSource(layer) if source is None else None

    def read_labels() -> VectorLabels:
        if snapshot is not None:
            rows = snapshot.getFeatures()
        else:
            # Invalid geometries are repaired later, where the repair can be reported.
            skip_checks = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
            rows = source.getFeatures(QgsFeatureRequest(), skip_checks)
        features = []
        style_class_pairs = set()
        for row in rows:
            values = [_to_python_value(value) for value in row.attributes()]
            class_value = 1 if class_index is None else values[class_index]
            class_name = None if name_index is None else values[name_index]
            wkb = bytes(row.geometry().asWkb()) if row.hasGeometry() else b""
            attributes = select_sample_attributes(wkb, field_names, values)
            features.append(Feature(row.id(), wkb, class_value, class_name, attributes))
            if style_index >= 0 and class_value is not None:
                style_class_pairs.add((_to_style_key(values[style_index]), class_value))
        categories = style_categories
        if style_index != class_index:
            categories = _transfer_categories(style_categories, style_class_pairs)
        return replace(empty_labels, features=features, categories=categories)

    return read_labels


def create_memory_layer(output_layer: "OutputLayer", name: str) -> Any:
    """Return an empty memory layer called `name`, with the schema and CRS of `output_layer`."""
    geometry_type = "Point" if output_layer.geometry_type == _WKB_POINT else "Polygon"
    field_definitions = "&".join(
        f"field={field_name}:{_MEMORY_FIELD_TYPES[field_type]}"
        for field_name, field_type in output_layer.field_types.items()
    )
    layer = QgsVectorLayer(f"{geometry_type}?{field_definitions}", name, "memory")
    layer.setCrs(QgsCoordinateReferenceSystem.fromWkt(output_layer.crs))
    return layer


def iterate_qgis_features(output_layer: "OutputLayer", fields: Any) -> Iterator[Any]:
    """Yield the features of `output_layer` as `QgsFeature`s with the given `fields`."""
    for wkb, values in output_layer.iterate_features():
        geometry = QgsGeometry()
        geometry.fromWkb(wkb)
        feature = QgsFeature(fields)
        feature.setGeometry(geometry)
        feature.setAttributes(list(values))
        yield feature


def apply_style(layer: Any, output_layer: "OutputLayer") -> None:
    """Style the QGIS `layer` with the classes of `output_layer`."""
    from ..geo.maps.vector_output import build_layer_style

    document = QDomDocument()
    document.setContent(build_layer_style(output_layer))
    layer.importNamedStyle(document)


def _describe_differences_from_file(layer: Any, source: Any) -> tuple[Message, ...]:
    """Return a message for each property of the labels that a rerun from the file would lack."""
    texts = []
    if layer.isModified():
        texts.append(
            f'The unsaved edits of "{layer.name()}" are used. Save them to reproduce this run.'
        )
    if source is not None and 0 <= source.featureCount() < layer.featureCount():
        texts.append(
            f'Only the {source.featureCount()} selected features of "{layer.name()}" are used.'
        )
    return tuple(map(Message.info, texts))


def _get_shareable_source(layer: Any) -> str:
    """Return a source that qgis_process can open, but never a database URI with its password."""
    path = get_layer_path(layer)
    if not os.path.exists(path):
        return layer.name()
    prefix = _SOURCE_PREFIXES.get(layer.providerType())
    return path if prefix is None else prefix + layer.source()


def _find_field_index(layer: Any, field: str) -> int:
    index = layer.fields().lookupField(field) if field else -1
    if index < 0:
        cause = f'has no field "{field}"' if field else "needs a class field"
        field_list = ", ".join(layer.fields().names())
        next_step = "Add a field that holds the classes."
        if field_list:
            next_step = f"Choose one of: {field_list}."
        raise UserError(f'The layer "{layer.name()}" {cause}. {next_step}')
    return index


def _to_python_value(value: Any) -> object:
    if value is None or isinstance(value, QVariant):  # PyQt5 unwraps every QVariant but NULL
        return None
    return value if isinstance(value, int | float | str) else str(value)


def _to_style_key(value: object) -> object:
    """Return numeric text as a float, because a style may store a field's numbers as text."""
    try:
        return float(str(value))
    except ValueError:
        return value


def _get_vector_categories(layer: Any) -> tuple[Category, ...]:
    """Return the style's single-value categories, without merged ones and "all other values"."""
    return tuple(
        Category(category.value(), category.label(), category.symbol().color().name())
        for category in layer.renderer().categories()
        if isinstance(category.value(), int | float | str) and category.value() != ""
    )


def _transfer_categories(
    categories: tuple[Category, ...], style_class_pairs: set[tuple[object, object]]
) -> tuple[Category, ...]:
    """Map the categories of another field to the classes, if their values pair one to one."""
    class_by_style_key = dict(style_class_pairs)
    class_count = len(set(class_by_style_key.values()))
    if not len(style_class_pairs) == len(class_by_style_key) == class_count:
        return ()
    transferred = []
    for category in categories:
        key = _to_style_key(category.value)
        if key in class_by_style_key:
            label_repeats_value = isinstance(key, float) and _to_style_key(category.label) == key
            label = "" if label_repeats_value else category.label
            transferred.append(Category(class_by_style_key[key], label, category.color))
    return tuple(transferred)
