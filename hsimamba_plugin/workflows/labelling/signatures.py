"""Spectral signatures of labelled classes, and the separability of each pair of classes."""

from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...accuracy.separability import compute_jeffries_matusita
from ...core.feedback import SILENT, Feedback
from ...core.sources import VectorLabels
from ...geo.labels.locate import locate_labels
from ...geo.labels.sampler import SamplingConfig
from ...legend.classes import ClassKey, to_class_key
from ..prediction.streaming import read_pixel_spectra
from .spectrum_reader import SpectrumReader

_MAX_PIXELS_PER_CLASS = 1000
_MIN_SEPARABLE_DISTANCE = 1.8  # Jeffries-Matusita distance, which ranges from 0 to 2


@dataclass(frozen=True, eq=False)
class SpectralSignature:
    """The statistics of one class's spectra.

    Attributes:
        pixel_count: Labelled pixels that have data. It is an estimate if the class was subsampled.
        mean: Mean of the scaled spectra, shape (band,).
        std: Their standard deviation, shape (band,).
    """

    pixel_count: int
    mean: np.ndarray
    std: np.ndarray


class ClassPair(NamedTuple):
    """Two classes, and the Jeffries-Matusita distance between them."""

    distance: float
    first_key: ClassKey
    second_key: ClassKey


@dataclass(frozen=True)
class ClassSpectra:
    """The signatures and the separability of a layer's classes.

    Attributes:
        signatures: The signature of each class that has pixels with data.
        similar_pairs: The pairs that are not separable, by increasing distance.
    """

    signatures: dict[ClassKey, SpectralSignature] = field(default_factory=dict)
    similar_pairs: list[ClassPair] = field(default_factory=list)


def compute_class_spectra(
    reader: SpectrumReader, labels: VectorLabels, *, feedback: Feedback = SILENT
) -> ClassSpectra:
    """Compute each class's signature from at most 1000 of its pixels, and compare the classes.

    Args:
        reader: The open image.
        labels: The labelled features.
        feedback: Receives progress, and can cancel the job.
    """
    sampling = SamplingConfig(_MAX_PIXELS_PER_CLASS)
    pixels = locate_labels(labels, [reader.cube.grid], sampling, feedback=feedback)
    raw_values, valid_mask = read_pixel_spectra(
        reader.cube, reader.bands.used, pixels.rows, pixels.cols, feedback
    )
    spectra = raw_values.T * np.array(reader.bands.scale, np.float32) + reader.bands.offset

    signatures = {}
    class_samples = []
    for class_index, info in enumerate(pixels.classes):
        in_class = valid_mask & (pixels.class_indices == class_index)
        key = to_class_key(pixels.code_to_label.get(info.code, info.code))
        if in_class.any() and key is not None:
            sample = spectra[in_class].astype(float)
            pixel_count = round(pixels.weights[in_class].sum())
            signatures[key] = SpectralSignature(pixel_count, sample.mean(0), sample.std(0))
            class_samples.append(sample)
    if not signatures:
        return ClassSpectra()

    distances = compute_jeffries_matusita(class_samples)
    similar_pairs = [
        ClassPair(float(distances[i, j]), first_key, second_key)
        for (i, first_key), (j, second_key) in combinations(enumerate(signatures), 2)
        if distances[i, j] < _MIN_SEPARABLE_DISTANCE
    ]
    return ClassSpectra(signatures, sorted(similar_pairs, key=lambda pair: pair.distance))
