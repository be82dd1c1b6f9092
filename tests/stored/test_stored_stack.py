"""A stack and an imported product as version 0.1.0 wrote them. Never regenerate these files.

The stack holds an imported EnMAP image, three Landsat band files, an elevation model in another
CRS (through a warped VRT), and the cloud mask of the import.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.roles import RasterRole, identify_raster
from hsimamba_plugin.workflows.output_kinds import STACK_OUTPUT

STACK_DIRECTORY = Path(__file__).parent / "stack"


@pytest.fixture
def stack_path(tmp_path: Path) -> Path:
    """Copy the stack's files to another directory, and return the path of its VRT."""
    shutil.copytree(STACK_DIRECTORY, tmp_path / "moved")
    return tmp_path / "moved" / "stack.vrt"


@pytest.fixture(scope="module")
def expected():
    return np.load(STACK_DIRECTORY / "expected.npz")


def test_stored_stack_reads_same_pixels_from_another_directory(stack_path, expected):
    with Cube(RasterSource(str(stack_path))) as cube:
        values, valid_mask = cube.read(cube.grid.window, np.flatnonzero(expected["good"]))
    np.testing.assert_array_equal(valid_mask, expected["valid_mask"])
    np.testing.assert_array_equal(values[:-2], expected["values"][:-2])
    # The elevation is reprojected on each read, so its rounding depends on GDAL's version.
    np.testing.assert_allclose(values[-2], expected["values"][-2], atol=0.05)
    np.testing.assert_array_equal(values[-1], expected["values"][-1])


def test_stored_stack_refers_only_to_files_in_its_directory(stack_path):
    with Cube(RasterSource(str(stack_path))) as cube:
        actual_paths = {Path(path) for path in cube.files}
    assert actual_paths == set(stack_path.parent.rglob("*.[tTv]*"))


def test_stored_stack_keeps_band_metadata(stack_path, expected):
    with Cube(RasterSource(str(stack_path))) as cube:
        bands = cube.bands
    assert list(bands.names) == expected["names"].tolist()
    assert bands.auxiliary_names == {11: "dem", 12: "Clear sky"}
    np.testing.assert_array_equal(bands.wavelengths, expected["wavelengths"])
    np.testing.assert_array_equal(bands.fwhm, expected["fwhm"])
    np.testing.assert_array_equal(bands.good_mask, expected["good"])
    np.testing.assert_array_equal(bands.scale, expected["scale"])
    np.testing.assert_array_equal(bands.offset, expected["offset"])


def test_stored_stack_may_be_replaced_by_new_stack(stack_path):
    STACK_OUTPUT.check_replaceable(stack_path)


def test_stored_import_keeps_roles_of_image_and_cloud_mask():
    assert identify_raster(STACK_DIRECTORY / "enmap.tif").role is RasterRole.IMPORTED
    assert identify_raster(STACK_DIRECTORY / "clear_sky.tif").role is RasterRole.CLOUD_MASK
