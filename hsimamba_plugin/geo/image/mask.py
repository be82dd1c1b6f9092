"""Masks that exclude pixels of an image: by a quality raster, and outside a study area."""

import logging
import math
import re
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...core.sources import RasterSource
from ...core.window import Window
from ..grid.grid import Grid
from .quality import parse_mask_values, resolve_mask_values
from .single_band import AlignedRaster, SingleBandRaster

log = logging.getLogger(__name__)

# The coverage of a mask is estimated from at most this many square windows of this size in pixels.
_COVERAGE_WINDOW_COUNT = 100
_COVERAGE_WINDOW_SIZE = 128
# File names which suggest that non-zero values mark clouds, unlike "no_cloud" or "cloud_free".
_CLOUD_NAME_PATTERN = r"(?<!no)(?<!no[_-])(cloud|shadow|fmask|cirrus)(?!s?[_ -]?(free|less))"


class PixelFilter(Protocol):
    """One criterion for excluding pixels.

    Attributes:
        name: Name in messages.
        files: Paths of the files that it reads.
        window: The image window outside which it excludes every pixel.
    """

    name: str
    files: list[str]
    window: Window

    def read(self, window: Window) -> np.ndarray:
        """Return true for the pixels of `window` to keep, shape (row, column)."""


class RasterFilter:
    """A `PixelFilter` that excludes some values of a raster, and all pixels outside that raster.

    Args:
        source: A single-band raster on any grid.
        grid: The grid of the image.
        values: The mask values, as typed. If empty they are inferred from the raster's name, or
            else 0 and nodata are excluded.
        buffer: Radius in image pixels by which the excluded values are dilated.

    Attributes:
        values: The mask values after expanding or inferring a preset. Empty means 0 and nodata.
    """

    def __init__(self, source: RasterSource, grid: Grid, values: str = "", buffer: int = 0) -> None:
        raster = SingleBandRaster(source, "a mask")
        self.values = resolve_mask_values(values, f"{raster.name} {raster.band_description}")
        if self.values:  # ignore nodata, which in a cloud raster often marks the clear sky
            raster = SingleBandRaster(replace(source, nodata=(), use_file_nodata=False), "a mask")
        self._is_excluded = parse_mask_values(self.values or "0")
        self._aligned_raster = AlignedRaster(raster, grid)
        self._buffer = buffer
        self.name = raster.name
        self.files = raster.files
        self.window = self._aligned_raster.window

    def read(self, window: Window) -> np.ndarray:
        """Return true for the pixels of `window` to keep, shape (row, column)."""
        padded_window = window.pad(self._buffer)
        values, valid_mask = self._aligned_raster.read(padded_window)
        if self.values and values.dtype.kind == "f":
            valid_mask |= np.isnan(values)
        excluded_mask = dilate_mask(self._is_excluded(values) & valid_mask, self._buffer)
        return valid_mask[window.to_slices(padded_window)] & ~excluded_mask


class Mask:
    """Keeps the pixels that both a raster filter and a study area keep.

    Args:
        grid: The grid of the image.
        raster_filter: The filter by a mask raster, if any.
        study_area: The filter by polygons, if any.

    Attributes:
        name: Name in messages.
        files: Paths of the files that it reads.
        output_window: The window that a map must cover: that of the study area, or of the image.
        window: The window outside which it excludes every pixel.
    """

    def __init__(
        self, grid: Grid, raster_filter: RasterFilter | None, study_area: PixelFilter | None = None
    ) -> None:
        self._grid = grid
        self._raster_filter = raster_filter
        self._study_area = study_area
        self._filters: list[PixelFilter] = list(filter(None, (study_area, raster_filter)))
        self.name = " with ".join(pixel_filter.name for pixel_filter in reversed(self._filters))
        self.files = [file for pixel_filter in self._filters for file in pixel_filter.files]
        self.output_window = study_area.window if study_area else grid.window
        self.window = self.output_window
        if raster_filter:
            self.window = self.window.intersect(raster_filter.window)
        log.debug("The mask %s covers %s", self.name, self.window)

    @property
    def empty_mask_hint(self) -> str:
        """The next step for an error message, if the mask excludes every pixel."""
        if not self._raster_filter:
            return "Check that the study area overlaps the image's valid pixels."
        if self._raster_filter.values:
            return f"Check the mask values: {self._raster_filter.values} are excluded."
        return "Set it to 0 only at the pixels to exclude, or give the mask values."

    def check_overlap(self) -> None:
        """Raise `UserError` if the mask does not intersect the image."""
        if not self.window.area:
            raise UserError(f"The mask {self.name} does not overlap the image. Check its CRS.")

    def read(self, window: Window) -> np.ndarray:
        """Return true for the pixels of `window` to keep, shape (row, column)."""
        intersects_mask = bool(window.intersect(self.window).area)
        keep_mask = np.full((window.height, window.width), intersects_mask)
        for pixel_filter in self._filters:
            if keep_mask.any():
                keep_mask &= pixel_filter.read(window)
        return keep_mask

    def describe_coverage(self, image_name: str) -> Message:
        """Return a message on the fraction of the image called `image_name` that is excluded.

        It is a warning if a raster without mask values excludes nothing.

        Raises:
            UserError: If a raster without mask values appears to keep only the clouds.
        """
        study_area_fraction, keep_fraction = self._coverage_fractions
        excluded_fraction = 1 - keep_fraction * self.window.area / self._grid.window.area
        raster = self._raster_filter
        values_text = f" (values {raster.values})" if raster and raster.values else ""
        text = (
            f"The mask {self.name}{values_text} leaves out {excluded_fraction:.1%} of {image_name}."
        )
        if not raster or raster.values:
            return Message.info(text)
        is_mostly_zero = keep_fraction < study_area_fraction / 2
        if is_mostly_zero and re.search(_CLOUD_NAME_PATTERN, raster.name.lower()):
            raise UserError(
                f"{raster.name} is 0 over most of {image_name}, and its name suggests that 0 is "
                "the clear sky. Give the mask values: 1 if that marks cloud, or 0 if that does.",
                options={"mask_values": None},
            )
        if keep_fraction == study_area_fraction > 0 and raster.window == self._grid.window:
            return Message.warning(f"{text} For a quality layer, give the mask values to exclude.")
        return Message.info(text)

    @cached_property
    def _coverage_fractions(self) -> tuple[float, float]:
        """The estimated fractions of `window` that are in the study area, and that are kept."""
        size = _COVERAGE_WINDOW_SIZE
        column_count = math.ceil(self.window.width / size)
        window_count = math.ceil(self.window.height / size) * column_count
        sample_indices = np.random.default_rng(0).choice(
            window_count, min(window_count, _COVERAGE_WINDOW_COUNT), replace=False
        )
        pixel_count = study_area_count = keep_count = 0
        for index in sample_indices.tolist():
            row = self.window.row + index // column_count * size
            col = self.window.col + index % column_count * size
            window = Window(row, col, size, size).intersect(self.window)
            pixel_count += window.area
            study_area_count += (
                self._study_area.read(window).sum() if self._study_area else window.area
            )
            keep_count += self.read(window).sum()
        return study_area_count / max(pixel_count, 1), keep_count / max(pixel_count, 1)


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a boolean `mask` by a disc of `radius` pixels, and crop `radius` from every side."""
    if not radius:
        return mask
    height, width = (size - 2 * radius for size in mask.shape)
    # Prefix sums along the rows test each row of the disc with one comparison.
    prefix_sums = np.pad(mask, ((0, 0), (1, 0))).cumsum(axis=1, dtype=np.int32)
    dilated = np.zeros((height, width), bool)
    for row_offset in range(-radius, radius + 1):
        half_width = int((radius**2 + radius - row_offset**2) ** 0.5)
        row_sums = prefix_sums[radius + row_offset :][:height]
        left_sums = row_sums[:, radius - half_width :][:, :width]
        right_sums = row_sums[:, radius + half_width + 1 :][:, :width]
        dilated |= right_sums > left_sums
    return dilated
