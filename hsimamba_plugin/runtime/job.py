"""The interface through which workflows call the engine, in whichever process it runs.

`protocol` declares the remote objects and their methods.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

import numpy as np

from ..core.feedback import SILENT, Feedback
from ..protocol import RemoteCall, RemoteObject, Service

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
ResultCallback = Callable[[Any], None]

_SERVICE_OBJECT_ID = 0


class Job(ABC):
    """A sequence of remote calls, which the engine runs in order.

    A call blocks only if it returns a value. Calls that return None or a remote object are
    asynchronous, so their errors are raised by a later call or by `wait`.
    """

    def __init__(self, feedback: Feedback) -> None:
        """Send warnings to `feedback`, and poll it for cancellation."""
        self._feedback = feedback
        self._progress_feedback = SILENT
        self._object_ids = itertools.count(_SERVICE_OBJECT_ID + 1)

    @property
    def service(self) -> Service:
        """The root remote object, which creates all others."""
        return cast(Service, _ObjectProxy(self, Service, _SERVICE_OBJECT_ID))

    def submit(
        self,
        callback: Callable[[Result], None],
        method: Callable[Parameters, Result],
        *args: Parameters.args,
        **kwargs: Parameters.kwargs,
    ) -> None:
        """Call a remote method asynchronously.

        Args:
            callback: Receives the result on this thread, during a later call or `wait`.
            method: A bound method of a remote object.
            *args: Positional arguments of the method.
            **kwargs: Keyword arguments of the method.
        """
        proxy = cast(_MethodProxy, method)
        self._send_call(RemoteCall(proxy.object_id, proxy.name, args, kwargs), callback)

    @contextmanager
    def report_progress(self, feedback: Feedback) -> Iterator[None]:
        """Report the progress of the block's calls to `feedback`, and wait for them on exit."""
        self._progress_feedback = feedback
        try:
            yield
            self.wait()
        finally:
            self._progress_feedback = SILENT

    @abstractmethod
    def acquire_buffer(self, byte_count: int) -> np.ndarray:
        """Return a uint8 array of `byte_count` bytes that the next call passes without a copy."""

    @abstractmethod
    def wait(self) -> None:
        """Wait until all pending calls have completed."""

    @abstractmethod
    def _send_call(self, call: RemoteCall, callback: ResultCallback | None) -> None:
        """Queue `call`, and pass its result to `callback` when it arrives."""


class Engine(ABC):
    """An executor of jobs."""

    @abstractmethod
    def job(self, feedback: Feedback) -> AbstractContextManager[Job]:
        """Open a job that reports to `feedback`, and that stops when `feedback` is cancelled."""


@dataclass(frozen=True)
class _ObjectProxy:
    """A remote object. Its fields are private so that they cannot shadow a remote method."""

    _job: Job
    _interface: type[RemoteObject]
    _object_id: int

    def __getattr__(self, name: str) -> "_MethodProxy":
        return_type = _get_return_type(getattr(self._interface, name))
        return _MethodProxy(self._job, self._object_id, name, return_type)


@cache
def _get_return_type(method: Callable) -> type:
    return get_type_hints(method)["return"]


@dataclass(frozen=True)
class _MethodProxy:
    """A bound method of a remote object."""

    job: Job
    object_id: int
    name: str
    return_type: type

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        job = self.job
        if self.return_type is type(None):
            job._send_call(RemoteCall(self.object_id, self.name, args, kwargs), None)
            return None
        if issubclass(self.return_type, RemoteObject):
            result_id = next(job._object_ids)
            job._send_call(RemoteCall(self.object_id, self.name, args, kwargs, result_id), None)
            return _ObjectProxy(job, self.return_type, result_id)
        results: list[Any] = []
        job.submit(results.append, self, *args, **kwargs)
        job.wait()
        return results[0]
