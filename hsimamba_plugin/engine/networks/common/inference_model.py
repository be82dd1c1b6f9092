"""The interface through which inference uses a trained network, with or without torch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ....modelcard import ModelCard
from ...backend.arrays import Array, get_array_namespace
from ...backend.tiles import DEFAULT_TILE_SIZE, Tile
from . import novelty_scoring
from .detector_scoring import TargetScorer


@dataclass(frozen=True)
class InferenceModel:
    """A trained network's forward passes.

    Attributes:
        card: The network's hyperparameters, classes and bands.
        tensors: Its tensors, by their names in the tensor schema.
        predict_tile: Returns a tile's calibrated logits (class, row, column), cropped by the halo.
        tile_size: Side of a tile, in pixels, for inference on the CPU.
    """

    card: ModelCard
    tensors: Mapping[str, Array]
    predict_tile: Callable[[Tile], Array]
    tile_size: int = DEFAULT_TILE_SIZE

    @property
    def scorer(self) -> TargetScorer:
        """The target detector."""
        return TargetScorer.from_tensors(self.tensors, prefix="detector.")

    def subtract_black_level(self, values: Array) -> Array:
        """Return the spectral channels of encoded `values` (channel, pixel), with black at 0."""
        spectral_count = self.tensors["novelty.centres"].shape[1] - 1
        return values[:spectral_count] - self.tensors["encoder.bias"][:spectral_count, None]

    def compute_inlier_score(self, values: Array) -> Array:
        """Return a score from 0 to 1 for encoded `values` (channel, pixel); below 0.5 is novel."""
        return novelty_scoring.compute_inlier_score(
            self.subtract_black_level(values),
            self.tensors["novelty.centres"],
            self.tensors["novelty.squared_radii"],
            self.card.network.brightness_angle,
        )

    def compute_target_score(self, values: Array, detector_logits: Array = None) -> Array:
        """Return how much each pixel resembles the labelled classes, from 0 to 1.

        Args:
            values: Encoded pixels, shape (channel, pixel).
            detector_logits: The detector's spatially smoothed logits, shape (pixel,). By default,
                unsmoothed logits are computed from `values`.
        """
        xp = get_array_namespace(values)
        scorer = self.scorer
        if not scorer.kernel_scale:  # a format 1 model has no detector
            return self.compute_inlier_score(values)
        if detector_logits is None:
            detector_logits = scorer.compute_logits(values)
        scores = 1 / (1 + xp.exp(-detector_logits))
        if len(self.card.classes) == 1:
            # A single polygon shows too little of its class's variation to judge novelty.
            return scores
        return xp.minimum(scores, self.compute_inlier_score(values))
