"""The likelihood of radiometrically corrected spectra under a model's scene mixture.

The mixture's Gaussians are replaced by Student's t distributions, so that outliers have little
influence. Each covariance is inflated by the variation that a radiometric perturbation would cause,
scaled by a prior variance that is annealed towards 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...modelcard import ModelBands
from ...protocol import AdaptationResult, RadiometricCorrection
from ..backend.arrays import compute_softmax
from ..inference.band_transform import apply_correction
from ..networks.model_file import ModelTensors
from .radiometric_basis import BETWEEN_IMAGE_STD, RadiometricBasis

# The prior variance of each iteration, as a fraction of the variance between images.
VARIANCE_SCHEDULE = (0.1, 0.03, 0.03, 0.01, 0.01, 0.003, 0.001, 0.001)
# Degrees of freedom. The heavy tails tolerate outlying pixels and deep absorption features.
_PIXEL_DEGREES_OF_FREEDOM = 8.0
_TERM_DEGREES_OF_FREEDOM = 1.5
# Variance of a component's mean between locations, as a fraction of the component's variance.
_LOCATION_VARIANCE = 0.3
_MAX_INLIER_DISTANCE = 4.0  # squared distance, in units of the training scene's 95th percentile
_WEIGHT_ITERATION_COUNT = 3


@dataclass(frozen=True)
class CorrectionScore:
    """How well an image's spectra match the mixture after a correction.

    Attributes:
        result: The correction and the fraction of inliers.
        log_likelihood: Mean per pixel, up to a constant.
        effective_component_count: Perplexity of the mixture weights that fit the image.
        median_distance: Median squared distance from the nearest component, in units of the
            training scene's 95th percentile.
    """

    result: AdaptationResult
    log_likelihood: float
    effective_component_count: float
    median_distance: float


class MixtureLikelihood:
    """Fits and scores corrections against the scene mixture in a model's `tensors`.

    All `spectra` are in the model's `bands`, with the shape (pixel, band).

    Attributes:
        basis: The parameterisation of corrections.
        dimension: Number of principal components in which the mixture is defined.
    """

    def __init__(self, bands: ModelBands, tensors: ModelTensors) -> None:
        principal_axes = tensors["mixture.axes"]
        self.basis = RadiometricBasis(bands, BETWEEN_IMAGE_STD)
        self.dimension = len(principal_axes)
        self._projection = principal_axes @ tensors["encoder.weight"]
        self._bias = principal_axes @ tensors["encoder.bias"]
        self._weights = tensors["mixture.weights"]
        self._means = tensors["mixture.means"]
        self._distance_p95 = float(tensors["mixture.distance_p95"])
        factors = tensors["mixture.cholesky_factors"].astype(float)
        self._covariances = factors @ _transpose_matrices(factors) + 1e-8 * np.eye(self.dimension)

        # Each component's covariance and its perturbation covariance are diagonalised together, so
        # that changing the prior variance only rescales the axes.
        whitening = np.linalg.inv(np.linalg.cholesky(self._covariances))
        jacobians = whitening @ self._compute_jacobian(tensors["mixture.mean_spectra"])
        eigenvalues, eigenvectors = np.linalg.eigh(jacobians @ _transpose_matrices(jacobians))
        self._axes = (_transpose_matrices(whitening) @ eigenvectors).astype(np.float32)
        self._perturbation_variances = eigenvalues.clip(0).astype(np.float32)
        self._log_peaks = np.log(whitening.diagonal(0, 1, 2)).sum(1).astype(np.float32)

    def match_scene_mean(self, spectra: np.ndarray) -> np.ndarray:
        """Return the terms that move the mean of `spectra` to the training scene's mean.

        This is the right correction if both scenes have the same proportions of land cover.
        """
        weights = self._weights.astype(float)
        scene_mean = weights @ self._means
        deviations = self._means - scene_mean
        within_covariance = np.tensordot(weights, self._covariances, 1)
        total_covariance = within_covariance + deviations.T * weights @ deviations
        image_mean = spectra.mean(0, dtype=float)
        jacobian = self._compute_jacobian(image_mean[None])[0].astype(float)
        residual = scene_mean - self._project_spectra(image_mean)
        system = jacobian @ jacobian.T + 0.01 * total_covariance
        return jacobian.T @ np.linalg.solve(system, residual)

    def refine_terms(
        self, spectra: np.ndarray, terms: np.ndarray, prior_variances: Sequence[float]
    ) -> np.ndarray:
        """Refine the `terms` that correct `spectra`, by one EM step per `prior_variances` item."""
        weights = self._weights
        for prior_variance in prior_variances:
            corrected_spectra = apply_correction(spectra, self.basis.to_correction(terms))
            log_densities, distances = self._compute_densities(corrected_spectra, prior_variance)
            responsibilities = compute_softmax(log_densities + np.log(weights)[:, None])
            weights = 0.9 * responsibilities.mean(1) + 0.1 * self._weights
            responsibilities *= self._compute_robust_weights(distances)
            if not (responsibilities.sum(1) > 1).any():
                break
            terms = self._solve_terms(spectra, responsibilities, terms, prior_variance)
        return terms

    def score_correction(
        self, spectra: np.ndarray, correction: RadiometricCorrection | None
    ) -> CorrectionScore:
        """Score `spectra` after `correction`, with mixture weights that are fitted to them."""
        if correction:
            spectra = apply_correction(spectra, correction)
        log_densities, distances = self._compute_densities(spectra, VARIANCE_SCHEDULE[-1])
        weights = np.sign(self._weights)  # uniform over the non-empty components
        for _ in range(_WEIGHT_ITERATION_COUNT):
            weights = compute_softmax(log_densities + np.log(weights)[:, None]).mean(1)
        log_likelihood = float(np.logaddexp.reduce(log_densities + np.log(weights)[:, None]).mean())
        if correction:
            # The log determinant of the gains, or shrinking an image to one point would be optimal.
            mean_log_gain = np.log1p(np.clip(correction.gain, -0.999, None)).mean()
            log_likelihood += self.dimension * mean_log_gain
        nearest_distances = distances[self._weights > 0].min(0) / self._distance_p95
        inlier_fraction = float(np.mean(nearest_distances < _MAX_INLIER_DISTANCE))
        return CorrectionScore(
            result=AdaptationResult(correction, inlier_fraction),
            log_likelihood=float(log_likelihood),
            effective_component_count=float(np.exp(-np.nansum(weights * np.log(weights)))),
            median_distance=float(np.median(nearest_distances)),
        )

    def _solve_terms(
        self,
        spectra: np.ndarray,
        responsibilities: np.ndarray,
        terms: np.ndarray,
        prior_variance: float,
    ) -> np.ndarray:
        """Return the terms that best align the components' means, by reweighted least squares."""
        sizes = responsibilities.sum(1)
        is_populated = sizes > 1
        sizes = sizes[is_populated]
        image_means = responsibilities[is_populated] @ spectra / sizes[:, None]
        axes = self._compute_whitening_axes(prior_variance)[is_populated]
        jacobians = _transpose_matrices(axes) @ self._compute_jacobian(image_means)
        mean_differences = self._means[is_populated] - self._project_spectra(image_means)
        targets = (mean_differences[:, None] @ axes)[:, 0]

        precisions = 1 / (_LOCATION_VARIANCE + 1 / sizes.astype(float))
        squared_residuals = np.square(targets - jacobians @ terms).sum(1)
        precisions *= self._compute_robust_weights(squared_residuals * precisions)
        design = (jacobians * np.sqrt(precisions)[:, None, None]).reshape(-1, len(terms))
        response = (targets * np.sqrt(precisions)[:, None]).ravel()
        prior_precisions = (_TERM_DEGREES_OF_FREEDOM + 1) / (_TERM_DEGREES_OF_FREEDOM + terms**2)
        return np.linalg.solve(design.T @ design + np.diag(prior_precisions), design.T @ response)

    def _project_spectra(self, spectra: np.ndarray) -> np.ndarray:
        return spectra @ self._projection.T + self._bias

    def _compute_jacobian(self, spectra: np.ndarray) -> np.ndarray:
        return self.basis.compute_jacobian(self._projection, spectra)

    def _compute_whitening_axes(self, prior_variance: float) -> np.ndarray:
        """Return the matrix that whitens each component's inflated covariance."""
        return self._axes / np.sqrt(1 + prior_variance * self._perturbation_variances)[:, None]

    def _compute_densities(
        self, spectra: np.ndarray, prior_variance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return log densities and squared Mahalanobis distances, both (component, pixel)."""
        axes = _transpose_matrices(self._compute_whitening_axes(prior_variance))
        deviations = axes @ self._project_spectra(spectra).T
        deviations -= axes @ self._means[..., None]
        distances = np.square(deviations, out=deviations).sum(1).clip(max=1e12)
        log_inflation = np.log1p(prior_variance * self._perturbation_variances).sum(1) / 2
        exponent = (_PIXEL_DEGREES_OF_FREEDOM + self.dimension) / 2
        log_decay = exponent * np.log1p(distances / _PIXEL_DEGREES_OF_FREEDOM)
        return (self._log_peaks - log_inflation)[:, None] - log_decay, distances

    def _compute_robust_weights(self, distances: np.ndarray) -> np.ndarray:
        """Return Student's t weights for squared `distances`, capped at 1."""
        numerator = _PIXEL_DEGREES_OF_FREEDOM + self.dimension
        return (numerator / (_PIXEL_DEGREES_OF_FREEDOM + distances)).clip(max=1)


def compute_prior_penalty(terms: np.ndarray) -> float:
    """Return the negative log prior of a correction's `terms`, which is 0 for no correction."""
    log_terms = np.log1p(terms**2 / _TERM_DEGREES_OF_FREEDOM)
    return (_TERM_DEGREES_OF_FREEDOM + 1) / 2 * float(log_terms.sum())


def _transpose_matrices(matrices: np.ndarray) -> np.ndarray:
    """Return a contiguous copy of a stack of `matrices`, each transposed."""
    return matrices.swapaxes(1, 2).copy()
