import pytest
import torch

from hsimamba_plugin.engine.training.config import DensityConfig
from hsimamba_plugin.engine.training.openset.density import fit_novelty_clusters


@pytest.mark.parametrize("base_count", [0, 200])
def test_fit_novelty_clusters_accepts_other_material_only_with_base_values(scene, base_count):
    network = scene.network
    tilted_spectra = scene.spectra * torch.linspace(0.3, 1.7, scene.spectra.shape[1])
    tilted_values = tilted_spectra @ network.encoder.weight.T + network.encoder.bias
    scene_values = scene.dataset.features[:, : network.encoder.channel_count]
    base_values = tilted_values[:base_count]

    fit_novelty_clusters(network, scene.dataset, scene.labels, base_values, DensityConfig())

    def compute_inlier_fraction(values):
        return float((network.inference_model.compute_inlier_score(values.T) > 0.5).float().mean())

    assert compute_inlier_fraction(scene_values) > 0.9
    assert compute_inlier_fraction(tilted_values) == pytest.approx(min(base_count, 1), abs=0.1)
