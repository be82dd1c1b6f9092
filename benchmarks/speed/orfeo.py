"""Time `classify` under qgis_process against Orfeo Toolbox's random forest, in paired runs.

This needs Debian's otb-bin.
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from osgeo import gdal

from ..tables import print_table
from .processes import build_qgis_command, measure_seconds, measure_usage
from .tiled_example import (
    EXAMPLE_IMAGE,
    EXAMPLE_LABELS,
    LARGE_SIDE,
    train_example_model,
    write_tiled_example,
)

_SYSTEM_ENVIRONMENT = ("env", "-i", "PATH=/usr/bin:/bin")  # Orfeo must load Debian's GDAL
_FOREST_OPTIONS = (
    "-classifier rf -classifier.rf.nbtrees 100 -classifier.rf.max 25 -classifier.rf.min 1 "
    "-classifier.rf.acc 0 -sample.vfn code -sample.vtr 0 -sample.bm 0 -sample.mt -1"
)


def train_orfeo_forest(directory: Path) -> Path:
    """Train Orfeo's forest on the example's polygons, and return its path in `directory`."""
    polygons = directory / "polygons.gpkg"
    forest = directory / "forest.txt"
    gdal.VectorTranslate(str(polygons), str(EXAMPLE_LABELS), layers=["training"])
    arguments = ["-io.il", EXAMPLE_IMAGE, "-io.vd", polygons, "-io.out", forest]
    command = [*_SYSTEM_ENVIRONMENT, "otbcli_TrainImagesClassifier", *arguments]
    measure_seconds([*command, *_FOREST_OPTIONS.split()])
    return forest


def build_classify_command(image: Path, model: Path) -> list[str]:
    """Return the qgis_process command that classifies `image` with `model`."""
    arguments = [f"INPUT={image}", f"MODEL={model}", f"OUTPUT={model.with_name('map.tif')}"]
    return build_qgis_command("classify", arguments)


def main() -> None:
    """Print the paired times, both peak memories, and the parts of HSIMamba's time."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the scene, 2 GB, between runs")
    parser.add_argument("--pairs", type=int, default=5)
    arguments = parser.parse_args()
    directory = arguments.directory
    scene = write_tiled_example(directory, LARGE_SIDE)
    model = train_example_model(directory)
    plugin_command = build_classify_command(scene, model)
    tiny_scene_command = build_classify_command(write_tiled_example(directory, 32), model)
    orfeo_command = [
        *(*_SYSTEM_ENVIRONMENT, "otbcli_ImageClassifier", "-in", scene),
        *("-model", train_orfeo_forest(directory), "-out", directory / "orfeo.tif", "uint8"),
    ]
    # These runs also load the scene into the page cache.
    usages = [measure_usage(command) for command in (orfeo_command, plugin_command)]

    rows = []
    ratios = []
    cumulative_seconds = []
    for pair_number in range(1, arguments.pairs + 1):
        # Orfeo runs between two runs of the plugin, which cancels a drift in the host's speed.
        seconds_before = measure_seconds(plugin_command)
        orfeo_seconds = measure_seconds(orfeo_command)
        plugin_seconds = (seconds_before + measure_seconds(plugin_command)) / 2
        ratios.append(orfeo_seconds / plugin_seconds)
        times = [f"{seconds:.1f} s" for seconds in (orfeo_seconds, plugin_seconds)]
        rows.append([pair_number, *times, f"{ratios[-1]:.1f}"])
        qgis_seconds = measure_seconds(["qgis_process", "help", "hsimamba:classify"])
        tiny_scene_seconds = measure_seconds(tiny_scene_command)
        cumulative_seconds.append([0, qgis_seconds, tiny_scene_seconds, plugin_seconds])

    rows.append(["Memory", *(f"{usage.megabytes:.0f} MB" for usage in usages), ""])
    title = f"{LARGE_SIDE} x {LARGE_SIDE} x 200: median ratio {median(ratios):.1f}"
    print_table(title, ["Pair", "Orfeo", "HSIMamba", "Ratio"], rows)
    parts = ["QGIS's start and exit", "Imports, model and band statistics", "Reading and computing"]
    part_seconds = np.diff(np.median(cumulative_seconds, axis=0)).round(1)
    print_table("HSIMamba's time", ["Part", "Seconds"], zip(parts, part_seconds, strict=True))


if __name__ == "__main__":
    main()
