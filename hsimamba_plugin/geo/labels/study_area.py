"""Masks from study area polygons, optionally combined with a mask raster."""

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT
from ...core.redaction import redact_path
from ...core.sources import MaskSource, VectorLabels
from ...core.window import Window
from ..grid.georeference import compute_covering_window
from ..grid.grid import Grid
from ..image.mask import Mask, RasterFilter
from ..io.gdal_context import translate_gdal_errors
from .geometry import GeometryParts
from .rasterize import PolygonRasterizer


def open_mask(source: MaskSource | None, grid: Grid) -> Mask | None:
    """Open the raster and the polygons of `source` as a mask on `grid`; None if it has neither."""
    if not source:
        return None
    raster_filter = None
    if source.raster:
        raster_filter = RasterFilter(source.raster, grid, source.values, source.buffer)
    study_area = StudyArea(source.polygons, grid) if source.polygons else None
    return Mask(grid, raster_filter, study_area)


class StudyArea:
    """A mask that keeps the pixels whose centres lie in any polygon of a layer.

    Args:
        layer: The polygons, in any CRS.
        grid: The grid of the image.

    Attributes:
        name: The name of the layer's file, for messages.
        files: The layer's files, which no output may overwrite.
        window: The part of the grid outside which no pixel is kept.

    Raises:
        UserError: If `layer` has no polygons.
    """

    @translate_gdal_errors("Cannot locate the study area on the image")
    def __init__(self, layer: VectorLabels, grid: Grid) -> None:
        self.name = redact_path(layer.file)
        self.files = layer.files
        parts = GeometryParts(layer.features, SILENT)
        if not parts.has_polygons:
            raise UserError(
                f"{self.name} has no polygons. Use a polygon layer as the study area.",
                options={"mask_polygons": self.name},
            )
        self._rasterizer = PolygonRasterizer(parts, parts.to_pixel_coordinates(grid, layer.crs))
        corners = self._rasterizer.get_corners(self._rasterizer.find_candidates(grid.window))
        self.window = compute_covering_window(corners, grid)

    def read(self, window: Window) -> np.ndarray:
        """Return whether to keep each pixel of `window`, shape (height, width)."""
        return self._rasterizer.rasterize(window) >= 0
