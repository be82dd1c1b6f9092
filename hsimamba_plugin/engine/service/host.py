"""Dispatch of one job's remote calls to the engine's objects."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...core.errors import UserError
from ...core.feedback import Feedback
from ...protocol import RemoteCall, RemoteObject
from ..backend.arrays import CPU
from ..backend.devices import ComputeContext, get_thread_count, is_out_of_memory
from .remote_objects import Service


class JobHost:
    """Owns the threads and the remote objects of one job, which reports to `feedback`.

    Attributes:
        service: The root object, whose id is 0.
    """

    def __init__(self, feedback: Feedback) -> None:
        self._feedback = feedback
        self._executor = ThreadPoolExecutor(get_thread_count())
        self.service = Service(ComputeContext(CPU, self._executor, feedback))
        self._objects: dict[int, RemoteObject] = {0: self.service}

    def run(self, call: RemoteCall) -> Any:
        """Execute `call` and return its result, or None if the result is a remote object.

        Raises:
            Cancelled: If the job has been cancelled.
            UserError: If the engine runs out of memory.
        """
        self._feedback.check_cancelled()
        method = getattr(self._objects[call.object_id], call.method)
        try:
            result = method(*call.args, **call.kwargs)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            raise UserError(
                "The engine ran out of memory. Close other programs, and run the job again."
            ) from error
        if call.result_id is None:
            return result
        self._objects[call.result_id] = result
        return None

    def close(self) -> None:
        """Cancel the job's pending tasks, and stop its threads."""
        self._executor.shutdown(cancel_futures=True)
