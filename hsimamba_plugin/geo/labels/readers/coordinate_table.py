"""Parsing geometries from tables with coordinate columns, as spreadsheets export them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

from osgeo import ogr

from ....core.errors import UserError
from ....legend.classes import normalize_heading
from ...io.wkb import encode_point

# A feature's id, its geometry as WKB (empty if it has none), and its value for each field.
FeatureRecord = tuple[int, bytes, list]

_MAX_ROWS_BEFORE_HEADER = 50
_LONGITUDE_LATITUDE_PATTERNS = (
    "(decimal|gps)?(lon|long|lng|longitude)(dd|deg|wgs84)?",
    "(decimal|gps)?(lat|latitude)(dd|deg|wgs84)?",
)
# In order of precedence. X comes last, because R gives that name to its column of row numbers.
_GEOMETRY_COLUMN_PATTERNS = (
    ("wkt|geometry|geom|thegeom|wktgeom",),
    _LONGITUDE_LATITUDE_PATTERNS,
    ("(utm)?(easting|east)m?|utme|utmx", "(utm)?(northing|north)m?|utmn|utmy"),
    ("x|xcoord|xcoordinate|coordx|pointx|xm", "y|ycoord|ycoordinate|coordy|pointy|ym"),
)
_MISSING_COORDINATES = {"", "na", "n/a", "#n/a", "nan", "null", "-"}


@dataclass(frozen=True)
class CoordinateTable:
    """The rows below a header that names geometry columns.

    Attributes:
        fields: The name of each column.
        geometry_columns: The index of the WKT column, or those of the x and y columns.
        is_geographic: Whether the columns are named longitude and latitude.
        rows: The cells below the header.
        first_row_number: The number of `rows[0]` in the file, counted from 1.
    """

    fields: list[str]
    geometry_columns: list[int]
    is_geographic: bool
    rows: Sequence[list[str]]
    first_row_number: int

    @classmethod
    def from_rows(cls, rows: Iterable[list[str]]) -> Self | None:
        """Return the table in `rows`, or None if no row near the top names geometry columns."""
        row_iterator = iter(rows)
        for row_number, row in enumerate(islice(row_iterator, _MAX_ROWS_BEFORE_HEADER), 1):
            # A bracket starts a unit, as in "Longitude (°E)".
            headings = [normalize_heading(re.sub(r"[(\[].*", "", cell)) for cell in row]
            for patterns in _GEOMETRY_COLUMN_PATTERNS:
                columns = [_find_last_match(pattern, headings) for pattern in patterns]
                if min(columns) >= 0:
                    return cls(
                        fields=[cell.strip() for cell in row],
                        geometry_columns=columns,
                        is_geographic=patterns is _LONGITUDE_LATITUDE_PATTERNS,
                        rows=list(row_iterator),
                        first_row_number=row_number + 1,
                    )
        return None

    def iterate_records(self, file_name: str) -> Iterator[FeatureRecord]:
        """Yield a record for each data row. Its id is its position below the header, from 1.

        Args:
            file_name: The name of the table, for error messages.

        Raises:
            UserError: If a row has too many cells, or invalid coordinates.
        """
        column_count = len(self.fields)
        thousands_separator = self._detect_thousands_separator()
        first_cell_counts = Counter(row[0].strip() for row in self.rows if row)
        for index, raw_row in enumerate(self.rows):
            row = [cell.replace("\xa0", " ").strip() for cell in raw_row]
            row += [""] * (column_count - len(row))
            if not self._is_data_row(index, row, first_cell_counts):
                continue
            row_description = f"Row {self.first_row_number + index} of {file_name}"
            if any(row[column_count:]):
                raise UserError(
                    f"{row_description} has more cells than the header. Quote values that contain "
                    "the separator, such as numbers with a decimal comma."
                )
            geometry_cells = [row[column] for column in self.geometry_columns]
            wkb = _parse_geometry(geometry_cells, thousands_separator, row_description)
            yield index + 1, wkb, row[:column_count]

    def _is_data_row(self, index: int, row: list[str], first_cell_counts: Counter[str]) -> bool:
        """Return False for an empty row, a repeated header, a comment, a footnote or units."""
        if not any(row) or row[: len(self.fields)] == self.fields or row[0].startswith("# "):
            return False
        has_only_first_cell = not any(row[1:]) and self.geometry_columns != [0]
        if has_only_first_cell and first_cell_counts[row[0]] == 1:  # such as a total or a source
            return False
        geometry_cells = [row[column] for column in self.geometry_columns]
        is_units_row = (
            index == 0 and all(geometry_cells) and not re.search(r"\d", "".join(geometry_cells))
        )
        return not is_units_row

    def _detect_thousands_separator(self) -> str:
        """Return the first mark of the first coordinate with several; "" if there is none."""
        if len(self.geometry_columns) != 2:
            return ""
        for row in self.rows:
            for column in self.geometry_columns:
                marks = re.findall("[.,]", row[column]) if column < len(row) else []
                if len(marks) > 1:
                    return marks[0]
        return ""


def _find_last_match(pattern: str, headings: Sequence[str]) -> int:
    """Return the index of the last heading that matches `pattern`, or -1."""
    indices = (index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading))
    return max(indices, default=-1)


def _parse_geometry(cells: list[str], thousands_separator: str, row_description: str) -> bytes:
    """Return the WKB of one WKT cell or of two coordinate cells; empty if any is missing."""
    if any(cell.lower() in _MISSING_COORDINATES for cell in cells):
        return b""
    try:
        if len(cells) == 1:
            return bytes(ogr.CreateGeometryFromWkt(cells[0]).ExportToIsoWkb())
        return encode_point(*(_parse_number(cell, thousands_separator) for cell in cells))
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"{row_description} has the coordinates '{' '.join(cells)[:60]}', which cannot be "
            "read. Use plain decimal numbers or WKT."
        ) from error


def _parse_number(text: str, thousands_separator: str) -> float:
    """Parse a number with a decimal point or comma, digit grouping or a degree sign."""
    text = re.sub(r"[\s'\u2019](?=\d{3}(?!\d))|°$", "", text)
    text = unicodedata.normalize("NFKC", text.replace("\N{MINUS SIGN}", "-"))
    return float(text.replace(thousands_separator, "").replace(",", "."))
