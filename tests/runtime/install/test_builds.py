"""Selecting a PyTorch build by platform, GPU and driver."""

import platform
import sys

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.runtime.install.builds import (
    CPU_BUILD,
    CUDA_BUILD,
    NvidiaGpu,
    find_nvidia_gpu,
    get_version_tags,
    select_build,
)


def get_tags_on_platform(system, build, gpu=None, machine="arm64"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "platform", system)
        patch.setattr(platform, "machine", lambda: machine)
        return get_version_tags(build, gpu)


@pytest.mark.parametrize(
    ("gpu", "expected_on_linux", "expected_on_windows"),
    [
        (None, (), ("cu132", "cu130")),
        (NvidiaGpu("RTX 4070", 8.9, 591), (), ("cu132", "cu130")),
        (NvidiaGpu("RTX 3060", 8.6, 552), ("cu126",), ("cu126",)),
        (NvidiaGpu("GTX 1080", 6.1, 581), ("cu126",), ("cu126",)),
        (NvidiaGpu("RTX 5080", 12.0, 576), ("cu128",), ("cu128",)),
    ],
)
def test_cuda_version_tags_depend_on_gpu_and_driver(gpu, expected_on_linux, expected_on_windows):
    assert get_tags_on_platform("linux", CUDA_BUILD, gpu) == expected_on_linux
    assert get_tags_on_platform("win32", CUDA_BUILD, gpu) == expected_on_windows
    assert select_build(gpu) is (CUDA_BUILD if gpu else CPU_BUILD)


@pytest.mark.parametrize(
    ("gpu", "message_pattern"),
    [
        (NvidiaGpu("GTX 1080", 6.1, 516), "516: update its driver"),
        (NvidiaGpu("K80", 3.7, 570), "570: install the CPU build"),
    ],
)
def test_cuda_build_is_rejected_for_unsupported_gpu(gpu, message_pattern):
    assert select_build(gpu) is CPU_BUILD
    with pytest.raises(UserError, match=message_pattern):
        get_tags_on_platform("win32", CUDA_BUILD, gpu)


@pytest.mark.parametrize(
    ("system", "expected"), [("linux", ("cpu",)), ("win32", ()), ("darwin", ())]
)
def test_cpu_build_needs_version_tag_only_on_linux(system, expected):
    assert get_tags_on_platform(system, CPU_BUILD) == expected


def test_cuda_build_is_rejected_on_macos():
    with pytest.raises(UserError, match="macOS has no CUDA"):
        get_tags_on_platform("darwin", CUDA_BUILD)


def test_cpu_build_is_rejected_on_intel_mac():
    with pytest.raises(UserError, match="Intel Macs.*conda-forge"):
        get_tags_on_platform("darwin", CPU_BUILD, machine="x86_64")


@pytest.mark.parametrize(
    ("stdout", "expected"),
    [
        (
            "GeForce GTX 1080, 6.1, 581.57\nTesla T4, 7.5, 581.57",
            NvidiaGpu("GeForce GTX 1080", 6.1, 581),
        ),
        ('Field "compute_cap" is not a valid field to query.', None),
        ("", None),
    ],
)
def test_find_nvidia_gpu_parses_first_line_of_nvidia_smi(tmp_path, monkeypatch, stdout, expected):
    fake_program = tmp_path / "nvidia-smi"
    fake_program.write_text(f"#!/bin/sh\necho '{stdout}'")
    fake_program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_nvidia_gpu() == expected
