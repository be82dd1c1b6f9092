"""Tests on real scenes: maps do not depend on file formats, and models transfer between sensors."""

from types import SimpleNamespace

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.geo.maps.metadata import TRAINING_KEY
from support import factories
from support.runner import WorkflowRunner

pytestmark = pytest.mark.slow

POTSDAM_EMPTY_BANDS = range(129, 135)
UNION_BY_CODE = '-dialect sqlite -sql "SELECT code, ST_Union(geom) FROM {layer} GROUP BY code"'
BERLIN_CLASS_FIELD = "Level_2"


def train_default_model(runner, image, labels_path):
    return runner.train(image, read_vector_labels(labels_path, "code"), epochs=None)


def compute_agreement(actual, expected):
    """Return the fraction of the valid pixels that agree. The nodata pixels must be the same."""
    np.testing.assert_array_equal(actual > 0, expected > 0)
    return np.mean((actual == expected)[expected > 0])


@pytest.fixture(scope="module")
def potsdam(data, tmp_path_factory):
    runner = WorkflowRunner(tmp_path_factory.mktemp("potsdam"))
    image = RasterSource(str(data / "potsdam/image.tif"))
    labels_path = str(data / "potsdam/train.gpkg")
    class_map = train_default_model(runner, image, labels_path)
    return SimpleNamespace(
        image=image, labels_path=labels_path, class_map=class_map, model=runner.model
    )


@pytest.mark.parametrize(
    ("file_name", "ogr_options", "min_agreement"),
    [
        ("degrees.gpkg", "-t_srs EPSG:4326", 0.99),
        ("labels.shp", "", 0.99),
        ("multipart.gpkg", UNION_BY_CODE, 0.97),
    ],
)
def test_map_is_stable_across_label_formats(
    potsdam, tmp_path, file_name, ogr_options, min_agreement
):
    labels_path = str(tmp_path / file_name)
    with translate_gdal_errors("Cannot convert the labels"):
        source = gdal.OpenEx(potsdam.labels_path)
        ogr_options = ogr_options.format(layer=source.GetLayer().GetName())
        gdal.VectorTranslate(labels_path, source, options=ogr_options)
    class_map = train_default_model(WorkflowRunner(tmp_path), potsdam.image, labels_path)
    assert compute_agreement(class_map, potsdam.class_map) >= min_agreement


@pytest.mark.parametrize(
    ("file_name", "dropped_bands", "gdal_options"),
    [
        ("image.bip", (), {"format": "ENVI", "creationOptions": ["INTERLEAVE=BIP"]}),
        ("usable_bands.tif", POTSDAM_EMPTY_BANDS, {}),
    ],
)
def test_map_is_stable_across_image_formats(
    potsdam, tmp_path, file_name, dropped_bands, gdal_options
):
    band_count = len(Cube(potsdam.image).bands)
    band_numbers = [index + 1 for index in range(band_count) if index not in dropped_bands]
    image = RasterSource(str(tmp_path / file_name))
    with translate_gdal_errors("Cannot convert the image"):
        gdal.Translate(image.path, potsdam.image.path, bandList=band_numbers, **gdal_options)
    runner = WorkflowRunner(tmp_path)
    assert compute_agreement(runner.classify(image, potsdam.model), potsdam.class_map) >= 0.999
    retrained_map = train_default_model(runner, image, potsdam.labels_path)
    assert compute_agreement(retrained_map, potsdam.class_map) >= 0.99


def run_algorithm(name, **parameters):
    import processing

    return processing.run(f"hsimamba:{name}", parameters)


@pytest.fixture(scope="module")
def berlin(data, provider, tmp_path_factory):
    """The Berlin scenes, and a model that was trained on the northern half of the HyMap image."""
    directory = tmp_path_factory.mktemp("berlin")

    def get_path(name, extension):
        return str(data / f"berlin_hymap/{name}_Berlin_Urban_Gradient_2009.{extension}")

    hymap = get_path("HyMap02", "bsq")
    polygons = get_path("LandCov_Vec", "shp")
    grid = Cube(RasterSource(hymap)).grid
    is_north = np.indices((grid.height, grid.width))[0] < grid.height // 2

    def write_mask(name, mask):
        values = mask.astype(np.uint8)
        return factories.write_raster(directory / name, values, transform=grid.transform)

    outputs = run_algorithm(
        "train",
        INPUT=hymap,
        TRAINING=polygons,
        CLASS_FIELD=BERLIN_CLASS_FIELD,
        MASK=write_mask("north.tif", is_north),
        FOLDS=0,
        OUTPUT_MODEL=str(directory / "hymap.hsimamba"),
    )
    return SimpleNamespace(
        hymap=hymap,
        enmap=get_path("EnMAP02", "hdr"),
        polygons=polygons,
        south_mask=write_mask("south.tif", ~is_north),
        model=outputs["OUTPUT_MODEL"],
    )


def classify_berlin(berlin, image, mask=None):
    parameters = {"INPUT": image, "MODEL": berlin.model, "MASK": mask}
    return run_algorithm("classify", **parameters, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]


def compute_berlin_kappa(berlin, map_path):
    """Return kappa, which unlike overall accuracy is 0 for a map of the most common class."""
    parameters = {"REFERENCE": berlin.polygons, "CLASS_FIELD": BERLIN_CLASS_FIELD}
    return run_algorithm("assess", INPUT=map_path, **parameters)["KAPPA"]


def test_hymap_model_generalises_to_southern_half(berlin):
    map_path = classify_berlin(berlin, berlin.hymap, berlin.south_mask)
    assert compute_berlin_kappa(berlin, map_path) >= 0.4  # measured: 0.43


def test_hymap_model_transfers_to_simulated_enmap(berlin):
    map_path = classify_berlin(berlin, berlin.enmap)
    # The southern half has too few EnMAP pixels to score, so the training footprint is scored too.
    gdal.Open(map_path, gdal.GA_Update).SetMetadataItem(TRAINING_KEY, "{}")
    assert compute_berlin_kappa(berlin, map_path) >= 0.27  # measured: 0.30
