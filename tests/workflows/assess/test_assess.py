"""Assessing a map against polygons and rasters."""

from functools import partial

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from hsimamba_plugin.core.errors import Cancelled, UserError
from hsimamba_plugin.core.feedback import Feedback
from hsimamba_plugin.core.sources import Category, RasterLabels, RasterSource
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.geo.maps.writer import MapWriter
from hsimamba_plugin.modelcard import ClassInfo
from support.factories import (
    make_box_wkt,
    make_grid,
    make_vector_labels,
    read_raster,
    write_raster,
)

STYLE = (
    Category(1, "Water", "#336699"),
    Category(2, "Forêt", "#336699"),
    Category(3, "Town", "#336699"),
)
MAP_CODES = np.tile(np.repeat([1, 2, 3], [80, 15, 5]).astype(np.uint8), (100, 1))
# The codes of these two polygons are swapped relative to the map, but their names are correct.
NAMED_FEATURES = [(make_box_wkt(0, 0, 2, 2), 2, "water "), (make_box_wkt(0, 80, 2, 2), 1, "FORÊT")]


class RecordingFeedback(Feedback):
    def __init__(self):
        self.lines = []

    def info(self, text):
        self.lines.append(text)

    warn = info


class CancelAfterScoringFeedback(RecordingFeedback):
    def cancelled(self):
        return any("Overall accuracy" in line for line in self.lines)


@pytest.fixture
def assess_stripes(tmp_path, assess_to_json):
    """A function that assesses a map of three vertical stripes, by default with `STYLE`."""
    classmap = RasterSource(write_raster(tmp_path / "map.tif", MAP_CODES))
    return partial(assess_to_json, classmap, categories=STYLE)


def test_assess_matches_sklearn_on_reference_raster(assess_to_json, tmp_path):
    rng = np.random.default_rng(0)
    true_codes = rng.choice([0, -5, 2, 311, 40], (1100, 30))
    is_copied = rng.random(true_codes.shape) < 0.7
    map_codes = np.where(is_copied, true_codes, rng.choice([2, 9, 99], true_codes.shape))
    map_codes[map_codes == 40] = 2
    report = assess_to_json(
        RasterSource(write_raster(tmp_path / "map.tif", map_codes, nodata=99)),
        RasterLabels(RasterSource(write_raster(tmp_path / "reference.tif", true_codes))),
    )

    is_scored = (true_codes != 0) & (map_codes != 99)
    scored_codes = (true_codes[is_scored], map_codes[is_scored])
    codes = [entry["code"] for entry in report["classes"]]
    expected = confusion_matrix(*scored_codes, labels=codes)
    assert report["confusion_matrix"]["cells"] == expected.tolist()
    assert report["kappa"] == pytest.approx(cohen_kappa_score(*scored_codes))
    nodata_count = ((true_codes != 0) & (map_codes == 99)).sum()
    assert "0 is treated as unlabelled" in report["notes"][0]
    assert report["notes"][1:] == [
        f"{nodata_count:,} labelled pixels on the map's nodata: left out."
    ]
    assert not report["area_adjusted"]
    assert report["overall_accuracy_interval"] is None


def test_assess_pairs_classes_by_name_and_logs_pairs(assess_stripes):
    feedback = RecordingFeedback()
    reference = make_vector_labels([*NAMED_FEATURES, (make_box_wkt(5, 95, 1, 2), 3, "Cloud")])
    report = assess_stripes(reference, feedback=feedback)
    assert report["overall_accuracy"] == 0.8
    assert report["confusion_matrix"]["rows"] == ["Water", "Forêt", "Town", "Cloud"]
    assert report["not_assessed"] == ["Town"]
    assert {"  water (2) -> Water (1)", "  Cloud (3) -> not in the map"} <= set(feedback.lines)


def test_assess_pairs_classes_by_code_when_map_has_no_names(assess_stripes):
    assert (
        assess_stripes(make_vector_labels(NAMED_FEATURES), categories=())["overall_accuracy"] == 0
    )


def test_assess_accepts_any_code_with_the_true_name(assess_stripes):
    style = [Category(1, "Water", ""), Category(2, "Land", ""), Category(3, "Land", "")]
    reference = make_vector_labels([(make_box_wkt(0, 90, 1, 10), "Land")])
    assert assess_stripes(reference, categories=style)["overall_accuracy"] == 1


@pytest.mark.parametrize(("value", "style"), [("Sand", STYLE), (8, STYLE), ("Water", ())])
def test_assess_rejects_reference_without_matching_class(assess_stripes, tmp_path, value, style):
    with pytest.raises(UserError, match=rf"No class of labels \({value}\) matches"):
        assess_stripes(make_vector_labels([(make_box_wkt(0, 0, 2, 2), value)]), categories=style)
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"]


def test_assess_counts_unclassified_pixels_as_errors(assess_to_json, tmp_path):
    classes = [ClassInfo(0, "Water", "#0000ff"), ClassInfo(5, "Town", "#ff0000")]
    path = str(tmp_path / "map.tif")
    grid = make_grid(2, 4)
    with MapWriter(grid, classes, path, unclassified=True) as writer:
        writer.write(grid.window, np.array([[0, 0, 2, -1], [1, 1, 1, 1]]))
    reference = make_vector_labels(
        [(make_box_wkt(0, 0, 1, 4), "Water"), (make_box_wkt(1, 0, 1, 4), "Town")]
    )
    report = assess_to_json(RasterSource(path), reference)
    assert report["confusion_matrix"]["cells"] == [[2, 0, 1], [0, 4, 0]]
    assert report["unclassified"] == {"map_pixels": 1, "map_share": 1 / 7, "map_area_m2": 100}


def test_assess_weights_sample_of_large_polygons(assess_stripes):
    reference = make_vector_labels(
        [(make_box_wkt(0, 0, 100, 90), 1), (make_box_wkt(0, 90, 100, 10), 3)]
    )
    report = assess_stripes(reference, max_vector_pixels=2000)
    assert report["samples"] == 10_000
    assert report["overall_accuracy"] == pytest.approx(0.85, abs=0.02)
    assert "a sample of 1,000" in report["notes"][0]


def test_assess_keeps_previous_report_when_cancelled(assess_stripes, tmp_path):
    assess_stripes(make_vector_labels([(make_box_wkt(0, 0, 3, 3), 1)]))
    expected = (tmp_path / "report.html").read_bytes()
    reference = make_vector_labels([(make_box_wkt(0, 0, 2, 2), 1)])
    with pytest.raises(Cancelled):
        assess_stripes(reference, feedback=CancelAfterScoringFeedback())
    assert (tmp_path / "report.html").read_bytes() == expected


@pytest.mark.slow
def test_assess_finds_no_error_between_indian_pines_polygons_and_raster(assess_to_json, data):
    directory = data / "indian_pines"
    classmap = RasterSource(str(directory / "fields.tif"))
    report = assess_to_json(classmap, read_vector_labels(str(directory / "fields.gpkg"), "code"))
    assert report["overall_accuracy"] == 1
    assert report["samples"] == (read_raster(classmap.path) > 0).sum()
