"""Deriving classes from the values of a class field."""

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Level
from hsimamba_plugin.core.sources import Category, Feature, VectorLabels
from hsimamba_plugin.legend.classes import derive_label_classes, normalize_class_name, to_class_key
from hsimamba_plugin.modelcard import ClassInfo


def derive_classes(values, names=None, categories=()):
    names = names or [None] * len(values)
    features = [
        Feature(feature_id, b"", value, name)
        for feature_id, (value, name) in enumerate(zip(values, names, strict=True), 1)
    ]
    return derive_label_classes(VectorLabels(features, "", "labels", "class", tuple(categories)))


def get_codes_and_names(result):
    return [(info.code, info.name) for info in result.classes]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3.0, 3),
        (" -3 ", -3),
        ("3,0", 3),
        ("3,000", "3,000"),
        ("TREE\u200b.", "tree"),
        ("Fore\u0302t", "forêt"),
        (None, None),
        (float("nan"), None),
        (" ", None),
    ],
)
def test_to_class_key_normalizes_spelling(value, expected):
    assert to_class_key(value) == expected


def test_normalize_class_name_ignores_separators_but_not_sign():
    assert len(set(map(normalize_class_name, ["Bare soil", "bare_soil", "Bare-Soil"]))) == 1
    assert normalize_class_name("-1") != normalize_class_name("1")


def test_derive_label_classes_numbers_text_values_alphabetically():
    result = derive_classes(["Water", "tree", "Tree", "TREE", None])
    assert get_codes_and_names(result) == [(1, "Tree"), (2, "Water")]
    assert result.feature_class_indices == [1, 0, 0, 0, -1]
    assert result.code_to_label == {1: "Tree", 2: "Water"}


def test_derive_label_classes_keeps_integer_codes_among_text_values():
    result = derive_classes([2, "10", "NA", "?"])
    assert get_codes_and_names(result) == [(2, "2"), (10, "10"), (11, "?")]
    assert [message.level for message in result.messages] == [Level.WARNING]


def test_derive_label_classes_prefers_name_field_to_style():
    style = [Category("1", "Styled", "#AA0000"), Category(2, "Two", "#00aa00")]
    classes = derive_classes([1, 2, 3], ["Named", "", ""], style).classes
    assert classes[:2] == [ClassInfo(1, "Named", "#aa0000"), ClassInfo(2, "Two", "#00aa00")]
    assert classes[2].name == "3"


def test_derive_label_classes_uses_most_common_of_several_names():
    result = derive_classes([1, 1, 1], ["Oak", "Ash", "Oak"])
    assert get_codes_and_names(result) == [(1, "Oak")]
    assert "several names (Ash, Oak)" in result.messages[0].text


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5], "1.5, which is not an integer"),
        ([2**40], "codes beyond"),
        (list(range(251)), "more than 250"),
        (["é" * 1001], "1,001 characters"),
    ],
)
def test_derive_label_classes_rejects_invalid_values(values, message):
    with pytest.raises(UserError, match=message):
        derive_classes(values)
