"""Tests of the accuracy estimate from the training labels alone."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

from support import factories
from support.runner import TRUTH, WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow

POLYGONS = [polygon for row in (2, 17, 32) for polygon in make_class_polygons(row=row)]


@pytest.fixture
def runner(tmp_path):
    return WorkflowRunner(tmp_path)


def make_multipolygons():
    labels = []
    for code in (1, 2, 3):
        rings = [wkt.removeprefix("POLYGON ") for wkt, value in POLYGONS if value == code]
        labels.append((f"MULTIPOLYGON ({', '.join(rings)})", code))
    return labels


def make_points():
    return [
        (factories.make_point_wkt(row, 3 + 13 * stripe + row % 7), stripe + 1)
        for row in range(2, 40, 5)
        for stripe in range(3)
    ]


def test_fold_count_does_not_change_model_or_map(runner):
    image = runner.write_image(factories.make_scene(noise=300)[0])
    outputs = []
    for fold_count in (0, 2, 5):
        class_map = runner.train(image, POLYGONS, folds=fold_count)
        tensors = safetensors.numpy.load_file(runner.model)
        outputs.append({"map": class_map, "confidence": runner.confidence, **tensors})
        assert (runner.scores.overall_accuracy is None) == (fold_count == 0)
    np.testing.assert_equal(outputs[1], outputs[0])
    np.testing.assert_equal(outputs[2], outputs[0])


def test_validation_labels_do_not_change_map(runner):
    image = runner.write_image(factories.make_scene(noise=300)[0])
    actual = runner.train(image, validation=make_class_polygons((2, 3, 1), row=25))
    assert runner.scores.overall_accuracy < 0.2
    np.testing.assert_array_equal(actual, runner.train(image))


def test_estimate_is_low_for_random_labels(runner):
    """Adjacent pixels share a spectrum here, so a random split would score almost 100 %."""
    rng = np.random.default_rng(0)
    fields = np.kron(rng.normal(3000, 500, (20, 10, 10)), np.ones((8, 8)))
    corners = rng.permutation(np.argwhere(np.ones((5, 5)))) * 16 + 2
    labels = [
        (factories.make_box_wkt(row, col, 4, 4), index % 5)
        for index, (row, col) in enumerate(corners.tolist())
    ]
    runner.train(runner.write_image(fields + rng.normal(0, 30, fields.shape)), labels, folds=4)
    low, high = runner.report["overall_accuracy_interval"]
    assert low < runner.scores.overall_accuracy < min(high, 0.55)


def test_estimate_excludes_class_with_one_polygon(runner):
    labels = [(wkt, code) for wkt, code in POLYGONS if code < 3] + make_class_polygons()[2:]
    runner.train(runner.write_image(), labels, folds=4)
    assert runner.report["not_assessed"] == ["3"]
    assert runner.scores.overall_accuracy > 0.9


def test_estimate_is_skipped_when_every_class_has_one_polygon(runner):
    runner.train(runner.write_image(), folds=4)
    assert runner.scores.overall_accuracy is None
    assert "only one area" in runner.report["method"]


@pytest.mark.parametrize("make_labels", [make_multipolygons, make_points])
def test_estimate_assesses_multipolygons_and_points(runner, make_labels):
    runner.train(runner.write_image(), make_labels(), folds=4)
    assert runner.report["not_assessed"] == []
    assert runner.scores.overall_accuracy > 0.85


def test_estimate_includes_errors_at_edges_that_labels_avoid(runner):
    """The lower half of the scene is a mosaic of small objects, with many mixed pixels."""
    rng = np.random.default_rng(0)
    logits = gaussian_filter(rng.normal(size=(3, 80, 40)), (0, 1.2, 1.2))
    abundances = softmax(logits / logits.std() * 1.5, axis=0)
    striped_cube, stripe_codes = factories.make_striped_scene(noise=0)
    abundances[:, :40] = np.eye(3)[:, stripe_codes - 1]
    endmembers = striped_cube[:, 0, [0, 20, 39]]
    observed_abundances = gaussian_filter(np.roll(abundances, 1, axis=2), (0, 0.5, 0.5))
    cube = np.tensordot(endmembers, observed_abundances, 1) + rng.normal(0, 30, (20, 80, 40))
    class_map = runner.train(runner.write_image(cube), POLYGONS, folds=4)
    true_accuracy = np.mean(class_map == abundances.argmax(axis=0) + 1)
    assert true_accuracy < 0.88
    assert abs(runner.scores.overall_accuracy - true_accuracy) < 0.08


def test_estimate_warns_and_recommends_sample_for_few_labels(runner):
    runner.train(runner.write_image(), make_class_polygons() + make_class_polygons(row=28), folds=4)
    page = Path(runner.reports.html).read_text("utf-8")
    assert runner.report["too_few_labels"]
    assert "too few to support" in runner.log
    assert page.index("too few to support") < page.index("Sample points for") < page.index("Method")


def test_estimate_does_not_warn_for_many_points(runner):
    points = [
        (factories.make_point_wkt(row, col), int(TRUTH[row, col]))
        for row in range(0, 40, 4)
        for col in range(0, 40, 4)
    ]
    runner.train(runner.write_image(), points, folds=4)
    assert not runner.report["too_few_labels"]
