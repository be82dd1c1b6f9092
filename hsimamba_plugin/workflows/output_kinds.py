"""The kinds of output file, with tests that tell earlier outputs from the user's own files."""

import os
import re
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from ..core.atomic_outputs import OutputKind
from ..core.errors import UserError
from ..geo.io.roles import STACK_KEY, RasterRole, identify_raster
from ..geo.library.reading import read_library
from ..options import MapPaths

_HEADER_BYTES = 2**16
_UTF8_BOM = b"\xef\xbb\xbf"
_COMPANION_ROLES = (RasterRole.CONFIDENCE, RasterRole.PROBABILITIES, RasterRole.SCORE)


def build_map_paths(
    classes: str, confidence: bool = True, probabilities: bool = True, score: bool = True
) -> MapPaths:
    """Return the paths of a class map and of its companion rasters.

    Args:
        classes: The path of the class map, NAME.tif.
        confidence: Whether to include NAME_confidence.tif.
        probabilities: Whether to include NAME_probabilities.tif.
        score: Whether to include NAME_score.tif.
    """
    stem, suffix = os.path.splitext(classes)
    return MapPaths(
        classes,
        f"{stem}_confidence{suffix}" if confidence else None,
        f"{stem}_probabilities{suffix}" if probabilities else None,
        f"{stem}_score{suffix}" if score else None,
    )


def _define_by_header(title: str, header_pattern: bytes) -> OutputKind:
    """Return the kind of the files whose first bytes match a regular expression."""

    def matches_header(path: Path) -> bool:
        with path.open("rb") as stream:
            header = stream.read(_HEADER_BYTES).removeprefix(_UTF8_BOM)
        return bool(re.match(header_pattern, header, re.DOTALL))

    return OutputKind(title, matches_header)


def _define_by_role(title: str, role: RasterRole) -> OutputKind:
    """Return the kind of the rasters whose metadata records a role."""
    return OutputKind(title, lambda path: identify_raster(path).role is role)


def _list_companion_rasters(map_path: Path) -> Iterator[Path]:
    """Yield the rasters that were written together with an earlier map at this path."""
    default_names = {Path(path).name for path in astuple(build_map_paths(str(map_path)))[1:]}
    recorded_names = identify_raster(map_path).partners if map_path.is_file() else ()
    for name in {*default_names, *recorded_names}:
        path = map_path.parent / name
        if not path.is_file():
            continue
        identity = identify_raster(path)
        if identity.partners:
            belongs_to_map = map_path.name in identity.partners
        else:
            belongs_to_map = path.name in default_names
        if belongs_to_map and identity.role in _COMPANION_ROLES:
            yield path


def _is_exported_library(path: Path) -> bool:
    """Return whether a library has exactly the fields that `export_spectra` writes."""
    try:
        return list(read_library(str(path)).fields)[1:] == ["class", "feature", "pixels"]
    except UserError:
        return False


LIBRARY_OUTPUT = OutputKind("a spectral library", _is_exported_library)
MODEL_OUTPUT = _define_by_header("a model", rb'.{8}\{.*"__metadata__":\s*\{"hsimamba"')
HTML_REPORT_OUTPUT = _define_by_header(
    "a report", rb"\s*<!DOCTYPE html>.{,999}<title>Accuracy report: "
)
JSON_REPORT_OUTPUT = _define_by_header(
    "a report", rb'\{\s*"overall_accuracy":.{,999}"area_adjusted":'
)
CONFUSION_MATRIX_OUTPUT = _define_by_header("a confusion matrix", rb"Reference \\ Map,")
SUMMARY_TABLE_OUTPUT = _define_by_header("a summary table", rb"image,map,status,fits,")
AREA_TABLE_OUTPUT = _define_by_header(
    "an area table", rb"(zone,)?code,class,hectares_before,[a-z_,]+after\r?\n"
)
STACK_OUTPUT = _define_by_header("a stack", rb"<VRTDataset.*?" + STACK_KEY.encode())
# Only the plugin uses a manifest's file name, so any content matches.
MANIFEST_OUTPUT = _define_by_header("a resume manifest", rb"")
CLASS_MAP_OUTPUT = OutputKind(
    "a class map",
    lambda path: identify_raster(path).role is RasterRole.MAP,
    _list_companion_rasters,
)
CONFIDENCE_OUTPUT = _define_by_role("a confidence raster", RasterRole.CONFIDENCE)
PROBABILITIES_OUTPUT = _define_by_role("a raster of probabilities", RasterRole.PROBABILITIES)
SCORE_OUTPUT = _define_by_role("a score raster", RasterRole.SCORE)
CLOUD_MASK_OUTPUT = _define_by_role("a cloud mask", RasterRole.CLOUD_MASK)
IMPORTED_IMAGE_OUTPUT = _define_by_role("an imported image", RasterRole.IMPORTED)
