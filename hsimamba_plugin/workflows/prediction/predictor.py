"""Prediction for windows or single pixels of a scene, with a model in the engine."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from ...accuracy.distances import PixelCoordinates
from ...core.feedback import Feedback
from ...core.window import Window, get_bounding_window
from ...geo.io.roles import MAP_BLOCK_SHAPE
from ...modelcard import ModelCard
from ...modelcard.specs import NetworkSpec
from ...protocol import (
    NODATA_INDEX,
    AdaptationResult,
    BandMatch,
    Device,
    DeviceInfo,
    Model,
    ModelState,
    OutputSelection,
    Prediction,
)
from ...runtime.job import Job
from .scene import Scene
from .streaming import DEFAULT_STRIP_WIDTH, group_pixels_by_window, stream_windows

PredictionCallback = Callable[[Window, Prediction], None]

_REFERENCE_CHANNEL_COUNT = 32  # the channels per pixel for which DEFAULT_STRIP_WIDTH was chosen
_PIXEL_GROUP_SIZE = 128  # pixels: the side of the windows by which scattered pixels are grouped


class Predictor(Protocol):
    """A model that classifies windows of a scene, on this machine or on a cluster."""

    @property
    def card(self) -> ModelCard:
        """The model's card."""

    def adapt(
        self, band_match: BandMatch, spectra: np.ndarray, correct: bool, feedback: Feedback
    ) -> AdaptationResult:
        """Compare an image's spectra with the training scene's.

        Args:
            band_match: The transform from the image's bands to the model's.
            spectra: A sample of the image's unscaled values, shape (band, pixel).
            correct: Whether to estimate a radiometric correction.
            feedback: Checked for cancellation.
        """

    def predict(
        self,
        scene: Scene,
        windows: Sequence[Window],
        on_prediction: PredictionCallback,
        feedback: Feedback,
        *,
        output_selection: OutputSelection,
        strip_width: int,
    ) -> None:
        """Classify windows of a scene.

        Args:
            scene: The scene to classify.
            windows: The windows to classify.
            on_prediction: Called with each window that has valid pixels, and its prediction.
            feedback: Receives the progress.
            output_selection: The outputs to compute in addition to the classes.
            strip_width: The width of a column strip, in pixels.
        """


@dataclass(frozen=True)
class LoadedModel:
    """A `Predictor` whose model is loaded in an engine job.

    Attributes:
        job: The engine job.
        proxy: The model in the engine.
        card: The model's card.
    """

    job: Job
    proxy: Model
    card: ModelCard

    def adapt(
        self, band_match: BandMatch, spectra: np.ndarray, correct: bool, feedback: Feedback
    ) -> AdaptationResult:
        """Implement `Predictor.adapt`."""
        return self.proxy.estimate_adaptation(band_match, spectra, correct)

    def predict(
        self,
        scene: Scene,
        windows: Sequence[Window],
        on_prediction: PredictionCallback,
        feedback: Feedback,
        *,
        output_selection: OutputSelection = OutputSelection(),
        strip_width: int | None = None,
    ) -> None:
        """Implement `Predictor.predict`. By default `strip_width` is derived from the model."""
        classifier = self.proxy.create_classifier(
            scene.band_match, scene.bands_to_read, self.card.other, output_selection
        )
        if strip_width is None:
            strip_width = compute_inference_strip_width(self.card, output_selection.probabilities)
        halo = self.card.network.halo
        for window in stream_windows(
            self.job, classifier, scene, windows, halo, feedback, strip_width=strip_width
        ):
            self.job.submit(partial(on_prediction, window), classifier.classify_window, window)
        self.job.wait()

    def predict_pixels(
        self, scenes: Sequence[Scene], coordinates: PixelCoordinates, feedback: Feedback
    ) -> Prediction:
        """Predict scattered pixels as a full map would, reading only their neighbourhoods.

        Args:
            scenes: The scenes that `coordinates` refers to.
            coordinates: The image index, row and column of each pixel.
            feedback: Receives the progress.

        Returns:
            The class index, confidence and novelty of each pixel, each of shape (pixel,).
        """
        pixel_count = len(coordinates)
        result = Prediction(
            np.full(pixel_count, NODATA_INDEX), np.zeros(pixel_count), np.zeros(pixel_count, bool)
        )

        def copy_pixels(
            indices_by_window: dict[Window, np.ndarray], window: Window, prediction: Prediction
        ) -> None:
            indices = indices_by_window[window]
            local_rows = coordinates.rows[indices] - window.row
            local_cols = coordinates.cols[indices] - window.col
            result.class_indices[indices] = prediction.class_indices[local_rows, local_cols]
            result.confidence[indices] = prediction.confidence[local_rows, local_cols]
            result.is_novel[indices] = prediction.is_novel[local_rows, local_cols]

        for image_index, scene in enumerate(scenes):
            pixel_indices = np.flatnonzero(coordinates.image_indices == image_index)
            rows = coordinates.rows[pixel_indices]
            cols = coordinates.cols[pixel_indices]
            indices_by_window = {
                get_bounding_window(rows[group], cols[group]): pixel_indices[group]
                for group in group_pixels_by_window(rows, cols, _PIXEL_GROUP_SIZE).values()
            }
            stage = feedback.create_stage(
                image_index / len(scenes), (image_index + 1) / len(scenes)
            )
            on_prediction = partial(copy_pixels, indices_by_window)
            self.predict(scene, list(indices_by_window), on_prediction, stage)
        return result


def open_device(job: Job, requested_device: str, feedback: Feedback) -> Device:
    """Open a compute device, and log it once the engine has selected it.

    Args:
        job: The engine job.
        requested_device: "auto", "cpu" or "gpu".
        feedback: Receives the device's description.
    """

    def log_device(device_info: DeviceInfo) -> None:
        descriptions = {
            "cpu": f"the CPU ({device_info.thread_count} threads)",
            "cuda": f"the GPU (CUDA, {device_info.name})",
            "mps": "the GPU (Apple MPS)",
        }
        feedback.info(f"Computing on {descriptions[device_info.kind]}.")

    device = job.service.open_device(requested_device)
    job.submit(log_device, device.get_info)
    return device


def load_model(
    job: Job, source: str | ModelState, card: ModelCard, device: str, feedback: Feedback
) -> LoadedModel:
    """Load a model in the engine.

    Args:
        job: The engine job.
        source: Path of a .hsimamba file, or a model in memory.
        card: The model's card, with any override of its "Other" threshold.
        device: "auto", "cpu" or "gpu".
        feedback: Receives the device's description.
    """
    device_proxy = open_device(job, device, feedback)
    if isinstance(source, ModelState):
        return LoadedModel(job, device_proxy.restore_model(source), card)
    return LoadedModel(job, device_proxy.load_model(os.path.abspath(source)), card)


def compute_strip_width(network: NetworkSpec, band_count: int, extra_channel_count: int = 0) -> int:
    """Return the strip width in pixels that bounds the engine's memory, in whole map blocks.

    Args:
        network: The network, which determines the number of cached channels per pixel.
        band_count: The number of input bands.
        extra_channel_count: Further values that the engine holds per pixel.
    """
    channel_count = network.count_encoded_channels(band_count) + extra_channel_count
    channel_count = max(channel_count, _REFERENCE_CHANNEL_COUNT)
    strip_width = DEFAULT_STRIP_WIDTH * _REFERENCE_CHANNEL_COUNT // channel_count
    block_width = MAP_BLOCK_SHAPE[1]
    return max(strip_width // block_width, 1) * block_width


def compute_inference_strip_width(card: ModelCard, probabilities: bool) -> int:
    """Return the strip width in pixels for the model of `card`, with or without `probabilities`."""
    extra_channel_count = 2 * len(card.legend) if probabilities else 0
    return compute_strip_width(card.network, len(card.bands.used), extra_channel_count)
