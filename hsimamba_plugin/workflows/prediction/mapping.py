"""Classification of a scene into a class map and its companion rasters."""

import logging
from dataclasses import astuple, dataclass, replace

import numpy as np

from ...core.atomic_outputs import AtomicOutputs
from ...core.errors import UserError
from ...core.feedback import Feedback
from ...core.window import Window
from ...geo.grid.footprint import load_overlapping_footprints
from ...geo.grid.georeference import compute_extent_window, crop_grid
from ...geo.grid.grid import Grid
from ...geo.maps.histogram import ClassHistogram
from ...geo.maps.metadata import OTHER_CLASS_KEY
from ...geo.maps.writer import MapWriter, check_geotiff_path
from ...modelcard import ModelCard
from ...modelcard.card import CODE_TO_LABEL_KEY, TRAINING_FOOTPRINTS_KEY
from ...options import MapOptions, MapPaths
from ...protocol import NODATA_INDEX, OutputSelection, Prediction
from ..output_kinds import CLASS_MAP_OUTPUT, CONFIDENCE_OUTPUT, PROBABILITIES_OUTPUT, SCORE_OUTPUT
from .predictor import Predictor, compute_inference_strip_width
from .scene import Scene

log = logging.getLogger(__name__)

# In the order of the fields of MapPaths.
_MAP_OUTPUT_KINDS = (CLASS_MAP_OUTPUT, CONFIDENCE_OUTPUT, PROBABILITIES_OUTPUT, SCORE_OUTPUT)
_BASE_WINDOW_WIDTH = 512  # pixels
_MIN_WINDOW_HEIGHT = 64  # pixels
_MIN_PIXELS_FOR_SAMPLED_NOVELTY = 250_000
_NOVEL_FRACTION_FOR_WARNING = 0.25


@dataclass
class _PixelCounts:
    """Running totals over a map: valid pixels, those tested for novelty, and the novel ones."""

    valid: int = 0
    tested: int = 0
    novel: int = 0

    def add_window(self, window: Window, prediction: Prediction, novelty_row_step: int) -> None:
        valid_mask = prediction.class_indices != NODATA_INDEX
        first_tested_row = -window.row % novelty_row_step
        self.valid += int(np.count_nonzero(valid_mask))
        self.tested += int(np.count_nonzero(valid_mask[first_tested_row::novelty_row_step]))
        self.novel += int(np.count_nonzero(prediction.is_novel))


def stage_maps(maps: MapPaths, outputs: AtomicOutputs) -> MapPaths:
    """Register `maps` with `outputs`, and return the temporary paths to write them to.

    Raises:
        UserError: If a path is not that of a GeoTIFF, or names a file that must not be replaced.
    """
    paths = astuple(maps)
    for path in filter(None, paths):
        check_geotiff_path(path)
    staged_paths = [
        path and outputs.stage_output(path, kind)
        for path, kind in zip(paths, _MAP_OUTPUT_KINDS, strict=True)
    ]
    return MapPaths(*staged_paths)


def write_map(
    model: Predictor,
    scene: Scene,
    maps: MapPaths,
    options: MapOptions,
    feedback: Feedback,
    *,
    count_classes: bool = False,
    allow_empty: bool = False,
) -> ClassHistogram | None:
    """Classify a scene, write its maps, and log the fraction of novel pixels.

    Args:
        model: The model to apply.
        scene: The scene to classify.
        maps: The paths to write to.
        options: The extent and the minimum confidence.
        feedback: Receives the log and the progress.
        count_classes: Whether to compute the histogram of the class indices.
        allow_empty: Whether a map without valid pixels is acceptable.

    Returns:
        The histogram if `count_classes` is set, or else None.

    Raises:
        UserError: If the map has no valid pixels and `allow_empty` is not set.
    """
    card = model.card
    classes = card.legend
    map_window = compute_map_window(scene, options)
    has_min_confidence = options.min_confidence > 0
    # Novelty detection is a tenth of the work. If it is only logged, a large map samples its rows.
    needs_confidence = (
        bool(maps.confidence)
        or has_min_confidence
        or map_window.area < _MIN_PIXELS_FOR_SAMPLED_NOVELTY
    )
    selection = OutputSelection(needs_confidence, bool(maps.probabilities), bool(maps.score))
    strip_width = scene.streaming.strip_width or compute_inference_strip_width(
        card, selection.probabilities
    )
    windows, strip_width = _plan_windows(scene, map_window, strip_width)
    log.debug("Mapping %s of %s in %d windows", map_window, scene.cube.name, len(windows))

    grid = crop_grid(scene.cube.grid, map_window)
    histogram = ClassHistogram(grid) if count_classes else None
    counts = _PixelCounts()
    writer = MapWriter(
        grid,
        classes,
        *astuple(maps),
        unclassified=has_min_confidence,
        histogram=histogram,
        training_metadata=_build_training_metadata(card, grid, scene.cube.name),
    )

    def write_window(window: Window, prediction: Prediction) -> None:
        counts.add_window(window, prediction, selection.novelty_row_step)
        writer.write(
            replace(window, row=window.row - map_window.row, col=window.col - map_window.col),
            prediction.apply_min_confidence(options.min_confidence, len(classes)),
            prediction.confidence,
            prediction.probabilities,
            prediction.score,
        )

    with writer:
        model.predict(
            scene,
            windows,
            write_window,
            feedback,
            output_selection=selection,
            strip_width=strip_width,
        )
    if counts.valid:
        _log_novelty(counts, card, feedback)
    elif not allow_empty:
        next_step = "Check the image's nodata value, and the extent."
        if scene.mask:
            next_step = f"The mask is {scene.mask.name}. {scene.mask.empty_mask_hint}"
        raise UserError(
            f"The map would be empty: every pixel to classify in {scene.cube.name} is nodata or "
            f"masked. {next_step}"
        )
    return histogram


def compute_map_window(scene: Scene, options: MapOptions) -> Window:
    """Return the window of `scene` to classify: the extent in `options`, within the study area.

    Raises:
        UserError: If the scene, the extent and the mask do not overlap.
    """
    map_window = compute_extent_window(scene.cube.grid, options.extent)
    if not scene.mask:
        return map_window
    scene.mask.check_overlap()
    map_window = map_window.intersect(scene.mask.output_window)
    if not map_window.area:
        extent = options.extent
        bounds = [extent.xmin, extent.ymin, extent.xmax, extent.ymax] if extent else None
        raise UserError(
            "The extent lies outside the study area. Choose another extent, or omit it.",
            options={"extent": bounds},
        )
    return map_window


def _build_training_metadata(card: ModelCard, grid: Grid, image_name: str) -> dict[str, object]:
    """Return what a later assessment of the map needs to know about the model's training."""
    # The map may be shared without the model, so it discloses only the footprints that overlap it.
    footprints = load_overlapping_footprints(card.training_footprints, grid, image_name)
    metadata: dict[str, object] = {
        CODE_TO_LABEL_KEY: card.code_to_label,
        TRAINING_FOOTPRINTS_KEY: [footprint.to_dict() for footprint in footprints],
    }
    if card.other:
        metadata[OTHER_CLASS_KEY] = card.other.info.code
    return metadata


def _log_novelty(counts: _PixelCounts, card: ModelCard, feedback: Feedback) -> None:
    if card.other:
        feedback.info(
            f"{counts.novel / counts.valid:.1%} of the {counts.valid:,} pixels score below "
            f"{card.other.threshold:g}, and are mapped as {card.other.info.name}."
        )
        return
    is_excessive = counts.novel > _NOVEL_FRACTION_FOR_WARNING * counts.tested
    log_message = feedback.warn if is_excessive else feedback.info
    log_message(
        f"{counts.novel / max(counts.tested, 1):.1%} of the {counts.valid:,} pixels have spectra "
        "unlike any in training (such as cloud, or an unlabelled class), and have low confidence."
    )


def _plan_windows(scene: Scene, map_window: Window, strip_width: int) -> tuple[list[Window], int]:
    """Divide the map into windows of whole blocks, and return them with the final strip width."""
    cube = scene.cube
    base_height = scene.streaming.window_height
    # Each window has a fixed cost, so a narrow map gets taller ones and a short map wider ones.
    window_height = base_height * max(_BASE_WINDOW_WIDTH // map_window.width, 1)
    strip_width *= max(base_height // (map_window.height + base_height // 8), 1)
    # A compressed block is decoded once per strip that crosses it, so trade height for width.
    decoded_width = min(cube.block_shape[1], map_window.width)
    while cube.is_compressed and decoded_width > strip_width and window_height > _MIN_WINDOW_HEIGHT:
        window_height //= 2
        strip_width *= 2
    # Classifying compressed tiles as they arrive holds less in memory and never stalls decoding.
    window_width = strip_width
    chunk_width = cube.choose_read_shape(scene.streaming.chunk_bytes)[1]
    if cube.is_compressed and chunk_width < cube.grid.width:
        rounded_chunk_width = max(chunk_width // _BASE_WINDOW_WIDTH, 1) * _BASE_WINDOW_WIDTH
        window_width = min(rounded_chunk_width, strip_width)
    # Offset by half its height, a window and its halo span two rows of the file's tiles, not three.
    row_offset = window_height // 2 if map_window.height > 2 * window_height else 0
    offset_map = Window(row_offset, 0, map_window.height, map_window.width)
    windows = [
        replace(
            window, row=window.row - row_offset + map_window.row, col=window.col + map_window.col
        )
        for window in offset_map.split(window_height, window_width)
    ]
    if scene.mask:
        windows = [window for window in windows if window.intersect(scene.mask.window).area]
    return windows, strip_width
