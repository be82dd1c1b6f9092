"""Stacking band files, dates and auxiliary rasters, and training on the result."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import CUBE, WAVELENGTHS, WorkflowRunner

# The finest resolution of each file, in metres. The last two are not spectral bands.
SENTINEL2_RESOLUTIONS = {
    "B02": 10,
    "B03": 10,
    "B04": 10,
    "B08": 10,
    "B05": 20,
    "B8A": 20,
    "B11": 20,
    "B01": 60,
    "SCL": 20,
    "TCI": 10,
}
LANDSAT_LEVEL1_ID = "LC09_L1TP_193023_20270105_20270106_02_T1"
LANDSAT_LEVEL2_ID = "LC09_L2SP_193023_20270105_20270106_02_T1"


@pytest.fixture(autouse=True)
def runner(tmp_path, monkeypatch):
    """A runner in the working directory."""
    monkeypatch.chdir(tmp_path)
    return WorkflowRunner(tmp_path)


def make_transform(pixel_size, x_shift=0, y_shift=0):
    x_origin, _, _, y_origin, _, _ = factories.TRANSFORM
    return x_origin + x_shift, pixel_size, 0, y_origin + y_shift, 0, -pixel_size


def make_polygons(size):
    """Return three square polygons in each stripe of a 48 x 48 scene, with their class codes."""
    return [
        (factories.make_box_wkt(row, 3 + 16 * stripe, size, size), stripe + 1)
        for stripe in range(3)
        for row in (2, 20, 40)
    ]


def write_sentinel2_product(date="20270105", offset=-1000):
    """Write a product whose n-th file has the reflectance n / 100, and nodata in one corner."""
    product_directory = f"S2B_MSIL2A_{date}T101021_N0511_R022_T33UUU_{date}T120000.SAFE"
    image_directory = Path(product_directory, "GRANULE", "L2A_T33UUU", "IMG_DATA")
    for number, (band_name, finest_resolution) in enumerate(SENTINEL2_RESOLUTIONS.items(), 1):
        for resolution in (10, 20, 60):
            if resolution < finest_resolution:
                continue
            digital_number = 100 * number - offset
            if resolution > finest_resolution:
                digital_number += 1  # This shows if a coarser duplicate is used.
            side = 240 // resolution
            values = np.full((side, side), digital_number, "u2")
            values[: side // 4, : side // 4] = 0
            filename = f"T33UUU_{date}T101021_{band_name}_{resolution}m.jp2"
            path = image_directory / f"R{resolution}m" / filename
            path.parent.mkdir(parents=True, exist_ok=True)
            factories.write_raster(path, values, transform=make_transform(resolution))
    offset_elements = "".join(
        f'<BOA_ADD_OFFSET band_id="{index}">{offset}</BOA_ADD_OFFSET>' for index in range(13)
    )
    Path(product_directory, "MTD_MSIL2A.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?><n1:Level-2A_User_Product xmlns:n1="psd">'
        "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        f"{offset_elements if offset else ''}"
        '<Spectral_Information bandId="1"><Wavelength><CENTRAL>492.1</CENTRAL></Wavelength>'
        "</Spectral_Information></n1:Level-2A_User_Product>"
    )
    return product_directory


def read_stack(path="stack.vrt"):
    """Return the band metadata, the scaled values and the mask of valid pixels."""
    with Cube(RasterSource(path)) as cube:
        bands = cube.bands
        stored_values, valid_mask = cube.read(cube.grid.window, range(len(bands)))
    values = stored_values * bands.scale[:, None, None] + bands.offset[:, None, None]
    return bands, values, valid_mask


def make_scene_with_height(seed):
    """Return a cube, heights and class codes. Classes 2 and 3 differ only in height."""
    _, truth = factories.make_scene(48, 48, bands=1)
    first_class_cube, _ = factories.make_scene(48, 48, 60, classes=1, seed=seed)
    two_class_cube, _ = factories.make_scene(48, 48, 60, classes=2, seed=seed)
    other_class_cube = np.tile(two_class_cube[..., :20], 3)[..., :48]
    cube = np.where(truth == 1, first_class_cube, other_class_cube)
    heights = 6.0 * (truth == 3) + np.random.default_rng(seed).normal(0, 1.5, truth.shape)
    return cube, heights.astype("f4"), truth


@pytest.mark.parametrize("input_type", ["directory", "metadata", "zip", "files"])
def test_stack_calibrates_sentinel2_product(input_type):
    directory = write_sentinel2_product()
    inputs_by_type = {
        "directory": directory,
        "metadata": f"{directory}/MTD_MSIL2A.xml",
        "zip": shutil.make_archive("product", "zip", ".", directory),
        "files": sorted(Path(directory).rglob("*.jp2"), reverse=True),
    }
    api.stack(inputs_by_type[input_type], "stack.vrt")
    bands, values, valid_mask = read_stack()
    assert bands.names == ("B1", "B2", "B3", "B4", "B5", "B8", "B8A", "B11")
    assert bands.wavelengths.tolist() == [442.7, 492.1, 559.8, 664.6, 704.1, 832.8, 864.7, 1613.7]
    np.testing.assert_allclose(values[:, 12, 12], np.array([8, 1, 2, 3, 5, 4, 6, 7]) / 100)
    assert valid_mask.shape == (24, 24)
    assert np.count_nonzero(~valid_mask) == 36


def test_stack_applies_each_dates_own_offset():
    products = [write_sentinel2_product(), write_sentinel2_product("20210105", offset=0)]
    api.stack(products, "stack.vrt", resolution=20)
    bands, values, valid_mask = read_stack()
    assert bands.names[0] == "B1 2027-01-05"
    assert bands.names[8] == "B1 2021-01-05"
    np.testing.assert_allclose(values[:8, valid_mask], values[8:, valid_mask])
    assert valid_mask.shape == (12, 12)
    assert np.count_nonzero(~valid_mask) == 9


def test_stack_estimates_sentinel2_offset_without_metadata(runner):
    paths = [
        factories.write_raster(f"B{number}.tif", np.full((5, 5), 1000 + 100 * number, "u2"))
        for number in (11, 2, 4)
    ]
    api.stack(paths, "stack.vrt", sensor="sentinel2", feedback=runner)
    _, values, _ = read_stack()
    np.testing.assert_allclose(values[:, 0, 0], [0.02, 0.04, 0.11])
    assert "they have the offset of 1000" in runner.log


def test_stack_corrects_landsat_level1_for_sun_elevation():
    Path(f"{LANDSAT_LEVEL1_ID}_MTL.txt").write_text(
        "SUN_ELEVATION = 30\nREFLECTANCE_MULT_BAND_4 = 2e-5\nREFLECTANCE_ADD_BAND_4 = -0.1\n"
    )
    path = factories.write_raster(f"{LANDSAT_LEVEL1_ID}_B4.TIF", np.full((5, 5), 10000, "u2"))
    api.stack([path], "stack.vrt")
    _, values, _ = read_stack()
    np.testing.assert_allclose(values, (2e-5 * 10000 - 0.1) / 0.5)


@pytest.mark.parametrize("input_suffix", [".tar", "_MTL.txt"])
def test_stack_uses_level2_scaling_for_landsat_level2(input_suffix):
    # The level 2 scaling comes first, and the level 1 scaling follows with the same keys.
    Path(f"{LANDSAT_LEVEL2_ID}_MTL.txt").write_text(
        "".join(
            f"REFLECTANCE_MULT_BAND_{number} = {scale}\nREFLECTANCE_ADD_BAND_{number} = {offset}\n"
            for scale, offset in ((2.75e-5, -0.2), (2e-5, -0.1))
            for number in range(1, 8)
        )
    )
    with tarfile.open(f"{LANDSAT_LEVEL2_ID}.tar", "w") as archive:
        archive.add(f"{LANDSAT_LEVEL2_ID}_MTL.txt")
        for name in ("SR_B2", "SR_B4", "SR_B5", "SR_B6", "ST_B10", "QA_PIXEL", "ST_QA"):
            path = f"{LANDSAT_LEVEL2_ID}_{name}.TIF"
            archive.add(factories.write_raster(path, np.full((5, 5), 20000, "u2")))
    api.stack(LANDSAT_LEVEL2_ID + input_suffix, "stack.vrt")
    bands, values, _ = read_stack()
    np.testing.assert_allclose(values[:, 0, 0], [0.35, 0.35, 0.35, 0.35, 217.3604])
    assert bands.wavelengths[:4].tolist() == [480, 655, 865, 1610]
    assert bands.auxiliary_names == {4: "B10"}


@pytest.mark.slow
def test_stack_sorts_real_landsat5_bands_and_scales_to_radiance(data):
    paths = sorted((data / "formats" / "landsat5").glob("*.TIF"))
    api.stack(paths, "stack.vrt")
    bands, values, _ = read_stack()
    assert bands.names == ("B1", "B2", "B3", "B4", "B5", "B7", "B6")
    assert bands.auxiliary_names == {6: "B6"}
    np.testing.assert_allclose(values[0], 0.671 * factories.read_raster(paths[0]) - 2.19134)


def test_stack_reprojects_auxiliary_raster_and_opens_after_move():
    Path("inputs").mkdir()
    cube = CUBE.copy()
    cube[..., :2] = 0
    image_path = factories.write_raster(
        "inputs/image.tif", cube, wavelengths=WAVELENGTHS, scale=1e-4
    )
    rows, cols = np.indices((30, 30))
    plane = (100 + 3 * rows + cols).astype("f4")
    utm_path = factories.write_raster("utm.tif", plane, transform=make_transform(20, -100, 100))
    with translate_gdal_errors("Cannot warp"):
        gdal.Warp(
            "inputs/dem.tif", utm_path, dstSRS="EPSG:4326", resampleAlg="bilinear"
        ).FlushCache()

    api.stack([image_path, "inputs/dem.tif"], "inputs/stack.vrt")
    Path("inputs").rename("moved")

    bands, values, valid_mask = read_stack("moved/stack.vrt")
    np.testing.assert_allclose(values[:20, :, 2:], 1e-4 * CUBE[..., 2:])
    plane_rows, plane_cols = np.indices((40, 40)) / 2 + 4.75
    np.testing.assert_allclose(values[20], 100 + 3 * plane_rows + plane_cols, atol=0.4)
    assert bands.auxiliary_names == {20: "dem"}
    assert bands.wavelengths[:20].tolist() == WAVELENGTHS.tolist()
    assert not valid_mask[:, :2].any()
    assert valid_mask[:, 2:].all()


@pytest.mark.parametrize("interleave", ["PIXEL", "BAND"])
def test_cube_reads_stack_as_gdal_does(interleave):
    values, _ = factories.make_scene(30, 40)
    values[:, 3:6, 10:14] = 7
    values[4, 20, 20] = 7
    plain_path = factories.write_raster("plain.tif", values, wavelengths=range(400, 1000, 30))
    gdal.Translate("cube.tif", plain_path, noData=7, creationOptions=[f"INTERLEAVE={interleave}"])
    height_path = factories.write_raster(
        "dsm.tif", values[0, :25, :30] / 7, transform=make_transform(10, 50, -20)
    )
    api.stack([height_path, "cube.tif"], "stack.vrt")

    expected = factories.read_raster("stack.vrt")
    assert (expected == -9999).any()
    with Cube(RasterSource(str(Path("stack.vrt").absolute()))) as cube:
        for band_indices in (list(range(21)), [9, 0, 5, 20]):
            actual = cube.read_values(Window(1, 2, 22, 27), band_indices)
            np.testing.assert_array_equal(actual, expected[band_indices, 1:23, 2:29])


def test_stack_rejects_inputs_that_do_not_overlap():
    image_path = factories.write_raster("image.tif", CUBE)
    distant_path = factories.write_raster("dem.tif", CUBE[0], transform=make_transform(10, 900))
    with pytest.raises(UserError, match=r"dem\.tif does not overlap image\.tif"):
        api.stack([image_path, distant_path], "stack.vrt")


def test_stack_does_not_overwrite_other_vrt():
    Path("stack.vrt").write_text("<VRTDataset/>")
    with pytest.raises(UserError, match="is not a stack"):
        api.stack([factories.write_raster("image.tif", CUBE)], "stack.vrt")


@pytest.mark.parametrize("options", [{"resolution": 5000.0}, {"sensor": "landsat8"}])
def test_stack_error_names_invalid_option(options):
    with pytest.raises(UserError) as caught:
        api.stack([factories.write_raster("image.tif", CUBE)], "stack.vrt", **options)
    assert caught.value.options == options


@pytest.mark.slow
@pytest.mark.parametrize("is_declared", [True, False], ids=["stack", "plain-raster"])
def test_train_uses_height_band_when_spectra_are_identical(runner, is_declared):
    for seed in range(2):
        cube, heights, truth = make_scene_with_height(seed)
        if is_declared:
            wavelengths = 400 + 9.0 * np.arange(60)
            paths = [
                factories.write_raster(f"chm{seed}.tif", heights),
                factories.write_raster(f"{seed}.tif", cube, wavelengths=wavelengths),
            ]
            # The height band comes first in one scene, and last in the other.
            api.stack(paths if seed == 0 else paths[::-1], f"{seed}.vrt")
        else:
            factories.write_raster(f"{seed}.vrt", np.vstack([cube, heights[None]]).astype("f4"))

    class_map = runner.train(RasterSource("0.vrt"), make_polygons(5), epochs=None, folds=3)
    assert np.mean(class_map == truth) > 0.94
    assert len(read_card(runner.model).bands.layers) == 1
    importance = runner.report["importance"]
    assert importance["layers"] == ["chm0" if is_declared else "band 61"]
    # For class 3, the most important input is the first one after the wavelength ranges.
    assert np.argmax(importance["losses"][2]) == len(importance["ranges"])
    assert np.mean(runner.classify(RasterSource("1.vrt")) == truth) > 0.93

    image_without_height = RasterSource("0.tif") if is_declared else runner.write_image(cube)
    with pytest.raises(UserError, match="reads chm0" if is_declared else "has 60 bands"):
        runner.classify(image_without_height)


@pytest.mark.slow
def test_train_keeps_accuracy_when_auxiliary_band_only_identifies_polygons(runner):
    cube, truth = factories.make_scene(48, 48, noise=60)
    rows, cols = np.indices(truth.shape)
    elevation = (700 + 40 * np.sin(rows / 4 + cols / 7) * np.cos(cols / 3)).astype("f4")
    image_path = factories.write_raster("image.tif", cube, wavelengths=WAVELENGTHS)
    api.stack([image_path, factories.write_raster("dem.tif", elevation)], "stack.vrt")

    stack_map = runner.train(RasterSource("stack.vrt"), make_polygons(4), epochs=None)
    image_map = runner.train(RasterSource(image_path), make_polygons(4), epochs=None)
    assert np.mean(stack_map == truth) > np.mean(image_map == truth) - 0.02
