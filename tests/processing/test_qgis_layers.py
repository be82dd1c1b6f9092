"""Conversion between QGIS layers and the workflows' plain values."""

import math

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFillSymbol,
    QgsGeometry,
    QgsPalettedRasterRenderer,
    QgsRasterLayer,
    QgsRasterRange,
    QgsRendererCategory,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import Category, RasterSource
from hsimamba_plugin.geo.maps.vector_output import PointLayer
from hsimamba_plugin.processing.qgis_layers import (
    create_memory_layer,
    get_raster_categories,
    get_raster_source,
    iterate_qgis_features,
    read_vector_labels,
)
from support import factories

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("qgis_app")]


def create_polygon_layer(*code_name_pairs):
    fields = "field=code:integer&field=name:string&field=stratum:integer"
    layer = QgsVectorLayer(f"Polygon?crs=EPSG:32633&{fields}", "rois", "memory")
    for row, (code, name) in enumerate(code_name_pairs):
        feature = QgsFeature(layer.fields())
        feature.setGeometry(QgsGeometry.fromWkt(factories.make_box_wkt(row, 0, 1, 1)))
        feature.setAttributes([code, name, 7])
        layer.dataProvider().addFeature(feature)
    return layer


def set_categorized_style(layer, field, *entries):
    categories = [
        QgsRendererCategory(value, QgsFillSymbol.createSimple({"color": color}), label)
        for value, label, color in entries
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def test_read_vector_labels_keeps_values_and_converts_null():
    layer = create_polygon_layer((0, "Forêt"), (None, None))

    labels = read_vector_labels(layer, "CODE", "name")

    actual = [(feature.value, feature.name) for feature in labels.features]
    assert actual == [(0, "Forêt"), (None, None)]
    assert labels.features[0].attributes == {"stratum": 7}
    assert ogr.CreateGeometryFromWkb(labels.features[0].wkb).GetArea() == 100
    assert "32633" in labels.crs
    assert labels.source == "rois"


def test_read_vector_labels_applies_filter_and_unsaved_edits():
    layer = create_polygon_layer((1, "a"), (2, "b"), (3, "c"))
    layer.setSubsetString("code < 3")
    layer.startEditing()
    layer.changeAttributeValue(1, 0, -5)

    labels = read_vector_labels(layer, "code")

    assert sorted(feature.value for feature in labels.features) == [-5, 2]


def test_read_vector_labels_records_file_of_delimited_text(tmp_path):
    path = tmp_path / "my points.csv"
    path.write_text("x,y,kind\n10,20,tree\n")
    uri = f"{path.as_uri()}?xField=x&yField=y&crs=EPSG:4326"

    labels = read_vector_labels(QgsVectorLayer(uri, "points", "delimitedtext"), "kind")

    assert labels.file == str(path)
    assert ogr.CreateGeometryFromWkb(labels.features[0].wkb).GetPoint_2D() == (10, 20)


def test_read_vector_labels_lists_fields_when_field_is_missing():
    with pytest.raises(UserError, match='no field "class". Choose one of: code, name, stratum'):
        read_vector_labels(create_polygon_layer(), "class")


def test_read_vector_labels_takes_single_value_categories_from_style():
    layer = create_polygon_layer((1, "a"))
    entries = [(1, "Oak", "#112233"), ("", "", "#000000"), ([2, 3], "Merged", "red")]
    set_categorized_style(layer, '"code"', *entries)

    assert read_vector_labels(layer, "code").categories == (Category(1, "Oak", "#112233"),)


def test_read_vector_labels_transfers_style_of_one_to_one_field():
    layer = create_polygon_layer((1, "oak"), (2, "ash"))
    set_categorized_style(layer, "code", ("1", "1", "#112233"), ("2", "Ash wood", "#445566"))

    expected = (Category("oak", "", "#112233"), Category("ash", "Ash wood", "#445566"))
    assert read_vector_labels(layer, "name").categories == expected


@pytest.mark.parametrize("second_feature", [(1, "ash"), (2, "oak")])
def test_read_vector_labels_ignores_style_of_ambiguous_field(second_feature):
    layer = create_polygon_layer((1, "oak"), second_feature)
    set_categorized_style(layer, "code", (1, "One", "red"), (2, "Two", "blue"))

    assert read_vector_labels(layer, "name").categories == ()


def test_get_raster_source_applies_layer_properties(tmp_path):
    path = factories.write_raster(tmp_path / "a.tif", np.ones((4, 4), "int16"), nodata=-1)
    layer = QgsRasterLayer(path)
    assert get_raster_source(layer) == RasterSource(path)

    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32632"))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(0, 0), QgsRasterRange(9, math.nan)])
    layer.dataProvider().setUseSourceNoDataValue(1, False)
    raster = get_raster_source(layer)

    assert "32632" in raster.crs
    assert raster.nodata == ((0, 0), (9, math.inf))
    assert raster.use_file_nodata is False


def test_get_raster_source_rejects_non_gdal_provider(tmp_path):
    uri = f"type=xyz&url={tmp_path.as_uri()}/{{z}}/{{x}}/{{y}}.png"

    with pytest.raises(UserError, match='"Tiles" is not a raster file'):
        get_raster_source(QgsRasterLayer(uri, "Tiles", "wms"))


def test_get_raster_categories_requires_paletted_style(tmp_path):
    layer = QgsRasterLayer(factories.write_raster(tmp_path / "a.tif", np.ones((4, 4), "uint8")))
    assert get_raster_categories(layer) == ()

    entries = [QgsPalettedRasterRenderer.Class(1, QColor("#112233"), "Oak")]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, entries))

    assert get_raster_categories(layer) == (Category(1, "Oak", "#112233"),)


def test_memory_layer_preserves_point_attributes_and_crs():
    fields = {"pixels": [2**40], "score": [0.5], "name": ["森林"], "class": [None]}
    points = PointLayer(factories.get_crs_wkt(), [1.5], [2.5], fields)

    layer = create_memory_layer(points, "points")
    layer.dataProvider().addFeatures(list(iterate_qgis_features(points, layer.fields())))

    feature = next(layer.getFeatures())
    assert feature.attributes()[:3] == [2**40, 0.5, "森林"]
    assert feature.geometry().asWkt() == "Point (1.5 2.5)"
    assert layer.crs().authid() == "EPSG:32633"
