"""The torch backend, GPU selection, and control of torch's threads and random state."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from ...core.errors import ErrorHint, UserError
from ...core.feedback import Feedback
from ...protocol import DeviceInfo
from .arrays import CPU, Backend, Item, Result
from .tiles import DEFAULT_TILE_SIZE

log = logging.getLogger(__name__)

# For the default network. Other networks' tiles are smaller by the same factor as on the CPU.
_GPU_BYTES_PER_PIXEL = 8192
_MAX_GPU_TILE_SCALE = 10


class TorchBackend(Backend):
    """Computes with torch on `device`: "cpu", "cuda" or "mps"."""

    def __init__(self, device: str) -> None:
        self.device = device

    def from_numpy(self, array: np.ndarray) -> Tensor:
        """Return `array` as a tensor on this device."""
        tensor = torch.from_numpy(array)
        if self.device == "cuda":  # a copy from pinned memory overlaps with queued kernels
            return tensor.pin_memory().to(self.device, non_blocking=True)
        if self.device == "mps" and array.dtype != bool:  # MPS lacks several raster data types
            tensor = tensor.float()
        return tensor.to(self.device)

    def parallel_map(
        self, executor: Executor, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Apply `function` to `items` without gradients; `executor` is used on the CPU only."""

        @torch.no_grad()
        def call_without_gradients(item: Item) -> Result:
            _flush_denormals()
            return function(item)

        if self.device != CPU:
            return [call_without_gradients(item) for item in items]
        with limit_to_one_thread():
            return list(executor.map(call_without_gradients, items))

    def get_tile_size(self, cpu_tile_size: int) -> int:
        """Return `cpu_tile_size`, scaled on CUDA so that a tile fills half of the free memory."""
        if self.device != "cuda":
            return cpu_tile_size
        free_bytes, _ = torch.cuda.mem_get_info()
        pixel_count = free_bytes / 2 / _GPU_BYTES_PER_PIXEL
        return int(cpu_tile_size * min(pixel_count**0.5 / DEFAULT_TILE_SIZE, _MAX_GPU_TILE_SCALE))


def select_device(require_gpu: bool, feedback: Feedback) -> str:
    """Return the name of a working GPU, or else of the CPU.

    Args:
        require_gpu: Whether to raise an error instead of selecting the CPU.
        feedback: Receives a warning if a GPU is present but does not work.

    Raises:
        UserError: If `require_gpu` is true and no GPU works.
    """
    gpu = find_gpu()
    problem = _diagnose_gpu(gpu) if gpu else "finds no GPU"
    if gpu and not problem:
        return gpu
    if require_gpu:
        raise UserError(
            f"PyTorch {torch.__version__} {problem}.",
            ErrorHint.INSTALL_GPU_BUILD,
            options={"device": "gpu"},
        )
    if gpu:
        feedback.warn(f"PyTorch {torch.__version__} {problem}, so it uses the CPU.")
    return CPU


def find_gpu() -> str | None:
    """Return "cuda" or "mps" if this build of torch detects such a GPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def _diagnose_gpu(gpu: str) -> str | None:
    """Return why `gpu` is unusable, if it is: torch may lack its kernels, or it may be full."""
    try:
        torch.ones(1).to(gpu).add(1).item()
    except RuntimeError as error:
        log.debug("The GPU failed", exc_info=True)
        first_line = str(error).partition("\n")[0]
        return f"cannot use the GPU ({first_line})"
    return None


def get_gpu_info(gpu: str) -> DeviceInfo:
    """Return the protocol's description of `gpu`, which is "cuda" or "mps"."""
    if gpu == "cuda":
        return DeviceInfo("cuda", torch.cuda.get_device_name())
    return DeviceInfo("mps")


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit torch to one thread inside the block, for operations too small to parallelise."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@contextmanager
def seed_random_state(device: str, *seeds: int) -> Iterator[None]:
    """Seed torch's generators inside the block, and restore the caller's random state afterwards.

    Args:
        device: The device that draws random numbers in addition to the CPU.
        *seeds: Integers that together determine the random sequence.
    """
    _flush_denormals()
    with torch.random.fork_rng([torch.device(device)] if device == "cuda" else []):
        torch.manual_seed(hash(seeds) % 2**63)
        yield


def _flush_denormals() -> None:
    """Treat denormal numbers, which are many times slower, as 0. The setting is per thread."""
    torch.set_flush_denormal(True)
