"""Matching classes by name or by code."""

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.legend.classes import Legend
from hsimamba_plugin.legend.matching import ClassFinder, ClassPairing, pair_classes
from hsimamba_plugin.modelcard import ClassInfo


def make_legend(code_to_name, code_to_label=None):
    classes = [ClassInfo(code, name, "") for code, name in code_to_name.items()]
    return Legend("legend", classes, code_to_label or {})


@pytest.fixture
def finder():
    classes = make_legend({0: "Water", 1: "Roofs, red", 5: "Woodland", 7: "water"}).classes
    return ClassFinder(classes, "map.tif", {5: "Tree"})


def test_pair_classes_matches_names_and_original_labels():
    target = make_legend({1: "Bare soil", 2: "Woodland"}, {1: "Bare soil", 2: "Tree"})
    query = make_legend({1: "BareSoil", 2: "tree", 3: "Water"})
    assert pair_classes(target, query) == ClassPairing("name", [0, 1, -1])


def test_pair_classes_matches_codes_when_one_side_has_no_names():
    target = make_legend({1: "Bare soil", 2: "Woodland"})
    assert pair_classes(target, make_legend({2: "2", 7: "7"})) == ClassPairing("code", [1, -1])


def test_pair_classes_ignores_auto_assigned_codes():
    target = make_legend({1: "Soil"}, {1: "Soil"})
    assert pair_classes(target, make_legend({1: "1"})).indices == [-1]


def test_pair_classes_prefers_equal_code_among_equal_names():
    target = make_legend({1: "Land", 2: "Land"})
    assert pair_classes(target, make_legend({2: "Land"})).indices == [1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("WATER", [0, 3]),
        ("tree", [2]),
        ("Roofs, red, Woodland", [1, 2]),
        ('"Woodland"; 7', [2, 3]),
        ("1,0", [1, 0]),
        ("5 1 5", [2, 1]),
        ("", []),
        ("Woodland, Sand", None),
    ],
)
def test_find_class_list_accepts_names_and_codes(finder, text, expected):
    assert finder.find_class_list(text) == expected


def test_require_class_list_names_unknown_class(finder):
    with pytest.raises(UserError, match="map.tif has no class 'Sand'. Its classes are: Water, "):
        finder.require_class_list("Woodland, Sand")
