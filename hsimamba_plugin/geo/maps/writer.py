"""Writing a class map and its score rasters as tiled GeoTIFFs, window by window."""

import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from osgeo import gdal, gdal_array

from ...core.errors import UserError
from ...core.window import Window
from ...legend.colors import to_rgb
from ...modelcard import ClassInfo
from ...protocol import NODATA_INDEX
from ..grid.georeference import write_grid
from ..grid.grid import Grid
from ..io.gdal_context import suppress_gdal_errors, translate_gdal_errors
from ..io.roles import CLASSES_KEY, MAP_BLOCK_SHAPE, PARTNERS_KEY
from .histogram import ClassHistogram
from .metadata import TRAINING_KEY, UNCLASSIFIED_KEY, serialize_classes
from .qml import write_palette

log = logging.getLogger(__name__)

_DEFAULT_CACHE_BYTES = 16 * 2**20
_WRITE_ERROR = "The map could not be written; check that the disk has free space"
_UNCLASSIFIED_COLOR = "#9e9e9e"
# QGIS compares nodata as float32, which cannot distinguish large neighbouring integers.
_MAX_NODATA = 65535
_BLOCK_HEIGHT, _BLOCK_WIDTH = MAP_BLOCK_SHAPE
_CREATION_OPTIONS = [
    "TILED=YES",
    f"BLOCKYSIZE={_BLOCK_HEIGHT}",
    f"BLOCKXSIZE={_BLOCK_WIDTH}",
    "COMPRESS=DEFLATE",
    "ZLEVEL=1",
    "BIGTIFF=IF_SAFER",
    "INTERLEAVE=BAND",
]


def check_geotiff_path(path: str) -> None:
    """Check that `path` has the extension of a GeoTIFF.

    Raises:
        UserError: If it does not.
    """
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise UserError(f"Maps are written as GeoTIFF. Give {Path(path).name} the extension .tif.")


class MapWriter:
    """A context manager that writes a class map, its style and its score rasters.

    Enter it inside the `AtomicOutputs` that staged its paths. Pixels that are never written are
    nodata.

    Args:
        grid: The grid of all rasters.
        classes: The classes, in the order of the class indices.
        path: The path of the class map.
        confidence: The path of the confidence raster, if it is requested.
        probabilities: The path of the raster with a band for each class, if it is requested.
        score: The path of the detection score raster, if it is requested.
        unclassified: The legend entry for the class index `len(classes)`, or True for a default
            entry, or False if that index does not occur.
        nodata: The preferred nodata value of the class map. It is ignored if it is a class code.
        histogram: Counts the class indices that are written.
        training_metadata: The item HSIMAMBA_TRAINING, which `assess` reads.
        cache_bytes: The amount of written data above which complete blocks are flushed to disk.

    Raises:
        UserError: If a path is not that of a GeoTIFF, or if a file cannot be written.
    """

    def __init__(
        self,
        grid: Grid,
        classes: Sequence[ClassInfo],
        path: str,
        confidence: str | None = None,
        probabilities: str | None = None,
        score: str | None = None,
        *,
        unclassified: ClassInfo | bool = False,
        nodata: int | None = None,
        histogram: ClassHistogram | None = None,
        training_metadata: Mapping[str, object] | None = None,
        cache_bytes: int = _DEFAULT_CACHE_BYTES,
    ) -> None:
        all_paths = {
            "map": path,
            "confidence": confidence,
            "probabilities": probabilities,
            "score": score,
        }
        self._paths = {role: role_path for role, role_path in all_paths.items() if role_path}
        for role_path in self._paths.values():
            check_geotiff_path(role_path)
        self._grid = grid
        self._classes = list(classes)
        self._histogram = histogram
        self._training_metadata = training_metadata
        self._cache_bytes = cache_bytes

        self._legend = list(classes)
        if isinstance(unclassified, ClassInfo):
            self._legend.append(unclassified)
        elif unclassified:
            code = max(0, *(info.code for info in classes)) + 1
            self._legend.append(ClassInfo(code, "Unclassified", _UNCLASSIFIED_COLOR))
        codes = [info.code for info in self._legend]
        dtype, self._nodata = _choose_storage(codes, nodata)
        # NODATA_INDEX is -1, so it selects the last element.
        self._index_to_code: np.ndarray = np.array([*codes, self._nodata], dtype)

        self._datasets: dict[str, gdal.Dataset] = {}
        self._partial_block_pixels: Counter[tuple[int, int]] = Counter()
        self._unflushed_bytes = 0

    def __enter__(self) -> Self:
        band_names = {
            "map": ["Class"],
            "confidence": ["Confidence"],
            "score": ["Score"],
            "probabilities": [info.name for info in self._classes],
        }
        try:
            with translate_gdal_errors(_WRITE_ERROR):
                for role in self._paths:
                    self._create_dataset(role, band_names[role])
                self._write_legend()
        except BaseException:
            self._close_datasets()
            raise
        return self

    def __exit__(self, exception_type: type | None, *exception_info: object) -> None:
        if exception_type is not None:
            self._close_datasets()
            return
        try:
            with translate_gdal_errors(_WRITE_ERROR):
                self._flush_datasets()
        finally:
            self._close_datasets()
        for path in self._paths.values():
            _verify_geotiff(path)
            log.debug("Wrote %s", Path(path).name)
        write_palette(self._paths["map"], self._legend)

    def write(
        self,
        window: Window,
        class_indices: np.ndarray,
        confidence: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
        score: np.ndarray | None = None,
    ) -> None:
        """Write one window of every raster. Scores are clipped to the range 0 to 1.

        Args:
            window: The pixels to write.
            class_indices: Indices into `classes`, or `NODATA_INDEX`, shape (height, width).
            confidence: Required if its raster is written, shape (height, width).
            probabilities: Required if its raster is written, shape (class, height, width).
            score: Required if its raster is written, shape (height, width).
        """
        scores = {"confidence": confidence, "probabilities": probabilities, "score": score}
        if self._histogram:
            self._histogram.add_window(window, class_indices, class_indices != NODATA_INDEX)
        with translate_gdal_errors(_WRITE_ERROR):
            for role in self._paths:
                if role == "map":
                    values = self._index_to_code[class_indices]
                else:
                    values = np.asarray(scores[role], np.float32).clip(0, 1)
                    np.copyto(values, NODATA_INDEX, where=class_indices == NODATA_INDEX)
                buffer = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
                self._datasets[role].WriteRaster(
                    window.col, window.row, window.width, window.height, buffer
                )
                self._unflushed_bytes += values.nbytes
            self._update_partial_blocks(window)
            # A compressed block that is flushed before it is complete would be stored twice.
            if self._unflushed_bytes > self._cache_bytes and not self._partial_block_pixels:
                self._flush_datasets()

    def _update_partial_blocks(self, window: Window) -> None:
        """Count the written pixels of each block, and forget the blocks that are complete."""
        for part in window.split(*MAP_BLOCK_SHAPE):
            origin = (part.row - part.row % _BLOCK_HEIGHT, part.col - part.col % _BLOCK_WIDTH)
            block = Window(*origin, *MAP_BLOCK_SHAPE).intersect(self._grid.window)
            self._partial_block_pixels[origin] += part.area
            if self._partial_block_pixels[origin] >= block.area:
                del self._partial_block_pixels[origin]

    def _flush_datasets(self) -> None:
        for role in self._datasets:
            self._datasets[role].FlushCache()
        self._unflushed_bytes = 0

    def _close_datasets(self) -> None:
        # `_verify_geotiff` detects a failure to close, unless another error is already raised.
        with suppress_gdal_errors():
            while self._datasets:
                _, dataset = self._datasets.popitem()
                # A traceback may still refer to the dataset. GDAL 3.8 can close it regardless.
                if hasattr(dataset, "Close"):
                    dataset.Close()
                del dataset

    def _create_dataset(self, role: str, band_names: list[str]) -> None:
        dtype = self._index_to_code.dtype if role == "map" else np.dtype(np.float32)
        nodata = self._nodata if role == "map" else NODATA_INDEX
        # No local refers to the dataset: before GDAL 3.8, a traceback would keep the file open.
        self._datasets[role] = gdal.GetDriverByName("GTiff").Create(
            self._paths[role],
            self._grid.width,
            self._grid.height,
            len(band_names),
            gdal_array.NumericTypeCodeToGDALTypeCode(dtype),
            _CREATION_OPTIONS,
        )
        write_grid(self._datasets[role], self._grid)
        map_name, *score_names = (Path(path).name for path in self._paths.values())
        if score_names:
            partner_names = "/".join(score_names) if role == "map" else map_name
            self._datasets[role].SetMetadataItem(PARTNERS_KEY, partner_names)
        for band_number, name in enumerate(band_names, 1):
            self._datasets[role].GetRasterBand(band_number).SetDescription(name)
            self._datasets[role].GetRasterBand(band_number).SetNoDataValue(float(nodata))

    def _write_legend(self) -> None:
        """Write the class map's metadata, and its colour table if its data type allows one."""
        dataset = self._datasets["map"]
        dataset.SetMetadataItem(CLASSES_KEY, serialize_classes(self._legend))
        if self._training_metadata:
            dataset.SetMetadataItem(TRAINING_KEY, json.dumps(self._training_metadata))
        if len(self._legend) > len(self._classes):
            dataset.SetMetadataItem(UNCLASSIFIED_KEY, str(self._legend[-1].code))
        if self._index_to_code.dtype not in (np.uint8, np.uint16):
            return
        color_table = gdal.ColorTable()
        category_names = [""] * (max(info.code for info in self._legend) + 1)
        for info in self._legend:
            color_table.SetColorEntry(info.code, (*to_rgb(info.color), 255))
            category_names[info.code] = info.name
        dataset.GetRasterBand(1).SetColorTable(color_table)
        dataset.GetRasterBand(1).SetCategoryNames(category_names)


def _choose_storage(codes: list[int], preferred_nodata: int | None) -> tuple[type, int]:
    """Return the smallest integer type for `codes` and a nodata value, and that value."""
    if preferred_nodata is not None and (
        preferred_nodata in codes or abs(preferred_nodata) > np.iinfo(np.int32).max
    ):
        preferred_nodata = None
    values = codes if preferred_nodata is None else [*codes, preferred_nodata]
    for dtype in (np.uint8, np.uint16, np.int16, np.int32):
        limits = np.iinfo(dtype)
        if limits.min <= min(values) and max(values) <= limits.max:
            if preferred_nodata is not None:
                return dtype, preferred_nodata
            candidates = (0, *range(min(limits.max, _MAX_NODATA), 0, -1))
            return dtype, next(value for value in candidates if value not in codes)
    raise UserError(
        f"The class codes, from {min(codes)} to {max(codes)}, do not fit in 32 bits. Train with "
        "smaller codes."
    )


@translate_gdal_errors(_WRITE_ERROR)
def _verify_geotiff(path: str) -> None:
    """Check that every block is in the file, as GDAL cannot report a failure while closing it."""
    dataset = gdal.Open(path)
    file_size = os.path.getsize(path)
    for band_number in range(1, dataset.RasterCount + 1):
        band = dataset.GetRasterBand(band_number)
        has_name_sidecar = band.GetColorTable() and os.path.exists(f"{path}.aux.xml")
        if has_name_sidecar and not band.GetCategoryNames():
            raise RuntimeError(f"{Path(path).name}.aux.xml is incomplete")
        for block in Window(0, 0, band.YSize, band.XSize).split(*MAP_BLOCK_SHAPE):
            block_id = f"{block.col // _BLOCK_WIDTH}_{block.row // _BLOCK_HEIGHT}"
            byte_offset = int(band.GetMetadataItem(f"BLOCK_OFFSET_{block_id}", "TIFF") or 0)
            byte_count = int(band.GetMetadataItem(f"BLOCK_SIZE_{block_id}", "TIFF") or 0)
            if not byte_count or byte_offset + byte_count > file_size:
                raise RuntimeError(f"{Path(path).name} is incomplete")
