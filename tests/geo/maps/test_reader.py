"""Reading class rasters that other software wrote."""

import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import Category, RasterSource
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.maps.reader import ClassMap
from hsimamba_plugin.modelcard import ClassInfo
from support.factories import write_envi, write_raster


def test_class_map_reads_envi_classification(tmp_path):
    header = {"class_names": ["Unclassified", "Soil"], "class_lookup": [0, 0, 0, 255, 0, 16]}
    path = write_envi(tmp_path / "map.img", np.array([[[0, 1]]], np.uint8), **header)
    class_map = ClassMap(RasterSource(path))
    assert class_map.classes == [ClassInfo(1, "Soil", "#ff0010")]
    assert class_map.unclassified_code == 0


@translate_gdal_errors("test")
def test_class_map_prefers_layer_style_to_attribute_table(tmp_path):
    path = write_raster(tmp_path / "map.tif", np.array([[5, 9]], np.uint8))
    table = gdal.RasterAttributeTable()
    table.CreateColumn("Value", gdal.GFT_Integer, gdal.GFU_MinMax)
    table.CreateColumn("Class_Name", gdal.GFT_String, gdal.GFU_Generic)
    for row, (code, name) in enumerate([(5, "Soil"), (9, "Tree")]):
        table.SetValueAsInt(row, 0, code)
        table.SetValueAsString(row, 1, name)
    dataset = gdal.Open(path, gdal.GA_Update)
    dataset.GetRasterBand(1).SetDefaultRAT(table)
    del dataset

    style = [Category(5.0, "5", "#010101"), Category(9, "Oak", "#020202")]
    actual = ClassMap(RasterSource(path), style).classes
    assert actual == [ClassInfo(5, "Soil", "#010101"), ClassInfo(9, "Oak", "#020202")]


def test_compute_histogram_accepts_integer_valued_floats(tmp_path):
    values = np.random.default_rng(0).choice([0, 3, np.nan], (1100, 30)).astype(np.float32)
    class_map = ClassMap(RasterSource(write_raster(tmp_path / "map.tif", values)))
    histogram = class_map.compute_histogram()
    assert histogram.pixel_counts == {0: (values == 0).sum(), 3: (values == 3).sum()}
    assert histogram.areas[3] == 100 * (values == 3).sum()
    assert not class_map.has_class_names
    overview = np.where(histogram.overview_valid, histogram.overview, np.nan)
    np.testing.assert_array_equal(overview, values[::2, ::2])


def test_read_pixels_matches_array_indexing_across_tiles(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 9, (600, 530), np.uint8)
    class_map = ClassMap(RasterSource(write_raster(tmp_path / "map.tif", values, nodata=0)))
    rows = rng.integers(0, 600, 500)
    cols = rng.integers(0, 530, 500)
    codes, valid_mask = class_map.read_pixels(rows, cols)
    np.testing.assert_array_equal(codes, values[rows, cols])
    np.testing.assert_array_equal(valid_mask, values[rows, cols] != 0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.full((2, 2), 0.5), "not integers"),
        (np.arange(400).reshape(20, 20), "more than 250"),
        (np.ones((3, 2, 2)), "has 3 bands"),
    ],
)
def test_class_map_rejects_raster_without_classes(tmp_path, values, message):
    source = RasterSource(write_raster(tmp_path / "map.tif", values))
    with pytest.raises(UserError, match=message):
        ClassMap(source).compute_histogram()
