"""Base classes of all encoders and networks."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from ....modelcard import ModelBands, ModelCard
from ....modelcard.specs import NetworkSpec
from ....modelcard.tensor_schema import build_encoder_schema, build_network_schema, select_submodule
from ...backend.tiles import DEFAULT_TILE_SIZE, Tile
from .builders import register_buffers
from .detector import Detector
from .inference_model import InferenceModel
from .mixture import SceneMixture
from .novelty import NoveltyClusters


class Encoder(nn.Module):
    """The unsupervised part of a network. It is fitted in closed form, not by gradient descent.

    Its first step is a linear projection of each pixel's bands to encoded channels. Band scaling,
    whitening and resampling from another sensor are all folded into that one matrix.

    Attributes:
        spec: The network's hyperparameters.
        bands: The input bands.
        weight: Projection matrix, shape (channel, band).
        bias: Projection bias, shape (channel,). It is the encoding of a black pixel.
        channel_count: Number of encoded channels.
        auxiliary_count: Number of trailing channels that each hold one auxiliary band.
        feature_counts: Size of each group of features, starting with the encoded channels.
        radius: The part of the halo, in pixels, that `compute_features` consumes.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, spec: NetworkSpec, bands: ModelBands) -> None:
        super().__init__()
        register_buffers(self, build_encoder_schema(spec, bands))
        self.spec = spec
        self.bands = bands
        self.channel_count = len(self.weight)
        self.auxiliary_count = spec.count_auxiliary_channels(bands.auxiliary_count)
        self.feature_counts = [self.channel_count]
        self.radius = 0

    def fit(self, samples: Sequence[Tile]) -> None:
        """Fit the encoder to `samples`, which are tiles of standardised bands."""
        raise NotImplementedError

    def compute_features(self, tile: Tile) -> Tensor:
        """Return the features (feature, row, column) of `tile`, cropped by `radius` pixels."""
        return tile.values

    def compute_uniform_features(self, values: Tensor) -> Tensor:
        """Return the features of encoded `values` (..., channel) in a uniform neighbourhood."""
        return values

    def scale_auxiliary_bands(self, gains: Tensor) -> Tensor:
        """Multiply the auxiliary channels by `gains`, and return the factor on each feature.

        Only encoders whose `auxiliary_count` can be positive implement this method.
        """
        raise NotImplementedError

    def decode(self, values: Tensor) -> Tensor:
        """Return the spectra (pixel, band) that the encoded `values` (pixel, channel) represent."""
        _, std = self.get_band_statistics()
        inverse = torch.linalg.pinv(self.weight.double() * std)
        return self._undo_standardization(values.double() @ inverse.T)

    def get_band_statistics(self) -> tuple[Tensor, Tensor]:
        """Return each band's training mean and standard deviation (1 if constant), as float64."""
        mean = torch.tensor(self.bands.mean, dtype=torch.float64)
        std = torch.tensor(self.bands.std, dtype=torch.float64)
        return mean, torch.where(std > 0, std, 1.0)

    def _undo_standardization(self, spectra: Tensor) -> Tensor:
        mean, std = self.get_band_statistics()
        return (spectra * std + mean).float()

    def _set_projection(self, transform: Tensor) -> None:
        """Store `transform` of standardised bands, with the standardisation folded in."""
        mean, std = self.get_band_statistics()
        weight = transform / std
        self.weight.copy_(weight)
        self.bias.copy_(-weight @ mean)


@dataclass(frozen=True)
class SpatialSmoothing:
    """How strongly a network blends a pixel's logits with those of its neighbourhood.

    Attributes:
        weight: From 0 for the pixel alone to 1 for the neighbourhood alone.
        class_separability: Shape (class, class); 1 disables smoothing between two classes.
    """

    weight: float
    class_separability: Tensor


class Network(nn.Module):
    """An encoder, a classifier of its features, and models of the training spectra.

    Only the classifier is trained by gradient descent. `forward` returns its uncalibrated logits,
    shape (class, sample).

    Attributes:
        card: The network's hyperparameters, classes and bands.
        schema: The names and shapes of its tensors.
        encoder: Turns bands into features.
        halo: Radius of the receptive field, in pixels.
        novelty: Clusters of the labelled spectra, for novelty detection.
        detector: Separates the labelled classes from the rest of the scene.
        mixture: The distribution of the training scene's spectra.
        output_layer: The classifier's last layer, with one row per class.
        inverse_temperature: The factor on the logits that calibrates the probabilities.
        tile_size: Side of a tile, in pixels, for inference on the CPU.
    """

    output_layer: nn.Linear
    inverse_temperature: Tensor
    tile_size = DEFAULT_TILE_SIZE

    def __init__(self, card: ModelCard, encoder: Encoder) -> None:
        super().__init__()
        self.card = card
        self.schema = build_network_schema(card)
        self.encoder = encoder
        self.halo = card.network.halo
        self.novelty = NoveltyClusters(
            select_submodule(self.schema, "novelty"), card.network.brightness_angle
        )
        self.detector = Detector(select_submodule(self.schema, "detector"))
        self.mixture = SceneMixture(select_submodule(self.schema, "mixture"))
        register_buffers(self, self.schema)

    @property
    def inference_model(self) -> InferenceModel:
        """A view for inference, which shares this network's tensors."""
        return InferenceModel(self.card, self.state_dict(), self.predict_tile, self.tile_size)

    def predict_tile(self, tile: Tile) -> Tensor:
        """Return the calibrated logits (class, row, column) of `tile`, cropped by the halo."""
        raise NotImplementedError

    def predict_spectra(self, values: Tensor) -> Tensor:
        """Return the probabilities of pixels in uniform neighbourhoods.

        Args:
            values: Encoded pixels, shape (pixel, channel).

        Returns:
            Probabilities, shape (class, pixel). With one class, they are the target scores.
        """
        if len(self.card.classes) == 1:
            return self.inference_model.compute_target_score(values.T)[None]
        return (self._compute_uniform_logits(values) * self.inverse_temperature).softmax(0)

    def is_labelled_class(self, values: Tensor) -> Tensor:
        """Return a mask of the encoded `values` (channel, pixel) that do not map to "Other"."""
        if self.card.other is None:
            return torch.ones(values.shape[1], dtype=torch.bool)
        return self.inference_model.compute_target_score(values) >= self.card.other.threshold

    def get_spatial_smoothing(self) -> SpatialSmoothing | None:
        """Return the smoothing settings that fine-tuning can inherit, if the network has them."""
        return None

    def copy(self) -> Self:
        """Return a copy that shares no tensors with this network."""
        return copy.deepcopy(self)

    def load_base_weights(self, base: "Network", base_class_indices: Sequence[int]) -> None:
        """Copy the tensors of a base model with the same spec, except for its detector.

        Args:
            base: The network to fine-tune.
            base_class_indices: Each class's index in `base`, or -1 for a new class, whose row of
                the output layer keeps its random initialisation.
        """
        tensors = self.state_dict()
        for name, base_tensor in base.state_dict().items():
            if name.startswith("output_layer."):
                for class_index, base_index in enumerate(base_class_indices):
                    if base_index >= 0:
                        tensors[name][class_index] = base_tensor[base_index]
            # A tensor whose shape depends on the number of classes is fitted again.
            elif not name.startswith("detector.") and base_tensor.shape == tensors[name].shape:
                tensors[name] = base_tensor
        self.load_state_dict(tensors)

    def _compute_uniform_logits(self, values: Tensor) -> Tensor:
        """Return the uncalibrated logits for `predict_spectra`."""
        return self(self.encoder.compute_uniform_features(values).T)
