import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.io.roles import RasterRole, identify_raster
from support import factories


@pytest.mark.parametrize(
    "stored_value, expected",
    [("CLOUD_MASK", RasterRole.CLOUD_MASK), ("EnMAP L2A", RasterRole.IMPORTED), ("", None)],
)
def test_identify_raster_recognises_stored_import_values(tmp_path, stored_value, expected):
    path = factories.write_raster(tmp_path / "a.tif", np.ones((2, 2), "u1"))
    with translate_gdal_errors("test"):
        gdal.Open(path, gdal.GA_Update).SetMetadataItem("HSIMAMBA_IMPORTED", stored_value)
    assert identify_raster(tmp_path / "a.tif").role is expected
