"""A bidirectional selective state-space scan along the spectrum (Gu and Dao 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ....modelcard.tensor_schema import TensorSchema


def scan_sequence(inputs: Tensor, gates: Tensor) -> Tensor:
    """Return all states h[t] = (1 - gates[t]) h[t - 1] + gates[t] inputs[t], from a state of 0."""
    states: list[Tensor] = []
    for value, gate in zip(inputs, gates, strict=True):
        states.append(torch.lerp(states[-1], value, gate) if states else value * gate)
    return torch.stack(states)


class SpectralBlock(nn.Module):
    """A scan over groups of bands, in the given `directions`. Its parameters are only ever loaded.

    The gate is sigmoid(delta * step + bias), which is the exact discretisation of h' = u - h over
    a time of softplus(delta * step + bias).

    Attributes:
        input_projection: From each group's token to its input u, shape (group, state, state).
        step_projection: From each group's token to its step, same shape.
        delta: Scale of the step, shape (group, state, 1).
        forward_bias: Gate bias of the forward scan, same shape.
        backward_bias: Gate bias of the backward scan, same shape.
    """

    input_projection: Tensor
    step_projection: Tensor
    delta: Tensor
    forward_bias: Tensor
    backward_bias: Tensor

    def __init__(self, schema: TensorSchema, directions: Sequence[str]) -> None:
        super().__init__()
        self._directions = directions
        for name, tensor in schema.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(tensor.shape)))

    def forward(self, token_projection: Tensor, values: Tensor) -> Tensor:
        """Return the sum of both directions' states, shape (group * state, pixel).

        Args:
            token_projection: From encoded channels to each group's token, shape
                (group, state, channel).
            values: Encoded pixels, shape (channel, pixel).
        """
        projections = torch.cat([self.input_projection, self.delta * self.step_projection], 1)
        weight = (projections @ token_projection).flatten(0, 1)
        projected = (weight @ values).unflatten(0, (len(token_projection), 2, -1))
        inputs = functional.silu(projected[:, 0])
        steps = projected[:, 1]
        if "forward" in self._directions:
            states = scan_sequence(inputs, (steps + self.forward_bias).sigmoid_())
        else:
            states = torch.zeros_like(inputs)
        if "backward" in self._directions:
            gates = (steps + self.backward_bias).flip(0).sigmoid_()
            states = states + scan_sequence(inputs.flip(0), gates).flip(0)
        return states.flatten(0, 1)
