"""Overall accuracy of the class map, against random forests and SVMs."""

from pathlib import Path

import numpy as np

from hsimamba_plugin import api

from ...tables import format_mean_std, print_table
from ..baselines import CLASSIFIER_NAMES, classify_with_baselines, copy_nearest_label
from ..experiment import PRODUCT, Experiment, Metrics, Results, compute_accuracy, print_comparison
from ..product import Product
from ..sampling import find_thin_objects
from ..scenes import SCENES, Scene, load_image, select_scenes

# The scenes whose ground truth covers roads, paths and other narrow objects.
_THIN_OBJECT_SCENES = {
    *("potsdam", "berlin", "jasper", "houston2018", "slovenia_date2", "pavia_university", "muufl")
}
_THIN_PREFIX = "thin: "
_NEAREST_LABEL = "nearest label"
_WITHOUT_HEIGHT = f"{PRODUCT} without it"


def score_maps(scene: Scene, class_maps: dict[str, np.ndarray], test: np.ndarray) -> Metrics:
    """Return the accuracy of each of `class_maps` on `test`, and on its thin objects."""
    test_sets = {"": test}
    if scene.name in _THIN_OBJECT_SCENES:
        test_sets[_THIN_PREFIX] = test * find_thin_objects(scene.load_truth())
    return {
        prefix + name: compute_accuracy(class_map, labels)
        for prefix, labels in test_sets.items()
        for name, class_map in class_maps.items()
    }


def score_product(product: Product, scene: Scene, seed: int) -> Metrics:
    """Score the map of `scene`, with `seed` for both the label sample and the training."""
    train, test = scene.load_split(seed)
    return score_maps(scene, {PRODUCT: product.train(scene.image_path, train, seed=seed)}, test)


def score_baselines(scene: Scene, seed: int, directory: Path) -> Metrics:
    """Score each baseline on the same labels as `score_product`."""
    train, test = scene.load_split(seed)
    class_maps = classify_with_baselines(load_image(scene.image_path), train, test)
    return score_maps(scene, class_maps | {_NEAREST_LABEL: copy_nearest_label(train)}, test)


def print_map_summary(results: Results) -> None:
    """Print the comparisons on the tuning scenes, on the other scenes, and on thin objects."""
    tuning_results = {name: runs for name, runs in results.items() if SCENES[name].is_tuning_scene}
    other_results = {name: runs for name, runs in results.items() if name not in tuning_results}
    print_comparison("Overall accuracy in %, tuning scenes", tuning_results, CLASSIFIER_NAMES)
    print_comparison("Overall accuracy in %, other scenes", other_results, CLASSIFIER_NAMES)
    print_comparison("Against the random forest, other scenes", other_results, ["forest"])
    thin_results = {
        scene_name: [
            {name: metrics[_THIN_PREFIX + name] for name in (PRODUCT, *CLASSIFIER_NAMES)}
            for metrics in runs
        ]
        for scene_name, runs in results.items()
        if scene_name in _THIN_OBJECT_SCENES
    }
    print_comparison("Accuracy in % on objects under 3 pixels wide", thin_results, CLASSIFIER_NAMES)


def print_splits_summary(results: Results) -> None:
    """Print every method's accuracy. Only the product varies with the seed."""
    baseline_names = [*CLASSIFIER_NAMES, _NEAREST_LABEL]
    rows = [
        [
            scene_name,
            format_mean_std([metrics[PRODUCT] for metrics in runs]),
            *(f"{runs[0][name]:.1f}" for name in baseline_names),
        ]
        for scene_name, runs in results.items()
    ]
    print_table("Overall accuracy in %, fixed splits", ["Split", PRODUCT, *baseline_names], rows)


def stack_height(scene: Scene, directory: Path) -> Path:
    """Stack the image of `scene` with its height raster in `directory`, and return the path."""
    stack_path = directory / "stack.vrt"
    api.stack([scene.image_path, scene.truth_path.with_name("extra.tif")], stack_path)
    return stack_path


def score_product_on_stack(product: Product, scene: Scene, seed: int) -> Metrics:
    """Score the map of `scene` with and without its height raster."""
    train, test = scene.load_split(seed)
    images = {PRODUCT: stack_height(scene, product.directory), _WITHOUT_HEIGHT: scene.image_path}
    return {
        name: compute_accuracy(product.train(image_path, train, seed=seed), test)
        for name, image_path in images.items()
    }


def score_baselines_on_stack(scene: Scene, seed: int, directory: Path) -> Metrics:
    """Score each baseline with the height as one more band."""
    train, test = scene.load_split(seed)
    class_maps = classify_with_baselines(load_image(stack_height(scene, directory)), train, test)
    return {name: compute_accuracy(class_map, test) for name, class_map in class_maps.items()}


def print_stack_summary(results: Results) -> None:
    """Print the comparison, in which the product without the height is one more baseline."""
    title = "Overall accuracy in %, with a height band"
    print_comparison(title, results, [*CLASSIFIER_NAMES, _WITHOUT_HEIGHT])


MAP = Experiment(
    name="map",
    scenes=select_scenes(
        *("pines", "pines_5_pixels", "potsdam", "berlin", "jasper", "houston2018", "houston2013"),
        *("slovenia_date2", "ksc", "raleigh", "amazon", "para", "leipzig"),
        *("pavia_split", "pavia_university", "muufl", "dioni", "neon_mlbs", "marida_2018"),
        "rachel_carson",
    ),
    seed_count=4,
    score_product=score_product,
    score_baselines=score_baselines,
    print_summary=print_map_summary,
)
SPLITS = Experiment(
    name="splits",
    scenes=select_scenes(
        "pines_standard_split", "pines_disjoint_split", "pines_rois_split", "potsdam_split"
    ),
    seed_count=3,
    score_product=score_product,
    score_baselines=score_baselines,
    print_summary=print_splits_summary,
)
STACK = Experiment(
    name="stack",
    scenes=select_scenes("berlin", "houston2013", "amazon", "slovenia_date2"),
    seed_count=4,
    score_product=score_product_on_stack,
    score_baselines=score_baselines_on_stack,
    print_summary=print_stack_summary,
)
