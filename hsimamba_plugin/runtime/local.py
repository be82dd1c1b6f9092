"""An engine that runs in the current process, for programs that can safely import torch."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np

from ..core.feedback import Feedback
from ..protocol import RemoteCall
from .job import Engine, Job, ResultCallback

_MAX_PENDING_CALLS = 3  # lets the caller read ahead while the engine computes
_POLL_INTERVAL_SECONDS = 0.1


class LocalEngine(Engine):
    """Runs each job on its own worker thread."""

    @contextmanager
    def job(self, feedback: Feedback) -> Iterator[Job]:
        """Open a job that reports to `feedback`."""
        job = _LocalJob(feedback)
        try:
            yield job
        finally:
            job.close()


class _BufferedFeedback(Feedback):
    """Stores the worker thread's reports, so that only the caller's thread uses its feedback."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self.is_cancelled = False
        self.warnings: deque[str] = deque()

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def show(self, fraction: float, text: str) -> None:
        self.fraction = fraction

    def cancelled(self) -> bool:
        return self.is_cancelled


class _LocalJob(Job):
    def __init__(self, feedback: Feedback) -> None:
        # Imported here, so that this module loads without the engine's packages.
        from ..engine.service.host import JobHost

        super().__init__(feedback)
        self._worker_feedback = _BufferedFeedback()
        self._host = JobHost(self._worker_feedback)
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._pending_calls: deque[tuple[Future, ResultCallback | None]] = deque()

    def acquire_buffer(self, byte_count: int) -> np.ndarray:
        return np.empty(byte_count, np.uint8)

    def wait(self) -> None:
        while self._pending_calls:
            self._wait_for_oldest_call()

    def close(self) -> None:
        self._worker_feedback.is_cancelled = True
        self._executor.shutdown(cancel_futures=True)
        self._host.close()

    def _send_call(self, call: RemoteCall, callback: ResultCallback | None) -> None:
        self._worker_feedback.fraction = 0
        future = self._executor.submit(self._host.run, call)
        self._pending_calls.append((future, callback))
        while len(self._pending_calls) > _MAX_PENDING_CALLS:
            self._wait_for_oldest_call()

    def _wait_for_oldest_call(self) -> None:
        future, callback = self._pending_calls.popleft()
        self._feedback.check_cancelled()
        while not wait([future], timeout=_POLL_INTERVAL_SECONDS).done:
            self._feedback.check_cancelled()
            self._progress_feedback.report_progress(self._worker_feedback.fraction)
        while self._worker_feedback.warnings:
            self._feedback.warn(self._worker_feedback.warnings.popleft())
        result = future.result()
        if callback:
            callback(result)
