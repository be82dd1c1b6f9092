import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from hsimamba_plugin.engine.training.dataset import LabelTensors


def test_find_patch_indices_matches_zero_padded_crop(scene):
    dataset = scene.dataset
    padded_image = np.pad(dataset.features[:, 0].view(48, 48), 2)
    for row, col in [(0, 0), (20, 47), (30, 9)]:
        indices = dataset.find_patch_indices(torch.tensor([48 * row + col]), patch_size=5)
        actual = dataset.pad_features()[indices[0], 0]
        np.testing.assert_array_equal(actual, padded_image[row : row + 5, col : col + 5])


def test_compute_proximity_matches_distance_transform_at_cell_corners(scene):
    is_reference = np.zeros((48, 48), bool)
    is_reference[[4, 40], [8, 28]] = True
    reference_indices = torch.tensor(np.flatnonzero(is_reference))
    actual = scene.dataset.compute_proximity(torch.arange(48 * 48), reference_indices, 10)
    expected = np.exp(-distance_transform_edt(~is_reference) / 10)
    np.testing.assert_allclose(actual.view(48, 48)[::4, ::4], expected[::4, ::4], rtol=1e-5)


def test_append_synthetic_pixels_gives_them_no_neighbours(scene):
    features = scene.dataset.features[:3] + 1
    dataset, indices = scene.dataset.append_synthetic_pixels(features, is_out_of_domain=True)
    assert torch.equal(dataset.features[indices], features)
    assert dataset.out_of_domain_count == 3
    assert not torch.isin(indices, torch.cat(dataset.scan_order.find_pairs(1))).any()


def test_concatenate_keeps_groups_separate():
    labels = LabelTensors(torch.arange(3), torch.tensor([0, 0, 1]), torch.tensor([0, 0, 4]))
    assert labels.concatenate(labels).group_ids.tolist() == [0, 0, 4, 5, 5, 9]
