"""The report's cross-validated accuracy estimate, against the map's accuracy on test labels."""

import numpy as np

from ...tables import print_table
from ..experiment import PRODUCT, Experiment, Metrics, Results, compute_accuracy, compute_means
from ..product import Product
from ..scenes import Scene, select_scenes


def score_estimate(product: Product, scene: Scene, seed: int) -> Metrics:
    """Return the estimate, its interval and the test accuracy, in percent.

    The metric named `PRODUCT` is the absolute error of the estimate, so lower is better.
    """
    train, test = scene.load_split(seed)
    accuracy = compute_accuracy(product.train(scene.image_path, train, folds=4, seed=seed), test)
    report = product.read_report()
    estimate = 100 * report["overall_accuracy"]
    lower_bound, upper_bound = 100 * np.array(report["overall_accuracy_interval"])
    return {
        PRODUCT: abs(estimate - accuracy),
        "estimate": estimate,
        "lower bound": lower_bound,
        "upper bound": upper_bound,
        "test accuracy": accuracy,
    }


def summarise_runs(title: str, runs: list[Metrics]) -> list[str]:
    """Return the table row of `runs`, which starts with `title`."""
    means = compute_means(runs)
    errors = [metrics["estimate"] - metrics["test accuracy"] for metrics in runs]
    covered_count = sum(
        metrics["lower bound"] <= metrics["test accuracy"] <= metrics["upper bound"]
        for metrics in runs
    )
    return [
        title,
        *(f"{means[name]:.1f}" for name in ("estimate", "test accuracy", PRODUCT)),
        f"{max(errors, key=abs):+.1f}",
        f"{covered_count} of {len(runs)}",
    ]


def print_summary(results: Results) -> None:
    """Print the error of the estimate and the coverage of its interval, by scene and overall."""
    rows = [summarise_runs(scene_name, runs) for scene_name, runs in results.items()]
    rows.append(summarise_runs("All", [metrics for runs in results.values() for metrics in runs]))
    header = ["Scene", "Estimate", "Test", "Mean absolute error", "Largest error", "In interval"]
    print_table("Estimated and true overall accuracy in %", header, rows)


ESTIMATE = Experiment(
    name="estimate",
    scenes=select_scenes(
        *("pines", "potsdam", "berlin", "jasper", "houston2018", "slovenia_date2"),
        *("pavia_university", "muufl", "dioni", "neon_mlbs"),
    ),
    seed_count=4,
    score_product=score_estimate,
    print_summary=print_summary,
)
