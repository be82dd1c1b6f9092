"""The algorithm hsimamba:suggest."""

from typing import Any

from ....core.feedback import Feedback
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments


class Suggest(Algorithm):
    """Suggests the locations at which further labels would improve a model most."""

    NAME = "suggest"
    TITLE = "Suggest where to label next"
    GROUP = "Classification"
    USES_ENGINE = True
    HELP = (
        "Ranks the locations where new training polygons would improve a model most.",
        "The points lie where the map is likely to be wrong, differ from each other, and avoid"
        " the existing training layer. Label the first ones and train again.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            parameters.create_image_parameter(),
            parameters.create_model_parameter(),
            parameters.create_feature_parameter("TRAINING", "Existing training polygons or points"),
            *parameters.create_mask_parameters(),
            parameters.create_integer_parameter("COUNT", "Number of points", 32, minimum=1),
            parameters.create_point_output("Suggested points"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the image's source, the mask and the existing labels."""
        self.image = arguments.get_image()
        self.mask = arguments.read_mask()
        self.training = arguments.read_features("TRAINING", None)

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Rank the locations and write them as points."""
        from ....workflows.labelling.suggest import suggest_label_points

        points = suggest_label_points(
            self.image,
            arguments.get_file("MODEL"),
            training=self.training,
            mask=self.mask,
            count=arguments.get_integer("COUNT"),
            engine=self.engine,
            feedback=feedback,
        )
        input_paths = [self.image.path]
        if self.training:
            input_paths.append(self.training.file)
        return {"OUTPUT": arguments.save_points(points, "suggestions", input_paths)}
