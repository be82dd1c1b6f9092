"""The descriptions of a training run: its log messages, its model history and its report."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...accuracy.report.content import Assessment, DetailLevel, LearningCurve, MapSummary, Report
from ...core.feedback import Feedback
from ...geo.labels.pixels import format_count
from ...geo.maps.histogram import ClassHistogram
from ...options.run_record import RunRecord
from ...protocol import TrainingSummary
from ..reporting import compute_scores, summarise_map
from .dataset import TrainedModel, TrainingDataset
from .evaluation.importance import build_band_importance
from .evaluation.result import ScoringResult


def log_dataset(dataset: TrainingDataset, feedback: Feedback) -> None:
    """Log the messages and the size of `dataset` to `feedback`."""
    feedback.log_messages(dataset.messages)
    classes = dataset.labels.classes
    class_text = f"{len(classes)} classes" if len(classes) > 1 else f"one class, {classes[0].name}"
    sample_text = "pixels and library spectra" if dataset.inputs.library else "pixels"
    band_text = format_count(len(dataset.inputs.bands.used), "band")
    sample_count = dataset.statistics.sample_counts.sum()
    feedback.info(f"Training on {sample_count:,} {sample_text} of {class_text}, in {band_text}.")


def log_scoring(scoring: ScoringResult, feedback: Feedback) -> None:
    """Log the overall accuracy in `scoring` and its warnings to `feedback`."""
    feedback.log_messages(scoring.messages)
    assessment = scoring.assessment
    if assessment is None:
        feedback.info(f"Accuracy was not assessed. {scoring.not_assessed_reason}")
        return
    overall_accuracy = compute_scores(assessment).overall_accuracy
    feedback.info(f"Overall accuracy: {overall_accuracy:.1%}. {assessment.method}")
    if assessment.too_few_labels and assessment.interval:
        low, high = assessment.interval
        feedback.warn(
            f"The labels are too few to support that estimate: its 95% interval is {low:.0%} to "
            f"{high:.0%}. Label more areas, or assess the map on a random sample."
        )
    for warning in assessment.warnings:
        feedback.warn(warning)


def build_history(
    dataset: TrainingDataset, summary: TrainingSummary, assessment: Assessment | None = None
) -> dict[str, Any]:
    """Return the history for a model card.

    The keys are part of the file format (docs/reference/model-format.md). Model files are shared,
    so the history has the names of the input files but not their directories.

    Args:
        dataset: The training data.
        summary: The result of the fit.
        assessment: The model's accuracy, if it has been measured.
    """
    inputs = dataset.inputs
    return {
        "images": [scene.cube.name for scene in inputs.scenes],
        "labels": dataset.labels.source_name,
        "training_pixels": dataset.statistics.sample_counts.tolist(),
        "seed": inputs.options.seed,
        "epochs": len(summary.loss),
        "fine_tuned": inputs.base is not None,
        "context": summary.smoothing_weight,
        "detail": summary.detail,
        "accuracy_on_training_scene": assessment and _build_accuracy_history(assessment),
    }


def build_report(
    dataset: TrainingDataset,
    model: TrainedModel,
    scoring: ScoringResult,
    record: RunRecord,
    histogram: ClassHistogram | None,
) -> Report:
    """Return the report of a training run.

    Args:
        dataset: The training data.
        model: The fitted model.
        scoring: Its accuracy.
        record: The settings and the command that repeat the run.
        histogram: The class counts of the map, if one was written.
    """
    summary = model.summary
    statistics = dataset.statistics
    class_count = len(scoring.classes)
    # "Other" and the classes that only the validation labels have follow the trained classes.
    class_padding = (0, class_count - len(model.card.classes))
    mean, std = (
        np.pad(values, (class_padding, (0, 0)), constant_values=np.nan)
        for values in (statistics.spectra.mean, statistics.spectra.std)
    )
    importance = None
    if scoring.importances is not None:
        importance = build_band_importance(model.card.bands, scoring.importances, class_count)
    is_automatic_detail = dataset.inputs.options.detail == "automatic"
    return Report(
        subject=dataset.inputs.scenes[0].cube.name,
        classes=scoring.classes,
        assessment=scoring.assessment,
        not_assessed_reason=scoring.not_assessed_reason,
        map=_summarise_model_map(histogram, model, class_count) if histogram else None,
        training_pixels=np.pad(statistics.sample_counts, class_padding).tolist(),
        spectra=replace(statistics.spectra, mean=mean, std=std),
        learning_curve=LearningCurve(summary.loss, summary.accuracy) if summary.loss else None,
        importance=importance,
        detail=DetailLevel(summary.detail, is_automatic_detail) if summary.detail else None,
        pairing=scoring.class_pairs,
        messages=dataset.messages + scoring.messages,
        settings=record.settings,
        command=record.command,
    )


def _build_accuracy_history(assessment: Assessment) -> dict[str, Any]:
    scores = compute_scores(assessment)
    return {
        "overall_accuracy": scores.overall_accuracy,
        "average_accuracy": scores.average_accuracy,
        "kappa": scores.kappa,
        "method": assessment.method,
    }


def _summarise_model_map(
    histogram: ClassHistogram, model: TrainedModel, class_count: int
) -> MapSummary:
    def to_report_indices(model_indices: np.ndarray) -> np.ndarray:
        # "Unclassified" follows the last class, and the report may have more classes.
        return np.where(model_indices == len(model.card.legend), class_count, model_indices)

    return summarise_map(histogram, to_report_indices, class_count)
