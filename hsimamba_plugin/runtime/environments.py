"""Locating the engine's interpreter, and the virtual environments that `setup` creates."""

import logging
import os
import subprocess  # nosec B404
import sys
from importlib.util import find_spec
from pathlib import Path

from ..core.errors import ErrorHint, UserError
from .interpreter import find_current_python, start_python

log = logging.getLogger(__name__)

ENGINE_PACKAGES = ("torch", "numpy", "safetensors", "spectral")
# Existing installations are found through these two names, so they must not change.
INTERPRETER_FILENAME = "python.txt"  # holds the path of the last interpreter to pass the self-test
ENVIRONMENT_PREFIX = "engine-"  # starts the directory name of each virtual environment


def find_engine_python(data_directory: Path, python_override: str = "") -> str:
    """Return the path of the interpreter that runs the engine.

    The order of precedence is `python_override`, the interpreter that `setup` recorded, and the
    current interpreter if it has the engine's packages.

    Args:
        data_directory: The plugin's directory in the QGIS profile.
        python_override: Path of an interpreter, or an empty string.

    Raises:
        UserError: There is no such interpreter, or it no longer exists.
    """
    python = python_override
    record_path = data_directory / INTERPRETER_FILENAME
    if not python and record_path.is_file():
        python = record_path.read_text(encoding="utf-8").strip()
        if python:
            _repair_environment(Path(python).parent.parent)
    if python:
        if not os.path.isfile(python):
            raise UserError(
                f"The engine's Python is no longer at {python}.", ErrorHint.SET_UP_ENGINE
            )
        return python
    current_python = find_current_python()
    if current_python and all(find_spec(package) for package in ENGINE_PACKAGES):
        return current_python
    raise UserError("The engine (PyTorch) is not set up yet.", ErrorHint.SET_UP_ENGINE)


def get_environments_directory(data_directory: Path) -> Path:
    """Return the parent directory of the virtual environments.

    It is `data_directory`, unless that lies in a Windows roaming profile, which is copied at each
    sign-in. The same relative path under LOCALAPPDATA is used then.
    """
    roaming_root = os.environ.get("APPDATA")
    local_root = os.environ.get("LOCALAPPDATA")
    if (
        sys.platform == "win32"
        and roaming_root
        and local_root
        and data_directory.is_relative_to(roaming_root)
    ):
        return Path(local_root) / data_directory.relative_to(roaming_root)
    return data_directory


def get_venv_python(venv_directory: Path) -> str:
    """Return the path of the interpreter of the virtual environment in `venv_directory`."""
    relative_path = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    return str(venv_directory / relative_path)


def _repair_environment(venv_directory: Path) -> None:
    """Relink an environment to the current interpreter, if its base interpreter was removed."""
    config_path = venv_directory / "pyvenv.cfg"
    if not venv_directory.name.startswith(ENVIRONMENT_PREFIX) or not config_path.is_file():
        return
    lines = config_path.read_text(encoding="utf-8").splitlines()
    config = dict(line.split(" = ", 1) for line in lines if " = " in line)
    base_directory = Path(config.get("home", ""))
    base_version = ".".join(config.get("version", "").split(".")[:2])
    # Look for the executable: an uninstaller may leave its directory, and a Linux distribution
    # installs a newer Python into the same one.
    if any((base_directory / name).is_file() for name in ("python.exe", f"python{base_version}")):
        return

    current_python = find_current_python()
    if not current_python or base_version != f"{sys.version_info[0]}.{sys.version_info[1]}":
        raise UserError(
            f"The engine was installed for Python {base_version}, which has been removed.",
            ErrorHint.SET_UP_ENGINE,
        )
    log.info("Relinking %s to %s", venv_directory, current_python)
    for path in list(venv_directory.glob("bin/*")):
        if path.is_symlink():
            path.unlink()
    process = start_python(
        current_python,
        ["-m", "venv", "--without-pip", "--upgrade", str(venv_directory)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    if process.wait() != 0:
        raise UserError(
            f"The engine in {venv_directory} cannot be used with this QGIS.",
            ErrorHint.SET_UP_ENGINE,
        )
