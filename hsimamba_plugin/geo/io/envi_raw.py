"""Direct reads from ENVI BIL and BIP files, which GDAL reads 5 to 100 times more slowly."""

import os
from dataclasses import dataclass
from io import FileIO
from typing import Self

import numpy as np
from osgeo import gdal

from ...core.window import Window
from .envi_header import normalize_header_keys

# A sequential read covers this many bytes in the time that GDAL takes for one small read.
_SMALL_READ_COST_BYTES = 10_000


@dataclass(frozen=True)
class RawEnviReader:
    """Reads windows of a raw binary file that is interleaved by line or by pixel.

    Attributes:
        path: Path of the data file.
        header_offset: Number of bytes before the first pixel.
        width: Number of columns.
        band_count: Number of bands.
        is_pixel_interleaved: True for BIP, and false for BIL.
    """

    path: str
    header_offset: int
    width: int
    band_count: int
    is_pixel_interleaved: bool

    @classmethod
    def from_dataset(cls, dataset: gdal.Dataset, path: str) -> Self | None:
        """Return a reader for `dataset`, whose data file is at `path`.

        Returns:
            None unless it is a local, uncompressed, unpadded, little-endian ENVI BIL or BIP file.
        """
        metadata = normalize_header_keys(dataset.GetMetadata("ENVI"))
        header = {key: value.strip() for key, value in metadata.items()}
        header_offset = header.get("header_offset", "0")
        interleave = dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE")
        is_supported = (
            dataset.GetDriver().ShortName == "ENVI"
            and interleave in ("LINE", "PIXEL")
            and header.get("byte_order", "0") == "0"
            and header.get("file_compression", "0") == "0"
            and "major_frame_offsets" not in header
            and header_offset.isdigit()
            and os.path.isfile(path)
        )
        if not is_supported:
            return None
        return cls(
            path=path,
            header_offset=int(header_offset),
            width=dataset.RasterXSize,
            band_count=dataset.RasterCount,
            is_pixel_interleaved=interleave == "PIXEL",
        )

    def is_faster_than_gdal(self, window: Window, bands: list[int], item_size: int) -> bool:
        """Return whether `read_into` should serve a request.

        In a BIL file it reads entire rows, whereas GDAL reads only the window, in many small reads.

        Args:
            window: The pixels to read.
            bands: Indices of the bands to read.
            item_size: Bytes per value.
        """
        if self.is_pixel_interleaved:
            return len(bands) == self.band_count
        excess_bytes = (self.width - window.width) * item_size
        return not excess_bytes or (len(bands) > 16 and excess_bytes < _SMALL_READ_COST_BYTES)

    def read_into(self, pixels: np.ndarray, window: Window, bands: list[int]) -> None:
        """Read a window into an existing array.

        Args:
            pixels: Destination, shape (band, row, column), interleaved in memory as the file is.
            window: The pixels to read.
            bands: Indices of the bands to read. For a BIP file, all bands in file order.

        Raises:
            OSError: If the file is unreadable or truncated.
        """
        band_row_bytes = self.width * pixels.itemsize
        pixel_bytes = self.band_count * pixels.itemsize
        # Each run of consecutive bands is contiguous in a BIL file, and takes one read.
        run_boundaries = np.flatnonzero(np.diff(bands) != 1) + 1
        runs = list(zip([0, *run_boundaries], [*run_boundaries, len(bands)], strict=True))
        row_buffer = np.empty((len(bands), self.width), pixels.dtype)
        with FileIO(self.path) as file:
            for row in range(window.height):
                row_offset = self.header_offset + (window.row + row) * self.width * pixel_bytes
                if self.is_pixel_interleaved:
                    _read_exactly(file, row_offset + window.col * pixel_bytes, pixels[:, row].T)
                    continue
                destination = pixels[:, row] if window.width == self.width else row_buffer
                for start, stop in runs:
                    byte_offset = row_offset + bands[start] * band_row_bytes
                    _read_exactly(file, byte_offset, destination[start:stop])
                if destination is row_buffer:
                    pixels[:, row] = row_buffer[:, window.col : window.right]


def _read_exactly(file: FileIO, byte_offset: int, destination: np.ndarray) -> None:
    file.seek(byte_offset)
    remaining = destination.data.cast("B")
    while remaining:
        byte_count = file.readinto(remaining)
        if not byte_count:
            raise OSError("unexpected end of file")
        remaining = remaining[byte_count:]
