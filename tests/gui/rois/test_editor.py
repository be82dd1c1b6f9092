"""Editing classes and ROIs in each kind of layer, without the desktop."""

import gc
import threading
from contextlib import ExitStack, closing

import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.gui.rois import editor as editor_module
from hsimamba_plugin.gui.rois.editor import RoiEditor
from hsimamba_plugin.gui.rois.layer import (
    CLASS_FIELD,
    create_roi_layer,
    infer_class_field,
    is_plugin_layer,
)
from hsimamba_plugin.workflows.example import copy_example
from hsimamba_plugin.workflows.labelling.legend import build_legend
from support import factories

SQUARE_WKT = factories.make_box_wkt(20, 20, 4, 4)


class SynchronousEditor(RoiEditor):
    """Waits for each read, because these tests run no event loop to deliver it."""

    def _start_read(self):
        super()._start_read()
        self._read_jobs.wait_for_results()


@pytest.fixture(autouse=True)
def project(qgis_app):
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture
def create_editor(project):
    """Creates editors, and closes them so that their timers do not fire in a later test."""
    with ExitStack() as stack:
        yield lambda layer, field: stack.enter_context(closing(SynchronousEditor(layer, field)))


@pytest.fixture
def plugin_editor(tmp_path, project, create_editor):
    """The editor of an empty layer that the dock created."""
    project.setFileName(str(tmp_path / "project.qgz"))
    image_path = factories.write_raster(tmp_path / "image.tif", factories.make_scene()[0])
    return create_editor(create_roi_layer(QgsRasterLayer(image_path, "image")), CLASS_FIELD)


@pytest.fixture
def open_user_layer(tmp_path, project, create_editor):
    """Writes a layer with one polygon for each dict of attributes, and returns its editor."""

    def open_editor(*attribute_rows, file_name="survey.gpkg"):
        features = [
            (factories.make_box_wkt(0, 5 * index, 3, 3), attributes)
            for index, attributes in enumerate(attribute_rows)
        ]
        layer = QgsVectorLayer(factories.write_vector(tmp_path / file_name, features), "survey")
        project.addMapLayer(layer)
        return create_editor(layer, infer_class_field(layer))

    return open_editor


def add_roi(editor, entry, wkt=SQUARE_WKT):
    crs = QgsCoordinateReferenceSystem.fromEpsgId(factories.EPSG)
    editor.add_roi(entry, QgsGeometry.fromWkt(wkt), crs)


def read_field(source, field_name):
    # Uncommitted features have the ids -1, -2 and so on.
    features = sorted(source.getFeatures(), key=lambda feature: abs(feature.id()))
    return [feature[field_name] for feature in features]


def get_class_names(editor):
    return [entry.name for entry in editor.classes]


def test_external_edit_is_committed_and_can_be_undone(plugin_editor, qgis_app):
    layer = plugin_editor.layer

    def read_saved_x_minimum():
        return next(layer.dataProvider().getFeatures()).geometry().boundingBox().xMinimum()

    add_roi(plugin_editor, plugin_editor.add_class())
    layer.startEditing()
    layer.beginEditCommand("Move")
    layer.translateFeature(1, 100, 0)
    layer.endEditCommand()
    qgis_app.processEvents()
    assert read_saved_x_minimum() == 500300
    assert layer.isEditable()

    plugin_editor.undo()
    assert read_saved_x_minimum() == 500200
    plugin_editor.undo()
    plugin_editor.redo()
    plugin_editor.redo()
    assert read_saved_x_minimum() == 500300


def test_is_plugin_layer_is_false_after_pasting_style(plugin_editor, open_user_layer, tmp_path):
    plugin_editor.add_class()
    user_layer = open_user_layer({"class": 1}).layer
    user_layer.loadNamedStyle(str(tmp_path / "image_rois.qml"))
    assert is_plugin_layer(plugin_editor.layer)
    assert not is_plugin_layer(user_layer)


def test_rename_class_changes_all_spellings_in_one_undo_step(open_user_layer):
    editor = open_user_layer({"class": "Tree"}, {"class": "tree "}, {"class": "Water"})
    roi_counts = [(entry.name, len(entry.feature_ids)) for entry in editor.classes]
    assert roi_counts == [("Tree", 2), ("Water", 1)]

    editor.rename_class(editor.classes[0], "O'Brien")
    assert read_field(editor.layer, "class") == ["O'Brien", "O'Brien", "Water"]
    assert read_field(editor.layer.dataProvider(), "class") == ["Tree", "tree ", "Water"]

    gc.collect()  # the undo command must survive this
    editor.undo()
    assert get_class_names(editor) == ["Tree", "Water"]
    assert editor.layer.renderer().type() == "singleSymbol"


def test_class_edits_preserve_codes_and_unrelated_fields(open_user_layer):
    editor = open_user_layer({"code": 0, "name": "North plot"}, {"code": 311, "name": "South plot"})
    editor.rename_class(editor.classes[0], "Bare")
    assert editor.add_class().field_value == 312
    editor.merge_classes(editor.classes[1], editor.classes[0])
    assert read_field(editor.layer, "code") == [0, 0]
    assert read_field(editor.layer, "name") == ["North plot", "South plot"]
    assert get_class_names(editor) == ["Bare", "Class 312"]


def test_add_roi_fills_field_that_repeats_class_names(tmp_path, project, create_editor):
    layer = QgsVectorLayer(copy_example(tmp_path)[1] + "|layername=training", "training")
    editor = create_editor(project.addMapLayer(layer), infer_class_field(layer))
    add_roi(editor, editor.classes[13])
    (feature,) = layer.editBuffer().addedFeatures().values()
    assert (feature["code"], feature["name"]) == (14, "Woods")


def test_add_roi_writes_codes_when_text_field_holds_codes(open_user_layer):
    editor = open_user_layer({"class": "10"}, {"class": "20"})
    add_roi(editor, editor.rename_class(editor.classes[0], "Wheat"))
    add_roi(editor, editor.add_class())
    assert sorted(read_field(editor.layer, "class")) == ["10", "10", "20", "21"]


def test_add_roi_splits_self_intersecting_outline_for_single_polygon_layer(project, create_editor):
    layer = QgsVectorLayer("PolygonZ?crs=EPSG:4326&field=class:integer", "survey", "memory")
    editor = create_editor(project.addMapLayer(layer), "class")
    corners = [(0, 0), (4, 4), (0, 4), (4, 0), (0, 0)]
    ring = ", ".join(factories.format_coordinates(row, col) for row, col in corners)
    add_roi(editor, editor.add_class(), f"POLYGON (({ring}))")
    assert layer.commitChanges()
    polygons = [feature.geometry() for feature in layer.getFeatures()]
    assert [polygon.isGeosValid() for polygon in polygons] == [True, True]
    assert polygons[0].centroid().asPoint().x() == pytest.approx(15, abs=0.01)


@pytest.mark.parametrize(
    ("name", "message"), [(" ", "needs a name"), ("B ", "already"), ("x" * 81, "80 characters")]
)
def test_rename_class_rejects_invalid_name(open_user_layer, name, message):
    editor = open_user_layer({"class": "a"}, {"class": "b"}, file_name="survey.shp")
    with pytest.raises(UserError, match=message):
        editor.rename_class(editor.classes[0], name)
    assert not editor.layer.isModified()


def test_add_roi_rejects_read_only_layer(open_user_layer):
    editor = open_user_layer({"class": 1})
    editor.layer.setReadOnly(True)
    with pytest.raises(UserError, match="read-only"):
        add_roi(editor, editor.classes[0])


def test_read_error_lists_fields_when_class_field_cannot_be_inferred(open_user_layer):
    assert "Choose one of: fid, crop" in open_user_layer({"crop": "Oats"}).read_error


def test_editor_reads_on_worker_thread_and_waits_before_merging(plugin_editor, monkeypatch):
    reader_threads = set()

    def record_thread(labels):
        reader_threads.add(threading.current_thread())
        return build_legend(labels)

    monkeypatch.setattr(editor_module, "build_legend", record_thread)
    editor = RoiEditor(plugin_editor.layer, CLASS_FIELD)
    first_class = editor.add_class()
    second_class = editor.add_class()
    add_roi(editor, first_class)
    editor.merge_classes(first_class, second_class)  # before the new ROI has been read
    assert read_field(editor.layer, "class") == [2]
    assert reader_threads
    assert threading.main_thread() not in reader_threads
    editor.close()
