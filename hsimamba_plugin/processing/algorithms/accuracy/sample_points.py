"""The algorithm hsimamba:samplepoints."""

from typing import Any

from ....core.feedback import Feedback
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments


class SamplePoints(Algorithm):
    """Draws a stratified random sample of a class map's pixels."""

    NAME = "samplepoints"
    TITLE = "Sample points for validation"
    GROUP = "Accuracy"
    HELP = (
        "Draws random points in every class of a map, for you to label.",
        'Enter the true class of each point, then give the layer to "Assess a class map" as'
        " the reference. Keep the stratum fields: the area estimates need them.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            parameters.create_class_map_parameter(),
            parameters.create_integer_parameter("COUNT", "Number of points", None, minimum=1),
            parameters.create_point_output("Sample points"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the map's source and categories."""
        self.class_map = arguments.get_class_raster("INPUT")

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Draw the sample and write its points."""
        from ....workflows.assess.sample_points import sample_points

        raster = self.class_map.raster
        points = sample_points(
            raster,
            arguments.get_integer("COUNT"),
            categories=self.class_map.categories,
            feedback=feedback,
        )
        return {"OUTPUT": arguments.save_points(points, "sample points", [raster.path])}
