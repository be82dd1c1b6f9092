"""Matching the classes of a reference to those of a map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...accuracy.metrics import compute_confusion_matrix
from ...accuracy.report.content import ClassPair
from ...core.errors import UserError, attribute_errors
from ...core.feedback import Feedback
from ...geo.grid.components import assign_component_indices, label_connected_components
from ...geo.io.tables import is_table
from ...geo.labels.pixels import LabelledPixels
from ...geo.labels.readers.legend_file import read_class_rules
from ...geo.maps.reader import ClassMap
from ...legend.classes import Legend, to_class_key
from ...legend.matching import ClassFinder, HasClasses, pair_classes
from ...modelcard import ClassInfo, ModelCard

_UNMATCHED_CLASS_COLOR = "#ffffff"
_MAX_NAMES_IN_ERROR = 8


@dataclass(frozen=True)
class ModelLegend:
    """The legend of the maps that a model produces.

    Attributes:
        classes: The classes, sorted by code.
        code_to_label: The original text value of each class whose code was auto-assigned.
        other_code: The code of the "Other" class, if there is one.
    """

    classes: list[ClassInfo]
    code_to_label: dict[int, str]
    other_code: int | None

    @classmethod
    def from_card(cls, card: ModelCard) -> Self:
        """Return the legend of the model that `card` describes."""
        return cls(card.legend, card.code_to_label, card.other.info.code if card.other else None)


# The classes to score: a map's, a model's, or before training those of the training labels.
MapLegend = ClassMap | ModelLegend | LabelledPixels


@dataclass(frozen=True)
class ReferenceMatch:
    """The classes of a reference, aligned with those of a map.

    Attributes:
        classes: The classes of the report: the map's, and then those only in the reference.
        reference_indices: Each reference class's index in `classes`.
        map_indices: Each map class's index in `classes`. Classes scored as one share an index.
        pairs: The names of each reference class and of its match, for the report.
        is_by_name: Whether classes were matched by name, and not by code.
    """

    classes: list[ClassInfo]
    reference_indices: np.ndarray
    map_indices: np.ndarray
    pairs: list[ClassPair]
    is_by_name: bool

    def get_true_indices(self, reference: LabelledPixels, predictions: np.ndarray) -> np.ndarray:
        """Return the index in `classes` of each reference pixel's true class, shape (pixel,).

        Args:
            reference: The reference pixels.
            predictions: The map's index in `classes` at each of them, or `len(classes)` where it
                is unclassified. If several classes have the true name, any of them is correct.
        """
        true_indices = self.reference_indices[reference.class_indices]
        if not self.is_by_name:
            return true_indices
        keys = [to_class_key(info.name) for info in self.classes]
        name_ids = np.array([*map(keys.index, keys), -1])  # the last is for "unclassified"
        return np.where(name_ids[true_indices] == name_ids[predictions], predictions, true_indices)

    def build_confusion_matrix(
        self, reference: LabelledPixels, predictions: np.ndarray
    ) -> np.ndarray:
        """Return the weighted confusion matrix, as integers if no cell is fractional.

        Args:
            reference: The reference pixels.
            predictions: As for `get_true_indices`.
        """
        true_indices = self.get_true_indices(reference, predictions)
        matrix = compute_confusion_matrix(
            true_indices, predictions, len(self.classes), reference.weights
        )
        return matrix if (matrix % 1).any() else matrix.astype(np.int64)

    def get_warnings(self) -> list[str]:
        """Return a warning for the report if any reference class is not in the map."""
        names = ", ".join(pair.reference for pair in self.pairs if pair.mapped is None)
        if not names:
            return []
        return [f"These reference classes are not in the map, and count as errors: {names}."]


def match_reference_classes(
    legend: MapLegend,
    map_name: str,
    reference: LabelledPixels,
    feedback: Feedback,
    pair_rules: str = "",
) -> ReferenceMatch:
    """Match each reference class to a class of the map, and log the pairs.

    A reference class without a match is paired with the map's "Other" class, if there is one.

    Args:
        legend: The classes of the map.
        map_name: The name of the map, for messages.
        reference: The reference pixels.
        feedback: Receives the pairs.
        pair_rules: The option `pairs`, which takes precedence over names and codes. Map classes
            that it pairs with one reference class are scored as one.

    Raises:
        UserError: If `pair_rules` is invalid, or if no class matches.
    """
    pairing = pair_classes(legend, reference)
    matches = list(pairing.indices)
    if isinstance(legend, ClassMap):
        matches = _match_merged_classes(legend, reference, matches)
    with attribute_errors("pairs", pair_rules):
        explicit_pairs = _parse_explicit_pairs(pair_rules, legend, map_name, reference)
    for reference_index, map_class_indices in explicit_pairs.items():
        matches[reference_index] = map_class_indices[0]

    other_index = _find_other_index(legend)
    # The code of "Other" is auto-assigned, so a match with it by code is a coincidence.
    non_matches = {-1, other_index} if pairing.method == "code" else {-1}
    if not explicit_pairs and set(matches) <= non_matches:
        raise _create_no_match_error(legend, map_name, reference, pairing.method)

    feedback.info(f"Classes are paired by {pairing.method} (reference -> map):")
    classes, map_indices = _combine_paired_classes(legend.classes, explicit_pairs)
    reference_indices = []
    pairs = []
    for info, match in zip(reference.classes, matches, strict=True):
        map_class_index = match if match >= 0 else other_index
        if map_class_index >= 0:
            index = int(map_indices[map_class_index])
            map_title = _format_class(classes[index])
        else:
            index = len(classes)
            map_title = None
            classes.append(replace(info, color=_UNMATCHED_CLASS_COLOR))
        reference_title = reference.code_to_label.get(info.code) or _format_class(info)
        reference_indices.append(index)
        pairs.append(ClassPair(reference_title, map_title))
        feedback.info(f"  {reference_title} -> {map_title or 'not in the map'}")
    return ReferenceMatch(
        classes=classes,
        reference_indices=np.array(reference_indices),
        map_indices=map_indices,
        pairs=pairs,
        is_by_name=pairing.method == "name",
    )


def _find_other_index(legend: MapLegend) -> int:
    """Return the index of the "Other" class, or -1."""
    codes = [info.code for info in legend.classes]
    if isinstance(legend, LabelledPixels) or legend.other_code not in codes:
        return -1
    return codes.index(legend.other_code)


def _match_merged_classes(
    class_map: ClassMap, reference: LabelledPixels, matches: list[int]
) -> list[int]:
    """Return `matches`, with each class that `finish` merged matched to its replacement."""
    former_classes = [info for info, _ in class_map.merged_classes]
    former_legend = Legend(class_map.name, former_classes, class_map.code_to_label)
    code_to_index = {info.code: index for index, info in enumerate(class_map.classes)}
    matches = list(matches)
    for index, former_index in enumerate(pair_classes(former_legend, reference).indices):
        if matches[index] < 0 and former_index >= 0:
            _, current_code = class_map.merged_classes[former_index]
            matches[index] = code_to_index.get(current_code, -1)
    return matches


def _parse_explicit_pairs(
    pair_rules: str, legend: HasClasses, map_name: str, reference: LabelledPixels
) -> dict[int, list[int]]:
    """Return the indices of the map classes that the rules pair with each reference class."""
    reference_finder = ClassFinder(
        reference.classes, reference.source_name, reference.code_to_label
    )
    map_finder = ClassFinder(legend.classes, map_name, legend.code_to_label)

    def is_class_list(text: str) -> bool:
        return bool(reference_finder.find_class_list(text) or map_finder.find_class_list(text))

    pairs: dict[int, list[int]] = {}
    for reference_side, map_side in read_class_rules(pair_rules, is_class_list):
        if not map_side.strip():
            raise UserError(
                f"The rule '{reference_side}' names no class of the map. Use the form: Oak, Pine "
                "= Forest."
            )
        is_reversed = (
            reference_finder.find_class_list(reference_side) is None
            and reference_finder.find_class_list(map_side)
            and map_finder.find_class_list(reference_side)
        )
        if is_reversed:
            reference_side, map_side = map_side, reference_side
        if is_table(pair_rules):  # a table may serve several references with different classes
            reference_indices = reference_finder.find_class_list(reference_side) or []
        else:
            reference_indices = reference_finder.require_class_list(reference_side)
        for index in reference_indices:
            map_indices = pairs.get(index, []) + map_finder.require_class_list(map_side)
            pairs[index] = list(dict.fromkeys(map_indices))
    return pairs


def _combine_paired_classes(
    classes: Sequence[ClassInfo], explicit_pairs: dict[int, list[int]]
) -> tuple[list[ClassInfo], np.ndarray]:
    """Combine map classes that share a reference class; also return each one's new index."""
    edges = [(group[0], index) for group in explicit_pairs.values() for index in group]
    roots = label_connected_components(len(classes), *np.array(edges, int).reshape(-1, 2).T)
    new_indices, is_root = assign_component_indices(roots)
    combined_classes = []
    for root in np.flatnonzero(is_root).tolist():
        group = np.flatnonzero(roots == root).tolist()
        name = " + ".join(classes[index].name for index in group)
        combined_classes.append(replace(classes[root], name=name))
    return combined_classes, new_indices.astype(np.int64)


def _create_no_match_error(
    legend: HasClasses, map_name: str, reference: LabelledPixels, method: str
) -> UserError:
    map_names = _format_class_names(legend.classes)
    if legend.code_to_label and not reference.has_class_names:
        return UserError(
            f"{reference.source_name} has only codes, and the codes of {map_name} were "
            f"auto-assigned to the names in its training labels ({map_names}), so they are not "
            "comparable. Choose a field with those names, name the reference's classes in its "
            "style, or specify the class pairs."
        )
    return UserError(
        f"No class of {reference.source_name} ({_format_class_names(reference.classes)}) matches "
        f"a class of {map_name} ({map_names}) by {method}. Choose a class field that contains the "
        "map's codes or names, name the map's classes in its style, or specify the class pairs."
    )


def _format_class(info: ClassInfo) -> str:
    return info.name if info.name == str(info.code) else f"{info.name} ({info.code})"


def _format_class_names(classes: Sequence[ClassInfo]) -> str:
    names = ", ".join(info.name for info in classes[:_MAX_NAMES_IN_ERROR])
    return f"{names}, ..." if len(classes) > _MAX_NAMES_IN_ERROR else names
