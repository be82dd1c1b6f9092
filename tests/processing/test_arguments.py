"""The values that reach the training workflow from each form of Processing parameter."""

import processing
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeatureRequest,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsProperty,
    QgsRasterLayer,
    QgsVectorLayer,
)

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import LibraryFile, MaskSource, RasterLabels, RasterSource
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.options import MapOptions, TrainOptions
from hsimamba_plugin.processing.arguments import Arguments
from hsimamba_plugin.processing.inputs import InputArguments
from hsimamba_plugin.workflows.example import copy_example
from support import factories, trained_model

SELF_INTERSECTING_POLYGON = "POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))"

pytestmark = pytest.mark.slow


@pytest.fixture
def project(qgis_app):
    project = QgsProject()
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:4326"))
    return project


@pytest.fixture
def image(tmp_path):
    return trained_model.write_scene(tmp_path / "image.tif")


@pytest.fixture
def labels(tmp_path):
    features = [
        (factories.make_box_wkt(0, 0, 2, 2), {"code": 1, "name": "a"}),
        (SELF_INTERSECTING_POLYGON, {"code": 2, "name": "b"}),
    ]
    return factories.write_vector(tmp_path / "labels.gpkg", features)


@pytest.fixture
def read_inputs(provider, project, image, labels):
    """A function that returns trainandclassify after it has read the given parameters."""
    context = QgsProcessingContext()  # it owns the layers, so it must outlive the call as in a run
    context.setProject(project)
    context.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryAbortOnInvalid)

    def read(**overrides):
        algorithm = provider.algorithm("trainandclassify").create()
        parameters = {"INPUT": image, "TRAINING": labels, "CLASS_FIELD": "code"}
        parameters |= {"OUTPUT": "TEMPORARY_OUTPUT", **overrides}
        assert algorithm.checkParameterValues(parameters, context) == (True, "")
        algorithm.read_inputs(InputArguments(algorithm, parameters, context))
        return algorithm

    return read


@pytest.mark.parametrize(
    "overrides",
    [{}, dict.fromkeys(["PATCH_SIZE", "EPOCHS", "FOLDS", "EXTENT"])],
    ids=["omitted", "none"],
)
def test_unset_parameters_take_workflow_defaults(read_inputs, image, labels, overrides):
    algorithm = read_inputs(**overrides)

    (training,) = algorithm.read_training_labels()
    assert [feature.value for feature in training.features] == [1, 2]  # with the invalid polygon
    assert training.source == labels
    assert algorithm.images == [RasterSource(image)]
    assert algorithm.validation is None
    assert algorithm.mask == MaskSource()
    assert algorithm.library is None
    assert algorithm.options == TrainOptions()
    assert algorithm.map_options == MapOptions()


def test_every_option_reaches_workflow(read_inputs, image, labels):
    algorithm = read_inputs(
        ARCHITECTURE="1",
        FOLDS=0,
        SEED=3,
        DEVICE=1,
        PATCH_SIZE="5",
        EPOCHS=QgsProperty.fromExpression("1 + 1"),
        EXCLUDE_BANDS="1-2",
        BASE_MODEL="base.hsimamba",
        MASK=image,
        MASK_VALUES="scl",
        MASK_BUFFER=2,
        MASK_POLYGONS=labels,
        OTHER_CLASS=True,
        OTHER_THRESHOLD=0.25,
        TRAINING_LIBRARY="a.sli",
        EXTRA_INPUTS=[image, image],
        EXTENT="1,2,3,4",
        MIN_CONFIDENCE=0.5,
    )

    assert algorithm.options == TrainOptions(
        other_class=True,
        other_threshold=0.25,
        architecture="published",
        folds=0,
        seed=3,
        device="cpu",
        patch_size=5,
        epochs=2,
        exclude_bands="1-2",
        base_model="base.hsimamba",
    )
    assert algorithm.map_options == MapOptions(Extent(1, 3, 2, 4), 0.5, "cpu")
    assert algorithm.images == [algorithm.mask.raster] * 3
    assert algorithm.mask.values == "scl"
    assert algorithm.mask.buffer == 2
    assert len(algorithm.mask.polygons.features) == 2
    assert algorithm.library == LibraryFile("a.sli", "", "code")


def test_extent_keeps_explicit_crs(read_inputs):
    assert "32632" in read_inputs(EXTENT="1,2,3,4 [EPSG:32632]").map_options.extent.crs


def test_project_layers_supply_selection_and_crs(read_inputs, project, image, labels):
    image_layer = project.addMapLayer(QgsRasterLayer(image, "image"))
    image_layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32632"))
    label_layer = project.addMapLayer(QgsVectorLayer(labels, "labels"))
    label_layer.selectByExpression("code = 2")
    selection = QgsProcessingFeatureSourceDefinition(label_layer.id(), True)

    algorithm = read_inputs(INPUT=image_layer.id(), TRAINING=selection)

    (training,) = algorithm.read_training_labels()
    assert "32632" in algorithm.images[0].crs
    assert [feature.value for feature in training.features] == [2]


def test_extra_training_accepts_vector_and_raster_labels(read_inputs, image, labels):
    algorithm = read_inputs(EXTRA_TRAINING=[labels, image])

    first_labels, vector_labels, raster_labels = algorithm.read_training_labels()
    assert vector_labels.features == first_labels.features
    assert raster_labels.raster.path == image


def test_label_file_supplies_saved_style(read_inputs, tmp_path):
    _, example_labels = copy_example(tmp_path)

    (training,) = read_inputs(TRAINING=example_labels).read_training_labels()

    assert training.categories[13].label == "Woods"
    assert training.categories[13].color == "#00592a"


def test_csv_file_is_read_as_points(read_inputs, tmp_path):
    path = tmp_path / "points.csv"
    path.write_text("lon,lat,code\n15,52,4\n")

    (training,) = read_inputs(TRAINING=str(path)).read_training_labels()

    assert training.features[0].wkb
    assert "WGS 84" in training.crs


def test_validation_defaults_to_training_fields(read_inputs, labels):
    feature = read_inputs(VALIDATION=labels, NAME_FIELD="name").validation.features[0]

    assert (feature.value, feature.name) == (1, "a")


def test_validation_need_not_have_name_field(read_inputs, tmp_path):
    features = [(factories.make_point_wkt(0, 0), {"id": 9})]
    path = factories.write_vector(tmp_path / "validation.gpkg", features)

    algorithm = read_inputs(VALIDATION=path, VALIDATION_FIELD="id", NAME_FIELD="name")

    feature = algorithm.validation.features[0]
    assert (feature.value, feature.name) == (9, None)


def test_training_raster_replaces_training_layer(read_inputs, image):
    algorithm = read_inputs(TRAINING=None, TRAINING_RASTER=image)

    assert algorithm.read_training_labels() == [RasterLabels(RasterSource(image))]


def test_training_layer_and_raster_are_mutually_exclusive(read_inputs, image):
    with pytest.raises(UserError, match="Both a training layer"):
        read_inputs(TRAINING_RASTER=image)


def test_training_labels_are_required(read_inputs):
    with pytest.raises(UserError, match="No training labels"):
        read_inputs(TRAINING=None)


def test_class_field_is_required(read_inputs):
    with pytest.raises(UserError, match="needs a class field. Choose one of: fid, code, name"):
        read_inputs(CLASS_FIELD=None)


def test_envi_header_is_accepted_as_image(read_inputs, tmp_path):
    factories.write_envi(tmp_path / "cube.bsq", factories.make_scene()[0])
    header = str(tmp_path / "cube.hdr")

    assert read_inputs(INPUT=header).images == [RasterSource(header)]


@pytest.mark.parametrize(
    ("parameters", "keyword", "expected"),
    [
        ({"TRAINING": "a.gpkg"}, "training", "TRAINING=a"),
        ({"TRAINING_RASTER": "a.tif"}, "training", "TRAINING_RASTER=a"),
        ({}, "images", "INPUT=a"),
        ({}, "scheduler", ""),
    ],
)
def test_format_option_names_parameter_in_use(provider, parameters, keyword, expected):
    arguments = Arguments(provider.algorithm("train"), parameters, QgsProcessingContext())

    assert arguments.format_option(keyword, "a") == expected


@pytest.mark.parametrize(
    ("overrides", "expected_prefix"),
    [
        ({"FOLDS": 1}, "FOLDS=1: "),
        ({"ARCHITECTURE": 1, "DETAIL": 3}, "ARCHITECTURE=1, DETAIL=3: "),
        ({"CLASS_FIELD": None}, "CLASS_FIELD: "),
        ({"NAME_FIELD": "title"}, "NAME_FIELD=title: "),
        ({"VALIDATION_FIELD": "id"}, "VALIDATION_FIELD=id: "),
    ],
)
def test_error_starts_with_parameter(provider, image, labels, overrides, expected_prefix):
    parameters = {"INPUT": image, "TRAINING": labels, "VALIDATION": labels, "CLASS_FIELD": "code"}
    parameters |= {"OUTPUT_MODEL": "TEMPORARY_OUTPUT", **overrides}

    with pytest.raises(QgsProcessingException, match=f"^{expected_prefix}"):
        processing.run("hsimamba:train", parameters)


def test_error_hint_names_import_algorithm_for_raw_product(provider, data, tmp_path):
    parameters = {
        "INPUT": str(next(data.glob("formats/**/*.h5"))),
        "MODEL": trained_model.write_model(tmp_path / "model.hsimamba"),
        "OUTPUT": str(tmp_path / "map.tif"),
    }

    with pytest.raises(QgsProcessingException, match="raw NEON.*hsimamba:importproduct"):
        processing.run("hsimamba:classify", parameters)
