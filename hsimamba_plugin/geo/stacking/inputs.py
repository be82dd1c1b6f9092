"""Expanding the files, directories and archives that the user selected into a stack's bands."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError  # nosec B405

import numpy as np
from osgeo import gdal

from ...core.errors import UserError
from ...core.feedback import Message
from ...core.redaction import redact_path
from ...core.sources import RasterSource
from ..image.cube import Cube
from ..io.open import resolve_data_path
from . import landsat, sentinel2
from .band import StackBand

_IMAGE_EXTENSIONS = (".tif", ".tiff", ".jp2")
_VSI_HANDLERS = {".zip": "vsizip", ".tar": "vsitar", ".tgz": "vsitar", ".tar.gz": "vsitar"}
_METADATA_FILENAME_PATTERN = re.compile(r"mtd_msil\w+\.xml|manifest\.safe|.+_mtl\.(txt|xml|json)")
# A band's designation in a name, such as B04, B8A_20m or SR_B5. Group 1 is the band ID.
_BAND_ID_PATTERN = re.compile(
    r"(?<![A-Za-z\d])(?:S[RT]_)?B(?:and)?[ _]?0?(8A|\d\d?)(?![A-Za-z\d])(_VCID_1|_\d0m)?",
    re.IGNORECASE,
)
# The files of a satellite product that are not spectral bands: quality, angles and previews.
_NON_SPECTRAL_FILE_PATTERN = re.compile(
    r"(?<![A-Z])"
    r"(SCL|TCI|AOT|WVP|PVI|MSK|QA|BQA|GM|VCID_2|[SV][AZ]A|ST_[AC-Z]\w+|ATMOS_OPACITY)"
    r"(?![A-Z])"
)
_AUXILIARY_NAME_PATTERN = re.compile(
    r"(?<![a-z])(n?d[est]m|chm|height|elev\w*|srtm|lidar|slope|aspect|nd[a-z]i)(?![a-z])"
)
_MAX_AUXILIARY_BANDS_PER_FILE = 2


class _BandGroup(NamedTuple):
    """Identifies bands that stay together: one satellite scene, or any other raster."""

    sensor: str  # empty for any other raster
    scene: str  # the scene's name, or the raster's path


def collect_stack_bands(
    inputs: Sequence[RasterSource], sensor: str, messages: list[Message]
) -> list[StackBand]:
    """Return the bands of a stack.

    They follow the order of the inputs, except that the bands of one satellite scene are adjacent
    and sorted by wavelength.

    Args:
        inputs: Rasters, and the directories, archives or metadata files of satellite products.
        sensor: "sentinel2" or a key of `landsat.BAND_LIMITS`. If empty, file names decide.
        messages: Receives what was skipped or assumed.

    Raises:
        UserError: An input is unreadable, or no input has a band of `sensor`.
    """
    rasters = [raster for source in inputs for raster in _expand_product(source)]
    groups = _group_bands(rasters, sensor, messages)
    scene_count = sum(1 for group in groups if group.sensor)
    if sensor and not scene_count:
        raise UserError(
            "No input is named like a band of this sensor, such as B4. Rename the files, or leave "
            "the sensor unset.",
            options={"sensor": sensor},
        )

    stack_bands: list[StackBand] = []
    for group, bands_by_id in groups.items():
        if not group.sensor:
            stack_bands += bands_by_id.values()
            continue
        name_suffix = f" {_format_scene_date(group.scene)}" if scene_count > 1 else ""
        for band in _calibrate_scene(group.sensor, bands_by_id, messages):
            stack_bands.append(replace(band, name=band.name + name_suffix))
    return _mark_auxiliary_bands(stack_bands)


def _expand_product(source: RasterSource) -> list[RasterSource]:
    """Return the band files of a product's archive, directory or metadata file, or else itself."""
    # QGIS loads a Sentinel-2 product as a subdataset of its metadata file.
    path = re.sub(r"^SENTINEL2_\w+:(.+\.xml):.*", r"\1", source.path)
    filename = redact_path(path).lower()
    handlers = [name for suffix, name in _VSI_HANDLERS.items() if filename.endswith(suffix)]
    scene_prefix = ""
    if handlers:
        directory = f"/{handlers[0]}/{{{os.path.abspath(path)}}}"
    elif _METADATA_FILENAME_PATTERN.fullmatch(filename):
        directory = os.path.dirname(path) or "."
        if "_mtl." in filename:  # Several Landsat scenes may share a directory.
            scene_prefix = filename.partition("_mtl.")[0]
    elif os.path.isdir(path) and not filename.endswith(".zarr"):
        directory = path
    else:
        return [replace(source, path=resolve_data_path(path))]

    entries = gdal.ReadDir(directory) if scene_prefix else gdal.ReadDirRecursive(directory)
    band_files = [entry for entry in sorted(entries or []) if _is_band_file(entry, scene_prefix)]
    if not band_files:
        raise UserError(
            f"{redact_path(path)} contains no band files of Sentinel-2 or Landsat, or is damaged. "
            "Select its rasters individually, or download it again."
        )
    return [RasterSource(f"{directory}/{entry}") for entry in band_files]


def _is_band_file(path: str, scene_prefix: str) -> bool:
    filename = redact_path(path)
    return (
        path.lower().endswith(_IMAGE_EXTENSIONS)
        and filename.lower().startswith(scene_prefix)
        and not filename.startswith((".", "MSK_"))
        and bool(_BAND_ID_PATTERN.search(filename))
    )


def _group_bands(
    rasters: Sequence[RasterSource], requested_sensor: str, messages: list[Message]
) -> dict[_BandGroup, dict[str, StackBand]]:
    """Return the bands of each group, by band ID for a scene and by band number otherwise."""
    # Only Sentinel-2 has a band 8A, which identifies files that have lost their product's name.
    has_band_8a = any("B8A" in redact_path(raster.path).upper() for raster in rasters)
    fallback_sensor = sentinel2.SENSOR if has_band_8a else ""
    groups: dict[_BandGroup, dict[str, StackBand]] = defaultdict(dict)
    skipped_filenames = []
    for raster in dict.fromkeys(rasters):
        filename = redact_path(raster.path)
        detected_sensor = landsat.detect_sensor(filename) or sentinel2.detect_sensor(filename)
        if detected_sensor and _NON_SPECTRAL_FILE_PATTERN.search(filename):
            skipped_filenames.append(filename)
            continue
        sensor = requested_sensor or detected_sensor or fallback_sensor
        bands = _read_raster_bands(raster)
        for band in bands:
            match = _BAND_ID_PATTERN.search(Path(filename).stem if len(bands) == 1 else band.name)
            if not (sensor and match):
                groups[_BandGroup("", raster.path)][str(band.band_number)] = band
                continue
            band_id = match[1].upper()
            if not _is_spectral_band_id(band_id, sensor):
                skipped_filenames.append(filename)
                continue
            scene_bands = groups[_BandGroup(sensor, _get_scene_name(raster))]
            # Of one band's resolutions, the finest has the file name that sorts first.
            duplicate = scene_bands.get(band_id)
            if duplicate is None or filename <= redact_path(duplicate.raster.path):
                scene_bands[band_id] = replace(band, name=f"B{band_id}")
    if skipped_filenames:
        text = f"Skipped files that are not spectral bands: {', '.join(skipped_filenames)}."
        messages.append(Message.info(text))
    return groups


def _is_spectral_band_id(band_id: str, sensor: str) -> bool:
    if sensor == sentinel2.SENSOR:
        return band_id in sentinel2.BAND_RESPONSES
    return band_id in landsat.BAND_LIMITS[sensor]


def _get_scene_name(raster: RasterSource) -> str:
    scene_name = _BAND_ID_PATTERN.sub("", Path(redact_path(raster.path)).stem)
    if re.search(r"\d{7}", scene_name):
        return scene_name
    # A name without a date, such as B02.tif, implies one directory for each date.
    return f"{Path(raster.path).parent.name} {scene_name}".strip()


def _format_scene_date(scene_name: str) -> str:
    """Return the date in a scene's name as YYYY-MM-DD, or the name itself if it has none."""
    match = re.search(r"(?<!\d)((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)(?!\d)", scene_name)
    return "-".join(match.groups()) if match else scene_name


def _read_raster_bands(raster: RasterSource) -> list[StackBand]:
    with Cube(raster) as cube:
        metadata = cube.bands
        stem = Path(cube.name).stem
    names = list(metadata.names)
    if len(metadata) == 1:
        # The name of a file's only band is often just "Band 1".
        if re.fullmatch(r"(band)?[ _]?\d*", "".join(names), re.IGNORECASE):
            names = [stem]
    elif not names:
        names = [f"{stem} {index + 1}" for index in range(len(metadata))]
    return [
        StackBand(
            raster=raster,
            band_number=index + 1,
            name=metadata.auxiliary_names.get(index) or names[index],
            wavelength=_get_optional_value(metadata.wavelengths, index),
            fwhm=_get_optional_value(metadata.fwhm, index),
            scale=float(metadata.scale[index]),
            offset=float(metadata.offset[index]),
            is_good=bool(metadata.good_mask[index]),
            is_auxiliary=index in metadata.auxiliary_names,
        )
        for index in range(len(metadata))
    ]


def _get_optional_value(values: np.ndarray | None, index: int) -> float | None:
    return None if values is None or np.isnan(values[index]) else float(values[index])


def _calibrate_scene(
    sensor: str, bands_by_id: Mapping[str, StackBand], messages: list[Message]
) -> list[StackBand]:
    try:
        if sensor == sentinel2.SENSOR:
            return sentinel2.calibrate_bands(bands_by_id, messages)
        return landsat.calibrate_bands(sensor, bands_by_id, messages)
    except (ValueError, ParseError, ZeroDivisionError) as error:
        filename = redact_path(next(iter(bands_by_id.values())).raster.path)
        raise UserError(
            f"The metadata of {filename} is damaged ({error}). Download the product again."
        ) from error


def _mark_auxiliary_bands(bands: list[StackBand]) -> list[StackBand]:
    """Mark the bands of files that have one or two bands and no wavelengths as auxiliary.

    If all inputs are such files, they may form a spectrum, so only those with a name such as "dem"
    are marked.
    """
    band_counts = {band.raster: band.band_number for band in bands}  # The last number remains.
    candidate_flags = [
        band.wavelength is None and band_counts[band.raster] <= _MAX_AUXILIARY_BANDS_PER_FILE
        for band in bands
    ]
    has_spectrum = not all(candidate_flags)
    marked_bands = []
    for band, is_candidate in zip(bands, candidate_flags, strict=True):
        names = f"{band.name} {redact_path(band.raster.path)}".lower()
        is_auxiliary = is_candidate and (has_spectrum or _AUXILIARY_NAME_PATTERN.search(names))
        marked_bands.append(replace(band, is_auxiliary=True) if is_auxiliary else band)
    return marked_bands
