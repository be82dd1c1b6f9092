"""Locating the engine's interpreter and its virtual environment."""

import sys
import venv

import pytest

from hsimamba_plugin.core.errors import ErrorHint, UserError
from hsimamba_plugin.runtime import environments
from hsimamba_plugin.runtime.environments import (
    find_engine_python,
    get_environments_directory,
    get_venv_python,
)
from hsimamba_plugin.runtime.interpreter import find_current_python


def test_find_engine_python_prefers_override_then_record_then_current_python(tmp_path):
    assert find_engine_python(tmp_path) == find_current_python()
    (tmp_path / "python.txt").write_text(__file__)
    assert find_engine_python(tmp_path) == __file__
    assert find_engine_python(tmp_path, sys.executable) == sys.executable


def test_find_engine_python_finds_environment_installed_by_first_release(tmp_path):
    # This is the layout that version 0.1.0 creates.
    venv_directory = tmp_path / "engine-0a1b2c3d"
    venv.create(venv_directory, symlinks=True)
    expected = str(venv_directory / "bin" / "python")
    (tmp_path / "python.txt").write_text(expected, encoding="utf-8")
    assert find_engine_python(tmp_path) == expected


def test_find_engine_python_recommends_setup_when_packages_are_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(environments, "ENGINE_PACKAGES", ("a_missing_package",))
    with pytest.raises(UserError, match="not set up yet") as caught:
        find_engine_python(tmp_path)
    assert caught.value.hint is ErrorHint.SET_UP_ENGINE


def test_find_engine_python_recommends_setup_when_recorded_python_is_missing(tmp_path):
    (tmp_path / "python.txt").write_text(str(tmp_path / "deleted"))
    with pytest.raises(UserError, match="no longer at") as caught:
        find_engine_python(tmp_path)
    assert caught.value.hint is ErrorHint.SET_UP_ENGINE


def test_find_engine_python_rejects_environment_whose_python_version_was_removed(tmp_path):
    venv_directory = tmp_path / "engine-old"
    venv_directory.mkdir()
    (venv_directory / "pyvenv.cfg").write_text("home = /nowhere\nversion = 3.9.18\n")
    (tmp_path / "python.txt").write_text(str(venv_directory / "bin" / "python"))
    with pytest.raises(UserError, match="installed for Python 3.9"):
        find_engine_python(tmp_path)


def test_get_venv_python_uses_scripts_directory_on_windows(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert get_venv_python(tmp_path) == str(tmp_path / "Scripts" / "python.exe")


def test_get_environments_directory_avoids_roaming_profile_on_windows(tmp_path, monkeypatch):
    monkeypatch.setenv("APPDATA", str(tmp_path / "Roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "Local"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert get_environments_directory(tmp_path / "Roaming/a") == tmp_path / "Local/a"
        assert get_environments_directory(tmp_path / "portable/a") == tmp_path / "portable/a"
