"""The summary statistics of a correction, and the limits within which a model fits."""

from types import SimpleNamespace

import numpy as np
import pytest

from hsimamba_plugin.options import SceneFit
from hsimamba_plugin.protocol import AdaptationResult, RadiometricCorrection
from hsimamba_plugin.workflows.classify.adaptation import compute_scene_fit

BAND_COUNT = 20
# The RMS of every band is 500.
BANDS = SimpleNamespace(mean=[400] * BAND_COUNT, std=[300] * BAND_COUNT, spectral_count=BAND_COUNT)


def make_adaptation(image_gain=1.0, offset=0.0, shift=0.0, inlier_fraction=1.0):
    """Return the adaptation that undoes `image_gain`, a number or one number per band."""
    ones = np.ones(BAND_COUNT)
    correction = RadiometricCorrection(
        gain=list(ones / image_gain - 1),
        offset=list(ones * offset),
        shift=list(ones * shift),
        widening=list(ones * 0),
        wavelength_order=list(range(BAND_COUNT)),
    )
    return AdaptationResult(correction, inlier_fraction)


def test_scene_fit_reports_inverse_of_correction():
    actual = compute_scene_fit(make_adaptation(image_gain=0.8, offset=-50, shift=0.25), BANDS)

    assert actual == SceneFit(True, 1.0, True, light=0.8, colour=1.0, haze=0.1, shift=-0.25)


@pytest.mark.parametrize(("inlier_fraction", "expected"), [(0.9, True), (0.899, False)])
def test_scene_fit_without_correction_depends_on_inlier_fraction(inlier_fraction, expected):
    actual = compute_scene_fit(AdaptationResult(None, inlier_fraction), BANDS)

    assert actual == SceneFit(expected, inlier_fraction)


@pytest.mark.parametrize(
    ("image_gain", "expected"),
    [
        (2.9, True),
        (3.1, False),
        (0.3, False),
        (np.repeat([1, 1.9], BAND_COUNT // 2), True),
        (np.repeat([1, 2.1], BAND_COUNT // 2), False),
    ],
)
def test_scene_fit_rejects_implausible_gain(image_gain, expected):
    assert compute_scene_fit(make_adaptation(image_gain), BANDS).fits is expected
