"""Libraries as tables, with the wavelengths in the header row or in the first column."""

import csv
import math
import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ...core.errors import UserError
from ...core.redaction import escape_csv_formula, redact_path
from ..io.tables import TableRows, iterate_table_candidates
from .profiles import SpectralLibrary, SpectralProfile, to_nanometres

_MAX_HEADER_SEARCH_ROWS = 50
_MIN_BAND_COUNT = 3
_NAME_FIELD = "name"
# These patterns match lower-case text.
_NUMBER_PATTERN = r"[-+]?\d*[.,]?\d+(?:e[-+]?\d+)?"
# The prefix x is what R adds to a numeric column name.
_WAVELENGTH_PATTERN = (
    rf"(?:x|wl|r|nm|wavelength)?[ _]?({_NUMBER_PATTERN})\s*[(\[]?(?:nm|[uµμ]m)?[)\]]?"
)
_MISSING_VALUE_PATTERN = r"|na|n/a|#n/a|nan|null|none|-|#.*[!?]"
_TOTAL_ROW_PATTERN = r"(grand )?total:?|sum:?"


class _TableLayout(NamedTuple):
    """One interpretation of a table."""

    wavelengths: np.ndarray  # in the table's unit
    spectrum_cells: TableRows  # the text of each value, by spectrum and band
    fields: dict[str, list]


def read_table_library(path: str) -> SpectralLibrary | None:
    """Read a library from a delimited text file or a workbook.

    Each delimiter or sheet is tried in both orientations, and the interpretation with the most
    numeric cells is used.

    Args:
        path: The table's file.

    Returns:
        The library, or None if the table has no wavelengths.

    Raises:
        UserError: A value of a spectrum is neither a number nor marked as missing.
    """
    layouts: list[_TableLayout] = []
    for _, raw_rows in iterate_table_candidates(path):
        rows = [[cell.replace("\xa0", " ").strip() for cell in row] for row in raw_rows]
        rows = [row for row in rows if any(row)]
        layouts += filter(None, [_parse_spectra_in_columns(rows), _parse_spectra_in_rows(rows)])
    if not layouts:
        return None
    layout = max(layouts, key=_estimate_numeric_cell_count)
    spectra = np.array(
        [[_parse_value(cell, path) for cell in row] for row in layout.spectrum_cells]
    )
    wavelengths = to_nanometres(layout.wavelengths)
    profiles = [SpectralProfile(spectrum, wavelengths) for spectrum in spectra]
    return SpectralLibrary(profiles, layout.fields, [path])


def _estimate_numeric_cell_count(layout: _TableLayout) -> int:
    first_spectrum = layout.spectrum_cells[0]
    return sum(map(_is_number, first_spectrum)) * len(layout.spectrum_cells)


def _parse_spectra_in_rows(rows: TableRows) -> _TableLayout | None:
    """Parse a table whose header row, possibly below a title, has the wavelengths."""
    for header_index, header in enumerate(rows[:_MAX_HEADER_SEARCH_ROWS]):
        header_values = np.array([_parse_wavelength(cell) for cell in header])
        band_columns = np.flatnonzero(np.isfinite(header_values))
        wavelengths = header_values[band_columns]
        if not _is_wavelength_axis(wavelengths) or len(band_columns) == len(header):
            continue

        padded_rows = [row + [""] * (len(header) - len(row)) for row in rows[header_index + 1 :]]
        data_rows = [
            row
            for row in padded_rows
            if row != header
            and any(_is_number(row[column]) for column in band_columns)
            and not re.fullmatch(_TOTAL_ROW_PATTERN, row[0].lower())
        ]
        has_cells_beyond_header = any(any(row[len(header) :]) for row in data_rows)
        if not data_rows or has_cells_beyond_header:
            continue

        fields = {}
        for column in np.flatnonzero(~np.isfinite(header_values)):
            cells = [row[column] for row in data_rows]
            if header[column] or any(cells):
                fields[header[column] or _NAME_FIELD] = cells
        spectrum_cells = [[row[column] for column in band_columns] for row in data_rows]
        return _TableLayout(wavelengths, spectrum_cells, fields)
    return None


def _parse_spectra_in_columns(rows: TableRows) -> _TableLayout | None:
    """Parse a table whose first column has the wavelengths. The rows above them are the fields."""
    band_row_indices = [
        index
        for index, row in enumerate(rows)
        if len(row) > 1 and math.isfinite(_parse_wavelength(row[0]))
    ]
    band_rows = [rows[index] for index in band_row_indices]
    wavelengths = np.array([_parse_wavelength(row[0]) for row in band_rows])
    if not _is_wavelength_axis(wavelengths):
        return None
    columns = list(zip_longest(*band_rows, fillvalue=""))
    spectrum_columns = [
        index for index in range(1, len(columns)) if any(map(_is_number, columns[index]))
    ]
    if not spectrum_columns:
        return None

    header_rows = rows[: band_row_indices[0]]
    if column_names := _parse_envi_column_names(header_rows):
        header_rows = [column_names]
    fields: dict[str, list] = {}
    for row in header_rows:
        if len(row) > spectrum_columns[-1] and all(row[index] for index in spectrum_columns):
            field_name = row[0] if fields else _NAME_FIELD
            fields[field_name] = [row[index] for index in spectrum_columns]
    if not fields:
        return None
    return _TableLayout(wavelengths, [list(columns[index]) for index in spectrum_columns], fields)


def _parse_envi_column_names(header_rows: TableRows) -> list[str]:
    """Return the names in an ENVI ASCII plot file, which has lines like `Column 2: Grass~~1`."""
    matches = (re.match(r"Column \d+: (.*?)(~~.*)?$", " ".join(row)) for row in header_rows)
    return [match[1] for match in matches if match]


def _is_wavelength_axis(values: np.ndarray) -> bool:
    """Return whether numbers are optical wavelengths, and not row numbers or coordinates."""
    if len(values) < _MIN_BAND_COUNT:
        return False
    # A few steps may go backwards, where the ranges of two detectors overlap.
    is_monotonic = abs(np.sign(np.diff(values)).mean()) > 0.9
    nanometres = to_nanometres(values)
    is_optical = 190 < nanometres.min() < 9000 and nanometres.max() < 30_000
    is_row_numbering = not (values % 1).any() and values.max() < 100
    return bool(is_monotonic and is_optical and not is_row_numbering)


def _parse_wavelength(cell: str) -> float:
    match = re.fullmatch(_WAVELENGTH_PATTERN, cell.lower())
    return float(match[1].replace(",", ".")) if match else np.nan


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(_NUMBER_PATTERN, cell.lower()))


def _parse_value(cell: str, path: str) -> float:
    text = cell.lower().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(_MISSING_VALUE_PATTERN, text):
        return np.nan
    if not _is_number(text):
        raise UserError(
            f"{redact_path(path)} has '{cell[:40]}' among its spectra. Use plain decimal numbers."
        )
    return float(text.replace(",", "."))


def write_table_library(library: SpectralLibrary, path: str) -> None:
    """Write a library as CSV, with one row for each spectrum.

    Args:
        library: Spectra that all have the same wavelengths.
        path: The file to create.

    Raises:
        UserError: The spectra have no wavelengths.
    """
    wavelengths = library.profiles[0].wavelengths
    if wavelengths is None:
        raise UserError(
            "The image has no wavelengths for the table's header row. Write a .sli or .gpkg file."
        )
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*library.fields, *(f"{wavelength:g}" for wavelength in wavelengths)])
        for profile, *attributes in zip(library.profiles, *library.fields.values(), strict=True):
            attribute_cells = [escape_csv_formula(str(attribute)) for attribute in attributes]
            writer.writerow(attribute_cells + [f"{value:.7g}" for value in profile.values])
