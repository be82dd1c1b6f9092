"""Radiometric augmentation: random changes of illumination, atmosphere and calibration."""

import copy
import logging
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from ..adaptation.radiometric_basis import RadiometricBasis
from ..networks.common.base import Encoder
from ..statistics.covariance import add_ridge, compute_second_moment, compute_whitening_matrix
from .config import AugmentationConfig

log = logging.getLogger(__name__)


class RadiometricAugmentation:
    """A pool of random radiometric perturbations, as affine maps of an encoder's features.

    A map has shape (channel + 1, feature). It takes a pixel's own channels to the change of all
    its features, and its last row is the offset.

    Args:
        encoder: The encoder whose features are perturbed.
        config: The size of the pool, and the strengths of the perturbations.
    """

    def __init__(self, encoder: Encoder, config: AugmentationConfig) -> None:
        self._config = config
        self._channel_count = encoder.channel_count
        count = max(config.max_elements // encoder.weight.numel(), config.min_perturbations)
        count = min(count, config.max_perturbations)
        is_perturbed = torch.arange(count) < config.perturbed_fraction * count

        # An affine map is determined by its values at each unit vector and at the origin.
        basis_spectra = encoder.decode(torch.eye(self._channel_count + 1, self._channel_count))
        gains = config.gain_std * torch.randn(count) * is_perturbed
        gain_changes = gains[:, None, None] * basis_spectra
        basis = RadiometricBasis(encoder.bands, config.residual_std)
        coefficients = torch.randn(basis.term_count, count) * is_perturbed
        residual_changes = torch.from_numpy(
            basis.compute_perturbations(coefficients.numpy(), basis_spectra.numpy())
        )
        maps = torch.stack([gain_changes, residual_changes]) @ encoder.weight.T
        maps[:, :, :-1] -= maps[:, :, -1:]
        self._maps_by_kind = encoder.compute_uniform_features(maps)  # the gain, then the others
        self._maps = self._maps_by_kind.sum(dim=0)

    def select_strength(
        self, features: Tensor, class_indices: Tensor, device: torch.device
    ) -> Self:
        """Return a copy with the strongest perturbations under which the classes stay separable.

        Two crops may differ by no more than a little haze. Linear discriminant analysis estimates
        the accuracy that invariance to each strength costs. The gain's strength is selected first.

        Args:
            features: Training pixels, shape (pixel, feature).
            class_indices: Their classes, shape (pixel,).
            device: The device on which the copy perturbs features.
        """
        config = self._config
        feature_mean = features.mean(dim=0)
        features = (features - feature_mean).double()
        one_hot = functional.one_hot(class_indices).double()
        class_means = functional.normalize(one_hot.T, p=1) @ features
        log_priors = one_hot.mean(dim=0).log()
        within_covariance = compute_second_moment(features - class_means[class_indices])
        ridge = 1e-5 * within_covariance.diag().mean() + 1e-12
        within_covariance = add_ridge(within_covariance, ridge)

        def compute_lda_accuracy(covariance: Tensor) -> float:
            weights = torch.linalg.solve(covariance, class_means.T)
            logits = features @ weights - (class_means * weights.T).sum(dim=1) / 2 + log_priors
            return float((logits.argmax(dim=1) == class_indices).double().mean())

        channel_ratio = min(self._channel_count / config.full_tolerance_channels, 1)
        searches = [
            (config.gain_strengths, config.gain_tolerance),
            (config.residual_strengths, config.residual_tolerance),
        ]
        strengths = []
        for maps, (candidates, tolerance) in zip(self._maps_by_kind, searches, strict=True):
            added_covariance = compute_second_moment(self._compute_shifts(maps, feature_mean))
            accuracies = {
                candidate: compute_lda_accuracy(within_covariance + candidate**2 * added_covariance)
                for candidate in candidates
            }
            max_loss = tolerance * channel_ratio**config.tolerance_exponent
            min_accuracy = max(accuracies.values()) - max_loss
            strength = max(
                candidate for candidate in candidates if accuracies[candidate] >= min_accuracy
            )
            within_covariance += strength**2 * added_covariance
            strengths.append(strength)
        log.debug("Augmentation strength: %.2f for the gain, %.2f for the others", *strengths)

        scaled = copy.copy(self)
        maps = torch.tensordot(torch.tensor(strengths).float(), self._maps_by_kind, dims=1)
        scaled._maps = maps.to(device)
        return scaled

    def perturb_features(self, features: Tensor, perturbation_count: int) -> Tensor:
        """Return the features with a random perturbation applied to each run of pixels.

        Args:
            features: The pixels, shape (pixel, feature).
            perturbation_count: The number of equally long runs. It must divide the pixel count.
        """
        map_indices = torch.randint(len(self._maps), (perturbation_count,)).to(features.device)
        maps = self._maps.index_select(0, map_indices)
        runs = features.reshape(perturbation_count, -1, features.shape[-1])
        perturbed = torch.baddbmm(
            runs + maps[:, -1:], runs[..., : self._channel_count], maps[:, :-1]
        )
        return perturbed.view(features.shape)

    def compute_damping_matrix(self, features: Tensor, scale: Tensor) -> Tensor:
        """Return a symmetric matrix that limits the perturbations' variance to 1 in any direction.

        Args:
            features: The pixel at which the perturbations are evaluated, shape (feature,).
            scale: The factors that are applied to the features before the matrix, shape (feature,).
        """
        shifts = self._compute_shifts(self._maps.cpu(), features) * scale
        covariance = compute_second_moment(shifts)
        return compute_whitening_matrix(
            covariance, lambda variances: 1 + variances, symmetric=True
        ).float()

    def _compute_shifts(self, maps: Tensor, features: Tensor) -> Tensor:
        """Return what each map adds to one pixel's features, shape (perturbation, feature)."""
        return (features[: self._channel_count].float() @ maps[:, :-1] + maps[:, -1]).double()
