"""Choosing the bands that a model reads from images, for training and for classification."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ...core.errors import ErrorHint, UserError, attribute_errors
from ...core.feedback import SILENT, Feedback, Message
from ...core.window import Window
from ...modelcard import ModelBands
from ...protocol import BandMatch, ImageSample
from ..bands.auxiliary import get_auxiliary_band_titles
from ..bands.matching import find_identical_bands
from ..bands.selection import format_band_list, parse_band_list
from .band_sample import BandSample
from .cube import Cube
from .mask import Mask
from .sampling_windows import DEFAULT_SAMPLE_SIZE, read_sample_windows

_SMALL_SAMPLE_SIZE = 4096  # pixels
# A further image that lacks less than this fraction of the bands is from the same sensor, with
# different bad bands. One that lacks more is resampled.
_MAX_MISSING_BAND_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class BandStatistics:
    """The bands to train on, and a sample of each training image in those bands.

    Attributes:
        bands: The selected bands of the first image with their statistics, or the base model's.
        matches: For each image, its match to `bands`.
        samples: Sample windows of all images, each with the bands of its image's match.
        messages: Log messages on dropped, matched and resampled bands.
    """

    bands: ModelBands
    matches: list[BandMatch]
    samples: list[ImageSample]
    messages: list[Message]

    @property
    def used(self) -> list[int]:
        """Indices of the selected bands."""
        return self.bands.used


def compute_band_statistics(
    cubes: Sequence[Cube],
    *,
    exclude: str = "",
    band_filter: Callable[[list[int]], list[int]] | None = None,
    model: ModelBands | None = None,
    priority_windows: Sequence[Sequence[Window]] = (),
    masks: Sequence[Mask | None] = (),
    sample_size: int = DEFAULT_SAMPLE_SIZE,
    seed: int = 0,
    feedback: Feedback = SILENT,
) -> BandStatistics:
    """Sample the training images, select the bands to train on, and compute their statistics.

    Args:
        cubes: The images. The first defines the bands, and the others are matched to it.
        exclude: Bands of the first image to exclude, in the syntax of `parse_band_list`.
        band_filter: Takes the indices of the first image's remaining bands, and returns a subset.
        model: The bands of a base model, to which all images are matched instead.
        priority_windows: For each image, windows that should be sampled, such as labelled ones.
        masks: For each image, its mask or None.
        sample_size: Approximate number of pixels to sample from all images together.
        seed: Seed of the sample.
        feedback: Receives progress, and can cancel.

    Raises:
        UserError: If the first image has no data or no usable band, or an image cannot be matched.
    """
    _check_not_band_files(cubes)
    with attribute_errors("exclude_bands", exclude):
        excluded_bands = parse_band_list(exclude, len(cubes[0].bands), cubes[0].bands.wavelengths)
    band_samples = []
    for index, cube in enumerate(cubes):
        windows = read_sample_windows(
            cube,
            sample_size // len(cubes),
            seed=seed,
            priority_windows=priority_windows[index] if priority_windows else (),
            mask=masks[index] if masks else None,
            feedback=feedback.create_stage(index / len(cubes), (index + 1) / len(cubes)),
        )
        band_samples.append(BandSample(cube, windows))
    band_samples[0].check_has_data(masks[0] if masks else None)
    messages = [message for band_sample in band_samples for message in band_sample.messages]

    matches = []
    if model:
        bands = model
    else:
        if set(band_samples[0].usable_bands) <= set(excluded_bands):
            raise UserError(
                f"No usable band of {cubes[0].name} is left. Exclude fewer bands.",
                options={"exclude_bands": exclude},
            )
        bands, selection_messages = _select_training_bands(
            band_samples, excluded_bands, band_filter
        )
        messages += selection_messages
        matches.append(BandMatch(bands.used, bands.scale, bands.offset))
    for band_sample in band_samples[len(matches) :]:
        match, match_messages = band_sample.match_model(bands)
        matches.append(match)
        messages += match_messages
    samples = [
        replace(sample, image_index=index)
        for index, band_sample in enumerate(band_samples)
        for sample in band_sample.select_bands(matches[index].band_indices)
    ]
    return BandStatistics(bands, matches, samples, messages)


def match_image_bands(
    model: ModelBands,
    cube: Cube,
    mask: Mask | None = None,
    extent: Window | None = None,
    *,
    feedback: Feedback = SILENT,
) -> tuple[BandMatch, list[Message]]:
    """Match the usable bands of an image to a model's bands, and check their scale.

    Args:
        model: The model's bands.
        cube: The image to classify.
        mask: Its mask, if any.
        extent: The window to classify, where data is searched for in a sparse mosaic.
        feedback: Receives progress, and can cancel.

    Returns:
        The match, and log messages on dropped, matched and resampled bands.

    Raises:
        UserError: If the bands or their scale are incompatible with the model.
    """

    def sample_bands(sample_size: int, sample_mask: Mask | None) -> BandSample:
        windows = read_sample_windows(
            cube, sample_size, mask=sample_mask, extent=extent, feedback=feedback
        )
        return BandSample(cube, windows)

    def match_sample(band_sample: BandSample) -> tuple[BandMatch, list[Message]]:
        match, messages = band_sample.match_model(model)
        return match, band_sample.messages + messages

    # A small sample may contain only water, where good bands are zero. It can therefore accept an
    # image, but cannot reject one or justify resampling across dropped bands.
    with suppress(UserError):
        has_study_area = mask and mask.output_window != cube.grid.window
        small_sample = sample_bands(_SMALL_SAMPLE_SIZE, mask if has_study_area else None)
        match, messages = match_sample(small_sample)
        has_dropped_bands = len(small_sample.usable_bands) < cube.bands.good_mask.sum()
        if match.resampling is None or not has_dropped_bands:
            return match, messages
    # The mask may hide invalid values, or keep only water, so try both with and without it.
    if mask:
        with suppress(UserError):
            return match_sample(sample_bands(DEFAULT_SAMPLE_SIZE, mask))
    return match_sample(sample_bands(DEFAULT_SAMPLE_SIZE, None))


def _check_not_band_files(cubes: Sequence[Cube]) -> None:
    """Reject single-band images that share a grid, as they are probably the bands of one scene."""
    share_grid = len({cube.grid for cube in cubes}) < len(cubes)
    if share_grid and all(len(cube.bands) == 1 for cube in cubes):
        raise UserError(
            f"{cubes[0].name} and the other images have one band each, so they look like the bands "
            "of one scene.",
            ErrorHint.STACK_BANDS,
        )


def _select_training_bands(
    band_samples: list[BandSample],
    excluded_bands: list[int],
    band_filter: Callable[[list[int]], list[int]] | None,
) -> tuple[ModelBands, list[Message]]:
    """Return the first image's usable bands, except coarse ones and those that others lack."""
    first_sample, *other_samples = band_samples
    texts = []
    bands = [band for band in first_sample.usable_bands if band not in excluded_bands]
    if excluded_bands:
        texts.append(f"Bands {format_band_list(excluded_bands)} are excluded, as requested.")
    if band_filter:
        bands = band_filter(bands)

    auxiliary_bands = first_sample.find_auxiliary_bands(bands)
    if len(auxiliary_bands) == len(bands):  # without a spectrum, they are ordinary inputs
        auxiliary_bands = []
    bands = [band for band in bands if band not in auxiliary_bands]

    if coarse_bands := first_sample.find_coarse_bands(bands):
        bands = [band for band in bands if band not in coarse_bands]
        texts.append(
            f"Bands {format_band_list(coarse_bands)} have much larger pixels than the others, "
            "which would show as blocks in the map: dropped. Resample them smoothly to keep them."
        )

    for sample in other_samples:
        identical_bands = find_identical_bands(
            first_sample.build_model_bands(bands), sample.cube.bands, sample.usable_bands
        )
        missing_bands = [
            band for band, index in zip(bands, identical_bands, strict=True) if index < 0
        ]
        if 0 < len(missing_bands) < _MAX_MISSING_BAND_FRACTION * len(bands):
            bands = [band for band in bands if band not in missing_bands]
            band_list = format_band_list(missing_bands)
            texts.append(f"Bands {band_list} dropped: {sample.cube.name} lacks them.")

    model_bands = first_sample.build_model_bands(bands, auxiliary_bands)
    if auxiliary_bands:
        titles = ", ".join(get_auxiliary_band_titles(model_bands))
        texts.append(f"Not part of the spectrum, and weighted separately: {titles}.")
    return model_bands, [Message.info(text) for text in texts]
