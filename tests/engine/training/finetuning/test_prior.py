from dataclasses import replace

import torch

from hsimamba_plugin.engine.training.config import DensityConfig, FineTuningConfig, TrainingConfig
from hsimamba_plugin.engine.training.finetuning.prior import BaseModelPrior
from hsimamba_plugin.engine.training.finetuning.replay import generate_replay_samples
from hsimamba_plugin.engine.training.openset.density import fit_scene_mixture


def make_prior(scene, base_class_indices=(0, 1, 2, 3)):
    """Return the prior of a base model that predicts the scene's true classes."""
    dataset = replace(scene.dataset, base_probabilities=torch.eye(4)[scene.truth])
    base = scene.network
    return BaseModelPrior(base, base_class_indices, dataset, base.encoder, TrainingConfig())


def test_select_ensemble_priors_offers_both_when_base_is_accurate(scene):
    base_prior, no_prior = make_prior(scene).select_ensemble_priors(scene.labels)
    assert torch.equal(base_prior.argmax(dim=0), scene.truth)
    assert no_prior is None


def test_select_ensemble_priors_drops_inaccurate_base(scene):
    assert make_prior(scene, (1, 2, 3, 0)).select_ensemble_priors(scene.labels) == [None]


def test_sample_confident_pixels_follows_new_labels_where_base_disagrees(scene):
    labels = replace(scene.labels, class_indices=scene.labels.class_indices.clamp(max=2))
    confident = make_prior(scene).sample_confident_pixels(labels, max_per_class=20)
    assert confident.class_indices.bincount().tolist() == [20, 20, 20]
    assert torch.equal(confident.class_indices, scene.truth[confident.pixel_indices].clamp(max=2))


def test_merge_class_separability_keeps_values_of_base_pairs(scene):
    scene.network.class_separability.copy_(torch.arange(16).view(4, 4))
    actual = make_prior(scene, (2, -1, 0)).merge_class_separability(torch.full((3, 3), -1.0))
    assert actual.tolist() == [[10, -1, 8], [-1, -1, -1], [2, -1, 0]]


def test_generate_replay_samples_reproduces_mean_and_variance_of_scene(scene):
    fit_scene_mixture(scene.network, scene.dataset, scene.labels, None, DensityConfig())
    replay = generate_replay_samples(scene.network, FineTuningConfig())
    channel_count = scene.network.encoder.channel_count
    values = replay.features[:, :channel_count]
    expected = scene.dataset.features[:, :channel_count]
    mean = replay.weights @ values
    total_variance = replay.weights @ (values - mean).square().sum(dim=1)
    torch.testing.assert_close(mean, expected.mean(dim=0), atol=0.05, rtol=0)
    torch.testing.assert_close(total_variance, expected.var(dim=0).sum(), atol=0, rtol=0.1)
