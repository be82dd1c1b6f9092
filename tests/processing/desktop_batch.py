"""A script that the QGIS desktop runs for test_all_algorithms.py, to operate the batch dialog."""

import json
import os
import sys
import traceback
from pathlib import Path

from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.tools.dataobjects import createContext
from qgis.core import QgsApplication, QgsProject
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.utils import iface

DIRECTORY = Path(os.environ["TEST_DIRECTORY"])
LOG_PATH = DIRECTORY / "log.txt"
POLL_INTERVAL_MS = 100


def run_batch(algorithm_name, rows):
    """Enter `rows` in an algorithm's batch dialog, run it, and return the dialog's log."""
    registry = QgsApplication.processingRegistry()
    algorithm = registry.createAlgorithmById(f"hsimamba:{algorithm_name}")
    dialog = BatchAlgorithmDialog(algorithm, iface.mainWindow())
    dialog.show()
    panel = dialog.mainWidget()
    panel.checkLoadLayersOnCompletion.setChecked(True)
    panel.addRow(len(rows) - panel.batchRowCount())
    context = createContext()
    for row_index, parameters in enumerate(rows):
        for name, value in parameters.items():
            column_header = panel.tblParameters.cellWidget(0, panel.parameter_to_column[name])
            column_header.setRowValue(row_index, value, context)
    dialog.runButton().click()
    log = ""
    while "Batch execution completed" not in log:
        event_loop = QEventLoop()
        QTimer.singleShot(POLL_INTERVAL_MS, event_loop.quit)
        event_loop.exec()
        dialog.saveLogToFile(str(LOG_PATH))
        log = LOG_PATH.read_text(encoding="utf-8")
    dialog.close()
    return log


def get_legends():
    return {
        Path(layer.source()).name: [entry.label for entry in layer.renderer().classes()]
        for layer in QgsProject.instance().mapLayers().values()
        if hasattr(layer.renderer(), "classes")
    }


def main():
    errors = []
    # QGIS's own hook would open a modal dialog.
    sys.excepthook = lambda error_type, error, trace: errors.append(repr(error))
    try:
        batches = json.loads((DIRECTORY / "batches.json").read_text())
        logs = {name: run_batch(name, rows) for name, rows in batches.items()}
        observations = {"logs": logs, "errors": errors, "legends": get_legends()}
        (DIRECTORY / "observations.json").write_text(json.dumps(observations))
    except Exception:
        traceback.print_exc(file=sys.__stderr__)
    # After an error of its own, QGIS 3.22 considers the batch to be running, and prompts on exit.
    os._exit(0)


QTimer.singleShot(0, main)
