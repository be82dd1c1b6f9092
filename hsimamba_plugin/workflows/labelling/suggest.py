"""Suggestion of the points to label next, by active learning."""

import numpy as np

from ...accuracy.active_learning import Candidates, build_candidates, select_candidates
from ...accuracy.distances import PixelCoordinates, find_nearest_pixels
from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...core.sources import Labels, MaskSource, RasterSource
from ...core.window import Window
from ...geo.grid.georeference import get_pixel_centres
from ...geo.grid.grid import Grid
from ...geo.labels.locate import locate_labels
from ...geo.labels.sampler import SamplingConfig
from ...geo.maps.vector_output import PointLayer
from ...modelcard import read_card
from ...protocol import NODATA_INDEX, ModelState, OutputSelection, Prediction
from ...runtime.job import Engine
from ..classify.adaptation import adapt_scene
from ..prediction.predictor import LoadedModel, load_model
from ..prediction.scene import Scene, open_scene
from ..train.overlap import get_label_coordinates

MAX_COUNT = 1000
_WINDOW_SIZE = 128  # pixels
_MAX_WINDOWS = 40  # that have data; a larger scene is sampled
_MAX_CANDIDATES = 4000
_OVERSAMPLING = 4  # of each window's candidates, because other windows may be mostly nodata
_MAX_LABELS_PER_CLASS = 10**6


def suggest_label_points(
    image: RasterSource,
    model: str | ModelState,
    *,
    training: Labels | None = None,
    mask: MaskSource | None = None,
    count: int = 32,
    device: str = "auto",
    engine: Engine,
    feedback: Feedback = SILENT,
) -> PointLayer:
    """Return the points at which new labels would improve a model's map the most.

    Args:
        image: The image to label.
        model: Path of the model file, or a model in memory.
        training: Existing labels, which the points avoid.
        mask: The area in which to suggest points.
        count: Number of points. Fewer are returned if they would overlap.
        device: "auto", "cpu" or "gpu".
        engine: The engine to run on.
        feedback: Receives log messages and progress, and can cancel.

    Returns:
        Points with the fields `rank`, `mapped_as` and `confidence`, the most useful first.

    Raises:
        UserError: If `count` is out of range, or the image has no valid pixel.
    """
    if not 1 <= count <= MAX_COUNT:
        raise UserError(
            f"The number of points must be from 1 to {MAX_COUNT}.", options={"count": count}
        )
    card = model.card if isinstance(model, ModelState) else read_card(model)
    with (
        open_scene(image, card, mask, feedback.create_stage(0, 0.05)) as scene,
        engine.job(feedback) as job,
    ):
        loaded_model = load_model(job, model, card, device, feedback)
        scene, _ = adapt_scene(loaded_model, scene, True, SILENT)
        grid = scene.cube.grid
        candidates = _sample_candidates(loaded_model, scene, feedback.create_stage(0.05, 0.85))
    stage = feedback.create_stage(0.85, 0.9)
    label_distances = _compute_label_distances(candidates, training, grid, stage)
    selected = candidates.select(
        select_candidates(candidates, label_distances, count, feedback.check_cancelled)
    )
    if len(selected) < count:
        feedback.warn(f"Only {len(selected)} of the {count} points fit without overlapping.")
    x, y = get_pixel_centres(grid, selected.rows, selected.cols)
    fields: dict[str, list] = {
        "rank": list(range(1, len(selected) + 1)),
        "mapped_as": [card.legend[index].name for index in selected.probabilities.argmax(axis=1)],
        "confidence": (1 - selected.uncertainty.astype(float)).round(3).tolist(),
    }
    return PointLayer(grid.crs, x.tolist(), y.tolist(), fields)


def _sample_candidates(model: LoadedModel, scene: Scene, feedback: Feedback) -> Candidates:
    """Classify random windows until enough of them have data, and sample their pixels."""
    windows = _list_shuffled_windows(scene)
    total_area = max(sum(window.area for window in windows[:_MAX_WINDOWS]), 1)
    batches: list[Candidates] = []

    def add_candidates(window: Window, prediction: Prediction) -> None:
        candidates = build_candidates(
            window.row,
            window.col,
            prediction.class_indices != NODATA_INDEX,
            prediction.confidence,
            np.asarray(prediction.probabilities),
        )
        sample_size = _OVERSAMPLING * _MAX_CANDIDATES * window.area // total_area
        batches.append(candidates.sample(sample_size))

    while windows and len(batches) < _MAX_WINDOWS:
        missing_count = _MAX_WINDOWS - len(batches)
        model.predict(
            scene,
            windows[:missing_count],
            add_candidates,
            feedback.create_stage(len(batches) / _MAX_WINDOWS, 1, "Classifying"),
            output_selection=OutputSelection(probabilities=True),
        )
        windows = windows[missing_count:]
    if not batches:
        raise UserError(f"Every pixel of {scene.cube.name} is nodata or masked. Check the mask.")
    return Candidates.concatenate(batches).sample(_MAX_CANDIDATES)


def _list_shuffled_windows(scene: Scene) -> list[Window]:
    bounds = scene.cube.grid.window
    if scene.mask:
        bounds = bounds.intersect(scene.mask.window)
    windows = [
        window
        for stored_window in scene.cube.iterate_stored_windows(bounds)
        for window in stored_window.split(_WINDOW_SIZE, _WINDOW_SIZE)
    ]
    return [windows[index] for index in np.random.default_rng(0).permutation(len(windows))]


def _compute_label_distances(
    candidates: Candidates, training: Labels | None, grid: Grid, feedback: Feedback
) -> np.ndarray:
    """Return each candidate's distance to the nearest label, or infinity without labels."""
    if not training:
        return np.full(len(candidates), np.inf)
    sampling = SamplingConfig(max_per_class=_MAX_LABELS_PER_CLASS)
    labels = locate_labels(training, [grid], sampling, feedback=feedback)
    coordinates = PixelCoordinates(np.zeros_like(candidates.rows), candidates.rows, candidates.cols)
    distances, _ = find_nearest_pixels(coordinates, get_label_coordinates(labels))
    return distances
