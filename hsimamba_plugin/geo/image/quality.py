"""Parsing of the mask values: the values of a quality raster whose pixels are excluded."""

import operator
import re
from collections.abc import Callable

import numpy as np

from ...core.errors import UserError
from ..bands.selection import split_list_items
from ..io.roles import CLEAR_SKY_BAND_NAME

# Maps an array of values to a boolean array that is true where a pixel is excluded.
ValuePredicate = Callable[[np.ndarray], np.ndarray]

_PRESET_VALUES = {
    # Scene classification: no data, saturated, cloud shadow, medium and high cloud, cirrus.
    "sentinel2": "0, 1, 3, 8-10",
    # Collection 2: fill, dilated cloud, cirrus, cloud, cloud shadow.
    "landsat": "bits 0-4",
    # Cloud, cloud shadow, haze and snow are 0 or 1, and cirrus runs from 0 to 3.
    "enmap": ">0",
    # Neither land nor water, and background.
    "enmap_classes": "0, 3",
    "clear_sky": "0",
}
# What users type for a preset, in lower case and without punctuation.
_PRESET_ALIAS_PATTERNS = {
    "sentinel2": "(sentinel2?|s2)(scl)?|scl",
    "landsat": "landsat(qapixel)?|qapixel",
    "enmap": "enmap(clouds?|classes)?",
}
_PRESET_FILE_PATTERNS = {
    "sentinel2": r"(?<![a-z])scl(?![a-z])",
    "landsat": r"qa_pixel",
    "enmap_classes": r"ql_quality_classes",
    "enmap": r"ql_quality_(cloud|cirrus|haze|snow)",
}
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_NUMBER_PATTERN = r"-?\d{1,12}(?:\.\d+)?"


def resolve_mask_values(text: str, raster_name: str) -> str:
    """Expand a preset to its mask values, and return any other mask values as they are.

    Args:
        text: The mask values or preset that the user typed. If blank, the preset is inferred from
            `raster_name`, and the result is empty if there is none.
        raster_name: The raster's file name, followed by its band description.
    """
    inferred_preset = _infer_preset(raster_name)
    if not text.strip():
        return _PRESET_VALUES.get(inferred_preset, "")
    alias = re.sub(r"[\W_]", "", text.lower())
    for preset, pattern in _PRESET_ALIAS_PATTERNS.items():
        if re.fullmatch(pattern, alias):
            is_classes_layer = "classes" in alias or inferred_preset == "enmap_classes"
            if preset == "enmap" and is_classes_layer:
                return _PRESET_VALUES["enmap_classes"]
            return _PRESET_VALUES[preset]
    return text.strip()


def parse_mask_values(text: str) -> ValuePredicate:
    """Return the predicate for mask values whose `text` is like "3, 8-10", ">40" or "bits 1-4".

    Raises:
        UserError: If `text` is malformed or lists no value.
    """
    predicates = []
    is_bit_list = False
    for item in split_list_items(re.sub(r"(bits?)[\s:=]*", r" \1 ", text.lower())):
        if item in ("bit", "bits", "value", "values"):
            is_bit_list = item.startswith("bit")
        elif predicate := _parse_item(item, is_bit_list):
            predicates.append(predicate)
        else:
            raise _make_parse_error(text)
    if not predicates:
        raise _make_parse_error(text)
    return lambda values: np.any([predicate(values) for predicate in predicates], axis=0)


def _infer_preset(raster_name: str) -> str:
    if raster_name.endswith(CLEAR_SKY_BAND_NAME):
        return "clear_sky"
    for preset, pattern in _PRESET_FILE_PATTERNS.items():
        if re.search(pattern, raster_name.lower()):
            return preset
    return ""


def _parse_item(item: str, is_bit_list: bool) -> ValuePredicate | None:
    """Return the predicate for one comparison, bit range or value range; None if malformed."""
    if match := re.fullmatch(f"([<>]=?)({_NUMBER_PATTERN})", item):
        compare = _COMPARISONS[match[1]]
        threshold = float(match[2])
        return lambda values: compare(values, threshold)
    bound_pattern = r"\d\d?" if is_bit_list else _NUMBER_PATTERN
    match = re.fullmatch(f"({bound_pattern})(?:-({bound_pattern}))?", item)
    if not match:
        return None
    low, high = sorted((float(match[1]), float(match[2] or match[1])))
    if is_bit_list:
        bit_mask = sum(1 << bit for bit in range(int(low), int(high) + 1) if bit < 63)
        return lambda values: (np.nan_to_num(values).astype(np.int64) & bit_mask) != 0
    return lambda values: (values >= low) & (values <= high)


def _make_parse_error(text: str) -> UserError:
    return UserError(
        "Cannot read the mask values. Give values (3, 8-10 or >40), bits numbered from 0 "
        "(bits 1-4), or one of sentinel2, landsat and enmap.",
        options={"mask_values": text},
    )
