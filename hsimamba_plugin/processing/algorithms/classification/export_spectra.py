"""The algorithm hsimamba:exportspectra."""

from typing import Any

from qgis.core import QgsProcessingOutputNumber, QgsProcessingParameterFileDestination

from ....core.feedback import Feedback
from ....options import ExportOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments

_LIBRARY_FILTER = "ENVI spectral libraries (*.sli);;EnMAP-Box libraries (*.gpkg);;Tables (*.csv)"


class ExportSpectra(Algorithm):
    """Exports the spectra of labelled features to a spectral library."""

    NAME = "exportspectra"
    TITLE = "Export spectra to a library"
    GROUP = "Classification"
    HELP = (
        "Writes the mean spectrum of each polygon or point, with its class, to a spectral library.",
        "The library opens in ENVI and EnMAP-Box, and can train a model for another image.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            parameters.create_image_parameter(),
            parameters.create_feature_parameter("TRAINING", "Polygons or points"),
            parameters.create_class_field_parameter("TRAINING"),
            parameters.mark_advanced(
                parameters.create_label_raster_parameter("TRAINING_RASTER", "Label raster")
            ),
            *parameters.create_option_parameters(ExportOptions),
            QgsProcessingParameterFileDestination("OUTPUT", "Spectral library", _LIBRARY_FILTER),
            QgsProcessingOutputNumber("SPECTRA", "Number of spectra"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the image's source, the labels and the options."""
        self.image = arguments.get_image()
        self.labels = arguments.read_labels("TRAINING", arguments.get_text("CLASS_FIELD"))
        self.options = arguments.get_options(ExportOptions)

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Write the spectral library."""
        from ....workflows.export_spectra import export_spectra

        output = arguments.get_file_path("OUTPUT")
        spectrum_count = export_spectra(
            self.image, self.labels, output, self.options, feedback=feedback
        )
        return {"OUTPUT": output, "SPECTRA": spectrum_count}
