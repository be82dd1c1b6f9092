"""The forward pass of the target detector, for numpy arrays and torch tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

from ...backend.arrays import Array, get_array_namespace
from ...backend.tiles import COLUMN_AXIS, ROW_AXIS, flatten_pixels, get_pairs, iterate_chunks
from ...statistics.kernels import compute_cauchy_kernel

_CPU_CHUNK_PIXELS = 1000  # their kernel matrix fits the CPU cache
_GPU_CHUNK_PIXELS = 64_000  # their kernel matrix fits any GPU
_NEIGHBOUR_COUNT = 4


@dataclass(frozen=True)
class TargetScorer:
    """Scores how much more a pixel resembles the labelled classes than the rest of the scene.

    The logit of the score is the sum of a matched filter and a Cauchy kernel regression.

    Attributes:
        matched_filter: Linear weights, shape (channel,).
        bias: Scalar added to the logit.
        kernel_scale: Scalar factor from encoded channels to the kernel's space; 0 until fitted.
        kernel_centres: Centres in the kernel's space, shape (centre, channel).
        kernel_weights: Regression coefficients, shape (centre,).
        smoothing_weight: Scalar fraction of a pixel's logit that comes from its four neighbours.
    """

    matched_filter: Array
    bias: Array
    kernel_scale: Array
    kernel_centres: Array
    kernel_weights: Array
    smoothing_weight: Array

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], prefix: str = "") -> Self:
        """Return a scorer that uses the `tensors` whose names are `prefix` plus a field's name."""
        return cls(**{field.name: tensors[prefix + field.name] for field in fields(cls)})

    def compute_logits(self, values: Array) -> Array:
        """Return the unsmoothed logit of each of the encoded `values` (channel, pixel)."""
        points = values * float(self.kernel_scale)
        kernel_terms = [
            self.kernel_weights @ compute_cauchy_kernel(self.kernel_centres, chunk)
            for (chunk,) in iterate_chunks(
                _CPU_CHUNK_PIXELS, points, gpu_chunk_size=_GPU_CHUNK_PIXELS
            )
        ]
        kernel_term = get_array_namespace(values).concatenate(kernel_terms)
        return kernel_term + self.matched_filter @ values + float(self.bias)

    def compute_tile_logits(self, values: Array, valid_mask: Array) -> Array:
        """Return the smoothed logits of a tile. Its outermost pixels lack some neighbours.

        Args:
            values: Encoded pixels, shape (channel, row, column).
            valid_mask: 1.0 for valid pixels and 0.0 for nodata, shape (row, column).
        """
        logits = self.compute_logits(flatten_pixels(values)).reshape(valid_mask.shape) * valid_mask
        return self.smooth_logits(logits, _sum_neighbours(logits), _sum_neighbours(valid_mask))

    def smooth_logits(self, logits: Array, neighbour_sums: Array, neighbour_counts: Array) -> Array:
        """Blend logits with the mean of four neighbours; a missing one counts as the pixel itself.

        Args:
            logits: The unsmoothed logit of each pixel.
            neighbour_sums: The sum of the logits of each pixel's valid neighbours.
            neighbour_counts: The number of those neighbours, from 0 to 4.
        """
        differences = neighbour_sums - neighbour_counts * logits
        return logits + float(self.smoothing_weight) * differences / _NEIGHBOUR_COUNT


def _sum_neighbours(values: Array) -> Array:
    """Return the sum of the four neighbours of each of `values` (row, column)."""
    sums = get_array_namespace(values).zeros_like(values)
    for axis in (COLUMN_AXIS, ROW_AXIS):
        first_sums, second_sums = get_pairs(sums, 1, axis)
        first_values, second_values = get_pairs(values, 1, axis)
        first_sums += second_values
        second_sums += first_values
    return sums
