"""A plot of spectra that takes its text and grid colours from the application's palette."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from qgis.PyQt.QtCore import QEvent, QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPalette, QPixmap, QPolygonF
from qgis.PyQt.QtWidgets import QLabel

from ...accuracy.axes import compute_ticks
from ...workflows.labelling.signatures import SpectralSignature
from ...workflows.labelling.spectrum_reader import SpectralAxis

_MAX_ENVELOPES = 20  # more standard deviation envelopes than this are illegible
_Y_TICK_COUNT = 4
_BYTES_PER_POINT = 16  # a QPointF is two doubles


@dataclass(frozen=True)
class Curve:
    """One class in the plot.

    Attributes:
        signature: The class's mean spectrum and standard deviation.
        color: The class's colour.
        is_highlighted: Whether it is drawn in bold, above the other classes.
    """

    signature: SpectralSignature
    color: str
    is_highlighted: bool = False


class SpectralPlot(QLabel):
    """Plots each class's mean with an envelope of one standard deviation, and one pixel's spectrum.

    It derives from QLabel because QGIS's dark themes set no text colour for a plain QWidget.

    Attributes:
        axis: The horizontal axis, or None for an empty plot.
        curves: The classes.
        pixel_spectrum: The spectrum drawn above the classes, shape (band,), or None.
    """

    def __init__(self) -> None:
        super().__init__()
        self.axis: SpectralAxis | None = None
        self.curves: Sequence[Curve] = ()
        self.pixel_spectrum: np.ndarray | None = None
        self._y_range = (0.0, 1.0)
        # Caches everything except the pixel's spectrum, which changes with each mouse move.
        self._background: QPixmap | None = None
        self.setFixedHeight(9 * self.fontMetrics().height())

    def show_classes(
        self, axis: SpectralAxis | None, curves: Sequence[Curve], typical_values: np.ndarray
    ) -> None:
        """Replace the classes, and fit the vertical range to them.

        Args:
            axis: The horizontal axis. A different axis also removes the pixel's spectrum.
            curves: The classes.
            typical_values: Further values that the vertical range must include, shape (value,).
        """
        if axis is not self.axis:
            self.pixel_spectrum = None
        self.axis = axis
        self.curves = curves
        envelopes = [
            curve.signature.mean + sign * curve.signature.std
            for curve in curves
            for sign in (-1, 1)
        ]
        values = np.concatenate([typical_values, *envelopes])
        minimum = float(values.min()) if values.size else 0.0
        maximum = float(values.max()) if values.size else 1.0
        self._y_range = (minimum, maximum if maximum > minimum else minimum + 1)
        self._reset_background()

    def clear_classes(self) -> None:
        """Remove the axis and all spectra."""
        self.show_classes(None, [], np.zeros(0))

    def show_pixel(self, spectrum: np.ndarray | None) -> None:
        """Draw `spectrum`, shape (band,), above the classes. None removes it."""
        self.pixel_spectrum = spectrum
        self.update()

    def resizeEvent(self, event: Any) -> None:
        """Redraw at the new size."""
        self._reset_background()

    def changeEvent(self, event: Any) -> None:
        """Redraw after a change of palette or font."""
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.FontChange):
            self._reset_background()

    def paintEvent(self, event: Any) -> None:
        """Draw the cached background, and then the pixel's spectrum."""
        if self._background is None:
            pixel_ratio = self.devicePixelRatioF()
            self._background = QPixmap(self.size() * pixel_ratio)
            self._background.setDevicePixelRatio(pixel_ratio)
            self._background.fill(Qt.GlobalColor.transparent)
            with QPainter(self._background) as painter:
                self._draw_background(painter)
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._background)
            if self.axis and self.pixel_spectrum is not None:
                painter.setClipRect(self._get_plot_area())
                color = self._get_text_color(alpha=255)
                self._draw_spectrum(painter, self.axis, self.pixel_spectrum, color, line_width=1)

    def _reset_background(self) -> None:
        self._background = None
        self.update()

    def _get_text_color(self, alpha: int) -> QColor:
        return _make_translucent(self.palette().color(QPalette.ColorRole.WindowText), alpha)

    def _get_plot_area(self) -> QRectF:
        """Return the widget's rectangle without the margins for tick labels."""
        metrics = self.fontMetrics()
        ticks = compute_ticks(*self._y_range, _Y_TICK_COUNT)
        left_margin = max(metrics.horizontalAdvance(f"{tick:g}") for tick in ticks) + 4
        return QRectF(self.rect()).adjusted(left_margin + 0.5, 0.5, -0.5, -metrics.height() - 1.5)

    def _to_widget_x(self, axis: SpectralAxis, positions: Any) -> Any:
        area = self._get_plot_area()
        minimum = axis.positions.min()
        span = (axis.positions.max() - minimum) or 1
        return area.left() + 3 + (positions - minimum) / span * (area.width() - 6)

    def _to_widget_y(self, values: Any) -> Any:
        area = self._get_plot_area()
        minimum, maximum = self._y_range
        return area.bottom() - 5 - (values - minimum) / (maximum - minimum) * (area.height() - 12)

    def _draw_background(self, painter: QPainter) -> None:
        painter.setFont(self.font())
        painter.setPen(self._get_text_color(alpha=70))
        painter.drawRect(self._get_plot_area())
        if not self.axis:
            return
        self._draw_axes(painter, self.axis)
        curves = sorted(self.curves, key=lambda curve: curve.is_highlighted)
        for curve in curves[-_MAX_ENVELOPES:]:
            self._draw_envelope(painter, self.axis, curve)
        for curve in curves:
            color = _make_translucent(curve.color, 255 if curve.is_highlighted else 170)
            line_width = 2 if curve.is_highlighted else 1
            self._draw_spectrum(painter, self.axis, curve.signature.mean, color, line_width)

    def _draw_axes(self, painter: QPainter, axis: SpectralAxis) -> None:
        area = self._get_plot_area()
        metrics = self.fontMetrics()
        line_height = metrics.height()
        label_top = area.bottom() + 1
        unit_box = QRectF(0, label_top, area.right(), line_height)
        labels = [(unit_box, Qt.AlignmentFlag.AlignRight, axis.unit)]

        painter.setPen(self._get_text_color(alpha=25))
        for tick in compute_ticks(*self._y_range, _Y_TICK_COUNT):
            y = float(self._to_widget_y(tick))
            painter.drawLine(QPointF(area.left(), y), QPointF(area.right(), y))
            box = QRectF(0, y - line_height / 2, area.left() - 3, line_height)
            labels.append((box, Qt.AlignmentFlag.AlignRight, f"{tick:g}"))

        x_tick_count = max(int(area.width() / metrics.horizontalAdvance("000000")), 2)
        unit_width = metrics.horizontalAdvance(f" {axis.unit}")
        for tick in compute_ticks(axis.positions.min(), axis.positions.max(), x_tick_count):
            x = float(self._to_widget_x(axis, tick))
            painter.drawLine(QPointF(x, area.top()), QPointF(x, area.bottom()))
            text = f"{tick:g}"
            overlaps_unit = x + metrics.horizontalAdvance(text) / 2 + unit_width >= area.right()
            if not overlaps_unit:
                box = QRectF(x - 50, label_top, 100, line_height)
                labels.append((box, Qt.AlignmentFlag.AlignHCenter, text))

        painter.setPen(self._get_text_color(alpha=200))
        for box, alignment, text in labels:
            painter.drawText(box, alignment, text)

    def _draw_envelope(self, painter: QPainter, axis: SpectralAxis, curve: Curve) -> None:
        x = self._to_widget_x(axis, axis.positions)
        lower_y = self._to_widget_y(curve.signature.mean - curve.signature.std)
        upper_y = self._to_widget_y(curve.signature.mean + curve.signature.std)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(_make_translucent(curve.color, 90 if curve.is_highlighted else 25))
        for segment in axis.segments:
            reverse = segment[::-1]
            outline_x = np.concatenate([x[segment], x[reverse]])
            outline_y = np.concatenate([lower_y[segment], upper_y[reverse]])
            painter.drawPolygon(_to_polygon(outline_x, outline_y))

    def _draw_spectrum(
        self,
        painter: QPainter,
        axis: SpectralAxis,
        values: np.ndarray,
        color: QColor,
        line_width: int,
    ) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(color)
        x = self._to_widget_x(axis, axis.positions)
        y = self._to_widget_y(values)
        for segment in axis.segments:
            draw = painter.drawPolyline if len(segment) > 1 else painter.drawPoints
            # Qt draws several offset hairlines many times faster than one line with a wide pen.
            for offset in range(line_width):
                draw(_to_polygon(x[segment] + offset / 2, y[segment] + offset))


def _make_translucent(color: Any, alpha: int) -> QColor:
    translucent = QColor(color)
    translucent.setAlpha(alpha)
    return translucent


def _to_polygon(x: np.ndarray, y: np.ndarray) -> QPolygonF:
    """Fill a polygon's buffer directly: creating a QPointF per point is slower than drawing."""
    polygon = QPolygonF()
    polygon.fill(QPointF(), len(x))
    buffer = polygon.data()
    buffer.setsize(_BYTES_PER_POINT * len(x))
    np.frombuffer(buffer)[:] = np.column_stack([x, y]).ravel()
    return polygon
