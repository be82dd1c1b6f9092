"""Streaming of the labelled pixels, their neighbourhoods and an unlabelled sample to the engine."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ...accuracy.report.content import ClassSpectra
from ...core.feedback import Feedback
from ...core.window import Window, get_bounding_window
from ...protocol import DatasetCollector, LibrarySpectra
from ...runtime.job import Job
from ..prediction.predictor import compute_strip_width
from ..prediction.streaming import group_pixels_by_window, stream_windows
from .inputs import TrainingInputs

_TILE_SIZE = 96  # pixels; each tile of an image is collected by one call to the engine
_CLUSTER_SIZE = 32  # pixels; it divides _TILE_SIZE, so a cluster lies in one tile
_LABEL_MARGIN = 8  # pixels around the labels, where unlabelled data is the most informative
_NEAR_LABEL_FRACTION = 1 / 3  # of the unlabelled pixels are taken from that margin
_MAX_CLUSTERS_WITH_HALO = 400  # bounds the memory that many scattered labels need


@dataclass(frozen=True, eq=False)
class _LabelCluster:
    """The labels in one square of `_CLUSTER_SIZE` pixels, and their bounding window."""

    image_index: int
    window: Window
    label_indices: np.ndarray


@dataclass
class _TileRequest:
    """The pixels to collect from one tile."""

    clusters: list[_LabelCluster] = field(default_factory=list)
    unlabelled_windows: list[Window] = field(default_factory=list)

    @property
    def window(self) -> Window:
        """The bounding window of all of those pixels."""
        cluster_windows = [cluster.window for cluster in self.clusters]
        return Window.from_union(cluster_windows + self.unlabelled_windows)

    @property
    def label_indices(self) -> np.ndarray:
        """The indices of the labels in all clusters."""
        index_arrays = [cluster.label_indices for cluster in self.clusters]
        return np.concatenate([np.zeros(0, int), *index_arrays])


class TrainingPixelReader:
    """Reads the training pixels into the engine, and accumulates their class statistics.

    Args:
        inputs: The inputs of training.
        unlabelled_pixel_count: Approximate number of unlabelled pixels to collect.

    Attributes:
        has_halo: For each label, whether its neighbourhood is collected too, which the engine needs
            to predict it in cross-validation.
    """

    def __init__(self, inputs: TrainingInputs, unlabelled_pixel_count: int) -> None:
        self._inputs = inputs
        self._labels = inputs.labels
        self._has_data = np.zeros(len(inputs.labels), bool)
        self._power_sums = np.zeros((3, len(inputs.labels.classes), len(inputs.bands.used)))

        clusters = list(self._iterate_clusters())
        rng = np.random.default_rng(inputs.options.seed % 2**64)
        shuffled_clusters = [clusters[index] for index in rng.permutation(len(clusters))]
        halo_limit = None if inputs.network_spec.TRAINS_ON_PATCHES else _MAX_CLUSTERS_WITH_HALO
        self.has_halo = np.zeros(len(inputs.labels), bool)
        for cluster in shuffled_clusters[:halo_limit]:
            self.has_halo[cluster.label_indices] = True
        unlabelled_windows = self._sample_windows(shuffled_clusters, unlabelled_pixel_count, rng)
        self._requests = self._group_by_tile(clusters, unlabelled_windows)

    def read(self, job: Job, collector: DatasetCollector, feedback: Feedback) -> np.ndarray:
        """Send the pixels of all images to the engine.

        Args:
            job: The engine job.
            collector: The remote object that receives the pixels.
            feedback: Receives progress.

        Returns:
            For each label, its index in the order of collection, or -1 if it has no data.
        """
        inputs = self._inputs
        labels = self._labels
        halo = inputs.network_spec.halo + (inputs.base.card.network.halo if inputs.base else 0)
        strip_width = compute_strip_width(inputs.network_spec, len(inputs.bands.used))
        image_count = len(inputs.scenes)
        pixel_indices = np.full(len(labels), -1)
        collected_count = 0
        for image_index, scene in enumerate(inputs.scenes):
            requests = self._requests[image_index]
            stream = collector.open_image(image_index, scene.band_match, scene.bands_to_read)
            for window in stream_windows(
                job,
                stream,
                scene,
                list(requests),
                halo,
                feedback.create_stage(image_index / image_count, (image_index + 1) / image_count),
                strip_width=strip_width,
                observer=partial(self._observe_window, image_index),
            ):
                request = requests[window]
                indices = request.label_indices
                indices = indices[self._has_data[indices]]
                pixel_indices[indices] = collected_count + np.arange(len(indices))
                collected_count += len(indices)
                coordinates = np.stack([labels.rows[indices], labels.cols[indices]], axis=1)
                stream.collect_pixels(
                    window, coordinates, self.has_halo[indices], request.unlabelled_windows
                )
        return pixel_indices

    def compute_class_spectra(
        self, class_indices: np.ndarray, class_count: int, library: LibrarySpectra | None
    ) -> ClassSpectra:
        """Return each class's mean spectrum and its spread, excluding resampled images.

        Args:
            class_indices: The model's class for each label that has data.
            class_count: Number of the model's classes.
            library: Spectra to include.
        """
        recoding = np.zeros((class_count, len(self._labels.classes)))
        recoding[class_indices, self._labels.class_indices[self._has_data]] = 1
        power_sums = recoding @ self._power_sums
        if library:
            power_sums += _sum_powers_by_class(library.spectra, library.class_indices, class_count)
        bands = self._inputs.bands.drop_auxiliary_bands()
        counts, sums, squared_sums = power_sums[..., : bands.spectral_count]
        counts = np.where(counts > 0, counts, np.nan)
        mean = sums / counts
        std = np.sqrt((squared_sums / counts - mean**2).clip(0))
        return ClassSpectra(bands.used, bands.wavelengths, mean, std)

    def _iterate_clusters(self) -> Iterator[_LabelCluster]:
        labels = self._labels
        for image_index in range(len(self._inputs.scenes)):
            image_labels = np.flatnonzero(labels.image_indices == image_index)
            rows = labels.rows[image_labels]
            cols = labels.cols[image_labels]
            for indices in group_pixels_by_window(rows, cols, _CLUSTER_SIZE).values():
                window = get_bounding_window(rows[indices], cols[indices])
                yield _LabelCluster(image_index, window, image_labels[indices])

    def _sample_windows(
        self, clusters: list[_LabelCluster], pixel_count: int, rng: np.random.Generator
    ) -> Iterator[tuple[int, Window]]:
        """Yield image indices and windows of unlabelled data: near the labels, then anywhere."""
        remaining_count = pixel_count
        for cluster in clusters:
            if remaining_count > pixel_count * (1 - _NEAR_LABEL_FRACTION):
                window = cluster.window.pad(_LABEL_MARGIN)
                remaining_count -= window.area
                yield cluster.image_index, window
        samples = self._inputs.band_statistics.samples
        valid_counts = [int(sample.valid_mask.sum()) for sample in samples]
        use_all_samples = sum(valid_counts) <= pixel_count
        for index in rng.permutation(len(samples)).tolist():
            if use_all_samples or remaining_count > 0:
                remaining_count -= valid_counts[index]
                yield samples[index].image_index, samples[index].window

    def _group_by_tile(
        self, clusters: list[_LabelCluster], unlabelled_windows: Iterator[tuple[int, Window]]
    ) -> list[dict[Window, _TileRequest]]:
        """Return each image's requests by their bounding windows, which do not overlap."""
        scenes = self._inputs.scenes
        tiles: list[dict[tuple[int, int], _TileRequest]] = [
            defaultdict(_TileRequest) for _ in scenes
        ]
        for cluster in clusters:
            tiles[cluster.image_index][_get_tile_key(cluster.window)].clusters.append(cluster)
        for image_index, window in unlabelled_windows:
            clipped_window = window.intersect(scenes[image_index].cube.grid.window)
            for subwindow in clipped_window.split(_TILE_SIZE, _TILE_SIZE):
                tiles[image_index][_get_tile_key(subwindow)].unlabelled_windows.append(subwindow)
        return [
            {request.window: request for request in image_tiles.values()} for image_tiles in tiles
        ]

    def _observe_window(
        self, image_index: int, window: Window, pixels: np.ndarray, valid_mask: np.ndarray
    ) -> None:
        """Record which labels in a window have data, and add their spectra to the statistics."""
        labels = self._labels
        # Labels are sorted by image, row and column.
        start, stop = np.searchsorted(labels.image_indices, [image_index, image_index + 1])
        start, stop = start + np.searchsorted(labels.rows[start:stop], [window.row, window.bottom])
        cols = labels.cols[start:stop]
        indices = start + np.flatnonzero((cols >= window.col) & (cols < window.right))
        rows = labels.rows[indices] - window.row
        cols = labels.cols[indices] - window.col
        is_new = valid_mask[rows, cols] & ~self._has_data[indices]
        self._has_data[indices[is_new]] = True

        scene = self._inputs.scenes[image_index]
        band_match = scene.band_match
        if not is_new.any() or band_match.resampling:
            return
        matched_bands = np.searchsorted(scene.bands_to_read, band_match.band_indices)
        stored_spectra = pixels[:, rows[is_new], cols[is_new]][matched_bands].T
        spectra = stored_spectra * band_match.scale + band_match.offset
        class_indices = labels.class_indices[indices[is_new]]
        self._power_sums += _sum_powers_by_class(spectra, class_indices, len(labels.classes))


def _sum_powers_by_class(
    spectra: np.ndarray, class_indices: np.ndarray, class_count: int
) -> np.ndarray:
    """Return the count, sum and sum of squares of the spectra, shape (3, class, band)."""
    one_hot = class_indices == np.arange(class_count)[:, None]
    return np.stack([one_hot @ spectra**power for power in range(3)])


def _get_tile_key(window: Window) -> tuple[int, int]:
    return window.row // _TILE_SIZE, window.col // _TILE_SIZE
