"""The Finish page, which post-processes a class map and exports its polygons and areas."""

from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsRasterLayer, QgsVectorLayer, QgsWkbTypes
from qgis.PyQt.QtCore import QSignalBlocker
from qgis.PyQt.QtWidgets import (
    QDoubleSpinBox,
    QFormLayout,
    QLineEdit,
    QProgressBar,
    QPushButton,
    QWidget,
)

from ...core.feedback import Feedback
from ...core.sources import infer_name_field
from ...options import Finished, FinishOptions
from ...processing.qgis_layers import create_label_reader, get_raster_categories, get_raster_source
from ...workflows.postprocess.run import postprocess_map
from ..error_text import OPTION_LABELS
from ..jobs import JobFunction, JobQueue
from ..layer_tree import add_layer_above, set_layer_visible
from ..output_paths import find_sibling_paths, get_layer_stem
from ..project_keys import ProjectKey
from ..rois.layer import CLASS_FIELD
from ..state import DockState
from ..widgets.controls import MessageLabel, load_icon
from ..widgets.layer_combo_box import LayerComboBox, is_class_map
from .correction_toolbar import CorrectionToolbar

_OPTION_HELP = {name: spec.help for name, (_, spec) in FinishOptions.get_declarations().items()}


class FinishPage(QWidget):
    """The inputs and options of post-processing, and the button that runs it.

    Args:
        iface: QGIS's interface.
        state: The dock's state.

    Attributes:
        jobs: Runs the post-processing.
    """

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__()
        self._state = state
        self.jobs = JobQueue(self)

        self.map_combo = LayerComboBox(
            state, ProjectKey.CLASS_MAP_LAYER, is_class_map, "Choose a class map"
        )
        self.zone_combo = LayerComboBox(state, ProjectKey.ZONE_LAYER, _is_polygon_layer, "None")
        self.correction_toolbar = CorrectionToolbar(iface, state)
        self.merge_edit = QLineEdit(placeholderText="Oak, Pine = Forest")
        self.merge_edit.setToolTip(_OPTION_HELP["merge"])
        self.keep_edit = QLineEdit(placeholderText="Road, Pond")
        self.keep_edit.setToolTip(_OPTION_HELP["keep"])
        self._text_edits = {
            ProjectKey.MERGE_RULES: self.merge_edit,
            ProjectKey.PROTECTED_CLASSES: self.keep_edit,
        }
        self.min_area_spin = QDoubleSpinBox(decimals=4, maximum=1e6, singleStep=0.1, suffix=" ha")
        self.min_area_spin.setToolTip(_OPTION_HELP["min_area"])
        self.run_button = QPushButton(load_icon("finish"), "Finish")
        self.run_button.setToolTip(
            "Save the finished map, its polygons and its class areas next to the map"
        )
        self.progress_bar = QProgressBar(textVisible=False, maximumHeight=6, visible=False)
        self.status_label = MessageLabel()

        form = QFormLayout(self)
        form.setContentsMargins(4, 4, 4, 4)
        form.addRow(OPTION_LABELS["classmap"], self.map_combo)
        form.addRow(OPTION_LABELS["corrections"], self.correction_toolbar)
        form.addRow(OPTION_LABELS["merge"], self.merge_edit)
        form.addRow(OPTION_LABELS["min_area"], self.min_area_spin)
        form.addRow(OPTION_LABELS["keep"], self.keep_edit)
        form.addRow(OPTION_LABELS["zones"], self.zone_combo)
        form.addRow(self.run_button)
        form.addRow(self.progress_bar)
        form.addRow(self.status_label)

        for key, line_edit in self._text_edits.items():
            line_edit.textEdited.connect(partial(state.write_project_entry, key))
        self.min_area_spin.valueChanged.connect(self._store_min_area)
        self.run_button.clicked.connect(self._toggle_job)
        self.jobs.progress_changed.connect(self.progress_bar.setValue)
        self.jobs.failed.connect(self.status_label.set_text)
        self.jobs.warned.connect(state.warning_posted)
        self.jobs.busy_changed.connect(self._update_widgets)
        state.changed.connect(self._update_widgets)

    def shut_down(self) -> None:
        """Stop the worker thread, and remove the drawing tools."""
        self.jobs.close()
        self.correction_toolbar.shut_down()

    def _store_min_area(self, hectares: float) -> None:
        self._state.write_project_entry(ProjectKey.MIN_AREA, str(hectares))

    def _update_widgets(self) -> None:
        has_map = bool(self.map_combo.layer)
        if not has_map:
            self.jobs.cancel()
            self.status_label.set_text("")
        # Setting an unchanged value would move the cursor while the user types.
        for key, line_edit in self._text_edits.items():
            text = self._state.read_project_entry(key)
            if line_edit.text() != text:
                line_edit.setText(text)
        min_area = float(self._state.read_project_entry(ProjectKey.MIN_AREA) or 0)
        if self.min_area_spin.value() != min_area:
            with QSignalBlocker(self.min_area_spin):
                self.min_area_spin.setValue(min_area)
        self.run_button.setEnabled(has_map)
        self.run_button.setText("Cancel" if self.jobs.is_busy else "Finish")
        self.progress_bar.setVisible(self.jobs.is_busy)

    def _toggle_job(self) -> None:
        if self.jobs.is_busy:
            self.jobs.cancel()
            return
        with self._state.report_errors():
            job = self._create_job()
            self.correction_toolbar.deactivate_tools()
            self.status_label.set_text("")
            self.jobs.start_job(job, self._show_result)

    def _create_job(self) -> JobFunction:
        """Collect the inputs on the main thread, which owns the layers and the widgets."""
        map_layer = self.map_combo.layer
        classmap = get_raster_source(map_layer)
        categories = get_raster_categories(map_layer)
        options = FinishOptions(
            merge=self.merge_edit.text(),
            min_area=self.min_area_spin.value(),
            keep=self.keep_edit.text(),
        )
        map_path, polygons_path, areas_path = find_sibling_paths(
            map_layer, f"{get_layer_stem(map_layer)}_finished", (".tif", ".gpkg", "_areas.csv")
        )
        read_corrections = None
        if correction_layer := self._state.get_layer(ProjectKey.CORRECTION_LAYER):
            read_corrections = create_label_reader(correction_layer, CLASS_FIELD)
        read_zones = None
        if zone_layer := self.zone_combo.layer:
            name_field = infer_name_field(zone_layer.fields().names())
            read_zones = create_label_reader(zone_layer, name_field, field_option="zone_field")

        def run_postprocessing(feedback: Feedback) -> Finished:
            return postprocess_map(
                classmap,
                map_path,
                options,
                corrections=read_corrections() if read_corrections else None,
                zones=read_zones() if read_zones else None,
                polygons=polygons_path,
                areas=areas_path,
                categories=categories,
                feedback=feedback,
            )

        return run_postprocessing

    def _show_result(self, result: Finished) -> None:
        """Add the outputs to the project, and select the finished map for validation."""
        raw_layer = self.map_combo.layer
        set_layer_visible(raw_layer, False)
        set_layer_visible(self._state.get_layer(ProjectKey.VALIDATION_MAP_LAYER), False)

        map_path = Path(result.classes)
        name = map_path.stem
        finished_layer = QgsRasterLayer(result.classes, name)
        finished_layer.setCrs(raw_layer.crs())
        add_layer_above(finished_layer, raw_layer)
        polygon_layer = QgsVectorLayer(f"{result.polygons}|layername={name}", f"{name} polygons")
        add_layer_above(polygon_layer, finished_layer, visible=False)
        add_layer_above(QgsVectorLayer(result.areas, f"{name} areas"), finished_layer)
        self._state.write_project_entry(ProjectKey.VALIDATION_MAP_LAYER, finished_layer.id())

        class_areas = result.hectares or {}
        lines = [f"{class_name}: {area:,.2f} ha" for class_name, area in class_areas.items()]
        self.status_label.set_text("\n".join([*lines, f"Saved in {map_path.parent}"]))


def _is_polygon_layer(layer: Any) -> bool:
    polygon_type = QgsWkbTypes.GeometryType.PolygonGeometry
    return isinstance(layer, QgsVectorLayer) and layer.geometryType() == polygon_type
