import numpy as np
from scipy.ndimage import uniform_filter
from scipy.spatial.distance import pdist

from hsimamba_plugin.accuracy.active_learning import build_candidates, select_candidates


def make_candidates(first_class_probability, top=0, left=0):
    probabilities = np.stack([first_class_probability, 1 - first_class_probability])
    valid_mask = np.ones(first_class_probability.shape, bool)
    return build_candidates(top, left, valid_mask, probabilities.max(axis=0), probabilities)


def test_build_candidates_matches_scipy_box_filter():
    probability = np.random.default_rng(0).random((9, 11))
    candidates = make_candidates(probability, top=100, left=200)
    coverage = uniform_filter(np.ones(probability.shape), 5, mode="constant")
    expected = uniform_filter(probability, 5, mode="constant") / coverage
    actual = expected[candidates.rows - 100, candidates.cols - 200]
    np.testing.assert_allclose(candidates.probabilities[:, 0], actual)


def test_select_candidates_starts_in_uncertain_area_and_avoids_overlap():
    probability = np.ones((20, 30))
    probability[:, 20:] = 0.5
    candidates = make_candidates(probability)
    label_distances = np.full(len(candidates), 4.0)
    selected = candidates.select(select_candidates(candidates, label_distances, 6, lambda: None))
    assert len(selected) == 6
    assert selected.cols[0] >= 20
    assert pdist(np.column_stack([selected.rows, selected.cols])).min() >= 5
