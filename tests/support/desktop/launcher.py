"""Starts the QGIS desktop under Xvfb, and calls a script's function inside it."""

import importlib
import json
import sys
import traceback
from pathlib import Path

from qgis import utils
from qgis.PyQt.QtCore import QTimer

from ..xvfb import ROOT, run_desktop
from .driver import DesktopDriver
from .events import run_event_loop


def launch_desktop(script, directory, *arguments, timeout=400):
    """Call `run_in_desktop(driver, *arguments)` of `script` in QGIS, and return its result.

    Args:
        script: Path of a Python module, which may be in a package. It can import `support`.
        directory: Receives the QGIS profile, the temporary files and any failure screenshot.
        arguments: Python literals. The result must be serializable as JSON.
        timeout: Seconds after which QGIS is killed.

    Raises:
        RuntimeError: If the function or any Qt slot raised an exception.
    """
    import_root, module_name = _locate_module(Path(script).resolve())
    directory = Path(directory)
    (directory / "tmp").mkdir(parents=True)
    import_paths = [str(import_root), str(ROOT / "tests")]
    startup_script = directory / "start.py"
    startup_script.write_text(
        "import sys\n"
        f"sys.path[:0] = {import_paths!r}\n"
        "from support.desktop.launcher import schedule_script\n"
        f"schedule_script({module_name!r}, {str(directory)!r}, {arguments!r})\n"
    )
    run_desktop(startup_script, directory, timeout, TMPDIR=str(directory / "tmp"))
    outcome = json.loads((directory / "outcome.json").read_text())
    if outcome["errors"]:
        raise RuntimeError("\n".join(outcome["errors"]))
    return outcome["result"]


def _locate_module(path):
    """Return the directory to add to the import path, and the module's dotted name."""
    root = next(parent for parent in path.parents if not (parent / "__init__.py").exists())
    return root, ".".join(path.relative_to(root).with_suffix("").parts)


def schedule_script(module_name, directory, arguments):
    """Run the script once QGIS has started, write its outcome, and exit. Called inside QGIS."""
    errors = []

    def record_exception(*exception_info):
        errors.append("".join(traceback.format_exception(*exception_info)))

    def run_script():
        sys.excepthook = record_exception  # receives the exceptions of Qt slots
        driver = DesktopDriver(Path(directory))
        result = None
        try:
            result = importlib.import_module(module_name).run_in_desktop(driver, *arguments)
        except Exception:
            record_exception(*sys.exc_info())
            driver.window.grab().save(f"{directory}/failure.png")
        driver.discard_project()
        run_event_loop()
        outcome = {"errors": errors, "result": result}
        Path(directory, "outcome.json").write_text(json.dumps(outcome))
        utils.iface.actionExit().trigger()

    QTimer.singleShot(0, run_script)
