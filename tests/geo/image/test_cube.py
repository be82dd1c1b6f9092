import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from support.factories import make_striped_scene, write_raster

VALUES = make_striped_scene(50, 40, 20)[0]
FOUR_BYTE_BANDS = (VALUES[:4] // 30).astype("u1")
OPACITY = np.full(VALUES.shape[1:], 255, "u1")
OPACITY[5, 6] = 0


def read_cube(path, **source_options):
    cube = Cube(RasterSource(str(path), **source_options))
    return cube.read(cube.grid.window, range(len(cube.bands)))


def list_invalid_pixels(path, **source_options):
    _, valid_mask = read_cube(path, **source_options)
    return np.argwhere(~valid_mask).tolist()


@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
@pytest.mark.parametrize(
    "dtype, value, declared_nodata",
    [
        ("f4", np.nan, None),
        ("f4", np.inf, None),
        ("f4", -3.4e38, None),
        ("f4", -3.4028234e38, -3.4e38),
        ("f4", -9999, None),
        ("f4", -0.1, -0.1),
        ("i2", -9999, None),
        ("i2", -32768, -32768),
        ("u2", 65535, 65535),
    ],
)
def test_read_masks_pixel_with_nodata_in_one_validity_band(
    tmp_path, dtype, value, declared_nodata, interleave
):
    values = VALUES.astype(dtype)
    values[4, 2, 3] = value
    values[7] = value
    options = [f"INTERLEAVE={interleave}"]
    path = write_raster(tmp_path / "a.tif", values, nodata=declared_nodata, options=options)
    cube = Cube(RasterSource(path))
    bands = [band for band in range(20) if band != 7]
    bands_to_read = cube.choose_bands_to_read(bands)
    _, valid_mask = cube.read(cube.grid.window, bands_to_read, validity_bands=bands)
    assert np.argwhere(~valid_mask).tolist() == [[2, 3]]


@pytest.mark.parametrize("declared_nodata, expected", [(None, [[0, 0]]), (0, [[0, 0], [1, 1]])])
def test_read_masks_zero_spectra(tmp_path, declared_nodata, expected):
    values = VALUES.copy()
    values[:, 0, 0] = 0  # all bands
    values[9:, 1, 1] = 0  # more than half
    values[:10, 2, 2] = 0  # exactly half
    path = write_raster(tmp_path / "a.tif", values, nodata=declared_nodata)
    assert list_invalid_pixels(path) == expected


@pytest.mark.parametrize("fill_value", [0, -9999, np.nan])
def test_read_masks_image_of_only_fill(tmp_path, fill_value):
    values = np.full(VALUES.shape, fill_value, "f4")
    _, valid_mask = read_cube(write_raster(tmp_path / "a.tif", values))
    assert not valid_mask.any()


@pytest.mark.parametrize("fill_value", [0, -9999, np.nan])
def test_read_keeps_single_pixel_among_fill(tmp_path, fill_value):
    values = np.full(VALUES.shape, fill_value, "f4")
    values[:, 3, 5] = -7
    _, valid_mask = read_cube(write_raster(tmp_path / "a.tif", values))
    assert np.argwhere(valid_mask).tolist() == [[3, 5]]


@pytest.mark.parametrize(
    "source_options, expected",
    [
        ({"nodata": ((2, 3),)}, [[0, 0], [0, 1], [0, 2]]),
        ({"nodata": ((4, np.nan),), "use_file_nodata": False}, [[0, 3]]),
    ],
)
def test_read_applies_nodata_overrides_of_source(tmp_path, source_options, expected):
    path = write_raster(tmp_path / "a.tif", np.array([[1, 2, 3, 4]], "u1"), nodata=1)
    assert list_invalid_pixels(path, **source_options) == expected


def test_read_treats_infrared_fourth_band_as_data(tmp_path):
    pixels, valid_mask = read_cube(write_raster(tmp_path / "a.tif", FOUR_BYTE_BANDS))
    assert len(pixels) == 4
    assert valid_mask.all()


def test_read_applies_alpha_band(tmp_path):
    path = write_raster(tmp_path / "a.tif", [*FOUR_BYTE_BANDS[:3], OPACITY])
    pixels, valid_mask = read_cube(path)
    assert len(pixels) == 3
    assert np.argwhere(~valid_mask).tolist() == [[5, 6]]


def test_read_applies_per_dataset_mask(tmp_path):
    path = write_raster(tmp_path / "a.tif", VALUES)
    with translate_gdal_errors("test"):
        dataset = gdal.Open(path, gdal.GA_Update)
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(OPACITY)
        del dataset
    assert list_invalid_pixels(path) == [[5, 6]]
