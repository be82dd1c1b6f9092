import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from osgeo import gdal

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.image.reader import RasterReader
from hsimamba_plugin.geo.io.gdal_context import translate_gdal_errors
from support.factories import make_striped_scene, write_envi, write_raster

VALUES = make_striped_scene(50, 40, 20)[0]
BYTES_PER_PIXEL = 40
TILED = ["TILED=YES", "BLOCKXSIZE=16", "BLOCKYSIZE=16"]
GEOTIFF_LAYOUTS = {
    "striped": [],
    "striped by band": ["INTERLEAVE=BAND"],
    "tiled": TILED,
    "tiled by band": [*TILED, "INTERLEAVE=BAND"],
    "deflate": [*TILED, "COMPRESS=DEFLATE", "INTERLEAVE=BAND"],
    "lzw": ["COMPRESS=LZW"],
    "big-endian": ["ENDIANNESS=BIG"],
}
ENVI_LAYOUTS = ["bsq", "bil", "bip", "big-endian bil", "big-endian bip"]

WINDOWS = st.just(Window(3, 0, 9, 40)) | st.builds(
    Window, st.integers(0, 49), st.integers(0, 39), st.integers(1, 50), st.integers(1, 50)
)
BAND_LISTS = (
    st.lists(st.integers(0, 19), min_size=1, unique=True)
    | st.permutations(range(20))
    | st.just(list(range(20)))
)

GLOBAL_STATE_SCRIPT = """
import contextlib, sys
from osgeo import gdal

def get_state():
    options = [gdal.GetConfigOption(key) for key in ("GTIFF_DIRECT_IO", "GDAL_ONE_BIG_READ")]
    return gdal.GetUseExceptions(), gdal.GetCacheMax(), options

initial_state = get_state()
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube
for path in sys.argv[1:]:
    with contextlib.suppress(UserError), Cube(RasterSource(path)) as cube:
        print(cube.read(cube.grid.window, [0])[1].all())
print(get_state() == initial_state)
"""


def read_all_values(path):
    reader = RasterReader(RasterSource(str(path)))
    return reader.read_values(reader.grid.window, range(len(reader.bands)))


@pytest.fixture(scope="module", params=[*GEOTIFF_LAYOUTS, *ENVI_LAYOUTS])
def cube(request, tmp_path_factory):
    layout = request.param
    path = tmp_path_factory.mktemp("cube") / "Forêt 森林.img"
    if layout in GEOTIFF_LAYOUTS:
        write_raster(path, VALUES, options=GEOTIFF_LAYOUTS[layout])
    else:
        values = VALUES.astype(">u2") if layout.startswith("big-endian") else VALUES
        write_envi(path, values, layout.split()[-1], header_offset=7)
        path.write_bytes(b"padding" + path.read_bytes())
    return Cube(RasterSource(str(path)))


@pytest.fixture
def compressed_source(tmp_path):
    path = write_raster(tmp_path / "a.tif", VALUES, options=GEOTIFF_LAYOUTS["deflate"])
    return RasterSource(path)


@settings(max_examples=25)
@given(window=WINDOWS, bands=BAND_LISTS)
def test_read_fills_buffer_for_any_window_and_layout(cube, window, bands):
    window = window.intersect(cube.grid.window)
    buffer = np.zeros(cube.count_bytes(window) + 5, np.uint8)
    pixels, valid_mask = cube.read(window, bands, buffer)
    np.testing.assert_array_equal(pixels, VALUES[bands][:, *window.to_slices(cube.grid.window)])
    assert np.shares_memory(pixels, buffer)
    assert valid_mask.all()


@pytest.mark.parametrize(
    "max_pixels, expected", [(100, (16, 16)), (600, (16, 32)), (1400, (32, 40)), (10**6, (50, 40))]
)
def test_choose_read_shape_keeps_compressed_blocks_intact(compressed_source, max_pixels, expected):
    reader = RasterReader(compressed_source)
    assert reader.choose_read_shape(BYTES_PER_PIXEL * max_pixels) == expected


def test_reader_evicts_blocks_above_cache_limit(compressed_source):
    reader = RasterReader(compressed_source, max_cache_bytes=0)
    cache_sizes = []
    for window in reader.grid.window.split(16, 16):
        reader.read_values(window, range(20))
        cache_sizes.append(gdal.GetCacheUsed())
    assert max(cache_sizes) <= cache_sizes[0]


@pytest.mark.parametrize("data_name", ["a", "a.bsq", "a.dat", "a.odd"])
def test_reader_opens_envi_by_header_path(tmp_path, data_name):
    write_envi(tmp_path / data_name, VALUES)
    np.testing.assert_array_equal(read_all_values(tmp_path / "a.hdr"), VALUES)


def test_reader_opens_gzipped_envi(tmp_path):
    path = tmp_path / "a.gz"
    write_envi(path, VALUES, "bil", file_compression=1)
    path.write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(read_all_values(tmp_path / "a.hdr"), VALUES)


@pytest.mark.parametrize("layout", ["bsq", "bip", "striped", "tiled", "striped by band", "deflate"])
def test_reader_rejects_truncated_file(tmp_path, layout):
    if layout in GEOTIFF_LAYOUTS:
        path = write_raster(tmp_path / "a.tif", VALUES, options=GEOTIFF_LAYOUTS[layout])
    else:
        path = write_envi(tmp_path / "a.img", VALUES, layout)
    os.truncate(path, os.path.getsize(path) * 3 // 4)
    with pytest.raises(UserError, match="is truncated|damaged|Cannot open"):
        read_all_values(path)


@pytest.mark.parametrize(
    "name, expected_message",
    [
        ("orphan.hdr", "only a header"),
        ("text.tif", "Cannot open"),
        ("missing.tif", "No such file"),
        ("complex.tif", "complex numbers"),
        ("many_bands.img", "limit is 2048"),
    ],
)
def test_reader_rejects_unusable_file(tmp_path, name, expected_message):
    (tmp_path / "orphan.hdr").write_text("ENVI")
    (tmp_path / "text.tif").write_text("hello")
    write_raster(tmp_path / "complex.tif", np.ones((2, 2), np.complex64))
    write_envi(tmp_path / "many_bands.img", np.ones((2049, 2, 2), np.uint8))
    with pytest.raises(UserError, match=expected_message):
        read_all_values(tmp_path / name)


def test_reader_keeps_wavelengths_of_vrt_with_mixed_types(tmp_path):
    sources = [
        write_raster(tmp_path / "a.tif", VALUES[0], wavelengths=[500]),
        write_envi(tmp_path / "b.img", VALUES[1:2].astype("f4") / 8, wavelength=[0.6]),
    ]
    path = str(tmp_path / "s.vrt")
    with translate_gdal_errors("test"):
        gdal.BuildVRT(path, sources, separate=True).FlushCache()
    reader = RasterReader(RasterSource(path))
    np.testing.assert_array_equal(read_all_values(path), [VALUES[0], VALUES[1] / 8])
    assert reader.bands.wavelengths.tolist() == [500, 600]
    assert {Path(file).name for file in reader.files} >= {"s.vrt", "a.tif", "b.img", "b.hdr"}


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_reader_reads_vrt_of_envi_file(tmp_path, interleave):
    source = write_envi(tmp_path / "a.img", VALUES, interleave)
    with translate_gdal_errors("test"):
        gdal.BuildVRT(str(tmp_path / "a.vrt"), [source]).FlushCache()
    np.testing.assert_array_equal(read_all_values(tmp_path / "a.vrt"), VALUES)


def test_reader_reads_vrt_source_directly_at_offset(tmp_path):
    source = write_envi(tmp_path / "a.img", VALUES.astype("f4"), "bip")
    path = str(tmp_path / "a.vrt")
    with translate_gdal_errors("test"):
        gdal.Translate(path, source, srcWin=[3, 5, 30, 40], bandList=[9, 2, 3, 4]).FlushCache()
    pixels = read_all_values(path)
    np.testing.assert_array_equal(pixels, VALUES[[8, 1, 2, 3], 5:45, 3:33])
    assert pixels.strides[0] == pixels.itemsize  # the source's interleave, and not the VRT's


@pytest.mark.slow
def test_reader_restores_global_gdal_state(tmp_path):
    # This needs a new process, because earlier tests would already have changed the state.
    paths = write_raster(tmp_path / "a.tif", VALUES), tmp_path / "missing.tif"
    stdout = subprocess.check_output([sys.executable, "-c", GLOBAL_STATE_SCRIPT, *paths])
    assert stdout.split() == [b"True", b"True"]
