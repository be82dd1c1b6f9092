"""The Validate page, which draws a random sample of a map, has it labelled, and scores the map."""

import json
from pathlib import Path
from typing import Any

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QFormLayout, QPushButton, QSpinBox, QVBoxLayout, QWidget

from ...accuracy.stratified import compute_sample_size
from ...core.feedback import Feedback
from ...core.sources import SAMPLE_FIELDS
from ...geo.maps.vector_output import save_layer
from ...options import ReportPaths
from ...processing.qgis_layers import (
    create_label_reader,
    get_layer_path,
    get_raster_categories,
    get_raster_source,
)
from ...workflows.assess.run import assess
from ...workflows.assess.sample_points import LABEL_FIELD, sample_points
from ...workflows.labelling.validation import ValidationSample, locate_sample
from ..error_text import OPTION_LABELS
from ..jobs import JobQueue
from ..layer_tree import add_layer_above
from ..output_paths import find_sibling_paths, get_layer_stem
from ..project_keys import ProjectKey
from ..state import DockState
from ..widgets.controls import MessageLabel, create_row, load_icon
from ..widgets.layer_combo_box import LayerComboBox, is_class_map
from .labeller import SampleLabeller


class ValidatePage(QWidget):
    """The choice of a map and a sample, the labeller, and the resulting accuracy.

    Args:
        iface: QGIS's interface.
        state: The dock's state.

    Attributes:
        jobs: Draws and reads the sample, and writes the report.
        labeller: Replaces the form while points are being labelled.
    """

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__()
        self._state = state
        self._report_path = ""
        self.jobs = JobQueue(self)

        self.map_combo = LayerComboBox(
            state, ProjectKey.VALIDATION_MAP_LAYER, is_class_map, "Choose a class map"
        )
        self.sample_combo = LayerComboBox(
            state, ProjectKey.SAMPLE_LAYER, _is_sample_layer, "New sample"
        )
        self.margin_spin = QSpinBox(prefix="± ", suffix=" points", minimum=1, maximum=25, value=10)
        self.margin_spin.setToolTip(
            "Maximum half-width of the 95 % confidence interval of overall accuracy"
        )
        self.sample_size_label = MessageLabel()
        self.labeller = SampleLabeller(iface.mapCanvas(), state)
        self.start_button = QPushButton(load_icon("samplepoints"), "Start")
        self.report_button = QPushButton(load_icon("assess"), "Report")
        self.report_button.setToolTip("Score the map on the points that are labelled so far")
        self.status_label = MessageLabel()
        self.open_report_button = QPushButton("Open the Report", visible=False)

        self._form_widget = QWidget()
        form = QFormLayout(self._form_widget)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(OPTION_LABELS["classmap"], self.map_combo)
        form.addRow(OPTION_LABELS["reference"], self.sample_combo)
        form.addRow(OPTION_LABELS["margin"], self.margin_spin)
        form.addRow(self.sample_size_label)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(4, 4, 4, 4)
        layout.addWidget(self._form_widget)
        layout.addWidget(self.labeller, 100)
        layout.addLayout(create_row(self.start_button, self.report_button))
        layout.addWidget(self.status_label)
        layout.addWidget(self.open_report_button)
        layout.addStretch(1)

        self.start_button.clicked.connect(self._toggle_labelling)
        self.report_button.clicked.connect(self._assess_map)
        self.open_report_button.clicked.connect(self._open_report)
        self.labeller.completed.connect(self._assess_map)
        self.jobs.failed.connect(self.status_label.set_text)
        for signal in (
            state.changed,
            self.jobs.busy_changed,
            self.labeller.active_changed,
            self.margin_spin.valueChanged,
        ):
            signal.connect(self._update_widgets)

    def shut_down(self) -> None:
        """Stop the worker thread and the labeller."""
        self.jobs.close()
        self.labeller.shut_down()

    def _update_widgets(self, *_: object) -> None:
        has_map = bool(self.map_combo.layer)
        has_sample = bool(self.sample_combo.layer)
        if not has_map:
            self.jobs.cancel()
            self._set_status("")
        if not (has_map and has_sample):
            self.labeller.stop_labelling()

        min_point_count = compute_sample_size([1], self.margin_spin.value() / 100)
        estimate = f"At least {min_point_count:,} points, at about ten a minute."
        self.sample_size_label.set_text("" if has_sample else estimate)
        self.margin_spin.setEnabled(not has_sample)
        self._form_widget.setVisible(not self.labeller.is_active)
        if self.labeller.is_active:
            self.start_button.setText("Pause")
        else:
            self.start_button.setText("Go On" if has_sample else "Start")
        self.start_button.setEnabled(has_map and not self.jobs.is_busy)
        self.report_button.setEnabled(has_map and has_sample and not self.jobs.is_busy)

    def _set_status(self, text: str, report_path: str = "") -> None:
        self._report_path = report_path
        self.status_label.set_text(text)
        self.open_report_button.setVisible(bool(report_path))

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._report_path))

    def _toggle_labelling(self) -> None:
        if self.labeller.is_active:
            self.labeller.stop_labelling()
            return
        self._set_status("")
        with self._state.report_errors():
            if self.sample_combo.layer:
                self._load_sample()
            else:
                self._draw_sample()

    def _draw_sample(self) -> None:
        map_layer = self.map_combo.layer
        classmap = get_raster_source(map_layer)
        categories = get_raster_categories(map_layer)
        margin = self.margin_spin.value() / 100
        (path,) = find_sibling_paths(map_layer, f"{get_layer_stem(map_layer)}_sample", [".gpkg"])

        def write_sample(feedback: Feedback) -> str:
            points = sample_points(
                classmap, margin=margin, categories=categories, feedback=feedback
            )
            return save_layer(points, path, "sample points")

        self.jobs.start_job(write_sample, self._add_sample_layer)

    def _add_sample_layer(self, path: str) -> None:
        layer = QgsVectorLayer(path, Path(path).stem)
        add_layer_above(layer, None, visible=False)
        self._state.write_project_entry(ProjectKey.SAMPLE_LAYER, layer.id())
        self._state.info_posted.emit(f"Your labels are saved as you go, in {get_layer_path(layer)}")
        self._toggle_labelling()

    def _load_sample(self) -> None:
        classmap = get_raster_source(self.map_combo.layer)
        categories = get_raster_categories(self.map_combo.layer)
        read_points = create_label_reader(self.sample_combo.layer, LABEL_FIELD)
        self.jobs.start_job(
            lambda feedback: locate_sample(classmap, categories, read_points(), feedback),
            self._start_labelling,
        )

    def _start_labelling(self, sample: ValidationSample) -> None:
        if self.sample_combo.layer:  # it may have been removed while it was read
            self.labeller.start_labelling(sample, self.map_combo.layer.crs())

    def _assess_map(self) -> None:
        self.labeller.stop_labelling()
        map_layer = self.map_combo.layer
        with self._state.report_errors():
            classmap = get_raster_source(map_layer)
            categories = get_raster_categories(map_layer)
            read_points = create_label_reader(self.sample_combo.layer, LABEL_FIELD)
            html_path, json_path = find_sibling_paths(
                map_layer, f"{get_layer_stem(map_layer)}_validation", (".html", ".json")
            )

            def write_report(feedback: Feedback) -> str:
                paths = ReportPaths(html_path, json_path)
                assess(classmap, read_points(), paths, categories=categories, feedback=feedback)
                return _summarise_report(json.loads(Path(json_path).read_bytes()))

            self.jobs.start_job(write_report, lambda summary: self._set_status(summary, html_path))


def _is_sample_layer(layer: Any) -> bool:
    required_fields = {LABEL_FIELD, *SAMPLE_FIELDS}
    return isinstance(layer, QgsVectorLayer) and required_fields <= set(layer.fields().names())


def _summarise_report(report: dict) -> str:
    """Return the overall accuracy and the warnings of a JSON report."""
    if not report["overall_accuracy_interval"]:
        return report["method"]
    lower, upper = report["overall_accuracy_interval"]
    summary = (
        f"Overall accuracy is {report['overall_accuracy']:.1%} "
        f"(95% confidence interval: {lower:.1%} to {upper:.1%})."
    )
    return "\n".join([summary, *report["cautions"]])
