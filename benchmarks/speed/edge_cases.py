"""Time inputs of unusual shape, each against an ordinary input."""

import argparse
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal

from hsimamba_plugin import api
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.workflows.assess.sample_points import sample_points

from ..tables import print_table
from .landscape import ORIGIN, Landscape, write_polygons

SQUARE = Landscape(2000, 2000, band_count=40)


@dataclass(frozen=True)
class Comparison:
    """A job on an unusual input, and the same job on a reference input, each with its title."""

    title: str
    run_job: Callable[[], object]
    reference_title: str
    run_reference: Callable[[], object]


class Workspace:
    """The square scene with its model and class map, in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.image = SQUARE.write_image(directory)
        self.model = directory / "square.hsimamba"
        self.class_map = directory / "square_map.tif"
        self.output = directory / "output.tif"
        labels = SQUARE.write_labels(directory / "square.gpkg")
        api.train(self.image, labels, self.model, field="code", folds=0, classmap=self.class_map)

    def bind_classify(self, image: Path, **options: object) -> Callable[[], object]:
        """Return a function that classifies `image` with `options` into `output`."""
        return partial(api.classify, image, self.model, self.output, resume=False, **options)


def generate_mosaic_cases(workspace: Workspace) -> Iterator[Comparison]:
    """Yield the classification of a small extent of huge, sparse mosaics."""
    extent = (405_000, 5_790_000, 406_000, 5_791_000)
    mosaic = workspace.directory / "mosaic.vrt"
    for side in (100_000, 1_000_000):
        radius = 5 * side  # metres
        bounds = (*np.subtract(ORIGIN, radius).tolist(), *np.add(ORIGIN, radius).tolist())
        gdal.BuildVRT(str(mosaic), [str(workspace.image)], outputBounds=bounds)
        yield Comparison(
            f"A small extent of a mosaic {side:,} pixels wide",
            workspace.bind_classify(mosaic, extent=extent),
            "Of the image itself",
            workspace.bind_classify(workspace.image, extent=extent),
        )


def make_disc(vertex_count: int) -> np.ndarray:
    """Return the `vertex_count` vertices of a rippled disc that fills the square scene."""
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    radii = 950 + 20 * np.sin(500 * angles)
    return 1000 + radii[:, None] * np.column_stack([np.sin(angles), np.cos(angles)])


def generate_polygon_cases(workspace: Workspace) -> Iterator[Comparison]:
    """Yield jobs on self-intersecting polygons, and on one with a million vertices."""
    disc = write_polygons(workspace.directory / "disc.gpkg", [(make_disc(300), 1)])
    random_vertices = np.random.default_rng(0).random((3000, 2)) * 2000
    assess_map = partial(api.assess, workspace.class_map, field="code")
    polygon = workspace.directory / "polygon.gpkg"
    for title, vertices in {
        "300 random vertices": random_vertices[:300],
        "3,000 random vertices": random_vertices,
        "a disc of a million vertices": make_disc(10**6),
    }.items():
        write_polygons(polygon, [(vertices, 1)])
        yield Comparison(
            f"`assess` on {title}",
            partial(assess_map, polygon),
            "A disc of 300",
            partial(assess_map, disc),
        )
    yield Comparison(
        f"`classify` within {title}",
        workspace.bind_classify(workspace.image, mask_polygons=polygon),
        "A disc of 300",
        workspace.bind_classify(workspace.image, mask_polygons=disc),
    )


def generate_batch_cases(workspace: Workspace) -> Iterator[Comparison]:
    """Yield a batch of 1,000 scenes of 16 x 16 pixels."""
    directory = workspace.directory / "batch"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    images = [directory / f"scene_{index}.tif" for index in range(1000)]
    for index, image in enumerate(images):
        row, col = divmod(index, 50)
        window = [500 + 20 * col, 500 + 20 * row, 16, 16]
        gdal.Translate(str(image), str(workspace.image), srcWin=window)
    classify_batch = partial(api.classify_many, model=workspace.model, resume=False)
    yield Comparison(
        "1,000 tiny scenes",
        partial(classify_batch, images, output=directory / "all"),
        "100 of them",
        partial(classify_batch, images[:100], output=directory / "subset"),
    )


def generate_narrow_cases(workspace: Workspace) -> Iterator[Comparison]:
    """Yield jobs on long, narrow images with as many pixels as the square scene."""
    for height, width in ((200_000, 20), (20, 200_000), (40_000, 100), (100, 40_000)):
        image = Landscape(height, width, SQUARE.band_count).write_image(workspace.directory)
        yield Comparison(
            f"`classify` on {width:,} x {height:,}",
            workspace.bind_classify(image),
            "A square",
            workspace.bind_classify(workspace.image),
        )
        yield Comparison(
            f"`samplepoints` on {width:,} x {height:,}",
            partial(sample_points, RasterSource(str(workspace.output))),
            "A square",
            partial(sample_points, RasterSource(str(workspace.class_map))),
        )


CASES = {
    "mosaic": generate_mosaic_cases,
    "polygons": generate_polygon_cases,
    "batch": generate_batch_cases,
    "narrow": generate_narrow_cases,
}


def measure_row(comparison: Comparison) -> list[str]:
    """Return the table row of `comparison`. The job runs last, so its output remains."""
    start_time = time.perf_counter()
    comparison.run_reference()
    reference_seconds = time.perf_counter() - start_time
    remark = ""
    try:
        comparison.run_job()
    except api.UserError:
        remark = ", rejected"
    seconds = time.perf_counter() - start_time - reference_seconds
    reference = f"{comparison.reference_title}: {reference_seconds:.1f}"
    ratio = seconds / reference_seconds
    return [comparison.title, f"{seconds:.1f}{remark}", reference, f"{ratio:.1f}"]


def main() -> None:
    """Print the comparisons that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the scenes between runs")
    parser.add_argument("cases", nargs="*", choices=list(CASES))
    arguments = parser.parse_args()
    workspace = Workspace(arguments.directory)
    rows = (
        measure_row(comparison)
        for case_name in arguments.cases or CASES
        for comparison in CASES[case_name](workspace)
    )
    print_table("With a running engine", ["Input", "Seconds", "Reference", "Ratio"], rows)


if __name__ == "__main__":
    main()
