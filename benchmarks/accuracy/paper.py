"""The HSIMamba paper's experiments on both networks: accuracy, ablation and patch size."""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hsimamba_plugin.core.feedback import Feedback, Progress
from hsimamba_plugin.core.sources import RasterLabels, RasterSource
from hsimamba_plugin.options import ReportPaths, TrainOptions
from hsimamba_plugin.runtime.local import LocalEngine
from hsimamba_plugin.workflows.train.run import train

from ..rasters import DATA_DIRECTORY
from ..tables import format_mean_std, print_table
from .matfiles import convert_matlab_scenes
from .scenes import SCENES, Scene

Report = dict[str, Any]

METRICS = {"OA": "overall_accuracy", "AA": "average_accuracy", "Kappa": "kappa"}
PATCH_SIZES = range(1, 16, 2)
_SHARED_ABLATIONS = [(), ("spatial",), ("backward",), ("forward",), ("forward", "backward")]
ABLATIONS = {"published": _SHARED_ABLATIONS, "default": [*_SHARED_ABLATIONS, ("unlabelled",)]}
ABLATION_PATCH_SIZES = {"published": 5, "default": None}  # the paper's Table IV uses 5
ACCURACY_PATCH_SIZES = {"published": 7, "default": None}


class StageTimer(Feedback):
    """Accumulates this process's CPU time in `seconds`, by the title of the stage."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._stage = ""
        self._last_time = time.process_time()

    def update(self, progress: Progress) -> None:
        """Add the time since the last update to the stage that was running."""
        now = time.process_time()
        self.seconds[self._stage] += now - self._last_time
        self._stage = progress.stage
        self._last_time = now


def evaluate_split(scene: Scene, options: dict[str, Any]) -> Report:
    """Train with `options` on the fixed split of `scene`, in this process.

    Returns:
        The JSON report on the test labels, with the CPU "seconds" of each stage and the peak
        "megabytes" of the process.
    """
    timer = StageTimer()
    with tempfile.TemporaryDirectory() as directory:
        report_path = Path(directory, "report.json")
        train(
            [RasterSource(str(scene.image_path))],
            RasterLabels(RasterSource(str(scene.training))),
            str(Path(directory, "model.hsimamba")),
            ReportPaths(json=str(report_path)),
            validation=RasterLabels(RasterSource(str(scene.truth_path))),
            options=TrainOptions(folds=0, **options),
            engine=LocalEngine(),
            feedback=timer,
        )
        report = json.loads(report_path.read_text(encoding="utf-8"))
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return report | {"seconds": dict(timer.seconds), "megabytes": peak_megabytes}


def format_metrics(reports: list[Report]) -> list[str]:
    """Return the mean and standard deviation of each of `METRICS`, in percent."""
    return [format_mean_std([100 * report[key] for report in reports]) for key in METRICS.values()]


@dataclass(frozen=True)
class NetworkStudy:
    """The three experiments for one network on one scene.

    Attributes:
        scene: A scene with a fixed split.
        architecture: "default" or "published".
        epochs: The number of epochs, or None for the network's default.
        cache_directory: Where completed runs are stored, so that an interrupted study resumes.
    """

    scene: Scene
    architecture: str
    epochs: int | None
    cache_directory: Path

    def run_seeds(
        self, seed_count: int, patch_size: int | None, ablations: tuple[str, ...] = ()
    ) -> list[Report]:
        """Return one report per seed. Each run gets a new process, to measure its peak memory."""
        reports = []
        for seed in range(seed_count):
            options = {
                "architecture": self.architecture,
                "patch_size": patch_size,
                "ablations": ablations,
                "seed": seed,
                "epochs": self.epochs,
            }
            run_name = "_".join(map(str, [self.scene.name, *options.values()]))
            cache_path = self.cache_directory / f"{run_name}.json"
            if not cache_path.exists():
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    report = pool.apply(evaluate_split, (self.scene, options))
                cache_path.write_text(json.dumps(report))
            reports.append(json.loads(cache_path.read_text()))
        return reports

    def print_accuracy(self, seed_count: int) -> None:
        """Print the overall metrics and each class's producer's accuracy."""
        reports = self.run_seeds(seed_count, ACCURACY_PATCH_SIZES[self.architecture])
        rows = list(zip(METRICS, format_metrics(reports), strict=True))
        for entries in zip(*(report["classes"] for report in reports), strict=True):
            accuracies = [100 * entry["producers_accuracy"] for entry in entries]
            rows.append((entries[0]["name"], format_mean_std(accuracies)))
        print_table(self._format_title("accuracy", seed_count), ["", "%"], rows)

    def print_ablations(self, seed_count: int) -> None:
        """Print the metrics with each component disabled."""
        rows = []
        for ablations in ABLATIONS[self.architecture]:
            reports = self.run_seeds(seed_count, ABLATION_PATCH_SIZES[self.architecture], ablations)
            rows.append([" and ".join(ablations) or "nothing", *format_metrics(reports)])
        print_table(self._format_title("ablation", seed_count), ["Disabled", *METRICS], rows)

    def print_patch_sizes(self, seed_count: int) -> None:
        """Print the metrics, CPU times and peak memory for each of `PATCH_SIZES`."""
        rows = []
        for patch_size in PATCH_SIZES:
            reports = self.run_seeds(seed_count, patch_size)
            seconds = [
                f"{np.mean([report['seconds'][stage] for report in reports]):.1f}"
                for stage in ("Training", "Measuring accuracy")
            ]
            megabytes = np.mean([report["megabytes"] for report in reports])
            rows.append([patch_size, *format_metrics(reports), *seconds, f"{megabytes:.0f}"])
        header = ["Patch", *METRICS, "Training, CPU s", "Testing, CPU s", "Peak MB"]
        print_table(self._format_title("patch sizes", seed_count), header, rows)

    def _format_title(self, experiment_name: str, seed_count: int) -> str:
        network_name = f"{self.architecture} network"
        return f"{self.scene.name}, {network_name}: {experiment_name}, {seed_count} seeds"


def main() -> None:
    """Run the studies that the command line selects."""
    fixed_splits = [name for name, scene in SCENES.items() if isinstance(scene.training, Path)]
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy.paper", description=__doc__)
    parser.add_argument("--scene", default="pines_standard_split", choices=fixed_splits)
    parser.add_argument("--mat", type=Path, help="a directory of MATLAB files, instead of --scene")
    parser.add_argument("--networks", nargs="+", default=["default", "published"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument(
        "--slow-seeds", type=int, default=1, help="seeds in the published network's two sweeps"
    )
    parser.add_argument("--epochs", type=int, help="fewer epochs, for a trial run")
    parser.add_argument("--cache", type=Path, help="a directory of completed runs to resume from")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = arguments.cache or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        scenes = [SCENES[arguments.scene]]
        if arguments.mat:
            directories = [arguments.mat, DATA_DIRECTORY / "benchmark_masks"]
            scenes = convert_matlab_scenes(directories, Path(temporary_directory))
        for scene in scenes:
            for architecture in arguments.networks:
                study = NetworkStudy(scene, architecture, arguments.epochs, cache_directory)
                is_slow = architecture == "published"
                sweep_seed_count = arguments.slow_seeds if is_slow else arguments.seeds
                study.print_accuracy(arguments.seeds)
                study.print_ablations(sweep_seed_count)
                study.print_patch_sizes(sweep_seed_count)


if __name__ == "__main__":
    main()
