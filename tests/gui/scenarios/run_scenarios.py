"""Runs the dock's scenarios inside one QGIS desktop, on behalf of test_dock.py."""

import gc
import importlib
import sys
import traceback
from pathlib import Path

from dock_steps import draw_three_rois


def run_in_desktop(driver, scenarios):
    """Run each (module name, function name) of `scenarios`, starting from an empty project.

    Returns:
        "failures", each scenario's traceback or "", and "last_preview", the path of a preview that
        still exists when QGIS begins to exit.
    """
    root_directory = driver.directory
    failures = {}
    for module_name, name in scenarios:
        print(name, file=sys.__stderr__, flush=True)  # identifies the scenario if QGIS crashes
        scenario = getattr(importlib.import_module(module_name), name)
        failures[name] = run_scenario(driver, scenario, root_directory / name)
        driver.discard_project()
        driver.pop_messages()
        driver.select_page("Train")
        gc.collect()  # exposes any Qt object that refers to a collected Python object

    failures["last_preview"] = run_scenario(driver, create_preview, root_directory / "last_preview")
    layer = driver.dock.preview_panel.preview_layer.layer
    has_preview = layer is not None and Path(layer.source()).is_file()
    return {"failures": failures, "last_preview": layer.source() if has_preview else None}


def run_scenario(driver, scenario, directory):
    """Return the scenario's traceback, or "" if it passes."""
    directory.mkdir()
    driver.directory = directory
    try:
        scenario(driver)
    except Exception:
        driver.window.grab().save(str(directory / "failure.png"))
        return traceback.format_exc()
    return ""


def create_preview(driver):
    draw_three_rois(driver)
    driver.wait_for_preview()
