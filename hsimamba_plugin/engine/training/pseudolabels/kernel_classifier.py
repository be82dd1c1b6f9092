"""Kernel classifiers, which suit few labels and fit all folds with one matrix inverse."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...statistics.covariance import compute_second_moment, compute_whitening_matrix
from ...statistics.kernels import apply_cauchy_kernel, augment_centres, augment_points
from ..config import KernelConfig
from ..dataset import LabelTensors

_MAX_EXPONENT = 20  # exp(-20) is negligible, and far smaller values would be slow denormals


class KernelClassifier:
    """Kernel ridge regression or a support vector machine, fitted with and without each fold.

    Args:
        config: The kernel, the loss and the regularisation.
        features: All pixels, shape (pixel, feature).
        labels: The training pixels, as indices into `features`.
        targets: The values to fit, shape (label, class). The hinge loss needs them one-hot.
        fold_rows: For each fold, the indices of the labels that it holds out.
        coordinates: Rows and columns of all pixels, shape (pixel, 2). Without them the kernel
            has no spatial term.
    """

    def __init__(
        self,
        config: KernelConfig,
        features: Tensor,
        labels: LabelTensors,
        targets: Tensor,
        fold_rows: Sequence[Tensor] = (),
        coordinates: Tensor | None = None,
    ) -> None:
        self._config = config
        self._features = features
        self._labels = labels
        self._targets = targets
        self._coordinates = coordinates

        train_features = features[labels.pixel_indices]
        self._mean = train_features.mean(dim=0)
        self._projection = _fit_projection(train_features, labels.class_indices, config)
        self._augmented_centres = augment_centres(self._project_pixels(labels.pixel_indices)).T

        kernel = self._compute_kernel(labels.pixel_indices)
        self._inverse = torch.linalg.inv(kernel + config.ridge * torch.eye(len(labels)))
        if config.use_hinge_loss:
            inverses = _remove_folds(self._inverse, self._inverse, fold_rows)
            for inverse, rows in zip(inverses[1:], fold_rows, strict=True):
                inverse[:, rows] = 0  # rounding errors would leak the held-out labels
            coefficients = inverses @ _solve_hinge_targets(inverses, targets, config)
        else:
            coefficients = _remove_folds(self._inverse, self._inverse @ targets, fold_rows)
        # The dual coefficients, shape (label, 1 + fold, class).
        self._coefficients = coefficients.transpose(0, 1).contiguous()

    def predict(self, pixel_indices: Tensor) -> Tensor:
        """Return the scores of the fit to all labels, followed by those without each fold.

        Args:
            pixel_indices: Indices into the features.

        Returns:
            Scores on the scale of the targets, shape (1 + fold, class, pixel).
        """
        coefficients = self._coefficients.flatten(1).T
        blocks = pixel_indices.split(max(self._config.block_size // len(self._labels), 1))
        scores = torch.cat(
            [coefficients @ self._compute_kernel(block).T for block in blocks], dim=1
        )
        return scores.unflatten(0, self._coefficients.shape[1:])

    def predict_leave_one_group_out(self) -> Tensor:
        """Return each label's scores from a fit without its group, shape (label, class).

        The closed form holds for ridge regression, and not for the hinge loss.
        """
        group_ids = self._labels.group_ids
        group_sizes = group_ids.unique(return_counts=True)[1]
        scores = self._targets.clone()
        for rows in group_ids.argsort(stable=True).split(group_sizes.tolist()):
            block = self._inverse[rows[:, None], rows]
            scores[rows] -= torch.linalg.solve(block, self._coefficients[rows, 0])
        return scores

    def _project_pixels(self, pixel_indices: Tensor) -> Tensor:
        return (self._features[pixel_indices] - self._mean) @ self._projection

    def _compute_kernel(self, pixel_indices: Tensor) -> Tensor:
        """Return the kernel between some pixels and the labels, shape (pixel, label)."""
        points = augment_points(self._project_pixels(pixel_indices), axis=1)
        shifted_distances = points @ self._augmented_centres  # 1 + the squared distance
        if self._config.use_hinge_loss:
            # A Gaussian kernel, exp(-2 * squared distance), plus 1 for the intercept.
            return shifted_distances.clamp_(1, _MAX_EXPONENT).mul_(-2).add_(2).exp_().add_(1)
        kernel = apply_cauchy_kernel(shifted_distances)
        if self._config.spatial_kernel_weight and self._coordinates is not None:
            kernel *= _compute_spatial_kernel(
                self._coordinates[pixel_indices],
                self._coordinates[self._labels.pixel_indices],
                self._config,
            )
        return kernel


def _fit_projection(features: Tensor, class_indices: Tensor, config: KernelConfig) -> Tensor:
    """Return the matrix that takes centred features to units of the kernel's length scale."""
    projection = torch.eye(features.shape[1])
    if config.within_class_whitening:
        projection = _fit_within_class_whitening(
            features, class_indices, config.within_class_whitening
        )
    projected = (features - features.mean(dim=0)) @ projection
    rms_distance = (2 * projected.square().sum(dim=1).mean()).sqrt().clamp(min=1e-9)
    return projection * config.inverse_length_scale / rms_distance


def _fit_within_class_whitening(features: Tensor, class_indices: Tensor, strength: float) -> Tensor:
    """Return a matrix that shrinks the directions of high within-class variance."""
    class_sizes = class_indices.bincount().clamp(min=1)
    class_sums = features.new_zeros(len(class_sizes), features.shape[1])
    class_sums.index_add_(0, class_indices, features)
    residuals = features - (class_sums / class_sizes[:, None])[class_indices]

    def regularize_variances(variances: Tensor) -> Tensor:
        return 1 + strength * variances.clamp(min=0) / variances.mean().clamp(min=1e-12)

    return compute_whitening_matrix(compute_second_moment(residuals), regularize_variances)


def _compute_spatial_kernel(
    query_coordinates: Tensor, label_coordinates: Tensor, config: KernelConfig
) -> Tensor:
    """Return factors (query, label) that decay from 1 to 1 - `spatial_kernel_weight`."""
    query_rows, query_columns = query_coordinates.int().T
    label_rows, label_columns = label_coordinates.int().T.contiguous()
    row_offsets = (query_rows[:, None] - label_rows).float()
    column_offsets = (query_columns[:, None] - label_columns).float()
    distances = row_offsets.square_().addcmul_(column_offsets, column_offsets).sqrt_()
    decay = distances.div_(-config.spatial_length_scale).clamp_(min=-_MAX_EXPONENT).exp_()
    return decay.mul_(config.spatial_kernel_weight).add_(1 - config.spatial_kernel_weight)


def _remove_folds(inverse: Tensor, solution: Tensor, fold_rows: Sequence[Tensor]) -> Tensor:
    """Stack `solution`, which is `inverse @ targets`, with the solution without each fold's rows.

    The Schur complement gives them all from the one inverse.
    """
    solutions = [solution]
    for rows in fold_rows:
        block = inverse[rows[:, None], rows]
        correction = inverse[:, rows] @ torch.linalg.solve(block, solution[rows])
        solutions.append((solution - correction).index_fill_(0, rows, 0))
    return torch.stack(solutions)


def _solve_hinge_targets(inverses: Tensor, targets: Tensor, config: KernelConfig) -> Tensor:
    """Return targets with which ridge regression minimises the squared hinge loss.

    Each iteration moves a target outwards to its fitted value if that lies beyond the margin, with
    Nesterov momentum. The labels whose targets do not move are the support vectors.
    """
    signs = 2 * targets - 1
    current = previous = targets.expand(len(inverses), -1, -1)
    for iteration in range(config.hinge_iterations):
        extrapolated = torch.lerp(current, previous, -iteration / (iteration + 3))
        fitted = torch.baddbmm(extrapolated, inverses, extrapolated, alpha=-config.ridge)
        previous = current
        current = targets + signs * (signs * (fitted - targets)).clamp_(min=0)
    return current
