"""The wire format between the client and the engine process.

A message is one line of JSON, followed by the raw bytes of its arrays. An array that lies in a
`SharedBuffer` is sent by reference instead. Pickle is not used, because the two processes may have
different versions of Python and numpy.
"""

import json
import math
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import is_dataclass
from typing import IO, Any

import numpy as np

from .. import protocol
from ..core.errors import UserError
from ..modelcard import card, specs
from . import messages

# The engine's first line. The client discards what the interpreter prints before it.
HANDSHAKE = b"hsimamba\n"
SHARED_MEMORY_DIRECTORY = "/dev/shm"  # nosec B108
_MIN_FREE_SHARED_MEMORY_BYTES = 2**30
_ALLOCATION_BLOCK_BYTES = 2**20
# The dataclasses that a message may contain: those that these modules define or import.
_RECORD_TYPES: dict[str, Any] = {
    name: value
    for module in (protocol, card, specs, messages)
    for name, value in vars(module).items()
    if is_dataclass(value)
}


class SharedBuffer:
    """A memory-mapped temporary file, through which pixels reach the engine without a copy.

    Attributes:
        array: The mapped bytes, as uint8.
        path: Path of the file, valid until `unlink` is called.
    """

    def __init__(self, byte_count: int) -> None:
        """Allocate at least `byte_count` bytes, or raise `UserError`."""
        directory = _find_shared_memory_directory()
        try:
            with ExitStack() as stack:
                file = stack.enter_context(
                    tempfile.NamedTemporaryFile(prefix="hsimamba-", dir=directory)
                )
                # Allocate every block: with a sparse file, a full disk would crash the process.
                for _ in range(math.ceil(byte_count / _ALLOCATION_BLOCK_BYTES)):
                    file.write(bytes(_ALLOCATION_BLOCK_BYTES))
                file.flush()
                self.array = np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)
                self.path = file.name
                self._file = stack.pop_all()
        except OSError as error:
            location = directory or tempfile.tempdir or "the temporary directory"
            raise UserError(
                f"Cannot make a scratch file in {location} ({error.strerror}). Free some space "
                "there, or set TMPDIR to another directory."
            ) from error

    def unlink(self) -> None:
        """Remove the file, so that a crash cannot leak it. Existing mappings stay valid."""
        self._file.close()

    def find_offset(self, array: np.ndarray) -> int | None:
        """Return the byte offset of `array` in this buffer, or None if it lies outside."""
        offset = array.ctypes.data - self.array.ctypes.data
        return offset if 0 <= offset < len(self.array) else None


def _find_shared_memory_directory() -> str | None:
    """Return Linux's tmpfs if it has free space. A buffer on a disk stalls during each sync."""
    if sys.platform != "linux" or not os.access(SHARED_MEMORY_DIRECTORY, os.W_OK):
        return None
    free_bytes = shutil.disk_usage(SHARED_MEMORY_DIRECTORY).free
    return SHARED_MEMORY_DIRECTORY if free_bytes > _MIN_FREE_SHARED_MEMORY_BYTES else None


def write_message(stream: IO[bytes], message: Any, buffers: Sequence[SharedBuffer] = ()) -> None:
    """Serialize a message and flush the stream.

    Args:
        stream: The pipe to write to.
        message: JSON types, numpy values and registered dataclasses, nested to any depth. Tuples
            arrive as lists.
        buffers: Shared buffers, by index. An array inside one of them is sent by reference.
    """
    inline_arrays: list[np.ndarray] = []

    def encode_value(value: Any) -> Any:
        if is_dataclass(value):
            return {"$record": type(value).__name__, **vars(value)}
        return value.item() if isinstance(value, np.generic) else encode_array(value)

    def encode_array(array: np.ndarray) -> dict[str, Any]:
        header = {"$array": array.dtype.str, "shape": array.shape}
        for index, buffer in enumerate(buffers):
            offset = buffer.find_offset(array)
            if offset is not None:
                return {**header, "buffer": index, "offset": offset, "strides": array.strides}
        inline_arrays.append(np.ascontiguousarray(array))
        return header

    stream.write(json.dumps(message, default=encode_value).encode() + b"\n")
    for array in inline_arrays:
        stream.write(_view_bytes(array))
    stream.flush()


class MessageReader:
    """Deserializes the messages that `write_message` wrote to a stream."""

    def __init__(self, stream: Any) -> None:
        """Read from `stream`, a buffered binary file."""
        self._stream = stream
        self._mappings: dict[int, mmap.mmap] = {}

    def read_message(self) -> Any:
        """Return the next message, or raise `EOFError` if the writer has closed the stream."""
        line = self._stream.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return json.loads(line, object_hook=self._decode_object)

    def map_buffer(self, buffer_index: int, path: str) -> None:
        """Map the file at `path` as the shared buffer with index `buffer_index`."""
        # Windows opens a delete-on-close file only if this handle has the same flag.
        descriptor = os.open(path, os.O_RDWR | getattr(os, "O_TEMPORARY", 0))
        self._mappings[buffer_index] = mmap.mmap(descriptor, 0)
        os.close(descriptor)

    def _decode_object(self, fields: dict[str, Any]) -> Any:
        if "$record" in fields:
            return _RECORD_TYPES[fields.pop("$record")](**fields)
        if "$array" not in fields:
            return fields
        shape = fields["shape"]
        dtype = fields["$array"]
        if "buffer" in fields:
            mapping = self._mappings[fields["buffer"]]
            return np.ndarray(shape, dtype, mapping, fields["offset"], fields["strides"])
        array = np.empty(shape, dtype)
        if self._stream.readinto(_view_bytes(array)) < array.nbytes:
            raise EOFError
        return array


def _view_bytes(contiguous_array: np.ndarray) -> memoryview:
    return contiguous_array.reshape(-1).view(np.uint8).data
