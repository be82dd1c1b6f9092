"""Processing's implementation of `Feedback`, and its wording of error hints."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qgis.core import QgsApplication, QgsProcessingException, QgsProcessingFeedback

from ..core.errors import Cancelled, ErrorHint, OptionFormatter
from ..core.feedback import Feedback, Interface, Progress
from ..runtime.install.builds import CPU_BUILD

# QGIS logs every progress text, so the remaining time is updated at most this often.
_ESTIMATE_INTERVAL_SECONDS = 10
_SETUP_ALGORITHM = '"Set up the engine" (hsimamba:setup)'
ERROR_HINTS = {
    ErrorHint.SET_UP_ENGINE: (
        f"Run {_SETUP_ALGORITHM} in the Processing Toolbox, or `qgis_process run hsimamba:setup -- "
        f"INSTALL=1`, which downloads up to {CPU_BUILD.download_mb} MB."
    ),
    ErrorHint.RETRY: (
        f"Run it again; if it fails again, {_SETUP_ALGORITHM} checks the installation."
    ),
    ErrorHint.INSTALL_GPU_BUILD: (
        f"Set the device to automatic, or install the GPU build with {_SETUP_ALGORITHM}."
    ),
    ErrorHint.IMPORT_PRODUCT: (
        'Convert the product with "Import a sensor product" (hsimamba:importproduct), and use the '
        "result."
    ),
    ErrorHint.STACK_BANDS: (
        'Join them with "Stack bands and layers" (hsimamba:stack), and use the result.'
    ),
    ErrorHint.SELECT_BANDS: "Choose its bands in Layer Properties.",
}


class ProcessingFeedback(Feedback):
    """Forwards a job's log and progress to Processing.

    Args:
        feedback: The run's `QgsProcessingFeedback`, or None to discard everything.
        option_formatter: Spells an option as a parameter of the running algorithm.
    """

    hint_texts = ERROR_HINTS
    interface = Interface.PROCESSING

    def __init__(self, feedback: Any, option_formatter: OptionFormatter) -> None:
        self._feedback = feedback or QgsProcessingFeedback()
        self._option_formatter = option_formatter
        self._displayed_progress = Progress(0)
        self._next_estimate_time = 0.0

    def info(self, text: str) -> None:
        """Log `text` as information."""
        self._feedback.pushInfo(text)

    def warn(self, text: str) -> None:
        """Log `text` as a warning."""
        self._feedback.pushWarning(text)

    def cancelled(self) -> bool:
        """Return whether the run was cancelled."""
        return self._feedback.isCanceled()

    def format_option(self, name: str, value: Any) -> str:
        """Return the option as a Processing parameter, such as `PATCH_SIZE=9`."""
        return self._option_formatter(name, value)

    def update(self, progress: Progress) -> None:
        """Update the progress bar, and the text if the stage changed or an estimate is due."""
        self._feedback.setProgress(100 * progress.fraction)
        now = time.monotonic()
        has_estimate = progress.seconds_left is not None
        is_new_stage = progress.stage not in ("", self._displayed_progress.stage)
        is_estimate_due = (
            has_estimate
            and progress.text != self._displayed_progress.text
            and now >= self._next_estimate_time
        )
        if is_new_stage or is_estimate_due:
            self._displayed_progress = progress
            self._next_estimate_time = now + _ESTIMATE_INTERVAL_SECONDS if has_estimate else 0.0
            self._feedback.setProgressText(progress.text)


class _QgisProcessFeedback(ProcessingFeedback):
    """The feedback under qgis_process, where SIGINT and SIGTERM cancel the run."""

    _is_terminated = False

    def handle_sigterm(self, signal_number: int, frame: Any) -> None:
        self._is_terminated = True

    def cancelled(self) -> bool:
        QgsApplication.processEvents()  # qgis_process receives Ctrl+C through its event loop
        return self._is_terminated or super().cancelled()


@contextmanager
def open_feedback(feedback: Any, option_formatter: OptionFormatter) -> Iterator[Feedback]:
    """Yield the `ProcessingFeedback` of one run, for its `feedback` and `option_formatter`.

    Raises:
        QgsProcessingException: If a run under qgis_process is cancelled, so that the exit status
            is not 0.
    """
    if QgsApplication.platform() != "qgis_process":
        yield ProcessingFeedback(feedback, option_formatter)
        return
    console_feedback = _QgisProcessFeedback(feedback, option_formatter)
    previous_handler = signal.signal(signal.SIGTERM, console_feedback.handle_sigterm)
    try:
        yield console_feedback
    except Cancelled:
        raise QgsProcessingException("Cancelled: no output was written.") from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)
