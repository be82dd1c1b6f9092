"""Reading the class names and colours that other software stores in a raster band."""

import re
from collections.abc import Sequence

from osgeo import gdal

from ...core.sources import Category
from ...legend.classes import normalize_heading
from ...legend.colors import to_hex_color

_MAX_ROWS = 2**16
# Column headings in order of precedence.
_CODE_HEADINGS = (
    "value",
    "code",
    "pixelvalue",
    "classvalue",
    "classcode",
    "gridcode",
    "dn",
    "classid",
    "id",
)
_NAME_HEADINGS = ("classname", "classnames", "name", "label", "class", "category")
_NON_CODE_HEADING_PATTERN = (
    r"count|histogram|.*pixels?|area.*|[fo]id|objectid|rowid|red|green|blue|alpha|opacity|[rgba]"
)


def read_category_tables(band: gdal.Band) -> list[Category]:
    """Return the category names and the colour table of `band`, both indexed by class code."""
    names = band.GetCategoryNames() or []
    categories = [Category(code, name, "") for code, name in enumerate(names)]
    color_table = band.GetColorTable()
    for code in range(color_table.GetCount() if color_table else 0):
        rgb = color_table.GetColorEntry(code)[:3]
        if any(rgb):  # GeoTIFF pads a colour table with black
            categories.append(Category(code, "", to_hex_color(rgb)))
    return categories


def read_attribute_table(band: gdal.Band) -> list[Category]:
    """Return the classes in the raster attribute table of `band`, if it has one."""
    table = band.GetDefaultRAT()
    return [] if table is None else _AttributeTableReader(table).read_categories()


class _AttributeTableReader:
    """Identifies columns by their declared usage, else by heading, else by their contents."""

    def __init__(self, table: gdal.RasterAttributeTable) -> None:
        self._table = table
        self._rows = range(min(table.GetRowCount(), _MAX_ROWS))
        columns = range(table.GetColumnCount())
        self._headings = [normalize_heading(table.GetNameOfCol(column)) for column in columns]
        self._text_columns = [
            column for column in columns if table.GetTypeOfCol(column) == gdal.GFT_String
        ]
        self._numeric_columns = [column for column in columns if column not in self._text_columns]

    def read_categories(self) -> list[Category]:
        """Return a category for each row."""
        table = self._table
        code_column = self._find_code_column()
        name_column = self._find_name_column()
        rgb_columns = [
            self._find_column(gdal.GFU_Red, self._numeric_columns, ("red", "r")),
            self._find_column(gdal.GFU_Green, self._numeric_columns, ("green", "g")),
            self._find_column(gdal.GFU_Blue, self._numeric_columns, ("blue", "b")),
        ]
        is_binned, bin_start, bin_size = table.GetLinearBinning()
        categories = []
        for row in self._rows:
            if code_column >= 0:
                code = table.GetValueAsDouble(row, code_column)
            else:
                code = bin_start + row * bin_size if is_binned else row
            name = table.GetValueAsString(row, name_column) if name_column >= 0 else ""
            categories.append(Category(code, name, self._read_color(row, rgb_columns)))
        return categories

    def _find_column(self, usage: int, candidates: list[int], headings: Sequence[str]) -> int:
        """Return the column with `usage`, else the candidate with the first heading, else -1."""
        declared_column = self._table.GetColOfUsage(usage)
        if declared_column >= 0:
            return declared_column
        for heading in headings:
            for column in candidates:
                if self._headings[column] == heading:
                    return column
        return -1

    def _find_code_column(self) -> int:
        column = self._find_column(gdal.GFU_MinMax, self._numeric_columns, _CODE_HEADINGS)
        if column < 0 and 0 in self._numeric_columns and self._can_contain_codes(0):
            return 0
        return column

    def _find_name_column(self) -> int:
        column = self._find_column(gdal.GFU_Name, self._text_columns, _NAME_HEADINGS)
        if column >= 0:
            return column
        for column in self._text_columns:
            if not re.search("colou?r|hex", self._headings[column]):
                return column
        return -1

    def _can_contain_codes(self, column: int) -> bool:
        """Return whether a column has unique integers, and no other declared meaning."""
        if self._table.GetUsageOfCol(column) not in (gdal.GFU_Generic, gdal.GFU_Min):
            return False
        if re.fullmatch(_NON_CODE_HEADING_PATTERN, self._headings[column]):
            return False
        values = {self._table.GetValueAsDouble(row, column) for row in self._rows}
        return len(values) == len(self._rows) and all(value.is_integer() for value in values)

    def _read_color(self, row: int, rgb_columns: list[int]) -> str:
        if min(rgb_columns) < 0:
            return ""
        channels = [self._table.GetValueAsDouble(row, column) for column in rgb_columns]
        if self._table.GetTypeOfCol(rgb_columns[0]) == gdal.GFT_Real and max(channels) <= 1:
            channels = [255 * channel for channel in channels]
        return to_hex_color(map(round, channels))
