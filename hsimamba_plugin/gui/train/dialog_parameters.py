"""The initial parameters of the Processing dialogs that the dock opens, and their results."""

from pathlib import Path
from typing import Any

from qgis.core import QgsProject

from ...legend.classes import normalize_class_name
from ...processing.qgis_layers import get_layer_path, get_raster_categories
from ..layer_tree import set_layer_visible
from ..output_paths import find_sibling_paths, get_layer_stem
from ..project_keys import DockOption, ProjectKey
from ..rois.editor import RoiEditor
from ..state import DockState

_OUTPUT_SUFFIXES = {
    "OUTPUT": ".tif",
    "OUTPUT_CONFIDENCE": "_confidence.tif",
    "OUTPUT_MODEL": ".hsimamba",
    "OUTPUT_REPORT": "_report.html",
    "OUTPUT_SCORE": "_score.tif",
}


def build_input_parameters(state: DockState, editor: RoiEditor) -> dict[str, Any]:
    """Return the parameters that select the image of `state` and the ROIs of `editor`."""
    return {"INPUT": state.image_layer, "TRAINING": editor.layer, "CLASS_FIELD": editor.class_field}


def build_classify_parameters(state: DockState, editor: RoiEditor) -> dict[str, Any]:
    """Return the parameters of the algorithm "Train and classify".

    Args:
        state: Provides the image and the options.
        editor: Provides the ROIs. The outputs get unused names in the directory of their file.
    """
    parameters = build_input_parameters(state, editor)
    stem = f"{get_layer_stem(state.image_layer)}_map"
    output_paths = find_sibling_paths(editor.layer, stem, list(_OUTPUT_SUFFIXES.values()))
    parameters.update(zip(_OUTPUT_SUFFIXES, output_paths, strict=True))
    parameters["DETAIL"] = state.options[DockOption.DETAIL]
    parameters["EXCLUDE_BANDS"] = state.excluded_bands
    if state.has_other_class:
        parameters["OTHER_CLASS"] = True
        parameters["OTHER_THRESHOLD"] = state.other_threshold
    else:
        del parameters["OUTPUT_SCORE"]
    legend_path = state.read_project_entry(ProjectKey.LEGEND_PATH) or _find_previous_legend(state)
    if legend_path:
        parameters["LEGEND"] = legend_path
    return parameters


def show_classification_result(state: DockState, results: dict[str, Any]) -> None:
    """Select the new map on the Finish and Validate pages, and hide the layers that cover it.

    Args:
        state: The dock's state.
        results: The outputs of "Train and classify", which Processing has already loaded.
    """
    layers = QgsProject.instance().mapLayers().values()
    layers_by_path = {Path(get_layer_path(layer)): layer for layer in layers}

    def find_output_layer(name: str) -> Any:
        return layers_by_path.get(Path(results[name])) if name in results else None

    state.set_option(DockOption.LIVE_PREVIEW, False)
    set_layer_visible(find_output_layer("OUTPUT_CONFIDENCE"), False)
    set_layer_visible(find_output_layer("OUTPUT_SCORE"), False)
    map_layer = find_output_layer("OUTPUT")
    if not map_layer:
        return
    for key in (ProjectKey.CLASS_MAP_LAYER, ProjectKey.VALIDATION_MAP_LAYER):
        previous_layer = state.get_layer(key)
        if previous_layer is not map_layer:
            set_layer_visible(previous_layer, False)
        state.write_project_entry(key, map_layer.id())


def _find_previous_legend(state: DockState) -> str:
    """Return the previous map's path if a class would otherwise get another code, or else "".

    Without a legend, training numbers the classes of a text field in alphabetical order.
    """
    map_layer = state.get_layer(ProjectKey.CLASS_MAP_LAYER)
    labelled_classes = [entry for entry in state.classes if entry.feature_ids]
    if not map_layer or any(isinstance(entry.key, int) for entry in labelled_classes):
        return ""
    previous_codes = {
        normalize_class_name(category.label): category.value
        for category in get_raster_categories(map_layer)
    }
    labelled_classes.sort(key=lambda entry: str(entry.key))
    for code, entry in enumerate(labelled_classes, start=1):
        if previous_codes.get(normalize_class_name(entry.name), code) != code:
            return get_layer_path(map_layer)
    return ""
