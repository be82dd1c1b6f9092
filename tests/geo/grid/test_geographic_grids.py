"""Labels, masks and extents on grids that cross the antimeridian, or that have RPCs."""

import numpy as np
import pytest

from hsimamba_plugin.core.sources import MaskSource, RasterSource
from hsimamba_plugin.geo.grid.georeference import compute_extent_window
from hsimamba_plugin.geo.grid.grid import Extent, Grid
from hsimamba_plugin.geo.labels.locate import locate_labels
from hsimamba_plugin.geo.labels.study_area import open_mask
from support import factories

ANTIMERIDIAN_GRID = factories.make_grid(transform=(179.9, 0.01, 0, -16, 0, -0.01), epsg=4326)


def make_rectangle_wkt(west, east):
    return f"POLYGON (({west} -16, {east} -16, {east} -16.02, {west} -16.02, {west} -16))"


def format_rpc_coefficients(*leading_coefficients):
    padding = [0] * (20 - len(leading_coefficients))
    return " ".join(map(str, [*leading_coefficients, *padding]))


def read_mask(path, values, transform, grid):
    factories.write_raster(path, values, transform=transform, epsg=4326)
    return open_mask(MaskSource(RasterSource(str(path))), grid).read(grid.window)


@pytest.fixture
def rpc_grid():
    """A grid whose columns depend on the height, with a mean height of 1500 m."""
    rpc = {
        "LINE_OFF": 9.5,
        "SAMP_OFF": 9.5,
        "LINE_SCALE": 10,
        "SAMP_SCALE": 10,
        "HEIGHT_OFF": 1500,
        "HEIGHT_SCALE": 500,
        "LONG_OFF": 15,
        "LAT_OFF": 47,
        "LONG_SCALE": 0.01,
        "LAT_SCALE": 0.01,
        "SAMP_NUM_COEFF": format_rpc_coefficients(0, 1, 0, 0.2),
        "LINE_NUM_COEFF": format_rpc_coefficients(0, 0, -1),
        "SAMP_DEN_COEFF": format_rpc_coefficients(1),
        "LINE_DEN_COEFF": format_rpc_coefficients(1),
    }
    items = tuple((key, str(value)) for key, value in rpc.items())
    return Grid(20, 20, None, factories.get_crs_wkt(4326), rpc=items)


def test_locate_labels_unwraps_polygons_at_antimeridian():
    features = [
        (make_rectangle_wkt(179.98, -179.97), 0),
        (make_rectangle_wkt(-179.92, -179.9), 1),
        (make_rectangle_wkt(-1, 1), 2),
    ]
    pixels = locate_labels(factories.make_vector_labels(features, epsg=4326), [ANTIMERIDIAN_GRID])
    assert set(pixels.cols[pixels.class_indices == 0]) == {8, 9, 10, 11, 12}
    assert set(pixels.cols[pixels.class_indices == 1]) == {18, 19}
    assert len(pixels.classes) == 2


@pytest.mark.parametrize("pixel_size", [0.01, 0.02])
def test_mask_aligns_beyond_antimeridian(tmp_path, pixel_size):
    transform = (-179.96, pixel_size, 0, -16, 0, -pixel_size)
    keep_mask = read_mask(tmp_path / "m.tif", np.ones((2, 2), "u1"), transform, ANTIMERIDIAN_GRID)
    assert keep_mask.sum() == keep_mask[:4, 14:18].sum() == 4 * (pixel_size / 0.01) ** 2


def test_compute_extent_window_unwraps_extent_beyond_antimeridian():
    extent = Extent(-179.96, -16.1, -179.94, -16)
    assert compute_extent_window(ANTIMERIDIAN_GRID, extent).col == 14


def test_locate_labels_uses_mean_height_of_rpcs(rpc_grid):
    labels = factories.make_vector_labels([("POINT (15.0005 46.9995)", 1)], epsg=4326)
    pixels = locate_labels(labels, [rpc_grid])
    assert (pixels.rows[0], pixels.cols[0]) == (10, 10)


def test_mask_uses_mean_height_of_rpcs(tmp_path, rpc_grid):
    transform = (15, 0.002, 0, 47, 0, -0.002)
    keep_mask = read_mask(tmp_path / "m.tif", np.ones((1, 1), "u1"), transform, rpc_grid)
    assert np.argwhere(keep_mask).tolist() == [[10, 10], [10, 11], [11, 10], [11, 11]]
