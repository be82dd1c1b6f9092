"""The classification workflow for one image."""

from ...core.atomic_outputs import AtomicOutputs
from ...core.feedback import SILENT, Feedback
from ...core.sources import MaskSource, RasterSource
from ...modelcard import read_card
from ...options import ClassifyOptions, MapPaths, SceneFit
from ...protocol import RadiometricCorrection
from ...runtime.job import Engine
from ..prediction.mapping import compute_map_window, stage_maps, write_map
from ..prediction.predictor import Predictor, load_model
from ..prediction.scene import Scene, open_scene
from .adaptation import adapt_scene, log_scene_fit

OPENING_PROGRESS = 0.02  # the fraction of the job that is complete once the scene is open
_ADAPTATION_PROGRESS = 0.03


def classify(
    image: RasterSource,
    model: str,
    maps: MapPaths,
    *,
    mask: MaskSource | None = None,
    options: ClassifyOptions = ClassifyOptions(),
    mosaic_correction: RadiometricCorrection | None = None,
    engine: Engine,
    feedback: Feedback = SILENT,
) -> SceneFit | None:
    """Classify an image, and write its maps atomically.

    Args:
        image: The image to classify.
        model: The path of the .hsimamba file.
        maps: The paths to write to.
        mask: The mask and the study area, if any.
        options: The classification options.
        mosaic_correction: The correction of the mosaic that the image is a tile of, if any.
        engine: The engine to compute in.
        feedback: Receives the log and the progress.

    Returns:
        How the model fits the image, or None if the sample of the image has no valid pixels.

    Raises:
        UserError: If an input or an output path is invalid.
    """
    card = read_card(model).replace_other_threshold(options.other_threshold)
    opening_stage = feedback.create_stage(0, OPENING_PROGRESS)
    with open_scene(image, card, mask, opening_stage, mosaic_correction, options.extent) as scene:
        compute_map_window(scene, options)  # rejects an invalid extent before any output is staged
        with AtomicOutputs([model, *scene.input_files]) as outputs:
            staged_maps = stage_maps(maps, outputs)
            with engine.job(feedback) as job:
                predictor = load_model(job, model, card, options.device, feedback)
                mapping_stage = feedback.create_stage(OPENING_PROGRESS, 1)
                fit = adapt_and_map(predictor, scene, staged_maps, options, mapping_stage)
            feedback.check_cancelled()
    feedback.info(
        "This map's accuracy has not been measured. To do that, assess it against reference labels."
    )
    return fit


def adapt_and_map(
    model: Predictor, scene: Scene, maps: MapPaths, options: ClassifyOptions, feedback: Feedback
) -> SceneFit | None:
    """Correct an open scene, write its maps, and return how the model fits it.

    Args:
        model: The model to apply.
        scene: The scene to classify.
        maps: The paths to write to.
        options: The classification options.
        feedback: Receives the log and the progress.
    """
    adaptation_stage = feedback.create_stage(0, _ADAPTATION_PROGRESS)
    scene, fit = adapt_scene(model, scene, options.adapt, adaptation_stage)
    mapping_stage = feedback.create_stage(_ADAPTATION_PROGRESS, 1, "Classifying")
    write_map(model, scene, maps, options, mapping_stage)
    if fit:  # logged last, where users are most likely to read it
        log_scene_fit(fit, scene.cube.name, feedback)
    return fit
