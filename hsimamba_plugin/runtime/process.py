"""The client's handle on one engine process and its pipes."""

import logging
import queue
import subprocess  # nosec B404
import threading
from contextlib import suppress
from typing import Any

from ..core.errors import ErrorHint, UserError
from .interpreter import build_main_arguments, start_python
from .messages import LogRecordMessage, MapBufferMessage, Reply, Request
from .serialization import HANDSHAKE, MessageReader, SharedBuffer, write_message

log = logging.getLogger(__name__)

_ENVIRONMENT_VARIABLES = {
    # Thousands of tiles are allocated and freed. By default glibc would page each one in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    # Idle threads must not spin on the core that the client uses for reading.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Tiles are processed in parallel, one on each core, so numpy's BLAS must be single-threaded.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",
}
_SIGKILL_EXIT_CODE = -9
_MAX_STDERR_CHARACTERS = 300


class EngineProcess:
    """A child process that runs `runtime.child`.

    Each pipe has its own thread, so an unresponsive engine never blocks cancellation.

    Attributes:
        replies: Replies in order of arrival, followed by None when the process has exited.
        buffers: The shared buffers, by index.
    """

    def __init__(self, python: str) -> None:
        """Start the process with the interpreter at the path `python`."""
        self._python = python
        self._popen: Any = start_python(
            python,
            build_main_arguments("runtime.child"),
            env=_ENVIRONMENT_VARIABLES,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        log.debug("Started the engine: %s, process %d", python, self._popen.pid)
        self.replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        self.buffers: list[SharedBuffer] = []
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._unmapped_buffers: dict[str, SharedBuffer] = {}  # by path
        self._last_stderr_line = ""
        self._stderr_thread = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_thread.start()
        threading.Thread(target=self._read_replies, daemon=True).start()
        threading.Thread(target=self._write_requests, daemon=True).start()

    @property
    def is_running(self) -> bool:
        """Whether the process has not exited."""
        return self._popen.poll() is None

    def send_request(self, request: Request) -> None:
        """Queue `request` for sending, without blocking."""
        self._requests.put(request)

    def ensure_buffer(self, index: int, byte_count: int) -> SharedBuffer:
        """Return a shared buffer, after allocating it if it is missing or too small.

        Args:
            index: Index of the buffer, at most the number of existing buffers.
            byte_count: Minimum size.
        """
        if index == len(self.buffers) or len(self.buffers[index].array) < byte_count:
            buffer = SharedBuffer(byte_count)
            self.buffers[index : index + 1] = [buffer]
            # The engine maps it immediately, so that it is unlinked even if no call uses it.
            self._unmapped_buffers[buffer.path] = buffer
            self.send_request(MapBufferMessage(index, buffer.path))
        return self.buffers[index]

    def stop(self) -> None:
        """Kill the process, and remove the files of the buffers that it has not mapped."""
        self._requests.put(None)
        self._popen.kill()
        self._popen.wait()
        for buffer in list(self._unmapped_buffers.values()):
            buffer.unlink()

    def make_exit_error(self) -> UserError:
        """Stop a process whose output has closed, and return an error that explains its exit."""
        # Let it finish exiting first: killing it would replace its exit code.
        self._stderr_thread.join(timeout=1)
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(timeout=0.5)
        self.stop()

        stderr_line = self._last_stderr_line[:_MAX_STDERR_CHARACTERS]
        if stderr_line.startswith(("ModuleNotFoundError", "ImportError")):
            cause = stderr_line.partition(": ")[2]
            return UserError(
                f"The engine cannot run in {self._python} ({cause}).", ErrorHint.SET_UP_ENGINE
            )
        if self._popen.returncode == _SIGKILL_EXIT_CODE:
            cause = "it was killed, perhaps for lack of memory"
        else:
            cause = stderr_line or f"exit code {self._popen.returncode}"
        return UserError(f"The engine stopped unexpectedly ({cause}).", ErrorHint.RETRY)

    def _read_stderr(self) -> None:
        with self._popen.stderr as stream:
            for line in stream:
                if text := line.decode(errors="replace").strip():
                    log.debug("The engine printed: %s", text)
                    self._last_stderr_line = text

    def _read_replies(self) -> None:
        with self._popen.stdout as stream, suppress(EOFError, OSError, ValueError):
            if HANDSHAKE in stream:  # This consumes all lines up to the handshake.
                reader = MessageReader(stream)
                while True:
                    self._dispatch_reply(reader.read_message())
        self.replies.put(None)

    def _dispatch_reply(self, reply: Reply) -> None:
        match reply:
            case MapBufferMessage(path=path):
                self._unmapped_buffers[path].unlink()
                del self._unmapped_buffers[path]
            case LogRecordMessage(logger_name, level, text):
                logging.getLogger(logger_name).log(level, text)
            case _:
                self.replies.put(reply)

    def _write_requests(self) -> None:
        with suppress(OSError), self._popen.stdin as stream:
            while request := self._requests.get():
                write_message(stream, request, self.buffers)
