"""Training pixels from a spectral library, by synthetic mixing (Okujeni et al. 2013).

Unlike a scene's pixels, library spectra are pure, evenly lit, and often from another sensor.
"""

import logging

import torch
from torch import Tensor

from ..adaptation.radiometric_basis import RadiometricBasis
from ..networks.common.base import Encoder
from ..statistics.covariance import compute_covariance
from .config import LibraryMixingConfig
from .dataset import LabelTensors, PixelDataset

log = logging.getLogger(__name__)


def add_library_mixtures(
    dataset: PixelDataset,
    encoder: Encoder,
    spectra: Tensor,
    class_indices: Tensor,
    config: LibraryMixingConfig,
) -> tuple[PixelDataset, LabelTensors]:
    """Append synthetic mixed pixels to a dataset.

    Args:
        dataset: The scene's pixels.
        encoder: The encoder that computed their features.
        spectra: The library, shape (spectrum, band), on the model's bands and scale.
        class_indices: Each spectrum's class.
        config: The mixing hyperparameters.

    Returns:
        The extended dataset, and the synthetic pixels' labels, with a group for each spectrum.
    """
    scene_values = dataset.features[dataset.unlabelled_indices, : encoder.channel_count]
    is_out_of_domain = _is_out_of_domain(
        spectra @ encoder.weight.T + encoder.bias, scene_values, config.out_of_domain_ratio
    )

    # A class with few spectra gets more pixels from each.
    weights = class_indices.bincount()[class_indices] ** -config.class_size_exponent
    copy_counts = (config.pixel_count * weights / weights.sum()).round().long().clamp(min=1)
    source_indices = torch.arange(len(spectra)).repeat_interleave(copy_counts)
    pixel_count = len(source_indices)
    copies = spectra[source_indices]
    if is_out_of_domain:
        _perturb_spectra(copies, RadiometricBasis(encoder.bands, config.perturbation_std), config)
    copies *= (config.log_brightness_std * torch.randn(pixel_count, 1)).exp()
    pure_values = copies @ encoder.weight.T + encoder.bias

    # Mixing with the scene's pixels adds its noise, and materials that the library lacks.
    background_values = torch.where(
        torch.rand(pixel_count, 1) < config.scene_probability,
        scene_values[torch.randint(len(scene_values), (pixel_count,))],
        pure_values[torch.randperm(pixel_count)],
    )
    background_fractions = (1 - config.min_class_fraction) * torch.rand(pixel_count, 1)
    mixed_values = torch.lerp(pure_values, background_values, background_fractions)
    dataset, pixel_indices = dataset.append_synthetic_pixels(
        encoder.compute_uniform_features(mixed_values), is_out_of_domain
    )
    labels = LabelTensors(pixel_indices, class_indices[source_indices].long(), source_indices)
    return dataset, labels


def _perturb_spectra(spectra: Tensor, basis: RadiometricBasis, config: LibraryMixingConfig) -> None:
    """Add a random radiometric perturbation to each of several random subsets, in place."""
    for rows in torch.randperm(len(spectra)).tensor_split(config.perturbation_count):
        coefficients = config.perturbation_strength * torch.randn(basis.term_count, 1)
        changes = basis.compute_perturbations(coefficients.numpy(), spectra[rows].numpy())
        spectra[rows] += torch.from_numpy(changes[0])


def _is_out_of_domain(library_values: Tensor, scene_values: Tensor, max_ratio: float) -> bool:
    """Return whether most spectra lie outside the scene's distribution, as another sensor's do."""
    mean = scene_values.mean(dim=0)
    covariance = compute_covariance(scene_values).float()
    precision = torch.linalg.pinv(covariance, hermitian=True)

    def compute_squared_distances(values: Tensor) -> Tensor:
        return ((values - mean) @ precision * (values - mean)).sum(dim=1)

    library_distance = compute_squared_distances(library_values).median()
    scene_distance = compute_squared_distances(scene_values).mean()
    log.debug(
        "Squared Mahalanobis distance: library %.0f, scene %.0f", library_distance, scene_distance
    )
    return bool(library_distance > max_ratio * scene_distance)
