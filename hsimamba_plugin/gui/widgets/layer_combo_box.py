"""A combo box of project layers whose selection is stored in the project."""

from collections.abc import Callable
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QComboBox

from ...processing.qgis_layers import get_raster_categories
from ...workflows.labelling.live_preview import PREVIEW_DIRECTORY_PREFIX
from ..project_keys import ProjectKey
from ..state import DockState
from .controls import make_shrinkable


def is_class_map(layer: Any) -> bool:
    """Return whether `layer` is a raster file with a paletted style, other than the preview."""
    is_raster_file = isinstance(layer, QgsRasterLayer) and layer.providerType() == "gdal"
    if not is_raster_file or PREVIEW_DIRECTORY_PREFIX in layer.source():
        return False
    return bool(get_raster_categories(layer))


class LayerComboBox(QComboBox):
    """Lists a placeholder, followed by the project's matching layers in order of name.

    Args:
        state: The dock's state.
        key: The project entry that stores the selected layer's id.
        layer_filter: Returns whether a layer is listed.
        placeholder: The text of the item that selects no layer.
    """

    def __init__(
        self,
        state: DockState,
        key: ProjectKey,
        layer_filter: Callable[[Any], bool],
        placeholder: str,
    ) -> None:
        super().__init__()
        make_shrinkable(self)
        self._state = state
        self._key = key
        self._layer_filter = layer_filter
        self._placeholder = placeholder
        self._update_timer = QTimer(self, singleShot=True, interval=0, timeout=self._update_items)
        self.activated.connect(lambda: state.write_project_entry(key, self.currentData()))
        state.changed.connect(self._update_items)
        state.layers_changed.connect(self._update_timer.start)
        self._update_items()

    @property
    def layer(self) -> Any:
        """The selected layer, or None."""
        return self._state.get_layer(self._key)

    def showPopup(self) -> None:
        """Update the items first, as a layer may have been renamed or restyled."""
        self._update_items()
        super().showPopup()

    def _update_items(self) -> None:
        layers = filter(self._layer_filter, QgsProject.instance().mapLayers().values())
        items = [(self._placeholder, ""), *sorted((layer.name(), layer.id()) for layer in layers)]
        current_items = [(self.itemText(row), self.itemData(row)) for row in range(self.count())]
        if items != current_items:
            self.clear()
            for name, layer_id in items:
                self.addItem(name, layer_id)
        selected_row = self.findData(self._state.read_project_entry(self._key))
        self.setCurrentIndex(max(selected_row, 0))
