"""Recoding classes to agree with another legend."""

from dataclasses import replace

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Level
from hsimamba_plugin.legend.classes import Legend
from hsimamba_plugin.legend.merging import merge_classes, recode_to_legend
from hsimamba_plugin.modelcard import ClassInfo

SAND = ClassInfo(1, "Sand", "#111111")
WATER = ClassInfo(2, "Water", "#222222")
TEXT_LABELS = Legend("labels", [SAND, WATER], {1: "Sand", 2: "Water"})
LEGEND = Legend("legend.csv", [ClassInfo(10, "WATER", "#0000ff"), ClassInfo(20, "Tree", "#111111")])


def test_merge_classes_keeps_base_classes_and_appends_new_ones():
    recoding = merge_classes(LEGEND.classes, TEXT_LABELS, "labels")
    assert recoding.classes[:2] == LEGEND.classes
    assert recoding.new_indices == [2, 0]
    assert recoding.code_to_label == {21: "Sand", 10: "Water"}
    assert recoding.classes[2].color != SAND.color  # the base class Tree has that colour


def test_recode_to_legend_applies_entries_and_warns_of_missing_class():
    recoding = recode_to_legend(LEGEND, TEXT_LABELS, "labels")
    assert [info.code for info in recoding.classes] == [21, 10]
    assert recoding.classes[1] == LEGEND.classes[0]
    assert recoding.code_to_label == {21: "Sand"}
    assert [message.level for message in recoding.messages] == [Level.WARNING]


def test_recode_to_legend_takes_only_codes_from_inherited_legend():
    recoding = recode_to_legend(replace(LEGEND, is_inherited=True), TEXT_LABELS, "labels")
    assert recoding.classes == [replace(SAND, code=21), replace(WATER, code=10)]


def test_recode_to_legend_keeps_user_codes_when_legend_is_inherited():
    labels = replace(TEXT_LABELS, code_to_label={})
    assert recode_to_legend(replace(LEGEND, is_inherited=True), labels, "labels") is None


def test_recode_to_legend_rejects_legend_without_match():
    with pytest.raises(UserError, match="none of the classes of labels"):
        recode_to_legend(LEGEND, Legend("labels", [SAND]), "labels")
