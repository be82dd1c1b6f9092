"""The options and results of each job, declared once for all interfaces."""

from .jobs import (
    AssessOptions,
    ClassifyOptions,
    ExportOptions,
    FinishOptions,
    MapOptions,
    MaskOptions,
    StackOptions,
    TrainOptions,
)
from .results import Finished, MapPaths, ReportPaths, SceneFit, Scores

__all__ = [
    "AssessOptions",
    "ClassifyOptions",
    "ExportOptions",
    "FinishOptions",
    "Finished",
    "MapOptions",
    "MapPaths",
    "MaskOptions",
    "ReportPaths",
    "SceneFit",
    "Scores",
    "StackOptions",
    "TrainOptions",
]
