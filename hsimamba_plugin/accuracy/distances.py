"""Pixel coordinates in one or more images, and nearest-neighbour search between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_IMAGE_SPACING = 10**6  # columns between the origins of consecutive images
_MAX_BRUTE_FORCE_PAIRS = 100_000


@dataclass(frozen=True, eq=False)
class PixelCoordinates:
    """Pixels of one or more images, as parallel arrays. Indexing selects a subset.

    Attributes:
        image_indices: Index of each pixel's image.
        rows: Row of each pixel.
        cols: Column of each pixel.
    """

    image_indices: np.ndarray
    rows: np.ndarray
    cols: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(self.image_indices[selection], self.rows[selection], self.cols[selection])

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the pixels of all `batches`."""
        return cls(
            np.concatenate([batch.image_indices for batch in batches]),
            np.concatenate([batch.rows for batch in batches]),
            np.concatenate([batch.cols for batch in batches]),
        )

    @property
    def points(self) -> np.ndarray:
        """Rows and columns in a plane in which the images lie far apart, shape (pixel, 2)."""
        return np.stack([self.rows, self.cols + self.image_indices * float(_IMAGE_SPACING)], axis=1)


def find_nearest_pixels(
    queries: PixelCoordinates, references: PixelCoordinates
) -> tuple[np.ndarray, np.ndarray]:
    """Find the nearest reference pixel of each query pixel.

    The queries are bisected recursively, and each half keeps only the references that can be
    nearest to one of its pixels. This avoids a dependency on scipy, which QGIS may not ship.

    Args:
        queries: Pixels whose neighbours are needed.
        references: Pixels to search. Must not be empty unless `queries` is.

    Returns:
        The Euclidean distance in pixels and the index into `references`, each shape (query,).
    """
    query_points = queries.points
    reference_points = references.points
    distances = np.zeros(len(queries))
    nearest_indices = np.zeros(len(queries), int)
    pending = [(np.arange(len(queries)), np.arange(len(references)))] if len(queries) else []
    while pending:
        query_indices, candidates = pending.pop()
        points = query_points[query_indices]
        low = points.min(axis=0)
        high = points.max(axis=0)
        centre_distances = np.hypot(*(reference_points[candidates] - (low + high) / 2).T)
        diagonal = np.hypot(*(high - low))
        candidates = candidates[centre_distances <= centre_distances.min() + diagonal + 1e-6]
        if len(points) * len(candidates) <= _MAX_BRUTE_FORCE_PAIRS or len(points) == 1:
            row_offsets = points[:, 0, None] - reference_points[candidates, 0]
            col_offsets = points[:, 1, None] - reference_points[candidates, 1]
            nearest = candidates[np.argmin(row_offsets**2 + col_offsets**2, axis=1)]
            nearest_indices[query_indices] = nearest
            distances[query_indices] = np.hypot(*(points - reference_points[nearest]).T)
        else:
            longest_axis = np.argmax(high - low)
            sorted_indices = query_indices[np.argsort(points[:, longest_axis], kind="stable")]
            pending += [(half, candidates) for half in np.array_split(sorted_indices, 2)]
    return distances, nearest_indices
