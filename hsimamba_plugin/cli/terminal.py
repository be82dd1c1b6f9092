"""The command's feedback: a log and a progress bar on stderr, and cancellation by signal."""

import logging
import signal
import sys
from contextlib import ExitStack
from typing import Any, Self

from tqdm import tqdm

from ..core.errors import ErrorHint
from ..core.feedback import Feedback, Interface
from ..core.package import PACKAGE_DIRECTORY
from ..options.spelling import format_argument

_BAR_FORMAT = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"


class _TqdmLogHandler(logging.Handler):
    """Writes log records to stderr without breaking the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        module_name = record.name.partition(".")[2]
        elapsed_seconds = record.relativeCreated / 1000
        tqdm.write(f"[{elapsed_seconds:.2f} {module_name}] {self.format(record)}", sys.stderr)


class TerminalFeedback(Feedback):
    """Feedback on a terminal. Enter it on the main thread: it installs signal handlers.

    Args:
        command: The name of the subcommand, which determines the spelling of options.
        quiet: Whether to log only warnings, and to hide the progress bar.
        verbose: Whether to also log the package's debug messages.
    """

    interface = Interface.COMMAND
    hint_texts = {
        ErrorHint.SET_UP_ENGINE: (
            "Install its packages with `pip install torch numpy safetensors spectral`."
        ),
        ErrorHint.RETRY: "Run it again; if it fails again, --verbose shows the details.",
        ErrorHint.STACK_BANDS: "Join them with `hsimamba stack`, and use the result.",
        ErrorHint.IMPORT_PRODUCT: "Convert the product with `hsimamba import`, and use the result.",
    }

    def __init__(self, command: str, *, quiet: bool, verbose: bool) -> None:
        self._command = command
        self._quiet = quiet
        self._verbose = verbose
        self._is_cancelled = False
        self._progress_bar: tqdm | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            previous_handler = signal.signal(signal_number, self._handle_signal)
            self._cleanup.callback(signal.signal, signal_number, previous_handler)
        if self._verbose:
            logger = logging.getLogger(PACKAGE_DIRECTORY.name)
            handler = _TqdmLogHandler()
            self._cleanup.callback(logger.setLevel, logger.level)
            self._cleanup.callback(logger.removeHandler, handler)
            logger.setLevel(logging.DEBUG)
            logger.addHandler(handler)
        else:
            logging.disable(logging.ERROR)  # Dask logs tracebacks of failures that are reported
            self._cleanup.callback(logging.disable, logging.NOTSET)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
        self._cleanup.close()

    def _handle_signal(self, signal_number: int, frame: Any) -> None:
        # The first signal cancels the job at its next check, so that it can clean up.
        if self._is_cancelled:
            raise KeyboardInterrupt
        self._is_cancelled = True

    def info(self, text: str) -> None:
        """Write `text` to stderr, unless quiet."""
        if not self._quiet:
            tqdm.write(text, sys.stderr)

    def warn(self, text: str) -> None:
        """Write `text` to stderr as a warning."""
        tqdm.write(f"Warning: {text}", sys.stderr)

    def show(self, fraction: float, text: str) -> None:
        """Update the progress bar, which is visible only if stderr is a terminal."""
        if self._progress_bar is None:
            is_hidden = self._quiet or not sys.stderr.isatty()
            self._progress_bar = tqdm(
                total=1, bar_format=_BAR_FORMAT, leave=False, disable=is_hidden, miniters=0
            )
        if text:
            self._progress_bar.set_description_str(text, refresh=False)
        self._progress_bar.update(min(fraction, 1) - self._progress_bar.n)

    def cancelled(self) -> bool:
        """Return whether SIGINT or SIGTERM was received."""
        return self._is_cancelled

    def format_option(self, name: str, value: Any) -> str:
        """Return the option as a command-line argument, such as `--patch-size 9`."""
        return format_argument(name, value, self._command)
