"""Tests on real hardware. They need only torch, numpy, safetensors, pytest and hypothesis."""

import numpy as np
import pytest
import torch

from hsimamba_plugin.core.errors import UserError
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model

HAS_GPU = torch.cuda.is_available() or torch.backends.mps.is_available()


@pytest.mark.slow
@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
@pytest.mark.parametrize(("architecture", "patch_size"), [("default", 21), ("published", 7)])
def test_gpu_trained_model_gives_same_map_on_gpu_and_cpu(
    engine_job, tmp_path, architecture, patch_size
):
    cube, truth = make_field_scene(144, noise=150)
    training = train_model(
        engine_job,
        cube,
        truth,
        make_random_mask(truth.shape),
        device="gpu",
        architecture=architecture,
        patch_size=patch_size,
    )
    path = training.save(tmp_path / "model.hsimamba")

    gpu_map, cpu_map = (
        classify_cube(engine_job.service.open_device(device).load_model(path), cube).class_indices
        for device in ("gpu", "cpu")
    )

    assert np.mean(gpu_map == cpu_map) >= 0.999
    assert np.mean(gpu_map == truth) > 0.85


@pytest.mark.skipif(HAS_GPU, reason="a GPU is present")
def test_open_device_auto_selects_cpu_without_gpu(engine_job):
    assert engine_job.service.open_device("auto").get_info().kind == "cpu"


@pytest.mark.skipif(HAS_GPU, reason="a GPU is present")
def test_open_device_gpu_raises_without_gpu(engine_job):
    with pytest.raises(UserError, match="finds no GPU"):
        engine_job.service.open_device("gpu").get_info()
