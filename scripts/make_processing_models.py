"""Write the Processing models in models/. Use QGIS 3.22, whose files later versions can read."""

import os
from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsProcessing,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingModelComponent,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
)
from qgis.PyQt.QtCore import QPointF, QSizeF

from hsimamba_plugin import classFactory
from hsimamba_plugin.options import FinishOptions
from hsimamba_plugin.processing import parameters

OUTPUT_DIRECTORY = Path(__file__).resolve().parent.parent / "models"
INPUT_COLUMN, STEP_COLUMN, OUTPUT_COLUMN = range(3)  # of the model designer's canvas

from_input = QgsProcessingModelChildParameterSource.fromModelParameter
from_value = QgsProcessingModelChildParameterSource.fromStaticValue
from_step = QgsProcessingModelChildParameterSource.fromChildOutput

# The class name, escaped as by core.redaction.escape_csv_formula, as the output may be a CSV file.
CLASS_NAME_EXPRESSION = (
    """with_variable('name', map_get(from_json(@Classify_CLASS_NAMES), to_string("code")),\n"""
    "if(regexp_match(@name, '^-[0-9]+$'), @name,\n"
    r"""regexp_replace(@name, '(^|;)(?=[ "]*[-=+@])', '\\1\'')))"""
)


def set_position(component: QgsProcessingModelComponent, column: int, row: float) -> None:
    """Position `component` at a `column` and `row` of the model designer's canvas."""
    component.setPosition(QPointF(150 + 340 * column, 60 + 130 * row))
    component.setSize(QSizeF(230, 30))


class ModelBuilder:
    """Builds a Processing model with a `title` and `summary`, in the Toolbox group Recipes."""

    def __init__(self, title: str, summary: str) -> None:
        self._model = QgsProcessingModelAlgorithm(title, "Recipes", "recipes")
        self._model.setHelpContent({"ALG_DESC": summary, "SHORT_DESCRIPTION": summary})

    def add_input(self, definition: QgsProcessingParameterDefinition, row: float) -> None:
        """Append the parameter `definition` to the dialog, and draw it at `row`."""
        component = QgsProcessingModelParameter(definition.name())
        set_position(component, INPUT_COLUMN, row)
        self._model.addModelParameter(definition, component)
        names = [parameter.parameterName() for parameter in self._model.orderedParameters()]
        names.remove(definition.name())
        self._model.setParameterOrder([*names, definition.name()])

    def add_reference_inputs(self, layer_row: float, field_row: float) -> None:
        """Add the inputs REFERENCE and CLASS_FIELD, at `layer_row` and `field_row`."""
        geometry_types = [QgsProcessing.SourceType.TypeVectorAnyGeometry]
        layer = QgsProcessingParameterFeatureSource("REFERENCE", "Reference labels", geometry_types)
        self.add_input(layer, layer_row)
        field = QgsProcessingParameterField("CLASS_FIELD", "Class field", None, "REFERENCE")
        self.add_input(field, field_row)

    def add_step(
        self,
        algorithm_id: str,
        title: str,
        row: float,
        sources: dict[str, QgsProcessingModelChildParameterSource],
        outputs: Sequence[tuple[str, str]] = (),
    ) -> None:
        """Add a child algorithm, whose id in the model is its name without the provider.

        Args:
            algorithm_id: Such as "hsimamba:classify".
            title: Its label in the designer.
            row: Its position in the designer.
            sources: The source of each parameter that does not take its default, by name.
            outputs: Pairs of the algorithm's output name and the model's name for that output.
        """
        step = QgsProcessingModelChildAlgorithm(algorithm_id)
        step.setChildId(algorithm_id.partition(":")[2])
        step.setDescription(title)
        defaults = {  # QGIS 3.22 considers a step invalid without them
            definition.name(): from_value(definition.defaultValue())
            for definition in step.algorithm().parameterDefinitions()
            if definition.defaultValue() is not None and not definition.isDestination()
        }
        for name, source in (defaults | sources).items():
            step.addParameterSources(name, [source])
        model_outputs = {}
        for output_index, (child_name, model_name) in enumerate(outputs):
            model_output = QgsProcessingModelOutput(model_name, model_name)
            model_output.setChildId(step.childId())
            model_output.setChildOutputName(child_name)
            set_position(model_output, OUTPUT_COLUMN, row + 0.5 + 0.4 * output_index)
            model_outputs[model_name] = model_output
        step.setModelOutputs(model_outputs)
        set_position(step, STEP_COLUMN, row)
        self._model.addChildAlgorithm(step)

    def add_assess_step(self, map_step_id: str, row: float) -> None:
        """Add a step at `row` that assesses the output of `map_step_id` against the reference."""
        sources = {"INPUT": from_step(map_step_id, "OUTPUT")}
        sources |= get_input_sources("REFERENCE", "CLASS_FIELD")
        self.add_step("hsimamba:assess", "Assess", row, sources, [("OUTPUT_REPORT", "Report")])

    def save_model(self, stem: str) -> None:
        """Write the model to models/`stem`.model3."""
        self._model.updateDestinationParameters()
        self._model.toFile(str(OUTPUT_DIRECTORY / f"{stem}.model3"))


def get_input_sources(*names: str) -> dict[str, QgsProcessingModelChildParameterSource]:
    """Return sources that connect the parameters `names` to the model's inputs of the same name."""
    return {name: from_input(name) for name in names}


def write_import_model() -> None:
    """Write the model "Import, classify and assess"."""
    builder = ModelBuilder(
        "Import, classify and assess",
        "Converts a sensor's product, classifies it with a trained model, and scores the map"
        " against reference polygons or points.",
    )
    builder.add_input(parameters.create_file_parameter("PRODUCT", "Product file"), 0)
    builder.add_input(parameters.create_model_parameter(), 1)
    builder.add_reference_inputs(2, 2.6)
    builder.add_step("hsimamba:importproduct", "Import", 1, {"INPUT": from_input("PRODUCT")})
    sources = {"INPUT": from_step("importproduct", "OUTPUT"), "MODEL": from_input("MODEL")}
    builder.add_step("hsimamba:classify", "Classify", 2, sources, [("OUTPUT", "Map")])
    builder.add_assess_step("classify", 3.2)
    builder.save_model("import_classify_assess")


def write_sieve_model() -> None:
    """Write the model "Classify, sieve and polygonise"."""
    builder = ModelBuilder(
        "Classify, sieve and polygonise",
        "Classifies an image with a trained model, merges small patches into their neighbours, and"
        " turns the result into polygons with class codes and names.",
    )
    min_pixels = QgsProcessingParameterNumber(
        "MIN_PIXELS", "Smallest patch, in pixels", defaultValue=10, minValue=1
    )
    builder.add_input(QgsProcessingParameterRasterLayer("INPUT", "Image"), 0)
    builder.add_input(parameters.create_model_parameter(), 0.45)
    builder.add_input(min_pixels, 1.3)
    sources = get_input_sources("INPUT", "MODEL")
    builder.add_step("hsimamba:classify", "Classify", 1, sources, [("OUTPUT", "Map")])
    sources = {"INPUT": from_step("classify", "OUTPUT"), "THRESHOLD": from_input("MIN_PIXELS")}
    builder.add_step("gdal:sieve", "Sieve", 2, sources)
    sources = {
        "INPUT": from_step("sieve", "OUTPUT"),
        "BAND": from_value(1),
        "FIELD": from_value("code"),
    }
    builder.add_step("gdal:polygonize", "Polygonise", 3, sources)
    # A single invalid polygon would stop the field calculator.
    sources = {"INPUT": from_step("polygonize", "OUTPUT")}
    builder.add_step("native:fixgeometries", "Make valid", 4, sources)
    sources = {
        "INPUT": from_step("fixgeometries", "OUTPUT"),
        "FIELD_NAME": from_value("name"),
        "FIELD_TYPE": from_value(2),  # text
        "FORMULA": from_value(CLASS_NAME_EXPRESSION),
    }
    outputs = [("OUTPUT", "Polygons")]
    builder.add_step("native:fieldcalculator", "Name the classes", 5, sources, outputs)
    builder.save_model("classify_sieve_polygonise")


def write_finish_model() -> None:
    """Write the model "Classify, finish and assess"."""
    builder = ModelBuilder(
        "Classify, finish and assess",
        "Classifies an image with a trained model, merges classes and clears specks, writes "
        "polygons and hectares, and scores the finished map against reference polygons or points.",
    )
    builder.add_input(QgsProcessingParameterRasterLayer("INPUT", "Image"), 0)
    builder.add_input(parameters.create_model_parameter(), 0.45)
    finish_parameters = [
        *parameters.create_option_parameters(FinishOptions),
        parameters.create_polygon_parameter("ZONES", "Zones"),
    ]
    for parameter_index, definition in enumerate(finish_parameters):
        builder.add_input(definition, 1.1 + 0.45 * parameter_index)
    builder.add_reference_inputs(3.6, 4.1)
    builder.add_step("hsimamba:classify", "Classify", 1, get_input_sources("INPUT", "MODEL"))
    sources = {"INPUT": from_step("classify", "OUTPUT")}
    sources |= get_input_sources(*(definition.name() for definition in finish_parameters))
    outputs = [("OUTPUT", "Map"), ("OUTPUT_POLYGONS", "Polygons"), ("OUTPUT_AREAS", "Areas")]
    builder.add_step("hsimamba:finish", "Finish", 2, sources, outputs)
    builder.add_assess_step("finish", 3.8)
    builder.save_model("classify_finish_assess")


def main() -> None:
    """Start a headless QGIS with the plugin, and write all three models."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    app = QgsApplication([], True)
    app.initQgis()
    from processing.core.Processing import Processing

    Processing.initialize()
    plugin = classFactory(None)
    plugin.initProcessing()
    write_import_model()
    write_sieve_model()
    write_finish_model()
    plugin.unload()


if __name__ == "__main__":
    main()
