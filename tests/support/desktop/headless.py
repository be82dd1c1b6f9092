"""The real dock on a real map canvas, without the QGIS desktop."""

from contextlib import contextmanager
from unittest.mock import MagicMock

from qgis.core import QgsProject
from qgis.gui import QgsAdvancedDigitizingDockWidget, QgsMapCanvas
from qgis.PyQt.QtWidgets import QMainWindow

from hsimamba_plugin.gui.dock import TrainingDock


@contextmanager
def open_headless_dock():
    """Yield a dock, and clear the project afterwards. It is never shown, so it starts no engine."""
    window = QMainWindow()
    canvas = QgsMapCanvas(window)
    digitizing_dock = QgsAdvancedDigitizingDockWidget(canvas)
    iface = MagicMock(
        mainWindow=lambda: window,
        mapCanvas=lambda: canvas,
        cadDockWidget=lambda: digitizing_dock,
        iconSize=lambda _: window.iconSize(),
    )
    dock = TrainingDock(iface)
    try:
        yield dock
    finally:
        dock.shut_down()
        QgsProject.instance().clear()
