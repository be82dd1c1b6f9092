"""Decomposing features into valid, two-dimensional points, line strings and polygons."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import ogr

from ...core.feedback import Feedback, Message
from ...core.sources import Feature
from ..grid.georeference import (
    create_transformation,
    is_georeferenced,
    reproject_points,
    to_pixel_coordinates,
)
from ..grid.grid import Grid
from ..io.wkb import (
    LINE_STRING,
    POINT,
    POLYGON,
    VERTEX_BYTES,
    decode_point,
    decode_vertices,
    split_rings,
)
from .pixels import format_feature_ids

# A polygon whose perimeter exceeds this multiple of its width plus height may have millions of
# self-intersections, which would take too long to repair.
_MAX_REPAIRABLE_PERIMETER_RATIO = 200
_PROGRESS_INTERVAL = 500  # features

# Each text completes a sentence that starts with the affected features.
_SKIPPED = Message.warning("without a usable geometry: skipped")
_FLATTENED = Message.info("with Z or M values: flattened")
_LINEARIZED = Message.info("with curves: linearised")
_REPAIRED = Message.info("with an invalid geometry: repaired in a copy")

_Part = tuple[int, list[bytes]]  # a WKB geometry type, and the vertex buffer of each ring


class GeometryParts:
    """The single-part geometries of some features, with all vertices in one array.

    Args:
        features: The features to decompose.
        feedback: Receives the progress.

    Attributes:
        geometry_types: Each part's WKB type, shape (part,).
        feature_indices: Each part's index in `features`, shape (part,).
        vertices: The x and y of all parts, shape (vertex, 2).
        vertex_offsets: The index of each part's first vertex, shape (part,).
        ring_sizes: For each part, the number of vertices in each ring.
        messages: Log messages about features that were skipped or modified.
    """

    def __init__(self, features: Sequence[Feature], feedback: Feedback) -> None:
        self._affected_ids: dict[Message, list[int]] = defaultdict(list)
        self.ring_sizes: list[list[int]] = []
        geometry_types = []
        feature_indices = []
        vertex_buffers = []
        for index, feature in enumerate(features):
            if index % _PROGRESS_INTERVAL == 0:
                feedback.report_progress(index / len(features))
            parts = self._decompose_feature(feature)
            if not parts:
                self._affected_ids[_SKIPPED].append(feature.id)
            for geometry_type, rings in parts:
                geometry_types.append(geometry_type)
                feature_indices.append(index)
                vertex_buffers += rings
                self.ring_sizes.append([len(ring) // VERTEX_BYTES for ring in rings])

        self.geometry_types = np.array(geometry_types, int)
        self.feature_indices = np.array(feature_indices, int)
        self.vertices = decode_vertices(b"".join(vertex_buffers))
        self.vertex_offsets = np.cumsum([0, *map(sum, self.ring_sizes)])[:-1]
        self.messages = [
            Message(f"{format_feature_ids(feature_ids)} {template.text}.", template.level)
            for template, feature_ids in self._affected_ids.items()
        ]

    def __len__(self) -> int:
        return len(self.geometry_types)

    @property
    def has_polygons(self) -> bool:
        """Whether any part is a polygon."""
        return bool((self.geometry_types == POLYGON).any())

    def to_pixel_coordinates(self, grid: Grid, crs: str) -> np.ndarray:
        """Return the vertices as fractional columns and rows, shape (vertex, 2).

        Args:
            grid: The grid of the result.
            crs: The WKT of the features' CRS, or "" if they have none.
        """
        points = reproject_points(self.vertices, create_transformation(crs, grid.crs))
        pixels = to_pixel_coordinates(grid, points, self.vertex_offsets)
        if not is_georeferenced(grid) and np.median(pixels[:, 1]) < 0:
            pixels[:, 1] *= -1  # without a georeference, y is the row in GDAL and -row in QGIS
        return pixels

    def _decompose_feature(self, feature: Feature) -> list[_Part]:
        point = decode_point(feature.wkb)
        if point is not None:  # a fast path for large point layers
            is_empty = math.isnan(point[0])
            return [] if is_empty else [(POINT, split_rings(feature.wkb))]

        geometry = _parse_geometry(feature.wkb)
        if geometry is None:
            return []
        if geometry.Is3D() or geometry.IsMeasured():
            geometry.FlattenTo2D()
            self._affected_ids[_FLATTENED].append(feature.id)
        if geometry.HasCurveGeometry():
            if geometry.HasCurveGeometry(True):  # a curve type may hold only straight segments
                self._affected_ids[_LINEARIZED].append(feature.id)
            geometry = geometry.GetLinearGeometry()

        parts = []
        # Each part is repaired separately: repairing a multipolygon would remove its overlaps.
        for geometry_type, part in _iterate_single_parts(geometry):
            if geometry_type == POLYGON and not _is_valid_polygon(part):
                self._affected_ids[_REPAIRED].append(feature.id)
                parts += _repair_polygon(part)
            else:
                parts.append((geometry_type, _export_rings(part)))
        return parts


def _parse_geometry(wkb: bytes) -> ogr.Geometry | None:
    """Return the geometry of `wkb`, or None if it is empty or corrupt."""
    try:
        return ogr.CreateGeometryFromWkb(wkb) if wkb else None
    except RuntimeError:
        return None


def _iterate_single_parts(geometry: ogr.Geometry | None) -> Iterator[tuple[int, ogr.Geometry]]:
    """Yield the type and geometry of each point, line string and polygon, recursively."""
    if geometry is None or geometry.IsEmpty():
        return
    geometry_type = geometry.GetGeometryType()
    if geometry_type in (POINT, LINE_STRING, POLYGON):
        yield geometry_type, geometry
    elif geometry_type == ogr.wkbTriangle:
        yield POLYGON, ogr.ForceToPolygon(geometry)
    else:
        for index in range(geometry.GetGeometryCount()):
            yield from _iterate_single_parts(geometry.GetGeometryRef(index))


def _export_rings(geometry: ogr.Geometry) -> list[bytes]:
    return split_rings(bytes(geometry.ExportToWkb(ogr.wkbNDR)))


def _is_valid_polygon(polygon: ogr.Geometry) -> bool:
    try:
        return polygon.IsValid()
    except RuntimeError:  # GEOS raises on an unclosed ring
        return False


def _repair_polygon(polygon: ogr.Geometry) -> list[_Part]:
    """Return the polygons that replace an invalid one; none if it cannot be repaired."""
    try:
        polygon.CloseRings()
        rings = _export_rings(polygon)
        if _is_too_complex_to_repair(rings):
            return [(POLYGON, rings)]  # rasterization fills it by the even-odd rule
        # The default method takes minutes on a polygon with many self-intersections.
        repaired = polygon.MakeValid(["METHOD=STRUCTURE"])
    except RuntimeError:
        return []
    # The repair turns a spike into a line string, which is not an intended label.
    return [
        (POLYGON, _export_rings(part))
        for geometry_type, part in _iterate_single_parts(repaired)
        if geometry_type == POLYGON
    ]


def _is_too_complex_to_repair(rings: list[bytes]) -> bool:
    ring_vertices = [decode_vertices(ring) for ring in rings]
    perimeter = sum(np.abs(np.diff(vertices, axis=0)).sum() for vertices in ring_vertices)
    extent = np.ptp(np.concatenate(ring_vertices), axis=0).sum()
    return perimeter > _MAX_REPAIRABLE_PERIMETER_RATIO * extent
