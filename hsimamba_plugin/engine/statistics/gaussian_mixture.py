"""A full-covariance Gaussian mixture, fitted by expectation maximisation (EM)."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .covariance import add_ridge
from .kmeans import fit_kmeans, sample_kmeans_plus_plus

# A component whose variance exceeds this multiple of the median is down-weighted when pooling.
_MAX_POOLED_VARIANCE_RATIO = 3
# Fraction of a covariance's trace that is added to its diagonal, to absorb float32 rounding.
_RELATIVE_JITTER = 2e-6


@dataclass(frozen=True)
class GaussianMixture:
    """A fitted mixture, with the statistics of the points that it was fitted to.

    Attributes:
        weights: Mixture weights, shape (component,). An empty component has a weight of 0.
        means: Shape (component, feature).
        cholesky_factors: Lower Cholesky factors of the covariances, shape
            (component, feature, feature).
        responsibilities: The soft assignments that gave these parameters, shape (component, point).
        squared_distances: Squared Mahalanobis distances, shape (component, point).
    """

    weights: Tensor
    means: Tensor
    cholesky_factors: Tensor
    responsibilities: Tensor
    squared_distances: Tensor


def fit_gaussian_mixture(
    points: Tensor, component_count: int, iteration_count: int = 4, prior_sample_count: float = 12.0
) -> GaussianMixture:
    """Fit a Gaussian mixture, starting from k-means++ with torch's global random generator.

    Args:
        points: Float32 values, shape (point, feature).
        component_count: Number of Gaussians.
        iteration_count: Number of EM iterations.
        prior_sample_count: Each covariance is shrunk towards the pooled covariance, as if the
            component had this many additional points with that covariance.
    """
    labels = fit_kmeans(points, component_count, sample_kmeans_plus_plus).labels
    responsibilities = functional.one_hot(labels, component_count).T.float()
    mixture = _estimate_parameters(points, responsibilities, prior_sample_count)
    for _ in range(iteration_count):
        responsibilities = _compute_responsibilities(mixture)
        mixture = _estimate_parameters(points, responsibilities, prior_sample_count)
    return mixture


def _compute_responsibilities(mixture: GaussianMixture) -> Tensor:
    """Perform the expectation step."""
    half_log_determinants = mixture.cholesky_factors.diagonal(0, 1, 2).log().sum(1)
    log_peaks = mixture.weights.log() - half_log_determinants
    return (log_peaks[:, None] - mixture.squared_distances / 2).softmax(0)


def _estimate_parameters(
    points: Tensor, responsibilities: Tensor, prior_sample_count: float
) -> GaussianMixture:
    """Perform the maximisation step."""
    sizes = responsibilities.sum(1)
    means = functional.normalize(responsibilities, p=1) @ points
    deviations = points - means[:, None]
    scatter_matrices = ((deviations * responsibilities[..., None]).mT @ deviations).double()

    # A component of outliers must not inflate the others through the pooled covariance.
    variances = scatter_matrices.diagonal(0, 1, 2).sum(1) / sizes.clamp(min=1) + 1e-12
    median_variance = variances[responsibilities.argmax(0)].median()
    pooling_weights = (_MAX_POOLED_VARIANCE_RATIO * median_variance / variances).clamp(max=1)
    pooled_covariance = torch.tensordot(pooling_weights, scatter_matrices, 1) / len(points)

    covariances = scatter_matrices + prior_sample_count * pooled_covariance
    covariances = covariances / (sizes + prior_sample_count)[:, None, None]
    jitter = _RELATIVE_JITTER * covariances.diagonal(0, 1, 2).sum(1) + 1e-8
    cholesky_factors = torch.linalg.cholesky(add_ridge(covariances, jitter[:, None, None]))
    whitened_deviations = deviations @ torch.linalg.inv(cholesky_factors).mT.float()
    return GaussianMixture(
        weights=sizes / len(points),
        means=means,
        cholesky_factors=cholesky_factors.float(),
        responsibilities=responsibilities,
        squared_distances=whitened_deviations.square_().sum(2),
    )
