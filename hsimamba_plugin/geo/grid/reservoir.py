"""Stratified random sampling of pixels that arrive in batches."""

from collections.abc import Mapping

import numpy as np

_MIN_PENDING_COUNT = 2**18  # pixels that may accumulate before the reservoir is pruned


class StratifiedReservoir:
    """Keeps the pixels with the lowest random keys in each stratum (bottom-k sampling).

    A pixel is a column of integer fields, of which the first is its stratum. Equal keys are ordered
    by the other fields, so the sample does not depend on the order of arrival.

    Args:
        field_count: Number of integers that describe a pixel.
        quota: Sample size of every stratum, or of each stratum by its number.

    Attributes:
        quota: The sample size, which may be lowered between batches.
    """

    def __init__(self, field_count: int, quota: int | Mapping[int, int]) -> None:
        self.quota = quota
        self._pixel_batches = [np.zeros((field_count, 0), np.int64)]
        self._key_batches = [np.zeros(0)]
        self._retained_count = 0
        self._pending_count = 0
        self._max_keys: dict[int, float] = {}  # the highest retained key of each full stratum

    def add_pixels(self, pixels: np.ndarray, random_keys: np.ndarray) -> None:
        """Add a batch of candidate pixels.

        Args:
            pixels: Integer fields, shape (field, pixel).
            random_keys: A random number for each pixel, shape (pixel,).
        """
        if self._max_keys:
            full_strata = np.array(list(self._max_keys))
            max_keys = np.array(list(self._max_keys.values()))
            indices = np.searchsorted(full_strata, pixels[0]).clip(max=len(full_strata) - 1)
            is_candidate = (random_keys <= max_keys[indices]) | (full_strata[indices] != pixels[0])
            pixels = pixels[:, is_candidate]
            random_keys = random_keys[is_candidate]
        self._pixel_batches.append(pixels)
        self._key_batches.append(random_keys)
        self._pending_count += len(random_keys)
        if self._pending_count > max(_MIN_PENDING_COUNT, self._retained_count):
            self._prune_to_quota()

    def get_sample(self) -> np.ndarray:
        """Return the current sample, shape (field, pixel), sorted by stratum and then by key."""
        self._prune_to_quota()
        return self._pixel_batches[0].copy()

    def _prune_to_quota(self) -> None:
        pixels = np.concatenate(self._pixel_batches, axis=1)
        keys = np.concatenate(self._key_batches)
        order = np.argsort(keys)
        if (np.diff(keys[order]) == 0).any():  # the slower sort is needed only to break ties
            order = np.lexsort((*pixels[:0:-1], keys))
        order = order[np.argsort(pixels[0, order], kind="stable")]

        strata, starts, stratum_indices = np.unique(
            pixels[0, order], return_index=True, return_inverse=True
        )
        quota = self.quota
        quotas = [quota if isinstance(quota, int) else quota[number] for number in strata.tolist()]
        stops = starts + np.array(quotas, np.int64)
        remaining_capacity = stops[stratum_indices] - np.arange(len(order))
        retained = order[remaining_capacity > 0]
        last_retained = order[remaining_capacity == 1]

        full_strata = pixels[0, last_retained].tolist()
        self._max_keys = dict(zip(full_strata, keys[last_retained].tolist(), strict=True))
        self._pixel_batches = [pixels[:, retained]]
        self._key_batches = [keys[retained]]
        self._retained_count = len(retained)
        self._pending_count = 0
