"""Reading and validating the tensors of a model file, without torch."""

import logging
from pathlib import Path

import numpy as np
import safetensors.numpy

from ...modelcard import ModelCard
from ...modelcard.file import create_invalid_model_error, read_header
from ...modelcard.tensor_schema import build_network_schema

log = logging.getLogger(__name__)

ModelTensors = dict[str, np.ndarray]  # by their names in the tensor schema


def read_model_file(path: str) -> tuple[ModelCard, ModelTensors]:
    """Return the card and the tensors of the .hsimamba file at `path`, of any released format.

    Raises:
        UserError: If the card is invalid, or the tensors do not match it or are not finite.
    """
    file_name = Path(path).name
    header = read_header(path)
    try:
        file_tensors = safetensors.numpy.load(Path(path).read_bytes())
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise create_invalid_model_error(file_name, "its tensors cannot be read") from error
    arrays = {header.renamed_tensors.get(key, key): array for key, array in file_tensors.items()}

    schema = build_network_schema(header.card)
    for tensor in schema.values():
        if tensor.key.startswith(header.missing_prefixes):
            arrays[tensor.key] = np.full(tensor.shape, tensor.initial_value, tensor.dtype)
    expected_layout = {tensor.key: (tensor.shape, tensor.dtype) for tensor in schema.values()}
    actual_layout = {key: (array.shape, array.dtype.name) for key, array in arrays.items()}
    if actual_layout != expected_layout:
        raise create_invalid_model_error(file_name, "its tensors do not match its card")
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise create_invalid_model_error(file_name, "its tensors contain NaN or infinity")

    log.debug("Read %d tensors from %s", len(file_tensors), file_name)
    # Copying makes the arrays aligned and writable.
    return header.card, {name: np.array(arrays[tensor.key]) for name, tensor in schema.items()}
