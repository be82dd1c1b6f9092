import numpy as np
from scipy.ndimage import correlate
from scipy.spatial.distance import cdist

from hsimamba_plugin.engine.networks.common.detector_scoring import TargetScorer

RNG = np.random.default_rng(0)
SCORER = TargetScorer(
    matched_filter=RNG.normal(size=4),
    bias=-0.7,
    kernel_scale=0.5,
    kernel_centres=RNG.normal(size=(6, 4)),
    kernel_weights=RNG.normal(size=6),
    smoothing_weight=0.5,
)
VALUES = RNG.normal(size=(4, 30, 40))  # more pixels than one chunk holds


def test_compute_logits_sums_matched_filter_and_kernel_regression():
    pixels = VALUES.reshape(4, -1).T
    kernel = 1 / (1 + cdist(0.5 * pixels, SCORER.kernel_centres, "sqeuclidean"))
    expected = pixels @ SCORER.matched_filter + kernel @ SCORER.kernel_weights - 0.7

    np.testing.assert_allclose(SCORER.compute_logits(pixels.T), expected)


def test_compute_tile_logits_replaces_missing_neighbours_with_centre_pixel():
    logits = SCORER.compute_logits(VALUES.reshape(4, -1)).reshape(30, 40)
    weights = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 8
    expected = correlate(logits, weights, mode="nearest")

    np.testing.assert_allclose(SCORER.compute_tile_logits(VALUES, np.ones((30, 40))), expected)
