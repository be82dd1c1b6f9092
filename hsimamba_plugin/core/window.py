"""Rectangular raster windows, in pixel coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Window:
    """A rectangle of pixels.

    Attributes:
        row: Index of the first row, from 0.
        col: Index of the first column, from 0.
        height: Number of rows.
        width: Number of columns.
    """

    row: int
    col: int
    height: int
    width: int

    @property
    def bottom(self) -> int:
        """Index of the row after the last."""
        return self.row + self.height

    @property
    def right(self) -> int:
        """Index of the column after the last."""
        return self.col + self.width

    @property
    def area(self) -> int:
        """Number of pixels."""
        return self.height * self.width

    @classmethod
    def from_union(cls, windows: Sequence[Self]) -> Self:
        """Return the smallest window that contains all of `windows`, which must not be empty."""
        row = min(window.row for window in windows)
        col = min(window.col for window in windows)
        bottom = max(window.bottom for window in windows)
        right = max(window.right for window in windows)
        return cls(row, col, bottom - row, right - col)

    def pad(self, margin: int) -> Self:
        """Return this window extended by `margin` pixels on every side."""
        return type(self)(
            self.row - margin, self.col - margin, self.height + 2 * margin, self.width + 2 * margin
        )

    def intersect(self, other: Self) -> Self:
        """Return the overlap with `other`, whose area is 0 if the windows are disjoint."""
        row = max(self.row, other.row)
        col = max(self.col, other.col)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        return type(self)(row, col, max(bottom - row, 0), max(right - col, 0))

    def to_slices(self, outer: Self) -> tuple[slice, slice]:
        """Return the row and column slices of this window in an array that covers `outer`."""
        row = self.row - outer.row
        col = self.col - outer.col
        return slice(row, row + self.height), slice(col, col + self.width)

    def split(self, height: int, width: int) -> list[Self]:
        """Split this window into windows of at most `height` x `width` pixels, in row-major order.

        Boundaries fall on multiples of that size, so they align with a file's blocks.
        """
        return [
            type(self)(row, col, height, width).intersect(self)
            for row in range(self.row - self.row % height, self.bottom, height)
            for col in range(self.col - self.col % width, self.right, width)
        ]


def get_bounding_window(rows: "np.ndarray", cols: "np.ndarray") -> Window:
    """Return the smallest window that contains the row indices `rows` and column indices `cols`."""
    row = int(rows.min())
    col = int(cols.min())
    return Window(row, col, int(rows.max()) - row + 1, int(cols.max()) - col + 1)


def get_mask_window(mask: "np.ndarray", window: Window) -> Window:
    """Return the smallest window that contains the true pixels of a mask.

    Args:
        mask: Boolean array with at least one true pixel, shape (height, width).
        window: The position of `mask` in the image. The result is in image coordinates too.
    """
    rows = mask.any(axis=1).nonzero()[0]
    cols = mask.any(axis=0).nonzero()[0]
    return get_bounding_window(window.row + rows, window.col + cols)
