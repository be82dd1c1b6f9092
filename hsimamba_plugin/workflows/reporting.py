"""Map summaries and report files, shared by the `train` and `assess` workflows."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..accuracy.metrics import compute_metrics
from ..accuracy.report.content import Assessment, MapSummary, Report
from ..accuracy.report.export import render_csv, render_json
from ..accuracy.report.page import render_html
from ..core.atomic_outputs import AtomicOutputs
from ..geo.maps.histogram import ClassHistogram
from ..options import ReportPaths, Scores
from .output_kinds import CONFUSION_MATRIX_OUTPUT, HTML_REPORT_OUTPUT, JSON_REPORT_OUTPUT


class ReportFiles:
    """The staged files of a report. Create it before the work, so that a bad path fails early.

    Args:
        paths: Destinations of the requested formats.
        outputs: The job's outputs, in which the files are staged.
    """

    def __init__(self, paths: ReportPaths, outputs: AtomicOutputs) -> None:
        formats = (
            (paths.html, HTML_REPORT_OUTPUT, render_html),
            (paths.json, JSON_REPORT_OUTPUT, render_json),
            (paths.matrix, CONFUSION_MATRIX_OUTPUT, render_csv),
        )
        self._renderers = [
            (Path(outputs.stage_output(path, kind)), render)
            for path, kind, render in formats
            if path
        ]

    def write(self, report: Report) -> Scores:
        """Write `report` in each requested format, and return its scores."""
        for path, render in self._renderers:
            # A report may quote a file name that is not valid Unicode, which must not fail the job.
            path.write_bytes(render(report).encode("utf-8", "replace"))
        return compute_scores(report.assessment) if report.assessment else Scores()


def compute_scores(assessment: Assessment) -> Scores:
    """Return the overall accuracy, the average accuracy and the kappa of `assessment`."""
    metrics = compute_metrics(assessment.matrix)
    kappa = None if math.isnan(metrics.kappa) else metrics.kappa
    return Scores(metrics.overall, metrics.average, kappa)


def summarise_map(
    histogram: ClassHistogram,
    to_class_indices: Callable[[np.ndarray], np.ndarray],
    class_count: int,
) -> MapSummary:
    """Return a map's overview and class sizes, indexed by a report's classes.

    Args:
        histogram: The counts of the map's values.
        to_class_indices: Converts those values to class indices; `class_count` is "unclassified".
        class_count: Number of classes in the report.
    """
    class_indices = to_class_indices(np.array(list(histogram.pixel_counts), np.int64))

    def sum_by_class(sizes: list[float]) -> np.ndarray:
        return np.bincount(class_indices, sizes, minlength=class_count + 1)

    areas = histogram.areas
    return MapSummary(
        overview=np.where(histogram.overview_valid, to_class_indices(histogram.overview), -1),
        pixel_counts=sum_by_class(list(histogram.pixel_counts.values())).astype(np.int64),
        areas=None if areas is None else sum_by_class(list(areas.values())),
    )
