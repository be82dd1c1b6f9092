"""The hyperparameters of each network.

The defaults apply to new models only: a model file stores every value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from .stored_keys import StoredRecord

SCAN_DIRECTIONS = ("forward", "backward")
ABLATABLE_PARTS = (*SCAN_DIRECTIONS, "spatial", "unlabelled")
# Bounds on every numeric hyperparameter in a model file.
_MIN_VALUE = 1e-6
_MAX_VALUE = 2048


@dataclass(frozen=True, kw_only=True)
class NetworkSpec(StoredRecord):
    """The hyperparameters that all networks share.

    Each field can also be read under its key in `STORED_KEYS`, which is its public name.

    Attributes:
        NAME: The network's name in model files.
        ARCHITECTURE: The value of the `architecture` option that the network belongs to.
        PATCH_SIZES: The valid values of `patch_size`.
        TRAINS_ON_PATCHES: Whether training needs the neighbourhood of every labelled pixel.
        patch_size: Side of the receptive field, in pixels.
        ablations: The members of `ABLATABLE_PARTS` that are disabled.
        novelty_cluster_count: Number of clusters of labelled spectra for novelty detection.
        brightness_angle: The spectral angle, in radians, that novelty detection treats as
            equivalent to a factor of e in brightness.
        mixture_component_count: Number of Gaussians that model the training scene's spectra.
        detector_centre_count: Number of kernel centres of the target detector.
    """

    NAME: ClassVar[str]
    ARCHITECTURE: ClassVar[str]
    PATCH_SIZES: ClassVar[range]
    TRAINS_ON_PATCHES: ClassVar[bool] = False
    STORED_KEYS = {
        "patch_size": "patch_size",
        "ablations": "without",
        "novelty_cluster_count": "prototypes",
        "brightness_angle": "brightness_angle",
        "mixture_component_count": "clusters",
        "detector_centre_count": "detector_centres",
    }

    patch_size: int
    ablations: Sequence[str] = ()
    novelty_cluster_count: int = 24
    brightness_angle: float = 0.25
    mixture_component_count: int = 32
    detector_centre_count: int = 256

    if not TYPE_CHECKING:  # mypy would otherwise accept any misspelt attribute

        def __getattr__(self, name: str) -> Any:
            for field_name, key in self.STORED_KEYS.items():
                if key == name and field_name != name:
                    return getattr(self, field_name)
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def halo(self) -> int:
        """Radius of the receptive field: the margin, in pixels, that a tile needs."""
        return self.patch_size // 2

    @property
    def scan_directions(self) -> list[str]:
        """The members of `SCAN_DIRECTIONS` that are not ablated."""
        return [direction for direction in SCAN_DIRECTIONS if direction not in self.ablations]

    def count_encoded_channels(self, band_count: int) -> int:
        """Return the number of channels to which the encoder projects `band_count` bands."""
        raise NotImplementedError

    def count_auxiliary_channels(self, auxiliary_band_count: int) -> int:
        """Return how many of `auxiliary_band_count` bands keep an encoded channel of their own."""
        return 0

    def count_min_weights(self, band_count: int) -> int:
        """Return the number of weights, for `band_count` bands, that grow with the patch size."""
        return 0

    def get_fine_tuning_spec(self) -> "NetworkSpec":
        """Return the spec of the network that results from fine-tuning this one."""
        return self

    def apply_ablations(self, ablations: Sequence[str]) -> Self:
        """Return a copy in which `ablations`, a subset of `ABLATABLE_PARTS`, are disabled."""
        return replace(self, ablations=ablations)

    def to_dict(self) -> dict[str, Any]:
        """Return the network's name and hyperparameters as a model file stores them."""
        return {"name": self.NAME, **super().to_dict()}

    def is_valid(self) -> bool:
        """Return whether a network can be built from these values, which may be untrusted."""
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type not in (int, float):
                continue
            if type(value) is not field.type or not _MIN_VALUE < value <= _MAX_VALUE:
                return False
        return (
            self.patch_size in self.PATCH_SIZES
            and isinstance(self.ablations, list | tuple)
            and set(self.ablations) <= set(ABLATABLE_PARTS)
        )


@dataclass(frozen=True, kw_only=True)
class ScanSpec(NetworkSpec):
    """The default network: a per-pixel classifier between two spatial scans.

    The near scan smooths spectra, and the far scan smooths class probabilities. The scans have no
    trained weights; the hyperparameters below define them. A scan's state decays by exp(-step) per
    pixel, and by a further factor of e where the contrast between two neighbours is `tolerance`
    times the training scene's median.

    Attributes:
        component_count: Maximum number of minimum noise fraction (MNF) components.
        maf_component_count: Maximum number of maximum autocorrelation factors (MAF), which are
            the input of the near scan.
        guide_count: Maximum number of leading MAF components in which the scans detect edges.
        hidden_size: Number of units in the classifier's hidden layer.
        near_radius: Maximum radius of the near scan, in pixels.
        near_step: Decay rate of the near scan, per pixel.
        near_tolerance: Contrast tolerance of the near scan.
        far_step: Decay rate of the far scan, per pixel.
        far_tolerance: Contrast tolerance of the far scan.
        probability_floor: Added to the smoothed probabilities before their logarithm is taken, so
            that a pixel's neighbourhood cannot rule out any class.
    """

    NAME = "hsimamba-scan"
    ARCHITECTURE = "default"
    PATCH_SIZES = range(1, 38, 2)
    STORED_KEYS = {
        **NetworkSpec.STORED_KEYS,
        "component_count": "components",
        "maf_component_count": "context_components",
        "guide_count": "edge_components",
        "hidden_size": "hidden",
        "near_radius": "near_reach",
        "near_step": "near_step",
        "near_tolerance": "near_tolerance",
        "far_step": "far_step",
        "far_tolerance": "far_tolerance",
        "probability_floor": "least_support",
    }

    patch_size: int = 21
    component_count: int = 32
    maf_component_count: int = 16
    guide_count: int = 6
    hidden_size: int = 64
    near_radius: int = 3
    near_step: float = 0.2
    near_tolerance: float = 10.0
    far_step: float = 0.16
    far_tolerance: float = 10.0
    probability_floor: float = 0.02

    def count_encoded_channels(self, band_count: int) -> int:
        """Return the number of MNF components of `band_count` bands."""
        return min(self.component_count, band_count)

    def count_auxiliary_channels(self, auxiliary_band_count: int) -> int:
        """Return `auxiliary_band_count`, because auxiliary bands bypass the MNF transform."""
        return auxiliary_band_count

    def apply_ablations(self, ablations: Sequence[str]) -> Self:
        """Return a copy with `ablations` disabled; "spatial" reduces the patch to one pixel."""
        patch_size = 1 if "spatial" in ablations else self.patch_size
        return replace(self, ablations=ablations, patch_size=patch_size)


@dataclass(frozen=True, kw_only=True)
class AveragingSpec(NetworkSpec):
    """The default network of model format 1: a spectral scan and neighbourhood averages.

    Attributes:
        component_count: Maximum number of minimum noise fraction (MNF) components.
        maf_component_count: Maximum number of maximum autocorrelation factors (MAF) to average.
        guide_count: Number of leading MAF components in which the averages detect edges.
        band_group_count: Sequence length of the spectral scan.
        state_size: Dimension of the spectral scan's state.
        hidden_size: Number of units in the classifier's hidden layer.
        near_radius: Maximum radius, in pixels, of the plain average and of the smoothing of
            class probabilities.
        field_tolerance: Contrast tolerance of the edge-aware average of features, in units of the
            median contrast between neighbours.
        smoothing_tolerance: Contrast tolerance of the smoothing of probabilities, in the same unit.
    """

    NAME = "hsimamba-averaging"
    ARCHITECTURE = "default"
    PATCH_SIZES = range(1, 38, 2)
    STORED_KEYS = {
        **NetworkSpec.STORED_KEYS,
        "component_count": "components",
        "maf_component_count": "context_components",
        "guide_count": "edge_components",
        "band_group_count": "band_groups",
        "state_size": "state",
        "hidden_size": "hidden",
        "near_radius": "near",
        "field_tolerance": "context_tolerance",
        "smoothing_tolerance": "smoothing_tolerance",
    }

    component_count: int
    maf_component_count: int
    guide_count: int
    band_group_count: int
    state_size: int
    hidden_size: int
    near_radius: int
    field_tolerance: float
    smoothing_tolerance: float

    def count_encoded_channels(self, band_count: int) -> int:
        """Return the number of MNF components of `band_count` bands."""
        return min(self.component_count, band_count)

    def get_fine_tuning_spec(self) -> NetworkSpec:
        """Return the spec of the current default network, as this one cannot be trained."""
        return ScanSpec(patch_size=min(self.patch_size, ScanSpec().patch_size))


@dataclass(frozen=True, kw_only=True)
class PublishedSpec(NetworkSpec):
    """HSIMamba as published by Yang et al. (2024).

    Attributes:
        hidden_size: Dimension of the hidden state of each direction.
        output_size: Output dimension of the bidirectional block.
        first_spatial_size: Output channels of the spatial block's first convolution.
        second_spatial_size: Output channels of the spatial block's second convolution.
        classifier_size: Number of units in the classifier's hidden layer.
    """

    NAME = "hsimamba-published"
    ARCHITECTURE = "published"
    PATCH_SIZES = range(1, 16, 2)
    TRAINS_ON_PATCHES = True
    STORED_KEYS = {
        **NetworkSpec.STORED_KEYS,
        "hidden_size": "hidden",
        "output_size": "output",
        "first_spatial_size": "first_spatial",
        "second_spatial_size": "second_spatial",
        "classifier_size": "classifier",
    }

    patch_size: int = 7
    hidden_size: int = 256
    output_size: int = 128
    first_spatial_size: int = 256
    second_spatial_size: int = 512
    classifier_size: int = 1024

    def count_encoded_channels(self, band_count: int) -> int:
        """Return `band_count`, because the encoder only whitens the bands."""
        return band_count

    def count_min_weights(self, band_count: int) -> int:
        """Return the number of weights that project a patch with `band_count` bands."""
        input_size = band_count * self.patch_size**2
        if not self.scan_directions:
            return input_size * self.output_size
        return input_size * len(self.scan_directions) * self.hidden_size


SPEC_CLASSES: dict[str, type[NetworkSpec]] = {
    spec_class.NAME: spec_class for spec_class in (ScanSpec, AveragingSpec, PublishedSpec)
}
# The network that each value of the `architecture` option trains.
ARCHITECTURES = {spec.ARCHITECTURE: spec for spec in (ScanSpec(), PublishedSpec())}


def parse_network_spec(data: Mapping[str, Any]) -> NetworkSpec:
    """Return the spec that the `network` object `data` of a model file describes.

    Raises:
        KeyError: If the network's name is missing or unknown.
        ValueError: If a hyperparameter is missing or unknown. Defaults are never substituted,
            because they may change between releases.
    """
    hyperparameters = dict(data)
    spec_class = SPEC_CLASSES[hyperparameters.pop("name")]
    if hyperparameters.keys() != set(spec_class.STORED_KEYS.values()):
        raise ValueError("its network has missing or unknown hyperparameters")
    return spec_class.from_dict(hyperparameters)
