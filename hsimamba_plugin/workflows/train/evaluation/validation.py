"""Scoring of a model on separate validation labels."""

from dataclasses import replace

from ....accuracy.distances import find_nearest_pixels
from ....accuracy.estimate import compute_cluster_interval
from ....accuracy.folds import assign_blocks
from ....accuracy.metrics import compute_calibration_error
from ....accuracy.report.content import Assessment
from ....core.feedback import Feedback
from ....geo.labels.pixels import LabelledPixels, format_count
from ....protocol import NODATA_INDEX
from ...assess.class_matching import ModelLegend, match_reference_classes
from ...prediction.predictor import LoadedModel
from ..dataset import TrainingDataset
from ..overlap import get_label_coordinates
from .importance import compute_validation_importances
from .result import ScoringResult, add_spatial_baseline, get_base_model_warnings

_INDEPENDENT_BLOCK_SIZE = 16  # pixels; errors in different blocks count as independent


def score_on_validation(
    dataset: TrainingDataset,
    model: LoadedModel,
    validation_labels: LabelledPixels,
    min_confidence: float,
    feedback: Feedback,
) -> ScoringResult:
    """Measure a model's accuracy on validation pixels.

    Args:
        dataset: The training data.
        model: The model that was fitted to it.
        validation_labels: Labelled pixels that were not used in training.
        min_confidence: Confidence below which a pixel is unclassified, and so counts as an error.
        feedback: Receives log messages and progress.
    """
    inputs = dataset.inputs
    prediction = model.predict_pixels(
        inputs.scenes, get_label_coordinates(validation_labels), feedback
    )
    has_data = prediction.class_indices != NODATA_INDEX
    labels = validation_labels.drop_pixels(~has_data, "on nodata or outside the mask")
    class_match = match_reference_classes(
        ModelLegend.from_card(model.card), dataset.labels.source_name, labels, feedback
    )
    true_classes = class_match.reference_indices[labels.class_indices]
    mapped_classes = prediction.apply_min_confidence(min_confidence, len(class_match.classes))
    mapped_classes = mapped_classes[has_data]

    coordinates = get_label_coordinates(labels)
    has_trained_class = true_classes < len(model.card.classes)
    importances = compute_validation_importances(
        model,
        inputs.scenes,
        coordinates[has_trained_class],
        true_classes[has_trained_class],
        feedback,
    )

    coordinates = inputs.alignment.align(coordinates)
    block_ids = assign_blocks(coordinates, labels.region_ids, _INDEPENDENT_BLOCK_SIZE)
    assessment = Assessment(
        matrix=class_match.build_confusion_matrix(labels, mapped_classes),
        method=f"Counted on {format_count(len(labels), 'validation pixel')} of "
        f"{labels.source_name}, none of them used in training. The figures apply to the entire "
        "map only if those pixels are representative of it.",
        sample_count=len(labels),
        interval=compute_cluster_interval(
            mapped_classes == true_classes, labels.weights, block_ids
        ),
        warnings=[*class_match.get_warnings(), *get_base_model_warnings(inputs.base_card)],
        calibration_error=compute_calibration_error(
            prediction.confidence[has_data],
            prediction.class_indices[has_data] == true_classes,
            labels.weights,
        ),
    )
    if len(dataset.labels):
        training_coordinates = inputs.alignment.align(get_label_coordinates(dataset.labels))
        distances, nearest_indices = find_nearest_pixels(coordinates, training_coordinates)
        nearest_classes = dataset.labels.class_indices[nearest_indices]
        assessment = add_spatial_baseline(
            assessment, nearest_classes == true_classes, distances, labels.weights
        )
    return ScoringResult(
        classes=class_match.classes,
        assessment=assessment,
        class_pairs=class_match.pairs,
        messages=[
            replace(message, text=f"Validation: {message.text}") for message in labels.messages
        ],
        importances=importances,
    )
