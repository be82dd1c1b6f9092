"""The clusters of labelled spectra from which novelty is measured."""

import torch
from torch import Tensor, nn

from ....modelcard.tensor_schema import TensorSchema
from ...statistics.kmeans import fit_kmeans, select_farthest_point
from .builders import register_buffers
from .novelty_scoring import compute_nearest_squared_distance, embed_spectra

_REFERENCE_QUANTILE = 0.95  # of held-out squared distances; the radii are scaled by it
_MAX_REFERENCE_TO_MEDIAN = 6
_RADIUS_MARGIN = 1.5  # factor from that reference to the squared radius, where confidence halves
_MIN_VARIANCE = 1e-5


class NoveltyClusters(nn.Module):
    """k-means clusters of the labelled spectra, in the coordinates of `embed_spectra`.

    Attributes:
        centres: Shape (cluster, spectral channel + 1).
        squared_radii: Squared distance from each centre at which the inlier score is 0.5.
    """

    centres: Tensor
    squared_radii: Tensor

    def __init__(self, schema: TensorSchema, brightness_angle: float) -> None:
        super().__init__()
        register_buffers(self, schema)
        self._brightness_angle = brightness_angle

    def fit(self, spectra: Tensor, group_ids: Tensor) -> None:
        """Cluster labelled spectra, and calibrate the radii by two-fold cross-validation.

        Args:
            spectra: Encoded spectra in which black is 0, shape (channel, pixel); at least two.
            group_ids: The spatial group of each pixel.
        """
        points = embed_spectra(spectra, self._brightness_angle)
        reference_distance = self._estimate_reference_distance(points, group_ids)
        centres, variances = self._fit_clusters(points.T)
        self.centres.copy_(centres)
        self.squared_radii.copy_(variances * reference_distance.clamp(min=1) * _RADIUS_MARGIN)

    def _estimate_reference_distance(self, points: Tensor, group_ids: Tensor) -> Tensor:
        """Return a high quantile of the held-out squared distances, in cluster variances."""
        # The pixels of one polygon are too alike to test each other, so folds consist of groups.
        _, group_indices = group_ids.unique(return_inverse=True)
        first_fold = group_indices % 2 == 0
        if first_fold.all():
            first_fold = torch.arange(len(first_fold)) % 2 == 0
        fold_distances = []
        for train_mask in (first_fold, ~first_fold):
            centres, variances = self._fit_clusters(points.T[train_mask])
            test_points = points[:, ~train_mask]
            fold_distances.append(compute_nearest_squared_distance(test_points, centres, variances))
        distances = torch.cat(fold_distances)
        # One atypical polygon among few must not make every spectrum an inlier.
        max_distance = _MAX_REFERENCE_TO_MEDIAN * distances.median()
        return distances.quantile(_REFERENCE_QUANTILE).clamp(max=max_distance)

    def _fit_clusters(self, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """Return each cluster's centre, and its variance, which is at least the pooled one."""
        cluster_count = len(self.centres)
        clusters = fit_kmeans(coordinates, cluster_count, select_farthest_point)
        squared_distances = clusters.distances.square()
        variances = torch.zeros(cluster_count).scatter_reduce_(
            0, clusters.labels, squared_distances, "mean", include_self=False
        )
        min_variance = max(float(squared_distances.mean()), _MIN_VARIANCE)
        return clusters.centres, variances.clamp(min=min_variance)
