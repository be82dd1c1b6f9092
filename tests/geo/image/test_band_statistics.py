import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube
from support.factories import make_striped_scene, write_envi, write_raster

NODATA = -32768


def make_cube(path, values, **raster_options):
    return Cube(RasterSource(write_raster(path, values, **raster_options)))


def count_valid_pixels(statistics):
    return sum(sample.valid_mask.sum() for sample in statistics.samples)


def test_compute_band_statistics_drops_unusable_bands_before_masking_pixels(tmp_path):
    values = make_striped_scene()[0].astype("i2")
    values[2] = NODATA
    values[3] = 0
    values[4] = 77
    values[5, :20] = NODATA
    values[6, 30, 30] = NODATA
    values[:, :, 0] = NODATA
    cube = make_cube(tmp_path / "a.tif", values, nodata=NODATA, bbl=[0] + [1] * 19, scale=0.5)

    statistics = compute_band_statistics([cube], exclude="20")

    assert statistics.used == [1, *range(6, 19)]
    used_values = values[statistics.used]
    valid_mask = (used_values != NODATA).all(axis=0)
    assert count_valid_pixels(statistics) == valid_mask.sum() == 40 * 39 - 1
    assert statistics.bands.mean == pytest.approx(used_values[:, valid_mask].mean(axis=1) / 2)
    texts = [message.text for message in statistics.messages]
    assert "Bands 4-5 of a.tif are constant: dropped." in texts


@pytest.mark.parametrize("exclude", ["1-20", "21", "red"])
def test_compute_band_statistics_attributes_error_to_exclude_bands(tmp_path, exclude):
    cube = make_cube(tmp_path / "a.tif", make_striped_scene()[0])
    with pytest.raises(UserError) as exc_info:
        compute_band_statistics([cube], exclude=exclude)
    assert exc_info.value.options == {"exclude_bands": exclude}


@pytest.mark.parametrize("band_count, size", [(3, 40), (600, 6), (5, 1), (1, 9)])
def test_compute_band_statistics_keeps_all_bands_for_extreme_shapes(tmp_path, band_count, size):
    cube = make_cube(tmp_path / "a.tif", make_striped_scene(size, size, band_count)[0])
    assert compute_band_statistics([cube]).used == list(range(band_count))


def test_compute_band_statistics_samples_same_windows_for_any_layout(tmp_path):
    values = make_striped_scene(600, 700, 6)[0]
    values[2] = 0
    values[:, :150] = 0
    cubes = [
        make_cube(tmp_path / "a.tif", values, options=["TILED=YES", "COMPRESS=DEFLATE"]),
        make_cube(tmp_path / "b.tif", np.delete(values, 2, axis=0)),
        Cube(RasterSource(write_envi(tmp_path / "c.img", values, "bip"))),
    ]
    reference, *others = (
        compute_band_statistics([cube], priority_windows=[[Window(500, 650, 3, 3)]])
        for cube in cubes
    )
    expected_windows = [sample.window for sample in reference.samples]
    assert 40 <= len(expected_windows) <= 50
    assert Window(480, 640, 32, 32) in expected_windows
    for statistics in others:
        assert [sample.window for sample in statistics.samples] == expected_windows
        assert statistics.bands.mean == reference.bands.mean


def test_compute_band_statistics_rejects_image_without_data(tmp_path):
    cube = make_cube(tmp_path / "a.tif", np.zeros((4, 50, 1500), np.uint16))
    with pytest.raises(UserError, match="nothing but nodata"):
        compute_band_statistics([cube])


def test_compute_band_statistics_finds_small_region_in_empty_image(tmp_path):
    values = np.zeros((4, 2000, 1500), np.uint16)
    values[:, 900:910, 700:710] = make_striped_scene(10, 10, 4)[0]
    statistics = compute_band_statistics([make_cube(tmp_path / "a.tif", values)])
    assert count_valid_pixels(statistics) == 100


def test_compute_band_statistics_keeps_bands_common_to_all_images(tmp_path):
    values = make_striped_scene()[0]
    wavelengths = np.arange(400, 600, 10)
    cubes = [
        make_cube(tmp_path / "a.tif", values, wavelengths=wavelengths),
        make_cube(tmp_path / "b.tif", values[:0:-1], wavelengths=wavelengths[:0:-1]),
    ]
    statistics = compute_band_statistics(cubes)
    assert statistics.used == list(range(1, 20))
    assert statistics.matches[1].band_indices == list(range(18, -1, -1))
    np.testing.assert_array_equal(statistics.samples[0].pixels, statistics.samples[4].pixels)


def test_compute_band_statistics_drops_much_coarser_bands(tmp_path):
    values = make_striped_scene(96, 96, 8)[0]
    for band, factor in ((1, 6), (4, 2), (6, 12)):
        values[band] = values[band, ::factor, ::factor].repeat(factor, 0).repeat(factor, 1)
    # A mostly flat band, such as a canopy height, is not coarse.
    values[7] = np.where(np.random.default_rng(0).random((96, 96)) < 0.1, values[7], 5)
    statistics = compute_band_statistics([make_cube(tmp_path / "a.tif", values)])
    assert statistics.used == [0, 2, 3, 4, 5, 7]
    assert "Bands 2, 7 have much larger" in statistics.messages[0].text
