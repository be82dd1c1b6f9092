"""The magic wand: region growing from a seed pixel by Euclidean spectral distance."""

from dataclasses import dataclass

import numpy as np

from ...core.feedback import SILENT, Feedback
from ...geo.grid.components import select_connected_component
from ...geo.maps.outline import trace_outline
from .spectrum_reader import SpectrumReader

MAX_RADIUS = 100  # pixels from the seed; bounds the run time on an image of any size
_INITIAL_RADIUS = 30  # tried first, so that a small region needs only a small read
_ROWS_PER_READ = 32


@dataclass(frozen=True)
class Region:
    """A connected region of similar pixels.

    Attributes:
        wkb: Its outline, as a polygon in the image's CRS.
        pixel_count: Its area in pixels.
    """

    wkb: bytes
    pixel_count: int


def grow_region(
    reader: SpectrumReader, x: float, y: float, tolerance: float, *, feedback: Feedback = SILENT
) -> Region | None:
    """Return the connected pixels whose spectra are close to that of a seed pixel.

    Args:
        reader: The open image.
        x: The seed's x coordinate in the image's CRS.
        y: Its y coordinate.
        tolerance: Maximum distance from the seed's spectrum, as a fraction of the RMS distance of
            the image's spectra from their mean. It is independent of the unit and the band count.
        feedback: Can cancel the job.

    Returns:
        The region, cut off `MAX_RADIUS` rows and columns from the seed. None if the seed is nodata
        or outside the image.
    """
    seed = reader.locate_pixel(x, y)
    seed_spectrum = reader.read_spectrum(x, y)
    if seed is None or seed_spectrum is None:
        return None
    grid = reader.cube.grid
    max_squared_distance = tolerance**2 * np.square(reader.bands.std).sum()
    for radius in (_INITIAL_RADIUS, MAX_RADIUS):
        window = seed.pad(radius).intersect(grid.window)
        is_similar = np.zeros((window.height, window.width), bool)
        for subwindow in window.split(_ROWS_PER_READ, grid.width):
            feedback.check_cancelled()
            differences, valid_mask = reader.read_window(subwindow)
            differences -= seed_spectrum
            is_close = np.einsum("...b,...b", differences, differences) <= max_squared_distance
            is_similar[subwindow.to_slices(window)] = valid_mask & is_close
        seed_index = (seed.row - window.row, seed.col - window.col)
        region_mask = select_connected_component(is_similar, *seed_index)
        offsets = np.argwhere(region_mask) - seed_index
        if np.abs(offsets).max() < radius:
            break
    return Region(trace_outline(region_mask, window, grid), len(offsets))
