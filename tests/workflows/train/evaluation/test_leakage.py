"""Guards against inflated accuracy: from training pixels in the test set, or mismatched codes."""

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from support import factories

pytestmark = pytest.mark.slow

# Each of the 12 x 12 fields has a random spectrum and one of three random classes. No model can
# generalise from one field to another, so an honest accuracy is about 0.33.
_rng = np.random.default_rng(0)
FIELD_SPECTRA = _rng.normal(2000, 300, (20, 12, 12))
FIELD_CODES = _rng.integers(1, 4, (12, 12))
SHUFFLED_FIELDS = _rng.permutation(144)
TRUTH = FIELD_CODES.repeat(8, axis=0).repeat(8, axis=1).astype(np.uint8)
SHIFTED_TRANSFORM = (499970.0, 10.0, 0.0, 5800020.0, 0.0, -10.0)
FINE_TUNING_OPTIONS = {"field": "code", "base_model": "base.hsimamba", "epochs": 2}


class RecordingFeedback(api.Feedback):
    def __init__(self):
        self.info_text = ""
        self.warning_text = ""

    def info(self, text):
        self.info_text += text

    def warn(self, text):
        self.warning_text += text


def write_acquisition(path, seed, is_shifted=False):
    """Write the fields with new noise, optionally on a grid with a different origin."""
    noise = np.random.default_rng(seed).normal(0, 40, (20, 96, 96))
    cube = (FIELD_SPECTRA.repeat(8, axis=1).repeat(8, axis=2) + noise).astype(np.uint16)
    if not is_shifted:
        return factories.write_raster(path, cube)
    padded_cube = np.pad(cube, ((0, 0), (2, 0), (3, 0)))
    return factories.write_raster(path, padded_cube, transform=SHIFTED_TRANSFORM)


def write_field_labels(path, field_indices):
    """Write a 4 x 4 polygon in each field. The class names sort differently from the codes."""
    features = []
    for row, col in zip(*np.divmod(field_indices, 12), strict=True):
        code = int(FIELD_CODES[row, col])
        polygon = factories.make_box_wkt(row * 8 + 2, col * 8 + 2, 4, 4)
        features.append((polygon, {"code": code, "name": "cab"[code - 1]}))
    return factories.write_vector(path, features)


def write_map_with_category_names(path, codes):
    codes[0, 0] = 0
    dataset = gdal.Open(factories.write_raster(path, codes), gdal.GA_Update)
    dataset.GetRasterBand(1).SetCategoryNames(["water", "grass", "soil"])
    return path


@pytest.fixture(scope="module")
def scene_directory(tmp_path_factory):
    """Two dates, three label files, a model of the first date, and its map of the second."""
    directory = tmp_path_factory.mktemp("leakage")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        write_field_labels("base.gpkg", SHUFFLED_FIELDS[:24])
        write_field_labels("disjoint.gpkg", SHUFFLED_FIELDS[24:48])
        write_field_labels("union.gpkg", SHUFFLED_FIELDS[:48])
        write_acquisition("first.tif", seed=1)
        write_acquisition("second.tif", seed=2, is_shifted=True)
        api.train("first.tif", "base.gpkg", "base.hsimamba", field="code", folds=0)
        api.classify("second.tif", "base.hsimamba", "map.tif")
    return directory


@pytest.fixture(autouse=True)
def enter_scene_directory(scene_directory, monkeypatch):
    monkeypatch.chdir(scene_directory)


@pytest.fixture(scope="module")
def single_date_estimate(scene_directory):
    paths = (scene_directory / name for name in ("first.tif", "base.gpkg", "single.hsimamba"))
    return api.train(*paths, field="code").overall_accuracy


@pytest.fixture(scope="module")
def fine_tuned_estimate(scene_directory):
    """The estimate after fine-tuning on labels of which half are the base model's.

    It is a mean over four seeds, as one estimate varies by 0.1 with the seed or with rounding.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(scene_directory)
        runs = [
            api.train(
                "second.tif", "union.gpkg", "tuned.hsimamba", seed=seed, **FINE_TUNING_OPTIONS
            )
            for seed in range(4)
        ]
    return np.mean([scores.overall_accuracy for scores in runs])


@pytest.mark.parametrize("labels", ["base.gpkg", ["base.gpkg", "base.gpkg"]])
def test_estimate_does_not_test_on_second_date_of_training_pixels(labels, single_date_estimate):
    scores = api.train(["first.tif", "second.tif"], labels, "m.hsimamba", field="code")
    assert scores.overall_accuracy == pytest.approx(single_date_estimate, abs=0.1)


def test_validation_excludes_training_pixels_of_other_date():
    images = ["first.tif", "second.tif"]
    labels = ["base.gpkg", "disjoint.gpkg"]
    with pytest.raises(UserError, match="on training pixels"):
        api.train(images, labels, "m.hsimamba", field="code", validation="union.gpkg")


def test_estimate_is_skipped_when_all_labels_are_in_base_footprint():
    scores = api.train("second.tif", "base.gpkg", "m.hsimamba", **FINE_TUNING_OPTIONS)
    assert scores.overall_accuracy is None


def test_estimate_excludes_labels_in_base_footprint(fine_tuned_estimate):
    assert fine_tuned_estimate < 0.6  # measured: 0.55, and 0.73 if the footprint is ignored


@pytest.mark.xfail(
    strict=True,
    reason="After fine-tuning on labels that carry no information, the estimate is optimistic: "
    "0.55, where chance is 0.33.",
)
def test_estimate_is_near_chance_for_random_labels_after_fine_tuning(fine_tuned_estimate):
    assert fine_tuned_estimate < 0.45


def test_assess_excludes_footprints_of_fine_tuned_model_and_its_base():
    options = {"classmap": "tuned.tif", "folds": 0, **FINE_TUNING_OPTIONS}
    api.train("second.tif", "disjoint.gpkg", "m.hsimamba", **options)
    feedback = RecordingFeedback()
    scores = api.assess("tuned.tif", "union.gpkg", field="code", feedback=feedback)
    assert scores.overall_accuracy is None
    assert "training pixels" in feedback.warning_text


def test_assess_excludes_training_footprint_from_vector_reference():
    expected = api.assess("map.tif", "disjoint.gpkg", field="code")
    assert api.assess("map.tif", "union.gpkg", field="code") == expected


def test_assess_excludes_training_footprint_from_raster_reference():
    feedback = RecordingFeedback()
    api.assess("map.tif", factories.write_raster("truth.tif", TRUTH), feedback=feedback)
    assert "384 labelled pixels on the model's own training pixels" in feedback.info_text


def test_training_footprint_excludes_masked_labels():
    is_north = np.indices(TRUTH.shape)[0] < 48
    mask = factories.write_raster("north.tif", is_north.astype(np.uint8))
    api.train("first.tif", "union.gpkg", "m.hsimamba", field="code", mask=mask, folds=0, epochs=2)
    api.classify("first.tif", "m.hsimamba", "unmasked.tif")
    feedback = RecordingFeedback()
    api.assess("unmasked.tif", "union.gpkg", field="code", feedback=feedback)
    southern_pixel_count = 16 * np.sum(SHUFFLED_FIELDS[:48] >= 72)
    assert f"Counted on {southern_pixel_count} reference pixels" in feedback.info_text


def test_estimate_is_skipped_for_one_large_polygon_per_class():
    features = [(factories.make_box_wkt(row, 0, 30, 96), {"code": row}) for row in (1, 60)]
    labels = factories.write_vector("two.gpkg", features)
    scores = api.train("first.tif", labels, "m.hsimamba", field="code", epochs=2)
    assert scores.overall_accuracy is None


def test_assess_does_not_match_auto_assigned_codes_to_reference_codes():
    options = {"field": "name", "classmap": "named.tif", "folds": 0, "epochs": 2}
    api.train("first.tif", "base.gpkg", "m.hsimamba", **options)
    with pytest.raises(UserError, match="were auto-assigned"):
        api.assess("named.tif", "disjoint.gpkg", field="code")
    assert api.assess("named.tif", "disjoint.gpkg", field="name").overall_accuracy is not None


def test_train_does_not_match_auto_assigned_codes_to_validation_codes():
    options = {"field": "name", "validation": "disjoint.gpkg", "validation_field": "code"}
    with pytest.raises(UserError, match="were auto-assigned"):
        api.train("first.tif", "base.gpkg", "rejected.hsimamba", **options)


@pytest.mark.parametrize(
    ("code_column", "name_column"), [("ID", "category"), ("LC", "LC_Type"), ("Value", "Class_Name")]
)
def test_assess_reads_class_names_from_third_party_attribute_table(code_column, name_column):
    table = gdal.RasterAttributeTable()
    table.CreateColumn(code_column, gdal.GFT_Integer, gdal.GFU_Generic)
    table.CreateColumn(name_column, gdal.GFT_String, gdal.GFU_Generic)
    for row, name in enumerate("cab"):
        table.SetValueAsInt(row, 0, 10 * row + 10)
        table.SetValueAsString(row, 1, name)
    path = factories.write_raster(f"{code_column}.tif", 10 * TRUTH)
    dataset = gdal.Open(path, gdal.GA_Update)
    dataset.GetRasterBand(1).SetDefaultRAT(table)
    del dataset
    assert api.assess(path, "base.gpkg", field="name").overall_accuracy == 1


def test_assess_scores_code_zero_when_map_and_reference_name_it():
    reference = write_map_with_category_names("zero.tif", TRUTH - 1)
    class_map = write_map_with_category_names("no_zero.tif", np.maximum(TRUTH - 1, TRUTH % 2))
    actual = api.assess(class_map, reference).overall_accuracy
    assert actual == pytest.approx(np.mean(TRUTH > 1), abs=1e-3)
