"""Every algorithm from a script, from qgis_process and in the batch dialog."""

import json
import subprocess
from pathlib import Path

import processing
import pytest
from osgeo import gdal
from qgis.core import QgsVectorLayer

from hsimamba_plugin import api
from hsimamba_plugin.processing.provider import ALGORITHMS
from support import factories, sensor_products, trained_model
from support.runner import CUBE, TRUTH
from support.trained_model import CLASS_NAMES, compute_agreement
from support.xvfb import run_desktop

ALGORITHM_NAMES = [algorithm.NAME for algorithm in ALGORITHMS]
INVERSE_TRANSFORM = gdal.InvGeoTransform(factories.TRANSFORM)
# The parameter and the file suffix of each algorithm's main output.
MAIN_OUTPUTS = {
    "trainandclassify": ("OUTPUT", ".tif"),
    "train": ("OUTPUT_MODEL", ".hsimamba"),
    "classify": ("OUTPUT", ".tif"),
    "suggest": ("OUTPUT", ".gpkg"),
    "assess": ("OUTPUT_REPORT", ".html"),
    "samplepoints": ("OUTPUT", ".gpkg"),
    "finish": ("OUTPUT", ".tif"),
    "importproduct": ("OUTPUT", ".tif"),
    "stack": ("OUTPUT", ".vrt"),
    "exportspectra": ("OUTPUT", ".sli"),
    "example": ("FOLDER", ""),
}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("qgis_app")]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The input parameters of each algorithm."""
    directory = tmp_path_factory.mktemp("inputs")
    image = trained_model.write_scene(directory / "image.tif")
    model = trained_model.write_model(directory / "model.hsimamba")
    truth = factories.write_raster(directory / "truth.tif", TRUTH)
    labels = trained_model.write_labels(directory / "labels.gpkg")
    labelled_image = {"INPUT": image, "TRAINING": labels, "CLASS_FIELD": "code"}
    return {
        "setup": {},
        "trainandclassify": labelled_image | {"FOLDS": 0},
        "train": labelled_image | {"FOLDS": 0},
        "classify": {"INPUT": image, "MODEL": model},
        "suggest": {"INPUT": image, "MODEL": model, "COUNT": 2},
        "assess": {"INPUT": truth, "REFERENCE": labels, "CLASS_FIELD": "code"},
        "samplepoints": {"INPUT": truth, "COUNT": 30},
        "finish": {"INPUT": truth, "MERGE": "3 = 2", "MIN_AREA": 0.5},
        "importproduct": {"INPUT": sensor_products.write_enmap(directory).path},
        "stack": {"INPUTS": image},
        "exportspectra": labelled_image,
        "example": {},
    }


def build_output_parameters(name, directory):
    if name not in MAIN_OUTPUTS:
        return {}
    parameter_name, suffix = MAIN_OUTPUTS[name]
    return {parameter_name: str(directory / f"{name}{suffix}")}


def assert_points_match_truth(path, class_field, expected_count):
    layer = QgsVectorLayer(path)
    assert layer.featureCount() == expected_count
    for feature in layer.getFeatures():
        col, row = gdal.ApplyGeoTransform(INVERSE_TRANSFORM, *feature.geometry().asPoint())
        code = TRUTH[int(row), int(col)]
        assert feature[class_field] in (code, CLASS_NAMES[code])


def assert_output_is_correct(name, parameters):
    if name not in MAIN_OUTPUTS:
        return
    output = parameters[MAIN_OUTPUTS[name][0]]
    match name:
        case "classify" | "trainandclassify":
            assert compute_agreement(output) > 0.99
        case "train":
            maps = api.classify(parameters["INPUT"], output, f"{output}.tif")
            assert compute_agreement(maps.classes) > 0.99
        case "suggest":
            assert_points_match_truth(output, "mapped_as", parameters["COUNT"])
        case "samplepoints":
            assert_points_match_truth(output, "stratum", parameters["COUNT"])
        case "assess":
            html = Path(output).read_text("utf-8")
            assert "100.0" in html
            assert "108 reference pixels" in html
        case "importproduct":
            assert api.info(output)["wavelength_range_nm"] == [418.2, 2445.3]
        case "finish":
            assert (factories.read_raster(output) == TRUTH.clip(max=2)).all()
        case "stack":
            assert (factories.read_raster(output) == CUBE).all()
        case "exportspectra":
            assert api.info(output)["spectra"] == 3
        case "example":
            assert api.info(f"{output}/indian_pines.tif")["bands"] == 200


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_processing_run_returns_declared_outputs(provider, inputs, tmp_path, name):
    parameters = inputs[name] | build_output_parameters(name, tmp_path)

    results = processing.run(f"hsimamba:{name}", dict(parameters))

    assert_output_is_correct(name, parameters)
    definitions = provider.algorithm(name).outputDefinitions()
    assert set(results) <= {definition.name() for definition in definitions}
    if name == "setup":
        assert results["READY"]


@pytest.mark.parametrize("name", ALGORITHM_NAMES)
def test_qgis_process_prints_only_json(build_qgis_process_command, inputs, tmp_path, name):
    outputs = build_output_parameters(name, tmp_path)
    parameters = inputs[name] | outputs
    if name == "trainandclassify":  # a relative path, and no other output than the map
        parameters["OUTPUT"] = Path(outputs["OUTPUT"]).name

    stdout = subprocess.check_output(build_qgis_process_command(name, parameters), cwd=tmp_path)

    results = json.loads(stdout)["results"]
    assert_output_is_correct(name, inputs[name] | outputs)
    for parameter_name in outputs:
        assert str(tmp_path / results[parameter_name]) == outputs[parameter_name]
    if name == "trainandclassify":  # with FOLDS=0
        assert results["OVERALL_ACCURACY"] is None
        assert results["AVERAGE_ACCURACY"] is None
        assert results["KAPPA"] is None


def test_batch_dialog_runs_every_algorithm_and_continues_past_invalid_scene(inputs, tmp_path):
    batches = {
        name: [inputs[name] | build_output_parameters(name, tmp_path)] for name in ALGORITHM_NAMES
    }
    scenes = [
        trained_model.write_scene(tmp_path / "first.tif"),
        factories.write_raster(tmp_path / "invalid.tif", factories.make_scene(bands=5)[0]),
        trained_model.write_scene(tmp_path / "last.tif", flipped=True),
    ]
    batches["classify"] = [
        inputs["classify"] | {"INPUT": scene, "OUTPUT": scene.replace(".tif", "_map.tif")}
        for scene in scenes
    ]
    (tmp_path / "batches.json").write_text(json.dumps(batches))

    script = Path(__file__).with_name("desktop_batch.py")
    run_desktop(script, tmp_path, TEST_DIRECTORY=str(tmp_path))

    observations = json.loads((tmp_path / "observations.json").read_text())
    # QGIS's batch dialog fails to list any algorithm's HTML output: see docs/guide/batches.md.
    assert [error for error in observations["errors"] if "addResult()" not in error] == []
    classify_log = observations["logs"].pop("classify")
    assert classify_log.count("correctly executed") == 2, classify_log
    assert "invalid.tif has 5 bands" in classify_log
    assert "Traceback" not in classify_log
    assert not list(tmp_path.glob("invalid_map*"))
    assert compute_agreement(tmp_path / "first_map.tif") > 0.9
    assert compute_agreement(tmp_path / "last_map.tif", flipped=True) > 0.9
    assert observations["legends"]["last_map.tif"] == list(CLASS_NAMES.values())
    for name, log in observations["logs"].items():
        assert "correctly executed" in log, log
        assert_output_is_correct(name, batches[name][0])
