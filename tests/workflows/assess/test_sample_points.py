"""Drawing a stratified random sample of a class map."""

from collections import Counter

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.workflows.assess.sample_points import sample_points
from support.factories import TRANSFORM, write_raster

NODATA = 99
MAP_CODES = np.full((1200, 10), 7, np.int16)  # tall enough to be read in three strips
MAP_CODES[:, 6:9] = -2
MAP_CODES[:, 9] = NODATA
MAP_CODES[700, :3] = 300


@pytest.fixture(scope="module")
def classmap(tmp_path_factory):
    path = tmp_path_factory.mktemp("map") / "map.tif"
    return RasterSource(write_raster(path, MAP_CODES, nodata=NODATA))


def to_rows_and_cols(points):
    """Return fractional rows and columns, which are integers at pixel centres."""
    rows = (np.array(points.y) - TRANSFORM[3]) / TRANSFORM[5] - 0.5
    cols = (np.array(points.x) - TRANSFORM[0]) / TRANSFORM[1] - 0.5
    return rows, cols


def test_sample_points_returns_distinct_pixel_centres_in_their_strata(classmap):
    points = sample_points(classmap, 303)
    rows, cols = to_rows_and_cols(points)
    assert not (rows % 1).any()
    assert not (cols % 1).any()
    assert len(set(zip(rows, cols, strict=True))) == 303
    assert MAP_CODES[rows.astype(int), cols.astype(int)].tolist() == points.fields["stratum"]
    assert Counter(zip(*points.fields.values(), strict=True)) == {
        ("", 7, 7197, 200): 200,
        ("", -2, 3600, 100): 100,
        ("", 300, 3, 3): 3,
    }


def test_sample_points_are_uniform_and_shuffled(classmap):
    points = sample_points(classmap, 3000)
    rows, _ = to_rows_and_cols(points)
    assert np.histogram(rows, 3, (0, 1200))[0] == pytest.approx([1000] * 3, rel=0.08)
    assert set(points.fields["stratum"][:30]) >= {7, -2}


def test_sample_points_draws_500_by_default(classmap):
    assert len(sample_points(classmap).x) == 500


def test_sample_points_is_determined_by_seed(classmap):
    assert sample_points(classmap) == sample_points(classmap) != sample_points(classmap, seed=1)


def test_sample_points_takes_every_pixel_when_count_is_larger(classmap):
    assert len(sample_points(classmap, 10**9).x) == 10800


def test_sample_points_weights_pixels_by_area_on_geographic_grid(tmp_path):
    codes = np.ones((900, 100), np.uint8)
    path = write_raster(tmp_path / "map.tif", codes, transform=(0, 0.1, 0, 90, 0, -0.1), epsg=4326)
    latitudes = np.array(sample_points(RasterSource(path), 3000).y)
    # Half of a hemisphere's area lies below 30 degrees, in a third of the rows.
    assert np.mean(latitudes < 30) == pytest.approx(0.5, abs=0.03)


def test_sample_points_rejects_fewer_points_than_strata(classmap):
    with pytest.raises(UserError, match="at least 3 points") as error:
        sample_points(classmap, 2)
    assert error.value.options == {"count": 2}


def test_sample_points_rejects_map_with_only_nodata(tmp_path):
    path = write_raster(tmp_path / "empty.tif", np.zeros((4, 4), np.uint8), nodata=0)
    with pytest.raises(UserError, match="only nodata"):
        sample_points(RasterSource(path))
