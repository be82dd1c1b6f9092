"""Validation and preparation of the inputs of training. None of it needs the engine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...core.errors import UserError
from ...core.feedback import Feedback, Message
from ...core.limits import MAX_MODEL_BYTES
from ...core.sources import Labels, LibraryFile, MaskSource
from ...core.window import Window, get_bounding_window
from ...geo.image.band_statistics import BandStatistics, compute_band_statistics
from ...geo.image.cube import Cube
from ...geo.image.mask import Mask
from ...geo.labels.locate import locate_labels
from ...geo.labels.pixels import LabelledPixels
from ...geo.labels.recoding import concatenate_labels, find_shared_classes
from ...geo.labels.sampler import SamplingConfig
from ...geo.labels.study_area import open_mask
from ...legend.classes import Legend
from ...modelcard import ModelBands, ModelCard, read_card
from ...modelcard.specs import ARCHITECTURES, NetworkSpec
from ...options import TrainOptions
from ...protocol import ModelState
from ..prediction.scene import Scene
from ..prediction.streaming import group_pixels_by_window
from .library import TrainingLibrary, prepare_library, resample_library
from .overlap import ImageAlignment, is_in_base_footprint

log = logging.getLogger(__name__)

_MAX_TRAINING_PIXELS = 60_000
_MAX_TRAINING_PIXELS_PER_CLASS = 4000
_VALIDATION_SAMPLING = SamplingConfig(max_per_class=50_000, cluster_size=1)
_LABEL_WINDOW_SIZE = 32  # pixels


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseModel:
    """The model that fine-tuning starts from.

    Attributes:
        source: Path of its file, or its state in memory.
        card: Its model card.
        keep_classes: Whether the new model keeps its classes and distils its predictions.
    """

    source: str | ModelState
    card: ModelCard
    keep_classes: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingInputs:
    """The validated inputs of training.

    Attributes:
        options: The user's options.
        network_spec: The network to train.
        base: The model to fine-tune, if any.
        scenes: The training images.
        alignment: How those images overlap.
        band_statistics: The model's bands, with sampled windows of the images.
        labels: The labelled pixels. Some may still prove to lie on nodata.
        library: Labelled spectra to train on as well.
        validation_labels: Validation pixels outside the training footprints of both models.
        legend: Class codes, names and colours to apply.
        messages: What was skipped or repaired.
    """

    options: TrainOptions
    network_spec: NetworkSpec
    base: BaseModel | None
    scenes: list[Scene]
    alignment: ImageAlignment
    band_statistics: BandStatistics
    labels: LabelledPixels
    library: TrainingLibrary | None
    validation_labels: LabelledPixels | None
    legend: Legend | None
    messages: list[Message]

    @property
    def bands(self) -> ModelBands:
        """The model's input bands."""
        return self.band_statistics.bands

    @property
    def base_card(self) -> ModelCard | None:
        """The card of the base model, if there is one."""
        return self.base.card if self.base else None

    @property
    def pixel_count(self) -> int:
        """The total number of pixels in the training images."""
        return sum(scene.cube.grid.window.area for scene in self.scenes)


def read_inputs(
    cubes: Sequence[Cube],
    training: Sequence[Labels],
    options: TrainOptions,
    feedback: Feedback,
    *,
    validation: Labels | None = None,
    mask: MaskSource | None = None,
    library: LibraryFile | None = None,
    legend: Legend | None = None,
    warm_start: ModelState | None = None,
    band_statistics: BandStatistics | None = None,
) -> TrainingInputs:
    """Locate the labels in the images, and select the network and its bands.

    Args:
        cubes: The training images.
        training: One label source for all images, one per image, or none with a `library`.
        options: The user's options.
        feedback: Receives progress.
        validation: Labels on which to measure accuracy.
        mask: The area to use.
        library: A spectral library to train on.
        legend: Class codes, names and colours to apply.
        warm_start: A model that provides the initial weights but no classes. It takes precedence
            over `options.base_model`.
        band_statistics: The statistics from an earlier call with the same images and options.

    Raises:
        UserError: If an input is unusable, or options conflict.
    """
    base = _open_base_model(options, warm_start)
    base_card = base.card if base else None
    base_bands = base_card.bands if base_card else None
    network_spec = _select_network(options, base_card)
    if library and network_spec.TRAINS_ON_PATCHES:
        raise UserError(
            "The published network trains on image patches, which a spectral library does not "
            "have. Use the default network.",
            options=_get_network_option(options),
        )
    masks = [open_mask(mask, cube.grid) for cube in cubes]
    messages = [
        image_mask.describe_coverage(cube.name)
        for image_mask, cube in zip(masks, cubes, strict=True)
        if image_mask
    ]
    resampled = resample_library(library, cubes[0], base_bands) if library else None

    validation_labels = None
    if validation:
        grids = [cube.grid for cube in cubes]
        stage = feedback.create_stage(0, 0.15)
        validation_labels = locate_labels(validation, grids, _VALIDATION_SAMPLING, feedback=stage)
    stage = feedback.create_stage(0.15, 0.5)
    labels = _locate_training_labels(training, cubes, masks, options.seed, stage)
    alignment = ImageAlignment.from_cubes(cubes, share_labels=len(training) <= 1)
    if validation_labels:
        validation_labels = _drop_training_pixels(validation_labels, labels, alignment, base_card)

    if band_statistics is None:
        band_filter = (
            partial(resampled.select_covered_bands, messages=messages) if resampled else None
        )
        band_statistics = compute_band_statistics(
            cubes,
            exclude=options.exclude_bands,
            band_filter=band_filter,
            model=base_bands,
            priority_windows=[_get_label_windows(labels, index) for index in range(len(cubes))],
            masks=masks,
            seed=options.seed,
            feedback=feedback.create_stage(0.5, 1),
        )
    messages = band_statistics.messages + messages
    training_library = None
    if resampled:
        training_library = prepare_library(resampled, band_statistics, options.base_model)
        messages.append(training_library.message)
    band_count = len(band_statistics.bands.used)
    _check_model_size(network_spec, band_count)
    if base and base.keep_classes and not _extends_legend(base.card, labels, training_library):
        base = replace(base, keep_classes=False)
    log.debug("%d labelled pixels and %d bands for %s", len(labels), band_count, network_spec)
    return TrainingInputs(
        options=options,
        network_spec=network_spec,
        base=base,
        scenes=list(map(Scene, cubes, band_statistics.matches, masks)),
        alignment=alignment,
        band_statistics=band_statistics,
        labels=labels,
        library=training_library,
        validation_labels=validation_labels,
        legend=legend,
        messages=messages,
    )


def _open_base_model(options: TrainOptions, warm_start: ModelState | None) -> BaseModel | None:
    if warm_start:
        return BaseModel(source=warm_start, card=warm_start.card, keep_classes=False)
    if options.base_model:
        card = read_card(options.base_model)
        return BaseModel(source=options.base_model, card=card, keep_classes=True)
    return None


def _extends_legend(
    base_card: ModelCard, labels: LabelledPixels, library: TrainingLibrary | None
) -> bool:
    """Return whether the labels add to the base model's classes, rather than replace them."""
    if library:
        labels = concatenate_labels([labels, library.labels])
    return len(labels.classes) == 1 or max(find_shared_classes(base_card.classes, labels)) >= 0


def _get_network_option(options: TrainOptions) -> dict[str, str]:
    """Return the option that determines the architecture, for an error message."""
    if options.base_model:
        return {"base_model": options.base_model}
    return {"architecture": options.architecture}


def _select_network(options: TrainOptions, base_card: ModelCard | None) -> NetworkSpec:
    if base_card:
        _check_base_model_conflicts(options, base_card)
        return base_card.network.get_fine_tuning_spec()
    default_spec = ARCHITECTURES[options.architecture]
    max_patch_size = default_spec.PATCH_SIZES[-1]
    default_patch_size = max_patch_size if options.detail == "coarse" else default_spec.patch_size
    patch_size = options.patch_size or default_patch_size
    if patch_size not in default_spec.PATCH_SIZES:
        raise UserError(
            f"The patch size must be an odd number from 1 to {max_patch_size}.",
            options={"patch_size": patch_size},
        )
    return replace(default_spec, patch_size=patch_size).apply_ablations(options.ablations)


def _check_base_model_conflicts(options: TrainOptions, base_card: ModelCard) -> None:
    def build_error(cause: str, name: str, value: object) -> UserError:
        return UserError(
            f"{cause} Omit one of the two options.",
            options={name: value, "base_model": options.base_model},
        )

    if options.architecture not in (TrainOptions.architecture, base_card.architecture):
        cause = f"The base model has the {base_card.architecture} network."
        raise build_error(cause, "architecture", options.architecture)
    if options.patch_size not in (None, base_card.patch_size):
        cause = f"The base model has a patch size of {base_card.patch_size}."
        raise build_error(cause, "patch_size", options.patch_size)
    if options.exclude_bands:
        cause = "The base model determines the bands."
        raise build_error(cause, "exclude_bands", options.exclude_bands)
    # TrainOptions rejects a detail level that the base model's architecture does not support.
    replace(options, architecture=base_card.architecture)


def _check_model_size(network_spec: NetworkSpec, band_count: int) -> None:
    byte_count = 4 * network_spec.count_min_weights(band_count)  # float32
    max_byte_count = 0.9 * MAX_MODEL_BYTES
    if byte_count > max_byte_count:
        raise UserError(
            f"With {band_count} bands the network would be too large: {byte_count / 2**20:,.0f} "
            f"MiB, where the limit is {max_byte_count / 2**20:,.0f} MiB. Use a smaller patch size.",
            options={"patch_size": network_spec.patch_size},
        )


def _locate_training_labels(
    training: Sequence[Labels],
    cubes: Sequence[Cube],
    masks: Sequence[Mask | None],
    seed: int,
    feedback: Feedback,
) -> LabelledPixels:
    grids = [cube.grid for cube in cubes]
    source_count = len(training)
    if not source_count:
        return LabelledPixels.create_empty(grids)
    if source_count not in (1, len(cubes)):
        raise UserError(
            f"There are {source_count} sets of labels for {len(cubes)} images. Pass one set for "
            "all images, or one per image in the same order."
        )
    sampling = SamplingConfig(
        max_per_class=_MAX_TRAINING_PIXELS_PER_CLASS,
        max_total=_MAX_TRAINING_PIXELS // source_count,
        seed=seed,
    )
    located_sources = []
    for index, source in enumerate(training):
        images = slice(None) if source_count == 1 else slice(index, index + 1)
        located_sources.append(
            locate_labels(
                source,
                grids[images],
                sampling,
                first_image_index=index,
                masks=masks[images],
                feedback=feedback.create_stage(index / source_count, (index + 1) / source_count),
            )
        )
    return concatenate_labels(located_sources)


def _drop_training_pixels(
    validation_labels: LabelledPixels,
    training_labels: LabelledPixels,
    alignment: ImageAlignment,
    base_card: ModelCard | None,
) -> LabelledPixels:
    is_leaked = alignment.is_in_footprints(training_labels.footprints, validation_labels)
    validation_labels = validation_labels.drop_pixels(is_leaked, "on training pixels")
    is_leaked = is_in_base_footprint(base_card, alignment.cubes, validation_labels)
    return validation_labels.drop_pixels(is_leaked, "on the base model's training pixels")


def _get_label_windows(labels: LabelledPixels, image_index: int) -> list[Window]:
    """Return small windows that together contain the labels of one image."""
    in_image = labels.image_indices == image_index
    rows = labels.rows[in_image]
    cols = labels.cols[in_image]
    groups = group_pixels_by_window(rows, cols, _LABEL_WINDOW_SIZE).values()
    return [get_bounding_window(rows[indices], cols[indices]) for indices in groups]
