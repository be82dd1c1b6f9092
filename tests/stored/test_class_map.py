"""Class maps and sample points as version 0.1.0 wrote them. Never regenerate these files.

`map.tif` is a 40 x 40 map from a model trained on three 6 x 6 polygons with text classes.
`finished.tif`, `areas.csv` and `polygons.gpkg` are its post-processed outputs, and `sample.gpkg`
is a labelled stratified sample of it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.io.roles import RasterRole, identify_raster
from hsimamba_plugin.geo.maps.metadata import TRAINING_KEY
from hsimamba_plugin.geo.maps.reader import ClassMap
from support import factories

STORED_DIRECTORY = Path(__file__).parent / "class_map"
CLASS_NAMES = ["Water", "Forêt 森林", "Soil"]
TRAINING_ROW = 4


@pytest.fixture
def directory(tmp_path):
    """A writable copy of the stored files."""
    return Path(shutil.copytree(STORED_DIRECTORY, tmp_path / "class_map"))


def write_reference(path, top_rows):
    """Write a 6 x 6 polygon of each class at each of `top_rows`."""
    features = [
        (factories.make_box_wkt(row, 4 + 13 * index, 6, 6), {"class": name})
        for row in top_rows
        for index, name in enumerate(CLASS_NAMES)
    ]
    return factories.write_vector(path, features)


def read_metadata_item(path, key):
    return json.loads(ClassMap(RasterSource(str(path))).raster.dataset.GetMetadataItem(key))


def test_class_map_reads_stored_legend(directory):
    class_map = ClassMap(RasterSource(str(directory / "map.tif")))
    assert [(info.code, info.name, info.color) for info in class_map.classes] == [
        (1, "Forêt 森林", "#1f7a34"),
        (2, "Soil", "#b08452"),
        (3, "Water", "#2f74d0"),
    ]
    assert class_map.code_to_label == {1: "Forêt 森林", 2: "Soil", 3: "Water"}


def test_footprint_round_trips_stored_training_ground(directory):
    (footprint,) = ClassMap(RasterSource(str(directory / "map.tif"))).training_footprints
    (expected,) = read_metadata_item(directory / "map.tif", TRAINING_KEY)["training_ground"]
    actual = json.loads(json.dumps(footprint.to_dict()))
    assert list(actual) == list(expected)
    assert list(actual["grid"].items()) == list(expected["grid"].items())
    assert actual["image"] == "image.tif"
    # The compressed bytes depend on the zlib build, so compare the decoded runs.
    np.testing.assert_array_equal(
        type(footprint).from_dict(actual).run_bounds, footprint.run_bounds
    )
    assert np.diff(footprint.run_bounds)[::2].sum() == 3 * 36


def test_identify_recognizes_stored_companion_files(directory):
    class_map = identify_raster(directory / "map.tif")
    assert class_map.role is RasterRole.MAP
    assert class_map.partners == ("map_confidence.tif", "map_probabilities.tif")
    assert identify_raster(directory / "map_confidence.tif").role is RasterRole.CONFIDENCE
    assert identify_raster(directory / "map_probabilities.tif").role is RasterRole.PROBABILITIES


@pytest.mark.parametrize(
    ("file_name", "expected_cells"),
    [
        ("map.tif", [[36, 0, 0], [0, 36, 0], [0, 0, 36]]),
        ("finished.tif", [[72, 0, 0], [0, 36, 0], [0, 0, 0]]),  # two classes were merged
    ],
)
def test_assess_excludes_stored_training_footprint(directory, file_name, expected_cells):
    reference = write_reference(directory / "reference.gpkg", [TRAINING_ROW, 20])
    report_path = directory / "report.json"
    api.assess(directory / file_name, reference, field="class", report_json=report_path)
    report = json.loads(report_path.read_text("utf-8"))
    assert report["confusion_matrix"]["cells"] == expected_cells


@pytest.mark.parametrize(
    ("file_name", "expected_accuracy", "expected_kappa"),
    [("map.tif", 0.9006593045, 0.8508915570), ("finished.tif", 0.9178303571, 0.8202178445)],
)
def test_assess_weights_stored_sample_by_stratum(
    directory, file_name, expected_accuracy, expected_kappa
):
    scores = api.assess(directory / file_name, directory / "sample.gpkg", field="reference")
    assert scores.overall_accuracy == pytest.approx(expected_accuracy)
    assert scores.kappa == pytest.approx(expected_kappa)


def test_finish_replaces_stored_outputs_with_equal_ones(directory):
    if int(gdal.VersionInfo()) < 3080000:
        # GDAL 3.6 cannot drop the spatial index triggers of the stored GeoPackage 1.4.
        (directory / "polygons.gpkg").unlink()
    corrections = factories.write_vector(
        directory / "corrections.gpkg", [(factories.make_box_wkt(30, 2, 5, 5), {"class": "Road"})]
    )
    result = api.finish(
        directory / "map.tif",
        directory / "finished.tif",
        corrections=corrections,
        field="class",
        merge="Forêt 森林, Soil = Land",
        min_area=0.05,
        polygons=directory / "polygons.gpkg",
        areas=directory / "areas.csv",
    )
    assert result.hectares == {"Water": 5.28, "Road": 0.25, "Land": 10.47}
    assert result.polygons == str(directory / "polygons.gpkg")  # no second layer was added
    np.testing.assert_array_equal(
        factories.read_raster(result.classes),
        factories.read_raster(STORED_DIRECTORY / "finished.tif"),
    )
    for file_name in ("areas.csv", "finished.qml"):
        assert (directory / file_name).read_bytes() == (STORED_DIRECTORY / file_name).read_bytes()
    for key in ("HSIMAMBA_CLASSES", "HSIMAMBA_TRAINING"):
        expected = read_metadata_item(STORED_DIRECTORY / "finished.tif", key)
        assert read_metadata_item(result.classes, key) == expected


def test_finish_resolves_merged_class_of_stored_finished_map(directory):
    corrections = factories.write_vector(
        directory / "corrections.gpkg", [(factories.make_box_wkt(30, 2, 5, 5), {"class": "Soil"})]
    )
    result = api.finish(
        directory / "finished.tif", directory / "second.tif", corrections=corrections, field="class"
    )
    assert result.hectares == {"Land": 10.72, "Water": 5.28}
