"""The common part of the toolbars that draw ROIs and corrections."""

from functools import partial
from typing import Any

from qgis.PyQt.QtWidgets import QAction, QWidget

from ..rois.editor import RoiEditor
from ..state import DockState
from ..widgets.controls import create_action
from .map_tools import DrawingTarget, PolygonTool, RectangleTool

# The title and the usage hint of each tool, by the name of its icon.
_TOOL_TEXTS = {
    "polygon": ("Draw Polygon", "Click the corners, and right-click to end."),
    "rectangle": ("Draw Rectangle", "Drag from corner to corner."),
    "point": ("Add Point", "Click a pixel."),
    "wand": ("Magic Wand", "Click to keep the outline. Right-click to pin it while you adjust it."),
    "eraser": ("Delete ROI", "Click an ROI."),
}


class DrawingToolbar(QWidget):
    """A polygon tool, a rectangle tool, undo and redo for one layer.

    A subclass implements `editor`, `get_color` and `add_polygon`, may add further tools, and lays
    out the actions.

    Args:
        iface: QGIS's interface.
        state: The dock's state.

    Attributes:
        tools: The map tools by name.
        undo_action: Undoes the last edit of the layer.
        redo_action: Redoes it.
    """

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__()
        self._canvas = iface.mapCanvas()
        self._state = state
        self._target = DrawingTarget(self.get_color, self._submit_polygon)
        self.tools: dict[str, Any] = {}
        self.add_tool("polygon", PolygonTool(iface, self._target))
        self.add_tool("rectangle", RectangleTool(self._canvas, self._target))
        self.undo_action = create_action(self, "mActionUndo.svg", "Undo", self._undo_edit)
        self.redo_action = create_action(self, "mActionRedo.svg", "Redo", self._redo_edit)

    @property
    def editor(self) -> RoiEditor | None:
        """The editor of the layer that the tools draw into, or None if there is no layer yet."""
        raise NotImplementedError

    def get_color(self) -> str:
        """Return the colour of the class that is being drawn."""
        raise NotImplementedError

    def add_polygon(self, geometry: Any, crs: Any) -> None:
        """Add `geometry`, which is in `crs`, to the layer, or raise `UserError`."""
        raise NotImplementedError

    @property
    def tool_actions(self) -> list[QAction]:
        """The checkable actions that toggle the tools, in the order of `tools`."""
        return [tool.action() for tool in self.tools.values()]

    @property
    def is_drawing(self) -> bool:
        """Whether one of these tools is the canvas's active tool."""
        return self._canvas.mapTool() in self.tools.values()

    def add_tool(self, name: str, tool: Any) -> None:
        """Register the map tool `tool`, and give it an action with the icon and texts of `name`."""
        title, usage = _TOOL_TEXTS[name]
        action = create_action(self, name, title, partial(self._toggle_tool, tool))
        action.setToolTip(f"<b>{title}</b><br>{usage}")
        action.setCheckable(True)
        tool.setAction(action)
        self.tools[name] = tool

    def deactivate_tools(self) -> None:
        """Deactivate whichever of these tools is active."""
        for tool in self.tools.values():
            self._canvas.unsetMapTool(tool)

    def update_history_actions(self) -> None:
        """Enable undo and redo according to the editor's history."""
        editor = self.editor
        self.undo_action.setEnabled(editor is not None and editor.history.can_undo())
        self.redo_action.setEnabled(editor is not None and editor.history.can_redo())

    def shut_down(self) -> None:
        """Remove the tools from the canvas."""
        for tool in self.tools.values():
            tool.close()

    def _toggle_tool(self, tool: Any) -> None:
        if self._canvas.mapTool() is tool:
            self._canvas.unsetMapTool(tool)
        else:
            self._canvas.setMapTool(tool)

    def _submit_polygon(self, geometry: Any, crs: Any) -> None:
        with self._state.report_errors():
            self.add_polygon(geometry, crs)

    def _undo_edit(self) -> None:
        if self.editor:
            with self._state.report_errors():
                self.editor.undo()

    def _redo_edit(self) -> None:
        if self.editor:
            with self._state.report_errors():
                self.editor.redo()
