"""The dock in the real desktop. One QGIS process runs all scenarios of scenarios/ in order."""

import ast
from pathlib import Path

import pytest

from support.desktop.launcher import launch_desktop

pytestmark = pytest.mark.slow

SCENARIO_DIRECTORY = Path(__file__).with_name("scenarios")
# The modules are parsed, because they can be imported only inside the desktop.
SCENARIOS = [
    (module_name, node.name)
    for module_name in ("train_scenarios", "project_scenarios", "finish_scenarios")
    for node in ast.parse((SCENARIO_DIRECTORY / f"{module_name}.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("dock")


@pytest.fixture(scope="module")
def outcome(directory):
    script = SCENARIO_DIRECTORY / "run_scenarios.py"
    return launch_desktop(script, directory, SCENARIOS, timeout=900)


@pytest.mark.parametrize("name", [name for _, name in SCENARIOS])
def test_scenario(outcome, name):
    traceback = outcome["failures"][name]
    assert not traceback, traceback


def test_preview_files_are_deleted_when_qgis_exits(outcome, directory):
    assert outcome["last_preview"], outcome["failures"]["last_preview"]
    pattern = "tmp/hsimamba-preview-*"
    assert Path(outcome["last_preview"]).match(f"{directory}/{pattern}/*/classes.tif")
    assert not list(directory.glob(pattern))
