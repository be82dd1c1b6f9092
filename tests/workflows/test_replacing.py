"""Which existing files an output may replace, and which stale companions it removes."""

import csv
import shutil
from pathlib import Path

import pytest
from osgeo import ogr

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.labels.readers.layer_summary import list_layer_summaries
from hsimamba_plugin.geo.maps.vector_output import PointLayer, save_layer
from support import factories, trained_model

pytestmark = pytest.mark.slow

SAMPLE = PointLayer(
    factories.get_crs_wkt(), [500005.0], [5799995.0], {"reference": [""], "name": ["=1+1"]}
)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    factories.write_raster("a.tif", factories.make_scene()[0])
    factories.write_raster("truth.tif", factories.make_scene()[1])
    trained_model.write_labels(Path("labels.gpkg"))
    trained_model.write_model("m.hsimamba")


def test_outputs_never_replace_file_of_another_kind():
    shutil.copy("a.tif", "b.tif")
    shutil.copy("a.tif", "c_confidence.tif")
    shutil.copy("labels.gpkg", "other.gpkg")
    for name in ("n.html", "n.json", "n.csv"):
        Path(name).write_text("notes")
    expected = trained_model.snapshot_directory(".")
    for run_job in (
        lambda: api.classify("a.tif", "m.hsimamba", "b.tif"),
        lambda: api.classify("a.tif", "m.hsimamba", "truth.tif"),
        lambda: api.classify("a.tif", "m.hsimamba", "c.tif", confidence=True),
        lambda: api.train("a.tif", "labels.gpkg", "other.gpkg", field="code"),
        lambda: api.assess("truth.tif", "truth.tif", report="n.html"),
        lambda: api.assess("truth.tif", "truth.tif", report_json="n.json"),
        lambda: api.assess("truth.tif", "truth.tif", matrix="n.csv"),
        lambda: save_layer(SAMPLE, "n.csv", "sample points"),
    ):
        with pytest.raises(UserError, match="left as it is"):
            run_job()
    assert trained_model.snapshot_directory(".") == expected


def test_train_replaces_earlier_outputs_and_removes_stale_companions():
    outputs = {
        "report": "r.html",
        "report_json": "r.json",
        "matrix": "r.csv",
        "classmap": "map.tif",
    }
    for has_companions in (True, True, False):
        api.train(
            "a.tif",
            "labels.gpkg",
            "m.hsimamba",
            field="code",
            folds=0,
            epochs=1,
            confidence=has_companions,
            probabilities=has_companions,
            **outputs,
        )
        assert len(list(Path().glob("map_*"))) == 2 * has_companions


def test_classify_preserves_confidence_raster_that_is_input_or_unrelated():
    api.classify("a.tif", "m.hsimamba", "map.tif", confidence=True)
    shutil.copy("map_confidence.tif", "second_confidence.tif")
    api.classify("a.tif", "m.hsimamba", "map.tif", mask="map_confidence.tif")
    api.classify("a.tif", "m.hsimamba", "second.tif")
    assert len(list(Path().glob("*_confidence.tif"))) == 2


def test_save_layer_adds_to_geopackage_and_preserves_labelled_sample():
    expected = list_layer_summaries("labels.gpkg")
    for _ in range(2):
        assert (
            save_layer(SAMPLE, "labels.gpkg", "sample points")
            == "labels.gpkg|layername=sample_points"
        )
    ogr.Open("labels.gpkg", 1).ExecuteSQL("UPDATE sample_points SET reference = 'Water'")
    assert save_layer(SAMPLE, "labels.gpkg", "sample points").endswith("=sample_points_2")
    layers = list_layer_summaries("labels.gpkg")
    assert layers[:1] == expected
    assert len(layers) == 3


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "csv", "fgb", "sqlite"])
def test_save_layer_replaces_unlabelled_points(suffix):
    for _ in range(2):
        assert save_layer(SAMPLE, f"p.{suffix}", "sample points") == f"p.{suffix}"
    assert [layer["features"] for layer in list_layer_summaries(f"p.{suffix}")] == [1]


def test_save_layer_escapes_formula_in_csv():
    save_layer(SAMPLE, "p.csv", "sample points")
    (row,) = csv.DictReader(Path("p.csv").read_text("utf-8-sig").splitlines())
    assert row["name"] == "'=1+1"


def test_outputs_never_contain_input_directory_name(tmp_path):
    client = tmp_path / "client_x"
    client.mkdir()
    image, labels, base, mask = (
        shutil.move(name, client) for name in ("a.tif", "labels.gpkg", "m.hsimamba", "truth.tif")
    )
    outputs = {"report": "out/r.html", "report_json": "out/r.json"}
    api.train(
        image,
        labels,
        "out/m.hsimamba",
        field="code",
        mask=mask,
        base_model=base,
        epochs=1,
        **outputs,
    )
    api.classify_many([image, client / "missing.tif"], base, "out", confidence=True)
    api.assess(mask, labels, field="code", report="out/assessed.html")
    assert [path.name for path in Path("out").iterdir() if b"client_x" in path.read_bytes()] == []
