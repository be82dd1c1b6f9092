"""The default network of model format 1. Fine-tuning it produces a `ScanNetwork`."""

import torch
from torch import Tensor
from torch.nn import functional

from ....modelcard import ModelBands, ModelCard
from ....modelcard.specs import AveragingSpec
from ....modelcard.tensor_schema import select_submodule
from ...backend.tiles import Tile, crop_margin, iterate_chunks
from ..common.base import Encoder, Network
from ..common.builders import create_linear
from .smoothing import smooth_tile
from .spectral_scan import SpectralBlock

_CPU_CHUNK_PIXELS = 4096  # their hidden layer fits the CPU cache
_MIN_PROBABILITY = 1e-30


class AveragingEncoder(Encoder):
    """Computes a pixel's MNF components, and two neighbourhood averages of its MAF components.

    Attributes:
        maf_projection: From encoded channels to MAF components, shape (component, channel).
        token_projection: From encoded channels to the spectral scan's tokens.
        neighbour_contrast: The training scene's median squared distance between the guides of
            adjacent pixels.
    """

    spec: AveragingSpec
    maf_projection: Tensor
    token_projection: Tensor
    neighbour_contrast: Tensor

    def __init__(self, spec: AveragingSpec, bands: ModelBands) -> None:
        super().__init__(spec, bands)
        maf_count = len(self.maf_projection)
        self.feature_counts = [self.channel_count, maf_count, maf_count]
        self.radius = spec.halo - min(spec.near_radius, spec.halo // 3)

    def compute_features(self, tile: Tile) -> Tensor:
        """Return the channels of `tile`, then a wide edge-aware average and a narrow plain one."""
        maf_components = torch.tensordot(self.maf_projection, tile.values, 1)
        field_averages = smooth_tile(
            maf_components,
            tile.valid_mask,
            self.radius,
            tolerance=self.spec.field_tolerance * float(self.neighbour_contrast),
            guide_count=self.spec.guide_count,
        )
        near_radius = min(self.spec.near_radius, self.radius)
        margin = self.radius - near_radius
        near_averages = smooth_tile(
            crop_margin(maf_components, margin), crop_margin(tile.valid_mask, margin), near_radius
        )
        return torch.cat([crop_margin(tile.values, self.radius), field_averages, near_averages])


class AveragingNetwork(Network):
    """A perceptron on the features and on a spectral scan, with smoothed probabilities.

    Attributes:
        feature_mean: Subtracted from the features, shape (feature, 1).
        feature_scale: Multiplies the centred features, shape (feature,).
        smoothing_weight: Weight of a neighbour when the probabilities are smoothed.
        smoothing_radius: Radius of that smoothing, in pixels.
        spectral_block: The scan along the spectrum.
        state_layer: From the spectral scan's states to the hidden units.
        hidden_layer: From the features to the hidden units.
    """

    encoder: AveragingEncoder
    feature_mean: Tensor
    feature_scale: Tensor
    smoothing_weight: Tensor

    def __init__(self, card: ModelCard, encoder: AveragingEncoder) -> None:
        super().__init__(card, encoder)
        self.smoothing_radius = self.halo - encoder.radius
        self.spectral_block = SpectralBlock(
            select_submodule(self.schema, "spectral_block"), encoder.spec.scan_directions
        )
        self.state_layer = create_linear(self.schema, "state_layer")
        self.hidden_layer = create_linear(self.schema, "hidden_layer")
        self.output_layer = create_linear(self.schema, "output_layer")

    def forward(self, features: Tensor) -> Tensor:
        """Return the per-pixel logits (class, pixel) of `features` (feature, pixel)."""
        weight = self.hidden_layer.weight * self.feature_scale
        bias = self.hidden_layer.bias[:, None] - weight @ self.feature_mean
        hidden = torch.addmm(bias, weight, features)
        values = features[: self.encoder.channel_count]
        states = self.spectral_block(self.encoder.token_projection, values)
        hidden.addmm_(self.state_layer.weight, states)
        hidden = functional.silu(hidden, inplace=True)
        return torch.addmm(self.output_layer.bias[:, None], self.output_layer.weight, hidden)

    def predict_tile(self, tile: Tile) -> Tensor:
        """Return the logarithms of the smoothed probabilities of `tile`, cropped by the halo."""
        features = self.encoder.compute_features(tile)
        if self.smoothing_weight:
            valid_mask = crop_margin(tile.valid_mask, self.encoder.radius)
            probabilities = self._predict_smoothed_probabilities(features, valid_mask)
        else:
            features = crop_margin(features, self.smoothing_radius)
            probabilities = self._predict_probabilities(features)
        return probabilities.clamp(min=_MIN_PROBABILITY).log_()

    def _predict_probabilities(self, features: Tensor) -> Tensor:
        chunks = iterate_chunks(_CPU_CHUNK_PIXELS, features.flatten(1))
        probabilities = torch.cat([self(chunk).softmax(0) for (chunk,) in chunks], 1)
        return probabilities.unflatten(1, features.shape[1:])

    def _predict_smoothed_probabilities(self, features: Tensor, valid_mask: Tensor) -> Tensor:
        encoder = self.encoder
        guide_projection = encoder.maf_projection[: encoder.spec.guide_count]
        guides = torch.tensordot(guide_projection, features[: encoder.channel_count], 1)
        smoothed = smooth_tile(
            torch.cat([guides, self._predict_probabilities(features)]),
            valid_mask,
            self.smoothing_radius,
            tolerance=encoder.spec.smoothing_tolerance * float(encoder.neighbour_contrast),
            guide_count=len(guides),
            neighbour_weight=float(self.smoothing_weight),
        )
        return smoothed[len(guides) :]
