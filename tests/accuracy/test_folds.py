import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from hsimamba_plugin.accuracy.distances import PixelCoordinates, find_nearest_pixels
from hsimamba_plugin.accuracy.folds import assign_blocks, make_folds


def to_coordinates(points):
    return PixelCoordinates(np.zeros(len(points), int), *np.transpose(points))


def make_squares(count, rng, size=4):
    """Return the coordinates and region ids of square polygons at random grid positions."""
    corners = rng.permutation(np.argwhere(np.ones((9, 9))))[:count] * 11
    points = (corners[:, None] + np.argwhere(np.ones((size, size)))).reshape(-1, 2)
    return to_coordinates(points), np.repeat(np.arange(count), size**2)


MAP_SAMPLE = to_coordinates(np.argwhere(np.ones((100, 100)))[::7])


def test_assign_blocks_keeps_small_region_across_block_boundary():
    coordinates = to_coordinates([(0, 7), (0, 8), (0, 9), (0, 30)])
    assert assign_blocks(coordinates, np.array([5, 5, 5, 9]), 8).tolist() == [0, 0, 0, 1]


def test_assign_blocks_splits_region_wider_than_block():
    coordinates = to_coordinates([(0, col) for col in range(20)])
    block_ids = assign_blocks(coordinates, np.zeros(20, int), 8)
    np.testing.assert_array_equal(block_ids, np.arange(20) // 8)


@given(
    polygon_count=st.integers(2, 30),
    class_count=st.integers(2, 5),
    fold_count=st.integers(2, 10),
    seed=st.integers(0, 99),
)
def test_make_folds_trains_on_every_class_and_tests_classes_with_two_polygons(
    polygon_count, class_count, fold_count, seed
):
    coordinates, region_ids = make_squares(polygon_count, np.random.default_rng(seed))
    polygon_classes = np.arange(polygon_count) % class_count
    class_indices = polygon_classes[region_ids]
    folds = make_folds(coordinates, class_indices, region_ids, MAP_SAMPLE, fold_count, seed)
    assert len(folds.test_masks) <= fold_count
    assert all(set(class_indices[~mask]) == set(class_indices) for mask in folds.test_masks)
    is_tested = np.any([np.zeros(len(class_indices), bool), *folds.test_masks], axis=0)
    has_several_polygons = np.bincount(polygon_classes) > 1
    np.testing.assert_array_equal(is_tested, has_several_polygons[class_indices])


def test_make_folds_balances_classes_like_sklearn_stratified_group_k_fold():
    coordinates, region_ids = make_squares(48, np.random.default_rng(0))
    polygon_classes = np.repeat([0, 1, 2], [24, 16, 8])
    class_indices = polygon_classes[region_ids]
    folds = make_folds(coordinates, class_indices, region_ids, MAP_SAMPLE, 4, seed=0)
    # A fold also holds out halves of some other groups, which scikit-learn does not.
    group_sizes = np.bincount(folds.group_ids)
    full_group_masks = [
        (np.bincount(folds.group_ids, mask) == group_sizes)[folds.group_ids]
        for mask in folds.test_masks
    ]
    splits = StratifiedGroupKFold(4).split(class_indices, class_indices, folds.group_ids)
    expected = [np.bincount(class_indices[test_indices]) for _, test_indices in splits]
    actual = [np.bincount(class_indices[mask]) for mask in full_group_masks]
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.sum(full_group_masks, axis=0), 1)


def test_make_folds_matches_map_distances_for_clustered_points():
    rng = np.random.default_rng(0)
    # A random split of these tight clusters would test at distances of 1 or 2 pixels.
    clustered_points = rng.integers(100, size=(40, 1, 2)) + rng.integers(4, size=(40, 8, 2))
    coordinates = to_coordinates(np.unique(clustered_points.reshape(-1, 2), axis=0))
    class_indices = rng.integers(3, size=len(coordinates))
    folds = make_folds(coordinates, class_indices, np.arange(len(coordinates)), MAP_SAMPLE, 4, 0)
    test_distances = np.concatenate(
        [find_nearest_pixels(coordinates[mask], coordinates[~mask])[0] for mask in folds.test_masks]
    )
    map_distances, _ = find_nearest_pixels(MAP_SAMPLE, coordinates)
    # Weighting corrects the rest, provided that both sides of the map's median have test pixels.
    assert 0.3 < np.mean(test_distances > np.median(map_distances)) < 0.7
