"""Resume manifests: a hidden JSON file beside each map of a batch, which records its provenance.

A manifest lets a later run skip a map that is up to date, and give an image the same map name.
"""

import json
import logging
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple
from itertools import chain
from pathlib import Path
from typing import Any

from ...core.redaction import redact_path
from ...options import MapPaths, SceneFit
from ..output_kinds import build_map_paths
from .fingerprints import compute_digest

log = logging.getLogger(__name__)

# The keys of a manifest.
_SOURCE_KEY = "image"
_FINGERPRINT_KEY = "origin"
_MAP_STATS_KEY = "maps"
_FIT_KEY = "fit"
# The field of SceneFit for each stored key, in manifests and in the summary table's column order.
SCENE_FIT_FIELDS = {
    "fits": "fits",
    "explained": "explained",
    "corrected": "corrected",
    "light": "light",
    "colour": "colour",
    "haze": "haze",
    "shift": "shift",
}


def serialize_scene_fit(fit: SceneFit) -> dict[str, Any]:
    """Return the fields of `fit` under their stored keys."""
    return {key: getattr(fit, field_name) for key, field_name in SCENE_FIT_FIELDS.items()}


def get_manifest_path(map_path: str) -> str:
    """Return the path of the manifest of the class map at `map_path`."""
    directory, name = os.path.split(map_path)
    return os.path.join(directory, f".{name}.receipt")


def assign_map_paths(sources: Sequence[str], directory: str) -> list[str]:
    """Choose a map path for each image: the one from an earlier run, or else an unused one.

    Args:
        sources: The canonical paths of distinct images.
        directory: The output directory, which need not exist.

    Raises:
        OSError: If `directory` cannot be listed.
    """
    # Names are compared in lower case, because some file systems ignore case.
    stem_counts = Counter(_get_stem(source).casefold() for source in sources)
    existing_names = os.listdir(directory) if os.path.isdir(directory) else []
    used_names = {name.casefold() for name in existing_names}

    def is_unused(map_path: str) -> bool:
        paths = [*astuple(build_map_paths(map_path)), get_manifest_path(map_path)]
        return not any(os.path.basename(path).casefold() in used_names for path in paths)

    map_paths = []
    for source in sources:
        stem = _get_stem(source)
        parent_name = Path(source.partition("?")[0]).parent.name
        names = [stem, f"{parent_name}_{stem}", f"{stem}_{compute_digest(source)[:12]}"]
        candidates = [os.path.join(directory, f"{name}_map.tif") for name in names]
        earlier_paths = (path for path in candidates if _is_map_of(path, source))
        # Images with the same stem all get a longer name, so that their order does not matter.
        has_unique_stem = stem_counts[stem.casefold()] == 1
        unused_paths = filter(is_unused, candidates if has_unique_stem else candidates[1:])
        map_path = next(chain(earlier_paths, unused_paths), candidates[-1])
        map_paths.append(map_path)
        used_names.add(os.path.basename(map_path).casefold())
    return map_paths


def write_manifest(
    path: str, source: str, fingerprint: str | None, maps: MapPaths, fit: SceneFit | None
) -> None:
    """Write the manifest of complete maps.

    Args:
        path: The file to write.
        source: The image's canonical path. Only its digest is stored.
        fingerprint: The digest of the maps' inputs, or None if it is unknown.
        maps: The maps, which must exist.
        fit: How the model fits the image.
    """
    manifest = {
        _SOURCE_KEY: compute_digest(source),
        _FINGERPRINT_KEY: fingerprint,
        _MAP_STATS_KEY: _get_map_stats(maps),
        _FIT_KEY: serialize_scene_fit(fit) if fit else None,
    }
    Path(path).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def is_up_to_date(maps: MapPaths, fingerprint: str | None) -> bool:
    """Return whether `maps` were made from inputs with this `fingerprint`, and are unmodified."""
    manifest = _read_manifest(maps.classes)
    try:
        has_same_inputs = fingerprint is not None and manifest[_FINGERPRINT_KEY] == fingerprint
        log.debug("The manifest of %s matches the inputs: %s", maps.classes, has_same_inputs)
        return has_same_inputs and all(
            manifest[_MAP_STATS_KEY][name] == stats for name, stats in _get_map_stats(maps).items()
        )
    except (OSError, LookupError, TypeError):  # a missing map, or a missing or damaged manifest
        return False


def read_scene_fit(maps: MapPaths) -> SceneFit | None:
    """Return the fit that the manifest of `maps` records, if any."""
    stored_fit = _read_manifest(maps.classes).get(_FIT_KEY)
    if not stored_fit:
        return None
    return SceneFit(**{SCENE_FIT_FIELDS[key]: value for key, value in stored_fit.items()})


def _get_stem(source: str) -> str:
    return Path(redact_path(source)).stem


def _is_map_of(map_path: str, source: str) -> bool:
    # Early manifests store the source itself instead of its digest.
    return _read_manifest(map_path).get(_SOURCE_KEY) in (compute_digest(source), source)


def _get_map_stats(maps: MapPaths) -> dict[str, list[int]]:
    """Return the size and mtime of each map, by file name."""
    stats = {os.path.basename(path): os.stat(path) for path in astuple(maps) if path}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _read_manifest(map_path: str) -> dict[str, Any]:
    """Return a map's manifest, or an empty dict if it is missing or damaged."""
    try:
        return dict(json.loads(Path(get_manifest_path(map_path)).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
