"""Permutation importance of bands: the ranges to permute, and the pixels to measure it on."""

import math

import numpy as np

from ....accuracy.axes import split_contiguous_bands
from ....accuracy.distances import PixelCoordinates
from ....accuracy.report.content import BandImportance
from ....core.feedback import Feedback
from ....geo.bands.auxiliary import get_auxiliary_band_titles
from ....modelcard import ModelBands
from ...prediction.predictor import LoadedModel
from ...prediction.scene import Scene
from ...prediction.streaming import read_pixel_spectra

_TARGET_RANGE_COUNT = 20
_MAX_PIXELS_PER_CLASS = 60


def split_band_ranges(bands: ModelBands) -> list[list[int]]:
    """Return indices into `bands`: contiguous spectral ranges, then each auxiliary band alone."""
    spectral_count = bands.spectral_count
    max_range_size = math.ceil(spectral_count / _TARGET_RANGE_COUNT)
    runs = split_contiguous_bands(
        np.array(bands.used[:spectral_count]), np.array(bands.centres, float)
    )
    spectral_ranges = [
        band_range.tolist()
        for run in runs
        for band_range in np.array_split(run, math.ceil(len(run) / max_range_size))
    ]
    return spectral_ranges + [[index] for index in range(spectral_count, len(bands.used))]


def compute_validation_importances(
    model: LoadedModel,
    scenes: list[Scene],
    coordinates: PixelCoordinates,
    class_indices: np.ndarray,
    feedback: Feedback,
) -> np.ndarray | None:
    """Measure importances on a sample of the validation pixels of the first image that has any.

    Args:
        model: The fitted model.
        scenes: The training images.
        coordinates: Validation pixels that have data.
        class_indices: True class of each of them.
        feedback: Can cancel.

    Returns:
        The importances, shape (class, band range), or None if there are no pixels.
    """
    if not len(coordinates):
        return None
    image_index = int(coordinates.image_indices.min())
    shuffled = np.random.default_rng(0).permutation(len(coordinates))
    shuffled = shuffled[coordinates.image_indices[shuffled] == image_index]
    sample_indices = np.concatenate(
        [
            shuffled[class_indices[shuffled] == class_index][:_MAX_PIXELS_PER_CLASS]
            for class_index in np.unique(class_indices)
        ]
    )
    sample = coordinates[sample_indices]
    scene = scenes[image_index]
    spectra, _ = read_pixel_spectra(
        scene.cube, scene.band_match.band_indices, sample.rows, sample.cols, feedback
    )
    band_ranges = split_band_ranges(model.card.bands)
    return model.proxy.compute_importances(
        scene.band_match, spectra, class_indices[sample_indices], band_ranges
    )


def build_band_importance(
    bands: ModelBands, importances: np.ndarray, class_count: int
) -> BandImportance:
    """Return importances with the descriptions of their bands, for a report.

    Args:
        bands: The model's bands.
        importances: The importances, shape (trained class, band range).
        class_count: Number of classes in the report. The additional ones get NaN.
    """
    positions = np.array(bands.centres, float)
    if bands.wavelengths is None:
        positions += 1  # band numbers start at 1
    spectral_ranges = split_band_ranges(bands)[: importances.shape[1] - len(bands.layers)]
    class_padding = (0, class_count - len(importances))
    return BandImportance(
        ranges=[
            (positions[indices].min(), positions[indices].max()) for indices in spectral_ranges
        ],
        unit="band" if bands.wavelengths is None else "nm",
        auxiliary_bands=get_auxiliary_band_titles(bands),
        importances=np.pad(importances, (class_padding, (0, 0)), constant_values=np.nan),
    )
