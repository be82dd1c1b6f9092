"""Weights of auxiliary bands, such as a height, relative to the spectrum."""

import logging

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.common.base import Encoder
from .config import TrainingConfig
from .dataset import LabelTensors, PixelDataset
from .pseudolabels.kernel_classifier import KernelClassifier
from .sampling import CrossValidationSplit, sample_balanced

log = logging.getLogger(__name__)


def fit_auxiliary_band_weights(
    dataset: PixelDataset,
    encoder: Encoder,
    labels: LabelTensors,
    class_count: int,
    config: TrainingConfig,
) -> Tensor:
    """Select each auxiliary band's weight in turn, by the cross-validated Brier score.

    Terrain height separates any few polygons, so only held-out polygons can score a band.

    Args:
        dataset: The pixels, with unweighted auxiliary bands.
        encoder: The encoder that computed their features.
        labels: The training labels.
        class_count: The number of the model's classes.
        config: The training configuration.

    Returns:
        The weights, shape (auxiliary band,). A band that does not clearly help gets 0.
    """
    band_config = config.auxiliary_bands
    band_count = encoder.auxiliary_count
    labels = sample_balanced(labels, config.sampling, band_config.label_divisor)
    split = CrossValidationSplit(labels, class_count, config.sampling)
    if not split.fold_rows or class_count == 1:
        return torch.full((band_count,), band_config.default_weight)

    features = dataset.features[labels.pixel_indices]
    spectral_count = encoder.channel_count - band_count
    auxiliary_values = torch.lerp(
        features[:, spectral_count : encoder.channel_count],
        features[:, -band_count:],
        band_config.neighbourhood_fraction,
    )
    label_weights = functional.normalize(split.weights, p=1, dim=0)

    def compute_brier_scores(band_weights: Tensor) -> Tensor:
        classifier = KernelClassifier(
            band_config.classifier,
            torch.cat([features[:, :spectral_count], auxiliary_values * band_weights], dim=1),
            labels.renumber_pixels(),
            split.one_hot,
            split.fold_rows,
            dataset.coordinates[labels.pixel_indices],
        )
        logits = classifier.predict(torch.arange(len(labels))) * config.ensemble.inverse_temperature
        return split.compute_brier_scores(logits.softmax(dim=1))

    best_weights = torch.zeros(band_count)
    for unit_vector in torch.eye(band_count):
        baseline_weights = best_weights
        baseline_scores = compute_brier_scores(baseline_weights)
        best_lower_bound = 0.0
        for candidate in band_config.candidate_weights:
            weights = baseline_weights + candidate * unit_vector
            improvement, standard_error = split.estimate_mean(
                baseline_scores - compute_brier_scores(weights), label_weights
            )
            lower_bound = improvement - band_config.z_threshold * standard_error
            if lower_bound > best_lower_bound:
                best_weights = weights
                best_lower_bound = lower_bound
    log.debug("Auxiliary band weights: %s", best_weights.tolist())
    return best_weights
