"""A preview that retrains as the labels change, and classifies the visible part of the image."""

import logging
import math
import shutil
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ...core.feedback import SILENT, Feedback
from ...core.sources import RasterSource, VectorLabels
from ...core.window import Window
from ...geo.grid.georeference import compute_extent_window, sample_rectangle, to_map_coordinates
from ...geo.grid.grid import Extent, Grid
from ...geo.image.cube import Cube
from ...geo.maps.vector_output import PointLayer
from ...options import MapPaths, TrainOptions
from ...runtime.job import Engine
from .preview import PreviewState, classify_preview, train_preview
from .suggest import suggest_label_points

log = logging.getLogger(__name__)

MAX_PREVIEW_PIXELS = 512 * 512
PREVIEW_DIRECTORY_PREFIX = "hsimamba-preview-"


@dataclass(frozen=True)
class PreviewResult:
    """The maps of one window of the image.

    Attributes:
        maps: Paths of the class map and the confidence map, in a directory of their own.
        window: The window that they cover.
    """

    maps: MapPaths
    window: Window

    def delete_files(self) -> None:
        """Delete the maps and their directory."""
        shutil.rmtree(Path(self.maps.classes).parent, ignore_errors=True)


class LivePreview:
    """The previews of one image with one set of options. It is not thread-safe.

    Args:
        image: The image.
        options: The options of training.
    """

    def __init__(self, image: RasterSource, options: TrainOptions = TrainOptions()) -> None:
        self._image = image
        self._options = options
        self._threshold = 0.5
        self._directory = Path(tempfile.mkdtemp(prefix=PREVIEW_DIRECTORY_PREFIX))
        self._trained_labels: VectorLabels | None = None
        self._state: PreviewState | None = None
        self._result: PreviewResult | None = None

    def update(
        self,
        labels: VectorLabels,
        view: Extent,
        *,
        threshold: float = 0.5,
        full_view: bool = False,
        engine: Engine,
        feedback: Feedback = SILENT,
    ) -> tuple[PreviewResult, bool]:
        """Return maps of a view. Retrain only for new labels, and reuse maps that still apply.

        Args:
            labels: The current labels.
            view: The visible extent.
            threshold: Score below which a pixel is "Other", if the model has that class.
            full_view: Whether to classify all of a large view, rather than only its centre.
            engine: The engine to run on.
            feedback: Receives progress, and can cancel.

        Returns:
            The maps, and whether they cover only part of the view.
        """
        visible_window = compute_extent_window(self._grid, view)
        window = visible_window
        if not full_view and visible_window.area > 2 * MAX_PREVIEW_PIXELS:
            window = crop_to_centre(visible_window)
        if threshold != self._threshold:
            self._threshold = threshold
            self._result = None

        if self._state is None or labels != self._trained_labels:
            _, self._result = self._train_model(labels, window, engine, feedback)
        elif self._result is None or window.intersect(self._result.window) != window:
            self._result = self._classify_window(self._state, window, engine, feedback)
        return self._result, visible_window.intersect(self._result.window) != visible_window

    def suggest_points(
        self, labels: VectorLabels, *, engine: Engine, feedback: Feedback = SILENT
    ) -> PointLayer:
        """Return the points at which new labels would improve the map the most.

        Args:
            labels: The current labels. The model is retrained if they have changed.
            engine: The engine to run on.
            feedback: Receives progress, and can cancel.
        """
        state = self._state
        if state is None or labels != self._trained_labels:
            stage = feedback.create_stage(0, 0.5)
            state, unused_result = self._train_model(labels, Window(0, 0, 1, 1), engine, stage)
            unused_result.delete_files()
            self._result = None
            feedback = feedback.create_stage(0.5, 1)
        return suggest_label_points(
            self._image, state.model, training=labels, engine=engine, feedback=feedback
        )

    def close(self) -> None:
        """Delete the maps of all results."""
        shutil.rmtree(self._directory, ignore_errors=True)

    @cached_property
    def _grid(self) -> Grid:
        with Cube(self._image) as cube:
            return cube.grid

    def _train_model(
        self, labels: VectorLabels, window: Window, engine: Engine, feedback: Feedback
    ) -> tuple[PreviewState, PreviewResult]:
        log.debug("Training a preview of %s", window)
        maps = self._create_map_paths()
        self._state = train_preview(
            self._image,
            labels,
            self._to_extent(window),
            maps,
            previous=self._state,
            options=self._options,
            threshold=self._threshold,
            engine=engine,
            feedback=feedback,
        )
        self._trained_labels = labels
        return self._state, PreviewResult(maps, window)

    def _classify_window(
        self, state: PreviewState, window: Window, engine: Engine, feedback: Feedback
    ) -> PreviewResult:
        log.debug("Classifying a preview of %s", window)
        maps = self._create_map_paths()
        classify_preview(
            self._image,
            self._to_extent(window),
            state.model,
            maps,
            threshold=self._threshold,
            engine=engine,
            feedback=feedback,
        )
        return PreviewResult(maps, window)

    def _create_map_paths(self) -> MapPaths:
        """Return paths in a new directory, because QGIS still has the previous maps open."""
        directory = Path(tempfile.mkdtemp(dir=self._directory))
        return MapPaths(str(directory / "classes.tif"), str(directory / "confidence.tif"))

    def _to_extent(self, window: Window) -> Extent:
        outline = sample_rectangle(window.col, window.row, window.right, window.bottom)
        points = to_map_coordinates(self._grid, outline)
        return Extent(*np.concatenate([points.min(axis=0), points.max(axis=0)]).tolist())


def crop_to_centre(window: Window) -> Window:
    """Return the centre of `window`: at most `MAX_PREVIEW_PIXELS`, and as square as possible."""
    square_size = math.isqrt(MAX_PREVIEW_PIXELS)
    height = min(window.height, max(square_size, MAX_PREVIEW_PIXELS // window.width))
    width = min(window.width, MAX_PREVIEW_PIXELS // height)
    row = window.row + (window.height - height) // 2
    col = window.col + (window.width - width) // 2
    return Window(row, col, height, width)
