"""Export of a report as plain data, JSON and CSV.

The keys are public (docs/reference/report.md), so each is spelled out here and none is derived
from a field name.
"""

import csv
import io
import json
import math
from typing import Any

import numpy as np

from ...core.redaction import escape_csv_formula
from ..metrics import compute_metrics
from .advice import suggest_next_steps
from .content import (
    Assessment,
    BandImportance,
    ClassSpectra,
    DetailLevel,
    LearningCurve,
    MapSummary,
    Report,
)
from .shell import format_command_line

UNCLASSIFIED_NAME = "Unclassified"


def report_to_dict(report: Report) -> dict[str, Any]:
    """Return all of `report` except the map's overview, as JSON-compatible values."""
    class_names = _get_class_names(report)
    assessment = report.assessment
    command = report.command
    return _to_json_value(
        {
            **_export_scores(report),
            "subject": report.subject,
            "next_steps": suggest_next_steps(report),
            "classes": _export_classes(report),
            "unclassified": _export_class_size(report.map, len(class_names)),
            "confusion_matrix": assessment and _export_matrix(assessment, class_names),
            "pairing": [
                {"reference": pair.reference, "mapped": pair.mapped} for pair in report.pairing
            ],
            "spectra": report.spectra and _export_spectra(report.spectra),
            "importance": report.importance and _export_importance(report.importance),
            "detail": report.detail and _export_detail(report.detail),
            "learning_curve": report.learning_curve and _export_curve(report.learning_curve),
            "suspect_features": _export_mislabelled_features(report),
            "notes": [message.text for message in report.messages],
            "settings": dict(report.settings),
            "command": command if isinstance(command, str) else format_command_line(command),
        }
    )


def render_json(report: Report) -> str:
    """Return `report` as the text of a JSON file."""
    return json.dumps(report_to_dict(report), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def render_csv(report: Report) -> str:
    """Return the confusion matrix of `report` as CSV, or only its header without an assessment."""
    class_names = _get_class_names(report)
    matrix = {"rows": [], "columns": class_names, "cells": []}
    if report.assessment:
        matrix = _to_json_value(_export_matrix(report.assessment, class_names))
    stream = io.StringIO()
    stream.write("\ufeff")  # Excel needs the byte order mark to detect UTF-8
    writer = csv.writer(stream)
    writer.writerow(["Reference \\ Map", *map(escape_csv_formula, matrix["columns"])])
    for name, counts in zip(matrix["rows"], matrix["cells"], strict=True):
        writer.writerow([escape_csv_formula(name), *(f"{count:.12g}" for count in counts)])
    return stream.getvalue()


def _export_scores(report: Report) -> dict[str, object]:
    assessment = report.assessment
    metrics = assessment and compute_metrics(assessment.matrix)
    return {
        "overall_accuracy": metrics and metrics.overall,
        "average_accuracy": metrics and metrics.average,
        "kappa": metrics and metrics.kappa,
        "overall_accuracy_interval": assessment and assessment.interval,
        "too_few_labels": bool(assessment and assessment.too_few_labels),
        "area_adjusted": bool(assessment and assessment.stratified_estimate),
        "method": assessment.method if assessment else report.not_assessed_reason,
        "cautions": list(assessment.warnings) if assessment else [],
        "not_assessed": [
            class_info.name
            for index, class_info in enumerate(report.classes)
            if not (assessment and assessment.is_assessed[index])
        ],
        "samples": assessment and assessment.sample_count,
        "nearest_training_pixel_accuracy": assessment and assessment.baseline_accuracy,
        "share_within_reach": assessment and assessment.near_training_fraction,
        "reach_pixels": assessment and assessment.near_training_radius,
        "calibration_error": assessment and assessment.calibration_error,
    }


def _export_classes(report: Report) -> list[dict[str, object]]:
    columns: dict[str, Any] = {}
    if report.training_pixels is not None:
        columns["training_pixels"] = report.training_pixels
    if report.assessment:
        columns |= _export_accuracy_columns(report.assessment, report.map)
    return [
        {
            "code": class_info.code,
            "name": class_info.name,
            "color": class_info.color,
            **{key: values[index] for key, values in columns.items()},
            **_export_class_size(report.map, index),
        }
        for index, class_info in enumerate(report.classes)
    ]


def _export_accuracy_columns(
    assessment: Assessment, map_summary: MapSummary | None
) -> dict[str, np.ndarray]:
    """Return arrays whose first axis is the class."""
    metrics = compute_metrics(assessment.matrix)
    columns = {
        "reference": _get_sample_counts(assessment).sum(axis=1),
        "producers_accuracy": metrics.producers,
        "users_accuracy": np.where(assessment.is_assessed, metrics.users, np.nan),
        "f1": np.where(assessment.is_assessed, metrics.f1, np.nan),
    }
    estimate = assessment.stratified_estimate
    if estimate is None:
        return columns
    columns["producers_accuracy_interval"] = estimate.producers_interval
    columns["users_accuracy_interval"] = estimate.users_interval
    columns["adjusted_share"] = estimate.area_fractions
    columns["adjusted_share_interval"] = estimate.area_fractions_interval
    if map_summary and map_summary.areas is not None:
        total_area = map_summary.areas.sum()
        columns["adjusted_area_m2"] = estimate.area_fractions * total_area
        columns["adjusted_area_m2_interval"] = estimate.area_fractions_interval * total_area
    return columns


def _export_class_size(map_summary: MapSummary | None, class_index: int) -> dict[str, object]:
    if map_summary is None:
        return {}
    areas = map_summary.areas
    sizes = map_summary.pixel_counts if areas is None else areas
    return {
        "map_pixels": map_summary.pixel_counts[class_index],
        "map_share": sizes[class_index] / (sizes.sum() or 1),
        "map_area_m2": None if areas is None else areas[class_index],
    }


def _export_matrix(assessment: Assessment, class_names: list[str]) -> dict[str, object]:
    counts = _get_sample_counts(assessment)
    has_unclassified = counts[:, -1].any()
    column_names = [*class_names, UNCLASSIFIED_NAME] if has_unclassified else class_names
    estimate = assessment.stratified_estimate
    return {
        "rows": class_names,
        "columns": column_names,
        "cells": counts[:, : len(column_names)],
        "area_shares": estimate and estimate.matrix[:, : len(column_names)],
    }


def _export_spectra(spectra: ClassSpectra) -> dict[str, object]:
    return {
        "bands": np.add(spectra.band_indices, 1),
        "wavelengths": spectra.wavelengths,
        "mean": spectra.mean,
        "std": spectra.std,
    }


def _export_importance(importance: BandImportance) -> dict[str, object]:
    return {
        "ranges": importance.ranges,
        "unit": importance.unit,
        "layers": importance.auxiliary_bands,
        "losses": importance.importances,
        "overall": importance.class_mean,
    }


def _export_detail(detail: DetailLevel) -> dict[str, object]:
    return {"name": detail.name, "automatic": detail.is_automatic}


def _export_curve(curve: LearningCurve) -> dict[str, object]:
    return {"loss": curve.loss, "accuracy": curve.accuracy}


def _export_mislabelled_features(report: Report) -> list[dict[str, object]] | None:
    if report.mislabelled_features is None:
        return None
    return [
        {
            "feature": feature.feature_id,
            "class": report.classes[feature.class_index].name,
            "looks_like": report.classes[feature.predicted_class_index].name,
            "share": feature.pixel_fraction,
        }
        for feature in report.mislabelled_features
    ]


def _get_class_names(report: Report) -> list[str]:
    return [class_info.name for class_info in report.classes]


def _get_sample_counts(assessment: Assessment) -> np.ndarray:
    """Return the confusion matrix in points or pixels, rather than in fractions of the area."""
    estimate = assessment.stratified_estimate
    return estimate.counts if estimate else assessment.matrix


def _to_json_value(value: Any) -> Any:
    """Convert numpy values to built-in types and non-finite numbers to None, recursively."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_to_json_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
