"""The algorithm hsimamba:trainandclassify."""

from typing import Any

from ....core.feedback import Feedback
from ....options import MapOptions, TrainOptions
from ... import parameters
from ...algorithm import Results
from ...inputs import InputArguments
from ...outputs import OutputArguments, build_map_results
from .classify import MAP_HELP
from .train import ACCURACY_HELP, LABELS_HELP, Train, create_training_parameters


class TrainAndClassify(Train):
    """Trains a model, reports its accuracy and classifies the first image."""

    NAME = "trainandclassify"
    TITLE = "Train and classify"
    HELP = (
        "Makes a class map and an accuracy report from an image and training polygons.",
        "Choose an image, a training layer and its class field; nothing else is needed.",
        LABELS_HELP,
        ACCURACY_HELP,
        MAP_HELP,
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            *create_training_parameters(),
            *parameters.create_option_parameters(MapOptions, exclude=TrainOptions),
            *parameters.create_map_outputs(),
            parameters.create_model_output(optional=True),
            *parameters.create_report_outputs(),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the training inputs and the map options."""
        super().read_inputs(arguments)
        self.map_options = arguments.get_options(MapOptions)

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Train the model, and write the maps and the report."""
        maps = arguments.get_map_paths()
        training_results = self._train_model(arguments, feedback, maps, self.map_options)
        return build_map_results(maps) | training_results
