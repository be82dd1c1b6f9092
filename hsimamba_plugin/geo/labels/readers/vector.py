"""Reading labelled features from a vector file or a table."""

import re
from collections.abc import Callable
from dataclasses import replace

from ....core.errors import UserError
from ....core.redaction import redact_path
from ....core.sources import Feature, VectorLabels, select_sample_attributes
from ...io.gdal_context import translate_gdal_errors
from ...maps.qml import read_categories
from .source_layers import SourceLayer, read_source_layers


def read_vector_labels(
    path: str, field: str | None, name_field: str | None = None, layer: str | None = None
) -> VectorLabels:
    """Read every feature of a layer, and the categories of its .qml style.

    Args:
        path: The file, optionally with a layer name as in QGIS: "labels.gpkg|layername=rois".
        field: The class field. If None, only the geometries matter, and every class value is 1.
        name_field: The field with the class names, if any.
        layer: The name of the layer, which takes precedence over one in `path`.

    Raises:
        UserError: If the file cannot be read, the layer is missing or ambiguous, or a field is
            missing.
    """
    path, _, path_layer_name = path.partition("|layername=")
    file_name = redact_path(path)
    features = []
    with translate_gdal_errors(f"Cannot read {path} as a vector layer"):
        all_layers = read_source_layers(path)
        layers = _select_layers(all_layers, layer or path_layer_name, field or "", file_name)
        for source_layer in layers:
            features += _read_features(source_layer, field, name_field, file_name)
    if len(layers) > 1:  # ids restart in each KML folder
        features = [replace(feature, id=number) for number, feature in enumerate(features, 1)]

    source = f"{path}|layername={layers[0].name}" if len(all_layers) > len(layers) == 1 else path
    fields = layers[-1].fields
    class_field = "" if field is None else fields[find_field_index(fields, field, file_name)]
    categories = read_categories(path, class_field)
    return VectorLabels(features, layers[0].crs, source, class_field, categories, name_field or "")


def find_field_index(fields: list[str], field: str, file_name: str) -> int:
    """Return the index of a field, ignoring case and separators unless there is an exact match.

    Args:
        fields: The names of a layer's fields.
        field: The name to find.
        file_name: The name of the layer's file, for the error message.

    Raises:
        UserError: If there is no such field.
    """
    if field in fields:
        return fields.index(field)
    for index, name in enumerate(fields):
        if _normalize_field_name(name) == _normalize_field_name(field):
            return index
    raise UserError(
        f"{file_name} has no field '{field}'. Its fields are: {', '.join(fields) or 'none'}."
    )


def _read_features(
    layer: SourceLayer, field: str | None, name_field: str | None, file_name: str
) -> list[Feature]:
    class_index = None if field is None else find_field_index(layer.fields, field, file_name)
    name_index = find_field_index(layer.fields, name_field, file_name) if name_field else None
    return [
        Feature(
            id=feature_id,
            wkb=wkb,
            value=1 if class_index is None else values[class_index],
            name=None if name_index is None else values[name_index],
            attributes=select_sample_attributes(wkb, layer.fields, values),
        )
        for feature_id, wkb, values in layer.iterate_records()
    ]


def _select_layers(
    layers: list[SourceLayer], requested_name: str, field: str, file_name: str
) -> list[SourceLayer]:
    """Return the one layer to read, or several if they are the folders of a KML file."""
    if not layers:
        raise UserError(
            f"{file_name} contains no points or polygons. Convert the labels to a GeoPackage."
        )
    layer_names = ", ".join(layer.name for layer in layers)
    if requested_name:
        layers = [layer for layer in layers if layer.name.lower() == requested_name.lower()]
        if not layers:
            raise UserError(
                f"{file_name} has no layer '{requested_name}'. Its layers are: {layer_names}."
            )

    field_key = _normalize_field_name(field)
    layers = _filter_if_any(layers, lambda layer: layer.feature_count != 0)
    layers = _filter_if_any(
        layers, lambda layer: field_key in map(_normalize_field_name, layer.fields)
    )
    if file_name.lower().endswith(".gpx"):  # the observations are waypoints, not tracks
        layers = _filter_if_any(layers, lambda layer: layer.name == "waypoints")
    if len(layers) > 1 and not all(layer.is_kml_container for layer in layers):
        raise UserError(
            f"Specify which layer of {file_name} to use, as in "
            f"{file_name}|layername={layers[0].name}, or merge them into one. Its layers are: "
            f"{layer_names}."
        )
    return layers


def _filter_if_any(
    layers: list[SourceLayer], predicate: Callable[[SourceLayer], bool]
) -> list[SourceLayer]:
    """Return the layers that satisfy `predicate`, or all of them if none does."""
    return list(filter(predicate, layers)) or layers


def _normalize_field_name(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())
