"""The GeoPackages that the dock creates, and the categorized style that defines their classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsMarkerSymbol,
    QgsProject,
    QgsRendererCategory,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor

from ...core.errors import UserError
from ...legend.classes import to_class_key
from ...processing.qgis_layers import get_categorized_field_index, get_layer_path
from ...workflows.labelling.legend import LegendEntry
from ..output_paths import find_unused_paths, get_layer_directory, get_layer_stem

CLASS_FIELD = "class"
NAME_FIELD = "name"
# A layer property, stored in users' projects and styles, that marks a layer as the dock's own.
# Its value is the file name, so that pasting the style onto another layer does not mark that one.
_PLUGIN_LAYER_PROPERTY = "hsimamba/saved_as_you_go"


def create_roi_layer(image_layer: Any) -> Any:
    """Create an empty ROI layer for `image_layer`, next to the project or else to the image."""
    directories = [QgsProject.instance().absolutePath(), get_layer_directory(image_layer)]
    return _create_polygon_layer(image_layer, "rois", "ROIs", directories)


def create_correction_layer(map_layer: Any) -> Any:
    """Create an empty correction layer for `map_layer`, next to the map or else to the project."""
    directories = [get_layer_directory(map_layer), QgsProject.instance().absolutePath()]
    return _create_polygon_layer(map_layer, "corrections", "corrections", directories)


def _create_polygon_layer(
    raster_layer: Any, table_name: str, title: str, directories: Sequence[str]
) -> Any:
    """Write a new GeoPackage in the raster's CRS, and add it at the top of the layer tree."""
    project = QgsProject.instance()
    stem = f"{get_layer_stem(raster_layer)}_{table_name}"
    path = Path(find_unused_paths(directories, stem, (".gpkg", ".qml", ".gpkg-wal"))[0])
    fields = f"field={CLASS_FIELD}:integer&field={NAME_FIELD}:string(0)"
    template = QgsVectorLayer(f"MultiPolygon?{fields}", table_name, "memory")
    template.setCrs(raster_layer.crs())
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = "GPKG"
    options.layerName = table_name
    status, reason, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
        template, str(path), project.transformContext(), options
    )
    if status != QgsVectorFileWriter.WriterError.NoError:
        raise UserError(f"Cannot create {path} ({reason}). Save the project in another directory.")

    layer = QgsVectorLayer(f"{path}|layername={table_name}", f"{raster_layer.name()} {title}")
    layer.setCrs(raster_layer.crs())
    layer.setRenderer(QgsCategorizedSymbolRenderer(CLASS_FIELD))
    layer.setCustomProperty(_PLUGIN_LAYER_PROPERTY, path.name)
    project.addMapLayer(layer, False)
    project.layerTreeRoot().insertLayer(0, layer)
    return layer


def is_plugin_layer(layer: Any) -> bool:
    """Return whether the dock created `layer`, and may therefore save it without asking."""
    return layer.customProperty(_PLUGIN_LAYER_PROPERTY) == Path(get_layer_path(layer)).name


def is_point_layer(layer: Any) -> bool:
    """Return whether the vector layer `layer` holds points."""
    return layer.geometryType() == QgsWkbTypes.GeometryType.PointGeometry


def save_style(layer: Any) -> None:
    """Save the style of `layer` in a sidecar file, which QGIS loads even without the project."""
    layer.saveNamedStyle(str(Path(get_layer_path(layer)).with_suffix(".qml")))


def infer_class_field(layer: Any) -> str:
    """Return the probable class field of `layer`, or "" if there is none.

    That is the field of a categorized style, or else the first field with a typical name.
    """
    field_names = layer.fields().names()
    field_index = get_categorized_field_index(layer)
    if field_index >= 0:
        return field_names[field_index]
    for name in field_names:
        if "class" in name.lower() or name.lower() in ("code", "label"):
            return name
    return ""


def build_categorized_renderer(
    layer: Any, class_field: str, classes: Sequence[LegendEntry], field_values: Mapping[int, Any]
) -> Any:
    """Return a renderer with one category for each spelling of each class.

    If the layer is categorized on the same field, its symbols and other settings are preserved.

    Args:
        layer: The layer whose style is being replaced.
        class_field: The field to categorize on.
        classes: The classes, in legend order.
        field_values: The value of the class field by feature id. A class may have several
            spellings, such as "Tree" and "tree ", and QGIS draws only exact matches.
    """
    old_categories = {}
    non_class_categories = []  # "all other values", and merged categories
    if get_categorized_field_index(layer) == layer.fields().lookupField(class_field):
        renderer = layer.renderer().clone()
        for category in renderer.categories():
            if isinstance(category.value(), (int, float, str)) and category.value() != "":
                old_categories[to_class_key(category.value())] = category
            else:
                non_class_categories.append(category)
        renderer.deleteAllCategories()
    else:
        renderer = QgsCategorizedSymbolRenderer(class_field)

    for entry in classes:
        old_category = old_categories.get(entry.key)
        symbol = old_category.symbol().clone() if old_category else _create_symbol(layer)
        if not old_category or symbol.color().name() != entry.color:
            color = QColor(entry.color)
            color.setAlpha(symbol.color().alpha())
            symbol.setColor(color)
        is_visible = old_category.renderState() if old_category else True
        for value in _list_spellings(entry, field_values):
            renderer.addCategory(QgsRendererCategory(value, symbol.clone(), entry.name, is_visible))
    for category in non_class_categories:
        renderer.addCategory(category)
    return renderer


def _list_spellings(entry: LegendEntry, field_values: Mapping[int, Any]) -> list[Any]:
    """Return the distinct field values of a class's features, or its default value if none."""
    values = [field_values.get(feature_id) for feature_id in entry.feature_ids]
    spellings = {str(value): value for value in values if to_class_key(value) == entry.key}
    return list(spellings.values()) or [entry.field_value]


def _create_symbol(layer: Any) -> Any:
    # The dark outline keeps an ROI visible on a preview of the same colour.
    properties = {"color": "0,0,0,190", "outline_color": "#232323", "outline_width": "0.3"}
    symbol_type = QgsMarkerSymbol if is_point_layer(layer) else QgsFillSymbol
    return symbol_type.createSimple(properties)
