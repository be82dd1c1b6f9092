"""The algorithm hsimamba:example."""

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputVectorLayer,
    QgsProcessingParameterFolderDestination,
    QgsRasterLayer,
    QgsVectorLayer,
)

from ....core.feedback import Feedback
from ...algorithm import Algorithm, Results
from ...engine import get_plugin_data_directory
from ...outputs import OutputArguments
from ...parameters import add_help

# QGIS before 3.32 stacks loaded layers in the order of their names, so the image's sorts first.
_LAYER_NAMES = {
    "IMAGE": "Indian Pines",
    "TRAINING": "Training polygons",
    "VALIDATION": "Validation polygons",
}


class Example(Algorithm):
    """Copies the example scene and its labels, and loads them into the project."""

    NAME = "example"
    TITLE = "Load the example"
    GROUP = "Getting started"
    HELP = (
        "Loads the Indian Pines scene (AVIRIS, 200 bands) with training and validation polygons.",
        'Next, run "Train and classify" on it with the class field "code".',
        "The files are copied, so you can edit them; an existing copy is kept.",
        "Data: Baumgardner, Biehl and Landgrebe (2015), doi:10.4231/R7RX991C, CC BY 3.0. The"
        " scene's position on the map is nominal.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        directory = QgsProcessingParameterFolderDestination(
            "FOLDER", "Folder", optional=True, createByDefault=False
        )
        return [
            add_help(directory, "Where to copy the files. If skipped, a folder in your profile."),
            QgsProcessingOutputRasterLayer("IMAGE", _LAYER_NAMES["IMAGE"]),
            QgsProcessingOutputVectorLayer("TRAINING", _LAYER_NAMES["TRAINING"]),
            QgsProcessingOutputVectorLayer("VALIDATION", _LAYER_NAMES["VALIDATION"]),
        ]

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Copy the example's files."""
        from ....workflows.example import copy_example

        default_directory = get_plugin_data_directory() / "example"
        directory = arguments.get_file_path("FOLDER") or str(default_directory)
        image_path, labels_path = copy_example(Path(directory))
        return {
            "FOLDER": directory,
            "IMAGE": image_path,
            "TRAINING": f"{labels_path}|layername=training",
            "VALIDATION": f"{labels_path}|layername=validation",
        }

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> Results:
        """Open the layers here, because Processing would open them without their saved styles."""
        if context.project() is None:
            return self.results
        for sort_key, (output_name, layer_name) in enumerate(_LAYER_NAMES.items()):
            layer_class = QgsRasterLayer if output_name == "IMAGE" else QgsVectorLayer
            layer = layer_class(self.results[output_name], layer_name)
            context.temporaryLayerStore().addMapLayer(layer)
            details = QgsProcessingContext.LayerDetails(layer_name, context.project(), output_name)
            details.forceName = True
            details.layerSortKey = sort_key
            context.addLayerToLoadOnCompletion(layer.id(), details)
        return self.results
