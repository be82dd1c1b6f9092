"""The panel that plots the classes' spectra and lists the pairs that are poorly separable."""

import html
from typing import Any

from qgis.gui import QgsCollapsibleGroupBox
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem, QPushButton, QVBoxLayout

from ...core.sources import VectorLabels
from ...legend.classes import ClassKey
from ...workflows.labelling.signatures import ClassSpectra, compute_class_spectra
from ...workflows.labelling.spectrum_reader import SpectrumReader
from ..jobs import JobQueue
from ..state import DockState
from ..widgets.controls import MessageLabel, load_icon
from ..widgets.spectral_plot import Curve, SpectralPlot

_MAX_LISTED_PAIRS = 20
_MAX_VISIBLE_ROWS = 3


class SpectraPanel(QgsCollapsibleGroupBox):
    """Plots each class's signature and the spectrum under the cursor.

    Args:
        canvas: The map canvas.
        state: The dock's state.

    Attributes:
        jobs: Computes the signatures.
        spectra_changed: Signal with the new `ClassSpectra`.
    """

    spectra_changed = pyqtSignal(object)

    def __init__(self, canvas: Any, state: DockState) -> None:
        super().__init__("Spectra")
        self.setObjectName("hsimambaSpectra")
        self._canvas = canvas
        self._state = state
        # The inputs of the latest computation. None before the first.
        self._inputs: tuple[SpectrumReader | None, VectorLabels | None] | None = None
        self._class_spectra = ClassSpectra()
        self._pixel_jobs = JobQueue(self)
        self.jobs = JobQueue(self)

        self.plot = SpectralPlot()
        self.plot.setToolTip(
            "Each class's mean and standard deviation, and the pixel under the cursor"
        )
        self.status_label = MessageLabel()
        self.pair_list = QListWidget(visible=False)
        self.pair_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.export_button = QPushButton(load_icon("exportspectra"), "Export to a Library…")
        layout = QVBoxLayout(self)
        for widget in (self.plot, self.status_label, self.pair_list, self.export_button):
            layout.addWidget(widget)

        self.jobs.failed.connect(self._show_error)
        self.pair_list.itemSelectionChanged.connect(self._update_plot)
        state.changed.connect(self._recompute_spectra)
        state.current_class_changed.connect(self._highlight_current_class)
        canvas.xyCoordinates.connect(self._plot_cursor_spectrum)

    def shut_down(self) -> None:
        """Disconnect from the canvas, and stop the worker threads."""
        self._canvas.xyCoordinates.disconnect(self._plot_cursor_spectrum)
        self.jobs.close()
        self._pixel_jobs.close()

    def _recompute_spectra(self) -> None:
        reader = self._state.spectrum_reader
        labels = self._state.labels
        if (reader, labels) == self._inputs:
            return
        is_new_image = self._inputs is None or reader is not self._inputs[0]
        if is_new_image:
            self._pixel_jobs.cancel()
        # After an ordinary edit, the old curves stay until the new ones are ready.
        if is_new_image or not (labels and labels.features):
            self.jobs.cancel()
            self._show_spectra(ClassSpectra())
        self._inputs = (reader, labels)
        if reader and labels and labels.features:
            self.jobs.start_job(
                lambda feedback: compute_class_spectra(reader, labels, feedback=feedback),
                self._show_spectra,
            )

    def _show_error(self, message: str) -> None:
        self._show_spectra(ClassSpectra())
        self.status_label.set_text(message)

    def _show_spectra(self, class_spectra: ClassSpectra) -> None:
        self.pair_list.clear()  # first, as its selection refers to the old pairs
        self._class_spectra = class_spectra
        self.export_button.setEnabled(bool(class_spectra.signatures))
        self._populate_pair_list()
        if class_spectra.similar_pairs:
            self.status_label.set_text("Hard to tell apart:")
        elif len(class_spectra.signatures) > 1:
            self.status_label.set_text("All classes are easy to tell apart.")
        else:
            self.status_label.set_text("")
        self._update_plot()
        self.spectra_changed.emit(class_spectra)

    def _populate_pair_list(self) -> None:
        class_names = {entry.key: entry.name for entry in self._state.classes}
        pairs = self._class_spectra.similar_pairs[:_MAX_LISTED_PAIRS]
        for pair in pairs:
            first_name = class_names.get(pair.first_key, pair.first_key)
            second_name = class_names.get(pair.second_key, pair.second_key)
            text = f"{pair.distance:.2f}  {first_name} – {second_name}"
            item = QListWidgetItem(text)
            item.setToolTip(
                f"<p>{html.escape(text)}</p>Jeffries-Matusita distance, from 0 (identical) to 2"
            )
            self.pair_list.addItem(item)
        self.pair_list.setVisible(bool(pairs))
        rows_height = min(len(pairs), _MAX_VISIBLE_ROWS) * self.pair_list.sizeHintForRow(0)
        self.pair_list.setFixedHeight(rows_height + 2 * self.pair_list.frameWidth())

    def _highlight_current_class(self) -> None:
        self.pair_list.clearSelection()
        self._update_plot()

    def _get_highlighted_keys(self) -> set[ClassKey]:
        """Return the selected pair of classes, or else the current class."""
        if selected_items := self.pair_list.selectedItems():
            pair = self._class_spectra.similar_pairs[self.pair_list.row(selected_items[-1])]
            return {pair.first_key, pair.second_key}
        current_class = self._state.current_class
        return {current_class.key} if current_class else set()

    def _update_plot(self) -> None:
        reader = self._state.spectrum_reader
        if reader is None:
            self.plot.clear_classes()
            return
        signatures = self._class_spectra.signatures
        highlighted_keys = self._get_highlighted_keys()
        curves = [
            Curve(signatures[entry.key], entry.color, entry.key in highlighted_keys)
            for entry in self._state.classes
            if entry.key in signatures
        ]
        self.plot.show_classes(reader.axis, curves, reader.typical_values)

    def _plot_cursor_spectrum(self, map_point: Any) -> None:
        reader = self._state.spectrum_reader
        if reader is None or not self.plot.isVisible():
            return
        point = self._canvas.mapSettings().mapToLayerCoordinates(self._state.image_layer, map_point)
        self._pixel_jobs.start_job(
            lambda _: reader.read_spectrum(point.x(), point.y()), self.plot.show_pixel
        )
