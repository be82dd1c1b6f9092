"""The Python API. It needs GDAL but not QGIS, and is described in docs/reference/api.md.

A path is a `str` or an `os.PathLike`. Labels are the path of a raster of class codes, or of a
vector file, optionally followed by "|layername=NAME". Invalid input raises `UserError`, and
cancellation through `feedback` raises `Cancelled`; neither leaves a partial file.
"""

import os
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib.util import find_spec
from typing import Any

from .core.errors import Cancelled, UserError
from .core.feedback import SILENT, Feedback
from .core.sources import Labels, LibraryFile, MaskSource, RasterSource, infer_name_field
from .geo.library.reading import is_library
from .options import (
    AssessOptions,
    ClassifyOptions,
    ExportOptions,
    Finished,
    FinishOptions,
    MapOptions,
    MapPaths,
    MaskOptions,
    ReportPaths,
    SceneFit,
    Scores,
    StackOptions,
    TrainOptions,
)
from .options.declarations import accept_options
from .options.keywords import build_options
from .runtime.client import get_default_engine
from .workflows.assess.run import assess as _assess
from .workflows.batch.run import classify_batch
from .workflows.batch.summary import Outcome
from .workflows.batch.tasks import TaskRunner
from .workflows.classify.adaptation import format_misfit_warning
from .workflows.export_spectra import export_spectra as _export_spectra
from .workflows.import_product import import_product as _import_product
from .workflows.info import describe_file
from .workflows.label_files import list_fields, open_labels, read_class_features, read_features
from .workflows.output_kinds import build_map_paths
from .workflows.postprocess.run import postprocess_map
from .workflows.stack import build_stack
from .workflows.train.run import train as _train

__all__ = [
    "train",
    "classify",
    "classify_many",
    "assess",
    "import_product",
    "info",
    "stack",
    "export_spectra",
    "finish",
    "Finished",
    "Cancelled",
    "Feedback",
    "MapPaths",
    "Outcome",
    "SceneFit",
    "Scores",
    "UserError",
]

FilePath = str | os.PathLike[str]


@accept_options(TrainOptions, MapOptions, MaskOptions)
def train(
    images: FilePath | Iterable[FilePath],
    training: FilePath | Iterable[FilePath] | None,
    model: FilePath,
    *,
    field: str | None = None,
    name_field: str | None = None,
    training_library: FilePath | None = None,
    library_field: str | None = None,
    validation: FilePath | None = None,
    validation_field: str | None = None,
    mask: FilePath | None = None,
    mask_polygons: FilePath | None = None,
    report: FilePath | None = None,
    report_json: FilePath | None = None,
    matrix: FilePath | None = None,
    classmap: FilePath | None = None,
    confidence: bool = False,
    probabilities: bool = False,
    score: bool = False,
    feedback: Feedback = SILENT,
    **options: Any,
) -> Scores:
    """Train a model, measure its accuracy and optionally classify the first image.

    Args:
        images (path or paths): The images to train on.
        training (path, paths or None): Labels for all images, or for each image in order. It may
            include one spectral library. None trains on `training_library` alone.
        model (path): The .hsimamba file to write.
        field (str): The class field of vector labels.
        name_field (str): The field with the names of integer classes.
        training_library (path): A spectral library with labelled spectra.
        library_field (str): The library's class field. Defaults to `field`, or to its only field.
        validation (path): Independent labels, used only to measure accuracy.
        validation_field (str): The class field of `validation`. Defaults to `field`.
        mask (path): A raster of pixels to exclude; see `mask_values`.
        mask_polygons (path): The study area. Pixels outside it are excluded.
        report (path): The HTML accuracy report to write.
        report_json (path): The JSON file to write the report's data to.
        matrix (path): The CSV file to write the confusion matrix to.
        classmap (path): The GeoTIFF to write the first image's class map to.
        confidence (bool): Whether to also write NAME_confidence.tif. Requires `classmap`.
        probabilities (bool): Whether to also write NAME_probabilities.tif. Requires `classmap`.
        score (bool): Whether to also write NAME_score.tif, the similarity to the trained classes.
            Requires `classmap`.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
        **options: The following keywords.

    Keyword Args:
        detail (str): The amount of spatial smoothing: "automatic", "fine", "medium" or "coarse".
        other_class (bool): Whether to map pixels unlike every class as "Other".
        other_threshold (float): The score, from 0 to 1, below which a pixel is "Other".
        architecture (str): The network: "default" or "published".
        folds (int): The number of cross-validation folds. 0 skips the accuracy estimate.
        seed (int): The random seed.
        device (str): "auto", "cpu" or "gpu".
        patch_size (int): The side of the network's input patch in pixels. None uses its default.
        epochs (int): The number of training epochs. None uses the network's default.
        exclude_bands (str or list of int): Band numbers from 1, or wavelengths, to exclude, such
            as "1-5, 1340-1450 nm".
        base_model (path): A model to fine-tune. It keeps the classes that are not labelled again.
        legend (path): A table or a class map that sets the class codes, names and colours.
        extent (tuple of float): The (xmin, ymin, xmax, ymax) to classify, in the image's CRS.
        min_confidence (float): The confidence, from 0 to 1, below which a pixel is unclassified.
        mask_values (str or list of int): The values of `mask` to exclude, such as "3, 8-10" or
            "bits 1-4", or a preset: "sentinel2", "landsat" or "enmap". Defaults to the preset that
            matches the file's name, or else to 0 and nodata.
        mask_buffer (int): The buffer around masked values, in image pixels.

    Returns:
        The accuracy on `validation`, or else the cross-validated estimate.
    """
    train_options = build_options(TrainOptions, options)
    map_options = build_options(MapOptions, options)
    maps = None
    if classmap:
        maps = build_map_paths(_expand_path(classmap), confidence, probabilities, score)
    elif confidence or probabilities or score or map_options.extent:
        raise UserError(
            "Confidence, probabilities, a score and an extent require a class map. Add its path.",
            options={"classmap": None},
        )

    label_paths = []
    if training or not training_library:
        label_paths = _expand_paths(training or [], "training")
    library_path = _find_library(label_paths, training_library)
    labels = [
        open_labels(path, field, name_field, file_option="training")
        for path in label_paths
        if path != library_path
    ]
    library = None
    if library_path:
        if not (library_field or labels or validation):
            library_field = field  # it can refer to nothing else, so the library must have it
        library = LibraryFile(library_path, library_field or "", field or "")
    validation_labels = None
    if validation:
        validation_labels = _open_validation(validation, validation_field, field, name_field)

    return _train(
        [RasterSource(path) for path in _expand_paths(images, "images")],
        labels,
        _expand_path(model),
        _build_report_paths(report, report_json, matrix),
        validation=validation_labels,
        mask=_build_mask_source(mask, mask_polygons, options),
        library=library,
        options=train_options,
        maps=maps,
        map_options=map_options,
        engine=get_default_engine(training=True),
        feedback=feedback,
    )


def classify(image: FilePath, model: FilePath, output: FilePath, **options: Any) -> MapPaths:
    """Classify one image.

    Args:
        image (path): The image to classify.
        model (path): A .hsimamba file.
        output (path): The .tif file to write, or a directory.
        **options: Any keyword of `classify_many`.

    Returns:
        The paths of the class map and its companion rasters.

    Raises:
        UserError: If the image cannot be classified.
    """
    (outcome,) = classify_many([image], model, output, **options)
    if outcome.maps is None:
        raise outcome.user_error or UserError(str(outcome.error))
    return outcome.maps


@accept_options(ClassifyOptions, MaskOptions)
def classify_many(
    images: Iterable[FilePath],
    model: FilePath,
    output: FilePath,
    *,
    confidence: bool = False,
    probabilities: bool = False,
    score: bool = False,
    mask: FilePath | Iterable[FilePath] | None = None,
    mask_polygons: FilePath | None = None,
    resume: bool = True,
    scheduler: str | None = None,
    feedback: Feedback = SILENT,
    **options: Any,
) -> list[Outcome]:
    """Classify several images, and continue past those that fail.

    Args:
        images (paths): The images to classify. Duplicates are classified once.
        model (path): A .hsimamba file.
        output (path): The directory that receives NAME_map.tif for each image, and summary.csv.
            For a single image it may be a .tif file.
        confidence (bool): Whether to also write NAME_map_confidence.tif.
        probabilities (bool): Whether to also write NAME_map_probabilities.tif.
        score (bool): Whether to also write NAME_map_score.tif, the similarity to the trained
            classes.
        mask (path or paths): One mask raster for all images; or several files or directories, in
            which each image's mask is matched by name.
        mask_polygons (path): The study area, to which the maps are cropped.
        resume (bool): Whether to skip images already classified with this model and these options.
        scheduler (str): The address of a Dask scheduler. None computes on this machine.
        feedback (Feedback): Receives the log and the progress, and can cancel the job. Without it,
            an image that the model does not fit causes a `UserWarning`.
        **options: The following keywords.

    Keyword Args:
        extent (tuple of float): The (xmin, ymin, xmax, ymax) to classify, in the image's CRS.
        min_confidence (float): The confidence, from 0 to 1, below which a pixel is unclassified.
        device (str): "auto", "cpu" or "gpu".
        adapt (bool): Whether to correct each image's radiometry to that of the training scene.
        other_threshold (float): The score, from 0 to 1, below which a pixel is "Other". None uses
            the model's setting.
        mask_values (str or list of int): The values of `mask` to exclude, as in `train`.
        mask_buffer (int): The buffer around masked values, in image pixels.

    Returns:
        An outcome for each distinct image, in order. A failed image's outcome holds its error.
    """
    image_paths = _expand_paths(images, "images")
    classify_options = build_options(ClassifyOptions, options)
    mask_paths = _expand_paths(mask, "mask") if mask else []
    first_mask = mask_paths[0] if mask_paths else None
    with _open_task_runner(scheduler, feedback) as runner:
        outcomes = classify_batch(
            image_paths,
            _expand_path(model),
            _expand_path(output),
            confidence=confidence,
            probabilities=probabilities,
            score=score,
            mask=_build_mask_source(first_mask, mask_polygons, options),
            mask_paths=mask_paths,
            options=classify_options,
            resume=resume,
            runner=runner,
            feedback=feedback,
        )
    if feedback is SILENT:  # which discarded the workflow's own warning
        for outcome in outcomes:
            if outcome.fit and not outcome.fit.fits:
                warnings.warn(format_misfit_warning(outcome.fit, outcome.image), stacklevel=3)
    return outcomes


@accept_options(FinishOptions)
def finish(
    classmap: FilePath,
    output: FilePath,
    *,
    corrections: FilePath | None = None,
    field: str | None = None,
    zones: FilePath | None = None,
    zone_field: str | None = None,
    polygons: FilePath | None = None,
    areas: FilePath | None = None,
    feedback: Feedback = SILENT,
    **options: Any,
) -> Finished:
    """Post-process a class map: apply corrections, merge classes, then sieve small regions.

    Args:
        classmap (path): Any raster of class codes.
        output (path): The GeoTIFF to write.
        corrections (path): Polygons with the correct class, as its name or its code.
        field (str): The class field of `corrections`.
        zones (path): Polygons, such as districts or parcels, by which to divide the area table.
        zone_field (str): The field with the zones' names. Defaults to a field such as "name".
        polygons (path): The vector file to write the map's polygons to.
        areas (path): The CSV file to write each class's hectares to, before and after.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
        **options: The following keywords.

    Keyword Args:
        merge (str, path or dict): The classes to merge, by name or code: "Oak, Pine = Forest",
            a table of two columns, or `{("Oak", "Pine"): "Forest"}`.
        min_area (float): The area in hectares below which a connected region takes the class of
            its largest neighbour, unless it was corrected.
        keep (str or list): The names or codes of classes that are exempt from `min_area`.

    Returns:
        The paths of the outputs, and each class's area.
    """
    finish_options = build_options(FinishOptions, options)
    correction_features = None
    if corrections:
        correction_features = read_class_features(
            _expand_path(corrections), field, file_option="corrections"
        )
    zone_features = None
    if zones:
        zones_path = _expand_path(zones)
        zone_field = zone_field or infer_name_field(list_fields(zones_path))
        zone_features = read_features(
            zones_path, zone_field, file_option="zones", field_option="zone_field"
        )
    return postprocess_map(
        RasterSource(_expand_path(classmap)),
        _expand_path(output),
        finish_options,
        corrections=correction_features,
        zones=zone_features,
        polygons=_expand_optional_path(polygons),
        areas=_expand_optional_path(areas),
        feedback=feedback,
    )


@accept_options(AssessOptions)
def assess(
    classmap: FilePath,
    reference: FilePath,
    *,
    field: str | None = None,
    report: FilePath | None = None,
    report_json: FilePath | None = None,
    matrix: FilePath | None = None,
    feedback: Feedback = SILENT,
    **options: Any,
) -> Scores:
    """Assess a class map against reference labels.

    Args:
        classmap (path): Any raster of class codes.
        reference (path): The reference labels.
        field (str): The class field of vector labels.
        report (path): The HTML accuracy report to write.
        report_json (path): The JSON file to write the report's data to.
        matrix (path): The CSV file to write the confusion matrix to.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
        **options: The following keyword.

    Keyword Args:
        pairs (str, path or dict): The mapped class of each reference class, in the syntax of
            `finish`'s `merge`. Other classes are paired by name or code.

    Returns:
        The map's accuracy.
    """
    return _assess(
        RasterSource(_expand_path(classmap)),
        open_labels(_expand_path(reference), field, file_option="reference"),
        _build_report_paths(report, report_json, matrix),
        build_options(AssessOptions, options),
        feedback=feedback,
    )


def import_product(
    product: FilePath,
    output: FilePath,
    *,
    output_mask: FilePath | None = None,
    feedback: Feedback = SILENT,
) -> None:
    """Convert a sensor product to a georeferenced GeoTIFF with wavelengths.

    Args:
        product (path): A file or the archive of an EnMAP, PRISMA, EMIT, DESIS, NEON or Tanager
            product.
        output (path): The GeoTIFF to write.
        output_mask (path): The GeoTIFF to write the product's cloud mask to.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
    """
    mask_path = _expand_optional_path(output_mask)
    _import_product(_expand_path(product), _expand_path(output), mask_path, feedback=feedback)


@accept_options(StackOptions)
def stack(
    inputs: FilePath | Iterable[FilePath],
    output: FilePath,
    *,
    feedback: Feedback = SILENT,
    **options: Any,
) -> None:
    """Stack band files, dates and auxiliary bands, such as a height, in one virtual raster.

    Args:
        inputs (path or paths): Rasters, or the directory, archive or metadata file of a
            Sentinel-2 or Landsat product.
        output (path): The .vrt file to write.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
        **options: The following keywords.

    Keyword Args:
        sensor (str): "auto" (from the file names), "sentinel2", "landsat8", "landsat7" or
            "landsat5".
        resolution (float): The pixel size, in the unit of the first image's CRS. None uses that of
            the finest spectral band.
    """
    rasters = [RasterSource(path) for path in _expand_paths(inputs, "inputs")]
    stack_options = build_options(StackOptions, options)
    build_stack(rasters, _expand_path(output), stack_options, feedback=feedback)


@accept_options(ExportOptions)
def export_spectra(
    image: FilePath,
    labels: FilePath,
    output: FilePath,
    *,
    field: str | None = None,
    name_field: str | None = None,
    feedback: Feedback = SILENT,
    **options: Any,
) -> int:
    """Write the spectra of labelled features to a spectral library.

    Args:
        image (path): The image to read the spectra from.
        labels (path): The labels.
        output (path): The .sli, .gpkg or .csv file to write.
        field (str): The class field of vector labels.
        name_field (str): The field with the names of integer classes.
        feedback (Feedback): Receives the log and the progress, and can cancel the job.
        **options: The following keyword.

    Keyword Args:
        each_pixel (bool): Whether to write up to 200 pixel spectra per class, instead of each
            feature's mean spectrum.

    Returns:
        The number of spectra written.
    """
    return _export_spectra(
        RasterSource(_expand_path(image)),
        open_labels(_expand_path(labels), field, name_field, file_option="labels"),
        _expand_path(output),
        build_options(ExportOptions, options),
        feedback=feedback,
    )


def info(path: FilePath) -> dict[str, Any]:
    """Describe a file.

    Args:
        path (path): A model, an image, a label file, a spectral library or a sensor product.

    Returns:
        JSON values. "kind" is "model", "image", "labels", "spectral library" or "sensor product".
    """
    return describe_file(_expand_path(path))


def _expand_path(path: FilePath) -> str:
    return os.path.expanduser(path)


def _expand_optional_path(path: FilePath | None) -> str | None:
    return _expand_path(path) if path else None


def _expand_paths(paths: FilePath | Iterable[FilePath], keyword: str) -> list[str]:
    """Return the one or more paths of the option `keyword` as a list."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    expanded_paths = [_expand_path(path) for path in paths]
    if not expanded_paths:
        raise UserError("No files were given. Specify one file or more.", options={keyword: None})
    return expanded_paths


def _find_library(label_paths: list[str], training_library: FilePath | None) -> str | None:
    """Return the path of the only spectral library in either argument, if there is one."""
    library_paths = [path for path in label_paths if is_library(path)]
    options: dict[str, Any] = {"training": list(library_paths)}
    if training_library:
        library_paths.append(_expand_path(training_library))
        options["training_library"] = training_library
    if len(library_paths) > 1:
        raise UserError(
            "Several spectral libraries were given. Merge them into one.", options=options
        )
    return library_paths[0] if library_paths else None


def _open_validation(
    validation: FilePath, validation_field: str | None, field: str | None, name_field: str | None
) -> Labels:
    """Open validation labels, which need not have the training labels' name field."""
    path = _expand_path(validation)
    class_field = validation_field or field
    keywords = {"file_option": "validation", "field_option": "validation_field"}
    with suppress(UserError):
        return open_labels(path, class_field, name_field, **keywords)
    return open_labels(path, class_field, **keywords)


def _build_mask_source(
    raster_path: FilePath | None, polygons_path: FilePath | None, options: dict[str, Any]
) -> MaskSource:
    raster = RasterSource(_expand_path(raster_path)) if raster_path else None
    study_area = None
    if polygons_path:
        study_area = read_features(_expand_path(polygons_path), file_option="mask_polygons")
    return build_options(MaskOptions, options).build_masking(raster, study_area)


def _build_report_paths(*paths: FilePath | None) -> ReportPaths:
    return ReportPaths(*map(_expand_optional_path, paths))


def _open_task_runner(
    scheduler: str | None, feedback: Feedback
) -> AbstractContextManager[TaskRunner]:
    if not scheduler:
        return nullcontext(TaskRunner(get_default_engine()))
    if not find_spec("distributed"):
        raise UserError(
            "A scheduler needs Dask. Install it with `pip install 'dask[distributed]'`.",
            options={"scheduler": scheduler},
        )
    from .workflows.batch.cluster import connect_to_cluster

    return connect_to_cluster(scheduler, feedback)
