"""Time each job through each interface, on a small scene and on one of 2 GB."""

import argparse
import contextlib
import os
import tempfile
import time
from pathlib import Path

from hsimamba_plugin import cli
from support.desktop.launcher import launch_desktop

from ..tables import print_table
from .jobs import FIRST_MAP_JOBS, JOBS, Files, clear_outputs, get_example_files, prepare_files
from .landscape import Landscape
from .processes import HSIMAMBA_COMMAND, build_qgis_command, measure_seconds

TITLE = "Seconds: Toolbox / API / command / qgis_process"
ALL_JOBS = JOBS | FIRST_MAP_JOBS
LANDSCAPES = [Landscape(300, 400, band_count=120), Landscape(2000, 2200, band_count=230)]


def measure_api(job_name: str, files: Files) -> float:
    """Return the seconds of a job in this process, through the command's thin layer on the API."""
    clear_outputs(files)
    start_time = time.perf_counter()
    with open(os.devnull, "w") as null_file, contextlib.redirect_stdout(null_file):
        if cli.main([*ALL_JOBS[job_name].format_command(files), "--quiet"]):
            raise SystemExit(f"The job '{job_name}' failed.")
    return time.perf_counter() - start_time


def measure_toolbox(job_name: str, files: Files) -> float:
    """Return the seconds of a job in the running QGIS desktop."""
    import processing

    clear_outputs(files)
    algorithm_name, arguments = ALL_JOBS[job_name].format_algorithm(files)
    parameters: dict[str, object] = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        parameters[name] = [parameters[name], value] if name in parameters else value
    start_time = time.perf_counter()
    processing.run(f"hsimamba:{algorithm_name}", parameters)
    return time.perf_counter() - start_time


def run_in_desktop(driver: object, tasks: list[tuple[str, Files]]) -> list[float]:
    """Return the seconds of each of `tasks`. `launch_desktop` calls this inside QGIS."""
    return [measure_toolbox(*task) for task in tasks]


def measure_cell(job_name: str, files: Files, toolbox_seconds: float) -> str:
    """Time a job through the other interfaces, and return all four times as a table cell."""
    job = ALL_JOBS[job_name]
    clear_outputs(files)
    process_seconds = measure_seconds(build_qgis_command(*job.format_algorithm(files)))
    if not job.command:
        return f"{toolbox_seconds:.1f} / - / - / {process_seconds:.1f}"
    clear_outputs(files)
    command_seconds = measure_seconds([*HSIMAMBA_COMMAND, *job.format_command(files)])
    times = (toolbox_seconds, measure_api(job_name, files), command_seconds, process_seconds)
    return " / ".join(f"{seconds:.1f}" for seconds in times)


def main() -> None:
    """Print the times of a first map, and of each job that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the scenes, 4 GB, between runs")
    parser.add_argument("jobs", nargs="*", choices=list(JOBS))
    arguments = parser.parse_args()
    job_names = arguments.jobs or list(JOBS)
    inputs = [prepare_files(arguments.directory, landscape) for landscape in LANDSCAPES]
    first_map_tasks = [(name, get_example_files(arguments.directory)) for name in FIRST_MAP_JOBS]
    tasks = [*first_map_tasks, *((name, files) for name in job_names for files in inputs)]
    # These start the engine, import torch and load the scenes into the page cache.
    warm_up_tasks = [first_map_tasks[-1], *(("classify", files) for files in inputs)]

    with tempfile.TemporaryDirectory() as profile:
        toolbox_times = launch_desktop(__file__, profile, warm_up_tasks + tasks, timeout=1800)
    for task in warm_up_tasks:
        measure_api(*task)
    cells = (
        measure_cell(*task, seconds)
        for task, seconds in zip(tasks, toolbox_times[len(warm_up_tasks) :], strict=True)
    )
    rows = ([name, next(cells)] for name in FIRST_MAP_JOBS)
    print_table(TITLE, ["A first map", "The example"], rows)
    shapes = [f"{scene.width} x {scene.height} x {scene.band_count}" for scene in LANDSCAPES]
    rows = ([name, *(next(cells) for _ in inputs)] for name in job_names)
    print_table(TITLE, ["Job", *shapes], rows)


if __name__ == "__main__":
    main()
