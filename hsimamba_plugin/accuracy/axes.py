"""Axis ticks and line breaks for plots of spectra, shared by the report and the dock."""

import math

import numpy as np

# Sensors with fewer bands space them unevenly by design, so a large step is not a gap.
_MIN_HYPERSPECTRAL_BANDS = 30


def compute_ticks(low: float, high: float, max_intervals: int, min_step: float = 0) -> list[float]:
    """Return evenly spaced tick values at multiples of 1, 2 or 5 times a power of ten.

    Args:
        low: Start of the axis. It is the only tick if no multiple lies in the range.
        high: End of the axis.
        max_intervals: Maximum number of intervals between ticks.
        min_step: Minimum distance between ticks.
    """
    if not high > low:
        return [low]
    span = high - low
    magnitude = 10.0 ** math.floor(math.log10(span / max_intervals))
    steps = (magnitude * factor for factor in (1, 2, 5, 10, 20))
    step = max(next(step for step in steps if step * max_intervals * 1.002 >= span), min_step)
    first_multiple = math.ceil(low / step - 1e-9)
    last_multiple = math.floor(high / step + 1e-9)
    return [multiple * step for multiple in range(first_multiple, last_multiple + 1)] or [low]


def split_contiguous_bands(band_indices: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """Split bands into runs that are separated by missing bands.

    Args:
        band_indices: Index of each band in the file, shape (band,).
        positions: Wavelength or other axis position of each band, shape (band,).

    Returns:
        The indices into both arrays for each run, sorted by position.
    """
    order = np.argsort(positions, kind="stable")
    sorted_bands = band_indices[order].tolist()
    present_bands = set(sorted_bands)
    direction = 1 if positions[band_indices.argmax()] >= positions[0] else -1
    # Detectors may overlap, so the step between two bands is a gap only if neither band has its
    # neighbour in the file on that side.
    has_next = np.array([band + direction in present_bands for band in sorted_bands[:-1]], bool)
    has_previous = np.array([band - direction in present_bands for band in sorted_bands[1:]], bool)
    is_contiguous = has_next | has_previous
    if len(band_indices) >= _MIN_HYPERSPECTRAL_BANDS:
        # Bad bands that were removed from the file leave a gap in wavelength only.
        steps = np.diff(positions[order])
        is_contiguous &= steps <= 3 * np.percentile(steps, 75)
    return np.split(order, np.flatnonzero(~is_contiguous) + 1)
