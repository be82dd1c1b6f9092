from dataclasses import astuple

import torch

from hsimamba_plugin.engine.adaptation.radiometric_basis import PerturbationStd
from hsimamba_plugin.engine.training.augmentation import RadiometricAugmentation
from hsimamba_plugin.engine.training.config import AugmentationConfig

NO_PERTURBATION = PerturbationStd(*(0.0 for _ in astuple(AugmentationConfig().residual_std)))


def test_perturb_features_applies_one_gain_to_each_run(scene):
    encoder = scene.network.encoder
    config = AugmentationConfig(residual_std=NO_PERTURBATION, perturbed_fraction=1.0)
    features = scene.dataset.features[:2000]
    perturbed = RadiometricAugmentation(encoder, config).perturb_features(features, 200)
    original_spectra = encoder.decode(features[:, : encoder.channel_count])
    perturbed_spectra = encoder.decode(perturbed[:, : encoder.channel_count])
    gains = (perturbed_spectra / original_spectra).view(200, -1)
    assert gains.std(dim=1).max() < 1e-3
    assert 0.8 < gains.mean(dim=1).std() / config.gain_std < 1.2


def test_select_strength_is_weaker_when_classes_differ_in_brightness_only(scene):
    encoder = scene.network.encoder
    augmentation = RadiometricAugmentation(encoder, AugmentationConfig())

    def measure_perturbation(spectra, class_indices):
        features = encoder.compute_uniform_features(spectra @ encoder.weight.T + encoder.bias)
        selected = augmentation.select_strength(features, class_indices, torch.device("cpu"))
        return (selected.perturb_features(features, 48) - features).std()

    is_bright = torch.arange(len(scene.spectra)) % 2
    spectra = scene.spectra.mean(dim=0) * (1 + 0.02 * is_bright[:, None])
    spectra += 30 * torch.randn_like(spectra)
    separable_size = measure_perturbation(scene.spectra, scene.truth)
    assert measure_perturbation(spectra, is_bright) < separable_size / 2


def test_compute_damping_matrix_limits_perturbation_variance_to_one(scene):
    augmentation = RadiometricAugmentation(scene.network.encoder, AugmentationConfig())
    mean = scene.dataset.features.mean(dim=0)
    scale = torch.full_like(mean, 100)
    shifts = (augmentation.perturb_features(mean.repeat(3000, 1), 3000) - mean) * scale
    damped = shifts @ augmentation.compute_damping_matrix(mean, scale)
    assert torch.linalg.eigvalsh(shifts.T.cov()).max() > 100
    assert 0.8 < torch.linalg.eigvalsh(damped.T.cov()).max() < 1.4
