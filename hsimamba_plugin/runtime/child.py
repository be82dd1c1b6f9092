"""The entry point of the engine process, which serves requests in order until its input closes."""

import logging
import os
import queue
import signal
import threading
import time
import traceback
from contextlib import suppress
from typing import IO

from ..core.errors import Cancelled, ErrorHint, UserError
from ..core.feedback import Feedback
from ..engine.backend.devices import is_gpu_possible
from ..engine.backend.torch_loader import load_torch
from ..engine.service.host import JobHost
from ..protocol import RemoteCall
from .messages import (
    EndJobMessage,
    ErrorMessage,
    LogRecordMessage,
    MapBufferMessage,
    PreloadTorchMessage,
    ProgressMessage,
    Reply,
    ResultMessage,
    WarningMessage,
)
from .serialization import HANDSHAKE, MessageReader, write_message

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_SECONDS = 0.1


class _ClientConnection(Feedback):
    """The pipes to the client, which also serve as the feedback of the running job.

    A thread reads the requests, so that cancellation takes effect while a call is running.

    Attributes:
        requests: Requests that the main thread has yet to serve.
        cancel_event: Set from the cancellation or failure of a job until that job ends.
    """

    def __init__(self, request_stream: IO[bytes], reply_stream: IO[bytes]) -> None:
        self.requests = queue.SimpleQueue[RemoteCall | PreloadTorchMessage | EndJobMessage]()
        self.cancel_event = threading.Event()
        self._reply_stream = reply_stream
        self._reply_lock = threading.Lock()
        self._last_progress_time = 0.0
        reply_stream.write(b"\n" + HANDSHAKE)
        reader = MessageReader(request_stream)
        threading.Thread(target=self._read_requests, args=[reader], daemon=True).start()

    def _read_requests(self, reader: MessageReader) -> None:
        try:
            while True:
                request = reader.read_message()
                match request:
                    case MapBufferMessage(buffer_index, path):
                        reader.map_buffer(buffer_index, path)
                        self.send_reply(request)
                    case EndJobMessage():
                        self.cancel_event.set()
                        self.requests.put(request)
                    case RemoteCall() | PreloadTorchMessage():
                        self.requests.put(request)
        except (OSError, ValueError, MemoryError):
            traceback.print_exc()
        finally:
            os._exit(0)  # The client has exited, so do not wait for the running call.

    def send_reply(self, reply: Reply) -> None:
        with self._reply_lock:
            write_message(self._reply_stream, reply)

    def warn(self, text: str) -> None:
        self.send_reply(WarningMessage(text))

    def show(self, fraction: float, text: str) -> None:
        now = time.monotonic()
        if now - self._last_progress_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = now
            self.send_reply(ProgressMessage(fraction))

    def cancelled(self) -> bool:
        return self.cancel_event.is_set()


class _ForwardingLogHandler(logging.Handler):
    """Sends log records to the client."""

    def __init__(self, connection: _ClientConnection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        self._connection.send_reply(LogRecordMessage(record.name, record.levelno, text))


def main() -> None:
    """Serve jobs, one at a time, on the standard streams."""
    # The client handles these signals, and then ends the job or this process.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    connection = _connect_standard_streams()
    package_logger = logging.getLogger(__name__.partition(".")[0])
    package_logger.addHandler(_ForwardingLogHandler(connection))
    package_logger.setLevel(logging.DEBUG)
    if is_gpu_possible():
        _preload_torch()

    host = JobHost(connection)
    while True:
        request = connection.requests.get()
        match request:
            case PreloadTorchMessage():
                _preload_torch()
            case EndJobMessage():
                host.close()
                host = JobHost(connection)
                connection.cancel_event.clear()
                connection.send_reply(request)
            case RemoteCall():
                _serve_call(request, host, connection)


def _connect_standard_streams() -> _ClientConnection:
    """Move the client's pipes to private descriptors, and redirect stdin and stdout.

    Libraries print to stdout, and on Windows some block while another thread reads stdin.
    """
    connection = _ClientConnection(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return connection


def _preload_torch() -> None:
    with suppress(UserError):  # The first call that needs torch raises it again.
        load_torch()


def _serve_call(call: RemoteCall, host: JobHost, connection: _ClientConnection) -> None:
    """Run a call, and reply with its result or its error."""
    try:
        connection.send_reply(ResultMessage(host.run(call)))
        return
    except Cancelled:
        return
    except UserError as error:
        reply = ErrorMessage.from_error(error)
    except Exception as error:
        log.debug("%s failed", call.method, exc_info=True)
        first_line = str(error).partition("\n")[0]
        message = f"The engine failed ({type(error).__name__}: {first_line})."
        reply = ErrorMessage.from_error(UserError(message, ErrorHint.RETRY), is_fatal=True)
    connection.cancel_event.set()  # The queued calls depend on the one that failed.
    connection.send_reply(reply)
