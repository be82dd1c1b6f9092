"""Streaming a sensor product into a GeoTIFF, in reads that are aligned with its chunks."""

import math

import numpy as np
from osgeo import gdal, gdal_array

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...core.window import Window
from ..bands.metadata import BandMetadata, write_band_metadata
from ..io.gdal_context import translate_gdal_errors
from ..io.roles import IMPORTED_KEY
from .product import CubeShape, PixelSource, SensorProduct, make_damaged_error

MAX_READ_BYTES = 64 * 1024**2
_BLOCK_SIZE = 128  # side of the output's blocks, in pixels
_BAND_AXIS, _ROW_AXIS, _COLUMN_AXIS = range(3)


def write_geotiff(
    product: SensorProduct,
    path: str,
    display_path: str,
    feedback: Feedback = SILENT,
    max_read_bytes: int = MAX_READ_BYTES,
) -> BandMetadata:
    """Write a product as a GeoTIFF, with its bands in order of ascending wavelength.

    Args:
        product: The product to convert.
        path: The file to create.
        display_path: The path that error messages show in place of `path`.
        feedback: Receives the progress.
        max_read_bytes: Memory budget of one read.

    Returns:
        The metadata of the written bands. Bands that contain no data are marked as bad.

    Raises:
        UserError: The product is unreadable or contains only nodata, or writing failed.
    """
    band_order = np.argsort(np.asarray(product.bands.wavelengths), kind="stable")
    output_band_numbers = np.argsort(band_order) + 1  # by stored band index
    has_data = np.zeros(band_order.size, bool)
    reads = plan_reads(product.pixels, max_read_bytes)
    with translate_gdal_errors(f"Cannot write {display_path}"):
        writer = _GeoTiffWriter(product, path)
        try:
            for read_index, (band_slice, window) in enumerate(reads):
                feedback.report_progress(read_index / len(reads))
                values = _read_pixels(product, band_slice, window)
                for index in np.flatnonzero(~has_data[band_slice]):
                    has_data[band_slice.start + index] = _contains_data(values[index], product)
                writer.write(values, output_band_numbers[band_slice].tolist(), window, feedback)
                del values  # Free this array before the next one is allocated.
            if not has_data.any():
                raise UserError(f"{product.files[-1]} contains only nodata. Select another scene.")
            output_bands = _reorder_bands(product.bands, band_order, has_data)
            write_band_metadata(writer.dataset, output_bands)
            writer.dataset.FlushCache()
        finally:
            writer.close()
    return output_bands


def plan_reads(
    pixels: PixelSource, max_read_bytes: int = MAX_READ_BYTES
) -> list[tuple[slice, Window]]:
    """Partition a cube into reads that consist of entire chunks.

    Args:
        pixels: The cube.
        max_read_bytes: Maximum size of a read, which is exceeded only by a single larger chunk.

    Returns:
        The band slice and the window of each read.
    """
    band_count, height, width = pixels.shape
    read_band_count, read_height, read_width = _compute_read_shape(pixels, max_read_bytes)
    return [
        (slice(first_band, min(first_band + read_band_count, band_count)), window)
        for window in Window(0, 0, height, width).split(read_height, read_width)
        for first_band in range(0, band_count, read_band_count)
    ]


def _compute_read_shape(pixels: PixelSource, max_read_bytes: int) -> CubeShape:
    """Grow one chunk along each axis in turn, by entire chunks, within the memory budget."""
    band_count, height, width = pixels.shape
    chunk_shape = [min(sizes) for sizes in zip(pixels.chunk_shape, pixels.shape, strict=True)]
    read_shape = list(chunk_shape)
    # Covering one output block comes first, so that few blocks are written twice.
    growth_steps = (
        (_ROW_AXIS, _BLOCK_SIZE),
        (_COLUMN_AXIS, _BLOCK_SIZE),
        (_BAND_AXIS, band_count),
        (_COLUMN_AXIS, width),
        (_ROW_AXIS, height),
    )
    for axis, target_size in growth_steps:
        chunk_size = chunk_shape[axis]
        cross_section = math.prod(read_shape) // read_shape[axis]
        bytes_per_chunk_step = cross_section * chunk_size * pixels.dtype.itemsize
        max_chunk_count = max_read_bytes // bytes_per_chunk_step
        size = min(math.ceil(target_size / chunk_size), max_chunk_count) * chunk_size
        alignment = math.lcm(_BLOCK_SIZE, chunk_size)
        if axis != _BAND_AXIS and alignment < size < target_size:
            size -= size % alignment
        read_shape[axis] = max(read_shape[axis], min(size, pixels.shape[axis]))
    return read_shape[_BAND_AXIS], read_shape[_ROW_AXIS], read_shape[_COLUMN_AXIS]


def _reorder_bands(bands: BandMetadata, order: np.ndarray, has_data: np.ndarray) -> BandMetadata:
    return BandMetadata(
        wavelengths=np.asarray(bands.wavelengths)[order],
        fwhm=None if bands.fwhm is None else bands.fwhm[order],
        good_mask=(bands.good_mask & has_data)[order],
        scale=bands.scale[order],
        offset=bands.offset[order],
    )


def _read_pixels(product: SensorProduct, band_slice: slice, window: Window) -> np.ndarray:
    try:
        return product.pixels.read(band_slice, window)
    except RuntimeError as error:
        raise make_damaged_error(product.files[-1], "its pixels cannot be read") from error


def _contains_data(band_values: np.ndarray, product: SensorProduct) -> bool:
    is_missing = np.isnan(band_values) | (band_values == product.nodata)
    if product.bad_band_value is not None:
        is_missing |= np.isclose(band_values, product.bad_band_value)
    return not is_missing.all()


class _GeoTiffWriter:
    """Writes an uncompressed, band-interleaved, sparse GeoTIFF.

    With this layout, writes may come in any order, classification needs no decoding, and blocks of
    nodata use no disk space.
    """

    def __init__(self, product: SensorProduct, path: str) -> None:
        self._product = product
        grid = product.grid
        # TIFF requires a block size that is a multiple of 16.
        block_size = min(_BLOCK_SIZE, 16 * math.ceil(max(grid.height, grid.width) / 16))
        options = [
            "TILED=YES",
            f"BLOCKXSIZE={block_size}",
            f"BLOCKYSIZE={block_size}",
            "INTERLEAVE=BAND",
            "SPARSE_OK=YES",
            "BIGTIFF=IF_SAFER",
            "PHOTOMETRIC=MINISBLACK",
        ]
        data_type = gdal_array.NumericTypeCodeToGDALTypeCode(product.pixels.dtype)
        self.dataset = gdal.GetDriverByName("GTiff").Create(
            path, grid.width, grid.height, product.pixels.shape[0], data_type, options
        )
        if grid.transform:
            self.dataset.SetGeoTransform(grid.transform)
        self.dataset.SetProjection(grid.crs)
        self.dataset.SetMetadataItem(IMPORTED_KEY, "YES")
        self.dataset.GetRasterBand(1).SetNoDataValue(product.nodata)  # It applies to all bands.

    def write(
        self, values: np.ndarray, band_numbers: list[int], window: Window, feedback: Feedback
    ) -> None:
        """Write the (band, row, column) `values` of a `window` of the stored cube."""
        if self._product.lookup_table is None:
            self._write_window(_make_rows_contiguous(values), band_numbers, window)
            return

        source_rows, source_cols = self._product.lookup_table
        in_window = (source_rows >= window.row) & (source_rows < window.bottom)
        in_window &= (source_cols >= window.col) & (source_cols < window.right)
        full_window = self._product.grid.window
        for block in full_window.split(_BLOCK_SIZE, _BLOCK_SIZE):
            block_slices = block.to_slices(full_window)
            block_mask = in_window[block_slices]
            if not block_mask.any():
                continue
            feedback.check_cancelled()
            # Earlier reads may have filled part of this block.
            block_values = self.dataset.ReadAsArray(
                block.col, block.row, block.width, block.height, band_list=band_numbers
            ).reshape(len(band_numbers), block.height, block.width)
            block_source_rows = source_rows[block_slices] - window.row
            block_source_cols = source_cols[block_slices] - window.col
            # Gathering one row at a time keeps the working set in the CPU cache.
            for row in np.flatnonzero(block_mask.any(axis=1)):
                cols = np.flatnonzero(block_mask[row])
                block_values[:, row, cols] = values[
                    :, block_source_rows[row, cols], block_source_cols[row, cols]
                ]
            self._write_window(block_values, band_numbers, block)

    def close(self) -> None:
        # GDAL 3.6 has no Close(). Dropping the reference would print an error instead of raising
        # it, and a traceback's references would keep the file open, so Windows could not remove it.
        gdal.Dataset.__swig_destroy__(self.dataset)

    def _write_window(self, values: np.ndarray, band_numbers: list[int], window: Window) -> None:
        for band_number, band_values in zip(band_numbers, values, strict=True):
            band = self.dataset.GetRasterBand(band_number)
            band.WriteArray(band_values, window.col, window.row)
            band.FlushCache()  # Otherwise the output fills GDAL's block cache.


def _make_rows_contiguous(values: np.ndarray) -> np.ndarray:
    """Transpose pixel-interleaved values in memory, one row at a time to stay in the CPU cache."""
    if values.strides[_COLUMN_AXIS] == values.itemsize:
        return values
    result = np.empty(values.shape, values.dtype)
    for row in range(values.shape[_ROW_AXIS]):
        result[:, row] = values[:, row]
    return result
