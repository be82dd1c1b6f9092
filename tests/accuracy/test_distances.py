import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from hsimamba_plugin.accuracy.distances import PixelCoordinates, find_nearest_pixels


@given(
    query_count=st.integers(1, 3000),
    reference_count=st.integers(1, 3000),
    image_size=st.sampled_from([3, 100, 10**5]),
    seed=st.integers(0, 99),
)
def test_find_nearest_pixels_matches_scipy(query_count, reference_count, image_size, seed):
    rng = np.random.default_rng(seed)
    queries = rng.integers(image_size, size=(query_count, 2))
    references = rng.integers(image_size, size=(reference_count, 2))
    distances, indices = find_nearest_pixels(
        PixelCoordinates(np.zeros(query_count, int), *queries.T),
        PixelCoordinates(np.zeros(reference_count, int), *references.T),
    )
    np.testing.assert_allclose(distances, cKDTree(references).query(queries)[0])
    np.testing.assert_allclose(distances, np.hypot(*(queries - references[indices]).T))


def test_find_nearest_pixels_prefers_same_image():
    query = PixelCoordinates(*np.array([[1], [0], [0]]))
    references = PixelCoordinates(*np.array([[0, 1], [0, 3000], [0, 4000]]))
    distances, indices = find_nearest_pixels(query, references)
    assert distances.tolist() == [5000]
    assert indices.tolist() == [1]
