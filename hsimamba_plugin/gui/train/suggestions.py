"""Navigation through the points that "Where Next?" suggests for labelling."""

from functools import partial
from typing import Any

from qgis.core import QgsPointXY, QgsRectangle
from qgis.gui import QgsVertexMarker
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QLabel, QPushButton, QWidget

from ...geo.maps.vector_output import PointLayer
from ..state import DockState
from ..widgets.controls import create_action, create_row, create_tool_button, load_icon

_MAX_VIEW_PIXELS = 200  # a view wider than this many image pixels is too coarse for drawing


class SuggestionBar(QWidget):
    """The button that requests suggestions, and the arrows that step through them.

    Args:
        canvas: The map canvas.
        state: The dock's state.

    Attributes:
        marker: Marks the current suggestion on the canvas.
    """

    def __init__(self, canvas: Any, state: DockState) -> None:
        super().__init__()
        self._canvas = canvas
        self._state = state
        self._points: list[QgsPointXY] = []
        self._point_index = 0

        self.marker = QgsVertexMarker(canvas)
        self.marker.setIconType(QgsVertexMarker.IconType.ICON_CIRCLE)
        self.marker.setIconSize(26)
        self.marker.setPenWidth(3)
        self.marker.setColor(QColor("#ff00ff"))

        self.suggest_button = QPushButton(load_icon("suggest"), "Where Next?")
        self.suggest_button.setToolTip("Find the locations where new ROIs would help the most")
        self.position_label = QLabel()
        self.previous_action = create_action(
            self, "mActionArrowLeft.svg", "Previous Point", partial(self._move_by, -1)
        )
        self.next_action = create_action(
            self, "mActionArrowRight.svg", "Next Point", partial(self._move_by, 1)
        )
        layout = create_row(
            self.suggest_button,
            None,
            create_tool_button(self.previous_action),
            self.position_label,
            create_tool_button(self.next_action),
        )
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

        canvas.destinationCrsChanged.connect(self._update_marker)
        self.show_points(None)

    def shut_down(self) -> None:
        """Disconnect from the canvas, and remove the marker."""
        self._canvas.destinationCrsChanged.disconnect(self._update_marker)
        self._canvas.scene().removeItem(self.marker)

    def show_points(self, points: PointLayer | None) -> None:
        """Show the first of `points`, which are in the image's CRS. None clears the suggestions."""
        self._points = list(map(QgsPointXY, points.x, points.y)) if points else []
        self._show_point(0)

    def _move_by(self, offset: int) -> None:
        self._show_point(self._point_index + offset)

    def _show_point(self, index: int) -> None:
        self._point_index = index
        point_count = len(self._points)
        self.position_label.setText(f"{index + 1} of {point_count}" if self._points else "")
        self.previous_action.setEnabled(index > 0)
        self.next_action.setEnabled(index + 1 < point_count)
        self._update_marker()
        if self._points:
            self._zoom_to_marker()

    def _update_marker(self) -> None:
        self.marker.setVisible(bool(self._points))
        if self._points:
            point = self._points[self._point_index]
            map_settings = self._canvas.mapSettings()
            self.marker.setCenter(
                map_settings.layerToMapCoordinates(self._state.image_layer, point)
            )

    def _zoom_to_marker(self) -> None:
        """Centre the canvas on the marker, and zoom in if the view is too wide for drawing."""
        canvas = self._canvas
        image_layer = self._state.image_layer
        side = _MAX_VIEW_PIXELS * image_layer.rasterUnitsPerPixelX()
        image_extent = QgsRectangle.fromCenterAndSize(self._points[self._point_index], side, side)
        extent = canvas.mapSettings().layerExtentToOutputExtent(image_layer, image_extent)
        if canvas.extent().height() > extent.height() and canvas.extent().width() > extent.width():
            canvas.setExtent(extent)
        canvas.setCenter(self.marker.center())
        canvas.refresh()
