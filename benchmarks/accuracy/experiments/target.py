"""Detection of one labelled class, against the matched filter and ACE."""

from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

from ..baselines import DETECTOR_NAMES, detect_with_baselines
from ..experiment import PRODUCT, Experiment, Metrics, print_comparison
from ..product import Product
from ..sampling import split_labels
from ..scenes import Scene, load_image, select_scenes


def sample_target(scene: Scene, seed: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the rarest class's code, training labels of that class only, and all test labels."""
    truth = scene.load_truth()
    codes, pixel_counts = np.unique(truth[truth > 0], return_counts=True)
    target_code = int(codes[pixel_counts.argmin()])
    train_mask = scene.training(truth * (truth == target_code), np.random.default_rng(seed))
    return target_code, *split_labels(truth, train_mask)


def score_product(product: Product, scene: Scene, seed: int) -> Metrics:
    """Return the F1 score of the target class, in percent."""
    target_code, train, test = sample_target(scene, seed)
    class_map = product.train(scene.image_path, train, seed=seed)
    is_test = test > 0
    return {
        PRODUCT: 100 * f1_score(test[is_test] == target_code, class_map[is_test] == target_code)
    }


def score_baselines(scene: Scene, seed: int, directory: Path) -> Metrics:
    """Return each detector's F1 score, at the threshold that gives the true number of pixels."""
    target_code, train, test = sample_target(scene, seed)
    is_target = test[test > 0] == target_code
    metrics = {}
    for name, scores in detect_with_baselines(load_image(scene.image_path), train > 0).items():
        detections = np.argsort(scores[test > 0])[-is_target.sum() :]
        metrics[name] = 100 * is_target[detections].mean()  # precision, which here equals recall
    return metrics


TARGET = Experiment(
    name="target",
    scenes=select_scenes("jasper", "airport1", "airport2", "san_diego"),
    seed_count=4,
    score_product=score_product,
    score_baselines=score_baselines,
    print_summary=partial(print_comparison, "F1 in %, one target", baseline_names=DETECTOR_NAMES),
)
