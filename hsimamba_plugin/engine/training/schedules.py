"""The batches and learning rates of each architecture."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import functional

from ..networks.common.base import Network
from ..networks.scan.network import ScanNetwork
from .augmentation import RadiometricAugmentation
from .config import ScanScheduleConfig, TrainingConfig
from .dataset import LabelTensors, PixelDataset
from .finetuning.prior import BaseModelPrior
from .loop import Batch, Schedule
from .pseudolabels.labeller import PseudoLabels
from .sampling import sample_rows


def prepare_scan_schedule(
    network: ScanNetwork,
    dataset: PixelDataset,
    labels: LabelTensors,
    pseudolabels: PseudoLabels,
    prior: BaseModelPrior | None,
    augmentation: RadiometricAugmentation,
    epochs: int,
    config: TrainingConfig,
) -> Schedule:
    """Fit the default network's feature normalisation in place, and return its schedule.

    Each batch mixes real labels, in which rare classes are oversampled, with pseudo-labels and
    any pixels that are replayed from a base model.

    Args:
        network: The network, on the training device.
        dataset: The pixels.
        labels: The real labels.
        pseudolabels: The targets of the dataset's unlabelled pixels.
        prior: The base model, when fine-tuning.
        augmentation: The perturbations, whose strength is selected here.
        epochs: The number of epochs.
        config: The training configuration.
    """
    device = network.feature_transform.device
    labelled_features = dataset.features[labels.pixel_indices]
    source_features = [labelled_features, dataset.features[dataset.unlabelled_indices]]
    source_targets = [
        functional.one_hot(labels.class_indices, len(network.card.classes)),
        pseudolabels.compute_targets(config.pseudolabels.target_sharpening).T,
    ]
    if prior and prior.replay:
        source_features.append(prior.replay.centre_features)
        source_targets.append(prior.compute_replay_targets(prior.replay, labels))
    features = torch.cat(source_features)
    targets = torch.cat(source_targets)

    subset = sample_rows(torch.arange(len(features)), config.augmentation.max_selection_pixels)
    augmentation = augmentation.select_strength(
        features[subset], targets[subset].argmax(dim=1), device
    )
    # Fine-tuning may have one new polygon only, which does not show the features' range.
    reference_features = features if prior else labelled_features
    _fit_feature_transform(
        network, reference_features, pseudolabels.smoothing_weight, augmentation, config.scan
    )
    if "unlabelled" in network.card.network.ablations:
        labelled_count = config.scan.batch_size
    else:
        labelled_count = _count_labels_per_batch(len(labels), config.scan)
    source_sizes = [len(source) for source in source_features]
    return _build_mixed_schedule(
        features.to(device),
        targets.to(device),
        source_sizes,
        labels.class_indices,
        labelled_count,
        augmentation,
        epochs,
        config.scan,
    )


def _count_labels_per_batch(label_count: int, config: ScanScheduleConfig) -> int:
    # Pseudo-labels use only a subset of many labels, so those then fill more of the batch.
    min_fraction, max_fraction = config.labelled_fraction_range
    fraction = min(max(label_count / config.labelled_fraction_divisor, min_fraction), max_fraction)
    return int(config.batch_size * fraction)


def _build_mixed_schedule(
    features: Tensor,
    targets: Tensor,
    source_sizes: list[int],
    class_indices: Tensor,
    labelled_count: int,
    augmentation: RadiometricAugmentation,
    epochs: int,
    config: ScanScheduleConfig,
) -> Schedule:
    """Return a schedule that samples from consecutive sources of pixels.

    The first source has the real labels `class_indices`, and gives about `labelled_count` pixels
    to each batch. The other sources share the rest of the batch equally.
    """
    min_steps, max_steps = config.step_range
    step_count = min(max(len(class_indices) // labelled_count, min_steps), max_steps)
    source_ranges = list(pairwise(accumulate(source_sizes)))  # all but the first
    count_per_source = (config.batch_size - labelled_count) // len(source_ranges)
    labelled_count = config.batch_size - count_per_source * len(source_ranges)
    sampling_weights = class_indices.bincount()[class_indices] ** -config.class_size_exponent

    def iterate_batches() -> Iterator[Batch]:
        label_indices = sampling_weights.multinomial(step_count * labelled_count, replacement=True)
        index_blocks = [label_indices.view(step_count, labelled_count)]
        for start, stop in source_ranges:
            index_blocks.append(torch.randint(start, stop, (step_count, count_per_source)))
        indices = torch.cat(index_blocks, dim=1).to(features.device).flatten()
        epoch_inputs = augmentation.perturb_features(
            features.index_select(0, indices), step_count * config.perturbations_per_batch
        )
        epoch_targets = targets.index_select(0, indices)
        for batch_inputs, batch_targets in zip(
            epoch_inputs.split(config.batch_size),
            epoch_targets.split(config.batch_size),
            strict=True,
        ):
            yield Batch(batch_inputs.T, batch_targets.T, labelled_count)

    def get_learning_rate(progress: float) -> float:
        warmup = config.warmup_start + config.warmup_slope * progress
        cosine_decay = (1 + math.cos(math.pi * progress)) / 2
        return config.peak_learning_rate * min(warmup, cosine_decay)

    return Schedule(epochs, step_count, iterate_batches, get_learning_rate, config.weight_decay)


@torch.no_grad()
def _fit_feature_transform(
    network: ScanNetwork,
    features: Tensor,
    smoothing_weight: float,
    augmentation: RadiometricAugmentation,
    config: ScanScheduleConfig,
) -> None:
    """Centre and scale the network's inputs, without changing what inherited weights compute."""
    device = network.feature_transform.device
    gains = torch.tensor([1.0, config.neighbourhood_gain * smoothing_weight])
    scale = gains.repeat_interleave(torch.tensor(network.encoder.feature_counts))
    total_variance = (features * scale).var(dim=0, correction=0).sum().clamp(min=1e-6)
    scale *= (len(scale) / total_variance).sqrt()
    mean = features.mean(dim=0)
    # Without damping, the perturbations' variance would dominate that between the classes.
    transform = augmentation.compute_damping_matrix(mean, scale) * scale

    has_inherited_weights = network.feature_mean.any()
    if has_inherited_weights:
        hidden_layer = network.hidden_layer
        folded_weight = hidden_layer.weight @ network.feature_transform
        hidden_layer.bias.add_(folded_weight @ (mean.to(device) - network.feature_mean[:, 0]))
        inverse_transform = transform.pinverse(config.transform_cutoff).to(device)
        hidden_layer.weight.copy_(folded_weight @ inverse_transform)
    network.feature_transform.copy_(transform)
    network.feature_mean.copy_(mean[:, None])


def build_published_schedule(
    network: Network,
    dataset: PixelDataset,
    labels: LabelTensors,
    prior: BaseModelPrior | None,
    epochs: int,
    config: TrainingConfig,
) -> Schedule:
    """Return the paper's schedule: each epoch has every patch in every orientation.

    Args:
        network: The network, on the training device.
        dataset: The pixels.
        labels: The real labels.
        prior: The base model, when fine-tuning. It adds confident and replayed patches.
        epochs: The number of epochs.
        config: The training configuration.
    """
    device = network.encoder.bias.device
    patch_size = network.card.patch_size
    batch_size = config.published.batch_size
    base_labels = None
    if prior:
        base_labels = prior.sample_confident_pixels(labels, config.fine_tuning.patches_per_class)
    all_labels = labels.concatenate(base_labels)

    features = dataset.pad_features()
    patches = dataset.find_patch_indices(all_labels.pixel_indices, patch_size).flatten(1)
    targets = torch.eye(len(network.card.classes))[all_labels.class_indices]
    if prior and prior.replay:
        patches = torch.cat([patches, len(features) + prior.replay.patch_indices])
        features = torch.cat([features, prior.replay.features])
        targets = torch.cat([targets, prior.compute_replay_targets(prior.replay, labels)])
    features = features.to(device)
    orientations = build_patch_augmentations(patch_size)
    # The count is even, so batch normalisation never gets a batch of one.
    sample_count = len(patches) * len(orientations)

    def iterate_batches() -> Iterator[Batch]:
        for sample_indices in torch.randperm(sample_count).split(batch_size):
            patch_indices = sample_indices // len(orientations)
            permutations = orientations[sample_indices % len(orientations)]
            pixel_indices = patches[patch_indices].gather(1, permutations).to(device)
            batch_targets = targets[patch_indices].T.to(device)
            yield Batch(features[pixel_indices], batch_targets, len(sample_indices))

    return Schedule(
        epochs=epochs,
        steps_per_epoch=math.ceil(sample_count / batch_size),
        iterate_batches=iterate_batches,
        get_learning_rate=lambda _progress: config.published.learning_rate,
    )


def build_patch_augmentations(patch_size: int) -> Tensor:
    """Return the paper's six orientations: rotations by 0, 45, 90 and 135 degrees, and two flips.

    Args:
        patch_size: The side of a patch, in pixels.

    Returns:
        Each pixel's nearest source pixel in the flattened patch, shape (6, patch_size ** 2).
    """
    radius = patch_size // 2
    steps = torch.arange(patch_size) - radius
    offsets = torch.cartesian_prod(steps, steps).float()
    rotations = [
        [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        for angle in map(math.radians, (0, 45, 90, 135))
    ]
    flips = [[[-1, 0], [0, 1]], [[1, 0], [0, -1]]]
    transforms = torch.tensor([*rotations, *flips])
    sources = ((offsets @ transforms).round().long() + radius).clamp(0, patch_size - 1)
    return sources[..., 0] * patch_size + sources[..., 1]
