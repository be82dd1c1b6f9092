"""One model for several scenes, by fine-tuning or by training on all of them."""

from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.modelcard import read_card
from support import factories, indian_pines
from support.indian_pines import CUBE, TRAINING_MASK, TRUTH, compute_accuracy
from support.runner import TRUTH as STRIPE_TRUTH
from support.runner import WorkflowRunner, make_class_polygons

EASTERN_HALF = np.indices(TRUTH.shape)[1] > 72


def read_classes(model_path):
    return [(info.code, info.name) for info in read_card(str(model_path)).classes]


def classify_in_distribution(directory, cube, model_path):
    """Return the map of `cube`, and assert that the model accepts the scene."""
    image_path = indian_pines.write_image(directory / "next.tif", cube)
    (outcome,) = api.classify_many([image_path], model_path, directory / "map.tif", resume=False)
    assert outcome.fit.fits
    return factories.read_raster(outcome.maps.classes)


def train_base_model(runner, **options):
    runner.train(runner.write_image(), make_class_polygons(["Crop", "Sand", "Wood"]), **options)
    return str(Path(runner.model).rename(runner.directory / "base.hsimamba"))


@pytest.mark.slow
def test_fine_tuning_learns_new_class_without_forgetting_first_scene(tmp_path):
    base_path = indian_pines.write_model(tmp_path / "base.hsimamba")
    model_path = tmp_path / "new.hsimamba"
    # On a later date, class 14 flowers and is labelled as the new class 20.
    flowering_gain = 1 + 0.1 * np.exp(-(((indian_pines.WAVELENGTHS - 600) / 50) ** 2))
    later_cube = np.where(TRUTH == 14, CUBE * flowering_gain[:, None, None], CUBE)
    later_cube = indian_pines.apply_radiometric_shift(0, later_cube) * EASTERN_HALF
    later_truth = np.where(TRUTH == 14, 20, TRUTH)
    is_new_class = later_truth == 20
    image_path = indian_pines.write_image(tmp_path / "later.tif", later_cube)
    labels = later_truth * (TRAINING_MASK & is_new_class)
    labels_path = indian_pines.write_labels(tmp_path / "labels.tif", labels)

    api.train(image_path, labels_path, model_path, base_model=base_path)

    assert read_classes(model_path) == [*read_classes(base_path), (20, "20")]
    base_map = classify_in_distribution(tmp_path, CUBE, base_path)
    first_map = classify_in_distribution(tmp_path, CUBE, model_path)
    later_map = classify_in_distribution(tmp_path, later_cube, model_path)
    assert compute_accuracy(first_map) > compute_accuracy(base_map) - 0.03
    assert compute_accuracy(later_map, EASTERN_HALF & is_new_class, later_truth) > 0.9
    base_accuracy = compute_accuracy(base_map, EASTERN_HALF)
    assert compute_accuracy(later_map, EASTERN_HALF, later_truth) > base_accuracy - 0.04


@pytest.mark.slow
def test_fine_tuning_follows_new_labels_where_base_disagrees(tmp_path):
    base_path = indian_pines.write_model(tmp_path / "base.hsimamba")
    model_path = tmp_path / "new.hsimamba"
    is_relabelled = TRUTH == 8
    truth = np.where(is_relabelled, 3, TRUTH)
    image_path = indian_pines.write_image(tmp_path / "image.tif")
    labels = truth * (TRAINING_MASK & is_relabelled)
    labels_path = indian_pines.write_labels(tmp_path / "labels.tif", labels)

    api.train(image_path, labels_path, model_path, base_model=base_path, folds=0)

    class_map = classify_in_distribution(tmp_path, CUBE, model_path)
    assert compute_accuracy(class_map, is_relabelled, truth) > 0.9
    assert compute_accuracy(class_map, truth=truth) > 0.88


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"architecture": "published", "patch_size": 3}], ids=["default", "published"]
)
def test_fine_tuning_keeps_base_classes_that_new_image_lacks(tmp_path, options):
    runner = WorkflowRunner(tmp_path)
    base_path = train_base_model(runner, **options)
    first_two_stripes = runner.write_image(factories.make_scene(seed=1)[0][..., :24], "part.tif")
    labels = make_class_polygons(["Crop", "Asphalt"])

    runner.train(first_two_stripes, labels, base_model=base_path, folds=2)

    assert read_classes(runner.model) == [(1, "Crop"), (2, "Sand"), (3, "Wood"), (4, "Asphalt")]
    assert "keeps its other classes: Sand, Wood" in runner.log
    expected = np.where(STRIPE_TRUTH == 2, 4, STRIPE_TRUTH)
    assert np.mean(runner.classify(runner.write_image()) == expected) > 0.85
    assert runner.confidence[STRIPE_TRUTH == 3].mean() > 0.5


@pytest.mark.slow
def test_fine_tuning_replaces_legend_when_no_class_is_shared(tmp_path):
    runner = WorkflowRunner(tmp_path)
    base_path = train_base_model(runner)
    labels = make_class_polygons(["Dry", "Dry", "Wet"])
    runner.train(runner.write_image(), labels, base_model=base_path)
    assert read_classes(runner.model) == [(1, "Dry"), (2, "Wet")]
    assert "are dropped" in runner.log


@pytest.fixture
def two_scenes(tmp_path):
    """The paths of two images, the second darker and mirrored, and of the labels of each."""
    cubes = [factories.make_scene(classes=3)[0], 0.8 * factories.make_scene(seed=1)[0][..., ::-1]]
    class_names = [["Oats", "Rye", "Wheat"], ["wheat", "Rye"]]
    image_paths = []
    label_paths = []
    for index, (cube, names) in enumerate(zip(cubes, class_names, strict=True)):
        features = [(wkt, {"class": name}) for wkt, name in make_class_polygons(names)]
        image_paths.append(factories.write_raster(tmp_path / f"{index}.tif", cube))
        label_paths.append(factories.write_vector(tmp_path / f"{index}.gpkg", features))
    return image_paths, label_paths


@pytest.mark.slow
def test_train_accepts_separate_labels_for_each_image(tmp_path, two_scenes):
    image_paths, label_paths = two_scenes
    runner = WorkflowRunner(tmp_path)
    api.train(image_paths, label_paths, runner.model, field="class")
    assert read_classes(runner.model) == [(1, "Oats"), (2, "Rye"), (3, "Wheat")]
    for image_path, truth in zip(image_paths, [STRIPE_TRUTH, STRIPE_TRUTH[:, ::-1]], strict=True):
        assert np.mean(runner.classify(RasterSource(image_path)) == truth) > 0.93
        assert runner.fit.fits
        assert not runner.fit.corrected


def test_train_rejects_label_count_that_differs_from_image_count(tmp_path, two_scenes):
    image_paths, label_paths = two_scenes
    with pytest.raises(UserError, match="2 sets of labels for 3 images"):
        api.train(
            [*image_paths, image_paths[0]], label_paths, tmp_path / "a.hsimamba", field="class"
        )
