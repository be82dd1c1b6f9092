"""Checking that an image's values are on the scale that a model was trained on."""

import logging
from dataclasses import replace

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...modelcard import ModelBands
from ...protocol import BandMatch

log = logging.getLogger(__name__)

# Deep water is up to 30 times darker than land, whereas percent and fraction differ by 100.
_MAX_MAGNITUDE_RATIO = 40.0
# Illumination and sensors scale a spectrum by less than this, and a change of unit by 10 or more.
_MAX_UNIFORM_GAIN = 6.0
# Absorption features of oxygen and water vapour: the centre and both shoulders, in nanometres.
_ABSORPTION_FEATURES = ((762, 750, 780), (940, 870, 1000), (1130, 1060, 1240))
_MAX_FEATURE_DISTANCE_NM = 15


def check_scale(
    model: ModelBands, match: BandMatch, spectra: np.ndarray, image_name: str
) -> tuple[BandMatch, list[Message]]:
    """Check an image's value scale against a model's, and repair it if only one declares a scale.

    Args:
        model: The model's bands, with their training statistics.
        match: The image's matched bands, with their declared scales.
        spectra: Stored values of those bands, shape (band, pixel).
        image_name: Name of the image in messages.

    Returns:
        The match with the scales and offsets to use, and messages on any change.

    Raises:
        UserError: If the scales differ, or if one side is radiance and the other reflectance.
    """
    if not spectra.size:
        return match, []
    if model.layers:
        return _check_spectral_scale(model, match, spectra, image_name)
    stored_mean = spectra.mean(axis=1, dtype=float)
    stored_std = spectra.std(axis=1, dtype=float)
    training_magnitude = _compute_magnitude(np.array(model.mean), np.array(model.std))

    def get_magnitude(candidate: BandMatch) -> float:
        mean = stored_mean * candidate.scale + candidate.offset
        return _compute_magnitude(mean, stored_std * candidate.scale)

    def get_magnitude_ratio(candidate: BandMatch) -> float:
        lower, higher = sorted((get_magnitude(candidate), training_magnitude))
        return higher / lower

    def is_plausible(candidate: BandMatch) -> bool:
        if _is_rescaled(model, candidate, stored_mean, stored_std):
            return False
        lower, higher = sorted((get_magnitude(candidate), training_magnitude))
        if 0.005 < lower < 1:  # reflectance from 0 to 1 stays near that range in any scene
            return higher <= max(2, 4 * lower)
        return higher <= _MAX_MAGNITUDE_RATIO * lower

    log.debug(
        "%s has a magnitude of %.4g, against %.4g in training",
        image_name,
        get_magnitude(match),
        training_magnitude,
    )
    messages = []
    if _declares_scale(model) != _declares_scale(match):
        adopted_match, offset_messages = _adopt_training_scale(
            model, match, stored_mean, image_name
        )
        is_much_closer = get_magnitude_ratio(adopted_match) < 1.5 <= get_magnitude_ratio(match) / 2
        if is_plausible(adopted_match) and (is_much_closer or not is_plausible(match)):
            match = adopted_match
            text = (
                f"Only one of {image_name} and the training image declares a scale, but their "
                "stored values agree, so those are used."
            )
            messages = [Message.info(text), *offset_messages]
    if not is_plausible(match):
        raise UserError(
            f"The values of {image_name} are on another scale than the model's: they reach about "
            f"{get_magnitude(match):.4g}, against {training_magnitude:.4g} in training (such as "
            "reflectance 0-10000 against 0-1, or radiance against reflectance). Rescale the image "
            "or declare its scale, or train on an image with the same scale."
        )
    _check_processing_level(model, match, stored_mean * match.scale + match.offset, image_name)
    return match, messages


def compare_absorption_depths(centres: np.ndarray, first: np.ndarray, second: np.ndarray) -> int:
    """Determine which of two spectra is radiance, by its atmospheric absorption features.

    Args:
        centres: Band centres in nanometres, shape (band,).
        first: A mean spectrum, shape (band,).
        second: Another mean spectrum, shape (band,).

    Returns:
        1 if only `first` looks like radiance, -1 if only `second` does, and otherwise 0.
    """
    first_ratios = _compute_absorption_ratios(centres, first)
    second_ratios = _compute_absorption_ratios(centres, second)
    if _has_deeper_absorption(first_ratios, second_ratios):
        return 1
    return -1 if _has_deeper_absorption(second_ratios, first_ratios) else 0


def _check_spectral_scale(
    model: ModelBands, match: BandMatch, spectra: np.ndarray, image_name: str
) -> tuple[BandMatch, list[Message]]:
    """Apply `check_scale` to the spectral bands only, as auxiliary bands have other units."""
    spectral = slice(None, -len(model.layers))
    auxiliary = slice(-len(model.layers), None)
    spectral_match = replace(
        match,
        band_indices=match.band_indices[spectral],
        scale=match.scale[spectral],
        offset=match.offset[spectral],
    )
    spectral_match, messages = check_scale(
        model.drop_auxiliary_bands(), spectral_match, spectra[spectral], image_name
    )
    scale = spectral_match.scale + match.scale[auxiliary]
    offset = spectral_match.offset + match.offset[auxiliary]
    return replace(match, scale=scale, offset=offset), messages


def _is_rescaled(
    model: ModelBands, match: BandMatch, stored_mean: np.ndarray, stored_std: np.ndarray
) -> bool:
    """Return whether the image resembles the training scene times one large factor in all bands.

    A scene that is truly darker or brighter has other surfaces, so the shape of its mean spectrum
    or its contrast differs too.
    """
    mean = stored_mean * match.scale + match.offset
    std = stored_std * np.abs(match.scale)
    if resampling := match.resampling:
        mean = np.interp(resampling.target_centres, resampling.source_centres, mean)
        std = np.interp(resampling.target_centres, resampling.source_centres, std)
    training_mean = np.array(model.mean)
    is_bright = training_mean > max(0.2 * np.percentile(training_mean, 90), 0)
    if not is_bright.any():
        return False
    band_gains = mean[is_bright] / training_mean[is_bright]
    low_gain, gain, high_gain = np.percentile(band_gains, [10, 50, 90])
    if low_gain <= 0 or high_gain > 2 * low_gain or max(gain, 1 / gain) < _MAX_UNIFORM_GAIN:
        return False
    expected_std = gain * np.median(np.array(model.std)[is_bright])
    return bool(expected_std / 3 <= np.median(std[is_bright]) <= 3 * expected_std)


def _compute_magnitude(mean: np.ndarray, std: np.ndarray) -> float:
    """Return the 90th percentile of the bands' RMS values, which ignores a few outlier bands."""
    return max(float(np.percentile(np.hypot(mean, std), 90)), 1e-30)


def _declares_scale(bands: ModelBands | BandMatch) -> bool:
    return set(bands.scale) != {1} or set(bands.offset) != {0}


def _adopt_training_scale(
    model: ModelBands, match: BandMatch, stored_mean: np.ndarray, image_name: str
) -> tuple[BandMatch, list[Message]]:
    """Return the match with the training image's scale, and the image's own zero point."""
    nearest_bands = np.arange(len(match.band_indices))
    if resampling := match.resampling:
        differences = np.subtract.outer(resampling.source_centres, resampling.target_centres)
        nearest_bands = np.abs(differences).argmin(axis=1)
    scale = np.array(model.scale, float)[nearest_bands]
    training_offset = np.array(model.offset, float)[nearest_bands]
    training_mean = np.array(model.mean, float)[nearest_bands]
    offset = np.divide(match.offset, match.scale) * scale
    messages = []
    # The image may be a copy that lost its metadata, or a product that has no offset.
    if training_offset.any():
        error_with_offset = np.abs(stored_mean * scale + training_offset - training_mean).mean()
        error_without_offset = np.abs(stored_mean * scale + offset - training_mean).mean()
        has_training_offset = error_with_offset <= error_without_offset
        if has_training_offset:
            offset = training_offset
        text = (
            f"The training image declared an offset, and {image_name} does not. Its values suggest "
            f"{'the same offset' if has_training_offset else 'no offset'}. Declare its scale and "
            "offset to be sure."
        )
        messages.append(Message.warning(text))
    return replace(match, scale=scale.tolist(), offset=offset.tolist()), messages


def _check_processing_level(
    model: ModelBands, match: BandMatch, mean: np.ndarray, image_name: str
) -> None:
    """Reject radiance for a model that was trained on reflectance, and the reverse."""
    if model.wavelengths is None:
        return
    centres = np.array(model.wavelengths)
    if match.resampling:
        mean = np.interp(centres, match.resampling.source_centres, mean)
    comparison = compare_absorption_depths(centres, mean, np.array(model.mean))
    if comparison:
        image_level = "radiance" if comparison > 0 else "reflectance"
        model_level = "reflectance" if comparison > 0 else "radiance"
        raise UserError(
            f"{image_name} looks like {image_level}, judging by the atmospheric absorption bands, "
            f"but the model was trained on {model_level}, which is another scale. Use the same "
            "processing level for both."
        )


def _has_deeper_absorption(ratios: np.ndarray, other_ratios: np.ndarray) -> bool:
    """Return whether at least two features are deep in one spectrum, and absent from the other."""
    is_deeper = (ratios < 0.75) & (other_ratios > 0.85) & (ratios < 0.75 * other_ratios)
    return bool(is_deeper.sum() >= 2)


def _compute_absorption_ratios(centres: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """Return each feature's centre value over its mean shoulder value; NaN if not measurable."""
    ratios = np.full(len(_ABSORPTION_FEATURES), np.nan)
    for index, wavelengths in enumerate(_ABSORPTION_FEATURES):
        bands = np.abs(centres[:, None] - wavelengths).argmin(axis=0)
        max_distance = np.abs(centres[bands] - wavelengths).max()
        is_resolved = max_distance < _MAX_FEATURE_DISTANCE_NM and len(set(bands)) == 3
        centre_value, *shoulder_values = spectrum[bands]
        if is_resolved and min(shoulder_values) > 0.1 * np.abs(spectrum).max():
            ratios[index] = centre_value / np.mean(shoulder_values)
    return ratios
