"""The trained model and the Processing models in models/."""

import re

import numpy as np
import processing
import pytest
from qgis.core import QgsVectorLayer

from hsimamba_plugin import api
from hsimamba_plugin.workflows.example import copy_example
from support import factories, sensor_products, trained_model

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("provider")]


def list_processing_models(provider):
    return [algorithm for algorithm in provider.algorithms() if algorithm.group() == "Recipes"]


def test_example_model_reaches_its_recorded_accuracy(root, tmp_path):
    image, labels = copy_example(tmp_path)
    model = root / "models" / "indian_pines.hsimamba"

    maps = api.classify(image, model, tmp_path / "map.tif")
    scores = api.assess(maps.classes, f"{labels}|layername=validation", field="code")

    description = api.info(model)
    recorded_accuracy = description["history"]["accuracy_on_training_scene"]["overall_accuracy"]
    assert scores.overall_accuracy > 0.95
    assert scores.overall_accuracy == pytest.approx(recorded_accuracy, abs=0.002)
    assert {"code": 14, "name": "Woods", "color": "#00592a"} in description["classes"]


def test_processing_models_are_valid_and_have_help(provider, root):
    models = list_processing_models(provider)

    assert len(models) == len(list(root.glob("models/*.model3"))) == 3
    for model in models:
        assert model.validate()[0]
        assert model.shortHelpString()


def test_processing_models_contain_no_absolute_paths(root):
    for path in root.glob("models/*.model3"):
        assert not re.search(r'value="(/|\w:\\)', path.read_text(encoding="utf-8"))


def test_processing_models_survive_toolbox_refresh(provider):
    provider.refreshAlgorithms()

    models = list_processing_models(provider)
    assert len(models) == 3
    assert all(model.canExecute()[0] for model in models)


def test_import_model_writes_map_and_report(tmp_path):
    product = sensor_products.write_enmap(tmp_path, (40, 40))
    cube = factories.make_scene(bands=8)[0].astype(np.int16)
    sensor_products.write_int16_image(product.files[0], cube, nodata=-32768)
    transform = (product.bounds[0], 30, 0, product.bounds[1], 0, -30)
    training = trained_model.write_labels(tmp_path / "training.gpkg", 4, transform)
    api.import_product(product.path, tmp_path / "image.tif")
    api.train(tmp_path / "image.tif", training, tmp_path / "model.hsimamba", field="code", folds=0)
    parameters = {
        "PRODUCT": product.path,
        "MODEL": str(tmp_path / "model.hsimamba"),
        "REFERENCE": trained_model.write_labels(tmp_path / "reference.gpkg", 30, transform),
        "CLASS_FIELD": "code",
        "classify:Map": "TEMPORARY_OUTPUT",
        "assess:Report": str(tmp_path / "report.html"),
    }

    results = processing.run("hsimamba:Import, classify and assess", parameters)

    assert trained_model.compute_agreement(results["classify:Map"]) > 0.9
    assert results["CHILD_RESULTS"]["assess"]["OVERALL_ACCURACY"] > 0.95
    assert "108 reference pixels" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_finish_model_writes_polygons_areas_and_report(tmp_path):
    parameters = {
        "INPUT": trained_model.write_scene(tmp_path / "scene.tif"),
        "MODEL": trained_model.write_model(tmp_path / "model.hsimamba"),
        "REFERENCE": trained_model.write_labels(tmp_path / "reference.gpkg", row=30),
        "CLASS_FIELD": "name",
        "MIN_AREA": 1,
        "finish:Map": str(tmp_path / "map.tif"),
        "finish:Polygons": str(tmp_path / "polygons.gpkg"),
        "finish:Areas": str(tmp_path / "areas.csv"),
        "assess:Report": str(tmp_path / "report.html"),
    }

    processing.run("hsimamba:Classify, finish and assess", parameters)

    assert QgsVectorLayer(parameters["finish:Polygons"]).featureCount() == 3
    assert len((tmp_path / "areas.csv").read_text().splitlines()) == 4
    assert "100.0" in (tmp_path / "report.html").read_text("utf-8")


def run_sieve_model(image, model, polygons_path, **parameters):
    parameters |= {
        "INPUT": image,
        "MODEL": str(model),
        "classify:Map": "TEMPORARY_OUTPUT",
        "fieldcalculator:Polygons": str(polygons_path),
    }
    processing.run("hsimamba:Classify, sieve and polygonise", parameters)
    return list(QgsVectorLayer(str(polygons_path)).getFeatures())


def test_sieve_model_removes_regions_below_min_pixels(tmp_path):
    cube = factories.make_scene()[0]
    cube[:, :5] = 0
    cube[:, 18:26, 2:10] = cube[:, 18:26, 30:38]  # 64 pixels of class 3 inside class 1
    image = factories.write_raster(tmp_path / "image.tif", cube, nodata=0)
    model = trained_model.write_model(tmp_path / "model.hsimamba")

    for min_pixels, expected_codes in ((10, [1, 2, 3, 3]), (100, [1, 2, 3])):
        polygons = run_sieve_model(image, model, tmp_path / "polygons.gpkg", MIN_PIXELS=min_pixels)

        assert sorted(polygon["code"] for polygon in polygons) == expected_codes
        class_names = {polygon["code"]: polygon["name"] for polygon in polygons}
        assert class_names == trained_model.CLASS_NAMES
        assert sum(polygon.geometry().area() for polygon in polygons) == 35 * 40 * 100


def test_sieve_model_escapes_formulas_in_csv(tmp_path):
    image = trained_model.write_scene(tmp_path / "image.tif")
    features = [
        (factories.make_box_wkt(4, 3 + 13 * stripe, 12, 6), {"name": name})
        for stripe, name in enumerate(["=1+1", "a;@b", "c-d"])
    ]
    labels = factories.write_vector(tmp_path / "labels.gpkg", features)
    api.train(image, labels, tmp_path / "model.hsimamba", field="name", folds=0)

    rows = run_sieve_model(image, tmp_path / "model.hsimamba", tmp_path / "polygons.csv")

    assert {row["name"] for row in rows} == {"'=1+1", "a;'@b", "c-d"}
