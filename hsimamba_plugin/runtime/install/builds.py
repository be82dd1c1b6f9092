"""The PyTorch builds that `setup` offers, and their selection by GPU and driver."""

import logging
import math
import platform
import shutil
import sys
from dataclasses import dataclass

from ...core.errors import UserError
from .command import run_command

log = logging.getLogger(__name__)

TORCH_INDEX_URL = "https://download.pytorch.org/whl/"


@dataclass(frozen=True)
class TorchBuild:
    """A PyTorch build. Sizes are rounded up, and are those of the largest platform.

    Attributes:
        title: Label in the user interface.
        download_mb: Download size of all the engine's packages, in megabytes.
        disk_mb: Their installed size, in megabytes.
    """

    title: str
    download_mb: int
    disk_mb: int

    @property
    def summary(self) -> str:
        """The title with both sizes."""
        return (
            f"{self.title} (downloads up to {self.download_mb / 1000:g} GB,"
            f" takes up to {self.disk_mb / 1000:g} GB on disk)"
        )


CPU_BUILD = TorchBuild("For the CPU, or an Apple GPU", download_mb=300, disk_mb=1200)
CUDA_BUILD = TorchBuild("For an NVIDIA GPU", download_mb=4000, disk_mb=7000)
BUILDS = (CPU_BUILD, CUDA_BUILD)


@dataclass(frozen=True)
class NvidiaGpu:
    """An NVIDIA GPU, as nvidia-smi reports it.

    Attributes:
        name: Product name.
        compute_capability: CUDA compute capability, such as 8.6.
        driver_version: Major version of the driver.
    """

    name: str
    compute_capability: float
    driver_version: int


@dataclass(frozen=True)
class _CudaRelease:
    version_tags: tuple[str, ...]  # newest first
    min_capability: float
    max_capability: float
    min_driver_version: int

    def is_compatible(self, gpu: NvidiaGpu) -> bool:
        return (
            self.min_capability <= gpu.compute_capability <= self.max_capability
            and gpu.driver_version >= self.min_driver_version
        )


# In order of preference. The limits come from the support matrix in PyTorch's RELEASE.md, and from
# NVIDIA's minor version compatibility.
_CUDA_RELEASES = (
    _CudaRelease(("cu132", "cu130"), 7.5, math.inf, min_driver_version=580),
    _CudaRelease(("cu126",), 5.0, 9.9, min_driver_version=525),
    _CudaRelease(("cu128",), 7.5, 12.9, min_driver_version=570),
)
_LATEST_CUDA_RELEASE = _CUDA_RELEASES[0]
_MIN_CAPABILITY = min(release.min_capability for release in _CUDA_RELEASES)


def find_nvidia_gpu() -> NvidiaGpu | None:
    """Return the first GPU, which is PyTorch's default, or None without a recent NVIDIA driver."""
    program = shutil.which("nvidia-smi")
    if not program:
        return None
    arguments = ["--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]
    try:
        result = run_command(program, arguments, timeout_seconds=20)
        name, capability, driver_version = result.output_lines[0].split(",")
        return NvidiaGpu(name, float(capability), int(driver_version.partition(".")[0]))
    except (UserError, ValueError, IndexError) as error:
        log.debug("nvidia-smi reports no GPU: %s", error)
        return None


def select_build(gpu: NvidiaGpu | None) -> TorchBuild:
    """Return the CUDA build if it supports `gpu`, and the CPU build otherwise."""
    return CUDA_BUILD if gpu and _find_cuda_release(gpu) else CPU_BUILD


def get_version_tags(build: TorchBuild, gpu: NvidiaGpu | None) -> tuple[str, ...]:
    """Return the local version tags of torch, such as "cu126", that provide a build.

    Args:
        build: The requested build.
        gpu: The GPU to support. If None, the latest CUDA release is assumed.

    Returns:
        The acceptable tags, newest first. There are none if `pip install torch` gives the build:
        that is the latest CUDA release on Linux, and the CPU build on Windows and macOS.

    Raises:
        UserError: The build does not exist for this platform, GPU or driver.
    """
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        raise UserError(
            "pip has no recent PyTorch for Intel Macs. Install pytorch, safetensors and spectral "
            "from conda-forge, and select that environment's Python as the existing interpreter."
        )
    if build is CPU_BUILD:
        return ("cpu",) if sys.platform == "linux" else ()
    if sys.platform == "darwin":
        raise UserError("macOS has no CUDA. Install the CPU build, which also uses Apple GPUs.")
    release = _require_cuda_release(gpu) if gpu else _LATEST_CUDA_RELEASE
    if release is _LATEST_CUDA_RELEASE and sys.platform == "linux":
        return ()
    return release.version_tags


def _find_cuda_release(gpu: NvidiaGpu) -> _CudaRelease | None:
    return next((release for release in _CUDA_RELEASES if release.is_compatible(gpu)), None)


def _require_cuda_release(gpu: NvidiaGpu) -> _CudaRelease:
    if release := _find_cuda_release(gpu):
        return release
    advice = "install the CPU build"
    if gpu.compute_capability >= _MIN_CAPABILITY:
        advice = f"update its driver, or {advice}"
    raise UserError(
        f"No build of PyTorch supports the {gpu.name} with driver {gpu.driver_version}: {advice}."
    )
