import numpy as np
from scipy import stats

from hsimamba_plugin.geo.grid.hashing import hash_coordinates


def test_hash_coordinates_equals_splitmix64():
    first_output_for_seed_zero = 0xE220A8397B1DCDAF
    assert hash_coordinates(0, np.array([0])).tolist() == [first_output_for_seed_zero]


def test_hash_coordinates_is_independent_of_point_order():
    rows, cols = np.indices((9, 7)).reshape(2, -1)
    order = np.random.default_rng(0).permutation(len(rows))
    expected = hash_coordinates(3, rows, cols)[order]
    np.testing.assert_array_equal(hash_coordinates(3, rows[order], cols[order]), expected)


def test_hash_coordinates_is_uniform_on_pixel_lattice():
    hashes = hash_coordinates(1, *np.indices((64, 64)).reshape(2, -1))
    assert len(np.unique(hashes)) == len(hashes)
    assert stats.kstest(hashes / 2.0**64, "uniform").pvalue > 0.01
