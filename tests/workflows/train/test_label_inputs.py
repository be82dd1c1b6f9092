"""Unusual labels, from training to the map and the report."""

import tracemalloc

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterLabels
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.options import ClassifyOptions
from support import factories
from support.runner import CUBE, TRUTH, WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow


@pytest.fixture
def runner(tmp_path):
    return WorkflowRunner(tmp_path)


@pytest.fixture(scope="module")
def base_model(tmp_path_factory):
    runner = WorkflowRunner(tmp_path_factory.mktemp("base"))
    runner.train(runner.write_image())
    return runner.model


def read_training_pixel_counts(model_path):
    """Return the number of training pixels by class name."""
    card = read_card(model_path)
    names = [info.name for info in card.classes]
    return dict(zip(names, card.history["training_pixels"], strict=True))


def format_vertices(*positions, suffix=""):
    """Return a WKT vertex list for fractional (row, column) positions."""
    return f"({', '.join(factories.format_coordinates(*point) + suffix for point in positions)})"


@pytest.mark.parametrize("codes", [(0, 1, 255), (-5, 0, 311), (70000, 2, 2**30)])
def test_train_preserves_class_codes(runner, codes):
    image = runner.write_image()
    validation = make_class_polygons(codes, row=20)
    class_map = runner.train(image, make_class_polygons(codes), validation=validation)
    np.testing.assert_array_equal(class_map, np.take(codes, TRUTH - 1))
    assert runner.scores.kappa == 1
    np.testing.assert_array_equal(runner.classify(image), class_map)


def test_train_merges_text_classes_and_skips_empty_values(runner):
    names = ["Tree", "Forêt 森林", "água"]
    labels = make_class_polygons(names) + make_class_polygons(["tree ", None, ""], row=20)
    class_map = runner.train(runner.write_image(), labels)
    name_to_code = {info.name: info.code for info in read_card(runner.model).classes}
    expected = np.take([name_to_code[name] for name in names], TRUTH - 1)
    np.testing.assert_array_equal(class_map, expected)
    assert read_training_pixel_counts(runner.model) == {"Tree": 72, "Forêt 森林": 36, "água": 36}
    assert "NULL, NA or empty" in " ".join(runner.report["notes"])


def test_train_accepts_invalid_curved_and_overlapping_geometries(runner):
    labels = [
        (f"POLYGON ({format_vertices((2, 2), (10, 10), (2, 10), (10, 2), (2, 2))})", 1),
        (f"CURVEPOLYGON (CIRCULARSTRING {format_vertices((20, 16), (20, 24), (20, 16))})", 2),
        (f"LINESTRING Z {format_vertices((3.5, 33.5), (12.5, 33.5), suffix=' 9')}", 3),
        (factories.make_box_wkt(30.1, 35.1, 0.2, 0.2), 3),
        (factories.make_box_wkt(34, 4, 2, 2), 2),
        (factories.make_box_wkt(34, 4, 2, 2), 3),
        (factories.make_box_wkt(90, 90, 3, 3), 1),
    ]
    np.testing.assert_array_equal(runner.train(runner.write_image(), labels), TRUTH)
    assert read_training_pixel_counts(runner.model)["3"] == 11
    messages = " ".join(runner.report["notes"])
    assert "4 pixels where classes overlap" in messages
    assert "(id 7) outside the image" in messages


@pytest.mark.parametrize("folds", [0, 2])
def test_train_accepts_class_with_one_pixel(runner, folds):
    cube, expected = factories.make_striped_scene()
    labels = [*make_class_polygons((1, 2)), (factories.make_point_wkt(9, 33), 3)]
    class_map = runner.train(runner.write_image(cube), labels, folds=folds)
    np.testing.assert_array_equal(class_map, expected)
    assert "The class 3 has only one training pixel" in runner.log


def test_train_samples_class_with_million_pixels_in_bounded_memory(runner):
    cube, expected = factories.make_scene(1000, 2000, bands=4, classes=2)
    image = runner.write_image(cube)
    labels = [
        (factories.make_box_wkt(0, 0, 1000, 1000), 1),
        (factories.make_box_wkt(9, 1500, 5, 5), 2),
    ]
    tracemalloc.start()
    try:
        class_map = runner.train(image, labels, epochs=20)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (class_map == expected).mean() > 0.995
    assert peak_bytes < 200e6
    assert read_training_pixel_counts(runner.model)["1"] <= 10_000
    assert "1,000,000 pixels; a sample" in runner.log


@pytest.mark.parametrize("lost_code", [1, 2, 3])
@pytest.mark.parametrize("is_fine_tuned", [False, True])
def test_train_warns_of_class_lost_on_nodata(runner, base_model, lost_code, is_fine_tuned):
    is_nodata = lost_code == TRUTH
    image = runner.write_image(np.where(is_nodata, 0, CUBE).astype(np.uint16))
    class_map = runner.train(image, base_model=base_model if is_fine_tuned else None)
    np.testing.assert_array_equal(class_map, np.where(is_nodata, 0, TRUTH))
    assert f"The class {lost_code} is lost: its labels lie on nodata" in runner.log


def test_train_rejects_labels_when_nodata_leaves_one_class(runner):
    with pytest.raises(UserError, match="Only one class, 1,.*class 3 is lost.*on nodata"):
        runner.train(runner.write_image(np.where(TRUTH > 1, 0, CUBE)))


@pytest.mark.parametrize(
    ("mask_values", "message"),
    [
        (np.tril(TRUTH, -20), "All labelled pixels .* outside the mask"),
        (np.zeros_like(TRUTH), "mask.tif .* all of image.tif"),
    ],
    ids=["labels_masked", "image_masked"],
)
def test_train_rejects_mask_that_excludes_all_labels(runner, mask_values, message):
    with pytest.raises(UserError, match=message):
        runner.train(runner.write_image(), mask=runner.write_image(mask_values, "mask.tif"))


def test_train_resamples_label_raster_on_coarser_grid(runner):
    codes = np.zeros((20, 20), np.uint8)
    codes[3:5, 2:4] = 1
    codes[3:5, 9:11] = 2
    codes[3:5, 16:18] = 3
    raster = runner.write_image(codes, "labels.tif", transform=(500000, 20, 0, 5800000, 0, -20))
    np.testing.assert_array_equal(runner.train(runner.write_image(), RasterLabels(raster)), TRUTH)
    assert read_training_pixel_counts(runner.model) == {"1": 16, "2": 16, "3": 16}


def test_validation_excludes_training_pixels_and_counts_untrained_class(runner):
    validation = [*make_class_polygons((1, 2), row=7), (factories.make_box_wkt(20, 30, 2, 2), 9)]
    runner.train(runner.write_image(), validation=validation)
    matrix = runner.report["confusion_matrix"]
    assert matrix["rows"] == ["1", "2", "3", "9"]
    assert matrix["cells"] == [[18, 0, 0, 0], [0, 18, 0, 0], [0, 0, 0, 0], [0, 0, 4, 0]]
    assert runner.scores.overall_accuracy == 0.9
    assert "36 labelled pixels on training" in runner.log


def test_validation_is_rejected_when_equal_to_training_labels(runner):
    with pytest.raises(UserError, match="lie on training pixels"):
        runner.train(runner.write_image(), validation=make_class_polygons())


def test_validation_counts_unclassified_pixels_as_errors(runner):
    class_map = runner.train(
        runner.write_image(),
        validation=make_class_polygons(row=20),
        mapping=ClassifyOptions(min_confidence=1),
    )
    assert (class_map == 4).all()
    assert runner.scores.overall_accuracy == 0
    assert [row[-1] for row in runner.report["confusion_matrix"]["cells"]] == [36, 36, 36]
