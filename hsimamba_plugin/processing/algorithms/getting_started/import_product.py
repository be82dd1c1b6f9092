"""The algorithm hsimamba:importproduct."""

from typing import Any

from qgis.core import QgsProcessingParameterRasterDestination

from ....core.feedback import Feedback
from ... import parameters
from ...algorithm import Algorithm, Results
from ...outputs import OutputArguments, omit_skipped_outputs


class ImportProduct(Algorithm):
    """Converts a sensor product to a GeoTIFF."""

    NAME = "importproduct"
    TITLE = "Import a sensor product"
    GROUP = "Getting started"
    HELP = (
        "Converts a product as it was delivered into a GeoTIFF that is ready to classify.",
        "Recognises EnMAP L2A, PRISMA L2D, EMIT L2A, DESIS L2A, NEON and Tanager ortho products.",
        "The result is georeferenced, and keeps wavelengths, band widths, bad bands, scale and"
        " nodata.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        return [
            parameters.create_file_parameter("INPUT", "Product file or archive"),
            QgsProcessingParameterRasterDestination("OUTPUT", "Imported image"),
            parameters.add_help(
                parameters.create_optional_raster_output("OUTPUT_MASK", "Cloud mask"),
                "From the product's quality flags: 0 for cloud, cirrus and shadow. Use it as the"
                " mask when you train or classify.",
            ),
        ]

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Write the image and, if requested, the cloud mask."""
        from ....workflows.import_product import import_product

        image_path = arguments.get_layer_path("OUTPUT")
        mask_path = arguments.get_layer_path("OUTPUT_MASK") or None
        import_product(arguments.get_file("INPUT"), image_path, mask_path, feedback=feedback)
        return omit_skipped_outputs(OUTPUT=image_path, OUTPUT_MASK=mask_path)
