"""Vectorizing one connected component of a mask."""

import numpy as np
from osgeo import gdal, ogr

from ...core.window import Window
from ..grid.georeference import to_map_coordinates
from ..grid.grid import Grid
from ..io.gdal_context import translate_gdal_errors
from ..io.wkb import POLYGON, encode_rings


@translate_gdal_errors("Cannot trace the outline of the region")
def trace_outline(mask: np.ndarray, window: Window, grid: Grid) -> bytes:
    """Return the WKB of a valid polygon around some pixels, in the CRS of their grid.

    Args:
        mask: Exactly one 4-connected component of true pixels, shape (height, width).
        window: The position of `mask` on `grid`.
        grid: The grid of the image.
    """
    raster = gdal.GetDriverByName("MEM").Create("", window.width, window.height)
    raster.SetGeoTransform((window.col, 1, 0, window.row, 0, 1))
    band = raster.GetRasterBand(1)
    band.WriteRaster(0, 0, window.width, window.height, mask.astype(np.uint8).tobytes())
    vector_dataset = ogr.GetDriverByName("Memory").CreateDataSource("")
    layer = vector_dataset.CreateLayer("outline")
    gdal.Polygonize(band, band, layer, -1)
    feature = layer.GetNextFeature()
    # Older versions of GDAL let a ring touch itself where two holes meet at a corner.
    polygon = feature.GetGeometryRef().MakeValid()
    rings = [np.array(ring.GetPoints())[:, :2] for ring in polygon]
    vertices = to_map_coordinates(grid, np.concatenate(rings))
    return encode_rings(POLYGON, [len(ring) for ring in rings], vertices)
