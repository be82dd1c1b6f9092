"""A common radiometric correction for the tiles of a mosaic, so that their maps have no seams."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback
from ...geo.image.sampling_windows import sample_spectra
from ...modelcard import read_card
from ...protocol import ADAPTATION_SAMPLE_SIZE, RadiometricCorrection
from ..prediction.scene import open_scene
from .tasks import SceneTask, TaskRunner

log = logging.getLogger(__name__)

_MAX_SAMPLED_TILES = 8


def estimate_mosaic_correction(
    tiles: Sequence[SceneTask], runner: TaskRunner, feedback: Feedback
) -> RadiometricCorrection | None:
    """Estimate one correction from a seeded sample of a mosaic's tiles.

    A tile that this correction does not fit estimates its own when it is classified.

    Args:
        tiles: The tasks of the mosaic's tiles.
        runner: Runs the estimation.
        feedback: Checked for cancellation.

    Returns:
        The correction, or None if none is needed or the sampled tiles have no valid pixels.
    """
    model = tiles[0].model
    card = read_card(model)
    tile_indices = np.random.default_rng(0).permutation(len(tiles))[:_MAX_SAMPLED_TILES].tolist()
    sample_size = ADAPTATION_SAMPLE_SIZE // len(tile_indices)
    band_matches = []
    samples = []
    for tile_index in tile_indices:
        feedback.check_cancelled()
        tile = tiles[tile_index]
        # An invalid tile is reported when it is classified.
        with suppress(UserError), open_scene(tile.image, card, tile.mask, SILENT) as scene:
            bands = scene.band_match.band_indices
            samples.append(sample_spectra(scene.cube, bands, scene.mask, sample_size, SILENT))
            band_matches.append(scene.band_match)
    compatible_samples = [
        sample
        for sample, band_match in zip(samples, band_matches, strict=True)
        if band_match == band_matches[0]
    ]
    log.debug("Sampled %d of a mosaic's %d tiles", len(compatible_samples), len(tiles))
    if not any(sample.size for sample in compatible_samples):
        return None
    spectra = np.hstack(compatible_samples)
    return runner.estimate_adaptation(model, band_matches[0], spectra, True, feedback).correction
