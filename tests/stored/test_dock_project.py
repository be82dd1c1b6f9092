"""A QGIS project saved by the dock of commit 4d11c91. Never regenerate its files.

Every project key has a value other than its default. The project was saved while validation
points were being labelled, so it also lists the layers that were hidden for that purpose.
"""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytest.importorskip("qgis.gui")

from qgis.core import QgsProject

from hsimamba_plugin.gui.project_keys import PROJECT_SCOPE, DockOption, ProjectKey
from hsimamba_plugin.gui.train.dialog_parameters import build_classify_parameters
from support.desktop.events import wait_until
from support.desktop.headless import open_headless_dock

STORED_DIRECTORY = Path(__file__).with_name("dock_project")


@pytest.fixture(scope="module")
def dock(qgis_app, tmp_path_factory):
    """A dock without the desktop, after opening a copy of the stored project."""
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path_factory.mktemp("stored") / "project")
    with open_headless_dock() as dock:
        assert QgsProject.instance().read(str(directory / "project.qgs"))
        wait_until(lambda: dock.state.can_train)
        yield dock


def test_key_table_includes_every_stored_key():
    project = ElementTree.parse(STORED_DIRECTORY / "project.qgs")
    stored_keys = {element.tag for element in project.find(f"properties/{PROJECT_SCOPE}")}
    assert len(stored_keys) == 21
    assert stored_keys <= {*ProjectKey, *DockOption}


def test_dock_restores_layer_choices(dock):
    assert dock.source_panel.image_combo.currentText() == "scene"
    assert dock.source_panel.roi_combo.currentText() == "scene ROIs"
    assert dock.source_panel.field_combo.currentField() == "class"
    assert dock.finish_page.map_combo.currentText() == "scene_map"
    assert dock.finish_page.zone_combo.currentText() == "zones"
    assert dock.finish_page.correction_toolbar.editor.layer.name() == "scene_map corrections"
    assert dock.validate_page.map_combo.currentText() == "scene_map_finished"
    assert dock.validate_page.sample_combo.currentText() == "scene_map_finished_sample"


def test_dock_restores_classes_and_current_class(dock):
    actual = [
        (entry.key, entry.name, entry.color, len(entry.feature_ids)) for entry in dock.state.classes
    ]
    assert actual == [
        (1, "Wheat", "#e6c229", 1),
        (2, "Forêt", "#1b7837", 1),
        (7, "Water", "#2f74d0", 1),
        (9, "Unused", "#123456", 0),
    ]
    assert dock.state.current_class.name == "Water"


def test_dock_recognises_its_own_geopackages(dock):
    assert dock.state.roi_editor.is_plugin_layer
    assert dock.finish_page.correction_toolbar.editor.is_plugin_layer


def test_dock_restores_training_options(dock):
    assert dock.source_panel.excluded_bands_edit.text() == ">900 nm"
    assert dock.roi_toolbar.tolerance_slider.value() == 45
    assert not dock.preview_panel.live_check.isChecked()
    assert dock.preview_panel.display_combo.currentText() == "Confidence"
    assert dock.preview_panel.detail_combo.currentText() == "Coarse: whole fields"
    assert dock.preview_panel.other_check.isChecked()
    assert dock.preview_panel.threshold_slider.value() == 35
    parameters = build_classify_parameters(dock.state, dock.state.roi_editor)
    assert parameters["LEGEND"] == "legend.csv"


def test_dock_restores_finish_options(dock):
    assert dock.finish_page.merge_edit.text() == "Wheat, Water = Open"
    assert dock.finish_page.keep_edit.text() == "Open"
    assert dock.finish_page.min_area_spin.value() == 0.25


def test_dock_shows_layers_hidden_by_interrupted_validation(dock):
    visible_layers = QgsProject.instance().layerTreeRoot().checkedLayers()
    assert {layer.name() for layer in visible_layers} == {
        "scene",
        "scene ROIs",
        "scene_map",
        "scene_map corrections",
        "scene_map_finished",
        "zones",
    }


def test_dock_resumes_validation_at_first_unlabelled_point(dock):
    dock.validate_page.start_button.click()
    wait_until(lambda: dock.validate_page.labeller.is_active)
    assert dock.validate_page.labeller.progress_label.text() == "Point 3 of 19, 17 to do"
    dock.validate_page.labeller.stop_labelling()
