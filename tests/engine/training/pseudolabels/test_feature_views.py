from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from hsimamba_plugin.engine.training.config import FeatureView, FeatureViewConfig
from hsimamba_plugin.engine.training.pseudolabels.feature_views import FeatureViews


def compute_view(scene, view):
    views = FeatureViews(scene.dataset, scene.network.encoder, FeatureViewConfig())
    return views.get_features(view)


@pytest.mark.parametrize("view", FeatureView)
def test_get_features_separates_classes(scene, view):
    features = compute_view(scene, view)
    class_means = torch.stack([features[scene.truth == index].mean(dim=0) for index in range(4)])
    assert (torch.cdist(features, class_means).argmin(dim=1) == scene.truth).float().mean() > 0.99


def test_standardized_bands_preserve_distances_between_decoded_spectra(scene):
    encoder = scene.network.encoder
    spectra = encoder.decode(scene.dataset.features[:50, : encoder.channel_count])
    expected = pdist(spectra / encoder.get_band_statistics()[1])
    actual = pdist(compute_view(scene, FeatureView.STANDARDIZED_BANDS)[:50])
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_normalized_spectra_ignore_brightness(scene):
    encoder = scene.network.encoder
    features = scene.dataset.features.clone()
    features[1] = encoder.compute_uniform_features(
        2 * scene.spectra[0] @ encoder.weight.T + encoder.bias
    )
    scene.dataset = replace(scene.dataset, features=features)
    normalized = compute_view(scene, FeatureView.NORMALIZED_SPECTRA)
    assert (normalized[1] - normalized[0]).norm() < 0.05 * (normalized[2] - normalized[0]).norm()
