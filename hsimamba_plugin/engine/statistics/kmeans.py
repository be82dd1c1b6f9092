"""k-means clustering with a fixed number of iterations and a choice of initialisation."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

# Maps each point's squared distance from its nearest centre to the index of the next centre.
CentreSelector = Callable[[Tensor], Tensor]

_INITIAL_SQUARED_DISTANCE = 1e30  # finite, so that it is a valid sampling weight
_MIN_SAMPLING_WEIGHT = 1e-30
_OUTLIER_QUANTILE = 0.99


@dataclass(frozen=True)
class KMeansResult:
    """The result of `fit_kmeans`.

    Attributes:
        centres: The mean of each cluster, shape (cluster, feature). An empty cluster keeps its
            previous centre.
        labels: The cluster index of each point, shape (point,).
        distances: Euclidean distance from each point to its centre before the last update.
    """

    centres: Tensor
    labels: Tensor
    distances: Tensor


def select_farthest_point(squared_distances: Tensor) -> Tensor:
    """Return the index of the largest of `squared_distances`, so that rare groups get a centre."""
    return squared_distances.argmax()


def sample_kmeans_plus_plus(squared_distances: Tensor) -> Tensor:
    """Sample an index in proportion to `squared_distances` (Arthur and Vassilvitskii 2007).

    The weights are capped at a high quantile, or each outlier would get a centre.
    """
    max_weight = max(float(squared_distances.quantile(_OUTLIER_QUANTILE)), _MIN_SAMPLING_WEIGHT)
    return squared_distances.clamp(_MIN_SAMPLING_WEIGHT, max_weight).multinomial(1)[0]


def fit_kmeans(
    points: Tensor, cluster_count: int, select_centre: CentreSelector, iteration_count: int = 6
) -> KMeansResult:
    """Cluster points with Lloyd's algorithm.

    Args:
        points: Float32 values, shape (point, feature).
        cluster_count: Number of clusters. Any in excess of the distinct points stay empty.
        select_centre: The initialisation: `select_farthest_point` or `sample_kmeans_plus_plus`.
        iteration_count: Number of iterations, at least 1.
    """
    centres = _initialize_centres(points, cluster_count, select_centre)
    for _ in range(iteration_count):
        distances, labels = torch.cdist(points, centres).min(1)
        scatter_indices = labels[:, None].expand_as(points)
        centres.scatter_reduce_(0, scatter_indices, points, "mean", include_self=False)
    return KMeansResult(centres, labels, distances)


def _initialize_centres(
    points: Tensor, cluster_count: int, select_centre: CentreSelector
) -> Tensor:
    centres = []
    squared_distances = torch.full((len(points),), _INITIAL_SQUARED_DISTANCE)
    for _ in range(cluster_count):
        centre = points[select_centre(squared_distances)]
        centres.append(centre)
        squared_distances = torch.minimum(squared_distances, (points - centre).square().sum(1))
    return torch.stack(centres)
