"""Deriving classes, with codes, names and colours, from the values of a class field."""

import math
import numbers
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.errors import UserError
from ..core.feedback import Message
from ..core.limits import MAX_CLASS_NAME_LENGTH, MAX_CLASSES
from ..core.sources import Category, VectorLabels
from ..modelcard import ClassInfo
from .colors import choose_class_color, get_conventional_color

# Identifies a class regardless of its spelling: an integer code, or case-folded text.
ClassKey = int | str

_MAX_CODE = 2**31 - 3  # reserves two int32 values, for "unclassified" and nodata
# Missing values as R, pandas, spreadsheets and ArcGIS write them. "None" and "Na" may be classes.
_MISSING_VALUES = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "<Null>"}


@dataclass(frozen=True)
class Legend:
    """A set of classes that was read from a file.

    Attributes:
        file_name: The name of the file, for messages.
        classes: The classes, sorted by code. A colour that the file does not specify is "".
        code_to_label: The original text value of each class whose code was auto-assigned.
        is_inherited: Whether the file is an output that is being replaced. Such a legend supplies
            only codes; the labels keep their names and colours.
    """

    file_name: str
    classes: list[ClassInfo]
    code_to_label: dict[int, str] = field(default_factory=dict)
    is_inherited: bool = False


class LabelClasses(NamedTuple):
    """The classes of a vector layer.

    Attributes:
        classes: The classes, sorted by code.
        feature_class_indices: Each feature's index in `classes`, or -1 if it has no class.
        code_to_label: The original text value of each class whose code was auto-assigned.
        messages: Log messages about values that were merged or are ambiguous.
    """

    classes: list[ClassInfo]
    feature_class_indices: list[int]
    code_to_label: dict[int, str]
    messages: list[Message]


def normalize_text(value: object) -> str:
    """Return `value` as NFC text without invisible characters or extra spaces; "" for NULL."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = unicodedata.normalize("NFC", str(value))
    text = re.sub("[\u200b\ufeff]", "", text)  # zero-width space and byte order mark
    text = re.sub("[\x00-\x1f\ud800-\udfff]", " ", text)  # control characters and surrogates
    return " ".join(text.split())


def normalize_heading(heading: str) -> str:
    """Return a column `heading` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", heading.lower())


def to_class_key(value: object) -> ClassKey | None:
    """Return the key that all spellings of the class `value` share, or None if it is empty.

    For example, 3, 3.0 and "3" give 3, and "Tree" and "TREE " give "tree".
    """
    text = unicodedata.normalize("NFKC", normalize_text(value))
    if re.fullmatch(r"[+-]?\d{1,30}([.,]0{1,2}|\.0*)?", text):
        return int(re.split("[.,]", text)[0])
    return (text.rstrip(".") or text).casefold() or None


def to_class_code(value: object) -> int | None:
    """Return the integer that `value` spells, or None if it is not one."""
    key = to_class_key(value)
    return key if isinstance(key, int) else None


def normalize_class_name(name: str) -> str:
    """Return `name` without case or separators, so that "Bare soil" equals "bare_soil"."""
    key = to_class_key(name)
    return "" if key is None else re.sub(r"[ _]|(?<=\w)-", "", str(key))


def has_class_names(classes: Iterable[ClassInfo]) -> bool:
    """Return whether any of `classes` has a name other than its code."""
    return any(info.name != str(info.code) for info in classes)


def check_class_count(class_count: int, source_description: str) -> None:
    """Check that the number of classes is within the limit.

    Args:
        class_count: The number of distinct class values.
        source_description: The subject of the error message, such as "The raster a.tif".

    Raises:
        UserError: If `class_count` exceeds `MAX_CLASSES`.
    """
    if class_count > MAX_CLASSES:
        raise UserError(
            f"{source_description} has more than {MAX_CLASSES} distinct values, which is the "
            "limit for classes. Choose one that contains classes, not identifiers or measurements."
        )


def build_class_list(
    codes: Mapping[ClassKey, int], names: Mapping[ClassKey, str], categories: Iterable[Category]
) -> list[ClassInfo]:
    """Assign a name and a colour to each class, and return the classes sorted by code.

    Args:
        codes: The code of each class.
        names: Class names, which take precedence over the labels of `categories`. A class with
            neither is named after its code.
        categories: Style entries with labels and colours. Earlier entries take precedence.

    Raises:
        UserError: If a name is longer than `MAX_CLASS_NAME_LENGTH`.
    """
    style_labels: dict[ClassKey | None, str] = {}
    colors: dict[ClassKey | None, str] = {}
    for category in categories:
        key = to_class_key(category.value)
        if _has_custom_label(category):
            style_labels.setdefault(key, normalize_text(category.label))
        if category.color:
            colors.setdefault(key, category.color.lower())

    keys = sorted(codes, key=codes.__getitem__)
    class_names = {key: names.get(key) or style_labels.get(key, str(codes[key])) for key in keys}
    for name in class_names.values():
        _check_name_length(name)

    used_colors = {colors[key] for key in keys if key in colors}
    for key in sorted(keys, key=lambda key: _get_color_priority(class_names[key])):
        if key not in colors:
            colors[key] = choose_class_color(class_names[key], used_colors)
            used_colors.add(colors[key])
    return [ClassInfo(codes[key], class_names[key], colors[key]) for key in keys]


def derive_label_classes(labels: VectorLabels) -> LabelClasses:
    """Derive the classes of a vector layer from its class field.

    Integer values are the class codes. Text values are sorted, and numbered from the highest
    integer value plus one. Values with the same `to_class_key` are one class.

    Args:
        labels: The features, with their class values, their names and the layer's style.

    Raises:
        UserError: If a value is fractional or too large, or if there are too many classes.
    """
    field_description = f"The field '{labels.field}' of {labels.file}"
    feature_keys: list[ClassKey | None] = []
    value_counts: dict[ClassKey, Counter[str]] = defaultdict(Counter)
    name_counts: dict[ClassKey, Counter[str]] = defaultdict(Counter)
    for feature in labels.features:
        text = normalize_text(feature.value)
        key = None if text in _MISSING_VALUES else to_class_key(text)
        feature_keys.append(key)
        if key is None:
            continue
        if isinstance(feature.value, numbers.Real) and feature.value % 1 != 0:
            raise UserError(
                f"{field_description} contains {feature.value}, which is not an integer. Choose a "
                "field with integers or text."
            )
        value_counts[key][str(feature.value)] += 1
        if name := normalize_text(feature.name):
            name_counts[key][name] += 1
    check_class_count(len(value_counts), field_description)

    text_values: dict[ClassKey, str] = {
        key: normalize_text(_get_most_common_spelling(counts))
        for key, counts in value_counts.items()
        if isinstance(key, str)
    }
    codes = _assign_codes(value_counts, field_description)
    # The name field takes precedence, then a label in the style, then the text value.
    relabelled_keys = {
        to_class_key(category.value)
        for category in labels.categories
        if _has_custom_label(category)
    }
    names = {key: text for key, text in text_values.items() if key not in relabelled_keys}
    names |= {key: _get_most_common_spelling(counts) for key, counts in name_counts.items()}
    classes = build_class_list(codes, names, labels.categories)
    key_to_index = {key: index for index, key in enumerate(sorted(codes, key=codes.__getitem__))}

    messages = []
    for key, index in key_to_index.items():
        if len(value_counts[key]) > 1:
            spellings = ", ".join(map(repr, sorted(value_counts[key])))
            text = f"The values {spellings} were merged into one class, {classes[index].name}."
            messages.append(Message.info(text))
    for key, counts in name_counts.items():
        if len(counts) > 1:
            value = text_values.get(key, key)
            spellings = ", ".join(sorted(counts))
            text = f"Class {value} has several names ({spellings}); {names[key]} is used."
            messages.append(Message.info(text))
    if 0 < len(text_values) < len(codes):
        listing = ", ".join(f"'{value}' ({codes[key]})" for key, value in text_values.items())
        text = (
            f"The field '{labels.field}' mixes integer codes with text values, which are treated "
            f"as further classes: {listing}."
        )
        messages.append(Message.warning(text))

    return LabelClasses(
        classes=classes,
        feature_class_indices=[-1 if key is None else key_to_index[key] for key in feature_keys],
        code_to_label={codes[key]: value for key, value in text_values.items()},
        messages=messages,
    )


def _assign_codes(keys: Iterable[ClassKey], field_description: str) -> dict[ClassKey, int]:
    """Keep integer keys as codes, and number the sorted text keys after them."""
    codes: dict[ClassKey, int] = {}
    text_keys = []
    for key in keys:
        if isinstance(key, int):
            codes[key] = key
        else:
            text_keys.append(key)
    first_free_code = max([0, *codes.values()]) + 1
    codes.update((key, code) for code, key in enumerate(sorted(text_keys), first_free_code))
    if any(abs(code) > _MAX_CODE for code in codes.values()):
        raise UserError(
            f"{field_description} contains codes beyond {_MAX_CODE:,}. Use smaller codes, or text."
        )
    return codes


def _check_name_length(name: str) -> None:
    if len(name) > MAX_CLASS_NAME_LENGTH:
        raise UserError(
            f"The class name '{name[:30]}...' has {len(name):,} characters, and the limit is "
            f"{MAX_CLASS_NAME_LENGTH:,}. Choose a field with class names, not descriptions."
        )


def _get_color_priority(name: str) -> float:
    """Return a sort key that lets "Water" take blue before "Shallow water", and both before "X"."""
    return len(name) if get_conventional_color(name) else math.inf


def _has_custom_label(category: Category) -> bool:
    """Return whether a style entry's label says more than its value."""
    return to_class_key(category.label) not in (None, to_class_key(category.value))


def _get_most_common_spelling(counts: Counter[str]) -> str:
    """Return the most frequent spelling. A tie prefers "Tree" to "tree", and both to "TREE"."""
    return min(counts, key=lambda text: (-counts[text], text.isupper(), text))
