import numpy as np
import pytest
from osgeo import gdal

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import Level
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.grid.georeference import read_grid
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from hsimamba_plugin.geo.io.open import open_raster
from support import factories

VALUES = factories.make_scene(6, 7, bands=4)[0]
WAVELENGTHS = [400.5, 410.25, 420.0, 430.75]
HEADER_ENCODERS = {
    "utf-8 with bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "cp1252": lambda text: f"{text}wavelength units = µm\nsensor type = 20 °C\n".encode("cp1252"),
    "decimal commas": lambda text: text.replace(".", ",").encode(),
    "long line": lambda text: text.replace(
        "ENVI", "ENVI\nband names = {" + "long, " * 3000 + "}"
    ).encode(),
}


def open_and_verify(path):
    """Open a cube, and assert that it contains `VALUES`."""
    cube = Cube(RasterSource(str(path)))
    np.testing.assert_array_equal(cube.read_values(cube.grid.window, range(len(VALUES))), VALUES)
    return cube


def list_files(directory):
    return {str(path) for path in directory.iterdir()}


def write_esri_bil(directory, band_row_bytes):
    (directory / "a.bil").write_bytes(VALUES.transpose(1, 0, 2).tobytes())
    lines = ["BYTEORDER I", "LAYOUT BIL", "NROWS 6", "NCOLS 7", "NBANDS 4", "NBITS 16"]
    lines.append(f"BANDROWBYTES {band_row_bytes}")
    lines += ["WAVELENGTHS", *map(str, WAVELENGTHS), "WAVELENGTHS_END"]
    (directory / "a.hdr").write_text("\n".join(lines))
    return directory / "a.bil"


def write_multipage_tiff(path, **raster_options):
    thumbnail = VALUES[0, :3, :3]
    factories.write_raster(path, VALUES[0], **raster_options)
    for page in [*VALUES[1:], thumbnail]:
        factories.write_raster(path, page, options=["APPEND_SUBDATASET=YES"], **raster_options)
    return str(path)


@translate_gdal_errors("test")
def write_multidimensional(path, axis_order=(0, 1, 2)):
    """Write `VALUES` as netCDF or Zarr, with a coordinate variable for each axis."""
    driver = gdal.GetDriverByName("netCDF" if path.suffix == ".nc" else "Zarr")
    if driver is None or (path.suffix == ".zarr" and int(gdal.VersionInfo()) < 3080000):
        pytest.skip("this GDAL version does not read such a cube")
    dataset = driver.CreateMultiDimensional(str(path))
    root = dataset.GetRootGroup()
    data_type = gdal.ExtendedDataType.Create(gdal.GDT_Float64)
    axes = [
        ("band", "", "wavelength", np.divide(WAVELENGTHS, 1000)),
        ("y", "HORIZONTAL_Y", "y", 5799995 - 10.0 * np.arange(6)),
        ("x", "HORIZONTAL_X", "x", 500005 + 10.0 * np.arange(7)),
    ]
    dimensions = [
        root.CreateDimension(name, dimension_type, "", len(coordinates))
        for name, dimension_type, _, coordinates in axes
    ]
    for dimension, (*_, variable_name, coordinates) in zip(dimensions, axes, strict=True):
        root.CreateMDArray(variable_name, [dimension], data_type).Write(coordinates)
    array = root.CreateMDArray("cube", [dimensions[axis] for axis in axis_order], data_type)
    array.SetSpatialRef(gdal.osr.SpatialReference(factories.get_crs_wkt()))
    array.Write(np.ascontiguousarray(VALUES.transpose(axis_order), float))
    return path


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("encoding", HEADER_ENCODERS)
def test_open_reads_envi_header_in_any_encoding(tmp_path, encoding, interleave):
    values = VALUES.astype(">u2")
    path = factories.write_envi(tmp_path / "a.img", values, interleave, wavelength=WAVELENGTHS)
    header_file = tmp_path / "a.hdr"
    header_file.write_bytes(HEADER_ENCODERS[encoding](header_file.read_text()))
    cube = open_and_verify(path)
    assert cube.bands.wavelengths.tolist() == WAVELENGTHS
    assert cube.grid.transform == factories.TRANSFORM
    cube.close()
    assert set(cube.files) == list_files(tmp_path)


def test_open_prefers_envi_header_to_stale_aux_xml(tmp_path):
    stale_header = {
        "wavelength": [1, 2, 3, 4],
        "bbl": [0, 1, 1, 1],
        "data_ignore_value": VALUES[0, 0, 0],
    }
    path = factories.write_envi(tmp_path / "a.img", VALUES, **stale_header)
    with translate_gdal_errors("test"):
        dataset = gdal.Open(path)
        dataset.GetRasterBand(1).ComputeStatistics(False)
        del dataset
    assert (tmp_path / "a.img.aux.xml").exists()

    cube = open_and_verify(factories.write_envi(path, VALUES, wavelength=WAVELENGTHS))
    _, valid_mask = cube.read(cube.grid.window, range(4))
    assert cube.bands.wavelengths.tolist() == WAVELENGTHS
    assert cube.bands.good_mask.all()
    assert valid_mask.all()


def test_open_lists_aux_xml_among_envi_files(tmp_path):
    path = factories.write_envi(tmp_path / "a.img", VALUES, wavelength=WAVELENGTHS)
    (tmp_path / "a.img.aux.xml").write_text("<PAMDataset/>")
    assert set(open_and_verify(path).files) == list_files(tmp_path)


def test_open_warns_on_wavelength_list_of_wrong_length(tmp_path):
    path = factories.write_envi(tmp_path / "a.img", VALUES, wavelength=range(400, 480, 10))
    metadata = open_and_verify(path).bands
    assert metadata.wavelengths is None
    assert metadata.messages[0].level is Level.WARNING
    assert "8 entries for 4 bands" in metadata.messages[0].text


def test_open_skips_major_frame_offsets(tmp_path):
    path = tmp_path / "a.img"
    factories.write_envi(path, VALUES, "bil", major_frame_offsets=[4, 2])
    frames = [bytes(4) + row.tobytes() + bytes(2) for row in VALUES.transpose(1, 0, 2)]
    path.write_bytes(b"".join(frames))
    open_and_verify(path)


def test_open_rejects_minor_frame_offsets(tmp_path):
    path = factories.write_envi(tmp_path / "a.img", VALUES, "bil", minor_frame_offsets=[8, 0])
    with pytest.raises(UserError, match="minor frame offsets"):
        open_raster(path)


def test_open_reads_wavelengths_of_esri_header(tmp_path):
    cube = open_and_verify(write_esri_bil(tmp_path, band_row_bytes=14))
    assert cube.bands.wavelengths.tolist() == WAVELENGTHS


def test_open_rejects_padded_esri_rows(tmp_path):
    with pytest.raises(UserError, match="padding"):
        open_raster(str(write_esri_bil(tmp_path, band_row_bytes=16)))


def test_open_stacks_full_size_tiff_pages(tmp_path):
    path = write_multipage_tiff(tmp_path / "a.tif")
    cube = open_and_verify(path)
    assert len(cube.bands) == 4
    assert cube.grid.transform == factories.TRANSFORM
    assert "32633" in cube.grid.crs
    assert cube.files == [path]


@translate_gdal_errors("test")
def test_open_keeps_control_points_of_tiff_pages(tmp_path):
    path = write_multipage_tiff(tmp_path / "a.tif", transform=None, epsg=None)
    gcps = [gdal.GCP(100 + col, 200 - row, 0, col, row) for col, row in [(0, 0), (7, 0), (0, 6)]]
    gdal.Open(path, gdal.GA_Update).SetGCPs(gcps, factories.get_crs_wkt())
    grid = open_and_verify(path).grid
    assert grid.gcps == read_grid(gdal.Open(path)).gcps
    assert len(grid.gcps) == 3
    assert "32633" in grid.crs


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_open_reads_spectral_coordinate_variable(tmp_path, suffix):
    cube = open_and_verify(write_multidimensional(tmp_path / f"a{suffix}"))
    assert cube.bands.wavelengths.tolist() == WAVELENGTHS


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
def test_open_never_misreads_band_last_array(tmp_path, suffix):
    path = write_multidimensional(tmp_path / f"a{suffix}", axis_order=(1, 2, 0))
    try:  # only some GDAL versions reorder the axes
        assert len(open_and_verify(path).bands) == 4
    except UserError as error:
        assert "not its first" in str(error) or "container" in str(error)


@pytest.mark.parametrize(
    "name, content, expected_format",
    [("a.mat", b"MATLAB 5.0 MAT-file", "GeoTIFF"), ("a.roi", b"\0\1", "shapefile")],
)
def test_open_suggests_conversion_of_unsupported_format(tmp_path, name, content, expected_format):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=expected_format):
        Cube(RasterSource(str(tmp_path / name)))


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson"])
def test_open_rejects_vector_file(tmp_path, suffix):
    features = [(factories.make_box_wkt(0, 0, 2, 2), {"a": 1})]
    path = factories.write_vector(tmp_path / f"a.{suffix}", features)
    with pytest.raises(UserError, match="mask polygons"):
        Cube(RasterSource(path))
