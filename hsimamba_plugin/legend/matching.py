"""Matching classes by name or by code: between two legends, and against text that a user typed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from ..core.errors import UserError
from ..modelcard import ClassInfo
from .classes import has_class_names, normalize_class_name, normalize_text, to_class_key

QUOTES_AND_SPACE = "\"'\u201c\u201d\u2018\u2019 "

# A space separates list items only between two digits. The group keeps separators in `re.split`.
_LIST_SEPARATOR = r"([,;+\n]|(?<=\d) (?=\d))"
_MAX_SEPARATORS_IN_NAME = 10
_MAX_NAMES_IN_ERROR = 30


class HasClasses(Protocol):
    """An object with a legend: a class map, a model or labelled pixels."""

    @property
    def classes(self) -> Sequence[ClassInfo]:
        """The classes, sorted by code."""

    @property
    def code_to_label(self) -> Mapping[int, str]:
        """The original text value of each class whose code was auto-assigned."""


@dataclass(frozen=True)
class ClassPairing:
    """The result of `pair_classes`.

    Attributes:
        method: Whether classes were matched by name or by code.
        indices: For each query class, the index of its target class, or -1 if it has none.
    """

    method: Literal["name", "code"]
    indices: list[int]


def pair_classes(target: HasClasses, query: HasClasses) -> ClassPairing:
    """Match classes by name if both legends have names, and by code otherwise.

    An auto-assigned code carries no meaning, so it never matches another code.

    Args:
        target: The legend to search.
        query: The legend whose classes are looked up.
    """
    code_to_index = {
        info.code: index
        for index, info in enumerate(target.classes)
        if info.code not in target.code_to_label
    }
    indices_by_code = [
        -1 if info.code in query.code_to_label else code_to_index.get(info.code, -1)
        for info in query.classes
    ]
    if not (has_class_names(target.classes) and has_class_names(query.classes)):
        return ClassPairing("code", indices_by_code)

    target_aliases = [_get_aliases(info, target.code_to_label) for info in target.classes]
    indices = []
    for info, index_by_code in zip(query.classes, indices_by_code, strict=True):
        label, name = _get_aliases(info, query.code_to_label)
        # Sort keys: an equal text value is preferred, then an equal code, then the lowest index.
        candidates = [
            (label != aliases[0], target.classes[index].code != info.code, index)
            for index, aliases in enumerate(target_aliases)
            if label in aliases or name in aliases
        ]
        if candidates:
            indices.append(min(candidates)[2])
        elif index_by_code >= 0 and not _are_both_named(info, target.classes[index_by_code]):
            indices.append(index_by_code)
        else:
            indices.append(-1)
    return ClassPairing("name", indices)


def _get_aliases(info: ClassInfo, code_to_label: Mapping[int, str]) -> tuple[str, str]:
    """Return a class's normalized text value and name, which differ if a style relabelled it."""
    label = code_to_label.get(info.code, info.name)
    return normalize_class_name(label), normalize_class_name(info.name)


def _are_both_named(first: ClassInfo, second: ClassInfo) -> bool:
    return has_class_names([first]) and has_class_names([second])


class ClassFinder:
    """Looks up classes by name, ignoring case and spacing, or else by code.

    Args:
        classes: The classes to search. Results are indices into this sequence.
        source_name: The name of the file that has these classes, for error messages.
        code_to_label: Original text values, which are accepted as aliases. If several classes
            have one code, its alias refers to the first of them.
    """

    def __init__(
        self, classes: Sequence[ClassInfo], source_name: str, code_to_label: Mapping[int, str]
    ) -> None:
        self._classes = list(classes)
        self._source_name = source_name
        self._alias_to_indices: dict[str, list[int]] = {}
        unused_labels = dict(code_to_label)
        for index, info in enumerate(classes):
            for alias in set(_get_aliases(info, unused_labels)):
                self._alias_to_indices.setdefault(alias, []).append(index)
            unused_labels.pop(info.code, None)

    def find_class(self, name_or_code: str) -> list[int]:
        """Return the indices of all classes that match `name_or_code`, which may be quoted."""
        for text in (name_or_code, name_or_code.strip(QUOTES_AND_SPACE)):
            indices = self._alias_to_indices.get(normalize_class_name(text))
            if not indices:
                key = to_class_key(text)
                indices = [index for index, info in enumerate(self._classes) if info.code == key]
            if indices:
                return indices
        return []

    def find_class_list(self, text: str) -> list[int] | None:
        """Return the indices of the classes that `text` lists, or None if any item is unknown."""
        indices, unknown_item = self._parse_list(text)
        return None if unknown_item else indices

    def require_class_list(self, text: str) -> list[int]:
        """Return the indices of the classes that `text` lists.

        Raises:
            UserError: If any item is unknown.
        """
        indices, unknown_item = self._parse_list(text)
        if unknown_item:
            names = ", ".join(info.name for info in self._classes[:_MAX_NAMES_IN_ERROR])
            raise UserError(
                f"{self._source_name} has no class '{unknown_item}'. Its classes are: {names}."
            )
        return indices

    def _parse_list(self, text: str) -> tuple[list[int], str]:
        """Return the distinct indices up to the first unknown item, and that item or ""."""
        tokens = re.split(_LIST_SEPARATOR, text)  # items at even positions, separators between
        indices: list[int] = []
        start = 0
        while start < len(tokens):
            end, matches = self._match_longest_name(tokens, start)
            if not matches and normalize_text(tokens[start]):
                return indices, normalize_text(tokens[start])
            indices += matches
            start = end + 1
        return list(dict.fromkeys(indices)), ""

    def _match_longest_name(self, tokens: list[str], start: int) -> tuple[int, list[int]]:
        """Return the end token and the classes of the longest match; names may contain commas."""
        last_end = min(len(tokens), start + 2 * _MAX_SEPARATORS_IN_NAME + 1)
        for end in range(last_end, start, -2):
            # The space prevents the list "1,0" from being read as a number with a decimal comma.
            matches = self.find_class("".join(tokens[start:end]).replace(",", ", "))
            if matches:
                return end, matches
        return start + 1, []
