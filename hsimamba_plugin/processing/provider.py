"""The Processing provider.

Every call of qgis_process loads it, so the algorithms import their workflows only when they run.
"""

from contextlib import suppress

from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..core.errors import UserError
from ..core.package import PACKAGE_DIRECTORY
from .algorithm import get_icon_path
from .algorithms.accuracy.assess import Assess
from .algorithms.accuracy.sample_points import SamplePoints
from .algorithms.classification.classify import Classify
from .algorithms.classification.export_spectra import ExportSpectra
from .algorithms.classification.finish import Finish
from .algorithms.classification.suggest import Suggest
from .algorithms.classification.train import Train
from .algorithms.classification.train_and_classify import TrainAndClassify
from .algorithms.getting_started.example import Example
from .algorithms.getting_started.import_product import ImportProduct
from .algorithms.getting_started.setup import Setup
from .algorithms.getting_started.stack import Stack
from .engine import start_engine

ALGORITHMS = (
    TrainAndClassify,
    Train,
    Classify,
    Finish,
    Suggest,
    Assess,
    SamplePoints,
    ImportProduct,
    Stack,
    ExportSpectra,
    Setup,
    Example,
)
_MODELS_DIRECTORY = PACKAGE_DIRECTORY / "models"


class Provider(QgsProcessingProvider):
    """The provider of the HSIMamba algorithms and of the bundled Processing models."""

    def id(self) -> str:
        """Return the prefix of the algorithms' ids."""
        return "hsimamba"

    def name(self) -> str:
        """Return the name in the Toolbox."""
        return "HSIMamba"

    def icon(self) -> QIcon:
        """Return the icon."""
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        """Return the path of the icon."""
        return get_icon_path("plugin")

    def supportedOutputRasterLayerExtensions(self) -> list[str]:
        """Return the extensions of raster outputs, for QGIS 3."""
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self) -> list[tuple[str, str]]:
        """Return the drivers and extensions of raster outputs, for QGIS 4."""
        return [("GTiff", extension) for extension in self.supportedOutputRasterLayerExtensions()]

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        """Return the extensions of vector outputs."""
        return ["gpkg", "shp", "geojson", "csv", "fgb", "sqlite", "kml"]

    def loadAlgorithms(self) -> None:
        """Add the algorithms, and on a refresh of the Toolbox also the Processing models."""
        for algorithm_class in ALGORITHMS:
            self.addAlgorithm(algorithm_class())
        is_registered = QgsApplication.processingRegistry().providerById(self.id()) is not None
        if is_registered:
            self.load_models()

    def preload_engine(self, command_line: list[str]) -> None:
        """Start the engine if qgis_process's `command_line` needs it, while QGIS still loads."""
        for algorithm_class in ALGORITHMS:
            is_requested = {"run", f"{self.id()}:{algorithm_class.NAME}"} <= set(command_line)
            if is_requested and algorithm_class.USES_ENGINE:
                with suppress(UserError):  # the algorithm reports it when it runs
                    start_engine(algorithm_class.TRAINS_MODEL)

    def load_models(self) -> None:
        """Add the bundled Processing models. Their steps resolve only after registration."""
        for path in sorted(_MODELS_DIRECTORY.glob("*.model3")):
            model = QgsProcessingModelAlgorithm()
            if model.fromFile(str(path)):
                self.addAlgorithm(model)
        self.algorithmsLoaded.emit()
