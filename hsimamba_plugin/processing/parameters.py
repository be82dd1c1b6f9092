"""Factories for the parameter definitions that several algorithms share.

In all of them, `name` is the parameter's public name and `title` is its label in the dialog.
"""

import os
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ..options import MaskOptions
from ..options.declarations import MAX_INT32, Options, OptionSpec, OptionType

CSV_FILTER = "CSV files (*.csv)"
_ANY_FILE_FILTER = "All files (*)"  # QGIS's default, *.*, rejects names without an extension
_MODEL_FILTER = "HSIMamba models (*.hsimamba)"


class RasterParameter(QgsProcessingParameterRasterLayer):
    """A raster parameter that accepts any existing file without opening it.

    QGIS would load the file as a layer. That scans a large cube for its contrast stretch, and
    rejects an ENVI header or a raw product before the algorithm can handle it.
    """

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        """Return whether `value` is an existing path, or else a valid raster layer."""
        return _is_existing_path(value) or super().checkValueIsAcceptable(value, context)


class RasterListParameter(QgsProcessingParameterMultipleLayers):
    """A parameter for several rasters, which accepts files as `RasterParameter` does."""

    def checkValueIsAcceptable(self, value: Any, context: Any = None) -> bool:
        """Return whether `value` holds only existing paths, or else valid raster layers."""
        are_paths = all(map(_is_existing_path, value if isinstance(value, list) else [value]))
        return are_paths or super().checkValueIsAcceptable(value, context)


def _is_existing_path(value: Any) -> bool:
    return isinstance(value, str) and os.path.exists(value)


def add_help(parameter: Any, text: str) -> Any:
    """Set `text` as the help of `parameter`, and return the parameter."""
    parameter.setHelp(text)
    return parameter


def mark_advanced(parameter: Any) -> Any:
    """List `parameter` under "Advanced Parameters" in the dialog, and return it."""
    parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
    return parameter


def create_integer_parameter(name: str, title: str, default: int | None, minimum: int) -> Any:
    """Return an optional integer parameter with a `default` and an inclusive `minimum`."""
    number_type = QgsProcessingParameterNumber.Type.Integer
    return QgsProcessingParameterNumber(
        name, title, number_type, default, optional=True, minValue=minimum, maxValue=MAX_INT32
    )


def create_file_parameter(
    name: str, title: str, file_filter: str = _ANY_FILE_FILTER, optional: bool = False
) -> Any:
    """Return a parameter, `optional` or not, for an existing file that matches `file_filter`."""
    return QgsProcessingParameterFile(name, title, optional=optional, fileFilter=file_filter)


def create_model_parameter(
    name: str = "MODEL", title: str = "Model", optional: bool = False
) -> Any:
    """Return a parameter, `optional` or not, for a .hsimamba file."""
    return create_file_parameter(name, title, f"{_MODEL_FILTER};;{_ANY_FILE_FILTER}", optional)


def create_image_parameter() -> Any:
    """Return INPUT as an image."""
    return add_help(
        RasterParameter("INPUT", "Image"),
        "A hyperspectral or multispectral raster in any format that GDAL reads.",
    )


def create_class_map_parameter() -> Any:
    """Return INPUT as a class map."""
    return add_help(RasterParameter("INPUT", "Class map"), "Any raster of class codes.")


def create_label_raster_parameter(name: str, title: str) -> Any:
    """Return a parameter for an optional raster of class codes."""
    return add_help(
        RasterParameter(name, title, optional=True),
        "Class codes, instead of a vector layer. 0 is unlabelled unless the raster declares"
        " another nodata value.",
    )


def create_layer_list_parameter(name: str, title: str) -> Any:
    """Return a parameter for any number of vector and raster layers."""
    layer_type = QgsProcessing.SourceType.TypeMapLayer
    return QgsProcessingParameterMultipleLayers(name, title, layer_type, optional=True)


def create_feature_parameter(name: str, title: str) -> Any:
    """Return a parameter for an optional vector layer of any geometry type."""
    layer_types = [QgsProcessing.SourceType.TypeVectorAnyGeometry]
    return QgsProcessingParameterFeatureSource(name, title, layer_types, optional=True)


def create_polygon_parameter(name: str, title: str) -> Any:
    """Return a parameter for an optional polygon layer."""
    layer_types = [QgsProcessing.SourceType.TypeVectorPolygon]
    return QgsProcessingParameterFeatureSource(name, title, layer_types, optional=True)


def create_field_parameter(name: str, title: str, layer_parameter: str) -> Any:
    """Return a parameter for an optional field of the layer in `layer_parameter`."""
    return QgsProcessingParameterField(
        name, title, parentLayerParameterName=layer_parameter, optional=True
    )


def create_class_field_parameter(layer_parameter: str) -> Any:
    """Return CLASS_FIELD, as a field of the layer in `layer_parameter`."""
    return add_help(
        create_field_parameter("CLASS_FIELD", "Class field", layer_parameter),
        "The integer or text field that holds each feature's class.",
    )


def create_mask_parameters() -> list[Any]:
    """Return the parameters for a mask raster, its options and a study area."""
    return [
        add_help(
            RasterParameter("MASK", "Mask or cloud layer", optional=True),
            "Excludes the pixels where this raster is 0 or nodata, or has the mask values.",
        ),
        *create_option_parameters(MaskOptions),
        add_help(
            create_polygon_parameter("MASK_POLYGONS", "Study area"),
            "Only the pixels in these polygons are used, and the map is cropped to them.",
        ),
    ]


def create_option_parameters(
    option_class: type[Options], exclude: type[Options] = Options
) -> list[Any]:
    """Return a parameter for each option of `option_class` that `exclude` does not also declare."""
    parameters = []
    for keyword, (default, spec) in option_class.get_declarations().items():
        if keyword in exclude.get_declarations():
            continue
        parameter = add_help(_create_option_parameter(keyword.upper(), default, spec), spec.help)
        parameters.append(mark_advanced(parameter) if spec.advanced else parameter)
    return parameters


def _create_option_parameter(name: str, default: Any, spec: OptionSpec) -> Any:
    match spec.kind:
        case OptionType.BOOLEAN:
            return QgsProcessingParameterBoolean(name, spec.title, default)
        case OptionType.CHOICE:
            labels = list(spec.choices.values())
            default_index = list(spec.choices).index(default)
            return QgsProcessingParameterEnum(name, spec.title, labels, defaultValue=default_index)
        case OptionType.INTEGER:
            return create_integer_parameter(name, spec.title, default, max(int(spec.minimum), 0))
        case OptionType.NUMBER:
            return QgsProcessingParameterNumber(
                name,
                spec.title,
                QgsProcessingParameterNumber.Type.Double,
                default,
                optional=True,
                minValue=spec.minimum,
                maxValue=spec.maximum,
            )
        case OptionType.TEXT:
            return QgsProcessingParameterString(name, spec.title, optional=True)
        case OptionType.MODEL:
            return create_model_parameter(name, spec.title, optional=True)
        case OptionType.FILE:
            return create_file_parameter(name, spec.title, optional=True)
        case OptionType.EXTENT:
            return QgsProcessingParameterExtent(name, spec.title, optional=True)


def create_optional_raster_output(name: str, title: str) -> Any:
    """Return a raster destination that is skipped by default."""
    return QgsProcessingParameterRasterDestination(
        name, title, optional=True, createByDefault=False
    )


def create_optional_file_output(
    name: str, title: str, file_filter: str, create_by_default: bool = False
) -> Any:
    """Return a destination for `file_filter`, which is skipped unless `create_by_default`."""
    return QgsProcessingParameterFileDestination(
        name, title, file_filter, optional=True, createByDefault=create_by_default
    )


def create_model_output(optional: bool) -> Any:
    """Return OUTPUT_MODEL, as an `optional` or a required destination."""
    return QgsProcessingParameterFileDestination(
        "OUTPUT_MODEL", "Model", _MODEL_FILTER, optional=optional
    )


def create_map_outputs() -> list[Any]:
    """Return the destinations of a class map and its companion rasters."""
    return [
        QgsProcessingParameterRasterDestination("OUTPUT", "Class map"),
        create_optional_raster_output("OUTPUT_CONFIDENCE", "Confidence"),
        add_help(
            create_optional_raster_output("OUTPUT_SCORE", "Score"),
            'Each pixel\'s similarity to the trained classes, from 0 to 1. "Other" is below 0.5 by '
            "default.",
        ),
        mark_advanced(create_optional_raster_output("OUTPUT_PROBABILITIES", "Class probabilities")),
    ]


def create_report_outputs() -> list[Any]:
    """Return the destinations of the report's files, and the outputs for its three scores."""
    return [
        create_optional_file_output(
            "OUTPUT_REPORT", "Accuracy report", "HTML files (*.html)", create_by_default=True
        ),
        mark_advanced(
            create_optional_file_output("OUTPUT_JSON", "Report data", "JSON files (*.json)")
        ),
        mark_advanced(create_optional_file_output("OUTPUT_MATRIX", "Confusion matrix", CSV_FILTER)),
        QgsProcessingOutputNumber("OVERALL_ACCURACY", "Overall accuracy"),
        QgsProcessingOutputNumber("AVERAGE_ACCURACY", "Average accuracy"),
        QgsProcessingOutputNumber("KAPPA", "Kappa"),
    ]


def create_point_output(title: str) -> Any:
    """Return OUTPUT as a point layer."""
    layer_type = QgsProcessing.SourceType.TypeVectorPoint
    return QgsProcessingParameterFeatureSink("OUTPUT", title, layer_type)
