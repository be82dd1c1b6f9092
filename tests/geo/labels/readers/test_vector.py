"""Selecting a layer and its fields, and reading its style."""

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import Category
from hsimamba_plugin.geo.labels.locate import locate_labels
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from support.factories import make_box_wkt, make_grid, write_vector

FEATURES = [
    (make_box_wkt(3, 3, 1, 1), {"class": "Forêt", "stratum": 4}),
    (make_box_wkt(5, 5, 1, 1), {"class": None}),
]
SUFFIXES = pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])


def assert_one_forest_pixel(labels):
    pixels = locate_labels(labels, [make_grid()])
    assert (pixels.rows.tolist(), pixels.cols.tolist()) == ([3], [3])
    assert pixels.classes[0].name == "Forêt"


def write_geopackage_with_two_layers(path):
    write_vector(path, [(make_box_wkt(0, 0, 1, 1), {"id": 1})], layer="roads")
    return write_vector(path, FEATURES, layer="train")


@SUFFIXES
def test_read_vector_labels_finds_field_in_any_case(tmp_path, suffix):
    labels = read_vector_labels(write_vector(tmp_path / f"森 林.{suffix}", FEATURES), "CLASS")
    assert_one_forest_pixel(labels)
    assert labels.features[0].attributes == {"stratum": 4}


@SUFFIXES
def test_read_vector_labels_lists_fields_when_field_is_missing(tmp_path, suffix):
    path = write_vector(tmp_path / f"a.{suffix}", FEATURES)
    with pytest.raises(UserError, match="no field 'code'. Its fields are: class, stratum"):
        read_vector_labels(path, "code")


@pytest.mark.parametrize("suffix", ["gpkg", "shp"])
def test_read_vector_labels_returns_empty_crs_when_undefined(tmp_path, suffix):
    path = write_vector(tmp_path / f"a.{suffix}", FEATURES, epsg=None)
    assert read_vector_labels(path, "class").crs == ""


def test_read_vector_labels_selects_only_layer_with_field(tmp_path):
    path = write_geopackage_with_two_layers(tmp_path / "a.gpkg")
    assert_one_forest_pixel(read_vector_labels(path, "class"))


def test_read_vector_labels_requires_layer_name_when_ambiguous(tmp_path):
    path = write_geopackage_with_two_layers(tmp_path / "a.gpkg")
    write_vector(path, FEATURES[1:] * 2 + FEATURES, layer="test")
    with pytest.raises(UserError, match="Specify which layer"):
        read_vector_labels(path, "class")
    assert len(read_vector_labels(path, "class", layer="test").features) == 4
    assert len(read_vector_labels(path + "|layername=train", "class").features) == 2


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("x,y,class\n500035,5799965,Forêt\n,,\n", "utf-8"),
        ("X, Y, class\r\n500035, 5799965, Forêt\r\n", "utf-8-sig"),
        ("Lat;Lon;class\n52,35;15,0005;Forêt\n", "cp1252"),
        ('class\tWKT\nForêt\t"POINT (500035 5799965)"\n', "utf-8"),
    ],
)
def test_read_vector_labels_locates_csv_points(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert_one_forest_pixel(read_vector_labels(str(tmp_path / "a.csv"), "class"))


@pytest.mark.parametrize(
    ("text", "message"), [("a,class\n1,2\n", "no coordinates"), ("x,y,class\n1,52°N,2\n", "Row 2")]
)
def test_read_vector_labels_rejects_csv_without_valid_coordinates(tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text.encode())
    with pytest.raises(UserError, match=message):
        read_vector_labels(str(tmp_path / "a.csv"), "class")


@pytest.mark.slow
def test_read_vector_labels_reads_style_saved_by_qgis(tmp_path, qgis_app):
    from qgis import core
    from qgis.PyQt.QtGui import QColor

    path = write_vector(tmp_path / "a.gpkg", FEATURES)
    layer = core.QgsVectorLayer(path)
    symbol = core.QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor("#123456"))
    category = core.QgsRendererCategory("Forêt", symbol, "Wood")
    layer.setRenderer(core.QgsCategorizedSymbolRenderer("class", [category]))
    layer.saveNamedStyle(str(tmp_path / "a.qml"))
    assert read_vector_labels(path, "class").categories == (Category("Forêt", "Wood", "#123456"),)
    assert read_vector_labels(path, "stratum").categories == ()
