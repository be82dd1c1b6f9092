"""A script that the QGIS desktop runs for test_main_job.py, to map the example in the dialog."""

import json
import os
import sys
import traceback
from pathlib import Path

import processing
from processing.core.ProcessingResults import resultsList
from qgis.core import QgsProject
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.utils import iface

DIRECTORY = Path(os.environ["TEST_DIRECTORY"])
LOG_PATH = DIRECTORY / "log.txt"
POLL_INTERVAL_MS = 100


def run_dialog(algorithm_name, parameters):
    """Run an algorithm from its dialog, and return the dialog's log."""
    dialog = processing.createAlgorithmDialog(f"hsimamba:{algorithm_name}", parameters)
    dialog.show()
    dialog.runButton().click()
    while not dialog.runButton().isEnabled():
        event_loop = QEventLoop()
        QTimer.singleShot(POLL_INTERVAL_MS, event_loop.quit)
        event_loop.exec()
    dialog.saveLogToFile(str(LOG_PATH))
    dialog.close()
    return LOG_PATH.read_text(encoding="utf-8")


def collect_observations():
    project = QgsProject.instance()
    run_dialog("example", {})
    layer_order = [layer.name() for layer in project.layerTreeRoot().layerOrder()]
    (image,) = project.mapLayersByName("Indian Pines")
    (training,) = project.mapLayersByName("Training polygons")
    parameters = {"INPUT": image, "TRAINING": training, "FOLDS": 0, "EPOCHS": 5}
    missing_field_log = run_dialog("trainandclassify", parameters)
    log = run_dialog("trainandclassify", {**parameters, "CLASS_FIELD": "code"})
    legend = {
        entry.label: entry.color.name()
        for layer in project.mapLayersByName("Class map")
        for entry in layer.renderer().classes()
    }
    return {
        "layer_order": layer_order,
        "missing_field_log": missing_field_log,
        "log": log,
        "legend": legend,
        "reports": [result.name for result in resultsList.getResults()],
        "is_torch_loaded": "torch" in sys.modules,
    }


def main():
    try:
        (DIRECTORY / "observations.json").write_text(json.dumps(collect_observations()))
    except Exception:
        traceback.print_exc(file=sys.__stderr__)
    QgsProject.instance().clear()
    iface.actionExit().trigger()


QTimer.singleShot(0, main)
