"""Errors and signals under qgis_process, and the rerun command in the report."""

import json
import shlex
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import processing
import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)

from hsimamba_plugin.modelcard import read_card
from support import factories, trained_model
from support.runner import CUBE, WorkflowRunner, make_class_polygons

DISTANT_TRANSFORM = (600000, 10, 0, 5800000, 0, -10)
# The algorithm, its parameters and a part of the message, for each kind of invalid input.
INVALID_RUNS = {
    "missing_field": (
        "trainandclassify",
        {"INPUT": "image.tif", "TRAINING": "labels.gpkg", "CLASS_FIELD": "kind"},
        'has no field "kind". Choose one of: fid, code.',
    ),
    "distant_labels": (
        "trainandclassify",
        {"INPUT": "image.tif", "TRAINING": "distant.gpkg", "CLASS_FIELD": "code"},
        "All labels of distant.gpkg lie outside the image",
    ),
    "band_count": (
        "classify",
        {"INPUT": "seven_bands.tif", "MODEL": "model.hsimamba"},
        "has 7 bands, but the model was trained on 20",
    ),
    "truncated_model": (
        "classify",
        {"INPUT": "image.tif", "MODEL": "truncated.hsimamba"},
        "truncated.hsimamba is damaged or is not an HSIMamba",
    ),
}

pytestmark = pytest.mark.slow


def make_features(*args, **kwargs):
    return [(wkt, {"code": code}) for wkt, code in make_class_polygons(*args, **kwargs)]


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    model = trained_model.write_model(directory / "model.hsimamba")
    (directory / "truncated.hsimamba").write_bytes(Path(model).read_bytes()[:-999])
    factories.write_raster(directory / "image.tif", CUBE)
    factories.write_raster(directory / "seven_bands.tif", CUBE[:7])
    factories.write_vector(directory / "labels.gpkg", make_features())
    distant_features = make_features((1, 2), transform=DISTANT_TRANSFORM)
    factories.write_vector(directory / "distant.gpkg", distant_features)
    return directory


@pytest.mark.parametrize("case", INVALID_RUNS)
def test_invalid_input_raises_one_line_and_writes_nothing(
    provider, input_directory, tmp_path, monkeypatch, case
):
    name, parameters, expected_text = INVALID_RUNS[case]
    monkeypatch.chdir(input_directory)

    with pytest.raises(QgsProcessingException) as raised:
        processing.run(f"hsimamba:{name}", parameters | {"OUTPUT": str(tmp_path / "map.tif")})

    (line,) = str(raised.value).splitlines()
    assert expected_text in line
    assert not list(tmp_path.iterdir())


# The first error arises while the inputs are read, and the second in the workflow.
@pytest.mark.parametrize("case", ["missing_field", "band_count"])
def test_qgis_process_prints_error_without_traceback(
    build_qgis_process_command, input_directory, case
):
    name, parameters, expected_text = INVALID_RUNS[case]
    command = build_qgis_process_command(name, parameters | {"OUTPUT": "map.tif"}, False)
    files_before = set(input_directory.iterdir())

    process = subprocess.run(command, cwd=input_directory, capture_output=True, text=True)

    output = process.stdout + process.stderr
    (error_line,) = [line for line in output.splitlines() if "ERROR" in line]
    assert process.returncode != 0
    assert expected_text in error_line
    assert expected_text in process.stderr
    assert "Traceback" not in output
    assert set(input_directory.iterdir()) == files_before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_cancels_qgis_process(build_qgis_process_command, input_directory, signal_number):
    parameters = {"INPUT": "image.tif", "TRAINING": "labels.gpkg", "CLASS_FIELD": "code"}
    parameters |= {"EPOCHS": 1_000_000, "OUTPUT": "map.tif"}
    command = build_qgis_process_command("trainandclassify", parameters)
    files_before = set(input_directory.iterdir())

    with subprocess.Popen(
        command, cwd=input_directory, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            # The run has begun once its staging directory exists.
            while set(input_directory.iterdir()) == files_before and process.poll() is None:
                time.sleep(0.1)
            process.send_signal(signal_number)
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()

    assert process.returncode > 0
    assert "Cancelled: no output was written" in stderr
    assert "Traceback" not in stderr
    assert set(input_directory.iterdir()) == files_before


def test_qgis_process_assesses_without_output_parameters(build_qgis_process_command, tmp_path):
    codes_by_col = {0: 1, 1: 2, 20: 2, 39: 3}  # the map has 1 in column 1
    features = [
        (factories.make_point_wkt(0, col), {"code": code}) for col, code in codes_by_col.items()
    ]
    parameters = {
        "INPUT": factories.write_raster(tmp_path / "map.tif", factories.make_scene()[1]),
        "REFERENCE": factories.write_vector(tmp_path / "reference.gpkg", features),
        "CLASS_FIELD": "code",
    }

    stdout = subprocess.check_output(build_qgis_process_command("assess", parameters))

    assert json.loads(stdout)["results"]["OVERALL_ACCURACY"] == 0.75


@pytest.fixture
def runner(tmp_path):
    return WorkflowRunner(tmp_path)


@pytest.fixture
def parameters(provider, runner):
    """The parameters of trainandclassify, except the training labels."""
    return {
        "INPUT": runner.write_image().path,
        "CLASS_FIELD": "code",
        "FOLDS": 0,
        "EPOCHS": 3,
        "OUTPUT": runner.get_path("first.tif"),
        "OUTPUT_JSON": runner.reports.json,
    }


def create_filtered_training_layer(directory):
    """Return the second layer of a GeoPackage whose name needs shell quoting, with a filter."""
    path = str(directory / "it's $HOME é.gpkg")
    factories.write_vector(path, make_features((7, 8)), layer="other")
    features = [
        *make_features(),
        *make_features((1, 2, 9), row=20),
        *make_features((4,), transform=DISTANT_TRANSFORM),
    ]
    factories.write_vector(path, features, layer="my rois")
    layer = QgsVectorLayer(f"{path}|layername=my rois")
    layer.setSubsetString('"code" < 9')
    return layer


def create_delimited_text_layer(directory):
    lines = ["e;n;code"]
    for stripe in range(3):
        x, y = factories.format_coordinates(33.5, 5.5 + 13 * stripe).split()
        lines.append(f"{x};{y};{stripe + 1}")
    path = directory / "my points.csv"
    path.write_text("\n".join(lines) + "\n")
    uri = f"{path.as_uri()}?delimiter=;&xField=e&yField=n&crs=EPSG:32633"
    return QgsVectorLayer(uri, "points", "delimitedtext")


def test_rerun_command_reproduces_map_and_report(root, runner, parameters, tmp_path):
    extra_images = [
        runner.write_image(CUBE[::-1], name, transform=DISTANT_TRANSFORM).path
        for name in ("1, b.tif", "2, b.tif")
    ]
    mask_transform = (0, 1e6, 0, 6e6, 0, -1e6)
    parameters |= {
        "TRAINING": create_filtered_training_layer(tmp_path),
        "VALIDATION": create_delimited_text_layer(tmp_path),
        "EXTRA_INPUTS": extra_images,
        "EXTENT": "15.0005,15.004,52.3472,52.3499 [EPSG:4326]",
        "MASK": runner.write_image(
            np.ones((1, 1), "u1"), "mask.tif", transform=mask_transform
        ).path,
        "SEED": 5,
        "EXCLUDE_BANDS": "2, 4-5",
        "MIN_CONFIDENCE": 0.4,
        "PATCH_SIZE": 9,
    }
    first_results = processing.run("hsimamba:trainandclassify", parameters)

    arguments = shlex.split(runner.report["command"])[1:]
    arguments += ["OUTPUT_JSON=rerun.json", "OUTPUT_MODEL=rerun.hsimamba"]
    subprocess.run([root / "dev", "process", *arguments], cwd=tmp_path, check=True)

    rerun_map = factories.read_raster(tmp_path / "map.tif")
    assert rerun_map.shape[0] < 40
    np.testing.assert_array_equal(rerun_map, factories.read_raster(first_results["OUTPUT"]))
    history = read_card(first_results["OUTPUT_MODEL"]).history
    assert read_card(runner.get_path("rerun.hsimamba")).history == history
    assert history["training_pixels"] == [72, 72, 36, 72]
    assert json.loads((tmp_path / "rerun.json").read_text("utf-8")) == runner.report


def test_output_must_not_replace_shapefile_sidecar(parameters, tmp_path):
    parameters["TRAINING"] = factories.write_vector(tmp_path / "rois.shp", make_features())
    parameters["OUTPUT_MATRIX"] = str(tmp_path / "rois.dbf")

    with pytest.raises(QgsProcessingException, match="also an input"):
        processing.run("hsimamba:trainandclassify", parameters)


def test_report_mentions_unsaved_edits_and_selection(runner, parameters, tmp_path):
    layer = QgsVectorLayer(factories.write_vector(tmp_path / "rois.gpkg", make_features()), "rois")
    QgsProject.instance().addMapLayer(layer)
    layer.startEditing()
    layer.changeAttributeValue(1, layer.fields().indexOf("code"), 0)
    layer.selectByIds([1, 3])
    parameters["TRAINING"] = QgsProcessingFeatureSourceDefinition(layer.id(), True)

    results = processing.run("hsimamba:trainandclassify", parameters)
    layer.rollBack()

    assert np.unique(factories.read_raster(results["OUTPUT"])).tolist() == [0, 3]
    notes = " ".join(runner.report["notes"])
    assert "unsaved edits" in notes
    assert "Only the 2 selected features" in notes
