"""The wire format between the client and the engine process."""

import io
from pathlib import PurePosixPath

import numpy as np
import pytest

from hsimamba_plugin.core.errors import ErrorHint, UserError
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.runtime.messages import ErrorMessage, ResultMessage
from hsimamba_plugin.runtime.serialization import MessageReader, SharedBuffer, write_message


def serialize_message(message, buffers=()):
    stream = io.BytesIO()
    write_message(stream, message, buffers)
    return stream.getvalue()


def deserialize_message(payload):
    return MessageReader(io.BytesIO(payload)).read_message()


def test_message_round_trip_preserves_nested_records_and_arrays():
    transposed = np.arange(24, dtype="u2").reshape(2, 3, 4).T
    mask = np.array([True, False])
    message = ResultMessage([Window(1, 2, 3, 4), transposed, np.float32(0.5), {"mask": mask}])

    window, actual_array, scalar, mapping = deserialize_message(serialize_message(message)).value

    assert window == Window(1, 2, 3, 4)
    np.testing.assert_array_equal(actual_array, transposed, strict=True)
    assert scalar == 0.5
    np.testing.assert_array_equal(mapping["mask"], mask, strict=True)


def test_array_in_shared_buffer_is_sent_by_reference():
    buffer = SharedBuffer(20_000)
    expected = buffer.array[8:16_008].view("f4").reshape(40, 100).T
    expected[:] = np.random.default_rng(0).random(expected.shape)
    payload = serialize_message(ResultMessage(expected), [buffer])

    reader = MessageReader(io.BytesIO(payload))
    reader.map_buffer(0, buffer.path)
    buffer.unlink()

    assert len(payload) < 200
    np.testing.assert_array_equal(reader.read_message().value, expected)


@pytest.mark.parametrize("length", [0, 10, -1], ids=["empty", "inside-json", "inside-array"])
def test_read_message_raises_eof_when_stream_is_truncated(length):
    payload = serialize_message(ResultMessage(np.arange(5)))
    with pytest.raises(EOFError):
        deserialize_message(payload[:length])


@pytest.mark.parametrize("hint", [None, ErrorHint.INSTALL_GPU_BUILD])
def test_error_message_round_trip_preserves_options_and_hint(hint):
    options = {"epochs": np.int64(3), "model": PurePosixPath("a"), "field": None, "without": ["b"]}
    error = UserError("The options conflict.", hint, options)

    actual = deserialize_message(serialize_message(ErrorMessage.from_error(error))).to_error()

    assert actual.message == error.message
    assert actual.hint is hint
    assert actual.options == {"epochs": 3, "model": "a", "field": None, "without": ["b"]}
