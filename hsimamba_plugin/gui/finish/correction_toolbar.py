"""The toolbar that draws corrections on a class map."""

from typing import Any

from qgis.PyQt.QtWidgets import QComboBox

from ...core.errors import UserError
from ...modelcard import ClassInfo
from ...processing.qgis_layers import get_layer_path, get_raster_categories
from ...workflows.labelling.legend import match_or_create_entry
from ..drawing.toolbar import DrawingToolbar
from ..layer_tree import set_layer_visible
from ..project_keys import ProjectKey
from ..rois.editor import RoiEditor
from ..rois.geometry import to_raster_polygon
from ..rois.layer import CLASS_FIELD, create_correction_layer
from ..state import DockState
from ..widgets.controls import create_row, create_swatch, create_tool_button, make_shrinkable


class CorrectionToolbar(DrawingToolbar):
    """Draws polygons that override the map's classes. Each polygon is saved immediately.

    Attributes:
        class_combo: The class that new corrections assign.
    """

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__(iface, state)
        self._editor: RoiEditor | None = None
        self._map_classes: list[ClassInfo] = []
        self.class_combo = QComboBox(toolTip="The correct class")
        make_shrinkable(self.class_combo)
        actions = [*self.tool_actions, self.undo_action, self.redo_action]
        layout = create_row(self.class_combo, *map(create_tool_button, actions))
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)
        state.changed.connect(self._update_widgets)
        state.layer_will_be_removed.connect(self._release_layer)

    @property
    def editor(self) -> RoiEditor | None:
        """The editor of the correction layer."""
        return self._editor

    def get_color(self) -> str:
        """Return the colour of the selected class."""
        return self._map_classes[self.class_combo.currentIndex()].color

    def add_polygon(self, geometry: Any, crs: Any) -> None:
        """Add `geometry`, which is in `crs`, as a correction to the selected class."""
        state = self._state
        map_layer = state.get_layer(ProjectKey.CLASS_MAP_LAYER)
        polygon = to_raster_polygon(geometry, crs, map_layer)
        if self._editor is None:
            layer = create_correction_layer(map_layer)
            state.info_posted.emit(f"Corrections are saved as you draw, in {get_layer_path(layer)}")
            state.write_project_entry(ProjectKey.CORRECTION_LAYER, layer.id())  # sets the editor
        editor = self._editor
        if editor is None:
            raise UserError("The correction layer was removed. Draw the correction again.")
        editor.wait_for_read()
        map_class = self._map_classes[self.class_combo.currentIndex()]
        entry = match_or_create_entry(editor.classes, map_class, is_text_field=False)
        editor.add_roi(entry, polygon, map_layer.crs())
        set_layer_visible(editor.layer, True)

    def select_class(self, index: int) -> None:
        """Select the class at `index` in the map's legend, if there is one."""
        if index < self.class_combo.count():
            self.class_combo.setCurrentIndex(index)

    def shut_down(self) -> None:
        """Release the correction layer, and remove the tools from the canvas."""
        self._attach_layer(None)
        super().shut_down()

    def _release_layer(self, layer_id: str) -> None:
        if self._editor and self._editor.layer.id() == layer_id:
            self._attach_layer(None)

    def _attach_layer(self, layer: Any) -> None:
        if self._editor:
            self._editor.close()
        self._editor = None
        if layer is not None:
            self._editor = RoiEditor(layer, CLASS_FIELD)
            self._editor.changed.connect(self.update_history_actions)
            self._editor.failed.connect(self._state.warning_posted)

    def _update_widgets(self) -> None:
        correction_layer = self._state.get_layer(ProjectKey.CORRECTION_LAYER)
        attached_layer = self._editor.layer if self._editor else None
        if correction_layer is not attached_layer:
            self._attach_layer(correction_layer)

        map_layer = self._state.get_layer(ProjectKey.CLASS_MAP_LAYER)
        map_classes = _get_map_classes(map_layer) if map_layer else []
        if map_classes != self._map_classes:
            self.deactivate_tools()
            self._map_classes = map_classes
            self.class_combo.clear()
            for info in map_classes:
                self.class_combo.addItem(create_swatch(info.color), info.name)
        for action in self.tool_actions:
            action.setEnabled(bool(map_classes))
        self.update_history_actions()


def _get_map_classes(map_layer: Any) -> list[ClassInfo]:
    return [
        ClassInfo(int(str(category.value)), category.label or str(category.value), category.color)
        for category in get_raster_categories(map_layer)
    ]
