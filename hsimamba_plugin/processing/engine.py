"""Access to the engine that belongs to the current QGIS profile."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import QgsApplication

from ..core.errors import ErrorHint, UserError
from ..runtime.environments import find_engine_python

if TYPE_CHECKING:
    from ..runtime.job import Engine

# The desktop sets this callback. It offers to install the engine, and returns whether it is ready.
prompt_for_setup: Callable[[], bool] | None = None


def get_plugin_data_directory() -> Path:
    """Return the plugin's data directory in the profile, which survives plugin upgrades."""
    return Path(QgsApplication.qgisSettingsDirPath()) / "hsimamba"


def get_python_override() -> str:
    """Return the interpreter in the environment variable HSIMAMBA_PYTHON, or "" if it is unset."""
    return os.environ.get("HSIMAMBA_PYTHON", "")


def is_fixable_by_setup(error: UserError) -> bool:
    """Return whether installing the engine would resolve `error`."""
    return error.hint is ErrorHint.SET_UP_ENGINE and not get_python_override()


def start_or_set_up_engine(training: bool) -> "Engine":
    """Call `start_engine` with `training`, offering to install the engine if it is missing."""
    try:
        return start_engine(training)
    except UserError as error:
        if not (prompt_for_setup and is_fixable_by_setup(error) and prompt_for_setup()):
            raise
    return start_engine(training)


def start_engine(training: bool = True) -> "Engine":
    """Start the engine's process, and return without waiting for it to load.

    Args:
        training: Whether the engine should preload its training modules.

    Raises:
        UserError: If no interpreter for the engine is found.
    """
    from ..runtime.client import get_shared_engine

    python = find_engine_python(get_plugin_data_directory(), get_python_override())
    return get_shared_engine(python, training)
