"""Reading legends and class rules from files."""

import os

from ....core.errors import UserError
from ....core.redaction import redact_path
from ....core.sources import RasterSource
from ....legend.classes import Legend
from ....legend.matching import QUOTES_AND_SPACE
from ....legend.parsing import (
    ClassListPredicate,
    ClassRule,
    build_legend,
    parse_legend_table,
    parse_rule_table,
    parse_rules,
)
from ....modelcard import read_card
from ...io.tables import is_table, iterate_table_candidates
from ...maps.qml import read_palette
from ...maps.reader import ClassMap


def read_legend(path: str) -> Legend:
    """Read the codes, names and colours of classes.

    Args:
        path: A table, a QGIS style (.qml), a model (.hsimamba) or a class raster.

    Raises:
        UserError: If the file is missing or invalid, or lists no classes.
    """
    file_name = redact_path(path)
    if not os.path.exists(path):
        raise UserError(f"The legend {path} is missing. Check the path.")
    if file_name.lower().endswith(".hsimamba"):
        card = read_card(path)
        return Legend(file_name, card.legend, card.code_to_label)
    if file_name.lower().endswith(".qml"):
        return build_legend(file_name, read_palette(path))
    if is_table(path):
        candidates = (parse_legend_table(rows) for _, rows in iterate_table_candidates(path))
        return build_legend(file_name, max(candidates, key=len))
    class_map = ClassMap(RasterSource(path))
    return Legend(file_name, class_map.classes, class_map.code_to_label)


def read_class_rules(text_or_path: str, is_class_list: ClassListPredicate) -> list[ClassRule]:
    """Parse class rules from text, or read them from a table with two columns.

    Args:
        text_or_path: Rules such as "Oak, Pine = Forest; 4 = 3", or the path of a table.
        is_class_list: Returns whether a text lists existing classes, which resolves ambiguities.

    Raises:
        UserError: If the table cannot be read, or contains no rule.
    """
    path = os.path.expanduser(text_or_path.strip(QUOTES_AND_SPACE))
    if not is_table(path):
        return parse_rules(text_or_path, is_class_list)
    rules = parse_rule_table((rows for _, rows in iterate_table_candidates(path)), is_class_list)
    if not rules:
        raise UserError(f"{path} has no row with two classes. Use a table with two columns.")
    return rules
