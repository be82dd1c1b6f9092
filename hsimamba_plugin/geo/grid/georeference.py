"""Conversions between pixel coordinates, map coordinates and coordinate reference systems."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from osgeo import gdal, osr

from ...core.errors import UserError
from ...core.window import Window
from ..io.gdal_context import translate_gdal_errors
from .grid import Extent, Grid

# GDAL reports this for a raster without a geotransform.
_IDENTITY_TRANSFORM = (0, 1, 0, 0, 0, 1)
# QGIS draws a raster without a georeference with this geotransform.
_FALLBACK_TRANSFORM = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)
_RECTANGLE_POINT_COUNT = 21  # per side
_EDGE_TOLERANCE = 1e-3  # pixels; a coordinate this close to a pixel edge lies on that edge


@translate_gdal_errors("Cannot read the georeference")
def read_grid(dataset: gdal.Dataset, crs: str = "") -> Grid:
    """Return the grid of a raster, from its geotransform, or else its GCPs, or else its RPCs.

    Args:
        dataset: The raster.
        crs: WKT that overrides the raster's CRS, or empty to keep it.

    Raises:
        UserError: If the geotransform is singular.
    """
    shape = dataset.RasterYSize, dataset.RasterXSize
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform and tuple(transform) != _IDENTITY_TRANSFORM:
        if transform[1] * transform[5] == transform[2] * transform[4]:
            description = dataset.GetDescription()
            name = "The raster" if description.startswith("<") else description  # an inline VRT
            raise UserError(f"{name} has a pixel size of zero. Georeference it again.")
        return Grid(*shape, tuple(transform), crs or dataset.GetProjection())
    if dataset.GetGCPCount():
        gcps = tuple(
            (gcp.GCPPixel, gcp.GCPLine, gcp.GCPX, gcp.GCPY, gcp.GCPZ) for gcp in dataset.GetGCPs()
        )
        return Grid(*shape, None, crs or dataset.GetGCPProjection(), gcps)
    if rpc := dataset.GetMetadata("RPC"):
        return Grid(*shape, None, osr.SRS_WKT_WGS84_LAT_LONG, rpc=tuple(rpc.items()))
    return Grid(*shape, None, crs or dataset.GetProjection())


def write_grid(dataset: gdal.Dataset, grid: Grid) -> None:
    """Write the CRS and the geotransform, GCPs or RPCs of `grid` to `dataset`."""
    if grid.gcps:
        gcps = [gdal.GCP(x, y, z, col, row) for col, row, x, y, z in grid.gcps]
        dataset.SetGCPs(gcps, grid.crs)
    elif grid.rpc:
        dataset.SetMetadata(dict(grid.rpc), "RPC")
    elif grid.crs:
        dataset.SetProjection(grid.crs)
    if grid.transform:
        dataset.SetGeoTransform(grid.transform)


def is_georeferenced(grid: Grid) -> bool:
    """Return whether `grid` has a geotransform, GCPs or RPCs."""
    return bool(grid.transform or grid.gcps or grid.rpc)


def crop_grid(grid: Grid, window: Window) -> Grid:
    """Return the grid of `window`, whose pixels keep the map coordinates that `grid` gives them."""
    if window == grid.window:
        return grid
    grid = replace(grid, height=window.height, width=window.width)
    if grid.gcps:
        gcps = tuple((col - window.col, row - window.row, *xyz) for col, row, *xyz in grid.gcps)
        return replace(grid, gcps=gcps)
    if grid.rpc:
        rpc = dict(grid.rpc)
        for key, shift in (("LINE_OFF", window.row), ("SAMP_OFF", window.col)):
            rpc[key] = repr(float(rpc[key].split()[0]) - shift)
        return replace(grid, rpc=tuple(rpc.items()))
    transform = grid.transform or _FALLBACK_TRANSFORM
    origin_x, origin_y = gdal.ApplyGeoTransform(transform, window.col, window.row)
    return replace(grid, transform=(origin_x, *transform[1:3], origin_y, *transform[4:]))


def create_spatial_reference(crs: str) -> osr.SpatialReference:
    """Return the spatial reference of the WKT `crs`, always in (east, north) axis order."""
    reference = osr.SpatialReference(crs)
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


@translate_gdal_errors("Cannot read the CRS")
def get_crs_name(crs: str) -> str:
    """Return the name of the WKT `crs`."""
    return create_spatial_reference(crs).GetName()


@translate_gdal_errors("Cannot transform between the two coordinate systems")
def create_transformation(source_crs: str, target_crs: str) -> osr.CoordinateTransformation | None:
    """Return the transformation from the WKT `source_crs` to the WKT `target_crs`.

    Returns:
        None if coordinates need no change: the two are equivalent, or one is empty or local.
    """
    if not source_crs or not target_crs or source_crs == target_crs:
        return None
    source = create_spatial_reference(source_crs)
    target = create_spatial_reference(target_crs)
    if source.IsLocal() or target.IsLocal() or source.IsSame(target):
        return None
    return osr.CoordinateTransformation(source, target)


def reproject_points(
    points: np.ndarray, transformation: osr.CoordinateTransformation | None
) -> np.ndarray:
    """Transform points to another CRS. Those outside the domain of that CRS become NaN.

    Args:
        points: Map coordinates (x, y), shape (point, 2).
        transformation: The result of `create_transformation`. None returns `points` unchanged.
    """
    if transformation is None or not len(points):
        return points
    with translate_gdal_errors("Cannot transform coordinates"):
        try:
            transformed = np.array(transformation.TransformPoints(points.tolist()))[:, :2]
        except RuntimeError:  # one invalid point fails the entire call, so bisect
            if len(points) == 1:
                return np.full((1, 2), np.nan)
            halves = np.array_split(points, 2)
            return np.concatenate([reproject_points(half, transformation) for half in halves])
    return np.where(np.isfinite(transformed), transformed, np.nan)


def to_map_coordinates(grid: Grid, pixels: np.ndarray) -> np.ndarray:
    """Convert pixel coordinates to map coordinates (x, y), shape (point, 2).

    Args:
        grid: The grid that defines both coordinate systems.
        pixels: Fractional (column, row), shape (point, 2).
    """
    if grid.gcps or grid.rpc:
        return _apply_gdal_transformer(grid, pixels, inverse=False)
    affine = np.reshape(grid.transform or _FALLBACK_TRANSFORM, (2, 3))
    return pixels[:, :1] * affine[:, 1] + pixels[:, 1:] * affine[:, 2] + affine[:, 0]


def to_pixel_coordinates(
    grid: Grid, points: np.ndarray, geometry_starts: np.ndarray | None = None
) -> np.ndarray:
    """Convert map coordinates to fractional pixel coordinates (column, row), shape (point, 2).

    Args:
        grid: The grid that defines both coordinate systems.
        points: Map coordinates (x, y), shape (point, 2).
        geometry_starts: See `unwrap_longitudes`.
    """
    points = unwrap_longitudes(grid, points, geometry_starts)
    if grid.gcps or grid.rpc:
        return _apply_gdal_transformer(grid, points, inverse=True)
    affine = np.reshape(grid.transform or _FALLBACK_TRANSFORM, (2, 3))
    inverse = np.linalg.inv(affine[:, 1:])
    offsets = points - affine[:, 0]
    return offsets[:, :1] * inverse[:, 0] + offsets[:, 1:] * inverse[:, 1]


def get_grid_centre(grid: Grid) -> np.ndarray:
    """Return the map coordinates of the centre of `grid`, shape (1, 2)."""
    return to_map_coordinates(grid, np.array([[grid.width / 2, grid.height / 2]]))


def unwrap_longitudes(
    grid: Grid, points: np.ndarray, geometry_starts: np.ndarray | None = None
) -> np.ndarray:
    """Shift longitudes by multiples of 360 degrees towards a grid, such as from -179 to 181.

    Args:
        grid: The reference grid. Unless its CRS is geographic, `points` are returned unchanged.
        points: Map coordinates (x, y), shape (point, 2).
        geometry_starts: Index of each geometry's first vertex, so that its vertices shift together.
            None shifts each point independently.
    """
    if not len(points) or not is_georeferenced(grid):
        return points
    period = _get_longitude_period(grid.crs)
    if not period:
        return points
    longitudes = points[:, 0].copy()
    anchors = longitudes
    if geometry_starts is not None:
        # Bring each vertex within half a period of its geometry's first, unless the geometry spans
        # the globe.
        vertex_counts = np.diff(geometry_starts, append=len(longitudes))
        anchors = np.repeat(longitudes[geometry_starts], vertex_counts)
        offsets = longitudes - anchors
        longitudes -= period * np.round(offsets / period) * (np.abs(offsets) < period - 1e-7)
    # Larger values are not longitudes, and must not be wrapped onto the grid by accident.
    is_longitude = np.abs(anchors) <= 1.5 * period
    centre_longitude = get_grid_centre(grid)[0, 0]
    longitudes -= period * np.round((anchors - centre_longitude) / period) * is_longitude
    return np.column_stack([longitudes, points[:, 1]])


@lru_cache(16)
@translate_gdal_errors("Cannot read the CRS")
def _get_longitude_period(crs: str) -> float:
    """Return a full circle in the angular unit of `crs`, such as 360; 0 unless it is geographic."""
    reference = create_spatial_reference(crs)
    if not crs or not reference.IsGeographic():
        return 0
    return round(2 * math.pi / reference.GetAngularUnits(), 6)


def get_transformer_options(*grids: Grid) -> list[str]:
    """Return GDAL transformer options that set the height of the first of `grids` with RPCs.

    QGIS draws such an image at the RPCs' mean height, whereas GDAL defaults to sea level.
    """
    for grid in grids:
        if height := dict(grid.rpc).get("HEIGHT_OFF"):
            return [f"RPC_HEIGHT={height.split()[0]}"]
    return []


@translate_gdal_errors("Cannot use the raster's control points")
def _apply_gdal_transformer(grid: Grid, points: np.ndarray, inverse: bool) -> np.ndarray:
    """Transform pixel to map coordinates, or the `inverse`, by GCPs or RPCs. Failures are NaN."""
    dataset = gdal.GetDriverByName("VRT").Create("", grid.width, grid.height, 0)
    write_grid(dataset, grid)
    transformer = gdal.Transformer(dataset, None, get_transformer_options(grid))
    transformed, success_flags = transformer.TransformPoints(inverse, points.tolist())
    is_valid = np.array(success_flags, bool)
    return np.where(is_valid[:, None], np.reshape(transformed, (-1, 3))[:, :2], np.nan)


def get_pixel_centres(
    grid: Grid, rows: np.ndarray, cols: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the map x and y of the centres of the pixels of `grid` at `rows` and `cols`."""
    x, y = to_map_coordinates(grid, np.column_stack([cols, rows]) + 0.5).T
    return x, y


def get_pixel_corners(grid: Grid, row: int, col: int) -> list[list[float]]:
    """Return the map [x, y] of the four corners of the pixel of `grid` at `row` and `col`."""
    unit_square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    return to_map_coordinates(grid, unit_square + (col, row)).tolist()


def sample_rectangle(xmin: float, ymin: float, xmax: float, ymax: float) -> np.ndarray:
    """Return a lattice of points, shape (point, 2), from (`xmin`, `ymin`) to (`xmax`, `ymax`).

    The corners alone do not bound a rectangle after reprojection, which bends its edges.
    """
    x, y = np.meshgrid(
        np.linspace(xmin, xmax, _RECTANGLE_POINT_COUNT),
        np.linspace(ymin, ymax, _RECTANGLE_POINT_COUNT),
    )
    return np.column_stack([x.ravel(), y.ravel()])


def compute_covering_window(pixels: np.ndarray, grid: Grid) -> Window:
    """Return the smallest window that covers some points, clipped to a grid. It may be empty.

    Args:
        pixels: Fractional (column, row), shape (point, 2). Non-finite points are ignored.
        grid: The grid to clip to.
    """
    pixels = pixels[np.isfinite(pixels).all(axis=1)]
    if not len(pixels):
        return Window(0, 0, 0, 0)
    col, row = (math.floor(value + _EDGE_TOLERANCE) for value in pixels.min(axis=0))
    right, bottom = (math.ceil(value - _EDGE_TOLERANCE) for value in pixels.max(axis=0))
    return Window(row, col, bottom - row, right - col).intersect(grid.window)


def compute_extent_window(grid: Grid, extent: Extent | None) -> Window:
    """Return the window of the pixels of `grid` that `extent` touches; all of them if it is None.

    Raises:
        UserError: If the extent does not intersect the grid.
    """
    if extent is None:
        return grid.window
    bounds = np.array([extent.xmin, extent.ymin, extent.xmax, extent.ymax])
    if to_extent_crs := create_transformation(grid.crs, extent.crs):
        # Clip to the grid first, as most of a global extent is undefined in a local projection.
        grid_points = to_map_coordinates(grid, sample_rectangle(0, 0, grid.width, grid.height))
        grid_points = reproject_points(grid_points, to_extent_crs)
        lower = np.fmin.reduce(grid_points)
        upper = np.fmax.reduce(grid_points)
        margin = (upper - lower) / 10
        bounds = np.clip(bounds, np.tile(lower - margin, 2), np.tile(upper + margin, 2))
    to_grid_crs = create_transformation(extent.crs, grid.crs)
    points = reproject_points(sample_rectangle(*bounds), to_grid_crs)
    window = compute_covering_window(to_pixel_coordinates(grid, points), grid)
    if not window.area:
        raise UserError(
            "The extent lies outside the image. Set an extent that overlaps it, or omit it.",
            options={"extent": [extent.xmin, extent.ymin, extent.xmax, extent.ymax]},
        )
    return window
