"""Streaming of pixels to the engine, each read once and in the file's storage order.

A chunk is a cell of the grid in which the file is read efficiently. A wide scene is processed in
column strips, so that the engine's memory does not grow with the scene's width.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...core.feedback import Feedback
from ...core.window import Window, get_bounding_window, get_mask_window
from ...geo.image.cube import Cube
from ...protocol import ImageStream
from ...runtime.job import Job
from .scene import Scene

log = logging.getLogger(__name__)

DEFAULT_STRIP_WIDTH = 2560  # pixels
_SPECTRA_WINDOW_SIZE = 32  # pixels
_KEY_ROW_STRIDE = 2**32  # packs a row and a column into one sortable integer

# Receives a window, its pixels (band, row, column) and its valid mask (row, column).
PixelObserver = Callable[[Window, np.ndarray, np.ndarray], None]


def stream_windows(
    job: Job,
    stream: ImageStream,
    scene: Scene,
    windows: Sequence[Window],
    halo: int,
    feedback: Feedback,
    *,
    strip_width: int = DEFAULT_STRIP_WIDTH,
    observer: PixelObserver | None = None,
) -> Iterator[Window]:
    """Send pixels to the engine, and yield each window as soon as it and its halo have been sent.

    Windows without valid pixels are not yielded. When iteration resumes, the engine evicts the
    pixels that no remaining window needs.

    Args:
        job: The engine job, which provides the shared buffers.
        stream: The engine object that receives the pixels.
        scene: The scene to read.
        windows: The windows whose pixels are needed.
        halo: The margin needed around each window, in pixels.
        feedback: Receives the progress.
        strip_width: The width of a column strip, in pixels.
        observer: Called for each read that has valid pixels, before they are sent.
    """
    completed_count = 0
    for strip_windows in _group_by_strip(windows, strip_width):
        log.debug("Reading %s around %d windows", scene.cube.name, len(strip_windows))
        chunks = _plan_chunks(scene, strip_windows, halo)
        last_chunk_index = {window: index for index, chunk in enumerate(chunks) for window in chunk}
        has_data: dict[Window, bool] = {}  # of the windows that are partly read
        for chunk_index, chunk in enumerate(chunks):
            reads_with_data = [
                read_window
                for read_window in _plan_reads(scene, list(chunk.values()))
                if _send_window(job, stream, scene, read_window, feedback, observer)
            ]
            for window in chunk:
                has_data[window] = has_data.get(window, False) or any(
                    window.intersect(read_window).area for read_window in reads_with_data
                )
            completed = [window for window in chunk if last_chunk_index[window] == chunk_index]
            if completed:
                yield from (window for window in completed if has_data.pop(window))
                stream.evict_outside([window.pad(halo) for window in has_data])
                completed_count += len(completed)
                feedback.report_progress(completed_count / len(windows))


def _group_by_strip(windows: Sequence[Window], strip_width: int) -> list[list[Window]]:
    """Return the windows of each column strip, from left to right."""
    first_col = min((window.col for window in windows), default=0)
    strips: dict[int, list[Window]] = defaultdict(list)
    for window in windows:
        strips[(window.col - first_col) // strip_width].append(window)
    return [strips[strip_index] for strip_index in sorted(strips)]


def _plan_chunks(scene: Scene, windows: Sequence[Window], halo: int) -> list[dict[Window, Window]]:
    """Return, for each needed chunk in storage order, the region of it that each window needs."""
    chunk_height, chunk_width = scene.cube.choose_read_shape(scene.streaming.chunk_bytes)
    chunks: dict[tuple[int, int], dict[Window, Window]] = defaultdict(dict)
    for window in windows:
        padded_window = window.pad(halo).intersect(scene.cube.grid.window)
        for region in padded_window.split(chunk_height, chunk_width):
            chunks[region.row // chunk_height, region.col // chunk_width][window] = region
    return [chunks[position] for position in sorted(chunks)]


def _plan_reads(scene: Scene, regions: list[Window]) -> list[Window]:
    """Return the windows to read for some regions of one chunk.

    Sparse regions are read separately. Otherwise their union is read, in slices of rows if a large
    compressed block makes it exceed the target chunk size.
    """
    union = Window.from_union(regions)
    if union.area > sum(region.area for region in regions):
        return regions
    slice_count = math.ceil(scene.cube.count_bytes(union) / scene.streaming.chunk_bytes)
    slice_count = min(slice_count, union.height)
    edges = [union.row + union.height * index // slice_count for index in range(slice_count + 1)]
    return [replace(union, row=top, height=bottom - top) for top, bottom in pairwise(edges)]


def _send_window(
    job: Job,
    stream: ImageStream,
    scene: Scene,
    window: Window,
    feedback: Feedback,
    observer: PixelObserver | None,
) -> bool:
    """Read a window and send it to the engine, and return whether it has valid pixels."""
    feedback.check_cancelled()
    keep_mask = None
    if scene.mask:
        keep_mask = scene.mask.read(window)
        if not keep_mask.any():
            return False
        unmasked_window = get_mask_window(keep_mask, window)
        if 2 * unmasked_window.area < window.area:
            keep_mask = keep_mask[unmasked_window.to_slices(window)]
            window = unmasked_window
    buffer = job.acquire_buffer(scene.cube.count_bytes(window))
    pixels, valid_mask = scene.cube.read(
        window, scene.bands_to_read, buffer, validity_bands=scene.band_match.band_indices
    )
    if keep_mask is not None:
        valid_mask &= keep_mask
    if not valid_mask.any():
        return False
    if observer:
        observer(window, pixels, valid_mask)
    stream.add_window(window, pixels, valid_mask)
    return True


def group_pixels_by_window(
    rows: np.ndarray, cols: np.ndarray, size: int
) -> dict[Window, np.ndarray]:
    """Group pixels by the window of a square grid that contains them.

    Args:
        rows: The pixels' rows, shape (pixel,).
        cols: The pixels' columns, shape (pixel,).
        size: The side of a window, in pixels.

    Returns:
        For each window that contains pixels, in row-major order, their indices into `rows`.
    """
    keys = rows.astype(np.int64) // size * _KEY_ROW_STRIDE + cols // size
    order = np.argsort(keys, kind="stable")
    unique_keys, group_starts = np.unique(keys[order], return_index=True)
    groups = {}
    for key, indices in zip(unique_keys.tolist(), np.split(order, group_starts)[1:], strict=True):
        grid_row, grid_col = divmod(key, _KEY_ROW_STRIDE)
        groups[Window(grid_row * size, grid_col * size, size, size)] = indices
    return groups


def read_pixel_spectra(
    cube: Cube, bands: list[int], rows: np.ndarray, cols: np.ndarray, feedback: Feedback
) -> tuple[np.ndarray, np.ndarray]:
    """Read the spectra of scattered pixels.

    Args:
        cube: The image.
        bands: The indices of the bands to read.
        rows: The pixels' rows, shape (pixel,).
        cols: The pixels' columns, shape (pixel,).
        feedback: Checked for cancellation.

    Returns:
        The unscaled values, shape (band, pixel), and the valid mask, shape (pixel,).
    """
    spectra = np.zeros((len(bands), len(rows)), cube.dtype)
    valid_mask = np.zeros(len(rows), bool)
    for indices in group_pixels_by_window(rows, cols, _SPECTRA_WINDOW_SIZE).values():
        feedback.check_cancelled()
        window = get_bounding_window(rows[indices], cols[indices])
        window_pixels, window_valid_mask = cube.read(window, bands)
        local_rows = rows[indices] - window.row
        local_cols = cols[indices] - window.col
        spectra[:, indices] = window_pixels[:, local_rows, local_cols]
        valid_mask[indices] = window_valid_mask[local_rows, local_cols]
    return spectra, valid_mask
