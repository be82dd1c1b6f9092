"""Running a command to completion, with streamed output, a timeout and cancellation."""

import logging
import math
import os
import signal
import subprocess  # nosec B404
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...core.errors import UserError
from ..interpreter import start_python

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.2


@dataclass(frozen=True)
class CommandResult:
    """The result of a completed command.

    Attributes:
        exit_code: 0 on success.
        output_lines: The non-empty lines of stdout and stderr, stripped.
    """

    exit_code: int
    output_lines: list[str]

    @property
    def error_line(self) -> str:
        """The last line that mentions an error, or else the last line, or else the exit code."""
        error_lines = [line for line in self.output_lines if "error" in line.lower()]
        candidates = error_lines or self.output_lines or [f"exit code {self.exit_code}"]
        return candidates[-1].rstrip(".")


def run_command(
    program: str,
    arguments: Sequence[str],
    *,
    on_poll: Callable[[], None] = lambda: None,
    on_output: Callable[[str], None] = lambda line: None,
    env: dict[str, str] | None = None,
    timeout_seconds: float = math.inf,
) -> CommandResult:
    """Run a command in the environment that `start_python` sets up, and wait for it to exit.

    Args:
        program: Path of the executable.
        arguments: Its command-line arguments.
        on_poll: Called five times a second. If it raises, the command is killed.
        on_output: Called with each line of output, on the calling thread.
        env: Additional environment variables.
        timeout_seconds: Time after which the command is killed.

    Raises:
        UserError: The command cannot be started, or it timed out.
    """
    process = start_python(
        program,
        arguments,
        env={"PYTHONUNBUFFERED": "1", **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    deadline = time.monotonic() + timeout_seconds
    output_lines: list[str] = []
    reported_line_count = 0
    with process, ThreadPoolExecutor(max_workers=1) as executor:
        reader = executor.submit(_collect_lines, process.stdout, output_lines)
        try:
            while True:
                is_finished = bool(wait([reader], timeout=_POLL_INTERVAL_SECONDS).done)
                for line in output_lines[reported_line_count:]:
                    on_output(line)
                    reported_line_count += 1
                if is_finished:
                    exit_code = process.wait()
                    log.debug("%s exited with code %s", program, exit_code)
                    return CommandResult(exit_code, output_lines)
                on_poll()
                if time.monotonic() > deadline:
                    raise UserError(f"{program} timed out after {timeout_seconds:g} s. Try again.")
        except BaseException:
            _kill_process_group(process)
            raise


def _collect_lines(stream: Any, lines: list[str]) -> None:
    for line in stream:
        if text := line.strip():
            lines.append(text)


def _kill_process_group(process: subprocess.Popen) -> None:
    """Kill the process and its children, which would otherwise keep writing files."""
    if sys.platform == "win32":
        process.kill()  # The launcher of a virtual environment terminates its child.
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
