"""Relative radiometric normalisation without labels and without overlapping pixels.

Expectation maximisation (EM) alternates between assigning the image's spectra to the components of
the training scene's mixture and fitting the correction that best aligns their means, as in maximum
likelihood linear regression (Leggetter and Woodland 1995). The mixture weights are free and the
covariances are never matched, so a change of land cover is not mistaken for one of illumination.
"""

import logging

import numpy as np

from ...modelcard import ModelCard
from ...protocol import AdaptationResult, RadiometricCorrection
from ..networks.common.novelty_scoring import compute_inlier_score
from ..networks.model_file import ModelTensors
from .mixture_likelihood import (
    VARIANCE_SCHEDULE,
    CorrectionScore,
    MixtureLikelihood,
    compute_prior_penalty,
)

log = logging.getLogger(__name__)

_MIN_IMPROVEMENT = 0.005  # in log likelihood per pixel and dimension
# The search is skipped if one step changes the log likelihood by less than this fraction of the
# complexity penalty.
_NEGLIGIBLE_STEP_FRACTION = 0.2
# A correction has collapsed the image if the median distance and the median gain are below these.
_COLLAPSED_DISTANCE = 0.35
_COLLAPSED_GAIN = -1 / 3
# For models without a mixture.
_MAX_MINOR_COMPONENT_SHIFT = 0.6  # root mean square, in standard deviations
_MAX_LOG_GAIN = 0.15
_MIN_INLIER_SCORE = 0.1


@np.errstate(all="ignore")  # the logarithm of an empty component's weight is -inf
def estimate_adaptation(
    card: ModelCard,
    tensors: ModelTensors,
    spectra: np.ndarray,
    initial_correction: RadiometricCorrection | None,
    estimate_correction: bool,
) -> AdaptationResult:
    """Compare an image with a model's training scene, and optionally correct it.

    Args:
        card: The model's card.
        tensors: The model's tensors.
        spectra: An uncorrected sample of the image in the model's bands, shape (pixel, band).
        initial_correction: The correction to keep unless another is clearly better.
        estimate_correction: Whether to search for a better correction.

    Returns:
        The selected correction, and the fraction of inliers after it.
    """
    if not tensors["mixture.weights"].any():
        return AdaptationResult(None, _estimate_format1_inlier_fraction(card, tensors, spectra))
    likelihood = MixtureLikelihood(card.bands, tensors)
    baseline = likelihood.score_correction(spectra, initial_correction)
    if not estimate_correction or _is_near_optimum(likelihood, spectra, baseline):
        return baseline.result
    return _search_correction(likelihood, spectra, baseline).result


def _is_near_optimum(
    likelihood: MixtureLikelihood, spectra: np.ndarray, baseline: CorrectionScore
) -> bool:
    """Return whether the spectra already match, and one EM step changes their score very little."""
    if baseline.median_distance > 1:
        return False
    zero_terms = np.zeros(likelihood.basis.term_count)
    terms = likelihood.refine_terms(spectra, zero_terms, VARIANCE_SCHEDULE[1:2])
    score = likelihood.score_correction(spectra, likelihood.basis.to_correction(terms))
    tolerance = _NEGLIGIBLE_STEP_FRACTION * likelihood.dimension
    tolerance /= baseline.effective_component_count + 1
    return abs(score.log_likelihood - baseline.log_likelihood) < tolerance


def _search_correction(
    likelihood: MixtureLikelihood, spectra: np.ndarray, baseline: CorrectionScore
) -> CorrectionScore:
    """Run EM from two starting points, and return the best penalised result or `baseline`."""
    best_score = baseline
    best_margin = 0.0
    mean_matching_terms = likelihood.match_scene_mean(spectra)
    for initial_terms in (np.zeros_like(mean_matching_terms), mean_matching_terms):
        terms = likelihood.refine_terms(spectra, initial_terms, VARIANCE_SCHEDULE)
        correction = likelihood.basis.to_correction(terms)
        score = likelihood.score_correction(spectra, correction)
        if (
            score.median_distance < _COLLAPSED_DISTANCE
            and np.median(correction.gain) < _COLLAPSED_GAIN
        ):
            continue  # no change of illumination compresses an image into a few components
        # An image with few land covers aligns with any components, so its penalty is larger.
        penalty = likelihood.dimension + compute_prior_penalty(terms)
        penalty /= score.effective_component_count + 1
        penalty += _MIN_IMPROVEMENT * likelihood.dimension
        improvement = score.log_likelihood - baseline.log_likelihood
        log.debug(
            "A correction adds %.2f log likelihood; its penalty is %.2f", improvement, penalty
        )
        if improvement - penalty > best_margin:
            best_score = score
            best_margin = improvement - penalty
    return best_score


def _estimate_format1_inlier_fraction(
    card: ModelCard, tensors: ModelTensors, spectra: np.ndarray
) -> float:
    """Return the inlier fraction from the band means and the novelty clusters alone.

    It is 0 if there is a radiometric shift. Such a shift moves the minor components, which are
    otherwise zero-mean noise, or it scales the mean spectrum.
    """
    values = tensors["encoder.weight"] @ spectra.T
    minor_components = (values + tensors["encoder.bias"][:, None])[len(values) // 2 :]
    squared_shifts = minor_components.mean(1) ** 2 / minor_components.var(1)
    squared_shifts = squared_shifts[~np.isnan(squared_shifts)]
    if squared_shifts.sum() > _MAX_MINOR_COMPONENT_SHIFT**2 * len(squared_shifts):
        return 0.0

    log_gains = np.log(spectra.mean(0) / card.bands.mean)
    log_gains = log_gains[~np.isnan(log_gains)]
    if log_gains.size:
        lower_decile, median, upper_decile = np.quantile(log_gains, [0.1, 0.5, 0.9])
        if abs(median) > max(_MAX_LOG_GAIN, upper_decile - lower_decile):
            return 0.0

    inlier_scores = compute_inlier_score(
        values,
        tensors["novelty.centres"],
        tensors["novelty.squared_radii"],
        card.network.brightness_angle,
    )
    return float(np.mean(inlier_scores > _MIN_INLIER_SCORE))
