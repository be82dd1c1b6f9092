"""Measure each job at ten times the pixels, bands, classes and polygons, and a tenfold batch."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..tables import print_table
from .jobs import JOBS, Files, Job, clear_outputs, prepare_files
from .landscape import Landscape
from .processes import HSIMAMBA_COMMAND, Usage, build_qgis_command, measure_usage

BASELINE = Landscape(700, 700, band_count=100, class_count=10, polygon_count=100)
ENLARGED = {
    "Pixels": replace(BASELINE, height=2214, width=2214),
    "Bands": replace(BASELINE, band_count=1000),
    "Classes": replace(BASELINE, class_count=100, polygon_count=300),
    "Polygons": replace(BASELINE, polygon_count=1000),
}
BATCH_JOB = "a batch of 10 scenes, then 100"


def measure_job(job: Job, files: Files) -> Usage:
    """Run `job` on `files` through the command, or through qgis_process if it has no command."""
    clear_outputs(files)
    if job.command:
        return measure_usage([*HSIMAMBA_COMMAND, *job.format_command(files)])
    return measure_usage(build_qgis_command(*job.format_algorithm(files)))


def measure_batch(files: Files, scene_count: int) -> Usage:
    """Classify `scene_count` hard links to the image of `files` as one batch."""
    clear_outputs(files)
    image = Path(files["image"])
    scenes = [Path(files["out"]).with_name(f"scene_{index}.bil") for index in range(scene_count)]
    for scene in scenes:
        scene.hardlink_to(image)
        scene.with_suffix(".hdr").hardlink_to(image.with_suffix(".hdr"))
    arguments = ["classify", *scenes, "-m", files["model"], "-o", files["out"]]
    return measure_usage([*HSIMAMBA_COMMAND, *arguments])


def measure_row(job_name: str, inputs: list[Files]) -> list[str]:
    """Return the usage of `job_name` on the first of `inputs`, and its ratios on the others."""
    if job_name == BATCH_JOB:
        baseline, *enlarged = (measure_batch(inputs[0], count) for count in (10, 100))
    else:
        baseline, *enlarged = (measure_job(JOBS[job_name], files) for files in inputs)
    ratios = [
        f"{usage.seconds / baseline.seconds:.1f}, {usage.megabytes / baseline.megabytes:.1f}"
        for usage in enlarged
    ]
    return [job_name, str(baseline), *ratios]


def main() -> None:
    """Print one row for each job that the command line selects."""
    job_names = [*JOBS, BATCH_JOB]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the scenes, 4 GB, between runs")
    parser.add_argument("jobs", nargs="*", choices=job_names)
    arguments = parser.parse_args()
    landscapes = [BASELINE, *ENLARGED.values()]
    inputs = [prepare_files(arguments.directory, landscape) for landscape in landscapes]
    rows = (measure_row(job_name, inputs) for job_name in arguments.jobs or job_names)
    print_table("Factors on the time and on the memory", ["Job", "Baseline", *ENLARGED], rows)


if __name__ == "__main__":
    main()
