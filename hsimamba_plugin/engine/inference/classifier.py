"""Classification of an image's windows, tile by tile."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ... import protocol
from ...core.window import Window, get_mask_window
from ...modelcard import OtherClass
from ...protocol import NODATA_INDEX, OutputSelection, Prediction
from ..backend.arrays import (
    Array,
    Backend,
    apply_clipped_exp,
    copy_as_float32,
    find_argmax_uint8,
    get_array_namespace,
    is_on_cpu,
    to_numpy,
)
from ..backend.devices import ComputeContext, run_with_cpu_fallback
from ..backend.tiles import Tile, crop_margin, flatten_pixels
from ..networks.common.inference_model import InferenceModel
from ..networks.common.novelty_scoring import NOVELTY_THRESHOLD
from .band_transform import BandTransform
from .tile_cache import TileCache

log = logging.getLogger(__name__)

_MIN_TILE_SIZE = 32
_CPU_STRIP_PIXELS = 8192  # fit the CPU cache
# A tile is cropped to the bounds of its valid pixels if those cover less than this fraction of it.
_MAX_CROPPED_FRACTION = 0.7


class TiledClassifier(protocol.Classifier):
    """Classifies windows in tiles. On the CPU, each thread processes whole tiles.

    Args:
        load_on_device: Returns the model and its backend on the device with a given name.
        transform: The map from the image's stored values to the model's encoded channels.
        compute_context: The device, threads and feedback of the job.
        other_class: The reject class, if pixels with a low target score are to be assigned to it.
        output_selection: The optional arrays to compute.
    """

    def __init__(
        self,
        load_on_device: Callable[[str], tuple[InferenceModel, Backend]],
        transform: BandTransform,
        compute_context: ComputeContext,
        other_class: OtherClass | None = None,
        output_selection: OutputSelection = OutputSelection(),
    ) -> None:
        self._load_on_device = load_on_device
        self._compute_context = compute_context
        self._other_class = other_class
        self._output_selection = output_selection
        self._cache = TileCache(transform, Backend(), self._map_in_parallel)
        self._run_with_fallback(lambda: self._switch_context(self._compute_context))
        self._halo = self._model.card.network.halo
        self._legend = replace(self._model.card, other=other_class).legend
        self._other_index = self._legend.index(other_class.info) if other_class else NODATA_INDEX

    def add_window(self, window: Window, pixels: np.ndarray, valid_mask: np.ndarray) -> None:
        """Encode the `pixels` of `window`, and add them to the cache."""
        self._run_with_fallback(lambda: self._cache.add_window(window, pixels, valid_mask))

    def evict_outside(self, windows: Sequence[Window]) -> None:
        """Evict the cached pixels that lie outside all of `windows`."""
        self._run_with_fallback(lambda: self._cache.evict_outside(windows))

    def classify_window(self, window: Window) -> Prediction:
        """Classify `window`, whose pixels and halo must be in the cache."""
        prediction = self._allocate_prediction(window)
        classify_tile = partial(self._classify_tile, prediction, window)
        self._run_with_fallback(
            lambda: self._map_in_parallel(classify_tile, split_into_tiles(window, self._tile_size)),
            reduce_memory_use=self._halve_tile_size,
        )
        return prediction

    def _run_with_fallback(
        self, task: Callable[[], object], reduce_memory_use: Callable[[], bool] | None = None
    ) -> None:
        run_with_cpu_fallback(task, self._compute_context, self._switch_context, reduce_memory_use)

    def _switch_context(self, compute_context: ComputeContext) -> None:
        """Move the model and the cache to the device of `compute_context`."""
        self._compute_context = compute_context
        self._model, self._backend = self._load_on_device(compute_context.device)
        self._cache.move_to_backend(self._backend)
        self._tile_size = max(self._backend.get_tile_size(self._model.tile_size), _MIN_TILE_SIZE)

    def _halve_tile_size(self) -> bool:
        """Return whether the tile size could be halved."""
        if self._tile_size <= _MIN_TILE_SIZE:
            return False
        self._tile_size //= 2
        log.info("Out of GPU memory: the tile size is now %d pixels", self._tile_size)
        return True

    def _map_in_parallel(self, function: Callable, items: list) -> list:
        return self._backend.parallel_map(self._compute_context.executor, function, items)

    def _allocate_prediction(self, window: Window) -> Prediction:
        selection = self._output_selection
        shape = (window.height, window.width)
        class_shape = (len(self._legend), *shape)
        return Prediction(
            class_indices=np.full(shape, NODATA_INDEX, np.int16),
            confidence=np.zeros(shape if selection.confidence else 0, np.float32),
            is_novel=np.zeros(shape, bool),
            probabilities=np.zeros(class_shape, np.float32) if selection.probabilities else None,
            score=np.zeros(shape, np.float32) if selection.score else None,
        )

    def _classify_tile(self, prediction: Prediction, window: Window, tile_window: Window) -> None:
        """Fill the part `tile_window` of the `prediction` for `window`."""
        self._compute_context.feedback.check_cancelled()
        tile = self._cache.get_tile(tile_window.pad(self._halo))
        valid_mask = to_numpy(crop_margin(tile.valid_mask, self._halo) > 0)
        if not valid_mask.any():
            return
        valid_window = get_mask_window(valid_mask, tile_window)
        if valid_window.area < _MAX_CROPPED_FRACTION * tile_window.area:
            self._classify_tile(prediction, window, valid_window)
            return

        xp = get_array_namespace(tile.values)
        slices = tile_window.to_slices(window)
        logits = self._compute_logits(tile)
        max_logits = xp.amax(logits, 0)
        class_indices = to_numpy(find_argmax_uint8(logits, max_logits)).astype(np.int16)
        valid_mask &= to_numpy(xp.isfinite(max_logits))

        if self._other_class:
            inlier_scores = self._compute_target_scores(tile)
            is_novel = inlier_scores < self._other_class.threshold
            class_indices[is_novel] = self._other_index
        else:
            inlier_scores = self._compute_inlier_scores(tile, tile_window)
            is_novel = inlier_scores < NOVELTY_THRESHOLD
        prediction.class_indices[slices] = np.where(valid_mask, class_indices, NODATA_INDEX)
        prediction.is_novel[slices] = valid_mask & is_novel

        if prediction.score is not None:
            prediction.score[slices] = (
                inlier_scores if self._other_class else self._compute_target_scores(tile)
            )
        if self._output_selection.confidence or prediction.probabilities is not None:
            exp_logits = apply_clipped_exp(logits - max_logits)
            self._write_probabilities(prediction, slices, exp_logits, inlier_scores, is_novel)

    def _write_probabilities(
        self,
        prediction: Prediction,
        slices: tuple[slice, slice],
        exp_logits: Array,
        inlier_scores: np.ndarray,
        is_novel: np.ndarray,
    ) -> None:
        """Write a tile's confidence and probabilities. The largest of `exp_logits` is 1."""
        max_probabilities = to_numpy(1 / exp_logits.sum(0))
        confidence = max_probabilities * inlier_scores
        if self._output_selection.confidence:
            prediction.confidence[slices] = (
                np.where(is_novel, 1 - inlier_scores, confidence)
                if self._other_class
                else confidence
            )
        if prediction.probabilities is None:
            return
        # With "Other", the labelled classes share the inlier score and "Other" gets the remainder.
        scale = confidence if self._other_class else max_probabilities
        probabilities = prediction.probabilities[:, *slices]
        probabilities[: len(exp_logits)] = to_numpy(exp_logits) * scale
        probabilities[len(exp_logits) :] = 0
        if self._other_class:
            probabilities[self._other_index] += 1 - inlier_scores

    def _compute_logits(self, tile: Tile) -> Array:
        if len(self._model.card.classes) > 1:
            return self._model.predict_tile(tile)
        # With one class only the detector matters, so any finite logit will do.
        return copy_as_float32(crop_margin(tile.valid_mask, self._halo))[None]

    def _compute_inlier_scores(self, tile: Tile, tile_window: Window) -> np.ndarray:
        """Return the inlier scores of the rows that are sampled for novelty, and 1 elsewhere."""
        row_step = self._output_selection.novelty_row_step
        rows = slice(-tile_window.row % row_step, None, row_step)
        values = crop_margin(tile.values, self._halo)[:, rows]
        scores = np.ones((tile_window.height, tile_window.width), np.float32)
        scores[rows] = _apply_in_strips(self._model.compute_inlier_score, values)
        return scores

    def _compute_target_scores(self, tile: Tile) -> np.ndarray:
        margin = min(self._halo, 1)  # the detector smooths over adjacent pixels only
        detector_logits = self._model.scorer.compute_tile_logits(
            crop_margin(tile.values, self._halo - margin),
            crop_margin(tile.valid_mask, self._halo - margin),
        )
        return _apply_in_strips(
            self._model.compute_target_score,
            crop_margin(tile.values, self._halo),
            crop_margin(detector_logits, margin),
        )


def _apply_in_strips(pixel_function: Callable[..., Array], *arrays: Array) -> np.ndarray:
    """Apply a per-pixel function to `arrays` (..., row, column), and replace NaN with 0."""
    height, width = arrays[0].shape[-2:]
    result = np.zeros((height, width), np.float32)
    strip_height = max(_CPU_STRIP_PIXELS // width if is_on_cpu(arrays[0]) else height, 1)
    for first_row in range(0, height, strip_height):
        rows = slice(first_row, first_row + strip_height)
        strip = pixel_function(*(flatten_pixels(array[..., rows, :]) for array in arrays))
        result[rows] = to_numpy(strip).reshape(-1, width)
    return np.nan_to_num(result, copy=False)


def split_into_tiles(window: Window, tile_size: int) -> list[Window]:
    """Split `window` into tiles of about `tile_size` squared pixels or fewer.

    The tiles have nearly equal sizes, so that none consists mostly of halo. Those of a narrow
    window are elongated.
    """
    tile_area = tile_size * tile_size
    min_side = tile_size // 4
    max_height = max(tile_size, tile_area // max(window.width, min_side))
    row_spans = _split_evenly(window.row, window.height, max_height)
    _, first_height = row_spans[0]
    col_spans = _split_evenly(window.col, window.width, tile_area // max(first_height, min_side))
    return [
        Window(row, col, height, width) for row, height in row_spans for col, width in col_spans
    ]


def _split_evenly(start: int, length: int, max_length: int) -> list[tuple[int, int]]:
    """Return the start and length of the fewest near-equal spans of at most `max_length`."""
    span_count = -(-length // max_length)
    boundaries = [start + length * index // span_count for index in range(span_count + 1)]
    return [(first, last - first) for first, last in pairwise(boundaries)]
