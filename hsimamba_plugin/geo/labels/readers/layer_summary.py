"""Summaries of the vector layers in a file."""

from typing import Any

from ....core.errors import UserError
from ...io.gdal_context import translate_gdal_errors
from ...io.tables import is_table
from .source_layers import read_source_layers


def list_layer_summaries(path: str) -> list[dict[str, Any]]:
    """Return the "name", "features" (a count) and "fields" of each vector layer at `path`.

    The list is empty for a raster or an unreadable file.

    Raises:
        UserError: If `path` is a table that cannot be read.
    """
    try:
        with translate_gdal_errors(f"Cannot read {path}"):
            layers = read_source_layers(path)
    except UserError:
        if is_table(path):
            raise
        return []
    return [
        {"name": layer.name, "features": layer.feature_count, "fields": layer.fields}
        for layer in layers
    ]
