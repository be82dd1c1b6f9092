"""Hardware detection, and the retry after a GPU runs out of memory."""

import sys
from types import SimpleNamespace

import pytest

from hsimamba_plugin.engine.backend import devices
from hsimamba_plugin.engine.backend.devices import ComputeContext, run_with_cpu_fallback

OUT_OF_MEMORY = "CUDA out of memory."


def make_context(device, warnings):
    return ComputeContext(device, executor=None, feedback=SimpleNamespace(warn=warnings.append))


def make_failing_task(*error_messages):
    """Return a task that raises each of `error_messages` in turn, and then returns "result"."""
    remaining_messages = list(error_messages)

    def run_task():
        if remaining_messages:
            raise RuntimeError(remaining_messages.pop(0))
        return "result"

    return run_task


def test_run_with_cpu_fallback_retries_on_cpu_after_out_of_memory():
    warnings = []
    new_contexts = []

    actual = run_with_cpu_fallback(
        make_failing_task(OUT_OF_MEMORY), make_context("cuda", warnings), new_contexts.append
    )

    assert actual == "result"
    assert [context.device for context in new_contexts] == ["cpu"]
    assert len(warnings) == 1


def test_run_with_cpu_fallback_stays_on_gpu_while_memory_use_can_be_reduced():
    warnings = []
    new_contexts = []
    task = make_failing_task(OUT_OF_MEMORY, OUT_OF_MEMORY)

    run_with_cpu_fallback(task, make_context("cuda", warnings), new_contexts.append, lambda: True)

    assert new_contexts == []
    assert warnings == []


@pytest.mark.parametrize(
    ("device", "error_messages"),
    [
        ("cuda", ["shape mismatch"]),
        ("cpu", [OUT_OF_MEMORY]),
        ("cuda", [OUT_OF_MEMORY, "can't allocate memory"]),
    ],
)
def test_run_with_cpu_fallback_raises_when_cpu_cannot_help(device, error_messages):
    task = make_failing_task(*error_messages)
    with pytest.raises(RuntimeError, match=error_messages[-1]):
        run_with_cpu_fallback(task, make_context(device, []), lambda context: None)


@pytest.mark.skipif(sys.platform == "darwin", reason="every Mac has a GPU")
@pytest.mark.parametrize(
    ("version_source", "has_driver", "expected"),
    [
        ("cuda = hip = None", True, False),
        ("cuda = '13.0'", False, False),
        ("cuda = '13.0'", True, True),
        ("cuda, hip = None, '7.0'", False, True),
    ],
)
def test_is_gpu_possible_depends_on_torch_build_and_driver(
    tmp_path, monkeypatch, version_source, has_driver, expected
):
    def load_library(name):
        if not has_driver:
            raise OSError(name)
        return object()

    (tmp_path / "version.py").write_text(version_source)
    torch_spec = SimpleNamespace(origin=str(tmp_path / "__init__.py"))
    monkeypatch.setattr(devices, "find_spec", lambda name: torch_spec)
    monkeypatch.setattr(devices.ctypes, "CDLL", load_library)

    assert devices.is_gpu_possible.__wrapped__() is expected
