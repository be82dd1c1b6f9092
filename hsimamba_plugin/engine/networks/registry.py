"""The implementation of each network spec. Importing this module does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...modelcard import ModelBands, ModelCard
from ...modelcard.specs import AveragingSpec, NetworkSpec, PublishedSpec, ScanSpec
from ..backend.arrays import Array
from .scan import forward as scan_forward

if TYPE_CHECKING:
    from .common.base import Encoder, Network

_ModuleClasses = tuple[Callable[..., "Encoder"], Callable[..., "Network"]]


@dataclass(frozen=True)
class _Implementation:
    """How to run one kind of network.

    Attributes:
        import_modules: Imports and returns the classes of its encoder and its network.
        array_forward: Its forward pass, if that also accepts numpy arrays.
    """

    import_modules: Callable[[], _ModuleClasses]
    array_forward: Callable[..., Array] | None = None


def _import_scan_modules() -> _ModuleClasses:
    from .scan.network import ScanEncoder, ScanNetwork

    return ScanEncoder, ScanNetwork


def _import_published_modules() -> _ModuleClasses:
    from .published.network import PublishedNetwork, WhiteningEncoder

    return WhiteningEncoder, PublishedNetwork


def _import_format1_modules() -> _ModuleClasses:
    from .format1.network import AveragingEncoder, AveragingNetwork

    return AveragingEncoder, AveragingNetwork


_IMPLEMENTATIONS: dict[type[NetworkSpec], _Implementation] = {
    ScanSpec: _Implementation(_import_scan_modules, scan_forward.predict_tile),
    PublishedSpec: _Implementation(_import_published_modules),
    AveragingSpec: _Implementation(_import_format1_modules),
}


def build_encoder(spec: NetworkSpec, bands: ModelBands) -> "Encoder":
    """Return an unfitted encoder of the network `spec` for the input `bands`."""
    encoder_class, _ = _IMPLEMENTATIONS[type(spec)].import_modules()
    return encoder_class(spec, bands)


def build_network(card: ModelCard, encoder: "Encoder") -> "Network":
    """Return the network that `card` describes, with `encoder` and an untrained classifier."""
    _, network_class = _IMPLEMENTATIONS[type(card.network)].import_modules()
    return network_class(card, encoder)


def get_array_forward(spec: NetworkSpec) -> Callable[..., Array] | None:
    """Return the forward pass of the network `spec`, or None if it needs PyTorch modules.

    The function takes the spec, the bands, the tensors and a tile, and returns the tile's logits.
    """
    return _IMPLEMENTATIONS[type(spec)].array_forward
