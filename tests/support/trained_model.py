"""A small cached model and matching scenes, for the tests of batches and commands."""

import tempfile
from functools import cache
from pathlib import Path

from hsimamba_plugin import api
from support import factories

CLASS_NAMES = {1: "Water", 2: "Forêt 森林", 3: "Soil, 'bare'"}


def write_scene(path, height=40, width=40, seed=0, flipped=False, **options):
    """Write a striped scene, mirrored horizontally if `flipped`, and return its path."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cube, _ = factories.make_scene(height, width, seed=seed)
    return factories.write_raster(path, cube[..., ::-1] if flipped else cube, **options)


def write_labels(path, row=4, transform=factories.TRANSFORM):
    """Write one 6 x 6 polygon in each stripe, with the fields `code` and `name`."""
    features = []
    for code, name in CLASS_NAMES.items():
        polygon = factories.make_box_wkt(row, 4 + 13 * (code - 1), 6, 6, transform)
        features.append((polygon, {"code": code, "name": name}))
    return factories.write_vector(path, features)


def write_model(path, seed=0):
    """Write the model for `seed`, which is trained once per process, and return its path."""
    Path(path).write_bytes(_train_model(seed))
    return str(path)


@cache
def _train_model(seed):
    with tempfile.TemporaryDirectory() as directory:
        image = write_scene(Path(directory, "a.tif"))
        labels = write_labels(Path(directory, "a.gpkg"))
        model = Path(directory, "a.hsimamba")
        api.train(image, labels, model, field="code", name_field="name", folds=0, seed=seed)
        return model.read_bytes()


def compute_agreement(path, flipped=False):
    """Return the fraction of the pixels of the map at `path` that have their stripe's class."""
    class_map = factories.read_raster(path)
    _, truth = factories.make_scene(*class_map.shape, bands=1)
    return (class_map == (truth[:, ::-1] if flipped else truth)).mean()


def snapshot_directory(directory):
    """Return the bytes of each file below `directory`, and False for each subdirectory."""
    return {
        str(path.relative_to(directory)): path.is_file() and path.read_bytes()
        for path in Path(directory).rglob("*")
    }
