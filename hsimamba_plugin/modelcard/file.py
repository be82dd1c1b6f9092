"""The header of a .hsimamba file: a safetensors file whose metadata holds the card as JSON."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import UserError
from ..core.limits import MAX_MODEL_BYTES
from . import migrations
from .card import ModelCard
from .specs import SPEC_CLASSES

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
HEADER_LENGTH_BYTES = 8  # a safetensors file starts with its header's length, in little-endian
_METADATA_KEY = "hsimamba"
_MAX_HEADER_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**20
# The exceptions that parsing arbitrary JSON as a card can raise.
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class ModelHeader:
    """A model file's card, and how its tensors differ from those of the current format.

    Attributes:
        card: The card, migrated to the current format.
        renamed_tensors: The current key of each tensor that the file stores under another key.
        missing_prefixes: Key prefixes of the tensors that the file's format lacks.
    """

    card: ModelCard
    renamed_tensors: Mapping[str, str] = field(default_factory=dict)
    missing_prefixes: tuple[str, ...] = ()


def read_card(path: str) -> ModelCard:
    """Read and validate the card of a model file.

    Args:
        path: A .hsimamba file of any released format.

    Raises:
        UserError: If the file is unreadable, damaged, not a model, or from a newer release.
    """
    return read_header(path).card


def read_header(path: str) -> ModelHeader:
    """Read and validate the header of the model file at `path`. Raises as `read_card` does."""
    file_name = Path(path).name
    try:
        format_version, data = _read_verified_json(path)
        if format_version == 1:
            data = migrations.migrate_format1_card(data)
        network_name = data["network"]["name"]
        if network_name not in SPEC_CLASSES:
            raise _create_version_error(file_name, f"a network called {str(network_name)[:40]!a}")
        card = ModelCard.from_dict(data)
        if not card.is_valid():
            raise ValueError("its card has inconsistent or out-of-range values")
    except OSError as error:
        raise UserError(
            f"Cannot read the model {path}: {error.strerror}. Select another file."
        ) from error
    except _PARSE_ERRORS as error:
        # Only a plain ValueError has a message that is meant for users.
        reason = str(error) if type(error) is ValueError else "its header is malformed"
        raise create_invalid_model_error(file_name, reason) from error
    log.debug("%s: format %d, %s", file_name, format_version, card.network)
    if format_version == 1:
        return ModelHeader(
            card, migrations.FORMAT1_RENAMED_TENSORS, migrations.FORMAT1_MISSING_PREFIXES
        )
    return ModelHeader(card)


def build_metadata(card: ModelCard, tensor_bytes: bytes) -> dict[str, str]:
    """Return the safetensors metadata of a model file.

    Args:
        card: The model's card.
        tensor_bytes: The part of the file that follows the header.
    """
    data = card.to_dict()
    checksum = compute_checksum(data, [tensor_bytes])
    stored = {"format_version": FORMAT_VERSION, "sha256": checksum, **data}
    return {_METADATA_KEY: json.dumps(stored, allow_nan=False)}


def compute_checksum(card_data: dict[str, Any], tensor_chunks: Iterable[bytes]) -> str:
    """Return the hexadecimal SHA-256 digest of a card and its tensors.

    The card is included because a corrupted class code or band scale also gives a wrong map.

    Args:
        card_data: The card's JSON object, without `format_version` and `sha256`.
        tensor_chunks: The part of the file that follows the header, in chunks of any size.
    """
    digest = hashlib.sha256(json.dumps(card_data).encode())
    for chunk in tensor_chunks:
        digest.update(chunk)
    return digest.hexdigest()


def create_invalid_model_error(file_name: str, reason: str) -> UserError:
    """Return the error that rejects the model `file_name`; `reason` is a lower-case clause."""
    return UserError(
        f"{file_name} is damaged or is not an HSIMamba model ({reason}). Copy the .hsimamba file "
        "again, or train a new model."
    )


def _create_version_error(file_name: str, feature: str) -> UserError:
    return UserError(f"{file_name} has {feature}, which this release cannot read. Update HSIMamba.")


def _read_verified_json(path: str) -> tuple[int, dict[str, Any]]:
    """Return the format version and the card's JSON object, after verifying the checksum."""
    with open(path, "rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        if file_size > MAX_MODEL_BYTES:
            raise ValueError(f"it exceeds the size limit of {MAX_MODEL_BYTES // 2**20} MB")
        header_length = int.from_bytes(file.read(HEADER_LENGTH_BYTES), "little")
        if not 0 < header_length <= _MAX_HEADER_BYTES:
            raise ValueError("it has no model header")
        tensor_byte_count = file_size - HEADER_LENGTH_BYTES - header_length
        if tensor_byte_count < 0:
            raise ValueError("it is truncated")

        header = json.loads(file.read(header_length))
        data = json.loads(header.pop("__metadata__")[_METADATA_KEY])
        format_version = data.pop("format_version")
        if format_version not in range(1, FORMAT_VERSION + 1):
            raise _create_version_error(Path(path).name, f"model format {str(format_version)[:20]}")
        if max(tensor["data_offsets"][1] for tensor in header.values()) > tensor_byte_count:
            raise ValueError("it is truncated")

        stored_checksum = data.pop("sha256")
        if stored_checksum != compute_checksum(data, iter(lambda: file.read(_CHUNK_BYTES), b"")):
            raise ValueError("its checksum does not match its contents")
    return format_version, data
