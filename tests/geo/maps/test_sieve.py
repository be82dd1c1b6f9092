"""The tiled sieve, with SciPy's connected components and GDAL's sieve as the oracles."""

import numpy as np
import pytest
from osgeo import gdal, gdal_array
from scipy import ndimage

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.maps.sieve import NODATA_CLASS_INDEX, sieve_tiles


@pytest.fixture
def run_sieve(tmp_path):
    """A function that sieves an array of class indices, by default as one tile."""

    def sieve_array(classes, min_area, tile_shape=None, is_protected=None, pixel_areas=None):
        classes = np.asarray(classes, np.uint8)
        inputs = (
            classes,
            np.ones(classes.shape) if pixel_areas is None else np.asarray(pixel_areas),
            np.zeros(classes.shape, bool) if is_protected is None else np.asarray(is_protected),
        )
        full_window = Window(0, 0, *classes.shape)
        tiles = full_window.split(*(tile_shape or classes.shape))

        def read_window(window):
            return [array[window.to_slices(full_window)].copy() for array in inputs]

        result = np.zeros_like(classes)
        sieved_tiles = sieve_tiles(tiles, read_window, min_area, tmp_path, SILENT)
        for tile, tile_classes in zip(tiles, sieved_tiles, strict=True):
            result[tile.to_slices(full_window)] = tile_classes
        return result

    return sieve_array


def iterate_component_masks(classes):
    for class_index in np.setdiff1d(classes, NODATA_CLASS_INDEX):
        components, component_count = ndimage.label(classes == class_index)
        for component in range(1, component_count + 1):
            yield components == component


@translate_gdal_errors("test")
def sieve_with_gdal(classes, min_area):
    dataset = gdal_array.OpenArray(classes.copy())
    band = dataset.GetRasterBand(1)
    gdal.SieveFilter(band, None, band, min_area, 4)
    return band.ReadAsArray()


@pytest.mark.parametrize("seed", range(12))
def test_sieve_removes_small_components_regardless_of_tiling(run_sieve, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 45, 2)
    min_area = int(rng.integers(2, 60))
    scores = ndimage.gaussian_filter(rng.normal(size=(4, *shape)), (0, seed % 3, seed % 3))
    is_nodata = rng.random(shape) < 0.15 * (seed % 2)
    classes = np.where(is_nodata, NODATA_CLASS_INDEX, scores.argmax(axis=0))
    is_protected = rng.random(shape) < 0.01
    tile_shape = rng.integers(3, 14, 2).tolist()

    result = run_sieve(classes, min_area, is_protected=is_protected)
    np.testing.assert_array_equal(run_sieve(classes, min_area, tile_shape, is_protected), result)
    np.testing.assert_array_equal(result == NODATA_CLASS_INDEX, is_nodata)
    for mask in iterate_component_masks(classes):
        assert len(set(result[mask])) == 1
        if mask.sum() >= min_area or is_protected[mask].any():
            np.testing.assert_array_equal(result[mask], classes[mask])
    for mask in iterate_component_masks(result):
        is_isolated = is_nodata[ndimage.binary_dilation(mask) & ~mask].all()
        assert mask.sum() >= min_area or is_protected[mask].any() or is_isolated


@pytest.mark.parametrize("seed", range(4))
def test_sieve_matches_gdal_when_small_components_do_not_touch(run_sieve, seed):
    """GDAL breaks ties and resolves chains differently, so the map contains neither."""
    rng = np.random.default_rng(seed)
    classes = np.tile(np.repeat([0, 1, 2], [21, 9, 15]), (40, 1)).astype(np.uint8)
    for row in range(0, 40, 5):
        for col in range(0, 45, 5):  # the cell at column 20 straddles two stripes
            height, width = rng.integers(1, 4, 2)
            classes[row + 1 : row + 1 + height, col : col + width] = rng.integers(3, 6)
    expected = sieve_with_gdal(classes, 5)
    assert (expected != classes).any()
    np.testing.assert_array_equal(run_sieve(classes, 5, (16, 12)), expected)


def test_sieve_merges_component_into_largest_neighbour(run_sieve):
    actual = run_sieve([[3, 3, 3, 1, 0, 0, 0, 0]], 2, (1, 2))
    assert actual.tolist() == [[3, 3, 3, 0, 0, 0, 0, 0]]


def test_sieve_compares_areas_not_pixel_counts(run_sieve):
    actual = run_sieve([[3, 1, 0, 0, 0]], 2, (1, 2), pixel_areas=[[9, 1, 1, 1, 1]])
    assert actual.tolist() == [[3, 3, 0, 0, 0]]


def test_sieve_merges_into_small_protected_component_as_last_choice(run_sieve):
    is_protected = [[False, False, True, False, False]]
    assert run_sieve([[0, 0, 1, 2, 2]], 9, is_protected=is_protected).tolist() == [[1] * 5]


def test_sieve_turns_checkerboard_into_one_component(run_sieve):
    classes = np.indices((60, 60)).sum(axis=0) % 2
    assert np.ptp(run_sieve(classes, 5, (16, 16))) == 0
