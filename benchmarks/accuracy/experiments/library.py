"""A model trained on a spectral library alone, against the spectral angle mapper."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hsimamba_plugin.core.sources import LibraryFile, RasterSource
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.geo.labels.locate import locate_labels
from hsimamba_plugin.geo.labels.readers.vector import read_vector_labels
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.options import ReportPaths
from hsimamba_plugin.workflows.train.library import resample_library

from ...rasters import DATA_DIRECTORY
from ..experiment import PRODUCT, Experiment, Metrics, print_comparison
from ..product import Product
from ..scenes import BERLIN_DIRECTORY, SCENES, Scene

LIBRARY_FILE = LibraryFile(str(DATA_DIRECTORY / "libraries" / "library_berlin.sli"), "level_3")
_BERLIN_POLYGONS = BERLIN_DIRECTORY / "LandCov_Vec_Berlin_Urban_Gradient_2009.shp"
# The library's name for each class code of the reference labels, from code 1.
_BERLIN_NAMES = np.array(["low vegetation", "pavement", "roof", "soil", "tree"])
_POTSDAM_NAMES = np.array(["roof", "pavement", "low vegetation", "tree", "soil", "water"])
_ANGLE_MAPPER = "spectral angle mapper"


def load_reference(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the column and the library's class name of each reference pixel."""
    if scene.truth_path != _BERLIN_POLYGONS:
        truth = scene.load_truth()
        rows, cols = truth.nonzero()
        return rows, cols, _POTSDAM_NAMES[truth[rows, cols] - 1]
    polygons = read_vector_labels(str(_BERLIN_POLYGONS), "Level_2")
    with Cube(RasterSource(str(scene.image_path))) as cube:
        pixels = locate_labels(polygons, [cube.grid])
        _, valid_mask = cube.read(cube.grid.window, compute_band_statistics([cube]).bands.used)
    is_valid = valid_mask[pixels.rows, pixels.cols]
    names = _BERLIN_NAMES[pixels.class_indices]
    return pixels.rows[is_valid], pixels.cols[is_valid], names[is_valid]


def score_product(product: Product, scene: Scene, seed: int) -> Metrics:
    """Return the overall accuracy, in percent, of the map from the library."""
    rows, cols, expected_names = load_reference(scene)
    class_map = product.run_training(
        scene.image_path, [], ReportPaths(), {"seed": seed}, library=LIBRARY_FILE
    )
    code_to_name = {info.code: info.name for info in read_card(product.model_path).classes}
    predicted_names = np.array([code_to_name[code] for code in class_map[rows, cols]])
    return {PRODUCT: 100 * np.mean(predicted_names == expected_names)}


def score_baselines(scene: Scene, seed: int, directory: Path) -> Metrics:
    """Return the accuracy of the class of the library spectrum at the smallest angle."""
    rows, cols, expected_names = load_reference(scene)
    with Cube(RasterSource(str(scene.image_path))) as cube:
        band_indices = compute_band_statistics([cube]).bands.used
        resampled = resample_library(LIBRARY_FILE, cube, None)
        pixels = cube.read_values(cube.grid.window, band_indices)[:, rows, cols]
    spectra = resampled.values[:, band_indices]
    has_value = np.isfinite(spectra).all(axis=0)
    spectra = spectra[:, has_value]
    unit_spectra = spectra / np.linalg.norm(spectra, axis=1, keepdims=True)
    nearest_spectra = (unit_spectra @ pixels[has_value]).argmax(axis=0)
    labels = resampled.library.labels
    class_names = np.array([info.name for info in labels.classes])
    predicted_names = class_names[labels.class_indices[nearest_spectra]]
    return {_ANGLE_MAPPER: 100 * np.mean(predicted_names == expected_names)}


LIBRARY = Experiment(
    name="library",
    scenes=[
        replace(SCENES["berlin"], truth_path=_BERLIN_POLYGONS),
        replace(
            SCENES["berlin"],
            name="berlin_enmap",
            image_path=BERLIN_DIRECTORY / "EnMAP02_Berlin_Urban_Gradient_2009.bsq",
            truth_path=_BERLIN_POLYGONS,
        ),
        SCENES["potsdam_split"],
    ],
    seed_count=3,
    score_product=score_product,
    score_baselines=score_baselines,
    print_summary=partial(
        print_comparison, "Overall accuracy in %, from a library", baseline_names=[_ANGLE_MAPPER]
    ),
)
