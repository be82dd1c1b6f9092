import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.grid.georeference import (
    compute_extent_window,
    crop_grid,
    get_pixel_centres,
    to_map_coordinates,
    to_pixel_coordinates,
)
from hsimamba_plugin.geo.grid.grid import Extent
from support.factories import get_crs_wkt, make_grid

ROTATED_GRID = make_grid(transform=(500000.0, 8.0, 6.0, 5800000.0, 6.0, -8.0))


def test_compute_extent_window_includes_partly_covered_pixels():
    extent = Extent(500020, 5799935, 500051, 5799990)
    assert compute_extent_window(make_grid(), extent) == Window(1, 2, 6, 4)


def test_compute_extent_window_clips_global_extent():
    extent = Extent(-180, -90, 180, 90, get_crs_wkt(4326))
    assert compute_extent_window(make_grid(), extent) == make_grid().window


def test_compute_extent_window_reprojects_extent():
    extent = Extent(500020, 15799935, 500050, 15799990, get_crs_wkt(32733))
    assert compute_extent_window(make_grid(), extent) == Window(1, 2, 6, 3)


@pytest.mark.parametrize("epsg", [None, 4326])
def test_compute_extent_window_rejects_disjoint_extent(epsg):
    with pytest.raises(UserError, match="outside the image") as exc_info:
        compute_extent_window(make_grid(), Extent(0, 0, 1, 1, get_crs_wkt(epsg)))
    assert exc_info.value.options == {"extent": [0, 0, 1, 1]}


def test_crop_grid_preserves_map_coordinates_of_rotated_grid():
    x, y = get_pixel_centres(crop_grid(ROTATED_GRID, Window(2, 3, 4, 4)), [0], [0])
    assert x[0] == 500000 + 3.5 * 8 + 2.5 * 6
    assert y[0] == 5800000 + 3.5 * 6 - 2.5 * 8


def test_to_pixel_coordinates_inverts_to_map_coordinates():
    expected = np.random.default_rng(0).uniform(0, 20, (10, 2))
    actual = to_pixel_coordinates(ROTATED_GRID, to_map_coordinates(ROTATED_GRID, expected))
    np.testing.assert_allclose(actual, expected, atol=1e-8)
