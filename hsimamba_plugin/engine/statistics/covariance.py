"""Covariance matrices, their eigendecomposition, and whitening."""

from collections.abc import Callable

import torch
from torch import Tensor

_RELATIVE_VARIANCE_FLOOR = 1e-4  # fraction of the largest eigenvalue


def compute_second_moment(deviations: Tensor) -> Tensor:
    """Return the mean outer product of the rows of `deviations` (sample, feature).

    This is the maximum likelihood covariance if the rows are centred.
    """
    return deviations.T @ deviations / len(deviations)


def compute_covariance(samples: Tensor) -> Tensor:
    """Return the maximum likelihood covariance of `samples` (sample, feature), in float64."""
    return compute_second_moment((samples - samples.mean(0)).double())


def add_ridge(matrix: Tensor, ridge: float | Tensor) -> Tensor:
    """Return `matrix` (..., n, n) with `ridge`, which is broadcast, added to its diagonal."""
    return matrix + ridge * torch.eye(matrix.shape[-1], dtype=matrix.dtype)


def compute_principal_axes(covariance: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the largest eigenvalues of a covariance matrix, and their eigenvectors.

    Each eigenvector has a positive sum of cubes, so rounding errors cannot flip its sign.

    Args:
        covariance: Symmetric matrix, shape (feature, feature).
        count: Number of eigenvalues to return.

    Returns:
        Non-negative variances in descending order, shape (count,), and unit axes, shape
        (count, feature).
    """
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
    variances = eigenvalues.flip(0)[:count].clamp(min=0)
    axes = eigenvectors.T.flip(0)[:count]
    signs = axes.pow(3).sum(1, keepdim=True).add(1e-9).sign()
    return variances, axes * signs


def compute_whitening_matrix(
    covariance: Tensor, regularize: Callable[[Tensor], Tensor], symmetric: bool = False
) -> Tensor:
    """Return the matrix W such that `samples @ W` is whitened.

    Args:
        covariance: Covariance of the samples, shape (feature, feature).
        regularize: Maps the eigenvalues, in ascending order, to the variances to divide by.
        symmetric: Whether to rotate back to the original axes (ZCA instead of PCA whitening).
    """
    eigenvalues, eigenvectors = torch.linalg.eigh(covariance)
    whitening = eigenvectors / regularize(eigenvalues).sqrt()
    return whitening @ eigenvectors.T if symmetric else whitening


def whiten_samples(samples: Tensor, exponent: float) -> Tensor:
    """Return the partially whitened principal components of a set of samples.

    Args:
        samples: Float32 values, shape (sample, feature).
        exponent: Each component is divided by its variance raised to this power. 0 keeps the
            variances, and 0.5 makes them all 1.
    """
    centred_samples = samples - samples.mean(0)
    variances, axes = compute_principal_axes(compute_covariance(samples), samples.shape[1])
    variances = variances + _RELATIVE_VARIANCE_FLOOR * variances[0] + 1e-12
    return centred_samples @ (axes / variances[:, None] ** exponent).T.float()
