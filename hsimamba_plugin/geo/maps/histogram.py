"""Accumulating the pixel count and area of each class in a map, and an overview of the map."""

import math
from collections import Counter, defaultdict

import numpy as np

from ...core.limits import MAX_CLASSES
from ...core.window import Window
from ..grid.areas import PixelAreas
from ..grid.grid import Grid

_MAX_OVERVIEW_SIZE = 800  # pixels along the longer side
_MAX_BINCOUNT_RANGE = 2**16  # within this range of codes, counting is far faster than sorting
# All classes, "unclassified", and one more code so that the caller detects an excess.
_MAX_CODES_PER_WINDOW = MAX_CLASSES + 2


class ClassHistogram:
    """Counts a map's class codes window by window, as it is read or written.

    Args:
        grid: The grid of the map.

    Attributes:
        overview: The codes of a regular subsample of the map, at most 800 pixels a side.
        overview_valid: Whether each pixel of `overview` has a code.
    """

    def __init__(self, grid: Grid) -> None:
        self._pixel_areas = PixelAreas.from_grid(grid)
        self._pixel_counts: Counter[int] = Counter()
        self._areas: dict[int, float] = defaultdict(float)
        self._stride = math.ceil(max(grid.height, grid.width) / _MAX_OVERVIEW_SIZE)
        shape = (math.ceil(grid.height / self._stride), math.ceil(grid.width / self._stride))
        self.overview = np.zeros(shape, np.int64)
        self.overview_valid = np.zeros(shape, bool)

    @property
    def pixel_counts(self) -> dict[int, int]:
        """The number of pixels of each code that occurs, sorted by code."""
        return dict(sorted(self._pixel_counts.items()))

    @property
    def areas(self) -> dict[int, float] | None:
        """The area of each code in square metres, sorted by code; None without a CRS."""
        return None if self._pixel_areas is None else dict(sorted(self._areas.items()))

    def add_window(self, window: Window, codes: np.ndarray, valid_mask: np.ndarray) -> None:
        """Count the pixels of a window.

        Args:
            window: A window that overlaps none of the earlier ones.
            codes: Integer class codes, shape (height, width).
            valid_mask: The pixels that are not nodata, shape (height, width).
        """
        self._update_overview(window, codes, valid_mask)
        values = codes[valid_mask].astype(np.int64, copy=False)
        if not values.size:
            return
        if np.ptp(values) < _MAX_BINCOUNT_RANGE:
            bin_codes = np.arange(values.min(), values.max() + 1)
            bin_indices = values - values.min()
        else:
            bin_codes, bin_indices = np.unique(values, return_inverse=True)
        counts = np.bincount(bin_indices)
        areas = counts
        if self._pixel_areas:
            pixel_areas = self._pixel_areas.compute_window_areas(window)
            areas = np.bincount(bin_indices, pixel_areas[valid_mask])
        for index in np.flatnonzero(counts)[:_MAX_CODES_PER_WINDOW]:
            code = int(bin_codes[index])
            self._pixel_counts[code] += int(counts[index])
            self._areas[code] += float(areas[index])

    def _update_overview(self, window: Window, codes: np.ndarray, valid_mask: np.ndarray) -> None:
        """Copy the pixels whose row and column in the map are multiples of the stride."""
        stride = self._stride
        source = np.s_[-window.row % stride :: stride, -window.col % stride :: stride]
        height, width = codes[source].shape
        row = math.ceil(window.row / stride)
        col = math.ceil(window.col / stride)
        target = np.s_[row : row + height, col : col + width]
        self.overview[target] = codes[source]
        self.overview_valid[target] = valid_mask[source]
