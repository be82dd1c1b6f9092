import math
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hsimamba_plugin.core.feedback import Feedback
from hsimamba_plugin.engine.backend.devices import ComputeContext
from hsimamba_plugin.engine.training.config import SmoothingConfig, TrainingConfig
from hsimamba_plugin.engine.training.pseudolabels.ensemble import KernelEnsemble
from hsimamba_plugin.engine.training.pseudolabels.feature_views import FeatureViews
from hsimamba_plugin.engine.training.pseudolabels.labeller import (
    PseudoLabeller,
    compute_class_separability,
    estimate_smoothing_weight,
)
from hsimamba_plugin.engine.training.sampling import CrossValidationSplit


@pytest.mark.parametrize("smoothing_weight", [0.0, 0.55])
def test_predict_labels_separable_scene(scene, smoothing_weight):
    config = TrainingConfig()
    encoder = scene.network.encoder
    views = FeatureViews(scene.dataset, encoder, config.feature_views)
    split = CrossValidationSplit(scene.labels, 4, config.sampling)
    with ThreadPoolExecutor(1) as executor:
        context = ComputeContext("cpu", executor, Feedback())
        ensemble = KernelEnsemble(scene.dataset, views, split, [None], context, config.ensemble)
        labeller = PseudoLabeller(scene.dataset, encoder, ensemble, split, config)
        pseudolabels = labeller.predict(smoothing_weight)
    assert pseudolabels.smoothing_weight == smoothing_weight
    assert (pseudolabels.logits.argmax(dim=0) == scene.truth).float().mean() > 0.99


def test_compute_class_separability_is_zero_for_confused_classes_only():
    probabilities = torch.tensor([[1.0, 0.0, 0.0], [0.0, 0.5, 0.5]]).T
    expected = torch.tensor([[0.0, 1, 1], [1, 0, 0], [1, 0, 0]])
    torch.testing.assert_close(compute_class_separability(probabilities, 0.003), expected)


def test_compute_class_separability_is_one_over_e_at_overlap_scale():
    separability = compute_class_separability(torch.full((2, 10), 0.5), overlap_scale=0.5)
    assert float(separability[0, 1]) == pytest.approx(1 / math.e)


def test_estimate_smoothing_weight_needs_more_than_held_out_improvement():
    config = SmoothingConfig()
    assert estimate_smoothing_weight(config.max_z_score, 0, 0, config) < config.min_weight
    assert estimate_smoothing_weight(config.max_z_score, 1, 1, config) > 0.99
