"""Locating and starting a Python interpreter from inside QGIS."""

import logging
import os
import subprocess  # nosec B404
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..core.errors import ErrorHint, UserError
from ..core.package import PACKAGE_DIRECTORY

log = logging.getLogger(__name__)

_CREATE_NO_WINDOW = 0x08000000  # `subprocess` defines this flag only on Windows
_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")


def find_current_python() -> str | None:
    """Return the path of the current Python's executable, or None if it cannot be found.

    The search starts from `sys.prefix`. Inside QGIS, `sys.executable` is QGIS itself on Windows and
    macOS, and the first python3 on PATH on Linux.
    """
    prefix = Path(sys.prefix)
    if sys.platform == "win32":
        candidates = [prefix / "python.exe", prefix / "Scripts" / "python.exe"]
    else:
        directories = [prefix / "bin"]
        if sys.platform == "darwin":  # The prefix is QGIS.app/Contents/Frameworks.
            directories += [prefix.parent / "MacOS", Path(sys.executable).parent]
        filenames = (f"python{sys.version_info[0]}.{sys.version_info[1]}", "python3")
        candidates = [directory / filename for directory in directories for filename in filenames]
    return next((str(path) for path in candidates if path.is_file()), None)


def build_main_arguments(module: str) -> list[str]:
    """Return the arguments that make any interpreter call `main` in a module of the plugin.

    Args:
        module: Dotted name relative to the plugin's package, such as "runtime.child".
    """
    # Append the plugin directory and drop the working directory, so that neither another plugin
    # nor a user's file can shadow a library.
    set_path = "import sys; sys.path[:] = [*filter(None, sys.path), sys.argv[1]]"
    call_main = f"from {PACKAGE_DIRECTORY.name}.{module} import main; main()"
    return ["-c", f"{set_path}; {call_main}", str(PACKAGE_DIRECTORY.parent)]


def start_python(python: str, arguments: Sequence[str], **popen_options: Any) -> subprocess.Popen:
    """Start an interpreter, without a console window on Windows.

    Args:
        python: Path of the interpreter.
        arguments: Its command-line arguments.
        **popen_options: Passed to `subprocess.Popen`. `env` extends `build_environment(python)`.

    Raises:
        UserError: The interpreter cannot be started.
    """
    popen_options["env"] = build_environment(python) | popen_options.get("env", {})
    if sys.platform == "win32":
        popen_options["creationflags"] = popen_options.get("creationflags", 0) | _CREATE_NO_WINDOW
    log.debug("Starting %s", python)
    try:
        return subprocess.Popen([python, *arguments], **popen_options)  # nosec B603
    except OSError as error:
        raise UserError(
            f"Cannot start {python} ({error.strerror}).", ErrorHint.SET_UP_ENGINE
        ) from error


def build_environment(python: str) -> dict[str, str]:
    """Return the environment variables for the interpreter at the path `python`.

    The current interpreter gets this process's `sys.path`. Any other is isolated from it.
    """
    variables = {**os.environ, "PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"}
    # Either variable overrides `sys.executable`, which disables a virtual environment.
    variables.pop("PYTHONEXECUTABLE", None)
    variables.pop("__PYVENV_LAUNCHER__", None)

    current_python = find_current_python()
    if python == current_python:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    else:
        variables.pop("PYTHONHOME", None)
        variables.pop("PYTHONPATH", None)
        # QGIS's directories move to the end of PATH, but stay on it: on Windows they may contain
        # the only Visual C++ runtime.
        directories = variables.get("PATH", os.defpath).split(os.pathsep)
        variables["PATH"] = os.pathsep.join(sorted(directories, key=_is_qgis_directory))

    # The interpreter in a macOS bundle cannot locate its standard library without PYTHONHOME.
    if (
        sys.platform == "darwin"
        and current_python
        and not Path(current_python).is_relative_to(sys.prefix)
        and os.path.realpath(python) == os.path.realpath(current_python)
    ):
        variables["PYTHONHOME"] = sys.prefix
    return variables


def _is_qgis_directory(directory: str) -> bool:
    prefixes = [sys.prefix, os.environ.get("OSGEO4W_ROOT"), os.environ.get("QGIS_PREFIX_PATH")]
    # A QGIS from a Linux distribution's packages shares its prefix with the whole system.
    private_prefixes = [prefix for prefix in prefixes if prefix and prefix not in _SYSTEM_PREFIXES]
    return any(Path(directory).is_relative_to(prefix) for prefix in private_prefixes)
