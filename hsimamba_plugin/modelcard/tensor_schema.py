"""The tensors of each network: attribute names, file keys, shapes and initial values.

This is their only definition. The engine builds its PyTorch modules from a schema, and validates
a model file against the same schema before it loads torch or allocates a network.
"""

from dataclasses import dataclass
from functools import singledispatch

from .card import ModelBands, ModelCard
from .specs import AveragingSpec, NetworkSpec, PublishedSpec, ScanSpec

_MAX_MIXTURE_DIMENSION = 32


@dataclass(frozen=True)
class TensorSpec:
    """One tensor of a network.

    Attributes:
        key: The tensor's name in model files. It is part of the file format.
        shape: The tensor's shape; empty for a scalar.
        is_parameter: Whether gradient descent trains the tensor. Otherwise it is a buffer.
        initial_value: A buffer's value until it is fitted.
        dtype: The name of the numpy data type.
    """

    key: str
    shape: tuple[int, ...] = ()
    is_parameter: bool = False
    initial_value: float = 0.0
    dtype: str = "float32"


# The keys of a schema are attribute paths, as in the module's `state_dict`.
TensorSchema = dict[str, TensorSpec]


def build_encoder_schema(spec: NetworkSpec, bands: ModelBands) -> TensorSchema:
    """Return the schema of the encoder of the network `spec` for the input `bands`."""
    band_count = len(bands.used)
    channel_count = spec.count_encoded_channels(band_count)
    return {
        "weight": TensorSpec("encoder.weight", (channel_count, band_count)),
        "bias": TensorSpec("encoder.bias", (channel_count,)),
        **_describe_encoder(spec, band_count),
    }


def build_network_schema(card: ModelCard) -> TensorSchema:
    """Return the schema of the whole network that `card` describes, including its encoder."""
    spec = card.network
    band_count = len(card.bands.used)
    return {
        **_add_prefix("encoder", build_encoder_schema(spec, card.bands)),
        **_add_prefix("novelty", _describe_novelty(spec, card.bands)),
        **_add_prefix("detector", _describe_detector(spec, band_count)),
        **_add_prefix("mixture", _describe_mixture(spec, band_count)),
        "inverse_temperature": TensorSpec("sharpness", initial_value=1),
        **_describe_classifier(spec, band_count, len(card.classes)),
    }


def select_submodule(schema: TensorSchema, path: str) -> TensorSchema:
    """Return the part of `schema` that belongs to the submodule at `path`, with relative names."""
    prefix = f"{path}."
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in schema.items()
        if name.startswith(prefix)
    }


def _add_prefix(path: str, schema: TensorSchema) -> TensorSchema:
    return {f"{path}.{name}": tensor for name, tensor in schema.items()}


# Parts that all networks share.


def _describe_novelty(spec: NetworkSpec, bands: ModelBands) -> TensorSchema:
    channel_count = spec.count_encoded_channels(len(bands.used))
    # A centre has a direction in the spectral channels, and a brightness.
    dimension = channel_count - spec.count_auxiliary_channels(bands.auxiliary_count) + 1
    cluster_count = spec.novelty_cluster_count
    return {
        "centres": TensorSpec("novelty.centres", (cluster_count, dimension)),
        "squared_radii": TensorSpec("novelty.spreads", (cluster_count,), initial_value=1),
    }


def _describe_detector(spec: NetworkSpec, band_count: int) -> TensorSchema:
    channel_count = spec.count_encoded_channels(band_count)
    centre_count = spec.detector_centre_count
    return {
        "matched_filter": TensorSpec("detector.filter", (channel_count,)),
        "bias": TensorSpec("detector.bias"),
        "kernel_scale": TensorSpec("detector.scale"),
        "kernel_centres": TensorSpec("detector.centres", (centre_count, channel_count)),
        "kernel_weights": TensorSpec("detector.weights", (centre_count,)),
        "smoothing_weight": TensorSpec("detector.smoothing"),
    }


def _describe_mixture(spec: NetworkSpec, band_count: int) -> TensorSchema:
    channel_count = spec.count_encoded_channels(band_count)
    dimension = min(channel_count, _MAX_MIXTURE_DIMENSION)
    component_count = spec.mixture_component_count
    return {
        "axes": TensorSpec("mixture.axes", (dimension, channel_count)),
        "weights": TensorSpec("mixture.shares", (component_count,)),
        "means": TensorSpec("mixture.means", (component_count, dimension)),
        "cholesky_factors": TensorSpec("mixture.roots", (component_count, dimension, dimension)),
        "mean_spectra": TensorSpec("mixture.spectra", (component_count, band_count)),
        "distance_p95": TensorSpec("mixture.usual", initial_value=1),
    }


# Standard layers. `path` is the layer's attribute path, and `key` is its prefix in model files.


def _describe_linear(
    path: str, key: str, input_size: int, output_size: int, *, bias: bool = True
) -> TensorSchema:
    schema = {"weight": TensorSpec(f"{key}.weight", (output_size, input_size), is_parameter=True)}
    if bias:
        schema["bias"] = TensorSpec(f"{key}.bias", (output_size,), is_parameter=True)
    return _add_prefix(path, schema)


def _describe_layer_norm(path: str, key: str, size: int) -> TensorSchema:
    return {
        f"{path}.weight": TensorSpec(f"{key}.weight", (size,), is_parameter=True),
        f"{path}.bias": TensorSpec(f"{key}.bias", (size,), is_parameter=True),
    }


def _describe_batch_norm(path: str, key: str, size: int) -> TensorSchema:
    return {
        **_describe_layer_norm(path, key, size),
        f"{path}.running_mean": TensorSpec(f"{key}.running_mean", (size,)),
        f"{path}.running_var": TensorSpec(f"{key}.running_var", (size,), initial_value=1),
        f"{path}.num_batches_tracked": TensorSpec(f"{key}.num_batches_tracked", dtype="int64"),
    }


# Parts that depend on the network.


@singledispatch
def _describe_encoder(spec: NetworkSpec, band_count: int) -> TensorSchema:
    """Return the tensors that an encoder has in addition to its linear projection."""
    return {}


@singledispatch
def _describe_classifier(spec: NetworkSpec, band_count: int, class_count: int) -> TensorSchema:
    """Return the tensors that turn the encoder's features into logits."""
    raise NotImplementedError


def _count_channels(spec: ScanSpec | AveragingSpec, band_count: int) -> tuple[int, int]:
    """Return the numbers of encoded channels and of MAF components."""
    channel_count = spec.count_encoded_channels(band_count)
    return channel_count, min(spec.maf_component_count, channel_count)


@_describe_encoder.register
def _describe_scan_encoder(spec: ScanSpec, band_count: int) -> TensorSchema:
    channel_count, maf_count = _count_channels(spec, band_count)
    return {
        "maf_projection": TensorSpec("encoder.to_context", (maf_count, channel_count)),
        "band_reconstruction": TensorSpec("encoder.to_bands", (band_count, channel_count)),
        "neighbour_contrast": TensorSpec("encoder.neighbour_contrast", initial_value=1),
    }


@_describe_classifier.register
def _describe_scan_classifier(spec: ScanSpec, band_count: int, class_count: int) -> TensorSchema:
    feature_count = sum(_count_channels(spec, band_count))
    return {
        "feature_mean": TensorSpec("centre", (feature_count, 1)),
        "feature_transform": TensorSpec("gain", (feature_count, feature_count)),
        "smoothing_weight": TensorSpec("context"),
        "class_separability": TensorSpec("distinct", (class_count, class_count)),
        **_describe_linear("hidden_layer", "hidden", feature_count, spec.hidden_size),
        **_describe_linear("output_layer", "scores", spec.hidden_size, class_count),
    }


@_describe_encoder.register
def _describe_averaging_encoder(spec: AveragingSpec, band_count: int) -> TensorSchema:
    channel_count, maf_count = _count_channels(spec, band_count)
    token_shape = (spec.band_group_count, spec.state_size, channel_count)
    return {
        "maf_projection": TensorSpec("encoder.to_context", (maf_count, channel_count)),
        "token_projection": TensorSpec("encoder.tokens", token_shape),
        "neighbour_contrast": TensorSpec("encoder.neighbour_contrast", initial_value=1),
        "coherence": TensorSpec("encoder.coherence"),
    }


@_describe_classifier.register
def _describe_averaging_classifier(
    spec: AveragingSpec, band_count: int, class_count: int
) -> TensorSchema:
    channel_count, maf_count = _count_channels(spec, band_count)
    feature_count = channel_count + 2 * maf_count
    state_count = spec.band_group_count * spec.state_size
    matrix_shape = (spec.band_group_count, spec.state_size, spec.state_size)
    vector_shape = (spec.band_group_count, spec.state_size, 1)
    spectral_block = {
        "input_projection": TensorSpec("spectral.to_input", matrix_shape, is_parameter=True),
        "step_projection": TensorSpec("spectral.to_step", matrix_shape, is_parameter=True),
        "delta": TensorSpec("spectral.delta", vector_shape, is_parameter=True),
        "forward_bias": TensorSpec("spectral.a", vector_shape, is_parameter=True),
        "backward_bias": TensorSpec("spectral.b", vector_shape, is_parameter=True),
    }
    return {
        "feature_mean": TensorSpec("centre", (feature_count, 1)),
        "feature_scale": TensorSpec("gain", (feature_count,), initial_value=1),
        "smoothing_weight": TensorSpec("smoothing"),
        **_add_prefix("spectral_block", spectral_block),
        **_describe_linear("state_layer", "from_scan", state_count, spec.hidden_size, bias=False),
        **_describe_linear("hidden_layer", "hidden", feature_count, spec.hidden_size),
        **_describe_linear("output_layer", "scores", spec.hidden_size, class_count),
    }


@_describe_classifier.register
def _describe_published_classifier(
    spec: PublishedSpec, band_count: int, class_count: int
) -> TensorSchema:
    input_size = band_count * spec.patch_size**2
    schema = _describe_layer_norm("norm", "norm", input_size)
    schema["delta"] = TensorSpec("delta", (spec.hidden_size,), is_parameter=True)
    for index in range(len(spec.scan_directions)):
        branch = _describe_published_branch(spec, f"branches.{index}", input_size)
        schema |= _add_prefix(f"branches.{index}", branch)
    if not spec.scan_directions:
        schema |= _describe_linear("bypass", "bypass", input_size, spec.output_size)

    feature_count = spec.output_size
    if "spatial" not in spec.ablations:
        first_size = spec.first_spatial_size
        feature_count = spec.second_spatial_size
        schema |= _describe_linear("spatial.0", "spatial.0", spec.output_size, first_size)
        schema |= _describe_batch_norm("spatial.2", "spatial.2", first_size)
        schema |= _describe_linear("spatial.3", "spatial.3", first_size, feature_count)
        schema |= _describe_batch_norm("spatial.5", "spatial.5", feature_count)
    schema |= _describe_linear("hidden_layer", "hidden", feature_count, spec.classifier_size)
    schema |= _describe_linear("output_layer", "scores", spec.classifier_size, class_count)
    return schema


def _describe_published_branch(spec: PublishedSpec, key: str, input_size: int) -> TensorSchema:
    hidden_size = spec.hidden_size
    transition_shape = (hidden_size, hidden_size)
    return {
        **_describe_linear("projection", f"{key}.project", input_size, hidden_size),
        **_describe_linear("convolution", f"{key}.conv", hidden_size, hidden_size),
        "transition": TensorSpec(f"{key}.transition", transition_shape, is_parameter=True),
        **_describe_linear("output_layer", f"{key}.output", hidden_size, spec.output_size),
    }
