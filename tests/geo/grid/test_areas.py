import numpy as np
import pytest

from hsimamba_plugin.geo.grid.areas import PixelAreas
from support.factories import make_grid

METRES_PER_DEGREE = 6378137 * np.pi / 180  # at the equator
METRES_PER_US_FOOT = 1200 / 3937


def compute_areas(**grid_options):
    grid = make_grid(**grid_options)
    return PixelAreas.from_grid(grid).compute_window_areas(grid.window)


def test_pixel_areas_are_nominal_on_rotated_utm_grid():
    assert (compute_areas(transform=(500000, 8, 6, 5800000, 6, -8)) == 100).all()


def test_pixel_areas_convert_feet_to_square_metres():
    actual = compute_areas(transform=(1e6, 10, 0, 2e5, 0, -10), epsg=2263)
    assert actual == pytest.approx(100 * METRES_PER_US_FOOT**2)


def test_pixel_areas_are_none_without_crs():
    assert PixelAreas.from_grid(make_grid(epsg=None)) is None


def test_pixel_areas_sum_to_earth_surface_on_global_grid():
    areas = compute_areas(height=180, width=360, transform=(-180, 1, 0, 90, 0, -1), epsg=4326)
    assert areas.sum() == pytest.approx(510_065_622e6, rel=2e-3)


@pytest.mark.parametrize(
    "epsg, x, y, pixel_size, expected_ratio",
    [
        (3857, 0, 8399738, 10, 0.2508),  # 60 degrees north
        (3857, 0, 8399738, 0.002, 0.2508),
        (3857, 180 * METRES_PER_DEGREE - 100, 8399738, 10, 0.2508),
        (4087, 0, 60 * METRES_PER_DEGREE, 10, 0.5),  # PROJ's releases differ by under 1 %
        (3413, -100, 100, 10, 1 / 0.969858**2),  # around the pole
    ],
)
def test_pixel_areas_correct_projection_distortion(epsg, x, y, pixel_size, expected_ratio):
    actual = compute_areas(transform=(x, pixel_size, 0, y, 0, -pixel_size), epsg=epsg)
    assert actual == pytest.approx(pixel_size**2 * expected_ratio, rel=5e-3)


def test_pixel_areas_follow_distortion_along_row():
    areas = compute_areas(width=2000, transform=(500000, 1000, 0, 0, 0, -1000))
    expected_ratio = 1 / np.cosh(2000 / 6357) ** 2
    assert areas[0, -1] / areas[0, 0] == pytest.approx(expected_ratio, rel=2e-3)


@pytest.mark.parametrize(
    "transform, epsg", [((500000, 10, 0, 5800000, 0, -10), 32633), ((0, 1, 0, 70, 0, -1), 4326)]
)
def test_compute_cumulative_areas_equals_sum_of_window_areas(transform, epsg):
    grid = make_grid(40, 50, transform, epsg)
    areas = PixelAreas.from_grid(grid)
    corners = np.array([[0, 0], [7, 0], [13, 29], [50, 40]])
    pixel_areas = areas.compute_window_areas(grid.window)
    expected = [pixel_areas[:row, :col].sum() for col, row in corners]
    assert areas.compute_cumulative_areas(corners) == pytest.approx(expected)
