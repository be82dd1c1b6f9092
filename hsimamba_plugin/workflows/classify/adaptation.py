"""Radiometric correction of a scene for a model, and the test of whether the model fits it."""

from dataclasses import replace

import numpy as np

from ...core.feedback import Feedback
from ...geo.image.sampling_windows import sample_spectra
from ...modelcard import ModelBands
from ...options import SceneFit
from ...protocol import ADAPTATION_SAMPLE_SIZE, AdaptationResult
from ..prediction.predictor import Predictor
from ..prediction.scene import Scene

_MIN_INLIER_FRACTION = 0.9
# Illumination and atmosphere stay within these limits. A larger correction indicates radiance
# against reflectance, or different land cover.
_MAX_GAIN = 3.0
_MAX_GAIN_RATIO = 2.0
# Gains are unreliable in deep absorption bands: those below this fraction of the median RMS.
_MIN_RELATIVE_BAND_RMS = 0.3


def adapt_scene(
    model: Predictor, scene: Scene, correct: bool, feedback: Feedback
) -> tuple[Scene, SceneFit | None]:
    """Estimate a scene's radiometric correction, and test whether the model then fits it.

    The sample covers the full image, so that the maps of different extents join without a seam.

    Args:
        model: The model to adapt the scene to.
        scene: The scene.
        correct: Whether to estimate a correction. If False, the scene is only tested.
        feedback: Receives the progress.

    Returns:
        The scene with the correction in its band match, and the fit. The fit is None if the scene
        has no valid pixels.
    """
    spectra = sample_spectra(
        scene.cube,
        scene.band_match.band_indices,
        scene.mask,
        ADAPTATION_SAMPLE_SIZE,
        feedback,
        scene.extent_window,
    )
    if not spectra.size:
        return scene, None
    adaptation = model.adapt(scene.band_match, spectra, correct, feedback)
    band_match = replace(scene.band_match, correction=adaptation.correction)
    return replace(scene, band_match=band_match), compute_scene_fit(adaptation, model.card.bands)


def compute_scene_fit(adaptation: AdaptationResult, bands: ModelBands) -> SceneFit:
    """Summarise an adaptation, and decide whether the model fits the image.

    Args:
        adaptation: The engine's correction and inlier fraction for the image.
        bands: The model's bands, with their statistics in the training scene.
    """
    inlier_fraction = round(adaptation.inlier_fraction, 3)
    has_enough_inliers = inlier_fraction >= _MIN_INLIER_FRACTION
    correction = adaptation.correction
    if correction is None:
        return SceneFit(has_enough_inliers, inlier_fraction)

    # The correction maps the image to the training scene; SceneFit reports the inverse.
    band_rms = np.hypot(bands.mean, bands.std)[: bands.spectral_count]
    is_strong_band = band_rms >= _MIN_RELATIVE_BAND_RMS * np.median(band_rms)
    gains = 1 / np.clip(1 + np.array(correction.gain[: bands.spectral_count]), 1e-3, None)
    gain_p10, median_gain, gain_p90 = np.percentile(gains[is_strong_band], [10, 50, 90])
    gain_ratio = gain_p90 / gain_p10
    shortest_bands = correction.wavelength_order[: len(band_rms) // 10 + 1]
    offset_sum = np.array(correction.offset)[shortest_bands].sum()
    path_radiance = -offset_sum / max(band_rms[shortest_bands].sum(), 1e-30)
    is_plausible = 1 / _MAX_GAIN < median_gain < _MAX_GAIN and gain_ratio < _MAX_GAIN_RATIO
    return SceneFit(
        fits=bool(has_enough_inliers and is_plausible),
        explained=inlier_fraction,
        corrected=True,
        light=_round_statistic(median_gain),
        colour=_round_statistic(gain_ratio),
        haze=_round_statistic(path_radiance),
        shift=_round_statistic(-np.median(correction.shift)),
    )


def log_scene_fit(fit: SceneFit, image_name: str, feedback: Feedback) -> None:
    """Log the correction in `fit` to `feedback`, and warn if the model does not fit the image.

    Args:
        fit: The image's fit.
        image_name: The image's name in the warning.
        feedback: Receives the messages.
    """
    if fit.corrected:
        feedback.info(
            "Applied a radiometric correction. Relative to the training scene, the image's gain is "
            f"{fit.light - 1:+.0%} (varying by {fit.colour**0.5 - 1:.0%} between bands), its path "
            f"radiance is {fit.haze:+.0%}, and its bands are shifted by {fit.shift:+.2f} of their "
            "spacing."
        )
    if fit.fits:
        qualifier = "" if fit.corrected else " without correction"
        feedback.info(f"The model fits this image{qualifier}: {_format_inlier_fraction(fit)}.")
    else:
        feedback.warn(format_misfit_warning(fit, image_name))


def format_misfit_warning(fit: SceneFit, image_name: str) -> str:
    """Return the warning that the model does not fit `image_name`, with the reason from `fit`."""
    reason = f"only {_format_inlier_fraction(fit)}"
    if fit.explained >= _MIN_INLIER_FRACTION:
        reason = "it needed a larger correction than illumination and atmosphere can explain"
    return (
        f"The model does not fit {image_name}, so do not trust this map: {reason}. If the image "
        "has cloud, mask it. If it is radiance and the model was trained on reflectance, or the "
        "reverse, use the same quantity for both. For another season or other land cover, label a "
        "few ROIs on it and fine-tune this model."
    )


def _format_inlier_fraction(fit: SceneFit) -> str:
    return f"{fit.explained:.0%} of its pixels resemble spectra of the training scene"


def _round_statistic(value: float) -> float:
    return round(float(value), 3) + 0.0  # the addition turns -0.0 into 0.0
