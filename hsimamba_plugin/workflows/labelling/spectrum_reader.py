"""Random access to an open image's spectra, for plots, colour composites and the magic wand."""

from dataclasses import dataclass

import numpy as np

from ...accuracy.axes import split_contiguous_bands
from ...core.errors import ErrorHint, UserError
from ...core.feedback import SILENT, Feedback
from ...core.sources import RasterSource
from ...core.window import Window
from ...geo.grid.georeference import get_pixel_corners, to_pixel_coordinates
from ...geo.image.band_statistics import compute_band_statistics
from ...geo.image.cube import Cube
from ...geo.image.sampling_windows import concatenate_valid_spectra

# Wavelengths in nm that are displayed as red, green and blue.
TRUE_COLOUR = (650, 550, 470)
COLOUR_INFRARED = (850, 650, 550)

_MAX_WAVELENGTH_DIFFERENCE_NM = 60
_STATISTICS_SAMPLE_SIZE = 12_000
_STRETCH_PERCENTILES = (2, 98)


@dataclass(frozen=True)
class CompositeChannel:
    """The band and the contrast stretch of one channel of a colour composite.

    Attributes:
        band_number: Band of the image, counted from 1.
        minimum: The band's 2nd percentile, before its scale and offset are applied.
        maximum: The band's 98th percentile, in the same units.
    """

    band_number: int
    minimum: float
    maximum: float


@dataclass(frozen=True, eq=False)
class SpectralAxis:
    """The horizontal axis of a spectral plot.

    Attributes:
        positions: Wavelength or band number of each usable band, shape (band,).
        unit: "nm", or "band" if the image declares no wavelengths.
        segments: Indices into `positions` of each run of contiguous bands. A plot leaves a gap
            between segments, where bands are bad or missing.
    """

    positions: np.ndarray
    unit: str
    segments: list[np.ndarray]


class SpectrumReader:
    """Reads scaled spectra of the bands that training would use. Its methods are thread-safe.

    Args:
        image: The image to open.
        feedback: Receives progress, and can cancel the sampling of band statistics.
        exclude_bands: Bands to omit, in the syntax of the training option of that name.

    Attributes:
        cube: The open image.
        bands: The usable spectral bands, with their scales and statistics.
        axis: The positions of those bands in a plot.
        typical_values: The scaled 2nd and 98th percentiles of all bands, shape (2 * band,).
    """

    def __init__(
        self, image: RasterSource, feedback: Feedback = SILENT, *, exclude_bands: str = ""
    ) -> None:
        self.cube = Cube(image)
        statistics = compute_band_statistics(
            [self.cube],
            exclude=exclude_bands,
            sample_size=_STATISTICS_SAMPLE_SIZE,
            feedback=feedback,
        )
        self.bands = statistics.bands.drop_auxiliary_bands()
        self.axis = _build_axis(np.array(self.bands.used), self.cube.bands.wavelengths)
        sample = concatenate_valid_spectra(statistics.samples, len(statistics.used))
        raw_spectra = sample[: self.bands.spectral_count]
        self._percentiles = np.percentile(raw_spectra, _STRETCH_PERCENTILES, axis=1)
        self.typical_values = (self._percentiles * self.bands.scale + self.bands.offset).ravel()

    def select_composite(self, wavelengths: tuple[int, ...]) -> list[CompositeChannel]:
        """Return the usable band nearest to each of `wavelengths`, which are in nm.

        Raises:
            UserError: If the image has no wavelengths, or no usable band within 60 nm of one.
        """
        if self.bands.wavelengths is None:
            raise UserError(f"{self.cube.name} declares no wavelengths.", ErrorHint.SELECT_BANDS)
        channels = []
        for wavelength in wavelengths:
            differences = np.abs(self.axis.positions - wavelength)
            if differences.min() > _MAX_WAVELENGTH_DIFFERENCE_NM:
                raise UserError(
                    f"{self.cube.name} has no usable band near {wavelength} nm.",
                    ErrorHint.SELECT_BANDS,
                )
            index = int(differences.argmin())
            minimum, maximum = self._percentiles[:, index].tolist()
            channels.append(CompositeChannel(self.bands.used[index] + 1, minimum, maximum))
        return channels

    def locate_pixel(self, x: float, y: float) -> Window | None:
        """Return the 1 x 1 window at (`x`, `y`) in the image's CRS, or None outside the image."""
        grid = self.cube.grid
        col, row = to_pixel_coordinates(grid, np.array([[x, y]]))[0]
        if 0 <= row < grid.height and 0 <= col < grid.width:
            return Window(int(row), int(col), 1, 1)
        return None

    def get_pixel_corners(self, x: float, y: float) -> list[list[float]]:
        """Return the corners of the pixel at (`x`, `y`), or an empty list outside the image.

        The point and the corners are in the image's CRS.
        """
        pixel = self.locate_pixel(x, y)
        if pixel is None:
            return []
        return get_pixel_corners(self.cube.grid, pixel.row, pixel.col)

    def read_window(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Read the pixels of `window`.

        Returns:
            The scaled spectra, shape (height, width, band), and a mask of the pixels that have
            data, shape (height, width).
        """
        raw_values, valid_mask = self.cube.read(window, self.bands.used)
        spectra = raw_values.transpose(1, 2, 0)
        spectra[~valid_mask] = 0
        spectra = spectra * np.array(self.bands.scale, np.float32)
        spectra += np.array(self.bands.offset, np.float32)
        return spectra, valid_mask

    def read_spectrum(self, x: float, y: float) -> np.ndarray | None:
        """Read the scaled spectrum at (`x`, `y`) in the image's CRS.

        Returns:
            The spectrum, shape (band,), or None outside the image and on nodata.
        """
        pixel = self.locate_pixel(x, y)
        if pixel is None:
            return None
        spectra, valid_mask = self.read_window(pixel)
        return spectra[0, 0] if valid_mask.all() else None


def _build_axis(band_indices: np.ndarray, wavelengths: np.ndarray | None) -> SpectralAxis:
    if wavelengths is None:
        positions = band_indices + 1.0
        unit = "band"
    else:
        positions = wavelengths[band_indices]
        unit = "nm"
    return SpectralAxis(positions, unit, split_contiguous_bands(band_indices, positions))
