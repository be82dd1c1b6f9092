"""Fixtures for assessing a map."""

import json
from pathlib import Path

import pytest

from hsimamba_plugin.options import ReportPaths
from hsimamba_plugin.workflows.assess.run import assess


@pytest.fixture
def assess_to_json(tmp_path):
    """A function that runs `assess`, writes report.* in `tmp_path`, and returns the parsed JSON."""

    def run_assess(classmap, reference, **kwargs):
        paths = ReportPaths(*(str(tmp_path / f"report.{end}") for end in ("html", "json", "csv")))
        scores = assess(classmap, reference, paths, **kwargs)
        report = json.loads(Path(paths.json).read_text("utf-8"))
        assert vars(scores) == {key: report[key] for key in vars(scores)}
        return report

    return run_assess
