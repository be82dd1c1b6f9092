"""Analysis of one image's bands from a bounded sample of its pixels."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...modelcard import ModelBands
from ...protocol import BandMatch, ImageSample
from ..bands.auxiliary import count_undeclared_auxiliary_bands
from ..bands.matching import match_bands
from ..bands.scale import check_scale
from ..bands.selection import format_band_list
from .cube import Cube
from .mask import Mask
from .sampling_windows import (
    SAMPLE_WINDOW_SIZE,
    SampleWindow,
    concatenate_valid_spectra,
    select_sample_bands,
)

log = logging.getLogger(__name__)

_MAX_NODATA_FRACTION = 0.25  # of the sampled pixels, above which a band is unusable
_MIN_CONSTANT_FRACTION = 0.999
_MIN_PIXELS_FOR_CONSTANT = 25  # in a smaller sample, no band counts as constant
# A band is coarse if it changes at most this often relative to the finest band. That means pixels
# at least five times as large, such as Sentinel-2's 60 m bands on its 10 m grid.
_MAX_COARSE_CHANGE_RATIO = 0.24
_MAX_COARSE_TEST_WINDOWS = 12


class BandSample:
    """A sample of all of an image's bands, which shows which of them are usable.

    Args:
        cube: The image.
        windows: Its sample windows, from `read_sample_windows`.

    Attributes:
        cube: The image.
        usable_bands: Indices of the bands that are not flagged as bad, mostly nodata, or constant.
        messages: Log messages on the image's metadata, its undeclared fill, and dropped bands.

    Raises:
        UserError: If no band is usable.
    """

    def __init__(self, cube: Cube, windows: Iterable[SampleWindow]) -> None:
        if not cube.bands.good_mask.any():
            raise UserError(f"Every band of {cube.name} is flagged as bad. Correct its bbl list.")
        self.cube = cube
        self._windows = sorted(windows, key=lambda sample: (sample.window.row, sample.window.col))
        self.messages = list(cube.bands.messages)
        for fill_spectrum in cube.fill.spectra:
            text = (
                f"{cube.name} has an undeclared fill value of about "
                f"{np.median(fill_spectrum):.6g}, which is treated as nodata."
            )
            self.messages.append(Message.info(text))

        self.usable_bands = list(range(len(cube.bands)))
        for reason, is_unusable in self._find_unusable_bands().items():
            if dropped_bands := [band for band in self.usable_bands if is_unusable[band]]:
                self.usable_bands = [band for band in self.usable_bands if not is_unusable[band]]
                band_list = format_band_list(dropped_bands)
                text = f"Bands {band_list} of {cube.name} are {reason}: dropped."
                self.messages.append(Message.info(text))
        log.debug(
            "%s has %d usable bands in %d sample windows",
            cube.name,
            len(self.usable_bands),
            len(self._windows),
        )
        if not self.usable_bands:
            raise UserError(f"Every band of {cube.name} is largely nodata. Check its nodata value.")

    def check_has_data(self, mask: Mask | None) -> None:
        """Raise `UserError` if the sample, which was taken with `mask`, is empty."""
        if self._windows:
            return
        if mask:
            mask.check_overlap()
            raise UserError(
                f"The mask {mask.name} leaves out all of {self.cube.name}. {mask.empty_mask_hint}"
            )
        raise UserError(f"{self.cube.name} contains nothing but nodata. Check its nodata value.")

    def select_bands(self, bands: list[int]) -> list[ImageSample]:
        """Return the sample windows with only `bands`, omitting those with no valid pixel."""
        return select_sample_bands(self.cube, self._windows, bands)

    def find_auxiliary_bands(self, bands: list[int]) -> list[int]:
        """Return the non-spectral ones of `bands`, by the metadata or else by their values."""
        metadata = self.cube.bands
        if metadata.auxiliary_names or metadata.wavelengths is not None:
            return [band for band in bands if band in metadata.auxiliary_names]
        auxiliary_count = count_undeclared_auxiliary_bands(self.select_bands(bands))
        return bands[len(bands) - auxiliary_count :]

    def find_coarse_bands(self, bands: list[int]) -> list[int]:
        """Return the `bands` that were upsampled by pixel replication, if they are a minority."""
        full_shape = SAMPLE_WINDOW_SIZE, SAMPLE_WINDOW_SIZE
        full_windows = [
            sample
            for sample in self._windows
            if sample.data_mask.shape == full_shape and sample.data_mask.all()
        ][:_MAX_COARSE_TEST_WINDOWS]
        if not full_windows:
            return []
        # The axes are (band, window, row, column).
        values = np.stack([sample.values[bands] for sample in full_windows], axis=1)
        # The fractions of column and row boundaries at which a band changes anywhere.
        column_changes = (values[..., 1:] != values[..., :-1]).any(axis=2).mean(axis=2)
        row_changes = (values[:, :, 1:] != values[:, :, :-1]).any(axis=3).mean(axis=2)
        change_rates = np.maximum(column_changes, row_changes).max(axis=1)
        max_coarse_rate = _MAX_COARSE_CHANGE_RATIO * change_rates.max()
        is_coarse = (change_rates > 0.05) & (change_rates < max_coarse_rate)
        return np.array(bands)[is_coarse].tolist() if is_coarse.mean() < 0.5 else []

    def match_model(self, model: ModelBands) -> tuple[BandMatch, list[Message]]:
        """Match the usable bands to those of `model`, and check their scale.

        Returns:
            The match, and messages on what was assumed or resampled.

        Raises:
            UserError: If the bands or their scale are incompatible.
        """
        name = self.cube.name
        match, match_messages = match_bands(model, self.cube.bands, self.usable_bands, name)
        spectra = self._get_valid_spectra(match.band_indices)
        match, scale_messages = check_scale(model, match, spectra, name)
        return match, match_messages + scale_messages

    def build_model_bands(
        self, spectral_bands: list[int], auxiliary_bands: Sequence[int] = ()
    ) -> ModelBands:
        """Return the metadata and statistics of `spectral_bands` followed by `auxiliary_bands`.

        Raises:
            UserError: If no sampled pixel is valid in all of these bands.
        """
        bands = [*spectral_bands, *auxiliary_bands]
        spectra = self._get_valid_spectra(bands)
        if not spectra.size:
            raise UserError(
                f"Every pixel of {self.cube.name} is nodata in some band. Exclude the bad bands."
            )
        metadata = self.cube.bands
        wavelengths = metadata.wavelengths
        scale = metadata.scale[bands]
        offset = metadata.offset[bands]
        stored_mean = np.array([values.mean(dtype=float) for values in spectra])
        stored_std = np.array([values.std(dtype=float) for values in spectra])
        return ModelBands(
            count=len(metadata),
            used=bands,
            wavelengths=None if wavelengths is None else wavelengths[spectral_bands].tolist(),
            fwhm=None if metadata.fwhm is None else metadata.fwhm[spectral_bands].tolist(),
            scale=scale.tolist(),
            offset=offset.tolist(),
            mean=(stored_mean * scale + offset).tolist(),
            std=(stored_std * np.abs(scale)).tolist(),
            names=[metadata.names[band] for band in bands] if metadata.names else None,
            layers=[metadata.auxiliary_names.get(band, "") for band in auxiliary_bands],
        )

    def _get_valid_spectra(self, bands: list[int]) -> np.ndarray:
        return concatenate_valid_spectra(self.select_bands(bands), len(bands))

    def _find_unusable_bands(self) -> dict[str, np.ndarray]:
        """Return a mask of shape (band,) for each reason to drop a band."""
        good_mask = self.cube.bands.good_mask
        masks = {"flagged as bad": ~good_mask}
        if not self._windows:
            return masks
        spectra = np.concatenate(
            [sample.values[:, sample.data_mask] for sample in self._windows], axis=1
        )
        pixel_count = spectra.shape[1]
        is_nodata = self.cube.nodata.is_nodata(spectra, np.arange(len(spectra)))
        is_empty = is_nodata.mean(axis=1) > _MAX_NODATA_FRACTION
        with np.errstate(invalid="ignore"):
            sorted_subset = np.sort(spectra[:, :: max(pixel_count // 64, 1)], axis=1)
            medians = sorted_subset[:, sorted_subset.shape[1] // 2, None]
            is_unchanged = (spectra == medians) | is_nodata
        is_constant = is_unchanged.mean(axis=1) >= _MIN_CONSTANT_FRACTION
        # A tiny or uniform image is no evidence that a band is constant.
        if pixel_count < _MIN_PIXELS_FOR_CONSTANT or (is_constant | is_empty)[good_mask].all():
            is_constant[:] = False
        return masks | {"nodata in much of the image": is_empty, "constant": is_constant}
