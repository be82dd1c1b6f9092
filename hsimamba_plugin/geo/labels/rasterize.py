"""Rasterizing geometries window by window, so that the cost does not depend on the grid's size."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import gdal, ogr

from ...core.feedback import Feedback
from ...core.window import Window
from ..grid.grid import Grid
from ..io.gdal_context import translate_gdal_errors
from ..io.wkb import LINE_STRING, POINT, POLYGON, encode_rings
from .geometry import GeometryParts
from .vertex_runs import VertexRuns, compute_bounding_boxes

_DEFAULT_TILE_SIZE = 512
_MAX_UNSIMPLIFIED_VERTICES = 1000  # in one part
_PARTS_PER_BATCH = 5000  # between two checks for cancellation

# Row indices, column indices and part indices, each of shape (pixel,).
PixelBatch = tuple[np.ndarray, np.ndarray, np.ndarray]
_TileIndex = tuple[int, int]


def _burn_geometries(
    window: Window, geometries: Sequence[tuple[int, ogr.Geometry]], all_touched: bool = False
) -> np.ndarray:
    """Return the value of the last of the (value, geometry) pairs on each pixel, or -1."""
    raster = gdal.GetDriverByName("MEM").Create("", window.width, window.height, 1, gdal.GDT_Int32)
    raster.SetGeoTransform((window.col, 1, 0, window.row, 0, 1))
    raster.GetRasterBand(1).Fill(-1)
    vector_dataset = ogr.GetDriverByName("Memory").CreateDataSource("")
    layer = vector_dataset.CreateLayer("geometries")
    layer.CreateField(ogr.FieldDefn("value", ogr.OFTInteger))
    feature = ogr.Feature(layer.GetLayerDefn())
    for value, geometry in geometries:
        feature.SetFID(-1)
        feature.SetFieldInteger64(0, value)
        feature.SetGeometry(geometry)
        layer.CreateFeature(feature)
    options = ["ATTRIBUTE=value", f"ALL_TOUCHED={'TRUE' if all_touched else 'FALSE'}"]
    gdal.RasterizeLayer(raster, [1], layer, options=options)
    return raster.ReadAsArray()


class _Rasterizer:
    """Geometry parts in pixel coordinates, with their bounding boxes."""

    def __init__(self, parts: GeometryParts, pixel_vertices: np.ndarray) -> None:
        self._parts = parts
        # Rounding removes reprojection error, which could move a vertex across a pixel's edge.
        self._vertices = np.round(pixel_vertices, 6)
        self._min_corners, self._max_corners = compute_bounding_boxes(
            self._vertices, parts.vertex_offsets
        )
        self._vertex_ends = np.append(parts.vertex_offsets[1:], len(pixel_vertices))
        self._vertex_runs: dict[int, VertexRuns] = {}

    def _build_geometry(self, part_index: int, window: Window | None = None) -> ogr.Geometry:
        """Return a line string or polygon, which may be simplified outside `window`."""
        ring_sizes = self._parts.ring_sizes[part_index]
        start = self._parts.vertex_offsets[part_index]
        vertices = self._vertices[start : self._vertex_ends[part_index]]
        if window and len(vertices) > _MAX_UNSIMPLIFIED_VERTICES:
            if part_index not in self._vertex_runs:
                self._vertex_runs[part_index] = VertexRuns(ring_sizes, vertices)
            ring_sizes, vertices = self._vertex_runs[part_index].simplify_outside(window.pad(1))
        wkb = encode_rings(self._parts.geometry_types[part_index], ring_sizes, vertices)
        return ogr.CreateGeometryFromWkb(wkb)


class PolygonRasterizer(_Rasterizer):
    """Rasterizes the polygons among some geometry parts into any window.

    Args:
        parts: The geometries. Points and line strings are ignored.
        pixel_vertices: Their vertices as fractional columns and rows, shape (vertex, 2).
    """

    def find_candidates(self, window: Window) -> np.ndarray:
        """Return the indices of the polygons whose bounding boxes intersect `window`."""
        overlaps = self._max_corners > (window.col, window.row)
        overlaps &= self._min_corners < (window.right, window.bottom)
        return np.flatnonzero(overlaps.all(axis=1) & (self._parts.geometry_types == POLYGON))

    def get_corners(self, part_indices: np.ndarray) -> np.ndarray:
        """Return the corners of the bounding boxes of `part_indices`, shape (2 * part, 2)."""
        return np.concatenate([self._min_corners[part_indices], self._max_corners[part_indices]])

    def get_bounding_window(self, part_indices: np.ndarray) -> Window:
        """Return the smallest window that contains the parts at `part_indices`."""
        col, row = map(int, np.floor(self._min_corners[part_indices].min(axis=0)))
        right, bottom = map(int, np.ceil(self._max_corners[part_indices].max(axis=0)))
        return Window(row, col, bottom - row, right - col)

    @translate_gdal_errors("Cannot rasterize the polygons")
    def rasterize(self, window: Window, part_indices: np.ndarray | None = None) -> np.ndarray:
        """Return the index of the part that covers each pixel's centre, or -1 if none does.

        Args:
            window: The pixels to rasterize. The result has its height and width.
            part_indices: The polygons to draw, by default all. Later ones overwrite earlier ones.
        """
        if part_indices is None:
            part_indices = self.find_candidates(window)
        if not len(part_indices):
            return np.full((window.height, window.width), -1)
        geometries = [
            (index, self._build_geometry(index, window)) for index in part_indices.tolist()
        ]
        return _burn_geometries(window, geometries)


class LabelRasterizer(_Rasterizer):
    """Rasterizes labelled points, lines and polygons, omitting pixels where classes overlap.

    Parts are ranked by class and then by geometry, so the result does not depend on the order of
    the features. A pixel has one class if its lowest and highest ranked parts have the same class.

    Args:
        parts: The geometries.
        pixel_vertices: Their vertices as fractional columns and rows, shape (vertex, 2).
        class_codes: Each part's class, shape (part,).
        grid: The grid to rasterize on.
        tile_size: The side of the tiles that are rasterized at once, in pixels.

    Attributes:
        is_on_grid: Whether each part labels a pixel or overlaps another class, shape (part,).
        overlap_count: The number of pixels that were omitted because classes overlap.
        subpixel_parts: The polygons that cover no pixel centre, and label one pixel instead.
    """

    def __init__(
        self,
        parts: GeometryParts,
        pixel_vertices: np.ndarray,
        class_codes: np.ndarray,
        grid: Grid,
        tile_size: int = _DEFAULT_TILE_SIZE,
    ) -> None:
        super().__init__(parts, pixel_vertices)
        self._class_codes = class_codes
        self._grid = grid
        self._tile_size = tile_size
        sort_keys = (*self._max_corners.T, *self._min_corners.T, -parts.geometry_types, class_codes)
        self._rank_to_part = np.lexsort(sort_keys)
        self._part_to_rank = np.argsort(self._rank_to_part)

        overlaps = (self._max_corners >= 0) & (self._min_corners < (grid.width, grid.height))
        is_candidate = (overlaps & np.isfinite(self._max_corners - self._min_corners)).all(axis=1)
        self._candidates = self._rank_to_part[is_candidate[self._rank_to_part]]

        self.is_on_grid = np.zeros(len(class_codes), bool)
        self.overlap_count = 0
        self.subpixel_parts: list[int] = []

    def iterate_pixels(self, feedback: Feedback) -> Iterator[PixelBatch]:
        """Yield the labelled pixels of each tile, and report progress to `feedback`.

        The attributes are complete once the iterator is exhausted.
        """
        tile_to_parts = self._group_parts_by_tile()
        coverage = {}
        for number, (tile, part_list) in enumerate(tile_to_parts.items()):
            feedback.report_progress(number / len(tile_to_parts))
            part_indices = np.array(part_list)
            window = self._get_tile_window(tile, part_indices)
            min_ranks, max_ranks = self._rasterize_ranks(window, part_indices, feedback)
            coverage[tile] = (window, np.packbits(max_ranks >= 0))
            yield self._drop_overlaps(window, min_ranks, max_ranks)
        yield from self._label_subpixel_polygons(coverage, feedback)

    def _group_parts_by_tile(self) -> dict[_TileIndex, list[int]]:
        """Return the parts whose bounding boxes intersect each tile, in order of rank."""
        last_pixel = (self._grid.width - 1, self._grid.height - 1)
        first_tiles, last_tiles = (
            (np.clip(corners[self._candidates], 0, last_pixel) // self._tile_size).astype(int)
            for corners in (self._min_corners, self._max_corners)
        )
        tile_to_parts: dict[_TileIndex, list[int]] = defaultdict(list)
        for part_index, (left, top), (right, bottom) in zip(
            self._candidates.tolist(), first_tiles.tolist(), last_tiles.tolist(), strict=True
        ):
            for tile_row in range(top, bottom + 1):
                for tile_col in range(left, right + 1):
                    tile_to_parts[tile_row, tile_col].append(part_index)
        return tile_to_parts

    def _get_tile_window(self, tile: _TileIndex, part_indices: np.ndarray) -> Window:
        """Return the tile's window, cropped to the grid and to the parts' bounding box."""
        col, row = map(int, np.floor(self._min_corners[part_indices].min(axis=0)))
        right, bottom = map(int, np.floor(self._max_corners[part_indices].max(axis=0)) + 1)
        size = self._tile_size
        window = Window(tile[0] * size, tile[1] * size, size, size).intersect(self._grid.window)
        return window.intersect(Window(row, col, bottom - row, right - col))

    def _rasterize_ranks(
        self, window: Window, part_indices: np.ndarray, feedback: Feedback
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest rank on each pixel. The highest is -1 if there is none."""
        min_ranks = np.full((window.height, window.width), len(self._part_to_rank), np.int32)
        max_ranks = np.full_like(min_ranks, -1)
        geometry_types = self._parts.geometry_types[part_indices]

        points = part_indices[geometry_types == POINT]
        cols, rows = (np.floor(self._min_corners[points]).astype(int) - (window.col, window.row)).T
        np.minimum.at(min_ranks, (rows, cols), self._part_to_rank[points])
        np.maximum.at(max_ranks, (rows, cols), self._part_to_rank[points])
        self.is_on_grid[points] = True

        for geometry_type in (LINE_STRING, POLYGON):
            selected = part_indices[geometry_types == geometry_type]
            all_touched = geometry_type == LINE_STRING
            for start in range(0, len(selected), _PARTS_PER_BATCH):
                feedback.check_cancelled()
                # GDAL would clip large class codes, so ranks are burnt: once in each order.
                geometries = [
                    (int(self._part_to_rank[index]), self._build_geometry(index, window))
                    for index in selected[start : start + _PARTS_PER_BATCH]
                ]
                lowest = _burn_geometries(window, geometries[::-1], all_touched)
                highest = _burn_geometries(window, geometries, all_touched)
                np.minimum(min_ranks, lowest, out=min_ranks, where=lowest >= 0)
                np.maximum(max_ranks, highest, out=max_ranks)
                for ranks in (lowest, highest):
                    self.is_on_grid[self._rank_to_part[ranks[ranks >= 0]]] = True
        return min_ranks, max_ranks

    def _drop_overlaps(
        self, window: Window, min_ranks: np.ndarray, max_ranks: np.ndarray
    ) -> PixelBatch:
        """Return the pixels that have exactly one class, each with its highest ranked part."""
        rows, cols = np.nonzero(max_ranks >= 0)
        first_parts = self._rank_to_part[min_ranks[rows, cols]]
        last_parts = self._rank_to_part[max_ranks[rows, cols]]
        keep_mask = self._class_codes[first_parts] == self._class_codes[last_parts]
        self.overlap_count += int((~keep_mask).sum())
        return rows[keep_mask] + window.row, cols[keep_mask] + window.col, last_parts[keep_mask]

    def _label_subpixel_polygons(
        self, coverage: dict[_TileIndex, tuple[Window, np.ndarray]], feedback: Feedback
    ) -> Iterator[PixelBatch]:
        """Label the pixel under the interior point of each feature that has none, if it is free.

        Args:
            coverage: For each tile, its window and the packed bit mask of its covered pixels.
            feedback: Can cancel the job.
        """
        pixel_to_parts: dict[tuple[int, int], list[int]] = defaultdict(list)
        for row, col, part_index in self._find_interior_pixels(feedback):
            self.is_on_grid[part_index] = True
            window, packed_mask = coverage[row // self._tile_size, col // self._tile_size]
            byte_index, bit = divmod((row - window.row) * window.width + col - window.col, 8)
            is_covered = packed_mask[byte_index] & (0x80 >> bit)
            if not is_covered:
                pixel_to_parts[row, col].append(part_index)

        labelled_pixels = [
            (row, col, max(part_list, key=self._part_to_rank.__getitem__))
            for (row, col), part_list in pixel_to_parts.items()
            if len({self._class_codes[index] for index in part_list}) == 1
        ]
        self.overlap_count += len(pixel_to_parts) - len(labelled_pixels)
        self.subpixel_parts = [part_index for _, _, part_index in labelled_pixels]
        if labelled_pixels:
            rows, cols, part_indices = np.array(labelled_pixels).T
            yield rows, cols, part_indices

    def _find_interior_pixels(self, feedback: Feedback) -> list[tuple[int, int, int]]:
        """Return the row, column and index of the largest polygon of each feature with no pixel."""
        feature_indices = self._parts.feature_indices
        has_pixels = np.isin(feature_indices[self._candidates], feature_indices[self.is_on_grid])
        is_polygon = self._parts.geometry_types[self._candidates] == POLYGON
        largest: dict[int, tuple[float, int, int, int]] = {}
        for part_index in self._candidates[is_polygon & ~has_pixels].tolist():
            feedback.check_cancelled()
            polygon = self._build_geometry(part_index)
            col, row = map(int, np.floor(polygon.PointOnSurface().GetPoint_2D()))
            if 0 <= row < self._grid.height and 0 <= col < self._grid.width:
                candidate = (polygon.GetArea(), row, col, part_index)
                feature_index = feature_indices[part_index]
                largest[feature_index] = max(candidate, largest.get(feature_index, candidate))
        return [(row, col, part_index) for _, row, col, part_index in largest.values()]
