"""Parsing and formatting of band lists, such as "1-5, 1340-1450 nm"."""

import re
from collections.abc import Iterable

import numpy as np

from ...core.errors import UserError

WAVELENGTH_UNIT_PATTERN = r"nm|nanomet\w+|[uµμ]m|microns?|micromet\w+"

_BOUND_PATTERN = rf"b?(\d{{1,9}}(?:\.\d+)?)(?:{WAVELENGTH_UNIT_PATTERN})?"
# The groups are the comparison operator, the first bound and the second bound.
_ITEM_PATTERN = rf"([<>]?)=?{_BOUND_PATTERN}(?:-{_BOUND_PATTERN})?\.?"


def split_list_items(text: str) -> list[str]:
    """Split the typed list `text` into lower-case items without spaces, with "-" in each range."""
    text = re.sub(r"\band\b|[\[\](){}'\"]", " ", text.lower())
    text = re.sub(r"(?<=\w)\s*(?:[-\u2010-\u2015\u2212:]+|\.{2,}|to)\s*", "-", text)
    text = re.sub(r"(?<=[<>=])\s+", "", text)
    return re.findall(r"[^\s,;\uff0c]+", text)


def parse_band_list(text: str, band_count: int, wavelengths: np.ndarray | None = None) -> list[int]:
    """Parse a list of bands to exclude, and return their sorted indices from 0.

    A number without a unit is a wavelength if it cannot be a band number, or if another item has a
    unit and the number lies in the image's spectral range.

    Args:
        text: Band numbers from 1, wavelengths, ranges and bounds, such as "1-5, >2400 nm".
        band_count: Number of bands in the image.
        wavelengths: Their centres in nanometres, if known.

    Raises:
        UserError: If an item is malformed, or is neither a band number nor a usable wavelength.
    """
    # Drop the word "band", and attach each unit to its number.
    text = re.sub(rf"bands?|\s+(?=(?:{WAVELENGTH_UNIT_PATTERN})\b)", "", text.lower())
    items = split_list_items(text)
    list_has_unit = any(re.search(WAVELENGTH_UNIT_PATTERN, item) for item in items)
    indices: set[int] = set()
    for item in items:
        indices.update(_parse_item(item, band_count, wavelengths, list_has_unit))
    return sorted(indices)


def _parse_item(
    item: str, band_count: int, wavelengths: np.ndarray | None, list_has_unit: bool
) -> list[int]:
    match = re.fullmatch(_ITEM_PATTERN, item)
    if not match:
        raise UserError(
            f"Cannot parse '{item}' in the bands to exclude. Give band numbers or wavelengths, "
            "such as 1-5, 1340-1450 nm."
        )
    operator, first_bound, second_bound = match.groups()
    bounds = np.sort([float(first_bound), float(second_bound or first_bound)])
    has_unit = bool(re.search(WAVELENGTH_UNIT_PATTERN, item))
    is_integer = not (bounds % 1).any()
    is_band_number = is_integer and 1 <= bounds[0] <= bounds[1] <= band_count

    if wavelengths is not None:
        is_micrometres = bounds[1] < 100 and (has_unit or not is_integer)
        bounds_nm = bounds * 1000 if is_micrometres else bounds
        is_wavelength = _is_in_range(bounds_nm, wavelengths) and (
            list_has_unit or not is_band_number
        )
        # An explicit wavelength may be out of range, so that one list can serve several sensors.
        if has_unit or is_wavelength:
            return _select_indices(wavelengths, bounds_nm, operator)
    if has_unit:
        raise UserError(f"Cannot exclude {item}: the image has no wavelengths. Give band numbers.")
    if not is_band_number:
        raise UserError(
            f"Cannot exclude band {item}: the image's bands are numbered 1 to {band_count}. Give "
            "band numbers, or wavelengths in its range with the unit nm."
        )
    return _select_indices(np.arange(1.0, band_count + 1), bounds, operator)


def _is_in_range(bounds: np.ndarray, values: np.ndarray) -> bool:
    """Return whether `bounds` overlap the range of `values`, without starting far below it."""
    minimum = np.nanmin(values)
    return bool(0.7 * minimum <= bounds[0] <= np.nanmax(values) and bounds[1] >= minimum)


def _select_indices(values: np.ndarray, bounds: np.ndarray, operator: str) -> list[int]:
    """Return the indices of `values` below, above or between `bounds`, or nearest to one bound."""
    lower, upper = bounds
    if operator:
        return np.flatnonzero(values < lower if operator == "<" else values > upper).tolist()
    if lower == upper and _is_in_range(bounds, values):
        return [int(np.nanargmin(np.abs(values - lower)))]
    return np.flatnonzero((values >= lower) & (values <= upper)).tolist()


def format_band_list(indices: Iterable[int]) -> str:
    """Format band `indices` from 0 as band numbers from 1, such as "1-5, 104"."""
    return ", ".join(
        f"{first + 1}" if first == last else f"{first + 1}-{last + 1}"
        for first, last in find_consecutive_runs(indices)
    )


def find_consecutive_runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and last integer of each consecutive run in `numbers`, sorted."""
    unique_numbers = set(numbers)
    firsts = sorted(number for number in unique_numbers if number - 1 not in unique_numbers)
    lasts = sorted(number for number in unique_numbers if number + 1 not in unique_numbers)
    return list(zip(firsts, lasts, strict=True))
