"""Windowed reading of a raster's stored values, in the order that is fastest for its file."""

import logging
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from osgeo import gdal

from ...core.errors import ErrorHint, UserError
from ...core.limits import MAX_PIXELS
from ...core.redaction import redact_path
from ...core.sources import RasterSource
from ...core.window import Window
from ..bands.metadata import read_band_metadata
from ..bands.selection import find_consecutive_runs
from ..grid.georeference import read_grid
from ..io.envi_raw import RawEnviReader
from ..io.gdal_context import override_gdal_options, translate_gdal_errors
from ..io.open import list_raster_files, open_raster, resolve_data_path
from ..io.vrt_stack import VrtSource, find_vrt_sources
from ..sensors.detection import identify_product
from .storage import (
    BIL,
    BIP,
    BSQ,
    check_is_image,
    get_common_data_type,
    get_raw_axis_order,
    split_mask_band,
)

log = logging.getLogger(__name__)

BandIndices = Sequence[int] | np.ndarray  # from 0

DEFAULT_CACHE_BYTES = 32 * 2**20

_BAND_SUBSET_BUFFER_BYTES = 4 * 2**20
_MIN_COVERAGE_WINDOW_SIZE = 2048  # pixels; smaller gaps in a sparse raster are not searched for


class RasterReader:
    """A thread-safe reader of any raster that GDAL opens. An alpha band is not one of its bands.

    Args:
        source: The raster to open.
        max_cache_bytes: Size above which its decoded blocks are evicted from GDAL's cache.

    Attributes:
        name: File name, for messages.
        files: Paths of all files that it reads.
        grid: Size and georeference.
        bands: Band metadata.
        dtype: Data type of the stored values.
        declared_nodata: The nodata value that the file declares for each band, or None.
        block_shape: Height and width of the file's blocks.
        is_compressed: Whether a block must be decoded to read any part of it.

    Raises:
        UserError: If the source is unreadable, is not a single image, or must be imported first.
    """

    def __init__(self, source: RasterSource, max_cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        self.name = redact_path(source.path)
        self._lock = threading.Lock()
        self._max_cache_bytes = max_cache_bytes
        self._cached_blocks: set[tuple[int, int]] = set()
        self._vrt_readers: list[tuple[VrtSource, RasterReader]] = []
        with (
            translate_gdal_errors(f"Cannot open {self.name}"),
            override_gdal_options(GTIFF_DIRECT_IO="YES"),
        ):
            path = resolve_data_path(source.path)
            if product_name := identify_product(path):
                raise UserError(
                    f"{self.name} is a raw {product_name} product, not an image with wavelengths.",
                    ErrorHint.IMPORT_PRODUCT,
                )
            dataset = open_raster(path)
            check_is_image(dataset, self.name)
            self._dataset = dataset
            self.files = list_raster_files(dataset, path)
            self.grid = read_grid(dataset, source.crs)

            data_bands, self._mask_band = split_mask_band(dataset)
            self.bands = read_band_metadata(dataset, range(1, len(data_bands) + 1))
            self.dtype, self._gdal_type = get_common_data_type(data_bands, self.name)
            self.declared_nodata: list[float | None] = [
                band.GetNoDataValue() if source.use_file_nodata else None for band in data_bands
            ]

            block_width, block_height = data_bands[0].GetBlockSize()
            self.block_shape: tuple[int, int] = (block_height, block_width)
            structure = dataset.GetMetadata("IMAGE_STRUCTURE")
            self.is_compressed = "COMPRESSION" in structure
            self._raw_axis_order = get_raw_axis_order(dataset)
            self._axis_order = self._raw_axis_order or BSQ
            self._envi_reader = RawEnviReader.from_dataset(dataset, path)
            self._open_vrt_sources(find_vrt_sources(dataset))
        shape = len(self.bands), self.grid.height, self.grid.width
        log.debug(
            "%s: %s of %s, blocks %s, %s", self.name, shape, self.dtype, self.block_shape, structure
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file, which also releases its blocks in GDAL's cache."""
        with self._lock:
            self._mask_band = None
            self._dataset = None
            for _, reader in self._vrt_readers:
                reader.close()

    def check_pixel_limit(self) -> None:
        """Raise `UserError` if the raster has more than `MAX_PIXELS` pixels."""
        if self.grid.window.area > MAX_PIXELS:
            max_size = f"{math.isqrt(MAX_PIXELS):,}"
            raise UserError(
                f"{self.name} has {self.grid.width:,} x {self.grid.height:,} pixels, and the limit "
                f"is as many as {max_size} x {max_size}. Clip it to the study area with a VRT."
            )

    def count_bytes(self, window: Window) -> int:
        """Return the size in bytes of `window` with all bands."""
        return window.area * len(self.bands) * self.dtype.itemsize

    def choose_read_shape(self, max_bytes: int) -> tuple[int, int]:
        """Return the height and width of the most efficient windows of up to `max_bytes` bytes.

        They consist of complete blocks if possible. A compressed block may exceed `max_bytes` by a
        factor of 8 before it is split, because each part would decode it again.
        """
        block_height = min(self.block_shape[0], self.grid.height)
        block_width = min(self.block_shape[1], self.grid.width)
        block_area = block_height * block_width
        max_area = max(max_bytes // self.count_bytes(Window(0, 0, 1, 1)), 1)
        if block_area > (8 * max_area if self.is_compressed else max_area):
            return max(max_area // block_width, 1), block_width
        if block_height * self.grid.width > max_area:
            block_count = max(max_area // block_area, 1)
            return block_height, min(block_count * block_width, self.grid.width)
        block_row_count = max_area // self.grid.width // block_height
        return min(block_row_count * block_height, self.grid.height), self.grid.width

    def choose_bands_to_read(self, required_bands: BandIndices) -> list[int]:
        """Return the superset of `required_bands`, in file order, that is fastest to read."""
        if self._axis_order == BIP:
            return list(range(len(self.bands)))
        return sorted({int(band) for band in required_bands})

    def iterate_stored_windows(self, window: Window) -> Iterator[Window]:
        """Yield windows that cover `window`, except the large gaps in a mosaic or sparse file."""
        if not window.area:
            return
        with self._lock, translate_gdal_errors(f"Cannot read {self.name}"):
            first_good_band = self._dataset.GetRasterBand(int(self.bands.good_mask.argmax()) + 1)
            status, _ = first_good_band.GetDataCoverageStatus(
                *_to_gdal_window(window), gdal.GDAL_DATA_COVERAGE_STATUS_DATA
            )
        if status == gdal.GDAL_DATA_COVERAGE_STATUS_EMPTY:
            return
        is_coverage_unknown = status & gdal.GDAL_DATA_COVERAGE_STATUS_UNIMPLEMENTED
        size = max(window.height, window.width)
        if is_coverage_unknown or size <= _MIN_COVERAGE_WINDOW_SIZE:
            yield window
            return
        split_size = 1 << ((size - 1).bit_length() - 1)  # the largest power of two below `size`
        for subwindow in window.split(split_size, split_size):
            yield from self.iterate_stored_windows(subwindow)

    def read_values(
        self, window: Window, band_indices: BandIndices, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Read stored values, without scaling or masking.

        Args:
            window: The pixels to read, which must lie inside the raster.
            band_indices: The bands to read, in any order.
            out: A flat uint8 buffer to read into, or None to allocate one.

        Returns:
            An array of shape (band, row, column), interleaved in memory as the file is.
        """
        if window.intersect(self.grid.window) != window:
            raise ValueError(f"{window} is not inside {self.name}")
        bands = [int(band) for band in band_indices]
        pixels = self._allocate_pixels(window, len(bands), out)
        if self._vrt_readers:
            self._read_from_vrt_sources(pixels, window, bands)
        elif self._axis_order == BIP and bands != list(range(len(self.bands))):
            self._read_interleaved_subset(pixels, window, bands)
        else:
            self._read_from_file(pixels, window, bands)
        return pixels

    def read_file_mask(self, window: Window) -> np.ndarray:
        """Return false for the pixels of `window` that the mask or alpha band excludes."""
        if self._mask_band is None:
            return np.ones((window.height, window.width), bool)
        with self._lock, translate_gdal_errors(f"Cannot read the mask of {self.name}"):
            mask_values = self._mask_band.ReadAsArray(*_to_gdal_window(window))
            self._mask_band.FlushCache()
        return mask_values > 0

    def _open_vrt_sources(self, sources: list[VrtSource]) -> None:
        """Open the sources that can be read directly, and adopt the layout of the largest."""
        for source in sources:
            try:
                reader = RasterReader(RasterSource(source.path), self._max_cache_bytes)
            except UserError:  # such as an HDF5 array, which is an image only through its VRT
                continue
            if source is sources[0]:
                block_height, block_width = reader.block_shape
                is_striped = block_width >= reader.grid.width
                self.block_shape = (block_height, self.grid.width if is_striped else block_width)
                self.is_compressed = reader.is_compressed
            if source.offset is None or max(source.bands.values()) >= len(reader.bands):
                continue
            source_window = Window(*source.offset, self.grid.height, self.grid.width)
            if source_window.intersect(reader.grid.window) == source_window:
                if not self._vrt_readers:
                    self._axis_order = reader._axis_order
                self._vrt_readers.append((source, reader))

    def _allocate_pixels(
        self, window: Window, band_count: int, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return a (band, row, column) view of a buffer that has the file's interleave."""
        shape = band_count, window.height, window.width
        byte_count = math.prod(shape) * self.dtype.itemsize
        if out is None:
            buffer = np.empty(byte_count, np.uint8)
        else:
            buffer = np.frombuffer(out, np.uint8, byte_count)
        interleaved = buffer.view(self.dtype).reshape([shape[axis] for axis in self._axis_order])
        return interleaved.transpose(np.argsort(self._axis_order).tolist())

    def _read_interleaved_subset(
        self, pixels: np.ndarray, window: Window, bands: list[int]
    ) -> None:
        """Read all bands of a BIP file and select some, as GDAL would make one pass per band."""
        row_bytes = self.count_bytes(Window(0, 0, 1, window.width))
        row_count = max(_BAND_SUBSET_BUFFER_BYTES // row_bytes, 1)
        for subwindow in window.split(row_count, self.grid.width):
            all_values = self.read_values(subwindow, range(len(self.bands))).transpose(BIP)
            destination = pixels.transpose(BIP)[subwindow.to_slices(window)]
            np.take(all_values, bands, axis=2, out=destination, mode="clip")

    def _read_from_vrt_sources(self, pixels: np.ndarray, window: Window, bands: list[int]) -> None:
        """Read each band from its source if that is open, and the others through the VRT."""
        unread_bands = dict(enumerate(bands))  # by position in `pixels`
        for source, reader in self._vrt_readers:
            positions = [
                position for position, band in unread_bands.items() if band in source.bands
            ]
            if not positions:
                continue
            source_bands = [source.bands[unread_bands.pop(position)] for position in positions]
            row_offset, col_offset = source.offset or (0, 0)
            source_window = Window(
                window.row + row_offset, window.col + col_offset, window.height, window.width
            )
            values = reader.read_values(source_window, source_bands)
            start = 0
            for first, last in find_consecutive_runs(positions):  # slices copy faster than lists
                stop = start + last - first + 1
                pixels[first : last + 1] = values[start:stop]
                start = stop
            if source.nodata:
                source_nodata, vrt_nodata = source.nodata
                is_nodata = (
                    np.isnan(values) if math.isnan(source_nodata) else values == source_nodata
                )
                if is_nodata.any():
                    pixels[positions] = np.where(is_nodata, pixels.dtype.type(vrt_nodata), values)
        if unread_bands:
            values = self._allocate_pixels(window, len(unread_bands))
            self._read_from_file(values, window, list(unread_bands.values()))
            pixels[list(unread_bands)] = values

    def _read_from_file(self, pixels: np.ndarray, window: Window, bands: list[int]) -> None:
        error_prefix = f"Cannot read {self.name}, which may be damaged or incomplete"
        envi_reader = self._envi_reader
        if envi_reader and envi_reader.is_faster_than_gdal(window, bands, pixels.itemsize):
            try:
                envi_reader.read_into(pixels, window, bands)
            except OSError as error:
                raise UserError(f"{error_prefix}: {error}.") from error
            return
        # GDAL_ONE_BIG_READ bypasses the cache, but GDAL 3.6 then misreads entire rows of a BIL
        # file, also through a VRT.
        is_full_bil_row = self._axis_order == BIL and window.width >= self.grid.width
        can_bypass_cache = self._raw_axis_order is not None and not is_full_bil_row
        with (
            self._lock,
            translate_gdal_errors(error_prefix),
            override_gdal_options(GDAL_ONE_BIG_READ="YES" if can_bypass_cache else "NO"),
        ):
            self._limit_block_cache(window)
            result = self._dataset.ReadRaster(
                *_to_gdal_window(window),
                buf_type=self._gdal_type,
                band_list=[band + 1 for band in bands],
                buf_band_space=pixels.strides[0],
                buf_line_space=pixels.strides[1],
                buf_pixel_space=pixels.strides[2],
                buf_obj=pixels.transpose(self._axis_order).reshape(-1).view(np.uint8).data,
            )
            if result is None:
                raise RuntimeError(gdal.GetLastErrorMsg())

    def _limit_block_cache(self, window: Window) -> None:
        """Evict this raster's blocks when over budget. The global cache size is a user setting."""
        height, width = self.block_shape
        blocks = {
            (block_row, block_col)
            for block_row in range(window.row // height, (window.bottom - 1) // height + 1)
            for block_col in range(window.col // width, (window.right - 1) // width + 1)
        }
        block_bytes = self.count_bytes(Window(0, 0, height, width))
        required_bytes = len(self._cached_blocks | blocks) * block_bytes
        if required_bytes > self._max_cache_bytes and not blocks <= self._cached_blocks:
            self._dataset.FlushCache()
            self._cached_blocks.clear()
        self._cached_blocks |= blocks


def _to_gdal_window(window: Window) -> tuple[int, int, int, int]:
    return window.col, window.row, window.width, window.height
