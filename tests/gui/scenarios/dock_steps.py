"""Test data and steps that the dock's scenarios share."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from qgis.core import QgsCoordinateReferenceSystem

from support import factories

MARKUP_NAME = '<b>&"'  # a class name that needs escaping in HTML and in menus
EXISTING_FILE_TEXT = "not the plugin's file"
CUBE, TRUTH = factories.make_scene(40, 42)  # three stripes, 14 pixels wide
UNIFORM_CUBE, _ = factories.make_striped_scene(40, 42)  # without shading, for the magic wand


def open_scene(driver, cube=CUBE):
    """Open an image in a project with another CRS, and return its layer.

    A file already has the default name of the ROIs, so they go to scene_rois_2.gpkg.
    """
    (driver.directory / "scene_rois.gpkg").write_text(EXISTING_FILE_TEXT)
    wavelengths = range(410, 1010, 30)
    path = factories.write_raster(driver.directory / "scene.tif", cube, wavelengths=wavelengths)
    layer = driver.add_image(path, "scene")
    driver.project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    driver.canvas.zoomToFullExtent()
    return layer


def add_four_classes(driver, cube=CUBE):
    open_scene(driver, cube)
    for name in ("O'Brien 2", MARKUP_NAME, "Water", "Unused"):
        driver.add_class(name)


def draw_three_rois(driver):
    """Draw a rectangle of 48 pixels in each stripe. The third class remains the current one."""
    add_four_classes(driver)
    for index in range(3):
        driver.send_key(str(index + 1))
        driver.draw_rectangle((4, 3 + 14 * index), (10, 11 + 14 * index))


def read_saved_rois(driver):
    """Return the (code, name) of each ROI in the GeoPackage, bypassing QGIS."""
    with closing(sqlite3.connect(driver.directory / "scene_rois_2.gpkg")) as connection:
        return connection.execute("select class, name from rois order by fid").fetchall()


def read_preview(driver):
    return factories.read_raster(driver.wait_for_preview().source())


def list_preview_layers(driver):
    return [layer for layer in driver.project.mapLayers().values() if "HSIMamba" in layer.name()]


def list_preview_files(pattern=""):
    return list(Path(tempfile.gettempdir()).glob(f"hsimamba-preview-*{pattern}"))
