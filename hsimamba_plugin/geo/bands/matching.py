"""Matching an image's bands to a model's, by wavelength, name or position."""

import logging
from collections.abc import Sequence

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...modelcard import ModelBands
from ...protocol import BandMatch, BandResampling
from .auxiliary import match_auxiliary_bands
from .metadata import BandMetadata
from .names import match_band_names
from .selection import find_consecutive_runs, format_band_list

log = logging.getLogger(__name__)

# Two bands are identical if their widths differ by at most this factor, and their centres by at
# most this fraction of the narrower width.
_IDENTICAL_MAX_FWHM_RATIO = 2
_IDENTICAL_MAX_DISTANCE = 0.25
_ROUNDING_TOLERANCE_NM = 0.51  # covers wavelengths that were rounded to integers
# An image band can be resampled to a model band if it is at most this many times as wide, and if
# their centres differ by at most this multiple of the greater width.
_RESAMPLING_MAX_FWHM_RATIO = 2.05
_RESAMPLING_MAX_DISTANCE = 1.1
_MAX_LISTED_ITEMS = 8  # in an error message


def match_bands(
    model: ModelBands, metadata: BandMetadata, usable_bands: Sequence[int], image_name: str
) -> tuple[BandMatch, list[Message]]:
    """Match by wavelength if both sides have wavelengths, or else by name, or else by position.

    Args:
        model: The model's bands.
        metadata: The image's bands.
        usable_bands: Indices of the image's bands that contain data.
        image_name: Name of the image in messages.

    Returns:
        The match, and messages on what was assumed or resampled.

    Raises:
        UserError: If the image lacks bands that the model reads.
    """
    if model.wavelengths is None or metadata.wavelengths is None:
        indices, message = _match_without_wavelengths(model, metadata, usable_bands, image_name)
        return _build_match(metadata, indices), [message]

    if model.layers or metadata.auxiliary_names.keys() & set(usable_bands):
        spectral_bands = [band for band in usable_bands if band not in metadata.auxiliary_names]
        spectral_match, messages = match_bands(
            model.drop_auxiliary_bands(), metadata, spectral_bands, image_name
        )
        auxiliary_bands = match_auxiliary_bands(model, metadata, usable_bands, image_name)
        indices = spectral_match.band_indices + auxiliary_bands
        return _build_match(metadata, indices, spectral_match.resampling), messages

    identical_bands = find_identical_bands(model, metadata, usable_bands)
    identical_count = sum(band >= 0 for band in identical_bands)
    log.debug("%s has %d of the model's bands", image_name, identical_count)
    model_date_count = _count_dates(np.array(model.wavelengths))
    image_date_count = _count_dates(metadata.wavelengths[list(usable_bands)])
    if identical_count == len(identical_bands):
        messages = []
        if image_date_count > model_date_count:
            text = (
                f"{image_name} repeats each wavelength {image_date_count} times, like a multi-date "
                f"stack, but the model expects {model_date_count}: bands "
                f"{format_band_list(identical_bands)} are used. To use others, give a band subset."
            )
            messages.append(Message.warning(text))
        return _build_match(metadata, identical_bands), messages
    if max(model_date_count, image_date_count) > 1:
        raise UserError(
            f"Judging by repeated wavelengths, the model was trained on a stack of "
            f"{model_date_count} and {image_name} is a stack of {image_date_count}, and their "
            "bands do not match. Stack as many dates as for training, with the same bands, or "
            "train a model on this image."
        )

    indices, resampling = _plan_resampling(
        model, metadata, usable_bands, identical_bands, image_name
    )
    message = Message.info(
        f"The bands of {image_name} differ from the model's: {len(indices)} of them are resampled "
        f"to the model's {len(model.wavelengths)}, by wavelength."
    )
    return _build_match(metadata, indices, resampling), [message]


def find_identical_bands(
    model: ModelBands, metadata: BandMetadata, usable_bands: Sequence[int]
) -> list[int]:
    """Return the index of the identical image band for each model band, or -1 if there is none.

    Args:
        model: The model's bands, without auxiliary bands.
        metadata: The image's bands.
        usable_bands: Indices of the image's bands that may be matched.
    """
    if model.wavelengths is None or metadata.wavelengths is None:
        named_bands = match_band_names(model, metadata)
        is_comparable = named_bands or len(metadata) == model.count
        candidates = set(usable_bands) if is_comparable else set()
        return [band if band in candidates else -1 for band in named_bands or model.used]

    # The matrices have shape (model band, image band).
    model_centres = np.array(model.wavelengths)
    image_centres = metadata.wavelengths
    model_fwhm = estimate_fwhm(model_centres, model.fwhm)[:, None]
    image_fwhm = estimate_fwhm(image_centres, metadata.fwhm)
    min_fwhm = np.minimum(model_fwhm, image_fwhm)
    distances = np.abs(model_centres[:, None] - image_centres)
    is_identical = np.maximum(model_fwhm, image_fwhm) <= _IDENTICAL_MAX_FWHM_RATIO * min_fwhm
    is_identical &= distances <= _IDENTICAL_MAX_DISTANCE * min_fwhm
    if model.fwhm is None or metadata.fwhm is None:
        is_identical |= distances <= _ROUNDING_TOLERANCE_NM  # an estimated width excludes no band
    else:
        distances = distances + np.abs(model_fwhm - image_fwhm) / 100  # widths break ties
    is_identical &= np.isin(np.arange(len(image_centres)), usable_bands)
    indices = _assign_nearest_bands(model, image_centres, distances, is_identical)

    # If all centres drifted slightly, greedy assignment can swap two bands that lie close together.
    model_indices = np.arange(len(model_centres))
    if len(image_centres) == model.count and is_identical[model_indices, model.used].all():
        greedy_cost = (
            np.sum(distances[model_indices, indices] ** 2) if min(indices) >= 0 else np.inf
        )
        if np.sum(distances[model_indices, model.used] ** 2) < greedy_cost:
            return list(model.used)
    return indices


def estimate_fwhm(centres: np.ndarray, fwhm: Sequence[float] | np.ndarray | None) -> np.ndarray:
    """Return each band's width: the declared one, or else the local median of the band spacing.

    The median ignores the gaps that removed absorption bands leave.

    Args:
        centres: Band centres in nanometres, shape (band,).
        fwhm: Declared widths in nanometres, or None.
    """
    if fwhm is not None:
        return np.asarray(fwhm, float)
    unique_centres = np.unique(centres[np.isfinite(centres)])
    spacings = np.diff(unique_centres) if len(unique_centres) > 1 else np.array([10.0])
    local_spacings = np.lib.stride_tricks.sliding_window_view(np.pad(spacings, 4, "reflect"), 8)
    median_spacings = np.median(local_spacings, axis=1)[: len(unique_centres)]
    return np.interp(centres, unique_centres, median_spacings)


def _build_match(
    metadata: BandMetadata, indices: Sequence[int], resampling: BandResampling | None = None
) -> BandMatch:
    bands = [int(index) for index in indices]
    return BandMatch(
        bands, metadata.scale[bands].tolist(), metadata.offset[bands].tolist(), resampling
    )


def _count_dates(centres: np.ndarray) -> int:
    """Return the median number of times that a wavelength occurs."""
    tolerance = min(1.0, 0.2 * np.ptp(centres) / len(centres))
    return int(np.median((np.abs(centres[:, None] - centres) <= tolerance).sum(axis=1)))


def _assign_nearest_bands(
    model: ModelBands, image_centres: np.ndarray, distances: np.ndarray, is_candidate: np.ndarray
) -> list[int]:
    """Assign image bands to model bands one to one, greedily by ascending distance.

    Two detectors may share a wavelength. The order of the bands in the files breaks such ties.
    """
    model_centres = np.array(model.wavelengths)
    finite_centres = image_centres[np.isfinite(image_centres)]
    image_direction = finite_centres[-1] - finite_centres[0]
    model_direction = model_centres[-1] - model_centres[0]
    image_positions = np.arange(len(image_centres))
    if image_direction * model_direction < 0:
        image_positions = image_positions[::-1]

    model_indices, image_indices = np.nonzero(is_candidate)
    pair_positions = image_positions[image_indices]
    position_errors = np.abs(np.array(model.used)[model_indices] - pair_positions)
    if len(image_centres) != model.count:  # positions are not comparable
        position_errors[:] = 0
    pair_distances = distances[model_indices, image_indices].round(3)
    order = np.lexsort((pair_positions, model_indices, position_errors, pair_distances))

    assignment = [-1] * len(distances)
    assigned_bands = set()
    for model_index, image_index in zip(model_indices[order], image_indices[order], strict=True):
        if assignment[model_index] < 0 and image_index not in assigned_bands:
            assignment[model_index] = int(image_index)
            assigned_bands.add(image_index)
    return assignment


def _match_without_wavelengths(
    model: ModelBands, metadata: BandMetadata, usable_bands: Sequence[int], image_name: str
) -> tuple[list[int], Message]:
    named_bands = match_band_names(model, metadata)
    if not model.names or not named_bands:
        subject = "The model" if model.wavelengths is None else image_name
        text = f"{subject} has no wavelengths, so bands are matched by count and position."
        indices = _match_by_position(model, len(metadata), usable_bands, image_name)
        return indices, Message.info(text)
    missing_names = [
        name
        for name, band in zip(model.names, named_bands, strict=True)
        if band not in usable_bands
    ]
    if missing_names:
        raise UserError(
            f"The model needs bands that are missing or empty in {image_name}: "
            f"{', '.join(missing_names[:_MAX_LISTED_ITEMS])}. Stack the same bands as for "
            "training, or train without those."
        )
    text = f"The bands of {image_name} are matched to the model's by name."
    return named_bands, Message.info(text)


def _match_by_position(
    model: ModelBands, band_count: int, usable_bands: Sequence[int], image_name: str
) -> list[int]:
    """Match an image that has all of the training image's bands, or only those that were used."""
    ranks = np.argsort(np.argsort(model.used)).tolist()
    if band_count == model.count:
        indices = list(model.used)
    elif band_count == len(model.used):
        indices = ranks
    elif len(usable_bands) == len(model.used):
        indices = [usable_bands[rank] for rank in ranks]
    elif len(usable_bands) == model.count:
        indices = [usable_bands[band] for band in model.used]
    else:
        used_text = f" ({len(model.used)} of them used)" if len(model.used) < model.count else ""
        raise UserError(
            f"{image_name} has {band_count} bands, but the model was trained on {model.count}"
            f"{used_text}, and there are no wavelengths to match them by. Use an image with the "
            "same bands."
        )
    if unusable_bands := set(indices) - set(usable_bands):
        raise UserError(
            f"The model needs bands {format_band_list(unusable_bands)}, which are bad or empty in "
            f"{image_name}. Train again with those bands excluded."
        )
    return indices


def _plan_resampling(
    model: ModelBands,
    metadata: BandMetadata,
    usable_bands: Sequence[int],
    identical_bands: list[int],
    image_name: str,
) -> tuple[list[int], BandResampling]:
    """Return the image bands to read, by ascending wavelength, and their resampling."""
    image_centres = np.asarray(metadata.wavelengths)
    target_centres = np.array(model.wavelengths)
    target_fwhm = estimate_fwhm(target_centres, model.fwhm)
    source_bands = np.array(sorted(usable_bands, key=image_centres.__getitem__))
    source_centres = image_centres[source_bands]
    source_fwhm = estimate_fwhm(image_centres, metadata.fwhm)[source_bands]

    # The matrices have shape (target band, source band).
    distances = np.abs(target_centres[:, None] - source_centres)
    max_distances = _RESAMPLING_MAX_DISTANCE * np.maximum(target_fwhm[:, None], source_fwhm)
    is_narrow = source_fwhm <= _RESAMPLING_MAX_FWHM_RATIO * target_fwhm[:, None]
    is_covering = is_narrow & (distances <= max_distances)
    is_covering |= np.array(identical_bands)[:, None] == source_bands
    is_uncovered = ~is_covering.any(axis=1)
    if is_uncovered.any():
        raise _make_coverage_error(image_name, target_centres, is_uncovered, source_centres)

    # A target band that overlaps no source band would resample to NaN, so widen it until it does.
    min_fwhm = np.where(is_covering, 2 * distances - 0.8 * source_fwhm, np.inf).min(axis=1)
    target_fwhm = np.maximum(target_fwhm, min_fwhm)
    is_overlapping = distances < (target_fwhm[:, None] + source_fwhm) / 2
    is_required = (is_covering | is_overlapping).any(axis=0)
    required_bands = source_bands[is_required].tolist()
    position_by_band = {band: position for position, band in enumerate(required_bands)}
    return required_bands, BandResampling(
        source_centres=source_centres[is_required].tolist(),
        source_fwhm=source_fwhm[is_required].tolist(),
        target_centres=target_centres.tolist(),
        target_fwhm=target_fwhm.tolist(),
        matching_band_indices=[position_by_band.get(band, -1) for band in identical_bands],
    )


def _make_coverage_error(
    image_name: str,
    target_centres: np.ndarray,
    is_uncovered: np.ndarray,
    source_centres: np.ndarray,
) -> UserError:
    order = np.argsort(target_centres)
    labels = [f"{centre:.0f}" for centre in target_centres[order]]
    ranges = [
        labels[first] if labels[first] == labels[last] else f"{labels[first]}-{labels[last]}"
        for first, last in find_consecutive_runs(np.flatnonzero(is_uncovered[order]).tolist())
    ]
    if len(ranges) > _MAX_LISTED_ITEMS:
        ranges[_MAX_LISTED_ITEMS:] = ["..."]
    return UserError(
        f"{image_name} does not cover the model's wavelengths: it has no good band close and "
        f"narrow enough at {', '.join(ranges)} nm ({is_uncovered.sum()} of the model's "
        f"{len(target_centres)} bands; the image has {len(source_centres)}, from "
        f"{source_centres[0]:.0f} to {source_centres[-1]:.0f} nm). Train a model on this sensor, "
        "or without those bands."
    )
