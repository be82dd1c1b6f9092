"""The base class of all algorithms: metadata, error handling and the styling of outputs."""

import logging
import os
from typing import Any, Self

from qgis.core import (
    QgsDataProvider,
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingUtils,
)
from qgis.PyQt.QtCore import QThread
from qgis.PyQt.QtGui import QIcon

from ..core.errors import Cancelled, UserError
from ..core.feedback import Feedback
from ..core.package import PACKAGE_DIRECTORY
from .engine import start_or_set_up_engine
from .inputs import InputArguments
from .outputs import OutputArguments
from .progress import ERROR_HINTS, open_feedback

log = logging.getLogger(__name__)

Results = dict[str, Any]


def get_icon_path(name: str) -> str:
    """Return the path of the plugin's SVG icon with the given `name`."""
    return str(PACKAGE_DIRECTORY / "resources" / "icons" / f"{name}.svg")


class Algorithm(QgsProcessingAlgorithm):
    """An algorithm that declares its parameters, reads its input layers and calls a workflow.

    Attributes:
        NAME: The public id, without the provider's prefix. It also names the icon.
        TITLE: The name in the Toolbox.
        GROUP: The Toolbox group.
        HELP: The paragraphs of the help text. The first is the short description.
        USES_ENGINE: Whether to start the engine, as `self.engine`, before reading the inputs.
        TRAINS_MODEL: Whether the engine should preload its training modules.
    """

    NAME: str
    TITLE: str
    GROUP: str
    HELP: tuple[str, ...]
    USES_ENGINE = False
    TRAINS_MODEL = False

    def declare_parameters(self) -> list[Any]:
        """Return the definitions of the parameters, and of the outputs that are not parameters."""
        raise NotImplementedError

    def read_inputs(self, arguments: InputArguments) -> None:
        """Copy what the workflow needs from the layers in `arguments`, on their own thread."""

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Call the workflow, possibly on a background thread, and return the outputs by name.

        Args:
            arguments: The run's arguments. QGIS loads only the outputs whose paths are read here.
            feedback: Receives the log and the progress.
        """
        raise NotImplementedError

    def name(self) -> str:
        """Return the algorithm's id."""
        return self.NAME

    def displayName(self) -> str:
        """Return the name in the Toolbox."""
        return self.TITLE

    def group(self) -> str:
        """Return the name of the Toolbox group."""
        return self.GROUP

    def groupId(self) -> str:
        """Return the id of the Toolbox group."""
        return self.GROUP.lower().replace(" ", "")

    def tags(self) -> list[str]:
        """Return the search keywords."""
        return ["hyperspectral", "classification", "hsimamba"]

    def shortDescription(self) -> str:
        """Return the tooltip."""
        return self.HELP[0]

    def shortHelpString(self) -> str:
        """Return the help text."""
        return "\n".join(self.HELP)

    def icon(self) -> QIcon:
        """Return the icon."""
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        """Return the path of the icon."""
        return get_icon_path(self.NAME)

    def createInstance(self) -> Self:
        """Return a new instance for one run."""
        return type(self)()

    def initAlgorithm(self, config: Any = None) -> None:
        """Register the parameters and the outputs."""
        for definition in self.declare_parameters():
            if hasattr(definition, "isDestination"):
                self.addParameter(definition)
            else:
                self.addOutput(definition)

    def prepareAlgorithm(self, parameters: dict, context: Any, feedback: Any) -> bool:
        """Start the engine and read the input layers."""
        # `processing.run` reports an error from this method only as "There were errors".
        self._deferred_error: UserError | None = None
        try:
            if self.USES_ENGINE:
                self.engine = start_or_set_up_engine(self.TRAINS_MODEL)
            self.read_inputs(InputArguments(self, parameters, context))
        except UserError as error:
            self._deferred_error = error
        return True

    def processAlgorithm(self, parameters: dict, context: Any, feedback: Any) -> Results:
        """Run the workflow, and translate a `UserError` to a `QgsProcessingException`."""
        self.results: Results = {}
        arguments = OutputArguments(self, parameters, context)
        initial_layers_to_load = context.layersToLoadOnCompletion()
        try:
            if self._deferred_error:
                raise self._deferred_error
            with open_feedback(feedback, arguments.format_option) as workflow_feedback:
                self.results = self.run_workflow(arguments, workflow_feedback)
        except (Cancelled, UserError) as error:
            log.debug("%s ended early", self.NAME, exc_info=True)
            # Otherwise QGIS loads an earlier file at the output's path, or reports it as missing.
            context.setLayersToLoadOnCompletion(initial_layers_to_load)
            if isinstance(error, UserError):
                message = error.format_message(ERROR_HINTS, arguments.format_option)
                raise QgsProcessingException(message) from None
        return self.results

    def postProcessAlgorithm(self, context: Any, feedback: Any) -> Results:
        """Refresh and style the output layers that QGIS is about to load."""
        for source in context.layersToLoadOnCompletion():
            if source not in self.results.values():
                continue
            path = source.partition("|")[0]
            if "|layername=" in source and context.project():
                _reload_project_layers(context.project(), path)
            if os.path.isfile(path):
                _reopen_with_style(source, context)
        return self.results


def _reload_project_layers(project: Any, path: str) -> None:
    """Reload a GeoPackage's layers, because older QGIS caches the layer list of an open one."""
    for layer in project.mapLayers().values():
        if layer.source().partition("|")[0] == path:
            layer.reload()


def _reopen_with_style(source: str, context: Any) -> None:
    """Reopen an output: Processing ignores its .qml, and may still show the replaced file."""
    layer = QgsProcessingUtils.mapLayerFromString(source, context)
    if layer is not None and layer.thread() == QThread.currentThread():
        layer.reload()
        options = QgsDataProvider.ProviderOptions()
        load_default_style = True
        layer.setDataSource(source, layer.name(), layer.providerType(), options, load_default_style)
        layer.triggerRepaint()
