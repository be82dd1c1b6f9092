from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import laplace

from hsimamba_plugin.engine.training.config import DetectorConfig
from hsimamba_plugin.engine.training.openset.detector import compute_smoothed_logits, fit_detector


def fit_first_classes(scene, class_count):
    """Fit the detector to the first classes only, and return the scene's encoded values."""
    network = scene.network
    network.card = replace(network.card, classes=network.card.classes[:class_count])
    labels = scene.labels.select_rows(scene.labels.class_indices < class_count)
    values = scene.dataset.features[:, : network.encoder.channel_count]
    fit_detector(network, scene.dataset, labels, values[:0], DetectorConfig())
    return values


@pytest.mark.parametrize("class_count", [1, 3])
def test_fit_detector_rejects_unlabelled_classes(scene, class_count):
    values = fit_first_classes(scene, class_count)
    is_detected = scene.network.detector(values.T) > 0
    assert (is_detected == (scene.truth < class_count)).float().mean() > 0.95


def test_compute_smoothed_logits_matches_laplacian_filter(scene):
    values = fit_first_classes(scene, 1)
    detector = scene.network.detector
    detector.smoothing_weight.fill_(0.5)
    logits = detector(values.T).view(48, 48).numpy()
    actual = compute_smoothed_logits(detector, values, scene.dataset.coordinates).view(48, 48)
    np.testing.assert_allclose(actual, logits + laplace(logits, mode="nearest") / 8, atol=1e-4)
