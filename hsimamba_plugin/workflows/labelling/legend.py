"""The editable legend of a layer that is being labelled, including classes without features."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.errors import UserError
from ...core.limits import MAX_CLASSES
from ...core.sources import Feature, VectorLabels
from ...legend.classes import (
    ClassKey,
    derive_label_classes,
    normalize_class_name,
    normalize_text,
    to_class_key,
)
from ...legend.colors import choose_class_color
from ...modelcard import ClassInfo


@dataclass(frozen=True)
class LegendEntry:
    """One class in the dock's class table.

    Attributes:
        key: The normalised field value, which identifies the class.
        field_value: The value to write to the class field of a new feature.
        name: The display name.
        color: The colour, as "#rrggbb".
        feature_ids: The features that belong to the class.
    """

    key: ClassKey
    field_value: object
    name: str
    color: str
    feature_ids: tuple[int, ...] = ()


def build_legend(labels: VectorLabels) -> list[LegendEntry]:
    """Return the classes of `labels`, with the names and colours that training would assign.

    The classes of the layer's style come first, in the style's order.
    """
    # One placeholder feature for each category keeps the classes that have no features yet.
    placeholders = [Feature(0, b"", category.value) for category in labels.categories]
    classes, class_indices, code_to_label, _ = derive_label_classes(
        replace(labels, features=[*placeholders, *labels.features])
    )
    category_indices = class_indices[: len(placeholders)]
    feature_indices = class_indices[len(placeholders) :]

    feature_ids: dict[int, list[int]] = {index: [] for index in class_indices if index >= 0}
    for feature, class_index in zip(labels.features, feature_indices, strict=True):
        if class_index >= 0:
            feature_ids[class_index].append(feature.id)

    entries = []
    for class_index in dict.fromkeys([*category_indices, *sorted(feature_ids)]):
        if class_index < 0:
            continue
        info = classes[class_index]
        value = code_to_label.get(info.code, info.code)
        ids = tuple(feature_ids[class_index])
        entries.append(LegendEntry(_to_key(value), value, info.name, info.color, ids))
    return entries


def create_entry(entries: Sequence[LegendEntry], is_text_field: bool) -> LegendEntry:
    """Return a new class with an unused code, name and colour.

    Args:
        entries: The existing classes.
        is_text_field: Whether the layer's class field holds text.

    Raises:
        UserError: If the legend already has the maximum number of classes.
    """
    if len(entries) >= MAX_CLASSES:
        raise UserError(f"The limit is {MAX_CLASSES} classes. Merge or delete some first.")
    used_keys = {entry.key for entry in entries} | {_to_key(entry.name) for entry in entries}
    used_codes = [entry.key for entry in entries if isinstance(entry.key, int)]
    candidate_codes = itertools.count(max([len(entries), *used_codes]) + 1)
    code = next(code for code in candidate_codes if _to_key(f"Class {code}") not in used_keys)
    name = f"Class {code}"
    color = choose_class_color(name, {entry.color for entry in entries})
    value = name if _is_name_field(entries, is_text_field) else code
    return LegendEntry(_to_key(value), value, name, color)


def match_or_create_entry(
    entries: Sequence[LegendEntry], info: ClassInfo, is_text_field: bool
) -> LegendEntry:
    """Return the entry for a class of a legend file or of a class map.

    Args:
        entries: The existing classes.
        info: The class to look up. It matches an entry by name, or an unnamed entry by code.
        is_text_field: Whether the layer's class field holds text.

    Returns:
        The matching entry with the name and colour of `info`, or else a new entry. A new entry
        has the code of `info` unless that code is in use.
    """
    name = normalize_class_name(info.name)
    matches = [entry for entry in entries if normalize_class_name(entry.name) == name]
    matches += [
        entry for entry in entries if (entry.key, entry.name) == (info.code, str(info.code))
    ]
    if matches:
        return replace(matches[0], name=info.name, color=info.color or matches[0].color)

    value = create_entry(entries, is_text_field).field_value
    if _is_name_field(entries, is_text_field):
        value = info.name
    elif all(entry.key != info.code for entry in entries):
        value = info.code
    color = info.color or choose_class_color(info.name, {entry.color for entry in entries})
    return LegendEntry(_to_key(value), value, info.name, color)


def rename_entry(
    entries: Sequence[LegendEntry], entry: LegendEntry, name: str, is_text_field: bool
) -> LegendEntry:
    """Return a class under a new name.

    If the class field holds class names, the field value and the key change too. A default colour
    follows the name, and a colour that the user chose is kept.

    Args:
        entries: All classes, including `entry`.
        entry: The class to rename.
        name: The new name.
        is_text_field: Whether the layer's class field holds text.

    Raises:
        UserError: If `name` is empty or belongs to another class.
    """
    name = normalize_text(name)
    if not name:
        raise UserError("A class needs a name. Type one.")
    new_key = _to_key(name)
    is_keyed_by_name = _is_name_field(entries, is_text_field) and _to_key(entry.name) == entry.key
    other_entries = [other for other in entries if other.key != entry.key]
    for other in other_entries:
        if new_key == _to_key(other.name) or (is_keyed_by_name and new_key == other.key):
            raise UserError(f'The class "{other.name}" already exists. Merge the two instead.')

    other_colors = {other.color for other in other_entries}
    color = entry.color
    if color == choose_class_color(entry.name, other_colors):
        color = choose_class_color(name, other_colors)
    if is_keyed_by_name:
        return replace(entry, key=new_key, field_value=name, name=name, color=color)
    return replace(entry, name=name, color=color)


def _is_name_field(entries: Sequence[LegendEntry], is_text_field: bool) -> bool:
    """Return whether new field values should be names instead of codes.

    A text field that holds only codes must stay so: a single name would renumber every class.
    """
    has_only_codes = bool(entries) and all(isinstance(entry.key, int) for entry in entries)
    return is_text_field and not has_only_codes


def _to_key(value: object) -> ClassKey:
    key = to_class_key(value)
    return "" if key is None else key
