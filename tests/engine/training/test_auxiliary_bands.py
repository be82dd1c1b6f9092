from types import SimpleNamespace

import torch

from hsimamba_plugin.engine.training.auxiliary_bands import fit_auxiliary_band_weights
from hsimamba_plugin.engine.training.config import TrainingConfig
from hsimamba_plugin.engine.training.dataset import LabelTensors, PixelDataset

INDICES = torch.arange(240)
CLASS_INDICES = INDICES // 120


def fit_weights(auxiliary_values, group_ids):
    """Fit the weights of auxiliary bands beside four uninformative spectral components."""
    features = torch.cat([0.5 * torch.randn(240, 4), auxiliary_values], dim=1)
    dataset = PixelDataset(
        features, INDICES[:, None].repeat(1, 2), INDICES, INDICES, features[:, :0]
    )
    encoder = SimpleNamespace(
        channel_count=features.shape[1], auxiliary_count=auxiliary_values.shape[1]
    )
    labels = LabelTensors(INDICES, CLASS_INDICES, group_ids)
    return fit_auxiliary_band_weights(dataset, encoder, labels, 2, TrainingConfig())


def test_fit_auxiliary_band_weights_keeps_informative_band_and_drops_noise():
    height = 2 * CLASS_INDICES - 1 + 0.1 * torch.randn(240)
    weights = fit_weights(torch.stack([height, torch.randn(240)], dim=1), INDICES // 10)
    assert weights[0] > 0.5
    assert weights[1] == 0


def test_fit_auxiliary_band_weights_uses_default_without_folds():
    weights = fit_weights(torch.randn(240, 1), group_ids=CLASS_INDICES)
    assert weights == TrainingConfig().auxiliary_bands.default_weight
