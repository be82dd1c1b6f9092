import numpy as np
from scipy.spatial.distance import cdist

from hsimamba_plugin.engine.networks.common.novelty_scoring import compute_inlier_score


def test_compute_inlier_score_matches_explicit_distances():
    rng = np.random.default_rng(0)
    spectra = rng.normal(1, 0.5, (4, 50))
    centres = rng.normal(0.4, 0.2, (3, 5))
    squared_radii = rng.uniform(0.1, 0.4, 3)
    norms = np.linalg.norm(spectra, axis=0)
    coordinates = np.vstack([spectra / norms, 0.25 * np.log(norms)]).T
    nearest_distances = (cdist(coordinates, centres, "sqeuclidean") / squared_radii).min(1)

    actual = compute_inlier_score(spectra, centres, squared_radii, brightness_angle=0.25)

    np.testing.assert_allclose(actual, 1 / (1 + nearest_distances**4))
