"""Parsing class rules, such as "Oak, Pine = Forest; 4 = 3", and legend tables."""

import re
from collections.abc import Callable, Iterable, Sequence

from ..core.errors import UserError
from ..core.redaction import unescape_csv_formula
from ..core.sources import Category
from ..modelcard import ClassInfo
from .classes import (
    Legend,
    build_class_list,
    check_class_count,
    normalize_heading,
    normalize_text,
    to_class_code,
)
from .colors import to_hex_color
from .matching import QUOTES_AND_SPACE

# The two sides of a rule. The right side is "" if the rule has no operator.
ClassRule = tuple[str, str]
# Returns whether a text is a list of existing classes.
ClassListPredicate = Callable[[str], bool]
Rows = Sequence[Sequence[str]]

_RULE_OPERATOR = r"(->|=>|=|→|>|:|\s(?:into|to)\s)"  # the group keeps operators in `re.split`
_COLUMN_PATTERNS = {
    "code": r"(class|pixel)?(code|value|id|number|no)|dn|gridcode",
    "name": r"(class)?(name|label)|class|category|description",
    "color": r"(hex)?colou?r(hex|code)?|hex|rgb",
    "red": "r(ed)?",
    "green": "g(reen)?",
    "blue": "b(lue)?",
}
_HEX_COLOR = re.compile(r"#?[0-9a-f]{6}")
_DECIMAL_COLOR = re.compile(r"(?:rgba?)?\(?(\d+)[ ,;]+(\d+)[ ,;]+(\d+)[ ,;\d]*\)?")


def parse_class_name(text: str) -> str:
    """Return the class name in `text`, without enclosing quotes or extra spaces."""
    return normalize_text(text).strip(QUOTES_AND_SPACE)


def parse_rules(text: str, is_class_list: ClassListPredicate) -> list[ClassRule]:
    """Split text into class rules.

    Args:
        text: Rules separated by semicolons or line breaks.
        is_class_list: Distinguishes an operator from the same characters within a class name.
    """
    rules = []
    for line in re.split(r"[;\n]", text):
        if normalize_text(line):
            rules += _parse_rule_line(line, is_class_list)
    return rules


def parse_rule_table(
    candidates: Iterable[Rows], is_class_list: ClassListPredicate
) -> list[ClassRule]:
    """Return a class rule for each row of a table whose first two cells are not empty.

    Args:
        candidates: The table's rows for each possible separator or sheet. The candidate that
            contains the most classes is used.
        is_class_list: Identifies that candidate, and whether its first row is a header.
    """

    def count_class_cells(rules: list[ClassRule]) -> int:
        return sum(is_class_list(side) for rule in rules for side in rule)

    candidate_rules = [
        [(row[0], row[1]) for row in rows if len(row) > 1 and all(map(normalize_text, row[:2]))]
        for rows in candidates
    ]
    rules = max(candidate_rules, key=count_class_cells)
    has_header = len(rules) > 1 and count_class_cells(rules[:1]) == 0
    return rules[1:] if has_header else rules


def _parse_rule_line(line: str, is_class_list: ClassListPredicate) -> list[ClassRule]:
    if is_class_list(line):
        return [(line, "")]
    items = [re.split(_RULE_OPERATOR, item) for item in line.split(",")]
    if len(items) > 1 and all(len(tokens) == 3 for tokens in items):  # such as "2=1, 4=3"
        return [(left, right) for left, _, right in items]

    # A class name may contain an operator, so choose the split with the most valid sides.
    tokens = re.split(_RULE_OPERATOR, line)
    splits = [
        ("".join(tokens[:index]), "".join(tokens[index + 1 :]))
        for index in range(1, len(tokens), 2)
    ]
    return [max(splits, key=lambda sides: sum(map(is_class_list, sides)), default=(line, ""))]


def parse_legend_table(rows: Rows) -> list[Category]:
    """Return the entries of a legend table whose codes are integers.

    Args:
        rows: The table's cells. Columns are identified by a header row, or without one by their
            contents: an integer is the code, text that starts with "#" is the colour, and other
            text is the name.
    """
    column_indices: dict[str, int] = {}
    entries = []
    for raw_row in rows:
        row = [normalize_text(cell) for cell in raw_row]
        if sum(map(bool, row)) < 2:  # a title or an empty row
            continue
        header_indices = _match_header(row)
        if "code" in header_indices and len(header_indices) > 1:
            column_indices = header_indices
            continue
        indices = column_indices or _infer_columns(row)
        cells = {column: row[index] for column, index in indices.items() if index < len(row)}
        code = to_class_code(cells.get("code"))
        if code is not None:
            name = unescape_csv_formula(cells.get("name", ""))
            entries.append(Category(code, name, _parse_color_cells(cells)))
    return entries


def build_legend(file_name: str, entries: Sequence[Category]) -> Legend:
    """Validate the entries of a legend table or style, and return them as a legend.

    Args:
        file_name: The name of the file that they were read from.
        entries: Codes, with optional names and colours.

    Raises:
        UserError: If there are no classes or too many, a code has conflicting entries, or a colour
            is invalid.
    """
    code_to_entry: dict[int, Category] = {}
    for entry in entries:
        code = to_class_code(entry.value)
        if code is None:
            continue
        first_entry = code_to_entry.setdefault(code, entry)
        if first_entry != entry:
            raise UserError(
                f"{file_name} gives the code {code} twice, to {first_entry.label} and "
                f"{entry.label}. Give each class a unique code."
            )
        if entry.color and not _HEX_COLOR.fullmatch(entry.color):
            raise UserError(
                f"{file_name} has the colour '{entry.color}', which is invalid. Use the form "
                "#2f74d0."
            )
    if not code_to_entry:
        raise UserError(
            f"{file_name} lists no classes. Use a table of code, name and colour, or a class map."
        )
    check_class_count(len(code_to_entry), f"The legend {file_name}")
    # Colours that the file omits stay empty, so that the labels can supply them.
    classes = [
        ClassInfo(info.code, info.name, code_to_entry[info.code].color)
        for info in build_class_list({code: code for code in code_to_entry}, {}, entries)
    ]
    return Legend(file_name, classes)


def _match_header(row: Sequence[str]) -> dict[str, int]:
    """Return the index of the first cell that names each legend column."""
    column_indices: dict[str, int] = {}
    for index, cell in enumerate(row):
        heading = normalize_heading(cell)
        for column, pattern in _COLUMN_PATTERNS.items():
            if re.fullmatch(pattern, heading):
                column_indices.setdefault(column, index)
    return column_indices


def _infer_columns(row: Sequence[str]) -> dict[str, int]:
    """Return the index of the first code, colour and name in a row without a header."""
    column_indices: dict[str, int] = {}
    for index, cell in enumerate(row):
        if to_class_code(cell) is not None:
            column_indices.setdefault("code", index)
        else:
            column_indices.setdefault("color" if cell.startswith("#") else "name", index)
    return column_indices


def _parse_color_cells(cells: dict[str, str]) -> str:
    """Return a row's colour as "#rrggbb", or its text unchanged if that is not a colour."""
    channel_text = " ".join(cells.get(channel, "") for channel in ("red", "green", "blue"))
    text = cells.get("color", channel_text).strip().lower()
    if _HEX_COLOR.fullmatch(text):
        return f"#{text[-6:]}"
    match = _DECIMAL_COLOR.fullmatch(text)
    return to_hex_color(map(int, match.groups())) if match else text
