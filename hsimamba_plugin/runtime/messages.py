"""Control messages between a job and the engine process, in addition to `RemoteCall`."""

from dataclasses import dataclass
from typing import Any, Self

from ..core.errors import ErrorHint, UserError
from ..protocol import RemoteCall


@dataclass(frozen=True)
class MapBufferMessage:
    """Requests that the engine map a shared buffer. The engine echoes it when it has done so.

    Attributes:
        buffer_index: Index by which later messages refer to the buffer.
        path: The file to map. It replaces any earlier file with the same index.
    """

    buffer_index: int
    path: str


@dataclass(frozen=True)
class PreloadTorchMessage:
    """Requests that the engine import torch ahead of a training job. There is no reply."""


@dataclass(frozen=True)
class EndJobMessage:
    """Requests that the engine discard the current job. The engine echoes it when it is idle."""


@dataclass(frozen=True)
class ResultMessage:
    """The return `value` of the oldest pending call."""

    value: Any


@dataclass(frozen=True)
class ErrorMessage:
    """A `UserError` raised by the oldest pending call.

    Attributes:
        message: The error's message.
        hint_name: Name of the error's `ErrorHint`, if it has one.
        options: The options that caused the error, by API keyword.
        is_fatal: Whether the cause was an unexpected exception, so the process must not be reused.
    """

    message: str
    hint_name: str | None
    options: dict[str, Any]
    is_fatal: bool = False

    @classmethod
    def from_error(cls, error: UserError, is_fatal: bool = False) -> Self:
        """Return the message that carries `error`, with the flag `is_fatal`."""
        hint_name = error.hint.name if error.hint else None
        return cls(error.message, hint_name, error.options, is_fatal)

    def to_error(self) -> UserError:
        """Return the error that the engine raised."""
        hint = ErrorHint[self.hint_name] if self.hint_name else None
        return UserError(self.message, hint, self.options)


@dataclass(frozen=True)
class ProgressMessage:
    """The completed `fraction` of the running call, from 0 to 1."""

    fraction: float


@dataclass(frozen=True)
class WarningMessage:
    """The `text` of a warning for the user."""

    text: str


@dataclass(frozen=True)
class LogRecordMessage:
    """A record from one of the engine's loggers.

    Attributes:
        logger_name: Name of the logger.
        level: A level of the `logging` module.
        text: The formatted record.
    """

    logger_name: str
    level: int
    text: str


Request = RemoteCall | MapBufferMessage | PreloadTorchMessage | EndJobMessage
Reply = (
    ResultMessage
    | ErrorMessage
    | ProgressMessage
    | WarningMessage
    | LogRecordMessage
    | MapBufferMessage
    | EndJobMessage
)
