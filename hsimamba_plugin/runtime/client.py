"""An engine that runs jobs in child processes, and keeps one idle process between jobs."""

import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from ..core.feedback import Feedback
from ..protocol import RemoteCall
from .interpreter import find_current_python
from .job import Engine, Job, ResultCallback
from .messages import (
    EndJobMessage,
    ErrorMessage,
    PreloadTorchMessage,
    ProgressMessage,
    ResultMessage,
    WarningMessage,
)
from .process import EngineProcess

IDLE_TIMEOUT_SECONDS = 600.0
_END_JOB_TIMEOUT_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.1
_BUFFER_COUNT = 3
_MAX_PENDING_CALLS = 2 * _BUFFER_COUNT


class _PendingCall(NamedTuple):
    buffer_index: int | None  # of the shared buffer that the call's arguments occupy
    callback: ResultCallback | None


class _SubprocessJob(Job):
    """A job that has exclusive use of one engine process."""

    def __init__(self, process: EngineProcess, feedback: Feedback) -> None:
        super().__init__(feedback)
        self._process = process
        self._pending_calls: deque[_PendingCall] = deque()
        self._acquired_buffer_index: int | None = None
        self._error_reply: ErrorMessage | None = None

    def acquire_buffer(self, byte_count: int) -> np.ndarray:
        while not (free_indices := self._find_free_buffers()):
            self._receive_reply()
        self._acquired_buffer_index = min(free_indices)
        buffer = self._process.ensure_buffer(self._acquired_buffer_index, byte_count)
        return buffer.array[:byte_count]

    def wait(self) -> None:
        while self._pending_calls:
            self._receive_reply()

    def close(self) -> bool:
        """Discard the pending calls, and return whether the process can run another job."""
        self._process.send_request(EndJobMessage())
        if self._error_reply and self._error_reply.is_fatal:
            return False
        deadline = time.monotonic() + _END_JOB_TIMEOUT_SECONDS
        with suppress(queue.Empty):
            while self._process.is_running:
                reply = self._process.replies.get(timeout=max(deadline - time.monotonic(), 0))
                if reply is None or isinstance(reply, EndJobMessage):
                    return reply is not None
        return False

    def _find_free_buffers(self) -> set[int]:
        return set(range(_BUFFER_COUNT)) - {call.buffer_index for call in self._pending_calls}

    def _send_call(self, call: RemoteCall, callback: ResultCallback | None) -> None:
        self._feedback.check_cancelled()
        self._process.send_request(call)
        self._pending_calls.append(_PendingCall(self._acquired_buffer_index, callback))
        self._acquired_buffer_index = None
        while len(self._pending_calls) > _MAX_PENDING_CALLS or not self._process.replies.empty():
            self._receive_reply()

    def _receive_reply(self) -> None:
        """Handle the next reply, if one arrives within the poll interval."""
        self._feedback.check_cancelled()
        try:
            reply = self._error_reply or self._process.replies.get(timeout=_POLL_INTERVAL_SECONDS)
        except queue.Empty:
            return
        match reply:
            case None:
                # A signal to the process group can kill the engine before it ignores signals.
                self._feedback.check_cancelled()
                raise self._process.make_exit_error()
            case ErrorMessage():
                self._error_reply = reply  # The engine answers no later call of this job.
                raise reply.to_error()
            case ProgressMessage(fraction):
                self._progress_feedback.report_progress(fraction)
            case WarningMessage(text):
                self._feedback.warn(text)
            case ResultMessage(value):
                callback = self._pending_calls.popleft().callback
                if callback:
                    callback(value)


class SubprocessEngine(Engine):
    """Runs each concurrent job in its own process, and keeps one idle process for the next job."""

    def __init__(self, python: str, idle_timeout_seconds: float = IDLE_TIMEOUT_SECONDS) -> None:
        """Create the engine without starting a process.

        Args:
            python: Path of the interpreter that has the engine's packages.
            idle_timeout_seconds: Time after which an idle process is stopped.
        """
        self._python = python
        self._idle_timeout_seconds = idle_timeout_seconds
        self._lock = threading.RLock()
        self._idle_process: EngineProcess | None = None
        self._busy_processes: set[EngineProcess] = set()
        self._idle_timer: threading.Timer | None = None

    def warm_up(self, training: bool = False) -> None:
        """Start a process for the next job, and preload torch in it if `training` is true."""
        with self._lock:
            if self._busy_processes:
                return
            process = self._acquire_process()
            self._release_to_pool(process)
            if training:
                process.send_request(PreloadTorchMessage())

    @contextmanager
    def job(self, feedback: Feedback) -> Iterator[Job]:
        """Open a job that reports to `feedback`, in the idle process or in a new one."""
        with self._lock:
            process = self._acquire_process()
            self._busy_processes.add(process)
        job = _SubprocessJob(process, feedback)
        try:
            yield job
        finally:
            is_reusable = job.close()
            with self._lock:
                self._busy_processes.discard(process)
                if is_reusable and self._idle_process is None:
                    self._release_to_pool(process)
                else:
                    process.stop()

    def stop(self) -> None:
        """Stop all processes, including those that are running a job."""
        with self._lock:
            self._stop_idle_process()
            for process in self._busy_processes:
                process.stop()

    def _acquire_process(self) -> EngineProcess:
        process = self._idle_process
        if process is None or not process.is_running:
            self._stop_idle_process()
            return EngineProcess(self._python)
        self._cancel_idle_timer()
        self._idle_process = None
        return process

    def _release_to_pool(self, process: EngineProcess) -> None:
        self._idle_process = process
        self._idle_timer = threading.Timer(self._idle_timeout_seconds, self._stop_idle_process)
        self._idle_timer.daemon = True
        self._idle_timer.start()

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _stop_idle_process(self) -> None:
        with self._lock:
            self._cancel_idle_timer()
            if self._idle_process:
                self._idle_process.stop()
            self._idle_process = None


# Keyed by process ID and interpreter, because a forked process cannot use its parent's pipes.
_shared_engines: dict[tuple[int, str], SubprocessEngine] = {}


def get_shared_engine(python: str, training: bool = False) -> Engine:
    """Return the engine of an interpreter, and start its process while the caller reads input.

    The engine runs in a child process, so that QGIS and a batch survive its crash.

    Args:
        python: Path of the interpreter that has the engine's packages.
        training: Whether the next job trains, in which case torch is preloaded.
    """
    engine = _shared_engines.setdefault((os.getpid(), python), SubprocessEngine(python))
    engine.warm_up(training)
    return engine


def get_default_engine(training: bool = False) -> Engine:
    """Return the shared engine of the current interpreter, preloading torch if `training`."""
    return get_shared_engine(find_current_python() or sys.executable, training)


def stop_engines() -> None:
    """Stop the processes of all shared engines."""
    while _shared_engines:
        _, engine = _shared_engines.popitem()
        engine.stop()
