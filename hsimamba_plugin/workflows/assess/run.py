"""Assessing the accuracy of any class raster against any reference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...accuracy.report.content import Assessment, Report
from ...accuracy.report.export import UNCLASSIFIED_NAME
from ...accuracy.stratified import estimate_from_stratified_sample
from ...core.atomic_outputs import AtomicOutputs
from ...core.feedback import SILENT, Feedback, Message
from ...core.sources import Category, Labels, RasterLabels, RasterSource
from ...geo.grid.footprint import is_in_footprints
from ...geo.labels.label_raster import TRAINING_OVERLAP_REASON, tabulate_reference_raster
from ...geo.labels.locate import list_label_files, locate_labels
from ...geo.labels.pixels import LabelledPixels, format_count
from ...geo.labels.sampler import SamplingConfig
from ...geo.maps.reader import ClassMap
from ...legend.classes import to_class_key
from ...options import AssessOptions, ReportPaths, Scores
from ...options.run_record import build_assessment_record
from ..reporting import ReportFiles, summarise_map
from .class_matching import ReferenceMatch, match_reference_classes
from .sample_design import StratifiedSample, detect_sample_design

DEFAULT_MAX_VECTOR_PIXELS = 800_000
_MIN_POINTS_FOR_INTERVAL = 10  # in one stratum


def assess(
    classmap: RasterSource,
    reference: Labels,
    report: ReportPaths,
    options: AssessOptions = AssessOptions(),
    *,
    categories: Sequence[Category] = (),
    max_vector_pixels: int = DEFAULT_MAX_VECTOR_PIXELS,
    feedback: Feedback = SILENT,
) -> Scores:
    """Score a class map against a reference, and write the report.

    A sample from `sample_points` gives area-adjusted estimates for the whole map. For any other
    reference, the scores describe its pixels, excluding those that the model was trained on.

    Args:
        classmap: The class raster.
        reference: The true classes, as a vector layer or a raster.
        report: The files to write.
        options: Explicit pairs of reference and map classes.
        categories: The style of the map's layer in QGIS.
        max_vector_pixels: The number of pixels to score from a vector reference. A class with more
            than an equal part of it is sampled.
        feedback: Receives the log and the progress.

    Returns:
        The scores, which are None if the whole reference lies on training pixels.

    Raises:
        UserError: If the reference has no pixel on the map, or no class that matches the map's.
    """
    class_map = ClassMap(classmap, categories)
    with AtomicOutputs(inputs=[*class_map.files, *list_label_files(reference)]) as outputs:
        report_files = ReportFiles(report, outputs)
        class_map.compute_histogram(feedback.create_stage(0, 0.3, "Reading the map"))
        stage = feedback.create_stage(0.3, 0.9, "Reading the reference")
        pixels = _locate_reference(reference, class_map, max_vector_pixels, stage)
        if pixels is None:
            result = _build_unassessed_report(class_map)
        else:
            result = _build_report(class_map, reference, pixels, options.pairs, feedback)

        record = build_assessment_record(classmap, reference, options, feedback.interface)
        result = replace(result, settings=record.settings, command=record.command)
        scores = report_files.write(result)
        if result.assessment:
            warnings = map(Message.warning, result.assessment.warnings)
            feedback.log_messages([*result.messages, *warnings])
            feedback.info(f"Overall accuracy: {100 * (scores.overall_accuracy or 0):.1f} %.")
            feedback.info(result.assessment.method)
        else:
            feedback.warn(f"Accuracy was not assessed. {result.not_assessed_reason}")
        feedback.report_progress(1)
    return scores


def _locate_reference(
    reference: Labels, class_map: ClassMap, max_vector_pixels: int, feedback: Feedback
) -> LabelledPixels | None:
    """Return the reference pixels, or None for a raster that labels only training pixels."""
    if isinstance(reference, RasterLabels):
        return tabulate_reference_raster(reference, class_map, feedback)
    class_count = len({to_class_key(feature.value) for feature in reference.features})
    sampling = SamplingConfig(max_vector_pixels // max(class_count, 1), cluster_size=1)
    return locate_labels(reference, [class_map.grid], sampling, feedback=feedback)


def _build_report(
    class_map: ClassMap,
    reference: Labels,
    pixels: LabelledPixels,
    pair_rules: str,
    feedback: Feedback,
) -> Report:
    histogram = class_map.compute_histogram()
    map_codes, valid_mask = class_map.read_pixels(pixels.rows, pixels.cols, feedback)
    design = detect_sample_design(reference, histogram)
    sample = design.select_points(pixels, map_codes, valid_mask, histogram) if design else None
    if sample:
        # A random sample represents the whole map, so its training pixels are not excluded.
        pixels = pixels.select_pixels(sample.keep_mask)
        map_codes = map_codes[sample.keep_mask]
        # The analyst labelled it with the map's codes in view, so even auto-assigned ones match.
        class_map.code_to_label = {}
    else:
        pixels = pixels.drop_pixels(~valid_mask, "on the map's nodata")
        is_training = pixels.extend_mask_to_features(
            is_in_footprints(
                class_map.training_footprints, class_map.grid, pixels.rows, pixels.cols
            )
        )
        if is_training.all():
            return _build_unassessed_report(class_map)
        pixels = pixels.drop_pixels(is_training, TRAINING_OVERLAP_REASON)
        map_codes = map_codes[valid_mask][~is_training]

    match = match_reference_classes(class_map, class_map.name, pixels, feedback, pair_rules)
    report_indices = np.append(match.map_indices, len(match.classes))
    convert_codes = partial(_convert_to_report_indices, class_map, report_indices)
    predictions = convert_codes(map_codes)
    if sample:
        true_indices = match.get_true_indices(pixels, predictions)
        assessment = _assess_sample(true_indices, predictions, sample, class_map, match)
    else:
        matrix = match.build_confusion_matrix(pixels, predictions)
        assessment = _assess_pixels(matrix, pixels.source_name)
    return Report(
        class_map.name,
        match.classes,
        replace(assessment, warnings=[*match.get_warnings(), *assessment.warnings]),
        map=summarise_map(histogram, convert_codes, len(match.classes)),
        pairing=match.pairs,
        messages=pixels.messages,
    )


def _build_unassessed_report(class_map: ClassMap) -> Report:
    """Return a report without scores, for a reference that lies entirely on training pixels."""
    class_count = len(class_map.classes)
    convert_codes = partial(_convert_to_report_indices, class_map, np.arange(class_count + 1))
    return Report(
        class_map.name,
        class_map.classes,
        not_assessed_reason=(
            f"The whole reference lies {TRAINING_OVERLAP_REASON}. Add labels elsewhere, or draw a "
            "sample of the map's pixels and label that."
        ),
        map=summarise_map(class_map.compute_histogram(), convert_codes, class_count),
    )


def _convert_to_report_indices(
    class_map: ClassMap, report_indices: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    """Look up `codes` in `report_indices`, which lists each map class and then "unclassified"."""
    class_indices = np.searchsorted([info.code for info in class_map.classes], codes)
    return report_indices[np.where(codes == class_map.unclassified_code, -1, class_indices)]


def _assess_pixels(matrix: np.ndarray, reference_name: str) -> Assessment:
    """Return the assessment of a reference that is not a probability sample."""
    pixel_count = round(float(matrix.sum()))
    method = (
        f"Counted on {format_count(pixel_count, 'reference pixel')} of {reference_name}. The "
        "figures describe those pixels, and hold for the whole map only as far as they are "
        "typical of it and were not used for training."
    )
    return Assessment(matrix, method, pixel_count)


def _assess_sample(
    true_indices: np.ndarray,
    predictions: np.ndarray,
    sample: StratifiedSample,
    class_map: ClassMap,
    match: ReferenceMatch,
) -> Assessment:
    """Return the area-adjusted assessment of a stratified random sample."""
    stratum_codes = _order_strata(sample, class_map, match)
    stratum_indices = np.array([stratum_codes.index(code) for code in sample.point_strata.tolist()])
    stratum_sizes = np.array(
        [0 if code is None else sample.stratum_sizes.get(code, 0) for code in stratum_codes]
    )
    estimate = estimate_from_stratified_sample(
        true_indices, predictions, stratum_indices, stratum_sizes, len(match.classes)
    )

    point_counts = np.bincount(stratum_indices, minlength=len(stratum_codes))
    pixel_counts = class_map.compute_histogram().pixel_counts
    code_to_name = {info.code: info.name for info in class_map.classes}
    unsampled_names = []
    undersampled_names = []
    for code, size, point_count in zip(stratum_codes, stratum_sizes, point_counts, strict=True):
        if code is None:
            continue
        is_unclassified = code == class_map.unclassified_code
        name = UNCLASSIFIED_NAME if is_unclassified else code_to_name.get(code, str(code))
        # A tiny stratum whose every pixel is labelled needs no more points.
        is_census = code in pixel_counts and point_count >= pixel_counts[code]
        if point_count == 0 and size > 0:
            unsampled_names.append(name)
        elif 0 < point_count < _MIN_POINTS_FOR_INTERVAL and not is_census:
            undersampled_names.append(name)

    warnings = list(sample.warnings)
    if estimate.unsampled_fraction:
        warnings.append(
            f"No point is labelled in {100 * estimate.unsampled_fraction:.3g} % of the map: "
            f"{', '.join(unsampled_names)}. The figures are for the rest, and the intervals of "
            "overall accuracy and of the areas allow for any class there."
        )
    if undersampled_names:
        warnings.append(
            f"With fewer than {_MIN_POINTS_FOR_INTERVAL} labelled points, the intervals are "
            f"approximate for: {', '.join(undersampled_names)}."
        )
    if (true_indices == predictions).all():
        warnings.append(
            "The sample found no error, so the intervals are narrower than they should be."
        )

    method = (
        f"Estimated from {format_count(len(true_indices), 'labelled point')} of a random sample "
        "stratified by map class, each class weighted by its area (Olofsson et al. 2014)."
    )
    if not sample.is_original_map:
        method += " They keep the weights of the map that they were drawn from (Stehman 2014)."
    return Assessment(
        estimate.matrix,
        method,
        sample_count=len(true_indices),
        interval=estimate.overall_interval,
        warnings=warnings,
        represents_map=True,
        stratified_estimate=estimate,
    )


def _order_strata(
    sample: StratifiedSample, class_map: ClassMap, match: ReferenceMatch
) -> list[int | None]:
    """Return the code of each stratum, in the order that the estimator expects.

    A map class's stratum has that class's index in the report, and "unclassified" follows. Other
    strata, such as those of classes that are scored as one, come last. None marks an unused index.
    """
    stratum_codes: list[int | None] = [None] * len(match.classes)
    group_sizes = np.bincount(match.map_indices)
    for info, index in zip(class_map.classes, match.map_indices.tolist(), strict=True):
        if group_sizes[index] == 1:
            stratum_codes[index] = info.code
    stratum_codes.append(class_map.unclassified_code)
    return [*stratum_codes, *sorted(sample.stratum_sizes.keys() - set(stratum_codes))]
