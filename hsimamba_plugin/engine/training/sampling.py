"""Random subsets and cross-validation folds of the labels, from torch's global generator."""

import torch
from torch import Tensor
from torch.nn import functional

from .config import SamplingConfig
from .dataset import LabelTensors


def sample_rows(rows: Tensor, max_count: int) -> Tensor:
    """Return at most `max_count` of the `rows`, sampled without replacement."""
    return rows[torch.randperm(len(rows))[:max_count]]


def sample_per_class(class_indices: Tensor, max_count: int) -> Tensor:
    """Return the indices of a random subset, ordered by class.

    Args:
        class_indices: Each pixel's class, shape (pixel,).
        max_count: The maximum number of pixels of each class.
    """
    order = _shuffle_within_classes(class_indices)
    if not len(order):
        return order
    indices_by_class = order.split(class_indices.bincount().tolist())
    return torch.cat([indices[:max_count] for indices in indices_by_class])


def sample_balanced(labels: LabelTensors, config: SamplingConfig, divisor: int = 1) -> LabelTensors:
    """Return a random subset of the labels that favours rare classes and small groups.

    Args:
        labels: The labels to sample from.
        config: The size of the subset, and the strength of the balancing.
        divisor: The subset has at most `config.max_labels // divisor` labels.
    """
    class_sizes = labels.class_indices.bincount()[labels.class_indices]
    group_sizes = labels.group_ids.bincount()[labels.group_ids]
    penalties = (class_sizes * group_sizes).float() ** config.balance_exponent
    order = (torch.rand(len(labels)) * penalties).argsort()
    return labels.select_rows(order[: config.max_labels // divisor])


def assign_folds(labels: LabelTensors, fold_count: int) -> Tensor:
    """Assign whole groups to folds at random, stratified by class.

    Args:
        labels: The labels to split.
        fold_count: The number of folds.

    Returns:
        Each label's fold, or -1 where holding it out would leave its class without a label.
    """
    group_ids, group_indices = labels.group_ids.unique(return_inverse=True)
    group_classes = torch.zeros_like(group_ids).scatter_reduce_(
        0, group_indices, labels.class_indices, "amax"
    )
    group_ranks = _shuffle_within_classes(group_classes).argsort()
    folds = (group_ranks % fold_count)[group_indices]
    folds_per_class = torch.stack([labels.class_indices, folds]).unique(dim=1)[0].bincount()
    return torch.where(folds_per_class[labels.class_indices] > 1, folds, -1)


class CrossValidationSplit:
    """Labels in grouped folds, against which predictions are scored.

    Predictions have shape (1 + fold, class, label): those of the fit to all labels come first,
    followed by those of the fit without each fold.

    Args:
        labels: The labels to split.
        class_count: The number of the model's classes.
        config: The number of folds, and the weighting of large groups.

    Attributes:
        labels: The same labels.
        one_hot: Their classes, shape (label, class).
        folds: Each label's fold, or -1 if it is never held out.
        fold_rows: The indices of the labels in each fold.
        weights: Each label's unnormalised weight in a score, which is 0 if it is never held out.
    """

    def __init__(self, labels: LabelTensors, class_count: int, config: SamplingConfig) -> None:
        self.labels = labels
        self.one_hot = functional.one_hot(labels.class_indices, class_count).float()
        self.folds = assign_folds(labels, config.fold_count)
        self.fold_rows = [
            (self.folds == fold).nonzero()[:, 0] for fold in range(int(self.folds.max()) + 1)
        ]
        # The pixels of a large polygon are not independent tests.
        _, pair_indices, pair_sizes = torch.stack([labels.class_indices, labels.group_ids]).unique(
            dim=1, return_inverse=True, return_counts=True
        )
        self.weights = (self.folds >= 0) * pair_sizes[pair_indices] ** -config.group_size_exponent

    def select_held_out(self, predictions: Tensor) -> Tensor:
        """Return each label's `predictions` from the fit without its fold, shape (label, class)."""
        return predictions[self.folds + 1, :, torch.arange(len(self.folds))]

    def compute_brier_scores(self, probabilities: Tensor) -> Tensor:
        """Return the Brier score of each label's held-out `probabilities`, shape (label,)."""
        return (self.select_held_out(probabilities) - self.one_hot).square().sum(dim=1)

    def estimate_mean(self, values: Tensor, weights: Tensor) -> tuple[float, float]:
        """Return a weighted mean, and its standard error with groups as independent samples.

        Args:
            values: One value for each label.
            weights: One weight for each label. They sum to 1.
        """
        mean = values @ weights
        group_indices = self.labels.group_ids.unique(return_inverse=True)[1]
        group_residuals = group_indices.bincount((values - mean) * weights)
        return float(mean), float(group_residuals.norm())


def _shuffle_within_classes(class_indices: Tensor) -> Tensor:
    """Return a permutation that sorts by class, and is random within each class."""
    shuffled = torch.randperm(len(class_indices))
    return shuffled[class_indices[shuffled].argsort(stable=True)]
