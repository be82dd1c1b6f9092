"""Models of the training spectra, for novelty detection and for radiometric adaptation."""

import torch
from torch import Tensor

from ...networks.common.base import Network
from ..config import DensityConfig
from ..dataset import LabelTensors, PixelDataset
from ..finetuning.replay import ReplaySamples
from ..sampling import sample_per_class, sample_rows


def fit_novelty_clusters(
    network: Network,
    dataset: PixelDataset,
    labels: LabelTensors,
    base_values: Tensor,
    config: DensityConfig,
) -> None:
    """Fit the clusters of labelled spectra from which novelty is measured.

    Args:
        network: The network whose clusters are fitted in place.
        dataset: The pixels.
        labels: The training labels.
        base_values: Further inliers from a base model, shape (pixel, channel).
        config: The sample size.
    """
    subset = sample_per_class(labels.class_indices, config.novelty_labels_per_class)
    labels = labels.select_rows(subset)
    label_values = dataset.features[labels.pixel_indices, : network.encoder.channel_count]
    values = torch.cat([label_values, base_values])
    base_group_ids = labels.group_ids.max() + 1 + torch.arange(len(base_values))
    group_ids = torch.cat([labels.group_ids, base_group_ids])
    if len(values) == 1:  # the fit splits the pixels into two halves
        values = values.repeat(2, 1)
        group_ids = group_ids.repeat(2)
    network.novelty.fit(network.inference_model.subtract_black_level(values.T), group_ids)


def fit_scene_mixture(
    network: Network,
    dataset: PixelDataset,
    labels: LabelTensors,
    replay: ReplaySamples | None,
    config: DensityConfig,
) -> None:
    """Fit the Gaussian mixture of the training scenes' spectra.

    Args:
        network: The network whose mixture is fitted in place.
        dataset: The pixels.
        labels: The training labels, which ensure that rare classes are represented.
        replay: Synthetic pixels of a base model's scenes, if any.
        config: The sample sizes.
    """
    scene_indices = sample_rows(dataset.unlabelled_indices, config.mixture_scene_pixels)
    label_rows = sample_per_class(labels.class_indices, config.mixture_labels_per_class)
    pixel_indices = torch.cat([scene_indices, labels.pixel_indices[label_rows]]).unique()
    features = dataset.features[pixel_indices]
    if replay:
        replay_count = min(config.mixture_scene_pixels, len(replay.weights) // 2)
        replay_indices = replay.weights.sqrt().multinomial(replay_count)
        features = torch.cat([features, replay.features[replay_indices]])
    network.mixture.fit(features[:, : network.encoder.channel_count], network.encoder.decode)
