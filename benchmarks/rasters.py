"""Whole rasters as arrays, and the directory of the public scenes."""

import os
from pathlib import Path

import numpy as np
from osgeo import gdal, gdal_array

from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors

ROOT = Path(__file__).resolve().parent.parent
DATA_DIRECTORY = Path(os.environ.get("HSIMAMBA_DATA", ROOT.parent / "shared" / "data"))


@translate_gdal_errors("Cannot read the raster")
def read_raster(path: Path | str) -> np.ndarray:
    """Return the values at `path`, shape (row, col) for one band, else (band, row, col)."""
    return gdal_array.LoadFile(str(path))


@translate_gdal_errors("Cannot write the raster")
def write_raster(path: Path, values: np.ndarray, template: Path | None = None) -> Path:
    """Write `values` as a GeoTIFF with only the georeference of `template`, and return `path`."""
    dataset = gdal_array.SaveArray(values, str(path))
    if template:
        template_dataset = gdal.Open(str(template))
        dataset.SetGeoTransform(template_dataset.GetGeoTransform())
        dataset.SetProjection(template_dataset.GetProjection())
    return path
