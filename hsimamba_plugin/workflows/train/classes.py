"""Resolution of a model's classes from its labels, a library, a legend and a base model."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import attribute_errors
from ...core.feedback import SILENT, Message
from ...geo.labels.pixels import LabelledPixels
from ...geo.labels.recoding import (
    apply_legend,
    concatenate_labels,
    find_shared_classes,
    merge_known_classes,
)
from ...geo.library.reading import LIBRARY_IMAGE_INDEX
from ...modelcard import ClassInfo, OtherClass
from ...protocol import LibrarySpectra
from ..assess.class_matching import match_reference_classes
from .inputs import BaseModel, TrainingInputs


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedClasses:
    """The training data, recoded to the model's final classes.

    Attributes:
        labels: The labelled image pixels. Their `classes` are the model's.
        library: The library's spectra, if there is one.
        sample_counts: Number of pixels and library spectra of each class.
        base_class_indices: Each class's index in the base model, or -1. Empty without a base.
        other_class: The open-set class, if the model has one.
        messages: What was skipped, recoded or inherited.
    """

    labels: LabelledPixels
    library: LibrarySpectra | None
    sample_counts: np.ndarray
    base_class_indices: list[int]
    other_class: OtherClass | None
    messages: list[Message]


def resolve_classes(inputs: TrainingInputs, has_data: np.ndarray) -> ResolvedClasses:
    """Determine the model's classes.

    This must follow reading the pixels, because a class whose labels all lie on nodata is dropped.

    Args:
        inputs: The inputs of training.
        has_data: For each pixel of `inputs.labels`, whether it is valid and not masked.

    Raises:
        UserError: If too few classes remain, or the legend or the validation labels match none.
    """
    reason = "on nodata or outside the mask" if inputs.scenes[0].mask else "on nodata"
    user_labels = inputs.labels.drop_pixels(~has_data, reason)
    if inputs.library:
        user_labels = concatenate_labels([user_labels, inputs.library.labels])
    if inputs.legend:
        with attribute_errors("legend", inputs.options.legend):
            user_labels = apply_legend(inputs.legend, user_labels)

    labels = user_labels
    base_class_indices: list[int] = []
    messages = []
    if inputs.base:
        labels, base_class_indices = _merge_base_classes(inputs.base, user_labels)
        messages.append(_describe_base_classes(inputs.base, user_labels))
    labels.check_remaining_classes()
    if inputs.validation_labels:
        # Reject validation labels that match no class now, rather than after training.
        match_reference_classes(labels, labels.source_name, inputs.validation_labels, SILENT)
    messages += user_labels.messages
    if not inputs.library:
        messages += _warn_of_single_pixel_classes(user_labels)

    is_library_spectrum = labels.image_indices == LIBRARY_IMAGE_INDEX
    library = None
    if inputs.library:
        library = LibrarySpectra(inputs.library.spectra, labels.class_indices[is_library_spectrum])
    return ResolvedClasses(
        labels=labels.select_pixels(~is_library_spectrum),
        library=library,
        sample_counts=np.bincount(labels.class_indices, minlength=len(labels.classes)),
        base_class_indices=base_class_indices,
        other_class=_select_other_class(inputs, labels.classes),
        messages=messages,
    )


def check_classes(inputs: TrainingInputs) -> None:
    """Check the classes of `inputs` before the engine starts, assuming that all labels have data.

    Raises:
        UserError: As `resolve_classes` does.
    """
    resolve_classes(inputs, np.ones(len(inputs.labels), bool))


def _merge_base_classes(
    base: BaseModel, labels: LabelledPixels
) -> tuple[LabelledPixels, list[int]]:
    """Return `labels` with the classes that the base keeps, and each class's index in the base."""
    base_classes = base.card.classes
    if not base.keep_classes:
        return labels, find_shared_classes(base_classes, labels)
    labels = merge_known_classes(base_classes, labels)
    base_index_by_code = {class_info.code: index for index, class_info in enumerate(base_classes)}
    new_code_to_label = {
        code: label
        for code, label in labels.code_to_label.items()
        if code not in base_index_by_code
    }
    labels = replace(labels, code_to_label=new_code_to_label | base.card.code_to_label)
    return labels, [base_index_by_code.get(class_info.code, -1) for class_info in labels.classes]


def _describe_base_classes(base: BaseModel, labels: LabelledPixels) -> Message:
    base_indices = find_shared_classes(base.card.classes, labels)
    shared_count = sum(index >= 0 for index in base_indices)
    text = f"The base model has {shared_count} of the {len(base_indices)} labelled classes."
    unlabelled_names = [
        class_info.name
        for index, class_info in enumerate(base.card.classes)
        if index not in base_indices
    ]
    if not base.keep_classes:
        text += " Its classes are dropped; to keep them, label at least one of them."
    elif unlabelled_names:
        text += f" It keeps its other classes: {', '.join(unlabelled_names)}."
    return Message.info(text)


def _warn_of_single_pixel_classes(labels: LabelledPixels) -> list[Message]:
    pixel_counts = np.bincount(labels.class_indices)
    return [
        Message.warning(f"The class {class_info.name} has only one training pixel. Label more.")
        for class_info, pixel_count in zip(labels.classes, pixel_counts, strict=True)
        if pixel_count == 1
    ]


def _select_other_class(inputs: TrainingInputs, classes: list[ClassInfo]) -> OtherClass | None:
    """Return "Other" if the options or the base model have it, or if there is only one class."""
    options = inputs.options
    base = inputs.base
    if options.other_threshold is not None:
        return OtherClass.from_classes(classes, options.other_threshold)
    if base and base.keep_classes and base.card.other:
        return OtherClass.from_classes(classes, base.card.other.threshold)
    if options.other_class or len(classes) == 1:
        return OtherClass.from_classes(classes)
    return None
