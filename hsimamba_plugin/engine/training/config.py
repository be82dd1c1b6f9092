"""Every hyperparameter of training, as one immutable configuration.

A comment above each field documents it. docs/methods/networks.md says how the values were chosen.
This module does not import torch.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, is_dataclass
from enum import StrEnum, auto
from typing import Any, Self, get_args, get_origin, get_type_hints

from ...core.errors import UserError
from ..adaptation.radiometric_basis import BETWEEN_IMAGE_STD, PerturbationStd


class FeatureView(StrEnum):
    """A representation of the pixels. `pseudolabels.feature_views.FeatureViews` computes each."""

    COMPONENTS = auto()
    STANDARDIZED_BANDS = auto()
    LEADING_COMPONENTS = auto()
    LOG_SPECTRA = auto()
    NORMALIZED_SPECTRA = auto()
    SMOOTHED_FEATURES = auto()


@dataclass(frozen=True, kw_only=True)
class KernelConfig:
    """The hyperparameters of one kernel classifier."""

    # Regularisation that is added to the diagonal of the kernel matrix.
    ridge: float
    # Factor on distances, which are in units of the RMS distance between the labelled pixels.
    inverse_length_scale: float = 1.0
    # How strongly directions of high within-class variance are shrunk. 0 disables it.
    within_class_whitening: float = 0.0
    # Fraction of the Cauchy kernel that decays with the distance in the image.
    spatial_kernel_weight: float = 0.0
    # Distance, in pixels, over which that fraction decays to 1/e.
    spatial_length_scale: float = 16.0
    # Fit a support vector machine with a Gaussian kernel, instead of Cauchy kernel ridge.
    use_hinge_loss: bool = False
    # Iterations of the support vector machine's solver.
    hinge_iterations: int = 40
    # Kernel entries that are computed at once, so that they fit the CPU cache.
    block_size: int = 200_000


@dataclass(frozen=True, kw_only=True)
class EnsembleMemberConfig(KernelConfig):
    """A kernel classifier of the ensemble."""

    # The representation in which it compares pixels.
    view: FeatureView


@dataclass(frozen=True)
class EnsembleConfig:
    """The kernel classifiers that predict the pseudo-labels."""

    # Per-pixel classifiers. They differ in kind, as each kind is far ahead on some scenes.
    spectral_members: tuple[EnsembleMemberConfig, ...] = (
        EnsembleMemberConfig(view=FeatureView.COMPONENTS, ridge=0.03, within_class_whitening=0.25),
        EnsembleMemberConfig(view=FeatureView.COMPONENTS, ridge=0.5),
        EnsembleMemberConfig(view=FeatureView.LOG_SPECTRA, ridge=0.1, within_class_whitening=0.25),
        EnsembleMemberConfig(view=FeatureView.NORMALIZED_SPECTRA, ridge=0.1),
        EnsembleMemberConfig(
            view=FeatureView.STANDARDIZED_BANDS,
            ridge=0.005,
            inverse_length_scale=0.6,
            use_hinge_loss=True,
        ),
    )
    # For library spectra. Full whitening would amplify small differences between two sensors.
    out_of_domain_member: EnsembleMemberConfig = EnsembleMemberConfig(
        view=FeatureView.LEADING_COMPONENTS, ridge=1.0
    )
    # Propagates a polygon's label to its own field, and discounts what is specific to one polygon.
    local_member: EnsembleMemberConfig = EnsembleMemberConfig(
        view=FeatureView.COMPONENTS,
        ridge=0.05,
        within_class_whitening=0.25,
        spatial_kernel_weight=0.05,
    )
    # Compares the mean spectra of the fields that contain the pixels.
    field_member: EnsembleMemberConfig = EnsembleMemberConfig(
        view=FeatureView.SMOOTHED_FEATURES,
        ridge=0.01,
        inverse_length_scale=1.4,
        within_class_whitening=0.5,
        spatial_kernel_weight=0.25,
    )
    # Factor that turns a classifier's scores into logits.
    inverse_temperature: float = 8.0
    # A member whose Brier score is worse by this much gets 1/e of the weight.
    brier_scale: float = 0.04
    # Members below this fraction of the largest weight are not evaluated, to save time.
    min_relative_weight: float = 0.1
    # The maximum number of pixels in one parallel prediction task.
    chunk_size: int = 3000


@dataclass(frozen=True)
class FeatureViewConfig:
    """The representations in which the ensemble compares pixels."""

    # The number of broad bands into which log and normalised spectra are binned.
    broad_band_count: int = 32
    # Added to each variance in whitening the leading components, as a fraction of the largest.
    variance_floor: float = 0.03
    # Added before the logarithm, as a fraction of the band's mean. Darker pixels are all noise.
    log_offset: float = 0.05
    # Whitening exponent of log spectra: 0 keeps the variances, and 0.5 equalises them.
    log_whitening: float = 0.3
    # Whitening exponent of normalised spectra.
    normalized_whitening: float = 0.2
    # Radius, in pixels, of the scan that averages over a field.
    field_scan_radius: int = 15
    # That scan's decay between two equal pixels.
    field_scan_step: float = 0.05
    # That scan's edge tolerance, in units of the median contrast between neighbours.
    field_scan_tolerance: float = 4.0
    # Gain of the field mean, relative to the pixel's own components.
    field_gain: float = 3.0
    # Gain of the encoder's neighbourhood features, likewise.
    neighbourhood_gain: float = 2.0


@dataclass(frozen=True)
class SamplingConfig:
    """The subset of the labels to which a kernel classifier is fitted."""

    # The size of the subset. The cost grows with its cube.
    max_labels: int = 800
    # A preview divides `max_labels` by this.
    preview_divisor: int = 3
    # How strongly rare classes and small groups are favoured. 0 samples uniformly.
    balance_exponent: float = 0.35
    # The number of cross-validation folds.
    fold_count: int = 3
    # A held-out label's weight is the size of its group to the power of minus this.
    group_size_exponent: float = 0.5


@dataclass(frozen=True)
class PseudoLabelConfig:
    """How the ensemble's predictions are blended into pseudo-labels."""

    # Weight of the local member at a label, relative to all spectral members together.
    local_weight: float = 1.6
    # Weight of the field member, likewise. It only enters the smoothed probabilities.
    field_weight: float = 1.6
    # Distance from the nearest label, in pixels, over which both weights decay to 1/e.
    proximity_length_scale: float = 40.0
    # Pseudo-labels are fully smoothed where the proximity to a label exceeds 1 / this.
    proximity_smoothing_gain: float = 1.3
    # Floor of the probabilities, so that no member can rule a class out.
    min_probability: float = 1e-3
    # Smoothed logits are flatter, so targets scale them by 1 + this * the smoothing weight.
    target_sharpening: float = 2.0
    # Overlap, as a fraction of the smaller class, at which two classes' separability is 1/e.
    overlap_scale: float = 0.003
    # A class is thin if smoothing misclassifies more than this fraction of its labels.
    thin_class_fraction: float = 0.4
    # Thinness reaches 1 at 1 / this of the way from that fraction to all labels.
    thin_class_slope: float = 2.0
    # The inverse temperature of held-out labels is multiplied by this intercept plus the slope
    # times the speckle ratio: labels in unusually homogeneous areas are easier than the map.
    calibration_intercept: float = 0.55
    # The slope of that correction.
    calibration_speckle_slope: float = 0.65


@dataclass(frozen=True)
class SmoothingConfig:
    """The spatial smoothing weight, from 0 for single pixels to 1 for whole fields."""

    # The weight for detail="fine".
    fine_weight: float = 0.0
    # The weight for detail="medium".
    medium_weight: float = 0.55
    # The weight for detail="coarse".
    coarse_weight: float = 0.9
    # A lower weight is set to 0, which skips both scans.
    min_weight: float = 0.15
    # For detail="automatic" the weight is a logistic function of three terms, with this intercept.
    intercept: float = -8.0
    # Coefficient of the z-score by which smoothing improves the held-out Brier score.
    z_score_coefficient: float = 2.3
    # Coefficient of the fraction of the speckle that the variogram attributes to noise.
    noise_coefficient: float = 3.4
    # Coefficient of the speckle inside labelled regions, relative to the whole map's.
    speckle_ratio_coefficient: float = 8.0
    # Floor of the z-score's standard error, however well the groups agree.
    min_standard_error: float = 0.04
    # The z-score is clipped to plus or minus this.
    max_z_score: float = 2.5
    # Probabilities are raised to this power first, or an average would lose for being flatter.
    sharpening_exponent: int = 3
    # The number of labelled neighbour pairs that weigh as much as the speckle ratio's prior.
    prior_pair_count: int = 30

    @property
    def detail_weights(self) -> dict[str, float]:
        """The weight for each fixed value of the `detail` option."""
        return {
            "fine": self.fine_weight,
            "medium": self.medium_weight,
            "coarse": self.coarse_weight,
        }


@dataclass(frozen=True)
class CalibrationConfig:
    """Temperature scaling."""

    # The maximum number of pixels on which the likelihood is evaluated.
    max_pixels: int = 4000
    # Base 10 logarithms of the smallest and the largest inverse temperature.
    log10_range: tuple[float, float] = (-1.0, 1.3)
    # The number of logarithmically spaced candidates.
    grid_size: int = 47
    # The stride of the coarse search that precedes the fine one.
    coarse_stride: int = 5
    # Added to each probability, so that a few wrong labels do not flatten every prediction.
    probability_offset: float = 0.01


@dataclass(frozen=True)
class AugmentationConfig:
    """Radiometric augmentation of the default network's inputs."""

    # Standard deviation of the illumination gain, which is common to all bands.
    gain_std: float = 0.04
    # The other perturbations: what a correction leaves, and what varies within one image.
    residual_std: PerturbationStd = PerturbationStd(
        illumination_gain=0.05,
        smooth_gain=0.03,
        absorption_gain=0.008,
        band_gain=0.005,
        path_radiance=0.04,
        dark_offset=0.005,
        wavelength_shift=0.05,
    )
    # Candidate factors on `gain_std`.
    gain_strengths: tuple[float, ...] = (0.0625, 0.125, 0.25, 0.5, 1.0)
    # Candidate factors on `residual_std`.
    residual_strengths: tuple[float, ...] = (0.0, 0.03125, 0.0625, 0.125, 0.25, 0.5, 1.0, 2.0)
    # The accuracy that a linear classifier may lose to the gain. A network loses far less.
    gain_tolerance: float = 0.015
    # The accuracy that it may lose to the other perturbations.
    residual_tolerance: float = 0.003
    # With fewer channels than this a network loses as much, so both tolerances shrink.
    full_tolerance_channels: int = 7
    # They shrink with this power of the channel count.
    tolerance_exponent: int = 3
    # The maximum number of pixels on which the strengths are selected.
    max_selection_pixels: int = 6000
    # The fraction of the training samples that are perturbed.
    perturbed_fraction: float = 0.7
    # The minimum number of perturbations that are precomputed.
    min_perturbations: int = 8
    # Their maximum number.
    max_perturbations: int = 256
    # Between those bounds, their number times the encoder's weight count is at most this.
    max_elements: int = 2**23


@dataclass(frozen=True)
class AdamConfig:
    """The AdamW optimiser."""

    # Decay rates of the gradient's first and second moments.
    betas: tuple[float, float] = (0.9, 0.999)
    # Added to the denominator of the update.
    epsilon: float = 1e-8


@dataclass(frozen=True)
class ScanScheduleConfig:
    """The optimisation of the default network."""

    # The number of epochs, unless the `epochs` option is set.
    epochs: int = 48
    # A cross-validation fold divides that by this. Later epochs change accuracy very little.
    fold_epoch_divisor: int = 3
    # Pixels in a batch. It must be a multiple of `perturbations_per_batch`.
    batch_size: int = 384
    # Each batch is split into this many parts, each with its own radiometric perturbation.
    perturbations_per_batch: int = 24
    # An epoch passes over the labels once, within these bounds on its number of steps.
    step_range: tuple[int, int] = (20, 80)
    # The fraction of a batch that has real labels is the label count over this.
    labelled_fraction_divisor: int = 4000
    # The bounds of that fraction.
    labelled_fraction_range: tuple[float, float] = (1 / 3, 3 / 4)
    # A label's sampling weight is the size of its class to the power of minus this.
    class_size_exponent: float = 0.25
    # The learning rate is this times the lesser of a linear warm-up and a cosine decay.
    peak_learning_rate: float = 1e-2
    # The warm-up factor at the first step.
    warmup_start: float = 0.05
    # Its increase over the whole of training.
    warmup_slope: float = 6.0
    # Decoupled weight decay.
    weight_decay: float = 0.15
    # Gain of the neighbourhood features at a smoothing weight of 1, relative to the pixel's own.
    neighbourhood_gain: float = 1.5
    # Relative singular value cut-off when a base model's weights move to a new feature transform.
    transform_cutoff: float = 1e-2


@dataclass(frozen=True)
class PublishedScheduleConfig:
    """The optimisation of the published network (Yang et al. 2024), and its calibration."""

    # The number of epochs, unless the `epochs` option is set.
    epochs: int = 50
    # Patches in a batch. Batch normalisation needs it to be even.
    batch_size: int = 32
    # The constant learning rate.
    learning_rate: float = 5e-4
    # Patches in a batch of predictions.
    prediction_batch_size: int = 128
    # A second fit, for calibration, holds out one of this many folds.
    calibration_fold_count: int = 5
    # It divides the number of epochs by this.
    calibration_epoch_divisor: int = 4
    # The number of pixels on which the two fits' logit scales are compared.
    calibration_sample_size: int = 500


@dataclass(frozen=True)
class AuxiliaryBandConfig:
    """The weights of non-spectral bands, such as a height."""

    # Candidate standard deviations of such a band, relative to that of the whole spectrum.
    candidate_weights: tuple[float, ...] = (0.15, 0.3, 0.6, 1.2)
    # The weight where the labels allow no cross-validation.
    default_weight: float = 0.3
    # The number of standard errors by which a band must improve the Brier score.
    z_threshold: float = 1.0
    # The fraction of a band's value that comes from the pixel's neighbourhood.
    neighbourhood_fraction: float = 0.5
    # `sampling.max_labels` is divided by this.
    label_divisor: int = 2
    # The classifier that scores the candidates.
    classifier: KernelConfig = KernelConfig(ridge=0.1, within_class_whitening=0.25)


@dataclass(frozen=True)
class LibraryMixingConfig:
    """Synthetic training pixels from a spectral library."""

    # The approximate number of synthetic pixels. Each spectrum gives at least one.
    pixel_count: int = 1500
    # A spectrum's sampling weight is the size of its class to the power of minus this.
    class_size_exponent: float = 0.5
    # The minimum fraction of a mixed pixel that its own class covers.
    min_class_fraction: float = 0.5
    # Standard deviation of the logarithm of the brightness.
    log_brightness_std: float = 0.2
    # The probability of mixing with a pixel of the scene, instead of another library spectrum.
    scene_probability: float = 0.5
    # A library is out of domain beyond this multiple of the scene's squared Mahalanobis distance.
    out_of_domain_ratio: float = 2.0
    # The radiometric perturbations of an out-of-domain library.
    perturbation_std: PerturbationStd = BETWEEN_IMAGE_STD
    # A factor on those standard deviations.
    perturbation_strength: float = 0.5
    # The number of different perturbations.
    perturbation_count: int = 64


@dataclass(frozen=True)
class FineTuningConfig:
    """Distillation from a base model."""

    # The base is used as a prior if its mean probability of the true classes exceeds this.
    min_base_probability: float = 0.5
    # The base labels a pixel if its probability exceeds this.
    confidence_threshold: float = 0.9
    # The number of patches of each class that the base labels for the published network.
    patches_per_class: int = 30
    # The number of spectra of each class that the base adds to the open-set models.
    inliers_per_class: int = 100
    # A replayed spectrum is an inlier if the base's inlier score exceeds this.
    min_inlier_score: float = 0.5
    # The regression that propagates the base's errors from the labels to similar pixels.
    error_regression: KernelConfig = KernelConfig(ridge=0.1, inverse_length_scale=2.0)
    # The number of pixels that are replayed from each component of the base's Gaussian mixture.
    replay_pixels_per_component: int = 256
    # The number of patches that are assembled from them for the published network.
    replay_patches_per_component: int = 16
    # Patches in a batch of the base's predictions.
    replay_batch_size: int = 64
    # A replayed neighbourhood's weights of the pixel's own noise and of independent noise.
    replay_neighbourhood_weights: tuple[float, float] = (0.6, 0.4)


@dataclass(frozen=True)
class SingleClassDetectorConfig:
    """The detector of one labelled class. Its response is 1 at the labels."""

    # The minimum squared Mahalanobis distance from the scene's mean for a matched filter.
    min_distance: float = 0.2
    # The fraction of the target's covariance that is added to the scene's.
    target_covariance_weight: float = 0.1
    # A pixel with a lower response is a negative sample.
    negative_threshold: float = 0.35
    # The maximum number of positive samples in the kernel regression.
    max_positives: int = 150
    # The maximum number of negative samples.
    max_negatives: int = 600
    # The regularisation of the kernel regression.
    ridge: float = 1.0
    # The matched filter's fraction of the response. The rest is the kernel regression's.
    matched_filter_weight: float = 0.3
    # The threshold is linear in two terms, with this intercept.
    threshold_intercept: float = -0.15
    # Coefficient of the standard deviation of the labels' responses.
    threshold_std_coefficient: float = 1.0
    # Coefficient of minus the base 10 logarithm of the fraction of the scene that is target.
    threshold_rarity_coefficient: float = 0.33
    # The threshold's lower bound.
    min_threshold: float = 0.2
    # Its upper bound is this plus the standard deviation of the labels' responses.
    max_threshold: float = 0.6
    # Its upper bound, whatever that standard deviation.
    absolute_max_threshold: float = 0.9


@dataclass(frozen=True)
class MultiClassDetectorConfig:
    """The detector of several labelled classes together."""

    # The number of labels that each class may keep, however many classes there are.
    min_labels_per_class: int = 4
    # The number of synthetic mixtures of the labelled spectra that count as positive.
    mixture_count: int = 600
    # Standard deviation of the logarithm of their brightness.
    log_brightness_std: float = 0.12
    # The quantile of the distances between groups of labels that is the reference distance.
    distance_quantile: float = 0.75
    # A pixel starts as negative beyond this multiple of the reference distance.
    negative_distance_ratio: float = 1.3
    # In later iterations a pixel with a lower response is negative.
    negative_threshold: float = 0.6
    # The maximum number of unlabelled pixels among which negatives are sought.
    max_background_pixels: int = 3000
    # The number of labelled spectra that join them in setting the kernel's scale.
    kernel_scale_labels: int = 100
    # The maximum number of positive samples in the kernel regression.
    max_positives: int = 500
    # The maximum number of negative samples.
    max_negatives: int = 300
    # The regularisation of the kernel regression.
    ridge: float = 0.5
    # A pixel with a lower response is "Other".
    threshold: float = 0.25


@dataclass(frozen=True)
class DetectorConfig:
    """The detector that separates the labelled classes from "Other"."""

    # The maximum number of labelled pixels.
    max_labels: int = 400
    # The squared length scale of the kernel, as a multiple of the scene's total variance.
    kernel_width: float = 4.0
    # The number of times that negatives are selected and the regression is fitted.
    iterations: int = 2
    # Fewer positives are weighted up to this total, so that many negatives do not swamp them.
    min_positive_weight: float = 100.0
    # The fraction of a pixel's logit that comes from its four neighbours.
    smoothing_weight: float = 0.5
    # The change in the response that adds 1 to the logit.
    temperature: float = 0.12
    # For one labelled class.
    single_class: SingleClassDetectorConfig = SingleClassDetectorConfig()
    # For several, or for one that covers most of the scene.
    multi_class: MultiClassDetectorConfig = MultiClassDetectorConfig()


@dataclass(frozen=True)
class DensityConfig:
    """The samples to which the novelty clusters and the scene's Gaussian mixture are fitted."""

    # The maximum number of labels of each class for the novelty clusters.
    novelty_labels_per_class: int = 400
    # The maximum number of labels of each class for the mixture.
    mixture_labels_per_class: int = 100
    # The maximum number of unlabelled pixels for the mixture, and likewise of replayed pixels.
    mixture_scene_pixels: int = 4000


@dataclass(frozen=True)
class LabelNoiseConfig:
    """The leave-one-group-out search for mislabelled features."""

    # A strongly regularised classifier, which cannot memorise wrong labels.
    classifier: KernelConfig = KernelConfig(ridge=0.5, within_class_whitening=0.25)
    # Gain of the neighbourhood features, relative to the pixel's own.
    neighbourhood_gain: float = 0.3


@dataclass(frozen=True)
class ImportanceConfig:
    """Permutation importance of ranges of bands."""

    # The number of pixels, which the classes share equally.
    pixel_count: int = 400
    # The number of pixels that each class may keep, however many classes there are.
    min_pixels_per_class: int = 8
    # The number of leading within-class directions, such as brightness, that are not permuted.
    nuisance_count: int = 3
    # There is at most one such direction for this many bands.
    bands_per_nuisance: int = 4


@dataclass(frozen=True)
class TrainingConfig:
    """All hyperparameters of training. Each section's class documents its fields."""

    sampling: SamplingConfig = SamplingConfig()
    feature_views: FeatureViewConfig = FeatureViewConfig()
    ensemble: EnsembleConfig = EnsembleConfig()
    pseudolabels: PseudoLabelConfig = PseudoLabelConfig()
    smoothing: SmoothingConfig = SmoothingConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    augmentation: AugmentationConfig = AugmentationConfig()
    optimizer: AdamConfig = AdamConfig()
    scan: ScanScheduleConfig = ScanScheduleConfig()
    published: PublishedScheduleConfig = PublishedScheduleConfig()
    auxiliary_bands: AuxiliaryBandConfig = AuxiliaryBandConfig()
    library_mixing: LibraryMixingConfig = LibraryMixingConfig()
    fine_tuning: FineTuningConfig = FineTuningConfig()
    detector: DetectorConfig = DetectorConfig()
    density: DensityConfig = DensityConfig()
    label_noise: LabelNoiseConfig = LabelNoiseConfig()
    importance: ImportanceConfig = ImportanceConfig()

    def with_overrides(self, overrides: Mapping[str, object]) -> Self:
        """Return a copy in which some fields are replaced.

        Args:
            overrides: JSON values by dotted key, such as `{"pseudolabels.local_weight": 0.0}`.
                A number in a key indexes a tuple: `"ensemble.spectral_members.0.ridge"`. A list
                replaces a tuple, and an object replaces a section, whose omitted fields take
                their class's defaults. Types are checked, and ranges are not.

        Raises:
            UserError: If a key is unknown, or a value has the wrong type.
        """
        tree = json.loads(json.dumps(asdict(self)))
        for key, value in overrides.items():
            _set_value(tree, key, json.loads(json.dumps(value)))
        return _parse_value(tree, type(self), "")


def _set_value(tree: dict[str, Any], key: str, value: object) -> None:
    """Replace the existing entry of a JSON tree that a dotted key names."""
    node: Any = tree
    parts = key.split(".")
    for depth, part in enumerate(parts, start=1):
        if isinstance(node, list):
            entries: dict[str, Any] = {str(index): index for index in range(len(node))}
        else:
            entries = {name: name for name in node} if isinstance(node, dict) else {}
        if part not in entries:
            section = ".".join(parts[: depth - 1]) or "TrainingConfig"
            raise UserError(
                f"Unknown training configuration key {key!r}. "
                f"The fields of {section} are: {', '.join(entries) or 'none'}."
            )
        if depth == len(parts):
            node[entries[part]] = value
        else:
            node = node[entries[part]]


def _parse_value(value: Any, annotation: Any, key: str) -> Any:
    """Convert a JSON value to the annotated type. `key` locates it in error messages."""
    if isinstance(annotation, type) and is_dataclass(annotation):
        if isinstance(value, dict):
            return _parse_section(value, annotation, key)
    elif get_origin(annotation) is tuple:
        item_type, *other_types = get_args(annotation)  # all tuples here are homogeneous
        if isinstance(value, list) and (... in other_types or len(value) == 1 + len(other_types)):
            return tuple(
                _parse_value(item, item_type, f"{key}.{index}") for index, item in enumerate(value)
            )
    elif annotation is FeatureView:
        if value in list(FeatureView):
            return FeatureView(value)
    elif type(value) is annotation or (annotation is float and type(value) is int):
        return annotation(value)
    expected = annotation if get_origin(annotation) else annotation.__name__
    raise UserError(f"The training configuration key {key!r} takes {expected}, not {value!r}.")


def _parse_section(values: dict[str, Any], section_type: type, key: str) -> Any:
    annotations = get_type_hints(section_type)
    arguments = {}
    for name, value in values.items():
        field_key = f"{key}.{name}" if key else name
        if name not in annotations:
            raise UserError(f"Unknown training configuration key {field_key!r}.")
        arguments[name] = _parse_value(value, annotations[name], field_key)
    try:
        return section_type(**arguments)
    except TypeError as error:
        raise UserError(
            f"The training configuration key {key!r} is incomplete: {error}."
        ) from error
