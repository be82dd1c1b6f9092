"""Exceptions that end a job early: invalid input, and cancellation."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import Any


class ErrorHint(Enum):
    """A next step that each interface words differently. The value is the default wording."""

    SET_UP_ENGINE = "Install torch, numpy, safetensors and spectral for the engine's Python."
    RETRY = "Run it again; if it fails again, reinstall the engine's packages."
    INSTALL_GPU_BUILD = "Set the device to automatic, or install a build of PyTorch for your GPU."
    IMPORT_PRODUCT = "Import the product first, and use the result."
    STACK_BANDS = "Stack them into one raster first, and use that."
    SELECT_BANDS = "Select the bands to display manually."


HintTexts = Mapping[ErrorHint, str]
# Spells an option, given its API keyword and its value. The value is None if the option is unset.
OptionFormatter = Callable[[str, Any], str]


def format_keyword(name: str, value: Any) -> str:
    """Return an option as Python spells it: `patch_size=9`, or the name alone if it is unset."""
    return name if value is None else f"{name}={value!r}"


class UserError(Exception):
    """An error that the user can correct by changing an input or an option.

    Attributes:
        message: The cause, followed by the next step unless `hint` gives it.
        hint: A next step whose wording depends on the interface.
        options: The value of each option that caused the error, by its API keyword. None marks an
            option that must be set. Values must be JSON types or paths, as they cross processes.
    """

    def __init__(
        self, message: str, hint: ErrorHint | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        self.message = message
        self.hint = hint
        self.options = {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in (options or {}).items()
        }
        super().__init__(message, hint, self.options)  # pickle rebuilds the error from these

    def format_message(
        self, hint_texts: HintTexts, format_option: OptionFormatter = format_keyword
    ) -> str:
        """Return the options, the message and the hint as one interface words them.

        Args:
            hint_texts: The interface's wording of the hints for which it has one.
            format_option: The interface's spelling of an option. An empty result omits the option.
        """
        text = self.message
        if self.hint is not None:
            text += " " + hint_texts.get(self.hint, self.hint.value)
        spellings = (format_option(name, value) for name, value in self.options.items())
        prefix = ", ".join(filter(None, spellings))
        return f"{prefix}: {text}" if prefix else text

    def __str__(self) -> str:
        return self.format_message({})


class Cancelled(Exception):
    """The user cancelled the job."""


@contextmanager
def attribute_errors(name: str, value: Any) -> Iterator[None]:
    """Attach an option to any `UserError` from the block that does not name one already.

    Args:
        name: The API keyword of the option that the block interprets.
        value: Its value, or None if it is unset.
    """
    try:
        yield
    except UserError as error:
        if error.options:
            raise
        raise UserError(error.message, error.hint, {name: value}) from error
