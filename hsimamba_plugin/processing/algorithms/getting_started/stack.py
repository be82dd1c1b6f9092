"""The algorithm hsimamba:stack."""

from typing import Any, Self

from qgis.core import QgsProcessing, QgsProcessingParameterRasterDestination

from ....core.feedback import Feedback
from ....options import StackOptions
from ... import parameters
from ...algorithm import Algorithm, Results
from ...inputs import InputArguments
from ...outputs import OutputArguments


class _VrtDestination(QgsProcessingParameterRasterDestination):
    """A raster destination for a VRT, whereas the provider otherwise offers only GeoTIFF."""

    def clone(self) -> Self:
        return type(self)(self.name(), self.description())

    def defaultFileExtension(self) -> str:
        return "vrt"

    def createFileFilter(self) -> str:
        return "Virtual rasters (*.vrt)"

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        return ["vrt"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        return [("VRT", "vrt")]

    def isSupportedOutputValue(self, value: Any, context: Any) -> tuple[bool, str]:
        return True, ""  # the workflow rejects any other extension, and gives the reason


class Stack(Algorithm):
    """Stacks band files, dates and auxiliary bands in one virtual raster."""

    NAME = "stack"
    TITLE = "Stack bands and layers"
    GROUP = "Getting started"
    HELP = (
        "Joins band files, dates and layers such as a height model into one virtual raster.",
        "For Sentinel-2 or Landsat, add the downloaded archive, its metadata file or its band "
        "files. Band order, wavelengths, scale and offset come from the product.",
        "The stack covers the intersection of all inputs, on the grid of the finest spectral "
        "band. It copies no pixels, so do not move the inputs.",
    )

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        raster_type = QgsProcessing.SourceType.TypeRaster
        return [
            parameters.RasterListParameter("INPUTS", "Rasters or products", raster_type),
            *parameters.create_option_parameters(StackOptions),
            _VrtDestination("OUTPUT", "Stack"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read the rasters' sources and the options."""
        self.rasters = arguments.get_rasters("INPUTS")
        self.options = arguments.get_options(StackOptions)

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Write the virtual raster."""
        from ....workflows.stack import build_stack

        output = arguments.get_layer_path("OUTPUT")
        build_stack(self.rasters, output, self.options, feedback=feedback)
        return {"OUTPUT": output}
