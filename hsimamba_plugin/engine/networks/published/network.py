"""HSIMamba as published: Algorithm 1 of the paper, with its spatial block and classifier.

All layers after the whitening encoder are trained by gradient descent. `forward` classifies
separate patches, as the paper does. `predict_tile` computes the same function for all patches of a
tile at once, by folding the leading linear layers into one convolution.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....modelcard import ModelCard
from ....modelcard.specs import PublishedSpec
from ....modelcard.tensor_schema import TensorSchema, select_submodule
from ...backend.tiles import Tile
from ...statistics.covariance import compute_whitening_matrix
from ...statistics.mnf import compute_image_covariances
from ..common.base import Encoder, Network
from ..common.builders import create_linear
from .fourier import compute_kernel_spectrum, correlate_image

_WHITENING_RIDGE = 1.0
_INITIAL_DELTA = 0.01
_DROPOUT_PROBABILITY = 0.5
# `predict_tile` interpolates `Branch.compute_state` in a table, and treats it as constant outside.
_TABLE_SIZE = 1024
_TABLE_LIMIT = 8.0
# Batch sizes that bound memory use.
_TABLE_BATCH_SIZE = 32
_PATCH_BATCH_SIZE = 128
_PIXEL_BATCH_SIZE = 512


class WhiteningEncoder(Encoder):
    """Regularised ZCA whitening, which preserves the band order. The paper leaves scaling open."""

    spec: PublishedSpec

    def fit(self, samples: Sequence[Tile]) -> None:
        """Fit the whitening matrix to `samples`."""
        covariance, _ = compute_image_covariances(samples)
        whitening = compute_whitening_matrix(
            covariance, lambda variances: variances + _WHITENING_RIDGE, symmetric=True
        )
        self._set_projection(whitening)


class Branch(nn.Module):
    """One direction of the bidirectional block.

    Attributes:
        projection: From a flattened patch to the hidden dimension.
        convolution: The paper's 1-D convolution. Its input has length 1, so it is a linear layer.
        transition: The paper's matrix A (forward) or B (backward).
        output_layer: From the hidden state to the block's output.
    """

    def __init__(self, schema: TensorSchema) -> None:
        super().__init__()
        self.projection = create_linear(schema, "projection")
        self.convolution = create_linear(schema, "convolution")
        self.transition = nn.Parameter(torch.randn(schema["transition"].shape))
        self.output_layer = create_linear(schema, "output_layer")

    def forward(self, patches: Tensor, delta: Tensor) -> Tensor:
        """Return the output for normalised, flattened `patches`, with the step sizes `delta`."""
        inputs = self.convolution(self.projection(patches))
        return self.output_layer(self.compute_state(inputs, delta))

    def compute_state(self, inputs: Tensor, delta: Tensor) -> Tensor:
        """Return the mean over j of tanh(inputs[:, i] + delta[i] * transition[i, j]).

        Args:
            inputs: Shape (sample, hidden), or (sample, 1) for the same input to all units.
            delta: Step sizes, shape (hidden,).
        """
        # tanh(x) = 2 sigmoid(2x) - 1, which torch computes several times faster.
        doubled = 2 * inputs[:, :, None] + 2 * delta[:, None] * self.transition
        return doubled.sigmoid_().sum(2) * (2 / len(delta)) - 1

    def tabulate_state(self, delta: Tensor) -> Tensor:
        """Return `compute_state` with `delta` at evenly spaced inputs, shape (input, hidden)."""
        inputs = torch.linspace(-_TABLE_LIMIT, _TABLE_LIMIT, _TABLE_SIZE, device=delta.device)
        batches = inputs[:, None].split(_TABLE_BATCH_SIZE)
        return torch.cat([self.compute_state(batch, delta) for batch in batches])


@dataclass(frozen=True)
class _FoldedLayers:
    """The layer norm's affine map and the linear layers after it, as a single convolution.

    Attributes:
        kernel_spectrum: The convolution's kernel, in the frequency domain.
        bias: The convolution's bias.
        state_table: The branches' states, shape (hidden unit of any branch, table entry).
    """

    kernel_spectrum: Tensor
    bias: Tensor
    state_table: Tensor


class PublishedNetwork(Network):
    """The paper's network.

    Attributes:
        norm: Layer normalisation of a flattened patch.
        delta: The step size of each hidden unit, shared by both directions.
        branches: One `Branch` for each direction that is not ablated.
        bypass: Replaces the branches if both are ablated, a case that the paper leaves open.
        spatial: The spatial block. Its input is a 1 x 1 image, so its convolutions are linear.
        hidden_layer: The classifier's first layer.
    """

    tile_size = 80

    def __init__(self, card: ModelCard, encoder: WhiteningEncoder) -> None:
        super().__init__(card, encoder)
        schema = self.schema
        direction_count = len(encoder.spec.scan_directions)
        self.norm = nn.LayerNorm(list(schema["norm.weight"].shape))
        self.delta = nn.Parameter(torch.full(schema["delta"].shape, _INITIAL_DELTA))
        self.branches = nn.ModuleList(
            Branch(select_submodule(schema, f"branches.{index}"))
            for index in range(direction_count)
        )
        self.bypass = None if direction_count else create_linear(schema, "bypass")
        self.spatial = nn.Sequential()
        if "spatial" not in encoder.spec.ablations:
            for path in ("spatial.0", "spatial.3"):
                linear = create_linear(schema, path)
                self.spatial.extend([linear, nn.ReLU(), nn.BatchNorm1d(linear.out_features)])
        self.hidden_layer = create_linear(schema, "hidden_layer")
        self.output_layer = create_linear(schema, "output_layer")
        self._folded_layers: _FoldedLayers | None = None

    def forward(self, patches: Tensor) -> Tensor:
        """Return the logits (class, patch) of encoded `patches` (patch, row, column, band)."""
        normalized = self.norm(patches.flatten(1))
        if self.bypass is not None:
            return self._classify_features(self.bypass(normalized))
        outputs = [branch(normalized, self.delta) for branch in self.branches]
        return self._classify_features(torch.stack(outputs).sum(0))

    def train(self, mode: bool = True) -> Self:
        """Set the training `mode`. Evaluation mode also prepares `predict_tile`."""
        super().train(mode)
        with torch.no_grad():
            self._folded_layers = None if mode else self._fold_layers()
        return self

    def predict_tile(self, tile: Tile) -> Tensor:
        """Return the calibrated logits of `tile`, cropped by the halo. Call `eval` first."""
        folded = self._folded_layers
        if folded is None:
            raise RuntimeError("predict_tile requires evaluation mode: call eval() first")
        patch_size = self.card.patch_size
        variances = _compute_patch_variances(tile.values, patch_size)
        inverse_stds = (variances + self.norm.eps).rsqrt().view(-1, 1)
        inputs = correlate_image(tile.values, folded.kernel_spectrum, patch_size).flatten(0, 1)
        inputs = torch.addcmul(folded.bias, inputs, inverse_stds)
        logits = [
            self._classify_features(self._apply_tabulated_branches(batch, folded.state_table))
            for batch in inputs.split(_PIXEL_BATCH_SIZE)
        ]
        return torch.cat(logits, 1).mul_(self.inverse_temperature).unflatten(1, variances.shape)

    def _compute_uniform_logits(self, values: Tensor) -> Tensor:
        patch_area = self.card.patch_size**2
        batches = values.split(_PATCH_BATCH_SIZE)
        return torch.cat([self(batch.repeat(1, patch_area)) for batch in batches], 1)

    def _get_branches(self) -> list[Branch]:
        """Return `branches` with their type, which `nn.ModuleList` does not declare."""
        return cast(list[Branch], list(self.branches))

    def _classify_features(self, features: Tensor) -> Tensor:
        """Apply the spatial block and the classifier to the bidirectional block's output."""
        hidden = self.hidden_layer(self.spatial(features)).relu_()
        return self.output_layer(functional.dropout(hidden, _DROPOUT_PROBABILITY, self.training)).T

    def _fold_layers(self) -> _FoldedLayers:
        weight: Tensor
        bias: Tensor
        if self.bypass is not None:
            weight = self.bypass.weight
            bias = self.bypass.bias
            state_table = torch.zeros(0)
        else:
            branches = self._get_branches()
            weight = torch.cat(
                [branch.convolution.weight @ branch.projection.weight for branch in branches]
            )
            bias = torch.cat([branch.convolution(branch.projection.bias) for branch in branches])
            tables = [branch.tabulate_state(self.delta) for branch in branches]
            state_table = torch.cat(tables, 1).T.contiguous()
        kernel = weight * self.norm.weight
        # Subtracting the patch's mean from the input equals subtracting the kernel's own mean.
        kernel = kernel - kernel.mean(1, keepdim=True)
        patch_size = self.card.patch_size
        kernel_spectrum = compute_kernel_spectrum(kernel.unflatten(1, (patch_size, patch_size, -1)))
        return _FoldedLayers(kernel_spectrum, bias + weight @ self.norm.bias, state_table)

    def _apply_tabulated_branches(self, inputs: Tensor, state_table: Tensor) -> Tensor:
        """Return the bidirectional block's output, given the folded convolution's output."""
        if self.bypass is not None:
            return inputs
        entries_per_unit = (_TABLE_SIZE - 1) / (2 * _TABLE_LIMIT)
        positions = inputs.T.contiguous().add_(_TABLE_LIMIT).mul_(entries_per_unit)
        indices = positions.clamp_(0, _TABLE_SIZE - 1.001).long()
        lower_states = state_table.gather(1, indices)
        upper_states = state_table[:, 1:].gather(1, indices)
        states = torch.lerp(lower_states, upper_states, positions.frac_())
        branch_states = zip(self._get_branches(), states.split(len(self.delta)), strict=True)
        return torch.stack([branch.output_layer(state.T) for branch, state in branch_states]).sum(0)


def _compute_patch_variances(values: Tensor, patch_size: int) -> Tensor:
    """Return the variance of each patch of `values` (band, row, column), over all its bands."""
    # The law of total variance: the pixels' mean variance plus the variance of their means.
    pixel_variances, pixel_means = torch.var_mean(values, 0, correction=0)
    variances = functional.avg_pool2d(pixel_variances[None], patch_size, stride=1)[0]
    patch_means = pixel_means.unfold(0, patch_size, 1).unfold(1, patch_size, 1)
    variances += patch_means.var((2, 3), correction=0)
    return variances
