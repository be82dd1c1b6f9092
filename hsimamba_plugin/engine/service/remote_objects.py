"""The engine's implementation of the protocol's `Service`, `Device`, `Model` and `FittedModel`.

Modules that need torch are imported inside the methods that use them, so that the default network
can classify on the CPU without loading torch.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import protocol
from ...modelcard import ModelBands, ModelCard, OtherClass
from ...modelcard.specs import NetworkSpec
from ...protocol import (
    ADAPTATION_SAMPLE_SIZE,
    AdaptationResult,
    BandMatch,
    DeviceInfo,
    ImageSample,
    ModelState,
    OutputSelection,
    RadiometricCorrection,
    TrainingSummary,
)
from ..adaptation.correction import estimate_adaptation
from ..backend.arrays import CPU, Backend
from ..backend.devices import ComputeContext, get_thread_count, has_optimized_blas, is_gpu_possible
from ..backend.torch_loader import load_torch
from ..inference.band_transform import BandTransform
from ..inference.classifier import TiledClassifier
from ..networks.common.inference_model import InferenceModel
from ..networks.model_file import ModelTensors, read_model_file
from ..networks.registry import get_array_forward

if TYPE_CHECKING:
    from ..networks.common.base import Network
    from ..training.service import TrainingContext

log = logging.getLogger(__name__)


class Service(protocol.Service):
    """The root object of a job that runs in `compute_context`."""

    def __init__(self, compute_context: ComputeContext) -> None:
        self._compute_context = compute_context

    def open_device(self, requested_device: str) -> protocol.Device:
        """Return the device for `requested_device`, which is "auto", "cpu" or "gpu"."""
        device = self._select_device(requested_device)
        log.debug("numpy %s; the device is %s", np.__version__, device)
        return _Device(replace(self._compute_context, device=device))

    def _select_device(self, requested_device: str) -> str:
        if requested_device == "cpu" or (requested_device == "auto" and not is_gpu_possible()):
            return CPU
        load_torch()
        from ..backend.torch_backend import select_device

        return select_device(requested_device == "gpu", self._compute_context.feedback)


class _Device(protocol.Device):
    def __init__(self, compute_context: ComputeContext) -> None:
        self._compute_context = compute_context

    def get_info(self) -> DeviceInfo:
        if self._compute_context.device == CPU:
            return DeviceInfo("cpu", thread_count=get_thread_count())
        from ..backend.torch_backend import get_gpu_info

        return get_gpu_info(self._compute_context.device)

    def load_model(self, path: str) -> protocol.Model:
        card, tensors = read_model_file(path)
        return Model(card, tensors, self._compute_context)

    def restore_model(self, state: ModelState) -> protocol.Model:
        return Model(state.card, state.tensors, self._compute_context)

    def start_training(
        self,
        network_spec: NetworkSpec,
        bands: ModelBands,
        band_matches: Sequence[BandMatch],
        samples: Sequence[ImageSample],
        seed: int,
    ) -> protocol.DatasetCollector:
        load_torch()
        from ..training.service import start_training

        context = _create_training_context(seed, self._compute_context)
        return start_training(network_spec, bands, band_matches, samples, context)


class Model(protocol.Model):
    """A trained model.

    Attributes:
        card: The model's card.
        tensors: Its tensors. They stay on the CPU; each classifier copies them to its device.
        compute_context: The device, threads and feedback of the job.
    """

    def __init__(
        self, card: ModelCard, tensors: ModelTensors, compute_context: ComputeContext
    ) -> None:
        self.card = card
        self.tensors = tensors
        self.compute_context = compute_context

    @cached_property
    def network(self) -> "Network":
        """The PyTorch network, on the CPU. The first access loads torch."""
        load_torch()
        from ..networks.serialization import restore_network

        return restore_network(self.card, self.tensors)

    def create_classifier(
        self,
        band_match: BandMatch,
        read_bands: list[int],
        other_class: OtherClass | None = None,
        output_selection: OutputSelection = OutputSelection(),
    ) -> protocol.Classifier:
        """Return a classifier for one image."""
        transform = self._build_encoding_transform(band_match, read_bands)
        return TiledClassifier(
            self._load_on_device, transform, self.compute_context, other_class, output_selection
        )

    def compute_importances(
        self,
        band_match: BandMatch,
        spectra: np.ndarray,
        class_indices: np.ndarray,
        band_ranges: list[list[int]],
    ) -> np.ndarray:
        """Return the permutation importance of each band range, shape (class, range)."""
        load_torch()
        from ..training.service import compute_network_importances

        transform = self._build_encoding_transform(band_match, band_match.band_indices)
        values = transform(spectra)
        return compute_network_importances(self.network, values, class_indices, band_ranges)

    def estimate_adaptation(
        self, band_match: BandMatch, spectra: np.ndarray, estimate_correction: bool
    ) -> AdaptationResult:
        """Compare a sample of an image with the training scene."""
        uncorrected_match = replace(band_match, correction=None)
        transform = BandTransform.from_match(uncorrected_match, band_match.band_indices)
        return estimate_adaptation(
            self.card, self.tensors, transform(spectra), band_match.correction, estimate_correction
        )

    def start_fine_tuning(
        self,
        band_matches: Sequence[BandMatch],
        samples: Sequence[ImageSample],
        seed: int,
        keep_base_classes: bool,
    ) -> protocol.DatasetCollector:
        """Return the collector for a model that is initialised from this one."""
        load_torch()
        from ..training.service import start_fine_tuning

        corrections = None
        if keep_base_classes:
            corrections = [
                self._estimate_image_correction(image_index, band_match, samples)
                for image_index, band_match in enumerate(band_matches)
            ]
        context = _create_training_context(seed, self.compute_context)
        return start_fine_tuning(self.network, corrections, band_matches, samples, context)

    def _estimate_image_correction(
        self, image_index: int, band_match: BandMatch, samples: Sequence[ImageSample]
    ) -> RadiometricCorrection | None:
        """Return the correction from one training image to this model's training scene."""
        window_spectra = [
            sample.pixels[:, sample.valid_mask]
            for sample in samples
            if sample.image_index == image_index
        ]
        if not window_spectra:
            return None
        shuffled_spectra = np.random.default_rng(0).permutation(np.hstack(window_spectra), axis=1)
        spectra = shuffled_spectra[:, :ADAPTATION_SAMPLE_SIZE]
        return self.estimate_adaptation(band_match, spectra, estimate_correction=True).correction

    def _build_encoding_transform(
        self, band_match: BandMatch, read_bands: list[int]
    ) -> BandTransform:
        """Return the map from an image's stored values to the encoder's channels."""
        transform = BandTransform.from_match(band_match, read_bands)
        return transform.compose_with(self.tensors["encoder.weight"], self.tensors["encoder.bias"])

    def _load_on_device(self, device: str) -> tuple[InferenceModel, Backend]:
        """Return the model on `device`, and its backend, which is numpy wherever possible."""
        array_forward = get_array_forward(self.card.network)
        if array_forward is None:
            network = self.network if device == CPU else self.network.copy().to(device).eval()
            return network.inference_model, _create_torch_backend(device)

        use_numpy = device == CPU and has_optimized_blas()
        backend = Backend() if use_numpy else _create_torch_backend(device)
        # Scalars stay on the CPU, so that reading them does not synchronise with a GPU.
        tensors = {
            name: backend.from_numpy(array) if array.ndim else array
            for name, array in self.tensors.items()
        }
        predict_tile = partial(array_forward, self.card.network, self.card.bands, tensors)
        return InferenceModel(self.card, tensors, predict_tile), backend


class _FittedModel(Model, protocol.FittedModel):
    def __init__(
        self, network: "Network", summary: TrainingSummary, compute_context: ComputeContext
    ) -> None:
        from ..networks.serialization import export_tensors

        super().__init__(network.card, export_tensors(network), compute_context)
        self.network = network
        self._summary = summary

    def get_summary(self) -> TrainingSummary:
        return self._summary

    def export_state(self) -> ModelState:
        return ModelState(self.card, self.tensors)

    def serialize(self, history: dict[str, Any]) -> np.ndarray:
        from ..networks.serialization import serialize_network

        return np.frombuffer(serialize_network(self.network, history), np.uint8)


def _create_training_context(seed: int, compute_context: ComputeContext) -> "TrainingContext":
    from ..training.service import TrainingContext

    create_model = partial(_FittedModel, compute_context=compute_context)
    return TrainingContext(seed=seed, compute_context=compute_context, create_model=create_model)


def _create_torch_backend(device: str) -> Backend:
    load_torch()
    from ..backend.torch_backend import TorchBackend

    return TorchBackend(device)
