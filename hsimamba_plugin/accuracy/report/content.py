"""The content of a report. `train` and `assess` each fill in the parts that apply.

Class indices and per-class arrays refer to `Report.classes`. The index `len(classes)` means
"unclassified".
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...core.feedback import Message
from ...modelcard import ClassInfo
from ..stratified import StratifiedEstimate


@dataclass(frozen=True)
class Assessment:
    """The result of an accuracy assessment.

    Attributes:
        matrix: Confusion matrix with a positive total, shape (class, class + 1).
        method: Sentences that describe how the matrix was obtained.
        sample_count: Number of reference pixels or points.
        interval: 95 % confidence interval of the overall accuracy.
        warnings: Sentences to display next to the overall accuracy.
        represents_map: Whether the matrix estimates the entire map, not only the reference pixels.
        too_few_labels: Whether the interval is too wide for the estimate to be useful.
        baseline_accuracy: Overall accuracy of copying the nearest training pixel's label.
        near_training_fraction: Fraction of the reference within `near_training_radius` of a
            training pixel.
        near_training_radius: That radius, in pixels.
        calibration_error: Expected calibration error of the confidence.
        stratified_estimate: The estimates from a stratified sample, whose matrix is `matrix`.
    """

    matrix: np.ndarray
    method: str
    sample_count: int
    interval: tuple[float, float] | None = None
    warnings: Sequence[str] = ()
    represents_map: bool = False
    too_few_labels: bool = False
    baseline_accuracy: float | None = None
    near_training_fraction: float | None = None
    near_training_radius: float | None = None
    calibration_error: float | None = None
    stratified_estimate: StratifiedEstimate | None = None

    @property
    def is_assessed(self) -> np.ndarray:
        """Whether each class has reference pixels, or is predicted in a stratified sample."""
        has_reference = self.matrix.any(axis=1)
        if self.stratified_estimate is None:
            return has_reference
        return has_reference | self.matrix[:, : len(self.matrix)].any(axis=0)


@dataclass(frozen=True)
class MapSummary:
    """An overview of a map, and the size of each class in it.

    Attributes:
        overview: Class indices, at most about 1000 pixels on each side. Nodata is negative.
        pixel_counts: Pixels of each class in the full map, then those that are unclassified.
        areas: The same in square metres, or None if the map is not georeferenced.
    """

    overview: np.ndarray
    pixel_counts: np.ndarray
    areas: np.ndarray | None = None


@dataclass(frozen=True)
class ClassSpectra:
    """Statistics of each class's training spectra.

    Attributes:
        band_indices: Zero-based indices of the bands in the image.
        wavelengths: Wavelength of each of those bands, in nanometres.
        mean: Mean spectra, shape (class, band). NaN for a class without training pixels.
        std: Standard deviations, with the same shape.
    """

    band_indices: Sequence[int]
    wavelengths: Sequence[float] | None
    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True)
class BandImportance:
    """Permutation importances of ranges of bands, measured on held-out pixels.

    Attributes:
        ranges: First and last band of each spectral range, in `unit`.
        unit: "nm", or "band" for band numbers from 1.
        auxiliary_bands: Titles of the non-spectral bands, whose columns follow the ranges.
        importances: Decrease in the true class's probability, shape (class, range or auxiliary
            band). NaN for a class that was not held out.
    """

    ranges: Sequence[tuple[float, float]]
    unit: str
    auxiliary_bands: Sequence[str]
    importances: np.ndarray

    @property
    def class_mean(self) -> np.ndarray:
        """The unweighted mean of the importances over the classes."""
        return np.nanmean(self.importances, axis=0)


@dataclass(frozen=True)
class LearningCurve:
    """Metrics on the training pixels.

    Attributes:
        loss: Loss of each epoch.
        accuracy: Accuracy in each epoch, as a fraction of 1.
    """

    loss: Sequence[float]
    accuracy: Sequence[float]


@dataclass(frozen=True)
class DetailLevel:
    """The spatial smoothing of a map.

    Attributes:
        name: "fine", "medium" or "coarse".
        is_automatic: Whether training selected the level.
    """

    name: str
    is_automatic: bool


@dataclass(frozen=True)
class MislabelledFeature:
    """A training feature that is probably mislabelled.

    Attributes:
        feature_id: Id of the feature in its layer.
        class_index: The class that it is labelled as.
        predicted_class_index: The class that the other features predict for it.
        pixel_fraction: Fraction of its pixels that have that prediction.
    """

    feature_id: int
    class_index: int
    predicted_class_index: int
    pixel_fraction: float


@dataclass(frozen=True)
class ClassPair:
    """A reference class, and the map class that it was matched to.

    Attributes:
        reference: Title of the reference class.
        mapped: Title of the map class, or None if the map has no such class.
    """

    reference: str
    mapped: str | None


@dataclass(frozen=True)
class Report:
    """The content of one report.

    Attributes:
        subject: Name of the image or map, for the heading.
        classes: The map's classes, followed by those that only the reference has.
        assessment: The accuracy assessment, if there is one.
        not_assessed_reason: Sentences to display if there is none.
        map: Summary of the map, if one was written or read.
        training_pixels: Number of training pixels of each class.
        spectra: Statistics of the training spectra.
        importance: Permutation importances of the bands.
        learning_curve: Loss and accuracy during training.
        detail: The map's spatial smoothing.
        mislabelled_features: Probable labelling errors, or None if there was no search.
        pairing: How the reference classes were matched to the map's.
        messages: What was skipped or repaired in the inputs.
        settings: The job's parameters, as JSON values.
        command: The arguments of a command that repeats the job, or a Python expression.
    """

    subject: str
    classes: Sequence[ClassInfo]
    assessment: Assessment | None = None
    not_assessed_reason: str = ""
    map: MapSummary | None = None
    training_pixels: Sequence[int] | None = None
    spectra: ClassSpectra | None = None
    importance: BandImportance | None = None
    learning_curve: LearningCurve | None = None
    detail: DetailLevel | None = None
    mislabelled_features: Sequence[MislabelledFeature] | None = None
    pairing: Sequence[ClassPair] = ()
    messages: Sequence[Message] = ()
    settings: Mapping[str, object] = field(default_factory=dict)
    command: Sequence[str] | str = ()
