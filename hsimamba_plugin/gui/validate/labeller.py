"""Blind labelling of a validation sample, one point at a time."""

from functools import partial
from typing import Any, NamedTuple

from qgis.core import (
    QgsPalettedRasterRenderer,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.gui import QgsRubberBand
from qgis.PyQt.QtCore import QEvent, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QLabel, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from ...core.errors import UserError
from ...legend.classes import normalize_class_name
from ...modelcard import ClassInfo
from ...workflows.assess.sample_points import LABEL_FIELD
from ...workflows.labelling.signatures import ClassSpectra
from ...workflows.labelling.validation import (
    NO_MATCH_LABEL,
    UNKNOWN_LABEL,
    SamplePoint,
    ValidationSample,
)
from ..jobs import JobQueue
from ..layer_tree import set_layer_visible
from ..project_keys import DockOption, ProjectKey
from ..rois.geometry import create_polygon, reproject_geometry
from ..state import DockState
from ..widgets.controls import create_action, create_row, create_swatch, create_tool_button
from ..widgets.spectral_plot import Curve, SpectralPlot

_CLASS_SHORTCUTS = "1234567890abcdefghijklmnopqrstuvwxyz"
_INITIAL_VIEW_PIXELS = 40  # side of the first point's view, in pixels of the class map


class _Choice(NamedTuple):
    shortcut: str  # empty if there are more classes than keys
    label: str  # the value that is written to the sample layer
    title: str
    color: str


class SampleLabeller(QWidget):
    """Shows each sample point with its spectrum, and saves each label immediately.

    Layers that would reveal the mapped class are hidden meanwhile, so that they cannot bias the
    reference labels.

    Args:
        canvas: The map canvas.
        state: The dock's state.

    Attributes:
        point_index: The index of the point that is shown.
        active_changed: Signal that labelling has started or stopped.
        completed: Signal that every point has a label.
    """

    active_changed = pyqtSignal()
    completed = pyqtSignal()

    def __init__(self, canvas: Any, state: DockState) -> None:
        super().__init__(visible=False)
        self._canvas = canvas
        self._state = state
        self._pixel_jobs = JobQueue(self)
        self._sample: ValidationSample | None = None
        self._choices: list[_Choice] = []
        self._class_spectra = ClassSpectra()
        self._map_crs: Any = None
        self._previous_extent: Any = None
        self.point_index = 0

        self._pixel_outline = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self._pixel_outline.setStrokeColor(QColor("#ff00ff"))
        self._pixel_outline.setSecondaryStrokeColor(QColor("white"))
        self._pixel_outline.setFillColor(QColor(0, 0, 0, 0))
        self._pixel_outline.setWidth(2)

        self.progress_label = QLabel()
        self.plot = SpectralPlot()
        self.choice_list = QListWidget()
        self.previous_action = create_action(
            self, "mActionArrowLeft.svg", "Back (Backspace)", partial(self._move_by, -1)
        )
        self.next_action = create_action(
            self, "mActionArrowRight.svg", "Forward", partial(self._move_by, 1)
        )
        previous_button = create_tool_button(self.previous_action)
        next_button = create_tool_button(self.next_action)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(create_row(previous_button, self.progress_label, None, next_button))
        layout.addWidget(self.plot)
        layout.addWidget(self.choice_list)

        self.choice_list.itemClicked.connect(
            lambda item: self._assign_label(self.choice_list.row(item))
        )
        state.restored.connect(self._restore_hidden_layers)

    @property
    def is_active(self) -> bool:
        """Whether a sample is being labelled."""
        return self._sample is not None

    def shut_down(self) -> None:
        """Stop labelling, stop the worker thread, and remove the outline from the canvas."""
        self.stop_labelling()
        self._pixel_jobs.close()
        self._canvas.scene().removeItem(self._pixel_outline)

    def set_class_spectra(self, class_spectra: ClassSpectra) -> None:
        """Plot `class_spectra`, the signatures of the ROIs, for comparison with each point."""
        self._class_spectra = class_spectra
        reader = self._state.spectrum_reader
        self.plot.setVisible(reader is not None)
        if reader is None:
            self.plot.clear_classes()
            return
        # The curves take the map's colours, so that they match the list of choices.
        map_classes = self._sample.classes if self._sample else []
        map_colors = {normalize_class_name(info.name): info.color for info in map_classes}
        curves = []
        for entry in self._state.classes:
            if entry.key in class_spectra.signatures:
                color = map_colors.get(normalize_class_name(entry.name), entry.color)
                curves.append(Curve(class_spectra.signatures[entry.key], color))
        self.plot.show_classes(reader.axis, curves, reader.typical_values)

    def start_labelling(self, sample: ValidationSample, map_crs: Any) -> None:
        """Show the first unlabelled point of `sample`, whose coordinates are in `map_crs`."""
        self._sample = sample
        self._map_crs = map_crs
        self._previous_extent = self._canvas.extent()
        self._choices = _build_choices(sample.classes)
        self.choice_list.clear()
        for choice in self._choices:
            text = f"{choice.shortcut.upper()}   {choice.title}"
            self.choice_list.addItem(QListWidgetItem(create_swatch(choice.color), text))
        self.set_class_spectra(self._class_spectra)
        self._hide_class_layers()
        self.show()
        self._show_point(sample, sample.find_next_unlabelled() or 0, zoom=True)
        self.choice_list.setFocus()
        self.active_changed.emit()

    def stop_labelling(self) -> None:
        """Restore the canvas's extent and the hidden layers. All labels are already saved."""
        if self._sample is None:
            return
        self._sample = None
        self._pixel_jobs.cancel()
        self._pixel_outline.reset(QgsWkbTypes.GeometryType.PolygonGeometry)
        self._canvas.setExtent(self._previous_extent)
        self._restore_hidden_layers()
        self.hide()
        self.active_changed.emit()

    def handle_key(self, event: Any) -> bool:
        """Return whether the labeller consumes the key `event`, and act on it if it is a press."""
        shortcuts = [choice.shortcut for choice in self._choices]
        text = event.text().lower()
        is_backspace = event.key() == Qt.Key.Key_Backspace
        is_shortcut = bool(text) and text in shortcuts
        if not self.is_active or not (is_backspace or is_shortcut):
            return False
        if event.type() == QEvent.Type.KeyPress:
            if is_backspace:
                self._move_by(-1)
            elif not event.isAutoRepeat():
                self._assign_label(shortcuts.index(text))
        return True

    def _assign_label(self, choice_index: int) -> None:
        """Save the current point's label, and advance."""
        sample = self._sample
        if sample is None:
            return
        point = sample.points[self.point_index]
        is_revision = bool(point.label)
        with self._state.report_errors():
            self._save_label(point, self._choices[choice_index].label)
            # After going back, the user steps through the following points again, labelled or not.
            next_index: int | None = self.point_index + 1
            if not is_revision or next_index == len(sample.points):
                next_index = sample.find_next_unlabelled(self.point_index)
            if next_index is None:
                self.completed.emit()
            else:
                self._show_point(sample, next_index)

    def _save_label(self, point: SamplePoint, label: str) -> None:
        layer = self._state.get_layer(ProjectKey.SAMPLE_LAYER)
        changes = {point.feature_id: {layer.fields().indexOf(LABEL_FIELD): label}}
        if layer.isModified() or not layer.dataProvider().changeAttributeValues(changes):
            raise UserError(
                f'The label could not be saved in "{layer.name()}". Save or discard its edits, '
                "and check that its file is writable."
            )
        point.label = label

    def _move_by(self, offset: int) -> None:
        index = self.point_index + offset
        if self._sample and 0 <= index < len(self._sample.points):
            self._show_point(self._sample, index)

    def _show_point(self, sample: ValidationSample, index: int, zoom: bool = False) -> None:
        """Show a point. Without `zoom`, the canvas keeps the scale that the user has set."""
        self.point_index = index
        point = sample.points[index]
        point_count = len(sample.points)
        remaining_count = sum(not other.label for other in sample.points)
        self.progress_label.setText(f"Point {index + 1} of {point_count}, {remaining_count} to do")
        self.previous_action.setEnabled(index > 0)
        self.next_action.setEnabled(index + 1 < point_count)

        labels = [normalize_class_name(choice.label) for choice in self._choices]
        label = normalize_class_name(point.label)
        self.choice_list.setCurrentRow(labels.index(label) if label in labels else -1)

        pixel = create_polygon(point.pixel_corners)
        self._centre_canvas(pixel, zoom)
        self._plot_spectrum(pixel)

    def _centre_canvas(self, pixel: Any, zoom: bool) -> None:
        canvas_crs = self._canvas.mapSettings().destinationCrs()
        outline = reproject_geometry(pixel, self._map_crs, canvas_crs)
        self._pixel_outline.setToGeometry(outline, canvas_crs)
        bounds = outline.boundingBox()
        if zoom:
            side = _INITIAL_VIEW_PIXELS * bounds.width()
            self._canvas.setExtent(QgsRectangle.fromCenterAndSize(bounds.center(), side, side))
        self._canvas.setCenter(bounds.center())
        self._canvas.refresh()

    def _plot_spectrum(self, pixel: Any) -> None:
        self.plot.show_pixel(None)
        reader = self._state.spectrum_reader
        if reader is None:
            return
        image_crs = self._state.image_layer.crs()
        centre = reproject_geometry(pixel.centroid(), self._map_crs, image_crs).asPoint()
        self._pixel_jobs.start_job(
            lambda _: reader.read_spectrum(centre.x(), centre.y()), self.plot.show_pixel
        )

    def _hide_class_layers(self) -> None:
        """Hide every layer that shows classes, and list them in the project in case QGIS exits."""
        state = self._state
        state.set_option(DockOption.LIVE_PREVIEW, False)
        layers = list(filter(_is_classification_output, QgsProject.instance().mapLayers().values()))
        layers.append(state.get_layer(ProjectKey.CORRECTION_LAYER))
        layers.append(state.get_layer(ProjectKey.SAMPLE_LAYER))
        if state.roi_editor:
            layers.append(state.roi_editor.layer)
        hidden_ids = [layer.id() for layer in layers if set_layer_visible(layer, False)]
        state.write_project_entry(ProjectKey.HIDDEN_LAYERS, "\n".join(hidden_ids))

    def _restore_hidden_layers(self) -> None:
        hidden_ids = self._state.read_project_entry(ProjectKey.HIDDEN_LAYERS)
        if hidden_ids:
            for layer_id in hidden_ids.split("\n"):
                set_layer_visible(QgsProject.instance().mapLayer(layer_id), True)
            self._state.write_project_entry(ProjectKey.HIDDEN_LAYERS, "")


def _build_choices(classes: list[ClassInfo]) -> list[_Choice]:
    choices = [
        _Choice(_CLASS_SHORTCUTS[index : index + 1], info.name, info.name, info.color)
        for index, info in enumerate(classes)
    ]
    choices.append(_Choice("+", NO_MATCH_LABEL, NO_MATCH_LABEL, "white"))
    choices.append(_Choice("?", UNKNOWN_LABEL, "Cannot tell", "white"))
    return choices


def _is_classification_output(layer: Any) -> bool:
    """Return whether a layer is a class map, or the polygons that were exported from one."""
    if isinstance(layer, QgsVectorLayer):
        return {"code", "name", "hectares"} <= set(layer.fields().names())
    return hasattr(layer, "bandCount") and isinstance(layer.renderer(), QgsPalettedRasterRenderer)
