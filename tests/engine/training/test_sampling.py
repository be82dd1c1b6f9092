import numpy as np
import pytest
import torch
from scipy.stats import sem
from sklearn.metrics import brier_score_loss

from hsimamba_plugin.engine.training.config import SamplingConfig
from hsimamba_plugin.engine.training.dataset import LabelTensors
from hsimamba_plugin.engine.training.sampling import (
    CrossValidationSplit,
    assign_folds,
    sample_balanced,
    sample_per_class,
)


def make_labels(class_indices, group_size):
    indices = torch.arange(len(class_indices))
    return LabelTensors(indices, torch.tensor(class_indices), indices // group_size)


def test_sample_per_class_limits_only_the_large_classes():
    class_indices = torch.tensor([2] * 50 + [0] * 3)
    indices = sample_per_class(class_indices, 10)
    assert class_indices[indices.unique()].bincount().tolist() == [3, 0, 10]


def test_sample_per_class_accepts_no_pixels():
    assert len(sample_per_class(torch.zeros(0, dtype=torch.int64), 10)) == 0


def test_sample_balanced_oversamples_rare_class():
    labels = make_labels([0] * 5000 + [1] * 100, group_size=10)
    subset = sample_balanced(labels, SamplingConfig(max_labels=1020), divisor=2)
    assert len(subset) == 510
    assert subset.class_indices.sum() > 20  # a uniform sample would have 10


def test_assign_folds_keeps_groups_whole_and_stratifies_classes():
    labels = make_labels([0] * 30 + [1] * 15, group_size=5)
    folds = assign_folds(labels, 3).view(-1, 5)
    assert (folds == folds[:, :1]).all()
    assert folds[:6, 0].bincount().tolist() == [2, 2, 2]
    assert folds[6:, 0].bincount().tolist() == [1, 1, 1]


def test_assign_folds_never_holds_out_the_only_group_of_a_class():
    folds = assign_folds(make_labels([0] * 15 + [1] * 5, group_size=5), 3)
    assert (folds[:15] >= 0).all()
    assert (folds[15:] == -1).all()


def test_compute_brier_scores_matches_sklearn_on_held_out_folds():
    split = CrossValidationSplit(make_labels([0] * 15 + [1] * 15, 5), 2, SamplingConfig())
    probabilities = torch.randn(4, 2, 30).softmax(dim=1)
    scores = split.compute_brier_scores(probabilities)
    for fold, rows in enumerate(split.fold_rows):
        truth = split.labels.class_indices[rows]
        expected = 2 * brier_score_loss(truth, probabilities[1 + fold, 1, rows])
        assert float(scores[rows].mean()) == pytest.approx(expected, rel=1e-5)


def test_estimate_mean_treats_groups_as_samples():
    split = CrossValidationSplit(make_labels([0] * 60, 5), 1, SamplingConfig())
    values = torch.randn(60)
    actual = split.estimate_mean(values, torch.full((60,), 1 / 60))
    group_means = values.view(12, 5).mean(dim=1).numpy()
    np.testing.assert_allclose(actual, [group_means.mean(), sem(group_means, ddof=0)], rtol=1e-4)
