"""Training and classification from a script, in Processing models and in the desktop's dialog."""

import json
from pathlib import Path

import processing
import pytest
from qgis.core import (
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
)

from support import factories, trained_model
from support.trained_model import compute_agreement
from support.xvfb import run_desktop

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("provider")]


def write_stripe_labels(path, codes):
    features = [
        (factories.make_box_wkt(4, 3 + 13 * stripe, 6, 6), {"code": code})
        for stripe, code in enumerate(codes)
    ]
    return factories.write_vector(path, features)


@pytest.fixture
def parameters(tmp_path):
    return {
        "INPUT": trained_model.write_scene(tmp_path / "image.tif"),
        "TRAINING": write_stripe_labels(tmp_path / "labels.gpkg", [1, 2, 3]),
        "CLASS_FIELD": "code",
        "FOLDS": 0,
    }


def run_processing_model(steps):
    """Run a model of `steps`, in which a (step, output) tuple refers to a temporary output."""
    model = QgsProcessingModelAlgorithm("chain")
    for name, step_parameters in steps.items():
        step = QgsProcessingModelChildAlgorithm(name if ":" in name else f"hsimamba:{name}")
        step.setChildId(name)
        for parameter_name, value in step_parameters.items():
            if isinstance(value, tuple):
                source = QgsProcessingModelChildParameterSource.fromChildOutput(*value)
            else:
                source = QgsProcessingModelChildParameterSource.fromStaticValue(value)
            step.addParameterSources(parameter_name, [source])
        model.addChildAlgorithm(step)
    return processing.run(model, {})["CHILD_RESULTS"]


def test_classify_accepts_temporary_model(parameters):
    training = processing.run("hsimamba:train", parameters | {"OUTPUT_MODEL": "TEMPORARY_OUTPUT"})
    inputs = {"INPUT": parameters["INPUT"], "MODEL": training["OUTPUT_MODEL"]}

    results = processing.run("hsimamba:classify", inputs | {"OUTPUT": "TEMPORARY_OUTPUT"})

    assert compute_agreement(results["OUTPUT"]) > 0.85


def test_replaced_map_shows_new_classes_in_project(parameters, tmp_path):
    parameters["OUTPUT"] = str(tmp_path / "map.tif")
    processing.runAndLoadResults("hsimamba:trainandclassify", dict(parameters))

    parameters["TRAINING"] = write_stripe_labels(tmp_path / "other.gpkg", [-1, 0])
    processing.runAndLoadResults("hsimamba:trainandclassify", parameters)

    (layer,) = QgsProject.instance().mapLayers().values()
    assert [entry.value for entry in layer.renderer().classes()] == [-1, 0]
    assert layer.dataProvider().block(1, layer.extent(), 40, 40).value(5, 5) == -1


def test_train_rejects_model_path_that_is_an_input(parameters):
    with pytest.raises(QgsProcessingException, match="also an input"):
        processing.run("hsimamba:train", parameters | {"OUTPUT_MODEL": parameters["TRAINING"]})


def test_processing_model_chains_train_classify_and_assess(parameters, tmp_path):
    reference = trained_model.write_labels(tmp_path / "reference.gpkg", row=30)

    results = run_processing_model(
        {
            "train": parameters,
            "classify": {"INPUT": parameters["INPUT"], "MODEL": ("train", "OUTPUT_MODEL")},
            "assess": {
                "INPUT": ("classify", "OUTPUT"),
                "REFERENCE": reference,
                "CLASS_FIELD": "code",
            },
        }
    )

    assert results["assess"]["OVERALL_ACCURACY"] > 0.95


def test_processing_model_chains_every_kind_of_output(tmp_path):
    image = {"INPUT": ("example", "IMAGE")}
    model = {"MODEL": ("trainandclassify", "OUTPUT_MODEL")}
    training = {"TRAINING": ("example", "TRAINING"), "CLASS_FIELD": "code", "FOLDS": 0}

    results = run_processing_model(
        {
            "setup": {},
            "example": {"FOLDER": str(tmp_path)},
            "trainandclassify": image | training,
            "samplepoints": {"INPUT": ("trainandclassify", "OUTPUT"), "COUNT": 64},
            "suggest": image | model | {"TRAINING": ("samplepoints", "OUTPUT"), "COUNT": 5},
            "native:pointstopath": {"INPUT": ("suggest", "OUTPUT")},
            "classify": image | model | {"MASK": ("trainandclassify", "OUTPUT_CONFIDENCE")},
            "assess": {
                "INPUT": ("classify", "OUTPUT"),
                "REFERENCE": ("example", "VALIDATION"),
                "CLASS_FIELD": "code",
            },
        }
    )

    assert results["native:pointstopath"]["NUM_PATHS"] == 1
    assert results["assess"]["OVERALL_ACCURACY"] > 0.9


def test_desktop_loads_styled_map_without_importing_torch(tmp_path):
    script = Path(__file__).with_name("desktop_main_job.py")

    run_desktop(script, tmp_path, TEST_DIRECTORY=str(tmp_path))

    observations = json.loads((tmp_path / "observations.json").read_text())
    assert observations["layer_order"][-1] == "Indian Pines"  # below its polygons
    assert "needs a class field" in observations["missing_field_log"]
    assert "Traceback" not in observations["missing_field_log"]
    assert observations["legend"].get("Woods") == "#00592a", observations["log"]
    assert len(observations["legend"]) == 16
    assert observations["reports"] == ["Accuracy report"]
    assert not observations["is_torch_loaded"]
