"""Scenarios in which projects, layers and the plugin come and go. test_dock.py runs them."""

import gc
import sys
import zipfile

from dock_steps import (
    draw_three_rois,
    list_preview_files,
    list_preview_layers,
    open_scene,
    read_saved_rois,
)
from qgis import utils
from qgis.core import QgsRasterLayer, QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest

from support import factories
from support.desktop.driver import CONTROL_MODIFIER
from support.desktop.events import run_event_loop, wait_until


def wait_for_worker(job_queue):
    """Wait until the queue's thread has ended all its jobs, including the cancelled ones."""
    wait_until(job_queue.executor.submit(lambda: None).done)
    run_event_loop()


def test_project_stores_state_without_preview_layer(driver):
    draw_three_rois(driver)
    state = driver.state
    tolerance_slider = driver.dock.roi_toolbar.tolerance_slider
    tolerance_slider.setValue(25)
    state.roi_editor.recolour_class(state.classes[3], "#123456")
    preview_id = driver.wait_for_preview().id()
    expected = (driver.read_class_table(), state.classes, state.current_class)

    project_path = str(driver.directory / "project.qgz")
    driver.project.setFileName(project_path)
    driver.iface.actionSaveProject().trigger()
    with zipfile.ZipFile(project_path) as archive:
        project_xml = archive.read("project.qgs").decode()
    assert preview_id not in project_xml
    assert "HSIMamba preview" not in project_xml
    wait_until(lambda: list_preview_layers(driver))
    driver.wait_for_rendering()
    assert not driver.project.isDirty()

    driver.discard_project()
    wait_until(lambda: not list_preview_files())
    assert not state.image_layer
    assert not driver.project.isDirty()

    driver.iface.addProject(project_path)
    assert (driver.read_class_table(), state.classes, state.current_class) == expected
    assert tolerance_slider.value() == 25
    assert state.roi_editor.is_plugin_layer
    driver.wait_for_preview()
    driver.wait_for_rendering()
    assert not driver.project.isDirty()


def test_dock_recovers_when_layers_in_use_are_removed(driver):
    draw_three_rois(driver)
    state = driver.state
    dock = driver.dock
    live_check = dock.preview_panel.live_check
    state.roi_editor.recolour_class(state.classes[3], "#123456")
    driver.project.removeMapLayer(driver.wait_for_preview())
    wait_until(lambda: not live_check.isChecked())

    QTest.keyClick(live_check, Qt.Key.Key_Space)
    driver.draw_rectangle((30, 2), (35, 10))
    wait_until(lambda: dock.preview_panel.jobs.is_busy)
    driver.project.removeMapLayer(state.roi_editor.layer)
    assert driver.read_class_table() == []
    assert not list_preview_layers(driver)

    # As after a crash, the files alone restore the names, the colours and the empty class.
    path = str(driver.directory / "scene_rois_2.gpkg")
    driver.project.addMapLayer(QgsVectorLayer(path, "reopened"))
    driver.select_item(dock.source_panel.roi_combo, "reopened")
    assert state.roi_editor.is_plugin_layer
    assert len(read_saved_rois(driver)) == 4
    assert len(driver.read_class_table()) == 4
    assert (state.classes[3].name, state.classes[3].color) == ("Unused", "#123456")

    driver.click_wand((20.5, 20.5))
    driver.click_canvas((20.5, 5.5))  # its job is still pending when the image is removed
    image_path = state.image_layer.source()
    driver.project.removeMapLayer(state.image_layer)
    wait_for_worker(dock.roi_toolbar.wand_tool.click_jobs)
    assert dock.example_button.isVisible()
    assert not dock.roi_toolbar.is_drawing
    driver.project.addMapLayer(QgsRasterLayer(image_path, "scene"))
    driver.wait_for_preview()


def test_user_layer_is_edited_but_never_saved(driver):
    open_scene(driver)
    features = [
        (factories.make_box_wkt(4, 3, 6, 6), {"class": "a"}),
        (factories.make_box_wkt(4, 17, 6, 6), {"class": "b"}),
    ]
    path = factories.write_vector(driver.directory / "survey.shp", features)

    def read_files():
        return {file: file.read_bytes() for file in driver.directory.glob("survey.*")}

    original_files = read_files()
    layer = driver.project.addMapLayer(QgsVectorLayer(path, "survey"))
    driver.select_item(driver.dock.source_panel.roi_combo, "survey")
    assert driver.read_class_table() == [["a", "1", "36"], ["b", "1", "36"]]
    driver.add_class("O'Brien")
    driver.draw_rectangle((4, 30), (8, 35))
    assert driver.read_class_table()[2] == ["O'Brien", "1", "20"]
    assert layer.isModified()

    # QGIS's own shortcut now applies to this layer too, and must not undo a second step.
    driver.iface.setActiveLayer(layer)
    driver.send_key(Qt.Key.Key_Z, CONTROL_MODIFIER)
    assert driver.read_class_table()[2] == ["O'Brien", "0", "0"]
    driver.send_key(Qt.Key.Key_Z, CONTROL_MODIFIER)
    assert driver.read_class_table()[2] == ["Class 3", "0", "0"]
    driver.click_button(driver.dock.roi_toolbar.redo_action)
    assert read_files() == original_files


def test_preview_is_discarded_when_project_closes_during_job(driver):
    draw_three_rois(driver)
    jobs = driver.dock.preview_panel.jobs
    wait_until(lambda: jobs.is_busy)
    driver.discard_project()
    wait_for_worker(jobs)
    assert not driver.project.mapLayers()
    assert not driver.project.isDirty()


def test_plugin_reloads_during_job_on_example(driver):
    driver.click_button(driver.dock.example_button)
    assert len(driver.read_class_table()) == 16
    assert driver.state.roi_editor.class_field == "code"
    driver.select_tool("wand")
    driver.move_mouse((50, 50))
    wait_until(lambda: driver.dock.preview_panel.jobs.is_busy)
    driver.state.roi_editor.recolour_class(driver.state.classes[0], "#123456")

    utils.reloadPlugin("hsimamba_plugin")
    gc.collect()
    driver.wait_for_rendering()
    assert not list_preview_layers(driver)
    assert not list_preview_files()

    driver.click_button(driver.plugin.action)
    assert len(driver.read_class_table()) == 16
    assert "torch" not in sys.modules
    driver.click_button(driver.dock.roi_toolbar.undo_action)
    assert driver.read_class_table()
    assert driver.state.classes[0].color == "#b2df8a"

    driver.click_button(driver.plugin.action)
    assert driver.dock.isHidden()
    assert not driver.dock.preview_panel.is_updating
    driver.click_button(driver.plugin.action)
