"""Operates the plugin on Qt 6 with mouse and keyboard. test_qt6.py runs this as a script."""

# ruff: noqa: E402  # the fake QGIS must be installed before the plugin's modules are imported

import importlib
import os
import pkgutil
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from unittest.mock import MagicMock

import fake_qgis4
from PyQt6.QtCore import QObject, QPoint, Qt, QTimer, pyqtSignal
from PyQt6.QtGui import QUndoStack
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QMainWindow, QToolButton

DIRECTORY = Path(sys.argv[1])
APPLICATION = QApplication(["QGIS"])
fake_qgis4.install_modules(DIRECTORY)

import hsimamba_plugin
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.gui import state as state_module
from hsimamba_plugin.gui.install_prompt import InstallPrompt
from hsimamba_plugin.gui.project_keys import DockOption, ProjectKey
from hsimamba_plugin.gui.rois.history import EditBufferHistory
from hsimamba_plugin.modelcard import ClassInfo
from hsimamba_plugin.processing import engine
from hsimamba_plugin.processing.provider import ALGORITHMS
from hsimamba_plugin.runtime import environments
from hsimamba_plugin.workflows.labelling.legend import build_legend, create_entry, rename_entry
from hsimamba_plugin.workflows.labelling.validation import SamplePoint, ValidationSample
from support import factories, stub_wheels
from support.desktop.events import wait_until
from support.runner import CUBE, TRUTH, WAVELENGTHS, make_class_polygons

LEFT_BUTTON = Qt.MouseButton.LeftButton


class FakeRoiEditor(fake_qgis4.MockFallback, QObject):
    """Holds the classes in memory, and records edits with the dock's history on a real stack."""

    changed = pyqtSignal()
    failed = pyqtSignal(str)
    read_error = ""

    def __init__(self, layer, class_field):
        super().__init__()
        self.layer = layer
        self.class_field = class_field
        self.labels = factories.make_vector_labels(make_class_polygons(["Crop", "Sand", "Wood"]))
        self.classes = build_legend(self.labels)
        self.history = EditBufferHistory(layer)

    def add_class(self):
        entry = create_entry(self.classes, is_text_field=True)
        self._set_classes([*self.classes, entry])
        return entry

    def rename_class(self, entry, name):
        renamed = rename_entry(self.classes, entry, name, is_text_field=True)
        self._replace_class(entry, renamed)
        return renamed

    def recolour_class(self, entry, color):
        self._replace_class(entry, replace(entry, color=color))

    def undo(self):
        self.history.undo()

    def _replace_class(self, old_entry, new_entry):
        self._set_classes([new_entry if entry == old_entry else entry for entry in self.classes])

    def _set_classes(self, classes):
        with self.history.record_edit("Edit", MagicMock()):
            self.classes = classes
        self.changed.emit()


def click_action(dock, action):
    buttons = dock.findChildren(QToolButton)
    button = next(button for button in buttons if button.defaultAction() is action)
    QTest.mouseClick(button, LEFT_BUTTON)


def import_qgis_modules():
    """Import every module that uses Qt, including those that the steps below do not reach."""
    for package_name in ("gui", "plugin", "processing"):
        package = importlib.import_module(f"hsimamba_plugin.{package_name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def simulate_missing_engine():
    wheel_directory = DIRECTORY / "wheels"
    wheel_directory.mkdir()
    stub_wheels.write_stub_wheels(wheel_directory)
    os.environ.update(
        PIP_CONFIG_FILE=os.devnull, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(wheel_directory)
    )
    environments.find_spec = lambda package: None  # as in a QGIS without torch


def start_plugin():
    """Load the plugin into a main window, open its dock, and return it."""
    canvas = fake_qgis4.FakeCanvas()
    canvas.extent.return_value = MagicMock(
        xMinimum=lambda: 500000,
        yMinimum=lambda: 5799600,
        xMaximum=lambda: 500400,
        yMaximum=lambda: 5800000,
    )
    canvas.mapSettings().destinationCrs().isValid.return_value = False
    window = QMainWindow()
    window.setCentralWidget(canvas)
    window.resize(900, 900)
    window.show()
    iface = MagicMock(
        mainWindow=lambda: window,
        mapCanvas=lambda: canvas,
        addDockWidget=window.addDockWidget,
        iconSize=lambda _: window.iconSize(),
    )
    plugin = hsimamba_plugin.classFactory(iface)
    plugin.initGui()
    plugin.action.trigger()
    return plugin


def check_algorithms(provider):
    for algorithm_type in ALGORITHMS:
        assert algorithm_type().declare_parameters()
        assert not algorithm_type().icon().isNull()
    formats = provider.supportedOutputRasterLayerFormatAndExtensions()
    assert formats == [("GTiff", "tif"), ("GTiff", "tiff")]


def check_install_prompt(dock):
    """Cancel the prompt in its dialog, and then accept it in the dock."""

    def cancel_dialog():
        prompt = APPLICATION.activeModalWidget().findChild(InstallPrompt)
        QTest.mouseClick(prompt.cancel_button, LEFT_BUTTON)

    QTimer.singleShot(0, cancel_dialog)  # fires in the dialog's event loop
    assert engine.prompt_for_setup() is False

    prompt = dock.install_prompt
    wait_until(prompt.isVisible)
    QTest.mouseClick(prompt.install_button, LEFT_BUTTON)
    assert prompt.progress_bar.isVisible()
    wait_until(lambda: not prompt.jobs.is_busy)
    assert not prompt.error_label.text(), prompt.error_label.text()
    wait_until(prompt.isHidden)


def load_scene(dock, undo_stack):
    path = factories.write_raster(DIRECTORY / "scene.tif", CUBE, wavelengths=WAVELENGTHS)
    state_module.get_raster_source = lambda layer: RasterSource(path)
    state_module.RoiEditor = FakeRoiEditor
    dock.state.set_image_layer(MagicMock())
    dock.state.set_roi_layer(MagicMock(undoStack=lambda: undo_stack), "class")


def check_preview_and_plot(dock):
    plot = dock.spectra_panel.plot
    wait_until(lambda: dock.preview_panel.result and plot.curves)
    class_map = factories.read_raster(dock.preview_panel.result.maps.classes)
    assert (class_map == TRUTH).mean() > 0.97
    plot.show_pixel(CUBE[:, 0, 0].astype(float))
    image = plot.grab().toImage()
    colors = {image.pixel(x, y) for x in range(0, 200, 3) for y in range(100)}
    assert len(colors) > 50


def check_class_panel(dock, undo_stack):
    state = dock.state
    panel = dock.class_panel
    click_action(dock, panel.add_action)
    name_edit = panel.table.indexWidget(panel.table.currentIndex())
    QTest.keyClicks(name_edit, "Water")
    QTest.keyClick(name_edit, Qt.Key.Key_Return)
    wait_until(lambda: state.current_class.name == "Water")

    QTest.keyClick(panel.table, Qt.Key.Key_2)
    assert state.current_class.name == "Sand"
    QTest.keyClick(panel.table, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert (undo_stack.count(), undo_stack.index()) == (2, 1)

    panel.merge_menu.aboutToShow.emit()
    panel.merge_menu.actions()[0].trigger()
    _, merge_target = state.roi_editor.merge_classes.call_args.args
    assert merge_target.name == "Crop"

    sys.modules["qgis.gui"].QgsColorDialog.getColor().name.return_value = "#123456"
    click_action(dock, panel.recolour_action)
    assert state.current_class.color == "#123456"


def check_tools_and_controls(dock):
    tool = dock.roi_toolbar.tools["rectangle"]
    tool.toCanvasCoordinates = lambda point: QPoint(0, 0)
    dock.state.add_roi = MagicMock()
    click_action(dock, tool.action())
    for handle_event in (tool.canvasPressEvent, tool.canvasMoveEvent, tool.canvasReleaseEvent):
        handle_event(MagicMock(button=lambda: LEFT_BUTTON, pixelPoint=lambda: QPoint(30, 20)))
    dock.state.add_roi.assert_called_once()

    QTest.keyClick(dock.roi_toolbar.tolerance_slider, Qt.Key.Key_Right)
    assert dock.state.options[DockOption.WAND_TOLERANCE] == 31
    QTest.keyClick(dock.preview_panel.display_combo, Qt.Key.Key_Down)
    assert dock.state.options[DockOption.SHOW_CONFIDENCE] == 1
    QTest.mouseClick(dock.classify_button, LEFT_BUTTON)
    sys.modules["processing"].createAlgorithmDialog.assert_called_once()


def check_labeller_keys(dock):
    layers = {
        ProjectKey.SAMPLE_LAYER: MagicMock(isModified=lambda: False, id=lambda: "sample"),
        ProjectKey.VALIDATION_MAP_LAYER: MagicMock(),
    }
    dock.state.set_roi_layer(None)
    dock.state.get_layer = layers.get
    dock.state.spectrum_reader = None
    dock.pages.setCurrentWidget(dock.validate_page)

    points = [SamplePoint(feature_id, [[0, 0]] * 4, "") for feature_id in range(3)]
    sample = ValidationSample(points, [ClassInfo(4, "Crop", "#123456")])
    labeller = dock.validate_page.labeller
    labeller.start_labelling(sample, map_crs=MagicMock())
    for key in ("+", Qt.Key.Key_Backspace, "1", "?"):
        QTest.keyClick(labeller.choice_list, key)
    assert [point.label for point in points] == ["Crop", "NA", ""]


def exit_on_exception(*exception_info):
    traceback.print_exception(*exception_info)
    os._exit(1)


def main():
    sys.excepthook = exit_on_exception  # also receives the exceptions of Qt slots
    import_qgis_modules()
    simulate_missing_engine()
    plugin = start_plugin()
    dock = plugin.dock
    undo_stack = QUndoStack(dock)
    check_algorithms(plugin.provider)
    check_install_prompt(dock)
    load_scene(dock, undo_stack)
    check_preview_and_plot(dock)
    check_class_panel(dock, undo_stack)
    check_tools_and_controls(dock)
    check_labeller_keys(dock)
    dock.grab().save(str(DIRECTORY / "dock.png"))
    plugin.unload()
    print("done", flush=True)
    os._exit(0)


main()
