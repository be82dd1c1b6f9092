"""Drawing a stratified sample of bounded size from a stream of labelled pixels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.feedback import Message
from ...core.window import get_bounding_window
from ...modelcard import ClassInfo
from ..grid.footprint import Footprint, compute_run_bounds
from ..grid.grid import Grid
from ..grid.hashing import hash_coordinates
from ..grid.reservoir import StratifiedReservoir
from ..image.mask import Mask
from .pixels import LabelledPixels

log = logging.getLogger(__name__)

_UNLIMITED = 2**40
_MAX_RUN_BOUNDS = 400_000  # above this, the footprints contain only the sampled pixels
_RESERVOIR_FIELD_COUNT = 6  # class code, image index, row, column, region id and feature id


@dataclass(frozen=True)
class SamplingConfig:
    """How many labelled pixels to keep, and how to choose them.

    Attributes:
        max_per_class: The maximum number of pixels in one class.
        max_total: If the sample would be larger, each class keeps at most an equal part of this.
        seed: The seed of the random selection.
        cluster_size: The side of the squares in which pixels are selected together, so that few
            windows must be read. Use 1 for independent pixels, as accuracy assessment requires.
    """

    max_per_class: int = _UNLIMITED
    max_total: int = _UNLIMITED
    seed: int = 0
    cluster_size: int = 8


class LabelSampler:
    """Collects labelled pixels, and builds a weighted sample that is independent of their order.

    Args:
        config: The sample's size and seed.
        grids: The grid of each image.
        masks: Each image's mask, or empty if there are none. They restrict only the footprints.
        first_image_index: The image index that the result gives to `grids[0]`.

    Attributes:
        pixel_counts: The number of pixels added so far, by class code.
    """

    def __init__(
        self,
        config: SamplingConfig,
        grids: Sequence[Grid],
        masks: Sequence[Mask | None],
        first_image_index: int,
    ) -> None:
        self._config = config
        self._grids = grids
        self._masks = masks
        self._first_image_index = first_image_index
        self._run_bounds: list[list[np.ndarray]] = [[] for _ in grids]
        self._run_bound_count = 0
        self._reservoir = StratifiedReservoir(_RESERVOIR_FIELD_COUNT, config.max_per_class)
        self.pixel_counts: Counter[int] = Counter()

    def add_pixels(
        self,
        grid_index: int,
        rows: np.ndarray,
        cols: np.ndarray,
        codes: np.ndarray,
        region_ids: np.ndarray,
        feature_ids: np.ndarray,
    ) -> None:
        """Add pixels of one image. All arrays have the shape (pixel,).

        Args:
            grid_index: The image's index in `grids`.
            rows: Row indices.
            cols: Column indices.
            codes: Class codes.
            region_ids: Geometry parts or provisional connected components.
            feature_ids: Feature ids, or -1 for a label raster.
        """
        distinct_codes, counts = np.unique(codes, return_counts=True)
        self.pixel_counts.update(dict(zip(distinct_codes.tolist(), counts.tolist(), strict=True)))
        if len(rows) and self._run_bound_count <= _MAX_RUN_BOUNDS:
            self._extend_footprint(grid_index, rows, cols)

        image_indices = np.full(len(rows), self._first_image_index + grid_index)
        cluster_size = self._config.cluster_size
        sort_keys = hash_coordinates(
            self._config.seed, image_indices, rows // cluster_size, cols // cluster_size
        )
        records = np.stack([codes, image_indices, rows, cols, region_ids, feature_ids])
        self._reservoir.add_pixels(records.astype(np.int64), sort_keys.astype(float))

    def build_sample(
        self, classes: list[ClassInfo], final_region_ids: np.ndarray | None = None
    ) -> LabelledPixels:
        """Return the sample.

        Args:
            classes: The classes of all added pixels, sorted by code.
            final_region_ids: The final id of each provisional region id, if they were provisional.
        """
        class_sizes = np.array([self.pixel_counts[info.code] for info in classes])
        quota = self._config.max_per_class
        if class_sizes.clip(max=quota).sum() > self._config.max_total:
            quota = min(quota, self._config.max_total // int(np.count_nonzero(class_sizes)))
        self._reservoir.quota = quota
        records = self._reservoir.get_sample()
        order = np.lexsort(records[3:0:-1])  # by image, row and column
        codes, image_indices, rows, cols, region_ids, feature_ids = records[:, order]
        log.debug("Sampled %d of %d labelled pixels", len(codes), class_sizes.sum())

        class_indices = np.searchsorted([info.code for info in classes], codes)
        sample_sizes = np.bincount(class_indices, minlength=len(classes))
        if final_region_ids is not None:
            region_ids = final_region_ids[region_ids]
        messages = [
            Message.info(
                f"The class {info.name} has {size:,} pixels; a sample of {quota:,} is used."
            )
            for info, size in zip(classes, class_sizes, strict=True)
            if size > quota
        ]
        return LabelledPixels(
            classes=classes,
            image_indices=image_indices,
            rows=rows,
            cols=cols,
            class_indices=class_indices,
            region_ids=_renumber_by_first_occurrence(region_ids),
            feature_ids=feature_ids,
            weights=class_sizes[class_indices] / sample_sizes[class_indices],
            messages=messages,
            footprints=self._build_footprints(image_indices, rows, cols),
        )

    def _extend_footprint(self, grid_index: int, rows: np.ndarray, cols: np.ndarray) -> None:
        mask = self._masks[grid_index] if self._masks else None
        if mask:
            window = get_bounding_window(rows, cols)
            keep_mask = mask.read(window)[rows - window.row, cols - window.col]
            rows = rows[keep_mask]
            cols = cols[keep_mask]
        run_bounds = compute_run_bounds(rows, cols)
        self._run_bounds[grid_index].append(run_bounds)
        self._run_bound_count += len(run_bounds)

    def _build_footprints(
        self, image_indices: np.ndarray, rows: np.ndarray, cols: np.ndarray
    ) -> list[Footprint]:
        """Return each image's footprint, or that of the given sample if it grew too large."""
        footprints = []
        for grid_index, grid in enumerate(self._grids):
            run_bounds = self._run_bounds[grid_index]
            if self._run_bound_count > _MAX_RUN_BOUNDS:
                in_image = image_indices == self._first_image_index + grid_index
                run_bounds = [compute_run_bounds(rows[in_image], cols[in_image])]
            footprints.append(Footprint.from_run_bounds(grid, run_bounds))
        return footprints


def _renumber_by_first_occurrence(ids: np.ndarray) -> np.ndarray:
    _, first_positions, inverse = np.unique(ids, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_positions))[inverse]
