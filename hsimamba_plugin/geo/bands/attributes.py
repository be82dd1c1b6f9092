"""Parsing of per-band attributes from the many conventions in which software stores them.

In descending order of precedence: band metadata, dataset metadata, a sidecar header or STAC item,
GDAL's IMAGERY domain, the band description, and the source band of a VRT.
"""

import json
import re
from pathlib import Path

import numpy as np
from osgeo import gdal

from ..io.envi_header import (
    BAND_LIST_KEYS,
    decode_gdal_text,
    find_header_file,
    normalize_header_keys,
    parse_envi_header,
    parse_esri_header,
    read_header_text,
    split_header_list,
)
from ..io.open import MAX_VRT_DEPTH, open_raster
from ..io.roles import AUXILIARY_BAND_KEY
from .selection import WAVELENGTH_UNIT_PATTERN
from .spectral_axis import read_spectral_axis

# Whichever of "wavelength", "fwhm", "bbl", "auxiliary", "scale" and "offset" a band declares.
BandAttributes = dict[str, float]

_DESCRIPTION_WAVELENGTH = re.compile(
    rf"(\d+(?:[.,]\d+)?)\s*({WAVELENGTH_UNIT_PATTERN})(?![a-z])", re.IGNORECASE
)
_NANOMETRES_PER_UNIT = {"mm": 1e6, "millimeters": 1e6, "m": 1e9, "meters": 1e9}
_VRT_SCALING_TAGS = {"ScaleRatio", "ScaleOffset", "Exponent", "LUT"}


def read_dataset_header(dataset: gdal.Dataset) -> dict[str, str]:
    """Return the metadata that applies to all bands of `dataset`, as ENVI header items."""
    header = normalize_header_keys(dataset.GetMetadata())
    header |= normalize_header_keys(dataset.GetMetadata("ENVI"))
    if dataset.GetDriver().ShortName in ("netCDF", "Zarr") and dataset.RasterCount > 1:
        return header | read_spectral_axis(dataset)
    return _read_sidecar(dataset) | header


def read_band_attributes(
    dataset: gdal.Dataset, header: dict[str, str], depth: int = 0
) -> list[BandAttributes]:
    """Return the attributes of each band of a raster. Wavelengths and widths are in nanometres.

    Args:
        dataset: The raster.
        header: Its dataset-level metadata, from `read_dataset_header`.
        depth: Number of VRTs that enclose it.
    """
    band_lists = {}
    for key in BAND_LIST_KEYS:
        entries = split_header_list(header.get(key, ""))
        if len(entries) == dataset.RasterCount:  # any other list predates a band subset
            band_lists[key] = entries
    common_items = {
        key: header.get(key, "") for key in ("wavelength_units", "reflectance_scale_factor")
    }
    inherits_from_sources = dataset.GetDriver().ShortName == "VRT" and depth < MAX_VRT_DEPTH
    source_cache: dict[str, list[BandAttributes]] = {}
    band_attributes = []
    for index in range(dataset.RasterCount):
        band = dataset.GetRasterBand(index + 1)
        items = common_items | {key: entries[index] for key, entries in band_lists.items()}
        items |= normalize_header_keys(band.GetMetadata("ENVI"))
        items |= normalize_header_keys(band.GetMetadata())
        attributes = _parse_attributes(band, items)
        if inherits_from_sources:
            attributes = _read_source_attributes(dataset, band, source_cache, depth) | attributes
        band_attributes.append(attributes)
    return band_attributes


def parse_number(text: str | None) -> float:
    """Return the number in `text`, which may be in braces, or NaN if there is none."""
    try:
        return float((text or "").strip("{} "))
    except ValueError:
        return np.nan


def _parse_attributes(band: gdal.Band, items: dict[str, str]) -> BandAttributes:
    wavelength, fwhm = _parse_wavelength_and_fwhm(band, items)
    attributes = {
        "wavelength": round(wavelength, 6),
        "fwhm": round(fwhm, 6),
        "bbl": parse_number(items.get("bbl")),
        "auxiliary": parse_number(items.get(AUXILIARY_BAND_KEY.lower())),
    }
    scale, offset = _parse_scale_and_offset(band, items)
    if (scale, offset) != (1, 0):
        attributes.update(scale=scale, offset=offset)
    return {key: value for key, value in attributes.items() if np.isfinite(value)}


def _parse_wavelength_and_fwhm(band: gdal.Band, items: dict[str, str]) -> tuple[float, float]:
    """Return both in nanometres. Comparisons are negated so that they also catch NaN."""
    wavelength = parse_number(items.get("wavelength", "").replace(",", "."))
    fwhm = parse_number(items.get("fwhm", "").replace(",", "."))
    unit = items.get("wavelength_units", "").strip().lower()
    # GDAL rounds the IMAGERY items that it derives, so they are only a fallback.
    imagery_items = band.GetMetadata("IMAGERY") or {}
    if not wavelength > 0:
        wavelength = parse_number(imagery_items.get("CENTRAL_WAVELENGTH_UM"))
        unit = "um"
    if not wavelength > 0:
        match = _DESCRIPTION_WAVELENGTH.search(decode_gdal_text(band.GetDescription()))
        if match:
            wavelength = parse_number(match[1].replace(",", "."))
            unit = match[2].lower()
    wavelength, fwhm = _to_nanometres(wavelength, fwhm, unit)
    if not fwhm > 0:
        fwhm = 1e3 * parse_number(imagery_items.get("FWHM_UM"))
    return wavelength, fwhm


def _to_nanometres(wavelength: float, fwhm: float, unit: str) -> tuple[float, float]:
    if unit.startswith("index"):
        return np.nan, fwhm
    if unit.startswith("wavenumber") and wavelength > 0:
        return 1e7 / wavelength, 1e7 * fwhm / wavelength**2
    # The magnitude separates nm from um better than the unit, which is often absent or wrong.
    factor = _NANOMETRES_PER_UNIT.get(unit, np.inf)
    if not wavelength * factor < 1e5:
        factor = 1e3 if wavelength < 100 else 1
    is_fwhm_in_nanometres = factor == 1e3 and fwhm > wavelength
    return wavelength * factor, fwhm if is_fwhm_in_nanometres else fwhm * factor


def _parse_scale_and_offset(band: gdal.Band, items: dict[str, str]) -> tuple[float, float]:
    scale = band.GetScale() or 1.0
    offset = band.GetOffset() or 0.0
    if (scale, offset) == (1, 0):
        scale = np.nan_to_num(parse_number(items.get("data_gain_values"))) or 1.0
        offset = np.nan_to_num(parse_number(items.get("data_offset_values")))
    divisor = parse_number(items.get("reflectance_scale_factor"))
    if scale == 1 and divisor > 0:  # with a gain too, the factor would apply the same scale twice
        return 1 / divisor, offset / divisor
    return scale, offset


def _read_source_attributes(
    vrt: gdal.Dataset, band: gdal.Band, cache: dict[str, list[BandAttributes]], depth: int
) -> BandAttributes:
    """Return the attributes of a VRT band's first source, which gdal.BuildVRT does not copy."""
    source_xml = (band.GetMetadata("vrt_sources") or {}).get("source_0")
    # GDAL parses each XML node to the list [type, name or text, *children].
    source_node = gdal.ParseXMLString(source_xml) if source_xml else []
    children_by_tag = {node[1]: node[2:] for node in source_node[2:]}
    band_number = children_by_tag["SourceBand"][-1][1] if "SourceBand" in children_by_tag else "1"
    if "SourceFilename" not in children_by_tag or not band_number.isdigit():
        return {}
    *xml_attributes, (_, path) = children_by_tag["SourceFilename"]
    if any(node[1].lower() == "relativetovrt" and node[2][1] == "1" for node in xml_attributes):
        path = str(Path(vrt.GetDescription()).parent / path)
    if path not in cache:
        source = open_raster(path)
        cache[path] = read_band_attributes(source, read_dataset_header(source), depth + 1)
    if int(band_number) > len(cache[path]):
        return {}
    attributes = dict(cache[path][int(band_number) - 1])
    if children_by_tag.keys() & _VRT_SCALING_TAGS:
        attributes.pop("scale", None)
        attributes.pop("offset", None)
    return attributes


def _read_sidecar(dataset: gdal.Dataset) -> dict[str, str]:
    """Return the items of an ESRI header, or of a GeoTIFF's ENVI header or STAC item."""
    driver = dataset.GetDriver().ShortName
    if driver not in ("GTiff", "EHdr"):
        return {}
    path = Path(dataset.GetDescription())
    header_file = find_header_file(str(path))
    if not header_file:
        return _read_stac_item(path)
    parse_header = parse_esri_header if driver == "EHdr" else parse_envi_header
    header = parse_header(read_header_text(header_file))
    if "tiff" not in header.get("file_type", "tiff").lower():
        # The header may describe an ENVI original, whose scale this copy need not share.
        return {key: header.get(key, "") for key in ("wavelength", "fwhm", "bbl")}
    return header


def _read_stac_item(path: Path) -> dict[str, str]:
    for item_file in (Path(f"{path}.stac.json"), path.with_suffix(".stac.json")):
        try:
            bands = json.loads(item_file.read_bytes())["properties"]["eo:bands"]
            return {
                "wavelength": ",".join(str(band.get("center_wavelength")) for band in bands),
                "fwhm": ",".join(str(band.get("full_width_half_max")) for band in bands),
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            continue
    return {}
