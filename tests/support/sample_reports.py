"""A synthetic report in which every section has content."""

import colorsys

import numpy as np

from hsimamba_plugin.accuracy.metrics import compute_confusion_matrix
from hsimamba_plugin.accuracy.report.content import (
    Assessment,
    ClassSpectra,
    LearningCurve,
    MapSummary,
    MislabelledFeature,
    Report,
)
from hsimamba_plugin.core.feedback import Message
from hsimamba_plugin.modelcard import ClassInfo

# Names that need HTML escaping, CSV escaping, Unicode and shortening.
SPECIAL_NAMES = [
    '<b>&"',
    "=1+1",
    "Forêt 森林",
    "Buildings, grass, trees and drives near the river",
]
_SAMPLE_COUNT = 9000


def make_full_report(class_count):
    """Return a report. With more than two classes, the last one has no reference pixels."""
    rng = np.random.default_rng(0)
    assessment = _make_assessment(class_count, rng)
    overview = rng.integers(-1, class_count + 1, (14, 16)).repeat(10, axis=0).repeat(10, axis=1)
    pixel_counts = np.bincount(overview[overview >= 0], minlength=class_count + 1)
    bands = np.r_[0:100, 110:150, 165:220]
    mean = 3000 + 1500 * np.sin(bands / rng.uniform(15, 60, (class_count, 1))) - 5 * bands
    epochs = np.arange(120)
    return Report(
        subject="scene <i>1</i>.tif",
        classes=[_make_class(index) for index in range(class_count)],
        assessment=assessment,
        map=MapSummary(overview, pixel_counts, pixel_counts * 400.0),
        training_pixels=rng.integers(20, 2000, class_count),
        spectra=ClassSpectra(bands, 400 + 9.5 * bands, mean, 0.1 * mean),
        learning_curve=LearningCurve(0.5 + 2 * 0.95**epochs, 1 - 0.9 * 0.93**epochs),
        mislabelled_features=[MislabelledFeature(17, 0, 1, 0.84)],
        messages=[Message.info("2 features have no class and were skipped.")],
        settings={"INPUT": "/data/my scene.tif", "SEED": 0, "MASK": None},
        command=["hsimamba", "train", "/data/my scene.tif"],
    )


def _make_class(index):
    code = index + 1
    name = SPECIAL_NAMES[index] if index < len(SPECIAL_NAMES) else f"Crop type {code}"
    rgb = colorsys.hsv_to_rgb(index * 0.382 % 1, 0.6, 0.9 - index % 3 * 0.15)
    return ClassInfo(code, name, "#" + bytes(int(255 * channel) for channel in rgb).hex())


def _make_assessment(class_count, rng):
    reference_class_count = class_count - 1 if class_count > 2 else class_count
    reference = rng.integers(0, reference_class_count, _SAMPLE_COUNT)
    errors = (reference + rng.geometric(0.4, _SAMPLE_COUNT)) % (class_count + 1)
    is_correct = rng.random(_SAMPLE_COUNT) < 0.6 + reference % 5 / 11
    predicted = np.where(is_correct, reference, errors)
    return Assessment(
        compute_confusion_matrix(reference, predicted, class_count),
        "Estimated by spatial cross-validation in 4 folds.",
        _SAMPLE_COUNT,
        interval=(0.61, 0.83),
        baseline_accuracy=0.516,
        near_training_fraction=0.12,
        near_training_radius=6,
        calibration_error=0.042,
    )
