"""Identifying the sensor product that a file belongs to, and opening it with its reader."""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import ModuleType

from ...core.errors import ErrorHint, UserError
from ..io.gdal_context import translate_gdal_errors
from ..io.open import open_raster
from .product import SensorProduct, make_damaged_error
from .readers import desis, emit, enmap, neon, prisma, tanager
from .readers.dlr import DlrScene, has_wavelengths, is_standalone_image
from .readers.hdf import HdfFile, has_hdf5_signature
from .vsi import has_zip_signature, is_readable_file, list_zip_entries

log = logging.getLogger(__name__)

_HDF_READERS = (prisma, emit, neon, tanager)
_DLR_READERS = (enmap, desis)
# The zip entries that can identify a product.
_PRODUCT_FILE_PATTERN = re.compile(
    r"(\.(h5|he5|hdf5|nc|xml|hdr)|SPECTRAL_IMAGE\w*\.\w+)$", re.IGNORECASE
)
# The source of a QGIS layer that shows one array of a file.
_SUBDATASET_PATTERN = re.compile(r'(?:HDF5|NETCDF):(?:"(.+)"|(.+)):[^"]*', re.IGNORECASE)
_SENTINEL_OR_LANDSAT_PATTERN = re.compile(r"S2[A-D]_MSI|MTD_MSI|L[COTE]0?\d")


@dataclass(frozen=True)
class _DetectedProduct:
    name: str  # includes the processing level
    reader: ModuleType
    source: HdfFile | DlrScene


def identify_product(path: str) -> str | None:
    """Return the name of the product that `path` belongs to, or None if it needs no import."""
    path = _strip_subdataset(path)
    if not os.path.isfile(path) and not path.startswith("/vsizip/"):
        return None
    try:
        with translate_gdal_errors(f"Cannot read {path}"):
            for product in _detect_products([path]):
                source = product.source
                image_path = source.image_path if isinstance(source, DlrScene) else None
                if not (image_path and has_wavelengths(open_raster(image_path))):
                    return product.name
    except UserError as error:  # The caller opens the file next, which reports the problem.
        log.debug("Not recognised as a product: %s", error)
    return None


def open_product(path: str, extracted_paths: Sequence[str] = ()) -> tuple[str, SensorProduct]:
    """Open a sensor product.

    Args:
        path: The product's image, metadata file or archive.
        extracted_paths: The files to search in place of `path`, from `extract_archive`.

    Returns:
        The product's name, such as "EnMAP L2A", and its contents.

    Raises:
        UserError: The files do not contain exactly one supported, intact product.
    """
    path = _strip_subdataset(path)
    with translate_gdal_errors(f"Cannot read {path}"):
        products = _detect_products(map(_strip_subdataset, extracted_paths or [path]))
        if not products:
            raise _make_unknown_product_error(path)
        supported = [product for product in products if product.name == product.reader.PRODUCT_NAME]
        if len(supported) > 1:
            raise UserError(
                f"{path} contains {len(supported)} products. Extract it, and select one of them."
            )
        # The reader of an unsupported product raises an error that names the required level.
        product = (supported or products)[0]
        log.debug("%s is %s", os.path.basename(path), product.name)
        try:
            return product.name, product.reader.read_product(product.source)
        except (ValueError, ZeroDivisionError) as error:
            raise make_damaged_error(path, f"its metadata cannot be read: {error}") from error


def _strip_subdataset(path: str) -> str:
    """Return the file of a GDAL subdataset name, or any other path unchanged."""
    match = _SUBDATASET_PATTERN.fullmatch(path)
    return (match[1] or match[2]) if match else path


def _detect_products(paths: Iterable[str]) -> list[_DetectedProduct]:
    """Return the distinct products that the files, or the entries of zip files, belong to."""
    candidate_paths: list[str] = []
    for path in paths:
        if has_zip_signature(path):
            candidate_paths += filter(_PRODUCT_FILE_PATTERN.search, list_zip_entries(path))
        else:
            candidate_paths.append(path)

    products_by_files: dict[frozenset[str], _DetectedProduct] = {}
    for path in candidate_paths:
        if product := _detect_product(path):
            products_by_files.setdefault(frozenset(product.source.files), product)
    return list(products_by_files.values())


def _detect_product(path: str) -> _DetectedProduct | None:
    source: HdfFile | DlrScene
    readers: Sequence[ModuleType]
    if has_hdf5_signature(path):
        source = HdfFile(path)
        readers = _HDF_READERS
    elif is_standalone_image(path):
        return None
    else:
        source = DlrScene(path)
        readers = _DLR_READERS
    if path not in source.files:
        return None
    for reader in readers:
        if name := reader.identify_product(source):
            return _DetectedProduct(name, reader, source)
    return None


def _make_unknown_product_error(path: str) -> UserError:
    if os.path.isdir(path):
        return UserError(
            f"{path} is a directory. Select the product's image or metadata file in it."
        )
    if not is_readable_file(path):
        return UserError(f"{path} is missing, empty or unreadable. Check the path.")
    if has_zip_signature(path) and not list_zip_entries(path):
        return make_damaged_error(path, "it does not open as a zip")
    if _SENTINEL_OR_LANDSAT_PATTERN.match(os.path.basename(path)):
        return UserError(
            f"{path} belongs to a Sentinel-2 or Landsat product, which consists of band files.",
            ErrorHint.STACK_BANDS,
        )
    product_names = ", ".join(reader.PRODUCT_NAME for reader in (*_DLR_READERS, *_HDF_READERS))
    return UserError(
        f"{path} is not the image, metadata or archive of a known product ({product_names}). "
        "Select one of those. An ordinary GeoTIFF or ENVI image needs no import."
    )
