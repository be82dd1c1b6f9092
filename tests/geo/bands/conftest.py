from itertools import count

import pytest
from osgeo import gdal

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from support import factories


@pytest.fixture
def make_cube(tmp_path):
    """A function that writes values to a new GeoTIFF, and opens it."""
    file_numbers = count()

    @translate_gdal_errors("test")
    def write_and_open(values, names=(), offset=None, **raster_options):
        path = tmp_path / f"{next(file_numbers)}.tif"
        dataset = gdal.Open(factories.write_raster(path, values, **raster_options), gdal.GA_Update)
        for index, name in enumerate(names):
            dataset.GetRasterBand(index + 1).SetDescription(name)
        if offset:
            for index in range(len(values)):
                dataset.GetRasterBand(index + 1).SetOffset(offset)
        del dataset
        return Cube(RasterSource(str(path)))

    return write_and_open
