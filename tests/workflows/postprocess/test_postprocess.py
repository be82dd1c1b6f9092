"""Post-processing a class map with `finish`, and assessing the result."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, ogr

from hsimamba_plugin import api
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.maps.reader import ClassMap
from hsimamba_plugin.geo.maps.writer import MapWriter
from hsimamba_plugin.modelcard import ClassInfo
from hsimamba_plugin.options import FinishOptions
from hsimamba_plugin.protocol import NODATA_INDEX
from hsimamba_plugin.workflows.postprocess.run import postprocess_map
from support import trained_model
from support.factories import (
    TRANSFORM,
    make_box_wkt,
    make_grid,
    make_point_wkt,
    read_raster,
    write_raster,
    write_vector,
)

CLASS_NAMES = ["Water", "Oak", "Pine", "Roofs, red", "=Pond"]
CLASSES = [
    ClassInfo(2 * index + 1, name, f"#10{index}0a0") for index, name in enumerate(CLASS_NAMES)
]
WATER, OAK, PINE, ROOF, POND = (info.code for info in CLASSES)
PIXEL_HECTARES = abs(TRANSFORM[1] * TRANSFORM[5]) / 10_000
VALID_PIXEL_COUNT = 591


@pytest.fixture(autouse=True)
def input_codes(tmp_path, monkeypatch):
    """The codes of input.tif: three stripes, small components of two rare classes, and nodata."""
    monkeypatch.chdir(tmp_path)
    class_indices = np.tile(np.repeat([0, 1, 2], 10), (20, 1))
    class_indices[2, 2] = 3
    class_indices[5:7, 14:16] = 3
    class_indices[10, 25] = 4
    class_indices[17:, :3] = NODATA_INDEX
    grid = make_grid(20, 30)
    with MapWriter(grid, CLASSES, "input.tif") as writer:
        writer.write(grid.window, class_indices)
    return read_raster("input.tif")


def run_finish(path="input.tif", **options):
    """Write output.tif, and return its codes."""
    return read_raster(api.finish(path, "output.tif", **options).classes)


def read_csv_rows(path="areas.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_output_names():
    return {info.code: info.name for info in ClassMap(RasterSource("output.tif")).classes}


def write_corrections(*boxes_and_classes):
    """Write a polygon for each box and class, and return the options that apply them."""
    features = [(make_box_wkt(*box), {"class": value}) for box, value in boxes_and_classes]
    return {"corrections": write_vector("corrections.gpkg", features), "field": "class"}


def write_reference_points(names_and_cols):
    features = [(make_point_wkt(0, col), {"class": name}) for name, col in names_and_cols]
    return write_vector("reference.gpkg", features)


def count_layer_features(path):
    return [layer["features"] for layer in api.info(path)["layers"]]


def test_finish_without_options_copies_map(input_codes):
    np.testing.assert_array_equal(run_finish(), input_codes)
    assert ClassMap(RasterSource("output.tif")).classes == CLASSES


def test_finish_corrects_then_merges_then_sieves(input_codes):
    corrections = write_corrections(((0, 5, 1, 1), "pine "), ((16, 0, 3, 2), "Roofs, red"))
    actual = run_finish(
        **corrections, merge="Oak, Pine = Forest", min_area=4 * PIXEL_HECTARES, areas="areas.csv"
    )

    expected = np.where(np.isin(input_codes, [PINE, POND]), OAK, input_codes)
    expected[0, 5] = OAK  # corrected and merged, and then exempt from the minimum area
    expected[16, :2] = ROOF
    expected[2, 2] = WATER
    np.testing.assert_array_equal(actual, expected)
    assert read_output_names() == {WATER: "Water", OAK: "Forest", ROOF: "Roofs, red", POND: "=Pond"}
    rows = {row["class"]: (row["pixels_before"], row["hectares_after"]) for row in read_csv_rows()}
    assert rows["Pine"] == ("199", "0")
    assert rows["'=Pond"] == ("1", "0")
    assert float(rows["Forest"][1]) == pytest.approx(397 * PIXEL_HECTARES)


@pytest.mark.parametrize("keep", ["Roofs, red, =pond", "7 9", [7, "=Pond"], '"Roofs, red"; 9'])
def test_finish_exempts_kept_classes_from_min_area(input_codes, keep):
    np.testing.assert_array_equal(run_finish(min_area=50 * PIXEL_HECTARES, keep=keep), input_codes)


@pytest.mark.parametrize(
    "rule",
    [
        "Pine=Oak",
        "pine -> OAK",
        "5:3",
        "Oak + Pine",
        "3,5",
        "Oak = Oak, Pine",
        "Pine into Oak;",
        {"Pine": "Oak"},
        {5: 3},
        {"Oak": ["Oak", "Pine"]},
        Path("rules.csv"),
    ],
)
def test_finish_accepts_merge_rule_syntaxes(input_codes, rule):
    Path("rules.csv").write_text("from;to;checked by\r\nPine;Oak;A, B\r\n\r\n", "utf-8-sig")
    expected = np.where(input_codes == PINE, OAK, input_codes)
    np.testing.assert_array_equal(run_finish(merge=rule), expected)
    names = read_output_names()
    assert PINE not in names
    assert names[OAK] == "Oak"


def test_finish_adds_new_class_and_applies_later_correction_last():
    actual = run_finish(**write_corrections(((0, 0, 2, 4), "Sand"), ((0, 2, 1, 1), "3")))
    assert actual[0, :5].tolist() == [10, 10, OAK, 10, WATER]
    assert read_output_names()[10] == "Sand"


def test_finish_keeps_nodata_and_zero_class_of_third_party_map():
    codes = np.array([[0, 0, 0, 4, 0, -99, 300]], np.int16)
    actual = run_finish(write_raster("other.tif", codes, nodata=-99), min_area=2 * PIXEL_HECTARES)
    assert actual.tolist() == [[0, 0, 0, 0, 0, -99, 300]]
    dataset = gdal.Open("output.tif")
    assert dataset.GetRasterBand(1).GetNoDataValue() == -99


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
@pytest.mark.parametrize("is_geographic", [False, True])
def test_finish_polygons_are_valid_and_sum_to_class_areas(suffix, is_geographic):
    georeference = {"transform": (10, 0.5, 0, 70, 0, -0.5), "epsg": 4326} if is_geographic else {}
    codes = np.random.default_rng(0).choice([1, 2, 3], (40, 40), p=[0.6, 0.2, 0.2]).astype("u1")
    path = write_raster("noise.tif", codes, nodata=3, **georeference)
    for _ in range(2):  # the second run replaces the first one's outputs
        result = api.finish(path, "output.tif", polygons=f"output{suffix}")

    dataset = ogr.Open(result.polygons)
    class_hectares = dict.fromkeys(result.hectares, 0)
    for feature in dataset.GetLayerByName("output"):
        class_hectares[feature["name"]] += feature["hectares"]
        polygon = feature.GetGeometryRef()
        assert polygon.IsValid()
        if not is_geographic:
            assert polygon.GetArea() / 10_000 == pytest.approx(feature["hectares"])
    assert class_hectares == pytest.approx(result.hectares)
    assert len(class_hectares) == 2


def test_finish_adds_polygon_layer_to_existing_geopackage():
    write_vector("work.gpkg", [(make_box_wkt(0, 0, 2, 2), {"class": "Oak"})])
    result = api.finish("input.tif", "output.tif", polygons="work.gpkg")
    assert result.polygons == "work.gpkg|layername=class_polygons"
    assert count_layer_features("work.gpkg") == [1, 6]


def test_finish_does_not_replace_user_layer_with_same_fields():
    attributes = {"code": 1, "name": "North", "hectares": 4}
    write_vector("parcels.gpkg", [(make_box_wkt(0, 0, 2, 2), attributes)], layer="parcels")
    for _ in range(2):
        run_finish(zones="parcels.gpkg|layername=parcels", areas="a.csv", polygons="parcels.gpkg")
    assert count_layer_features("parcels.gpkg") == [1, 6]


def test_finish_zones_may_overlap_and_meet_at_pixel_centres():
    boxes = {
        "North": (0, 0, 9.5, 30),
        "South": (9.5, 0, 10.5, 30),
        "=Farm": (4, 8, 4, 4),
        "Far": (100, 0, 5, 5),
    }
    features = [(make_box_wkt(*box), {"Name": name}) for name, box in boxes.items()]
    run_finish(zones=write_vector("zones.gpkg", features), areas="areas.csv")
    pixel_counts = Counter()
    for row in read_csv_rows():
        pixel_counts[row["zone"]] += int(row["pixels_after"])
    assert pixel_counts.pop("North") + pixel_counts.pop("South") == VALID_PIXEL_COUNT
    assert dict(pixel_counts) == {"'=Farm": 16, "Far": 0}


def test_postprocess_map_is_independent_of_tile_size():
    codes = np.random.default_rng(0).integers(1, 4, (300, 600)).astype(np.uint8)
    source = RasterSource(write_raster("noise.tif", codes))
    options = FinishOptions(min_area=30 * PIXEL_HECTARES)
    postprocess_map(source, "one_tile.tif", options)
    postprocess_map(source, "nine_tiles.tif", options, tile_size=128)
    np.testing.assert_array_equal(read_raster("nine_tiles.tif"), read_raster("one_tile.tif"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge": "Oak, Pien = Forest"}, "^merge=.*no class 'Pien'. Its classes are: Water, Oak"),
        ({"merge": "Oak"}, "^merge='Oak': .*needs a class to merge with"),
        ({"keep": "Road"}, "^keep='Road': .*no class 'Road'"),
        ({"min_area": -1}, "0 or more"),
        ({"polygons": "p.docx"}, "Use one of .gpkg"),
        ({"areas": "input.tif"}, "also an input"),
        ({"corrections": "points.gpkg", "field": "class"}, "^corrections=.*no polygons"),
        ({"zones": "points.gpkg", "areas": "a.csv"}, "^zones=.*no polygons"),
        ({"zones": "points.gpkg"}, "^zones='points.gpkg', areas: "),
    ],
)
def test_finish_rejects_invalid_input_without_writing(options, message):
    write_vector("points.gpkg", [(make_point_wkt(1, 1), {"class": "Oak"})])
    expected = trained_model.snapshot_directory(".")
    with pytest.raises(api.UserError, match=message):
        run_finish(**options)
    assert trained_model.snapshot_directory(".") == expected


@pytest.fixture
def map_without_crs():
    return write_raster("no_crs.tif", np.eye(4, dtype=np.uint8), transform=None, epsg=None)


def test_finish_omits_hectares_without_crs(map_without_crs):
    result = api.finish(map_without_crs, "output.tif", polygons="p.gpkg", areas="areas.csv")
    assert result.hectares is None
    actual = [(row["hectares_after"], row["pixels_after"]) for row in read_csv_rows()]
    assert actual == [("", "12"), ("", "4")]


def test_finish_rejects_min_area_without_crs(map_without_crs):
    with pytest.raises(api.UserError, match="^min_area=1.* has no CRS"):
        run_finish(map_without_crs, min_area=1)


def test_assess_matches_classes_that_finish_merged():
    run_finish(merge="Forest = Oak, Pine")
    api.finish("output.tif", "renamed.tif", merge="Forest = Trees")
    reference = write_reference_points([("Water", 5), ("oak", 12), ("Pine", 22), ("Forest", 27)])
    assert api.assess("renamed.tif", reference, field="class").overall_accuracy == 1


@pytest.mark.parametrize(
    ("pairs", "expected_names"),
    [
        ("Lake = Water; Beech, Birch = Oak; Wood = Pine", CLASS_NAMES),
        (
            {"Lake": 1, ("Beech", "Birch", "Wood"): ["Oak", "Pine"]},
            ["Water", "Oak + Pine", *CLASS_NAMES[3:]],
        ),
    ],
)
def test_assess_applies_explicit_pairs(pairs, expected_names):
    reference = write_reference_points(
        [("Lake", 5), ("Beech", 12), ("Birch", 13), ("Wood", 22), ("Wood", 4)]
    )
    scores = api.assess("input.tif", reference, field="class", pairs=pairs, report_json="r.json")
    classes = json.loads(Path("r.json").read_text("utf-8"))["classes"]
    assert scores.overall_accuracy == 0.8
    assert [entry["name"] for entry in classes] == expected_names
    assert sum(entry["map_pixels"] for entry in classes) == VALID_PIXEL_COUNT


def test_assess_rejects_pair_with_unknown_class():
    reference = write_reference_points([("Lake", 5)])
    with pytest.raises(api.UserError, match="^pairs='Lake = Sea': .*has no class 'Sea'"):
        api.assess("input.tif", reference, field="class", pairs="Lake = Sea")


@pytest.mark.slow
def test_classify_many_summary_lists_hectares_of_each_image():
    images = [trained_model.write_scene("a.tif"), trained_model.write_scene("b.tif", 20, 40)]
    for _ in range(2):  # the second run skips both images
        api.classify_many(images, trained_model.write_model("model.hsimamba"), "maps")
        totals = [
            sum(float(row[f"{name} (ha)"]) for name in trained_model.CLASS_NAMES.values())
            for row in read_csv_rows("maps/summary.csv")
        ]
        assert totals == pytest.approx([1600 * PIXEL_HECTARES, 800 * PIXEL_HECTARES])
