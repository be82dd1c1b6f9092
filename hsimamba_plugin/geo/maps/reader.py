"""Reading a raster of class codes, with the names and colours that it carries."""

import json
import logging
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...core.sources import Category, RasterSource
from ...core.window import Window, get_bounding_window
from ...legend.classes import build_class_list, check_class_count, has_class_names, to_class_code
from ...modelcard import ClassInfo
from ...modelcard.card import CODE_TO_LABEL_KEY, TRAINING_FOOTPRINTS_KEY
from ..grid.footprint import Footprint
from ..image.single_band import SingleBandRaster
from ..io.gdal_context import translate_gdal_errors
from ..io.open import resolve_data_path
from ..io.roles import CLASSES_KEY
from .attribute_tables import read_attribute_table, read_category_tables
from .histogram import ClassHistogram
from .metadata import (
    MERGED_CLASSES_KEY,
    OTHER_CLASS_KEY,
    TRAINING_KEY,
    UNCLASSIFIED_KEY,
    deserialize_classes,
)
from .qml import read_palette

log = logging.getLogger(__name__)

CODE_LIMIT = 2**32  # the magnitude of every class code is below this
_MAX_STRIP_PIXELS = 2**21
_LOOKUP_TILE_SIZE = 512  # scattered pixels are read together if they share a tile of this size


def split_into_strips(window: Window) -> list[Window]:
    """Split `window` into full-width strips of bounded size, whose height is a power of two."""
    if not window.width:
        return []
    max_height = 2 ** max((_MAX_STRIP_PIXELS // window.width).bit_length() - 1, 0)
    # A narrow raster gets smaller strips, but not below 512 rows, which would slow down reading.
    height = min(max_height, max(512, max_height // 8))
    return window.split(height, window.right)


class ClassMap:
    """A single-band raster of class codes, written by this plugin or by other software.

    Names and colours come from the first of these that has them: `categories`, the sidecar style,
    this plugin's metadata, the raster attribute table, and the category names and colour table.

    Args:
        source: The raster.
        categories: The style of its layer in QGIS.

    Attributes:
        raster: The opened band.
        name: The file name, for messages.
        grid: The raster's grid.
        files: The raster's files, which no output may overwrite.
        nodata: The declared nodata value, if it is an integer.
        unclassified_code: The code of unclassified pixels, if there is one.
        training_metadata: The item HSIMAMBA_TRAINING, which the next four attributes decode.
        code_to_label: The original text value of each class whose code was auto-assigned.
        other_code: The code of the model's "Other" class, if it has one.
        merged_classes: Each class that `finish` merged, with the code that replaced it.
        training_footprints: The pixels that the map's model was trained on.
    """

    def __init__(self, source: RasterSource, categories: Sequence[Category] = ()) -> None:
        self.raster = SingleBandRaster(source, "a class raster")
        self.name = self.raster.name
        self.grid = self.raster.grid
        self.files = self.raster.files
        self._histogram: ClassHistogram | None = None
        with translate_gdal_errors(f"Cannot read the classes of {self.name}"):
            dataset = self.raster.dataset
            band = dataset.GetRasterBand(1)
            self._stored_classes = deserialize_classes(dataset.GetMetadataItem(CLASSES_KEY))
            self._categories = [
                *categories,
                *read_palette(resolve_data_path(source.path)),
                *self._stored_classes,
                *read_attribute_table(band),
                *read_category_tables(band),
            ]
            self.nodata = to_class_code(band.GetNoDataValue())
            self.unclassified_code = to_class_code(dataset.GetMetadataItem(UNCLASSIFIED_KEY))
            metadata = json.loads(dataset.GetMetadataItem(TRAINING_KEY) or "{}")
        if not self._stored_classes and self.describe_codes([0])[0].name.lower() == "unclassified":
            self.unclassified_code = 0  # ENVI's convention

        self.training_metadata = metadata
        self.code_to_label: dict[int, str] = {
            int(code): label for code, label in metadata.get(CODE_TO_LABEL_KEY, {}).items()
        }
        self.other_code: int | None = metadata.get(OTHER_CLASS_KEY)
        self.merged_classes: list[tuple[ClassInfo, int]] = [
            (ClassInfo(former_code, former_name, ""), current_code)
            for former_code, former_name, current_code in metadata.get(MERGED_CLASSES_KEY, [])
        ]
        self.training_footprints = [
            Footprint.from_dict(entry) for entry in metadata.get(TRAINING_FOOTPRINTS_KEY, [])
        ]

    @cached_property
    def classes(self) -> list[ClassInfo]:
        """The classes that occur or that the metadata lists, by code, except "unclassified"."""
        stored_codes = {to_class_code(category.value) for category in self._stored_classes}
        codes = stored_codes.union(self.compute_histogram().pixel_counts)
        return self.describe_codes(
            code for code in codes if code is not None and code != self.unclassified_code
        )

    @property
    def has_class_names(self) -> bool:
        """Whether any class has a name other than its code."""
        return has_class_names(self.classes)

    def describe_codes(self, codes: Iterable[int]) -> list[ClassInfo]:
        """Return a class with a name and a colour for each of `codes`, sorted by code."""
        return build_class_list({code: code for code in codes}, {}, self._categories)

    def convert_to_codes(self, values: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
        """Return the stored `values` as int64 codes, with 0 outside `valid_mask`.

        Raises:
            UserError: If a valid value is not an integer.
        """
        values = np.where(valid_mask, values, 0)
        if values.dtype.kind == "f" and ((values % 1 != 0) | (np.abs(values) >= CODE_LIMIT)).any():
            raise UserError(
                f"{self.name} contains values that are not integers, so it is not a class raster. "
                "Choose a class raster, or resample this one by nearest neighbour."
            )
        return values.astype(np.int64)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the int64 codes in `window` and their valid mask, both (height, width)."""
        values, valid_mask = self.raster.read(window)
        return self.convert_to_codes(values, valid_mask), valid_mask

    def read_pixels(
        self, rows: np.ndarray, cols: np.ndarray, feedback: Feedback = SILENT
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the int64 codes of scattered pixels and their valid mask, both (pixel,).

        Args:
            rows: Row indices within the raster, shape (pixel,).
            cols: Column indices within the raster, shape (pixel,).
            feedback: Can cancel the job.
        """
        rows = np.asarray(rows, np.int64)
        cols = np.asarray(cols, np.int64)
        codes = np.zeros(len(rows), np.int64)
        valid_mask = np.zeros(len(rows), bool)
        if not len(rows):
            return codes, valid_mask
        tile_ids = rows // _LOOKUP_TILE_SIZE * self.grid.width + cols // _LOOKUP_TILE_SIZE
        order = np.argsort(tile_ids, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(tile_ids[order])) + 1):
            feedback.check_cancelled()
            window = get_bounding_window(rows[indices], cols[indices])
            window_values, window_valid_mask = self.raster.read(window)
            positions = (rows[indices] - window.row, cols[indices] - window.col)
            valid_mask[indices] = window_valid_mask[positions]
            codes[indices] = self.convert_to_codes(window_values[positions], valid_mask[indices])
        return codes, valid_mask

    def compute_histogram(self, feedback: Feedback = SILENT) -> ClassHistogram:
        """Return each code's pixel count and area. Only the first call reads the raster.

        Args:
            feedback: Receives the progress.

        Raises:
            UserError: If the raster is too large, or has too many classes or non-integer values.
        """
        if self._histogram is None:
            self.raster.check_pixel_limit()
            histogram = ClassHistogram(self.grid)
            for window in split_into_strips(self.grid.window):
                feedback.report_progress(window.row / self.grid.height)
                histogram.add_window(window, *self.read(window))
                class_codes = histogram.pixel_counts.keys() - {self.unclassified_code}
                check_class_count(len(class_codes), f"The raster {self.name}")
            log.debug("%s has the codes %s", self.name, list(histogram.pixel_counts))
            self._histogram = histogram
        return self._histogram

    def check_not_empty(self, feedback: Feedback = SILENT) -> None:
        """Check that the map has a valid pixel, and report the progress of reading to `feedback`.

        Raises:
            UserError: If every pixel is nodata.
        """
        if not self.compute_histogram(feedback).pixel_counts:
            raise UserError(f"{self.name} contains only nodata. Choose a map that has classes.")
