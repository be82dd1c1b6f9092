"""Locating and starting Python interpreters."""

import os
import subprocess
import sys

import pytest

from hsimamba_plugin.runtime.interpreter import build_environment, find_current_python, start_python

VERSIONED_NAME = f"python3.{sys.version_info[1]}"
CREATE_NO_WINDOW = 0x08000000


@pytest.mark.parametrize(
    ("platform", "prefix", "executable", "expected_python"),
    [
        ("win32", "apps/Python312", "bin/qgis-bin.exe", "apps/Python312/python.exe"),
        ("darwin", "QGIS.app/MacOS", "QGIS.app/MacOS/QGIS", "QGIS.app/MacOS/bin/python3"),
        (
            "darwin",
            "QGIS.app/Frameworks",
            "QGIS.app/MacOS/QGIS",
            f"QGIS.app/MacOS/{VERSIONED_NAME}",
        ),
        ("linux", "usr", "pyenv/shims/python3", f"usr/bin/{VERSIONED_NAME}"),
    ],
)
def test_find_current_python_ignores_sys_executable_in_qgis_layout(
    tmp_path, monkeypatch, platform, prefix, executable, expected_python
):
    def create_file(relative_path):
        (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / relative_path).touch()

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(sys, "prefix", str(tmp_path / prefix))
        patch.setattr(sys, "executable", str(tmp_path / executable))
        create_file(executable)
        assert find_current_python() is None
        create_file(expected_python)
        assert find_current_python() == str(tmp_path / expected_python)


def test_build_environment_isolates_other_python_from_qgis(monkeypatch):
    monkeypatch.setenv("OSGEO4W_ROOT", "/osgeo")
    monkeypatch.setenv("QGIS_PREFIX_PATH", "/usr")
    monkeypatch.setenv("PYTHONHOME", "/osgeo/python")
    monkeypatch.setenv("PATH", os.pathsep.join(["/osgeo/bin", "/osgeo2/bin", "/usr/bin"]))
    variables = build_environment("/elsewhere/python")
    assert variables["PATH"].split(os.pathsep) == ["/osgeo2/bin", "/usr/bin", "/osgeo/bin"]
    assert "PYTHONHOME" not in variables
    assert "PYTHONPATH" not in variables


def test_build_environment_removes_pythonexecutable(monkeypatch):
    monkeypatch.setenv("PYTHONEXECUTABLE", "/osgeo/bin/python3.exe")
    for python in (find_current_python(), "/elsewhere/python"):
        assert "PYTHONEXECUTABLE" not in build_environment(python)


def test_start_python_passes_sys_path_and_utf8_to_current_python(tmp_path, monkeypatch):
    (tmp_path / "added.py").write_text("print('森林')", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    process = start_python(
        find_current_python(), ["-c", "import added"], stdout=subprocess.PIPE, env={"LC_ALL": "C"}
    )
    stdout, _ = process.communicate()
    assert stdout.decode().strip() == "森林"


def test_start_python_opens_no_console_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(subprocess, "Popen", lambda command, **options: options)
        assert start_python("python.exe", [])["creationflags"] == CREATE_NO_WINDOW
