"""Radiometric correction and the fit test, on Indian Pines with simulated acquisitions."""

import csv
import warnings

import numpy as np
import pytest

from hsimamba_plugin import api
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.grid.grid import Extent
from support import factories, indian_pines
from support.indian_pines import CUBE, TRUTH, apply_radiometric_shift, compute_accuracy
from support.runner import WorkflowRunner

CLOUD_MASK = np.indices(TRUTH.shape)[0] < 45

pytestmark = pytest.mark.slow


def create_runner(directory):
    runner = WorkflowRunner(directory)
    indian_pines.write_model(runner.model)
    return runner


def classify_cube(runner, cube, **options):
    path = indian_pines.write_image(runner.get_path("image.tif"), cube)
    return runner.classify(RasterSource(path), **options)


def make_cloudy_cube():
    cloud_spectrum = np.linspace(1.2, 2.2, len(CUBE)) * CUBE.mean(axis=(1, 2))
    return np.where(CLOUD_MASK, 0.2 * CUBE + cloud_spectrum[:, None, None], CUBE)


def make_cloud_only_cube():
    return make_cloudy_cube()[:, :45]


def make_noisy_cube():
    return CUBE * np.random.default_rng(0).normal(1, 0.1, CUBE.shape)


@pytest.fixture
def runner(tmp_path):
    return create_runner(tmp_path)


@pytest.fixture(scope="module")
def baseline_map(tmp_path_factory):
    """The map of the unmodified training image."""
    return classify_cube(create_runner(tmp_path_factory.mktemp("baseline")), CUBE)


def test_adapt_leaves_training_image_uncorrected(runner):
    expected = classify_cube(runner, CUBE, adapt=False)

    actual = classify_cube(runner, CUBE)

    np.testing.assert_array_equal(actual, expected)
    assert compute_accuracy(expected) > 0.9
    assert runner.fit.fits
    assert not runner.fit.corrected
    assert "without correction" in runner.log


@pytest.mark.parametrize("seed", range(3))
def test_adapt_preserves_accuracy_after_radiometric_shift(runner, baseline_map, seed):
    class_map = classify_cube(runner, apply_radiometric_shift(seed))

    assert compute_accuracy(class_map) > compute_accuracy(baseline_map) - 0.02
    assert runner.fit.fits
    assert runner.fit.corrected
    assert "do not trust" not in runner.log


@pytest.mark.parametrize("seed", range(3))
def test_classify_warns_on_radiometric_shift_when_adapt_is_disabled(runner, seed):
    class_map = classify_cube(runner, apply_radiometric_shift(seed), adapt=False)

    assert compute_accuracy(class_map) < 0.7
    assert not runner.fit.fits
    assert "do not trust this map" in runner.log


def test_adapt_logs_estimated_gain(runner):
    classify_cube(runner, 0.8 * CUBE)

    assert runner.fit.light == pytest.approx(0.8, abs=0.03)
    assert abs(runner.fit.shift) < 0.02
    assert f"gain is {runner.fit.light - 1:+.0%}" in runner.log


@pytest.mark.parametrize(
    "gain", [0.95, np.linspace(0.95, 1.05, CUBE.shape[2])], ids=["uniform", "cross_track"]
)
def test_network_tolerates_small_gain_when_adapt_is_disabled(runner, baseline_map, gain):
    class_map = classify_cube(runner, gain * CUBE, adapt=False)

    assert compute_accuracy(class_map) > compute_accuracy(baseline_map) - 0.02


@pytest.mark.parametrize("code", [2, 6, 11, 14])
def test_adapt_leaves_single_class_image_uncorrected(runner, code):
    cube = CUBE * (code == TRUTH)

    actual = classify_cube(runner, cube)
    expected = classify_cube(runner, cube, adapt=False)

    np.testing.assert_array_equal(actual, expected)
    assert runner.fit.fits


def test_adapt_uses_full_image_when_extent_is_set(runner):
    cube = apply_radiometric_shift(0)
    full_map = classify_cube(runner, cube)

    extent_map = classify_cube(runner, cube, extent=Extent(500200, 5799400, 500500, 5799700))

    np.testing.assert_array_equal(extent_map, full_map[30:60, 20:50])


def test_adapt_ignores_cloud_and_warns_of_it(runner, baseline_map):
    class_map = classify_cube(runner, apply_radiometric_shift(1, make_cloudy_cube()))

    baseline_accuracy = compute_accuracy(baseline_map, ~CLOUD_MASK)
    assert compute_accuracy(class_map, ~CLOUD_MASK) > baseline_accuracy - 0.03
    assert not runner.fit.fits
    assert "mask it" in runner.log


def test_model_fits_when_cloud_is_masked(runner):
    mask = runner.write_image((~CLOUD_MASK).astype("u1"), "mask.tif")

    classify_cube(runner, apply_radiometric_shift(1, make_cloudy_cube()), mask=mask)

    assert runner.fit.fits


@pytest.mark.parametrize("make_cube", [make_cloud_only_cube, make_noisy_cube])
def test_model_does_not_fit_out_of_distribution_image(runner, make_cube):
    classify_cube(runner, make_cube())

    assert not runner.fit.fits


def test_api_emits_misfit_warning_only_without_feedback(runner):
    image = indian_pines.write_image(runner.get_path("cloudy.tif"), make_cloudy_cube())

    with pytest.warns(UserWarning, match="does not fit"):
        api.classify(image, runner.model, runner.get_path("map.tif"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        api.classify(image, runner.model, runner.get_path("map.tif"), feedback=runner)

    assert "does not fit" in runner.log  # although the second call skipped the scene


def classify_adjacent_tiles(runner, left_cube, right_cube):
    tiles = [
        indian_pines.write_image(runner.get_path("left.tif"), left_cube[..., :50]),
        indian_pines.write_image(runner.get_path("right.tif"), right_cube[..., 50:100], col=50),
    ]
    return api.classify_many(tiles, runner.model, runner.get_path("maps"))


def test_mosaic_tiles_share_one_correction(runner):
    cube = apply_radiometric_shift(0)

    left, right = classify_adjacent_tiles(runner, cube, cube)

    assert left.fit.corrected
    assert left.fit.light == right.fit.light


def test_mosaic_tiles_stay_accurate_with_different_shifts(runner):
    outcomes = classify_adjacent_tiles(
        runner, apply_radiometric_shift(0), apply_radiometric_shift(2)
    )

    class_map = np.hstack([factories.read_raster(outcome.maps.classes) for outcome in outcomes])
    truth = TRUTH[:, :100]
    assert np.mean((class_map == truth)[truth > 0]) > 0.88


def test_summary_lists_every_scene_and_preserves_unrelated_table(runner):
    cubes = {"=same": CUBE, "darker": 0.7 * CUBE, "cloudy": make_cloudy_cube(), "five": CUBE[:5]}
    images = [
        runner.write_image(cube.astype("f4"), f"{name}.tif").path for name, cube in cubes.items()
    ]
    output_directory = runner.directory / "maps"
    output_directory.mkdir()
    (output_directory / "summary.csv").write_text("other,table\n")

    for expected_status in ("classified", "skipped"):
        api.classify_many(images, runner.model, output_directory, feedback=runner)

        with open(output_directory / "summary_2.csv", encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        assert [(row["image"], row["status"], row["fits"]) for row in rows] == [
            ("'=same.tif", expected_status, "True"),
            ("darker.tif", expected_status, "True"),
            ("cloudy.tif", expected_status, "False"),
            ("five.tif", "failed", ""),
        ]
        assert float(rows[1]["light"]) == pytest.approx(0.7, abs=0.03)
        assert rows[3]["error"]
    assert (output_directory / "summary.csv").read_text() == "other,table\n"
