"""A multi-band image whose windows are read together with their validity masks."""

from functools import cached_property

import numpy as np

from ...core.sources import RasterSource
from ...core.window import Window
from .fill import NO_FILL, UndeclaredFill, detect_fill
from .nodata import NodataRules, has_enough_bands
from .reader import DEFAULT_CACHE_BYTES, BandIndices, RasterReader


class Cube(RasterReader):
    """A `RasterReader` that also determines which pixels are valid.

    A pixel is invalid if the file's mask excludes it, or if it is declared or undeclared nodata.

    Args:
        source: The image to open.
        max_cache_bytes: Size above which its decoded blocks are evicted from GDAL's cache.
    """

    def __init__(self, source: RasterSource, max_cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        super().__init__(source, max_cache_bytes)
        self._nodata_ranges = source.nodata

    @cached_property
    def fill(self) -> UndeclaredFill:
        """The undeclared fill. It is detected in fixed windows, so all reads agree on it."""
        declared_rules = self._build_nodata_rules(NO_FILL)
        all_bands = np.arange(len(self.bands))
        good_mask = self.bands.good_mask

        def read_window(window: Window) -> tuple[np.ndarray, np.ndarray]:
            values = self.read_values(window, all_bands)
            is_ignored = declared_rules.is_nodata(values, all_bands) | ~good_mask[:, None, None]
            np.copyto(values, 0, where=is_ignored)
            has_data = has_enough_bands(values != 0, int(good_mask.sum()))
            return values, has_data & self.read_file_mask(window)

        return detect_fill(self.grid.window, good_mask, read_window)

    @cached_property
    def nodata(self) -> NodataRules:
        """The rules for both declared nodata and undeclared fill."""
        return self._build_nodata_rules(self.fill)

    def read(
        self,
        window: Window,
        band_indices: BandIndices,
        out: np.ndarray | None = None,
        validity_bands: BandIndices | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Read stored values and their validity.

        Args:
            window: The pixels to read, which must lie inside the image.
            band_indices: The bands to read, in any order.
            out: A flat uint8 buffer to read into, or None to allocate one.
            validity_bands: The subset of `band_indices` that determines validity. None means all.

        Returns:
            The values, shape (band, row, column), interleaved in memory as the file is; and the
            mask of valid pixels, shape (row, column).
        """
        bands = np.asarray(band_indices, int)
        pixels = self.read_values(window, bands, out)
        is_tested = None if validity_bands is None else np.isin(bands, validity_bands)
        valid_mask = self.nodata.compute_valid_mask(pixels, bands, is_tested)
        return pixels, valid_mask & self.read_file_mask(window)

    def _build_nodata_rules(self, fill: UndeclaredFill) -> NodataRules:
        return NodataRules(
            self.dtype, self.declared_nodata, self._nodata_ranges, self.bands.auxiliary_names, fill
        )
