"""Recoding a set of classes so that it agrees with another legend."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..core.errors import UserError
from ..core.feedback import Message
from ..modelcard import ClassInfo
from .classes import Legend, check_class_count, has_class_names
from .colors import choose_class_color
from .matching import HasClasses, pair_classes


@dataclass(frozen=True)
class Recoding:
    """A new set of classes, and the mapping from the original classes to it.

    Attributes:
        classes: The new classes, in any order.
        new_indices: For each original class, its index in `classes`.
        code_to_label: The original text value of each new class whose code was auto-assigned.
        messages: Log messages about the changes.
    """

    classes: list[ClassInfo]
    new_indices: list[int]
    code_to_label: dict[int, str]
    messages: list[Message] = field(default_factory=list)


def find_class_indices(classes: Sequence[ClassInfo], query: HasClasses) -> list[int]:
    """Return the index in `classes` of each class of `query`, or -1 if it has no match."""
    return pair_classes(Legend("", list(classes)), query).indices


def merge_classes(
    base_classes: Sequence[ClassInfo], source: HasClasses, source_name: str
) -> Recoding:
    """Return the union of two sets of classes.

    Args:
        base_classes: Classes that keep their codes and colours. One without a name takes the name
            of its match.
        source: The classes to recode. Those without a match are appended.
        source_name: The name of `source`, for error messages.

    Raises:
        UserError: If the union has too many classes.
    """
    classes = list(base_classes)
    new_indices = []
    code_to_label = {}
    for info, index in zip(source.classes, find_class_indices(base_classes, source), strict=True):
        is_auto_assigned = info.code in source.code_to_label
        if index < 0:
            index = len(classes)
            classes.append(_allocate_class(info, classes, is_auto_assigned))
        elif not has_class_names([base_classes[index]]):
            classes[index] = replace(base_classes[index], name=info.name)
        new_indices.append(index)
        if is_auto_assigned:
            code_to_label[classes[index].code] = source.code_to_label[info.code]
    check_class_count(len(classes), f"Together with the existing classes, {source_name}")
    return Recoding(classes, new_indices, code_to_label)


def recode_to_legend(legend: Legend, source: HasClasses, source_name: str) -> Recoding | None:
    """Assign the codes, names and colours of a legend to a set of classes.

    Args:
        legend: The legend to follow. Its unmatched classes are not added, but their codes are
            reserved.
        source: The classes to recode. Those that `legend` lacks get unused codes.
        source_name: The name of `source`, for error messages.

    Returns:
        The recoding, or None if `legend` is inherited and changes nothing.

    Raises:
        UserError: If `legend` is not inherited and matches no class.
    """
    legend_indices = pair_classes(legend, source).indices
    if legend.is_inherited:
        # An inherited legend must not override codes that the user chose.
        legend_indices = [
            index if info.code in source.code_to_label else -1
            for info, index in zip(source.classes, legend_indices, strict=True)
        ]
        if max(legend_indices) < 0 or len(source.code_to_label) < len(source.classes):
            return None
    elif max(legend_indices) < 0:
        raise UserError(
            f"The legend {legend.file_name} has none of the classes of {source_name}, such as "
            f"{source.classes[0].name}. Add their names to it, or their codes if they are unnamed."
        )

    classes: list[ClassInfo] = []
    code_to_label = {}
    messages = []
    for index, (info, legend_index) in enumerate(zip(source.classes, legend_indices, strict=True)):
        is_auto_assigned = info.code in source.code_to_label
        if legend_index < 0 or legend_index in legend_indices[:index]:
            new_info = _allocate_class(info, [*legend.classes, *classes], is_auto_assigned)
            text = f"{info.name} is not in {legend.file_name}, and has the code {new_info.code}."
            messages.append(Message.warning(text))
        else:
            new_info = _apply_legend_entry(info, legend.classes[legend_index])
        if legend.is_inherited:
            new_info = replace(info, code=new_info.code)
        classes.append(new_info)

        label = source.code_to_label.get(info.code, info.name if new_info.code != info.code else "")
        # If the user's own table assigns a code to a text value, that code is not auto-assigned.
        is_user_assigned = (
            is_auto_assigned
            and legend_index >= 0
            and not legend.code_to_label
            and label == info.name
        )
        if label and not is_user_assigned:
            code_to_label[new_info.code] = label

    if legend.is_inherited:
        if classes == list(source.classes):
            return None
        text = f"The classes keep the codes that they have in {legend.file_name}."
        messages = [Message.info(text)]
    return Recoding(classes, list(range(len(classes))), code_to_label, messages)


def _apply_legend_entry(info: ClassInfo, entry: ClassInfo) -> ClassInfo:
    """Return `entry`, with its missing name or colour filled in from `info`."""
    name = entry.name if has_class_names([entry]) else info.name
    color = entry.color or (info.color if name == info.name else choose_class_color(name, ()))
    return ClassInfo(entry.code, name, color)


def _allocate_class(
    info: ClassInfo, existing_classes: Sequence[ClassInfo], is_auto_assigned: bool
) -> ClassInfo:
    """Return `info` with a code and a colour that none of `existing_classes` has."""
    used_codes = {existing.code for existing in existing_classes}
    used_colors = {existing.color for existing in existing_classes}
    code = max(used_codes) + 1 if is_auto_assigned or info.code in used_codes else info.code
    color = choose_class_color(info.name, used_colors) if info.color in used_colors else info.color
    return ClassInfo(code, info.name, color)
