"""Execution of a batch's planned scenes, each with atomic outputs and its own error."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from ...core.atomic_outputs import AtomicOutputs
from ...core.errors import Cancelled, UserError
from ...core.feedback import Feedback, Progress
from ...geo.grid.grid import Grid
from ...options import MapPaths
from ..output_kinds import MANIFEST_OUTPUT, build_map_paths
from ..prediction.mapping import stage_maps
from .manifests import get_manifest_path, write_manifest
from .summary import Outcome
from .tasks import SceneTask, TaskRunner, TaskWaiter, prefetch_items

log = logging.getLogger(__name__)


@dataclass
class PlannedScene:
    """A scene of a batch whose image has been opened successfully.

    Attributes:
        task: The task that classifies it, with the maps' final paths.
        outcome: Its outcome, which the execution updates.
        source: The image's canonical path.
        fingerprint: The digest of all that determines the maps, or None if it is unknown.
        input_files: The files of the image and of its mask.
        grid: The image's grid.
        pixel_count: The number of pixels to classify.
    """

    task: SceneTask
    outcome: Outcome
    source: str
    fingerprint: str | None
    input_files: list[str]
    grid: Grid
    pixel_count: int


@dataclass(frozen=True, eq=False)
class _SubmittedScene:
    """A scene whose outputs are staged. Exiting `staging` commits or discards them."""

    scene: PlannedScene
    staging: ExitStack
    staged_maps: MapPaths
    staged_manifest: str
    wait_for_fit: TaskWaiter


def execute_scenes(
    scenes: Sequence[PlannedScene],
    input_paths: set[str],
    runner: TaskRunner,
    feedback: Feedback,
    *,
    prefix_messages: bool,
) -> None:
    """Classify scenes, and record each one's result or error in its outcome.

    Args:
        scenes: The scenes to classify.
        input_paths: The real paths of all the batch's inputs, which no output may replace.
        runner: Runs the tasks.
        feedback: Receives the log and the progress.
        prefix_messages: Whether each message starts with its image's path.

    Raises:
        Cancelled: If the user cancels. The scenes that are complete are kept.
    """
    total_pixel_count = sum(scene.pixel_count for scene in scenes)
    pending: set[_SubmittedScene] = set()
    cleaned_directories: set[Path] = set()

    def submit_scenes() -> Iterator[_SubmittedScene]:
        for scene in scenes:
            feedback.check_cancelled()
            with record_failure(scene.outcome, feedback):
                pixel_fraction = scene.pixel_count / total_pixel_count
                outputs = _create_outputs(scene.task.maps, input_paths, cleaned_directories)
                submitted = _submit_scene(scene, pixel_fraction, outputs, runner)
                pending.add(submitted)
                yield submitted

    batch_stage = feedback.create_stage(0, 1, "Classifying")
    completed_pixel_count = 0
    try:
        for submitted in prefetch_items(submit_scenes(), runner.get_prefetch_count):
            outcome = submitted.scene.outcome
            start = completed_pixel_count / total_pixel_count
            completed_pixel_count += submitted.scene.pixel_count
            scene_stage = batch_stage.create_stage(start, completed_pixel_count / total_pixel_count)
            if prefix_messages:
                scene_stage = _PrefixedFeedback(scene_stage, outcome.image)
            pending.remove(submitted)
            with record_failure(outcome, feedback):
                _commit_scene(submitted, scene_stage)
    finally:
        for submitted in pending:
            submitted.staging.__exit__(Cancelled, Cancelled(), None)


@contextmanager
def record_failure(outcome: Outcome, feedback: Feedback) -> Iterator[None]:
    """Store any error from the block in `outcome`, as `feedback` words it, and continue."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        log.debug("%s failed", outcome.image, exc_info=True)
        outcome.error = repr(error)
        if isinstance(error, UserError):
            outcome.error = feedback.format_error(error)
            # A copy, because the traceback would keep the scene's arrays in memory.
            outcome.user_error = UserError(error.message, error.hint, error.options)


def _create_outputs(
    maps: MapPaths, input_paths: set[str], cleaned_directories: set[Path]
) -> AtomicOutputs:
    """Return outputs that protect any of the batch's inputs that `maps` would replace or delete."""
    affected_paths = filter(None, (*astuple(maps), *astuple(build_map_paths(maps.classes))))
    protected_paths = [path for path in affected_paths if os.path.realpath(path) in input_paths]
    return AtomicOutputs(protected_paths, cleaned_directories)


def _submit_scene(
    scene: PlannedScene, pixel_fraction: float, outputs: AtomicOutputs, runner: TaskRunner
) -> _SubmittedScene:
    """Stage the outputs in this process, so that a worker that dies leaves no files behind."""
    with ExitStack() as staging:
        staging.enter_context(outputs)
        staged_maps = stage_maps(scene.task.maps, outputs)
        manifest_path = get_manifest_path(scene.task.maps.classes)
        staged_manifest = outputs.stage_output(manifest_path, MANIFEST_OUTPUT)
        Path(staged_manifest).touch()  # it doubles as the task's sentinel file
        staged_task = replace(scene.task, maps=staged_maps)
        wait_for_fit = runner.submit_task(staged_task, pixel_fraction, staged_manifest)
        return _SubmittedScene(scene, staging.pop_all(), staged_maps, staged_manifest, wait_for_fit)


def _commit_scene(submitted: _SubmittedScene, feedback: Feedback) -> None:
    """Wait for a scene's task, and move its maps and manifest to their final paths."""
    scene = submitted.scene
    with submitted.staging:
        fit = submitted.wait_for_fit(feedback)
        write_manifest(
            submitted.staged_manifest, scene.source, scene.fingerprint, submitted.staged_maps, fit
        )
    scene.outcome.status = "classified"
    scene.outcome.maps = scene.task.maps
    scene.outcome.fit = fit


class _PrefixedFeedback(Feedback):
    """Prefixes each message, and drops the scene's time estimate in favour of the batch's."""

    def __init__(self, parent: Feedback, prefix: str) -> None:
        self._parent = parent
        self._prefix = prefix
        self.hint_texts = parent.hint_texts
        self.interface = parent.interface

    def info(self, text: str) -> None:
        self._parent.info(f"{self._prefix}: {text}")

    def warn(self, text: str) -> None:
        self._parent.warn(f"{self._prefix}: {text}")

    def update(self, progress: Progress) -> None:
        self._parent.update(Progress(progress.fraction))

    def cancelled(self) -> bool:
        return self._parent.cancelled()

    def format_option(self, name: str, value: Any) -> str:
        return self._parent.format_option(name, value)
