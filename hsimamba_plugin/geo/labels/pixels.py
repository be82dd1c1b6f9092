"""The labelled pixels of one or more images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...legend.classes import has_class_names
from ...modelcard import ClassInfo
from ..grid.footprint import Footprint
from ..grid.grid import Grid

# The attributes of `LabelledPixels` that have one element for each pixel.
PIXEL_ATTRIBUTES = (
    "image_indices",
    "rows",
    "cols",
    "class_indices",
    "region_ids",
    "feature_ids",
    "weights",
)
_MAX_LISTED_IDS = 10


@dataclass(frozen=True)
class LostClass:
    """A class that has labels but no usable pixel.

    Attributes:
        name: The name of the class.
        reason: Where its labels lie, such as "on nodata".
    """

    name: str
    reason: str

    def __str__(self) -> str:
        return f"The class {self.name} is lost: its labels lie {self.reason}."


@dataclass(frozen=True, eq=False)
class LabelledPixels:
    """Labelled pixels as parallel arrays of shape (pixel,), sorted by image, row and column.

    Attributes:
        classes: The classes, sorted by code.
        image_indices: Each pixel's image.
        rows: Each pixel's row in its image.
        cols: Each pixel's column in its image.
        class_indices: Each pixel's index in `classes`.
        region_ids: Each pixel's geometry part, or its connected component in a label raster.
            Regions are numbered from 0 in the order of their first pixels.
        feature_ids: The id of each pixel's feature, or -1 for a label raster.
        weights: The number of labelled pixels that each sampled pixel represents.
        messages: Log messages about labels that were skipped, merged or repaired.
        source_name: The name of the label file, for messages.
        code_to_label: The original text value of each class whose code was auto-assigned.
        lost_classes: The classes that were removed because they have no pixel.
        footprints: For each image, all labelled pixels before sampling.
    """

    classes: list[ClassInfo]
    image_indices: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    class_indices: np.ndarray
    region_ids: np.ndarray
    feature_ids: np.ndarray
    weights: np.ndarray
    messages: list[Message] = field(default_factory=list)
    source_name: str = "the labels"
    code_to_label: dict[int, str] = field(default_factory=dict)
    lost_classes: list[LostClass] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)

    @classmethod
    def create_empty(cls, grids: Sequence[Grid]) -> Self:
        """Return an instance without pixels or classes, for images with the given `grids`."""
        arrays: dict[str, Any] = dict.fromkeys(PIXEL_ATTRIBUTES, np.zeros(0, int))
        footprints = [Footprint.from_run_bounds(grid, []) for grid in grids]
        return cls([], **arrays, source_name="", footprints=footprints)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_class_names(self) -> bool:
        """Whether any class has a name other than its code."""
        return has_class_names(self.classes)

    def select_pixels(self, selection: np.ndarray) -> Self:
        """Return the pixels at `selection`, a mask or an index array, with the same classes."""
        return replace(self, **{name: getattr(self, name)[selection] for name in PIXEL_ATTRIBUTES})

    def drop_pixels(self, drop_mask: np.ndarray, reason: str) -> Self:
        """Remove pixels and any classes that become empty, and add messages about both.

        Args:
            drop_mask: The pixels to remove, shape (pixel,).
            reason: Where those pixels lie, such as "on nodata".

        Raises:
            UserError: If no pixel would remain.
        """
        if not drop_mask.any():
            return self
        if drop_mask.all():
            raise UserError(
                f"All labelled pixels of {self.source_name} lie {reason}. Add labels elsewhere."
            )
        remaining = self.select_pixels(~drop_mask)
        pixel_text = format_count(round(self.weights[drop_mask].sum()), "labelled pixel")
        messages = [*self.messages, Message.info(f"{pixel_text} {reason}: left out.")]
        dropped_ids = np.setdiff1d(self.feature_ids[drop_mask], remaining.feature_ids).tolist()
        if dropped_ids:
            feature_text = format_feature_ids(dropped_ids)
            messages.append(Message.info(f"{feature_text} wholly {reason}: left out."))

        footprints = []
        for image_index, footprint in enumerate(self.footprints):
            in_image = drop_mask & (self.image_indices == image_index)
            footprints.append(footprint.remove_pixels(self.rows[in_image], self.cols[in_image]))
        remaining = replace(remaining, messages=messages, footprints=footprints)
        return remaining.drop_empty_classes([reason] * len(self.classes))

    def extend_mask_to_features(self, mask: np.ndarray) -> np.ndarray:
        """Return the pixel `mask`, extended to every feature of which it covers more than half."""
        _, feature_indices = np.unique(self.feature_ids, return_inverse=True)
        masked_fractions = np.bincount(feature_indices, mask) / np.bincount(feature_indices)
        return mask | ((masked_fractions > 0.5)[feature_indices] & (self.feature_ids >= 0))

    def drop_empty_classes(self, reasons: Sequence[str]) -> Self:
        """Remove the classes that have no pixel, and add a warning about each.

        Args:
            reasons: For each class, where its labels lie if it is empty, such as "on nodata".
        """
        has_pixels = np.bincount(self.class_indices, minlength=len(self.classes)) > 0
        lost_classes = [
            LostClass(self.classes[index].name, reasons[index])
            for index in np.flatnonzero(~has_pixels).tolist()
        ]
        return replace(
            self,
            classes=[self.classes[index] for index in np.flatnonzero(has_pixels)],
            class_indices=(np.cumsum(has_pixels) - 1)[self.class_indices],
            messages=self.messages
            + [Message.warning(str(lost_class)) for lost_class in lost_classes],
            lost_classes=self.lost_classes + lost_classes,
        )

    def check_remaining_classes(self) -> None:
        """Check that lost classes have not turned the task into a single-class one.

        Raises:
            UserError: If all classes but one were lost.
        """
        if len(self.classes) == 1 and self.lost_classes:
            explanations = " ".join(map(str, self.lost_classes))
            raise UserError(
                f"Only one class, {self.classes[0].name}, is left in {self.source_name}. "
                f"{explanations} Label those classes elsewhere, or delete them."
            )


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the singular or plural, such as "1,200 pixels"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_feature_ids(feature_ids: Iterable[int]) -> str:
    """Return a summary of the distinct `feature_ids`, such as "2 features (id 3, 8)"."""
    distinct_ids = sorted(set(feature_ids))
    listing = ", ".join(map(str, distinct_ids[:_MAX_LISTED_IDS]))
    if len(distinct_ids) > _MAX_LISTED_IDS:
        listing += ", ..."
    return f"{format_count(len(distinct_ids), 'feature')} (id {listing})"
