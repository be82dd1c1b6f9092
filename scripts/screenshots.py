"""Regenerate docs/images/ by following docs/guide/walkthrough.md in the QGIS desktop.

Usage: ./dev run python scripts/screenshots.py [OUTPUT_DIRECTORY]
"""

import sys
import tempfile
from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar

from hsimamba_plugin.gui.project_keys import DockOption

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from support.desktop.events import wait_until  # noqa: E402
from support.desktop.launcher import launch_desktop  # noqa: E402

# Opposite (row, column) corners of ROIs in fields of the example image.
RECTANGLES = {
    "Woods": [((122, 92), (132, 104)), ((14, 122), (20, 130))],
    "Corn": [((33, 30), (41, 44)), ((76, 80), (84, 90))],
    "Soybean": [((84, 36), (100, 48)), ((14, 30), (21, 42))],
    "Grass": [((98, 56), (108, 68))],
    "Wheat": [((119, 28), (123, 44))],
}
WAND_POSITION = (45.5, 130.5)
HIDDEN_TOOLBARS = ("mDigitizeToolBar", "mLabelToolBar", "mDataSourceManagerToolBar")


def set_up_window(driver):
    """Open the dock, and hide the parts of the window of `driver` that the manual does not use."""
    window = driver.window
    window.resize(1180, 830)
    for toolbar in window.findChildren(QToolBar):
        if toolbar.objectName() in HIDDEN_TOOLBARS:
            toolbar.hide()
    window.findChild(QDockWidget, "Browser").hide()
    driver.plugin.action.trigger()
    docks = [driver.dock, window.findChild(QDockWidget, "Layers")]
    window.resizeDocks(docks, [320, 240], Qt.Orientation.Horizontal)


def load_example_image(driver):
    """Load the example through `driver`, in true colour and without its ROIs."""
    driver.click_button(driver.dock.example_button)
    driver.state.set_roi_layer(None)
    for layer in list(driver.project.mapLayers().values()):
        if layer is not driver.state.image_layer:
            driver.project.removeMapLayer(layer)
    wait_until(lambda: driver.state.spectrum_reader)
    driver.click_button(driver.dock.source_panel.true_colour_action)
    driver.canvas.zoomToFullExtent()


def classify_image(driver):
    """Run the Classify dialog through `driver`, and close the windows that it opens."""
    dock = driver.dock
    driver.click_button(dock.classify_button)
    driver.click_button(dock.algorithm_dialog.runButton())
    wait_until(lambda: dock.finish_page.map_combo.layer)
    driver.close_algorithm_dialog()
    for panel in driver.window.findChildren(QDockWidget):
        if panel.windowTitle() == "Results Viewer":
            panel.hide()
    driver.canvas.zoomToFullExtent()


def run_in_desktop(driver, output_directory):
    """Follow the walkthrough with `driver`, and save the screenshots in `output_directory`."""

    def save_screenshot(name):
        driver.pop_messages()
        driver.read_class_table()  # waits for the pixel counts and the plot
        driver.wait_for_rendering()
        driver.window.grab().save(f"{output_directory}/{name}.png", quality=0)

    set_up_window(driver)
    load_example_image(driver)
    dock = driver.dock
    driver.state.set_option(DockOption.LIVE_PREVIEW, False)
    for class_name, rectangles in RECTANGLES.items():
        driver.add_class(class_name)
        for corners in rectangles:
            driver.draw_rectangle(*corners)
    driver.add_class("Hay")
    driver.select_tool("wand")
    driver.move_mouse(WAND_POSITION)
    wait_until(dock.roi_toolbar.wand_tool.rubber_band.numberOfVertices)
    save_screenshot("wand")

    driver.click_wand(WAND_POSITION)
    driver.state.set_option(DockOption.LIVE_PREVIEW, True)
    driver.select_tool("polygon")
    driver.wait_for_preview()
    save_screenshot("dock")

    suggestion_bar = dock.preview_panel.suggestion_bar
    driver.state.set_option(DockOption.SHOW_CONFIDENCE, True)
    driver.click_button(suggestion_bar.suggest_button)
    wait_until(suggestion_bar.marker.isVisible)
    driver.wait_for_preview()
    save_screenshot("where-next")

    classify_image(driver)
    finish_page = dock.finish_page
    driver.select_page("Finish")
    driver.draw_polygon((106, 70), (106, 84), (116, 84))
    QTest.keyClicks(finish_page.merge_edit, "Grass, Hay = Grassland")
    finish_page.min_area_spin.setValue(1)
    driver.click_button(finish_page.run_button)
    wait_until(lambda: not finish_page.jobs.is_busy)
    # The last line names a temporary directory.
    finish_page.status_label.setText(finish_page.status_label.text().rpartition("\n")[0])
    save_screenshot("finish")

    labeller = dock.validate_page.labeller
    driver.select_page("Validate")
    driver.click_button(dock.validate_page.start_button)
    wait_until(lambda: labeller.is_active and labeller.plot.pixel_spectrum is not None)
    save_screenshot("validate")


def main():
    """Start QGIS with a temporary profile, and take the screenshots."""
    output_directory = Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT / "docs" / "images"
    with tempfile.TemporaryDirectory() as profile_directory:
        launch_desktop(__file__, profile_directory, str(output_directory))


if __name__ == "__main__":
    main()
