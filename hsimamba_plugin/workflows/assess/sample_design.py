"""Recovering the design of a sample from `sample_points`, from the fields of its points."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...accuracy.stratified import allocate_points
from ...core.errors import UserError
from ...core.limits import MAX_CLASSES
from ...core.sources import SAMPLE_FIELDS, Labels, VectorLabels
from ...geo.labels.pixels import LabelledPixels, format_count, format_feature_ids
from ...geo.maps.histogram import ClassHistogram
from ...legend.classes import to_class_code
from .sample_points import LABEL_FIELD

_STRATUM_FIELD, _STRATUM_PIXELS_FIELD, _STRATUM_POINTS_FIELD = SAMPLE_FIELDS
# If more of the points lie outside their strata, the map differs; they were not just moved.
_MAX_MOVED_FRACTION = 0.2
# A map with more than this multiple of the sampled map's pixels covers unsampled ground.
_MAX_SIZE_RATIO = 1.05

_FieldValues = dict[int, int]  # a field's integer value for each feature id
_StratumValues = dict[int, int]  # a count for each stratum's code


@dataclass(frozen=True)
class StratifiedSample:
    """The labelled pixels that belong to a stratified sample, and the weights of its strata.

    Attributes:
        keep_mask: Which of the labelled pixels are valid sample points, shape (pixel,).
        point_strata: The stratum code of each valid point, shape (point,).
        stratum_sizes: The size of each stratum by code, in square metres or in pixels.
        is_original_map: Whether the assessed map is the one that the sample was drawn from.
        warnings: Sentences about points that are missing, added or moved.
    """

    keep_mask: np.ndarray
    point_strata: np.ndarray
    stratum_sizes: dict[int, float]
    is_original_map: bool
    warnings: list[str]


@dataclass(frozen=True)
class SampleDesign:
    """How a stratified sample was drawn.

    Attributes:
        feature_strata: The stratum code of each feature id.
        stratum_pixel_counts: The number of pixels in each stratum of the sampled map.
        planned_count: The number of points that were drawn, or 0 if it is unknown.
    """

    feature_strata: _FieldValues
    stratum_pixel_counts: _StratumValues
    planned_count: int

    def select_points(
        self,
        pixels: LabelledPixels,
        map_codes: np.ndarray,
        valid_mask: np.ndarray,
        histogram: ClassHistogram,
    ) -> StratifiedSample:
        """Select the labelled pixels that are still random points of this design.

        Args:
            pixels: The pixels of the sample's labelled features.
            map_codes: The assessed map's code at each of them, shape (pixel,).
            valid_mask: Whether the assessed map has a code there, shape (pixel,).
            histogram: The histogram of the assessed map.

        Raises:
            UserError: If no point is left.
        """
        feature_ids = pixels.feature_ids
        is_added = ~np.isin(feature_ids, list(self.feature_strata))
        # A point that was buffered into a polygon counts once.
        is_point = np.zeros(len(feature_ids), bool)
        is_point[np.unique(feature_ids, return_index=True)[1]] = True
        is_point &= ~is_added
        strata = np.array(
            [self.feature_strata.get(feature_id, 0) for feature_id in feature_ids.tolist()]
        )

        is_outside_stratum = is_point & valid_mask & (strata != map_codes)
        has_same_counts = self.stratum_pixel_counts.items() <= histogram.pixel_counts.items()
        max_moved_count = max(_MAX_MOVED_FRACTION * is_point.sum(), 1)
        is_original_map = has_same_counts and bool(is_outside_stratum.sum() <= max_moved_count)
        is_moved = is_outside_stratum & is_original_map
        keep_mask = is_point & valid_mask & ~is_moved
        if not keep_mask.any():
            raise UserError(
                f"No point of the sample in {pixels.source_name} is both labelled and on the map. "
                f"Enter the points' true classes in the field '{LABEL_FIELD}'."
            )

        warnings = self._describe_edits(
            feature_ids[is_added].tolist(), feature_ids[is_moved].tolist(), int(is_point.sum())
        )
        if is_original_map:
            stratum_sizes: dict[int, float] = dict(histogram.areas or histogram.pixel_counts)
        else:
            stratum_sizes = self._estimate_covered_sizes(strata[keep_mask], strata[is_point])
            sampled_pixel_count = sum(self.stratum_pixel_counts.values())
            if sum(histogram.pixel_counts.values()) > _MAX_SIZE_RATIO * sampled_pixel_count:
                warnings.append(
                    "This map has more pixels than the one that the sample was drawn from. The "
                    "figures hold only for the area that both maps cover."
                )
        return StratifiedSample(
            keep_mask, strata[keep_mask], stratum_sizes, is_original_map, warnings
        )

    def _describe_edits(
        self, added_ids: list[int], moved_ids: list[int], point_count: int
    ) -> list[str]:
        """Return a warning for each way in which the points differ from those that were drawn."""
        warnings = []
        if added_ids:
            feature_text = format_feature_ids(added_ids)
            warnings.append(f"{feature_text} added to the sample, and so not random: left out.")
        if moved_ids:
            feature_text = format_feature_ids(moved_ids)
            warnings.append(f"{feature_text} moved into another class of the map: left out.")
        if point_count < self.planned_count:
            warnings.append(
                f"{self.planned_count - point_count:,} of "
                f"{format_count(self.planned_count, 'point')} had no label, or had been deleted or "
                "moved off the map. The figures hold only if these were no harder to classify "
                "than the others."
            )
        elif point_count > self.planned_count > 0:
            warnings.append("The sample has more points than were drawn. Delete any duplicates.")
        return warnings

    def _estimate_covered_sizes(
        self, strata_on_map: np.ndarray, all_strata: np.ndarray
    ) -> dict[int, float]:
        """Scale each stratum's pixel count by the fraction of its points on the assessed map."""
        on_map_counts = Counter(strata_on_map.tolist())
        total_counts = Counter(all_strata.tolist())
        sizes = {}
        for code, pixel_count in self.stratum_pixel_counts.items():
            fraction = on_map_counts[code] / total_counts[code] if total_counts[code] else 1
            sizes[code] = pixel_count * fraction
        return sizes


def detect_sample_design(reference: Labels, histogram: ClassHistogram) -> SampleDesign | None:
    """Return the design of a reference that `sample_points` drew, or None for any other.

    Fields that were renamed are recognized by their values.

    Args:
        reference: The reference labels.
        histogram: The histogram of the assessed map.

    Raises:
        UserError: If the reference's class field is one of the design's fields.
    """
    if not isinstance(reference, VectorLabels):
        return None
    fields: dict[str, _FieldValues] = {}
    for feature in reference.features:
        for name, value in feature.attributes.items():
            integer = to_class_code(value)
            if integer is not None:
                fields.setdefault(name.lower(), {})[feature.id] = integer

    # The default stratum field is tried first. The class field is tried last, as it equals the
    # stratum field if the map has no errors.
    class_field = reference.field.lower()
    for name in sorted(fields, key=lambda name: (name != _STRATUM_FIELD, name == class_field)):
        if len(set(fields[name].values())) > MAX_CLASSES + 1:
            continue
        design = _infer_design(name, fields, histogram)
        if design is None:
            continue
        if class_field in (name, *SAMPLE_FIELDS):
            raise UserError(
                f"The field '{reference.field}' was copied from the map, so it cannot test the "
                f"map. Enter each point's true class in '{LABEL_FIELD}', and choose that field.",
                options={"field": reference.field},
            )
        return design
    return None


def _infer_design(
    stratum_field: str, fields: dict[str, _FieldValues], histogram: ClassHistogram
) -> SampleDesign | None:
    """Return the design with the strata in `stratum_field`, if another field has their sizes."""
    feature_strata = fields[stratum_field]
    stratum_fields = {}
    for name, field_values in fields.items():
        if name != stratum_field and (values := _group_by_stratum(field_values, feature_strata)):
            stratum_fields[name] = values

    for name, pixel_counts in stratum_fields.items():
        allocations = [
            point_counts
            for point_counts in stratum_fields.values()
            if _is_allocation(point_counts, pixel_counts)
        ]
        has_default_names = (stratum_field, name) == (_STRATUM_FIELD, _STRATUM_PIXELS_FIELD)
        matches_map = pixel_counts.items() <= histogram.pixel_counts.items()
        if has_default_names or (len(pixel_counts) > 1 and (allocations or matches_map)):
            point_counts = stratum_fields.get(_STRATUM_POINTS_FIELD) or next(iter(allocations), {})
            return SampleDesign(feature_strata, pixel_counts, sum(point_counts.values()))
    return None


def _group_by_stratum(
    field_values: _FieldValues, feature_strata: _FieldValues
) -> _StratumValues | None:
    """Return a field's value by sorted stratum, if it is positive and constant in each stratum."""
    values: _StratumValues = {}
    for feature_id, stratum in feature_strata.items():
        value = field_values.get(feature_id, 0)
        if value <= 0 or values.setdefault(stratum, value) != value:
            return None
    return dict(sorted(values.items()))


def _is_allocation(point_counts: _StratumValues, pixel_counts: _StratumValues) -> bool:
    """Return whether `allocate_points` gives these point counts for strata of these sizes."""
    allocation = np.array(list(point_counts.values()))
    sizes = np.array(list(pixel_counts.values()))
    total = int(allocation.sum())
    if not len(allocation) < total < int(sizes.sum()):
        return False
    return np.array_equal(allocate_points(sizes, total), allocation)
