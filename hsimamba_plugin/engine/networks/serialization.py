"""Conversion between PyTorch networks and the contents of model files."""

from dataclasses import replace
from typing import Any

import safetensors.torch
import torch

from ...modelcard import ModelCard
from ...modelcard.file import HEADER_LENGTH_BYTES, build_metadata
from .common.base import Network
from .model_file import ModelTensors
from .registry import build_encoder, build_network


def serialize_network(network: Network, history: dict[str, Any]) -> bytes:
    """Return the bytes of a .hsimamba file for `network`, with `history` in its card."""
    tensors = {
        network.schema[name].key: tensor.cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    # The checksum in the metadata covers the tensors' bytes, which a first pass has to produce.
    plain_file = safetensors.torch.save(tensors)
    header_length = int.from_bytes(plain_file[:HEADER_LENGTH_BYTES], "little")
    tensor_bytes = plain_file[HEADER_LENGTH_BYTES + header_length :]
    card = replace(network.card, history=history)
    return safetensors.torch.save(tensors, build_metadata(card, tensor_bytes))


def export_tensors(network: Network) -> ModelTensors:
    """Return copies of the tensors of `network`, as `read_model_file` would return them."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def restore_network(card: ModelCard, tensors: ModelTensors) -> Network:
    """Return the network that `card` describes, with `tensors` loaded, in evaluation mode."""
    network = build_network(card, build_encoder(card.network, card.bands))
    network.load_state_dict({name: torch.from_numpy(array) for name, array in tensors.items()})
    return network.eval()
