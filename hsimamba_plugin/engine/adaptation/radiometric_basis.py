"""A linear model of how illumination, atmosphere and calibration vary between acquisitions.

A perturbation gives each band a gain and an offset (the empirical line), and adds multiples of the
spectrum's slope and curvature, which approximate a wavelength shift and a change of bandwidth. Each
of these four is a sum of basis functions of wavelength, weighted by standard normal terms.
"""

from dataclasses import dataclass

import numpy as np

from ...modelcard import ModelBands
from ...protocol import RadiometricCorrection
from ..inference.band_transform import compute_correction_regressors

_MAX_BAND_GAIN_TERMS = 256  # with more bands, adjacent bands share a term
_MIN_BANDS_FOR_SHIFT = 30  # with fewer, adjacent bands do not give the slope within a band
# Correlation lengths, as fractions of the spectral range.
_CONSTANT_LENGTH = 1e3
_SMOOTH_LENGTH = 0.35
_ABSORPTION_LENGTH = 0.05
_PATH_RADIANCE_DECAY = 4  # factors of e over the spectral range
_MAX_EXPONENT = 30  # larger values lead to denormal numbers, which are slow


@dataclass(frozen=True)
class PerturbationStd:
    """The standard deviation of each kind of radiometric perturbation.

    Attributes:
        illumination_gain: One gain for all bands, from sun angle or terrain slope.
        smooth_gain: A gain that varies slowly with wavelength, from aerosols or view angle.
        absorption_gain: A gain that varies within a twentieth of the spectrum, from gases.
        band_gain: An independent gain per band, from calibration.
        path_radiance: An offset at short wavelengths, relative to the typical band value.
        dark_offset: An offset at any wavelength, relative to the typical band value.
        wavelength_shift: A spectral shift, in bands.
    """

    illumination_gain: float
    smooth_gain: float
    absorption_gain: float
    band_gain: float
    path_radiance: float
    dark_offset: float
    wavelength_shift: float


BETWEEN_IMAGE_STD = PerturbationStd(
    illumination_gain=0.25,
    smooth_gain=0.08,
    absorption_gain=0.06,
    band_gain=0.02,
    path_radiance=0.15,
    dark_offset=0.05,
    wavelength_shift=0.15,
)


class RadiometricBasis:
    """The basis of perturbations of a model's `bands`, scaled by `std`.

    Auxiliary bands are never perturbed.

    Attributes:
        term_count: Number of standard normal terms that define a perturbation.
    """

    def __init__(self, bands: ModelBands, std: PerturbationStd) -> None:
        spectral_bands = bands.drop_auxiliary_bands()
        centres = np.array(spectral_bands.centres, float)
        positions = (centres - centres.min()) / max(np.ptp(centres), 1e-9)
        order = centres.argsort(kind="stable")
        self._wavelength_order = [*order.tolist(), *range(bands.spectral_count, len(bands.used))]

        shift_basis = _build_shift_basis(positions, std)
        if bands.auxiliary_count:
            shift_basis[order[-1]] = 0  # the next band in the order is not spectral
        spectral_bases = (
            _build_gain_basis(positions, order.argsort(), std),
            _build_offset_basis(positions, spectral_bands, std),
            shift_basis,
            shift_basis / 2,
        )
        # For gain, offset, shift and widening; each has the shape (band, term).
        self._bases = [
            np.pad(basis, ((0, bands.auxiliary_count), (0, 0))) for basis in spectral_bases
        ]
        self.term_count = sum(basis.shape[1] for basis in self._bases)

    def compute_perturbations(self, terms: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """Return what several perturbations add to each spectrum.

        Args:
            terms: Shape (term, perturbation).
            spectra: Shape (pixel, band).

        Returns:
            Shape (perturbation, pixel, band).
        """
        coefficients = np.stack(self._compute_coefficients(terms)).astype(spectra.dtype)
        regressors = np.stack(compute_correction_regressors(spectra, self._wavelength_order))
        return np.einsum("ckb,knb->cnb", coefficients.transpose(2, 0, 1).copy(), regressors)

    def to_correction(self, terms: np.ndarray) -> RadiometricCorrection:
        """Return the perturbation with the given `terms` (term,) as a per-band correction."""
        gain, offset, shift, widening = self._compute_coefficients(terms)
        return RadiometricCorrection(
            gain.tolist(),
            offset.tolist(),
            shift.tolist(),
            widening.tolist(),
            self._wavelength_order,
        )

    def compute_jacobian(self, projection: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """Return the derivative of projected spectra with respect to the terms.

        Args:
            projection: A linear map of spectra, shape (output, band).
            spectra: Shape (pixel, band).

        Returns:
            Shape (pixel, output, term), in the data type of `projection`.
        """
        dtype = projection.dtype
        regressors = compute_correction_regressors(spectra.astype(dtype), self._wavelength_order)
        blocks = [
            (projection * regressor[:, None]) @ basis.astype(dtype)
            for regressor, basis in zip(regressors, self._bases, strict=True)
        ]
        return np.concatenate(blocks, 2)

    def _compute_coefficients(self, terms: np.ndarray) -> list[np.ndarray]:
        """Return the gain, offset, shift and widening of each band."""
        boundaries = np.cumsum([basis.shape[1] for basis in self._bases[:-1]])
        blocks = np.split(terms, boundaries)
        return [basis @ block for basis, block in zip(self._bases, blocks, strict=True)]


def _build_gain_basis(positions: np.ndarray, ranks: np.ndarray, std: PerturbationStd) -> np.ndarray:
    band_count = len(positions)
    term_count = min(band_count, _MAX_BAND_GAIN_TERMS)
    return np.hstack(
        [
            _build_gaussian_basis(positions, _CONSTANT_LENGTH) * std.illumination_gain,
            _build_gaussian_basis(positions, _SMOOTH_LENGTH) * std.smooth_gain,
            _build_gaussian_basis(positions, _ABSORPTION_LENGTH) * std.absorption_gain,
            np.eye(term_count)[ranks * term_count // band_count] * std.band_gain,
        ]
    )


def _build_offset_basis(
    positions: np.ndarray, bands: ModelBands, std: PerturbationStd
) -> np.ndarray:
    band_rms = np.hypot(bands.mean, bands.std)
    # Path radiance is as large in a dark band as in its neighbours, if the bands share a unit.
    common_level = np.minimum(np.percentile(band_rms, 50, method="lower"), 3 * band_rms)
    relative_std = std.path_radiance * np.exp(-_PATH_RADIANCE_DECAY * positions) + std.dark_offset
    basis = _build_gaussian_basis(positions, _SMOOTH_LENGTH)
    return np.hstack(
        [basis * (relative_std * level)[:, None] for level in (band_rms, common_level)]
    )


def _build_shift_basis(positions: np.ndarray, std: PerturbationStd) -> np.ndarray:
    constant_basis = _build_gaussian_basis(positions, _CONSTANT_LENGTH)
    smooth_basis = _build_gaussian_basis(positions, _SMOOTH_LENGTH)
    shift_std = std.wavelength_shift if len(positions) >= _MIN_BANDS_FOR_SHIFT else 0.0
    return np.hstack([constant_basis, smooth_basis / 2]) * shift_std


def _build_gaussian_basis(positions: np.ndarray, length_scale: float) -> np.ndarray:
    """Return (band, term) Gaussians whose sum with standard normal weights has unit variance."""
    knots = np.linspace(0, 1, round(1 / length_scale) + 1)
    exponents = ((positions[:, None] - knots) / length_scale) ** 2
    basis = np.exp(-np.minimum(exponents, _MAX_EXPONENT))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)
