"""Matching bands by name, for images or models without wavelengths."""

import re
from collections.abc import Sequence

from ...modelcard import ModelBands
from .metadata import BandMetadata

_BAND_ID_PATTERN = r"(?<![a-z\d])b(?:and)?[ _]?0*(\d+a?)(?![a-z\d])"


def match_band_names(model: ModelBands, metadata: BandMetadata) -> list[int] | None:
    """Find each of a model's bands in an image by its name.

    Args:
        model: The model's bands.
        metadata: The image's bands.

    Returns:
        The image's band index for each model band, or -1 for one that is missing. None if the
        names are inconclusive, such as when at most half of them match.
    """
    if not model.names or not metadata.names:
        return None
    model_keys = _normalize_names(model.names)
    image_keys = _normalize_names(metadata.names)
    indices = [image_keys.index(key) if key in image_keys else -1 for key in model_keys]
    is_complete = min(indices) >= 0
    # Sequential names may only number the bands of a file, and not identify those of a sensor.
    if image_keys == [f"b{index + 1}" for index in range(len(image_keys))]:
        return indices if is_complete and len(image_keys) == model.count else None
    if model_keys == [f"b{index + 1}" for index in model.used] and not is_complete:
        return None
    matched_count = sum(index >= 0 for index in indices)
    return indices if matched_count > len(indices) / 2 else None


def _normalize_names(names: Sequence[str]) -> list[str]:
    """Reduce "B02", "Band 2" and "T33UUU_20270105_B02_10m" to "b2", if all stay unique."""
    matches = (re.search(_BAND_ID_PATTERN, name.lower()) for name in names)
    keys = [f"b{match[1]}" for match in matches if match]
    return keys if len(set(keys)) == len(names) else [name.casefold() for name in names]
