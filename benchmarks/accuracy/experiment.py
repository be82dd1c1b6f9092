"""The definition of an experiment, and the storage and comparison of its results."""

import csv
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from ..rasters import ROOT
from ..tables import print_table
from .product import Configuration, Product
from .scenes import Scene

RESULTS_DIRECTORY = ROOT / "benchmarks" / "results"
PRODUCT = "HSIMamba"

Metrics = dict[str, float]  # of one run, by name
Results = dict[str, list[Metrics]]  # by scene name, with one entry per seed


@dataclass(frozen=True)
class Experiment:
    """One measurement, repeated over scenes and seeds.

    Attributes:
        name: The identifier on the command line, and the stem of its results file.
        scenes: The scenes that it runs on by default.
        seed_count: The default number of seeds per scene.
        score_product: Returns the product's metrics for a scene and a seed. The one named
            `PRODUCT` is compared in an ablation.
        print_summary: Prints the tables of the manual.
        score_baselines: Returns the metrics of the methods that the product is compared with,
            given a scene, a seed and a directory for temporary files.
    """

    name: str
    scenes: Sequence[Scene]
    seed_count: int
    score_product: Callable[[Product, Scene, int], Metrics]
    print_summary: Callable[[Results], None]
    score_baselines: Callable[[Scene, int, Path], Metrics] | None = None

    def run(
        self, scenes: Sequence[Scene], seed_count: int, configuration: Configuration
    ) -> Results:
        """Score `configuration` on `scenes`. Baselines run only with the default configuration."""
        results: Results = {}
        for scene in scenes:
            for seed in range(seed_count):
                print(f"{self.name}: {scene.name}, seed {seed}", file=sys.stderr)
                with tempfile.TemporaryDirectory() as directory:
                    metrics = self.score_product(
                        Product(Path(directory), configuration), scene, seed
                    )
                    if self.score_baselines and configuration.is_default:
                        metrics |= self.score_baselines(scene, seed, Path(directory))
                results.setdefault(scene.name, []).append(metrics)
        return results

    def save_results(self, results: Results) -> None:
        """Store `results` as the reference for ablations."""
        rows = [
            {"scene": scene_name, "seed": seed}
            | {name: round(float(value), 3) for name, value in metrics.items()}
            for scene_name, runs in results.items()
            for seed, metrics in enumerate(runs)
        ]
        columns = dict.fromkeys(column for row in rows for column in row)
        with open(
            RESULTS_DIRECTORY / f"{self.name}.csv", "w", newline="", encoding="utf-8"
        ) as file:
            writer = csv.DictWriter(file, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)

    def load_results(self) -> Results:
        """Return the stored results of the default configuration."""
        results: Results = {}
        with open(RESULTS_DIRECTORY / f"{self.name}.csv", newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                runs = results.setdefault(row.pop("scene"), [])
                runs.append({name: float(value) for name, value in row.items() if value})
        return results

    def print_ablation(self, results: Results) -> None:
        """Print `results` against the stored ones, paired by scene and seed."""
        reference = self.load_results()
        rows = []
        differences = []
        for scene_name, runs in results.items():
            pairs = [
                (default[PRODUCT], changed[PRODUCT])
                for default, changed in zip(reference[scene_name], runs, strict=False)
            ]
            default_mean, changed_mean = np.mean(pairs, axis=0)
            differences.append(changed_mean - default_mean)
            means = (f"{default_mean:.1f}", f"{changed_mean:.1f}")
            rows.append([scene_name, *means, f"{differences[-1]:+.1f}"])
        standard_error = f" ± {stats.sem(differences):.2f}" if len(differences) > 1 else ""
        rows.append(["Mean", "", "", f"{np.mean(differences):+.2f}{standard_error}"])
        print_table(f"{self.name}: ablation", ["Scene", "Default", "Changed", "Difference"], rows)


def compute_accuracy(class_map: np.ndarray, test: np.ndarray) -> float:
    """Return the overall accuracy of `class_map` on the label raster `test`, in percent."""
    return 100 * float(np.mean((class_map == test)[test != 0]))


def compute_means(runs: Sequence[Metrics]) -> Metrics:
    """Return the mean of each metric over `runs`."""
    return {name: float(np.mean([metrics[name] for metrics in runs])) for name in runs[0]}


def print_comparison(title: str, results: Results, baseline_names: Sequence[str]) -> None:
    """Print the product against each scene's best baseline, chosen by its mean test score.

    Args:
        title: The table's title.
        results: Metrics named `PRODUCT` and `baseline_names`. If empty, nothing is printed.
        baseline_names: The candidates for the best baseline.
    """
    if not results:
        return
    rows = []
    gaps = []
    for scene_name, runs in results.items():
        means = compute_means(runs)
        best_name = max(baseline_names, key=means.__getitem__)
        gaps.append(means[PRODUCT] - means[best_name])
        best_baseline = f"{means[best_name]:.1f}, {best_name}"
        rows.append([scene_name, f"{means[PRODUCT]:.1f}", best_baseline, f"{gaps[-1]:+.1f}"])
    rows.append(["Mean; median", "", "", f"{np.mean(gaps):+.1f}; {np.median(gaps):+.1f}"])
    print_table(title, ["Scene", PRODUCT, "Best baseline", "Gap"], rows)
