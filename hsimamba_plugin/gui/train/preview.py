"""The panel that keeps a preview of the class map up to date while ROIs are drawn."""

from functools import partial
from typing import Any

from qgis.gui import QgsCollapsibleGroupBox
from qgis.PyQt.QtCore import QSignalBlocker, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QLabel, QProgressBar, QSlider, QVBoxLayout

from ...core.errors import UserError
from ...core.feedback import Feedback
from ...geo.grid.grid import Extent
from ...options import TrainOptions
from ...processing.engine import is_fixable_by_setup, start_engine
from ...processing.qgis_layers import get_crs_wkt
from ...workflows.labelling.live_preview import LivePreview, PreviewResult
from ..error_text import OPTION_LABELS, format_error
from ..jobs import JobQueue
from ..project_keys import DockOption
from ..state import DockState
from ..widgets.controls import MessageLabel, create_row
from .preview_layer import PreviewLayer
from .suggestions import SuggestionBar

_PAN_DEBOUNCE_MS = 150
_EDIT_DEBOUNCE_MS = 30


class PreviewPanel(QgsCollapsibleGroupBox):
    """Retrains after each edit, classifies the canvas's extent, and suggests points to label.

    Args:
        iface: QGIS's interface.
        state: The dock's state.

    Attributes:
        result: The latest preview, or None.
        preview_layer: Displays that preview in the project.
        jobs: Computes the previews.
        setup_required: Signal after each check of the engine, with whether it must be installed.
    """

    setup_required = pyqtSignal(bool)

    def __init__(self, iface: Any, state: DockState) -> None:
        super().__init__("Preview")
        self.setObjectName("hsimambaPreview")
        self._canvas = iface.mapCanvas()
        self._state = state
        self._live_preview: LivePreview | None = None
        self._model_inputs: tuple = ()  # a change of these discards the model
        self._preview_inputs: tuple = ()  # a change of these schedules a new preview
        self._is_active = False
        self._is_engine_ready = False
        self._is_mapping_full_view = False
        self.result: PreviewResult | None = None
        self.preview_layer = PreviewLayer(self, iface)

        # The three queues share one thread, because they share the model and the engine's process.
        self.jobs = JobQueue(self)
        self._suggestion_jobs = JobQueue(self, self.jobs.executor)
        self._engine_jobs = JobQueue(self, self.jobs.executor)
        self._debounce_timer = QTimer(self, singleShot=True, timeout=self._start_preview)
        self._removal_timer = QTimer(
            self, singleShot=True, interval=0, timeout=self._handle_layer_removed
        )
        self._create_widgets()
        self._connect_signals()

    def _create_widgets(self) -> None:
        declarations = TrainOptions.get_declarations()
        _, detail_spec = declarations["detail"]
        _, other_class_spec = declarations["other_class"]

        self.live_check = QCheckBox("Live")
        self.live_check.setToolTip("Retrain after each edit, and map what is in view")
        self.display_combo = QComboBox()
        self.display_combo.addItems(["Classes", "Confidence"])
        self.progress_bar = QProgressBar(textVisible=False, maximumHeight=6)
        size_policy = self.progress_bar.sizePolicy()
        size_policy.setRetainSizeWhenHidden(True)
        self.progress_bar.setSizePolicy(size_policy)

        self.detail_combo = QComboBox(toolTip=detail_spec.help)
        self.detail_combo.addItems(detail_spec.choices.values())
        self.other_check = QCheckBox(OPTION_LABELS["other_class"], toolTip=other_class_spec.title)
        self.threshold_slider = QSlider(
            Qt.Orientation.Horizontal, minimum=1, maximum=99, tracking=False
        )
        self.threshold_slider.setToolTip(
            'The score below which a pixel is "Other". A lower value assigns more pixels to your '
            "classes."
        )
        self._threshold_label = QLabel()
        self.status_label = MessageLabel()
        self.suggestion_bar = SuggestionBar(self._canvas, self._state)

        layout = QVBoxLayout(self)
        layout.addLayout(create_row(self.live_check, self.display_combo, self.progress_bar))
        layout.addLayout(create_row(QLabel(OPTION_LABELS["detail"]), self.detail_combo, None))
        layout.addLayout(create_row(self.other_check, self.threshold_slider, self._threshold_label))
        layout.addWidget(self.status_label)
        layout.addWidget(self.suggestion_bar)

    def _connect_signals(self) -> None:
        for signal, option in (
            (self.live_check.clicked, DockOption.LIVE_PREVIEW),
            (self.display_combo.activated, DockOption.SHOW_CONFIDENCE),
            (self.detail_combo.activated, DockOption.DETAIL),
            (self.other_check.clicked, DockOption.OTHER_CLASS),
            (self.threshold_slider.valueChanged, DockOption.OTHER_THRESHOLD),
        ):
            signal.connect(partial(self._state.set_option, option))
        self.suggestion_bar.suggest_button.clicked.connect(self._suggest_points)
        self.preview_layer.project_saved.connect(self._display_result)
        self.preview_layer.removed_externally.connect(self._removal_timer.start)
        for jobs in (self.jobs, self._suggestion_jobs):
            jobs.progress_changed.connect(self.progress_bar.setValue)
            jobs.busy_changed.connect(self._update_job_widgets)
        self.jobs.failed.connect(self._show_error)
        self._suggestion_jobs.failed.connect(self._state.warning_posted)
        self._state.changed.connect(self._handle_state_change)
        self._canvas.extentsChanged.connect(self._handle_extent_change)

    @property
    def is_updating(self) -> bool:
        """Whether a newer preview is scheduled or being computed."""
        editor = self._state.roi_editor
        is_reading = editor is not None and editor.is_reading
        is_scheduled = self._debounce_timer.isActive() and self._should_preview()
        return is_reading or is_scheduled or self.jobs.is_busy or self._engine_jobs.is_busy

    def shut_down(self) -> None:
        """Stop the worker thread, and remove the preview and its files."""
        self._canvas.extentsChanged.disconnect(self._handle_extent_change)
        self._engine_jobs.cancel()
        self._discard_model()
        self.jobs.close()
        self.preview_layer.close()
        self.suggestion_bar.shut_down()

    def set_active(self, is_active: bool) -> None:
        """Set whether the dock is open. If `is_active` is false, nothing is computed or shown."""
        if is_active != self._is_active:
            self._is_active = is_active
            self._handle_state_change()
            if not is_active:
                self.suggestion_bar.show_points(None)

    def check_engine(self) -> None:
        """Start the engine in the background, and emit `setup_required` with the outcome."""
        self._engine_jobs.start_job(_try_start_engine, self._handle_engine_check)

    def _handle_engine_check(self, error: UserError | None) -> None:
        self._is_engine_ready = error is None
        needs_setup = error is not None and is_fixable_by_setup(error)
        self.status_label.set_text(format_error(error) if error and not needs_setup else "")
        self.setup_required.emit(needs_setup)
        if self._is_engine_ready:
            self._handle_state_change()

    def _should_preview(self) -> bool:
        is_enabled = self._is_active and bool(self._state.options[DockOption.LIVE_PREVIEW])
        return is_enabled and self._is_engine_ready and self._state.can_train

    def _handle_state_change(self) -> None:
        state = self._state
        self._update_option_widgets()
        model_inputs = (state.spectrum_reader, state.train_options)
        if model_inputs != self._model_inputs:
            self._discard_model()
            self._model_inputs = model_inputs
        if self._is_active and not self._is_engine_ready and not self._engine_jobs.is_busy:
            self.check_engine()
        preview_inputs = (self._should_preview(), state.labels, state.other_threshold)
        if preview_inputs != self._preview_inputs:
            self._preview_inputs = preview_inputs
            self.jobs.cancel()
            self._suggestion_jobs.cancel()
            self._debounce_timer.start(_EDIT_DEBOUNCE_MS)
        self._display_result()
        self._update_job_widgets()

    def _handle_extent_change(self) -> None:
        if self._should_preview():
            self._debounce_timer.start(_PAN_DEBOUNCE_MS)

    def _handle_layer_removed(self) -> None:
        # If closing the project removed the layer, `result` has been cleared by now.
        if self.result:
            self._state.set_option(DockOption.LIVE_PREVIEW, False)

    def _update_option_widgets(self) -> None:
        state = self._state
        self.live_check.setChecked(bool(state.options[DockOption.LIVE_PREVIEW]))
        self.display_combo.setCurrentIndex(state.options[DockOption.SHOW_CONFIDENCE])
        self.detail_combo.setCurrentIndex(state.options[DockOption.DETAIL])
        self.other_check.setChecked(state.has_other_class)
        self.other_check.setEnabled(state.labelled_class_count != 1)
        self.threshold_slider.setEnabled(state.has_other_class)
        with QSignalBlocker(self.threshold_slider):
            self.threshold_slider.setValue(state.options[DockOption.OTHER_THRESHOLD])
        self._threshold_label.setText(f"{state.other_threshold:.2f}")

    def _update_job_widgets(self) -> None:
        is_suggesting = self._suggestion_jobs.is_busy
        self.progress_bar.reset()
        self.progress_bar.setVisible(self.jobs.is_busy or is_suggesting)
        can_suggest = self._is_engine_ready and self._state.can_train and not is_suggesting
        self.suggestion_bar.suggest_button.setEnabled(can_suggest)
        self.display_combo.setEnabled(self.live_check.isChecked())

    def _get_live_preview(self) -> LivePreview:
        if self._live_preview is None:
            assert self._state.image_source is not None  # nosec B101
            self._live_preview = LivePreview(self._state.image_source, self._state.train_options)
        return self._live_preview

    def _discard_model(self) -> None:
        """Drop the model, the maps and the suggestions of the previous image or options."""
        self.jobs.cancel()
        self._suggestion_jobs.cancel()
        self.preview_layer.remove_layer()
        self.suggestion_bar.show_points(None)
        if self._live_preview:
            # On the worker thread, as a cancelled job may still be using the files.
            self.jobs.executor.submit(self._live_preview.close)
        self._live_preview = None
        self._preview_inputs = ()
        self.result = None

    def _start_preview(self, full_view: bool = False) -> None:
        """Preview the canvas's extent. Unless `full_view` is set, only a large view's centre."""
        labels = self._state.labels
        if not (self._should_preview() and labels):
            return
        if self.jobs.is_busy and not self._is_mapping_full_view:
            # The running job may be training, which a pan should not cancel.
            self._debounce_timer.start(_EDIT_DEBOUNCE_MS)
            return
        live_preview = self._get_live_preview()
        view = self._get_canvas_extent()
        threshold = self.threshold_slider.value() / 100

        def update_preview(feedback: Feedback) -> tuple[PreviewResult, bool]:
            return live_preview.update(
                labels,
                view,
                threshold=threshold,
                full_view=full_view,
                engine=start_engine(),
                feedback=feedback,
            )

        self._is_mapping_full_view = full_view
        self.jobs.start_job(update_preview, self._handle_result)

    def _get_canvas_extent(self) -> Extent:
        box = self._canvas.extent()
        crs_wkt = get_crs_wkt(self._canvas.mapSettings().destinationCrs())
        return Extent(box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum(), crs_wkt)

    def _handle_result(self, outcome: tuple[PreviewResult, bool]) -> None:
        previous_result = self.result
        self.result, is_partial = outcome
        self._display_result()
        if previous_result and previous_result != self.result:
            previous_result.delete_files()
        self.status_label.set_text("Mapping the rest of the view…" if is_partial else "")
        if is_partial and not self._debounce_timer.isActive():
            self._start_preview(full_view=True)

    def _show_error(self, message: str) -> None:
        self.preview_layer.remove_layer()
        self.result = None
        self.status_label.set_text(message)

    def _display_result(self) -> None:
        if not self._should_preview():
            self.preview_layer.remove_layer()
            if self._is_engine_ready:  # otherwise the label explains why it is not
                self.status_label.set_text("")
        elif self.result:
            is_confidence = bool(self._state.options[DockOption.SHOW_CONFIDENCE])
            path = self.result.maps.confidence if is_confidence else self.result.maps.classes
            assert path is not None  # nosec B101
            self.preview_layer.show_raster(path, is_confidence, self._state.image_layer)

    def _suggest_points(self) -> None:
        labels = self._state.labels
        if not labels:
            return
        live_preview = self._get_live_preview()
        self._suggestion_jobs.start_job(
            lambda feedback: live_preview.suggest_points(
                labels, engine=start_engine(), feedback=feedback
            ),
            self.suggestion_bar.show_points,
        )


def _try_start_engine(_: Feedback) -> UserError | None:
    try:
        start_engine()
    except UserError as error:
        return error
    return None
