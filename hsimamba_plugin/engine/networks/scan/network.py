"""The default network's PyTorch modules, for training. `forward.py` defines the computation."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ....modelcard import ModelBands, ModelCard
from ....modelcard.specs import ScanSpec
from ...backend.tiles import (
    COLUMN_AXIS,
    ROW_AXIS,
    Tile,
    compute_contrast,
    crop_margin,
    flatten_pixels,
    get_pairs,
    restore_tile_shape,
)
from ...statistics import mnf
from ..common.base import Encoder, Network, SpatialSmoothing
from ..common.builders import create_linear
from .forward import Perceptron, SpatialScans, predict_tile
from .sparse_order import SparseScanOrder

_MIN_CONTRAST = 1e-10


class ScanEncoder(Encoder):
    """Computes a pixel's MNF components, followed by the near scan of its MAF components.

    Attributes:
        maf_projection: From encoded channels to MAF components, shape (component, channel).
        band_reconstruction: From encoded channels to denoised, standardised bands, shape
            (band, channel).
        neighbour_contrast: The training scene's median squared distance between the guides of
            adjacent pixels.
        guide_count: Number of leading MAF components in which the scans detect edges.
    """

    spec: ScanSpec
    maf_projection: Tensor
    band_reconstruction: Tensor
    neighbour_contrast: Tensor

    def __init__(self, spec: ScanSpec, bands: ModelBands) -> None:
        super().__init__(spec, bands)
        self.feature_counts = [self.channel_count, len(self.maf_projection)]
        self.radius = self.scans.near_scan.radius
        self.guide_count = self.scans.guide_count

    @property
    def scans(self) -> SpatialScans:
        """The two scans, for the current tensors."""
        return SpatialScans(
            self.spec, self.auxiliary_count, self.maf_projection, float(self.neighbour_contrast)
        )

    def fit(self, samples: Sequence[Tile]) -> None:
        """Fit the MNF and MAF transforms, and the neighbour contrast, to `samples`."""
        # Auxiliary bands bypass both transforms. No other band predicts a height, for example, so
        # the MNF transform would treat it as noise.
        identity = torch.eye(self.auxiliary_count).double()
        tiles = [
            Tile(tile.values[: self.bands.spectral_count], tile.valid_mask) for tile in samples
        ]
        covariance, difference_covariance = mnf.compute_image_covariances(tiles)

        mnf_transform = mnf.compute_mnf_transform(
            covariance, self.channel_count - self.auxiliary_count
        )
        inverse_transform = mnf.compute_inverse_transform(mnf_transform, covariance)
        self._set_projection(torch.block_diag(mnf_transform, identity))
        self.band_reconstruction.copy_(torch.block_diag(inverse_transform, identity))

        maf_transform = mnf.compute_maf_transform(
            mnf_transform @ covariance @ mnf_transform.T,
            mnf_transform @ difference_covariance @ mnf_transform.T,
            len(self.maf_projection) - self.auxiliary_count,
        )
        self.maf_projection.copy_(torch.block_diag(maf_transform, identity))

        guide_transform = (maf_transform[: self.guide_count] @ mnf_transform).float()
        self.neighbour_contrast.fill_(_compute_median_contrast(tiles, guide_transform))

    def scale_auxiliary_bands(self, gains: Tensor) -> Tensor:
        """Multiply the auxiliary channels by `gains`, and return the factor on each feature."""
        channel_factors, maf_factors = (
            functional.pad(gains, (feature_count - self.auxiliary_count, 0), value=1)
            for feature_count in self.feature_counts
        )
        self.weight.mul_(channel_factors[:, None])
        self.bias.mul_(channel_factors)
        self.band_reconstruction.div_(torch.where(channel_factors > 0, channel_factors, 1))
        return torch.cat([channel_factors, maf_factors])

    def compute_guides(self, features: Tensor) -> Tensor:
        """Return the channels (guide, ...) in which scans detect edges, from `features`."""
        guide_projection = self.maf_projection[: self.guide_count].to(features.device)
        return torch.tensordot(guide_projection, features[: self.channel_count], 1)

    def compute_features(self, tile: Tile) -> Tensor:
        """Return the encoded channels of `tile`, followed by the near scan's result."""
        width = tile.valid_mask.shape[1]
        smoothed_components, _ = self.scans.apply_near_scan(
            flatten_pixels(tile.values), flatten_pixels(tile.valid_mask), width
        )
        smoothed_tile = restore_tile_shape(smoothed_components, self.radius, width)
        return torch.cat([crop_margin(tile.values, self.radius), smoothed_tile])

    def compute_uniform_features(self, values: Tensor) -> Tensor:
        """Return `values`, followed by their MAF components, which a scan would leave unchanged."""
        return torch.cat([values, values @ self.maf_projection.T], -1)

    def decode(self, values: Tensor) -> Tensor:
        """Return the denoised spectra that the encoded `values` represent."""
        return self._undo_standardization(values @ self.band_reconstruction.T)


class ScanNetwork(Network):
    """A perceptron on the encoder's features, followed by the far scan of its probabilities.

    Attributes:
        hidden_layer: The perceptron's first layer. It and `output_layer` are the only parameters.
        feature_mean: Subtracted from the features, shape (feature, 1).
        feature_transform: Scales the centred features for the hidden layer, shape
            (feature, feature).
        smoothing_weight: Weight of the far scan in the output, from 0 to 1.
        class_separability: Shape (class, class); 1 for two classes that are never confused.
    """

    encoder: ScanEncoder
    feature_mean: Tensor
    feature_transform: Tensor
    smoothing_weight: Tensor
    class_separability: Tensor

    def __init__(self, card: ModelCard, encoder: ScanEncoder) -> None:
        super().__init__(card, encoder)
        self.feature_transform.fill_diagonal_(1)
        self.hidden_layer = create_linear(self.schema, "hidden_layer")
        self.output_layer = create_linear(self.schema, "output_layer")

    def forward(self, features: Tensor) -> Tensor:
        """Return the per-pixel logits of `features` (feature, pixel), or of its leading rows."""
        return self._build_perceptron(len(features)).compute_logits(features)

    def predict_tile(self, tile: Tile) -> Tensor:
        """Return the calibrated logits of `tile`, cropped by the halo."""
        return predict_tile(self.encoder.spec, self.card.bands, self.state_dict(), tile)

    def predict_sparse(self, features: Tensor, scan_order: SparseScanOrder) -> Tensor:
        """Return the smoothed, uncalibrated logits (class, pixel) of a sparse set of pixels.

        Args:
            features: The encoder's features, on the CPU, shape (feature, pixel).
            scan_order: The positions of those pixels.
        """
        scans = self.encoder.scans
        perceptron = self._build_perceptron(len(features))
        outputs = perceptron.predict_logits_and_probabilities(features.to(self.feature_mean.device))
        logits, probabilities = outputs.cpu()
        guides = self.encoder.compute_guides(features)
        return scans.blend_logits(
            logits,
            probabilities,
            scan_order.apply_scan(scans.far_scan, probabilities, guides),
            float(self.smoothing_weight),
            self.class_separability.cpu(),
        )

    def get_spatial_smoothing(self) -> SpatialSmoothing:
        """Return the smoothing weight and the class separability."""
        return SpatialSmoothing(float(self.smoothing_weight), self.class_separability)

    def _build_perceptron(self, feature_count: int) -> Perceptron:
        # Unlike `state_dict`, this keeps the autograd graph and is cheap enough for every step.
        tensors = {
            "feature_mean": self.feature_mean,
            "feature_transform": self.feature_transform,
            "hidden_layer.weight": self.hidden_layer.weight,
            "hidden_layer.bias": self.hidden_layer.bias,
            "output_layer.weight": self.output_layer.weight,
            "output_layer.bias": self.output_layer.bias,
        }
        return Perceptron.from_tensors(tensors, feature_count)


def _compute_median_contrast(tiles: Sequence[Tile], guide_transform: Tensor) -> float:
    """Return the median squared distance between the guides of adjacent valid pixels."""
    tile_contrasts = [torch.zeros(0)]
    for tile in tiles:
        guides = torch.tensordot(guide_transform, tile.values, 1)
        for axis in (COLUMN_AXIS, ROW_AXIS):
            is_valid_pair = torch.mul(*get_pairs(tile.valid_mask, 1, axis)) > 0
            tile_contrasts.append(compute_contrast(guides, 1, axis)[is_valid_pair])
    contrasts = torch.cat(tile_contrasts)
    # An image that was resampled to a finer grid has duplicate pixels.
    contrasts = contrasts[contrasts > _MIN_CONTRAST]
    return float(contrasts.median()) if len(contrasts) else 1.0
