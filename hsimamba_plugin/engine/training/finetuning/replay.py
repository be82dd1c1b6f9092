"""Generative replay (Shin et al. 2017): synthetic pixels of a base model's training scene.

The base model's Gaussian mixture generates the spectra, and its network labels them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...networks.common.base import Network
from ..config import FineTuningConfig


@dataclass(frozen=True)
class ReplaySamples:
    """Synthetic pixels, equally many from each component of the mixture.

    Attributes:
        features: The pixels, shape (pixel, feature).
        weights: The fraction of the base's scene that each pixel represents, shape (pixel,).
        patch_indices: Indices into `features`, shape (patch, pixels in a patch). A patch of the
            default network is one pixel.
        base_probabilities: The base's predictions, shape (patch, base class). They are 0 where it
            maps "Other".
    """

    features: Tensor
    weights: Tensor
    patch_indices: Tensor
    base_probabilities: Tensor

    @property
    def centre_features(self) -> Tensor:
        """The centre pixel of each patch, shape (patch, feature)."""
        return _select_centres(self.features, self.patch_indices)


@torch.no_grad()
def generate_replay_samples(base: Network, config: FineTuningConfig) -> ReplaySamples:
    """Sample pixels from a base model's mixture, and label them with its network.

    Args:
        base: A network whose mixture is fitted.
        config: The numbers of pixels and patches.
    """
    mixture = base.mixture
    components = mixture.weights.nonzero()[:, 0]
    pixel_count = config.replay_pixels_per_component
    pixel_noise, independent_noise = torch.randn(2, len(components), pixel_count, len(mixture.axes))
    features = mixture.sample_components(components, pixel_noise).flatten(0, 1)

    if base.card.network.TRAINS_ON_PATCHES:
        # A patch consists of random pixels of one component.
        shape = len(components), config.replay_patches_per_component, base.card.patch_size**2
        component_starts = pixel_count * torch.arange(len(components))[:, None, None]
        patch_indices = (component_starts + torch.randint(pixel_count, shape)).flatten(0, 1)
        batches = patch_indices.split(config.replay_batch_size)
        logits = torch.cat([base(features[batch]) for batch in batches], dim=1)
    else:
        # A per-pixel classifier's features include a neighbourhood mean, correlated with the pixel.
        pixel_weight, independent_weight = config.replay_neighbourhood_weights
        noise = pixel_weight * pixel_noise + independent_weight * independent_noise
        neighbourhoods = mixture.sample_components(components, noise).flatten(0, 1)
        neighbourhood_features = base.encoder.compute_uniform_features(neighbourhoods)
        features = torch.cat([features, neighbourhood_features[:, features.shape[1] :]], dim=1)
        patch_indices = torch.arange(len(features))[:, None]
        logits = base(features.T)

    weights = mixture.weights[components].repeat_interleave(pixel_count) / pixel_count
    centre_values = _select_centres(features[:, : base.encoder.channel_count], patch_indices)
    probabilities = logits.softmax(dim=0) * base.is_labelled_class(centre_values.T)
    return ReplaySamples(features, weights, patch_indices, probabilities.T)


def _select_centres(features: Tensor, patch_indices: Tensor) -> Tensor:
    return features[patch_indices[:, patch_indices.shape[1] // 2]]
