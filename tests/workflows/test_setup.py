"""Setting up the engine with the real venv, pip and self-test, without network access."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from hsimamba_plugin.core.errors import Cancelled, UserError
from hsimamba_plugin.core.feedback import Feedback
from hsimamba_plugin.core.package import PACKAGE_DIRECTORY
from hsimamba_plugin.runtime.environments import find_engine_python
from hsimamba_plugin.runtime.install.builds import CPU_BUILD
from hsimamba_plugin.workflows.setup import set_up_engine
from support.stub_wheels import write_stub_wheel, write_stub_wheels

pytestmark = pytest.mark.slow

VERSIONED_NAME = f"python3.{sys.version_info[1]}"
MACOS_SETUP_SCRIPT = """
import sys, sysconfig
from pathlib import Path
from hsimamba_plugin.workflows.setup import set_up_engine

sys.platform = "darwin"
sys.executable = str(Path(sys.executable).with_name("QGIS"))
print(set_up_engine(Path(sys.argv[1]), wheel_directory=sys.argv[2]))
"""


@pytest.fixture
def wheel_directory(tmp_path, monkeypatch):
    """An empty directory that is pip's only source of packages."""
    directory = tmp_path / "wheels"
    directory.mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(directory))
    return directory


@pytest.fixture
def data_directory(tmp_path):
    """A plugin data directory with an earlier engine, whose interpreter cannot be started."""
    directory = tmp_path / "hôme 1"
    python = directory / "engine-old" / "python"
    python.parent.mkdir(parents=True)
    python.touch()
    (directory / "python.txt").write_text(str(python), encoding="utf-8")
    return directory


def assert_earlier_engine_unchanged(data_directory):
    assert {path.name for path in data_directory.iterdir()} == {"engine-old", "python.txt"}
    assert "engine-old" in find_engine_python(data_directory)


def write_shell_script(path, commands):
    path.write_text(f"#!/bin/sh\n{commands}")
    path.chmod(0o755)
    return str(path)


def create_macos_bundle(contents_directory):
    """Copy this Python into the layout of QGIS.app: executable in MacOS, prefix in Frameworks."""
    for name in ("MacOS", "Frameworks/lib", "lib"):
        (contents_directory / name).mkdir(parents=True)
    # Shared libraries are located relative to the executable. The standard library must not be, so
    # the prefix that is compiled into the executable is invalidated.
    for library_path in Path(sys.base_prefix, "lib").glob("*.so*"):
        (contents_directory / "lib" / library_path.name).symlink_to(library_path)
    executable_bytes = Path(sys.executable).resolve().read_bytes()
    compiled_prefix = sys.base_prefix.encode() + b"\0"
    python = contents_directory / "MacOS" / VERSIONED_NAME
    python.write_bytes(executable_bytes.replace(compiled_prefix, b"/_" + compiled_prefix[2:]))
    python.chmod(0o755)
    standard_library = contents_directory / "Frameworks/lib" / VERSIONED_NAME
    standard_library.symlink_to(sysconfig.get_path("stdlib"))


def run_setup_in_bundle(contents_directory, data_directory, wheel_directory):
    variables = {
        **os.environ,
        "PYTHONHOME": contents_directory / "Frameworks",
        "PYTHONPATH": PACKAGE_DIRECTORY.parent,
    }
    python = contents_directory / "MacOS" / VERSIONED_NAME
    command = [python, "-c", MACOS_SETUP_SCRIPT, data_directory, wheel_directory]
    return subprocess.check_output(command, env=variables, text=True)


def test_setup_runs_self_test_and_writes_nothing_without_build(tmp_path):
    is_ready, diagnosis = set_up_engine(tmp_path / "data", host_description="QGIS 3")
    assert is_ready
    assert "torch: 2." in diagnosis
    assert "Test computation: passed" in diagnosis
    assert not (tmp_path / "data").exists()


def test_setup_diagnoses_broken_engine(data_directory):
    is_ready, diagnosis = set_up_engine(data_directory)
    assert not is_ready
    assert "Problem: Cannot start" in diagnosis


def test_setup_replaces_earlier_engine_with_cpu_build(data_directory, wheel_directory):
    write_stub_wheels(wheel_directory)
    write_stub_wheel(wheel_directory, "torch", "2.0")  # newer, but on Linux a CUDA build
    is_ready, _ = set_up_engine(data_directory, build=CPU_BUILD)
    assert is_ready
    (venv_directory,) = data_directory.glob("engine-*")
    assert venv_directory.name != "engine-old"
    assert find_engine_python(data_directory) == str(venv_directory / "bin" / "python")
    assert [path.name for path in venv_directory.rglob("torch-*")] == ["torch-1.0+cpu.dist-info"]


def test_setup_names_missing_wheel_and_keeps_earlier_engine(data_directory, wheel_directory):
    write_stub_wheel(wheel_directory, "torch", "1.0")
    with pytest.raises(UserError, match="numpy.*Add the missing wheel"):
        set_up_engine(data_directory, wheel_directory=str(wheel_directory))
    assert_earlier_engine_unchanged(data_directory)


def test_setup_rejects_directory_without_wheels(data_directory, wheel_directory):
    with pytest.raises(UserError, match="no .whl files") as caught:
        set_up_engine(data_directory, wheel_directory=str(wheel_directory))
    assert caught.value.options == {"wheels": str(wheel_directory)}


def test_setup_leaves_no_process_or_directory_when_cancelled(data_directory, wheel_directory):
    feedback = Feedback()
    feedback.cancelled = lambda: any(data_directory.glob("engine-*/pyvenv.cfg"))
    with pytest.raises(Cancelled):
        set_up_engine(data_directory, build=CPU_BUILD, feedback=feedback)
    assert_earlier_engine_unchanged(data_directory)
    for process in psutil.process_iter(["cmdline"]):
        assert str(data_directory) not in " ".join(process.info["cmdline"] or [])


def test_setup_adopts_working_interpreter(data_directory):
    is_ready, _ = set_up_engine(data_directory, python=sys.executable)
    assert is_ready
    assert find_engine_python(data_directory) == sys.executable


def test_setup_rejects_interpreter_without_packages(data_directory, tmp_path):
    python = write_shell_script(tmp_path / "python", f'exec "{sys.executable}" -S "$@"')
    with pytest.raises(UserError, match="No module named 'numpy'"):
        set_up_engine(data_directory, python=python)
    assert_earlier_engine_unchanged(data_directory)


def test_setup_rejects_executable_that_is_not_python(data_directory, tmp_path):
    with pytest.raises(UserError, match="not a Python interpreter"):
        set_up_engine(data_directory, python=str(tmp_path / "qgis-bin.exe"))
    assert_earlier_engine_unchanged(data_directory)


@pytest.mark.parametrize("build", [CPU_BUILD, None], ids=["install", "adopt"])
def test_setup_rejects_old_python_before_installing(data_directory, tmp_path, build):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.version_info = (3, 10, 9)")
    python = write_shell_script(
        tmp_path / "python3.10", f'PYTHONPATH={tmp_path} exec "{sys.executable}" "$@"'
    )
    with pytest.raises(UserError, match="older than Python 3.11"):
        set_up_engine(data_directory, build=build, python=python)
    assert_earlier_engine_unchanged(data_directory)


def test_setup_relinks_engine_when_macos_bundle_is_renamed(
    data_directory, wheel_directory, tmp_path
):
    original_contents = tmp_path / "QGIS 3.app" / "Contents"
    create_macos_bundle(original_contents)
    write_stub_wheels(wheel_directory)
    stdout = run_setup_in_bundle(original_contents, data_directory, wheel_directory)
    assert stdout.startswith("(True")
    (venv_directory,) = data_directory.glob("engine-*")

    renamed_contents = shutil.move(original_contents.parent, tmp_path / "QGIS 4.app") / "Contents"
    assert run_setup_in_bundle(renamed_contents, data_directory, "").startswith("(True")
    assert list(data_directory.glob("engine-*")) == [venv_directory]
    expected_python = renamed_contents / "MacOS" / VERSIONED_NAME
    assert (venv_directory / "bin" / "python").resolve() == expected_python
