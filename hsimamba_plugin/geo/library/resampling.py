"""Resampling a library's spectra to an image's bands, and matching their scale to the image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...modelcard import ModelBands
from ..bands.matching import estimate_fwhm
from ..bands.scale import compare_absorption_depths
from ..bands.selection import find_consecutive_runs, format_band_list
from .profiles import SpectralProfile
from .reading import LabelledSpectra

# A Gaussian spectral response, sampled at offsets from the band centre in units of its FWHM.
_RESPONSE_OFFSETS = np.linspace(-0.8, 0.8, 17)
_RESPONSE_WEIGHTS = 16.0 ** -(_RESPONSE_OFFSETS**2)
_MIN_RESPONSE_COVERAGE = 0.8  # fraction of a band's response that the samples must cover
# Two adjacent samples enclose a gap if their distance exceeds either of these limits.
_MAX_SAMPLE_DISTANCE = 45.0  # nanometres
_MAX_DISTANCE_TO_SPACING_RATIO = 1.9
_MIN_RELATIVE_BAND_COUNT = 0.8  # of a spectrum, relative to the library's median
_MIN_COVERED_BAND_FRACTION = 0.25  # of the image's bands
_MIN_COVERED_BAND_COUNT = 3
_MAX_VALID_MAGNITUDE = 1e30  # the USGS marks a deleted value as -1.23e34
_MAX_COMPARED_SPECTRA = 500
_NEIGHBOUR_COUNT = 10
_MIN_SPECTRA_FOR_FINE_SCALE = 5
_MAX_EXPONENT_ROUNDING = 0.3


@dataclass(frozen=True, eq=False)
class ResampledLibrary:
    """The labelled spectra of a library, resampled to target bands.

    Attributes:
        library: The source, whose labels correspond to the rows of `values`.
        values: Shape (spectrum, target band). NaN where a spectrum does not cover a band.
        wavelengths: Centres of the target bands in nanometres, if known.
    """

    library: LabelledSpectra
    values: np.ndarray
    wavelengths: np.ndarray | None

    @classmethod
    def from_library(
        cls,
        library: LabelledSpectra,
        band_count: int,
        wavelengths: np.ndarray | None,
        fwhm: np.ndarray | None,
    ) -> Self:
        """Resample a library, dropping spectra that are zero or cover far fewer bands than most.

        If either side has no wavelengths, the bands are matched by position.

        Args:
            library: The labelled spectra.
            band_count: Number of target bands.
            wavelengths: Target band centres in nanometres, shape (band_count,), or None.
            fwhm: Target band widths in nanometres, or None to estimate them from the spacing.

        Raises:
            UserError: The bands cannot be matched, or all spectra are zero.
        """
        library_name = library.labels.source_name
        matrices: dict[bytes, np.ndarray] = {}  # by the wavelengths and validity of the samples
        spectra = []
        for profile_index in library.labels.rows:
            profile = library.profiles[profile_index]
            valid_mask = np.abs(profile.values) < _MAX_VALID_MAGNITUDE
            if wavelengths is None or profile.wavelengths is None:
                if len(profile.values) != band_count:
                    raise UserError(
                        f"{library_name} has {len(profile.values)} bands and the image has "
                        f"{band_count}, and {'the image' if wavelengths is None else library_name} "
                        "has no wavelengths to match them by. Add the missing wavelengths."
                    )
                spectra.append(np.where(valid_mask, profile.values, np.nan))
            elif valid_mask.sum() < 2:
                spectra.append(np.full(band_count, np.nan))
            else:
                key = profile.wavelengths.tobytes() + valid_mask.tobytes()
                if key not in matrices:
                    matrices[key] = compute_resampling_matrix(
                        profile, valid_mask, wavelengths, estimate_fwhm(wavelengths, fwhm)
                    )
                spectra.append(matrices[key] @ profile.values[valid_mask])
        values = np.array(spectra)

        band_counts = np.isfinite(values).sum(axis=1)
        is_dropped = band_counts < _MIN_RELATIVE_BAND_COUNT * np.median(band_counts)
        if band_counts.any():  # Otherwise `select_covered_bands` reports the missing range.
            is_dropped |= ~np.nan_to_num(values).any(axis=1)
        if is_dropped.all():
            raise UserError(f"The spectra of {library_name} are all 0. Export the library again.")
        labels = library.labels.drop_pixels(is_dropped, "without much of the spectrum")
        return cls(replace(library, labels=labels), values[~is_dropped], wavelengths)

    def select_covered_bands(self, band_indices: list[int], messages: list[Message]) -> list[int]:
        """Return the bands that every spectrum covers.

        Args:
            band_indices: Candidate bands, as indices into the target bands.
            messages: Receives a message that lists the dropped bands.

        Raises:
            UserError: The library covers too few of the candidates.
        """
        library_name = self.library.labels.source_name
        covered_bands = [band for band in band_indices if np.isfinite(self.values[:, band]).all()]
        missing_bands = sorted(set(band_indices) - set(covered_bands))
        if not missing_bands:
            return covered_bands
        missing_ranges = self.format_wavelength_ranges(missing_bands)
        min_band_count = max(
            _MIN_COVERED_BAND_FRACTION * len(band_indices),
            min(len(band_indices), _MIN_COVERED_BAND_COUNT),
        )
        if len(covered_bands) < min_band_count:
            raise UserError(
                f"{library_name} covers too little of the image's range: {len(covered_bands)} of "
                f"its {len(band_indices)} bands. It lacks {missing_ranges}. Use a library with a "
                "wider range, or exclude the image's other bands."
            )
        band_list = format_band_list(missing_bands)
        messages.append(
            Message.info(f"Bands {band_list} dropped: {library_name} lacks {missing_ranges}.")
        )
        return covered_bands

    def format_wavelength_ranges(self, band_indices: list[int]) -> str:
        """Return the sorted `band_indices` as "660-740, 1120 nm", or "them" without wavelengths."""
        if self.wavelengths is None or np.isnan(self.wavelengths[band_indices]).all():
            return "them"
        ranges = []
        for first_band, last_band in find_consecutive_runs(band_indices):
            run_wavelengths = self.wavelengths[first_band : last_band + 1]
            run_wavelengths = run_wavelengths[np.isfinite(run_wavelengths)]
            if run_wavelengths.size:
                start = f"{run_wavelengths.min():.0f}"
                end = f"{run_wavelengths.max():.0f}"
                ranges.append(start if start == end else f"{start}-{end}")
        return f"{', '.join(ranges)} nm"


def compute_resampling_matrix(
    profile: SpectralProfile, valid_mask: np.ndarray, wavelengths: np.ndarray, fwhm: np.ndarray
) -> np.ndarray:
    """Return the matrix that resamples the valid samples of a spectrum to target bands.

    A target band copies a sample that has nearly the same centre and width. Otherwise it integrates
    the linearly interpolated spectrum over a Gaussian response. It never interpolates across a gap.

    Args:
        profile: A spectrum with wavelengths, in any order. Its values are not used.
        valid_mask: True for the samples to use, shape (sample,). At least two must be true.
        wavelengths: Target band centres in nanometres, shape (band,). NaN for an auxiliary band.
        fwhm: Target band widths in nanometres, shape (band,).

    Returns:
        Weights of shape (band, valid sample). A row sums to 1, or is NaN if it is not covered.
    """
    all_wavelengths = np.asarray(profile.wavelengths)
    order = np.argsort(all_wavelengths[valid_mask], kind="stable")
    sample_wavelengths = all_wavelengths[valid_mask][order]
    sample_count = len(sample_wavelengths)
    spacing = estimate_fwhm(all_wavelengths, None)[valid_mask][order]
    sample_fwhm = spacing if profile.fwhm is None else profile.fwhm[valid_mask][order]
    max_distances = np.minimum(
        _MAX_DISTANCE_TO_SPACING_RATIO * np.maximum(spacing[1:], spacing[:-1]), _MAX_SAMPLE_DISTANCE
    )
    is_contiguous = np.diff(sample_wavelengths) <= max_distances  # by interval between samples

    matrix = np.full((len(wavelengths), sample_count), np.nan)
    for band in np.flatnonzero(np.isfinite(wavelengths)):
        centre = wavelengths[band]
        band_fwhm = fwhm[band]
        nearest = np.abs(sample_wavelengths - centre).argmin()
        is_wide_enough = sample_fwhm[nearest] > band_fwhm / 1.3
        is_narrow_enough = sample_fwhm[nearest] < 2.05 * band_fwhm or profile.fwhm is None
        is_centred = abs(sample_wavelengths[nearest] - centre) <= 0.25 * band_fwhm
        if is_wide_enough and is_narrow_enough and is_centred:
            matrix[band] = np.arange(sample_count) == order[nearest]
            continue

        # The samples are already convolved with their own response, and widths add in quadrature.
        kernel_fwhm = max(band_fwhm**2 - sample_fwhm[nearest] ** 2, 0) ** 0.5
        kernel_wavelengths = centre + _RESPONSE_OFFSETS * kernel_fwhm
        upper = np.searchsorted(sample_wavelengths, kernel_wavelengths).clip(1, sample_count - 1)
        lower = upper - 1
        interval_widths = np.maximum(sample_wavelengths[upper] - sample_wavelengths[lower], 1e-9)
        fractions = (kernel_wavelengths - sample_wavelengths[lower]) / interval_widths
        is_covered = is_contiguous[lower] & (fractions >= 0) & (fractions <= 1)
        weights = _RESPONSE_WEIGHTS * is_covered
        if weights.sum() >= _MIN_RESPONSE_COVERAGE * _RESPONSE_WEIGHTS.sum():
            sample_indices = np.concatenate([order[lower], order[upper]])
            sample_weights = np.concatenate([weights * (1 - fractions), weights * fractions])
            matrix[band] = np.bincount(sample_indices, sample_weights, sample_count) / weights.sum()
    return matrix


def estimate_scale_factor(
    library_spectra: np.ndarray, image_spectra: np.ndarray, bands: ModelBands, library_name: str
) -> float:
    """Return the factor that brings a library to the scale of an image.

    Each library spectrum is compared with the pixels that have the smallest spectral angle to it.
    Units differ by powers of ten, so a median ratio near one of those is rounded to it. One
    spectrum may be ten times darker than its neighbours, so a small library is only rounded to a
    power of 100.

    Args:
        library_spectra: Shape (spectrum, band).
        image_spectra: A sample of the image, shape (pixel, band).
        bands: The bands of both arrays.
        library_name: The library's name in error messages.

    Raises:
        UserError: One of the two appears to be radiance, and the other reflectance.
    """
    if bands.wavelengths:
        _check_same_quantity(library_spectra, image_spectra, bands.wavelengths, library_name)
    compared_spectra = library_spectra[:_MAX_COMPARED_SPECTRA]
    library_norms = np.linalg.norm(compared_spectra, axis=1) + 1e-30
    image_norms = np.linalg.norm(image_spectra, axis=1) + 1e-30
    similarities = compared_spectra @ (image_spectra / image_norms[:, None]).T
    neighbour_indices = np.argsort(-similarities, axis=1)[:, :_NEIGHBOUR_COUNT]
    exponent = np.median(np.log10(image_norms[neighbour_indices] / library_norms[:, None]))
    if len(library_spectra) < _MIN_SPECTRA_FOR_FINE_SCALE:
        return float(100.0 ** round(exponent / 2))
    if abs(exponent - round(exponent)) < _MAX_EXPONENT_ROUNDING:
        exponent = round(exponent)
    return float(10.0**exponent)


def _check_same_quantity(
    library_spectra: np.ndarray,
    image_spectra: np.ndarray,
    wavelengths: list[float],
    library_name: str,
) -> None:
    comparison = compare_absorption_depths(
        np.array(wavelengths), library_spectra.mean(axis=0), image_spectra.mean(axis=0)
    )
    if comparison == 0:
        return
    radiance_name = library_name if comparison == 1 else "The image"
    reflectance_name = "the image" if comparison == 1 else library_name
    raise UserError(
        f"{radiance_name} looks like radiance, judging by the atmospheric absorption bands, and "
        f"{reflectance_name} like reflectance. Use reflectance for both."
    )
