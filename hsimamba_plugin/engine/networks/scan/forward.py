"""The default network's only forward pass, for numpy arrays and torch tensors.

1. The encoder projects each pixel to minimum noise fraction (MNF) components.
2. The near scan smooths their maximum autocorrelation factors (MAF), which reduces noise.
3. A perceptron with one hidden layer classifies the components and the smoothed factors.
4. The far scan smooths the class probabilities.
5. The output is a weighted mean of the per-pixel logits and the logarithm of the smoothed
   probabilities, so an uncertain pixel follows its field and a confident one keeps its class. The
   weight is reduced between classes that the perceptron separates well, such as a road and a crop.

Only the perceptron is trained by gradient descent. The MNF and MAF projections are fitted to
unlabelled pixels in closed form. The two scans have no trained weights: they are fixed by the
`ScanSpec` and by the training scene's median contrast. The smoothing weight, class separability and
temperature are estimated separately from the labels.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from ....modelcard import ModelBands
from ....modelcard.specs import ScanSpec
from ...backend.arrays import (
    Array,
    allocate_like,
    apply_affine,
    apply_hard_swish,
    compute_softmax,
    get_array_namespace,
)
from ...backend.tiles import (
    Tile,
    crop_flat_margin,
    crop_margin,
    flatten_pixels,
    iterate_chunks,
    restore_tile_shape,
)
from .selective_scan import SelectiveScan, get_largest_radius

_CPU_CHUNK_PIXELS = 4500  # their hidden layer fits the CPU cache; powers of two are slower


@dataclass(frozen=True)
class SpatialScans:
    """The near scan, the far scan, and the blending of the far scan's result.

    Attributes:
        spec: The network's hyperparameters.
        auxiliary_count: Number of auxiliary bands, which are the last MAF components.
        maf_projection: From encoded channels to MAF components, shape (component, channel).
        neighbour_contrast: The training scene's median squared distance between the guides of
            adjacent pixels.
    """

    spec: ScanSpec
    auxiliary_count: int
    maf_projection: Array
    neighbour_contrast: float

    @property
    def guide_count(self) -> int:
        """Number of leading MAF components in which the scans detect edges."""
        return min(self.spec.guide_count, len(self.maf_projection) - self.auxiliary_count)

    @property
    def near_scan(self) -> SelectiveScan:
        """The scan of MAF components, which uses at most half of the halo."""
        spec = self.spec
        radius = get_largest_radius(min(spec.near_radius, spec.halo // 2))
        return self.create_scan(radius, spec.near_step, spec.near_tolerance)

    @property
    def far_scan(self) -> SelectiveScan:
        """The scan of class probabilities, which uses the rest of the halo."""
        spec = self.spec
        radius = get_largest_radius(spec.halo - self.near_scan.radius)
        return self.create_scan(radius, spec.far_step, spec.far_tolerance)

    def create_scan(self, radius: int, step: float, tolerance: float) -> SelectiveScan:
        """Return a scan with `radius` and `step`; `tolerance` is in `neighbour_contrast` units."""
        return SelectiveScan(radius, step, tolerance * self.neighbour_contrast, self.spec.ablations)

    def apply_near_scan(self, values: Array, valid_mask: Array, width: int) -> tuple[Array, Array]:
        """Project a flattened tile to MAF components, and smooth them.

        Args:
            values: Encoded pixels, shape (channel, pixel).
            valid_mask: 1.0 for valid pixels and 0.0 for nodata, shape (pixel,).
            width: Number of columns of the tile.

        Returns:
            The smoothed components and the unsmoothed guides, both cropped by the scan's radius.
        """
        scan = self.near_scan
        maf_components = self.maf_projection @ values
        guides = maf_components[: self.guide_count]
        smoothed_components = scan.apply_to_tile(maf_components, guides, valid_mask, width)
        return smoothed_components, crop_flat_margin(guides, scan.radius, width)

    def blend_logits(
        self,
        pixel_logits: Array,
        pixel_probabilities: Array,
        smoothed_probabilities: Array,
        smoothing_weight: Array | float,
        class_separability: Array,
    ) -> Array:
        """Return the weighted mean of per-pixel logits and log smoothed probabilities.

        Args:
            pixel_logits: The perceptron's output, shape (..., class, pixel).
            pixel_probabilities: The softmax of `pixel_logits`.
            smoothed_probabilities: The far scan of `pixel_probabilities`.
            smoothing_weight: Weight of the neighbourhood from 0 to 1; a scalar, or one per pixel.
            class_separability: Shape (class, class). The weight is reduced by the expected
                separability of the pixel's class and its neighbourhood's class.
        """
        # These operations are in place because they are limited by memory bandwidth.
        separability_terms = class_separability @ smoothed_probabilities
        separability_terms *= pixel_probabilities
        weights = smoothing_weight * (1 - separability_terms.sum(-2))
        logits = smoothed_probabilities + self.spec.probability_floor
        get_array_namespace(logits).log(logits, out=logits)
        logits -= pixel_logits
        logits *= weights[..., None, :]
        logits += pixel_logits
        return logits


@dataclass(frozen=True)
class Perceptron:
    """The per-pixel classifier: one hidden layer with a hard swish activation.

    Attributes:
        hidden_weight: Shape (hidden, feature), with the feature normalisation folded in.
        hidden_bias: Shape (hidden, 1).
        output_weight: Shape (class, hidden).
        output_bias: Shape (class, 1).
    """

    hidden_weight: Array
    hidden_bias: Array
    output_weight: Array
    output_bias: Array

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], feature_count: int) -> Self:
        """Return the classifier in `tensors`, restricted to the first `feature_count` features."""
        weight = tensors["hidden_layer.weight"] @ tensors["feature_transform"][:, :feature_count]
        feature_mean = tensors["feature_mean"][:feature_count]
        return cls(
            hidden_weight=weight,
            hidden_bias=tensors["hidden_layer.bias"][:, None] - weight @ feature_mean,
            output_weight=tensors["output_layer.weight"],
            output_bias=tensors["output_layer.bias"][:, None],
        )

    def compute_logits(self, features: Array) -> Array:
        """Return the logits (class, pixel) of `features` (feature, pixel)."""
        hidden = apply_hard_swish(apply_affine(self.hidden_weight, features, self.hidden_bias))
        return apply_affine(self.output_weight, hidden, self.output_bias)

    def predict_logits_and_probabilities(self, *feature_groups: Array) -> Array:
        """Return the logits and their softmax, stacked to shape (2, class, pixel).

        Args:
            *feature_groups: Arrays of shape (feature, pixel), whose concatenation is the input.
        """
        xp = get_array_namespace(feature_groups[0])
        pixel_count = feature_groups[0].shape[1]
        outputs = allocate_like(feature_groups[0], 2, len(self.output_weight), pixel_count)
        for output, *features in iterate_chunks(_CPU_CHUNK_PIXELS, outputs, *feature_groups):
            logits = self.compute_logits(xp.concatenate(features))
            output[0] = logits
            compute_softmax(logits, out=output[1])
        return outputs


def predict_tile(
    spec: ScanSpec, bands: ModelBands, tensors: Mapping[str, Array], tile: Tile
) -> Array:
    """Return the calibrated logits (class, row, column) of a tile, cropped by the halo.

    Args:
        spec: The network's hyperparameters.
        bands: The network's input bands.
        tensors: The network's tensors, by their names in the tensor schema.
        tile: Encoded pixels, including a halo of `spec.halo` pixels.
    """
    smoothing_weight = float(tensors["smoothing_weight"])
    inverse_temperature = float(tensors["inverse_temperature"])
    if not smoothing_weight:  # training then also gave the near scan's features a weight of 0
        return _predict_pixels(tensors, crop_margin(tile.values, spec.halo), inverse_temperature)

    scans = SpatialScans(
        spec,
        bands.auxiliary_count,
        tensors["encoder.maf_projection"],
        float(tensors["encoder.neighbour_contrast"]),
    )
    near_radius = scans.near_scan.radius
    far_scan = scans.far_scan
    unused_margin = spec.halo - near_radius - far_scan.radius
    width = tile.valid_mask.shape[1] - 2 * unused_margin
    values = flatten_pixels(crop_margin(tile.values, unused_margin))
    valid_mask = flatten_pixels(crop_margin(tile.valid_mask, unused_margin))

    smoothed_components, guides = scans.apply_near_scan(values, valid_mask, width)
    values = crop_flat_margin(values, near_radius, width)
    valid_mask = crop_flat_margin(valid_mask, near_radius, width)
    perceptron = Perceptron.from_tensors(tensors, len(values) + len(smoothed_components))
    logits, probabilities = perceptron.predict_logits_and_probabilities(values, smoothed_components)

    # Each chunk of smoothed probabilities is overwritten with the final logits, to save memory.
    outputs = far_scan.apply_to_tile(probabilities, guides, valid_mask, width)
    chunks = iterate_chunks(
        _CPU_CHUNK_PIXELS,
        crop_flat_margin(logits, far_scan.radius, width),
        crop_flat_margin(probabilities, far_scan.radius, width),
        outputs,
    )
    xp = get_array_namespace(outputs)
    class_separability = tensors["class_separability"]
    for pixel_logits, pixel_probabilities, output in chunks:
        blended_logits = scans.blend_logits(
            pixel_logits, pixel_probabilities, output, smoothing_weight, class_separability
        )
        xp.multiply(blended_logits, inverse_temperature, out=output)
    return restore_tile_shape(outputs, near_radius + far_scan.radius, width)


def _predict_pixels(
    tensors: Mapping[str, Array], values: Array, inverse_temperature: float
) -> Array:
    """Return the calibrated logits of `values` (channel, row, column), without either scan."""
    perceptron = Perceptron.from_tensors(tensors, len(values))
    logits = [
        perceptron.compute_logits(chunk) * inverse_temperature
        for (chunk,) in iterate_chunks(_CPU_CHUNK_PIXELS, flatten_pixels(values))
    ]
    return get_array_namespace(values).concatenate(logits, 1).reshape(-1, *values.shape[1:])
