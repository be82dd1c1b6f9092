"""Independence of the map from how a scene is read, and the reading of scattered pixels."""

from dataclasses import replace

import numpy as np
import pytest

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.options import ClassifyOptions
from hsimamba_plugin.workflows.classify.run import adapt_and_map
from hsimamba_plugin.workflows.prediction.predictor import load_model
from hsimamba_plugin.workflows.prediction.scene import StreamingConfig, open_scene
from hsimamba_plugin.workflows.prediction.streaming import (
    group_pixels_by_window,
    read_pixel_spectra,
)
from support import factories
from support.runner import WorkflowRunner

LAYOUTS = {
    "strips": [],
    "tiles": ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16", "COMPRESS=DEFLATE", "INTERLEAVE=BAND"],
    "lzw": ["COMPRESS=LZW"],
}
SMALL_WINDOWS = StreamingConfig(chunk_bytes=12_000, window_height=16, strip_width=24)


@pytest.fixture(scope="module")
def cube():
    values = factories.make_scene(90, 70, noise=300)[0]
    values[:, 30:65, :40] = 0
    return values


@pytest.fixture(scope="module")
def reference_runner(tmp_path_factory, cube):
    """A runner with a model for `cube`, and with its maps from a single window."""
    runner = WorkflowRunner(tmp_path_factory.mktemp("reference"))
    labels = [(factories.make_box_wkt(4, 4 + 24 * index, 12, 12), index + 1) for index in range(3)]
    runner.train(runner.write_image(cube), labels)
    return runner


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_map_is_independent_of_window_size(reference_runner, cube, tmp_path, layout):
    runner = WorkflowRunner(tmp_path)
    image = runner.write_image(cube, options=LAYOUTS[layout])
    card = read_card(reference_runner.model)

    with open_scene(image, card, None, SILENT) as scene, runner.engine.job(SILENT) as job:
        model = load_model(job, reference_runner.model, card, "cpu", SILENT)
        scene = replace(scene, streaming=SMALL_WINDOWS)
        adapt_and_map(model, scene, runner.maps, ClassifyOptions(), SILENT)

    expected_map = factories.read_raster(reference_runner.maps.classes)
    np.testing.assert_array_equal(factories.read_raster(runner.maps.classes), expected_map)
    np.testing.assert_allclose(runner.confidence, reference_runner.confidence, atol=1e-4)


def test_group_pixels_by_window_orders_windows_by_row():
    rows = np.array([12, 0, 9, 3])
    cols = np.array([1, 25, 29, 0])

    groups = group_pixels_by_window(rows, cols, 10)

    assert [(window, indices.tolist()) for window, indices in groups.items()] == [
        (Window(0, 0, 10, 10), [3]),
        (Window(0, 20, 10, 10), [1, 2]),
        (Window(10, 0, 10, 10), [0]),
    ]


def test_group_pixels_by_window_accepts_no_pixels():
    assert group_pixels_by_window(np.zeros(0, int), np.zeros(0, int), 10) == {}


def test_read_pixel_spectra_equals_array_indexing(cube, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.integers(90, size=200)
    cols = rng.integers(70, size=200)
    path = factories.write_raster(tmp_path / "image.tif", cube, nodata=0)

    with Cube(RasterSource(path)) as image:
        spectra, valid_mask = read_pixel_spectra(image, [2, 5, 11], rows, cols, SILENT)

    np.testing.assert_array_equal(spectra, cube[[2, 5, 11]][:, rows, cols])
    np.testing.assert_array_equal(valid_mask, cube[0, rows, cols] > 0)
