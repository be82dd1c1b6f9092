"""A task runner for a Dask cluster whose workers share a file system with this process."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError, resolve_address

from ...core.errors import UserError
from ...core.feedback import SILENT, Feedback, Message, Progress
from ...core.package import __version__
from ...core.sources import RasterSource
from ...core.window import Window
from ...geo.image.cube import Cube
from ...geo.labels.study_area import open_mask
from ...modelcard import ModelCard, read_card
from ...options import MapPaths, SceneFit
from ...protocol import AdaptationResult, BandMatch, OutputSelection, Prediction
from ...runtime.local import LocalEngine
from ..classify.run import OPENING_PROGRESS, adapt_and_map
from ..prediction.predictor import PredictionCallback, load_model
from ..prediction.scene import Scene, open_scene
from .tasks import SceneTask, TaskRunner, TaskWaiter, prefetch_items

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.02
_MIN_THREAD_COUNT = 2
_MAX_WINDOWS_PER_TASK = 4  # adjacent windows in one task share the rows of their halos
# A scene is split among the workers only if it has more than this fraction of the batch's pixels.
_MIN_PIXEL_FRACTION_TO_SPLIT = 1 / 4
_SCHEDULER_LOST_MESSAGE = "The Dask scheduler was lost. Restart it, and run this again to resume."


@contextmanager
def connect_to_cluster(
    address: str, feedback: Feedback = SILENT, timeout: float = 10
) -> Iterator[TaskRunner]:
    """Connect to a Dask scheduler, and yield a runner that executes tasks on its workers.

    Args:
        address: The scheduler's address, such as tcp://HOST:8786.
        feedback: Receives the number of workers.
        timeout: The connection timeout in seconds.

    Raises:
        UserError: If the scheduler cannot be reached.
    """
    try:
        resolve_address(address)  # a Client with a malformed address hangs on closing
        client = Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        feedback.check_cancelled()
        raise UserError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it is running, and "
            "specify its address as tcp://HOST:PORT.",
            options={"scheduler": address},
        ) from error
    with client:
        if worker_count := len(client.nthreads()):
            feedback.info(f"Computing on a Dask cluster. Workers: {worker_count}.")
        else:
            feedback.warn(f"The scheduler at {address} has no workers yet: waiting for one.")
        yield _ClusterRunner(client)


class _ClusterRunner(TaskRunner):
    """Submits tasks to Dask, which schedules them and retries those of a worker that died."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._has_connection_failed = False

    def get_prefetch_count(self) -> int:
        return 2 * self._count_threads()

    def submit_task(self, task: SceneTask, pixel_fraction: float, sentinel_path: str) -> TaskWaiter:
        task = _make_paths_absolute(task)
        if pixel_fraction > max(1 / self._count_threads(), _MIN_PIXEL_FRACTION_TO_SPLIT):
            return partial(self._classify_split_scene, task)
        future = self.submit_call(partial(_classify_on_worker, task, sentinel_path))

        def wait_for_scene(feedback: Feedback) -> SceneFit | None:
            fit, messages = _wait_for_result(future, feedback)
            feedback.log_messages(messages)
            feedback.update(Progress(1))
            return fit

        return wait_for_scene

    def estimate_adaptation(
        self,
        model: str,
        band_match: BandMatch,
        spectra: np.ndarray,
        correct: bool,
        feedback: Feedback,
    ) -> AdaptationResult:
        call = partial(_adapt_on_worker, os.path.abspath(model), band_match, spectra, correct)
        return _wait_for_result(self.submit_call(call), feedback)

    def submit_call(self, call: Callable[[], Any]) -> Future:
        """Run `call` on a worker, or raise `UserError` if the scheduler was lost."""
        if not self._is_connected():
            raise UserError(_SCHEDULER_LOST_MESSAGE)
        # A single opaque callable prevents Dask from searching the arguments for task graphs.
        return self._client.submit(partial(_call_on_worker, __version__, call), pure=False)

    def _count_threads(self) -> int:
        """Query the workers' thread count, which changes as they join and leave."""
        if not self._is_connected():
            return _MIN_THREAD_COUNT
        try:
            return max(sum(self._client.nthreads().values()), _MIN_THREAD_COUNT)
        except (OSError, RuntimeError) as error:
            log.debug("The scheduler does not respond: %s", error)
            self._has_connection_failed = True  # `submit_call` reports it
            return _MIN_THREAD_COUNT

    def _is_connected(self) -> bool:
        return self._client.status == "running" and not self._has_connection_failed

    def _classify_split_scene(self, task: SceneTask, feedback: Feedback) -> SceneFit | None:
        """Write a scene's maps in this process, from windows that the workers classify."""
        card = read_card(task.model).replace_other_threshold(task.options.other_threshold)
        opening_stage = feedback.create_stage(0, OPENING_PROGRESS)
        with open_scene(
            task.image, card, task.mask, opening_stage, task.mosaic_correction, task.options.extent
        ) as scene:
            predictor = _DistributedPredictor(self, task, card)
            mapping_stage = feedback.create_stage(OPENING_PROGRESS, 1)
            return adapt_and_map(predictor, scene, task.maps, task.options, mapping_stage)


@dataclass(frozen=True)
class _DistributedPredictor:
    """A `Predictor` that distributes the windows of one scene among the workers."""

    runner: _ClusterRunner
    task: SceneTask
    card: ModelCard

    def adapt(
        self, band_match: BandMatch, spectra: np.ndarray, correct: bool, feedback: Feedback
    ) -> AdaptationResult:
        return self.runner.estimate_adaptation(
            self.task.model, band_match, spectra, correct, feedback
        )

    def predict(
        self,
        scene: Scene,
        windows: Sequence[Window],
        on_prediction: PredictionCallback,
        feedback: Feedback,
        *,
        output_selection: OutputSelection,
        strip_width: int,
    ) -> None:
        sorted_windows = sorted(windows, key=lambda window: (window.col, window.row))
        group_size = len(windows) // self.runner.get_prefetch_count()
        group_size = min(max(group_size, 1), _MAX_WINDOWS_PER_TASK)
        groups = [
            sorted_windows[start : start + group_size]
            for start in range(0, len(windows), group_size)
        ]
        predict_group = partial(
            _predict_on_worker,
            self.task,
            self.card,
            scene.band_match,
            output_selection,
            strip_width,
        )
        futures = (self.runner.submit_call(partial(predict_group, group)) for group in groups)
        # Results stay on the workers until fetched, so this process holds one group's at a time.
        prefetched_futures = prefetch_items(futures, self.runner.get_prefetch_count)
        for completed_count, future in enumerate(prefetched_futures, 1):
            for window, prediction in _wait_for_result(future, feedback):
                on_prediction(window, prediction)
            feedback.report_progress(completed_count / len(groups))


def _make_paths_absolute(task: SceneTask) -> SceneTask:
    """Return a task that is valid in the workers' working directories."""
    mask = task.mask
    if mask and mask.raster:
        mask = replace(mask, raster=_make_raster_absolute(mask.raster))
    image = _make_raster_absolute(task.image)
    return replace(task, image=image, model=os.path.abspath(task.model), mask=mask)


def _make_raster_absolute(raster: RasterSource) -> RasterSource:
    if not os.path.exists(raster.path):  # a URL or a subdataset
        return raster
    return replace(raster, path=os.path.abspath(raster.path))


def _wait_for_result(future: Future, feedback: Feedback) -> Any:
    """Return the result of `future`, translating the cluster's failures to `UserError`."""
    while not future.done():
        feedback.check_cancelled()
        time.sleep(_POLL_INTERVAL_SECONDS)
    try:
        return future.result()
    except (CancelledError, CommClosedError) as error:
        raise UserError(_SCHEDULER_LOST_MESSAGE) from error
    except KilledWorker as error:
        raise UserError(
            "Every worker that ran this scene was terminated. Give the workers more memory, and "
            "check their logs."
        ) from error
    except ImportError as error:
        raise UserError(
            f"A package is missing on the cluster ({error}). Install hsimamba and GDAL on the "
            "scheduler and on all workers."
        ) from error


class _WorkerFeedback(Feedback):
    """Collects a task's messages on a worker, and cancels it when the sentinel file is removed."""

    def __init__(self, sentinel_path: str) -> None:
        self._sentinel_path = sentinel_path
        self.messages: list[Message] = []

    def info(self, text: str) -> None:
        self.messages.append(Message.info(text))

    def warn(self, text: str) -> None:
        self.messages.append(Message.warning(text))

    def cancelled(self) -> bool:
        return not os.path.exists(self._sentinel_path)


def _call_on_worker(client_version: str, call: Callable[[], Any]) -> Any:
    if __version__ != client_version:
        raise UserError(
            f"A worker has hsimamba {__version__}. Install {client_version} on all workers."
        )
    return call()


def _check_shared_paths(*paths: str) -> None:
    for path in paths:
        if not os.path.exists(path):
            raise UserError(
                f"A worker cannot access {path}. Keep the images, the model and the maps on a file "
                "system that all machines share, under the same path."
            )


def _classify_on_worker(
    task: SceneTask, sentinel_path: str
) -> tuple[SceneFit | None, list[Message]]:
    _check_shared_paths(task.model, sentinel_path)
    feedback = _WorkerFeedback(sentinel_path)
    try:
        fit = task.run(LocalEngine(), feedback)
    finally:
        if feedback.cancelled():
            _remove_empty_staging_directories(task.maps)
    return fit, feedback.messages


def _remove_empty_staging_directories(staged_maps: MapPaths) -> None:
    """Complete the client's cleanup, which fails if this worker writes to a directory meanwhile."""
    for path in filter(None, astuple(staged_maps)):
        content_directory = Path(path).parent
        for directory in (content_directory, content_directory.parent):
            with suppress(OSError):
                directory.rmdir()


def _adapt_on_worker(
    model: str, band_match: BandMatch, spectra: np.ndarray, correct: bool
) -> AdaptationResult:
    _check_shared_paths(model)
    runner = TaskRunner(LocalEngine())
    return runner.estimate_adaptation(model, band_match, spectra, correct, SILENT)


def _predict_on_worker(
    task: SceneTask,
    card: ModelCard,
    band_match: BandMatch,
    output_selection: OutputSelection,
    strip_width: int,
    windows: list[Window],
) -> list[tuple[Window, Prediction]]:
    _check_shared_paths(task.model)
    predictions: list[tuple[Window, Prediction]] = []
    with Cube(task.image) as cube, LocalEngine().job(SILENT) as job:
        scene = Scene(cube, band_match, open_mask(task.mask, cube.grid))
        predictor = load_model(job, task.model, card, task.options.device, SILENT)
        predictor.predict(
            scene,
            windows,
            lambda window, prediction: predictions.append((window, prediction)),
            SILENT,
            output_selection=output_selection,
            strip_width=strip_width,
        )
    return predictions
