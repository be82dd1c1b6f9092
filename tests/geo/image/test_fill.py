import numpy as np
import pytest

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube
from support import factories

VALUES = factories.make_scene(90, 150)[0].astype(float)
BAND_GAINS = np.linspace(0.97, 1.03, len(VALUES))[:, None]
ROWS, COLS = np.indices(VALUES.shape[1:])
OUTSIDE_SWATH = np.abs(ROWS - 0.3 * COLS - 22) > 30
CORNER = ROWS + COLS < 30
INTERIOR = (np.abs(ROWS - 45) < 9) & (np.abs(COLS - 70) < 20)
SCATTERED = (ROWS == 3) & (COLS % 31 == 0)


def make_cube(directory, region, region_values, dtype, scale=1):
    """Return the scene times `scale`, with `region_values` where the mask `region` is true."""
    values = VALUES * scale
    values[:, region] = region_values
    return Cube(RasterSource(factories.write_raster(directory / "a.tif", values.astype(dtype))))


def read_valid_mask(cube):
    """Read in several windows, which must all agree on the fill."""
    valid_mask = np.zeros(ROWS.shape, bool)
    for window in cube.grid.window.split(32, 48):
        _, valid_mask[window.to_slices(cube.grid.window)] = cube.read(window, range(len(VALUES)))
    return valid_mask


@pytest.mark.parametrize(
    "region, fill_values, dtype, scale",
    [
        (OUTSIDE_SWATH, 15000, "u2", 1),
        (OUTSIDE_SWATH, 1, "u2", 1),
        (OUTSIDE_SWATH, 9999 * BAND_GAINS, "i2", 1),
        (OUTSIDE_SWATH, 255, "u1", 0.04),
        (CORNER, 9999, "u2", 1),
        (CORNER, -50, "i2", 1),
        (CORNER, 65535e-4 * BAND_GAINS, "f4", 1e-4),
        (INTERIOR, -32768, "i2", 1),
        (INTERIOR, 65535, "u2", 1),
        (INTERIOR, 32767, "f4", 1),
        (INTERIOR, -(2**31), "i4", 1),
        (INTERIOR, -0.9999 * BAND_GAINS, "f4", 1e-4),
        (SCATTERED, 1e20, "f4", 1),
    ],
)
def test_undeclared_fill_is_masked_and_excluded_from_statistics(
    tmp_path, region, fill_values, dtype, scale
):
    cube = make_cube(tmp_path, region, fill_values, dtype, scale)
    np.testing.assert_array_equal(read_valid_mask(cube), ~region)
    max_std = np.max(compute_band_statistics([cube]).bands.std) / scale
    assert max_std == pytest.approx(VALUES.std(axis=(1, 2)).max(), rel=0.1)


@pytest.mark.parametrize("region", [OUTSIDE_SWATH, CORNER, INTERIOR])
def test_detect_fill_keeps_dark_water(tmp_path, region):
    water = np.random.default_rng(0).normal(-2, 6, (len(VALUES), region.sum())).round()
    cube = make_cube(tmp_path, region, water, "i2")
    assert read_valid_mask(cube).all()
    assert compute_band_statistics([cube]).used


@pytest.mark.parametrize("region", [CORNER, INTERIOR])
def test_detect_fill_keeps_saturated_surface(tmp_path, region):
    cube = make_cube(tmp_path, region, 10000, "u2")
    assert read_valid_mask(cube).all()
    assert compute_band_statistics([cube]).used


def test_detect_fill_keeps_entirely_negative_image(tmp_path):
    cube = make_cube(tmp_path, CORNER, -VALUES[:, CORNER] / 100, "f4", scale=-0.005)
    assert read_valid_mask(cube).all()
    assert compute_band_statistics([cube]).used
