"""The published network, against a literal implementation of the paper."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from hsimamba_plugin.engine.networks.model_file import read_model_file
from hsimamba_plugin.engine.networks.serialization import restore_network, serialize_network
from hsimamba_plugin.engine.training.schedules import build_patch_augmentations
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model


def make_convolution_kernel(linear, dimension_count):
    """Return a kernel of width 3 whose centre tap is `linear`, and whose other taps are random.

    On an input of size 1, the other taps see only padding.
    """
    kernel = torch.randn(*linear.weight.shape, *[3] * dimension_count)
    kernel[(..., *[1] * dimension_count)] = linear.weight
    return kernel


def run_algorithm_1(network, patch):
    """Classify a patch by the paper's lines 14 to 33, its spatial block and its classifier."""
    normalized = functional.layer_norm(
        patch.reshape(1, -1), [patch.numel()], network.norm.weight, network.norm.bias
    )
    combined = network.bypass(normalized) if network.bypass else 0
    for branch in network.branches:
        projected = branch.projection(normalized).reshape(1, 256, 1).flip(-1)
        kernel = make_convolution_kernel(branch.convolution, 1)
        convolved = functional.conv1d(projected, kernel, branch.convolution.bias, padding=1)
        state = torch.tanh(convolved + branch.transition * network.delta[None, :, None])
        combined = combined + branch.output_layer(state.mean(2))

    image = combined[:, :, None, None]
    spatial_layers = zip(network.spatial[::3], network.spatial[2::3], strict=True)
    for dilation, (linear, norm) in enumerate(spatial_layers, start=1):
        kernel = make_convolution_kernel(linear, 2)
        image = functional.conv2d(image, kernel, linear.bias, padding=dilation, dilation=dilation)
        image = functional.batch_norm(
            image.relu(), norm.running_mean, norm.running_var, norm.weight, norm.bias
        )
    return network.output_layer(network.hidden_layer(image.flatten(1)).relu())[0].softmax(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patch_size", "ablations"),
    [(1, []), (7, []), (15, []), (3, ["forward"]), (3, ["spatial"]), (3, ["forward", "backward"])],
)
@torch.no_grad()
def test_predict_tile_matches_algorithm_1(engine_job, tmp_path, patch_size, ablations):
    cube, truth = make_field_scene(30, bands=10)
    training = train_model(
        engine_job,
        cube,
        truth,
        make_random_mask(truth.shape, 0.04),
        epochs=1,
        architecture="published",
        patch_size=patch_size,
        without=ablations,
    )
    path = tmp_path / "model.hsimamba"
    network = restore_network(*read_model_file(training.save(path)))
    # Larger step sizes make the transition matrices matter.
    network.delta.uniform_(-0.5, 0.5, generator=torch.Generator().manual_seed(0))
    path.write_bytes(serialize_network(network, {}))

    model = engine_job.service.open_device("cpu").load_model(str(path))
    actual = classify_cube(model, cube).probabilities

    pixels = torch.tensor(cube.astype(np.float32)).permute(1, 2, 0)
    encoded = pixels @ network.encoder.weight.T + network.encoder.bias
    padded = functional.pad(encoded, (0, 0, *[patch_size // 2] * 4))
    for row, col in [(0, 0), (29, 13), (9, 10), (10, 10), (17, 29)]:
        expected = run_algorithm_1(network, padded[row : row + patch_size, col : col + patch_size])
        np.testing.assert_allclose(actual[:, row, col], expected, atol=2e-4)


@pytest.mark.slow
def test_training_reduces_loss_and_classifies_fields(engine_job):
    cube, truth = make_field_scene(noise=100)
    label_mask = make_random_mask(truth.shape)

    training = train_model(
        engine_job, cube, truth, label_mask, architecture="published", patch_size=3
    )

    losses = training.model.get_summary().loss
    assert losses[-1] < losses[0] / 2
    assert (classify_cube(training.model, cube).class_indices == truth).mean() > 0.85


def test_patch_augmentations_are_rotations_and_flips_of_paper():
    patch = np.arange(9).reshape(3, 3)
    rotated_45 = np.array([[1, 2, 5], [0, 4, 8], [3, 6, 7]])
    rotations = [patch, rotated_45, np.rot90(patch), np.rot90(rotated_45)]
    expected = [*rotations, patch[::-1], patch[:, ::-1]]

    np.testing.assert_array_equal(build_patch_augmentations(3).view(6, 3, 3), expected)
