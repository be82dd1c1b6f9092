"""The training dataset in the engine, and the model that is fitted to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...accuracy.distances import PixelCoordinates
from ...accuracy.folds import group_nearby_pixels
from ...accuracy.report.content import ClassSpectra
from ...core.feedback import Feedback, Message
from ...geo.image.sampling_windows import SAMPLE_WINDOW_SIZE
from ...geo.labels.pixels import LabelledPixels
from ...modelcard import ModelCard
from ...modelcard.card import CODE_TO_LABEL_KEY, TRAINING_FOOTPRINTS_KEY
from ...protocol import (
    DatasetCollector,
    FitOptions,
    FittedModel,
    ImageSample,
    LabelSet,
    Trainer,
    TrainingSummary,
)
from ...runtime.job import Job
from ..prediction.predictor import LoadedModel, load_model, open_device
from .classes import ResolvedClasses, resolve_classes
from .collection import TrainingPixelReader
from .inputs import TrainingInputs
from .overlap import get_label_coordinates, serialize_footprints

DEFAULT_UNLABELLED_PIXEL_COUNT = 24_000
_MAP_SAMPLE_SIZE = 4000  # pixels


@dataclass(frozen=True)
class TrainedModel(LoadedModel):
    """A model that was fitted in the current job.

    Attributes:
        proxy: The model in the engine.
        summary: Its learning curve and selected smoothing.
    """

    proxy: FittedModel
    summary: TrainingSummary

    def save(self, path: str, history: dict[str, Any]) -> None:
        """Write the model to `path` atomically, with `history` added to its card."""
        contents = self.proxy.serialize(history | self.card.history)
        partial_path = Path(f"{path}.part")
        partial_path.write_bytes(contents.data)  # ndarray.tofile can miss a full disk
        partial_path.replace(path)


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteTrainer:
    """The engine's trainer, with the arguments that all of its fits share.

    Attributes:
        job: The engine job.
        proxy: The trainer in the engine.
        card: The card of the model to train.
        options: The options of each fit.
    """

    job: Job
    proxy: Trainer
    card: ModelCard
    options: FitOptions

    def fit(self, label_set: LabelSet, feedback: Feedback) -> TrainedModel:
        """Fit a model to `label_set`, and report progress to `feedback`."""
        with self.job.report_progress(feedback):
            model = self.proxy.fit(label_set, self.options)
        return TrainedModel(self.job, model, self.card, model.get_summary())


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassStatistics:
    """A summary of each class's training data.

    Attributes:
        sample_counts: Number of pixels and library spectra of each class.
        spectra: Mean spectrum and standard deviation of each class.
    """

    sample_counts: np.ndarray
    spectra: ClassSpectra


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingDataset:
    """The labelled pixels that the engine holds.

    Attributes:
        inputs: The inputs of training.
        labels: The labelled pixels that have data, recoded to the model's classes.
        label_set: The same pixels as the engine refers to them.
        has_halo: For each of them, whether the engine can predict it when it is held out.
        map_sample: Random pixels that represent the entire map.
        statistics: A summary of each class.
        messages: What was skipped or repaired.
    """

    inputs: TrainingInputs
    labels: LabelledPixels
    label_set: LabelSet
    has_halo: np.ndarray
    map_sample: PixelCoordinates
    statistics: ClassStatistics
    messages: list[Message]


def load_dataset(
    job: Job,
    inputs: TrainingInputs,
    feedback: Feedback,
    *,
    is_preview: bool = False,
    unlabelled_pixel_count: int = DEFAULT_UNLABELLED_PIXEL_COUNT,
    config_overrides: Mapping[str, object] | None = None,
) -> tuple[TrainingDataset, RemoteTrainer]:
    """Read the training pixels into the engine.

    Args:
        job: The engine job.
        inputs: The inputs of training.
        feedback: Receives progress.
        is_preview: Whether the model is only for a preview of the training image.
        unlabelled_pixel_count: Approximate number of unlabelled pixels to train on.
        config_overrides: Values for the engine's `TrainingConfig`, by dotted key.

    Returns:
        The dataset, and the trainer that fits models to it.

    Raises:
        UserError: If too few labels have data, or their classes match no legend or validation.
    """
    collector = _open_collector(job, inputs, feedback)
    reader = TrainingPixelReader(inputs, unlabelled_pixel_count)
    pixel_indices = reader.read(job, collector, feedback)
    has_data = pixel_indices >= 0
    resolved = resolve_classes(inputs, has_data)
    card = _build_card(inputs, resolved, is_preview)
    trainer = RemoteTrainer(
        job=job,
        proxy=collector.build_trainer(
            card, resolved.base_class_indices, resolved.library, dict(config_overrides or {})
        ),
        card=card,
        options=FitOptions(inputs.options.epochs, inputs.options.detail, is_preview),
    )

    alignment = inputs.alignment
    labels = replace(resolved.labels, region_ids=alignment.merge_regions(resolved.labels))
    coordinates = get_label_coordinates(labels)
    map_sample = _sample_map_pixels(inputs, coordinates)
    group_ids = labels.region_ids
    if len(labels):
        group_ids = group_nearby_pixels(
            alignment.align(coordinates), labels.region_ids, alignment.align(map_sample)
        )
    spectra = reader.compute_class_spectra(
        labels.class_indices, len(labels.classes), resolved.library
    )
    dataset = TrainingDataset(
        inputs=inputs,
        labels=labels,
        label_set=LabelSet(pixel_indices[has_data], labels.class_indices, group_ids),
        has_halo=reader.has_halo[has_data],
        map_sample=map_sample,
        statistics=ClassStatistics(sample_counts=resolved.sample_counts, spectra=spectra),
        messages=inputs.messages + resolved.messages,
    )
    return dataset, trainer


def _open_collector(job: Job, inputs: TrainingInputs, feedback: Feedback) -> DatasetCollector:
    options = inputs.options
    band_matches = [scene.band_match for scene in inputs.scenes]
    samples = inputs.band_statistics.samples
    base = inputs.base
    if base is None:
        device = open_device(job, options.device, feedback)
        return device.start_training(
            inputs.network_spec, inputs.bands, band_matches, samples, options.seed
        )
    if not base.keep_classes and inputs.network_spec == base.card.network:
        samples = []  # the base model's encoder is reused, and it needs no correction
    model = load_model(job, base.source, base.card, options.device, feedback)
    return model.proxy.start_fine_tuning(band_matches, samples, options.seed, base.keep_classes)


def _build_card(inputs: TrainingInputs, resolved: ResolvedClasses, is_preview: bool) -> ModelCard:
    labels = resolved.labels
    footprints = []
    if not is_preview:
        footprints = serialize_footprints(labels, inputs.alignment.cubes, inputs.base_card)
    history = {
        CODE_TO_LABEL_KEY: {str(code): label for code, label in labels.code_to_label.items()},
        TRAINING_FOOTPRINTS_KEY: footprints,
    }
    return ModelCard(
        inputs.network_spec, labels.classes, inputs.bands, history, resolved.other_class
    )


def _sample_map_pixels(inputs: TrainingInputs, labelled: PixelCoordinates) -> PixelCoordinates:
    """Return a seeded random sample of the valid pixels of all images."""
    samples = inputs.band_statistics.samples
    # In a large scene the sampled windows favour the labels, so they do not represent the map.
    if 2 * sum(sample.window.area for sample in samples) < inputs.pixel_count:
        unlabelled_samples = _select_unlabelled_samples(samples, labelled)
        if 2 * len(unlabelled_samples) > len(samples):
            samples = unlabelled_samples
    if not samples:
        pixels = np.column_stack([labelled.image_indices, labelled.rows, labelled.cols])
    else:
        pixels = np.concatenate(
            [
                np.argwhere(sample.valid_mask[None])
                + (sample.image_index, sample.window.row, sample.window.col)
                for sample in samples
            ]
        )
    return PixelCoordinates(*np.random.default_rng(0).permutation(pixels)[:_MAP_SAMPLE_SIZE].T)


def _select_unlabelled_samples(
    samples: list[ImageSample], labelled: PixelCoordinates
) -> list[ImageSample]:
    """Return the samples whose cell of the sampling grid contains no labelled pixel."""
    size = SAMPLE_WINDOW_SIZE
    cells = set(
        zip(labelled.image_indices, labelled.rows // size, labelled.cols // size, strict=True)
    )
    return [
        sample
        for sample in samples
        if (sample.image_index, sample.window.row // size, sample.window.col // size) not in cells
    ]
