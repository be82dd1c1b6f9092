"""Detection and matching of auxiliary (non-spectral) bands, such as a height model."""

from collections.abc import Sequence

import numpy as np

from ...core.errors import UserError
from ...modelcard import ModelBands
from ...protocol import ImageSample
from .metadata import BandMetadata

_MAX_UNDECLARED_BANDS = 4
_MIN_SPECTRAL_BANDS = 4
_PREDICTOR_BAND_COUNT = 24  # evenly spaced bands, which carry nearly all spectral variance
# As a fraction of a band's variance. Heights leave 0.55 to 0.9 unexplained, and the last
# reflective band at most 0.2, unless it is noise.
_MIN_RESIDUAL_VARIANCE = 0.4
# Between horizontally adjacent pixels. Noise has none.
_MIN_RESIDUAL_AUTOCORRELATION = 0.3


def count_undeclared_auxiliary_bands(samples: Sequence[ImageSample]) -> int:
    """Return how many of an image's last bands are auxiliary, judging by their values.

    The last bands are regressed on the others. They are auxiliary if each residual is large and
    spatially autocorrelated.

    Args:
        samples: Windows of the image, all with the same bands.
    """
    band_count = len(samples[0].pixels) if samples else 0
    max_count = min(_MAX_UNDECLARED_BANDS, band_count - _MIN_SPECTRAL_BANDS)
    if max_count < 1:
        return 0
    bands = np.union1d(
        np.linspace(0, band_count - 1, _PREDICTOR_BAND_COUNT).astype(int),
        range(band_count - _MAX_UNDECLARED_BANDS - 1, band_count),
    )
    left, right = _collect_adjacent_pairs(samples, bands)
    pair_count = left.shape[1]
    if pair_count < 10 * len(bands):
        return 0

    mean = left.mean(axis=1, keepdims=True)
    std = left.std(axis=1, keepdims=True) + 1e-30
    left = (left - mean) / std
    right = (right - mean) / std
    correlation = left @ left.T / pair_count + 1e-6 * np.eye(len(bands))
    for count in range(max_count, 0, -1):
        weights = np.linalg.solve(correlation[:-count, :-count], correlation[:-count, -count:]).T
        left_residuals = left[-count:] - weights @ left[:-count]
        right_residuals = right[-count:] - weights @ right[:-count]
        variance = np.square(left_residuals).mean(axis=1)
        autocovariance = (left_residuals * right_residuals).mean(axis=1)
        is_independent = variance > _MIN_RESIDUAL_VARIANCE
        is_autocorrelated = autocovariance > _MIN_RESIDUAL_AUTOCORRELATION * variance
        if (is_independent & is_autocorrelated).all():
            return count
    return 0


def _collect_adjacent_pairs(
    samples: Sequence[ImageSample], bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the left and right spectra of all adjacent valid pixels, each shape (band, pair)."""
    left_spectra = []
    right_spectra = []
    for sample in samples:
        pixels = sample.pixels[bands]
        is_valid_pair = sample.valid_mask[:, :-1] & sample.valid_mask[:, 1:]
        left_spectra.append(pixels[..., :-1][:, is_valid_pair])
        right_spectra.append(pixels[..., 1:][:, is_valid_pair])
    return np.hstack(left_spectra).astype(float), np.hstack(right_spectra).astype(float)


def match_auxiliary_bands(
    model: ModelBands, metadata: BandMetadata, usable_bands: Sequence[int], image_name: str
) -> list[int]:
    """Return the image's band index for each auxiliary band of a model, by name or else by order.

    Args:
        model: The model's bands.
        metadata: The image's bands.
        usable_bands: Indices of the image's bands that contain data.
        image_name: Name of the image in messages.

    Raises:
        UserError: If neither the names nor the counts match.
    """
    image_names = {
        band: name for band, name in metadata.auxiliary_names.items() if band in usable_bands
    }
    band_by_name = {name.casefold(): band for band, name in image_names.items() if name}
    indices = [band_by_name.get(name.casefold(), -1) for name in model.layers]
    if -1 not in indices and len(set(indices)) == len(indices):
        return indices
    if len(image_names) == len(model.layers):
        return list(image_names)
    titles = ", ".join(get_auxiliary_band_titles(model))
    raise UserError(
        f"Besides a spectrum, the model reads {titles}, but {image_name} has {len(image_names)} "
        "auxiliary bands. Stack the same layers as for training, or train without them."
    )


def get_auxiliary_band_titles(model: ModelBands) -> list[str]:
    """Return the name of each auxiliary band of `model`, or "band N" for an unnamed one."""
    indices = model.used[model.spectral_count :]
    return [name or f"band {index + 1}" for name, index in zip(model.layers, indices, strict=True)]
