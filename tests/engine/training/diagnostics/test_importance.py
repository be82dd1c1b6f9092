from types import SimpleNamespace

import pytest
import torch

from hsimamba_plugin.engine.training.config import ImportanceConfig
from hsimamba_plugin.engine.training.diagnostics.importance import compute_permutation_importance


def make_threshold_network():
    """Return a stub with eight bands and three classes, which reads the sign of band 2 alone."""

    def predict_spectra(values):
        is_positive = (values[:, 2] > 0).float()
        return torch.stack([1 - is_positive, is_positive, torch.zeros(len(values))])

    encoder = SimpleNamespace(
        decode=torch.clone, weight=torch.eye(8), bands=SimpleNamespace(spectral_count=8)
    )
    card = SimpleNamespace(classes=range(3))
    return SimpleNamespace(encoder=encoder, card=card, predict_spectra=predict_spectra)


def test_compute_permutation_importance_finds_the_only_range_that_is_read():
    class_indices = torch.arange(400) % 2
    values = 0.1 * torch.randn(400, 8)
    values[:, 2] += 2 * class_indices - 1
    importances = compute_permutation_importance(
        make_threshold_network(),
        values,
        class_indices,
        [[0, 1], [2, 3], [4, 7]],
        ImportanceConfig(),
    )
    for class_importances in importances[:2].tolist():
        assert class_importances == [0, pytest.approx(0.5, abs=0.1), 0]
    assert importances[2].isnan().all()  # the class without pixels
