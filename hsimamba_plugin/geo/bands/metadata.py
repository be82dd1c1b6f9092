"""Reading and writing the wavelengths, quality flags, scales and names of a raster's bands."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from osgeo import gdal

from ...core.feedback import Message
from ...core.limits import MAX_AUXILIARY_BANDS
from ...core.redaction import redact_path
from ...legend.classes import normalize_text
from ..io.envi_header import decode_gdal_text, split_header_list
from ..io.gdal_context import translate_gdal_errors
from .attributes import BandAttributes, parse_number, read_band_attributes, read_dataset_header

log = logging.getLogger(__name__)

_MIN_SPECTRAL_BANDS = 3  # with fewer, no band is treated as auxiliary
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True, eq=False)
class BandMetadata:
    """The metadata of a raster's bands. Each array has shape (band,).

    Attributes:
        wavelengths: Band centres in nanometres, or None unless every good spectral band has one.
            Only an auxiliary or bad band may be NaN.
        fwhm: Full widths at half maximum in nanometres, or None likewise.
        good_mask: False for each band that the file flags as bad.
        scale: Gains, such that value = stored * scale + offset.
        offset: Offsets in that formula.
        names: Band names, or empty unless every band has a unique one.
        messages: Warnings about metadata that could not be used.
        auxiliary_names: The name of each non-spectral band, such as a height, by band index.
    """

    wavelengths: np.ndarray | None
    fwhm: np.ndarray | None
    good_mask: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    names: tuple[str, ...] = ()
    messages: tuple[Message, ...] = ()
    auxiliary_names: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.good_mask)


@translate_gdal_errors("Cannot read the band metadata")
def read_band_metadata(
    dataset: gdal.Dataset, band_numbers: Sequence[int] | None = None
) -> BandMetadata:
    """Read the metadata of a raster's bands.

    Args:
        dataset: The raster.
        band_numbers: The bands to read, numbered from 1. None means all.
    """
    if band_numbers is None:
        band_numbers = range(1, dataset.RasterCount + 1)
    header = read_dataset_header(dataset)
    all_attributes = read_band_attributes(dataset, header)
    attributes = [all_attributes[number - 1] for number in band_numbers]
    names = [_read_band_name(dataset.GetRasterBand(number)) for number in band_numbers]

    def collect_values(key: str, default: float) -> np.ndarray:
        return np.array([band.get(key, default) for band in attributes], float)

    good_mask = collect_values("bbl", 1) != 0
    fwhm = collect_values("fwhm", np.nan)
    wavelengths = collect_values("wavelength", np.nan)
    if not np.isfinite(wavelengths).any():
        wavelengths = _parse_names_as_wavelengths(names)
    has_wavelength = np.isfinite(wavelengths)
    list_warnings = _check_list_lengths(dataset, header, attributes)
    if "wavelength" in list_warnings:
        has_wavelength[:] = False  # GDAL assigns the first entries of the list to the bands anyway

    is_marked_auxiliary = collect_values("auxiliary", 0) != 0
    is_auxiliary = good_mask & (is_marked_auxiliary | (~has_wavelength & has_wavelength.any()))
    spectral_count = (good_mask & ~is_auxiliary).sum()
    if is_auxiliary.sum() > MAX_AUXILIARY_BANDS or spectral_count < _MIN_SPECTRAL_BANDS:
        is_auxiliary[:] = False
    is_spectral = good_mask & ~is_auxiliary

    has_all_wavelengths = has_wavelength.any() and has_wavelength[is_spectral].all()
    has_all_fwhm = has_all_wavelengths and (fwhm[is_spectral] > 0).all()
    has_unique_names = all(names) and len(set(names)) == len(names)
    log.debug(
        "%d of %d bands have a wavelength; %d are good",
        has_wavelength.sum(),
        len(good_mask),
        good_mask.sum(),
    )
    return BandMetadata(
        wavelengths=np.where(is_auxiliary, np.nan, wavelengths) if has_all_wavelengths else None,
        fwhm=fwhm if has_all_fwhm else None,
        good_mask=good_mask,
        scale=collect_values("scale", 1),
        offset=collect_values("offset", 0),
        names=tuple(names) if has_unique_names else (),
        messages=tuple(list_warnings.values()),
        auxiliary_names={index: names[index] for index in np.flatnonzero(is_auxiliary).tolist()},
    )


@translate_gdal_errors("Cannot write the band metadata")
def write_band_metadata(dataset: gdal.Dataset, metadata: BandMetadata) -> None:
    """Write `metadata` to the bands of `dataset`, as expected by QGIS, EnMAP-Box and GDAL."""
    for index in range(len(metadata)):
        band = dataset.GetRasterBand(index + 1)
        band.SetMetadataItem("bbl", str(int(metadata.good_mask[index])))
        if metadata.wavelengths is not None and np.isfinite(metadata.wavelengths[index]):
            wavelength = metadata.wavelengths[index]
            band.SetDescription(f"band {index + 1} ({wavelength:.7g} Nanometers)")
            band.SetMetadataItem("wavelength", f"{wavelength:.9g}")
            band.SetMetadataItem("wavelength_units", "Nanometers")
            band.SetMetadataItem("CENTRAL_WAVELENGTH_UM", f"{wavelength / 1000:.9g}", "IMAGERY")
        if metadata.fwhm is not None and np.isfinite(metadata.fwhm[index]):
            band.SetMetadataItem("fwhm", f"{metadata.fwhm[index]:.9g}")
            band.SetMetadataItem("FWHM_UM", f"{metadata.fwhm[index] / 1000:.9g}", "IMAGERY")
        if metadata.scale[index] != 1 or metadata.offset[index] != 0:
            band.SetScale(float(metadata.scale[index]))
            band.SetOffset(float(metadata.offset[index]))


def _read_band_name(band: gdal.Band) -> str:
    """Return the description without directories, which ENVI includes for a stack's bands."""
    description = normalize_text(decode_gdal_text(band.GetDescription()))
    return re.split(r"[/\\]", description)[-1][:_MAX_NAME_LENGTH]


def _parse_names_as_wavelengths(names: list[str]) -> np.ndarray:
    """Return the names as numbers if all are plausible wavelengths in nanometres, or else NaN."""
    numbers = np.array([parse_number(name.replace(",", ".")) for name in names])
    if len(numbers) >= _MIN_SPECTRAL_BANDS and ((numbers > 300) & (numbers < 15_000)).all():
        return numbers
    return np.full(len(names), np.nan)


def _check_list_lengths(
    dataset: gdal.Dataset, header: dict[str, str], attributes: list[BandAttributes]
) -> dict[str, Message]:
    """Return a warning, by header key, for each list whose length is not the band count."""
    warnings = {}
    is_envi = dataset.GetDriver().ShortName == "ENVI"
    for key in ("wavelength", "bbl"):
        entry_count = len(split_header_list(header.get(key, "")))
        # A band subset keeps the original list, which is harmless if each band has its own value.
        has_band_values = not is_envi and all(key in band for band in attributes)
        if entry_count not in (0, dataset.RasterCount) and not has_band_values:
            warnings[key] = Message.warning(
                f"The {key} list of {redact_path(dataset.GetDescription())} has {entry_count} "
                f"entries for {dataset.RasterCount} bands, so it is not used. Correct its header."
            )
    return warnings
