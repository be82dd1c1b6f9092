"""Finding the pixels that vector or raster labels cover on one or more images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback, Message
from ...core.redaction import redact_path
from ...core.sources import Labels, RasterLabels, VectorLabels
from ...legend.classes import check_class_count, derive_label_classes
from ..grid.components import StripComponentLabeller
from ..grid.georeference import create_spatial_reference, get_grid_centre
from ..grid.grid import Grid
from ..image.mask import Mask
from ..image.single_band import AlignedRaster
from ..io.gdal_context import translate_gdal_errors
from ..maps.reader import ClassMap, split_into_strips
from .geometry import GeometryParts
from .label_raster import LabelRaster
from .pixels import LabelledPixels, format_count, format_feature_ids
from .rasterize import LabelRasterizer
from .sampler import LabelSampler, SamplingConfig

_GEOMETRY_PROGRESS = 0.4  # the fraction of the progress bar for decomposing the features


def locate_labels(
    labels: Labels,
    grids: Sequence[Grid],
    sampling: SamplingConfig = SamplingConfig(),
    *,
    first_image_index: int = 0,
    masks: Sequence[Mask | None] = (),
    feedback: Feedback = SILENT,
) -> LabelledPixels:
    """Return a sample of the pixels that labels cover.

    Args:
        labels: A vector layer or a label raster, in any CRS.
        grids: The grid of each image.
        sampling: The size of the sample. By default, all pixels are kept.
        first_image_index: The image index that the result gives to `grids[0]`.
        masks: Each image's mask. Masks restrict the footprints, but remove no pixel.
        feedback: Receives the progress.

    Raises:
        UserError: If the labels are invalid, or label no pixel.
    """
    sampler = LabelSampler(sampling, grids, masks, first_image_index)
    with translate_gdal_errors("Cannot locate the labels on the image"):
        if isinstance(labels, RasterLabels):
            return _locate_raster_labels(labels, grids, sampler, feedback)
        return _locate_vector_labels(labels, grids, sampler, feedback)


def list_label_files(labels: Labels | None) -> list[str]:
    """Return the files of `labels`, which no output may overwrite."""
    if isinstance(labels, RasterLabels):
        return ClassMap(labels.raster).files
    return labels.files if labels else []


def _locate_raster_labels(
    labels: RasterLabels, grids: Sequence[Grid], sampler: LabelSampler, feedback: Feedback
) -> LabelledPixels:
    source = LabelRaster(labels.raster, labels.categories)
    labeller = StripComponentLabeller()
    for grid_index, grid in enumerate(grids):
        aligned = AlignedRaster(source.raster, grid)
        labeller.insert_gap()
        for window in split_into_strips(aligned.window):
            feedback.report_progress((grid_index + window.row / grid.height) / len(grids))
            values, is_labelled = aligned.read(window)
            is_labelled &= source.compute_label_mask(values)
            if not is_labelled.any():
                labeller.insert_gap()
                continue
            codes = source.convert_to_codes(values, is_labelled)
            region_ids = labeller.label_strip(codes, is_labelled)
            rows, cols = np.nonzero(is_labelled)
            sampler.add_pixels(
                grid_index,
                rows + window.row,
                cols + window.col,
                codes[is_labelled],
                region_ids[is_labelled],
                feature_ids=np.full(len(rows), -1),
            )
            check_class_count(len(sampler.pixel_counts), f"The raster {source.name}")
    if not sampler.pixel_counts:
        raise source.create_no_labels_error("image")

    classes = source.describe_codes(sampler.pixel_counts)
    pixels = sampler.build_sample(classes, labeller.resolve_components())
    messages = _get_crs_messages(source.grid.crs, grids) + source.get_zero_warnings()
    return replace(pixels, source_name=source.name, messages=messages + pixels.messages)


def _locate_vector_labels(
    labels: VectorLabels, grids: Sequence[Grid], sampler: LabelSampler, feedback: Feedback
) -> LabelledPixels:
    source_name = redact_path(labels.file)
    if not labels.features:
        raise UserError(
            f"{source_name} has no features. Draw some, or clear its filter or selection."
        )
    classes, class_indices, code_to_label, messages = derive_label_classes(labels)
    if not classes:
        raise UserError(
            f"The field '{labels.field}' of {source_name} is empty. Enter each feature's class."
        )

    features = []
    feature_codes = []
    unlabelled_ids = []
    for feature, class_index in zip(labels.features, class_indices, strict=True):
        if class_index < 0:
            unlabelled_ids.append(feature.id)
        else:
            features.append(feature)
            feature_codes.append(classes[class_index].code)
    if unlabelled_ids:
        text = f"{format_feature_ids(unlabelled_ids)} with a NULL, NA or empty class: skipped."
        messages.append(Message.warning(text))

    parts = GeometryParts(features, feedback.create_stage(0, _GEOMETRY_PROGRESS))
    if not len(parts):
        raise UserError(
            f"No labelled feature of {source_name} has a geometry. Draw polygons or points."
        )
    messages += [*labels.messages, *_get_crs_messages(labels.crs, grids), *parts.messages]
    part_ids = np.array([feature.id for feature in features])[parts.feature_indices]
    part_codes = np.array(feature_codes)[parts.feature_indices]
    is_on_image, rasterization_messages = _rasterize_parts(
        parts,
        labels.crs,
        part_codes,
        part_ids,
        grids,
        sampler,
        feedback.create_stage(_GEOMETRY_PROGRESS, 1),
    )
    if not is_on_image.any():
        raise UserError(
            f"All labels of {source_name} lie outside the image: they are near "
            f"{_format_location(parts.vertices, labels.crs)}, and the image is near "
            f"{_format_location(get_grid_centre(grids[0]), grids[0].crs)}. Check the CRS of both "
            "layers."
        )
    if not sampler.pixel_counts:
        raise UserError(
            f"Every labelled pixel of {source_name} lies where classes overlap. Remove the "
            "overlaps."
        )

    pixels = sampler.build_sample(classes)
    pixels = replace(
        pixels,
        source_name=source_name,
        code_to_label=code_to_label,
        messages=messages + rasterization_messages + pixels.messages,
    )
    codes_on_image = set(part_codes[is_on_image].tolist())
    reasons = [
        "where classes overlap" if info.code in codes_on_image else "outside the image"
        for info in classes
    ]
    return pixels.drop_empty_classes(reasons)


def _rasterize_parts(
    parts: GeometryParts,
    crs: str,
    part_codes: np.ndarray,
    part_ids: np.ndarray,
    grids: Sequence[Grid],
    sampler: LabelSampler,
    feedback: Feedback,
) -> tuple[np.ndarray, list[Message]]:
    """Add the pixels of `parts` to `sampler`; return which parts lie on an image, and messages."""
    is_on_image = np.zeros(len(parts), bool)
    subpixel_parts = []
    overlap_count = 0
    for grid_index, grid in enumerate(grids):
        stage = feedback.create_stage(grid_index / len(grids), (grid_index + 1) / len(grids))
        rasterizer = LabelRasterizer(parts, parts.to_pixel_coordinates(grid, crs), part_codes, grid)
        for rows, cols, indices in rasterizer.iterate_pixels(stage):
            sampler.add_pixels(
                grid_index, rows, cols, part_codes[indices], indices, part_ids[indices]
            )
        is_on_image |= rasterizer.is_on_grid
        subpixel_parts += rasterizer.subpixel_parts
        overlap_count += rasterizer.overlap_count

    texts = []
    outside_ids = np.setdiff1d(part_ids, part_ids[is_on_image]).tolist()
    if outside_ids:
        texts.append(f"{format_feature_ids(outside_ids)} outside the image: skipped.")
    if subpixel_parts:
        texts.append(
            f"{format_feature_ids(part_ids[subpixel_parts].tolist())} too small to cover a "
            "pixel's centre: the pixel under the interior point is used."
        )
    if overlap_count:
        texts.append(f"{format_count(overlap_count, 'pixel')} where classes overlap: left out.")
    return is_on_image, [Message.info(text) for text in texts]


def _get_crs_messages(label_crs: str, grids: Sequence[Grid]) -> list[Message]:
    """Return a message if the labels or an image have no CRS."""
    inputs_without_crs = []
    if not label_crs:
        inputs_without_crs.append("the labels")
    if not all(grid.crs for grid in grids):
        inputs_without_crs.append("the image")
    if not inputs_without_crs:
        return []
    subject = " or ".join(inputs_without_crs)
    return [Message.info(f"No CRS is set for {subject}, so coordinates were not reprojected.")]


def _format_location(points: np.ndarray, crs: str) -> str:
    """Return the median of `points`, shape (point, 2), with the name of `crs`."""
    x, y = np.median(points, axis=0)
    crs_name = create_spatial_reference(crs).GetName() if crs else "no CRS"
    return f"{x:.7g}, {y:.7g} ({crs_name})"
