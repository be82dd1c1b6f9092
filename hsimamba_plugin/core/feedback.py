"""Logging, progress reporting and cancellation for a running job."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Self

from .errors import Cancelled, HintTexts, UserError, format_keyword

_MIN_SECONDS_FOR_ESTIMATE = 0.5


@dataclass(frozen=True)
class Progress:
    """The progress of a job.

    Attributes:
        fraction: Completed fraction of the job, from 0 to 1.
        stage: Title of the current stage.
        seconds_left: Estimated remaining time of that stage, if there is an estimate.
    """

    fraction: float
    stage: str = ""
    seconds_left: float | None = None

    @property
    def text(self) -> str:
        """The stage and its remaining time, such as "Training, about 10 s left"."""
        if self.seconds_left is None:
            return self.stage
        if self.seconds_left > 90:
            return f"{self.stage}, about {round(self.seconds_left / 60)} min left"
        return f"{self.stage}, about {5 * int(self.seconds_left / 5) + 5} s left"


class Interface(Enum):
    """The user interface that started a job."""

    PROCESSING = auto()
    COMMAND = auto()
    PYTHON = auto()


class Level(Enum):
    """The severity of a log message."""

    INFO = auto()
    WARNING = auto()


@dataclass(frozen=True)
class Message:
    """A log message that a lower layer returns for the workflow to log and to report.

    Attributes:
        text: One or more complete sentences.
        level: The severity.
    """

    text: str
    level: Level = Level.INFO

    @classmethod
    def info(cls, text: str) -> Self:
        """Return an informational message with the given `text`."""
        return cls(text, Level.INFO)

    @classmethod
    def warning(cls, text: str) -> Self:
        """Return a warning with the given `text`."""
        return cls(text, Level.WARNING)


class Feedback:
    """Receives a job's log messages and progress, and can cancel the job.

    This base class discards everything. Override `info`, `warn`, `show` and `cancelled`.

    Attributes:
        hint_texts: The interface's wording of error hints.
        interface: The interface that started the job.
    """

    hint_texts: HintTexts = {}
    interface = Interface.PYTHON

    def info(self, text: str) -> None:
        """Log `text` as information."""

    def warn(self, text: str) -> None:
        """Log `text` as a warning."""

    def show(self, fraction: float, text: str) -> None:
        """Display the completed `fraction` of the job, from 0 to 1, and the status `text`."""

    def cancelled(self) -> bool:
        """Return whether the user has cancelled the job."""
        return False

    def update(self, progress: Progress) -> None:
        """Pass `progress` to `show`. Override this method to receive its separate fields."""
        self.show(progress.fraction, progress.text)

    def format_option(self, name: str, value: Any) -> str:
        """Return this interface's spelling of the API keyword `name` with its `value`."""
        return format_keyword(name, value)

    def format_error(self, error: UserError) -> str:
        """Return the message of `error`, with its options and hint in this interface's wording."""
        return error.format_message(self.hint_texts, self.format_option)

    def log_messages(self, messages: Iterable[Message]) -> None:
        """Log each of `messages` at its level."""
        for message in messages:
            log = self.warn if message.level is Level.WARNING else self.info
            log(message.text)

    def check_cancelled(self) -> None:
        """Raise `Cancelled` if the user has cancelled the job."""
        if self.cancelled():
            raise Cancelled

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction`, from 0 to 1, or raise `Cancelled`."""
        self.check_cancelled()
        self.update(Progress(fraction))

    def create_stage(self, start: float, end: float, title: str = "") -> "Feedback":
        """Return the feedback for one stage of the job, whose own progress runs from 0 to 1.

        Args:
            start: Completed fraction of this job when the stage starts.
            end: Completed fraction of this job when the stage ends.
            title: Status text. A stage with a title also estimates its remaining time.
        """
        return _StageFeedback(self, start, end, title)


class _StageFeedback(Feedback):
    """Forwards to a parent, and maps progress into the interval from `start` to `end`."""

    def __init__(self, parent: Feedback, start: float, end: float, title: str) -> None:
        self._parent = parent
        self._start = start
        self._end = end
        self._title = title
        self._first_step: tuple[float, float] | None = None  # time and fraction
        self.hint_texts = parent.hint_texts
        self.interface = parent.interface
        self.report_progress(0)

    def info(self, text: str) -> None:
        self._parent.info(text)

    def warn(self, text: str) -> None:
        self._parent.warn(text)

    def cancelled(self) -> bool:
        return self._parent.cancelled()

    def format_option(self, name: str, value: Any) -> str:
        return self._parent.format_option(name, value)

    def update(self, progress: Progress) -> None:
        fraction = progress.fraction
        if self._title and not progress.stage:
            progress = Progress(fraction, self._title, self._estimate_seconds_left(fraction))
        parent_fraction = self._start + fraction * (self._end - self._start)
        self._parent.update(replace(progress, fraction=parent_fraction))

    def _estimate_seconds_left(self, fraction: float) -> float | None:
        """Extrapolate the rate since the first step, which excludes the stage's start-up time."""
        if not 0 < fraction < 1:
            return None
        now = time.monotonic()
        if self._first_step is None:
            self._first_step = (now, fraction)
        first_time, first_fraction = self._first_step
        elapsed_seconds = now - first_time
        if elapsed_seconds < _MIN_SECONDS_FOR_ESTIMATE or fraction <= first_fraction:
            return None
        return elapsed_seconds * (1 - fraction) / (fraction - first_fraction)


SILENT = Feedback()
