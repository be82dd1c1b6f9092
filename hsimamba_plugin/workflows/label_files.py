"""Opening of label files by path, with errors attributed to the options that name them."""

import os

from ..core.errors import UserError
from ..core.sources import Labels, RasterLabels, RasterSource, VectorLabels
from ..geo.labels.readers.layer_summary import list_layer_summaries
from ..geo.labels.readers.vector import read_vector_labels


def open_labels(
    path: str,
    field: str | None,
    name_field: str | None = None,
    *,
    file_option: str,
    field_option: str = "field",
) -> Labels:
    """Return the labels of a vector file or of a raster of class codes.

    The parameters and errors are those of `read_class_features`. A raster needs no `field`.
    """
    has_layers = bool(list_layer_summaries(path.partition("|")[0]))
    # A missing file with a class field is reported as a missing vector file.
    if not has_layers and (not field or os.path.exists(path)):
        return RasterLabels(RasterSource(path))
    return read_class_features(
        path, field, name_field, file_option=file_option, field_option=field_option
    )


def read_class_features(
    path: str,
    field: str | None,
    name_field: str | None = None,
    *,
    file_option: str,
    field_option: str = "field",
) -> VectorLabels:
    """Call `read_features`, which has the same parameters, but require the class `field`."""
    if not field:
        raise UserError(
            f"Specify which field of {path} holds the classes. Its fields are: "
            f"{', '.join(list_fields(path))}.",
            options={field_option: None},
        )
    return read_features(
        path, field, name_field, file_option=file_option, field_option=field_option
    )


def read_features(
    path: str,
    field: str | None = None,
    name_field: str | None = None,
    *,
    file_option: str,
    field_option: str = "field",
) -> VectorLabels:
    """Read all features of a vector file or a table of coordinates.

    Args:
        path: The file, optionally followed by "|layername=NAME".
        field: The class field. With None, every feature has class 1.
        name_field: The field with the names of integer classes.
        file_option: The API keyword that supplied `path`.
        field_option: The API keyword that supplied `field`.

    Raises:
        UserError: If the file cannot be read or lacks a field.
    """
    try:
        return read_vector_labels(path, field, name_field)
    except UserError as error:
        options = {file_option: path, field_option: field, "name_field": name_field}
        specified_options = {name: value for name, value in options.items() if value}
        raise UserError(error.message, error.hint, specified_options) from error


def list_fields(path: str) -> list[str]:
    """Return the field names of the layer that `path` names, or else of all the file's layers."""
    file_path, _, layer_name = path.partition("|layername=")
    field_names = [
        field_name
        for layer in list_layer_summaries(file_path)
        if layer_name.lower() in ("", layer["name"].lower())
        for field_name in layer["fields"]
    ]
    return list(dict.fromkeys(field_names))
