"""All representations of a radiometric perturbation agree."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hsimamba_plugin.engine.adaptation.radiometric_basis import (
    BETWEEN_IMAGE_STD,
    PerturbationStd,
    RadiometricBasis,
)
from hsimamba_plugin.engine.inference.band_transform import BandTransform, apply_correction
from hsimamba_plugin.modelcard import ModelBands
from hsimamba_plugin.protocol import BandMatch


def make_bands(rng, spectral_count, auxiliary_names=()):
    band_count = spectral_count + len(auxiliary_names)
    return ModelBands(
        count=band_count,
        used=list(range(band_count)),
        wavelengths=rng.uniform(400, 2500, spectral_count).tolist(),
        fwhm=None,
        scale=[1.0] * band_count,
        offset=[0.0] * band_count,
        mean=rng.uniform(400, 2500, band_count).tolist(),
        std=rng.uniform(400, 2500, band_count).tolist(),
        layers=list(auxiliary_names),
    )


@settings(max_examples=20)
@given(st.sampled_from([1, 2, 7, 40, 300]), st.integers(0, 99))
def test_correction_matches_perturbation_jacobian_and_band_transform(band_count, seed):
    rng = np.random.default_rng(seed)
    bands = make_bands(rng, band_count)
    basis = RadiometricBasis(bands, PerturbationStd(*[0.1] * 7))
    terms = rng.normal(size=basis.term_count)
    correction = basis.to_correction(terms)
    stored = rng.uniform(0, 100, (5, band_count))
    spectra = 2 * stored + 3
    expected = apply_correction(spectra, correction)
    assert not np.allclose(expected, spectra)

    perturbations = basis.compute_perturbations(terms[:, None], spectra)
    np.testing.assert_allclose(spectra + perturbations[0], expected)

    jacobian = basis.compute_jacobian(np.eye(band_count), spectra)
    np.testing.assert_allclose(spectra + jacobian @ terms, expected)

    band_match = BandMatch(bands.used, [2] * band_count, [3] * band_count, None, correction)
    transform = BandTransform.from_match(band_match, bands.used)
    np.testing.assert_allclose(stored @ transform.weight.T + transform.bias, expected)


def test_perturbations_are_independent_of_auxiliary_bands():
    rng = np.random.default_rng(0)
    basis = RadiometricBasis(make_bands(rng, 40, ["height"]), BETWEEN_IMAGE_STD)
    terms = rng.normal(size=(basis.term_count, 1))
    spectra = np.tile(rng.uniform(0, 100, 41), (2, 1))
    spectra[1, -1] += 500

    first, second = basis.compute_perturbations(terms, spectra)[0]

    assert first[-1] == 0
    np.testing.assert_array_equal(first, second)
