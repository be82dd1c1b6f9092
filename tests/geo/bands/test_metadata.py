import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.errors import ErrorHint, UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.bands.metadata import BandMetadata, write_band_metadata
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from support.factories import write_envi, write_raster

VALUES = np.ones((3, 2, 2), np.int16)
BERLIN_PATH = "berlin_hymap/{}02_Berlin_Urban_Gradient_2009.hdr"


def read_metadata(path):
    return Cube(RasterSource(str(path))).bands


@pytest.mark.parametrize(
    "header",
    [
        {"wavelength": [2200.25, 900, 450], "wavelength_units": "Nanometers"},
        {"wavelength": [2.20025, 0.9, 0.45], "wavelength_units": "Micrometers"},
        {"wavelength": [2.20025, 0.9, 0.45], "wavelength_units": "Nanometers"},
        {"wavelength": [2.20025, 0.9, 0.45]},
        {"band_names": ["band 1 (2200.25 Nanometers)", "0.9 um", "B3 450nm"]},
    ],
)
def test_read_band_metadata_converts_wavelengths_to_nanometres(tmp_path, header):
    metadata = read_metadata(write_envi(tmp_path / "a.img", VALUES, **header))
    assert metadata.wavelengths.tolist() == [2200.25, 900, 450]


def test_read_band_metadata_parses_numeric_names_as_wavelengths(make_cube):
    cube = make_cube(np.ones((4, 2, 2), np.int16), names=["490", "560,0", "665.0", "865"])
    assert cube.bands.wavelengths.tolist() == [490, 560, 665, 865]


@pytest.mark.parametrize("is_geotiff", [False, True])
def test_read_band_metadata_uses_envi_header(tmp_path, is_geotiff):
    header = {"wavelength": [0.4, 0.5, 0.6], "fwhm": [0.01] * 3, "bbl": [1, 0, 1]}
    if is_geotiff:
        path = tmp_path / "a.tif"
        write_envi(path, VALUES, data_gain_values=[1e-4] * 3, file_type="TIFF", **header)
        path.unlink()  # keep only the header
        write_raster(path, VALUES)
    else:
        path = write_envi(tmp_path / "a.img", VALUES, reflectance_scale_factor=10000, **header)
    metadata = read_metadata(path)
    assert metadata.fwhm.tolist() == [10] * 3
    assert metadata.scale.tolist() == [1e-4] * 3
    assert metadata.good_mask.tolist() == [True, False, True]


@pytest.mark.parametrize(
    "name, band_numbers", [("b.tif", [3, 2]), ("b.tif", [3, 2, 1]), ("b.vrt", [3, 2, 1])]
)
def test_read_band_metadata_ignores_stale_lists_of_band_subset(tmp_path, name, band_numbers):
    source = write_envi(tmp_path / "a.img", VALUES, wavelength=[400, 500, 600], bbl=[0, 1, 1])
    with translate_gdal_errors("test"):
        gdal.Translate(str(tmp_path / name), source, bandList=band_numbers).FlushCache()
    metadata = read_metadata(tmp_path / name)
    assert metadata.wavelengths.tolist() == [600, 500, 400][: len(band_numbers)]
    assert metadata.good_mask[0]


def test_write_band_metadata_round_trips(tmp_path):
    arrays = {
        "wavelengths": np.array([400.123, 500, 600]),
        "fwhm": np.array([5.0, 6, 7]),
        "good_mask": np.array([True, False, True]),
        "scale": np.array([1.0, 2, 3]),
        "offset": np.array([0.0, -1, 0]),
    }
    path = write_raster(tmp_path / "a.tif", VALUES)
    with translate_gdal_errors("test"):
        write_band_metadata(gdal.Open(path, gdal.GA_Update), BandMetadata(**arrays))
    metadata = read_metadata(path)
    for name, expected in arrays.items():
        np.testing.assert_array_equal(getattr(metadata, name), expected, err_msg=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, band_count, usable_count, first_wavelength, last_wavelength, valid_fraction",
    [
        ("indian_pines/image.tif", 200, 200, 400.02, 2498.96, 1),
        ("potsdam/image.tif", 224, 218, 418.24, 2445.53, 0.279),
        (BERLIN_PATH.format("HyMap"), 111, 111, 455.4, 2446.5, 1),
        (BERLIN_PATH.format("EnMAP"), 244, 244, 424, 2446, 1),
        ("formats/aviris_ng/ang20160910t185702_2rdn_img", 425, 425, 376.44, 2500.12, 1),
        ("formats/gamsberg_envi/cubus_gamsberg_subset", 189, 189, 426.82, 2324.91, 1),
        ("formats/headwall_plantcv/corn-kernel-hyperspectral.hdr", 580, 580, 366.551, 1048.421, 1),
    ],
)
def test_cube_reads_bands_and_validity_of_real_scenes(
    data, name, band_count, usable_count, first_wavelength, last_wavelength, valid_fraction
):
    cube = Cube(RasterSource(str(data / name)))
    usable_bands = compute_band_statistics([cube]).used
    _, valid_mask = cube.read(cube.grid.window, usable_bands)
    assert len(cube.bands) == band_count
    assert len(usable_bands) == usable_count
    assert cube.bands.wavelengths[0] == pytest.approx(first_wavelength, abs=1e-3)
    assert cube.bands.wavelengths[-1] == pytest.approx(last_wavelength, abs=1e-3)
    assert valid_mask.mean() == pytest.approx(valid_fraction, abs=1e-3)


@pytest.mark.slow
def test_read_band_metadata_supports_real_wavelength_conventions(data):
    directory = data / "formats" / "wavelength_conventions"
    paths = [*directory.glob("*.tif"), *directory.glob("*.bsq")]
    assert len(paths) == 9
    for path in paths:
        metadata = read_metadata(path)
        actual = None if metadata.wavelengths is None else metadata.wavelengths.tolist()
        expected = {"gdal_no_info": None, "staclike": [4000, 5000]}.get(path.stem, [400, 500])
        assert actual == expected
        is_first_band_bad = path.stem.startswith(("enmapbox", "envi_wl_f"))
        assert metadata.good_mask.tolist() == [not is_first_band_bad, True]
        if "fwhm" in path.stem:
            assert metadata.fwhm.tolist() == [10, 20]


@pytest.mark.slow
def test_cube_rejects_real_products_with_import_hint(data):
    neon_path = data / "formats/neon_h5/ex.h5"
    with translate_gdal_errors("test"):
        subdatasets = gdal.Open(str(neon_path)).GetSubDatasets()
    reflectance_arrays = [name for name, _ in subdatasets if "Refl" in name]
    for path in [neon_path, *reflectance_arrays[-1:], *data.glob("formats/emit_no_cube/*.nc")]:
        with pytest.raises(UserError, match="raw .* product|container") as exc_info:
            read_metadata(path)
        assert exc_info.value.hint is ErrorHint.IMPORT_PRODUCT
