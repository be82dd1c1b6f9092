"""The algorithm hsimamba:assess."""

from typing import Any

from ....core.feedback import Feedback
from ....options import AssessOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments, build_report_results


class Assess(Algorithm):
    """Assesses a class map against reference labels."""

    NAME = "assess"
    TITLE = "Assess a class map"
    GROUP = "Accuracy"
    HELP = (
        "Assesses any class raster against reference polygons, points or a raster.",
        "Classes are paired by name where both sides have names, and by code otherwise. The log"
        " shows the pairing. Where the legends differ, specify the pairs.",
        'With labelled points from "Sample points for validation", the report also gives'
        " area-adjusted accuracy and class areas, with 95 % confidence intervals.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            parameters.create_class_map_parameter(),
            parameters.create_feature_parameter("REFERENCE", "Reference polygons or points"),
            parameters.create_class_field_parameter("REFERENCE"),
            parameters.create_label_raster_parameter("REFERENCE_RASTER", "Reference raster"),
            *parameters.create_option_parameters(AssessOptions),
            *parameters.create_report_outputs(),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the map, the options and the reference labels."""
        self.class_map = arguments.get_class_raster("INPUT")
        self.options = arguments.get_options(AssessOptions)
        self.reference = arguments.read_labels("REFERENCE", arguments.get_text("CLASS_FIELD"))

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Assess the map and write the report."""
        from ....workflows.assess.run import assess

        report = arguments.get_report_paths()
        scores = assess(
            self.class_map.raster,
            self.reference,
            report,
            self.options,
            categories=self.class_map.categories,
            feedback=feedback,
        )
        return build_report_results(report, scores)
