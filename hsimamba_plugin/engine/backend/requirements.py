"""The minimum PyTorch version. This module does not import torch, so it works with any version."""

from ...core.errors import UserError

# Earlier versions lack unsigned integer types, or the fused optimiser on the CPU.
MIN_TORCH_VERSION = (2, 5)


def check_torch_version(version: str) -> None:
    """Raise `UserError` if `version`, such as "2.4.1+cpu", is older than `MIN_TORCH_VERSION`."""
    major_minor = tuple(int(part) for part in version.split(".")[:2])
    if major_minor < MIN_TORCH_VERSION:
        min_version = ".".join(map(str, MIN_TORCH_VERSION))
        raise UserError(
            f"PyTorch {version} is too old: the engine requires {min_version} or later. If pip has "
            "no such build, as on Intel Macs, install pytorch, safetensors and spectral from "
            "conda-forge, and use that environment's Python."
        )
