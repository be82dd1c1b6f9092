"""Pixel grids, and rectangles in map coordinates."""

from dataclasses import dataclass

from ...core.window import Window


@dataclass(frozen=True)
class Grid:
    """The size and georeference of a raster.

    Models and maps store a grid under the explicit keys in `footprint.py`.

    Attributes:
        height: Number of rows.
        width: Number of columns.
        transform: GDAL's six-coefficient geotransform, or None if there is none.
        crs: WKT, or empty if there is no CRS.
        gcps: Ground control points as (column, row, x, y, z), used instead of `transform`.
        rpc: Key-value pairs of GDAL's RPC metadata, used instead of `transform`.
    """

    height: int
    width: int
    transform: tuple[float, ...] | None
    crs: str
    gcps: tuple[tuple[float, ...], ...] = ()
    rpc: tuple[tuple[str, str], ...] = ()

    @property
    def window(self) -> Window:
        """The window of all pixels."""
        return Window(0, 0, self.height, self.width)


@dataclass(frozen=True)
class Extent:
    """A rectangle in map coordinates.

    Attributes:
        xmin: Left edge.
        ymin: Bottom edge.
        xmax: Right edge.
        ymax: Top edge.
        crs: WKT, or empty for the CRS of the raster that the extent is applied to.
    """

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    crs: str = ""
