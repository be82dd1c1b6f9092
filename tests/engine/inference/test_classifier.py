"""Predictions do not depend on how an image is tiled or stored."""

import numpy as np
import pytest

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.engine.inference.classifier import split_into_tiles
from hsimamba_plugin.protocol import FitOptions
from hsimamba_plugin.runtime.local import LocalEngine
from support.engine_driver import (
    classify_cube,
    create_loaded_classifier,
    make_field_scene,
    make_random_mask,
    train_model,
)

SPEC_OPTIONS = [
    {},
    {"patch_size": 37},
    {"patch_size": 7},
    {"patch_size": 1},
    pytest.param({"architecture": "published", "patch_size": 5}, marks=pytest.mark.slow),
]
CUBE, TRUTH = make_field_scene(noise=500)
VALID_MASK = ~make_random_mask(TRUTH.shape, 0.05, seed=1)
LABEL_MASK = make_random_mask(TRUTH.shape) & VALID_MASK
EPOCHS = 2


@pytest.fixture(scope="module")
def job():
    with LocalEngine().job(SILENT) as job:
        yield job


@pytest.fixture(scope="module", params=SPEC_OPTIONS, ids=str)
def training(request, job):
    return train_model(
        job, CUBE, TRUTH, LABEL_MASK, epochs=EPOCHS, valid=VALID_MASK, **request.param
    )


@pytest.fixture(scope="module")
def default_model(job):
    return train_model(job, CUBE, TRUTH, LABEL_MASK, epochs=1).model


def test_classify_window_assigns_nodata_to_invalid_pixels_only(training):
    prediction = classify_cube(training.model, CUBE, VALID_MASK)
    np.testing.assert_array_equal(prediction.class_indices >= 0, VALID_MASK)


@pytest.mark.parametrize("window_size", [7, 20])
def test_classify_window_is_independent_of_window_size(training, window_size):
    expected = classify_cube(training.model, CUBE, VALID_MASK)
    classifier = create_loaded_classifier(training.model, CUBE, VALID_MASK)
    full_window = Window(0, 0, *TRUTH.shape)

    for window in full_window.split(window_size, window_size):
        actual = classifier.classify_window(window)

        slices = window.to_slices(full_window)
        valid_mask = VALID_MASK[slices]
        np.testing.assert_array_equal(actual.class_indices, expected.class_indices[slices])
        np.testing.assert_allclose(
            actual.confidence[valid_mask], expected.confidence[slices][valid_mask], atol=1e-4
        )


def test_fit_and_predict_matches_tiled_probabilities(training):
    labels = training.labels
    expected = classify_cube(training.model, CUBE, VALID_MASK).probabilities[:, LABEL_MASK]

    fold = training.trainer.fit_and_predict(labels, labels, FitOptions(EPOCHS), [])

    np.testing.assert_allclose(fold.probabilities.T, expected, atol=2e-4)


@pytest.mark.parametrize("axis_order", [(1, 0, 2), (1, 2, 0)], ids=["BIL", "BIP"])
@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "f4", "f8"])
def test_classify_window_is_independent_of_dtype_and_interleave(default_model, axis_order, dtype):
    interleaved = np.ascontiguousarray(CUBE.astype(dtype).transpose(axis_order))

    actual = classify_cube(default_model, interleaved.transpose(np.argsort(axis_order)))

    expected = classify_cube(default_model, CUBE)
    np.testing.assert_array_equal(actual.class_indices, expected.class_indices)


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 3), (65, 65), (200, 333)])
def test_split_into_tiles_covers_each_pixel_once_within_area_limit(shape):
    window = Window(5, 9, *shape)
    coverage = np.zeros(shape, int)

    for tile in split_into_tiles(window, tile_size=64):
        assert 0 < tile.area <= 64 * 64
        coverage[tile.to_slices(window)] += 1

    assert (coverage == 1).all()
