"""Assessing a map against a stratified sample, including one that the user has edited."""

from dataclasses import replace

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import Category, RasterSource
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.geo.maps.vector_output import save_layer
from hsimamba_plugin.workflows.assess.sample_points import sample_points
from support.factories import (
    TRANSFORM,
    make_box_wkt,
    make_point_wkt,
    make_vector_labels,
    write_raster,
)

CLASS_NAMES = {1: "Water", 2: "Forêt", 3: "Town"}
STYLE = tuple(Category(code, name, "#336699") for code, name in CLASS_NAMES.items())
MAP_CODES = np.tile(np.repeat([1, 2, 3], [80, 15, 5]).astype(np.uint8), (100, 1))
TRUE_CODES = MAP_CODES.copy()  # with the two errors below, the map's accuracy is 89.5 %
TRUE_CODES[:10, :80] = 2
TRUE_CODES[:50, 95:] = 1


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A sample of 300 points, labelled with the true codes and read back from a shapefile."""
    directory = tmp_path_factory.mktemp("sample")
    points = sample_points(RasterSource(write_raster(directory / "map.tif", MAP_CODES)), 300)
    rows = ((np.array(points.y) - TRANSFORM[3]) // TRANSFORM[5]).astype(int)
    cols = ((np.array(points.x) - TRANSFORM[0]) // TRANSFORM[1]).astype(int)
    points.fields["reference"] = TRUE_CODES[rows, cols].astype(str).tolist()
    path = save_layer(points, str(directory / "sample.shp"), "points")
    return read_vector_labels(path, "reference")


@pytest.fixture
def assess_map(tmp_path, assess_to_json):
    """A function that assesses an array of codes, by default the sampled map."""

    def run_assess(reference, map_codes=MAP_CODES):
        classmap = RasterSource(write_raster(tmp_path / "map.tif", map_codes))
        return assess_to_json(classmap, reference, categories=STYLE)

    return run_assess


def map_features(labels, function):
    return replace(labels, features=[function(feature) for feature in labels.features])


def select_stratum(labels, code):
    return [feature for feature in labels.features if feature.attributes["stratum"] == code]


def split_first_point(labels):
    """Return the first point of stratum 1, and all other points."""
    first = select_stratum(labels, 1)[0]
    return first, [feature for feature in labels.features if feature is not first]


def make_feature(wkt, value):
    return make_vector_labels([(wkt, value)]).features[0]


def test_sample_gives_area_adjusted_accuracy_and_areas(assess_map, sample, tmp_path):
    report = assess_map(sample)
    stratum_accuracies = [
        np.mean([feature.value == str(code) for feature in select_stratum(sample, code)])
        for code in CLASS_NAMES
    ]
    assert report["area_adjusted"]
    assert report["cautions"] == []
    expected_accuracy = np.dot(stratum_accuracies, [0.8, 0.15, 0.05])
    assert report["overall_accuracy"] == pytest.approx(expected_accuracy)
    low, high = report["overall_accuracy_interval"]
    assert low < 0.895 < high
    for entry in report["classes"]:
        low, high = entry["adjusted_area_m2_interval"]
        assert low < 100 * (entry["code"] == TRUE_CODES).sum() < high
    assert "Adjusted<br>area, ha" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("step", [1, 2])
def test_sample_labelled_with_names_gives_same_figures(assess_map, sample, step):
    def replace_code_with_name(feature):
        if feature.id % step:
            return feature
        return replace(feature, value=CLASS_NAMES[int(feature.value)])

    actual = assess_map(map_features(sample, replace_code_with_name))
    assert actual["classes"] == assess_map(sample)["classes"]


def test_sample_without_design_fields_is_not_adjusted(assess_map, sample):
    reference = map_features(sample, lambda feature: replace(feature, attributes={}))
    assert not assess_map(reference)["area_adjusted"]


def test_sample_with_unrelated_integer_fields_is_not_adjusted(assess_map, sample):
    def replace_attributes(feature):
        code = int(feature.value)
        return replace(feature, attributes={"a": code, "b": 900 * code, "c": 100})

    assert not assess_map(map_features(sample, replace_attributes))["area_adjusted"]


def test_sample_stratum_is_rejected_as_class_field(assess_map, sample):
    with pytest.raises(UserError, match="copied from the map") as error:
        assess_map(read_vector_labels(sample.source, "stratum"))
    assert error.value.options == {"field": "stratum"}


@pytest.mark.parametrize(
    "map_codes",
    [TRUE_CODES, MAP_CODES[:, ::-1], np.where(MAP_CODES == 3, 1, MAP_CODES)],
    ids=["perfect", "mirrored", "merged"],
)
def test_sample_keeps_original_weights_on_another_map(assess_map, sample, map_codes):
    report = assess_map(sample, map_codes)
    low, high = report["overall_accuracy_interval"]
    assert report["area_adjusted"]
    assert low <= np.mean(map_codes == TRUE_CODES) <= high < low + 0.12


def test_sample_estimates_accuracy_of_cropped_map(assess_map, sample):
    low, high = assess_map(sample, MAP_CODES[:, :90])["overall_accuracy_interval"]
    assert low < np.mean((MAP_CODES == TRUE_CODES)[:, :90]) < high


@pytest.mark.parametrize("rename", [str.upper, lambda name: name[::-1]], ids=["upper", "reversed"])
@pytest.mark.parametrize("map_codes", [MAP_CODES, TRUE_CODES], ids=["original", "other"])
def test_sample_with_renamed_fields_keeps_weights(assess_map, sample, rename, map_codes):
    def rename_attributes(feature):
        attributes = {rename(name): value for name, value in feature.attributes.items()}
        return replace(feature, attributes=attributes)

    renamed = replace(map_features(sample, rename_attributes), field=rename("reference"))
    assert assess_map(renamed, map_codes)["classes"] == assess_map(sample, map_codes)["classes"]


def test_sample_warns_of_unlabelled_and_deleted_points(assess_map, sample):
    unlabelled = [replace(feature, value=None) for feature in sample.features[:20]]
    report = assess_map(replace(sample, features=unlabelled + sample.features[20:-10]))
    assert report["area_adjusted"]
    assert report["samples"] == 270
    assert report["cautions"][0].startswith("30 of 300 points had no label")


def test_sample_warns_of_strata_with_few_or_no_points(assess_map, sample):
    features = select_stratum(sample, 1) + select_stratum(sample, 2)[:1]
    report = assess_map(replace(sample, features=features))
    assert "No point is labelled in 5 % of the map: Town." in report["cautions"][1]
    assert "approximate for: Forêt." in report["cautions"][2]
    assert report["classes"][2]["adjusted_area_m2"] is None


def test_sample_excludes_added_and_moved_points(assess_map, sample):
    first, other_points = split_first_point(sample)
    moved = replace(first, wkb=make_feature(make_point_wkt(0, 82), "2").wkb)
    added = replace(make_feature(make_point_wkt(0, 81), "2"), id=999)
    report = assess_map(replace(sample, features=[*other_points, moved, added]))
    assert report["classes"] == assess_map(replace(sample, features=other_points))["classes"]
    assert "(id 999) added" in report["cautions"][0]
    assert "moved into another class" in report["cautions"][1]


def test_sample_counts_duplicated_or_buffered_point_once(assess_map, sample):
    first, other_points = split_first_point(sample)
    duplicated = [first, replace(first, id=999)]
    buffered = [replace(first, wkb=make_feature(make_box_wkt(0, 0, 3, 3), 1).wkb)]
    for edited_points in (duplicated, buffered):
        report = assess_map(replace(sample, features=edited_points + other_points))
        assert report["area_adjusted"]
        assert report["samples"] == 300
