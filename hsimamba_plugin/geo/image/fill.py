"""Detection of fill values that an image does not declare as nodata."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.window import Window

_WINDOW_HEIGHT = 16
_WINDOW_WIDTH = 64
# (row, column) indices of the corner pixels, in the order of `_list_probe_windows`.
_CORNER_INDICES = ((0, 0), (0, -1), (-1, 0), (-1, -1))
_MIN_DATA_PIXELS = 256  # probing stops once this many pixels differ from all corners
_MIN_REPEAT_RATIO = 8  # fill is at least this many times as frequent as the median spectrum
_MIN_DISTINCTIVE_BANDS = 8  # with fewer bands, calm water can repeat a spectrum exactly
_MAX_HASHED_BANDS = 16
# Multiples of the image's bright level: the 90th percentile of its pixels' largest magnitudes.
_MAX_SATURATION_RATIO = 10  # no saturated surface exceeds this
_OUTLIER_RATIO = 1000  # glint and fires reach about 100
_MAX_NEGATIVE_RATIO = 0.1  # atmospheric correction takes dark water below 0, but not this far


@dataclass(frozen=True, eq=False)
class UndeclaredFill:
    """The values that an image's own pixels show not to be measurements.

    Attributes:
        spectra: Fill spectra, each of shape (band,) with all of the image's bands.
        min_value: A spectrum that lies below this value is fill too.
        max_magnitude: Any value of this absolute size or more is an outlier.
    """

    spectra: tuple[np.ndarray, ...] = ()
    min_value: float = -np.inf
    max_magnitude: float = np.inf


NO_FILL = UndeclaredFill()


def detect_fill(
    image_window: Window,
    good_mask: np.ndarray,
    read_window: Callable[[Window], tuple[np.ndarray, np.ndarray]],
) -> UndeclaredFill:
    """Detect undeclared fill from a few small windows.

    Fill reaches a corner of the image, and repeats exactly, which a measurement does not.

    Args:
        image_window: The window of the entire image.
        good_mask: False for each bad band, shape (band,).
        read_window: Returns a window's values, shape (band, row, column), and the mask of its
            pixels that appear to be data, shape (row, column).
    """
    corner_spectra, spectra = _read_probe_windows(image_window, good_mask, read_window)
    data_spectra = spectra[:, ~_is_any_of(spectra, corner_spectra, good_mask)]
    if data_spectra.shape[1] < _MIN_REPEAT_RATIO:
        return NO_FILL
    _, inverse, counts = np.unique(
        _hash_spectra(data_spectra), return_inverse=True, return_counts=True
    )
    min_repeat_count = _MIN_REPEAT_RATIO * np.median(counts[inverse])
    magnitudes = np.maximum(data_spectra.max(axis=0), -data_spectra.min(axis=0).astype(float))
    bright_level = float(np.percentile(magnitudes, 90)) or np.inf

    fill_spectra = {}
    for corner in corner_spectra:
        repeat_count = _is_any_of(spectra, [corner], good_mask).sum()
        corner_count = sum(
            np.array_equal(corner[good_mask], other[good_mask]) for other in corner_spectra
        )
        if repeat_count >= min_repeat_count and _is_plausible_fill(
            corner[good_mask], corner_count, bright_level
        ):
            fill_spectra[corner.tobytes()] = corner
    is_mostly_positive = len(data_spectra) > 2 and np.mean(data_spectra < 0) < 0.2
    return UndeclaredFill(
        spectra=tuple(fill_spectra.values()),
        min_value=-_MAX_NEGATIVE_RATIO * bright_level if is_mostly_positive else -np.inf,
        max_magnitude=_OUTLIER_RATIO * bright_level,
    )


def _read_probe_windows(
    image_window: Window,
    good_mask: np.ndarray,
    read_window: Callable[[Window], tuple[np.ndarray, np.ndarray]],
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the valid corner pixels with all bands, and all valid pixels as (good band, pixel)."""
    corner_spectra = []
    window_spectra = []
    data_pixel_count = 0
    windows = _list_probe_windows(image_window)
    for index, window in enumerate(windows):
        if index > len(_CORNER_INDICES) and data_pixel_count >= _MIN_DATA_PIXELS:
            break
        values, valid_mask = read_window(window)
        if index < len(_CORNER_INDICES) and valid_mask[_CORNER_INDICES[index]]:
            corner_spectra.append(values[:, *_CORNER_INDICES[index]].copy())
        for previous_window in windows[:index]:  # in a small image the windows overlap
            overlap = previous_window.intersect(window)
            if overlap.area:
                valid_mask[overlap.to_slices(window)] = False
        spectra = values[good_mask][:, valid_mask]
        window_spectra.append(spectra)
        data_pixel_count += int(np.sum(~_is_any_of(spectra, corner_spectra, good_mask)))
    return corner_spectra, np.concatenate(window_spectra, axis=1)


def _list_probe_windows(image_window: Window) -> list[Window]:
    """Return windows at the four corners, then at the centre, and then on a lattice."""
    height = min(_WINDOW_HEIGHT, image_window.height)
    width = min(_WINDOW_WIDTH, image_window.width)
    max_row = image_window.height - height
    max_col = image_window.width - width
    # Positions are in sixths of the image.
    positions = [(0, 0), (0, 6), (6, 0), (6, 6), (3, 3)]
    positions += [(row, col) for row in (1, 5, 3, 0, 6) for col in (1, 5, 3, 0, 6)]
    windows = [
        Window(max_row * row // 6, max_col * col // 6, height, width) for row, col in positions
    ]
    corner_windows = windows[: len(_CORNER_INDICES)]
    other_windows = [window for window in dict.fromkeys(windows) if window not in corner_windows]
    return corner_windows + other_windows


def _hash_spectra(spectra: np.ndarray) -> np.ndarray:
    """Return a uint64 hash of each column of `spectra`, shape (band, pixel)."""
    band_step = -(-len(spectra) // _MAX_HASHED_BANDS)
    bits = np.ascontiguousarray(spectra[::band_step].T, np.float64).view(np.uint64)
    weights = np.random.default_rng(0).integers(2**63, size=bits.shape[1], dtype=np.uint64)
    odd_weights = 2 * weights + 1
    return ((bits ^ (bits >> np.uint64(32))) * odd_weights).sum(axis=1, dtype=np.uint64)


def _is_any_of(
    spectra: np.ndarray, candidates: list[np.ndarray], good_mask: np.ndarray
) -> np.ndarray:
    """Return whether each column of `spectra` equals the good bands of one of `candidates`."""
    hashes = [_hash_spectra(candidate[good_mask, None])[0] for candidate in candidates]
    return np.isin(_hash_spectra(spectra), np.array(hashes, np.uint64))


def _is_plausible_fill(spectrum: np.ndarray, corner_count: int, bright_level: float) -> bool:
    """Return whether a repeated spectrum that occupies `corner_count` corners may be fill."""
    if len(spectrum) < 3:
        return False
    is_constant = bool((spectrum == spectrum[0]).all())
    median = np.median(spectrum)
    if corner_count > 1:
        is_distinctive = len(spectrum) >= _MIN_DISTINCTIVE_BANDS and spectrum.itemsize > 1
        return bool(is_constant or median < 0 or is_distinctive)
    # A single corner may be a saturated roof or cloud, so the values must be implausible too.
    sentinel_pattern = "9{3,}" if spectrum.dtype.kind == "f" else "9{3,}|1"
    is_sentinel = is_constant and re.fullmatch(sentinel_pattern, f"{median:g}")
    return bool(median < 0 or median > _MAX_SATURATION_RATIO * bright_level or is_sentinel)
