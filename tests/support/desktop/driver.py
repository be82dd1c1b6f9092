"""Simulates a user of the dock inside the QGIS desktop."""

from qgis import utils
from qgis.core import QgsCoordinateTransform, QgsPointXY, QgsProject
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QToolButton

from .events import run_event_loop, wait_until

LEFT_BUTTON = Qt.MouseButton.LeftButton
RIGHT_BUTTON = Qt.MouseButton.RightButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
CONTROL_MODIFIER = Qt.KeyboardModifier.ControlModifier


class DesktopDriver:
    """Sends mouse and keyboard events to the dock and to the map canvas.

    A `position` is a fractional (row, column) pair on the dock's image.

    Attributes:
        directory: The directory for the files of the current test.
    """

    def __init__(self, directory):
        self.directory = directory
        self.iface = utils.iface
        self.canvas = self.iface.mapCanvas()
        self.project = QgsProject.instance()
        self.window = self.iface.mainWindow()
        self.window.setGeometry(0, 0, 1280, 900)
        self.window.activateWindow()

    @property
    def plugin(self):
        return utils.plugins["hsimamba_plugin"]

    @property
    def dock(self):
        return self.plugin.dock

    @property
    def state(self):
        return self.dock.state

    def click_button(self, control):
        """Click `control`, which is a button, or an action that has a tool button."""
        button = control
        if hasattr(control, "trigger"):
            container = self.window if control is self.plugin.action else self.dock
            tool_buttons = container.findChildren(QToolButton)
            button = next(child for child in tool_buttons if child.defaultAction() is control)
        assert button.isEnabled()
        assert button.isVisible()
        QTest.mouseClick(button, LEFT_BUTTON)
        run_event_loop()

    def select_item(self, combo_box, text):
        combo_box.setCurrentIndex(combo_box.findText(text))
        combo_box.activated.emit(combo_box.currentIndex())

    def send_key(self, key, modifier=NO_MODIFIER):
        QTest.keyClick(QApplication.focusWidget(), key, modifier)

    def send_text(self, text):
        """Send `text` and then Return to the widget that has the focus."""
        QTest.keyClicks(QApplication.focusWidget(), text)
        self.send_key(Qt.Key.Key_Return)
        run_event_loop()

    def add_class(self, name):
        self.click_button(self.dock.class_panel.add_action)
        self.send_text(name)

    def select_page(self, title):
        pages = self.dock.pages
        titles = [pages.tabText(index) for index in range(pages.count())]
        pages.setCurrentIndex(titles.index(title))
        run_event_loop()

    def select_tool(self, name):
        """Activate the map tool `name` of the page that is visible."""
        page = self.dock.finish_page
        toolbar = page.correction_toolbar if page.isVisible() else self.dock.roi_toolbar
        action = toolbar.tools[name].action()
        if not action.isChecked():
            self.click_button(action)

    def to_map_point(self, position):
        """Return `position` in the canvas's CRS."""
        row, col = position
        layer = self.state.image_layer
        x = layer.extent().xMinimum() + col * layer.rasterUnitsPerPixelX()
        y = layer.extent().yMaximum() - row * layer.rasterUnitsPerPixelY()
        canvas_crs = self.canvas.mapSettings().destinationCrs()
        transform = QgsCoordinateTransform(layer.crs(), canvas_crs, self.project)
        return transform.transform(QgsPointXY(x, y))

    def to_screen_point(self, position):
        """Return `position` in the canvas's widget coordinates, as a QPointF."""
        map_to_pixel = self.canvas.getCoordinateTransform()
        return map_to_pixel.transform(self.to_map_point(position)).toQPointF()

    def move_mouse(self, position):
        # QTest.mouseMove moves the real pointer, whose event arrives after an unknown delay.
        no_button = Qt.MouseButton.NoButton
        point = self.to_screen_point(position)
        event = QMouseEvent(QEvent.Type.MouseMove, point, no_button, no_button, NO_MODIFIER)
        QApplication.sendEvent(self.canvas.viewport(), event)

    def click_canvas(self, position, button=LEFT_BUTTON):
        self._send_mouse_event(QTest.mouseClick, position, button)

    def draw_rectangle(self, first_corner, opposite_corner):
        self.select_tool("rectangle")
        self._send_mouse_event(QTest.mousePress, first_corner)
        self.move_mouse(opposite_corner)
        self._send_mouse_event(QTest.mouseRelease, opposite_corner)

    def draw_polygon(self, *corners):
        self.select_tool("polygon")
        for corner in corners:
            self.move_mouse(corner)
            self.click_canvas(corner)
        self.click_canvas(corners[-1], RIGHT_BUTTON)

    def click_wand(self, position):
        """Click with the magic wand, and wait until the ROI has been added."""
        self.select_tool("wand")
        self.click_canvas(position)
        wait_until(lambda: not self.dock.roi_toolbar.wand_tool.click_jobs.is_busy)

    def add_image(self, path, name):
        """Add a raster to an empty project, and wait until the dock and the canvas show it."""
        layer = self.iface.addRasterLayer(path, name)
        # QGIS sets the project's CRS and the canvas's extent when the first layer reaches it.
        wait_until(lambda: self.state.spectrum_reader and layer in self.canvas.layers())
        return layer

    def read_class_table(self):
        """Return the name, ROI count and pixel count of each class, once they are up to date."""
        run_event_loop()
        wait_until(lambda: not (self.state.roi_editor and self.state.roi_editor.is_reading))
        wait_until(lambda: self.state.spectrum_reader and not self.dock.spectra_panel.jobs.is_busy)
        table = self.dock.class_panel.table
        return [
            [table.item(row, column).text() for column in (1, 2, 3)]
            for row in range(table.rowCount())
        ]

    def wait_for_preview(self):
        """Return the preview's layer, once it is up to date."""
        panel = self.dock.preview_panel
        run_event_loop()
        wait_until(lambda: self.state.spectrum_reader and not panel.is_updating)
        assert panel.preview_layer.layer, panel.status_label.text()
        return panel.preview_layer.layer

    def wait_for_rendering(self):
        """Redraw the canvas, and wait until that has finished."""
        completions = []
        connection = self.canvas.mapCanvasRefreshed.connect(lambda: completions.append(True))
        self.canvas.refresh()
        wait_until(lambda: completions and not self.canvas.isDrawing())
        self.canvas.mapCanvasRefreshed.disconnect(connection)

    def close_algorithm_dialog(self):
        self.dock.algorithm_dialog.close()
        run_event_loop()
        self.window.activateWindow()
        wait_until(self.window.isActiveWindow)

    def pop_messages(self):
        """Return the texts in QGIS's message bar, and clear it."""
        message_bar = self.iface.messageBar()
        texts = [item.text() for item in message_bar.items()]
        message_bar.clearWidgets()
        return texts

    def discard_project(self):
        """Close the project without saving it or its layers."""
        for layer in self.project.mapLayers().values():
            if layer.isEditable():
                layer.rollBack()
        self.project.setDirty(False)
        self.iface.newProject(False)

    def _send_mouse_event(self, send, position, button=LEFT_BUTTON):
        self.canvas.setFocus()
        send(self.canvas.viewport(), button, NO_MODIFIER, self.to_screen_point(position).toPoint())
