"""An ensemble of kernel classifiers, weighted by their cross-validated Brier scores."""

import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ...backend.arrays import CPU
from ...backend.devices import ComputeContext
from ...backend.torch_backend import TorchBackend
from ..config import EnsembleConfig, EnsembleMemberConfig
from ..dataset import PixelDataset
from ..sampling import CrossValidationSplit
from .feature_views import FeatureViews
from .kernel_classifier import KernelClassifier

log = logging.getLogger(__name__)


class _FittedMember(NamedTuple):
    """A classifier, and the probabilities (class, pixel) whose residuals it predicts, if any."""

    classifier: KernelClassifier
    prior: Tensor | None


class KernelEnsemble:
    """Fits kernel classifiers on the CPU's cores, and predicts with them.

    All predictions are probabilities of shape (1 + fold, class, pixel), as
    `CrossValidationSplit` describes.

    Args:
        dataset: The pixels.
        views: Their representations.
        split: The training labels and their folds.
        priors: Each spectral member is fitted once for each entry: to the residuals of a base
            model's probabilities, shape (class, pixel), or to the labels themselves for None.
            The spatial members use the first entry only.
        compute_context: Provides the threads, and cancellation.
        config: The members and their weighting.
    """

    def __init__(
        self,
        dataset: PixelDataset,
        views: FeatureViews,
        split: CrossValidationSplit,
        priors: Sequence[Tensor | None],
        compute_context: ComputeContext,
        config: EnsembleConfig,
    ) -> None:
        self._dataset = dataset
        self._views = views
        self._split = split
        self._priors = priors
        self._config = config
        self._check_cancelled = compute_context.feedback.check_cancelled
        self._parallel_map = functools.partial(
            TorchBackend(CPU).parallel_map, compute_context.executor
        )

    def predict_spectral(self, pixel_indices: Tensor) -> Tensor:
        """Fit the per-pixel members, and return their weighted mean at `pixel_indices`."""
        labels = self._split.labels
        in_domain_count = len(self._dataset.features) - self._dataset.out_of_domain_count
        is_in_domain = labels.pixel_indices < in_domain_count
        members = self._fit_members(
            [
                (member_config, prior)
                for prior in self._priors
                for member_config in reversed(self._select_spectral_members(is_in_domain))
                if prior is None or not member_config.use_hinge_loss  # residuals are not one-hot
            ]
        )
        weights = self._weigh_members(members, is_in_domain)
        weighted_probabilities = (
            weight * self._predict_member(member, pixel_indices)
            for weight, member in zip(weights, members, strict=True)
            if weight
        )
        return functools.reduce(Tensor.add_, weighted_probabilities)

    def predict_spatial(self, pixel_indices: Tensor) -> tuple[Tensor, Tensor]:
        """Fit the local and the field member, and return the prediction of each at the pixels."""
        prior = self._priors[0]
        local_member, field_member = self._fit_members(
            [(self._config.local_member, prior), (self._config.field_member, prior)]
        )
        return (
            self._predict_member(local_member, pixel_indices),
            self._predict_member(field_member, pixel_indices),
        )

    def _select_spectral_members(self, is_in_domain: Tensor) -> Sequence[EnsembleMemberConfig]:
        config = self._config
        class_indices = self._split.labels.class_indices
        # Only in-domain labels can score a member, so a class without any needs the robust one.
        if not torch.isin(class_indices, class_indices[is_in_domain]).all():
            return [config.out_of_domain_member]
        if self._dataset.out_of_domain_count:
            return [*config.spectral_members, config.out_of_domain_member]
        return config.spectral_members

    def _weigh_members(self, members: Sequence[_FittedMember], is_in_domain: Tensor) -> Tensor:
        """Return weights that sum to 1, from the Brier scores on the held-out in-domain labels."""
        split = self._split
        label_weights = functional.normalize(split.weights * is_in_domain, p=1, dim=0)
        brier_scores = []
        for member in members:
            probabilities = self._predict_member(member, split.labels.pixel_indices)
            brier_scores.append(split.compute_brier_scores(probabilities) @ label_weights)
        weights = (-torch.stack(brier_scores) / self._config.brier_scale).softmax(dim=0)
        is_used = weights > self._config.min_relative_weight * weights.max()
        weights = functional.normalize(weights * is_used, p=1, dim=0)
        log.debug("Ensemble weights: %s", [round(weight, 2) for weight in weights.tolist()])
        return weights

    def _fit_members(
        self, members: Sequence[tuple[EnsembleMemberConfig, Tensor | None]]
    ) -> list[_FittedMember]:
        """Fit each pair of a configuration and a prior, in parallel."""
        split = self._split

        def fit_member(task: tuple[EnsembleMemberConfig, Tensor | None, Tensor]) -> _FittedMember:
            self._check_cancelled()
            config, prior, features = task
            targets = split.one_hot
            if prior is not None:
                targets = targets - prior[:, split.labels.pixel_indices].T
            classifier = KernelClassifier(
                config, features, split.labels, targets, split.fold_rows, self._dataset.coordinates
            )
            return _FittedMember(classifier, prior)

        # The views are cached on first use, so they are computed before the threads start.
        tasks = [
            (config, prior, self._views.get_features(config.view)) for config, prior in members
        ]
        return self._parallel_map(fit_member, tasks)

    def _predict_member(self, member: _FittedMember, pixel_indices: Tensor) -> Tensor:
        def predict_chunk(chunk_indices: Tensor) -> Tensor:
            self._check_cancelled()
            scores = member.classifier.predict(chunk_indices)
            if member.prior is not None:
                scores = scores + member.prior[:, chunk_indices]
            return scores.mul_(self._config.inverse_temperature).softmax(dim=1)

        chunks = _split_chunks(pixel_indices, self._config.chunk_size)
        return torch.cat(self._parallel_map(predict_chunk, chunks), dim=2)


def _split_chunks(indices: Tensor, chunk_size: int) -> Sequence[Tensor]:
    """Split into an even number of chunks. It ignores the core count, so that rounding does too."""
    if len(indices) <= 1:
        return [indices]
    return indices.tensor_split(2 * (len(indices) // (2 * chunk_size) + 1))
