"""The model card: a model's network, classes, bands and training history.

`read_card` returns these classes, so their fields are public.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..core.limits import MAX_AUXILIARY_BANDS, MAX_BANDS, MAX_CLASSES
from .specs import NetworkSpec, parse_network_spec
from .stored_keys import StoredRecord

# Keys of a card's history. Class maps store the same values under the same keys.
CODE_TO_LABEL_KEY = "numbered_classes"
TRAINING_FOOTPRINTS_KEY = "training_ground"

_OTHER_NAME = "Other"
_OTHER_COLOR = "#d9d9d9"
_MAX_STATISTIC = 1e38  # fits a float32
_MAX_WAVELENGTH = 1e12  # nanometres


@dataclass(frozen=True)
class ClassInfo(StoredRecord):
    """One class of a model or a class map.

    Attributes:
        code: The pixel value in a class map.
        name: The display name.
        color: The display colour, as "#rrggbb".
    """

    STORED_KEYS = {"code": "code", "name": "name", "color": "color"}

    code: int
    name: str
    color: str


@dataclass(frozen=True)
class OtherClass(StoredRecord):
    """The reject class, for pixels that resemble none of the labelled classes.

    Attributes:
        info: The labelled class named "Other" if there is one; otherwise a new class whose code is
            higher than all others.
        threshold: Target score, from 0 to 1, below which a pixel is assigned to this class.
    """

    STORED_KEYS = {"info": "info", "threshold": "threshold"}

    info: ClassInfo
    threshold: float = 0.5

    @classmethod
    def from_classes(cls, classes: Sequence[ClassInfo], threshold: float = 0.5) -> Self:
        """Return the reject class for the labelled `classes`, with the given score `threshold`."""
        if len(classes) > 1:
            for info in classes:
                if info.name.casefold() == _OTHER_NAME.casefold():
                    return cls(info, threshold)
        code = max(0, *(info.code for info in classes)) + 1
        return cls(ClassInfo(code, _OTHER_NAME, _OTHER_COLOR), threshold)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the reject class whose JSON object is `data`."""
        return super().from_dict({**data, "info": ClassInfo.from_dict(data["info"])})


@dataclass(frozen=True)
class ModelBands(StoredRecord):
    """The input bands of a model: the spectral bands, then any auxiliary bands, such as height.

    Attributes:
        count: Number of bands in the training image, including unused ones.
        used: Index of each input band in the training image, from 0.
        wavelengths: Centre of each spectral band in nanometres, if the image declared it.
        fwhm: Full width at half maximum of each spectral band in nanometres, if declared.
        scale: Scale of each input band, where value = stored * scale + offset.
        offset: Offset of each input band.
        mean: Mean value of each input band in the training image.
        std: Standard deviation of each input band in the training image.
        names: Name of each input band. Bands are matched by name if wavelengths are missing.
        layers: Name of each auxiliary band, which may be the empty string.
    """

    STORED_KEYS = {
        "count": "count",
        "used": "used",
        "wavelengths": "wavelengths",
        "fwhm": "fwhm",
        "scale": "scale",
        "offset": "offset",
        "mean": "mean",
        "std": "std",
        "names": "names",
        "layers": "layers",
    }

    count: int
    used: list[int]
    wavelengths: list[float] | None
    fwhm: list[float] | None
    scale: list[float]
    offset: list[float]
    mean: list[float]
    std: list[float]
    names: list[str] | None = None
    layers: list[str] = field(default_factory=list)

    @property
    def auxiliary_count(self) -> int:
        """Number of auxiliary input bands."""
        return len(self.layers)

    @property
    def spectral_count(self) -> int:
        """Number of spectral input bands."""
        return len(self.used) - self.auxiliary_count

    @property
    def centres(self) -> list[float]:
        """Wavelength of each spectral band, or its index in the image if that is unknown."""
        return self.wavelengths or list(self.used[: self.spectral_count])

    def drop_auxiliary_bands(self) -> Self:
        """Return a copy that has only the spectral bands."""
        spectral = slice(self.spectral_count)
        return replace(
            self,
            used=self.used[spectral],
            scale=self.scale[spectral],
            offset=self.offset[spectral],
            mean=self.mean[spectral],
            std=self.std[spectral],
            names=self.names[spectral] if self.names else self.names,
            layers=[],
        )

    def is_valid(self) -> bool:
        """Return whether these values, which may be untrusted, are consistent and within limits."""
        return self._has_valid_indices() and self._has_valid_names() and self._has_valid_values()

    def _has_valid_indices(self) -> bool:
        return (
            all(type(number) is int for number in (self.count, *self.used))
            and 0 < len(set(self.used)) == len(self.used) <= self.count <= MAX_BANDS
            and all(0 <= band_index < self.count for band_index in self.used)
        )

    def _has_valid_names(self) -> bool:
        if self.names is not None and len(self.names) != len(self.used):
            return False
        return (
            self.auxiliary_count <= MAX_AUXILIARY_BANDS
            and self.spectral_count > 0
            and all(type(name) is str for name in (*self.layers, *(self.names or ())))
        )

    def _has_valid_values(self) -> bool:
        statistics = [self.scale, self.offset, self.mean, self.std]
        lengths_nm = [values for values in (self.wavelengths, self.fwhm) if values is not None]
        return (
            all(len(values) == len(self.used) for values in statistics)
            and all(len(values) == self.spectral_count for values in lengths_nm)
            and all(abs(value) < _MAX_STATISTIC for values in statistics for value in values)
            and all(0 < value < _MAX_WAVELENGTH for values in lengths_nm for value in values)
        )


@dataclass(frozen=True)
class ModelCard(StoredRecord):
    """Everything that a model file holds apart from its tensors.

    Attributes:
        network: The network's hyperparameters.
        classes: The labelled classes, sorted by code, which is the order of the network's outputs.
        bands: The input bands.
        history: How the model was trained and evaluated, as JSON types.
        other: The reject class, if the model has one.
    """

    STORED_KEYS = {
        "network": "network",
        "classes": "classes",
        "bands": "bands",
        "history": "history",
        "other": "other",
    }

    network: NetworkSpec
    classes: list[ClassInfo]
    bands: ModelBands
    history: dict[str, Any] = field(default_factory=dict)
    other: OtherClass | None = None

    @property
    def legend(self) -> list[ClassInfo]:
        """The classes of the model's maps: `classes`, then "Other" unless it is among them."""
        if self.other is None or self.other.info in self.classes:
            return self.classes
        return [*self.classes, self.other.info]

    @property
    def architecture(self) -> str:
        """The value of the `architecture` option that the network belongs to."""
        return self.network.ARCHITECTURE

    @property
    def patch_size(self) -> int:
        """Side of the network's receptive field, in pixels."""
        return self.network.patch_size

    @property
    def code_to_label(self) -> dict[int, str]:
        """The original string label of each class whose code was assigned automatically."""
        return {int(code): label for code, label in self.history.get(CODE_TO_LABEL_KEY, {}).items()}

    @property
    def training_footprints(self) -> list[dict[str, Any]]:
        """Footprints of the training labels of this model and its base. Format 1 has none."""
        return self.history.get(TRAINING_FOOTPRINTS_KEY, [])

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the card whose JSON object is `data`. Call `is_valid` to check its values."""
        return cls(
            network=parse_network_spec(data["network"]),
            classes=[ClassInfo.from_dict(info) for info in data["classes"]],
            bands=ModelBands.from_dict(data["bands"]),
            history=data["history"],
            other=OtherClass.from_dict(data["other"]) if data["other"] else None,
        )

    def replace_other_threshold(self, threshold: float | None) -> Self:
        """Return a card that maps "Other" below the score `threshold`; None changes nothing."""
        if threshold is None:
            return self
        other = self.other or OtherClass.from_classes(self.classes)
        return replace(self, other=replace(other, threshold=threshold))

    def is_valid(self) -> bool:
        """Return whether these values, which may be untrusted, are consistent and within limits."""
        return (
            self.network.is_valid()
            and self.bands.is_valid()
            and isinstance(self.history, dict)
            and (self.other is None or 0 <= self.other.threshold <= 1)
            and self._has_valid_legend()
        )

    def _has_valid_legend(self) -> bool:
        codes = [info.code for info in self.legend]
        max_class_count = MAX_CLASSES + 1 if self.other else MAX_CLASSES
        return (
            all(type(code) is int and abs(code) < 2**31 for code in codes)
            and 2 <= len(codes) <= max_class_count
            and codes == sorted(set(codes))
            # Encoding raises for a name that is not a string or has an unpaired surrogate.
            and all(info.name.encode() for info in self.legend)
            and all(re.fullmatch("#[0-9a-fA-F]{6}", info.color) for info in self.legend)
        )
