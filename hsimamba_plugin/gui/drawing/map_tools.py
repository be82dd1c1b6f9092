"""The map tools that draw ROIs and corrections, and that delete ROIs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qgis.core import QgsApplication, QgsGeometry, QgsPointLocator, QgsVectorLayer, QgsWkbTypes
from qgis.gui import QgsMapTool, QgsMapToolDigitizeFeature, QgsRubberBand, QgsSnapIndicator
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtGui import QColor

from ...core.errors import UserError
from ...workflows.labelling.spectrum_reader import SpectrumReader
from ...workflows.labelling.wand import Region, grow_region
from ..jobs import JobFunction, JobQueue
from ..project_keys import DockOption
from ..rois.geometry import reproject_geometry
from ..state import DockState

_MIN_DRAG_PIXELS = 3


@dataclass(frozen=True)
class DrawingTarget:
    """The recipient of a map tool's geometries.

    Attributes:
        get_color: Returns the colour of the outline that is being drawn.
        add_geometry: Receives each completed geometry and its CRS.
    """

    get_color: Callable[[], str]
    add_geometry: Callable[[Any, Any], None]


class PolygonTool(QgsMapToolDigitizeFeature):
    """QGIS's digitizing tool, with its snapping, tracing and shortcuts, on a scratch layer.

    Args:
        iface: QGIS's interface.
        target: Receives each completed geometry.
    """

    GEOMETRY_TYPE = "Polygon"

    def __init__(self, iface: Any, target: DrawingTarget) -> None:
        mode = getattr(QgsMapToolDigitizeFeature.CaptureMode, f"Capture{self.GEOMETRY_TYPE}")
        super().__init__(iface.mapCanvas(), iface.cadDockWidget(), mode)
        self._target = target
        options = QgsVectorLayer.LayerOptions()
        options.skipCrsValidation = True
        self._scratch_layer = QgsVectorLayer(self.GEOMETRY_TYPE, "", "memory", options)
        self._scratch_layer.startEditing()
        self.setLayer(self._scratch_layer)
        self.digitizingCompleted.connect(self._submit_feature)
        self.canvas().destinationCrsChanged.connect(self._adopt_canvas_crs)

    def close(self) -> None:
        """Disconnect from the canvas, and delete the tool."""
        self.canvas().destinationCrsChanged.disconnect(self._adopt_canvas_crs)
        self.canvas().unsetMapTool(self)
        self.setLayer(None)
        self.deleteLater()

    def flags(self) -> Any:
        """Return no flags, because QGIS deactivates an editing tool whenever a layer is saved."""
        return QgsMapTool.Flags()

    def activate(self) -> None:
        """Start drawing in the canvas's current CRS."""
        self._adopt_canvas_crs()
        super().activate()

    def deactivate(self) -> None:
        """Discard any incomplete geometry."""
        self.stopCapturing()
        super().deactivate()

    def cadCanvasPressEvent(self, event: Any) -> None:
        """Make the scratch layer current again, as the user may have selected another layer."""
        self.canvas().setCurrentLayer(self._scratch_layer)
        super().cadCanvasPressEvent(event)

    def _adopt_canvas_crs(self) -> None:
        self.stopCapturing()
        self._scratch_layer.setCrs(self.canvas().mapSettings().destinationCrs())

    def _submit_feature(self, feature: Any) -> None:
        geometry = QgsGeometry(feature.geometry())
        geometry.convertToStraightSegment()
        self._target.add_geometry(geometry, self._scratch_layer.crs())


class PointTool(PolygonTool):
    """The digitizing tool for single points."""

    GEOMETRY_TYPE = "Point"


class RubberBandTool(QgsMapTool):
    """The base of tools that show a temporary outline, which Escape discards.

    Args:
        canvas: The map canvas.
        target: Provides the outline's colour, and receives completed geometries.

    Attributes:
        rubber_band: The outline.
    """

    def __init__(self, canvas: Any, target: DrawingTarget) -> None:
        super().__init__(canvas)
        self._target = target
        self.rubber_band = QgsRubberBand(canvas, QgsWkbTypes.GeometryType.PolygonGeometry)
        self.rubber_band.setWidth(2)
        self.rubber_band.setSecondaryStrokeColor(QColor("white"))
        self.setCursor(QgsApplication.getThemeCursor(QgsApplication.Cursor.CapturePoint))
        canvas.destinationCrsChanged.connect(self.clear_outline)

    @property
    def canvas_crs(self) -> Any:
        """The CRS of mouse events and of the outline."""
        return self.canvas().mapSettings().destinationCrs()

    def close(self) -> None:
        """Disconnect from the canvas, and delete the tool."""
        self.canvas().destinationCrsChanged.disconnect(self.clear_outline)
        self.canvas().unsetMapTool(self)
        self.canvas().scene().removeItem(self.rubber_band)
        self.deleteLater()

    def show_outline(self, geometry: Any) -> None:
        """Show `geometry`, a polygon in the canvas's CRS, in the target's colour."""
        color = QColor(self._target.get_color())
        self.rubber_band.setStrokeColor(color)
        color.setAlpha(70)
        self.rubber_band.setFillColor(color)
        self.rubber_band.setToGeometry(geometry, self.canvas_crs)

    def clear_outline(self) -> None:
        """Discard the outline."""
        self.rubber_band.reset(QgsWkbTypes.GeometryType.PolygonGeometry)

    def deactivate(self) -> None:
        """Discard the outline when another tool is selected."""
        self.clear_outline()
        super().deactivate()

    def keyPressEvent(self, event: Any) -> None:
        """Discard the outline on Escape."""
        if event.key() == Qt.Key.Key_Escape:
            self.clear_outline()


class RectangleTool(RubberBandTool):
    """Draws a screen-aligned rectangle from a drag or from two clicks, with snapping."""

    def __init__(self, canvas: Any, target: DrawingTarget) -> None:
        super().__init__(canvas, target)
        self._first_corner: Any = None
        self._snap_indicator = QgsSnapIndicator(canvas)

    def clear_outline(self) -> None:
        """Discard the outline and its first corner."""
        self._first_corner = None
        self._snap_indicator.setMatch(QgsPointLocator.Match())
        super().clear_outline()

    def canvasPressEvent(self, event: Any) -> None:
        """Set the first corner with the left button, and cancel with any other."""
        if event.button() != Qt.MouseButton.LeftButton:
            self.clear_outline()
        elif self._first_corner is None:
            self._first_corner = event.snapPoint()

    def canvasMoveEvent(self, event: Any) -> None:
        """Move the opposite corner."""
        corner = event.snapPoint()
        self._snap_indicator.setMatch(event.mapPointMatch())
        if self._first_corner is not None:
            self.show_outline(self._build_rectangle(corner))

    def canvasReleaseEvent(self, event: Any) -> None:
        """Complete the rectangle, unless the cursor is still at the first corner."""
        if self._first_corner is None:
            return
        drag = event.pixelPoint() - self.toCanvasCoordinates(self._first_corner)
        if drag.manhattanLength() > _MIN_DRAG_PIXELS:
            rectangle = self._build_rectangle(event.snapPoint())
            self.clear_outline()
            self._target.add_geometry(rectangle, self.canvas_crs)

    def _build_rectangle(self, opposite_corner: Any) -> Any:
        # The canvas may be rotated, so project the diagonal onto the screen's x axis.
        # The product of two QgsVectors is their dot product.
        x_axis = self.toMapCoordinates(QPoint(1000, 0)) - self.toMapCoordinates(QPoint(0, 0))
        first_corner = self._first_corner
        side = x_axis * ((opposite_corner - first_corner) * x_axis / (x_axis * x_axis))
        ring = [first_corner, first_corner + side, opposite_corner, opposite_corner - side]
        return QgsGeometry.fromPolygonXY([ring])


class WandTool(RubberBandTool):
    """Outlines the region of similar pixels under the cursor. A left click adds it as an ROI.

    A right click pins the seed, which frees the mouse for the tolerance slider.

    Attributes:
        hover_jobs: Grows the regions that are only displayed.
        click_jobs: Grows the regions that become ROIs, on the same thread.
    """

    def __init__(self, canvas: Any, target: DrawingTarget, state: DockState) -> None:
        super().__init__(canvas, target)
        self._state = state
        self._seed_point: Any = None  # in the image's CRS
        self._is_pinned = False
        self._is_update_pending = False
        self.hover_jobs = JobQueue(self)
        self.click_jobs = JobQueue(self, self.hover_jobs.executor)
        self.click_jobs.failed.connect(state.warning_posted)

    def close(self) -> None:
        """Stop the worker thread, and delete the tool."""
        self.click_jobs.cancel()
        self.hover_jobs.close()
        super().close()

    def clear_outline(self) -> None:
        """Discard the outline and its seed."""
        self._seed_point = None
        self._is_pinned = False
        self.hover_jobs.cancel()
        super().clear_outline()

    def update_outline(self) -> None:
        """Grow the region again from the last seed, with the current tolerance."""
        # A running job is left to finish. If each mouse move cancelled it, no outline would appear
        # until the mouse stopped.
        self._is_update_pending = self.hover_jobs.is_busy
        reader = self._state.spectrum_reader
        if self._seed_point is not None and reader and not self._is_update_pending:
            self.hover_jobs.start_job(self._create_grow_job(reader), self._show_region)

    def canvasMoveEvent(self, event: Any) -> None:
        """Move the seed with the cursor, unless it is pinned."""
        if not self._is_pinned:
            self._move_seed(event)
            self.update_outline()

    def canvasReleaseEvent(self, event: Any) -> None:
        """Add the region on a left click, and pin or unpin the seed on a right click."""
        if not self._is_pinned:
            self._move_seed(event)
        if event.button() == Qt.MouseButton.RightButton:
            self._is_pinned = not self._is_pinned
            self.update_outline()
        elif event.button() == Qt.MouseButton.LeftButton and self._state.spectrum_reader:
            self._enqueue_roi(self._state.spectrum_reader)

    def _move_seed(self, event: Any) -> None:
        self._seed_point = self.toLayerCoordinates(self._state.image_layer, event.mapPoint())

    def _enqueue_roi(self, reader: SpectrumReader) -> None:
        state = self._state
        entry = state.current_class  # the user may select another before the job ends

        def add_region(region: Region | None) -> None:
            if reader is not state.spectrum_reader:  # the image has changed meanwhile
                return
            if region is None:
                raise UserError("The image has no data at that location. Click on the image.")
            state.add_roi(_to_geometry(region), state.image_layer.crs(), entry)

        self.click_jobs.enqueue_job(self._create_grow_job(reader), add_region)
        self.clear_outline()

    def _create_grow_job(self, reader: SpectrumReader) -> JobFunction:
        x = self._seed_point.x()
        y = self._seed_point.y()
        tolerance = self._state.options[DockOption.WAND_TOLERANCE] / 100
        return lambda feedback: grow_region(reader, x, y, tolerance, feedback=feedback)

    def _show_region(self, region: Region | None) -> None:
        geometry = _to_geometry(region) if region else QgsGeometry()
        image_crs = self._state.image_layer.crs()
        self.show_outline(reproject_geometry(geometry, image_crs, self.canvas_crs))
        if self._is_update_pending:
            self.update_outline()


class EraserTool(RubberBandTool):
    """Deletes the ROI under a click."""

    def __init__(self, canvas: Any, target: DrawingTarget, state: DockState) -> None:
        super().__init__(canvas, target)
        self._state = state

    def canvasReleaseEvent(self, event: Any) -> None:
        """Delete the ROI on a left click."""
        editor = self._state.roi_editor
        if editor and event.button() == Qt.MouseButton.LeftButton:
            search_radius = self.searchRadiusMU(self.canvas())
            with self._state.report_errors():
                editor.delete_roi(event.mapPoint(), self.canvas_crs, search_radius)


def _to_geometry(region: Region) -> Any:
    geometry = QgsGeometry()
    geometry.fromWkb(region.wkb)
    return geometry
