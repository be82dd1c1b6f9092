"""Preparation of a spectral library as training data."""

from dataclasses import dataclass

import numpy as np

from ...core.errors import UserError
from ...core.feedback import Message
from ...core.sources import LibraryFile
from ...geo.image.band_statistics import BandStatistics
from ...geo.image.cube import Cube
from ...geo.image.sampling_windows import concatenate_valid_spectra
from ...geo.labels.pixels import LabelledPixels
from ...geo.library.reading import read_labelled_spectra
from ...geo.library.resampling import ResampledLibrary, estimate_scale_factor
from ...modelcard import ModelBands

_MAX_SCENE_SPECTRA = 5000  # to which the library's scale is compared


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingLibrary:
    """A spectral library in the model's bands and on its scale.

    Attributes:
        labels: The class of each spectrum.
        spectra: Values, shape (spectrum, band).
        files: Paths of the library's files.
        class_field: The field that the classes were read from.
        message: A summary for the log.
    """

    labels: LabelledPixels
    spectra: np.ndarray
    files: list[str]
    class_field: str
    message: Message


def resample_library(
    library_file: LibraryFile, cube: Cube, base_bands: ModelBands | None
) -> ResampledLibrary:
    """Read a library and resample it.

    Args:
        library_file: The library.
        cube: The image to whose bands it is resampled, unless there is a base model.
        base_bands: The base model's bands, or None when training from scratch.
    """
    library = read_labelled_spectra(library_file)
    if base_bands is None:
        return ResampledLibrary.from_library(
            library, len(cube.bands), cube.bands.wavelengths, cube.bands.fwhm
        )
    auxiliary_padding = [np.nan] * len(base_bands.layers)
    wavelengths, fwhm = (
        None if values is None else np.append(values, auxiliary_padding)
        for values in (base_bands.wavelengths, base_bands.fwhm)
    )
    return ResampledLibrary.from_library(library, len(base_bands.used), wavelengths, fwhm)


def prepare_library(
    resampled: ResampledLibrary, band_statistics: BandStatistics, base_path: str | None
) -> TrainingLibrary:
    """Select the model's bands from a library, and scale them to match the first image.

    Args:
        resampled: The result of `resample_library`.
        band_statistics: The model's bands, with samples of the training images.
        base_path: Path of the base model, or None when training from scratch.

    Raises:
        UserError: If the library does not cover all bands of the base model.
    """
    library = resampled.library
    library_name = library.labels.source_name
    bands = band_statistics.bands
    spectra = resampled.values if base_path else resampled.values[:, bands.used]
    missing_bands = np.flatnonzero(np.isnan(spectra).any(axis=0)).tolist()
    if missing_bands:
        raise UserError(
            f"The base model needs bands that {library_name} does not cover: "
            f"{resampled.format_wavelength_ranges(missing_bands)}. Train from scratch.",
            options={"base_model": base_path},
        )
    scene_spectra = _sample_scene_spectra(band_statistics)
    scale_factor = estimate_scale_factor(spectra, scene_spectra, bands, library_name)
    summary = f"The library {library_name} provides {len(spectra):,} spectra"
    if scale_factor != 1:
        summary += f", multiplied by {scale_factor:.4g} to match the image's scale"
    return TrainingLibrary(
        labels=library.labels,
        spectra=spectra * scale_factor,
        files=library.files,
        class_field=library.class_field,
        message=Message.info(f"{summary}."),
    )


def _sample_scene_spectra(band_statistics: BandStatistics) -> np.ndarray:
    """Return spectra of the first image in the model's bands, shape (pixel, band)."""
    band_match = band_statistics.matches[0]
    if band_match.resampling:  # the samples are in other bands, so use the model's mean spectrum
        return np.array([band_statistics.bands.mean])
    samples = [sample for sample in band_statistics.samples if sample.image_index == 0]
    stored_spectra = concatenate_valid_spectra(samples, len(band_match.band_indices))
    step = stored_spectra.shape[1] // _MAX_SCENE_SPECTRA + 1
    return stored_spectra[:, ::step].T * band_match.scale + band_match.offset
