"""The settings and the rerun command for a report, with directories removed from all paths."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.feedback import Interface
from ..core.redaction import redact_path
from ..core.sources import Labels, LibraryFile, MaskSource, RasterLabels, RasterSource, VectorLabels
from .declarations import Options, OptionType
from .jobs import AssessOptions, MapOptions, TrainOptions
from .rerun_command import build_rerun_command
from .spelling import to_parameter_value


@dataclass(frozen=True)
class RunRecord:
    """The provenance of a report.

    Attributes:
        settings: The value of each Processing parameter that was set.
        command: The arguments of the command line that repeats the run, or a Python expression.
    """

    settings: dict[str, object]
    command: list[str] | str


def build_training_record(
    images: Sequence[RasterSource],
    training: Sequence[Labels],
    validation: Labels | None,
    mask: MaskSource,
    library: LibraryFile | None,
    options: TrainOptions,
    map_options: MapOptions | None,
    interface: Interface,
) -> RunRecord:
    """Return the record of a training run.

    Args:
        images: The training images.
        training: The labels of all images, or of each image. Empty if only a library is used.
        validation: The independent validation labels, if any.
        mask: The mask and the study area.
        library: The spectral library, if any.
        options: The training options.
        map_options: The map options, or None if the run wrote no map.
        interface: The interface that started the run.
    """
    first_labels = training[0] if training else None
    optional_settings = {
        "NAME_FIELD": isinstance(first_labels, VectorLabels) and first_labels.name_field,
        "EXTRA_INPUTS": [_redact_source(image) for image in images[1:]],
        "EXTRA_TRAINING": [_redact_source(labels) for labels in training[1:]],
        "TRAINING_LIBRARY": library and redact_path(library.path),
        "LIBRARY_FIELD": library and library.field,
        "MASK": mask.raster and _redact_source(mask.raster),
        "MASK_VALUES": mask.values,
        "MASK_BUFFER": mask.buffer,
        "MASK_POLYGONS": mask.polygons and _redact_source(mask.polygons),
    }
    settings = {
        "INPUT": _redact_source(images[0]),
        **_get_label_settings(first_labels, "TRAINING", "CLASS_FIELD"),
        **_get_label_settings(validation, "VALIDATION", "VALIDATION_FIELD"),
        **{name: value for name, value in optional_settings.items() if value},
        **(_get_option_settings(map_options) if map_options else {}),
        **_get_option_settings(options),
    }
    if map_options:
        return _build_record("trainandclassify", settings, interface, OUTPUT="map.tif")
    return _build_record("train", settings, interface, OUTPUT_MODEL="model.hsimamba")


def build_assessment_record(
    classmap: RasterSource, reference: Labels, options: AssessOptions, interface: Interface
) -> RunRecord:
    """Return the record of an accuracy assessment.

    Args:
        classmap: The assessed class map.
        reference: The reference labels.
        options: The assessment options.
        interface: The interface that started the run.
    """
    settings = {
        "INPUT": _redact_source(classmap),
        **_get_label_settings(reference, "REFERENCE", "CLASS_FIELD"),
        **_get_option_settings(options),
    }
    return _build_record("assess", settings, interface)


def _redact_source(source: RasterSource | Labels) -> str:
    if isinstance(source, RasterLabels):
        source = source.raster
    return redact_path(source.path if isinstance(source, RasterSource) else source.source)


def _get_label_settings(
    labels: Labels | None, layer_parameter: str, field_parameter: str
) -> dict[str, object]:
    if labels is None:
        return {}
    if isinstance(labels, RasterLabels):
        return {f"{layer_parameter}_RASTER": _redact_source(labels)}
    return {layer_parameter: _redact_source(labels), field_parameter: labels.field}


def _get_option_settings(options: Options) -> dict[str, object]:
    """Return the options that are set, as Processing parameters."""
    settings: dict[str, object] = {}
    for name, (default, spec) in options.get_declarations().items():
        value = getattr(options, name)
        if value in (None, "") or (value is False and default is False):
            continue
        # A text option, such as `pairs`, may hold the path of a table.
        is_table_path = spec.kind is OptionType.TEXT and os.path.isfile(value)
        if is_table_path or spec.kind in (OptionType.MODEL, OptionType.FILE):
            value = redact_path(value)
        settings[name.upper()] = to_parameter_value(name, value)
    return settings


def _build_record(
    algorithm: str, settings: dict[str, object], interface: Interface, **outputs: str
) -> RunRecord:
    return RunRecord(settings, build_rerun_command(algorithm, settings | outputs, interface))
