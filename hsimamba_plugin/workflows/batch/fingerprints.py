"""Digests of everything that determines a map, by which a batch decides what it may skip.

Manifests store these digests, so each `serialize_` function spells out its keys: renaming a
field must not change a digest.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...core.package import __version__
from ...core.sources import MaskSource
from ...geo.bands.metadata import BandMetadata
from ...geo.grid.grid import Extent
from ...options import ClassifyOptions


def compute_digest(value: Any) -> str:
    """Return the SHA-256 of `value`, which consists of JSON values and numpy arrays."""
    text = json.dumps(value, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()


def compute_batch_fingerprint(model: str, options: ClassifyOptions, mask: MaskSource) -> list[str]:
    """Return the part of the fingerprint that all scenes of a batch share.

    Args:
        model: The path of the model file.
        options: The classification options.
        mask: The mask settings. The raster itself is part of each scene's fingerprint.
    """
    study_area_source = mask.polygons.source if mask.polygons else None
    return [
        __version__,
        hashlib.sha256(Path(model).read_bytes()).hexdigest(),
        compute_digest(serialize_options(options)),
        compute_digest([mask.values, mask.buffer, study_area_source]),
    ]


def compute_scene_fingerprint(
    batch_fingerprint: list[str], source: str, input_files: Iterable[str], bands: BandMetadata
) -> str | None:
    """Return the digest of all that determines one scene's map.

    Args:
        batch_fingerprint: The result of `compute_batch_fingerprint`.
        source: The image's canonical path.
        input_files: The files of the image and of its mask.
        bands: The image's band metadata, which may come from a sidecar that GDAL does not list.

    Returns:
        The digest, or None if an input is not a local file, so that a change cannot be detected.
    """
    file_stats = get_file_stats(input_files)
    if not file_stats:
        return None
    return compute_digest([batch_fingerprint, source, file_stats, serialize_bands(bands)])


def get_file_stats(paths: Iterable[str]) -> list[tuple[str, int, int, int]]:
    """Return the real path, size, mtime and ctime of all `paths`, or [] if any is inaccessible."""
    try:
        stats = {os.path.realpath(path): os.stat(path) for path in paths}
    except OSError:
        return []
    # Copying or unzipping can restore a file's mtime, but not its ctime.
    return [
        (path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats.items()
    ]


def serialize_options(options: ClassifyOptions) -> dict[str, Any]:
    """Return every field of `options` under its fingerprint key."""
    return {
        "extent": serialize_extent(options.extent) if options.extent else None,
        "min_confidence": options.min_confidence,
        "device": "",  # ignored, so that a batch can be resumed on another machine
        "adapt": options.adapt,
        "other_threshold": options.other_threshold,
    }


def serialize_extent(extent: Extent) -> dict[str, Any]:
    """Return every field of `extent` under its fingerprint key."""
    return {
        "xmin": extent.xmin,
        "ymin": extent.ymin,
        "xmax": extent.xmax,
        "ymax": extent.ymax,
        "crs": extent.crs,
    }


def serialize_bands(bands: BandMetadata) -> dict[str, Any]:
    """Return every field of `bands` under its fingerprint key."""
    return {
        "wavelengths": bands.wavelengths,
        "fwhm": bands.fwhm,
        "good": bands.good_mask,
        "scale": bands.scale,
        "offset": bands.offset,
        "names": bands.names,
        "notes": [message.text for message in bands.messages],
        "layers": bands.auxiliary_names,
    }
