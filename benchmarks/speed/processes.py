"""Wall time and peak memory of whole commands."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

HSIMAMBA_COMMAND = (sys.executable, "-m", "hsimamba_plugin")
_POLL_SECONDS = 0.02
_POLLS_PER_CHILD_SEARCH = 10


@dataclass(frozen=True)
class Usage:
    """The resources that a command used.

    Attributes:
        seconds: Wall time.
        megabytes: Peak resident memory, summed over its processes, so shared pages count twice.
    """

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def build_qgis_command(algorithm_name: str, arguments: Sequence[str]) -> list[str]:
    """Return the qgis_process command for `algorithm_name`, with "NAME=value" `arguments`."""
    return ["qgis_process", "run", f"hsimamba:{algorithm_name}", "--", *arguments]


def measure_seconds(command: Sequence[object]) -> float:
    """Return the wall time of `command`, without the CPU load that polling its memory adds."""
    start_time = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return time.perf_counter() - start_time


def measure_usage(command: Sequence[object]) -> Usage:
    """Run `command`, and return its wall time and peak memory."""
    with tempfile.TemporaryFile() as log:
        start_time = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log)
        process_tree = [process]
        peak_bytes = 0
        poll_count = 0
        while process.poll() is None:
            with suppress(psutil.Error):  # a process has exited
                if poll_count % _POLLS_PER_CHILD_SEARCH == 0:
                    process_tree = [process, *process.children(recursive=True)]
                resident_bytes = sum(child.memory_info().rss for child in process_tree)
                peak_bytes = max(peak_bytes, resident_bytes)
            poll_count += 1
            time.sleep(_POLL_SECONDS)
        if process.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read().decode()[-2000:]}")
        return Usage(time.perf_counter() - start_time, peak_bytes / 1e6)
