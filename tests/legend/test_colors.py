"""Choosing class colours."""

import math
from itertools import combinations, islice

import pytest

from hsimamba_plugin.legend.colors import (
    choose_class_color,
    get_conventional_color,
    iterate_palette,
    to_hex_color,
    to_rgb,
)


def test_iterate_palette_yields_distinct_colors():
    assert len(set(islice(iterate_palette(), 250))) == 250


@pytest.mark.parametrize(
    ("name", "equivalent_name"),
    [
        ("ShallowWater", "water"),
        ("Forêt", "tree"),
        ("bare field", "soil"),
        ("tree shadow", "shade"),
    ],
)
def test_get_conventional_color_matches_land_cover_terms(name, equivalent_name):
    assert get_conventional_color(name) == get_conventional_color(equivalent_name) != ""


@pytest.mark.parametrize("name", ["non-forest", "Kaolinite"])
def test_get_conventional_color_is_empty_for_other_names(name):
    assert get_conventional_color(name) == ""


def test_choose_class_color_separates_classes_with_one_conventional_color():
    colors = []
    for name in ("Water", "Lake", "River"):
        colors.append(choose_class_color(name, colors))
    assert colors[0] == get_conventional_color("Water")
    assert min(math.dist(*map(to_rgb, pair)) for pair in combinations(colors, 2)) >= 55


def test_to_hex_color_clips_channels_and_drops_alpha():
    assert to_hex_color([-4, 16, 300, 255]) == "#0010ff"
