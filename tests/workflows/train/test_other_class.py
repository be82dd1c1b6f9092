"""Detection of a single class, and the "Other" class beside several."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

from hsimamba_plugin import api
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import WorkflowRunner

pytestmark = pytest.mark.slow

ROOF_CORNERS = [(6, 8), (20, 44), (33, 15), (47, 50), (52, 27)]
ROOF_CODE = 4


def make_town(seed=0):
    """Return a cube of three stripes and five small roofs with a weak absorption, and its truth."""
    cube, truth = factories.make_scene(60, 60, bands=30, seed=seed)
    cube = cube.astype(float)
    for row, col in ROOF_CORNERS:
        cube[8:11, row : row + 4, col : col + 4] *= 0.85
        truth[row : row + 4, col : col + 4] = ROOF_CODE
    return cube.astype(np.uint16), truth


TOWN_CUBE, TOWN_TRUTH = make_town()


def compute_roof_f1(is_detected, truth=TOWN_TRUTH):
    return f1_score(truth.ravel() == ROOF_CODE, is_detected.ravel())


def write_roof_label(path, roof_index):
    polygon = factories.make_box_wkt(*ROOF_CORNERS[roof_index], 4, 4)
    factories.write_vector(path, [(polygon, {"class": "Roof"})])


def make_stripe_polygons(class_values):
    """Return three polygons in each of the first three stripes of a scene of four."""
    return [
        (factories.make_box_wkt(row, 3 + 15 * stripe, 7, 7), value)
        for stripe, value in enumerate(class_values)
        for row in (4, 25, 46)
    ]


@pytest.fixture(scope="module")
def roof_training(tmp_path_factory):
    """The output directory and the scores of training on the first roof alone."""
    directory = tmp_path_factory.mktemp("roofs")
    with chdir(directory):
        factories.write_raster("town.tif", TOWN_CUBE)
        write_roof_label("roof.gpkg", 0)
        scores = api.train(
            "town.tif",
            "roof.gpkg",
            "roof.hsimamba",
            field="class",
            classmap="map.tif",
            score=True,
            probabilities=True,
            report_json="report.json",
        )
    return directory, scores


@pytest.fixture
def roof_outputs(roof_training, tmp_path, monkeypatch):
    """Make a copy of the training's output directory the working directory."""
    shutil.copytree(roof_training[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_train_detects_all_roofs_from_one_polygon(roof_outputs):
    legend = [(info.code, info.name) for info in read_card("roof.hsimamba").legend]
    assert legend == [(1, "Roof"), (2, "Other")]
    assert compute_roof_f1(factories.read_raster("map.tif") == 1) > 0.8


def test_train_derives_map_and_probabilities_from_score_for_single_class(roof_outputs):
    score = factories.read_raster("map_score.tif")
    np.testing.assert_array_equal(factories.read_raster("map.tif"), np.where(score < 0.5, 2, 1))
    probabilities = factories.read_raster("map_probabilities.tif")
    np.testing.assert_allclose(probabilities, [score, 1 - score], atol=1e-6)


def test_train_reports_no_accuracy_for_single_class(roof_training):
    directory, scores = roof_training
    assert scores.overall_accuracy is None
    assert "one class" in json.loads(Path(directory, "report.json").read_text())["method"]


def test_classify_detects_fewer_pixels_with_higher_other_threshold(roof_outputs):
    cube, truth = make_town(seed=1)
    factories.write_raster("next.tif", cube)
    detections = {}
    for threshold in (0.05, None, 0.99):
        maps = api.classify(
            "next.tif", "roof.hsimamba", "next_map.tif", score=True, other_threshold=threshold
        )
        detections[threshold] = factories.read_raster(maps.classes) == 1
        expected = factories.read_raster(maps.score) >= (threshold or 0.5)
        np.testing.assert_array_equal(detections[threshold], expected)
    assert compute_roof_f1(detections[None], truth) > 0.75
    assert detections[0.05].sum() > detections[None].sum() > detections[0.99].sum()


def test_assessment_counts_unlabelled_reference_classes_as_other(roof_outputs):
    names = np.array(["", "Grass", "Soil", "Water", "Roof"])[TOWN_TRUTH]
    points = [(21, 45), (34, 16), (48, 51), (15, 5), (15, 30), (40, 55)]
    features = [
        (factories.make_point_wkt(*point), {"class": str(names[point])}) for point in points
    ]
    factories.write_vector("plots.gpkg", features)
    assert api.assess("map.tif", "plots.gpkg", field="class").overall_accuracy == 1
    scores = api.train(
        "town.tif", "roof.gpkg", "roof.hsimamba", field="class", validation="plots.gpkg"
    )
    assert scores.overall_accuracy == 1


def test_fine_tuning_keeps_background_as_other_for_single_class(roof_outputs):
    write_roof_label("second_roof.gpkg", 1)
    api.train(
        "town.tif",
        "second_roof.gpkg",
        "tuned.hsimamba",
        field="class",
        base_model="roof.hsimamba",
        classmap="tuned.tif",
    )
    assert compute_roof_f1(factories.read_raster("tuned.tif") == 1) > 0.8


def test_train_detects_roofs_from_single_pixel(tmp_path):
    runner = WorkflowRunner(tmp_path)
    class_map = runner.train(runner.write_image(TOWN_CUBE), [(factories.make_point_wkt(7, 9), 7)])
    assert set(np.unique(class_map)) == {7, 8}
    assert compute_roof_f1(class_map == 7) > 0.4


def test_train_accepts_single_class_that_covers_the_image(tmp_path):
    runner = WorkflowRunner(tmp_path)
    labels = [(factories.make_box_wkt(0, 0, 60, 60), 7)]
    assert (runner.train(runner.write_image(TOWN_CUBE), labels) == 7).mean() > 0.9


def test_train_maps_unlabelled_stripe_as_other_beside_several_classes(tmp_path):
    runner = WorkflowRunner(tmp_path)
    cube, truth = factories.make_scene(60, 60, bands=30, classes=4)
    labels = make_stripe_polygons([1, 2, 3])
    class_map = runner.train(
        runner.write_image(cube), labels, other_class=True, folds=3, epochs=None
    )
    assert (class_map == truth).mean() > 0.9
    assert "area of the labelled classes" in runner.report["cautions"][0]
    assert runner.report["not_assessed"] == ["Other"]
    assert runner.scores.overall_accuracy > 0.85


def test_classify_enables_other_for_model_trained_without_it(tmp_path):
    runner = WorkflowRunner(tmp_path)
    cube, truth = factories.make_scene(60, 60, bands=30, classes=4)
    image = runner.write_image(cube)
    assert runner.train(image, make_stripe_polygons([1, 2, 3]), epochs=None).max() == 3
    assert (runner.classify(image, other_threshold=0.5) == truth).mean() > 0.9


def test_train_merges_other_into_labelled_class_of_that_name(tmp_path):
    runner = WorkflowRunner(tmp_path)
    cube, truth = factories.make_scene(60, 60, bands=30, classes=4)
    labels = make_stripe_polygons(["Other", "Soil", "Tree"])
    class_map = runner.train(runner.write_image(cube), labels, other_class=True, epochs=None)
    assert class_map.max() == 3
    assert (class_map == np.where(truth == 4, 1, truth)).mean() > 0.9
