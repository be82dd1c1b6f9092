"""The temporary raster layer that displays the preview."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qgis.core import (
    QgsColorRampShader,
    QgsDataProvider,
    QgsProject,
    QgsRasterLayer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
)
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal
from qgis.PyQt.QtGui import QColor

from ..layer_tree import add_layer_above

_DEFAULT_OPACITY = 0.8
_VIRIDIS_STOPS = {0.0: "#440154", 0.25: "#3b528b", 0.5: "#21918c", 0.75: "#5ec962", 1.0: "#fde725"}
# The XML tags by which a project file refers to a layer, and the attribute that holds the layer's
# id. None means that the id is the element's text.
_LAYER_REFERENCE_TAGS = {
    "layer-tree-layer": "id",
    "item": None,
    "layer": "id",
    "legendlayerfile": "layerid",
}


class PreviewLayer(QObject):
    """Manages a layer that is never saved with the project, and never marks it as modified.

    Args:
        parent: The Qt owner.
        iface: QGIS's interface.

    Attributes:
        layer: The raster layer, or None while no preview is shown.
        removed_externally: Signal that the user removed the layer, or closed the project.
        project_saved: Signal that the layer was removed for saving, and can be shown again.
    """

    removed_externally = pyqtSignal()
    project_saved = pyqtSignal()

    def __init__(self, parent: QObject, iface: Any) -> None:
        super().__init__(parent)
        self._iface = iface
        self._project = QgsProject.instance()
        self.layer: Any = None
        # The user's display settings carry over from one preview to the next.
        self._opacity = _DEFAULT_OPACITY
        self._is_checked = True
        self._saved_timer = QTimer(self, singleShot=True, interval=0, timeout=self.project_saved)
        self._project.writeProject.connect(self._exclude_from_project_file)
        self._project.layerWillBeRemoved[str].connect(self._release_layer)

    def close(self) -> None:
        """Remove the layer, and disconnect from the project."""
        self.remove_layer()
        self._saved_timer.stop()
        self._project.writeProject.disconnect(self._exclude_from_project_file)
        self._project.layerWillBeRemoved[str].disconnect(self._release_layer)

    def show_raster(self, path: str, is_confidence: bool, image_layer: Any) -> None:
        """Display a raster, replacing the previous one.

        Args:
            path: A class map or a confidence map.
            is_confidence: Whether it is a confidence map.
            image_layer: Provides the CRS. A new layer is inserted directly above it.
        """
        if self.layer and self.layer.source() == path:
            return
        name = "HSIMamba confidence" if is_confidence else "HSIMamba preview"
        with self._keep_project_unmodified():
            if self.layer:
                self._opacity = self.layer.renderer().opacity()
                self.layer.setDataSource(
                    path, name, "gdal", QgsDataProvider.ProviderOptions(), True
                )
            else:
                options = QgsRasterLayer.LayerOptions()
                options.skipCrsValidation = True
                self.layer = QgsRasterLayer(path, name, "gdal", options)
                add_layer_above(self.layer, image_layer, visible=self._is_checked)
            self.layer.setCrs(image_layer.crs())
            if is_confidence:
                self.layer.setRenderer(_create_confidence_renderer(self.layer))
            self.layer.renderer().setOpacity(self._opacity)
            self.layer.triggerRepaint()

    def remove_layer(self) -> None:
        """Remove the layer from the project, if it is there."""
        layer = self.layer
        if not layer:
            return
        self.layer = None  # first, so that `_release_layer` ignores this removal
        node = self._project.layerTreeRoot().findLayer(layer)
        self._is_checked = node is None or node.itemVisibilityChecked()
        self._opacity = layer.renderer().opacity()
        with self._keep_project_unmodified():
            self._project.removeMapLayer(layer)

    @contextmanager
    def _keep_project_unmodified(self) -> Iterator[None]:
        with QgsProject.blockDirtying(self._project):
            yield
            # A deferred update of the canvas's layers would mark the project as modified.
            self._iface.layerTreeCanvasBridge().setCanvasLayers()

    def _release_layer(self, layer_id: str) -> None:
        if self.layer and self.layer.id() == layer_id:
            self.layer = None
            self.removed_externally.emit()

    def _exclude_from_project_file(self, document: Any) -> None:
        """Remove the layer from the project and from its XML document.

        When this slot runs, QGIS has written the layer tree but not yet the layers themselves.
        """
        if not self.layer:
            return
        layer_id = self.layer.id()
        self.remove_layer()
        self._saved_timer.start()
        _remove_layer_references(document, layer_id)


def _remove_layer_references(document: Any, layer_id: str) -> None:
    for tag, attribute in _LAYER_REFERENCE_TAGS.items():
        nodes = document.elementsByTagName(tag)
        elements = [nodes.at(index).toElement() for index in range(nodes.count())]
        for element in elements:
            referenced_id = element.attribute(attribute) if attribute else element.text()
            if referenced_id != layer_id:
                continue
            # A <legendlayerfile> is two levels inside the <legendlayer> that must be removed.
            node = element.parentNode().parentNode() if tag == "legendlayerfile" else element
            node.parentNode().removeChild(node)


def _create_confidence_renderer(layer: Any) -> Any:
    ramp = QgsColorRampShader(0, 1)
    ramp.setColorRampItemList(
        [
            QgsColorRampShader.ColorRampItem(value, QColor(color), f"{value:g}")
            for value, color in _VIRIDIS_STOPS.items()
        ]
    )
    shader = QgsRasterShader(0, 1)
    shader.setRasterShaderFunction(ramp)
    return QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, shader)
