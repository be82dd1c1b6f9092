"""The algorithm hsimamba:classify."""

import json
from typing import Any

from qgis.core import (
    QgsProcessingOutputBoolean,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
)

from ....core.feedback import Feedback
from ....options import ClassifyOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments, build_map_results

MAP_HELP = (
    "The class map is a GeoTIFF on the image's grid, and opens with its class names and"
    " colours. The confidence raster shows where it is reliable."
)


class Classify(Algorithm):
    """Classifies an image with a trained model."""

    NAME = "classify"
    TITLE = "Classify with a model"
    GROUP = "Classification"
    USES_ENGINE = True
    HELP = (
        "Makes a class map of an image with a trained model.",
        "Bands are matched to the model's by wavelength. An image that does not cover them, or"
        " whose values are on another scale, is rejected. The image need not fit in memory.",
        "The image is corrected for differences in illumination, haze and calibration. The log"
        " reports the correction, and warns if the model does not fit the image even then.",
        MAP_HELP,
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        summary = parameters.create_optional_file_output(
            "OUTPUT_SUMMARY", "Summary table", parameters.CSV_FILTER
        )
        return [
            parameters.create_image_parameter(),
            parameters.create_model_parameter(),
            *parameters.create_mask_parameters(),
            *parameters.create_option_parameters(ClassifyOptions),
            *parameters.create_map_outputs(),
            parameters.add_help(
                summary, "Receives a row for this image. In a batch, use one file for all rows."
            ),
            # For Processing models: no native algorithm can read the class names from the map.
            QgsProcessingOutputString("CLASS_NAMES", "Class names by code, as JSON"),
            QgsProcessingOutputBoolean("FITS", "Whether the model fits the image"),
            QgsProcessingOutputNumber("EXPLAINED", "Fraction of pixels like the training scene's"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the image's source, the mask and the options."""
        self.image = arguments.get_image()
        self.mask = arguments.read_mask()
        self.options = arguments.get_options(ClassifyOptions)

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Classify the image and update the summary table."""
        from ....modelcard import read_card
        from ....workflows.batch.summary import Outcome, SummaryTable
        from ....workflows.classify.run import classify

        model = arguments.get_file("MODEL")
        maps = arguments.get_map_paths()
        summary_path = arguments.get_file_path("OUTPUT_SUMMARY")
        # Created first, so that an invalid path is rejected before the classification.
        summary_table = SummaryTable(summary_path) if summary_path else None
        fit = classify(
            self.image,
            model,
            maps,
            mask=self.mask,
            options=self.options,
            engine=self.engine,
            feedback=feedback,
        )
        results = build_map_results(maps)
        if summary_table:
            outcome = Outcome(self.image.path, "classified", maps, fit=fit)
            summary_table.update_rows([outcome], [maps.classes])
            results["OUTPUT_SUMMARY"] = summary_path
        card = read_card(model).replace_other_threshold(self.options.other_threshold)
        class_names = {info.code: info.name for info in card.legend}
        return results | {
            "FITS": fit.fits if fit else None,
            "EXPLAINED": fit.explained if fit else None,
            "CLASS_NAMES": json.dumps(class_names, ensure_ascii=False),
        }
