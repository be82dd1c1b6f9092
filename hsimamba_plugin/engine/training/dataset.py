"""The sparse set of pixels that training reads, so that its cost follows the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ... import protocol
from ...core.window import Window
from ..backend.arrays import CPU
from ..backend.tiles import crop_margin
from ..backend.torch_backend import TorchBackend, limit_to_one_thread
from ..inference.band_transform import BandTransform
from ..inference.tile_cache import TileCache
from ..networks.common.base import Encoder, Network
from ..networks.scan.sparse_order import SparseScanOrder

# All pixels share one coordinate system, in which images and synthetic pixels never touch.
_IMAGE_COLUMN_OFFSET = 2**24
_SYNTHETIC_PIXEL_SPACING = 1000
_KEY_ROW_STRIDE = 2**36
_PROXIMITY_CELL_SIZE = 4  # pixels


@dataclass(frozen=True, eq=False)
class PixelDataset:
    """The labelled pixels, their neighbourhoods, and some complete windows of the scene.

    Attributes:
        features: The encoder's features, shape (pixel, feature). The pixel's own channels come
            first, and those of its neighbourhood follow.
        coordinates: Rows and columns, shape (pixel, 2), sorted in row-major order.
        labelled_indices: The labelled pixels, in the order in which they were collected.
        unlabelled_indices: The pixels of the complete windows, sorted. Some may have a label too.
        base_probabilities: A base model's predictions, shape (pixel, base class). It has no
            columns without a base model.
        out_of_domain_count: The number of pixels, at the end, that come from another sensor.
    """

    features: Tensor
    coordinates: Tensor
    labelled_indices: Tensor
    unlabelled_indices: Tensor
    base_probabilities: Tensor
    out_of_domain_count: int = 0

    @cached_property
    def scan_order(self) -> SparseScanOrder:
        """The row-major and column-major orderings of all pixels."""
        return SparseScanOrder(self.coordinates)

    def append_synthetic_pixels(
        self, features: Tensor, is_out_of_domain: bool
    ) -> tuple[Self, Tensor]:
        """Return a dataset with further pixels that have no neighbours, and their indices.

        Args:
            features: The new pixels, shape (pixel, feature).
            is_out_of_domain: Whether they come from another sensor.
        """
        steps = torch.arange(1, len(features) + 1)
        offsets = _SYNTHETIC_PIXEL_SPACING * torch.stack([steps, torch.ones_like(steps)], dim=1)
        dataset = replace(
            self,
            features=torch.cat([self.features, features]),
            coordinates=torch.cat([self.coordinates, self.coordinates.amax(dim=0) + offsets]),
            base_probabilities=functional.pad(self.base_probabilities, (0, 0, 0, len(features))),
            out_of_domain_count=len(features) if is_out_of_domain else 0,
        )
        return dataset, len(self.features) - 1 + steps

    def compute_proximity(
        self, query_indices: Tensor, reference_indices: Tensor, length_scale: float
    ) -> Tensor:
        """Return exp(-distance / length_scale) to each query pixel's nearest reference pixel.

        Distances are measured between cells of a few pixels, which are far fewer.

        Args:
            query_indices: The pixels to return a value for.
            reference_indices: The pixels to which distances are measured.
            length_scale: The distance, in pixels, at which the result is 1/e.
        """
        query_keys = _encode_coordinates(self.coordinates[query_indices] // _PROXIMITY_CELL_SIZE)
        query_keys, cell_indices = query_keys.unique(return_inverse=True)
        reference_cells = self.coordinates[reference_indices] // _PROXIMITY_CELL_SIZE
        distances = torch.cdist(
            _decode_coordinates(query_keys).double(),
            _decode_coordinates(_encode_coordinates(reference_cells).unique()).double(),
            compute_mode="donot_use_mm_for_euclid_dist",
        ).amin(dim=1)
        exponents = -_PROXIMITY_CELL_SIZE * distances / length_scale
        return exponents.clamp(min=-20).exp().float()[cell_indices]

    def find_patch_indices(self, centre_indices: Tensor, patch_size: int) -> Tensor:
        """Return indices into `pad_features()`, shape (patch, patch_size, patch_size).

        Args:
            centre_indices: The centre pixel of each patch.
            patch_size: The side of a patch, in pixels.
        """
        keys = _encode_coordinates(self.coordinates)
        offsets = torch.arange(patch_size) - patch_size // 2
        offset_keys = _encode_coordinates(torch.cartesian_prod(offsets, offsets))
        query_keys = keys[centre_indices, None] + offset_keys
        indices = torch.searchsorted(keys, query_keys).clamp(max=len(keys) - 1)
        indices = torch.where(keys[indices] == query_keys, indices, len(keys))
        return indices.unflatten(1, (patch_size, patch_size))

    def pad_features(self) -> Tensor:
        """Return the features followed by a row of zeros, which represents nodata in a patch."""
        return functional.pad(self.features, (0, 0, 0, 1))


@dataclass(frozen=True)
class LabelTensors:
    """The labelled pixels of one fit. Each attribute has shape (label,).

    Attributes:
        pixel_indices: Indices into the dataset's pixels.
        class_indices: Indices into the model's classes.
        group_ids: Pixels of one group lie too close together to validate each other.
    """

    pixel_indices: Tensor
    class_indices: Tensor
    group_ids: Tensor

    @classmethod
    def from_label_set(cls, labels: protocol.LabelSet, dataset: PixelDataset) -> Self:
        """Convert `labels`, which index the labelled pixels of `dataset` in collection order."""
        return cls(
            dataset.labelled_indices[torch.tensor(labels.pixel_indices, dtype=torch.int64)],
            torch.tensor(labels.class_indices, dtype=torch.int64),
            torch.tensor(labels.group_ids, dtype=torch.int64),
        )

    def __len__(self) -> int:
        return len(self.pixel_indices)

    def concatenate(self, other: "LabelTensors | None") -> Self:
        """Return these labels followed by `other`, whose groups are renumbered to stay separate."""
        if other is None:
            return self
        first_free_id = self.group_ids.max() + 1 if len(self) else 0
        return type(self)(
            torch.cat([self.pixel_indices, other.pixel_indices]),
            torch.cat([self.class_indices, other.class_indices]),
            torch.cat([self.group_ids, other.group_ids + first_free_id]),
        )

    def select_rows(self, rows: Tensor) -> Self:
        """Return the labels that `rows`, a boolean mask or indices, selects."""
        return type(self)(self.pixel_indices[rows], self.class_indices[rows], self.group_ids[rows])

    def renumber_pixels(self) -> Self:
        """Return the same labels with pixel indices 0, 1, 2 and so on, for their own features."""
        return replace(self, pixel_indices=torch.arange(len(self)))


class _WindowPixels(NamedTuple):
    """The pixels that were collected from one window."""

    features: Tensor
    base_probabilities: Tensor
    coordinates: Tensor
    in_complete_window: Tensor
    labelled_coordinates: Tensor


class PixelDatasetBuilder:
    """Accumulates the windows of all images into a `PixelDataset`.

    Attributes:
        encoder: Computes the features.
        base: A base model whose predictions are collected too.
        corrections: Each image's radiometric correction, which applies to the base's input only.
    """

    def __init__(
        self,
        encoder: Encoder,
        base: Network | None = None,
        corrections: Sequence[protocol.RadiometricCorrection | None] = (),
    ) -> None:
        self.encoder = encoder
        self.base = base
        self.corrections = corrections
        self._windows: list[_WindowPixels] = []

    def add_pixels(self, pixels: _WindowPixels) -> None:
        """Store the `pixels` of one window."""
        self._windows.append(pixels)

    def build(self) -> PixelDataset:
        """Return all collected pixels without duplicates, and empty the builder."""
        pixels = _WindowPixels(*map(torch.cat, zip(*self._windows, strict=True)))
        self._windows = []
        keys, dataset_indices = _encode_coordinates(pixels.coordinates).unique(return_inverse=True)
        last_occurrences = torch.zeros_like(keys).scatter_reduce_(
            0, dataset_indices, torch.arange(len(dataset_indices)), "amax"
        )
        labelled_keys = _encode_coordinates(pixels.labelled_coordinates)
        return PixelDataset(
            features=pixels.features[last_occurrences],
            coordinates=pixels.coordinates[last_occurrences],
            labelled_indices=torch.searchsorted(keys, labelled_keys),
            unlabelled_indices=dataset_indices[pixels.in_complete_window].unique(),
            base_probabilities=pixels.base_probabilities[last_occurrences],
        )


class ImagePixelCollector(protocol.ImageCollector):
    """Encodes one image's windows, and passes the required pixels to a builder.

    Args:
        builder: Receives the pixels.
        image_index: The image's index among the training images.
        match: Maps the image's bands to the model's.
        read_bands: The image's bands that each window holds.
    """

    def __init__(
        self,
        builder: PixelDatasetBuilder,
        image_index: int,
        match: protocol.BandMatch,
        read_bands: list[int],
    ) -> None:
        self._builder = builder
        self._origin = torch.tensor([0, image_index * _IMAGE_COLUMN_OFFSET])
        # The first cache is for the new encoder, and the second for the base model's.
        self._caches = [_create_cache(builder.encoder, match, read_bands)]
        if builder.base:
            corrected_match = replace(match, correction=builder.corrections[image_index])
            self._caches.append(_create_cache(builder.base.encoder, corrected_match, read_bands))

    def add_window(self, window: Window, pixels: np.ndarray, valid_mask: np.ndarray) -> None:
        """Encode and cache a window."""
        for cache in self._caches:
            cache.add_window(window, pixels, valid_mask)

    def evict_outside(self, windows: Sequence[Window]) -> None:
        """Drop the cached pixels that `windows` do not need."""
        for cache in self._caches:
            cache.evict_outside(windows)

    @torch.no_grad()
    def collect_pixels(
        self,
        window: Window,
        labelled_coordinates: np.ndarray,
        needs_neighbourhood: np.ndarray,
        unlabelled_windows: Sequence[Window],
    ) -> None:
        """Pass the labelled pixels, their neighbourhoods and complete windows to the builder."""
        encoder = self._builder.encoder
        margin = encoder.spec.halo - encoder.radius
        padded_window = window.pad(margin)
        tile = self._caches[0].get_tile(window.pad(encoder.spec.halo))
        corner = torch.tensor([padded_window.row, padded_window.col])
        coordinates = torch.tensor(labelled_coordinates)

        # The masks are floats, which max pooling requires.
        masks = torch.zeros(3, padded_window.height, padded_window.width)
        label_mask, neighbourhood_mask, window_mask = masks
        label_mask[*(coordinates - corner).T] = 1
        neighbourhood_mask[*(coordinates[torch.tensor(needs_neighbourhood)] - corner).T] = 1
        for unlabelled_window in unlabelled_windows:
            window_mask[*unlabelled_window.to_slices(padded_window)] = 1

        with limit_to_one_thread():
            neighbourhood_mask.copy_(_dilate_mask(neighbourhood_mask, margin))
            keep_mask = masks.any(dim=0) & (crop_margin(tile.valid_mask, encoder.radius) > 0)
            features = encoder.compute_features(tile)[:, keep_mask].T
            base_probabilities = features[:, :0]
            if self._builder.base:
                base_probabilities = self._predict_base(
                    self._builder.base, padded_window, keep_mask
                )
        self._builder.add_pixels(
            _WindowPixels(
                features=features,
                base_probabilities=base_probabilities,
                coordinates=keep_mask.nonzero() + corner + self._origin,
                in_complete_window=window_mask[keep_mask] > 0,
                labelled_coordinates=coordinates + self._origin,
            )
        )

    def _predict_base(self, base: Network, window: Window, keep_mask: Tensor) -> Tensor:
        """Return probabilities (pixel, base class), which are 0 where the base maps "Other"."""
        tile = self._caches[1].get_tile(window.pad(base.halo))
        is_labelled_class = base.is_labelled_class(
            crop_margin(tile.values, base.halo)[:, keep_mask]
        )
        return (base.predict_tile(tile)[:, keep_mask].softmax(dim=0) * is_labelled_class).T


def _create_cache(encoder: Encoder, match: protocol.BandMatch, read_bands: list[int]) -> TileCache:
    transform = BandTransform.from_match(match, read_bands)
    return TileCache(transform.compose_with(encoder.weight, encoder.bias), TorchBackend(CPU))


def _dilate_mask(mask: Tensor, radius: int) -> Tensor:
    """Dilate a float mask (row, column) by a square, one axis at a time."""
    size = 2 * radius + 1
    dilated = functional.max_pool2d(mask[None], (1, size), stride=1, padding=(0, radius))
    return functional.max_pool2d(dilated, (size, 1), stride=1, padding=(radius, 0))[0]


def _encode_coordinates(coordinates: Tensor) -> Tensor:
    """Return one integer key for each (row, column), which sorts in row-major order."""
    return coordinates[:, 0] * _KEY_ROW_STRIDE + coordinates[:, 1]


def _decode_coordinates(keys: Tensor) -> Tensor:
    return torch.stack([keys // _KEY_ROW_STRIDE, keys % _KEY_ROW_STRIDE], dim=1)
