"""Training and classification on images of every supported format, grid and band layout."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from scipy.interpolate import make_interp_spline

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import CUBE, TRUTH, WAVELENGTHS, WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow

NODATA_MASK = np.zeros(TRUTH.shape, bool)
NODATA_MASK[:, :2] = True
NODATA_MASK[8:30, 7:20] = True
# The value that each kind of test image stores under `NODATA_MASK`.
NODATA_VALUES = {
    "nan": np.nan,
    "declared": -7,
    "undeclared": -9999,
    "float minimum": -3.4e38,
    "zero": 0,
    "alpha band": 1e7,
    "mask band": 1e7,
    "unmasked": 1e7,
}


@pytest.fixture
def runner(tmp_path):
    return WorkflowRunner(tmp_path)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The runner that trained on the scene with band 6 flagged as bad, and mapped it."""
    runner = WorkflowRunner(tmp_path_factory.mktemp("reference"))
    class_map = runner.train(runner.write_image(wavelengths=WAVELENGTHS, bbl=WAVELENGTHS != 450))
    np.testing.assert_array_equal(class_map, TRUTH)
    return runner


def assert_classified_like_reference(runner, image, reference):
    np.testing.assert_array_equal(runner.classify(image, reference.model), TRUTH)
    np.testing.assert_allclose(runner.confidence, reference.confidence, atol=2e-3)


def read_grid(path):
    return Cube(RasterSource(path)).grid


@translate_gdal_errors("test")
def write_image_with_nodata(runner, kind):
    """Write the scene, and mark `NODATA_MASK` in the way that `kind` names."""
    values = np.where(NODATA_MASK, NODATA_VALUES[kind], CUBE.astype("f4")).astype("f4")
    opacity = np.where(NODATA_MASK, 0, 255).astype("u1")
    if kind == "alpha band":
        values = np.concatenate([values, opacity[None]])
    nodata = NODATA_VALUES[kind] if kind == "declared" else None
    image = runner.write_image(values, f"{kind}.tif", nodata=nodata)
    dataset = gdal.Open(image.path, gdal.GA_Update)
    if kind == "alpha band":
        dataset.GetRasterBand(len(values)).SetColorInterpretation(gdal.GCI_AlphaBand)
    if kind == "mask band":
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(opacity)
    return image


@pytest.mark.parametrize(
    "network_options, kinds",
    [
        ({}, ["declared", "undeclared", "float minimum", "zero", "alpha band", "mask band"]),
        ({"architecture": "published", "patch_size": 3}, ["declared"]),
    ],
)
def test_train_is_independent_of_values_under_nodata(runner, network_options, kinds):
    expected_map = runner.train(write_image_with_nodata(runner, "nan"), **network_options)
    expected_confidence = runner.confidence
    np.testing.assert_array_equal(expected_map == 0, NODATA_MASK)
    assert (expected_map == TRUTH)[~NODATA_MASK].mean() > 0.9
    for kind in kinds:
        class_map = runner.train(write_image_with_nodata(runner, kind), **network_options)
        np.testing.assert_array_equal(class_map, expected_map, err_msg=kind)
        np.testing.assert_allclose(runner.confidence, expected_confidence, atol=1e-4, err_msg=kind)


def test_mask_is_equivalent_to_nodata(runner):
    expected_map = runner.train(write_image_with_nodata(runner, "nan"))
    expected_confidence = runner.confidence
    image = write_image_with_nodata(runner, "unmasked")
    mask = runner.write_image((~NODATA_MASK).astype("u1"), "mask.tif")
    for run_workflow in (runner.classify, runner.train):
        np.testing.assert_array_equal(run_workflow(image, mask=mask), expected_map)
        np.testing.assert_allclose(runner.confidence, expected_confidence, atol=1e-4)


def test_classify_keeps_bands_that_are_zero_over_water(runner, reference):
    values = np.tile(CUBE, (1, 10, 12))
    values[12:, :, 40:] = 0
    image = runner.write_image(values, wavelengths=WAVELENGTHS)
    class_map = runner.classify(image, reference.model)
    np.testing.assert_array_equal(class_map[:, :36], np.tile(TRUTH, (10, 1))[:, :36])
    assert "dropped" not in runner.log


def test_train_drops_unusable_bands_before_masking_pixels(runner):
    values = CUBE.astype("i2")
    values[3] = -32768
    values[7] = 12
    np.testing.assert_array_equal(runner.train(runner.write_image(values, nodata=-32768)), TRUTH)
    assert len(read_card(runner.model).bands.used) == 18

    subset_image = runner.write_image(np.delete(CUBE, [3, 7], axis=0), "subset.tif")
    np.testing.assert_array_equal(runner.classify(subset_image), TRUTH)
    assert "matched by count" in runner.log


@pytest.mark.parametrize("band_count", [1, 2, 3, 600])
def test_train_supports_extreme_band_counts(runner, band_count):
    make_scene = factories.make_scene if band_count > 3 else factories.make_striped_scene
    values, truth = make_scene(bands=band_count)
    assert (runner.train(runner.write_image(values), epochs=40) == truth).mean() > 0.99


@pytest.mark.parametrize("architecture", ["default", "published"])
@pytest.mark.parametrize("shape", [(1, 2), (3, 4), (1, 40)])
def test_train_supports_image_smaller_than_patch(runner, shape, architecture):
    values, truth = factories.make_striped_scene(*shape, classes=2)
    points = [(factories.make_point_wkt(0, 0), 1), (factories.make_point_wkt(0, shape[1] - 1), 2)]
    image = runner.write_image(values)
    class_map = runner.train(image, points, architecture=architecture, epochs=30)
    assert class_map.shape == shape
    assert class_map[0, [0, -1]].tolist() == [1, 2]
    if architecture == "default":
        np.testing.assert_array_equal(class_map, truth)


def test_classify_supports_single_pixel(runner, reference):
    image = runner.write_image(CUBE[:, 5:6, 35:36], wavelengths=WAVELENGTHS)
    assert runner.classify(image, reference.model).tolist() == [[3]]


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_classify_reads_envi_by_header_path(runner, reference, interleave):
    header = {"wavelength": WAVELENGTHS / 1000, "wavelength_units": "Micrometers"}
    factories.write_envi(runner.get_path("Forêt 森林"), CUBE, interleave, **header)
    image = RasterSource(runner.get_path("Forêt 森林.hdr"))
    assert_classified_like_reference(runner, image, reference)


def test_classify_reads_gzipped_envi(runner, reference):
    path = Path(runner.get_path("a.gz"))
    factories.write_envi(path, CUBE, wavelength=WAVELENGTHS, file_compression=1)
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert_classified_like_reference(runner, RasterSource(str(path)), reference)


def test_classify_reads_vrt_of_band_files(runner, reference):
    band_paths = [
        runner.write_image(band, f"{wavelength}.tif", wavelengths=[wavelength]).path
        for band, wavelength in zip(CUBE, WAVELENGTHS, strict=True)
    ]
    image = RasterSource(runner.get_path("stack.vrt"))
    with translate_gdal_errors("test"):
        gdal.BuildVRT(image.path, band_paths[::-1], separate=True)
    assert_classified_like_reference(runner, image, reference)


@pytest.mark.parametrize(
    "transform, epsg",
    [
        pytest.param((500000, 8, 6, 5800000, 6, -8), 32633, id="rotated"),
        pytest.param((500000, 10, 0, 5800000, 0, 10), 32633, id="south up"),
        pytest.param((13, 1e-4, 0, 52, 0, -1e-4), 4326, id="geographic"),
        pytest.param(None, None, id="no georeference"),
    ],
)
def test_train_writes_map_on_image_grid(runner, transform, epsg):
    image = runner.write_image(transform=transform, epsg=epsg)
    polygons = make_class_polygons(transform=transform or (0, 1, 0, 0, 0, -1))
    class_map = runner.train(image, factories.make_vector_labels(polygons, epsg))
    np.testing.assert_array_equal(class_map, TRUTH)
    assert read_grid(runner.maps.classes) == read_grid(image.path)
    assert ("No CRS" in runner.log) == (epsg is None)


@pytest.mark.parametrize(
    "bands",
    [
        pytest.param(np.arange(20)[::-1], id="reversed"),
        pytest.param(np.random.default_rng(0).permutation(20), id="shuffled"),
        pytest.param(np.delete(range(20), 5), id="without bad band"),
    ],
)
def test_classify_matches_bands_by_wavelength(runner, reference, bands):
    image = runner.write_image(CUBE[bands], wavelengths=WAVELENGTHS[bands])
    assert_classified_like_reference(runner, image, reference)


def test_classify_applies_declared_scales(runner):
    runner.train(runner.write_image(scale=1e-4))
    other_runner = WorkflowRunner(runner.directory / "other")
    unit_image = runner.write_image(CUBE / 1e4, "unit.tif")
    rescaled_image = runner.write_image(CUBE * 5, "rescaled.tif", scale=2e-5)
    assert_classified_like_reference(other_runner, unit_image, runner)
    assert_classified_like_reference(other_runner, rescaled_image, runner)


@pytest.mark.parametrize("factor", [1e-4, 0.01, 0.1, 10.0, 100.0])
def test_classify_rejects_undeclared_scale(runner, reference, factor):
    image = runner.write_image(CUBE * factor, wavelengths=WAVELENGTHS)
    with pytest.raises(UserError, match="another scale"):
        runner.classify(image, reference.model)


@pytest.mark.parametrize("wavelengths", [np.arange(395, 600, 6.5), np.arange(604, 390, -11.0)])
def test_classify_resamples_other_sensor(runner, reference, wavelengths):
    values = make_interp_spline(WAVELENGTHS, CUBE, k=1)(wavelengths)
    image = runner.write_image(values, wavelengths=wavelengths)
    assert (runner.classify(image, reference.model) == TRUTH).mean() > 0.98
    assert "resampled" in runner.log


def test_classify_with_extent_equals_crop_of_full_map(runner, reference):
    image = runner.write_image(wavelengths=WAVELENGTHS)
    extent = Extent(500105, 5799705, 500295, 5799935)
    class_map = runner.classify(image, reference.model, extent=extent)
    np.testing.assert_array_equal(class_map, TRUTH[6:30, 10:30])
    np.testing.assert_allclose(runner.confidence, reference.confidence[6:30, 10:30], atol=1e-4)
    assert read_grid(runner.maps.classes).transform[::3] == (500100, 5799940)


def test_classify_with_extent_of_wide_bil_equals_crop_of_geotiff_map(runner, reference):
    values = np.tile(np.where(NODATA_MASK, 0, CUBE), (1, 1, 70))
    geotiff = runner.write_image(values, wavelengths=WAVELENGTHS)
    expected_map = runner.classify(geotiff, reference.model)[3:, 13:2790]
    expected_confidence = runner.confidence[3:, 13:2790]

    path = factories.write_envi(runner.get_path("a.bil"), values, "bil", wavelength=WAVELENGTHS)
    extent = Extent(500130, 0, 527900, 5799970)
    class_map = runner.classify(RasterSource(path), reference.model, extent=extent)
    np.testing.assert_array_equal(class_map, expected_map)
    np.testing.assert_allclose(runner.confidence, expected_confidence, atol=1e-3)


def test_classify_marks_novel_pixels_unclassified_and_normalises_probabilities(runner, reference):
    unclassified_code = 4
    values = np.where(NODATA_MASK, 0, CUBE)
    sawtooth_spectrum = np.linspace(9000, 500, 20) * (1 + np.arange(20) % 2)
    values[:, 34:, 34:] = sawtooth_spectrum[:, None, None]
    image = runner.write_image(values, wavelengths=WAVELENGTHS)

    class_map = runner.classify(image, reference.model, min_confidence=0.3)

    is_low_confidence = (runner.confidence < 0.3) & ~NODATA_MASK
    np.testing.assert_array_equal(class_map == unclassified_code, is_low_confidence)
    assert (class_map[34:, 34:] == unclassified_code).all()
    assert (class_map[:30] == TRUTH[:30])[~NODATA_MASK[:30]].mean() > 0.9
    assert (runner.confidence[NODATA_MASK] == -1).all()

    probabilities = factories.read_raster(runner.maps.probabilities)
    np.testing.assert_allclose(probabilities.sum(axis=0)[~NODATA_MASK], 1, atol=1e-3)
    assert (probabilities[:, NODATA_MASK] == -1).all()
    is_classified = np.isin(class_map, [1, 2, 3])
    assert (probabilities.argmax(axis=0) + 1 == class_map)[is_classified].all()


def test_train_uses_second_image_with_other_crs_and_band_order(runner):
    transform = (14, 1e-4, 0, 50, 0, -1e-4)
    second_image = runner.write_image(
        CUBE[::-1], "second.tif", transform=transform, epsg=4326, wavelengths=WAVELENGTHS[::-1]
    )
    polygon, code = make_class_polygons(transform=transform)[2]
    with translate_gdal_errors("test"):
        path = runner.get_path("second.gpkg")
        factories.write_vector(path, [(polygon, {"class": code})], epsg=4326)
        reprojected = gdal.VectorTranslate("", path, format="Memory", dstSRS="EPSG:32633")
        second_labels = [
            (feature.geometry().ExportToWkt(), code) for feature in reprojected.GetLayer()
        ]
    images = [runner.write_image(wavelengths=WAVELENGTHS), second_image]
    class_map = runner.train(images, make_class_polygons()[:2] + second_labels)
    np.testing.assert_array_equal(class_map, TRUTH)
    assert read_card(runner.model).history["training_pixels"] == [36, 36, 36]


def test_train_tolerates_further_images_without_labels_or_data(runner):
    distant_transform = (600000, 10, 0, 5800000, 0, -10)
    images = [
        runner.write_image(),
        runner.write_image(CUBE, "unlabelled.tif", transform=distant_transform),
        runner.write_image(np.zeros_like(CUBE), "empty.tif", transform=distant_transform),
    ]
    class_map = runner.train(images, validation=make_class_polygons(row=20))
    np.testing.assert_array_equal(class_map, TRUTH)
    assert runner.scores.overall_accuracy == 1


@pytest.mark.parametrize(
    "label_values, expected_codes, min_accuracy",
    [
        ((1, 2, 3), (1, 2, 3), 1),
        ((3, 1, 2), (3, 1, 2), 1),
        ((7, 2, 1), (7, 2, 1), 1),
        # The unlabelled third stripe is mapped as noise, which makes training choose smoothing.
        (("b", "a"), (2, 1), 0.98),
    ],
)
def test_fine_tuning_learns_same_or_other_classes(
    runner, reference, label_values, expected_codes, min_accuracy
):
    image = runner.write_image(CUBE[::-1], wavelengths=WAVELENGTHS[::-1])
    labels = make_class_polygons(label_values)
    class_map = runner.train(image, labels, base_model=reference.model, epochs=None)
    is_labelled_stripe = np.isin(TRUTH, range(1, len(label_values) + 1))
    expected = np.take(expected_codes, TRUTH[is_labelled_stripe] - 1)
    assert (class_map[is_labelled_stripe] == expected).mean() >= min_accuracy


def test_classify_keeps_existing_map_when_result_would_be_empty(runner, reference):
    expected = runner.classify(runner.write_image(wavelengths=WAVELENGTHS), reference.model)
    empty_image = runner.write_image(np.zeros_like(CUBE), wavelengths=WAVELENGTHS)
    with pytest.raises(UserError, match="would be empty"):
        runner.classify(empty_image, reference.model)
    np.testing.assert_array_equal(factories.read_raster(runner.maps.classes), expected)
