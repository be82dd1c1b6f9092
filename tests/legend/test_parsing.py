"""Parsing class rules and legend tables."""

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import Category
from hsimamba_plugin.legend.parsing import (
    build_legend,
    parse_legend_table,
    parse_rule_table,
    parse_rules,
)


def is_class_list(text):
    return text.strip() in {"Oak", "Pine", "Slope > 5", "Oak, Pine"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Oak, Pine=Forest;4->3", [("Oak, Pine", "Forest"), ("4", "3")]),
        ("2=1,4=3", [("2", "1"), ("4", "3")]),
        ("Pine into Oak\n", [("Pine", "Oak")]),
        ("Slope > 5=Oak", [("Slope > 5", "Oak")]),
        ("Slope > 5", [("Slope > 5", "")]),
        (" ; ", []),
    ],
)
def test_parse_rules_splits_sides(text, expected):
    assert parse_rules(text, is_class_list) == expected


def test_parse_rule_table_selects_separator_and_skips_header():
    split_at_commas = [["from;to"], ["Pine;Oak;A", "B"]]
    split_at_semicolons = [["from", "to"], ["Pine", "Oak", "A, B"], []]
    rules = parse_rule_table([split_at_commas, split_at_semicolons], is_class_list)
    assert rules == [("Pine", "Oak")]


@pytest.mark.parametrize(
    "rows",
    [
        [["Land cover"], ["Class name", "Pixel value", "Colour"], ["Oak", "3", "FF0010"]],
        [["code", "label", "R", "G", "B"], ["3", "Oak", "255", "0", "16"]],
        [["id", "name", "rgb"], ["3.0", "Oak", "rgb(255, 0, 16)"]],
        [["#FF0010", "Oak", "3"]],
    ],
)
def test_parse_legend_table_identifies_columns(rows):
    assert parse_legend_table(rows) == [Category(3, "Oak", "#ff0010")]


def test_build_legend_leaves_missing_color_empty():
    legend = build_legend("a.csv", [Category(5, "Water", ""), Category(2, "", "#010203")])
    actual = [(info.code, info.name, info.color) for info in legend.classes]
    assert actual == [(2, "2", "#010203"), (5, "Water", "")]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([], "no classes"),
        ([Category(1, "Oak", ""), Category(1, "Ash", "")], "code 1 twice, to Oak and Ash"),
        ([Category(1, "Oak", "green")], "colour 'green'"),
    ],
)
def test_build_legend_rejects_invalid_entries(entries, message):
    with pytest.raises(UserError, match=message):
        build_legend("a.csv", entries)
