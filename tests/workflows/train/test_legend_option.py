"""Tests that class codes and colours are stable, and that a legend fixes them."""

import colorsys
from pathlib import Path

import pytest

from hsimamba_plugin import api
from hsimamba_plugin.legend.classes import build_class_list
from hsimamba_plugin.modelcard import read_card
from support import factories, trained_model


@pytest.fixture(autouse=True)
def scene_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained_model.write_scene("scene.tif")


def train_on_stripes(class_values, model="m.hsimamba", **options):
    """Label each stripe with its value unless that is None, and return {name: (code, colour)}."""
    Path("rois.gpkg").unlink(missing_ok=True)
    features = [
        (factories.make_box_wkt(4, 4 + 13 * stripe, 6, 6), {"class": value})
        for stripe, value in enumerate(class_values)
        if value is not None
    ]
    factories.write_vector("rois.gpkg", features)
    api.train("scene.tif", "rois.gpkg", model, field="class", folds=0, **options)
    classes = read_card(model).classes
    return {class_info.name: (class_info.code, class_info.color) for class_info in classes}


def read_stripe_codes(path):
    return factories.read_raster(path)[6, 6::13].tolist()


def get_default_colors(*names):
    codes = {name: code for code, name in enumerate(names)}
    classes = build_class_list(codes, {name: name for name in names}, ())
    return {class_info.name: class_info.color for class_info in classes}


def get_hue_degrees(color):
    return 360 * colorsys.rgb_to_hsv(*bytes.fromhex(color[1:]))[0]


def test_default_colors_have_conventional_hues_for_common_names():
    colors = get_default_colors(
        "Open water", "Trees", "Laubwald", "água", "BareSoil", "Street", "Non-forest"
    )
    hues = {name: get_hue_degrees(color) for name, color in colors.items()}
    assert all(190 < hues[name] < 235 for name in ("Open water", "água"))
    assert all(100 < hues[name] < 160 for name in ("Trees", "Laubwald"))
    assert 15 < hues["BareSoil"] < 50
    assert not 80 < hues["Non-forest"] < 250
    assert len(set(colors.values())) == len(colors)


def test_default_colors_do_not_change_when_classes_are_added():
    original_colors = get_default_colors("Kaolinite", "Water", "7")
    extended_colors = get_default_colors("Alunite", "Forest", "2", "Deep water", *original_colors)
    assert original_colors.items() <= extended_colors.items()


def test_default_colors_are_distinct_for_250_classes():
    colors = get_default_colors(*(f"Corn {number}" for number in range(250)))
    assert len(set(colors.values())) == 250


@pytest.mark.slow
def test_retraining_keeps_codes_of_text_classes():
    first = train_on_stripes(["Water", "Trees", None], classmap="map.tif")
    second = train_on_stripes(["Water", "Trees", "Asphalt"], "new.hsimamba", classmap="map.tif")
    assert first.items() < second.items()
    assert second["Asphalt"][0] == 3
    assert read_stripe_codes("map.tif") == [2, 1, 3]
    third = train_on_stripes(["Water", None, "Asphalt"], "new.hsimamba")
    assert third.items() < second.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    [
        "code,name,color\n40,water,#0000ff\n10,Trees,#00FF00\n77,Ice,#ffffff\n",
        "Legend\nClass;Value;R;G;B\nwater;40;0;0;255\nTrees;10,0;0;255;0\nIce;77;255;255;255",
        "40\twater\t#0000ff\n10\tTrees\t#00ff00\n77\tIce\n",
    ],
)
def test_legend_table_fixes_codes_names_and_colors(table):
    Path("legend.csv").write_text(table)
    expected = {"water": (40, "#0000ff"), "Trees": (10, "#00ff00")}
    actual = train_on_stripes(
        ["Water", "Trees", "Asphalt"], legend="legend.csv", classmap="map.tif"
    )
    assert actual.pop("Asphalt")[0] == 78
    assert actual == expected
    assert read_stripe_codes("map.tif") == [40, 10, 78]
    assert train_on_stripes([40, 10, None], "coded.hsimamba", legend="map.tif") == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("1,Ice\n2,Rock", "none of the classes"),
        ("1,Water\n1,Trees", "code 1 twice"),
        ("a,b", "no classes"),
    ],
)
def test_train_rejects_invalid_legend(table, message):
    Path("legend.csv").write_text(table)
    with pytest.raises(api.UserError, match=message) as raised:
        train_on_stripes(["Water", "Trees", None], legend="legend.csv")
    assert raised.value.options == {"legend": "legend.csv"}
