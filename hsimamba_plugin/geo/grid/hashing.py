"""Pseudo-random numbers that depend on coordinates, and not on the order of reading."""

import numpy as np

# The constants of SplitMix64. Each mixing step is a right shift and a multiplier.
_INCREMENT = 0x9E3779B97F4A7C15
_MIXING_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def hash_coordinates(seed: int, *coordinates: np.ndarray) -> np.ndarray:
    """Hash integer coordinates with SplitMix64.

    Args:
        seed: Any integer.
        *coordinates: One integer array per axis, each of shape (point,).

    Returns:
        A uint64 for each point, which depends only on `seed` and on that point's coordinates.
    """
    state = np.full(len(coordinates[0]), seed % 2**64, np.uint64)
    for axis_values in coordinates:
        state += axis_values.astype(np.uint64) + np.uint64(_INCREMENT)
        for shift, multiplier in _MIXING_STEPS:
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return state
