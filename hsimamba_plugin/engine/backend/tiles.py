"""Image tiles, and views of their pixels. All functions accept numpy arrays and torch tensors.

A flattened tile has its rows concatenated into one axis, so that each array operation is a single
contiguous loop. There, a pixel's right neighbour is 1 element away and its lower neighbour is
`width` elements away.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from .arrays import Array, get_sliding_windows, is_on_cpu

DEFAULT_TILE_SIZE = 256  # side of a tile, in pixels, for the default network on the CPU
ROW_AXIS = -2
COLUMN_AXIS = -1


@dataclass(frozen=True)
class Tile:
    """A rectangle of pixels after an encoder's linear projection, including any halo.

    Attributes:
        values: Encoded pixels, shape (channel, row, column). Invalid pixels are 0.
        valid_mask: 1.0 for valid pixels and 0.0 for nodata, shape (row, column).
    """

    values: Array
    valid_mask: Array


def crop_margin(values: Array, margin: int) -> Array:
    """Return a view of `values` (..., row, column) without `margin` pixels on every side."""
    return crop_axis(crop_axis(values, margin, COLUMN_AXIS), margin, ROW_AXIS)


def crop_axis(values: Array, margin: int, axis: int = COLUMN_AXIS) -> Array:
    """Return a view of `values` without `margin` elements at both ends of `axis` (-1 or -2)."""
    return _get_slice(values, slice(margin, values.shape[axis] - margin), axis)


def get_pairs(values: Array, lag: int, axis: int = COLUMN_AXIS) -> tuple[Array, Array]:
    """Return the views `values[:-lag]` and `values[lag:]` along `axis` (-1 or -2).

    They hold the first and the second element of every pair that is `lag` elements apart.
    """
    first = _get_slice(values, slice(values.shape[axis] - lag), axis)
    second = _get_slice(values, slice(lag, None), axis)
    return first, second


def _get_slice(values: Array, index: slice, axis: int) -> Array:
    return values[..., index] if axis == COLUMN_AXIS else values[..., index, :]


def compute_contrast(guides: Array, lag: int, axis: int = COLUMN_AXIS) -> Array:
    """Return the squared Euclidean distance between all pixels that are `lag` apart.

    Args:
        guides: Pixel values, shape (channel, ...).
        lag: Distance between the two pixels of a pair.
        axis: The axis along which pairs lie: -1 or -2.
    """
    first, second = get_pairs(guides, lag, axis)
    differences = first - second
    differences *= differences
    return differences.sum(0)


def flatten_pixels(values: Array) -> Array:
    """Reshape `values` from (..., row, column) to (..., pixel), in row-major order."""
    return values.reshape(*values.shape[:-2], -1)


def crop_flat_margin(values: Array, margin: int, width: int) -> Array:
    """Return a view of a flattened tile, from the first to the last pixel inside a margin.

    The left and right margins of the rows in between remain, until `restore_tile_shape`.

    Args:
        values: Flattened tile, shape (..., pixel).
        margin: Size of the margin, in pixels.
        width: Number of columns of the tile.
    """
    return crop_axis(values, margin * (width + 1))


def restore_tile_shape(values: Array, margin: int, width: int) -> Array:
    """Return a (channel, row, column) view of the result of `crop_flat_margin`.

    Args:
        values: Flattened and cropped tile, shape (channel, pixel).
        margin: The total margin that was cropped, in pixels.
        width: Number of columns of the tile before cropping.
    """
    return get_sliding_windows(values, width - 2 * margin, width)


def iterate_chunks(
    cpu_chunk_size: int, *arrays: Array, gpu_chunk_size: int = sys.maxsize
) -> Iterator[list[Array]]:
    """Yield views of the same consecutive pixels of several arrays; one chunk even if empty.

    Args:
        cpu_chunk_size: Number of pixels in a chunk on the CPU.
        *arrays: Arrays of shape (..., pixel).
        gpu_chunk_size: Number of pixels in a chunk on a GPU.
    """
    pixel_count = max(arrays[0].shape[-1], 1)
    chunk_size = min(cpu_chunk_size if is_on_cpu(arrays[0]) else gpu_chunk_size, pixel_count)
    for start in range(0, pixel_count, chunk_size):
        yield [array[..., start : start + chunk_size] for array in arrays]
