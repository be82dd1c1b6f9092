"""Applying corrections, class merges and the minimum area to a map, tile by tile."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...core.errors import UserError, attribute_errors
from ...core.feedback import SILENT, Feedback, Message
from ...core.redaction import redact_path
from ...core.sources import VectorLabels
from ...core.window import Window
from ...geo.grid.areas import SQUARE_METRES_PER_HECTARE, PixelAreas
from ...geo.grid.grid import Grid
from ...geo.io.gdal_context import translate_gdal_errors
from ...geo.io.roles import MAP_BLOCK_SHAPE
from ...geo.labels.geometry import GeometryParts
from ...geo.labels.pixels import format_count, format_feature_ids
from ...geo.labels.rasterize import PolygonRasterizer
from ...geo.maps.reader import ClassMap
from ...geo.maps.sieve import NODATA_CLASS_INDEX, sieve_tiles
from ...options import FinishOptions
from .legend import PostprocessLegend

DEFAULT_TILE_SIZE = 1024
# The sieve measures areas in integer units, whose sums do not depend on the order of the tiles.
_AREA_UNITS_PER_PIXEL = 1024  # for a pixel of mean area
_MAX_AREA_UNITS = 2**50  # leaves space in an int64 for the sieve's class bits
_SIEVE_PROGRESS = 0.8  # the sieve's fraction of the progress bar


class MapEditor:
    """Corrects a map, merges its classes and sieves it, in that order.

    All rasters are uint8 indices into `legend.classes`, with `NODATA_CLASS_INDEX` for nodata.

    Args:
        class_map: The input map.
        legend: The map's legend, to which the corrections' classes and the merges are applied.
        corrections: Polygons that overwrite the map. Later ones overwrite earlier ones.
        options: The merge rules, the minimum area, and the classes that are exempt from it.

    Raises:
        UserError: If the corrections or an option are invalid for this map.
    """

    def __init__(
        self,
        class_map: ClassMap,
        legend: PostprocessLegend,
        corrections: VectorLabels | None,
        options: FinishOptions,
    ) -> None:
        self._class_map = class_map
        self._input_codes = [info.code for info in legend.classes]
        self._messages: list[Message] = []
        self._corrected_count = 0
        self._sieved_count = 0

        self._corrections = None
        if corrections and corrections.features:
            with attribute_errors("corrections", redact_path(corrections.file)):
                self._corrections = self._load_corrections(corrections, legend)

        with attribute_errors("merge", options.merge):
            legend.merge_classes(options.merge)
        self._merge_targets = np.full(NODATA_CLASS_INDEX + 1, NODATA_CLASS_INDEX, np.uint8)
        self._merge_targets[: len(legend.merge_targets)] = legend.merge_targets

        with attribute_errors("keep", options.keep):
            protected_indices = legend.create_finder().require_class_list(options.keep)
        self._is_protected_class = np.zeros(NODATA_CLASS_INDEX + 1, bool)
        self._is_protected_class[self._merge_targets[protected_indices]] = True

        self._pixel_areas = PixelAreas.from_grid(class_map.grid)
        self._min_area_units = self._convert_min_area(options.min_area) if options.min_area else 0

    def iterate_tiles(
        self, temporary_directory: Path, tile_size: int, feedback: Feedback
    ) -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
        """Yield each tile's window, and its class indices before and after editing.

        Args:
            temporary_directory: An existing directory for the sieve's files.
            tile_size: The square root of the approximate number of pixels in a tile.
            feedback: Receives the progress.
        """
        tiles = _split_into_tiles(self._class_map.grid, tile_size)
        sieved_tiles = None
        start_progress = 0.0
        if self._min_area_units:
            stage = feedback.create_stage(0, _SIEVE_PROGRESS)
            sieved_tiles = sieve_tiles(
                tiles, self._read_sieve_input, self._min_area_units, temporary_directory, stage
            )
            start_progress = _SIEVE_PROGRESS
        for index, tile in enumerate(tiles):
            original, edited, is_corrected = self._read_window(tile)
            result = next(sieved_tiles) if sieved_tiles else edited
            feedback.report_progress(start_progress + (1 - start_progress) * index / len(tiles))
            is_changed = is_corrected & (edited != self._merge_targets[original])
            self._corrected_count += int(is_changed.sum())
            self._sieved_count += int((result != edited).sum())
            yield tile, original, result

    def get_messages(self) -> list[Message]:
        """Return the log messages, which are complete once `iterate_tiles` is exhausted."""
        messages = list(self._messages)
        if self._corrections:
            pixel_text = format_count(self._corrected_count, "pixel")
            messages.append(Message.info(f"The corrections changed {pixel_text}."))
            unused_ids = self._corrections.get_unused_ids()
            if unused_ids:
                text = (
                    f"{format_feature_ids(unused_ids)} of the corrections: on no pixel of the map, "
                    "or covered by later ones."
                )
                messages.append(Message.warning(text))
        if self._min_area_units:
            pixel_text = format_count(self._sieved_count, "pixel")
            messages.append(Message.info(f"The minimum area changed {pixel_text}."))
        return messages

    @translate_gdal_errors("Cannot locate the corrections on the map")
    def _load_corrections(
        self, layer: VectorLabels, legend: PostprocessLegend
    ) -> "_CorrectionPolygons | None":
        """Return the corrections on the map's grid, or None if no feature has a geometry."""
        feature_class_indices = legend.add_corrections(layer)
        parts = GeometryParts(layer.features, SILENT)
        self._messages += [*layer.messages, *parts.messages]
        if not len(parts):
            return None
        if not parts.has_polygons:
            raise UserError(
                "The corrections contain no polygons. Draw polygons, or buffer the features."
            )
        return _CorrectionPolygons(layer, parts, feature_class_indices, self._class_map.grid)

    def _convert_min_area(self, hectares: float) -> int:
        """Convert the minimum area to the sieve's units."""
        if not self._pixel_areas:
            raise UserError(
                f"{self._class_map.name} has no CRS, so its area in hectares is unknown. Assign a "
                "CRS in Layer Properties, or omit the minimum area.",
                options={"min_area": hectares},
            )
        pixel_count = hectares * SQUARE_METRES_PER_HECTARE / self._pixel_areas.mean_area
        if pixel_count <= 1:
            pixel_hectares = self._pixel_areas.mean_area / SQUARE_METRES_PER_HECTARE
            text = f"One pixel covers {pixel_hectares:g} ha, so the minimum area has no effect."
            self._messages.append(Message.warning(text))
        # The tolerance keeps a component of exactly the minimum area, despite rounding errors.
        return min(math.ceil(_AREA_UNITS_PER_PIXEL * pixel_count * (1 - 1e-9)), _MAX_AREA_UNITS)

    def _read_window(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the original indices, those after correcting and merging, and a corrected mask."""
        codes, valid_mask = self._class_map.read(window)
        original = np.searchsorted(self._input_codes, codes).astype(np.uint8)
        original[~valid_mask] = NODATA_CLASS_INDEX
        corrected = original.copy()
        is_corrected = np.zeros(original.shape, bool)
        if self._corrections:
            is_corrected = self._corrections.apply_to_window(window, corrected, valid_mask)
        return original, self._merge_targets[corrected], is_corrected

    def _read_sieve_input(self, window: Window) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the class indices, the pixel areas and the protected pixels of `window`."""
        assert self._pixel_areas  # nosec B101
        _, class_indices, is_corrected = self._read_window(window)
        units_per_square_metre = _AREA_UNITS_PER_PIXEL / self._pixel_areas.mean_area
        areas = self._pixel_areas.compute_window_areas(window) * units_per_square_metre
        is_protected = is_corrected | self._is_protected_class[class_indices]
        return class_indices, areas.round().clip(1), is_protected


class _CorrectionPolygons:
    """Draws correction polygons into a map, and records which of them were visible."""

    def __init__(
        self,
        layer: VectorLabels,
        parts: GeometryParts,
        feature_class_indices: np.ndarray,
        grid: Grid,
    ) -> None:
        self._class_indices = feature_class_indices[parts.feature_indices]
        feature_ids = np.array([feature.id for feature in layer.features])
        self._feature_ids = feature_ids[parts.feature_indices]
        # A feature without a class has its own warning, so it is not reported as unused too.
        self._is_used = self._class_indices < 0
        self._rasterizer = PolygonRasterizer(parts, parts.to_pixel_coordinates(grid, layer.crs))

    def apply_to_window(
        self, window: Window, class_indices: np.ndarray, valid_mask: np.ndarray
    ) -> np.ndarray:
        """Overwrite the covered, valid pixels of `class_indices` in place; return their mask."""
        candidates = self._rasterizer.find_candidates(window)
        candidates = candidates[self._class_indices[candidates] >= 0]
        if not len(candidates):
            return np.zeros_like(valid_mask)
        part_indices = self._rasterizer.rasterize(window, candidates)
        is_corrected = (part_indices >= 0) & valid_mask
        class_indices[is_corrected] = self._class_indices[part_indices[is_corrected]]
        self._is_used[part_indices[is_corrected]] = True
        return is_corrected

    def get_unused_ids(self) -> list[int]:
        """Return the ids of the features that have not covered any pixel."""
        return np.setdiff1d(self._feature_ids, self._feature_ids[self._is_used]).tolist()


def _split_into_tiles(grid: Grid, tile_size: int) -> list[Window]:
    """Return tiles of about `tile_size` squared pixels, each made of whole blocks of the output."""
    block_height, block_width = MAP_BLOCK_SHAPE
    pixel_count = tile_size**2
    width = max(pixel_count // min(grid.height, tile_size) // block_width, 1) * block_width
    height = max(pixel_count // min(grid.width, width) // block_height, 1) * block_height
    return grid.window.split(height, width)
