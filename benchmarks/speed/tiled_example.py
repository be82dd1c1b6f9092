"""Scenes of any size, made by repeating the bundled example."""

from pathlib import Path

import numpy as np
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.geo.bands.metadata import read_band_metadata, write_band_metadata

from ..rasters import ROOT

gdal.UseExceptions()

EXAMPLE_IMAGE = ROOT / "resources" / "example" / "indian_pines.tif"
EXAMPLE_LABELS = EXAMPLE_IMAGE.with_name("indian_pines_labels.gpkg")
LARGE_SIDE = 2320  # pixels, for a file of 2 GB


def train_example_model(directory: Path) -> Path:
    """Train the default network on the example, and return the model's path in `directory`."""
    model_path = directory / "example.hsimamba"
    labels = f"{EXAMPLE_LABELS}|layername=training"
    api.train(EXAMPLE_IMAGE, labels, model_path, field="code", folds=0)
    return model_path


def write_tiled_example(directory: Path, side: int) -> Path:
    """Return a square uint16 GeoTIFF of `side` pixels in `directory`, and write it if missing."""
    path = directory / f"example_{side}.tif"
    if path.exists():
        return path
    directory.mkdir(parents=True, exist_ok=True)
    source = gdal.Open(str(EXAMPLE_IMAGE))
    partial_path = path.with_suffix(".partial")
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(partial_path), side, side, source.RasterCount, gdal.GDT_UInt16
    )
    dataset.SetGeoTransform(source.GetGeoTransform())
    dataset.SetProjection(source.GetProjection())
    write_band_metadata(dataset, read_band_metadata(source))
    cube = source.ReadAsArray().transpose(1, 2, 0)
    repeated_rows = np.ascontiguousarray(cube[:, np.arange(side) % cube.shape[1]])
    line_space, pixel_space, band_space = repeated_rows.strides
    for row in range(0, side, len(repeated_rows)):
        values = repeated_rows[: side - row]
        dataset.WriteRaster(
            0,
            row,
            side,
            len(values),
            values.tobytes(),
            buf_line_space=line_space,
            buf_pixel_space=pixel_space,
            buf_band_space=band_space,
        )
        dataset.FlushCache()
    del dataset  # closes the file
    return partial_path.rename(path)
