"""Background jobs whose results are delivered on the main thread."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal

from ..core.errors import UserError
from ..core.feedback import Feedback, Interface
from ..processing.progress import ERROR_HINTS
from .error_text import format_error, format_option

log = logging.getLogger(__name__)

JobFunction = Callable[[Feedback], Any]
ResultCallback = Callable[[Any], None]


class _JobHandle(Feedback):
    """The feedback of one job, which also holds its callback and its cancellation flag."""

    hint_texts = ERROR_HINTS
    interface = Interface.PROCESSING

    def __init__(self, queue: "JobQueue", on_result: ResultCallback) -> None:
        self._queue = queue
        self.on_result = on_result
        self.is_cancelled = False

    def cancelled(self) -> bool:
        return self.is_cancelled

    def warn(self, text: str) -> None:
        if not self.is_cancelled:
            self._queue.warned.emit(text)

    def show(self, fraction: float, text: str) -> None:
        if not self.is_cancelled:
            self._queue.progress_changed.emit(round(100 * fraction))

    def format_option(self, name: str, value: Any) -> str:
        return format_option(name, value)


class JobQueue(QObject):
    """Runs jobs in order on one worker thread.

    Args:
        parent: The Qt owner.
        executor: Another queue's executor, to share its thread.

    Attributes:
        executor: The worker thread.
        failed: Signal with the message of a `UserError` from a job or from its callback.
        warned: Signal with the text of a job's warning.
        progress_changed: Signal with the running job's progress in percent.
        busy_changed: Signal that `is_busy` may have changed.
    """

    failed = pyqtSignal(str)
    warned = pyqtSignal(str)
    progress_changed = pyqtSignal(int)
    busy_changed = pyqtSignal()
    _job_finished = pyqtSignal(object, object)

    def __init__(self, parent: QObject, executor: ThreadPoolExecutor | None = None) -> None:
        super().__init__(parent)
        self.executor = executor or ThreadPoolExecutor(1, "hsimamba")
        self._pending: dict[_JobHandle, Future] = {}
        self._job_finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    @property
    def is_busy(self) -> bool:
        """Whether a job's result is still to be delivered."""
        return bool(self._pending)

    def start_job(self, function: JobFunction, on_result: ResultCallback) -> None:
        """Cancel all earlier jobs, and then enqueue `function` with its callback `on_result`."""
        self.cancel()
        self.enqueue_job(function, on_result)

    def enqueue_job(self, function: JobFunction, on_result: ResultCallback) -> None:
        """Run a job after the earlier ones.

        Args:
            function: Called on the worker thread with the job's feedback.
            on_result: Called on the main thread with the result, unless the job is cancelled.
        """
        handle = _JobHandle(self, on_result)

        def run_job() -> Any:
            handle.check_cancelled()
            return function(handle)

        future = self.executor.submit(run_job)
        self._pending[handle] = future
        future.add_done_callback(lambda finished: self._job_finished.emit(handle, finished))
        self.busy_changed.emit()

    def wait_for_results(self) -> None:
        """Block until all jobs have finished, and deliver their results immediately."""
        while self._pending:
            handle, future = next(iter(self._pending.items()))
            self._deliver_result(handle, future)

    def cancel(self) -> None:
        """Cancel the running job and the waiting ones. Their results are never delivered."""
        if not self._pending:
            return
        for handle in self._pending:
            handle.is_cancelled = True
        self._pending.clear()
        self.busy_changed.emit()

    def close(self) -> None:
        """Cancel all jobs, and wait until the worker thread has stopped."""
        self.cancel()
        self.executor.shutdown()

    def _deliver_result(self, handle: _JobHandle, future: Future) -> None:
        if self._pending.pop(handle, None) is None:  # cancelled, or delivered already
            return
        self.busy_changed.emit()
        try:
            handle.on_result(future.result())
        except UserError as error:
            log.debug("A background job of the dock failed", exc_info=True)
            self.failed.emit(format_error(error))
