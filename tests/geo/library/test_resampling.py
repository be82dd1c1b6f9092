"""Resampling a library to an image's bands, and estimating its scale."""

from types import SimpleNamespace

import numpy as np
import pytest
from spectral import BandResampler

from hsimamba_plugin.core.sources import LibraryFile
from hsimamba_plugin.geo.library.profiles import SpectralProfile
from hsimamba_plugin.geo.library.reading import read_labelled_spectra
from hsimamba_plugin.geo.library.resampling import (
    ResampledLibrary,
    compute_resampling_matrix,
    estimate_scale_factor,
)

FINE_WAVELENGTHS = np.arange(350.0, 1300, 2)
BANDS_WITHOUT_WAVELENGTHS = SimpleNamespace(wavelengths=None)


def compute_reflectance(wavelengths):
    """Return a sloping spectrum with an absorption feature at 550 nm."""
    absorption = np.exp(-(((wavelengths - 550) / 40) ** 2))
    return 0.9 * (0.25 - 0.05 * (wavelengths - 800) / 400) * (1 - 0.25 * absorption)


def resample_reflectance(sample_wavelengths, target_wavelengths, target_fwhm):
    profile = SpectralProfile(compute_reflectance(sample_wavelengths), sample_wavelengths)
    valid_mask = np.ones(len(sample_wavelengths), bool)
    fwhm = np.full(len(target_wavelengths), target_fwhm)
    return compute_resampling_matrix(profile, valid_mask, target_wavelengths, fwhm) @ profile.values


def test_from_library_averages_fine_spectrum_over_gaussian_response(tmp_path):
    spectrum = compute_reflectance(FINE_WAVELENGTHS)
    rows = [["name", *FINE_WAVELENGTHS], ["Clay", *spectrum]]
    (tmp_path / "library.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    library = read_labelled_spectra(LibraryFile(str(tmp_path / "library.csv")))
    centres = np.array([550.0, 900])

    actual = ResampledLibrary.from_library(library, 2, centres, np.array([80.0, 80])).values[0]

    responses = 16.0 ** -(((FINE_WAVELENGTHS - centres[:, None]) / 80) ** 2)
    np.testing.assert_allclose(actual, responses @ spectrum / responses.sum(axis=1), rtol=0.012)


def test_resampling_matches_spectral_python():
    centres = np.arange(400.0, 1200, 15)
    resampler = BandResampler(FINE_WAVELENGTHS, centres, fwhm2=np.full(len(centres), 15.0))
    expected = resampler(compute_reflectance(FINE_WAVELENGTHS))
    # Spectral Python truncates the response at half of its FWHM from the centre, and not at 0.8.
    actual = resample_reflectance(FINE_WAVELENGTHS, centres, 15.0)
    np.testing.assert_allclose(actual, expected, rtol=0.005)


def test_resampling_copies_samples_of_identical_bands():
    centres = np.arange(400.0, 700, 10)
    actual = resample_reflectance(centres, centres, 10.0)
    np.testing.assert_array_equal(actual, compute_reflectance(centres))


def test_resampling_is_independent_of_sample_order():
    centres = np.arange(400.0, 1200, 15)
    expected = resample_reflectance(FINE_WAVELENGTHS, centres, 15.0)
    np.testing.assert_allclose(
        resample_reflectance(FINE_WAVELENGTHS[::-1], centres, 15.0), expected
    )


def test_resampling_gives_nan_in_gap_and_outside_range():
    samples = FINE_WAVELENGTHS[(FINE_WAVELENGTHS < 700) | (FINE_WAVELENGTHS > 800)]
    actual = resample_reflectance(samples, np.array([300.0, 600, 750, 900, 1400]), 10.0)
    assert np.isnan(actual).tolist() == [True, False, True, False, True]


@pytest.mark.parametrize(
    ("spectrum_count", "true_factor", "expected"),
    [
        pytest.param(20, 13_000, 10_000, id="near-power-of-ten"),
        pytest.param(20, 3000, 3000, id="between-powers-of-ten"),
        pytest.param(2, 3000, 10_000, id="few-spectra"),
    ],
)
def test_estimate_scale_factor_rounds_to_likely_unit(spectrum_count, true_factor, expected):
    library_spectra = np.random.default_rng(0).uniform(0.05, 0.6, (spectrum_count, 30))
    image_spectra = true_factor * np.repeat(library_spectra, 10, axis=0)
    actual = estimate_scale_factor(
        library_spectra, image_spectra, BANDS_WITHOUT_WAVELENGTHS, "library.csv"
    )
    assert actual == pytest.approx(expected)
