"""Reading delimited text files and spreadsheets as rows of strings."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from osgeo import gdal

from ...core.errors import UserError
from ...core.redaction import redact_path
from .gdal_context import list_vector_layers, override_gdal_options, translate_gdal_errors

TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".ods")

TableRows = list[list[str]]

_DELIMITERS = ",;\t| "
_SINGLE_COLUMN_DELIMITER = "\x1f"  # a control character that does not occur in text


def is_table(path: str) -> bool:
    """Return whether `path` has the suffix of a delimited text file or a workbook."""
    return redact_path(path).lower().endswith(TEXT_TABLE_SUFFIXES + WORKBOOK_SUFFIXES)


def iterate_table_candidates(path: str) -> Iterator[tuple[str, TableRows]]:
    """Yield each way to parse the file at `path` as a table, for the caller to choose from.

    Yields:
        A title and its rows: for each sheet of a workbook, or for each delimiter that occurs in a
        text file. A text file with line breaks is finally parsed as a single column.

    Raises:
        UserError: If the file is missing, empty or binary.
    """
    name = redact_path(path)
    if name.lower().endswith(WORKBOOK_SUFFIXES):
        yield from _read_sheets(path)
        return
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path} is missing or empty. Check the path.")
    if "\0" in text:
        raise UserError(f"{name} is not plain text. Save it as CSV UTF-8.")
    # The WKT of a polygon can exceed the default limit on a cell's length.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in text]
    if "\n" in text:
        delimiters.append(_SINGLE_COLUMN_DELIMITER)
    for delimiter in delimiters:
        lines = io.StringIO(text, newline=None)
        yield Path(name).stem, list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _read_sheets(path: str) -> list[tuple[str, TableRows]]:
    raw_cell_options = override_gdal_options(
        OGR_XLSX_HEADERS="DISABLE",
        OGR_ODS_HEADERS="DISABLE",
        OGR_XLSX_FIELD_TYPES="STRING",
        OGR_ODS_FIELD_TYPES="STRING",
    )
    sheets = []
    with translate_gdal_errors(f"Cannot read {path}"), raw_cell_options:
        dataset = gdal.OpenEx(path, gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR)
        for layer in list_vector_layers(dataset):
            rows = [
                [feature.GetFieldAsString(index) for index in range(feature.GetFieldCount())]
                for feature in layer
            ]
            sheets.append((layer.GetName(), rows))
    return sheets


def read_text(path: str) -> str:
    """Return the text of the file at a local or /vsi `path`; empty if it cannot be opened."""
    stat = gdal.VSIStatL(path)
    file = gdal.VSIFOpenL(path, "rb") if stat else None
    if not file:
        return ""
    data = bytes(gdal.VSIFReadL(1, stat.size, file) or b"")
    gdal.VSIFCloseL(file)
    return str(decode_legacy_text(data.decode(json.detect_encoding(data), "surrogateescape")))


def decode_legacy_text(value: object) -> object:
    """Decode `value` as Windows-1252 if it is text that is not UTF-8, or else return it unchanged.

    Such text, as bytes or with surrogate escapes, usually comes from a spreadsheet on Windows.
    """
    if isinstance(value, str) and re.search("[\udc80-\udcff]", value):
        value = value.encode("utf-8", "surrogateescape")
    return value.decode("cp1252", "replace") if isinstance(value, bytes) else value
