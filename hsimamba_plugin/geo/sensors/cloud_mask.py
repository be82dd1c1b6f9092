"""Converting a product's cloud flags to a mask on its output grid."""

import numpy as np
from osgeo import gdal

from ..grid.georeference import write_grid
from ..io.gdal_context import translate_gdal_errors
from ..io.roles import CLEAR_SKY_BAND_NAME, CLOUD_MASK_VALUE, IMPORTED_KEY
from .product import SensorProduct, make_damaged_error


@translate_gdal_errors("Cannot read the product's cloud mask")
def read_cloud_mask(product: SensorProduct) -> np.ndarray | None:
    """Read the cloud flags of `product`, and orthorectify them if it is a swath.

    Returns:
        A boolean array of shape (height, width) that is true for cloud, cirrus and cloud shadow, or
        None if the product has no cloud flags.

    Raises:
        UserError: The flags cannot be read, or their shape differs from that of the image.
    """
    cloud_flags = product.read_cloud_flags()
    if cloud_flags is None:
        return None
    if cloud_flags.shape != product.pixels.shape[1:]:
        raise make_damaged_error(product.files[-1], "its cloud mask and image differ in size")
    if product.lookup_table is None:
        return cloud_flags
    source_rows, source_cols = product.lookup_table
    return cloud_flags[source_rows, source_cols] & (source_rows >= 0)


@translate_gdal_errors("Cannot write the cloud mask")
def write_clear_sky_mask(cloud_mask: np.ndarray, product: SensorProduct, path: str) -> None:
    """Write a GeoTIFF that is 1 for clear sky and 0 for cloud, for direct use as a mask.

    Args:
        cloud_mask: True for cloud, shape (height, width).
        product: The product whose grid the mask has.
        path: The file to create.
    """
    dataset = gdal.GetDriverByName("MEM").Create("", product.grid.width, product.grid.height)
    write_grid(dataset, product.grid)
    dataset.SetMetadataItem(IMPORTED_KEY, CLOUD_MASK_VALUE)
    band = dataset.GetRasterBand(1)
    band.SetDescription(CLEAR_SKY_BAND_NAME)
    band.WriteArray((~cloud_mask).astype(np.uint8))
    options = ["TILED=YES", "COMPRESS=DEFLATE"]
    gdal.GetDriverByName("GTiff").CreateCopy(path, dataset, options=options).FlushCache()
