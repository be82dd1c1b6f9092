"""Wavelengths and calibration of Sentinel-2 band files, at levels 1C and 2A.

File names and metadata follow ESA's Products Specification Document.
"""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from xml.etree import ElementTree  # nosec B405

import numpy as np

from ...core.feedback import Message
from ..io.gdal_context import translate_gdal_errors
from ..io.open import open_raster
from ..io.tables import read_text
from .band import StackBand

SENSOR = "sentinel2"
# By band ID, the centre and the FWHM of Sentinel-2A in nanometres. A centre in the product's
# metadata takes precedence. The order is that of the metadata's band indices.
BAND_RESPONSES = {
    "1": (442.7, 21.0),
    "2": (492.4, 66.0),
    "3": (559.8, 36.0),
    "4": (664.6, 31.0),
    "5": (704.1, 15.0),
    "6": (740.5, 15.0),
    "7": (782.8, 20.0),
    "8": (832.8, 106.0),
    "8A": (864.7, 21.0),
    "9": (945.1, 20.0),
    "10": (1373.5, 31.0),
    "11": (1613.7, 91.0),
    "12": (2202.4, 175.0),
}
_FILENAME_PATTERN = re.compile(
    r"T\d\d[A-Z]{3}_\d{8}T\d{6}|Sentinel-?2|(?<![A-Z])S2[A-D]?_", re.IGNORECASE
)
# reflectance = (digital number + offset) / quantification value
_DEFAULT_QUANTIFICATION_VALUE = 10_000
_RADIOMETRIC_OFFSET = -1000
_FIRST_BASELINE_WITH_OFFSET = 400  # processing baseline 04.00
_MAX_METADATA_DEPTH = 5  # directories above a band file
_SAMPLE_SIZE = 343  # maximum side of the decimated read that estimates the offset, in pixels
_MAX_FLOAT_REFLECTANCE = 10


def detect_sensor(filename: str) -> str:
    """Return `SENSOR` if `filename` is that of a Sentinel-2 file, or else an empty string."""
    return SENSOR if _FILENAME_PATTERN.search(filename) else ""


def calibrate_bands(
    bands_by_id: Mapping[str, StackBand], messages: list[Message]
) -> list[StackBand]:
    """Return one scene's bands, sorted by wavelength, with their wavelengths and scaling.

    Args:
        bands_by_id: The scene's bands, by band ID such as "8A".
        messages: Receives a warning if the radiometric offset had to be estimated.

    Raises:
        ValueError: The product's metadata has a value that is not a number.
        ElementTree.ParseError: The product's metadata is not valid XML.
    """
    input_bands = list(bands_by_id.values())
    metadata = _read_product_metadata(input_bands[0].raster.path)
    quantification_text = _find_first_text(
        metadata, ".//BOA_QUANTIFICATION_VALUE", ".//QUANTIFICATION_VALUE"
    )
    default_offset = 0.0 if quantification_text else _estimate_offset(input_bands, messages)

    calibrated_bands = []
    for index, (band_id, (default_centre, fwhm)) in enumerate(BAND_RESPONSES.items()):
        if band_id not in bands_by_id:
            continue
        centre_text = metadata.findtext(
            f".//Spectral_Information[@bandId='{index}']/Wavelength/CENTRAL"
        )
        wavelength = float(centre_text or default_centre)
        band = replace(bands_by_id[band_id], wavelength=wavelength, fwhm=fwhm)
        if default_offset is not None:
            offset_text = _find_first_text(
                metadata,
                f".//BOA_ADD_OFFSET[@band_id='{index}']",
                f".//RADIO_ADD_OFFSET[@band_id='{index}']",
            )
            scale = 1 / float(quantification_text or _DEFAULT_QUANTIFICATION_VALUE)
            offset = float(offset_text or default_offset) * scale
            band = replace(band, scale=scale, offset=offset, fill_value=0)
        calibrated_bands.append(band)
    return calibrated_bands


def _read_product_metadata(band_path: str) -> ElementTree.Element:
    """Return the MTD_MSI*.xml in a directory above a band file, or an empty element."""
    directory = band_path.replace("\\", "/")
    for _ in range(_MAX_METADATA_DEPTH):
        directory = posixpath.dirname(directory)
        for filename in ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml"):
            if text := read_text(posixpath.join(directory, filename)):
                return ElementTree.fromstring(text.encode())  # nosec B314
    return ElementTree.Element("missing")


def _find_first_text(root: ElementTree.Element, *xpaths: str) -> str | None:
    return next(filter(None, map(root.findtext, xpaths)), None)


@translate_gdal_errors("Cannot read the Sentinel-2 bands")
def _estimate_offset(bands: Sequence[StackBand], messages: list[Message]) -> float | None:
    """Return the radiometric offset of bands without metadata, or None if they need no scaling."""
    if bands[0].has_scaling:
        return None
    if baseline_match := re.search(r"_N(\d{4})_R\d", bands[0].raster.path):
        return _RADIOMETRIC_OFFSET if int(baseline_match[1]) >= _FIRST_BASELINE_WITH_OFFSET else 0

    dark_values = []
    for band in bands:
        dataset = open_raster(band.raster.path)
        values = dataset.GetRasterBand(band.band_number).ReadAsArray(
            buf_xsize=min(dataset.RasterXSize, _SAMPLE_SIZE),
            buf_ysize=min(dataset.RasterYSize, _SAMPLE_SIZE),
        )
        if values.dtype.kind == "f" and np.nanmax(values) < _MAX_FLOAT_REFLECTANCE:
            return None
        valid_values = values[values > 0]
        if valid_values.size:
            dark_values.append(np.percentile(valid_values, 0.5))
    # With the offset, a reflectance of 0 is stored as 1000, so few values are much lower.
    has_offset = min(dark_values, default=0) > -0.9 * _RADIOMETRIC_OFFSET
    messages.append(
        Message.warning(
            "The Sentinel-2 bands have no MTD_MSI*.xml. Their darkest values indicate that they "
            f"have {'the offset of 1000' if has_offset else 'no offset'}. Select the complete "
            "product to use its metadata."
        )
    )
    return _RADIOMETRIC_OFFSET if has_offset else 0
