"""The engine on a fake GPU, compared with the CPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import SILENT, Feedback
from hsimamba_plugin.engine.backend import torch_backend
from hsimamba_plugin.engine.service import remote_objects
from hsimamba_plugin.engine.service.host import JobHost
from hsimamba_plugin.protocol import FitOptions, RemoteCall
from hsimamba_plugin.runtime.local import LocalEngine
from support import fake_gpu
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model

CUBE, TRUTH = make_field_scene(96, bands=12, noise=100)
LABEL_MASK = make_random_mask(TRUTH.shape, 0.01)
FALLBACK_WARNING = "The GPU ran out of memory, so the job continues on the CPU."
parametrize_networks = pytest.mark.parametrize(
    "spec_options",
    [{}, {"architecture": "published", "patch_size": 3, "hidden_size": 32}],
    ids=["default", "published"],
)


class RecordingFeedback(Feedback):
    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)


@pytest.fixture
def gpu(monkeypatch):
    with fake_gpu.FakeGpu() as gpu:
        monkeypatch.setattr(torch_backend, "find_gpu", lambda: fake_gpu.DEVICE.type)
        monkeypatch.setattr(remote_objects, "is_gpu_possible", lambda: True)
        monkeypatch.setattr(torch, "autocast", gpu.autocast)
        yield gpu


@pytest.fixture
def feedback():
    return RecordingFeedback()


@pytest.fixture
def host(gpu, feedback):
    """A job that runs on the test's thread, where the fake GPU is active."""
    host = JobHost(feedback)
    yield host
    host.close()


@pytest.fixture(scope="module")
def smoothing_model(tmp_path_factory):
    """The path of a model that uses both scans, and its class map on the CPU."""
    with LocalEngine().job(SILENT) as job:
        training = train_model(job, CUBE, TRUTH, LABEL_MASK, detail="medium")
        return SimpleNamespace(
            path=training.save(tmp_path_factory.mktemp("model") / "model.hsimamba"),
            class_indices=classify_cube(training.model, CUBE).class_indices,
        )


def load_on_gpu(host, path):
    return host.service.open_device("gpu").load_model(path)


def test_fake_gpu_rejects_mixed_devices(gpu):
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, 2).to(fake_gpu.DEVICE) + torch.ones(2)


def test_fake_gpu_autocast_changes_dtype_of_products(gpu):
    ones = torch.ones(2, 2).to(fake_gpu.DEVICE)
    with pytest.raises(RuntimeError, match="dtype"), torch.autocast("cuda"):
        torch.lerp(ones @ ones, ones, 0.5)


@pytest.mark.slow
@parametrize_networks
def test_gpu_inference_and_training_match_cpu(gpu, host, feedback, tmp_path, spec_options):
    cpu_training = train_model(host, CUBE, TRUTH, LABEL_MASK, **spec_options)
    expected = classify_cube(cpu_training.model, CUBE)
    path = cpu_training.save(tmp_path / "model.hsimamba")
    assert gpu.operation_count == 0

    actual = classify_cube(load_on_gpu(host, path), CUBE)
    assert gpu.operation_count > 20
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-4)
    # Novelty is a difference of nearly equal squares, which amplifies rounding errors.
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-3)

    gpu.operation_count = 0
    gpu_training = train_model(host, CUBE, TRUTH, LABEL_MASK, device="gpu", **spec_options)
    assert gpu.operation_count > 1000
    actual = classify_cube(gpu_training.model, CUBE)
    assert np.mean(actual.class_indices == expected.class_indices) > 0.97

    labels = gpu_training.labels
    fold = gpu_training.trainer.fit_and_predict(labels, labels, FitOptions(epochs=2), [[0]])
    assert np.mean(fold.probabilities.argmax(1) == labels.class_indices) > 0.8
    assert feedback.warnings == []


@pytest.mark.slow
def test_fine_tuning_runs_on_gpu(gpu, host, tmp_path):
    path = train_model(host, CUBE, TRUTH, LABEL_MASK).save(tmp_path / "model.hsimamba")

    tuned = train_model(host, CUBE, TRUTH, LABEL_MASK & (TRUTH < 2), base=load_on_gpu(host, path))

    assert gpu.operation_count > 1000
    assert np.mean(classify_cube(tuned.model, CUBE).class_indices == TRUTH) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("max_tensor_bytes", "expected_warnings"),
    [
        (900_000, []),
        (500_000, [FALLBACK_WARNING]),
        (200_000, [FALLBACK_WARNING]),
        (100, [FALLBACK_WARNING]),
    ],
)
def test_classifier_shrinks_tiles_then_uses_cpu_when_gpu_is_full(
    smoothing_model, gpu, host, feedback, max_tensor_bytes, expected_warnings
):
    model = load_on_gpu(host, smoothing_model.path)
    gpu.max_tensor_bytes = max_tensor_bytes

    actual = classify_cube(model, CUBE)

    np.testing.assert_array_equal(actual.class_indices, smoothing_model.class_indices)
    assert feedback.warnings == expected_warnings


@pytest.mark.slow
@parametrize_networks
def test_training_finishes_on_cpu_when_gpu_is_full(gpu, host, feedback, spec_options):
    gpu.max_tensor_bytes = 20_000

    training = train_model(host, CUBE, TRUTH, LABEL_MASK, device="gpu", epochs=3, **spec_options)

    assert feedback.warnings == [FALLBACK_WARNING]
    assert len(training.model.get_summary().loss) == 3


def test_open_device_auto_selects_cpu_when_gpu_fails(gpu, host, feedback):
    gpu.max_tensor_bytes = 0
    assert host.service.open_device("auto").get_info().kind == "cpu"
    assert "cannot use the GPU (CUDA out of memory.)" in feedback.warnings[0]


def test_open_device_gpu_raises_when_gpu_fails(gpu, host):
    gpu.max_tensor_bytes = 0
    with pytest.raises(UserError, match="cannot use the GPU") as raised:
        host.service.open_device("gpu")
    assert raised.value.options == {"device": "gpu"}


def test_host_reports_cpu_out_of_memory_as_user_error(host, monkeypatch):
    monkeypatch.setattr(host.service, "open_device", lambda: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UserError, match="ran out of memory"):
        host.run(RemoteCall(0, "open_device", (), {}))


def test_training_rejects_old_torch_version(host, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.2.2")
    with pytest.raises(UserError, match="2.2.2 is too old.*conda-forge"):
        train_model(host, CUBE, TRUTH, LABEL_MASK)
