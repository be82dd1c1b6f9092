"""Tabulating each class's area before and after post-processing, in total or by zone."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT, Message
from ...core.redaction import escape_csv_formula, redact_path
from ...core.sources import VectorLabels
from ...core.window import Window
from ...geo.grid.areas import SQUARE_METRES_PER_HECTARE, PixelAreas
from ...geo.grid.grid import Grid
from ...geo.io.gdal_context import translate_gdal_errors
from ...geo.labels.geometry import GeometryParts
from ...geo.labels.rasterize import PolygonRasterizer
from ...geo.maps.sieve import NODATA_CLASS_INDEX
from ...legend.classes import normalize_text
from ...modelcard import ClassInfo

# Zones are shifted by this many pixels in x and y, so that a pixel centre on the border of two
# zones lies in exactly one of them. The components differ, so that this holds on diagonals too.
_TIE_BREAK_OFFSET = (1e-4, 0.7 * 1e-4)
_HEADER = ["code", "class", "hectares_before", "hectares_after", "pixels_before", "pixels_after"]
_EMPTY_ZONE_ROW: list[object] = ["", "", 0, 0, 0, 0]
# The axes of a class's sums, which have the shape (2, 2).
_AREA, _PIXELS = 0, 1
_BEFORE, _AFTER = 0, 1


class Zones:
    """Districts or parcels on a map's grid. Features with the same name form one zone.

    Args:
        layer: Polygons, which may overlap. They are named by the class field, or else by their ids.
        grid: The grid of the map.

    Attributes:
        names: The name of each zone, in the order of the features.
        messages: Log messages about the layer.

    Raises:
        UserError: If `layer` has no polygon on the map.
    """

    @translate_gdal_errors("Cannot locate the zones on the map")
    def __init__(self, layer: VectorLabels, grid: Grid) -> None:
        file_name = redact_path(layer.file)
        parts = GeometryParts(layer.features, SILENT)
        if not parts.has_polygons:
            raise UserError(f"{file_name} has no polygons. Use a polygon layer as the zones.")
        pixel_vertices = parts.to_pixel_coordinates(grid, layer.crs) + _TIE_BREAK_OFFSET
        self._rasterizer = PolygonRasterizer(parts, pixel_vertices)
        if not len(self._rasterizer.find_candidates(grid.window)):
            raise UserError(f"No zone of {file_name} lies on the map. Check its CRS.")

        name_to_index: dict[str, int] = {}
        feature_zones = []
        for feature in layer.features:
            name = normalize_text(feature.value).removesuffix(".0") if layer.field else ""
            name = name or f"Feature {feature.id}"
            feature_zones.append(name_to_index.setdefault(name, len(name_to_index)))
        self.names = list(name_to_index)
        # The appended element maps the part index -1 to the zone index -1.
        self._part_zones = np.append(np.array(feature_zones)[parts.feature_indices], -1)

        self.messages = [*layer.messages, *parts.messages]
        if layer.field:
            self.messages.append(Message.info(f"The zones are named by the field '{layer.field}'."))

    def iterate_rasters(self, window: Window) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield parts of `window`, each with its pixels' zone indices, or -1 outside the zones.

        There is one raster if no zones overlap within `window`, and otherwise one for each zone.
        """
        candidates = self._rasterizer.find_candidates(window)
        last_zones = self._part_zones[self._rasterizer.rasterize(window, candidates)]
        first_zones = self._part_zones[self._rasterizer.rasterize(window, candidates[::-1])]
        if (last_zones == first_zones).all():
            yield window, last_zones
            return
        candidates = candidates[np.argsort(self._part_zones[candidates], kind="stable")]
        zone_starts = np.flatnonzero(np.diff(self._part_zones[candidates])) + 1
        for part_indices in np.split(candidates, zone_starts):
            zone_window = self._rasterizer.get_bounding_window(part_indices).intersect(window)
            if zone_window.area:
                part_raster = self._rasterizer.rasterize(zone_window, part_indices)
                yield zone_window, self._part_zones[part_raster]


class AreaTable:
    """Accumulates each class's area and pixel count, window by window.

    Args:
        grid: The grid of the map.
        classes: The classes, in the order of the class indices.
        zones: The zones by which to subdivide the table, if any.
    """

    def __init__(self, grid: Grid, classes: Sequence[ClassInfo], zones: Zones | None) -> None:
        self._pixel_areas = PixelAreas.from_grid(grid)
        self._classes = classes
        self._zones = zones
        # Square metres and pixels, before and after: by class, and by zone and class.
        self._class_sums = np.zeros((len(classes), 2, 2))
        self._zone_sums: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros((2, 2)))
        self._unzoned_pixel_count = 0

    def add_window(self, window: Window, before: np.ndarray, after: np.ndarray) -> None:
        """Count the pixels of a window.

        Args:
            window: A window that overlaps none of the earlier ones.
            before: Class indices before post-processing, or `NODATA_CLASS_INDEX`, shape
                (height, width).
            after: The same after post-processing.
        """
        if self._pixel_areas:
            areas = self._pixel_areas.compute_window_areas(window)
        else:
            areas = np.zeros(before.shape)
        class_count = len(self._classes)
        for state, class_indices in ((_BEFORE, before.ravel()), (_AFTER, after.ravel())):
            class_areas = np.bincount(class_indices, areas.ravel(), minlength=class_count)
            pixel_counts = np.bincount(class_indices, minlength=class_count)
            self._class_sums[:, _AREA, state] += class_areas[:class_count]
            self._class_sums[:, _PIXELS, state] += pixel_counts[:class_count]
        if not self._zones:
            return

        valid_mask = before != NODATA_CLASS_INDEX
        is_unzoned = valid_mask.copy()
        for zone_window, zone_indices in self._zones.iterate_rasters(window):
            slices = zone_window.to_slices(window)
            is_unzoned[slices] &= zone_indices < 0
            in_zone = (zone_indices >= 0) & valid_mask[slices]
            self._add_zone_pixels(
                zone_indices[in_zone],
                before[slices][in_zone],
                after[slices][in_zone],
                areas[slices][in_zone],
            )
        self._unzoned_pixel_count += int(is_unzoned.sum())

    def get_class_hectares(self) -> dict[str, float] | None:
        """Return the area of each class in the output by name, or None if there is no CRS."""
        if not self._pixel_areas:
            return None
        hectares: dict[str, float] = defaultdict(float)
        for info, sums in zip(self._classes, self._class_sums, strict=True):
            if sums[_PIXELS, _AFTER]:
                hectares[info.name] += float(sums[_AREA, _AFTER]) / SQUARE_METRES_PER_HECTARE
        return {name: round(area, 8) for name, area in hectares.items()}

    def get_messages(self) -> list[Message]:
        """Return log messages about the zones, and how they cover the map."""
        if not self._zones:
            return []
        messages = list(self._zones.messages)
        if self._unzoned_pixel_count:
            fraction = self._unzoned_pixel_count / self._class_sums[:, _PIXELS, _BEFORE].sum()
            messages.append(Message.info(f"{fraction:.1%} of the map lies in no zone."))
        empty_zone_count = len(self._zones.names) - len({zone for zone, _ in self._zone_sums})
        if empty_zone_count:
            text = f"{empty_zone_count} of the zones contain no pixel of the map."
            messages.append(Message.warning(text))
        return messages

    def write_csv(self, path: str) -> None:
        """Write the table to `path`: a row for each class that occurs, in each zone."""
        with open(path, "w", encoding="utf-8-sig", newline="") as file:
            rows = self._build_zone_rows(self._zones) if self._zones else self._build_class_rows()
            csv.writer(file).writerows(rows)

    def _add_zone_pixels(
        self, zone_indices: np.ndarray, before: np.ndarray, after: np.ndarray, areas: np.ndarray
    ) -> None:
        """Add pixels to their zones' sums. All arrays have the shape (pixel,)."""
        # Renumbering the zones that occur bounds the number of bins, and is faster than sorting.
        is_present = np.bincount(zone_indices) > 0
        present_zones = np.flatnonzero(is_present).tolist()
        local_indices = (is_present.cumsum() - 1)[zone_indices]
        class_count = len(self._classes)
        for state, class_indices in ((_BEFORE, before), (_AFTER, after)):
            bins = local_indices * class_count + class_indices
            bin_areas = np.bincount(bins, areas)
            bin_counts = np.bincount(bins)
            for bin_index in np.flatnonzero(bin_counts).tolist():
                local_index, class_index = divmod(bin_index, class_count)
                sums = self._zone_sums[present_zones[local_index], class_index]
                sums[_AREA, state] += bin_areas[bin_index]
                sums[_PIXELS, state] += bin_counts[bin_index]

    def _build_class_rows(self) -> list[Sequence[object]]:
        rows: list[Sequence[object]] = [_HEADER]
        for info, sums in zip(self._classes, self._class_sums, strict=True):
            if sums[_PIXELS].any():
                rows.append(self._format_row(info, sums))
        return rows

    def _build_zone_rows(self, zones: Zones) -> list[Sequence[object]]:
        """Return the table by zone, in which a zone without pixels has one row of zeros."""
        zone_rows = defaultdict(list)
        for zone_index, class_index in sorted(self._zone_sums):
            sums = self._zone_sums[zone_index, class_index]
            zone_rows[zone_index].append(self._format_row(self._classes[class_index], sums))
        rows: list[Sequence[object]] = [["zone", *_HEADER]]
        for zone_index, name in enumerate(zones.names):
            for row in zone_rows[zone_index] or [_EMPTY_ZONE_ROW]:
                rows.append([escape_csv_formula(name), *row])
        return rows

    def _format_row(self, info: ClassInfo, sums: np.ndarray) -> list[object]:
        hectares = ["", ""]
        if self._pixel_areas:
            hectares = [
                np.format_float_positional(area / SQUARE_METRES_PER_HECTARE, 8, trim="-")
                for area in sums[_AREA]
            ]
        return [info.code, escape_csv_formula(info.name), *hectares, *map(int, sums[_PIXELS])]
