"""Inputs whose cost could grow faster than their data. The tests count calls, not seconds."""

import os
import shutil

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.maps.writer import MapWriter
from hsimamba_plugin.options import MapPaths
from hsimamba_plugin.workflows.assess.sample_points import sample_points
from hsimamba_plugin.workflows.labelling.suggest import suggest_label_points
from support import factories
from support.runner import CUBE, WorkflowRunner

WEST = factories.TRANSFORM[0]
NORTH = factories.TRANSFORM[3]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    """A directory with image.tif, a model trained on it, and its map.tif."""
    runner = WorkflowRunner(tmp_path_factory.mktemp("training"))
    runner.train(runner.write_image())
    return runner.directory


@pytest.fixture
def runner(training_directory, tmp_path):
    shutil.copytree(training_directory, tmp_path, dirs_exist_ok=True)
    return WorkflowRunner(tmp_path)


def record_calls(monkeypatch, owner, name):
    """Return a list that receives the arguments of each call of `owner.name`."""
    calls = []
    function = getattr(owner, name)

    def record_and_call(*args):
        calls.append(args)
        return function(*args)

    monkeypatch.setattr(owner, name, record_and_call)
    return calls


def write_sparse_mosaic(runner, size, source_name="image.tif"):
    """Return a VRT of `size` x `size` pixels that is empty except for one small raster."""
    path = runner.get_path("mosaic.vrt")
    bounds = (WEST - 3 * size, NORTH - 3 * size, WEST + 7 * size, NORTH + 7 * size)
    gdal.BuildVRT(path, [runner.get_path(source_name)], outputBounds=bounds)
    return RasterSource(path)


@pytest.mark.parametrize("reports_coverage", [True, False])
def test_classify_reads_little_for_extent_of_huge_mosaic(runner, monkeypatch, reports_coverage):
    expected = factories.read_raster(runner.maps.classes)
    reads = record_calls(monkeypatch, Cube, "read_values")
    if not reports_coverage:
        monkeypatch.setattr(Cube, "iterate_stored_windows", lambda self, window: iter([window]))
    extent = Extent(WEST, NORTH - 400, WEST + 400, NORTH)

    actual = runner.classify(write_sparse_mosaic(runner, 100_000), extent=extent)

    np.testing.assert_array_equal(actual, expected)
    assert len(reads) < 1000
    assert runner.fit.fits


def test_sampling_finds_data_in_huge_mosaic_without_extent(runner, monkeypatch):
    image = write_sparse_mosaic(runner, 100_000)
    reads = record_calls(monkeypatch, Cube, "read_values")

    samples = compute_band_statistics([Cube(image)]).samples
    points = suggest_label_points(image, runner.model, count=3, engine=runner.engine)

    assert sum(sample.valid_mask.sum() for sample in samples) > 200
    assert len(points.x) == 3
    assert all(WEST < x < WEST + 400 for x in points.x)
    assert len(reads) < 5000


def test_classify_rejects_image_above_pixel_limit(runner):
    with pytest.raises(UserError, match="1,000,000 x 1,000,000 pixels.* limit"):
        runner.classify(write_sparse_mosaic(runner, 1_000_000))


def test_sample_points_rejects_map_above_pixel_limit(runner):
    with pytest.raises(UserError, match="limit .*200,000 x 200,000"):
        sample_points(write_sparse_mosaic(runner, 1_000_000, "map.tif"))


@pytest.mark.parametrize("is_wide", [False, True], ids=["tall", "wide"])
def test_classify_uses_few_windows_for_elongated_image(runner, monkeypatch, is_wide):
    cube = np.tile(CUBE[:, :10], (1, 500)) if is_wide else np.tile(CUBE[:, :, :10], (500, 1))
    image = runner.write_image(cube, "elongated.tif")
    writes = record_calls(monkeypatch, MapWriter, "write")

    class_map = runner.classify(image, adapt=False)

    inner_periods = (class_map.T if is_wide else class_map).reshape(500, 40, 10)[1:-1]
    assert np.mean(inner_periods == inner_periods[0]) > 0.9999
    assert class_map.all()
    assert len(writes) <= 3


def test_batch_directory_listings_do_not_grow_with_scene_count(runner, monkeypatch):
    call_lists = [
        record_calls(monkeypatch, gdal, "ReadDir"),
        record_calls(monkeypatch, os, "scandir"),
        record_calls(monkeypatch, os, "listdir"),
    ]

    def count_listings(scene_count):
        images = [
            runner.write_image(CUBE, f"{scene_count}_{index}.tif").path
            for index in range(scene_count)
        ]
        for calls in call_lists:
            calls.clear()
        for _ in range(2):  # the second run replaces the maps
            outcomes = api.classify_many(
                images, runner.model, runner.directory, resume=False, adapt=False
            )
        assert [outcome.status for outcome in outcomes] == ["classified"] * scene_count
        listed_paths = [str(args[0]).rstrip("/") for calls in call_lists for args in calls]
        return listed_paths.count(str(runner.directory))

    assert 0 < count_listings(2) == count_listings(5)


def test_sampled_novelty_matches_full_novelty_on_large_map(runner):
    cube = np.tile(CUBE, (1, 13, 13))
    cube[::2, 3:211] //= 3
    image = runner.write_image(cube, "large.tif")

    def classify_to(maps):
        runner.maps = maps
        runner.log = ""
        class_map = runner.classify(image, adapt=False)
        (novelty_line,) = [line for line in runner.log.splitlines() if "unlike" in line]
        return class_map, float(novelty_line.partition("%")[0])

    full_map, full_percentage = classify_to(runner.maps)
    sampled_map, sampled_percentage = classify_to(MapPaths(runner.get_path("classes_only.tif")))

    np.testing.assert_array_equal(sampled_map, full_map)
    assert full_percentage > 20
    assert sampled_percentage == pytest.approx(full_percentage, abs=2)
