"""Format 1 models as a released version wrote them. Never regenerate these files.

Each `.npz` file holds a model's training image, and the class map and confidence that it gave.
"""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hsimamba_plugin.core.sources import RasterLabels, RasterSource
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import WorkflowRunner

STORED_DIRECTORY = Path(__file__).parent
ARCHITECTURES = {"format1_hsimamba": "default", "format1_published": "published"}


@pytest.fixture
def runner(tmp_path):
    return WorkflowRunner(tmp_path)


@pytest.fixture(
    params=["format1_hsimamba", pytest.param("format1_published", marks=pytest.mark.slow)]
)
def stored(request, runner):
    """A model's path, its architecture, its training image and the arrays stored with it."""
    arrays = dict(np.load(STORED_DIRECTORY / f"{request.param}.npz"))
    return SimpleNamespace(
        model=str(STORED_DIRECTORY / f"{request.param}.hsimamba"),
        architecture=ARCHITECTURES[request.param],
        image=write_image(runner, arrays["cube"], nodata=0),
        **arrays,
    )


def write_image(runner, cube, **options):
    return runner.write_image(cube, wavelengths=400.0 + 10 * np.arange(len(cube)), **options)


def write_labels(runner, codes):
    return RasterLabels(RasterSource(factories.write_raster(runner.get_path("labels.tif"), codes)))


def test_read_card_preserves_class_codes_and_names():
    card = read_card(str(STORED_DIRECTORY / "format1.hsimamba"))
    actual = [(info.code, info.name) for info in card.classes]
    assert actual == [(0, "Water"), (7, "Forêt 森林"), (300, "Soil")]


def test_classify_reproduces_stored_map_with_class_code_zero(runner):
    expected = np.load(STORED_DIRECTORY / "format1.npz")
    image = write_image(runner, expected["cube"])

    actual_map = runner.classify(image, str(STORED_DIRECTORY / "format1.hsimamba"))

    np.testing.assert_array_equal(actual_map, expected["map"])
    np.testing.assert_allclose(runner.confidence, expected["confidence"], atol=1e-3)


def test_classify_reproduces_stored_map_and_confidence(runner, stored):
    actual_map = runner.classify(stored.image, stored.model)

    assert np.mean(actual_map == stored.map) >= 0.999
    np.testing.assert_allclose(runner.confidence, stored.confidence, atol=2e-3)
    assert runner.fit.fits


def test_classify_warns_when_band_gains_differ_from_training(runner, stored):
    gains = np.random.default_rng(0).normal(1, 0.2, (len(stored.cube), 1, 1))

    runner.classify(write_image(runner, stored.cube * gains, nodata=0), stored.model)

    assert "do not trust this map" in runner.log


@pytest.mark.slow
def test_fine_tuning_beats_training_from_scratch_with_few_labels(runner, stored):
    codes = np.zeros_like(stored.labels)
    for code in (2, 5, 9, 300):
        codes.flat[np.flatnonzero(stored.labels == code)[:2]] = code
    labels = write_labels(runner, codes)
    scratch_map = runner.train(stored.image, labels, epochs=20, architecture=stored.architecture)

    tuned_map = runner.train(stored.image, labels, epochs=20, base_model=stored.model)

    scratch_agreement = np.mean(scratch_map == stored.map)
    assert np.mean(tuned_map == stored.map) > max(0.88, scratch_agreement + 0.04)


@pytest.mark.slow
def test_fine_tuning_keeps_base_classes_without_labels(runner, stored):
    labels = write_labels(runner, stored.labels * (stored.labels == 5))

    tuned_map = runner.train(stored.image, labels, base_model=stored.model, epochs=None)

    assert np.mean(tuned_map == stored.map) > 0.88
