"""The result of scoring a model, and the parts that validation and cross-validation share."""

from dataclasses import dataclass, field, replace

import numpy as np

from ....accuracy.report.content import Assessment, ClassPair
from ....core.feedback import Message
from ....modelcard import ClassInfo, ModelCard

_NEAR_TRAINING_RADIUS = 3  # pixels; within it, a pixel is almost a copy of a training pixel


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoringResult:
    """A model's accuracy, or the reason why it is unknown.

    Attributes:
        classes: The model's classes, followed by those that only the validation labels have.
        assessment: The accuracy, if it could be measured.
        not_assessed_reason: Otherwise, the reason.
        class_pairs: How the validation classes were matched to the model's.
        messages: What was skipped in the validation labels.
        importances: Permutation importances, shape (class, band range).
    """

    classes: list[ClassInfo]
    assessment: Assessment | None = None
    not_assessed_reason: str = ""
    class_pairs: list[ClassPair] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    importances: np.ndarray | None = None


def add_spatial_baseline(
    assessment: Assessment,
    is_nearest_label_correct: np.ndarray,
    distances: np.ndarray,
    weights: np.ndarray,
) -> Assessment:
    """Return an assessment with the measures of how close its test pixels are to training.

    Args:
        assessment: The assessment to extend.
        is_nearest_label_correct: For each test pixel, whether the nearest training pixel has its
            true class.
        distances: Distance from each test pixel to that training pixel, in pixels.
        weights: Weight of each test pixel.
    """
    is_near_training = distances <= _NEAR_TRAINING_RADIUS
    return replace(
        assessment,
        baseline_accuracy=float(np.average(is_nearest_label_correct, weights=weights)),
        near_training_fraction=float(np.average(is_near_training, weights=weights)),
        near_training_radius=_NEAR_TRAINING_RADIUS,
    )


def get_base_model_warnings(base_card: ModelCard | None) -> list[str]:
    """Return a warning if `base_card` has no training footprint, so that leakage is possible."""
    if base_card is None or base_card.training_footprints:
        return []
    return [
        "The base model does not record where it was trained. If it was trained on this area, "
        "the accuracy is overestimated."
    ]
