"""The distribution of the training scene's spectra, for radiometric adaptation and replay."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from ....modelcard.tensor_schema import TensorSchema
from ...statistics.covariance import compute_covariance, compute_principal_axes
from ...statistics.gaussian_mixture import fit_gaussian_mixture
from .builders import register_buffers


class SceneMixture(nn.Module):
    """A Gaussian mixture in the leading principal components of the encoded channels.

    Attributes:
        axes: The principal axes, shape (dimension, channel).
        weights: Mixture weights, shape (component,). All are 0 until the mixture is fitted.
        means: Shape (component, dimension).
        cholesky_factors: Of the covariances, shape (component, dimension, dimension).
        mean_spectra: The means in the model's bands, shape (component, band).
        distance_p95: The 95th percentile of the training pixels' squared Mahalanobis distance from
            their nearest component.
    """

    axes: Tensor
    weights: Tensor
    means: Tensor
    cholesky_factors: Tensor
    mean_spectra: Tensor
    distance_p95: Tensor

    def __init__(self, schema: TensorSchema) -> None:
        super().__init__()
        register_buffers(self, schema)

    @property
    def is_fitted(self) -> bool:
        """Whether the mixture is usable. That of a format 1 model is not."""
        return bool(self.weights.any())

    def fit(self, values: Tensor, decode: Callable[[Tensor], Tensor]) -> None:
        """Fit the mixture, using torch's global random generator.

        Args:
            values: Encoded pixels, shape (pixel, channel).
            decode: Converts encoded pixels back to spectra.
        """
        _, axes = compute_principal_axes(compute_covariance(values), len(self.axes))
        self.axes.copy_(axes)
        mixture = fit_gaussian_mixture(values @ self.axes.T, len(self.weights))
        self.weights.copy_(mixture.weights)
        self.means.copy_(mixture.means)
        self.cholesky_factors.copy_(mixture.cholesky_factors)
        self.distance_p95.copy_(mixture.squared_distances.amin(0).quantile(0.95).clamp(min=1))
        mean_values = functional.normalize(mixture.responsibilities, p=1) @ values
        self.mean_spectra.copy_(decode(mean_values))

    def sample_components(self, component_indices: Tensor, noise: Tensor) -> Tensor:
        """Transform standard normal noise into samples of some of the components.

        Args:
            component_indices: The components to sample, shape (component,).
            noise: Shape (component, sample, dimension).

        Returns:
            Encoded pixels, shape (component, sample, channel).
        """
        deviations = noise @ self.cholesky_factors[component_indices].mT
        return (self.means[component_indices, None] + deviations) @ self.axes
