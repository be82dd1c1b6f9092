"""Spectral separability of classes."""

from collections.abc import Sequence

import numpy as np

# With more principal components, any two small polygons appear to be separable.
_COMPONENT_COUNT = 6


def compute_jeffries_matusita(class_spectra: Sequence[np.ndarray]) -> np.ndarray:
    """Return the Jeffries-Matusita distance of each pair of classes, shape (class, class).

    Each class is modelled as a Gaussian in the leading principal components. The distance ranges
    from 0 for identical distributions to 2 for fully separable ones.

    Args:
        class_spectra: The spectra of each class, shape (pixel, band).
    """
    all_spectra = np.concatenate(class_spectra)
    global_mean = all_spectra.mean(axis=0)
    centred = all_spectra - global_mean
    components = np.linalg.eigh(centred.T @ centred)[1][:, -_COMPONENT_COUNT:]
    class_scores = [(spectra - global_mean) @ components for spectra in class_spectra]
    means = np.array([scores.mean(axis=0) for scores in class_scores])
    residuals = [scores - mean for scores, mean in zip(class_scores, means, strict=True)]
    scatter_matrices = np.array([residual.T @ residual for residual in residuals])

    # Shrinkage towards the pooled covariance keeps the estimates of small classes invertible.
    ridge = (1e-9 * centred.var() + 1e-30) * np.eye(components.shape[1])
    pooled_covariance = scatter_matrices.sum(axis=0) / len(all_spectra) + ridge
    class_sizes = np.array([len(spectra) for spectra in class_spectra])[:, None, None]
    prior_size = _COMPONENT_COUNT
    covariances = (scatter_matrices + prior_size * pooled_covariance) / (class_sizes + prior_size)

    pair_covariances = (covariances[:, None] + covariances[None]) / 2
    mean_differences = means[:, None] - means[None]
    solutions = np.linalg.solve(pair_covariances, mean_differences[..., None])[..., 0]
    squared_mahalanobis = (mean_differences * solutions).sum(axis=-1)
    log_determinants = np.linalg.slogdet(covariances)[1]
    mean_log_determinants = (log_determinants[:, None] + log_determinants[None]) / 2
    log_determinant_ratio = np.linalg.slogdet(pair_covariances)[1] - mean_log_determinants
    bhattacharyya = np.maximum(squared_mahalanobis / 8 + log_determinant_ratio / 2, 0)
    return 2 * (1 - np.exp(-bhattacharyya))
