"""DLR's product layout, used by EnMAP and DESIS: an image with its band table in sidecar files."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree  # nosec B405

import numpy as np
from osgeo import gdal, gdal_array

from ....core.errors import UserError
from ....core.window import Window
from ...grid.grid import Grid
from ...io.open import open_raster
from ..product import (
    PixelSource,
    SensorProduct,
    build_band_metadata,
    make_damaged_error,
    make_wrong_level_error,
)
from ..vsi import is_readable_file, list_sibling_files, read_first_bytes

IMAGE_EXTENSIONS = (".tif", ".tiff", ".bsq", ".bil", ".bip", ".jp2")
_DEFAULT_NODATA = -32768
_SUPPORTED_LEVEL = "L2A"
_MAX_SIDECAR_BYTES = 32 * 1024**2  # several times the size of the largest metadata file
# The end of a file's stem, which gives its role. The rest is the scene ID.
_ROLE_SUFFIX_PATTERN = re.compile(
    r"[-_]?(METADATA|SPECTRAL_IMAGE(_VNIR|_SWIR)?(_COG)?)$", re.IGNORECASE
)


def is_standalone_image(path: str) -> bool:
    """Return whether `path` cannot be part of a DLR product, without listing its directory.

    The directory may contain thousands of files, so only the possible sidecar names are tested.
    """
    stem, extension = os.path.splitext(path)
    extension = extension.lower()
    if _ROLE_SUFFIX_PATTERN.search(stem) or extension in (".xml", ".hdr"):
        return False
    if not os.path.isfile(path):
        return False
    suffixes = ["metadata.xml", "-metadata.xml", "_metadata.xml", ".xml"]
    if extension.startswith(".tif"):
        suffixes += [".hdr", "-spectral_image.hdr"]
    for suffix in suffixes:
        spellings = (suffix, suffix.upper(), suffix[:-3].upper() + suffix[-3:])
        if any(os.path.exists(stem + spelling) for spelling in spellings):
            return False
    return True


def has_wavelengths(dataset: gdal.Dataset) -> bool:
    """Return whether `dataset` declares its wavelengths, in which case it needs no import."""
    band = dataset.GetRasterBand(1)
    return bool(
        band.GetMetadataItem("wavelength")
        or band.GetMetadataItem("CENTRAL_WAVELENGTH_UM", "IMAGERY")
        or dataset.GetMetadataItem("wavelength", "ENVI")
    )


@dataclass(frozen=True)
class DlrScene:
    """The files in one directory whose names start with the same scene ID.

    Attributes:
        selected_path: The file that the user selected, which gives the directory and the scene ID.
    """

    selected_path: str

    @cached_property
    def image_path(self) -> str | None:
        """The path of the spectral image, or None if it is missing."""
        image_paths = self._find_files(IMAGE_EXTENSIONS)
        if not image_paths:
            # A renamed XML file still lists the original file names.
            for text in self.find_xml_texts("*"):
                if _ROLE_SUFFIX_PATTERN.search(os.path.splitext(text)[0]):
                    image_paths = self._find_files(IMAGE_EXTENSIONS, _get_scene_id(text))
                    break
        return image_paths[0] if image_paths else None

    @cached_property
    def envi_header(self) -> str:
        """The text of the ENVI header, or an empty string if there is none."""
        return self._read_sidecar(".hdr").decode("latin-1")

    @property
    def has_xml(self) -> bool:
        """Whether the scene has an XML metadata file."""
        return bool(self._find_files((".xml",)))

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the sidecar files, followed by that of the image."""
        sidecar_paths = tuple(self._find_files((".xml", ".hdr")))
        return (*sidecar_paths, self.image_path) if self.image_path else sidecar_paths

    @property
    def level(self) -> str:
        """The processing level from the XML, or else from the file name, or else L2A."""
        candidates = [
            *self.find_xml_texts("processingLevel"),
            *self.find_xml_texts("level"),
            *re.findall(r"[-_](L\d[A-C])-", os.path.basename(self.selected_path)),
        ]
        levels = (text for text in candidates if re.fullmatch(r"L\d[A-C]", text))
        return next(levels, _SUPPORTED_LEVEL)

    def has_sensor_filename(self, sensor_prefix: str) -> bool:
        """Return whether the selected file has a DLR name that starts with `sensor_prefix`."""
        stem = os.path.splitext(os.path.basename(self.selected_path))[0]
        return stem.upper().startswith(sensor_prefix) and bool(_ROLE_SUFFIX_PATTERN.search(stem))

    def find_xml_texts(self, *tags: str) -> list[str]:
        """Return the text of each XML element that matches the nested `tags`, at any depth."""
        xpath = "." + "".join(f"//{{*}}{tag}" for tag in tags)
        return [(element.text or "").strip() for element in self._xml_root.iterfind(xpath)]

    def read_band_column(self, tag: str) -> list[float]:
        """Return the column `tag` of the XML's band table, ignoring that tag in other sections."""
        if not self.find_xml_texts("bandCharacterisation"):
            cause = "its metadata XML has no complete band table"
            raise make_damaged_error(self.selected_path, cause)
        return [float(text) for text in self.find_xml_texts("bandCharacterisation", tag)]

    def read_quality_layer(self, layer_name: str) -> np.ndarray | None:
        """Return the values of `layer_name`, such as QL_QUALITY_CLOUD, or None if it is missing."""
        stem = f"{_get_scene_id(self.image_path or self.selected_path)}-{layer_name.lower()}"
        paths = self._find_files(IMAGE_EXTENSIONS, stem)
        paths += self._find_files(IMAGE_EXTENSIONS, f"{stem}_cog")
        if not paths or not is_readable_file(paths[0]):
            return None
        return open_raster(paths[0]).ReadAsArray()

    def check_importable(self, sensor_name: str, has_metadata: bool) -> None:
        """Raise `UserError` if the level is not L2A, or the image or the metadata is missing.

        Args:
            sensor_name: The sensor's name, for error messages.
            has_metadata: Whether a file with the band table exists.
        """
        if self.level != _SUPPORTED_LEVEL:
            actual = f"part of a level {self.level} product of {sensor_name}"
            raise make_wrong_level_error(self.selected_path, actual, "the scene's L2A product")
        if not self.image_path or not has_metadata:
            missing_file = "METADATA.XML" if self.image_path else "SPECTRAL_IMAGE"
            raise UserError(
                f"The {sensor_name} product's {missing_file} file is missing from the directory of "
                f"{self.selected_path}. Put all its files in one directory under their original "
                "names, or select its zip."
            )

    def build_product(
        self, band_table: Sequence[list[float]], read_cloud_flags: Callable[[], np.ndarray | None]
    ) -> SensorProduct:
        """Open the image, and combine it with its band table.

        Args:
            band_table: Four columns: wavelengths and FWHM in nanometres, gains and offsets.
            read_cloud_flags: The sensor's reader of cloud flags.

        Raises:
            UserError: The image already has wavelengths, or does not match `band_table`.
        """
        path = str(self.image_path)
        dataset = open_raster(path)
        if dataset.GetDriver().ShortName == "GTiff" and has_wavelengths(dataset):
            # It may be an earlier import, whose bands are no longer in the table's order.
            raise UserError(f"{path} already has wavelengths. Use it without importing.")
        wavelengths, fwhm, gains, offsets = band_table
        bands = build_band_metadata(
            path, dataset.RasterCount, wavelengths, fwhm, scale=gains, offset=offsets
        )
        transform = dataset.GetGeoTransform(can_return_null=True)
        nodata = dataset.GetRasterBand(1).GetNoDataValue()
        return SensorProduct(
            pixels=_create_pixel_source(path, dataset),
            bands=bands,
            grid=Grid(dataset.RasterYSize, dataset.RasterXSize, transform, dataset.GetProjection()),
            nodata=_DEFAULT_NODATA if nodata is None else nodata,
            files=self.files,
            read_cloud_flags=read_cloud_flags,
        )

    @cached_property
    def _sibling_paths(self) -> list[str]:
        return list_sibling_files(self.selected_path)

    @cached_property
    def _xml_root(self) -> ElementTree.Element:
        try:
            return ElementTree.fromstring(self._read_sidecar(".xml"))  # nosec B314
        except (ElementTree.ParseError, LookupError, ValueError):
            return ElementTree.Element("unreadable")

    def _find_files(self, extensions: tuple[str, ...], scene_id: str | None = None) -> list[str]:
        """Return the scene's files that have one of `extensions`, with the selected file first."""
        if scene_id is None:
            scene_id = _get_scene_id(self.selected_path)
        paths = [
            path
            for path in self._sibling_paths
            if path.lower().endswith(extensions) and _get_scene_id(path) == scene_id
        ]
        return sorted(paths, key=lambda path: path != self.selected_path)

    def _read_sidecar(self, extension: str) -> bytes:
        paths = self._find_files((extension,))
        return read_first_bytes(paths[0], _MAX_SIDECAR_BYTES) if paths else b""


def _get_scene_id(path: str) -> str:
    stem = os.path.splitext(os.path.basename(path))[0]
    return _ROLE_SUFFIX_PATTERN.sub("", stem).lower()


def _create_pixel_source(path: str, dataset: gdal.Dataset) -> PixelSource:
    shape = (dataset.RasterCount, dataset.RasterYSize, dataset.RasterXSize)
    first_band = dataset.GetRasterBand(1)
    dtype = np.dtype(gdal_array.GDALTypeCodeToNumericTypeCode(first_band.DataType))
    if dataset.GetMetadataItem("INTERLEAVE", "IMAGE_STRUCTURE") == "BAND":
        # Reading entire bands is sequential, and seeking inside a zip is slow.
        chunk_shape = (1, dataset.RasterYSize, dataset.RasterXSize)
    else:
        block_width, block_height = first_band.GetBlockSize()
        chunk_shape = (dataset.RasterCount, block_height, block_width)

    def read_window(band_slice: slice, window: Window) -> np.ndarray:
        band_numbers = list(range(band_slice.start + 1, band_slice.stop + 1))
        values = dataset.ReadAsArray(
            window.col, window.row, window.width, window.height, band_list=band_numbers
        )
        if values is None:
            raise make_damaged_error(path, "its pixels cannot be read")
        dataset.FlushCache()  # No block is read twice.
        return values.reshape(len(band_numbers), window.height, window.width)

    return PixelSource(shape, chunk_shape, dtype, read_window)
