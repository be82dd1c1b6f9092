"""Compatibility with Qt 6, on which QGIS 4 runs."""

import ast
import enum
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from hsimamba_plugin.core.package import PACKAGE_DIRECTORY


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("PyQt6"), reason="no PyQt6 in this environment")
def test_dock_and_dialogs_work_on_qt6(root, tmp_path):
    # The installed copy of the plugin, which has the icons inside the package.
    import_paths = [str(PACKAGE_DIRECTORY.parent), str(root / "tests")]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(import_paths),
        "QT_QPA_PLATFORM": "offscreen",
    }
    command = [sys.executable, Path(__file__).with_name("on_qt6.py"), tmp_path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert result.stdout.endswith("done\n"), result.stderr


def test_enum_members_are_fully_qualified(root, qgis_app):
    """Qt 6 has `Qt.AlignmentFlag.AlignLeft` but not `Qt.AlignLeft`, and a mock accepts both."""
    from qgis import core, gui
    from qgis.PyQt import QtCore, QtGui, QtWidgets

    qt_classes = {
        name: value
        for module in (core, gui, QtCore, QtGui, QtWidgets)
        for name, value in vars(module).items()
        if re.match("Q[A-Zgt]", name)
    }
    class_attributes = {
        f"{node.value.id}.{node.attr}": getattr(qt_classes[node.value.id], node.attr)
        for path in (root / "hsimamba_plugin").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
        and isinstance(node.value, ast.Name)
        and node.value.id in qt_classes
    }
    unqualified_members = {
        name for name, value in class_attributes.items() if isinstance(value, int | enum.Enum)
    }
    assert len(class_attributes) > 30
    assert not unqualified_members
