import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hsimamba_plugin.geo.grid.reservoir import StratifiedReservoir


@given(seed=st.integers(0, 1000), batch_count=st.integers(1, 9), quota=st.integers(1, 30))
def test_reservoir_keeps_lowest_keys_for_any_batching(seed, batch_count, quota):
    rng = np.random.default_rng(seed)
    strata = rng.integers(-2, 3, 100)
    pixels = np.stack([strata, np.arange(100)])
    random_keys = rng.random(100)

    reservoir = StratifiedReservoir(2, quota)
    for batch in np.array_split(np.arange(100), batch_count):
        reservoir.add_pixels(pixels[:, batch], random_keys[batch])
        sample = reservoir.get_sample()

    order = random_keys.argsort()
    expected = [order[strata[order] == stratum][:quota] for stratum in range(-2, 3)]
    assert sample[1].tolist() == np.concatenate(expected).tolist()


def test_reservoir_breaks_ties_by_pixel_fields():
    reservoir = StratifiedReservoir(2, {0: 1, 1: 2})
    reservoir.add_pixels(np.array([[0, 0, 1, 1, 1], [9, 4, 7, 5, 6]]), np.zeros(5))
    assert reservoir.get_sample().tolist() == [[0, 1, 1], [4, 5, 6]]
