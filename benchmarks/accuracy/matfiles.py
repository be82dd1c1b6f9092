"""Pavia University and Houston 2013, read from the MATLAB files in which they are distributed."""

from pathlib import Path

import numpy as np
from scipy.io import loadmat

from ..rasters import write_raster
from .scenes import Scene

# The lower-case variable names of each scene's cube, training labels and test labels.
_VARIABLE_NAMES = {
    "Pavia University": (("paviau", "pavia_u"), ("trpaviau",), ("tspaviau",)),
    "Houston 2013": (("houston", "hsi", "houston2013"), ("trlabel",), ("tslabel",)),
}
_SINGLE_FILE_VARIABLES = ("input", "tr", "te")  # in one file that is named after its scene


def convert_matlab_scenes(directories: list[Path], output_directory: Path) -> list[Scene]:
    """Convert each scene found in MATLAB files to GeoTIFFs.

    Args:
        directories: Where to search for .mat files. The first directory takes precedence.
        output_directory: Where to write the GeoTIFFs.

    Raises:
        SystemExit: If no cube is found, or a cube has no labels of its size.
    """
    files = {
        path.stem: {name.lower(): value for name, value in loadmat(path).items()}
        for directory in reversed(directories)
        for path in sorted(directory.glob("*.mat"))
    }
    variables = {name: value for file in files.values() for name, value in file.items()}
    scene_arrays = {
        scene_name: [
            next((variables[name] for name in aliases if name in variables), None)
            for aliases in alias_lists
        ]
        for scene_name, alias_lists in _VARIABLE_NAMES.items()
    }
    for stem, file in files.items():
        if file.keys() >= set(_SINGLE_FILE_VARIABLES):
            scene_arrays[stem] = [file[name] for name in _SINGLE_FILE_VARIABLES]

    scenes = []
    for scene_name, (cube, train, test) in scene_arrays.items():
        if cube is None:
            continue
        if any(labels is None or labels.shape != cube.shape[:2] for labels in (train, test)):
            raise SystemExit(f"{scene_name}: found no training and test masks of the cube's size.")
        stem = output_directory / scene_name
        image_path = write_raster(Path(f"{stem}.tif"), cube.transpose(2, 0, 1).astype(np.float32))
        train_path = write_raster(Path(f"{stem} train.tif"), train.astype(np.uint8))
        test_path = write_raster(Path(f"{stem} test.tif"), test.astype(np.uint8))
        scenes.append(Scene(scene_name, image_path, test_path, train_path))
    if not scenes:
        raise SystemExit(f"Found neither Pavia University nor Houston 2013 in {directories[0]}.")
    return scenes
