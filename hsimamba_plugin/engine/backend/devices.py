"""Hardware detection and recovery from a full GPU. This module does not import torch."""

import ctypes
import os
import runpy
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ...core.feedback import Feedback
from .arrays import CPU, Result

# Only CUDA's allocator has its own exception class, so errors are recognised by their message.
_OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "ALLOC_FAILED",
)
# Each thread holds a tile in memory, and with more threads reading the file is the bottleneck.
_MAX_THREAD_COUNT = 8
# An optimised BLAS is several times faster than this, and the reference BLAS half as fast.
_MIN_OPTIMIZED_BLAS_FLOPS = 8e9


@dataclass(frozen=True)
class ComputeContext:
    """The resources of one job.

    Attributes:
        device: The device, as torch names it.
        executor: A thread pool with one thread per core.
        feedback: Receives the job's warnings and progress.
    """

    device: str
    executor: Executor
    feedback: Feedback


def run_with_cpu_fallback(
    task: Callable[[], Result],
    compute_context: ComputeContext,
    on_fallback: Callable[[ComputeContext], None],
    reduce_memory_use: Callable[[], bool] | None = None,
) -> Result:
    """Return the result of a task, and retry it whenever the GPU runs out of memory.

    Args:
        task: The computation. It must be safe to repeat.
        compute_context: The context in which `task` currently runs.
        on_fallback: Receives a CPU context, and must make `task` use it from then on.
        reduce_memory_use: Tried before the CPU. Returns whether it made `task` need less memory.

    Raises:
        RuntimeError: If `task` fails for another reason, or runs out of memory on the CPU.
    """
    while True:
        try:
            return task()
        except RuntimeError as error:
            if compute_context.device == CPU or not is_out_of_memory(error):
                raise
        # Outside the handler, the traceback no longer keeps the failed attempt's tensors alive.
        if reduce_memory_use is not None and reduce_memory_use():
            continue
        compute_context.feedback.warn("The GPU ran out of memory, so the job continues on the CPU.")
        compute_context = replace(compute_context, device=CPU)
        on_fallback(compute_context)


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` reports a failed allocation on the CPU or a GPU."""
    if isinstance(error, MemoryError):
        return True
    return any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)


def get_thread_count() -> int:
    """Return the number of compute threads: one per available core, up to a limit."""
    available_cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    return min(len(available_cores) or os.cpu_count() or 1, _MAX_THREAD_COUNT)


@cache
def is_gpu_possible() -> bool:
    """Return False only if torch is a CPU build, or a CUDA build without an NVIDIA driver."""
    torch_spec = find_spec("torch")
    if sys.platform == "darwin" or torch_spec is None or not torch_spec.origin:
        return True
    version_path = Path(torch_spec.origin).with_name("version.py")
    if not version_path.is_file():
        return True
    build_info = runpy.run_path(str(version_path))
    if not build_info.get("cuda"):
        return bool(build_info.get("hip"))
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


@cache
def has_optimized_blas() -> bool:
    """Return whether numpy's matrix product is fast, by timing it.

    A Linux distribution's numpy may use the reference BLAS, which is ten times slower.
    """
    weight = np.ones((32, 200), np.float32)
    values = np.ones((200, 1000), np.float32)
    # CPU time, so that other processes cannot change the choice, and with it a map's rounding.
    seconds = min(
        timeit.repeat(lambda: weight @ values, timer=time.thread_time, number=1, repeat=5)
    )
    operation_count = 2 * len(weight) * values.size
    return operation_count > _MIN_OPTIMIZED_BLAS_FLOPS * seconds
