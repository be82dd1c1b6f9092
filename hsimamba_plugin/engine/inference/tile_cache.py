"""The cache of an image's windows, after the encoder's linear projection."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.window import Window
from ..backend.arrays import (
    CPU,
    Backend,
    allocate_like,
    apply_affine,
    copy_as_float32,
    fill_where,
    to_numpy,
)
from ..backend.tiles import Tile, flatten_pixels
from .band_transform import BandTransform

_CPU_CHUNK_VALUES = 250_000  # fit the CPU cache
_MIN_CHUNK_PIXELS = 256
_PIXELS_PER_TASK = 7000


class TileCache:
    """Encodes and stores each window once, however many tiles and halos overlap it.

    Args:
        transform: The map from stored values to encoded channels.
        backend: Where the encoded windows are stored.
        map_function: Like the built-in `map`. A parallel one encodes a window on several threads.
    """

    def __init__(
        self, transform: BandTransform, backend: Backend, map_function: Callable = map
    ) -> None:
        self._transform = transform
        self._map_function = map_function
        self._entries: list[tuple[Window, Tile]] = []
        self.move_to_backend(backend)

    def move_to_backend(self, backend: Backend) -> None:
        """Move the transform and all cached windows to `backend`."""
        weight = self._transform.weight
        self._backend = backend
        self._unused_band_mask = backend.from_numpy(~weight.any(0)[:, None])
        self._weight = backend.from_numpy(copy_as_float32(weight))
        self._bias = backend.from_numpy(copy_as_float32(self._transform.bias[:, None]))

        def move_tile(tile: Tile) -> Tile:
            values = backend.from_numpy(to_numpy(tile.values))
            return Tile(values, backend.from_numpy(to_numpy(tile.valid_mask)))

        self._entries = [(window, move_tile(tile)) for window, tile in self._entries]

    def encode_pixels(self, pixels: np.ndarray, valid_mask: np.ndarray) -> Tile:
        """Return the encoded tile of a window, without caching it.

        Args:
            pixels: Stored values, shape (band, row, column), in any memory order.
            valid_mask: True where a pixel has data, shape (row, column).
        """
        stored = self._backend.from_numpy(pixels)
        full_window = Window(0, 0, *valid_mask.shape)
        values = allocate_like(self._bias, len(self._bias), *valid_mask.shape)
        is_all_valid = valid_mask.all()
        # An unused band may hold NaN, which a weight of 0 does not cancel.
        clear_unused_bands = pixels.dtype.kind == "f" and not self._transform.weight.any(0).all()

        def encode_chunks(chunks: list[Window]) -> None:
            for chunk in chunks:
                slices = chunk.to_slices(full_window)
                if not (is_all_valid or valid_mask[slices].any()):
                    continue
                spectra = flatten_pixels(copy_as_float32(stored[:, *slices]))
                if clear_unused_bands:
                    fill_where(spectra, self._unused_band_mask, 0)
                output = flatten_pixels(values[:, *slices])
                apply_affine(self._weight, spectra, self._bias, out=output)

        list(self._map_function(encode_chunks, self._plan_tasks(full_window, len(pixels))))
        device_mask = self._backend.from_numpy(valid_mask)
        if not is_all_valid:
            fill_where(values, ~device_mask, 0)
        return Tile(values, copy_as_float32(device_mask))

    def add_window(self, window: Window, pixels: np.ndarray, valid_mask: np.ndarray) -> None:
        """Encode and cache `window`; `pixels` and `valid_mask` are as for `encode_pixels`."""
        self._entries.append((window, self.encode_pixels(pixels, valid_mask)))

    def evict_outside(self, windows: Sequence[Window]) -> None:
        """Evict the cached pixels that none of `windows` needs, where that saves enough memory."""
        retained_entries = []
        for cached_window, tile in self._entries:
            overlaps = [cached_window.intersect(window) for window in windows]
            overlaps = [overlap for overlap in overlaps if overlap.area]
            if not overlaps:
                continue
            needed_window = Window.from_union(overlaps)
            if needed_window.area > cached_window.area // 2:  # not worth a copy
                retained_entries.append((cached_window, tile))
                continue
            slices = (..., *needed_window.to_slices(cached_window))
            values = copy_as_float32(tile.values[slices])
            valid_mask = copy_as_float32(tile.valid_mask[slices])
            retained_entries.append((needed_window, Tile(values, valid_mask)))
        self._entries = retained_entries

    def get_tile(self, window: Window) -> Tile:
        """Return a copy of the pixels in `window`. Those that are not cached are invalid."""
        shape = (window.height, window.width)
        overlaps = [
            (cached_window, tile, overlap)
            for cached_window, tile in self._entries
            if (overlap := cached_window.intersect(window)).area
        ]
        is_cached = np.zeros(shape, bool)
        for _, _, overlap in overlaps:
            is_cached[overlap.to_slices(window)] = True

        values = allocate_like(self._bias, len(self._bias), *shape)
        valid_mask = allocate_like(self._bias, *shape)
        if not is_cached.all():
            values[...] = 0
            valid_mask[...] = 0
        for cached_window, tile, overlap in overlaps:
            source = (..., *overlap.to_slices(cached_window))
            target = (..., *overlap.to_slices(window))
            values[target] = tile.values[source]
            valid_mask[target] = tile.valid_mask[source]
        return Tile(values, valid_mask)

    def _plan_tasks(self, window: Window, band_count: int) -> list[list[Window]]:
        """Split `window` into contiguous chunks, and group them into one list per task."""
        if self._backend.device == CPU:
            chunk_pixels = max(_CPU_CHUNK_VALUES // band_count, _MIN_CHUNK_PIXELS)
        else:
            chunk_pixels = window.area
        chunks = window.split(max(chunk_pixels // window.width, 1), chunk_pixels)
        task_size = max(_PIXELS_PER_TASK // chunks[0].area, 1)
        return [chunks[start : start + task_size] for start in range(0, len(chunks), task_size)]
