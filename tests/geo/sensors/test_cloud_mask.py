"""Importing a product's cloud flags as a mask."""

import shutil
import tarfile

import h5py
import numpy as np
import pytest

from hsimamba_plugin import api
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from support import factories, sensor_products
from support.runner import WorkflowRunner


def test_import_writes_image_and_cloud_mask_from_zip_inside_tar(tmp_path):
    order_directory = tmp_path / "order"
    order_directory.mkdir()
    product = sensor_products.write_enmap(order_directory)
    cloud_flags = np.zeros((1, 20, 30), "i2")
    cloud_flags[:, :5] = 1
    shadow_flags = np.zeros((1, 20, 30), "i2")
    shadow_flags[:, :, :3] = 1
    scene_id = sensor_products.ENMAP_SCENE_ID.format(level="L2A")
    for layer_name, flags in (("CLOUD", cloud_flags), ("CLOUDSHADOW", shadow_flags)):
        layer_path = order_directory / f"{scene_id}-QL_QUALITY_{layer_name}.TIF"
        sensor_products.write_int16_image(layer_path, flags)
    zip_path = sensor_products.write_zip(tmp_path / "inner.ZIP", sorted(order_directory.iterdir()))
    with tarfile.open(tmp_path / "dims_op.tar.gz", "w:gz") as archive:
        archive.add(zip_path, "../ENMAP.HSI.L2A/inner.ZIP")

    runner = WorkflowRunner(tmp_path)
    image_path = tmp_path / "out" / "image.tif"
    mask_path = tmp_path / "out" / "mask.tif"
    api.import_product(
        tmp_path / "dims_op.tar.gz", image_path, output_mask=mask_path, feedback=runner
    )

    expected_mask = 1 - (cloud_flags | shadow_flags)[0]
    np.testing.assert_array_equal(factories.read_raster(mask_path), expected_mask)
    with Cube(RasterSource(str(image_path))) as cube:
        stored_values, _ = cube.read(cube.grid.window, [0])
        first_band = stored_values[0] * cube.bands.scale[0] + cube.bands.offset[0]
    np.testing.assert_allclose(first_band[1:], product.values[0, 1:])
    assert sorted(image_path.parent.iterdir()) == [image_path, mask_path]
    assert "flags 32.5% of the image" in runner.log


def test_import_rejects_output_mask_when_product_has_no_cloud_flags(tmp_path):
    product = sensor_products.write_neon(tmp_path)
    mask_path = str(tmp_path / "mask.tif")
    with pytest.raises(UserError, match="has no cloud mask") as caught:
        api.import_product(product.path, tmp_path / "image.tif", output_mask=mask_path)
    assert caught.value.options == {"output_mask": mask_path}


def test_import_merges_tanager_cloud_and_cirrus_masks(tmp_path):
    product = sensor_products.write_tanager(tmp_path)
    rows, cols = np.indices((20, 30))
    with h5py.File(product.path, "a") as file:
        file["HDFEOS/GRIDS/HYP/Data Fields/beta_cloud_mask"] = (rows < 4).astype("u1")
        file["HDFEOS/GRIDS/HYP/Data Fields/beta_cirrus_mask"] = (cols > 25).astype("u1")
    api.import_product(product.path, tmp_path / "image.tif", output_mask=tmp_path / "mask.tif")
    actual_mask = factories.read_raster(tmp_path / "mask.tif")
    np.testing.assert_array_equal(actual_mask, (rows >= 4) & (cols <= 25))


@pytest.mark.slow
def test_import_orthorectifies_real_emit_mask_file(data, tmp_path):
    product = sensor_products.write_emit(tmp_path, (200, 200))
    real_mask_path = next((data / "formats" / "emit_no_cube").glob("*MASK*"))
    shutil.copy(real_mask_path, product.path.replace("_RFL_", "_MASK_"))
    api.import_product(product.path, tmp_path / "image.tif", output_mask=tmp_path / "mask.tif")
    actual_mask = factories.read_raster(tmp_path / "mask.tif")
    assert actual_mask.shape == product.values.shape[1:]
    assert actual_mask.mean() > 0.5
