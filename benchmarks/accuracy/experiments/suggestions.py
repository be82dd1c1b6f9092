"""ROIs at suggested points, against as many ROIs at random points."""

import numpy as np

from hsimamba_plugin.core.sources import MaskSource, RasterSource
from hsimamba_plugin.geo.grid.georeference import to_pixel_coordinates
from hsimamba_plugin.geo.image.cube import Cube
from hsimamba_plugin.workflows.labelling.suggest import suggest_label_points

from ...tables import format_mean_std, print_table
from ..experiment import PRODUCT, Experiment, Metrics, Results, compute_accuracy
from ..product import Product
from ..sampling import draw_rois, sample_rois
from ..scenes import Scene, select_scenes

POINT_COUNT = 32


def suggest_pixels(product: Product, scene: Scene) -> np.ndarray:
    """Return the points suggested within the ground truth, as rows and columns, shape (n, 2)."""
    image = RasterSource(str(scene.image_path))
    points = suggest_label_points(
        image,
        product.model_path,
        training=product.labels,
        mask=MaskSource(RasterSource(str(scene.truth_path))),
        count=POINT_COUNT,
        engine=product.engine,
    )
    with Cube(image) as cube:
        cols_and_rows = to_pixel_coordinates(cube.grid, np.column_stack([points.x, points.y]))
    return cols_and_rows[:, ::-1].astype(int)


def score_product(product: Product, scene: Scene, seed: int) -> Metrics:
    """Score one ROI per class, then with more at random points, and at suggested points."""
    truth = scene.load_truth()
    rng = np.random.default_rng(seed)
    initial_mask = sample_rois(truth, rng, roi_count=1)
    class_maps = {"initial": product.train(scene.image_path, truth * initial_mask, seed=seed)}
    candidates = np.argwhere((truth > 0) & ~initial_mask)
    centres = {
        PRODUCT: suggest_pixels(product, scene),
        "random": rng.choice(candidates, POINT_COUNT, replace=False),
    }
    test = truth
    for name, roi_centres in centres.items():
        train_mask = initial_mask | draw_rois(truth, roi_centres)
        class_maps[name] = product.train(scene.image_path, truth * train_mask, seed=seed)
        test = test * ~train_mask  # all three maps are scored on the same pixels
    return {name: compute_accuracy(class_map, test) for name, class_map in class_maps.items()}


def print_summary(results: Results) -> None:
    """Print each strategy's accuracy, and the paired gain of the suggestions."""
    rows = []
    for scene_name, runs in results.items():
        columns = [[metrics[name] for metrics in runs] for name in ("initial", "random", PRODUCT)]
        gains = [metrics[PRODUCT] - metrics["random"] for metrics in runs]
        rows.append([scene_name, *map(format_mean_std, [*columns, gains])])
    header = ["Scene", "One ROI a class", f"+ {POINT_COUNT} random", f"+ {POINT_COUNT} suggested"]
    print_table("Overall accuracy in %", [*header, "Gain"], rows)


SUGGESTIONS = Experiment(
    name="suggestions",
    scenes=select_scenes("pines"),
    seed_count=5,
    score_product=score_product,
    print_summary=print_summary,
)
