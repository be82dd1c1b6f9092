"""Descriptions of models, images, label files, spectral libraries and sensor products."""

from typing import Any

import numpy as np

from ..core.sources import RasterSource
from ..geo.bands.auxiliary import get_auxiliary_band_titles
from ..geo.bands.selection import format_band_list
from ..geo.grid.georeference import get_crs_name
from ..geo.image.cube import Cube
from ..geo.labels.readers.layer_summary import list_layer_summaries
from ..geo.library.reading import is_library, read_library
from ..geo.sensors.detection import identify_product
from ..modelcard import read_card
from ..modelcard.card import TRAINING_FOOTPRINTS_KEY


def describe_file(path: str) -> dict[str, Any]:
    """Return the kind and the main properties of the file at `path`, as JSON values.

    Raises:
        UserError: If the file is of no supported kind.
    """
    if path.lower().endswith(".hsimamba"):
        return _describe_model(path)
    if product_name := identify_product(path):
        return {"kind": "sensor product", "product": product_name}
    if is_library(path):
        return _describe_library(path)
    file_path, _, layer_name = path.partition("|layername=")
    if layers := list_layer_summaries(file_path):
        selected_layers = [layer for layer in layers if layer["name"] == layer_name]
        return {"kind": "labels", "layers": selected_layers or layers}
    return _describe_image(path)


def _describe_model(path: str) -> dict[str, Any]:
    card = read_card(path)
    classes = [{"code": info.code, "name": info.name, "color": info.color} for info in card.legend]
    history = {key: value for key, value in card.history.items() if key != TRAINING_FOOTPRINTS_KEY}
    return {
        "kind": "model",
        "architecture": card.architecture,
        "network": card.network.NAME,
        "patch_size": card.patch_size,
        "bands": card.bands.count,
        "bands_used": format_band_list(card.bands.used),
        "wavelength_range_nm": _compute_range(card.bands.wavelengths),
        "classes": classes,
        "other_threshold": card.other.threshold if card.other else None,
        "layers": get_auxiliary_band_titles(card.bands),
        "history": history,
    }


def _describe_library(path: str) -> dict[str, Any]:
    library = read_library(path)
    return {
        "kind": "spectral library",
        "spectra": len(library.profiles),
        "wavelength_range_nm": _compute_range(library.profiles[0].wavelengths),
        "fields": list(library.fields),
    }


def _describe_image(path: str) -> dict[str, Any]:
    with Cube(RasterSource(path)) as cube:
        return {
            "kind": "image",
            "width": cube.grid.width,
            "height": cube.grid.height,
            "data_type": cube.dtype.name,
            "crs": get_crs_name(cube.grid.crs) if cube.grid.crs else None,
            "bands": len(cube.bands),
            "bands_flagged_bad": format_band_list(np.flatnonzero(~cube.bands.good_mask)) or None,
            "wavelength_range_nm": _compute_range(cube.bands.wavelengths),
        }


def _compute_range(values: Any) -> list[float] | None:
    return None if values is None else [float(np.nanmin(values)), float(np.nanmax(values))]
