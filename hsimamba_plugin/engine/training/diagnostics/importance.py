"""Permutation importance (Breiman 2001) of ranges of bands."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.common.base import Network
from ..config import ImportanceConfig
from ..sampling import sample_per_class


@torch.no_grad()
def compute_permutation_importance(
    network: Network,
    values: Tensor,
    class_indices: Tensor,
    band_ranges: Sequence[Sequence[int]],
    config: ImportanceConfig,
) -> Tensor:
    """Return the mean loss in the true class's probability when a range of bands is permuted.

    Each pixel keeps its own brightness and slope, because a step in its spectrum would lower the
    probability whichever range caused it.

    Args:
        network: A trained network, on the CPU.
        values: Encoded pixels, shape (pixel, channel).
        class_indices: Their true classes, shape (pixel,).
        band_ranges: The indices of the model's bands in each range.
        config: The sample size, and the number of directions that are not permuted.

    Returns:
        Importances, shape (class, range). A class without pixels has NaN.
    """
    encoder = network.encoder
    max_per_class = config.pixel_count // len(class_indices.unique())
    subset = sample_per_class(class_indices, max(max_per_class, config.min_pixels_per_class))
    values = values[subset]
    class_indices = class_indices[subset]
    one_hot = functional.one_hot(class_indices, len(network.card.classes))
    class_averaging = functional.normalize(one_hot.T.float(), p=1)  # (class, pixel)

    spectra = encoder.decode(values)
    class_means = class_averaging @ spectra
    _remove_nuisances(spectra, class_means[class_indices], encoder.bands.spectral_count, config)
    differences = spectra[torch.randperm(len(spectra))] - spectra

    def predict_true_class(encoded_values: Tensor) -> Tensor:
        return network.predict_spectra(encoded_values)[class_indices, torch.arange(len(subset))]

    baseline = predict_true_class(values)
    losses = []
    for bands in map(list, band_ranges):
        permuted_values = values + differences[:, bands] @ encoder.weight[:, bands].T
        losses.append(baseline - predict_true_class(permuted_values))
    has_pixels = class_averaging.any(dim=1, keepdim=True)
    return torch.where(has_pixels, class_averaging @ torch.stack(losses, dim=1), torch.nan)


def _remove_nuisances(
    spectra: Tensor, class_means: Tensor, spectral_count: int, config: ImportanceConfig
) -> None:
    """Subtract the leading within-class directions from spectra (pixel, band), in place."""
    residuals = (spectra - class_means)[:, :spectral_count]
    nuisance_count = min(config.nuisance_count, spectral_count // config.bands_per_nuisance)
    axes = torch.linalg.svd(residuals, full_matrices=False).Vh[:nuisance_count]
    # To the extent that the classes differ along a direction too, that difference is kept.
    within_scores = residuals @ axes.T
    total_scores = (spectra - spectra.mean(dim=0))[:, :spectral_count] @ axes.T
    within_fractions = within_scores.square().sum(dim=0) / total_scores.square().sum(dim=0)
    nuisance_scores = torch.lerp(within_scores, total_scores, within_fractions.nan_to_num(0))
    spectra[:, :spectral_count] -= nuisance_scores @ axes
