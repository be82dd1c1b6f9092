"""Registers the Processing provider, the menu entry and the dock with QGIS."""

import sys
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt

from ..core.package import PACKAGE_DIRECTORY
from ..processing import engine
from ..processing.provider import Provider
from .log_handler import QgisLogHandler

_MENU_TITLE = "&HSIMamba"
_ACTION_TITLE = "HSIMamba Training Dock"


class Plugin:
    """The object that QGIS holds while the plugin is enabled.

    Attributes:
        iface: QGIS's interface, or None under qgis_process.
        provider: The Processing provider, after `initProcessing`.
        action: The action that toggles the dock, after `initGui`.
        dock: The dock. It is created on first use, so that it adds nothing to QGIS's start-up time.
    """

    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.action: Any = None
        self.dock: Any = None
        self._log_handler = QgisLogHandler()

    def initProcessing(self) -> None:
        """Register the provider and its Processing models, unless that has been done."""
        if self.provider is None:
            self.provider = Provider()
            self.provider.preload_engine(QgsApplication.arguments())
            QgsApplication.processingRegistry().addProvider(self.provider)
            self.provider.load_models()

    def initGui(self) -> None:
        """Register the provider, and add the dock's action to the toolbar and the Raster menu."""
        from ..gui.install_prompt import InstallDialogLauncher
        from ..gui.widgets.controls import create_action

        self.initProcessing()
        main_window = self.iface.mainWindow()
        engine.prompt_for_setup = InstallDialogLauncher(main_window).prompt_user
        self.action = create_action(main_window, "plugin", _ACTION_TITLE, self._toggle_dock)
        self.action.setObjectName("hsimambaDockAction")
        self.action.setCheckable(True)
        self.iface.addToolBarIcon(self.action)
        self.iface.addPluginToRasterMenu(_MENU_TITLE, self.action)

    def unload(self) -> None:
        """Remove everything that the plugin added, and stop the engine's processes."""
        if self.dock is not None:
            self.dock.shut_down()
            self.iface.removeDockWidget(self.dock)
            self.dock.deleteLater()
            self.dock = None
        if self.action is not None:
            self.iface.removeToolBarIcon(self.action)
            self.iface.removePluginRasterMenu(_MENU_TITLE, self.action)
            self.action.deleteLater()
            self.action = None
        engine.prompt_for_setup = None
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
        # An engine can be running only if a job has imported the client.
        if client := sys.modules.get(f"{PACKAGE_DIRECTORY.name}.runtime.client"):
            client.stop_engines()
        self._log_handler.close()

    def _toggle_dock(self) -> None:
        if self.dock is None:
            from ..gui.dock import TrainingDock

            self.dock = TrainingDock(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
            self.dock.visibilityChanged.connect(self.action.setChecked)
        self.dock.setUserVisible(self.action.isChecked())
