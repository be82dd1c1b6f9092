"""The accuracy benchmark's protocols, and the accuracy that every release must keep."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.io import savemat

from benchmarks.accuracy import baselines, experiment, sampling
from benchmarks.accuracy.experiments import classification
from benchmarks.accuracy.matfiles import convert_matlab_scenes
from benchmarks.accuracy.paper import evaluate_split
from benchmarks.accuracy.product import Configuration
from benchmarks.accuracy.scenes import SCENES, Scene
from benchmarks.rasters import read_raster
from hsimamba_plugin.core.errors import UserError
from support import factories, indian_pines


@pytest.mark.parametrize(
    "protocol", [sampling.sample_rois, sampling.sample_polygons, sampling.sample_pixels]
)
def test_protocol_labels_every_class_without_touching_test_pixels(protocol):
    truth = indian_pines.TRUTH
    train, test = sampling.split_labels(truth, protocol(truth, np.random.default_rng(0)))
    assert list(sampling.list_class_codes(train)) == list(range(1, 17))
    np.testing.assert_array_equal(train[train > 0], truth[train > 0])
    distances = ndimage.distance_transform_cdt(train == 0, metric="chessboard")
    assert distances[test > 0].min() == 2


def test_find_thin_objects_selects_two_pixel_road_only():
    truth = np.ones((12, 12), int)
    truth[5:7] = 2
    np.testing.assert_array_equal(sampling.find_thin_objects(truth), truth == 2)


def test_apply_majority_filter_removes_speckle_and_keeps_straight_boundary():
    expected = np.tile(np.repeat([3, 8], 10), (20, 1))
    speckled = expected.copy()
    speckled[::5, 2] = 8
    np.testing.assert_array_equal(baselines.apply_majority_filter(speckled), expected)


@pytest.mark.slow
def test_experiment_compares_configuration_with_stored_results(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(experiment, "RESULTS_DIRECTORY", tmp_path)
    cube, truth = factories.make_scene(noise=150)
    scene = Scene(
        "synthetic",
        factories.write_raster(tmp_path / "image.tif", cube),
        factories.write_raster(tmp_path / "truth.tif", truth),
        sampling.sample_rois,
    )
    map_experiment = replace(classification.MAP, scenes=[scene])
    default = map_experiment.run([scene], 1, Configuration())
    map_experiment.save_results(default)
    changed = map_experiment.run([scene], 1, Configuration(options={"detail": "fine"}))
    map_experiment.print_ablation(changed)

    difference = changed["synthetic"][0]["HSIMamba"] - default["synthetic"][0]["HSIMamba"]
    assert difference < -1
    assert f"| {difference:+.1f} |" in capsys.readouterr().out
    with pytest.raises(UserError, match="no_such_field"):
        map_experiment.run([scene], 1, Configuration(overrides={"no_such_field": 1}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene_name", "variables_by_file"),
    [
        (
            "Pavia University",
            {"PaviaU": ["paviaU"], "TRpaviaU": ["TRpaviaU"], "TSpaviaU": ["TSpaviaU"]},
        ),
        ("Houston 2013", {"Houston": ["Houston"], "TRLabel": ["TRLabel"], "TSLabel": ["TSLabel"]}),
        ("Houston", {"Houston": ["input", "TR", "TE"]}),
    ],
)
def test_convert_matlab_scenes_reads_each_layout(tmp_path, scene_name, variables_by_file):
    rng = np.random.default_rng(0)
    truth = np.tile(np.arange(30) // 15 + 1, (20, 1)).astype("u1")
    cube = (1000.0 * truth[..., None] + rng.normal(0, 50, (20, 30, 6))).astype("u2")
    train_mask = rng.random(truth.shape) < 0.1
    arrays = iter([cube, truth * train_mask, truth * ~train_mask])
    for stem, variable_names in variables_by_file.items():
        savemat(tmp_path / f"{stem}.mat", {name: next(arrays) for name in variable_names})

    (scene,) = convert_matlab_scenes([tmp_path], tmp_path)
    assert scene.name == scene_name
    np.testing.assert_array_equal(read_raster(scene.image_path), cube.transpose(2, 0, 1))
    report = evaluate_split(scene, {"epochs": 5})
    assert report["samples"] == (~train_mask).sum()
    assert report["overall_accuracy"] > 0.95


def test_convert_matlab_scenes_rejects_masks_of_another_size(data, tmp_path):
    savemat(tmp_path / "PaviaU.mat", {"paviaU": np.ones((5, 5, 3))})
    with pytest.raises(SystemExit, match="cube's size"):
        convert_matlab_scenes([tmp_path, data / "benchmark_masks"], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene_name", "min_accuracy"), [("pines_standard_split", 0.975), ("potsdam_split", 0.71)]
)
def test_default_network_keeps_accuracy_and_calibration(data, scene_name, min_accuracy):
    report = evaluate_split(SCENES[scene_name], {})
    assert report["overall_accuracy"] >= min_accuracy
    assert report["calibration_error"] <= 0.1
