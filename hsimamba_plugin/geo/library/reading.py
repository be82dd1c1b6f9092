"""Reading a spectral library in any supported format, and assigning classes to its spectra."""

import os
import re
from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...core.limits import MAX_LIBRARY_BYTES, MAX_LIBRARY_SPECTRA
from ...core.redaction import redact_path, unescape_csv_formula
from ...core.sources import Feature, LibraryFile, VectorLabels
from ...legend.classes import derive_label_classes, normalize_text
from ..io.open import resolve_data_path
from ..io.tables import is_table
from ..labels.pixels import LabelledPixels
from ..labels.readers.vector import find_field_index
from ..maps.qml import read_categories
from .enmapbox import is_enmapbox_library, read_enmapbox_library
from .envi import is_envi_library, read_envi_library
from .profiles import SpectralLibrary, SpectralProfile
from .table import read_table_library

LIBRARY_IMAGE_INDEX = -1  # the image index of a label that refers to a library's spectrum
_DEFAULT_CLASS_FIELD = "class"
_DEFAULT_TARGET_NAME = "Target"
_FRACTIONAL_NUMBER_PATTERN = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
# The number in names such as "Grass 2", or "Grass.1" as pandas writes duplicate columns.
_REPLICATE_SUFFIX_PATTERN = re.compile(r"(?<=\D)[ _.#-]+\d+$")


@dataclass(frozen=True, eq=False)
class LabelledSpectra:
    """The spectra of a library, with their classes.

    Attributes:
        profiles: All spectra of the library.
        labels: One entry for each spectrum that has a class. `labels.rows` indexes `profiles`.
        files: Paths of the library's files.
        class_field: The field that gave the classes. It is empty for a single target spectrum.
    """

    profiles: list[SpectralProfile]
    labels: LabelledPixels
    files: list[str]
    class_field: str


def is_library(path: str) -> bool:
    """Return whether the file at `path` is a spectral library."""
    if not os.path.isfile(path):
        return False
    if is_table(path):
        return read_table_library(path) is not None
    return is_envi_library(resolve_data_path(path)) or is_enmapbox_library(path)


def read_library(source: str) -> SpectralLibrary:
    """Read a table, an ENVI library or an EnMAP-Box library.

    Args:
        source: Path of any of the library's files, optionally followed by `|layername=NAME`.

    Raises:
        UserError: The file is missing, too large, or not a library.
    """
    path = source.partition("|")[0]
    filename = redact_path(path)
    if not os.path.isfile(path):
        raise UserError(f"The library {path} is missing. Check the path.")
    if os.path.getsize(path) > MAX_LIBRARY_BYTES:
        raise UserError(
            f"{filename} is larger than {MAX_LIBRARY_BYTES // 2**20} MB. Export a subset of its "
            "spectra."
        )
    if is_table(path) and (library := read_table_library(path)):
        return library

    data_paths = [path]
    if path.lower().endswith((".hdr", ".csv")):  # It may be a sidecar of an ENVI library.
        stem = os.path.splitext(path)[0]
        data_paths = [f"{stem}.sli", stem]
    for data_path in data_paths:
        if os.path.isfile(data_path) and is_envi_library(data_path):
            return read_envi_library(data_path)

    if is_table(path):
        raise UserError(
            f"{filename} has no wavelengths. Put them in the header row, with one row per "
            "spectrum, or in the first column, with one named column per spectrum."
        )
    return read_enmapbox_library(source)


def read_labelled_spectra(library_file: LibraryFile) -> LabelledSpectra:
    """Read a library, and derive the classes of its spectra.

    Args:
        library_file: The library's path, and the field that contains the classes, if known.

    Raises:
        UserError: The library is unreadable, has too few or too many spectra, or has no classes.
    """
    library = read_library(library_file.path)
    filename = redact_path(library_file.path)
    if not 0 < len(library.profiles) <= MAX_LIBRARY_SPECTRA:
        raise UserError(
            f"{filename} has {len(library.profiles):,} spectra. Select a library with 1 to "
            f"{MAX_LIBRARY_SPECTRA:,}."
        )
    class_field, class_values = _select_class_values(library, library_file, filename)

    # As features without geometry, spectra get their codes and colours as vector labels do.
    features = [
        Feature(index, b"", unescape_csv_formula(value) if isinstance(value, str) else value)
        for index, value in enumerate(class_values)
    ]
    categories = read_categories(library.files[0], class_field)
    classes, class_indices, code_to_label, messages = derive_label_classes(
        VectorLabels(features, "", filename, class_field, categories)
    )
    if not classes:
        raise UserError(f"The field '{class_field}' of {filename} is empty. Enter the classes.")
    profile_indices = np.flatnonzero(np.array(class_indices) >= 0)
    labelled_count = len(profile_indices)
    if skipped_count := len(class_indices) - labelled_count:
        text = f"Skipped {skipped_count} of the spectra in {filename}, which have no class."
        messages.append(Message.warning(text))

    labels = LabelledPixels(
        classes=classes,
        image_indices=np.full(labelled_count, LIBRARY_IMAGE_INDEX),
        rows=profile_indices,
        cols=np.zeros_like(profile_indices),
        class_indices=np.array(class_indices)[profile_indices],
        region_ids=profile_indices,
        feature_ids=np.full(labelled_count, -1),
        weights=np.ones(labelled_count),
        messages=messages,
        source_name=filename,
        code_to_label=code_to_label,
    )
    return LabelledSpectra(library.profiles, labels, library.files, class_field)


def _select_class_values(
    library: SpectralLibrary, library_file: LibraryFile, filename: str
) -> tuple[str, list]:
    """Return the name and the values of the requested class field, or of the only candidate."""
    field_names = list(library.fields)
    columns = list(library.fields.values())
    if requested_field := library_file.field or _find_default_field(field_names, library_file):
        field_index = find_field_index(field_names, requested_field, filename)
        return field_names[field_index], columns[field_index]
    if len(library.profiles) == 1 and len(columns) != 2:
        spectrum_name = columns[0][0] if columns else None
        return "", [spectrum_name or _DEFAULT_TARGET_NAME]
    # A column of fractional numbers is a band with a damaged header, not a class field.
    if len(columns) == 2 and not _FRACTIONAL_NUMBER_PATTERN.fullmatch(str(columns[1][0])):
        return field_names[1], columns[1]
    if len(columns) == 1:
        names = map(normalize_text, columns[0])
        return field_names[0], [_REPLICATE_SUFFIX_PATTERN.sub("", name) for name in names]
    raise UserError(
        f"Specify which field of the library {filename} contains the classes. Its fields are: "
        f"{', '.join(field_names) or 'none'}.",
        options={"library_field": None},
    )


def _find_default_field(field_names: list[str], library_file: LibraryFile) -> str:
    lower_case_names = {name.lower() for name in field_names}
    candidates = (library_file.fallback_field.lower(), _DEFAULT_CLASS_FIELD)
    return next((name for name in candidates if name in lower_case_names), "")
