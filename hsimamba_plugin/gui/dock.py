"""The dock widget, which holds the Train, Finish and Validate pages."""

import html
from pathlib import Path
from typing import Any

import processing
from qgis.core import QgsProcessingException, QgsProject
from qgis.gui import QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QKeySequence
from qgis.PyQt.QtWidgets import QFrame, QPushButton, QTabWidget, QVBoxLayout, QWidget

from .finish.page import FinishPage
from .install_prompt import InstallPrompt
from .state import DockState
from .train.classes import CLASS_SHORTCUTS, ClassPanel
from .train.dialog_parameters import (
    build_classify_parameters,
    build_input_parameters,
    show_classification_result,
)
from .train.preview import PreviewPanel
from .train.roi_toolbar import RoiToolbar
from .train.source import SourcePanel
from .train.spectra import SpectraPanel
from .validate.page import ValidatePage
from .widgets.controls import MessageLabel, load_icon

_TITLE = "HSIMamba"


class TrainingDock(QgsDockWidget):
    """Lays out the three pages, connects them, and handles their keyboard shortcuts.

    Args:
        iface: QGIS's interface.

    Attributes:
        state: The state that all pages share.
        algorithm_dialog: The Processing dialog that the dock opened last, or None.
    """

    def __init__(self, iface: Any) -> None:
        super().__init__(_TITLE, iface.mainWindow())
        self.setObjectName("hsimambaDock")
        self._iface = iface
        self._canvas = iface.mapCanvas()
        self.algorithm_dialog: Any = None
        self.state = DockState(self)

        self.roi_toolbar = RoiToolbar(iface, self.state)
        self.source_panel = SourcePanel(self.state)
        self.class_panel = ClassPanel(self.state)
        self.spectra_panel = SpectraPanel(self._canvas, self.state)
        self.preview_panel = PreviewPanel(iface, self.state)
        self.finish_page = FinishPage(iface, self.state)
        self.validate_page = ValidatePage(iface, self.state)
        self.install_prompt = InstallPrompt()
        self.install_prompt.hide()
        self.hint_label = MessageLabel()
        self.example_button = QPushButton(load_icon("example"), "Load the Example")
        self.classify_button = QPushButton(load_icon("trainandclassify"), "Classify…")
        self.classify_button.setToolTip(
            "Map the whole image, and save the map, model and report next to the ROIs"
        )
        self.pages = QTabWidget(documentMode=True)
        self.pages.addTab(self._create_train_page(), "Train")
        self.pages.addTab(self.finish_page, "Finish")
        self.pages.addTab(self.validate_page, "Validate")
        self.setWidget(self.pages)

        self._connect_signals()
        self.state.restore_from_project()

    def shut_down(self) -> None:
        """Stop all background jobs, and disconnect from QGIS."""
        self._canvas.removeEventFilter(self)
        self.visibilityChanged.disconnect(self._handle_visibility_change)
        self.validate_page.shut_down()
        self.state.close()
        for component in (
            self.finish_page,
            self.roi_toolbar,
            self.source_panel,
            self.spectra_panel,
            self.preview_panel,
            self.install_prompt,
        ):
            component.shut_down()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Handle the class shortcuts, undo and redo. Text boxes consume these keys first."""
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        if self.pages.currentWidget() is not self.validate_page:
            return self._handle_drawing_key(watched, event)
        if _has_command_modifier(event) or not self.validate_page.labeller.handle_key(event):
            return False
        event.accept()
        return True

    def _handle_drawing_key(self, watched: Any, event: Any) -> bool:
        """Handle a key on the Train or the Finish page, and return whether it is consumed."""
        is_key_press = event.type() == QEvent.Type.KeyPress
        is_finish_page = self.pages.currentWidget() is self.finish_page
        toolbar = self.finish_page.correction_toolbar if is_finish_page else self.roi_toolbar
        # Keys on the canvas belong to QGIS unless one of the toolbar's tools is active.
        is_dock_key = watched is not self._canvas or toolbar.is_drawing
        for key_sequence, action in (
            (QKeySequence.StandardKey.Undo, toolbar.undo_action),
            (QKeySequence.StandardKey.Redo, toolbar.redo_action),
        ):
            if is_dock_key and event.matches(key_sequence):
                event.accept()  # accepting ShortcutOverride suppresses QGIS's own shortcut
                if is_key_press:
                    action.trigger()
                return True

        is_class_shortcut = event.text() in CLASS_SHORTCUTS and not _has_command_modifier(event)
        if is_key_press and is_class_shortcut and not self.isHidden():
            selector = self.finish_page.correction_toolbar if is_finish_page else self.class_panel
            selector.select_class(CLASS_SHORTCUTS.index(event.text()))
            return is_dock_key
        return False

    def _create_train_page(self) -> QWidget:
        content = QWidget()
        content_layout = QVBoxLayout(content)
        content_layout.setContentsMargins(4, 4, 4, 0)
        content_layout.addWidget(self.install_prompt)
        content_layout.addWidget(self.hint_label)
        content_layout.addWidget(self.example_button)
        content_layout.addWidget(self.source_panel)
        content_layout.addWidget(self.class_panel, 1)
        content_layout.addWidget(self.preview_panel)
        content_layout.addWidget(self.spectra_panel)

        scroll_area = QgsScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        scroll_area.setWidget(content)
        scroll_area.setVerticalOnly(True)
        scroll_area.setMinimumWidth(self.fontMetrics().horizontalAdvance("0" * 31))

        page = QWidget()
        page_layout = QVBoxLayout(page)
        page_layout.setContentsMargins(0, 0, 0, 2)
        page_layout.setSpacing(4)
        page_layout.addWidget(self.roi_toolbar)
        page_layout.addWidget(scroll_area)
        page_layout.addWidget(self.classify_button)
        return page

    def _connect_signals(self) -> None:
        labeller = self.validate_page.labeller
        self.install_prompt.installed.connect(self.preview_panel.check_engine)
        self.preview_panel.setup_required.connect(self.install_prompt.setVisible)
        self.example_button.clicked.connect(self._load_example)
        self.classify_button.clicked.connect(self._open_classify_dialog)
        self.spectra_panel.export_button.clicked.connect(self._open_export_dialog)
        self.spectra_panel.spectra_changed.connect(self.class_panel.set_class_spectra)
        self.spectra_panel.spectra_changed.connect(labeller.set_class_spectra)
        self.pages.currentChanged.connect(self._deactivate_tools)
        self.state.changed.connect(self._update_widgets)
        self.state.warning_posted.connect(self._show_warning)
        self.state.info_posted.connect(self._show_info)
        self.visibilityChanged.connect(self._handle_visibility_change)
        for widget in (
            self,
            self.class_panel.table,
            self.spectra_panel.pair_list,
            labeller.choice_list,
            self._canvas,
        ):
            widget.installEventFilter(self)

    def _update_widgets(self) -> None:
        has_image = bool(self.state.image_layer)
        self.hint_label.set_text(self._get_hint())
        self.example_button.setVisible(not has_image)
        self.spectra_panel.setVisible(has_image)
        self.classify_button.setEnabled(self.state.can_train)

    def _get_hint(self) -> str:
        """Return the error or the next step to show at the top of the Train page."""
        state = self.state
        if not state.image_layer:
            return "Add a hyperspectral image to the project (Layer menu), or try the example."
        if state.image_error:
            return state.image_error
        if state.roi_editor and state.roi_editor.read_error:
            return state.roi_editor.read_error
        if not state.spectrum_reader or state.can_train:
            return ""
        if not state.classes:
            return "Add a class with the + button, then draw a few areas (ROIs) of it on the image."
        return "Draw an ROI, and a preview of the map appears."

    def _handle_visibility_change(self) -> None:
        # A dock that is tabbed behind another is invisible but not hidden, and keeps its preview.
        self.preview_panel.set_active(not self.isHidden())
        if self.isHidden():
            self._deactivate_tools()

    def _deactivate_tools(self, *_: object) -> None:
        self.roi_toolbar.deactivate_tools()
        self.finish_page.correction_toolbar.deactivate_tools()
        self.validate_page.labeller.stop_labelling()
        self.preview_panel.suggestion_bar.show_points(None)

    def _show_warning(self, text: str) -> None:
        self._iface.messageBar().pushWarning(_TITLE, html.escape(text))

    def _show_info(self, text: str) -> None:
        self._iface.messageBar().pushInfo(_TITLE, html.escape(text))

    def _load_example(self) -> None:
        project = QgsProject.instance()
        previous_ids = set(project.mapLayers())
        try:
            results = processing.runAndLoadResults("hsimamba:example", {})
        except QgsProcessingException as error:
            self._show_warning(str(error))
            return
        layers_by_path = {
            Path(layer.source()): layer
            for layer_id, layer in project.mapLayers().items()
            if layer_id not in previous_ids
        }
        image_layer = layers_by_path[Path(results["IMAGE"])]
        self.state.set_image_layer(image_layer)
        self.state.set_roi_layer(layers_by_path[Path(results["TRAINING"])])
        map_settings = self._canvas.mapSettings()
        extent = map_settings.layerExtentToOutputExtent(image_layer, image_layer.extent())
        self._canvas.zoomToFeatureExtent(extent)

    def _open_classify_dialog(self) -> None:
        if editor := self.state.roi_editor:
            self._open_dialog("trainandclassify", build_classify_parameters(self.state, editor))
            self.algorithm_dialog.algorithmFinished.connect(self._handle_classify_finished)

    def _open_export_dialog(self) -> None:
        if editor := self.state.roi_editor:
            self._open_dialog("exportspectra", build_input_parameters(self.state, editor))

    def _open_dialog(self, algorithm_name: str, parameters: dict[str, Any]) -> None:
        algorithm_id = f"hsimamba:{algorithm_name}"
        self.algorithm_dialog = processing.createAlgorithmDialog(algorithm_id, parameters)
        self.algorithm_dialog.show()

    def _handle_classify_finished(self, succeeded: bool, results: dict[str, Any]) -> None:
        self.preview_panel.check_engine()  # the algorithm may have installed it
        if succeeded:
            show_classification_result(self.state, results)


def _has_command_modifier(event: Any) -> bool:
    """Return whether Ctrl or Alt is held. Shift is allowed, as some layouts need it for digits."""
    modifiers = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier
    return bool(event.modifiers() & modifiers)
