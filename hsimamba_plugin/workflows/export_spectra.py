"""Exporting the spectra of labelled pixels as a spectral library."""

from pathlib import Path

import numpy as np

from ..core.atomic_outputs import AtomicOutputs
from ..core.errors import UserError
from ..core.feedback import SILENT, Feedback
from ..core.limits import MAX_LIBRARY_SPECTRA
from ..core.sources import Labels, RasterSource
from ..geo.image.band_statistics import compute_band_statistics
from ..geo.image.cube import Cube
from ..geo.labels.locate import list_label_files, locate_labels
from ..geo.labels.pixels import LabelledPixels
from ..geo.labels.sampler import SamplingConfig
from ..geo.library.enmapbox import write_enmapbox_library
from ..geo.library.envi import write_envi_library
from ..geo.library.profiles import SpectralLibrary, SpectralProfile
from ..geo.library.table import write_table_library
from ..modelcard import ModelBands
from ..options import ExportOptions
from .output_kinds import LIBRARY_OUTPUT
from .prediction.streaming import read_pixel_spectra

_WRITERS_BY_EXTENSION = {
    ".sli": write_envi_library,
    ".gpkg": write_enmapbox_library,
    ".csv": write_table_library,
}
_ENVI_SIDECAR_EXTENSIONS = (".hdr", ".csv")
_MAX_EXPORTED_PIXELS_PER_CLASS = 200
_MAX_AVERAGED_PIXELS_PER_CLASS = 5000
_BAND_STATISTICS_SAMPLE_SIZE = 12_000


def export_spectra(
    image: RasterSource,
    labels: Labels,
    output_path: str,
    options: ExportOptions = ExportOptions(),
    *,
    feedback: Feedback = SILENT,
) -> int:
    """Write the mean spectrum of each labelled feature, or sampled pixels, as a library.

    Unusable bands and auxiliary bands are omitted.

    Args:
        image: The image to read the spectra from.
        labels: Labelled features, or a label raster, whose connected regions are averaged.
        output_path: The library to write. Its extension (.sli, .gpkg or .csv) selects the format.
        options: Whether to export individual pixels.
        feedback: Receives the progress and a summary.

    Returns:
        The number of spectra written.

    Raises:
        UserError: An input is invalid, or the output cannot be written.
    """
    extension = Path(output_path).suffix.lower()
    if extension not in _WRITERS_BY_EXTENSION:
        raise UserError(
            "Cannot write a library in this format. Use one of the extensions "
            f"{', '.join(_WRITERS_BY_EXTENSION)}.",
            options={"output": output_path},
        )
    if options.each_pixel:
        sampling = SamplingConfig(_MAX_EXPORTED_PIXELS_PER_CLASS, cluster_size=1)
    else:
        sampling = SamplingConfig(_MAX_AVERAGED_PIXELS_PER_CLASS, MAX_LIBRARY_SPECTRA)

    with Cube(image) as cube, AtomicOutputs([*cube.files, *list_label_files(labels)]) as outputs:
        staged_path = outputs.stage_output(output_path, LIBRARY_OUTPUT)
        if extension == ".sli":
            for sidecar_extension in _ENVI_SIDECAR_EXTENSIONS:
                sidecar_path = Path(output_path).expanduser().with_suffix(sidecar_extension)
                LIBRARY_OUTPUT.check_replaceable(sidecar_path)

        pixels = locate_labels(
            labels, [cube.grid], sampling, feedback=feedback.create_stage(0, 0.3)
        )
        statistics = compute_band_statistics(
            [cube],
            sample_size=_BAND_STATISTICS_SAMPLE_SIZE,
            feedback=feedback.create_stage(0.3, 0.5),
        )
        bands = statistics.bands.drop_auxiliary_bands()
        stored_values, valid_mask = read_pixel_spectra(
            cube, bands.used, pixels.rows, pixels.cols, feedback
        )
        pixels = pixels.drop_pixels(~valid_mask, "on nodata")
        spectra = stored_values[:, valid_mask].T * bands.scale + bands.offset

        library = _build_library(pixels, spectra, bands, options.each_pixel)
        _WRITERS_BY_EXTENSION[extension](library, staged_path)
        feedback.report_progress(1)

    feedback.log_messages(pixels.messages)
    feedback.info(
        f"Exported {len(library.profiles):,} spectra of {len(pixels.classes)} classes, in "
        f"{len(bands.used)} bands."
    )
    return len(library.profiles)


def _build_library(
    pixels: LabelledPixels, spectra: np.ndarray, bands: ModelBands, each_pixel: bool
) -> SpectralLibrary:
    """Average the (pixel, band) `spectra` by feature, and sort the result by class."""
    if each_pixel:
        group_ids = np.arange(len(pixels))
    else:
        # A label raster has regions, but no features.
        group_ids = np.where(pixels.feature_ids < 0, pixels.region_ids, pixels.feature_ids)
    _, first_pixel_indices, group_indices = np.unique(
        [pixels.class_indices, group_ids], axis=1, return_index=True, return_inverse=True
    )
    group_indices = group_indices.ravel()
    pixel_counts = np.bincount(group_indices)
    sums = np.zeros((len(pixel_counts), spectra.shape[1]))
    np.add.at(sums, group_indices, spectra)
    mean_spectra = sums / pixel_counts[:, None]

    class_indices = pixels.class_indices[first_pixel_indices]
    class_names = [pixels.classes[index].name for index in class_indices]
    class_start_indices = np.searchsorted(class_indices, class_indices)
    numbers_in_class = np.arange(len(class_indices)) - class_start_indices + 1
    fields: dict[str, list] = {
        "name": [
            f"{name} {number}" for name, number in zip(class_names, numbers_in_class, strict=True)
        ],
        "class": class_names,
        "feature": pixels.feature_ids[first_pixel_indices].tolist(),
        "pixels": pixel_counts.tolist(),
    }
    wavelengths = None if bands.wavelengths is None else np.array(bands.wavelengths)
    fwhm = None if bands.fwhm is None else np.array(bands.fwhm)
    profiles = [SpectralProfile(spectrum, wavelengths, fwhm) for spectrum in mean_spectra]
    return SpectralLibrary(profiles, fields)
