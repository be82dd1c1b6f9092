"""Scenarios from the Classify button to a validation report. test_dock.py runs them."""

import json
from pathlib import Path

import numpy as np
from dock_steps import CUBE, MARKUP_NAME, TRUTH, draw_three_rois
from qgis.PyQt.QtCore import Qt

from support import factories
from support.desktop.driver import CONTROL_MODIFIER
from support.desktop.events import wait_until


def run_classification(driver):
    """Press Classify and then Run, and return the layer of the new map."""
    driver.read_class_table()
    map_combo = driver.dock.finish_page.map_combo
    previous_layer = map_combo.layer
    driver.click_button(driver.dock.classify_button)
    driver.click_button(driver.dock.algorithm_dialog.runButton())
    wait_until(lambda: map_combo.layer is not previous_layer)
    driver.close_algorithm_dialog()
    return map_combo.layer


def get_visible_file_names(driver):
    layers = driver.project.layerTreeRoot().checkedLayers()
    return {Path(layer.source().partition("|")[0]).name for layer in layers}


def label_current_point(driver):
    """Press the key of the true class at the canvas's centre, once its spectrum is plotted."""
    map_settings = driver.canvas.mapSettings()
    centre = map_settings.mapToLayerCoordinates(driver.state.image_layer, driver.canvas.center())
    pixel = driver.state.spectrum_reader.locate_pixel(centre.x(), centre.y())
    plot = driver.dock.validate_page.labeller.plot
    wait_until(lambda: np.array_equal(plot.pixel_spectrum, CUBE[:, pixel.row, pixel.col]))
    driver.send_key(str(TRUTH[pixel.row, pixel.col]))


def test_classify_saves_outputs_next_to_rois_and_shows_map(driver):
    draw_three_rois(driver)
    driver.wait_for_preview()
    layer = run_classification(driver)
    assert (factories.read_raster(layer.source()) == TRUTH).mean() > 0.99
    palette = layer.renderer().classes()
    assert [entry.label for entry in palette] == ["O'Brien 2", MARKUP_NAME, "Water"]
    assert palette[2].color.name() == "#2f74d0"
    for suffix in (".tif", "_confidence.tif", ".hsimamba", "_report.html"):
        assert (driver.directory / f"scene_map{suffix}").is_file()
    assert get_visible_file_names(driver) == {"scene.tif", "scene_rois_2.gpkg", "scene_map.tif"}
    assert Path(run_classification(driver).source()).name == "scene_map_2.tif"


def test_map_is_corrected_finished_and_validated(driver):
    draw_three_rois(driver)
    raw_map_name = run_classification(driver).name()
    finished_map = check_finish_page(driver)
    check_validate_page(driver, true_accuracy=(finished_map == TRUTH).mean())

    # The same points can score another map.
    page = driver.dock.validate_page
    driver.select_item(page.map_combo, raw_map_name)
    driver.click_button(page.report_button)
    wait_until(lambda: not page.jobs.is_busy)
    report = json.loads((driver.directory / "scene_map_validation.json").read_text())
    assert report["overall_accuracy"] > 0.95
    assert "keep the weights" in report["method"]


def check_finish_page(driver):
    """Draw two corrections, undo the second, and return the finished map."""
    driver.select_page("Finish")
    page = driver.dock.finish_page
    page.correction_toolbar.class_combo.setCurrentIndex(2)
    driver.draw_rectangle((20, 0), (40, 6))
    driver.draw_polygon((0, 0), (0, 9), (9, 9))
    driver.send_key(Qt.Key.Key_Z, CONTROL_MODIFIER)
    page.min_area_spin.setValue(0.1)
    driver.click_button(page.run_button)
    wait_until(lambda: not page.jobs.is_busy)

    expected = TRUTH.copy()
    expected[20:, :6] = 3
    actual = factories.read_raster(driver.directory / "scene_map_finished.tif")
    assert (actual == expected).mean() > 0.99
    assert (actual[20:, :6] == 3).all()
    assert (driver.directory / "scene_map_finished_areas.csv").is_file()
    assert "ha" in page.status_label.text()
    return actual


def check_validate_page(driver, true_accuracy):
    """Label a sample, with the project closed and reopened after the third point."""
    driver.select_page("Validate")
    page = driver.dock.validate_page
    labeller = page.labeller
    visible_file_names = get_visible_file_names(driver)
    page.margin_spin.setValue(15)
    driver.click_button(page.start_button)
    wait_until(lambda: labeller.is_active)
    assert get_visible_file_names(driver) <= {"scene.tif", "scene_map_finished_areas.csv"}

    driver.send_key("+")
    driver.send_key(Qt.Key.Key_Backspace)
    label_current_point(driver)
    driver.send_key("?")
    label_current_point(driver)

    project_path = str(driver.directory / "project.qgz")
    driver.project.write(project_path)
    driver.discard_project()
    driver.iface.addProject(project_path)
    driver.read_class_table()
    assert get_visible_file_names(driver) == visible_file_names
    driver.click_button(page.start_button)
    wait_until(lambda: labeller.is_active)
    assert labeller.point_index == 3
    while labeller.is_active:
        label_current_point(driver)

    wait_until(page.open_report_button.isVisible)
    report = json.loads((driver.directory / "scene_map_finished_validation.json").read_text())
    lower, upper = report["overall_accuracy_interval"]
    assert report["area_adjusted"]
    assert lower < true_accuracy < upper < lower + 0.3
    assert report["cautions"][0].startswith("1 of")
    assert get_visible_file_names(driver) == visible_file_names
