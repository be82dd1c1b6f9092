"""The bundled Indian Pines, whose classes differ by less than a change of illumination."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from tensorly.datasets import load_indian_pines

from hsimamba_plugin import api
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from support import factories

_IMAGE_PATH = str(Path(__file__).resolve().parents[2] / "resources/example/indian_pines.tif")
CUBE = factories.read_raster(_IMAGE_PATH).astype("f4")
TRUTH = load_indian_pines().ticks[0].astype("u1")
WAVELENGTHS = Cube(RasterSource(_IMAGE_PATH)).bands.wavelengths
TRAINING_MASK = (np.indices(TRUTH.shape) % 12 < 5).all(0)


def write_image(path, cube=CUBE, row=0, col=0):
    """Write `cube` with its upper left corner at pixel (`row`, `col`) of the test grid."""
    origin_x, pixel_size, _, origin_y, _, _ = factories.TRANSFORM
    left = origin_x + col * pixel_size
    top = origin_y - row * pixel_size
    transform = (left, pixel_size, 0, top, 0, -pixel_size)
    return factories.write_raster(
        path, cube.astype("f4"), wavelengths=WAVELENGTHS, nodata=0, transform=transform
    )


def write_labels(path, labels):
    return factories.write_raster(path, labels.astype("u1"))


def write_model(path):
    """Write a model of the pixels in `TRAINING_MASK`, which is trained once per process."""
    Path(path).write_bytes(_train_model())
    return str(path)


@cache
def _train_model():
    with tempfile.TemporaryDirectory() as directory:
        image = write_image(Path(directory, "a.tif"))
        labels = write_labels(Path(directory, "labels.tif"), TRUTH * TRAINING_MASK)
        model = Path(directory, "a.hsimamba")
        api.train(image, labels, model, folds=0)
        return model.read_bytes()


def compute_accuracy(class_map, where=True, truth=TRUTH):
    """Return the overall accuracy on the labelled pixels in `where`, less the training pixels."""
    return np.mean((class_map == truth)[(truth > 0) & ~TRAINING_MASK & where])


def apply_radiometric_shift(seed, cube=CUBE):
    """Simulate other illumination, aerosol depth and calibration, and a shift of 0.1 bands."""
    rng = np.random.default_rng(seed)
    aerosol_spectrum = (WAVELENGTHS[:, None, None] / 550) ** -1.3
    optical_depth = rng.uniform(0.05, 0.2)
    gain = rng.choice([0.7, 1.3])
    transmittance = np.exp(-optical_depth * aerosol_spectrum)
    path_radiance = 800 * optical_depth * aerosol_spectrum
    cube = cube * gain * transmittance + path_radiance
    band_gains = rng.normal(1, 0.01, aerosol_spectrum.shape)
    return (cube + 0.1 * np.gradient(cube, axis=0)) * band_gains
