"""Matching of mask files to the images of a batch, by file name."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import UserError
from ...core.redaction import redact_path

_RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".hdr")
# Tokens that describe a file's content and do not identify its scene.
_CONTENT_TOKEN = re.compile(
    r"(cloud|clear|shadow)?(masks?|s)?|msk|scl|qa|pixel|ql|quality|classes|cirrus|haze|cog|\d+m"
    r"|cloudshadow|spectral|image|img|stack|sr|rfl|refl|reflectance|imported|cube"
)
_DATE_DIGITS = re.compile(r"\d{7}")  # part of YYYYDDD or YYYYMMDD
_MAX_TILE_INDEX_DIGITS = 4
_MAX_LISTED_MASKS = 4
_NO_TOKENS = ""  # the index key of masks whose names have no scene tokens


class MaskFinder:
    """Finds the mask of each image in a batch.

    Args:
        masks: Mask files, or directories of them. A single file applies to all images.
        images: The batch's images, which are never taken for masks.
    """

    def __init__(self, masks: Sequence[str], images: Sequence[str]) -> None:
        is_single_file = len(masks) == 1 and not os.path.isdir(masks[0])
        self._common_mask = masks[0] if is_single_file else None
        self._listed_masks = list(masks[:_MAX_LISTED_MASKS])  # for error messages
        image_paths = {os.path.realpath(image) for image in images}
        self._tokens_by_mask = {
            path: _extract_scene_tokens(path)
            for source in masks
            for path in _list_rasters(source)
            if os.path.realpath(path) not in image_paths
        }
        self._masks_by_token: dict[str, list[str]] = defaultdict(list)
        for path, tokens in self._tokens_by_mask.items():
            for token in tokens or [_NO_TOKENS]:
                self._masks_by_token[token].append(path)

    def find_mask(self, image: str) -> str:
        """Return the path of the mask whose name is closest to that of `image`.

        Among equally close names, a mask in the image's directory takes precedence.

        Raises:
            UserError: If no mask matches, or if several match equally well.
        """
        if self._common_mask:
            return self._common_mask
        image_tokens = _extract_scene_tokens(image)
        candidates = {
            path for token in (*image_tokens, _NO_TOKENS) for path in self._masks_by_token[token]
        }
        masks_by_rank = defaultdict(list)
        for path in sorted(candidates):
            mask_tokens = self._tokens_by_mask[path]
            in_same_directory = _get_directory(path) == _get_directory(image)
            if _is_same_scene(image_tokens, mask_tokens, in_same_directory):
                masks_by_rank[len(image_tokens ^ mask_tokens), not in_same_directory].append(path)
        best_masks = masks_by_rank[min(masks_by_rank)] if masks_by_rank else []
        if len(best_masks) == 1:
            return best_masks[0]
        cause = "none has its name"
        if best_masks:
            cause = f"several match ({', '.join(map(redact_path, best_masks[:_MAX_LISTED_MASKS]))})"
        raise UserError(
            f"Cannot determine the mask of {redact_path(image)}: {cause}. Name each mask after its "
            "image, as in scene_1.tif and scene_1_mask.tif.",
            options={"mask": self._listed_masks},
        )


def _get_directory(path: str) -> str:
    return os.path.dirname(os.path.abspath(path))


def _list_rasters(path: str) -> list[str]:
    """Return the rasters in a directory, one per stem, or `path` itself if it is not one."""
    if not os.path.isdir(path):
        return [path]
    paths_by_stem = {
        child.with_suffix(""): str(child)
        for child in sorted(Path(path).iterdir())
        if child.suffix.lower() in _RASTER_SUFFIXES
    }
    return list(paths_by_stem.values())


def _extract_scene_tokens(path: str) -> frozenset[str]:
    """Return the tokens of a file name that identify its scene."""
    tokens = set()
    tile_indices = []
    for token in re.findall(r"[^\W_]+", Path(redact_path(path)).stem.casefold()):
        if token.isdigit() and len(token) <= _MAX_TILE_INDEX_DIGITS:
            tile_indices.append(token)
        elif not _CONTENT_TOKEN.fullmatch(token):
            tokens.add(token)
    if tile_indices:  # one ordered token, so that tile 1_2 differs from tile 2_1
        tokens.add("_".join(tile_indices))
    return frozenset(tokens)


def _is_same_scene(
    image_tokens: frozenset[str], mask_tokens: frozenset[str], in_same_directory: bool
) -> bool:
    if not image_tokens and not mask_tokens:
        return in_same_directory
    if image_tokens == mask_tokens:
        return True
    # A product's name may extend the other name, but then both must contain the same date.
    is_nested = image_tokens <= mask_tokens or mask_tokens <= image_tokens
    return is_nested and any(map(_DATE_DIGITS.search, image_tokens & mask_tokens))
