import numpy as np
import pytest
import spectral

from hsimamba_plugin.accuracy.separability import compute_jeffries_matusita


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_jeffries_matusita_matches_spectral_bhattacharyya_distance():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(5000, 4))
    second = rng.normal(0.5, 1, (5000, 4)) * [1, 1, 2, 0.7]
    image = np.stack([first, second])
    class_mask = np.repeat([[1], [2]], 5000, axis=1)
    bhattacharyya = spectral.bdist(*spectral.create_training_classes(image, class_mask, True))
    distances = compute_jeffries_matusita([first, second])
    assert distances[0, 1] == pytest.approx(2 * (1 - np.exp(-bhattacharyya)), abs=0.005)
    np.testing.assert_allclose(distances, distances.T)
    np.testing.assert_allclose(distances.diagonal(), 0, atol=1e-9)
