"""Reprojection and repair of the geometries that the user draws."""

from collections.abc import Sequence
from typing import Any

from qgis.core import (
    QgsCoordinateTransform,
    QgsCsException,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsWkbTypes,
)

from ...core.errors import UserError


def create_polygon(corners: Sequence[Sequence[float]]) -> Any:
    """Return the polygon whose vertices are `corners`, a sequence of (x, y) pairs."""
    return QgsGeometry.fromPolygonXY([[QgsPointXY(x, y) for x, y in corners]])


def reproject_geometry(geometry: Any, source_crs: Any, target_crs: Any) -> Any:
    """Return a copy of `geometry`, transformed from `source_crs` to `target_crs`.

    The coordinates are unchanged if either CRS is unknown.

    Raises:
        UserError: If the geometry lies outside the domain of the transformation.
    """
    result = QgsGeometry(geometry)
    try:
        result.transform(QgsCoordinateTransform(source_crs, target_crs, QgsProject.instance()))
    except QgsCsException:
        raise UserError(
            "That location cannot be transformed to the layer's CRS. Zoom in."
        ) from None
    return result


def to_valid_polygon(geometry: Any, source_crs: Any, target_crs: Any) -> Any:
    """Return `geometry` as a valid polygon, transformed from `source_crs` to `target_crs`.

    A self-intersecting outline keeps all of its loops.

    Raises:
        UserError: If the result has no area.
    """
    polygon = reproject_geometry(geometry, source_crs, target_crs)
    if not polygon.isGeosValid():
        polygon = polygon.makeValid()
    polygon_type = QgsWkbTypes.GeometryType.PolygonGeometry
    if polygon.wkbType() == QgsWkbTypes.Type.GeometryCollection:
        polygon.convertGeometryCollectionToSubclass(polygon_type)
    if polygon.type() != polygon_type or not polygon.area() > 0:
        raise UserError("That outline has no area. Draw it around some pixels.")
    return polygon


def to_raster_polygon(geometry: Any, crs: Any, raster_layer: Any) -> Any:
    """Return `geometry`, which is in `crs`, as a valid polygon in the CRS of `raster_layer`.

    Raises:
        UserError: If the polygon has no area, or does not intersect the raster.
    """
    if crs != raster_layer.crs():  # straight edges become curves in another CRS
        geometry = geometry.densifyByCount(4)
    polygon = to_valid_polygon(geometry, crs, raster_layer.crs())
    if not polygon.intersects(raster_layer.extent()):
        raise UserError(f'That outline lies outside "{raster_layer.name()}". Draw on the image.')
    return polygon
