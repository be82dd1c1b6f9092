import pytest
import torch

from hsimamba_plugin.engine.training.config import LibraryMixingConfig
from hsimamba_plugin.engine.training.library_mixing import add_library_mixtures


def mix_library(scene, spectra, class_indices, **options):
    config = LibraryMixingConfig(**options)
    return add_library_mixtures(
        scene.dataset, scene.network.encoder, spectra, class_indices, config
    )


def test_add_library_mixtures_sizes_classes_by_square_root(scene):
    class_indices = torch.tensor([0] * 16 + [1])
    _, labels = mix_library(scene, scene.spectra[:17], class_indices, pixel_count=100)
    assert labels.class_indices.bincount().tolist() == [80, 20]
    assert torch.equal(class_indices[labels.group_ids], labels.class_indices)


def test_add_library_mixtures_reproduces_spectra_when_mixing_is_disabled(scene):
    dataset, labels = mix_library(
        scene, scene.spectra[:20], scene.truth[:20], min_class_fraction=1.0, log_brightness_std=0.0
    )
    expected = scene.dataset.features[labels.group_ids]
    torch.testing.assert_close(dataset.features[labels.pixel_indices], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("gain", "is_out_of_domain"), [(1.0, False), (1.2, True)])
def test_add_library_mixtures_detects_other_sensor(scene, gain, is_out_of_domain):
    dataset, labels = mix_library(scene, gain * scene.spectra[:20], scene.truth[:20])
    assert dataset.out_of_domain_count == (len(labels) if is_out_of_domain else 0)
