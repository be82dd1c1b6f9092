"""Vectorizing a class map into one polygon for each connected component, with its area."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from ...core.feedback import Feedback
from ...modelcard import ClassInfo
from ..grid.areas import SQUARE_METRES_PER_HECTARE, PixelAreas
from ..grid.georeference import to_map_coordinates
from ..grid.grid import Grid
from ..io.wkb import GeometryBatch
from .vector_output import OutputFeature

_POLYGONS_PER_BATCH = 2000


@dataclass(frozen=True)
class ClassPolygonLayer:
    """An `OutputLayer` that vectorizes a class map when its features are requested.

    Attributes:
        path: The class map, which need not exist until then.
        grid: The grid of the map.
        classes: The classes of all codes in the map.
        temporary_directory: Holds the polygons in pixel coordinates.
        feedback: Receives the progress.
    """

    path: str
    grid: Grid
    classes: Sequence[ClassInfo]
    temporary_directory: Path
    feedback: Feedback
    geometry_type = ogr.wkbPolygon

    @property
    def crs(self) -> str:
        """The CRS of the map."""
        return self.grid.crs

    @property
    def field_types(self) -> dict[str, type]:
        """The class code, the class name and the area, which is NULL without a CRS."""
        return {"code": int, "name": str, "hectares": float}

    @property
    def blank_fields(self) -> set[str]:
        """An empty set: the user fills in no field."""
        return set()

    def iterate_features(self) -> Iterator[OutputFeature]:
        """Vectorize the map, and yield each polygon in map coordinates."""
        dataset = gdal.GetDriverByName("SQLite").Create(
            str(self.temporary_directory / "polygons.sqlite"), 0, 0, 0, gdal.GDT_Unknown
        )
        layer = self._polygonize_map(dataset)
        code_to_name = {info.code: info.name for info in self.classes}
        pixel_areas = PixelAreas.from_grid(self.grid)
        total_count = layer.GetFeatureCount()
        completed_count = 0
        feature_iterator = iter(layer.GetNextFeature, None)
        while features := list(islice(feature_iterator, _POLYGONS_PER_BATCH)):
            completed_count += len(features)
            self.feedback.report_progress(0.5 + 0.5 * completed_count / total_count)
            batch = GeometryBatch(
                [feature.GetGeometryRef().ExportToWkb(ogr.wkbNDR) for feature in features]
            )
            corners = batch.get_vertices()
            hectares: list[float | None] = [None] * len(features)
            if pixel_areas:
                hectares = _compute_hectares(batch, corners, pixel_areas).tolist()
            batch.set_vertices(to_map_coordinates(self.grid, corners))
            for feature, wkb, area in zip(features, batch.to_wkb_list(), hectares, strict=True):
                code = feature.GetFieldAsInteger(0)
                yield wkb, (code, code_to_name[code], area)

    def _polygonize_map(self, dataset: gdal.Dataset) -> ogr.Layer:
        """Add the polygons to `dataset` in pixel coordinates, which suit any georeferencing."""
        layer = dataset.CreateLayer("polygons", None, ogr.wkbPolygon)
        layer.CreateField(ogr.FieldDefn("code", ogr.OFTInteger))
        raster = gdal.Translate("", self.path, format="VRT")
        raster.SetGeoTransform((0, 1, 0, 0, 0, 1))
        band = raster.GetRasterBand(1)

        def report_progress(fraction: float, *_: object) -> bool:
            # A GDAL callback must not raise; it cancels by returning False.
            self.feedback.show(0.5 * fraction, "")
            return not self.feedback.cancelled()

        dataset.StartTransaction()
        try:
            gdal.Polygonize(band, band.GetMaskBand(), layer, 0, callback=report_progress)
        finally:
            self.feedback.check_cancelled()
        dataset.CommitTransaction()
        layer.ResetReading()
        return layer


def _compute_hectares(
    batch: GeometryBatch, corners: np.ndarray, pixel_areas: PixelAreas
) -> np.ndarray:
    """Return the ground area of each polygon of `batch`, whose vertices are the pixel `corners`.

    By Green's theorem, a ring's area is the sum over its horizontal edges of the change in the
    cumulative pixel area. This is exact even if the pixels differ in area.
    """
    edge_starts = corners.round().astype(np.int64)
    edge_ends = np.column_stack([np.roll(edge_starts[:, 0], -1), edge_starts[:, 1]])
    edge_areas = pixel_areas.compute_cumulative_areas(edge_ends)
    edge_areas -= pixel_areas.compute_cumulative_areas(edge_starts)
    edge_areas[batch.ring_starts - 1] = 0  # no edge leads from one ring to the next
    ring_areas = np.abs(np.add.reduceat(edge_areas, batch.ring_starts))
    is_hole = np.diff(batch.ring_geometry_indices, prepend=-1) == 0
    ring_areas[is_hole] *= -1
    areas = np.bincount(batch.ring_geometry_indices, ring_areas)
    return (areas / SQUARE_METRES_PER_HECTARE).round(10)
