"""The outcomes of a batch, and its summary table: each map's fit and its class areas."""

import csv
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.atomic_outputs import AtomicOutputs
from ...core.errors import UserError
from ...core.redaction import escape_csv_formula, redact_message, redact_path
from ...core.sources import RasterSource
from ...geo.grid.areas import SQUARE_METRES_PER_HECTARE
from ...geo.maps.reader import ClassMap
from ...options import MapPaths, SceneFit
from ..output_kinds import SUMMARY_TABLE_OUTPUT
from .manifests import SCENE_FIT_FIELDS, serialize_scene_fit

_FIXED_COLUMNS = ["image", "map", "status", *SCENE_FIT_FIELDS, "error"]
_AREA_COLUMN_SUFFIX = " (ha)"
_ENCODING = "utf-8-sig"  # spreadsheets need the byte order mark to detect UTF-8
_MAX_NAME_NUMBER = 99


@dataclass
class Outcome:
    """The result for one image of a batch.

    Attributes:
        image: The image's path as it was given.
        status: "classified", "skipped" (its maps were up to date) or "failed".
        maps: The paths of the maps, or None if it failed.
        error: The error message, if it failed.
        fit: How the model fits the image, if that is known.
        user_error: The error as an exception, if the cause was invalid input.
    """

    image: str
    status: str = "failed"
    maps: MapPaths | None = None
    error: str | None = None
    fit: SceneFit | None = None

    def __post_init__(self) -> None:
        # It is not a field, because the command prints the fields as JSON.
        self.user_error: UserError | None = None


class SummaryTable:
    """A CSV file with one row per map. It keeps earlier runs' rows unless their map is replaced.

    Args:
        path: The file to create or update.

    Raises:
        UserError: If `path` is an existing file that is not a summary table.
    """

    def __init__(self, path: str) -> None:
        SUMMARY_TABLE_OUTPUT.check_replaceable(Path(path))
        self._path = path

    def update_rows(
        self,
        outcomes: Sequence[Outcome],
        map_paths: Sequence[str],
        auxiliary_inputs: Sequence[str] = (),
    ) -> None:
        """Add or replace a row for each outcome.

        Args:
            outcomes: The results of the run.
            map_paths: The class map path that was assigned to each outcome, even if it failed.
            auxiliary_inputs: Paths of the model and the masks, to redact from error messages.
        """
        rows = self._read_rows()
        for outcome, map_path in zip(outcomes, map_paths, strict=True):
            rows.append(_build_row(outcome, map_path, auxiliary_inputs))
        latest_rows = {(row["image"], row["map"]): row for row in rows}.values()
        area_columns = dict.fromkeys(
            column
            for row in latest_rows
            for column in row
            if column and column.endswith(_AREA_COLUMN_SUFFIX)  # None holds a row's surplus cells
        )
        with AtomicOutputs() as outputs:
            staged_path = outputs.stage_output(self._path, SUMMARY_TABLE_OUTPUT)
            with open(staged_path, "w", encoding=_ENCODING, errors="replace", newline="") as file:
                columns = [*_FIXED_COLUMNS, *area_columns]
                writer = csv.DictWriter(file, columns, extrasaction="ignore")
                writer.writeheader()
                writer.writerows(latest_rows)

    def _read_rows(self) -> list[dict[str, Any]]:
        if not os.path.isfile(self._path):
            return []
        with open(self._path, encoding=_ENCODING, errors="replace", newline="") as file:
            return list(csv.DictReader(file))


def open_summary_table(directory: str) -> SummaryTable:
    """Return the summary table in `directory`, numbered if summary.csv is the user's own file."""
    numbered_names = [f"summary_{number}.csv" for number in range(2, _MAX_NAME_NUMBER + 1)]
    paths = [os.path.join(directory, name) for name in ("summary.csv", *numbered_names)]
    for path in paths:
        if not os.path.isdir(path) and SUMMARY_TABLE_OUTPUT.can_replace(Path(path)):
            return SummaryTable(path)
    return SummaryTable(paths[0])  # which raises the error


def _build_row(outcome: Outcome, map_path: str, auxiliary_inputs: Sequence[str]) -> dict[str, Any]:
    row: dict[str, Any] = {
        "image": escape_csv_formula(redact_path(outcome.image)),
        "map": escape_csv_formula(Path(map_path).name),
        "status": outcome.status,
        "error": escape_csv_formula(_redact_error(outcome, map_path, auxiliary_inputs)),
    }
    if outcome.fit:
        row |= serialize_scene_fit(outcome.fit)
    if outcome.maps:
        row |= _compute_area_cells(map_path)
    return row


def _redact_error(outcome: Outcome, map_path: str, auxiliary_inputs: Sequence[str]) -> str:
    """Return the error message without directories, as the table may be shared."""
    if not outcome.error:
        return ""
    text = outcome.error
    if outcome.user_error and outcome.user_error.options:
        # The options' values may be paths, so only their names are written.
        text = outcome.user_error.format_message({}, lambda name, value: name)
    inputs = [outcome.image, *auxiliary_inputs]
    sources = [*inputs, *map(os.path.abspath, [map_path, *inputs])]
    # Longest directory first: after the removal of its parent, a directory would no longer match.
    sources.sort(key=lambda source: len(os.path.dirname(source)), reverse=True)
    return redact_message(text, *sources)


def _compute_area_cells(map_path: str) -> dict[str, str]:
    """Return each class's area in hectares by column name, or {} if the map has no CRS."""
    class_map = ClassMap(RasterSource(map_path))
    areas = class_map.compute_histogram().areas
    if areas is None:
        return {}
    hectares: dict[str, float] = defaultdict(float)
    for info in class_map.describe_codes({*areas, *(info.code for info in class_map.classes)}):
        column = escape_csv_formula(info.name + _AREA_COLUMN_SUFFIX)
        hectares[column] += areas.get(info.code, 0) / SQUARE_METRES_PER_HECTARE
    return {
        column: np.format_float_positional(area, 8, trim="-") for column, area in hectares.items()
    }
