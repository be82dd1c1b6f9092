"""Active learning: selection of the locations whose labels would improve a map the most."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Self

import numpy as np

_RADIUS = 2  # pixels; a candidate's neighbourhood is about the size of a small polygon
_DIAMETER = 2 * _RADIUS + 1
_SPATIAL_SCALE = 12.0  # pixels; the length scale of a label's influence
_DISTANT_INFLUENCE = 0.03  # on a similar pixel far away, relative to an adjacent one
_SIMILARITY_INVERSE_SCALE = 4.0  # of the kernel between class probabilities
_EXPLORATION_WEIGHT = 0.2  # the uncertainty that is added far from existing labels
_BATCH_SIZE = 16  # rows of the influence matrix that fit into the CPU cache


@dataclass(frozen=True)
class Candidates:
    """Candidate locations as parallel arrays, with means over their neighbourhoods.

    Attributes:
        rows: Row of each candidate.
        cols: Column of each candidate.
        uncertainty: One minus the mean confidence.
        purity: From 0 on a class boundary or next to nodata, to 1 in a homogeneous area.
        probabilities: Mean class probabilities, shape (candidate, class).
    """

    rows: np.ndarray
    cols: np.ndarray
    uncertainty: np.ndarray
    purity: np.ndarray
    probabilities: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, indices: np.ndarray) -> Self:
        """Return the candidates at `indices`."""
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))

    def sample(self, count: int) -> Self:
        """Return a seeded random sample of up to `count` candidates, and at least one."""
        return self.select(np.random.default_rng(0).permutation(len(self))[: max(count, 1)])

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return the candidates of all `batches`."""
        columns = ([getattr(batch, field.name) for batch in batches] for field in fields(cls))
        return cls(*map(np.concatenate, columns))


def build_candidates(
    top: int, left: int, valid_mask: np.ndarray, confidence: np.ndarray, probabilities: np.ndarray
) -> Candidates:
    """Return a candidate for every valid pixel of a classified window.

    Args:
        top: First row of the window in the image.
        left: First column of the window in the image.
        valid_mask: True where a pixel has data, shape (height, width).
        confidence: Confidence of each pixel, shape (height, width).
        probabilities: Class probabilities, shape (class, height, width).
    """

    def sum_neighbourhoods(values: np.ndarray) -> np.ndarray:
        return _apply_box_filter(values)[..., valid_mask]

    probabilities = np.where(valid_mask, probabilities, 0)
    valid_counts = sum_neighbourhoods(valid_mask.astype(np.float32))
    valid_fractions = valid_counts / sum_neighbourhoods(np.ones(valid_mask.shape))
    # The mean Bhattacharyya coefficient of all pairs of pixels in the neighbourhood.
    agreement = np.square(sum_neighbourhoods(np.sqrt(probabilities)) / valid_counts).sum(axis=0)
    rows, cols = np.nonzero(valid_mask)
    return Candidates(
        rows=rows + top,
        cols=cols + left,
        uncertainty=1 - sum_neighbourhoods(np.where(valid_mask, confidence, 0)) / valid_counts,
        purity=agreement**4 * valid_fractions,
        probabilities=(sum_neighbourhoods(probabilities) / valid_counts).T,
    )


def select_candidates(
    candidates: Candidates,
    label_distances: np.ndarray,
    count: int,
    check_cancelled: Callable[[], None],
) -> np.ndarray:
    """Select, greedily, the candidates that remove the most uncertainty from all candidates.

    A label's influence on another candidate is the product of a spatial kernel and a kernel on
    their class probabilities.

    Args:
        candidates: The candidates.
        label_distances: Distance from each candidate to the nearest existing label, in pixels.
        count: Maximum number to select. Fewer are returned if the others would overlap.
        check_cancelled: Called before each selection; it may raise to cancel.

    Returns:
        Indices into `candidates`, the most useful first.
    """
    rows = candidates.rows.astype(np.float32)
    cols = candidates.cols.astype(np.float32)

    def compute_squared_distances(index: int | slice) -> np.ndarray:
        return np.square(rows[index, None] - rows) + np.square(cols[index, None] - cols)

    sqrt_probabilities = np.sqrt(candidates.probabilities).astype(np.float32)
    # The matrix starts as Bhattacharyya coefficients, and is converted in place to save memory.
    influence = sqrt_probabilities @ sqrt_probabilities.T
    for start in range(0, len(candidates), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        proximity = np.exp((compute_squared_distances(batch) / _SPATIAL_SCALE**2).clip(0, 64) / -2)
        similarity = np.exp(2 * _SIMILARITY_INVERSE_SCALE * (influence[batch] - 1))
        influence[batch] = (proximity * (1 - _DISTANT_INFLUENCE) + _DISTANT_INFLUENCE) * similarity

    remoteness = -np.expm1(-((label_distances / _SPATIAL_SCALE) ** 2))
    uncertainty = (candidates.uncertainty + _EXPLORATION_WEIGHT * remoteness).astype(np.float32)
    is_available = label_distances > _RADIUS + 1
    selected_indices: list[int] = []
    while is_available.any() and len(selected_indices) < count:
        check_cancelled()
        gains = influence @ uncertainty * candidates.purity
        best_index = int(np.argmax(np.where(is_available, gains, -1)))
        selected_indices.append(best_index)
        uncertainty *= 1 - influence[best_index].clip(0, 1)
        is_available &= compute_squared_distances(best_index) >= _DIAMETER**2
    return np.array(selected_indices, int)


def _apply_box_filter(values: np.ndarray) -> np.ndarray:
    """Sum each pixel's square neighbourhood over the last two axes, with zero padding."""
    height, width = values.shape[-2:]
    padded = np.pad(values, [(0, 0)] * (values.ndim - 2) + [(_RADIUS, _RADIUS)] * 2)
    column_sums = reduce(np.add, (padded[..., row : row + height, :] for row in range(_DIAMETER)))
    return reduce(np.add, (column_sums[..., col : col + width] for col in range(_DIAMETER)))
