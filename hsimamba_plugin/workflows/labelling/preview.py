"""Fast training and classification of part of an image, for display while labelling."""

from dataclasses import dataclass, replace

from ...core.atomic_outputs import AtomicOutputs
from ...core.feedback import SILENT, Feedback
from ...core.sources import Labels, RasterSource
from ...geo.grid.grid import Extent
from ...geo.image.band_statistics import BandStatistics
from ...geo.image.cube import Cube
from ...geo.labels.locate import list_label_files
from ...modelcard import ModelCard
from ...options import MapOptions, MapPaths, TrainOptions
from ...protocol import ModelState
from ...runtime.job import Engine
from ..prediction.mapping import stage_maps, write_map
from ..prediction.predictor import load_model
from ..prediction.scene import open_scene
from ..train.classes import check_classes
from ..train.dataset import DEFAULT_UNLABELLED_PIXEL_COUNT, load_dataset
from ..train.inputs import read_inputs

_COLD_START_EPOCHS = 30
_WARM_START_EPOCHS = 8
_WARM_START_UNLABELLED_PIXEL_COUNT = 12_000  # with fewer, previews of fields lose accuracy


@dataclass(frozen=True, eq=False, kw_only=True)
class PreviewState:
    """What one preview passes to the next. It outlives the engine's job and process.

    Attributes:
        model: The fitted model.
        band_statistics: The image's bands and sampled windows.
    """

    model: ModelState
    band_statistics: BandStatistics


def train_preview(
    image: RasterSource,
    training: Labels,
    extent: Extent | None,
    maps: MapPaths,
    *,
    previous: PreviewState | None = None,
    options: TrainOptions = TrainOptions(),
    threshold: float = 0.5,
    engine: Engine,
    feedback: Feedback = SILENT,
) -> PreviewState:
    """Train a preview model, and classify an extent with it.

    Args:
        image: The image.
        training: Its labels.
        extent: The extent to classify, or None for the entire image.
        maps: Paths to which to write the maps.
        previous: The result of the last call with this image and these options, for a warm start.
        options: The options of training. Their number of epochs is ignored.
        threshold: Score below which a pixel is "Other", if the model has that class.
        engine: The engine to run on.
        feedback: Receives progress, and can cancel.
    """
    # A model of one class has trained only its detector, so it has no weights to start from.
    if previous and len(previous.model.card.classes) > 1:
        # A warm start does not distil the model, which would preserve labels that were corrected.
        warm_start = previous.model
        options = replace(options, exclude_bands="", epochs=_WARM_START_EPOCHS)
        unlabelled_pixel_count = _WARM_START_UNLABELLED_PIXEL_COUNT
    else:
        warm_start = None
        options = replace(options, epochs=_COLD_START_EPOCHS)
        unlabelled_pixel_count = DEFAULT_UNLABELLED_PIXEL_COUNT
    with Cube(image) as cube, AtomicOutputs([*cube.files, *list_label_files(training)]) as outputs:
        staged_maps = stage_maps(maps, outputs)
        inputs = read_inputs(
            [cube],
            [training],
            options,
            feedback.create_stage(0, 0.1),
            warm_start=warm_start,
            band_statistics=previous.band_statistics if previous else None,
        )
        check_classes(inputs)
        with engine.job(feedback) as job:
            dataset, trainer = load_dataset(
                job,
                inputs,
                feedback.create_stage(0.1, 0.2),
                is_preview=True,
                unlabelled_pixel_count=unlabelled_pixel_count,
            )
            model = trainer.fit(dataset.label_set, feedback.create_stage(0.2, 0.7, "Training"))
            model = replace(model, card=_apply_threshold(model.card, threshold))
            stage = feedback.create_stage(0.7, 1, "Classifying")
            scene = inputs.scenes[0]
            write_map(model, scene, staged_maps, MapOptions(extent), stage, allow_empty=True)
            model_state = model.proxy.export_state()
        feedback.check_cancelled()
    return PreviewState(model=model_state, band_statistics=inputs.band_statistics)


def classify_preview(
    image: RasterSource,
    extent: Extent,
    model_state: ModelState,
    maps: MapPaths,
    *,
    threshold: float = 0.5,
    engine: Engine,
    feedback: Feedback = SILENT,
) -> None:
    """Classify an extent with an existing preview model.

    Args:
        image: The image that the model was trained on.
        extent: The extent to classify.
        model_state: The model.
        maps: Paths to which to write the maps.
        threshold: Score below which a pixel is "Other", if the model has that class.
        engine: The engine to run on.
        feedback: Receives progress, and can cancel.
    """
    card = _apply_threshold(model_state.card, threshold)
    with open_scene(image, card, None, SILENT, extent=extent) as scene, AtomicOutputs() as outputs:
        staged_maps = stage_maps(maps, outputs)
        with engine.job(feedback) as job:
            model = load_model(job, model_state, card, "auto", feedback)
            stage = feedback.create_stage(0, 1, "Classifying")
            write_map(model, scene, staged_maps, MapOptions(extent), stage, allow_empty=True)


def _apply_threshold(card: ModelCard, threshold: float) -> ModelCard:
    return card.replace_other_threshold(threshold) if card.other else card
