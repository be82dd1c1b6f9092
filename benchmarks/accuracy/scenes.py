"""The public scenes, and how each is labelled. docs/methods/scenes.md gives their sources."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.geo.image.band_statistics import compute_band_statistics
from hsimamba_plugin.geo.image.cube import Cube

from ..rasters import DATA_DIRECTORY, read_raster
from .sampling import Protocol, sample_pixels, sample_polygons, sample_rois, split_labels

SUITE_DIRECTORY = DATA_DIRECTORY.parent / "suite"
PINES_DIRECTORY = DATA_DIRECTORY / "indian_pines"
POTSDAM_DIRECTORY = DATA_DIRECTORY / "potsdam"
BERLIN_DIRECTORY = DATA_DIRECTORY / "berlin_hymap"


@dataclass(frozen=True)
class Image:
    """The bands of an image that the product uses.

    Attributes:
        cube: Values as float32, shape (band, row, col).
        valid_mask: False at nodata pixels, shape (row, col).
        wavelengths: Band centres in nanometres, if the file declares them.
    """

    cube: np.ndarray
    valid_mask: np.ndarray
    wavelengths: list[float] | None


@lru_cache(maxsize=1)
def load_image(path: Path) -> Image:
    """Read the image at `path` without its unusable bands, so that baselines get the same data."""
    with Cube(RasterSource(str(path))) as cube:
        bands = compute_band_statistics([cube]).bands
        values, valid_mask = cube.read(cube.grid.window, bands.used)
    return Image(values.astype(np.float32), valid_mask, bands.wavelengths)


@dataclass(frozen=True)
class Scene:
    """An image with its ground truth and a way to obtain training labels.

    Attributes:
        name: The identifier on the command line and in the results.
        image_path: The image.
        truth_path: The label raster of the ground truth, or of the test set of a fixed split.
        training: A sampling protocol, or the label raster of a fixed training set.
        is_tuning_scene: Whether the product's defaults were tuned on this image.
    """

    name: str
    image_path: Path
    truth_path: Path
    training: Protocol | Path
    is_tuning_scene: bool = True

    def load_truth(self) -> np.ndarray:
        """Return the class codes of the valid pixels, with 0 elsewhere."""
        return (
            read_raster(self.truth_path).astype(np.int16) * load_image(self.image_path).valid_mask
        )

    def load_split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the training and the test label raster of the sample with this `seed`."""
        truth = self.load_truth()
        if isinstance(self.training, Path):
            return read_raster(self.training).astype(np.int16), truth
        return split_labels(truth, self.training(truth, np.random.default_rng(seed)))


def define_scene(
    name: str, protocol: Protocol, image_path: Path | None = None, is_tuning_scene: bool = True
) -> Scene:
    """Return the scene whose truth.tif, and by default image.tif, are in the directory `name`."""
    directory = SUITE_DIRECTORY / name
    image_path = image_path or directory / "image.tif"
    return Scene(name, image_path, directory / "truth.tif", protocol, is_tuning_scene)


def define_pines_split(split_name: str) -> Scene:
    """Return the fixed split "standard", "disjoint" or "rois" of Indian Pines."""
    test_path = PINES_DIRECTORY / f"{split_name}_test.tif"
    train_path = PINES_DIRECTORY / f"{split_name}_train.tif"
    return Scene(f"pines_{split_name}_split", _PINES_IMAGE, test_path, train_path)


_PINES_IMAGE = PINES_DIRECTORY / "image.tif"
_PINES_TRUTH = PINES_DIRECTORY / "fields.tif"
_PAVIA = SUITE_DIRECTORY / "pavia_university"
_POTSDAM_IMAGE = POTSDAM_DIRECTORY / "image.tif"

SCENES = {
    scene.name: scene
    for scene in [
        Scene("pines", _PINES_IMAGE, _PINES_TRUTH, sample_rois),
        Scene("pines_5_pixels", _PINES_IMAGE, _PINES_TRUTH, sample_pixels),
        define_scene("potsdam", sample_rois, _POTSDAM_IMAGE),
        define_scene(
            "berlin", sample_rois, BERLIN_DIRECTORY / "HyMap02_Berlin_Urban_Gradient_2009.bsq"
        ),
        *(
            define_scene(name, sample_rois)
            for name in ("jasper", "houston2018", "houston2013", "slovenia_date2")
        ),
        *(
            define_scene(name, sample_polygons)
            for name in ("ksc", "raleigh", "amazon", "para", "leipzig")
        ),
        *(define_scene(name, sample_polygons) for name in ("airport1", "airport2", "san_diego")),
        *(
            define_scene(name, sample_rois, is_tuning_scene=False)
            for name in ("pavia_university", "muufl")
        ),
        *(
            define_scene(name, sample_polygons, is_tuning_scene=False)
            for name in ("dioni", "neon_mlbs", "marida_2018", "rachel_carson")
        ),
        Scene(
            "pavia_split", _PAVIA / "image.tif", _PAVIA / "test.tif", _PAVIA / "train.tif", False
        ),
        *map(define_pines_split, ("standard", "disjoint", "rois")),
        Scene(
            "potsdam_split",
            _POTSDAM_IMAGE,
            POTSDAM_DIRECTORY / "test.tif",
            POTSDAM_DIRECTORY / "train.tif",
        ),
    ]
}


def select_scenes(*names: str) -> list[Scene]:
    """Return the scenes with these `names`, in that order."""
    return [SCENES[name] for name in names]
