"""The toolbar that draws and deletes ROIs."""

from typing import Any

from qgis.PyQt.QtCore import QSignalBlocker, Qt
from qgis.PyQt.QtWidgets import QLabel, QSlider, QToolBar, QVBoxLayout, QWidget

from ...core.errors import UserError
from ..drawing.map_tools import DrawingTarget, EraserTool, PointTool, WandTool
from ..drawing.toolbar import DrawingToolbar
from ..project_keys import DockOption
from ..rois.editor import RoiEditor
from ..rois.geometry import create_polygon, reproject_geometry
from ..rois.layer import is_point_layer
from ..state import DockState
from ..widgets.controls import create_row

_POINT_LAYER_TOOLS = ("point", "eraser")


class RoiToolbar(DrawingToolbar):
    """Adds the point tool, the magic wand and the eraser to the common drawing tools.

    Attributes:
        wand_tool: The magic wand.
        tolerance_slider: Its tolerance in percent, which is shown while the wand is active.
    """

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__(iface, state)
        self._image_layer: object = None
        self.wand_tool = WandTool(self._canvas, self._target, state)
        self.add_tool("point", PointTool(iface, DrawingTarget(self.get_color, self._add_pixel)))
        self.add_tool("wand", self.wand_tool)
        self.add_tool("eraser", EraserTool(self._canvas, self._target, state))

        button_bar = QToolBar(iconSize=iface.iconSize(True))
        button_bar.addActions(self.tool_actions)
        button_bar.addSeparator()
        button_bar.addActions([self.undo_action, self.redo_action])

        self.tolerance_slider = QSlider(Qt.Orientation.Horizontal, minimum=1, maximum=100)
        self.tolerance_slider.setToolTip(
            "Maximum distance from the clicked spectrum, as a percentage of the image's variation"
        )
        self._tolerance_label = QLabel()
        wand_layout = create_row(QLabel("Tolerance"), self.tolerance_slider, self._tolerance_label)
        wand_layout.setContentsMargins(4, 0, 4, 0)
        wand_options = QWidget(visible=False)
        wand_options.setLayout(wand_layout)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(button_bar)
        layout.addWidget(wand_options)

        self.tolerance_slider.valueChanged.connect(self._set_tolerance)
        self.wand_tool.action().toggled.connect(wand_options.setVisible)
        state.changed.connect(self._update_widgets)

    @property
    def editor(self) -> RoiEditor | None:
        """The editor of the ROI layer."""
        return self._state.roi_editor

    def get_color(self) -> str:
        """Return the colour of the current class, or red if there is no class yet."""
        entry = self._state.current_class
        return entry.color if entry else "red"

    def add_polygon(self, geometry: Any, crs: Any) -> None:
        """Add `geometry`, which is in `crs`, to the current class."""
        self._state.add_roi(geometry, crs)

    def _add_pixel(self, geometry: Any, crs: Any) -> None:
        """Add the outline of the image pixel that contains a point."""
        image_layer = self._state.image_layer
        reader = self._state.spectrum_reader
        with self._state.report_errors():
            point = reproject_geometry(geometry, crs, image_layer.crs()).asPoint()
            corners = reader.get_pixel_corners(point.x(), point.y()) if reader else []
            if not corners:
                raise UserError(
                    f'That point lies outside "{image_layer.name()}". Click on the image.'
                )
            self.add_polygon(create_polygon(corners), image_layer.crs())

    def _set_tolerance(self, percent: int) -> None:
        self._state.set_option(DockOption.WAND_TOLERANCE, percent)
        self.wand_tool.update_outline()

    def _update_widgets(self) -> None:
        state = self._state
        if state.image_layer is not self._image_layer:
            self._image_layer = state.image_layer
            self.deactivate_tools()
        has_point_layer = self.editor is not None and is_point_layer(self.editor.layer)
        for name, tool in self.tools.items():
            is_applicable = not has_point_layer or name in _POINT_LAYER_TOOLS
            tool.action().setEnabled(is_applicable and state.spectrum_reader is not None)
            if not is_applicable:
                self._canvas.unsetMapTool(tool)
        self.update_history_actions()
        with QSignalBlocker(self.tolerance_slider):
            self.tolerance_slider.setValue(state.options[DockOption.WAND_TOLERANCE])
        self._tolerance_label.setText(f"{self.tolerance_slider.value()} %")
