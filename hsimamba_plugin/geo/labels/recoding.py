"""Recoding labelled pixels to a legend, to a base model's classes, or to other images' labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.feedback import Message
from ...legend.classes import Legend
from ...legend.merging import Recoding, find_class_indices, merge_classes, recode_to_legend
from ...modelcard import ClassInfo
from .pixels import PIXEL_ATTRIBUTES, LabelledPixels


def find_shared_classes(base_classes: Sequence[ClassInfo], labels: LabelledPixels) -> list[int]:
    """Return the index in `base_classes` of each class of `labels`, or -1 for a new class."""
    return find_class_indices(base_classes, labels)


def merge_known_classes(
    base_classes: Sequence[ClassInfo], labels: LabelledPixels
) -> LabelledPixels:
    """Return `labels` with the union of their classes and `base_classes`.

    The base classes keep their codes and colours.
    """
    return _apply_recoding(labels, merge_classes(base_classes, labels, labels.source_name))


def apply_legend(legend: Legend, labels: LabelledPixels) -> LabelledPixels:
    """Return `labels` with the codes, names and colours of `legend`.

    Raises:
        UserError: If `legend` is not inherited and matches no class.
    """
    recoding = recode_to_legend(legend, labels, labels.source_name)
    return labels if recoding is None else _apply_recoding(labels, recoding)


def concatenate_labels(label_sets: Sequence[LabelledPixels]) -> LabelledPixels:
    """Concatenate `label_sets`, given in the order of their images, and merge their classes."""
    merged, *remaining_sets = label_sets
    for labels in remaining_sets:
        merged = _append_labels(merged, labels)
    return merged


def _append_labels(first: LabelledPixels, second: LabelledPixels) -> LabelledPixels:
    """Concatenate two sets of labels. The classes of `first` keep their codes and colours."""
    footprints = first.footprints + second.footprints
    if not len(first):
        return replace(second, footprints=footprints)

    second = replace(second, region_ids=second.region_ids + first.region_ids.max() + 1)
    second = merge_known_classes(first.classes, second)
    first_codes = [info.code for info in first.classes]
    new_indices = np.searchsorted([info.code for info in second.classes], first_codes)
    first = replace(first, class_indices=new_indices[first.class_indices])

    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)])
        for name in PIXEL_ATTRIBUTES
    }
    second_messages = [
        Message(f"{second.source_name}: {message.text}", message.level)
        for message in second.messages
    ]
    new_labels = {
        code: label for code, label in second.code_to_label.items() if code not in first_codes
    }
    return LabelledPixels(
        classes=second.classes,
        **arrays,
        messages=first.messages + second_messages,
        source_name=f"{first.source_name}, {second.source_name}",
        code_to_label=new_labels | first.code_to_label,
        lost_classes=first.lost_classes + second.lost_classes,
        footprints=footprints,
    )


def _apply_recoding(labels: LabelledPixels, recoding: Recoding) -> LabelledPixels:
    """Return `labels` with the classes of `recoding`, sorted by code."""
    order = np.argsort([info.code for info in recoding.classes])
    sorted_indices = np.argsort(order)[recoding.new_indices]
    return replace(
        labels,
        classes=[recoding.classes[index] for index in order],
        class_indices=sorted_indices[labels.class_indices],
        code_to_label=recoding.code_to_label,
        messages=labels.messages + recoding.messages,
    )
