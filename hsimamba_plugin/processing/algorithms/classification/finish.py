"""The algorithm hsimamba:finish."""

from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterDestination,
)

from ....core.feedback import Feedback
from ....core.sources import infer_name_field
from ....options import FinishOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments, omit_skipped_outputs


class Finish(Algorithm):
    """Post-processes a class map, and exports its polygons and class areas."""

    NAME = "finish"
    TITLE = "Finish a class map"
    GROUP = "Classification"
    HELP = (
        "Corrects a class map, merges its classes and removes small regions, in that order.",
        "It writes the map with its names and colours. Optionally it also writes polygons with"
        " their hectares, and a table of hectares before and after, by zone if zones are given.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        polygon_type = QgsProcessing.SourceType.TypeVectorPolygon
        return [
            parameters.create_class_map_parameter(),
            parameters.add_help(
                parameters.create_polygon_parameter("CORRECTIONS", "Corrections"),
                "Polygons with the correct class, as its name or its code. Where they overlap, the"
                " later one applies.",
            ),
            parameters.create_class_field_parameter("CORRECTIONS"),
            *parameters.create_option_parameters(FinishOptions),
            parameters.create_polygon_parameter("ZONES", "Zones of the area table"),
            parameters.add_help(
                parameters.create_field_parameter("ZONE_FIELD", "Zone field", "ZONES"),
                "Names the zones. If not set, a field such as 'name', or else each feature's id.",
            ),
            QgsProcessingParameterRasterDestination("OUTPUT", "Finished map"),
            QgsProcessingParameterFeatureSink(
                "OUTPUT_POLYGONS", "Polygons", polygon_type, optional=True, createByDefault=False
            ),
            parameters.create_optional_file_output(
                "OUTPUT_AREAS", "Area table", parameters.CSV_FILTER
            ),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the map's source, the options, the corrections and the zones."""
        self.class_map = arguments.get_class_raster("INPUT")
        self.options = arguments.get_options(FinishOptions)
        self.corrections = arguments.read_features("CORRECTIONS", arguments.get_text("CLASS_FIELD"))
        self.zones = None
        if arguments.has_value("ZONES"):
            zone_field = arguments.get_text("ZONE_FIELD") or infer_name_field(
                arguments.list_fields("ZONES")
            )
            self.zones = arguments.read_features("ZONES", zone_field, field_option="zone_field")

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Post-process the map and write the requested outputs."""
        from ....workflows.postprocess.run import postprocess_map

        finished = postprocess_map(
            self.class_map.raster,
            arguments.get_layer_path("OUTPUT"),
            self.options,
            corrections=self.corrections,
            zones=self.zones,
            polygons=arguments.get_vector_destination("OUTPUT_POLYGONS"),
            areas=arguments.get_file_path("OUTPUT_AREAS", required=bool(self.zones)) or None,
            categories=self.class_map.categories,
            feedback=feedback,
        )
        if finished.polygons:
            arguments.redirect_layer_to_load("OUTPUT_POLYGONS", finished.polygons)
        return omit_skipped_outputs(
            OUTPUT=finished.classes, OUTPUT_AREAS=finished.areas, OUTPUT_POLYGONS=finished.polygons
        )
