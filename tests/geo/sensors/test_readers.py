"""Importing each sensor's product gives the expected values, band metadata and grid."""

import os
import shutil
from functools import partial

import h5py
import numpy as np
import pytest
from osgeo import gdal, osr

from hsimamba_plugin.core.feedback import Feedback
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.sensors.detection import identify_product, open_product
from hsimamba_plugin.geo.sensors.geotiff import write_geotiff
from hsimamba_plugin.workflows.import_product import import_product
from support.sensor_products import (
    HDF_PRODUCT_WRITERS,
    PRODUCT_WRITERS,
    SyntheticProduct,
    write_desis,
    write_emit,
    write_enmap,
    write_neon,
    write_prisma,
    write_tanager,
    write_zip,
)

PRISMA_QUANTIZATION_STEP = 1.3e-5


def assert_geotiff_matches(path, expected):
    with Cube(RasterSource(str(path))) as cube:
        bands = cube.bands
        grid = cube.grid
        _, valid_mask = cube.read(grid.window, np.flatnonzero(bands.good_mask))
    np.testing.assert_allclose(bands.wavelengths, expected.wavelengths, rtol=1e-6)
    if expected.fwhm.any():
        np.testing.assert_allclose(bands.fwhm, expected.fwhm, rtol=1e-6)
    np.testing.assert_array_equal(bands.good_mask, expected.good_mask)
    expected_valid_mask = ~np.isnan(expected.values[expected.good_mask]).any(axis=0)
    np.testing.assert_array_equal(valid_mask, expected_valid_mask)
    actual_bounds = [
        *gdal.ApplyGeoTransform(grid.transform, 0, 0),
        *gdal.ApplyGeoTransform(grid.transform, grid.width, grid.height),
    ]
    np.testing.assert_allclose(actual_bounds, expected.bounds, rtol=1e-12)
    assert osr.SpatialReference(grid.crs).GetAuthorityCode(None) == str(expected.epsg)

    dataset = gdal.Open(str(path))
    for band_number, expected_values in enumerate(expected.values, 1):
        band = dataset.GetRasterBand(band_number)
        stored_values = band.ReadAsArray()
        actual_values = stored_values * (band.GetScale() or 1.0) + (band.GetOffset() or 0.0)
        actual_values[stored_values == band.GetNoDataValue()] = np.nan
        np.testing.assert_allclose(actual_values, expected_values, atol=PRISMA_QUANTIZATION_STEP)


def assert_import_matches(input_path, expected, directory):
    output_path = directory / "out" / "imported.tif"
    import_product(str(input_path), str(output_path))
    assert os.listdir(output_path.parent) == [output_path.name]  # There are no sidecar files.
    assert identify_product(str(output_path)) is None
    assert_geotiff_matches(output_path, expected)


@pytest.mark.parametrize("write_product", PRODUCT_WRITERS)
def test_import_accepts_each_product_file_and_zip(write_product, tmp_path):
    directory = tmp_path / "Forêt 森林"
    directory.mkdir()
    product = write_product(directory)
    zip_path = write_zip(tmp_path / "order 1.ZIP", sorted(directory.iterdir()))
    zip_entry = f"/vsizip/{zip_path}/scene/{product.files[0].name}"
    for input_path in (*product.files, zip_path, zip_entry):
        assert identify_product(str(input_path)) == product.name
        assert_import_matches(input_path, product, tmp_path)


@pytest.mark.parametrize("write_product", PRODUCT_WRITERS)
@pytest.mark.parametrize("max_read_bytes", [40_000, 300_000])
def test_write_geotiff_is_independent_of_read_size(write_product, max_read_bytes, tmp_path):
    expected = write_product(tmp_path, (150, 270))
    _, product = open_product(expected.path)
    output_path = str(tmp_path / "imported.tif")
    write_geotiff(product, output_path, output_path, max_read_bytes=max_read_bytes)
    assert_geotiff_matches(output_path, expected)


@pytest.mark.parametrize(
    "write_product",
    [
        pytest.param(partial(write_enmap, image_suffix=".BSQ"), id="enmap-bsq"),
        pytest.param(partial(write_enmap, image_suffix="_COG.tiff"), id="enmap-cog"),
        pytest.param(partial(write_prisma, corners_are_pixel_centres=False), id="prisma-corners"),
        pytest.param(partial(write_emit, has_band_flags=False), id="emit-no-band-flags"),
        pytest.param(partial(write_tanager, utm_zone=11), id="tanager-north"),
    ],
)
def test_import_accepts_format_variants(write_product, tmp_path):
    product = write_product(tmp_path)
    for input_path in product.files:
        assert_import_matches(input_path, product, tmp_path)


@pytest.mark.parametrize("write_product", PRODUCT_WRITERS)
def test_import_identifies_product_by_content_when_renamed(write_product, tmp_path):
    product = write_product(tmp_path)
    for path in product.files:
        extension = ".dat" if write_product in HDF_PRODUCT_WRITERS else path.suffix
        path.rename(tmp_path / f"scene{extension}")
    for input_path in tmp_path.glob("scene.*"):
        assert identify_product(str(input_path)) == product.name
        assert_import_matches(input_path, product, tmp_path)


def test_import_finds_image_listed_in_renamed_xml(tmp_path):
    product = write_enmap(tmp_path)
    xml_path = product.files[1].rename(tmp_path / "notes.xml")
    assert_import_matches(xml_path, product, tmp_path)


def test_import_accepts_filename_without_directory(tmp_path, monkeypatch):
    product = write_enmap(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert_import_matches(product.files[1].name, product, tmp_path)


@pytest.mark.parametrize("missing_file_index", [1, 2], ids=["no-header", "no-xml"])
def test_import_desis_needs_only_header_or_xml(missing_file_index, tmp_path):
    product = write_desis(tmp_path)
    product.files[missing_file_index].unlink()
    assert_import_matches(product.path, product, tmp_path)


@pytest.mark.parametrize(
    ("write_product", "template"),
    [
        (write_neon, 'HDF5:"{}"://SJER/Reflectance/Reflectance_Data'),
        (write_emit, 'NETCDF:"{}":reflectance'),
        (write_emit, "NETCDF:{}:reflectance"),
    ],
)
def test_import_accepts_subdataset_name(write_product, template, tmp_path):
    product = write_product(tmp_path)
    subdataset_name = template.format(product.path)
    assert identify_product(subdataset_name) == product.name
    assert_import_matches(subdataset_name, product, tmp_path)


def test_import_warns_on_tanager_radiance(tmp_path):
    product = write_tanager(tmp_path, array_name="toa_radiance")
    with h5py.File(product.path, "a") as file:
        file["HDFEOS/GRIDS/HYP"].attrs["epsg_code"] = product.epsg
    warnings = []
    feedback = Feedback()
    feedback.warn = warnings.append
    import_product(product.path, str(tmp_path / "radiance.tif"), feedback=feedback)
    assert warnings == ["This product is radiance, not reflectance."]
    assert_import_matches(product.path, product, tmp_path)


@pytest.mark.slow
def test_import_matches_h5py_on_real_neon_tile(data, tmp_path):
    path = data / "formats/neon_h5/ex.h5"
    with h5py.File(path) as file:
        values = file["SJER/Reflectance/Reflectance_Data"][()].transpose(2, 0, 1) / 1e4
        wavelengths = file["SJER/Reflectance/Metadata/Spectral_Data/Wavelength"][()]
    is_absorbed = (wavelengths > 1340) & (wavelengths < 1445)
    is_absorbed |= (wavelengths > 1790) & (wavelengths < 1955)
    expected = SyntheticProduct(
        name="NEON reflectance",
        files=[path],
        values=values,
        wavelengths=wavelengths,
        fwhm=np.zeros_like(wavelengths),
        good_mask=~is_absorbed,
        bounds=(257000, 4112000, 257030, 4111970),
        epsg=32611,
    )
    assert_import_matches(path, expected, tmp_path)


@pytest.mark.slow
def test_import_orthorectifies_to_own_coordinates_with_real_emit_lookup_table(data, tmp_path):
    path = tmp_path / "emit.nc"
    shutil.copyfile(next((data / "formats/emit_no_cube").glob("*MASK*")), path)
    with h5py.File(path, "a") as file:
        # The two bands are each swath pixel's longitude and latitude.
        file["reflectance"] = np.dstack([file["location/lon"], file["location/lat"]])
        file["sensor_band_parameters/wavelengths"] = [500.0, 600.0]
        file["sensor_band_parameters/fwhm"] = [8.0, 8.0]
    import_product(str(path), str(tmp_path / "emit.tif"))

    dataset = gdal.Open(str(tmp_path / "emit.tif"))
    longitudes, latitudes = dataset.ReadAsArray()
    west, pixel_size, _, north, _, _ = dataset.GetGeoTransform()
    rows, cols = np.nonzero(longitudes != -9999)
    assert rows.size > 40_000
    # Offsets from each pixel's corner. Reading the lookup table as 0-based would add one pixel.
    col_offsets = (longitudes[rows, cols] - west) / pixel_size - cols
    row_offsets = (north - latitudes[rows, cols]) / pixel_size - rows
    assert abs(np.median(col_offsets) - 0.5) < 0.5
    assert abs(np.median(row_offsets) - 0.5) < 0.5
