"""The training job: fit a model, measure its accuracy, and optionally classify the first image."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from ...core.atomic_outputs import AtomicOutputs
from ...core.errors import UserError, attribute_errors
from ...core.feedback import SILENT, Feedback
from ...core.sources import Labels, LibraryFile, MaskSource, RasterSource
from ...geo.image.cube import Cube
from ...geo.labels.locate import list_label_files
from ...geo.labels.readers.legend_file import read_legend
from ...legend.classes import Legend
from ...options import MapOptions, MapPaths, ReportPaths, Scores, TrainOptions
from ...options.run_record import build_training_record
from ...runtime.job import Engine
from ..output_kinds import MODEL_OUTPUT
from ..prediction.mapping import compute_map_window, stage_maps, write_map
from ..reporting import ReportFiles
from .classes import check_classes
from .dataset import load_dataset
from .evaluation.cross_validation import cross_validate
from .evaluation.label_noise import find_mislabelled_features
from .evaluation.validation import score_on_validation
from .inputs import TrainingInputs, read_inputs
from .summary import build_history, build_report, log_dataset, log_scoring


def train(
    images: Sequence[RasterSource],
    training: Labels | Sequence[Labels],
    model: str,
    report: ReportPaths = ReportPaths(),
    *,
    validation: Labels | None = None,
    mask: MaskSource | None = None,
    library: LibraryFile | None = None,
    options: TrainOptions = TrainOptions(),
    maps: MapPaths | None = None,
    map_options: MapOptions = MapOptions(),
    config_overrides: Mapping[str, object] | None = None,
    engine: Engine,
    feedback: Feedback = SILENT,
) -> Scores:
    """Train a model, and write it with its report.

    A failure after the fit still writes the model. Cancelling writes nothing.

    Args:
        images: The training images.
        training: One label source for all images, one per image, or none with a `library`.
        model: Path of the model file to write.
        report: Paths of the report files to write.
        validation: Labels on which to measure accuracy. Without them it is cross-validated.
        mask: The area to use.
        library: A spectral library to train on.
        options: The options of training.
        maps: Paths to which to write the maps of the first image.
        map_options: The options of those maps. `min_confidence` also applies to the accuracy.
        config_overrides: Values for the engine's `TrainingConfig`, by dotted key, for ablations.
            They are not recorded in the model or the report.
        engine: The engine to run on.
        feedback: Receives log messages and progress, and can cancel.

    Returns:
        The accuracy scores, which are None if accuracy could not be assessed.

    Raises:
        UserError: If an input is unusable, options conflict, or an output cannot be written.
    """
    training = training if isinstance(training, Sequence) else [training]
    has_full_report = bool(report.html or report.json)
    fit_end = 0.3 if maps else 0.4
    scoring_end = 0.7 if maps else 0.98
    with ExitStack() as stack:
        inputs = read_inputs(
            [stack.enter_context(Cube(image)) for image in images],
            training,
            options,
            feedback.create_stage(0, 0.05, "Reading the labels"),
            validation=validation,
            mask=mask,
            library=library,
            legend=_find_legend(options, model, maps),
        )
        check_classes(inputs)
        if maps:
            compute_map_window(inputs.scenes[0], map_options)  # reject a bad extent before training
        input_files = _list_input_files(inputs, [*training, validation])
        outputs = stack.enter_context(AtomicOutputs(input_files))
        staged_model = outputs.stage_output(model, MODEL_OUTPUT)
        report_files = ReportFiles(report, outputs)
        staged_maps = maps and stage_maps(maps, outputs)

        job = stack.enter_context(engine.job(feedback))
        stage = feedback.create_stage(0.05, 0.1, "Reading the training pixels")
        dataset, trainer = load_dataset(job, inputs, stage, config_overrides=config_overrides)
        log_dataset(dataset, feedback)
        trained = trainer.fit(dataset.label_set, feedback.create_stage(0.1, fit_end, "Training"))
        trained.save(staged_model, build_history(dataset, trained.summary))
        outputs.preserve_on_failure(staged_model)
        if trained.summary.detail:
            feedback.info(f"The map's detail is {trained.summary.detail}.")

        stage = feedback.create_stage(fit_end, scoring_end, "Measuring accuracy")
        min_confidence = map_options.min_confidence
        if inputs.validation_labels:
            scoring = score_on_validation(
                dataset, trained, inputs.validation_labels, min_confidence, stage
            )
        else:
            scoring = cross_validate(dataset, trainer, trained, min_confidence, stage)
        trained.save(staged_model, build_history(dataset, trained.summary, scoring.assessment))

        histogram = None
        if staged_maps:
            stage = feedback.create_stage(scoring_end, 0.98, "Classifying")
            scene = inputs.scenes[0]
            histogram = write_map(
                trained, scene, staged_maps, map_options, stage, count_classes=has_full_report
            )

        feedback.create_stage(0.98, 1, "Writing the report")
        if library and inputs.library:
            library = replace(library, field=inputs.library.class_field)
        card = trained.card
        record = build_training_record(
            images,
            training,
            validation,
            mask or MaskSource(),
            library,
            replace(options, architecture=card.architecture, patch_size=card.patch_size),
            map_options if maps else None,
            feedback.interface,
        )
        content = build_report(dataset, trained, scoring, record, histogram)
        if has_full_report:
            features = find_mislabelled_features(dataset, trainer.proxy)
            content = replace(content, mislabelled_features=features)
        scores = report_files.write(content)
        log_scoring(scoring, feedback)
        feedback.report_progress(1)
    return scores


def _find_legend(options: TrainOptions, model_path: str, maps: MapPaths | None) -> Legend | None:
    """Return the legend in `options`, or else that of the map or model that will be replaced."""
    if options.legend:
        with attribute_errors("legend", options.legend):
            return read_legend(options.legend)
    if options.base_model:
        return None
    output_paths = [maps.classes, model_path] if maps else [model_path]
    for path in filter(os.path.isfile, output_paths):
        with suppress(UserError):  # AtomicOutputs decides whether the file may be replaced
            return replace(read_legend(path), is_inherited=True)
    return None


def _list_input_files(inputs: TrainingInputs, label_sources: list[Labels | None]) -> list[str]:
    """Return the files that no output may replace."""
    paths = [path for scene in inputs.scenes for path in scene.input_files]
    paths += [path for source in label_sources for path in list_label_files(source)]
    if inputs.options.base_model:
        paths.append(inputs.options.base_model)
    if inputs.library:
        paths += inputs.library.files
    return paths
