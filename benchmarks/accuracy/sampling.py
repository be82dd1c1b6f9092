"""Protocols that split a ground truth raster into training and test labels.

Label rasters have shape (row, col), with 0 for unlabelled pixels. Each protocol returns the mask
of its training pixels.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

Protocol = Callable[[np.ndarray, np.random.Generator], np.ndarray]

ROI_RADIUS = 2  # pixels, for squares of 5 x 5
_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def list_class_codes(labels: np.ndarray) -> np.ndarray:
    """Return the sorted class codes that occur in `labels`."""
    return np.unique(labels[labels > 0])


def draw_rois(truth: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the mask of square ROIs, each limited to the class that `truth` has at its centre.

    Args:
        truth: The ground truth.
        centres: Row and column of each ROI's centre, shape (roi, 2).
    """
    mask = np.zeros(truth.shape, bool)
    for row, col in centres:
        rows = slice(max(row - ROI_RADIUS, 0), row + ROI_RADIUS + 1)
        cols = slice(max(col - ROI_RADIUS, 0), col + ROI_RADIUS + 1)
        mask[rows, cols] |= truth[rows, cols] == truth[row, col]
    return mask


def sample_rois(truth: np.ndarray, rng: np.random.Generator, roi_count: int = 3) -> np.ndarray:
    """Sample `roi_count` ROIs per class, centred up to two pixels inside the class's boundary."""
    centres = []
    for code in list_class_codes(truth):
        interior = truth == code
        for _ in range(ROI_RADIUS):
            eroded = ndimage.binary_erosion(interior)
            if eroded.sum() >= roi_count:
                interior = eroded
        centres += list(rng.permutation(np.argwhere(interior))[:roi_count])
    return draw_rois(truth, np.array(centres))


def sample_polygons(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample half of each class's connected components, and at least one."""
    mask = np.zeros(truth.shape, bool)
    for code in list_class_codes(truth):
        components, component_count = ndimage.label(truth == code, _EIGHT_NEIGHBOURS)
        selected = rng.choice(component_count, max(component_count // 2, 1), replace=False)
        mask |= np.isin(components - 1, selected)
    return mask


def sample_pixels(truth: np.ndarray, rng: np.random.Generator, pixel_count: int = 5) -> np.ndarray:
    """Sample `pixel_count` single pixels per class."""
    mask = np.zeros(truth.shape, bool)
    for code in list_class_codes(truth):
        mask.flat[rng.permutation(np.flatnonzero(truth == code))[:pixel_count]] = True
    return mask


def split_labels(truth: np.ndarray, train_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels in `train_mask`, and as test labels all that do not touch them."""
    excluded = ndimage.binary_dilation(train_mask, _EIGHT_NEIGHBOURS)
    return truth * train_mask, truth * ~excluded


def find_thin_objects(truth: np.ndarray) -> np.ndarray:
    """Return the mask of labelled pixels that no 3 x 3 square of their own class covers."""
    is_thin = truth > 0
    for code in list_class_codes(truth):
        is_thin &= ~ndimage.binary_opening(truth == code, _EIGHT_NEIGHBOURS)
    return is_thin
