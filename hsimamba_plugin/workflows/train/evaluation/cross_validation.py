"""Estimation of a map's accuracy by spatial cross-validation of the training labels.

docs/methods/estimate.md describes the method.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from ....accuracy.distances import PixelCoordinates, find_nearest_pixels
from ....accuracy.estimate import (
    MappedPixels,
    add_edge_errors,
    compute_cluster_interval,
    compute_map_weights,
    extrapolate_to_all_labels,
)
from ....accuracy.folds import make_folds
from ....accuracy.metrics import (
    compute_calibration_error,
    compute_confusion_matrix,
    compute_metrics,
    divide_or_nan,
)
from ....accuracy.report.content import Assessment
from ....core.feedback import Feedback
from ....geo.labels.pixels import format_count
from ....modelcard import ModelCard
from ....protocol import NODATA_INDEX
from ...prediction.predictor import LoadedModel
from ..dataset import RemoteTrainer, TrainingDataset
from ..overlap import get_label_coordinates, is_in_base_footprint
from .importance import split_band_ranges
from .result import ScoringResult, add_spatial_baseline, get_base_model_warnings

_MAX_INFORMATIVE_INTERVAL_WIDTH = 0.3
_EDGE_SAMPLE_SIZE = 2000  # labelled pixels whose neighbours are classified
# If this fraction of the image is labelled, the labels' regions are the map's own objects.
_DENSE_LABEL_FRACTION = 0.75
# Fractions of the map above which the report warns that the estimate does not cover them.
_MAX_DISTANT_FRACTION = 0.25
_MAX_UNTESTED_FRACTION = 0.1
_NEIGHBOURHOOD_OFFSETS = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)])  # rows and columns


@dataclass(frozen=True, eq=False, kw_only=True)
class _HeldOutPredictions:
    """Predictions for held-out pixels, as parallel arrays. A pixel may occur in two folds.

    Attributes:
        label_indices: Index of each pixel in the dataset's labels.
        class_indices: Its most probable class.
        confidence: The probability of that class.
        is_other: Whether it is assigned to "Other".
        distances: Distance to the nearest training pixel of its fold, in pixels.
        nearest_classes: Class of that training pixel.
    """

    label_indices: np.ndarray
    class_indices: np.ndarray
    confidence: np.ndarray
    is_other: np.ndarray
    distances: np.ndarray
    nearest_classes: np.ndarray

    @classmethod
    def concatenate(cls, batches: list[Self]) -> Self:
        """Return the predictions of all `batches`."""
        return cls(
            **{
                field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
                for field in fields(cls)
            }
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _CrossValidationResult:
    """The combined results of all folds.

    Attributes:
        predictions: Predictions for the held-out pixels.
        fold_count: Number of folds that had testable pixels.
        training_fraction: Mean fraction of the labels that a fold was trained on.
        importances: Mean permutation importances, shape (class, band range).
    """

    predictions: _HeldOutPredictions
    fold_count: int
    training_fraction: float
    importances: np.ndarray


def cross_validate(
    dataset: TrainingDataset,
    trainer: RemoteTrainer,
    model: LoadedModel,
    min_confidence: float,
    feedback: Feedback,
) -> ScoringResult:
    """Estimate the accuracy of a model's map from its training labels alone.

    Args:
        dataset: The training data.
        trainer: Fits a model for each fold.
        model: The model that was fitted to all labels.
        min_confidence: Confidence below which a pixel is unclassified, and so counts as an error.
        feedback: Receives progress.
    """
    inputs = dataset.inputs
    labels = dataset.labels
    classes = model.card.legend
    is_leaked = is_in_base_footprint(inputs.base_card, inputs.alignment.cubes, labels)
    if reason := _get_skip_reason(dataset, is_leaked):
        return ScoringResult(classes=classes, not_assessed_reason=reason)
    folds = make_folds(
        inputs.alignment.align(get_label_coordinates(labels)),
        labels.class_indices,
        labels.region_ids,
        inputs.alignment.align(dataset.map_sample),
        inputs.options.folds,
        inputs.options.seed,
    )
    is_testable = dataset.has_halo & ~is_leaked & _has_several_regions(dataset)
    test_masks = [mask for mask in folds.test_masks if (mask & is_testable).any()]
    if not test_masks:
        return ScoringResult(
            classes=classes,
            not_assessed_reason="Each class is labelled in only one area, so no labels could be "
            "held out. Label each class in several areas, or provide validation labels.",
        )
    result = _run_folds(dataset, trainer, test_masks, is_testable, feedback.create_stage(0, 0.9))
    assessment = _estimate_map_accuracy(
        dataset, model, result, folds.group_ids, min_confidence, feedback.create_stage(0.9, 1)
    )
    return ScoringResult(classes=classes, assessment=assessment, importances=result.importances)


def _get_skip_reason(dataset: TrainingDataset, is_leaked: np.ndarray) -> str:
    """Return why cross-validation is impossible, or an empty string."""
    if not len(dataset.labels):
        return "Library spectra cannot test a map of this image. Provide validation labels."
    if len(dataset.labels.classes) == 1:
        return (
            "Labels of one class cannot measure its false positives. Provide validation labels of "
            "that class and of other land cover."
        )
    if not dataset.inputs.options.folds:
        return "There were no validation labels, and the number of folds was 0."
    if is_leaked.all() or _shares_image_with_base(dataset):
        return (
            "The base model was trained on this area, so these labels cannot test it. Provide "
            "validation labels from another area, or train from scratch."
        )
    return ""


def _shares_image_with_base(dataset: TrainingDataset) -> bool:
    """Return whether a base model without a training footprint was trained on one of the images."""
    base_card = dataset.inputs.base_card
    if base_card is None or base_card.training_footprints:
        return False
    image_names = {scene.cube.name for scene in dataset.inputs.scenes}
    return not image_names.isdisjoint(base_card.history.get("images", ()))


def _has_several_regions(dataset: TrainingDataset) -> np.ndarray:
    """Return which labels' classes have a second region: half a polygon cannot test the rest."""
    labels = dataset.labels
    if labels.weights.sum() >= _DENSE_LABEL_FRACTION * dataset.inputs.pixel_count:
        return np.ones(len(labels), bool)
    region_classes = np.unique([labels.class_indices, labels.region_ids], axis=1)[0]
    return np.bincount(region_classes)[labels.class_indices] > 1


def _run_folds(
    dataset: TrainingDataset,
    trainer: RemoteTrainer,
    held_out_masks: list[np.ndarray],
    is_testable: np.ndarray,
    feedback: Feedback,
) -> _CrossValidationResult:
    label_set = dataset.label_set
    coordinates = dataset.inputs.alignment.align(get_label_coordinates(dataset.labels))
    band_ranges = split_band_ranges(dataset.inputs.bands)
    fold_count = len(held_out_masks)
    fold_predictions = []
    fold_importances = []
    for fold, held_out_mask in enumerate(held_out_masks):
        train_mask = ~held_out_mask
        test_mask = held_out_mask & is_testable
        stage = feedback.create_stage(fold / fold_count, (fold + 1) / fold_count)
        with trainer.job.report_progress(stage):
            result = trainer.proxy.fit_and_predict(
                label_set.select(train_mask),
                label_set.select(test_mask),
                trainer.options,
                band_ranges,
            )
        distances, nearest_indices = find_nearest_pixels(
            coordinates[test_mask], coordinates[train_mask]
        )
        fold_predictions.append(
            _HeldOutPredictions(
                label_indices=np.flatnonzero(test_mask),
                class_indices=result.probabilities.argmax(axis=1),
                confidence=result.probabilities.max(axis=1),
                is_other=result.is_other,
                distances=distances,
                nearest_classes=label_set.class_indices[train_mask][nearest_indices],
            )
        )
        fold_importances.append(result.importances)
    # A class's importances are NaN in the folds that do not test it.
    importances = np.stack(fold_importances)
    finite_counts = np.asarray(np.isfinite(importances).sum(axis=0))
    return _CrossValidationResult(
        predictions=_HeldOutPredictions.concatenate(fold_predictions),
        fold_count=fold_count,
        training_fraction=float(np.mean([np.mean(~mask) for mask in held_out_masks])),
        importances=divide_or_nan(np.nansum(importances, axis=0), finite_counts),
    )


def _estimate_map_accuracy(
    dataset: TrainingDataset,
    model: LoadedModel,
    result: _CrossValidationResult,
    label_group_ids: np.ndarray,
    min_confidence: float,
    feedback: Feedback,
) -> Assessment:
    """Weight the held-out predictions to match the map, and correct their known biases."""
    labels = dataset.labels
    alignment = dataset.inputs.alignment
    predictions = result.predictions
    true_classes = labels.class_indices[predictions.label_indices]
    group_ids = label_group_ids[predictions.label_indices]
    tested_indices = np.unique(predictions.label_indices)

    coordinates = get_label_coordinates(labels)
    edge_sample = np.random.default_rng(0).permutation(tested_indices)[:_EDGE_SAMPLE_SIZE]
    sample = PixelCoordinates.concatenate([dataset.map_sample, coordinates[edge_sample]])
    neighbourhoods = _classify_neighbourhoods(dataset, model, sample, feedback)
    map_neighbourhoods, label_neighbourhoods = np.hsplit(neighbourhoods, [len(dataset.map_sample)])
    is_mapped = map_neighbourhoods[0] != NODATA_INDEX
    map_neighbourhoods = map_neighbourhoods[:, is_mapped]
    map_distances, _ = find_nearest_pixels(
        alignment.align(dataset.map_sample)[is_mapped], alignment.align(coordinates)
    )
    map_pixels = MappedPixels(map_neighbourhoods[0], map_distances)
    test_pixels = MappedPixels(predictions.class_indices, predictions.distances)
    weights = len(tested_indices) * compute_map_weights(test_pixels, group_ids, map_pixels)

    mapped_classes = _get_mapped_classes(predictions, model.card, min_confidence)
    matrix = compute_confusion_matrix(true_classes, mapped_classes, len(model.card.legend), weights)
    matrix = extrapolate_to_all_labels(matrix, result.training_fraction)
    matrix = add_edge_errors(matrix, map_neighbourhoods, label_neighbourhoods)
    low, high = compute_cluster_interval(
        mapped_classes == true_classes, weights, group_ids, compute_metrics(matrix).overall
    )
    assessment = Assessment(
        matrix=matrix,
        method=_describe_method(group_ids, labels.region_ids[tested_indices], result.fold_count),
        sample_count=len(tested_indices),
        interval=(low, high),
        warnings=[
            *_get_coverage_warnings(model.card, map_pixels, predictions.distances, true_classes),
            *get_base_model_warnings(dataset.inputs.base_card),
        ],
        represents_map=True,
        too_few_labels=high - low > _MAX_INFORMATIVE_INTERVAL_WIDTH,
        calibration_error=compute_calibration_error(
            predictions.confidence, predictions.class_indices == true_classes, weights
        ),
    )
    return add_spatial_baseline(
        assessment, predictions.nearest_classes == true_classes, predictions.distances, weights
    )


def _get_mapped_classes(
    predictions: _HeldOutPredictions, card: ModelCard, min_confidence: float
) -> np.ndarray:
    """Return the class indices that a map would have, including "Other" and "unclassified"."""
    class_indices = predictions.class_indices
    if card.other:
        other_index = card.legend.index(card.other.info)
        class_indices = np.where(predictions.is_other, other_index, class_indices)
    return np.where(predictions.confidence < min_confidence, len(card.legend), class_indices)


def _classify_neighbourhoods(
    dataset: TrainingDataset, model: LoadedModel, centres: PixelCoordinates, feedback: Feedback
) -> np.ndarray:
    """Return the mapped class of each pixel and then its four neighbours, shape (5, pixel)."""
    scenes = dataset.inputs.scenes
    heights = np.array([scene.cube.grid.height for scene in scenes])[centres.image_indices]
    widths = np.array([scene.cube.grid.width for scene in scenes])[centres.image_indices]
    rows = (centres.rows + _NEIGHBOURHOOD_OFFSETS[:, :1]).clip(0, heights - 1)
    cols = (centres.cols + _NEIGHBOURHOOD_OFFSETS[:, 1:]).clip(0, widths - 1)
    coordinates = PixelCoordinates(
        np.tile(centres.image_indices, len(rows)), rows.ravel(), cols.ravel()
    )
    class_indices = model.predict_pixels(scenes, coordinates, feedback).class_indices
    card = model.card
    if card.other and card.other.info not in card.classes:
        # No label shows what is truly "Other", so that part of the map is excluded like nodata.
        is_other = class_indices == card.legend.index(card.other.info)
        class_indices = np.where(is_other, NODATA_INDEX, class_indices)
    return class_indices.reshape(rows.shape)


def _describe_method(group_ids: np.ndarray, region_ids: np.ndarray, fold_count: int) -> str:
    group_count = len(np.unique(group_ids))
    region_count = len(np.unique(region_ids))
    if group_count <= region_count:
        held_out_text = f"{group_count:,} separate areas"
    else:
        held_out_text = f"{group_count:,} parts of {format_count(region_count, 'labelled area')}"
    return (
        f"Estimated from the training labels alone: {held_out_text} were held out in turn, in "
        f"{fold_count} folds. Their pixels were weighted to match the map, and errors were added "
        "for the edges and small objects that the labels avoid."
    )


def _get_coverage_warnings(
    card: ModelCard, map_pixels: MappedPixels, test_distances: np.ndarray, true_classes: np.ndarray
) -> list[str]:
    """Return warnings about the parts of the map that the held-out pixels do not represent."""
    warnings = []
    if card.other:
        warnings.append(
            "The figures cover only the area of the labelled classes. To assess "
            f"{card.other.info.name}, provide validation labels of it, or sample the map."
        )
    sample_size = max(len(map_pixels.class_indices), 1)
    distant_fraction = np.sum(map_pixels.distances > 2 * test_distances.max()) / sample_size
    if distant_fraction > _MAX_DISTANT_FRACTION:
        warnings.append(
            f"{distant_fraction:.0%} of the map is much farther from the labels than any held-out "
            "pixel, and may be less accurate. Spread the labels over the scene."
        )
    untested_fraction = np.sum(~np.isin(map_pixels.class_indices, true_classes)) / sample_size
    if untested_fraction > _MAX_UNTESTED_FRACTION:
        warnings.append(
            "The figures exclude the classes that were not assessed: "
            f"{untested_fraction:.0%} of the map."
        )
    return warnings
