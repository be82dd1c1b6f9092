import pytest

from hsimamba_plugin.geo.grid.mosaics import find_mosaics
from support import factories


def make_grid(row, col, pixel_size=10.0, epsg=factories.EPSG):
    """Return a 20 x 20 grid whose origin is at `row` and `col` of a 10 m lattice."""
    transform = (500003 + col * 10, pixel_size, 0, 5800000 - row * 10, 0, -pixel_size)
    return factories.make_grid(20, 20, transform, epsg)


@pytest.mark.parametrize(
    ("origins", "expected"),
    [
        pytest.param([(0, 0), (0, 40), (0, 20), (20, 40)], [[0, 1, 2, 3]], id="adjacent"),
        pytest.param([(0, 0), (0, 17)], [[0, 1]], id="overlapping"),
        pytest.param([(0, 0), (0, 21)], [], id="gap"),
        pytest.param([(0, 0), (0, 0)], [], id="repeat"),
        pytest.param([(0, 0), (0, 20), (0, 0), (0, 20)], [[0, 1], [2, 3]], id="two dates"),
        pytest.param([(0, 0), (0, 19.5)], [], id="misaligned"),
    ],
)
def test_find_mosaics_groups_adjacent_aligned_grids(origins, expected):
    grids = [make_grid(row, col) for row, col in origins]
    assert [sorted(group) for group in find_mosaics(grids)] == expected


@pytest.mark.parametrize("options", [{"pixel_size": 20.0}, {"epsg": 32632}])
def test_find_mosaics_separates_other_pixel_size_or_crs(options):
    assert find_mosaics([make_grid(0, 0), make_grid(0, 20, **options)]) == []


def test_find_mosaics_ignores_grids_without_geotransform():
    assert find_mosaics([factories.make_grid(transform=None)] * 2) == []
