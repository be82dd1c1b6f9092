import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.image.mask import Mask, RasterFilter, dilate_mask
from hsimamba_plugin.geo.image.quality import parse_mask_values
from support.factories import make_grid, write_raster


def make_mask(directory, values, grid, **raster_options):
    path = write_raster(directory / "m.tif", values, **raster_options)
    return Mask(grid, RasterFilter(RasterSource(path), grid))


@pytest.mark.parametrize("epsg, false_northing", [(32633, 0), (32733, 10**7), (None, 0)])
@pytest.mark.parametrize("pixel_ratio", [1, 2])
def test_mask_resamples_raster_from_other_grid(tmp_path, epsg, false_northing, pixel_ratio):
    values = np.array([[1, 0, 5], [9, 1, 1]], np.uint8)
    transform = (500030, 10 * pixel_ratio, 0, 5799980 + false_northing, 0, -10 * pixel_ratio)
    grid = make_grid()
    mask = make_mask(tmp_path, values, grid, transform=transform, epsg=epsg, nodata=9)

    expected = np.zeros((20, 20), bool)
    upsampled = np.kron(~np.isin(values, [0, 9]), np.ones((pixel_ratio, pixel_ratio)))
    expected[2 : 2 + 2 * pixel_ratio, 3 : 3 + 3 * pixel_ratio] = upsampled
    for window in grid.window.split(3, 7):
        np.testing.assert_array_equal(mask.read(window), expected[window.to_slices(grid.window)])


def test_mask_accepts_same_size_without_georeference(tmp_path):
    mask = make_mask(tmp_path, np.ones((3, 3), "u1"), make_grid(3, 3), transform=None, epsg=None)
    assert mask.read(Window(0, 0, 3, 3)).all()


def test_mask_rejects_other_size_without_georeference(tmp_path):
    with pytest.raises(UserError, match="differ in size"):
        make_mask(tmp_path, np.ones((3, 3), "u1"), make_grid(), transform=None, epsg=None)


def test_mask_check_overlap_rejects_disjoint_raster(tmp_path):
    mask = make_mask(tmp_path, np.ones((3, 3), "u1"), make_grid(), epsg=32632)
    with pytest.raises(UserError, match="does not overlap"):
        mask.check_overlap()


@given(seed=st.integers(0, 2**32), radius=st.integers(1, 5))
def test_dilate_mask_equals_scipy_dilation_by_disc(seed, radius):
    mask = np.random.default_rng(seed).random((23, 31)) < 0.02
    disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) < radius + 0.5
    expected = ndimage.binary_dilation(mask, disc)[radius:-radius, radius:-radius]
    np.testing.assert_array_equal(dilate_mask(mask, radius), expected)


@pytest.mark.parametrize(
    ("text", "min_value", "expected"),
    [
        ("3, 8-10", 0, [3, 8, 9, 10]),
        ("[3;8 to 10]", 0, [3, 8, 9, 10]),
        ("Bits 1 and 3", 0, [2, 3, 6, 7, 8, 9, 10, 11]),
        ("0, bit 3", 0, [0, 8, 9, 10, 11]),
        (">=10, <1", 0, [0, 10, 11]),
        ("-1, 2", -1, [-1, 2]),
    ],
)
def test_parse_mask_values_accepts_common_notations(text, min_value, expected):
    values = np.arange(min_value, 12)
    is_excluded = parse_mask_values(text)
    assert values[is_excluded(values)].tolist() == expected


@pytest.mark.parametrize("text", ["clouds", "bit", "bits 1.5", "3 or so"])
def test_parse_mask_values_rejects_malformed_text(text):
    with pytest.raises(UserError, match="Cannot read the mask values") as exc_info:
        parse_mask_values(text)
    assert exc_info.value.options == {"mask_values": text}
