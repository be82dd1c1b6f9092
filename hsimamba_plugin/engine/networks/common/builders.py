"""Construction of PyTorch buffers and layers from a tensor schema."""

import torch
from torch import nn

from ....modelcard.tensor_schema import TensorSchema


def register_buffers(module: nn.Module, schema: TensorSchema) -> None:
    """Register on `module` the buffers in its `schema`, except those of its submodules."""
    for name, tensor in schema.items():
        if "." not in name and not tensor.is_parameter:
            dtype = getattr(torch, tensor.dtype)
            module.register_buffer(
                name, torch.full(tensor.shape, tensor.initial_value, dtype=dtype)
            )


def create_linear(schema: TensorSchema, path: str) -> nn.Linear:
    """Return the randomly initialised linear layer that `schema` describes at `path`."""
    output_size, input_size = schema[f"{path}.weight"].shape
    return nn.Linear(input_size, output_size, bias=f"{path}.bias" in schema)
