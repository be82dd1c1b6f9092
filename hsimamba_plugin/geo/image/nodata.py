"""The rules that decide which values and pixels of an image are nodata."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .fill import NO_FILL, UndeclaredFill

# Floats of this magnitude are nodata. Fills near +-3.4e38 are written with any number of digits.
FLOAT_FILL_MAGNITUDE = 1e30

# Ranges that are nodata in any band, even if undeclared.
_COMMON_NODATA_RANGES = ((-9999.0, -9999.0), (-32768.0, -32767.0))
# Values that are fill if a spectrum consists of them, and saturation in only a few bands.
_COMMON_FILL_VALUES = (32767, 65535, 2**31 - 1, 2**32 - 1)
_MIN_FILL_BAND_FRACTION = 0.8  # below 1, because unusable bands keep their own value under fill
_BATCH_BYTES = 2**21  # a batch of rows stays in the CPU cache for a second pass


class _NodataRange(NamedTuple):
    """An inclusive range in the image's data type, and a mask of the bands that it applies to."""

    low: np.generic
    high: np.generic
    band_mask: np.ndarray


class NodataRules:
    """The nodata rules of one image.

    Args:
        dtype: Data type of the stored values.
        declared_values: The file's nodata value for each band, or None.
        ranges: Further inclusive (low, high) ranges for all bands. An open end is NaN, as in QGIS.
        auxiliary_bands: Indices of the non-spectral bands.
        fill: The undeclared fill that was detected in the image.
    """

    def __init__(
        self,
        dtype: np.dtype,
        declared_values: Sequence[float | None],
        ranges: Sequence[tuple[float, float]],
        auxiliary_bands: Collection[int],
        fill: UndeclaredFill = NO_FILL,
    ) -> None:
        band_count = len(declared_values)
        self._auxiliary_bands = list(auxiliary_bands)
        self._is_float = dtype.kind == "f"

        self._declares_zero = np.zeros(band_count, bool)  # zero has its own rule
        self._ranges: list[_NodataRange] = []
        for low, high, band_mask in _list_ranges(declared_values, ranges, fill):
            if low == high == 0:
                self._declares_zero |= band_mask
            elif bounds := _cast_range(low, high, dtype):
                self._ranges.append(_NodataRange(*bounds, band_mask))

        self._fill_spectra = list(fill.spectra)
        if band_count > 2:
            self._fill_spectra += [
                np.full(band_count, value, dtype)
                for value in _COMMON_FILL_VALUES
                if _cast_range(value, value, dtype)
            ]
        self._min_value = -np.inf if dtype.kind == "u" else fill.min_value

    def is_nodata(self, values: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """Return whether each value is nodata by itself, which zero never is.

        Args:
            values: Stored values, shape (band, ...). The result has the same shape.
            bands: The image's band index for each entry of the first axis.
        """
        if self._is_float:
            is_nodata = ~(np.abs(values) < FLOAT_FILL_MAGNITUDE)  # negated to include NaN
        else:
            is_nodata = np.zeros_like(values, bool)
        for low, high, band_mask in self._ranges:
            is_in_range = values == low if low == high else (values >= low) & (values <= high)
            is_in_range[~band_mask[bands]] = False
            is_nodata |= is_in_range
        return is_nodata

    def is_fill(self, spectra: np.ndarray, bands: np.ndarray) -> np.ndarray:
        """Return whether each spectrum is undeclared fill, shape (pixel,).

        Args:
            spectra: Stored values, shape (band, pixel).
            bands: The image's band index for each row of `spectra`.
        """
        matches = [spectra == fill[bands, None] for fill in self._fill_spectra]
        matches.append(spectra < self._min_value)
        band_counts = [match.sum(axis=0, dtype=np.uint16) for match in matches]
        return np.max(band_counts, axis=0) / len(bands) >= _MIN_FILL_BAND_FRACTION

    def compute_valid_mask(
        self, pixels: np.ndarray, bands: np.ndarray, is_tested: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the mask of valid pixels, shape (row, column).

        A pixel is invalid if any tested band is nodata, or if its spectrum is fill or zero.

        Args:
            pixels: Stored values, shape (band, row, column).
            bands: The image's band index for each entry of the first axis.
            is_tested: Whether each of those bands determines validity. None means that all do.
        """
        if is_tested is None:
            is_tested = np.ones(len(bands), bool)
        # One band in the middle of the spectrum screens the pixels before all bands are tested.
        tested_positions = np.flatnonzero(is_tested)
        spectral_count = max(len(tested_positions) - len(self._auxiliary_bands), 0)
        probe_position = int(tested_positions[spectral_count // 2])
        if self._is_entirely_invalid(pixels, bands, probe_position):
            return np.zeros(pixels.shape[1:], bool)

        valid_mask = np.ones(pixels.shape[1:], bool)
        row_count = max(_BATCH_BYTES // max(pixels[:, :1].nbytes, 1), 1)
        batches = [
            (pixels[:, row : row + row_count], valid_mask[row : row + row_count])
            for row in range(0, len(valid_mask), row_count)
        ]
        if self._is_float or self._ranges:
            self._mask_nodata_values(batches, bands, is_tested)
        # An auxiliary band does not indicate whether the spectrum is fill.
        is_spectral = is_tested & ~np.isin(bands, self._auxiliary_bands)
        self._mask_fill_spectra(
            batches, bands, is_spectral if is_spectral.any() else is_tested, probe_position
        )
        return valid_mask

    def _is_entirely_invalid(
        self, pixels: np.ndarray, bands: np.ndarray, probe_position: int
    ) -> bool:
        """Return whether all pixels are nodata or zero, as they are outside a flight line."""
        probe = slice(probe_position, probe_position + 1)
        sampled_rows = pixels[probe, ::16]
        if self.is_nodata(sampled_rows, bands[probe]).all():
            return bool(self.is_nodata(pixels[probe], bands[probe]).all())
        return not sampled_rows.any() and pixels.max() == 0 == pixels.min()

    def _mask_nodata_values(
        self, batches: list[tuple[np.ndarray, np.ndarray]], bands: np.ndarray, is_tested: np.ndarray
    ) -> None:
        """Clear each batch's valid mask where any tested band is nodata."""
        tested_positions = None if is_tested.all() else np.flatnonzero(is_tested)
        # Screening all bands at once is faster, but useless once an untested band has nodata.
        are_all_bands_clean = True
        for pixels, valid_mask in batches:
            are_all_bands_clean = are_all_bands_clean and not self._can_contain_nodata(pixels)
            if not are_all_bands_clean and self._can_contain_nodata(pixels, tested_positions):
                is_nodata = self.is_nodata(pixels, bands)
                is_nodata[np.flatnonzero(~is_tested)] = False
                valid_mask[:] = ~is_nodata.any(axis=0)

    def _mask_fill_spectra(
        self,
        batches: list[tuple[np.ndarray, np.ndarray]],
        bands: np.ndarray,
        is_tested: np.ndarray,
        probe_position: int,
    ) -> None:
        """Clear each batch's valid mask where the tested bands are undeclared fill or zero."""
        positions = np.flatnonzero(is_tested)
        untested_positions = np.flatnonzero(~is_tested)
        # Dark water has some true zeros, so even a declared 0 must fill most of a spectrum.
        # An undeclared 0 must fill all of it.
        declares_zero = self._declares_zero[bands[positions]].any()
        min_nonzero_count = len(positions) - len(positions) // 2
        for pixels, valid_mask in batches:
            probe_values = np.ascontiguousarray(pixels[probe_position])
            is_candidate = probe_values < self._min_value
            for fill in self._fill_spectra:
                is_candidate |= probe_values == fill[bands[probe_position]]
            is_candidate &= valid_mask
            if is_candidate.any():
                candidate_spectra = pixels[:, is_candidate][positions]
                valid_mask[is_candidate] = ~self.is_fill(candidate_spectra, bands[positions])

            if declares_zero:
                # If `min_nonzero_count` bands are positive throughout, every pixel passes.
                screened_positions = positions[:min_nonzero_count]
                may_have_zero_spectra = (
                    valid_mask.any() and not pixels.min(axis=(1, 2))[screened_positions].min() > 0
                )
            else:
                may_have_zero_spectra = (valid_mask & (probe_values == 0)).any()
            if not may_have_zero_spectra:
                continue
            is_nonzero = pixels != 0
            is_nonzero[untested_positions] = False
            if declares_zero:
                valid_mask &= is_nonzero.sum(axis=0, dtype=np.uint16) >= min_nonzero_count
            else:
                valid_mask &= is_nonzero.any(axis=0)

    def _can_contain_nodata(self, pixels: np.ndarray, positions: np.ndarray | None = None) -> bool:
        """Return whether the minimum and maximum allow nodata, which is cheaper than a search."""
        minimum = pixels.min() if positions is None else pixels.min(axis=(1, 2))[positions].min()
        range_starts = [low for low, high, _ in self._ranges if minimum <= high]
        if not range_starts and not self._is_float:
            return False
        maximum = pixels.max() if positions is None else pixels.max(axis=(1, 2))[positions].max()
        is_bounded = -FLOAT_FILL_MAGNITUDE < minimum <= maximum < FLOAT_FILL_MAGNITUDE
        return not is_bounded or any(maximum >= start for start in range_starts)


def has_enough_bands(has_value: np.ndarray, good_band_count: int) -> np.ndarray:
    """Return whether each pixel has a value in more than a fifth of the good bands.

    This lenient test finds data before it is known which bands are usable.

    Args:
        has_value: True for each good band's value that is neither nodata nor 0, shape (band, ...).
        good_band_count: Number of good bands.
    """
    return has_value.sum(axis=0, dtype=np.uint16) > good_band_count // 5


def _list_ranges(
    declared_values: Sequence[float | None],
    ranges: Sequence[tuple[float, float]],
    fill: UndeclaredFill,
) -> list[tuple[float, float, np.ndarray]]:
    """Return every nodata range as (low, high, mask of the bands that it applies to)."""
    values = np.array([np.nan if value is None else value for value in declared_values], float)
    band_ranges = [
        (value, value, values == value) for value in np.unique(values[np.isfinite(values)])
    ]
    common_ranges = [*ranges, *_COMMON_NODATA_RANGES]
    if fill.max_magnitude < FLOAT_FILL_MAGNITUDE:
        common_ranges += [(-np.inf, -fill.max_magnitude), (fill.max_magnitude, np.inf)]
    all_bands = np.ones(len(values), bool)
    return band_ranges + [
        (-np.inf if np.isnan(low) else low, np.inf if np.isnan(high) else high, all_bands)
        for low, high in common_ranges
    ]


def _cast_range(low: float, high: float, dtype: np.dtype) -> tuple[np.generic, np.generic] | None:
    """Return the bounds of a range in `dtype`, or None if it contains no ordinary such value."""
    if dtype.kind == "f":
        if high <= -FLOAT_FILL_MAGNITUDE or low >= FLOAT_FILL_MAGNITUDE:
            return None
        low = max(low, -FLOAT_FILL_MAGNITUDE)
        high = min(high, FLOAT_FILL_MAGNITUDE)
        return dtype.type(low), dtype.type(high)
    low = max(np.ceil(low), np.iinfo(dtype).min)
    high = min(np.floor(high), np.iinfo(dtype).max)
    return (dtype.type(low), dtype.type(high)) if low <= high else None
