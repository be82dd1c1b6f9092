"""Writing class maps and their score rasters."""

import os
import subprocess
import sys

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.grid.grid import Grid
from hsimamba_plugin.geo.maps.reader import ClassMap
from hsimamba_plugin.geo.maps.writer import MapWriter
from hsimamba_plugin.modelcard import ClassInfo
from hsimamba_plugin.protocol import NODATA_INDEX
from support.factories import get_crs_wkt, make_grid, read_raster

CLASS_NAMES = ['<b>&"', "=1+1", "Forêt 森林 &amp;"]
CLASS_INDICES = np.array([[0, 1, 2], [3, NODATA_INDEX, 0]])  # 3 is "unclassified"

# Rewrites a map under several file size limits, which would also affect pytest in this process.
FULL_DISK_SCRIPT = """
import resource, sys
from pathlib import Path

import numpy as np

from hsimamba_plugin.core.atomic_outputs import AtomicOutputs
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.geo.maps.writer import MapWriter
from hsimamba_plugin.modelcard import ClassInfo
from hsimamba_plugin.workflows.output_kinds import CLASS_MAP_OUTPUT
from support import factories

path = Path(sys.argv[1])
grid = factories.make_grid(300, 300)
class_indices = np.random.default_rng(0).integers(0, 2, (300, 300))
classes = [ClassInfo(1, "a", "#000000"), ClassInfo(2, "b", "#ffffff")]

def write_map():
    with AtomicOutputs() as outputs:
        staged_path = outputs.stage_output(str(path), CLASS_MAP_OUTPUT)
        with MapWriter(grid, classes, staged_path) as writer:
            writer.write(grid.window, class_indices)

write_map()
original = path.read_bytes()
for size_limit in (0, 500, len(original) // 2, len(original) - 1):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, -1))
    try:
        write_map()
    except UserError as error:
        print("disk has free space" in str(error), path.read_bytes() == original)
"""


def make_classes(codes=(1, 2, 3)):
    return [
        ClassInfo(code, name, f"#10203{index}")
        for index, (code, name) in enumerate(zip(codes, CLASS_NAMES, strict=True))
    ]


def write_map(path, codes=(1, 2, 3), grid=None):
    grid = grid or make_grid(2, 3)
    with MapWriter(grid, make_classes(codes), str(path), unclassified=True) as writer:
        writer.write(grid.window, CLASS_INDICES)
    return str(path)


@pytest.mark.parametrize(
    ("codes", "expected_dtype"),
    [
        ((1, 2, 3), np.uint8),
        ((0, 7, 254), np.uint8),
        ((0, 7, 255), np.uint16),
        ((-9999, 0, 311), np.int16),
        ((1, 2, 70000), np.int32),
    ],
)
def test_map_writer_stores_legend_without_sidecars(tmp_path, codes, expected_dtype):
    path = write_map(tmp_path / "map.tif", codes)
    for sidecar in set(tmp_path.iterdir()) - {tmp_path / "map.tif"}:
        sidecar.unlink()
    class_map = ClassMap(RasterSource(path))
    values, valid_mask = class_map.read(class_map.grid.window)
    assert values[valid_mask].tolist() == [*codes, class_map.unclassified_code, codes[0]]
    assert class_map.classes == make_classes(codes)
    assert class_map.unclassified_code not in codes
    assert read_raster(path).dtype == expected_dtype


@pytest.mark.parametrize(
    "grid",
    [
        make_grid(2, 3, (500000, 8, 6, 5800000, 6, -8)),
        make_grid(2, 3, (10, 0.1, 0, 50, 0, 0.1), 4326),
        Grid(2, 3, None, ""),
        Grid(2, 3, None, get_crs_wkt(), ((0, 0, 5, 5, 0), (3, 0, 9, 5, 0), (0, 2, 5, 1, 0))),
    ],
    ids=["rotated", "south_up", "ungeoreferenced", "control_points"],
)
def test_map_writer_preserves_georeference(tmp_path, grid):
    actual = ClassMap(RasterSource(write_map(tmp_path / "map.tif", grid=grid))).grid
    assert actual.transform == grid.transform
    assert actual.gcps == grid.gcps
    assert bool(actual.crs) == bool(grid.crs)


def test_map_writer_writes_scores_by_window_and_leaves_gaps_as_nodata(tmp_path):
    grid = make_grid(300, 270)
    rng = np.random.default_rng(0)
    probabilities = rng.random((3, 300, 270), np.float32)
    class_indices = rng.integers(-1, 3, (300, 270))
    paths = [str(tmp_path / f"{name}.tif") for name in ("map", "confidence", "probabilities")]
    with MapWriter(grid, make_classes(), *paths, cache_bytes=0) as writer:
        for window in grid.window.split(64, 200)[1:]:
            rows, cols = window.to_slices(grid.window)
            window_probabilities = probabilities[:, rows, cols]
            writer.write(
                window, class_indices[rows, cols], window_probabilities[0], window_probabilities
            )

    class_indices[:64, :200] = NODATA_INDEX  # the window that was skipped
    expected_scores = np.where(class_indices == NODATA_INDEX, NODATA_INDEX, probabilities)
    expected_rasters = (class_indices + 1, expected_scores[0], expected_scores)
    for path, expected in zip(paths, expected_rasters, strict=True):
        np.testing.assert_array_equal(read_raster(path), expected)


def test_map_writer_rejects_other_formats(tmp_path):
    with pytest.raises(UserError, match="extension .tif"):
        write_map(tmp_path / "map.png")


@pytest.mark.slow
def test_map_writer_keeps_previous_map_when_disk_is_full(tmp_path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", FULL_DISK_SCRIPT, str(tmp_path / "map.tif")]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["True"] * 8, result.stderr
    assert "Traceback" not in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["map.qml", "map.tif", "map.tif.aux.xml"]


@pytest.mark.slow
@pytest.mark.parametrize("codes", [(1, 2, 3), (-5, 0, 311)])
def test_map_writer_style_is_applied_by_qgis(tmp_path, qgis_app, codes):
    from qgis.core import QgsRasterLayer

    layer = QgsRasterLayer(write_map(tmp_path / "map.tif", codes))
    legend = [
        ClassInfo(entry.value, entry.label, entry.color.name())
        for entry in layer.renderer().classes()
    ]
    assert legend[:3] == make_classes(codes)
    assert [info.name for info in legend[3:]] == ["Unclassified"]
    assert layer.renderer().block(1, layer.extent(), 3, 2).color(0, 1) == 0xFF102031
