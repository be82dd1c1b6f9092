"""Seeded sampling of small windows from an image, at a cost that is independent of its size.

Square sample windows are read eight at a time, as one wide read window, which lies in one block or
a few blocks of most files. The sample influences the model, so it must not depend on the file's
actual layout.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from ...core.feedback import Feedback
from ...core.window import Window, get_mask_window
from ...protocol import ImageSample
from ..grid.hashing import hash_coordinates
from .cube import Cube
from .mask import Mask
from .nodata import has_enough_bands

SAMPLE_WINDOW_SIZE = 32  # pixels per side
DEFAULT_SAMPLE_SIZE = 40_000  # pixels

_WINDOWS_PER_READ = 8
_READ_WIDTH = _WINDOWS_PER_READ * SAMPLE_WINDOW_SIZE
_MAX_READ_COUNT = 250  # exceeded only while no data has been found
_LEADING_PRIORITY_COUNT = 3  # priority reads that precede the random ones
_MAX_SHUFFLED_COUNT = 2**16  # read windows; more are visited without listing them
_PROBE_BAND_COUNT = 9
_INVERSE_GOLDEN_RATIO = 0.618034


class SampleWindow(NamedTuple):
    """A sampled window with all of an image's bands.

    Attributes:
        window: Its position in the image.
        values: Stored values, shape (band, row, column).
        data_mask: True for unmasked pixels with data in enough bands, shape (row, column).
    """

    window: Window
    values: np.ndarray
    data_mask: np.ndarray


def sample_spectra(
    cube: Cube,
    bands: list[int],
    mask: Mask | None,
    count: int,
    feedback: Feedback,
    extent: Window | None = None,
) -> np.ndarray:
    """Return the stored values of randomly sampled valid pixels, shape (band, pixel).

    Args:
        cube: The image.
        bands: Indices of the bands to return.
        mask: Pixels to exclude, if any.
        count: Maximum number of pixels.
        feedback: Receives progress, and can cancel.
        extent: See `read_sample_windows`.
    """
    windows = list(
        read_sample_windows(cube, DEFAULT_SAMPLE_SIZE, mask=mask, extent=extent, feedback=feedback)
    )
    spectra = concatenate_valid_spectra(select_sample_bands(cube, windows, bands), len(bands))
    order = np.argsort(hash_coordinates(0, np.arange(spectra.shape[1])))
    return spectra[:, order[:count]]


def select_sample_bands(
    cube: Cube, windows: Sequence[SampleWindow], bands: list[int]
) -> list[ImageSample]:
    """Return the `windows` of `cube` with only `bands`, omitting those with no valid pixel."""
    samples = []
    for window, values, data_mask in windows:
        pixels = np.ascontiguousarray(values[bands])
        valid_mask = cube.nodata.compute_valid_mask(pixels, np.array(bands)) & data_mask
        if valid_mask.any():
            samples.append(ImageSample(0, window, pixels, valid_mask))
    return samples


def concatenate_valid_spectra(samples: Sequence[ImageSample], band_count: int) -> np.ndarray:
    """Return the valid pixels of all `samples`, shape (`band_count`, pixel)."""
    spectra = [
        sample.pixels.reshape(band_count, -1).compress(sample.valid_mask.ravel(), axis=1)
        for sample in samples
    ]
    return np.concatenate(spectra, axis=1) if spectra else np.zeros((band_count, 0))


def read_sample_windows(
    cube: Cube,
    sample_size: int,
    *,
    seed: int = 0,
    priority_windows: Sequence[Window] = (),
    mask: Mask | None = None,
    extent: Window | None = None,
    feedback: Feedback,
) -> Iterator[SampleWindow]:
    """Yield sample windows that contain data, from all over an image.

    Args:
        cube: The image.
        sample_size: Approximate number of pixels with data to sample. An image of up to twice that
            size is read completely.
        seed: Seed of the order in which windows are visited.
        priority_windows: Windows known to contain data, of which some are always sampled.
        mask: Pixels to exclude, if any.
        extent: Where to continue the search if random reads find no data, as in a sparse mosaic.
        feedback: Receives progress, and can cancel.

    Raises:
        UserError: If the image exceeds the pixel limit.
    """
    cube.check_pixel_limit()
    region = mask.window if mask else cube.grid.window
    is_exhaustive = region.area <= 2 * sample_size
    # Otherwise each read supplies about a tenth of the sample, which spreads it over the image.
    windows_per_read = (
        _WINDOWS_PER_READ if is_exhaustive else sample_size // 10 // SAMPLE_WINDOW_SIZE**2 + 1
    )
    priority_positions = {
        _get_position(window)
        for priority_window in priority_windows
        for window in _split_into_samples(priority_window.intersect(cube.grid.window))
    }
    lattice = _ReadLattice(cube.grid.width, seed)
    priority_indices = lattice.shuffle_positions(priority_positions, region)
    stored_windows = cube.iterate_stored_windows(region.intersect(extent or region))
    read_order = chain(
        priority_indices[:_LEADING_PRIORITY_COUNT],
        islice(lattice.shuffle_region(region), _MAX_READ_COUNT),
        priority_indices[_LEADING_PRIORITY_COUNT:],
        chain.from_iterable(map(lattice.shuffle_region, stored_windows)),
    )

    visited_indices: set[int] = set()
    pixel_count = 0
    empty_read_count = 0
    for index in read_order:
        if index in visited_indices:
            continue
        is_complete = pixel_count >= sample_size or len(visited_indices) >= _MAX_READ_COUNT
        if not is_exhaustive and pixel_count and is_complete:
            return
        visited_indices.add(index)
        feedback.report_progress(min(pixel_count / sample_size, 1))

        read_window = lattice.get_window(index).intersect(cube.grid.window)
        keep_mask = cube.read_file_mask(read_window)
        if mask:
            keep_mask &= mask.read(read_window)
        # Once the image has proved to be sparse, probe a few bands before reading all of them.
        is_sparse = empty_read_count > 2
        if not keep_mask.any() or (is_sparse and not _has_any_data(cube, read_window)):
            continue
        values = _read_unmasked_values(cube, read_window, keep_mask)
        candidates = (
            _extract_sample_window(cube, window, read_window, values, keep_mask)
            for window in _shuffle_sample_windows(read_window, priority_positions, seed + index)
        )
        with_data = (candidate for candidate in candidates if candidate.data_mask.any())
        selected = list(islice(with_data, windows_per_read))
        if not selected:
            empty_read_count += 1
        pixel_count += sum(int(sample.data_mask.sum()) for sample in selected)
        yield from selected


class _ReadLattice:
    """Numbers an image's read windows in row-major order, and lists them in a seeded order."""

    def __init__(self, image_width: int, seed: int) -> None:
        self._column_count = math.ceil(image_width / _READ_WIDTH)
        self._seed = seed

    def get_window(self, index: int) -> Window:
        row, col = divmod(index, self._column_count)
        return Window(row * SAMPLE_WINDOW_SIZE, col * _READ_WIDTH, SAMPLE_WINDOW_SIZE, _READ_WIDTH)

    def shuffle_positions(self, positions: set[tuple[int, int]], region: Window) -> list[int]:
        """Return the read windows that contain sample window `positions` and touch `region`."""
        indices = [row * self._column_count + col // _WINDOWS_PER_READ for row, col in positions]
        shuffled = self._shuffle_indices(np.unique(indices).astype(int))
        return [index for index in shuffled if self.get_window(index).intersect(region).area]

    def shuffle_region(self, region: Window) -> Iterator[int]:
        """Yield each read window that touches `region` once."""
        rows = range(
            region.row // SAMPLE_WINDOW_SIZE, math.ceil(region.bottom / SAMPLE_WINDOW_SIZE)
        )
        cols = range(region.col // _READ_WIDTH, math.ceil(region.right / _READ_WIDTH))
        count = len(rows) * len(cols)
        if count <= _MAX_SHUFFLED_COUNT:
            indices = np.array(rows, int)[:, None] * self._column_count + np.array(cols, int)
            yield from self._shuffle_indices(indices.ravel())
            return
        # A golden-ratio stride spreads evenly, and is a permutation if it is coprime to the count.
        stride = int(_INVERSE_GOLDEN_RATIO * count)
        while math.gcd(stride, count) != 1:
            stride += 1
        for step in range(count):
            row, col = divmod((self._seed + step) * stride % count, len(cols))
            yield rows[row] * self._column_count + cols[col]

    def _shuffle_indices(self, indices: np.ndarray) -> list[int]:
        return indices[np.argsort(hash_coordinates(self._seed, indices))].tolist()


def _split_into_samples(window: Window) -> list[Window]:
    return window.split(SAMPLE_WINDOW_SIZE, SAMPLE_WINDOW_SIZE)


def _get_position(window: Window) -> tuple[int, int]:
    """Return the row and column of a sample window, in units of its size."""
    return window.row // SAMPLE_WINDOW_SIZE, window.col // SAMPLE_WINDOW_SIZE


def _shuffle_sample_windows(
    read_window: Window, priority_positions: set[tuple[int, int]], seed: int
) -> list[Window]:
    """Return the sample windows of `read_window` in random order, with priority windows first."""
    windows = _split_into_samples(read_window)
    random_keys = hash_coordinates(seed, np.array([window.col for window in windows], int))
    is_low_priority = [_get_position(window) not in priority_positions for window in windows]
    return [windows[index] for index in np.lexsort((random_keys, is_low_priority))]


def _has_any_data(cube: Cube, window: Window) -> bool:
    """Return whether any of a few evenly spaced good bands has a value in `window`."""
    good_bands = np.flatnonzero(cube.bands.good_mask)
    positions = np.linspace(0, len(good_bands) - 1, _PROBE_BAND_COUNT).astype(int)
    bands = np.unique(good_bands[positions])
    return bool(_has_value(cube, cube.read_values(window, bands), bands).any())


def _read_unmasked_values(cube: Cube, window: Window, keep_mask: np.ndarray) -> np.ndarray:
    """Read all bands in the bounding window of `keep_mask`, and pad them to `window` with zeros."""
    inner = get_mask_window(keep_mask, window)
    values = cube.read_values(inner, range(len(cube.bands)))
    if inner == window:
        return values
    row_padding = inner.row - window.row, window.bottom - inner.bottom
    col_padding = inner.col - window.col, window.right - inner.right
    return np.pad(values, ((0, 0), row_padding, col_padding))


def _extract_sample_window(
    cube: Cube, window: Window, read_window: Window, read_values: np.ndarray, keep_mask: np.ndarray
) -> SampleWindow:
    slices = window.to_slices(read_window)
    values = read_values[:, *slices].copy()
    good_bands = np.flatnonzero(cube.bands.good_mask)
    spectra = values[good_bands].reshape(len(good_bands), -1)
    has_data = has_enough_bands(_has_value(cube, spectra, good_bands), len(good_bands))
    has_data &= ~cube.nodata.is_fill(spectra, good_bands)
    return SampleWindow(window, values, keep_mask[slices] & has_data.reshape(values.shape[1:]))


def _has_value(cube: Cube, values: np.ndarray, bands: np.ndarray) -> np.ndarray:
    return ~cube.nodata.is_nodata(values, bands) & (values != 0)
