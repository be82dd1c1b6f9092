"""The representations in which the ensemble's classifiers compare pixels."""

from functools import cached_property
from typing import assert_never

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.scan.network import ScanEncoder
from ...statistics.covariance import compute_covariance, compute_whitening_matrix, whiten_samples
from ..config import FeatureView, FeatureViewConfig
from ..dataset import PixelDataset


class FeatureViews:
    """Representations of a dataset's pixels, each computed on first use and then cached.

    Args:
        dataset: The pixels.
        encoder: The encoder that computed their features.
        config: The representations' hyperparameters.

    Attributes:
        components: The MNF components, followed by any auxiliary bands, shape (pixel, channel).
    """

    def __init__(
        self, dataset: PixelDataset, encoder: ScanEncoder, config: FeatureViewConfig
    ) -> None:
        self._dataset = dataset
        self._encoder = encoder
        self._config = config
        self.components = dataset.features[:, : encoder.channel_count]
        component_count = encoder.channel_count - encoder.auxiliary_count
        self._spectral_components = self.components[:, :component_count]
        self._auxiliary_values = self.components[:, component_count:]
        band_count = encoder.bands.spectral_count
        self._band_reconstruction = encoder.band_reconstruction[:band_count, :component_count]

    def get_features(self, view: FeatureView) -> Tensor:
        """Return all pixels in the representation `view`, shape (pixel, feature)."""
        match view:
            case FeatureView.COMPONENTS:
                return self.components
            case FeatureView.STANDARDIZED_BANDS:
                return self._standardized_bands
            case FeatureView.LEADING_COMPONENTS:
                return self._leading_components
            case FeatureView.LOG_SPECTRA:
                return self._log_spectra
            case FeatureView.NORMALIZED_SPECTRA:
                return self._normalized_spectra
            case FeatureView.SMOOTHED_FEATURES:
                return self._smoothed_features
            case _:
                assert_never(view)

    @cached_property
    def _standardized_bands(self) -> Tensor:
        """An isometry of the standardised bands, where mixed pixels lie between their classes."""
        triangular_factor = torch.linalg.qr(self._band_reconstruction).R
        return self._append_auxiliary_bands(self._spectral_components @ triangular_factor.T)

    @cached_property
    def _leading_components(self) -> Tensor:
        """Principal components, of which only the few largest are whitened."""
        scene_values = self._standardized_bands[self._dataset.unlabelled_indices]
        covariance = compute_covariance(scene_values).float()

        def regularize_variances(variances: Tensor) -> Tensor:
            return variances.clamp(min=0) + self._config.variance_floor * variances[-1] + 1e-12

        return self._standardized_bands @ compute_whitening_matrix(covariance, regularize_variances)

    @cached_property
    def _log_spectra(self) -> Tensor:
        """Logarithms of the broad bands, in which dark surfaces differ as much as bright ones."""
        logarithms = self._broad_bands.clamp(min=0).add_(self._config.log_offset).log_()
        standardized = logarithms / logarithms.std(dim=0, correction=0).clamp(min=1e-6)
        whitened = whiten_samples(standardized, self._config.log_whitening)
        return self._append_auxiliary_bands(whitened)

    @cached_property
    def _normalized_spectra(self) -> Tensor:
        """The broad bands at unit length, so that distance follows the spectral angle."""
        normalized = functional.normalize(self._broad_bands, dim=1)
        whitened = whiten_samples(normalized, self._config.normalized_whitening)
        return self._append_auxiliary_bands(whitened)

    @cached_property
    def _smoothed_features(self) -> Tensor:
        """The components, their mean over the pixel's field, and their neighbourhood's mean."""
        encoder = self._encoder
        config = self._config
        maf_components = encoder.maf_projection @ self.components.T
        scan = encoder.scans.create_scan(
            config.field_scan_radius, config.field_scan_step, config.field_scan_tolerance
        )
        guides = maf_components[: encoder.guide_count]
        field_means = self._dataset.scan_order.apply_scan(scan, maf_components, guides).T
        neighbourhood_means = self._dataset.features[:, encoder.channel_count :]
        return torch.cat(
            [
                self.components,
                config.field_gain * field_means,
                config.neighbourhood_gain * neighbourhood_means,
            ],
            dim=1,
        )

    @cached_property
    def _broad_bands(self) -> Tensor:
        """The denoised spectrum in broad bands, each divided by its mean magnitude."""
        mean, std = (statistic.float() for statistic in self._encoder.get_band_statistics())
        band_order = torch.tensor(self._encoder.bands.centres).argsort(stable=True)
        bins = band_order.tensor_split(min(self._config.broad_band_count, len(band_order)))
        weights = torch.stack([std[bands] @ self._band_reconstruction[bands] for bands in bins])
        offsets = torch.stack([mean[bands].sum() for bands in bins])
        values = self._spectral_components @ weights.T + offsets
        return values / values.abs().mean(dim=0).clamp(min=1e-12)

    def _append_auxiliary_bands(self, features: Tensor) -> Tensor:
        """Append them at the relative weight that they have beside components of unit variance."""
        if not self._encoder.auxiliary_count:
            return features
        total_std = features.var(dim=0, correction=0).sum().sqrt()
        return torch.cat([features, self._auxiliary_values * total_std], dim=1)
