"""Scenarios for the Train page. test_dock.py runs them in order, inside the QGIS desktop."""

import os
import sys

import numpy as np
from dock_steps import (
    CUBE,
    EXISTING_FILE_TEXT,
    MARKUP_NAME,
    TRUTH,
    UNIFORM_CUBE,
    add_four_classes,
    draw_three_rois,
    list_preview_files,
    open_scene,
    read_preview,
    read_saved_rois,
)
from qgis.core import Qgis, QgsVectorLayer
from qgis.PyQt.QtCore import Qt

from support import factories
from support.desktop.driver import CONTROL_MODIFIER, RIGHT_BUTTON
from support.desktop.events import wait_until


def test_dock_shows_hint_when_project_is_empty(driver):
    """This scenario must run first: it opens the dock for all others."""
    assert "hsimamba_plugin.gui.dock" not in sys.modules
    os.environ["HSIMAMBA_PYTHON"] = str(driver.directory / "no-python")
    try:
        driver.click_button(driver.plugin.action)
        dock = driver.dock
        wait_until(dock.preview_panel.status_label.text)
    finally:
        del os.environ["HSIMAMBA_PYTHON"]
    assert "Add a hyperspectral image" in dock.hint_label.text()
    assert dock.example_button.isVisible()
    assert not dock.classify_button.isEnabled()
    assert "no longer at" in dock.preview_panel.status_label.text()
    assert not dock.install_prompt.isVisible()  # HSIMAMBA_PYTHON would override a new engine
    assert not driver.project.isDirty()


def test_composite_buttons_select_nearest_bands(driver):
    layer = open_scene(driver)
    panel = driver.dock.source_panel
    assert panel.image_combo.currentLayer() is layer
    driver.click_button(panel.infrared_action)
    assert layer.renderer().usesBands() == [16, 9, 6]
    driver.click_button(panel.true_colour_action)
    assert layer.renderer().usesBands() == [9, 6, 3]
    # The previous scenario's engine error disappears at the next check.
    wait_until(lambda: not driver.dock.preview_panel.status_label.text())


def test_class_table_adds_classes_and_rejects_duplicate_name(driver):
    add_four_classes(driver)
    names = [row[0] for row in driver.read_class_table()]
    assert names == ["O'Brien 2", MARKUP_NAME, "Water", "Unused"]
    assert (driver.directory / "scene_rois.gpkg").read_text() == EXISTING_FILE_TEXT

    driver.pop_messages()
    driver.click_button(driver.dock.class_panel.rename_action)
    driver.send_text(MARKUP_NAME)
    assert "&lt;b&gt;&amp;" in driver.pop_messages()[0]
    assert driver.read_class_table()[3][0] == "Unused"


def test_map_tools_draw_when_canvas_has_another_crs(driver):
    add_four_classes(driver, UNIFORM_CUBE)
    driver.send_key("1")
    driver.draw_rectangle((4, 2), (10, 10))
    driver.send_key("2")
    driver.draw_polygon((4, 16), (4, 24), (9, 24), (9, 16))
    counts = [row[1:] for row in driver.read_class_table()]
    assert counts == [["1", "48"], ["1", "40"], ["0", "0"], ["0", "0"]]
    assert read_saved_rois(driver) == [(1, "O'Brien 2"), (2, MARKUP_NAME)]
    assert set(np.unique(read_preview(driver))) == {1, 2}

    toolbar = driver.dock.roi_toolbar
    wand = toolbar.wand_tool
    plot = driver.dock.spectra_panel.plot
    driver.send_key("3")
    driver.select_tool("wand")
    driver.move_mouse((20.5, 35.5))
    wait_until(wand.rubber_band.numberOfVertices)
    wait_until(lambda: np.array_equal(plot.pixel_spectrum, UNIFORM_CUBE[:, 20, 35]))
    driver.click_canvas((20.5, 35.5), RIGHT_BUTTON)
    driver.move_mouse((20.5, 5.5))
    stripe_area = wand.rubber_band.asGeometry().area()
    toolbar.tolerance_slider.setValue(1)
    wait_until(lambda: not wand.hover_jobs.is_busy)
    pixel_area = wand.rubber_band.asGeometry().area()
    assert round(stripe_area / pixel_area) == 560
    toolbar.tolerance_slider.setValue(25)
    driver.click_wand((20.5, 5.5))  # adds the pinned region, not the one under the cursor
    assert driver.read_class_table()[2] == ["Water", "1", "560"]


def test_preview_shows_classes_and_confidence(driver):
    draw_three_rois(driver)
    display_combo = driver.dock.preview_panel.display_combo
    assert (read_preview(driver) == TRUTH).mean() > 0.99
    assert driver.wait_for_preview().renderer().classes()[1].label == MARKUP_NAME
    driver.select_item(display_combo, "Confidence")
    assert 0 < read_preview(driver).mean() <= 1
    driver.select_item(display_combo, "Classes")
    assert len(list_preview_files("/*/classes.tif")) == 1


def test_undo_and_redo_update_geopackage(driver):
    draw_three_rois(driver)
    toolbar = driver.dock.roi_toolbar
    expected_table = driver.read_class_table()
    expected_rois = read_saved_rois(driver)
    driver.send_key(Qt.Key.Key_Z, CONTROL_MODIFIER)
    assert read_saved_rois(driver) == expected_rois[:2]
    assert set(np.unique(read_preview(driver))) == {1, 2}
    driver.click_button(toolbar.redo_action)
    assert read_saved_rois(driver) == expected_rois

    merge_menu = driver.dock.class_panel.merge_menu
    merge_menu.aboutToShow.emit()
    assert merge_menu.actions()[1].text() == '<b>&&"'
    merge_menu.actions()[1].trigger()
    assert driver.read_class_table()[1] == [MARKUP_NAME, "2", "96"]
    assert read_saved_rois(driver)[2] == (2, MARKUP_NAME)
    driver.click_button(driver.dock.class_panel.delete_action)
    driver.select_tool("eraser")
    driver.click_canvas((6, 6))
    assert read_saved_rois(driver) == []
    for _ in range(3):
        driver.click_button(toolbar.undo_action)
    assert driver.read_class_table() == expected_table
    assert read_saved_rois(driver) == expected_rois


def test_polygon_is_repaired_when_self_intersecting_and_rejected_outside_image(driver):
    draw_three_rois(driver)
    driver.draw_polygon((20, 2), (30, 10), (20, 10), (30, 2))
    features = driver.state.roi_editor.layer.getFeatures()
    assert [feature.geometry().isGeosValid() for feature in features] == [True] * 4

    driver.click_button(driver.dock.roi_toolbar.undo_action)
    driver.canvas.zoomByFactor(1.5)
    driver.draw_rectangle((-6, 2), (-2, 10))
    assert "outside" in driver.pop_messages()[0]
    assert len(read_saved_rois(driver)) == 3


def test_suggestion_bar_steps_through_points(driver):
    draw_three_rois(driver)
    driver.wait_for_preview()
    bar = driver.dock.preview_panel.suggestion_bar
    driver.click_button(bar.suggest_button)
    wait_until(bar.marker.isVisible)
    first_point = bar.marker.center()
    driver.click_button(bar.next_action)
    assert bar.position_label.text().startswith("2 of")
    assert bar.marker.center() != first_point
    assert driver.canvas.center().distance(bar.marker.center()) < 0.01


def test_point_tool_adds_rois_to_polygon_and_point_layers(driver):
    open_scene(driver)
    driver.select_tool("point")
    driver.click_canvas((5.5, 5.5))
    assert driver.read_class_table() == [["Class 1", "1", "1"]]

    features = [
        (factories.make_point_wkt(9, 5), {"class": "a"}),
        (factories.make_point_wkt(9, 19), {"class": "b"}),
    ]
    path = factories.write_vector(driver.directory / "points.gpkg", features)
    driver.project.addMapLayer(QgsVectorLayer(path, "points"))
    driver.select_item(driver.dock.source_panel.roi_combo, "points")
    driver.read_class_table()
    driver.add_class("c")
    driver.click_canvas((20.5, 35.5))
    assert driver.read_class_table() == [[name, "1", "1"] for name in "abc"]
    assert not driver.dock.roi_toolbar.tools["polygon"].action().isEnabled()
    assert driver.wait_for_preview()
    driver.select_tool("eraser")
    driver.click_canvas((9.5, 5.5))
    assert driver.read_class_table()[0] == ["a", "0", "0"]


def test_polygon_tool_snaps_when_project_enables_snapping(driver):
    draw_three_rois(driver)
    config = driver.project.snappingConfig()
    config.setEnabled(True)
    config.setMode(getattr(Qgis, "SnappingMode", type(config)).AllLayers)
    driver.project.setSnappingConfig(config)
    driver.select_tool("polygon")
    near_corner = (10.3, 11.3)
    snapping = driver.canvas.snappingUtils()
    # QGIS builds the snapping index on demand.
    wait_until(lambda: snapping.snapToMap(driver.to_map_point(near_corner)).isValid())
    driver.draw_polygon(near_corner, (20, 5), (30, 12), (30, 30))
    features = driver.state.roi_editor.layer.getFeatures()
    rectangle, *_, polygon = (feature.geometry() for feature in features)
    assert min(polygon.vertexAt(0).distance(vertex) for vertex in rectangle.vertices()) < 1e-6


def test_preview_covers_large_view(driver):
    open_scene(driver, np.tile(CUBE[::4], (1, 20, 20)).repeat(4, 0))
    driver.draw_rectangle((4, 3), (100, 100))
    assert driver.wait_for_preview().extent() == driver.state.image_layer.extent()


def test_legend_threshold_and_excluded_bands_apply_to_preview_and_dialog(driver):
    open_scene(driver)
    dock = driver.dock
    legend_path = driver.directory / "legend.csv"
    legend_path.write_text("code,name,colour\n7,Weed,#ff0000\n9,Soil,")
    driver.state.load_legend(str(legend_path))
    dock.source_panel.excluded_bands_edit.setText(">900 nm")
    dock.source_panel.excluded_bands_edit.editingFinished.emit()
    assert [row[0] for row in driver.read_class_table()] == ["Weed", "Soil"]

    driver.draw_rectangle((4, 3), (20, 11))
    weed_fractions = {}
    for threshold in (10, 90):
        dock.preview_panel.threshold_slider.setValue(threshold)
        weed_fractions[threshold] = (read_preview(driver) == 7).mean()
    assert weed_fractions[10] > weed_fractions[90]
    assert driver.state.spectrum_reader.axis.positions.max() < 900

    driver.click_button(dock.classify_button)
    parameters = dock.algorithm_dialog.createProcessingParameters()
    driver.close_algorithm_dialog()
    assert parameters["OTHER_THRESHOLD"] == 0.9
    assert parameters["EXCLUDE_BANDS"] == ">900 nm"
    assert parameters["LEGEND"] == str(legend_path)


def test_detail_applies_to_preview_and_dialog(driver):
    noisy_cube, _ = factories.make_scene(40, 42, noise=250)
    open_scene(driver, noisy_cube)
    for index in range(3):
        driver.add_class(f"Kind {index}")
        driver.draw_rectangle((4, 3 + 14 * index), (16, 11 + 14 * index))

    def measure_edge_density(detail_title):
        driver.select_item(driver.dock.preview_panel.detail_combo, detail_title)
        return np.mean(np.diff(read_preview(driver)) != 0)

    fine_density = measure_edge_density("Fine: single pixels")
    coarse_density = measure_edge_density("Coarse: whole fields")
    assert fine_density > 2 * coarse_density

    driver.click_button(driver.dock.classify_button)
    parameters = driver.dock.algorithm_dialog.createProcessingParameters()
    driver.close_algorithm_dialog()
    assert parameters["DETAIL"] == 3


def test_dock_works_without_georeference_or_wavelengths(driver):
    path = driver.directory / "laboratory.tif"
    driver.add_image(factories.write_raster(path, UNIFORM_CUBE, transform=None, epsg=None), "lab")
    driver.pop_messages()
    driver.click_button(driver.dock.source_panel.true_colour_action)
    assert "no wavelengths" in driver.pop_messages()[0]
    driver.draw_rectangle((4, 2), (10, 10))
    driver.add_class("Other")
    driver.click_wand((20.5, 35.5))
    assert driver.read_class_table() == [["Class 1", "1", "48"], ["Other", "1", "560"]]
    assert driver.wait_for_preview().extent() == driver.state.image_layer.extent()
