"""Label files that QGIS reads only in part, and point outputs in an existing GeoPackage."""

import json

import processing
import pytest
from osgeo import gdal
from qgis.core import QgsProject, QgsVectorLayer

from support import factories

CLASSES = factories.make_striped_scene()[1]
DEGREES_PER_PIXEL = 0.0001468
# The longitude, latitude and class code of one point in each stripe.
POINTS = [(15.0 + (col + 0.5) * DEGREES_PER_PIXEL, 52.349, CLASSES[0, col]) for col in (5, 20, 35)]
POINT_TABLE = "lon,lat,Name\n" + "".join(f"{lon},{lat},{code}\n" for lon, lat, code in POINTS)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("provider")]


@pytest.fixture
def class_map(tmp_path):
    return factories.write_raster(tmp_path / "map.tif", CLASSES)


def write_csv_with_title(directory):
    path = directory / "points.csv"
    path.write_text(f"A title\n\n{POINT_TABLE}")
    return path


def write_xlsx(directory):
    path = directory / "points.xlsx"
    (directory / "table.csv").write_text(POINT_TABLE)
    gdal.VectorTranslate(str(path), str(directory / "table.csv"), format="XLSX")
    return path


def write_kml_with_one_layer_per_point(directory):
    path = directory / "points.kml"
    layers = "".join(
        f"<Folder><name>layer{code}</name><Placemark><name>{code}</name>"
        f"<Point><coordinates>{lon},{lat}</coordinates></Point></Placemark></Folder>"
        for lon, lat, code in POINTS
    )
    path.write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{layers}</Document></kml>'
    )
    return path


@pytest.mark.parametrize(
    "write_reference", [write_csv_with_title, write_xlsx, write_kml_with_one_layer_per_point]
)
def test_assess_reads_all_points_of_label_file(class_map, tmp_path, write_reference):
    report_path = tmp_path / "report.json"
    parameters = {
        "INPUT": class_map,
        "REFERENCE": str(write_reference(tmp_path)),
        "CLASS_FIELD": "Name",
        "OUTPUT_JSON": str(report_path),
    }

    results = processing.run("hsimamba:assess", parameters)

    assert results["OVERALL_ACCURACY"] == 1
    assert json.loads(report_path.read_text("utf-8"))["samples"] == 3


@pytest.mark.parametrize("output_template", ["{}", "ogr:dbname='{}' table=\"labels\" (geom)"])
def test_sample_points_adds_layer_to_open_geopackage(class_map, tmp_path, output_template):
    features = [(factories.make_box_wkt(0, 0, 2, 2), {"code": 1})]
    path = factories.write_vector(tmp_path / "project.gpkg", features)
    project = QgsProject.instance()
    existing_layer = project.addMapLayer(QgsVectorLayer(path))
    parameters = {"INPUT": class_map, "COUNT": 30, "OUTPUT": output_template.format(path)}

    processing.runAndLoadResults("hsimamba:samplepoints", parameters)

    existing_layer.reload()
    assert sorted(layer.featureCount() for layer in project.mapLayers().values()) == [1, 30]
