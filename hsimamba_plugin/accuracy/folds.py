"""Spatial cross-validation folds whose distances from training resemble those of the map."""

import logging
from dataclasses import dataclass

import numpy as np

from .distances import PixelCoordinates, find_nearest_pixels

log = logging.getLogger(__name__)

_MAX_NEARBY_BLOCK_SIZE = 16  # pixels
_MIN_DISTANCE_RATIO = 0.7  # distance between folds, relative to that from the map to the labels
_MIN_GROUP_COUNT = 24
_SPLIT_GROUP_FRACTION = 0.25  # of all groups, of which a fold also holds out one half


@dataclass(frozen=True)
class Folds:
    """A cross-validation split of labelled pixels.

    Attributes:
        test_masks: For each fold, which pixels it excludes from training.
        group_ids: Spatial group of each pixel.
    """

    test_masks: list[np.ndarray]
    group_ids: np.ndarray


def assign_blocks(
    coordinates: PixelCoordinates, region_ids: np.ndarray, block_size: int, max_region_size: int = 0
) -> np.ndarray:
    """Assign pixels to square blocks, by the centre of their region.

    Args:
        coordinates: The pixels.
        region_ids: Connected region of each pixel.
        block_size: Side of a block, in pixels.
        max_region_size: A region that is wider than both this and `block_size` is first cut into
            squares of the larger of the two sizes.

    Returns:
        The block of each pixel, numbered consecutively from 0.
    """
    points = coordinates.points
    cut_size = max(block_size, max_region_size)
    region_ids = np.unique(region_ids, return_inverse=True)[1]
    low = np.full((region_ids.max() + 1, 2), np.inf)
    high = np.full((region_ids.max() + 1, 2), -np.inf)
    np.minimum.at(low, region_ids, points)
    np.maximum.at(high, region_ids, points)
    is_small_region = (high - low).max(axis=1) < cut_size
    region_centres = ((low + high) / 2)[region_ids]
    square_centres = (points // cut_size + 0.5) * cut_size
    centres = np.where(is_small_region[region_ids, None], region_centres, square_centres)
    block_keys = centres // block_size @ [2.0**32, 1]
    return np.unique(block_keys, return_inverse=True)[1]


def compute_median_label_distance(
    coordinates: PixelCoordinates, map_sample: PixelCoordinates
) -> float:
    """Return the median distance from unlabelled pixels of `map_sample` to `coordinates`."""
    distances, _ = find_nearest_pixels(map_sample, coordinates)
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def group_nearby_pixels(
    coordinates: PixelCoordinates, region_ids: np.ndarray, map_sample: PixelCoordinates
) -> np.ndarray:
    """Group labelled pixels that are closer together than a typical map pixel is to a label.

    Args:
        coordinates: The labelled pixels.
        region_ids: Connected region of each labelled pixel.
        map_sample: A random sample of the map.

    Returns:
        The group of each labelled pixel.
    """
    median_distance = compute_median_label_distance(coordinates, map_sample)
    block_size = int(min(2 * median_distance, _MAX_NEARBY_BLOCK_SIZE))
    return assign_blocks(coordinates, region_ids, block_size)


def make_folds(
    coordinates: PixelCoordinates,
    class_indices: np.ndarray,
    region_ids: np.ndarray,
    map_sample: PixelCoordinates,
    fold_count: int,
    seed: int,
) -> Folds:
    """Split labelled pixels into stratified spatial folds.

    Blocks grow until the folds are about as far apart as the map is from the labels. Each group is
    held out entirely in one fold. Half of it may be held out in another, because parts of a map
    are adjacent to labels. Every class remains in every training set, so a class with a single
    group is never held out.

    Args:
        coordinates: The labelled pixels.
        class_indices: Class of each labelled pixel.
        region_ids: Connected region of each labelled pixel.
        map_sample: A random sample of the map.
        fold_count: Maximum number of folds.
        seed: Seed of the random assignment.
    """
    rng = np.random.default_rng(seed)
    median_distance = compute_median_label_distance(coordinates, map_sample)
    max_block_size = int(2 * median_distance)
    block_size = 1
    group_ids = assign_blocks(coordinates, region_ids, block_size, max_block_size)
    fold_ids = _assign_folds(group_ids, class_indices, fold_count, rng)
    while (
        block_size < max_block_size
        and _compute_fold_distance(coordinates, fold_ids) < _MIN_DISTANCE_RATIO * median_distance
    ):
        block_size = min(2 * block_size, max_block_size)
        coarser_ids = assign_blocks(coordinates, region_ids, block_size, max_block_size)
        loses_class = (
            _has_several_groups(coarser_ids, class_indices).sum()
            < _has_several_groups(group_ids, class_indices).sum()
        )
        if coarser_ids.max() < _MIN_GROUP_COUNT or loses_class:
            break
        group_ids = coarser_ids
        fold_ids = _assign_folds(group_ids, class_indices, fold_count, rng)
    fold_count = int(fold_ids.max()) + 1
    log.debug("%d folds of %d groups; block size %d", fold_count, group_ids.max() + 1, block_size)

    in_half = _sample_group_halves(coordinates, group_ids, _SPLIT_GROUP_FRACTION * fold_count, rng)
    in_half &= _has_several_groups(group_ids, class_indices)[class_indices]
    test_masks = []
    for fold in range(fold_count):
        full_mask = _keep_classes_in_training(fold_ids == fold, class_indices)
        half_mask = in_half & (fold_ids == (fold + 1) % fold_count)
        test_mask = full_mask | _keep_classes_in_training(full_mask | half_mask, class_indices)
        if test_mask.any():
            test_masks.append(test_mask)
    return Folds(test_masks, group_ids)


def _assign_folds(
    group_ids: np.ndarray, class_indices: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each pixel's fold, balancing the classes greedily from the largest group down."""
    group_count = group_ids.max() + 1
    class_count = class_indices.max() + 1
    # The fraction of each class's pixels that lies in each group.
    group_fractions = np.zeros((group_count, class_count), np.float32)
    pixel_fractions = 1 / np.bincount(class_indices)[class_indices]
    np.add.at(group_fractions, (group_ids, class_indices), pixel_fractions)
    order = rng.permutation(group_count)
    order = order[np.argsort(-group_fractions[order].max(axis=1), kind="stable")]
    fold_fractions = np.zeros((min(fold_count, group_count), class_count))
    group_folds = np.zeros(group_count, int)
    for group in order:
        fractions = group_fractions[group]
        size_penalty = 1e-3 * fold_fractions.sum(axis=1) * fractions.sum()
        group_folds[group] = np.argmin(fold_fractions @ fractions + size_penalty)
        fold_fractions[group_folds[group]] += fractions
    return group_folds[group_ids]


def _sample_group_halves(
    coordinates: PixelCoordinates,
    group_ids: np.ndarray,
    probability: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample groups, and return the pixels on one side of a random line through their centroids."""
    group_count = group_ids.max() + 1
    is_sampled = rng.uniform(size=group_count) < probability
    directions = rng.normal(size=(group_count, 2))
    projections = (coordinates.points * directions[group_ids]).sum(axis=1)
    mean_projections = np.bincount(group_ids, projections) / np.bincount(group_ids)
    return is_sampled[group_ids] & (projections > mean_projections[group_ids] + 1e-3)


def _compute_fold_distance(coordinates: PixelCoordinates, fold_ids: np.ndarray) -> float:
    """Return the median distance from a pixel to the nearest pixel of another fold."""
    if not fold_ids.max():
        return np.inf
    distances = [
        find_nearest_pixels(coordinates[fold_ids == fold], coordinates[fold_ids != fold])[0]
        for fold in np.unique(fold_ids)
    ]
    return float(np.median(np.concatenate(distances)))


def _has_several_groups(group_ids: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return for each class whether it occurs in more than one group."""
    class_count = class_indices.max() + 1
    pair_keys = np.unique(group_ids * class_count + class_indices)
    return np.bincount(pair_keys % class_count) > 1


def _keep_classes_in_training(test_mask: np.ndarray, class_indices: np.ndarray) -> np.ndarray:
    """Return `test_mask` without the classes that it would remove from training entirely."""
    has_training_pixels = np.bincount(class_indices, ~test_mask) > 0
    return test_mask & has_training_pixels[class_indices]
