"""Class rasters that are used as labels, in which some values mean "unlabelled"."""

import re
from collections import Counter

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback, Message
from ...core.sources import RasterLabels
from ...legend.classes import check_class_count, to_class_key
from ..grid.footprint import is_in_footprints
from ..image.single_band import AlignedRaster
from ..maps.reader import CODE_LIMIT, ClassMap, split_into_strips
from .pixels import LabelledPixels, format_count

# Completes a sentence such as "12 labelled pixels lie".
TRAINING_OVERLAP_REASON = "on the model's own training pixels, which cannot test it"

_BACKGROUND_NAME = r"0|un(classi|label|defin|assign|known).*|no ?data|none|background|mask.*"
_MAP_NODATA = CODE_LIMIT  # stands for nodata among a map's codes

_CodePair = tuple[int, int]  # a reference code and a map code


class LabelRaster(ClassMap):
    """A class raster in which 0 is unlabelled, unless the raster declares a nodata value."""

    @property
    def zero_class_name(self) -> str:
        """The name of the value 0, if 0 is unlabelled but its name suggests a class; else ""."""
        name = self.describe_codes([0])[0].name
        if self.raster.declares_nodata or re.fullmatch(_BACKGROUND_NAME, name.lower()):
            return ""
        return name

    def compute_label_mask(self, values: np.ndarray, is_zero_a_class: bool = False) -> np.ndarray:
        """Return which of the stored `values` are labels.

        Args:
            values: Values of this raster, of any shape.
            is_zero_a_class: Whether 0 is a label even if the raster declares no nodata value.
        """
        unlabelled_values = []
        if not (self.raster.declares_nodata or is_zero_a_class):
            unlabelled_values.append(0)
        if self.unclassified_code is not None:
            unlabelled_values.append(self.unclassified_code)
        return ~np.isin(values, unlabelled_values)

    def get_zero_warnings(self, is_zero_mapped: bool = False) -> list[Message]:
        """Return a warning if 0 is treated as unlabelled but may be a class.

        Args:
            is_zero_mapped: Whether 0 is a class in the map that this raster is compared with.
        """
        name = self.zero_class_name
        if self.raster.declares_nodata or not (name or is_zero_mapped):
            return []
        value_text = f"0 ({name})" if name else "0"
        text = (
            f"In {self.name}, {value_text} is treated as unlabelled. If it is a class, set another "
            "nodata value for the raster."
        )
        return [Message.warning(text)]

    def create_no_labels_error(self, target_noun: str) -> UserError:
        """Return the error for having no label on the `target_noun`, "image" or "map"."""
        return UserError(
            f"{self.name} has no labelled pixel on the {target_noun}. Check that the two overlap, "
            "and that its classes are not 0 or nodata."
        )


def tabulate_reference_raster(
    reference: RasterLabels, class_map: ClassMap, feedback: Feedback = SILENT
) -> LabelledPixels | None:
    """Cross-tabulate a label raster of any size with a class map, exactly and in bounded memory.

    Args:
        reference: The labels, which are resampled to the map's grid.
        class_map: The map. Pixels within its model's training footprints are excluded.
        feedback: Receives the progress.

    Returns:
        One representative pixel for each pair of a reference code and a map code, whose weight is
        the pair's pixel count. None if all labelled pixels are training pixels.

    Raises:
        UserError: If `reference` has no labelled pixel on the map, or has too many classes.
    """
    source = LabelRaster(reference.raster, reference.categories)
    aligned = AlignedRaster(source.raster, class_map.grid)
    map_class_keys = {to_class_key(info.name) for info in class_map.classes}
    is_zero_a_class = to_class_key(source.zero_class_name) in map_class_keys
    pair_counts: Counter[_CodePair] = Counter()
    pair_pixels: dict[_CodePair, tuple[int, int]] = {}
    training_pixel_count = 0
    has_zeros = False

    for window in split_into_strips(aligned.window):
        feedback.report_progress(window.row / class_map.grid.height)
        values, is_labelled = aligned.read(window)
        has_zeros |= bool((is_labelled & (values == 0)).any())
        is_labelled &= source.compute_label_mask(values, is_zero_a_class)
        rows, cols = np.nonzero(is_labelled)
        is_training = is_in_footprints(
            class_map.training_footprints, class_map.grid, rows + window.row, cols + window.col
        )
        training_pixel_count += int(is_training.sum())
        is_labelled[rows[is_training], cols[is_training]] = False
        rows = rows[~is_training] + window.row
        cols = cols[~is_training] + window.col

        reference_codes = source.convert_to_codes(values, is_labelled)[is_labelled]
        distinct_codes, code_indices = np.unique(reference_codes, return_inverse=True)
        all_codes = {*distinct_codes.tolist(), *(code for code, _ in pair_counts)}
        check_class_count(len(all_codes), f"The raster {source.name}")
        map_codes, map_valid_mask = class_map.read(window)
        map_codes = np.where(map_valid_mask, map_codes, _MAP_NODATA)[is_labelled]
        pair_keys = code_indices * (2 * CODE_LIMIT) + map_codes  # map codes may be negative
        _, first_indices, counts = np.unique(pair_keys, return_index=True, return_counts=True)
        for index, count in zip(first_indices.tolist(), counts.tolist(), strict=True):
            pair = (int(reference_codes[index]), int(map_codes[index]))
            pair_counts[pair] += count
            pair_pixels[pair] = (rows[index], cols[index])

    if not pair_counts:
        if training_pixel_count:
            return None
        raise source.create_no_labels_error("map")

    messages = []
    if not (source.grid.crs and class_map.grid.crs):
        text = "The reference or the map has no CRS, so coordinates were not reprojected."
        messages.append(Message.info(text))
    if training_pixel_count:
        pixel_text = format_count(training_pixel_count, "labelled pixel")
        messages.append(Message.info(f"{pixel_text} {TRAINING_OVERLAP_REASON}: left out."))
    if has_zeros and not is_zero_a_class:
        map_has_zeros = 0 in class_map.compute_histogram().pixel_counts
        messages += source.get_zero_warnings(map_has_zeros and class_map.unclassified_code != 0)
    return _build_representative_pixels(source, pair_counts, pair_pixels, messages)


def _build_representative_pixels(
    source: LabelRaster,
    pair_counts: Counter[_CodePair],
    pair_pixels: dict[_CodePair, tuple[int, int]],
    messages: list[Message],
) -> LabelledPixels:
    pairs = sorted(pair_pixels, key=pair_pixels.__getitem__)
    rows, cols = np.transpose([pair_pixels[pair] for pair in pairs])
    codes, class_indices = np.unique([code for code, _ in pairs], return_inverse=True)
    return LabelledPixels(
        classes=source.describe_codes(codes.tolist()),
        image_indices=np.zeros_like(rows),
        rows=rows,
        cols=cols,
        class_indices=class_indices,
        region_ids=class_indices,
        feature_ids=np.full_like(rows, -1),
        weights=np.array([pair_counts[pair] for pair in pairs], float),
        messages=messages,
        source_name=source.name,
        code_to_label=source.code_to_label,
    )
