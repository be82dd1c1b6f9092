"""The affine map from an image's stored values to a model's bands."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...protocol import BandMatch, BandResampling, RadiometricCorrection
from ..backend.arrays import Array, to_numpy


@dataclass(frozen=True)
class BandTransform:
    """The per-pixel map `weight @ stored + bias`, in float64.

    Attributes:
        weight: Shape (output, band), for the bands in the order in which they are read.
        bias: Shape (output,).
    """

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def from_match(cls, band_match: BandMatch, read_bands: list[int]) -> Self:
        """Fold band selection, scaling, resampling and radiometric correction into one map.

        Args:
            band_match: How the image's bands become the model's.
            read_bands: Indices of the image bands that are read. They include all matched bands,
                in any order.
        """
        mixing_matrix = np.eye(len(band_match.band_indices))
        if band_match.resampling:
            resampling_matrix = build_resampling_matrix(band_match.resampling)
            spectral_count = resampling_matrix.shape[1]  # auxiliary bands follow, unchanged
            mixing_matrix = np.vstack(
                [resampling_matrix @ mixing_matrix[:spectral_count], mixing_matrix[spectral_count:]]
            )
        band_to_column = {band_index: column for column, band_index in enumerate(read_bands)}
        columns = [band_to_column[band_index] for band_index in band_match.band_indices]
        weight = np.zeros((len(mixing_matrix), len(read_bands)))
        weight[:, columns] = mixing_matrix * band_match.scale
        bias = mixing_matrix @ band_match.offset

        correction = band_match.correction
        if correction is None:
            return cls(weight, bias)
        # The correction's offset belongs in the bias only.
        offset = np.array(correction.offset)[:, None]
        corrected_weight = apply_correction(weight.T, correction).T - offset
        return cls(corrected_weight, apply_correction(bias, correction))

    def __call__(self, stored: np.ndarray) -> np.ndarray:
        """Transform `stored` spectra (band, pixel) to float32 values of shape (pixel, output)."""
        return (stored.T.astype(float) @ self.weight.T + self.bias).astype(np.float32)

    def compose_with(self, weight: Array, bias: Array) -> Self:
        """Return this map followed by the affine map with the given `weight` and `bias`."""
        outer_weight = to_numpy(weight).astype(float)
        return type(self)(outer_weight @ self.weight, outer_weight @ self.bias + to_numpy(bias))


def apply_correction(spectra: np.ndarray, correction: RadiometricCorrection) -> np.ndarray:
    """Return `spectra` (..., model band) after the radiometric `correction`."""
    coefficients = (correction.gain, correction.offset, correction.shift, correction.widening)
    regressors = compute_correction_regressors(spectra, correction.wavelength_order)
    for coefficient, regressor in zip(coefficients, regressors, strict=True):
        spectra = spectra + np.array(coefficient, spectra.dtype) * regressor
    return spectra


def compute_correction_regressors(
    spectra: np.ndarray, wavelength_order: list[int]
) -> list[np.ndarray]:
    """Return what a correction's gain, offset, shift and widening multiply.

    Args:
        spectra: Shape (..., band).
        wavelength_order: The band indices, sorted by wavelength.

    Returns:
        The spectra, ones, and their first and second central differences along the wavelengths.
    """
    ranks = np.argsort(wavelength_order)
    previous_bands = np.array(wavelength_order[:1] + wavelength_order[:-1])[ranks]
    next_bands = np.array(wavelength_order[1:] + wavelength_order[-1:])[ranks]
    previous_values = spectra.take(previous_bands, -1)
    next_values = spectra.take(next_bands, -1)
    slopes = (next_values - previous_values) / 2
    curvatures = previous_values + next_values - 2 * spectra
    return [spectra, np.ones_like(spectra), slopes, curvatures]


def build_resampling_matrix(resampling: BandResampling) -> np.ndarray:
    """Return the (target band, source band) matrix of `resampling`, for Gaussian responses."""
    import spectral  # imported here because most images need no resampling

    source_centres = np.array(resampling.source_centres)
    source_fwhm = np.array(resampling.source_fwhm)
    matrix = np.zeros((len(resampling.matching_band_indices), len(source_centres)))
    targets = zip(
        resampling.target_centres,
        resampling.target_fwhm,
        resampling.matching_band_indices,
        strict=True,
    )
    # Targets are resampled one at a time, because BandResampler assumes that band edges ascend in
    # the same order as band centres.
    for row, (centre, fwhm, matching_band_index) in zip(matrix, targets, strict=True):
        if matching_band_index >= 0:
            row[matching_band_index] = 1
            continue
        overlapping = np.flatnonzero(np.abs(source_centres - centre) < (source_fwhm + fwhm) / 2)
        resampler = spectral.BandResampler(
            source_centres[overlapping], [centre], source_fwhm[overlapping], [fwhm]
        )
        row[overlapping] = resampler.matrix[0]
    return matrix
