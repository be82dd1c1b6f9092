"""Time `classify` on a scene of 2 GB in each file format, against reading the file alone."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from osgeo import gdal

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.cube import Cube

from ..tables import print_table
from .processes import HSIMAMBA_COMMAND, measure_usage
from .tiled_example import LARGE_SIDE, train_example_model, write_tiled_example

_DEFLATE = "-co TILED=YES -co COMPRESS=DEFLATE -co ZLEVEL=1"
# The file name and the gdal_translate options of each format.
FORMATS = {
    "Uncompressed GeoTIFF": ("plain.tif", ""),
    "Tiled DEFLATE, interleaved by band": ("band.tif", f"{_DEFLATE} -co INTERLEAVE=BAND"),
    "Tiled DEFLATE, interleaved by pixel": ("pixel.tif", _DEFLATE),
    "ENVI BIL": ("bil.img", "-of ENVI -co INTERLEAVE=BIL"),
    "ENVI BSQ": ("bsq.img", "-of ENVI -co INTERLEAVE=BSQ"),
    "float32 GeoTIFF": ("float.tif", "-ot Float32 -co BIGTIFF=YES"),
}
_VALUES_PER_READ = 2**24


def measure_reading(image: Path) -> float:
    """Return the seconds that the product's reader takes for all of `image`."""
    start_time = time.perf_counter()
    with Cube(RasterSource(str(image))) as cube:
        windows = cube.grid.window.split(*cube.choose_read_shape(_VALUES_PER_READ))
        buffer = np.empty(cube.count_bytes(windows[0]), np.uint8)
        for window in windows:
            cube.read_values(window, range(len(cube.bands)), buffer)
    return time.perf_counter() - start_time


def measure_formats(directory: Path, side: int) -> Iterator[list[str]]:
    """Yield a table row for each format, for a scene of `side` pixels in `directory`."""
    scene = write_tiled_example(directory, side)
    model = train_example_model(directory)
    for title, (file_name, options) in FORMATS.items():
        image = directory / file_name
        gdal.Translate(str(image), str(scene), options=options)
        reading_seconds = measure_reading(image)
        arguments = ["classify", image, "-m", model, "-o", directory / "map.tif", "--no-resume"]
        usage = measure_usage([*HSIMAMBA_COMMAND, *arguments])
        image.unlink()
        yield [title, str(usage), f"{reading_seconds:.1f} s"]


def main() -> None:
    """Print the table of formats."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="needs 7 GB, and keeps the scene between runs")
    parser.add_argument("--side", type=int, default=LARGE_SIDE, help="the scene's size in pixels")
    arguments = parser.parse_args()
    rows = measure_formats(arguments.directory, arguments.side)
    print_table("File formats", ["Format", "The command", "Reading alone"], rows)


if __name__ == "__main__":
    main()
