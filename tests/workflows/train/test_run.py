"""Tests of the train workflow's options, and of how its report records them."""

import json
import shlex
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from hsimamba_plugin import api, cli
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.options import TrainOptions
from hsimamba_plugin.workflows.train.run import train
from support import factories, trained_model
from support.runner import WorkflowRunner, make_class_polygons

POLYGONS = [polygon for row in (2, 17, 32) for polygon in make_class_polygons(row=row)]


@pytest.fixture
def runner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return WorkflowRunner(tmp_path)


def read_command(report_path):
    return json.loads(Path(report_path).read_text("utf-8"))["command"]


def train_with_overrides(runner, config_overrides):
    train(
        [runner.write_image()],
        factories.make_vector_labels(POLYGONS),
        runner.model,
        options=TrainOptions(folds=0, device="cpu"),
        config_overrides=config_overrides,
        engine=runner.engine,
    )
    return read_card(runner.model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2 folds"),
        ({"patch_size": 4}, "patch_size=4.*odd number"),
        ({"patch_size": 17, "architecture": "published"}, "patch_size=17.*1 to 15"),
    ],
)
def test_train_rejects_option_out_of_range(runner, options, message):
    with pytest.raises(UserError, match=message):
        runner.train(runner.write_image(), **options)


@pytest.mark.parametrize(
    ("polygons", "validation_values", "legend", "message"),
    [
        (POLYGONS, None, "legend.csv", "none of the classes"),
        (POLYGONS, (7, 8, 9), None, "No class of .* matches"),
        ([POLYGONS[0], (factories.make_point_wkt(99, 99), 2)], None, None, "Only one class"),
    ],
    ids=["legend", "validation", "class_outside_image"],
)
def test_train_rejects_unusable_classes_before_starting_engine(
    runner, polygons, validation_values, legend, message
):
    Path("legend.csv").write_text("7,Ice\n8,Rock")
    validation = None
    if validation_values:
        validation = factories.make_vector_labels(make_class_polygons(validation_values, row=25))
    engine = Mock()
    with pytest.raises(UserError, match=message):
        train(
            [runner.write_image()],
            factories.make_vector_labels(polygons),
            runner.model,
            validation=validation,
            options=TrainOptions(legend=legend),
            engine=engine,
        )
    engine.job.assert_not_called()


@pytest.mark.slow
@pytest.mark.parametrize(
    "option", [{"patch_size": 9}, {"architecture": "published"}, {"exclude_bands": "1-2"}]
)
def test_train_names_option_that_conflicts_with_base_model(runner, option):
    base_model = trained_model.write_model("base.hsimamba")
    with pytest.raises(UserError) as raised:
        runner.train(runner.write_image(), base_model=base_model, **option)
    assert raised.value.options == {**option, "base_model": base_model}


@pytest.mark.slow
def test_train_passes_config_overrides_to_engine(runner):
    assert train_with_overrides(runner, {"scan.epochs": 3}).history["epochs"] == 3


@pytest.mark.slow
def test_train_rejects_unknown_config_override(runner):
    with pytest.raises(UserError, match="no_such_key"):
        train_with_overrides(runner, {"no_such_key": 3})


@pytest.mark.slow
def test_model_history_has_stored_accuracy_keys(runner):
    runner.train(runner.write_image(), POLYGONS, folds=2)
    keys = ("overall_accuracy", "average_accuracy", "kappa", "method")
    expected = {key: runner.report[key] for key in keys}
    assert read_card(runner.model).history["accuracy_on_training_scene"] == expected


@pytest.mark.slow
@pytest.mark.parametrize("detail", ["automatic", "coarse"])
def test_report_records_detail_level(runner, detail):
    runner.train(runner.write_image(), POLYGONS, detail=detail)
    recorded = runner.report["detail"]
    assert recorded["automatic"] == (detail == "automatic")
    assert (recorded["name"] == "coarse") == (detail == "coarse")
    assert f"Detail: <b>{recorded['name']}" in Path(runner.reports.html).read_text("utf-8")


@pytest.mark.slow
def test_report_command_repeats_cli_run(runner):
    trained_model.write_scene("scene.tif")
    trained_model.write_labels("my rois.gpkg")
    exit_code = cli.main(
        shlex.split(
            "train scene.tif -t 'my rois.gpkg' -f code -m a.hsimamba --map a.tif --detail fine "
            "--other-class --folds 0 --report-json a.json"
        )
    )
    assert exit_code == 0
    program, *arguments = shlex.split(read_command("a.json"))
    assert program == "hsimamba"
    assert cli.main(arguments) == 0
    np.testing.assert_array_equal(factories.read_raster("map.tif"), factories.read_raster("a.tif"))


@pytest.mark.slow
def test_report_command_repeats_api_run(runner):
    trained_model.write_scene("scene.tif")
    trained_model.write_labels("my rois.gpkg")
    options = {"field": "code", "detail": "coarse", "folds": 0, "classmap": "b.tif"}
    api.train(["scene.tif"] * 2, "my rois.gpkg", "b.hsimamba", report_json="b.json", **options)
    eval(read_command("b.json"), {"api": api})
    np.testing.assert_array_equal(factories.read_raster("map.tif"), factories.read_raster("b.tif"))
