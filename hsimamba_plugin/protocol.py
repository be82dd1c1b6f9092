"""The interface of the engine: its remote objects, and the values that cross the boundary.

The engine implements the abstract classes, and workflows call them through the runtime's proxies,
so mypy checks both sides. Each object is created by the one before it, which fixes the call order:

    Service -> Device -> DatasetCollector -> Trainer -> Model -> Classifier

A method that returns None or another remote object is asynchronous: the call is queued, and the
caller continues to read pixels while the engine computes. Any other method blocks for its result.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from .core.window import Window
from .modelcard import ModelBands, ModelCard, OtherClass
from .modelcard.specs import NetworkSpec

NODATA_INDEX = -1  # the class index of a pixel without data
ADAPTATION_SAMPLE_SIZE = 1500  # spectra from which a radiometric correction is estimated


@dataclass(frozen=True)
class BandResampling:
    """Spectral resampling from an image's matched bands to a model's bands.

    Attributes:
        source_centres: Centre wavelength of each matched image band, in nanometres.
        source_fwhm: Full width at half maximum of each matched image band, in nanometres.
        target_centres: Centre wavelength of each model band, in nanometres.
        target_fwhm: Full width at half maximum of each model band, in nanometres.
        matching_band_indices: For each model band, the index of an identical source band, or -1.
    """

    source_centres: list[float]
    source_fwhm: list[float]
    target_centres: list[float]
    target_fwhm: list[float]
    matching_band_indices: list[int]


@dataclass(frozen=True)
class RadiometricCorrection:
    """An additive correction from an image's radiometry to that of the training scene.

    Each list has one entry per model band.

    Attributes:
        gain: Coefficient of the band's value.
        offset: Constant term.
        shift: Coefficient of the spectrum's slope at the band.
        widening: Coefficient of the spectrum's curvature at the band.
        wavelength_order: Indices that sort the model's bands by wavelength.
    """

    gain: list[float]
    offset: list[float]
    shift: list[float]
    widening: list[float]
    wavelength_order: list[int]


@dataclass(frozen=True)
class AdaptationResult:
    """The comparison of an image with a model's training scene.

    Attributes:
        correction: The correction to apply, or None if the image needs none.
        inlier_fraction: Fraction of the corrected pixels that resemble the training scene.
    """

    correction: RadiometricCorrection | None
    inlier_fraction: float


@dataclass(frozen=True)
class BandMatch:
    """The conversion of an image's bands to a model's bands, in the order of the attributes.

    Attributes:
        band_indices: Image bands to use: in the model's order, or by wavelength when resampling.
        scale: For each of those bands, `stored * scale + offset` is on the model's scale.
        offset: See `scale`.
        resampling: Spectral resampling, if the sensors differ.
        correction: Radiometric correction of the resulting model bands.
    """

    band_indices: list[int]
    scale: list[float]
    offset: list[float]
    resampling: BandResampling | None = None
    correction: RadiometricCorrection | None = None


@dataclass(frozen=True, eq=False)
class ImageSample:
    """One window of a training image.

    Attributes:
        image_index: Index of the image among the training images.
        window: Position in that image.
        pixels: Stored values of the bands in its `BandMatch`, shape (band, height, width).
        valid_mask: True where a pixel has data, shape (height, width).
    """

    image_index: int
    window: Window
    pixels: np.ndarray
    valid_mask: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelSet:
    """A subset of the labelled pixels that a `DatasetCollector` received, as parallel arrays.

    Attributes:
        pixel_indices: Position of each pixel in the order of collection.
        class_indices: Class of each pixel.
        group_ids: Spatial group of each pixel. Cross-validation must not split a group.
    """

    pixel_indices: np.ndarray
    class_indices: np.ndarray
    group_ids: np.ndarray

    def select(self, mask: np.ndarray) -> Self:
        """Return the pixels at which `mask` is true."""
        return type(self)(self.pixel_indices[mask], self.class_indices[mask], self.group_ids[mask])


@dataclass(frozen=True)
class OutputSelection:
    """The optional arrays that a `Prediction` must contain.

    Attributes:
        confidence: Whether to compute `Prediction.confidence`.
        probabilities: Whether to compute `Prediction.probabilities`.
        score: Whether to compute `Prediction.score`.
    """

    confidence: bool = True
    probabilities: bool = False
    score: bool = False

    @property
    def novelty_row_step(self) -> int:
        """The stride of the image rows in which novelty is computed, unless "Other" needs all."""
        return 1 if self.confidence else 8


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's output for a window, shape (height, width), or for a list of pixels.

    Attributes:
        class_indices: Predicted class, or `NODATA_INDEX`.
        confidence: Confidence from 0 to 1. Empty unless selected.
        is_novel: True where the spectrum is unlike every training spectrum.
        probabilities: Class probabilities, with the class axis first. None unless selected.
        score: Similarity to the labelled classes, from 0 to 1. None unless selected.
    """

    class_indices: np.ndarray
    confidence: np.ndarray
    is_novel: np.ndarray
    probabilities: np.ndarray | None = None
    score: np.ndarray | None = None

    def apply_min_confidence(self, min_confidence: float, unclassified_index: int) -> np.ndarray:
        """Return the class indices, with `unclassified_index` below `min_confidence`."""
        if min_confidence <= 0:
            return self.class_indices
        is_uncertain = (self.confidence < min_confidence) & (self.class_indices != NODATA_INDEX)
        return np.where(is_uncertain, unclassified_index, self.class_indices)


@dataclass(frozen=True)
class FitOptions:
    """The options of one fit.

    Attributes:
        epochs: Number of epochs, or None for the network's default.
        detail: Spatial smoothing: "automatic", "fine", "medium" or "coarse".
        is_preview: Whether to use fewer labels and omit what only other images need.
    """

    epochs: int | None = None
    detail: str = "automatic"
    is_preview: bool = False


@dataclass(frozen=True, eq=False)
class LibrarySpectra:
    """Labelled spectra from a spectral library.

    Attributes:
        spectra: Values in the model's bands and on its scale, shape (spectrum, band).
        class_indices: Class of each spectrum.
    """

    spectra: np.ndarray
    class_indices: np.ndarray


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The predictions for the held-out pixels of one fold.

    Attributes:
        probabilities: Class probabilities, shape (pixel, class).
        is_other: True where a pixel is assigned to "Other". All false without that class.
        importances: Permutation importances, as from `Model.compute_importances`.
    """

    probabilities: np.ndarray
    is_other: np.ndarray
    importances: np.ndarray


@dataclass(frozen=True)
class TrainingSummary:
    """The learning curve of a fit, and the smoothing that it selected.

    Attributes:
        loss: Training loss of each epoch.
        accuracy: Accuracy on the labelled pixels in each epoch.
        smoothing_weight: Spatial smoothing weight, from 0 (none) to 1, if the network has one.
        detail: The detail level that is nearest to that weight.
    """

    loss: list[float]
    accuracy: list[float]
    smoothing_weight: float | None = None
    detail: str | None = None


@dataclass(frozen=True, eq=False)
class ModelState:
    """A model outside the engine, from which any later job can restore it without a file.

    Attributes:
        card: The model's card.
        tensors: Its tensors, by name.
    """

    card: ModelCard
    tensors: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class LeaveOneGroupOutResult:
    """Predictions for a sample of the labelled pixels, each made without the pixel's group.

    Attributes:
        label_indices: Indices of the sampled pixels in the `LabelSet`.
        probabilities: Class probabilities, shape (pixel, class).
    """

    label_indices: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class DeviceInfo:
    """The hardware of a `Device`.

    Attributes:
        kind: The torch device type.
        name: Product name of a CUDA GPU.
        thread_count: Number of CPU threads.
    """

    kind: Literal["cpu", "cuda", "mps"]
    name: str = ""
    thread_count: int = 0


class RemoteObject(ABC):  # noqa: B024
    """An object that lives in the engine until its job ends."""


class ImageStream(RemoteObject):
    """A cache of the windows of one image that pending calls need."""

    @abstractmethod
    def add_window(self, window: Window, pixels: np.ndarray, valid_mask: np.ndarray) -> None:
        """Add a window to the cache.

        Args:
            window: Position in the image.
            pixels: Stored values, shape (band, height, width), in any memory order.
            valid_mask: True where a pixel has data, shape (height, width).
        """

    @abstractmethod
    def evict_outside(self, windows: Sequence[Window]) -> None:
        """Evict the cached pixels that lie outside all of `windows`."""


class Classifier(ImageStream):
    """One model applied to one image."""

    @abstractmethod
    def classify_window(self, window: Window) -> Prediction:
        """Classify `window`, whose pixels and halo must be in the cache."""


class ImageCollector(ImageStream):
    """The part of a `DatasetCollector` that receives one image."""

    @abstractmethod
    def collect_pixels(
        self,
        window: Window,
        labelled_coordinates: np.ndarray,
        needs_halo: np.ndarray,
        unlabelled_windows: Sequence[Window],
    ) -> None:
        """Add pixels from the cache to the dataset.

        Args:
            window: A window that contains all of them. Its pixels and halo must be in the cache.
            labelled_coordinates: Row and column of each labelled pixel, shape (pixel, 2).
            needs_halo: For each labelled pixel, whether to add the neighbourhood that a prediction
                at that pixel needs.
            unlabelled_windows: Windows whose pixels are all added as unlabelled data.
        """


class Model(RemoteObject):
    """A trained network."""

    @abstractmethod
    def create_classifier(
        self,
        band_match: BandMatch,
        read_bands: list[int],
        other_class: OtherClass | None = None,
        output_selection: OutputSelection = OutputSelection(),
    ) -> Classifier:
        """Return a classifier for one image.

        Args:
            band_match: Conversion of the image's bands.
            read_bands: Indices of the image bands that each added window will contain.
            other_class: The open-set class, whose index follows the labelled classes.
            output_selection: Optional arrays to compute.
        """

    @abstractmethod
    def compute_importances(
        self,
        band_match: BandMatch,
        spectra: np.ndarray,
        class_indices: np.ndarray,
        band_ranges: list[list[int]],
    ) -> np.ndarray:
        """Return the permutation importance of each band range, shape (class, range).

        Args:
            band_match: Conversion of the image's bands.
            spectra: Stored values of the matched bands, shape (band, pixel).
            class_indices: True class of each pixel.
            band_ranges: Indices of the model bands in each range.
        """

    @abstractmethod
    def estimate_adaptation(
        self, band_match: BandMatch, spectra: np.ndarray, estimate_correction: bool
    ) -> AdaptationResult:
        """Compare a sample of an image with the training scene.

        Args:
            band_match: Conversion of the image's bands.
            spectra: Stored values of the matched bands, shape (band, pixel).
            estimate_correction: Whether to estimate a radiometric correction. A correction that
                `band_match` already has is kept unless it is clearly worse.
        """

    @abstractmethod
    def start_fine_tuning(
        self,
        band_matches: Sequence[BandMatch],
        samples: Sequence[ImageSample],
        seed: int,
        keep_base_classes: bool,
    ) -> "DatasetCollector":
        """Return the collector for a model that is initialised from this one.

        Args:
            band_matches: Conversion of each training image's bands.
            samples: Unlabelled windows of the training images.
            seed: Seed of every random draw in training.
            keep_base_classes: Whether to distil this model's predictions into the new one wherever
                the labels do not contradict them.
        """


class FittedModel(Model):
    """A model that was trained in the current job."""

    @abstractmethod
    def get_summary(self) -> TrainingSummary:
        """Return the learning curve and the selected smoothing."""

    @abstractmethod
    def export_state(self) -> ModelState:
        """Return the card and the tensors, for `Device.restore_model`."""

    @abstractmethod
    def serialize(self, history: dict[str, Any]) -> np.ndarray:
        """Return the bytes of a .hsimamba file whose model card has the given `history`."""


class Trainer(RemoteObject):
    """Fits models to subsets of the collected labels."""

    @abstractmethod
    def fit(self, labels: LabelSet, options: FitOptions) -> FittedModel:
        """Fit a model to `labels` with the given `options`, ready to classify and to save."""

    @abstractmethod
    def fit_and_predict(
        self,
        train_labels: LabelSet,
        test_labels: LabelSet,
        options: FitOptions,
        band_ranges: list[list[int]],
    ) -> FoldResult:
        """Run one fold of cross-validation.

        Args:
            train_labels: Pixels to fit a model to.
            test_labels: Pixels to predict. They must have been collected with their halo.
            options: Options of the fit.
            band_ranges: Indices of the model bands in each range whose importance is measured.
        """

    @abstractmethod
    def predict_leave_one_group_out(self, labels: LabelSet) -> LeaveOneGroupOutResult:
        """Predict each group of `labels` from the other groups."""


class DatasetCollector(RemoteObject):
    """Collects the pixels that training needs. The classes need not be final until the end."""

    @abstractmethod
    def open_image(
        self, image_index: int, band_match: BandMatch, read_bands: list[int]
    ) -> ImageCollector:
        """Return the collector for one image.

        Args:
            image_index: Index of the image among the training images.
            band_match: Conversion of the image's bands.
            read_bands: Indices of the image bands that each added window will contain.
        """

    @abstractmethod
    def build_trainer(
        self,
        card: ModelCard,
        base_class_indices: list[int],
        library: LibrarySpectra | None = None,
        config_overrides: dict[str, object] | None = None,
    ) -> Trainer:
        """Return a trainer for the collected pixels.

        Args:
            card: The card of the models to fit. Its network and bands must be those with which
                the collector was started.
            base_class_indices: Each class's index in the base model, or -1 for a new class.
                Empty when training from scratch.
            library: Labelled spectra to add to every fit.
            config_overrides: JSON values for the engine's `TrainingConfig`, by dotted key.
        """


class Device(RemoteObject):
    """The CPU or a GPU."""

    @abstractmethod
    def get_info(self) -> DeviceInfo:
        """Return a description of the hardware."""

    @abstractmethod
    def load_model(self, path: str) -> Model:
        """Load the .hsimamba file at `path`."""

    @abstractmethod
    def restore_model(self, state: ModelState) -> Model:
        """Restore a model from the `state` that `FittedModel.export_state` returned."""

    @abstractmethod
    def start_training(
        self,
        network_spec: NetworkSpec,
        bands: ModelBands,
        band_matches: Sequence[BandMatch],
        samples: Sequence[ImageSample],
        seed: int,
    ) -> DatasetCollector:
        """Return the collector for a model that is trained from scratch.

        Args:
            network_spec: Architecture and widths of the network.
            bands: The model's input bands.
            band_matches: Conversion of each training image's bands.
            samples: Unlabelled windows of the training images, to which the encoder is fitted.
            seed: Seed of every random draw in training.
        """


class Service(RemoteObject):
    """The root object of every job."""

    @abstractmethod
    def open_device(self, requested_device: str) -> Device:
        """Return the device for `requested_device`, which is "auto", "cpu" or "gpu"."""


@dataclass(frozen=True)
class RemoteCall:
    """A call to a method of a `RemoteObject`.

    Attributes:
        object_id: Id of the object. The `Service` has id 0.
        method: Name of the method.
        args: Positional arguments.
        kwargs: Keyword arguments.
        result_id: Id to assign to the result, if that is a remote object.
    """

    object_id: int
    method: str
    args: Sequence[Any]
    kwargs: dict[str, Any]
    result_id: int | None = None
