"""The geometry of a report's charts. The templates draw them, and escape their text."""

import base64
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..axes import compute_ticks, split_contiguous_bands
from .content import BandImportance, ClassSpectra, LearningCurve

PLOT_SIZE = 1000  # the side of the square in which paths are laid out; templates scale it
_MAX_LISTED_ERRORS = 8
_WAVELENGTH_LABEL = "Wavelength (nm)"


@dataclass(frozen=True)
class _Axis:
    """The range of values along one axis of a chart."""

    low: float
    high: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> Self:
        finite_values = values[np.isfinite(values)]
        if not finite_values.size:
            return cls(0, 1)
        low = float(finite_values.min())
        high = float(finite_values.max())
        return cls(low, high) if high > low else cls(low - 1, high + 1)

    def to_plot_units(self, values: np.ndarray) -> np.ndarray:
        return np.rint((values - self.low) / (self.high - self.low) * PLOT_SIZE).astype(int)

    def build_ticks(self, min_step: float = 0) -> list[tuple[float, str]]:
        """Return each tick's position as a fraction of the axis, and its label."""
        ticks = compute_ticks(self.low, self.high, 5, min_step)
        return [((tick - self.low) / (self.high - self.low), f"{tick:g}") for tick in ticks]


def build_spectra_chart(spectra: ClassSpectra) -> dict[str, Any]:
    """Return a panel for each class that has `spectra`, on shared axes, and the classes' mean."""
    band_indices = np.asarray(spectra.band_indices)
    if spectra.wavelengths is None:
        positions = band_indices + 1.0
    else:
        positions = np.asarray(spectra.wavelengths, float)
    class_indices = np.flatnonzero(np.isfinite(spectra.mean).all(axis=1))
    means = spectra.mean[class_indices]
    stds = np.nan_to_num(spectra.std[class_indices])
    x_axis = _Axis.from_values(positions)
    y_axis = _Axis.from_values(np.stack([means - stds, means + stds]))
    runs = split_contiguous_bands(band_indices, positions)

    def format_line(values: np.ndarray) -> str:
        return "".join(_format_path(x_axis, y_axis, positions[run], values[run]) for run in runs)

    def format_envelope(lower: np.ndarray, upper: np.ndarray) -> str:
        polygons = []
        for run in runs:
            x = np.concatenate([positions[run], positions[run][::-1]])
            y = np.concatenate([lower[run], upper[run][::-1]])
            polygons.append(_format_path(x_axis, y_axis, x, y) + "z")
        return "".join(polygons)

    return {
        **_build_axis_ticks(x_axis, y_axis),
        "x_label": "Band" if spectra.wavelengths is None else _WAVELENGTH_LABEL,
        "mean_line": format_line(means.mean(axis=0)),
        "panels": [
            {
                "class_index": class_index,
                "line": format_line(mean),
                "envelope": format_envelope(mean - std, mean + std),
            }
            for class_index, mean, std in zip(class_indices.tolist(), means, stds, strict=True)
        ],
    }


def build_importance_chart(importance: BandImportance) -> dict[str, Any]:
    """Return bar charts of `importance`: the mean over classes, then each held-out class."""
    range_count = len(importance.ranges)
    bar_edges = np.array(importance.ranges, float)
    # Widen the bars towards their neighbours, so that a range of one band is visible.
    gaps = np.abs(bar_edges[1:, 0] - bar_edges[:-1, 1])
    padding = np.median(gaps) * 0.4 if range_count > 1 else 0.5
    bar_edges += np.minimum(padding, 0.02 * np.ptp(bar_edges) or 0.5) * np.array([-1, 1])
    x_axis = _Axis.from_values(bar_edges)

    def build_panel(class_index: int | None, importances: np.ndarray) -> dict[str, Any]:
        heights, auxiliary_heights = np.split(100 * importances.clip(0), [range_count])
        y_axis = _Axis(0, max(heights.max(), 1))
        bars = (
            _format_path(x_axis, y_axis, np.repeat(edges, 2), np.array([0, height, height, 0]))
            for edges, height in zip(bar_edges, heights, strict=True)
        )
        return {
            **_build_axis_ticks(x_axis, y_axis),
            "class_index": class_index,
            "bars": "".join(f"{bar}z" for bar in bars),
            "auxiliary_bands": list(
                zip(importance.auxiliary_bands, auxiliary_heights.tolist(), strict=True)
            ),
        }

    tested_classes = np.flatnonzero(np.isfinite(importance.importances).all(axis=1)).tolist()
    class_panels = [build_panel(index, importance.importances[index]) for index in tested_classes]
    return {
        "x_label": _WAVELENGTH_LABEL if importance.unit == "nm" else "Band",
        "panels": [build_panel(None, importance.class_mean), *class_panels],
        "peak_range": importance.ranges[int(importance.class_mean[:range_count].argmax())],
    }


def build_learning_charts(curve: LearningCurve) -> list[dict[str, Any]]:
    """Return line charts of the loss and the accuracy in `curve`."""
    loss = np.asarray(curve.loss, float)
    accuracy = 100 * np.asarray(curve.accuracy, float)
    return [
        _build_epoch_chart("Training loss", loss, _Axis.from_values(np.append(loss, 0))),
        _build_epoch_chart("Accuracy on the training pixels (%)", accuracy, _Axis(0, 100)),
    ]


def build_matrix_chart(counts: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Return the non-zero cells of the confusion matrix `counts`, and its largest errors."""
    matrix = np.asarray(counts)
    row_totals = matrix.sum(axis=1)
    cells = [
        {
            "row": row,
            "col": col,
            "count": counts[row][col],
            "row_fraction": counts[row][col] / row_totals[row],
        }
        for row, col in np.argwhere(matrix).tolist()
    ]
    errors = [cell for cell in cells if cell["row"] != cell["col"]]
    errors.sort(key=lambda cell: -cell["count"])
    return {
        "cells": cells,
        "errors": errors[:_MAX_LISTED_ERRORS],
        "max_count": matrix.max(),
        "is_weighted": bool((matrix % 1).any()),
    }


def encode_map_png(overview: np.ndarray, colors: Sequence[str]) -> str:
    """Return a class map as a PNG data URI.

    Args:
        overview: Class indices, shape (height, width). Negative pixels become transparent.
        colors: The "#rrggbb" colour of each class index.
    """
    opaque_colors = [[*bytes.fromhex(color[1:7]), 255] for color in colors]
    palette = np.array([*opaque_colors, [0, 0, 0, 0]], np.uint8)
    height, width = overview.shape
    rgba_rows = palette[np.where(overview < 0, len(colors), overview)].reshape(height, -1)
    scanlines = np.pad(rgba_rows, ((0, 0), (1, 0)))  # each starts with filter type 0 (none)
    png = b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            _encode_png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0)),
            _encode_png_chunk(b"IDAT", zlib.compress(scanlines.tobytes())),
            _encode_png_chunk(b"IEND", b""),
        ]
    )
    return "data:image/png;base64," + base64.b64encode(png).decode("ascii")


def _encode_png_chunk(chunk_type: bytes, data: bytes) -> bytes:
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)


def _build_epoch_chart(title: str, values: np.ndarray, y_axis: _Axis) -> dict[str, Any]:
    epoch_indices = np.flatnonzero(np.isfinite(values))
    x_axis = _Axis(0, max(len(values), 1))
    return {
        **_build_axis_ticks(x_axis, y_axis),
        "title": title,
        "line": _format_path(x_axis, y_axis, epoch_indices + 1, values[epoch_indices]),
    }


def _build_axis_ticks(x_axis: _Axis, y_axis: _Axis) -> dict[str, list[tuple[float, str]]]:
    return {"x_ticks": x_axis.build_ticks(min_step=1), "y_ticks": y_axis.build_ticks()}


def _format_path(x_axis: _Axis, y_axis: _Axis, x: np.ndarray, y: np.ndarray) -> str:
    """Return the SVG path data of a polyline."""
    if not len(x):
        return ""
    lefts = x_axis.to_plot_units(x).tolist()
    tops = (PLOT_SIZE - y_axis.to_plot_units(y)).tolist()
    points = " ".join(f"{left},{top}" for left, top in zip(lefts, tops, strict=True))
    return f"M{points}h0"  # the zero-length segment renders a single point as a dot
