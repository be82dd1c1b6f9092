"""A first-time user without an engine. test_install_prompt.py runs this inside the QGIS desktop."""

import os
import shutil

import processing
from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication

from hsimamba_plugin.gui.install_prompt import InstallDialogLauncher, InstallPrompt
from hsimamba_plugin.processing import engine
from hsimamba_plugin.runtime import environments
from support import factories, stub_wheels
from support.desktop.events import wait_until
from support.runner import CUBE, TRUTH, make_class_polygons


def run_algorithm_dialog(driver, parameters, should_install):
    """Press Run, answer the install prompt, and return the prompt's text and the dialog's log."""
    prompt_texts = []

    def answer_prompt():
        modal_dialog = QApplication.activeModalWidget()
        if modal_dialog is None:  # a nested event loop here would prevent it from opening
            QTimer.singleShot(50, answer_prompt)
            return
        prompt = modal_dialog.findChild(InstallPrompt)
        prompt_texts.append(prompt.description_label.text())
        driver.click_button(prompt.install_button if should_install else prompt.cancel_button)
        if should_install:
            assert prompt.progress_bar.isVisible()

    dialog = processing.createAlgorithmDialog("hsimamba:trainandclassify", parameters)
    dialog.show()
    QTimer.singleShot(0, answer_prompt)
    dialog.runButton().click()
    wait_until(dialog.runButton().isEnabled)
    log_path = driver.directory / "log.txt"
    dialog.saveLogToFile(str(log_path))
    dialog.close()
    return prompt_texts[0], log_path.read_text(encoding="utf-8")


def measure_accuracy(map_layer):
    return (factories.read_raster(map_layer.source()) == TRUTH).mean()


def run_in_desktop(driver):
    """Return the accuracy of the first map after an installation from each kind of prompt."""
    wheel_directory = driver.directory / "wheels"
    wheel_directory.mkdir()
    stub_wheels.write_stub_wheels(wheel_directory)
    os.environ.update(
        PIP_CONFIG_FILE=os.devnull, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(wheel_directory)
    )
    environments.find_spec = lambda package: None  # as in a QGIS without torch
    data_directory = engine.get_plugin_data_directory()

    image_path = factories.write_raster(driver.directory / "scene.tif", CUBE)
    image_layer = driver.iface.addRasterLayer(image_path, "scene")
    features = [(wkt, {"class": code}) for wkt, code in make_class_polygons()]
    roi_path = factories.write_vector(driver.directory / "labels.gpkg", features)
    roi_layer = driver.project.addMapLayer(QgsVectorLayer(roi_path, "labels"))
    parameters = {"INPUT": image_layer, "TRAINING": roi_layer, "CLASS_FIELD": "class", "FOLDS": 0}

    prompt_text, log = run_algorithm_dialog(driver, parameters, should_install=False)
    assert "0.3 GB" in prompt_text
    assert "not set up yet" in log
    assert not data_directory.exists()

    # The plugin's own launcher is now in its cooldown period.
    engine.prompt_for_setup = InstallDialogLauncher(driver.window).prompt_user
    run_algorithm_dialog(driver, parameters, should_install=True)
    (map_layer,) = driver.project.mapLayersByName("Class map")
    dialog_accuracy = measure_accuracy(map_layer)

    shutil.rmtree(data_directory)
    driver.click_button(driver.plugin.action)
    driver.state.set_roi_layer(roi_layer)
    prompt = driver.dock.install_prompt
    wait_until(prompt.isVisible)
    driver.click_button(prompt.install_button)
    wait_until(lambda: not prompt.isVisible() or prompt.error_label.text())
    assert not prompt.error_label.text(), prompt.error_label.text()
    return {"dialog": dialog_accuracy, "dock": measure_accuracy(driver.wait_for_preview())}
