"""The default network classifies on the CPU without loading torch."""

import subprocess
import sys

import numpy as np
import pytest

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.engine.service import remote_objects
from hsimamba_plugin.runtime.local import LocalEngine
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model

CUBE, TRUTH = make_field_scene(noise=500)
CLASSIFY_SCRIPT = """
import sys
sys.path.append("tests")
from support.engine_driver import classify_cube, make_field_scene, make_identity_match
from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.engine.service import remote_objects
from hsimamba_plugin.engine.service.host import JobHost

remote_objects.has_optimized_blas = lambda: True
cube, truth = make_field_scene(noise=500)
model = JobHost(SILENT).service.open_device("cpu").load_model(sys.argv[1])
model.estimate_adaptation(make_identity_match(len(cube)), cube.reshape(len(cube), -1), True)
print((classify_cube(model, cube).class_indices == truth).mean(), "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def training():
    with LocalEngine().job(SILENT) as job:
        yield train_model(job, CUBE, TRUTH, make_random_mask(TRUTH.shape), detail="medium")


def test_default_network_classifies_without_importing_torch(training, tmp_path, root):
    command = [sys.executable, "-c", CLASSIFY_SCRIPT, training.save(tmp_path / "model.hsimamba")]

    accuracy, is_torch_imported = subprocess.check_output(command, cwd=root, text=True).split()

    assert float(accuracy) > 0.8
    assert is_torch_imported == "False"


def test_numpy_and_torch_backends_give_same_prediction(training, monkeypatch):
    valid_mask = ~make_random_mask(TRUTH.shape, seed=1)
    monkeypatch.setattr(remote_objects, "has_optimized_blas", lambda: True)
    expected = classify_cube(training.model, CUBE, valid_mask)

    monkeypatch.setattr(remote_objects, "has_optimized_blas", lambda: False)
    actual = classify_cube(training.model, CUBE, valid_mask)

    np.testing.assert_array_equal(actual.class_indices, expected.class_indices)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-4)
