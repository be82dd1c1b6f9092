"""An edge-aware recursive filter in the form of a selective state-space scan.

The scan has no trained weights. Along a row or a column its state is h[t] = a[t] h[t - 1] + u[t].
As in Mamba (Gu and Dao 2023), the gate a = exp(-step) depends on the input: here the step grows
with the contrast between the two pixels, so the state propagates within a field and resets at its
boundary. Rows are scanned in both directions, then columns. The result is divided by the same scan
of a constant image, which makes it a weighted mean.

The recurrence is unrolled by recursive doubling (Hillis and Steele 1986) and truncated at a fixed
radius, so a pixel's result does not depend on the tiling.

Tiles are flattened. Values that wrap from one row into the next stay in the cropped margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ...backend.arrays import Array, add_product, allocate_like, get_array_namespace, is_on_cpu
from ...backend.tiles import compute_contrast, crop_axis, get_pairs

_MAX_STEP = 12.0  # beyond it the gate is effectively 0
_MAX_DOUBLING_COUNT = 4
_CPU_CHUNK_VALUES = 240_000  # fit the CPU cache


@dataclass(frozen=True)
class SelectiveScan:
    """The fixed hyperparameters of one scan.

    Attributes:
        radius: Pixels in each direction that contribute: 0, 1, 3, 7 or 15.
        step: Decay rate of the state between two identical pixels.
        tolerance: The squared distance between two pixels' guides that adds 1 to the step.
        ablations: May contain "forward" or "backward", to disable that direction.
    """

    radius: int
    step: float
    tolerance: float
    ablations: Sequence[str] = ()

    def apply_to_tile(self, values: Array, guides: Array, valid_mask: Array, width: int) -> Array:
        """Smooth a flattened tile.

        Args:
            values: The values to smooth, shape (channel, pixel).
            guides: The channels in which edges are detected, shape (guide, pixel).
            valid_mask: 1.0 for valid pixels and 0.0 for nodata, shape (pixel,).
            width: Number of columns of the tile.

        Returns:
            The smoothed values, cropped by `radius` as by `crop_flat_margin`.
        """
        xp = get_array_namespace(values)
        passes = []
        for stride in (1, width):  # along rows, then along columns
            gates = self.compute_gates(guides, stride) * xp.multiply(*get_pairs(valid_mask, stride))
            passes.append((self.compute_gate_products(gates, stride), stride))
            guides = crop_axis(guides, self.radius)
            valid_mask = crop_axis(valid_mask, self.radius)

        def run_passes(states: Array) -> Array:
            for gate_products, stride in passes:
                states = self.scan_axis(states, gate_products, stride)
            return states

        normalization = 1 / run_passes(xp.ones_like(values[0]))
        channel_count = len(values)
        pixel_count = len(normalization)
        smoothed = allocate_like(values, channel_count, pixel_count)
        chunk_size = (
            max(_CPU_CHUNK_VALUES // pixel_count, 1) if is_on_cpu(values) else channel_count
        )
        for start in range(0, channel_count, chunk_size):
            channels = slice(start, start + chunk_size)
            xp.multiply(run_passes(values[channels]), normalization, out=smoothed[channels])
        return smoothed

    def compute_gates(self, guides: Array, stride: int) -> Array:
        """Return the gate from each pixel of `guides` (guide, pixel) to the one `stride` later."""
        log_gates = compute_contrast(guides, stride) / -self.tolerance - self.step
        return get_array_namespace(log_gates).exp(log_gates.clip(-_MAX_STEP, 0))

    def compute_gate_products(self, gates: Array, stride: int) -> list[Array]:
        """Return the products of 1, 2, 4, ... consecutive `gates`, which are `stride` apart."""
        level_count = self.radius.bit_length()
        gate_products = [gates]
        for level in range(level_count - 1):
            first, second = get_pairs(gate_products[-1], stride << level)
            gate_products.append(first * second)
        return gate_products[:level_count]

    def scan_axis(self, inputs: Array, gate_products: list[Array], stride: int) -> Array:
        """Return the sum of the forward and backward states, counting each pixel's input once.

        Args:
            inputs: Shape (..., pixel).
            gate_products: The result of `compute_gate_products`.
            stride: Distance between consecutive pixels of the scanned axis.

        Returns:
            The unnormalised sums, without `radius * stride` elements at both ends.
        """
        margin = self.radius * stride
        centre_inputs = crop_axis(inputs, margin)
        forward_states, backward_states = get_pairs(inputs, margin)
        for level, gates in enumerate(gate_products):
            span = stride << level  # the distance that each state covers so far
            earlier, later = get_pairs(forward_states, span)
            length = later.shape[-1]
            start = span - stride
            forward_states = add_product(later, gates[start : start + length], earlier)
            earlier, later = get_pairs(backward_states, span)
            backward_states = add_product(earlier, gates[margin : margin + length], later)

        use_backward = "backward" not in self.ablations
        if not gate_products or "forward" in self.ablations:
            return backward_states if use_backward else centre_inputs
        if use_backward:
            forward_states += backward_states
            forward_states -= centre_inputs
        return forward_states


def get_largest_radius(max_radius: int) -> int:
    """Return the largest valid radius of a `SelectiveScan` that does not exceed `max_radius`."""
    doubling_count = min((max_radius + 1).bit_length() - 1, _MAX_DOUBLING_COUNT)
    return 2**doubling_count - 1
