"""The algorithm hsimamba:train."""

from typing import Any

from qgis.core import QgsProcessing, QgsProcessingParameterString

from ....core.feedback import Feedback
from ....core.sources import Labels, LibraryFile
from ....options import MapOptions, MapPaths, TrainOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments, build_report_results
from ...parameters import add_help

LABELS_HELP = (
    "Give each class a few polygons or points, spread over the scene, in any CRS. Class names and"
    " colours come from the layer's categorized style, if it has one. A single class is mapped"
    ' against "Other".'
)
ACCURACY_HELP = (
    "Accuracy is measured on the validation layer or, without one, estimated by spatial"
    " cross-validation on the training labels. The model is always trained on all training labels."
)


def create_training_parameters() -> list[Any]:
    """Return the input parameters of both algorithms that train a model."""
    raster_type = QgsProcessing.SourceType.TypeRaster
    advanced_parameters = [
        parameters.create_label_raster_parameter("TRAINING_RASTER", "Training raster"),
        parameters.create_label_raster_parameter("VALIDATION_RASTER", "Validation raster"),
        add_help(
            parameters.create_field_parameter("NAME_FIELD", "Class name field", "TRAINING"),
            "Names for integer classes.",
        ),
        add_help(
            parameters.RasterListParameter(
                "EXTRA_INPUTS", "Further images", raster_type, optional=True
            ),
            "Other tiles, flight lines or dates to train on. They are not classified here.",
        ),
        add_help(
            parameters.create_layer_list_parameter(
                "EXTRA_TRAINING", "Labels of the further images"
            ),
            "One layer per image, in order. If not set, the training labels apply to all images.",
        ),
    ]
    return [
        parameters.create_image_parameter(),
        parameters.create_feature_parameter("TRAINING", "Training polygons or points"),
        parameters.create_class_field_parameter("TRAINING"),
        add_help(
            parameters.create_feature_parameter("VALIDATION", "Validation polygons or points"),
            "Independent labels, used only to measure accuracy.",
        ),
        add_help(
            parameters.create_field_parameter(
                "VALIDATION_FIELD", "Validation class field", "VALIDATION"
            ),
            "If not set, the field with the name of the class field.",
        ),
        add_help(
            parameters.create_file_parameter("TRAINING_LIBRARY", "Spectral library", optional=True),
            "Labelled spectra, with or without a training layer: an ENVI .sli, an EnMAP-Box "
            "GeoPackage, or a table with wavelengths.",
        ),
        add_help(
            QgsProcessingParameterString(
                "LIBRARY_FIELD", "Class field of the library", optional=True
            ),
            "If not set, the field with the name of the class field, or the only one.",
        ),
        *parameters.create_mask_parameters(),
        *map(parameters.mark_advanced, advanced_parameters),
        *parameters.create_option_parameters(TrainOptions),
    ]


class Train(Algorithm):
    """Trains a model and reports its accuracy."""

    NAME = "train"
    TITLE = "Train a model"
    GROUP = "Classification"
    USES_ENGINE = True
    TRAINS_MODEL = True
    HELP: tuple[str, ...] = (
        "Trains a model on labelled parts of an image and reports its accuracy.",
        LABELS_HELP,
        ACCURACY_HELP,
        'Apply the model to this or other scenes with "Classify with a model".',
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            *create_training_parameters(),
            parameters.create_model_output(optional=False),
            *parameters.create_report_outputs(),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read all inputs but the first image's training features, which may be numerous."""
        field = arguments.get_text("CLASS_FIELD")
        name_field = arguments.get_text("NAME_FIELD")
        self.images = [arguments.get_image(), *arguments.get_rasters("EXTRA_INPUTS")]
        self.library = None
        if library_path := arguments.get_file("TRAINING_LIBRARY"):
            self.library = LibraryFile(library_path, arguments.get_text("LIBRARY_FIELD"), field)
        self._read_first_labels = None
        if arguments.has_labels("TRAINING") or not self.library:
            self._read_first_labels = arguments.create_label_reader("TRAINING", field, name_field)
        self._extra_labels = arguments.read_label_list("EXTRA_TRAINING", field, name_field)
        self.validation = _read_validation(arguments, field, name_field)
        self.mask = arguments.read_mask()
        self.options = arguments.get_options(TrainOptions)

    def read_training_labels(self) -> list[Labels]:
        """Return the training labels of each image. This may run on any thread."""
        first_labels = [self._read_first_labels()] if self._read_first_labels else []
        return [*first_labels, *self._extra_labels]

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Train the model and write the report."""
        return self._train_model(arguments, feedback)

    def _train_model(
        self,
        arguments: OutputArguments,
        feedback: Feedback,
        maps: MapPaths | None = None,
        map_options: MapOptions = MapOptions(),
    ) -> Results:
        from ....workflows.train.run import train

        model = arguments.get_file_path("OUTPUT_MODEL", required=True)
        report = arguments.get_report_paths()
        scores = train(
            self.images,
            self.read_training_labels(),
            model,
            report,
            validation=self.validation,
            mask=self.mask,
            library=self.library,
            options=self.options,
            maps=maps,
            map_options=map_options,
            engine=self.engine,
            feedback=feedback,
        )
        return {"OUTPUT_MODEL": model, **build_report_results(report, scores)}


def _read_validation(arguments: InputArguments, field: str, name_field: str) -> Labels | None:
    """Read the validation labels, using the training labels' fields by default."""
    if not arguments.has_labels("VALIDATION"):
        return None
    if arguments.has_value("VALIDATION") and name_field not in arguments.list_fields("VALIDATION"):
        name_field = ""
    field = arguments.get_text("VALIDATION_FIELD") or field
    return arguments.create_label_reader("VALIDATION", field, name_field, "validation_field")()
