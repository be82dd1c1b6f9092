"""A base model's predictions, in terms of the fine-tuned model's classes."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ...networks.common.base import Encoder, Network
from ..config import TrainingConfig
from ..dataset import LabelTensors, PixelDataset
from ..pseudolabels.kernel_classifier import KernelClassifier
from ..sampling import sample_balanced, sample_per_class
from .replay import ReplaySamples, generate_replay_samples


class BaseModelPrior:
    """The targets that a base model contributes to fine-tuning. New labels take precedence.

    Args:
        base: The base model.
        base_class_indices: Each new class's index in the base model, or -1 if it has none.
        dataset: The new pixels, with the base model's probabilities.
        encoder: The new model's encoder.
        config: The training configuration.

    Attributes:
        replay: Synthetic pixels of the base's training scene. It is None if the base has no
            mixture, or has another encoder.
    """

    def __init__(
        self,
        base: Network,
        base_class_indices: Sequence[int],
        dataset: PixelDataset,
        encoder: Encoder,
        config: TrainingConfig,
    ) -> None:
        self._base = base
        self._base_class_indices = torch.tensor(base_class_indices)
        self._dataset = dataset
        self._channel_count = encoder.channel_count
        self._config = config
        self._probabilities = self._remap_classes(dataset.base_probabilities).T  # (class, pixel)
        self.replay: ReplaySamples | None = None
        if encoder is base.encoder and base.mixture.is_fitted:
            self.replay = generate_replay_samples(base, config.fine_tuning)

    def get_smoothing_weight(self) -> float | None:
        """Return the base's spatial smoothing weight, or None if it never selected one."""
        smoothing = self._base.get_spatial_smoothing()
        if smoothing is None or len(self._base.card.classes) == 1:
            return None
        return smoothing.weight

    def merge_class_separability(self, separability: Tensor) -> Tensor:
        """Return `separability` (class, class), with the base's values for pairs of its classes."""
        smoothing = self._base.get_spatial_smoothing()
        if smoothing is None:
            return separability
        indices = self._base_class_indices
        is_base_pair = (indices >= 0) & (indices >= 0)[:, None]
        base_separability = smoothing.class_separability[indices][:, indices]
        return torch.where(is_base_pair, base_separability, separability)

    def select_ensemble_priors(self, labels: LabelTensors) -> list[Tensor | None]:
        """Return the priors for a `KernelEnsemble` that is fitted to `labels`, best first.

        A prior is the base's probabilities, shape (class, pixel), or None for no prior.
        """
        has_unlabelled_class = len(labels.class_indices.unique()) < len(self._base_class_indices)
        if has_unlabelled_class:
            return [self._probabilities]
        return [self._probabilities, None] if self._is_accurate(labels) else [None]

    def compute_replay_targets(self, replay: ReplaySamples, labels: LabelTensors) -> Tensor:
        """Return the base's probabilities for `replay`, corrected where they resemble `labels`.

        The result has shape (patch, class).
        """
        probabilities = self._remap_classes(replay.base_probabilities)
        return self._correct_probabilities(probabilities, replay.centre_features, labels)

    def sample_confident_pixels(self, labels: LabelTensors, max_per_class: int) -> LabelTensors:
        """Return unlabelled pixels that the base classifies confidently, each as its own group.

        A base that is mostly wrong at the labels contributes only the classes that have none.

        Args:
            labels: The new labels.
            max_per_class: The maximum number of pixels of each class.
        """
        indices = self._dataset.unlabelled_indices
        indices = indices[~torch.isin(indices, labels.pixel_indices)]
        probabilities = self._correct_probabilities(
            self._probabilities[:, indices].T, self._dataset.features[indices], labels
        )
        confidences, class_indices = probabilities.max(dim=1)
        is_confident = confidences > self._config.fine_tuning.confidence_threshold
        is_reliable = ~torch.isin(class_indices, labels.class_indices) | self._is_accurate(labels)
        candidates = LabelTensors(indices, class_indices, group_ids=indices)
        candidates = candidates.select_rows(is_confident & is_reliable)
        return candidates.select_rows(sample_per_class(candidates.class_indices, max_per_class))

    def sample_inlier_values(self, labels: LabelTensors) -> Tensor:
        """Return encoded spectra (pixel, channel) of the base's classes, to supplement `labels`."""
        config = self._config.fine_tuning
        confident = self.sample_confident_pixels(labels, config.inliers_per_class)
        scene_values = self._dataset.features[confident.pixel_indices, : self._channel_count]
        if not self.replay:
            return scene_values
        replay_values = self.replay.centre_features[:, : self._channel_count]
        probabilities = self.replay.base_probabilities
        inlier_scores = self._base.inference_model.compute_inlier_score(replay_values.T)
        is_inlier = (inlier_scores > config.min_inlier_score) & probabilities.any(dim=1)
        subset = sample_per_class(probabilities[is_inlier].argmax(dim=1), config.inliers_per_class)
        return torch.cat([scene_values, replay_values[is_inlier][subset]])

    def _is_accurate(self, labels: LabelTensors) -> bool:
        mean_probability = self._probabilities[labels.class_indices, labels.pixel_indices].mean()
        return bool(mean_probability > self._config.fine_tuning.min_base_probability)

    def _correct_probabilities(
        self, probabilities: Tensor, features: Tensor, labels: LabelTensors
    ) -> Tensor:
        """Subtract from probabilities (pixel, class) the base's errors at similar labels."""
        labels = sample_balanced(labels, self._config.sampling)
        one_hot = torch.eye(len(self._base_class_indices))[labels.class_indices]
        label_errors = self._probabilities[:, labels.pixel_indices].T - one_hot
        all_features = torch.cat([self._dataset.features[labels.pixel_indices], features])
        regression = KernelClassifier(
            self._config.fine_tuning.error_regression,
            all_features[:, : self._channel_count],
            labels.renumber_pixels(),
            label_errors,
        )
        errors = regression.predict(torch.arange(len(labels), len(all_features)))[0].T
        return functional.normalize((probabilities - errors).clamp(min=0).square(), p=1)

    def _remap_classes(self, probabilities: Tensor) -> Tensor:
        """Reorder (pixel, base class) to (pixel, class), with 0 for the new classes."""
        return probabilities[:, self._base_class_indices] * (self._base_class_indices >= 0)
