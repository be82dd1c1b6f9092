"""Writing point layers."""

import pytest
from osgeo import gdal, osr

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.maps.vector_output import PointLayer, save_layer

FIELDS = {
    "big": [2**40, -1],
    "score": [0.5, 1.5],
    "name": ["Forêt 森林", "b"],
    "empty": [None, None],
}
POINTS = PointLayer(osr.SRS_WKT_WGS84_LAT_LONG, [13.5, 14.0], [52.25, 53.0], FIELDS)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".fgb", ".sqlite"])
@translate_gdal_errors("test")
def test_save_layer_round_trips_points(tmp_path, suffix):
    path = str(tmp_path / f"points{suffix}")
    save_layer(POINTS, path, "points")
    dataset = gdal.OpenEx(path)
    features = list(dataset.GetLayer())
    assert [feature.geometry().GetPoint_2D() for feature in features] == [(13.5, 52.25), (14, 53)]
    assert {name: [feature[name] for feature in features] for name in FIELDS} == FIELDS


def test_save_layer_writes_coordinate_columns_to_csv(tmp_path):
    save_layer(POINTS, str(tmp_path / "points.csv"), "points")
    lines = (tmp_path / "points.csv").read_text("utf-8-sig").splitlines()
    assert lines[0] == "X,Y,big,score,name,empty"
    assert lines[1].startswith("13.5,52.25,")


def test_save_layer_rejects_unknown_format(tmp_path):
    with pytest.raises(UserError, match=r"Use one of \.gpkg"):
        save_layer(POINTS, str(tmp_path / "points.doc"), "points")
