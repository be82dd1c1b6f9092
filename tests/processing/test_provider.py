"""The provider's metadata, the loading of outputs, cancellation and feedback."""

import sys
from types import SimpleNamespace

import processing
import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtNetwork import QNetworkProxy

from hsimamba_plugin import classFactory
from hsimamba_plugin.core.errors import format_keyword
from hsimamba_plugin.core.feedback import Progress
from hsimamba_plugin.processing import progress
from hsimamba_plugin.processing.algorithms.getting_started.setup import format_proxy_url
from hsimamba_plugin.processing.provider import ALGORITHMS
from support import factories
from support.runner import TRUTH, make_class_polygons

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("provider")]


@pytest.fixture
def class_map(tmp_path):
    return factories.write_raster(tmp_path / "map.tif", TRUTH)


@pytest.fixture
def assess_parameters(class_map, tmp_path):
    features = [(wkt, {"code": code}) for wkt, code in make_class_polygons()]
    reference = factories.write_vector(tmp_path / "reference.gpkg", features)
    return {"INPUT": class_map, "REFERENCE": reference, "CLASS_FIELD": "code"}


@pytest.mark.parametrize("name", [algorithm.NAME for algorithm in ALGORITHMS])
def test_algorithm_has_help_and_icon(provider, name):
    algorithm = provider.algorithm(name)

    assert len(algorithm.shortHelpString()) > 100
    assert not algorithm.icon().pixmap(24).isNull()


@pytest.mark.parametrize("name", ["trainandclassify", "train", "assess"])
def test_report_is_html_output_for_results_viewer(provider, name):
    definition = provider.algorithm(name).outputDefinition("OUTPUT_REPORT")

    assert isinstance(definition, QgsProcessingOutputHtml)


def test_user_error_becomes_processing_exception_with_same_message(assess_parameters):
    with pytest.raises(QgsProcessingException) as raised:
        processing.run("hsimamba:assess", assess_parameters | {"CLASS_FIELD": "kind"})

    assert str(raised.value) == (
        'CLASS_FIELD=kind: The layer "reference" has no field "kind". Choose one of: fid, code.'
    )


def test_output_must_not_replace_delimited_text_labels(assess_parameters, tmp_path):
    x, y = factories.format_coordinates(1, 1).split()
    contents = f"x,y,code\n{x},{y},1\n"
    path = tmp_path / "points.csv"
    path.write_text(contents)
    layer = QgsVectorLayer(f"{path.as_uri()}?xField=x&yField=y", "points", "delimitedtext")
    parameters = assess_parameters | {"REFERENCE": layer, "OUTPUT_MATRIX": str(path)}

    with pytest.raises(QgsProcessingException, match="also an input"):
        processing.run("hsimamba:assess", parameters)

    assert path.read_text() == contents


def test_cancelled_run_returns_and_writes_nothing(assess_parameters, tmp_path):
    feedback = QgsProcessingFeedback()
    feedback.cancel()
    parameters = assess_parameters | {"OUTPUT_REPORT": str(tmp_path / "report.html")}

    assert processing.run("hsimamba:assess", parameters, feedback=feedback) == {}
    assert not (tmp_path / "report.html").exists()


@pytest.mark.parametrize("output_template", ["TEMPORARY_OUTPUT", "memory:", "{}/points.gpkg"])
def test_sample_points_writes_to_memory_or_file(class_map, tmp_path, output_template):
    parameters = {"INPUT": class_map, "COUNT": 30, "OUTPUT": output_template.format(tmp_path)}

    output = processing.run("hsimamba:samplepoints", parameters)["OUTPUT"]

    layer = QgsVectorLayer(output) if isinstance(output, str) else output
    strata = [feature["stratum"] for feature in layer.getFeatures()]
    assert len(strata) == 30
    assert set(strata) == {1, 2, 3}
    assert layer.crs().authid() == "EPSG:32633"


@pytest.mark.parametrize(
    "output_template", ["TEMPORARY_OUTPUT", "{}/finished.gpkg", "{}/a.shp", "{}/reference.gpkg"]
)
def test_finish_loads_styled_polygons(assess_parameters, tmp_path, output_template):
    parameters = {
        "INPUT": assess_parameters["INPUT"],
        "MERGE": "2, 3 = Forest",
        "OUTPUT": str(tmp_path / "finished.tif"),
        "OUTPUT_POLYGONS": output_template.format(tmp_path),
    }

    processing.runAndLoadResults("hsimamba:finish", parameters)

    layers = QgsProject.instance().mapLayers().values()
    (polygons,) = [layer for layer in layers if isinstance(layer, QgsVectorLayer)]
    colors = {
        category.label(): category.symbol().color().name()
        for category in polygons.renderer().categories()
    }
    assert list(colors) == ["1", "Forest"]
    assert colors["Forest"] == "#1f7a34"
    assert sorted(feature["name"] for feature in polygons.getFeatures()) == ["1", "Forest"]


def test_failed_run_does_not_load_existing_file_at_output_path(assess_parameters):
    context = QgsProcessingContext()
    output = QgsProcessingOutputLayerDefinition(assess_parameters["INPUT"], QgsProject.instance())
    parameters = {"INPUT": assess_parameters["REFERENCE"], "OUTPUT": output}

    with pytest.raises(QgsProcessingException, match="not an imported image"):
        processing.run(
            "hsimamba:importproduct", parameters, context=context, is_child_algorithm=True
        )

    assert not context.layersToLoadOnCompletion()


def test_example_loads_styled_layers(tmp_path):
    processing.runAndLoadResults("hsimamba:example", {"FOLDER": str(tmp_path)})

    (image,) = QgsProject.instance().mapLayersByName("Indian Pines")
    (training,) = QgsProject.instance().mapLayersByName("Training polygons")
    assert image.bandCount() == 200
    assert image.renderer().redBand() == 26
    assert training.renderer().categories()[0].label() == "Alfalfa"
    assert len(training.uniqueValues(training.fields().indexOf("name"))) == 16


def test_example_keeps_edited_copy(tmp_path):
    results = processing.runAndLoadResults("hsimamba:example", {"FOLDER": str(tmp_path)})
    (training,) = QgsProject.instance().mapLayersByName("Training polygons")
    feature_count = training.featureCount()
    training.dataProvider().deleteFeatures([1])
    QgsProject.instance().clear()

    assert processing.run("hsimamba:example", {"FOLDER": str(tmp_path)}) == results
    assert QgsVectorLayer(results["TRAINING"]).featureCount() == feature_count - 1


def test_debug_messages_reach_log_panel(assess_parameters):
    messages = []
    signal = QgsApplication.messageLog().messageReceived
    connection = signal.connect(lambda text, tag, level: messages.append((tag, text)))

    processing.run("hsimamba:assess", assess_parameters)
    signal.disconnect(connection)

    assert any(tag == "HSIMamba" and "map.tif" in text for tag, text in messages)


def test_unsupported_python_message_names_qgis_to_install(monkeypatch):
    message_bar = QgsMessageBar()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 9, 18))
        plugin = classFactory(SimpleNamespace(messageBar=lambda: message_bar))

    plugin.initGui()

    assert "has Python 3.9" in message_bar.currentItem().text()
    assert "QGIS 3.44" in message_bar.currentItem().text()


def test_feedback_limits_rate_of_time_estimates(monkeypatch):
    texts = []
    qgis_feedback = QgsProcessingFeedback()
    qgis_feedback.setProgressText = texts.append
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    feedback = progress.ProcessingFeedback(qgis_feedback, format_keyword)

    feedback.update(Progress(0, "Training"))
    for seconds in range(25):
        clock.seconds = seconds
        feedback.update(Progress(0.5, "Training", 89 - seconds))
    feedback.update(Progress(0.75, "Training"))
    feedback.update(Progress(0.75, "Mapping"))

    estimates = [f"Training, about {seconds} s left" for seconds in (90, 80, 70)]
    assert texts == ["Training", *estimates, "Mapping"]
    assert qgis_feedback.progress() == 75


def test_format_proxy_url_quotes_password():
    proxy = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, "proxy.invalid", 8080, "me", "a@/b")

    assert format_proxy_url(proxy) == "http://me:a%40%2Fb@proxy.invalid:8080"


def test_format_proxy_url_is_empty_without_proxy():
    assert format_proxy_url(QNetworkProxy()) == ""
