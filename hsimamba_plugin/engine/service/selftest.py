"""The installation test that `setup` runs in the engine's Python.

It trains on a tiny synthetic scene, saves and reloads the model, and classifies the scene through a
band resampling, so that every dependency is used.
"""

import platform
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors
import spectral
import torch

from ...core.feedback import Feedback
from ...core.window import Window
from ...modelcard import ClassInfo, ModelBands, ModelCard
from ...modelcard.specs import ScanSpec
from ...protocol import (
    BandMatch,
    BandResampling,
    Device,
    FitOptions,
    FittedModel,
    ImageSample,
    LabelSet,
    Model,
)
from ..backend.requirements import check_torch_version

_MIN_ACCURACY = 0.95
_SCENE_SIZE = 24
_BAND_COUNT = 8
_WINDOW = Window(0, 0, _SCENE_SIZE, _SCENE_SIZE)
_BAND_MATCH = BandMatch(list(range(_BAND_COUNT)), [1.0] * _BAND_COUNT, [0.0] * _BAND_COUNT)


class _ConsoleFeedback(Feedback):
    def warn(self, text: str) -> None:
        print(f"Warning: {text}")


def main() -> None:
    """Print the package versions and the test's result, whose last word is the device.

    Raises:
        SystemExit: If the class map is wrong.
    """
    print(f"Python: {platform.python_version()}")
    for package in (torch, np, safetensors, spectral):
        print(f"{package.__name__}: {package.__version__}")
    check_torch_version(torch.__version__)
    from .host import JobHost  # imported after the check, as it may fail with an old PyTorch

    device = JobHost(_ConsoleFeedback()).service.open_device("auto")
    device_info = device.get_info()
    if device_info.name:
        print(f"GPU: {device_info.name}, CUDA {torch.version.cuda}")

    scene, truth = _make_scene()
    model = _reload_model(device, _train_model(device, scene, truth))
    if np.mean(_classify_with_resampling(model, scene) == truth) < _MIN_ACCURACY:
        raise SystemExit(f"Error: the test computation gave a wrong map on {device_info.kind}")
    print(f"Test computation: passed on {device_info.kind}")


def _make_scene() -> tuple[ImageSample, np.ndarray]:
    """Return an image whose halves differ in spectral slope, and each pixel's class index."""
    _, cols = np.indices((_SCENE_SIZE, _SCENE_SIZE))
    truth = 2 * cols // _SCENE_SIZE
    noise = np.random.default_rng(0).normal(1000, 20, (_BAND_COUNT, *truth.shape))
    cube = noise + 40 * truth * np.arange(_BAND_COUNT)[:, None, None]
    return ImageSample(0, _WINDOW, cube.astype(np.uint16), np.ones(truth.shape, bool)), truth


def _train_model(device: Device, scene: ImageSample, truth: np.ndarray) -> FittedModel:
    bands = ModelBands(
        count=_BAND_COUNT,
        used=_BAND_MATCH.band_indices,
        wavelengths=None,
        fwhm=None,
        scale=_BAND_MATCH.scale,
        offset=_BAND_MATCH.offset,
        mean=scene.pixels.mean((1, 2)).tolist(),
        std=scene.pixels.std((1, 2)).tolist(),
    )
    label_mask = np.zeros(truth.shape, bool)
    label_mask[::6, ::3] = True
    coordinates = np.argwhere(label_mask)

    classes = [ClassInfo(code, str(code), "#000000") for code in range(2)]
    card = ModelCard(ScanSpec(), classes, bands)
    collector = device.start_training(card.network, bands, [_BAND_MATCH], [scene], 0)
    image = collector.open_image(0, _BAND_MATCH, _BAND_MATCH.band_indices)
    image.add_window(_WINDOW, scene.pixels, scene.valid_mask)
    image.collect_pixels(_WINDOW, coordinates, np.ones(len(coordinates), bool), [_WINDOW])
    pixel_indices = np.arange(len(coordinates))
    labels = LabelSet(pixel_indices, truth[label_mask], group_ids=pixel_indices)
    return collector.build_trainer(card, []).fit(labels, FitOptions(epochs=5))


def _reload_model(device: Device, model: FittedModel) -> Model:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "test.hsimamba")
        path.write_bytes(model.serialize({}).data)
        return device.load_model(str(path))


def _classify_with_resampling(model: Model, scene: ImageSample) -> np.ndarray:
    centres = [500.0 + 10 * band_index for band_index in range(_BAND_COUNT)]
    fwhm = [10.0] * _BAND_COUNT
    resampling = BandResampling(centres, fwhm, centres, fwhm, [-1] * _BAND_COUNT)
    band_match = replace(_BAND_MATCH, resampling=resampling)
    classifier = model.create_classifier(band_match, band_match.band_indices)
    classifier.add_window(_WINDOW, scene.pixels, scene.valid_mask)
    return classifier.classify_window(_WINDOW).class_indices
