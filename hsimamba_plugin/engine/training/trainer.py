"""Fitting of a complete model to any subset of the collected labels."""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from ...modelcard import ModelBands, ModelCard
from ...modelcard.specs import NetworkSpec, PublishedSpec, ScanSpec
from ...protocol import BandMatch, FitOptions, FoldResult, ImageSample, TrainingSummary
from ..backend.arrays import CPU
from ..backend.devices import ComputeContext, run_with_cpu_fallback
from ..backend.torch_backend import TorchBackend, limit_to_one_thread, seed_random_state
from ..inference.band_transform import BandTransform
from ..inference.tile_cache import TileCache
from ..networks.common.base import Encoder, Network
from ..networks.registry import build_encoder, build_network
from .augmentation import RadiometricAugmentation
from .auxiliary_bands import fit_auxiliary_band_weights
from .config import TrainingConfig
from .dataset import LabelTensors, PixelDataset
from .diagnostics.importance import compute_permutation_importance
from .diagnostics.label_noise import predict_leave_one_group_out
from .finetuning.prior import BaseModelPrior
from .openset.density import fit_novelty_clusters, fit_scene_mixture
from .openset.detector import compute_smoothed_logits, fit_detector
from .procedures.base import TrainingProcedure
from .procedures.published import PublishedProcedure
from .procedures.scan import ScanProcedure

log = logging.getLogger(__name__)

ResultT = TypeVar("ResultT")

_PROCEDURES: dict[type[NetworkSpec], type[TrainingProcedure[Any]]] = {
    ScanSpec: ScanProcedure,
    PublishedSpec: PublishedProcedure,
}


def fit_encoder(
    spec: NetworkSpec,
    bands: ModelBands,
    matches: Sequence[BandMatch],
    samples: Sequence[ImageSample],
) -> Encoder:
    """Return a new encoder that is fitted to unlabelled windows of the training images.

    Args:
        spec: The architecture.
        bands: The model's bands and their statistics.
        matches: For each image, the mapping from its bands to the model's.
        samples: The windows, which hold the matched bands as stored.
    """
    encoder = build_encoder(spec, bands)
    mean, std = encoder.get_band_statistics()
    standardizers = []
    for match in matches:
        transform = BandTransform.from_match(match, match.band_indices)
        transform = transform.compose_with((1 / std).diag(), -mean / std)
        standardizers.append(TileCache(transform, TorchBackend(CPU)))
    encoder.fit(
        [
            standardizers[sample.image_index].encode_pixels(sample.pixels, sample.valid_mask)
            for sample in samples
        ]
    )
    return encoder


class NetworkTrainer:
    """Fits networks from the same initial weights. Each result depends on its own labels only.

    Args:
        card: The architecture, the classes and the bands.
        encoder: A fitted encoder.
        dataset: The pixels, as encoded by `encoder`.
        seed: Seeds every random step.
        compute_context: The device, the threads and the progress listener.
        base: The network to fine-tune, or None to start from random weights.
        base_class_indices: Each class's index in `base`, or -1 for a new class.
        config: The training configuration.

    Attributes:
        dataset: The same pixels.
    """

    def __init__(
        self,
        card: ModelCard,
        encoder: Encoder,
        dataset: PixelDataset,
        seed: int,
        compute_context: ComputeContext,
        base: Network | None,
        base_class_indices: Sequence[int],
        config: TrainingConfig,
    ) -> None:
        self.dataset = dataset
        self._card = card
        self._seed = seed
        self._compute_context = compute_context
        self._config = config
        self._procedure = self._create_procedure(encoder, dataset, base, base_class_indices)
        # An inherited encoder keeps the weights that its auxiliary bands already have.
        is_inherited = base is not None and base.encoder is encoder
        self._needs_band_weights = encoder.auxiliary_count > 0 and not is_inherited

    def fit(self, labels: LabelTensors, options: FitOptions) -> tuple[Network, TrainingSummary]:
        """Fit a complete model.

        Args:
            labels: The training labels.
            options: The user's options. A preview omits the parts that only other images need.

        Returns:
            A network on the CPU that is ready to classify and to save, and its training summary.
        """
        procedure = self._prepare_procedure(labels)
        network, summary = self._run_with_cpu_fallback(
            lambda: self._fit_classifier(procedure, labels, options)
        )
        self._fit_open_set(procedure, network.cpu().eval(), labels, options)
        if not options.is_preview:
            replay = procedure.prior.replay if procedure.prior else None
            with seed_random_state(self._device, self._seed):
                fit_scene_mixture(network, procedure.dataset, labels, replay, self._config.density)
        return network, summary

    def fit_and_predict(
        self,
        train_labels: LabelTensors,
        test_labels: LabelTensors,
        options: FitOptions,
        band_ranges: list[list[int]],
    ) -> FoldResult:
        """Fit one cross-validation fold, and predict its held-out pixels.

        Args:
            train_labels: The labels to fit.
            test_labels: The pixels to predict. Their classes are used for the importances only.
            options: The user's options.
            band_ranges: The ranges of bands whose permutation importance is measured, if any.
        """
        procedure = self._prepare_procedure(train_labels)
        options = replace(options, epochs=options.epochs or procedure.fold_epochs)
        test_indices = test_labels.pixel_indices

        def fit_fold() -> tuple[Network, Tensor]:
            network, _ = self._fit_classifier(procedure, train_labels, options)
            logits = procedure.predict_logits(network, test_indices, self._compute_context.feedback)
            return network, (logits * network.inverse_temperature.cpu()).softmax(dim=0)

        network, probabilities = self._run_with_cpu_fallback(fit_fold)
        network.cpu().eval()
        values = procedure.dataset.features[test_indices, : network.encoder.channel_count]

        is_other = torch.zeros(len(test_labels), dtype=torch.bool)
        if self._card.other:
            self._fit_open_set(procedure, network, train_labels, options)
            coordinates = procedure.dataset.coordinates[test_indices]
            detector_logits = compute_smoothed_logits(network.detector, values, coordinates)
            scores = network.inference_model.compute_target_score(values.T, detector_logits)
            is_other = scores < self._card.other.threshold

        importances = torch.zeros(0)
        if band_ranges:
            with seed_random_state(self._device, self._seed), limit_to_one_thread():
                importances = compute_permutation_importance(
                    network, values, test_labels.class_indices, band_ranges, self._config.importance
                )
        return FoldResult(probabilities.T.numpy(), is_other.numpy(), importances.numpy())

    def predict_leave_one_group_out(self, labels: LabelTensors) -> tuple[Tensor, Tensor]:
        """Predict a sample of `labels`, each from the other groups alone.

        Returns:
            The sample's indices into `labels`, and its probabilities, shape (label, class).
        """
        procedure = self._prepare_procedure(labels)
        channel_count = procedure.initial_network.encoder.channel_count
        with seed_random_state(self._device, self._seed):
            return predict_leave_one_group_out(
                procedure.dataset, labels, len(self._card.classes), channel_count, self._config
            )

    @property
    def _device(self) -> str:
        return self._compute_context.device

    def _create_procedure(
        self,
        encoder: Encoder,
        dataset: PixelDataset,
        base: Network | None = None,
        base_class_indices: Sequence[int] = (),
    ) -> TrainingProcedure[Any]:
        with seed_random_state(self._device, self._seed):
            network = build_network(self._card, encoder)
            augmentation = RadiometricAugmentation(encoder, self._config.augmentation)
            prior = None
            if base and dataset.base_probabilities.numel():
                prior = BaseModelPrior(base, base_class_indices, dataset, encoder, self._config)
        if base and base.card.network == self._card.network:
            network.load_base_weights(base, base_class_indices)
        procedure_type = _PROCEDURES[type(self._card.network)]
        return procedure_type(network, dataset, augmentation, prior, self._config)

    def _prepare_procedure(self, labels: LabelTensors) -> TrainingProcedure[Any]:
        """Return the procedure, with any auxiliary bands weighted for these labels.

        Each fit selects its own weights, or held-out labels would leak into a fold through them.
        """
        if not self._needs_band_weights:
            return self._procedure
        encoder = copy.deepcopy(self._procedure.initial_network.encoder)
        with seed_random_state(self._device, self._seed):
            band_weights = fit_auxiliary_band_weights(
                self.dataset, encoder, labels, len(self._card.classes), self._config
            )
        features = self.dataset.features * encoder.scale_auxiliary_bands(band_weights)
        return self._create_procedure(encoder, replace(self.dataset, features=features))

    def _run_with_cpu_fallback(self, task: Callable[[], ResultT]) -> ResultT:
        """Run a task. If the GPU runs out of memory, it and all later tasks use the CPU."""

        def set_context(cpu_context: ComputeContext) -> None:
            self._compute_context = cpu_context

        return run_with_cpu_fallback(task, self._compute_context, set_context)

    def _fit_classifier(
        self, procedure: TrainingProcedure[Any], labels: LabelTensors, options: FitOptions
    ) -> tuple[Network, TrainingSummary]:
        network = procedure.initial_network.copy()
        if len(self._card.classes) == 1:  # the detector alone maps a single class
            return network, TrainingSummary([], [])
        with seed_random_state(self._device, self._seed):
            summary = procedure.fit_classifier(network, labels, options, self._compute_context)
        log.debug("Fitted %d labels, to a loss of %.3f", len(labels), summary.loss[-1])
        return network, summary

    @torch.no_grad()
    def _fit_open_set(
        self,
        procedure: TrainingProcedure[Any],
        network: Network,
        labels: LabelTensors,
        options: FitOptions,
    ) -> None:
        """Fit the novelty clusters and the "Other" detector of a network on the CPU."""
        config = self._config
        with seed_random_state(self._device, self._seed), limit_to_one_thread():
            base_values = torch.zeros(0, network.encoder.channel_count)
            if procedure.prior:
                base_values = procedure.prior.sample_inlier_values(labels)
            fit_novelty_clusters(network, procedure.dataset, labels, base_values, config.density)
            # A saved model always has a detector, as "Other" can be enabled when classifying.
            if options.is_preview and not self._card.other:
                return
            is_smoothed = network.halo > 0 and options.detail != "fine"
            smoothing_weight = config.detector.smoothing_weight if is_smoothed else 0
            network.detector.smoothing_weight.fill_(smoothing_weight)
            fit_detector(network, procedure.dataset, labels, base_values, config.detector)
