import numpy as np
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import LinearSVC

from hsimamba_plugin.engine.training.config import EnsembleConfig, KernelConfig
from hsimamba_plugin.engine.training.dataset import LabelTensors
from hsimamba_plugin.engine.training.pseudolabels.kernel_classifier import KernelClassifier

GENERATOR = torch.Generator().manual_seed(0)
LABELS = LabelTensors(torch.arange(60), torch.arange(60) % 3, torch.arange(60) // 5)
ONE_HOT = torch.eye(3)[LABELS.class_indices]
FEATURES = torch.randn(60, 6, generator=GENERATOR) + ONE_HOT.repeat(1, 2)
COORDINATES = torch.randint(20, (60, 2), generator=GENERATOR)
FOLD_ROWS = (LABELS.group_ids == 2).nonzero()[:, 0]
SCALED_FEATURES = FEATURES / (2 * FEATURES.var(dim=0, correction=0).sum()).sqrt()
SQUARED_DISTANCES = torch.cdist(SCALED_FEATURES, SCALED_FEATURES).double() ** 2

FIELD_CONFIG = EnsembleConfig().field_member
SVM_CONFIG = EnsembleConfig().spectral_members[-1]


def fit_classifier(config, targets=ONE_HOT):
    return KernelClassifier(config, FEATURES, LABELS, targets, [FOLD_ROWS], COORDINATES)


@pytest.mark.parametrize("spatial_weight", [0.0, 0.25])
def test_predict_matches_sklearn_kernel_ridge_with_and_without_fold(spatial_weight):
    config = KernelConfig(ridge=0.1, spatial_kernel_weight=spatial_weight, block_size=1000)
    image_distances = torch.cdist(COORDINATES.double(), COORDINATES.double())
    spatial_kernel = (-image_distances / config.spatial_length_scale).exp()
    kernel = (1 - spatial_weight + spatial_weight * spatial_kernel) / (1 + SQUARED_DISTANCES)
    scores = fit_classifier(config).predict(LABELS.pixel_indices)
    for actual, is_trained in zip(
        scores, [LABELS.group_ids >= 0, LABELS.group_ids != 2], strict=True
    ):
        regression = KernelRidge(alpha=0.1, kernel="precomputed")
        regression.fit(kernel[is_trained][:, is_trained].numpy(), ONE_HOT[is_trained].numpy())
        expected = regression.predict(kernel[:, is_trained].numpy())
        np.testing.assert_allclose(actual.T, expected, atol=1e-3)


def test_predict_matches_sklearn_svm_with_hinge_loss():
    config = KernelConfig(ridge=0.1, inverse_length_scale=0.6, use_hinge_loss=True)
    scores = fit_classifier(config).predict(LABELS.pixel_indices)[0]
    eigenvalues, eigenvectors = torch.linalg.eigh((-2 * 0.6**2 * SQUARED_DISTANCES).exp() + 1)
    embedding = (eigenvectors * eigenvalues.clamp(min=0).sqrt()).numpy()
    svm = LinearSVC(C=0.5 / 0.1, fit_intercept=False).fit(embedding, LABELS.class_indices)
    np.testing.assert_allclose(2 * scores.T - 1, svm.decision_function(embedding), atol=0.1)


@pytest.mark.parametrize("config", [FIELD_CONFIG, SVM_CONFIG], ids=["ridge", "svm"])
def test_predict_ignores_labels_of_held_out_fold(config):
    wrong_targets = ONE_HOT.clone()
    wrong_targets[FOLD_ROWS] = ONE_HOT[FOLD_ROWS].roll(1, dims=1)
    full_scores, fold_scores = fit_classifier(config).predict(FOLD_ROWS)
    wrong_full_scores, wrong_fold_scores = fit_classifier(config, wrong_targets).predict(FOLD_ROWS)
    np.testing.assert_allclose(fold_scores, wrong_fold_scores, atol=1e-3)
    assert (full_scores - wrong_full_scores).abs().max() > 0.5


def test_predict_leave_one_group_out_equals_fold_of_that_group():
    classifier = fit_classifier(FIELD_CONFIG)
    actual = classifier.predict_leave_one_group_out()[FOLD_ROWS]
    np.testing.assert_allclose(actual, classifier.predict(FOLD_ROWS)[1].T, atol=1e-3)
