"""Wavelengths and calibration of Landsat band files, at levels 1 and 2.

The band limits and the metadata keys are those that the USGS publishes.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto

from ...core.feedback import Message
from ..io.tables import read_text
from .band import StackBand

_TM_BAND_LIMITS = {
    "1": (450, 520),
    "2": (520, 600),
    "3": (630, 690),
    "4": (760, 900),
    "5": (1550, 1750),
    "7": (2080, 2350),
    "6": (10400, 12500),
}
_OLI_BAND_LIMITS = {
    "1": (430, 450),
    "2": (450, 510),
    "3": (530, 590),
    "4": (640, 670),
    "5": (850, 880),
    "9": (1360, 1380),
    "6": (1570, 1650),
    "7": (2110, 2290),
    "10": (10600, 11190),
    "11": (11500, 12510),
}
# By sensor and band ID, the limits in nanometres, sorted by wavelength. The panchromatic band 8 is
# omitted, because it is not part of a spectrum.
BAND_LIMITS = {
    "landsat8": _OLI_BAND_LIMITS,
    "landsat7": _TM_BAND_LIMITS | {"4": (770, 900), "7": (2090, 2350)},
    "landsat5": _TM_BAND_LIMITS,
}
# The name of the group that matches is a key of BAND_LIMITS.
_PRODUCT_ID_PATTERN = re.compile(
    r"L(?:[CO]0?(?P<landsat8>[89])|E0?(?P<landsat7>7)|T0?(?P<landsat5>[45]))(?:_L[12]|\d{13})",
    re.IGNORECASE,
)
_MIN_THERMAL_WAVELENGTH = 3000  # nanometres
# Scale and offset of surface reflectance and surface temperature in Collection 2.
_LEVEL2_SCALING = {"SR": (2.75e-5, -0.2), "ST": (0.00341802, 149.0)}

_Scaling = tuple[float, float]  # scale, offset


class _Quantity(Enum):
    """What a band's values are after scaling."""

    REFLECTANCE = auto()  # or surface temperature, for a thermal band
    RADIANCE = auto()
    DIGITAL_NUMBER = auto()


def detect_sensor(filename: str) -> str:
    """Return the key of `BAND_LIMITS` that `filename` implies, or an empty string."""
    match = _PRODUCT_ID_PATTERN.search(filename)
    return (match.lastgroup or "") if match else ""


def calibrate_bands(
    sensor: str, bands_by_id: Mapping[str, StackBand], messages: list[Message]
) -> list[StackBand]:
    """Return one scene's bands, sorted by wavelength, with their wavelengths and scaling.

    Thermal bands become auxiliary bands. A scaling that a band file declares is kept.

    Args:
        sensor: A key of `BAND_LIMITS`.
        bands_by_id: The scene's bands, by band ID such as "4".
        messages: Receives a message if the result is not reflectance.

    Raises:
        ValueError: The scene's MTL.txt has a value that is not a number.
    """
    metadata = _read_mtl_file(next(iter(bands_by_id.values())).raster.path)
    calibrated_bands = []
    spectral_quantities = set()
    for band_id, (min_wavelength, max_wavelength) in BAND_LIMITS[sensor].items():
        if band_id not in bands_by_id:
            continue
        band = replace(
            bands_by_id[band_id],
            wavelength=(min_wavelength + max_wavelength) / 2,
            fwhm=max_wavelength - min_wavelength,
            is_auxiliary=min_wavelength > _MIN_THERMAL_WAVELENGTH,
            fill_value=0,
        )
        if not band.has_scaling:
            quantity, (scale, offset) = _find_scaling(band.raster.path, band_id, metadata)
            band = replace(band, scale=scale, offset=offset)
            if not band.is_auxiliary:
                spectral_quantities.add(quantity)
        calibrated_bands.append(band)

    if _Quantity.RADIANCE in spectral_quantities:
        messages.append(Message.info("The Landsat metadata gives radiance, not reflectance."))
    if _Quantity.DIGITAL_NUMBER in spectral_quantities:
        messages.append(
            Message.warning("The Landsat bands have no MTL.txt, so their values are not scaled.")
        )
    return calibrated_bands


def _find_scaling(path: str, band_id: str, metadata: dict[str, str]) -> tuple[_Quantity, _Scaling]:
    """Return the scaling to reflectance if there is one, or else that to radiance."""
    if match := re.search(r"_(SR|ST)_B\d+\.\w+$", path.upper()):
        product_type = match[1]
        if product_type == "ST":
            scaling = _parse_scaling(metadata, "TEMPERATURE", f"ST_B{band_id}")
        else:
            scaling = _parse_scaling(metadata, "REFLECTANCE", band_id)
        return _Quantity.REFLECTANCE, scaling or _LEVEL2_SCALING[product_type]

    # Level 1 reflectance is not yet corrected for the solar zenith angle.
    cos_zenith = math.sin(math.radians(float(metadata.get("SUN_ELEVATION", 90))))
    if cos_zenith > 0 and (scaling := _parse_scaling(metadata, "REFLECTANCE", band_id)):
        scale, offset = scaling
        return _Quantity.REFLECTANCE, (scale / cos_zenith, offset / cos_zenith)

    for band_suffix in (band_id, f"{band_id}_VCID_1"):
        if scaling := _parse_scaling(metadata, "RADIANCE", band_suffix):
            return _Quantity.RADIANCE, scaling
    return _Quantity.DIGITAL_NUMBER, (1, 0)


def _parse_scaling(metadata: dict[str, str], key_prefix: str, band_suffix: str) -> _Scaling | None:
    scale = metadata.get(f"{key_prefix}_MULT_BAND_{band_suffix}")
    offset = metadata.get(f"{key_prefix}_ADD_BAND_{band_suffix}")
    return (float(scale), float(offset)) if scale and offset else None


def _read_mtl_file(band_path: str) -> dict[str, str]:
    """Return the items of the MTL.txt that belongs to a band file, or none if it is missing."""
    mtl_path = re.sub(r"_(S[RT]_)?B\d+\w*\.\w+$", "_MTL.txt", band_path, flags=re.IGNORECASE)
    if not mtl_path.endswith("_MTL.txt"):
        return {}
    items = re.findall(r'(\w+) = "?([^"\r\n]*)', read_text(mtl_path))
    # The first occurrence of a key wins: a level 2 file repeats the level 1 keys further down.
    return dict(reversed(items))
