"""Paths for the files that the dock creates. They never replace an existing file."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import QgsProject

from ..core.directories import is_writable
from ..processing.engine import get_plugin_data_directory
from ..processing.qgis_layers import get_layer_path


def get_layer_directory(layer: Any) -> str:
    """Return the directory of the file of `layer`, or "" if it has no permanent file.

    A temporary layer does not count, because QGIS empties its directory on exit.
    """
    path = Path(get_layer_path(layer))
    return str(path.parent) if path.is_file() and not layer.isTemporary() else ""


def get_layer_stem(layer: Any) -> str:
    """Return the file name of `layer` without its extension, or "image" if it has no file."""
    return Path(get_layer_path(layer) or "image").stem


def find_unused_paths(directories: Sequence[str], stem: str, suffixes: Sequence[str]) -> list[str]:
    """Return one unused path for each suffix, all with the same stem.

    Args:
        directories: Candidates, of which the first writable one is used. Empty strings are skipped.
            The fallback is the plugin's directory in the QGIS profile.
        stem: The start of each file name. It gets "_2", "_3" and so on if any of the paths exists.
        suffixes: The end of each file name, such as ".tif" or "_report.html".
    """
    writable = (Path(path) for path in directories if path and is_writable(Path(path)))
    directory = next(writable, get_plugin_data_directory())
    directory.mkdir(parents=True, exist_ok=True)
    stems = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    candidates = ([f"{directory / name}{suffix}" for suffix in suffixes] for name in stems)
    return next(paths for paths in candidates if not any(map(os.path.lexists, paths)))


def find_sibling_paths(layer: Any, stem: str, suffixes: Sequence[str]) -> list[str]:
    """Return unused paths in the directory of `layer`, or else in that of the project.

    See `find_unused_paths` for `stem` and `suffixes`.
    """
    directories = [get_layer_directory(layer), QgsProject.instance().absolutePath()]
    return find_unused_paths(directories, stem, suffixes)
