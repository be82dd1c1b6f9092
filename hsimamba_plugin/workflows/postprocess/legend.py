"""The legend of a post-processed map: the input's classes, with additions and merges."""

import itertools

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...core.sources import VectorLabels
from ...geo.labels.readers.legend_file import read_class_rules
from ...geo.maps.metadata import MERGED_CLASSES_KEY, OTHER_CLASS_KEY
from ...geo.maps.reader import ClassMap
from ...legend.classes import check_class_count, derive_label_classes, to_class_code
from ...legend.colors import choose_class_color, get_conventional_color
from ...legend.matching import ClassFinder
from ...legend.parsing import parse_class_name
from ...modelcard import ClassInfo
from ...modelcard.card import CODE_TO_LABEL_KEY


class PostprocessLegend:
    """Tracks the classes that corrections add to a map, and those that rules merge.

    Args:
        class_map: The input map.

    Attributes:
        classes: The input's classes by code, including "unclassified", and then the added ones.
            The list only grows, so an index identifies one class before and after processing.
        merge_targets: For each class, the index of the class that replaces it, or its own index.
        messages: Log messages about additions and merges.
    """

    def __init__(self, class_map: ClassMap) -> None:
        self._class_map = class_map
        self._code_to_label = dict(class_map.code_to_label)
        self.classes = list(class_map.classes)
        if class_map.unclassified_code is not None:
            self.classes += class_map.describe_codes([class_map.unclassified_code])
        self.classes.sort(key=lambda info: info.code)
        self._input_class_count = len(self.classes)
        self.merge_targets = list(range(len(self.classes)))
        self.messages: list[Message] = []

    @property
    def output_indices(self) -> list[int]:
        """The indices of the classes that remain, sorted by code, with "unclassified" last."""

        def get_sort_key(index: int) -> tuple[bool, int]:
            code = self.classes[index].code
            return code == self._class_map.unclassified_code, code

        return sorted(set(self.merge_targets), key=get_sort_key)

    def create_finder(self) -> ClassFinder:
        """Return a finder for the current `classes`."""
        return ClassFinder(self.classes, self._class_map.name, self._class_map.code_to_label)

    def add_corrections(self, corrections: VectorLabels) -> np.ndarray:
        """Match the classes of `corrections` to the map's, and add those that are new.

        Returns:
            Each feature's index in `classes`, or -1 if it has no class, shape (feature,).

        Raises:
            UserError: If a correction has a text class, but the map has only codes.
        """
        classes, feature_class_indices, code_to_label, messages = derive_label_classes(corrections)
        self.messages += messages
        finder = self.create_finder()
        new_indices = []
        for info in classes:
            label = code_to_label.get(info.code)
            matches = self._find_correction_class(finder, info, label)
            if matches:
                new_indices.append(matches[0])
                continue
            if label and not self._class_map.has_class_names:
                raise UserError(
                    f"{self._class_map.name} has only codes, and a correction has the class "
                    f"'{label}'. Use the map's codes in the corrections, or name its classes in "
                    "its style."
                )
            new_indices.append(self._add_class(info.name, None if label else info.code, info.color))
            self.messages.append(Message.warning(f"The corrections add a class: {info.name}."))

        unlabelled_count = feature_class_indices.count(-1)
        if unlabelled_count:
            text = f"{unlabelled_count} of the corrections have no class: skipped."
            self.messages.append(Message.warning(text))
        return np.array([*new_indices, -1])[feature_class_indices]

    def merge_classes(self, rules: str) -> None:
        """Apply merge rules in order, each to the result of the previous ones.

        Args:
            rules: Text such as "Oak, Pine = Forest; 4 = 3", or the path of a table.

        Raises:
            UserError: If a rule is incomplete, or lists an unknown class.
        """
        initial_finder = self.create_finder()
        for source_side, target_side in read_class_rules(
            rules, lambda text: bool(initial_finder.find_class_list(text))
        ):
            finder = self.create_finder()  # an earlier rule may have added a class
            if _is_reversed_rule(finder, source_side, target_side):
                source_side, target_side = target_side, source_side
            source_indices = finder.require_class_list(source_side)
            if len(source_indices) < (1 if parse_class_name(target_side) else 2):
                raise UserError(
                    f"The rule '{source_side}' needs a class to merge with. Use the form: Oak, "
                    "Pine = Forest."
                )
            target_index = self._resolve_merge_target(finder, target_side, source_indices[0])
            replaced_indices = {self.merge_targets[index] for index in source_indices}
            self.merge_targets = [
                target_index if index in replaced_indices else index for index in self.merge_targets
            ]
            source_names = ", ".join(self.classes[index].name for index in source_indices)
            target_name = self.classes[target_index].name
            self.messages.append(Message.info(f"Merged {source_names} into {target_name}."))

    def build_training_metadata(self) -> dict[str, object]:
        """Return the output's item HSIMAMBA_TRAINING, from which `assess` learns the merges."""
        class_map = self._class_map
        # An added class may reuse the code of one that it replaces; the first one is the input's.
        new_codes: dict[int, int] = {}
        for info, target_index in zip(self.classes, self.merge_targets, strict=True):
            new_codes.setdefault(info.code, self.classes[target_index].code)

        merged_classes = [
            [info.code, info.name, new_codes.get(current_code, current_code)]
            for info, current_code in class_map.merged_classes
        ]
        for index, (info, target_index) in enumerate(
            zip(self.classes, self.merge_targets, strict=True)
        ):
            if target_index != index:
                merged_classes.append([info.code, info.name, self.classes[target_index].code])

        added_names = {info.code: info.name for info in self.classes[self._input_class_count :]}
        code_to_label = {
            code: added_names.get(code, label) for code, label in self._code_to_label.items()
        }
        # Once it is merged into another class, "Other" no longer means any untrained class.
        other_code = class_map.other_code
        if other_code is not None and new_codes.get(other_code) != other_code:
            other_code = None
        return {
            **class_map.training_metadata,
            CODE_TO_LABEL_KEY: code_to_label,
            OTHER_CLASS_KEY: other_code,
            MERGED_CLASSES_KEY: merged_classes,
        }

    def _find_correction_class(
        self, finder: ClassFinder, info: ClassInfo, label: str | None
    ) -> list[int]:
        """Return the indices of the classes that match a correction's class and text `label`."""
        matches = finder.find_class(label or "") or finder.find_class(info.name)
        if not matches and not label:
            # An equal code is a match only if the map does not give it a different name.
            matches = [
                index
                for index in finder.find_class(str(info.code))
                if to_class_code(self.classes[index].name) == info.code
            ]
        return matches or self._find_replacements(info.name)

    def _find_replacements(self, name: str) -> list[int]:
        """Return the indices of the classes into which an earlier run merged the class `name`."""
        merged_classes = self._class_map.merged_classes
        former_finder = ClassFinder([info for info, _ in merged_classes], "", {})
        current_codes = [merged_classes[index][1] for index in former_finder.find_class(name)]
        codes = [info.code for info in self.classes]
        return [codes.index(code) for code in current_codes if code in codes]

    def _resolve_merge_target(
        self, finder: ClassFinder, target_side: str, first_source_index: int
    ) -> int:
        """Return the index of a rule's target class, which is added if it is new."""
        matches = finder.find_class(target_side)
        name = parse_class_name(target_side)
        if matches:
            return self.merge_targets[matches[0]]
        if not name:
            return self.merge_targets[first_source_index]
        code = to_class_code(name)
        if code is not None:
            return self._add_class(name, code)
        return self._add_renamed_class(name, self.classes[self.merge_targets[first_source_index]])

    def _add_class(self, name: str, code: int | None, color: str = "") -> int:
        """Add a class with the preferred code and colour, if they are free; return its index."""
        used_codes = {info.code for info in self.classes}
        used_codes.update(info.code for info, _ in self._class_map.merged_classes)
        if self._class_map.raster.declares_nodata:
            used_codes.add(self._class_map.nodata or 0)
        if code is None or code in used_codes:
            first_candidate = max([0, *(info.code for info in self.classes)]) + 1
            code = next(
                candidate
                for candidate in itertools.count(first_candidate)
                if candidate not in used_codes
            )
            self._code_to_label[code] = name
        used_colors = {info.color for info in self.classes}
        if not color or color in used_colors:
            color = choose_class_color(name, used_colors)
        return self._append_class(ClassInfo(code, name, color))

    def _add_renamed_class(self, name: str, original: ClassInfo) -> int:
        """Add a class with the code of `original`, and its colour if that suits the new name."""
        used_colors = {info.color for info in self.classes if info is not original}
        suits_name = get_conventional_color(name) in ("", get_conventional_color(original.name))
        color = original.color
        if not color or color in used_colors or not suits_name:
            color = choose_class_color(name, used_colors)
        return self._append_class(ClassInfo(original.code, name, color))

    def _append_class(self, info: ClassInfo) -> int:
        check_class_count(len(self.classes), f"The post-processed map of {self._class_map.name}")
        index = len(self.classes)
        self.classes.append(info)
        self.merge_targets.append(index)
        return index


def _is_reversed_rule(finder: ClassFinder, left_side: str, right_side: str) -> bool:
    """Return whether a rule has its target on the left, as in "Forest = Oak, Pine"."""
    if not finder.find_class_list(right_side):
        return False
    is_right_a_list = not finder.find_class(right_side)
    is_left_a_new_name = finder.find_class_list(left_side) is None and "," not in left_side
    return is_right_a_list or is_left_a_new_name
