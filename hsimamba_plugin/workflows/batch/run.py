"""The batch workflow, which continues past failed scenes and skips those that are up to date."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...core.sources import MaskSource, RasterSource
from ...geo.grid.georeference import compute_extent_window
from ...geo.grid.mosaics import find_mosaics
from ...geo.image.cube import Cube
from ...geo.io.open import resolve_data_path
from ...geo.labels.study_area import open_mask
from ...modelcard import read_card
from ...options import ClassifyOptions
from ..classify.adaptation import log_scene_fit
from ..output_kinds import build_map_paths
from .execution import PlannedScene, execute_scenes, record_failure
from .fingerprints import compute_batch_fingerprint, compute_scene_fingerprint
from .manifests import assign_map_paths, is_up_to_date, read_scene_fit
from .masks import MaskFinder
from .mosaics import estimate_mosaic_correction
from .summary import Outcome, open_summary_table
from .tasks import SceneTask, TaskRunner

_GEOTIFF_SUFFIXES = (".tif", ".tiff")
# An output with one of these suffixes was meant as a file, and not as a directory.
_FILE_SUFFIXES = (".png", ".jpg", ".jp2", ".img", ".dat", ".bsq", ".hdr", ".vrt", ".gpkg", ".nc")


def classify_batch(
    images: Sequence[str],
    model: str,
    output: str,
    *,
    confidence: bool = False,
    probabilities: bool = False,
    score: bool = False,
    mask: MaskSource = MaskSource(),
    mask_paths: Sequence[str] = (),
    options: ClassifyOptions = ClassifyOptions(),
    resume: bool = True,
    runner: TaskRunner,
    feedback: Feedback = SILENT,
) -> list[Outcome]:
    """Classify several images, and update the output directory's summary table.

    Args:
        images: The images' paths. Paths of the same file are classified once.
        model: The path of the .hsimamba file.
        output: The output directory, or a .tif file for a single image.
        confidence: Whether to write confidence rasters.
        probabilities: Whether to write probability rasters.
        score: Whether to write score rasters.
        mask: The mask settings and the study area.
        mask_paths: Mask files or directories. Each image's match replaces the raster of `mask`.
        options: The classification options.
        resume: Whether to skip images whose maps are up to date.
        runner: Runs the tasks.
        feedback: Receives the log and the progress.

    Returns:
        An outcome for each distinct image, in order.

    Raises:
        UserError: If `model` or `output` is invalid. An error in one image goes to its outcome.
    """
    read_card(model)  # an invalid model fails the batch, instead of each scene
    batch_fingerprint = compute_batch_fingerprint(model, options, mask)
    mask_finder = MaskFinder(mask_paths, images)
    images_by_source = _deduplicate_images(images)
    outcomes = [Outcome(image) for image in images_by_source.values()]
    map_paths = _choose_map_paths(list(images_by_source), output)
    summary_table = None if map_paths == [output] else open_summary_table(output)

    scenes = []
    auxiliary_inputs = {model}
    for source, map_path, outcome in zip(images_by_source, map_paths, outcomes, strict=True):
        feedback.check_cancelled()
        maps = build_map_paths(map_path, confidence, probabilities, score)
        with record_failure(outcome, feedback):
            scene_mask = mask
            if mask_paths:
                mask_raster = RasterSource(mask_finder.find_mask(outcome.image))
                scene_mask = replace(mask, raster=mask_raster)
                auxiliary_inputs.add(mask_raster.path)
            task = SceneTask(RasterSource(outcome.image), model, maps, scene_mask, options)
            scene = _plan_scene(task, outcome, source, batch_fingerprint)
            scenes.append(scene)
            if resume and is_up_to_date(maps, scene.fingerprint):
                outcome.fit = read_scene_fit(maps)
                outcome.maps = maps
                outcome.status = "skipped"
    _log_skipped_scenes(outcomes, feedback)
    if options.adapt:
        _assign_mosaic_corrections(scenes, runner, feedback)

    scene_files = [path for scene in scenes for path in scene.input_files]
    execute_scenes(
        [scene for scene in scenes if scene.outcome.status != "skipped"],
        {os.path.realpath(path) for path in (model, *images_by_source, *scene_files)},
        runner,
        feedback,
        prefix_messages=len(outcomes) > 1,
    )
    if summary_table and any(outcome.maps for outcome in outcomes):
        summary_table.update_rows(outcomes, map_paths, sorted(auxiliary_inputs))
    return outcomes


def _deduplicate_images(images: Sequence[str]) -> dict[str, str]:
    """Return the first given path of each distinct image, by its canonical path."""
    images_by_source: dict[str, str] = {}
    for image in images:
        try:
            path = resolve_data_path(image)
        except UserError:  # reported when the image is opened
            path = image
        source = os.path.abspath(path) if os.path.exists(path) else path
        images_by_source.setdefault(source, image)
    return images_by_source


def _choose_map_paths(sources: list[str], output: str) -> list[str]:
    """Return the class map's path for each source, given a file or a directory as `output`."""
    if output.lower().endswith(_GEOTIFF_SUFFIXES):
        if len(sources) > 1:
            raise UserError(
                f"One file cannot hold the maps of {len(sources)} images. Specify a directory.",
                options={"output": output},
            )
        return [output]
    if os.path.isfile(output) or output.lower().endswith(_FILE_SUFFIXES):
        raise UserError(
            "Maps are written as GeoTIFF. Specify a directory, or a .tif file for one map.",
            options={"output": output},
        )
    try:
        return assign_map_paths(sources, output)
    except OSError as error:
        raise UserError(
            f"Cannot list the output directory ({error.strerror}). Choose another.",
            options={"output": output},
        ) from error


def _plan_scene(
    task: SceneTask, outcome: Outcome, source: str, batch_fingerprint: list[str]
) -> PlannedScene:
    with Cube(task.image) as cube:
        mask = open_mask(task.mask, cube.grid)
        input_files = cube.files + (mask.files if mask else [])
        fingerprint = compute_scene_fingerprint(batch_fingerprint, source, input_files, cube.bands)
        pixel_count = compute_extent_window(cube.grid, task.options.extent).area
    return PlannedScene(task, outcome, source, fingerprint, input_files, cube.grid, pixel_count)


def _log_skipped_scenes(outcomes: list[Outcome], feedback: Feedback) -> None:
    """Log the number of skipped scenes, and repeat the warning for those the model does not fit."""
    skipped = [outcome for outcome in outcomes if outcome.status == "skipped"]
    if skipped:
        feedback.info(
            f"Already classified with this model and these options: {len(skipped)} skipped."
        )
    for outcome in skipped:
        if outcome.fit and not outcome.fit.fits:
            log_scene_fit(outcome.fit, Path(outcome.image).name, feedback)


def _assign_mosaic_corrections(
    scenes: list[PlannedScene], runner: TaskRunner, feedback: Feedback
) -> None:
    """Give the tasks of each mosaic's tiles a common correction.

    Skipped tiles contribute too, so that a resumed batch yields the same maps as a complete run.
    """
    sorted_scenes = sorted(scenes, key=lambda scene: scene.source)
    for tile_indices in find_mosaics([scene.grid for scene in sorted_scenes]):
        tiles = [sorted_scenes[index] for index in tile_indices]
        if all(tile.outcome.status == "skipped" for tile in tiles):
            continue
        correction = estimate_mosaic_correction([tile.task for tile in tiles], runner, feedback)
        for tile in tiles:
            tile.task = replace(tile.task, mosaic_correction=correction)
