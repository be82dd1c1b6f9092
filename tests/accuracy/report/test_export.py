import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from hsimamba_plugin.accuracy.report.content import Assessment, Report
from hsimamba_plugin.accuracy.report.export import render_csv, render_json
from hsimamba_plugin.modelcard import ClassInfo
from support.sample_reports import make_full_report


def make_report(class_names, matrix):
    classes = [ClassInfo(code, name, "#336699") for code, name in enumerate(class_names)]
    return Report("map.tif", classes, Assessment(np.array(matrix), "By counting.", 10))


def parse_json(report):
    """Return the report's JSON. Fail on NaN and Infinity, which strict parsers reject."""
    return json.loads(render_json(report), parse_constant=pytest.fail)


def parse_csv(report):
    return list(csv.reader(io.StringIO(render_csv(report).removeprefix("\ufeff"))))


def test_render_json_writes_null_for_undefined_metrics():
    data = parse_json(make_report("abc", [[5, 0, 0, 1], [2, 0, 2, 0], [0, 0, 0, 0]]))
    assert data["overall_accuracy"] == 0.5
    assert data["average_accuracy"] == pytest.approx(5 / 12)
    assert data["kappa"] == pytest.approx((0.5 - 0.42) / 0.58)
    assert data["not_assessed"] == ["c"]
    assert [entry["users_accuracy"] for entry in data["classes"]] == [5 / 7, None, None]
    assert data["confusion_matrix"]["columns"] == ["a", "b", "c", "Unclassified"]


def test_render_json_includes_optional_sections():
    data = parse_json(make_full_report(3))
    assert data["nearest_training_pixel_accuracy"] == 0.516
    assert data["spectra"]["bands"][:2] == [1, 2]
    assert data["suspect_features"] == [
        {"feature": 17, "class": '<b>&"', "looks_like": "=1+1", "share": 0.84}
    ]
    assert data["classes"][0]["map_area_m2"] == 400 * data["classes"][0]["map_pixels"]
    assert data["command"] == "hsimamba train '/data/my scene.tif'"


def test_render_json_writes_null_scores_without_assessment():
    data = parse_json(replace(make_full_report(2), assessment=None))
    assert data["overall_accuracy"] is None
    assert data["kappa"] is None


def test_render_csv_writes_only_header_without_assessment():
    assert len(parse_csv(replace(make_full_report(2), assessment=None))) == 1


def test_render_csv_escapes_formulas_in_class_names():
    names = ['<b>&"', "=1+1", "Forêt 森林", "@a", " +b", "a;=b", "-3", "a,b"]
    expected = ['<b>&"', "'=1+1", "Forêt 森林", "'@a", "' +b", "a;'=b", "-3", "a,b"]
    report = make_report(names, np.eye(8, 9) * 2.5)
    header, *rows = parse_csv(report)
    assert render_csv(report).startswith("\ufeff")
    assert header[1:] == expected
    assert [row[0] for row in rows] == expected
    assert rows[1][1:4] == ["0", "2.5", "0"]
