"""Detection of labels that cover the same ground: in two images, or for a model and its base."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from ...accuracy.distances import PixelCoordinates, find_nearest_pixels
from ...geo.grid.components import label_connected_components
from ...geo.grid.footprint import (
    Footprint,
    is_in_footprints,
    load_overlapping_footprints,
    reproject_pixels,
)
from ...geo.image.cube import Cube
from ...geo.labels.pixels import LabelledPixels
from ...modelcard import ModelCard

_MAX_FOOTPRINT_CHARACTERS = 3 * 2**20  # a model file's header is limited to 8 MiB


def get_label_coordinates(labels: LabelledPixels) -> PixelCoordinates:
    """Return the image index, row and column of each of `labels`."""
    return PixelCoordinates(labels.image_indices, labels.rows, labels.cols)


@dataclass(frozen=True)
class ImageAlignment:
    """Assigns a common pixel grid to images that overlap, directly or through other images.

    Attributes:
        cubes: The training images.
        reference_indices: For each image, the first image of its overlapping set.
    """

    cubes: Sequence[Cube]
    reference_indices: list[int]

    @classmethod
    def from_cubes(cls, cubes: Sequence[Cube], share_labels: bool) -> Self:
        """Find the overlapping sets of images.

        Args:
            cubes: The training images.
            share_labels: Whether one label source serves all images. Only then can images without
                a CRS overlap.
        """
        grids = [cube.grid for cube in cubes]
        overlapping_pairs = [
            (first_index, second_index)
            for (first_index, first), (second_index, second) in combinations(enumerate(grids), 2)
            if (share_labels or (first.crs and second.crs))
            and Footprint.from_grid(second).get_bounding_window(first).area
        ]
        sources, targets = np.array(overlapping_pairs, int).reshape(-1, 2).T
        return cls(cubes, label_connected_components(len(cubes), sources, targets).tolist())

    def align(self, coordinates: PixelCoordinates) -> PixelCoordinates:
        """Return `coordinates` in their reference images, so that distances are on the ground."""
        if self.reference_indices == list(range(len(self.cubes))):
            return coordinates
        centres = np.column_stack([coordinates.cols, coordinates.rows]) + 0.5
        for image_index, reference_index in enumerate(self.reference_indices):
            if reference_index != image_index:
                in_image = coordinates.image_indices == image_index
                centres[in_image] = reproject_pixels(
                    centres[in_image],
                    self.cubes[image_index].grid,
                    self.cubes[reference_index].grid,
                )
        cols, rows = np.floor(np.nan_to_num(centres)).astype(np.int64).T
        return PixelCoordinates(
            np.array(self.reference_indices)[coordinates.image_indices], rows, cols
        )

    def merge_regions(self, labels: LabelledPixels) -> np.ndarray:
        """Return the region ids of `labels`, with regions that coincide on the ground merged."""
        coordinates = self.align(get_label_coordinates(labels))
        region_ids = labels.region_ids
        region_pairs = [np.zeros((2, 0), int)]
        for image_index in np.unique(labels.image_indices)[1:]:
            if self.reference_indices[image_index] == image_index:
                continue
            in_image = labels.image_indices == image_index
            in_earlier_image = labels.image_indices < image_index
            distances, nearest_indices = find_nearest_pixels(
                coordinates[in_image], coordinates[in_earlier_image]
            )
            pairs = np.stack([region_ids[in_image], region_ids[in_earlier_image][nearest_indices]])
            region_pairs.append(pairs[:, distances < 1])
        sources, targets = np.concatenate(region_pairs, axis=1)
        merged_ids = label_connected_components(region_ids.max(initial=0) + 1, sources, targets)
        return merged_ids[region_ids]

    def is_in_footprints(
        self, footprints: Sequence[Footprint], labels: LabelledPixels
    ) -> np.ndarray:
        """Return which of `labels` lie in any of `footprints`, which has one entry per image."""
        is_covered = np.zeros(len(labels), bool)
        for image_index, cube in enumerate(self.cubes):
            in_image = labels.image_indices == image_index
            overlapping_footprints = [
                footprint
                for footprint, reference in zip(footprints, self.reference_indices, strict=True)
                if reference == self.reference_indices[image_index]
            ]
            is_covered[in_image] = is_in_footprints(
                overlapping_footprints, cube.grid, labels.rows[in_image], labels.cols[in_image]
            )
        return is_covered


def is_in_base_footprint(
    base_card: ModelCard | None, cubes: Sequence[Cube], labels: LabelledPixels
) -> np.ndarray:
    """Return which labelled pixels lie in a base model's training footprint.

    Args:
        base_card: The base model, or None when training from scratch.
        cubes: The images that `labels` refers to.
        labels: The pixels to test. A feature that lies mostly in the footprint counts entirely.
    """
    is_covered = np.zeros(len(labels), bool)
    if base_card is None or not len(labels):
        return is_covered
    for image_index, cube in enumerate(cubes):
        in_image = labels.image_indices == image_index
        footprints = load_overlapping_footprints(
            base_card.training_footprints, cube.grid, cube.name
        )
        is_covered[in_image] = is_in_footprints(
            footprints, cube.grid, labels.rows[in_image], labels.cols[in_image]
        )
    return labels.extend_mask_to_features(is_covered)


def serialize_footprints(
    labels: LabelledPixels, cubes: Sequence[Cube], base_card: ModelCard | None
) -> list[dict[str, Any]]:
    """Return the training footprints for a model card, without duplicates.

    Args:
        labels: The new model's labels.
        cubes: Its training images.
        base_card: Its base model, whose footprints are appended up to the size limit.
    """
    footprints = [
        replace(footprint, image_name=cube.name).to_dict()
        for footprint, cube in zip(labels.footprints, cubes, strict=True)
    ]
    if base_card:
        footprints += base_card.training_footprints
    unique_texts = dict.fromkeys(map(json.dumps, footprints))
    cumulative_lengths = np.cumsum([len(text) for text in unique_texts])
    return [
        json.loads(text)
        for text, length in zip(unique_texts, cumulative_lengths, strict=True)
        if length <= _MAX_FOOTPRINT_CHARACTERS
    ]
