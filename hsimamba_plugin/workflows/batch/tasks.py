"""The task of classifying one scene of a batch, and the runner that executes tasks locally."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from ...core.feedback import SILENT, Feedback
from ...core.sources import MaskSource, RasterSource
from ...modelcard import read_card
from ...options import ClassifyOptions, MapPaths, SceneFit
from ...protocol import AdaptationResult, BandMatch, RadiometricCorrection
from ...runtime.job import Engine
from ..classify.run import classify
from ..prediction.predictor import load_model

Item = TypeVar("Item")
# Blocks until a submitted task is complete, passes its log to the feedback, and returns its fit.
TaskWaiter = Callable[[Feedback], SceneFit | None]


@dataclass(frozen=True)
class SceneTask:
    """The arguments of `classify` for one scene, in a form that can be sent to a worker."""

    image: RasterSource
    model: str
    maps: MapPaths
    mask: MaskSource | None
    options: ClassifyOptions
    mosaic_correction: RadiometricCorrection | None = None

    def run(self, engine: Engine, feedback: Feedback) -> SceneFit | None:
        """Classify the scene in `engine`, reporting to `feedback`, and return its fit."""
        return classify(
            self.image,
            self.model,
            self.maps,
            mask=self.mask,
            options=self.options,
            mosaic_correction=self.mosaic_correction,
            engine=engine,
            feedback=feedback,
        )


class TaskRunner:
    """Runs tasks one at a time on this machine. `cluster` has a subclass for Dask.

    Args:
        engine: The engine to compute in.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def get_prefetch_count(self) -> int:
        """Return how many further tasks may be submitted while one is awaited."""
        return 0

    def submit_task(self, task: SceneTask, pixel_fraction: float, sentinel_path: str) -> TaskWaiter:
        """Submit a task, and return the function that waits for its result.

        Args:
            task: The task to run.
            pixel_fraction: The task's fraction of the batch's pixels.
            sentinel_path: A file whose removal cancels the task on a remote worker.
        """
        return partial(task.run, self._engine)

    def estimate_adaptation(
        self,
        model: str,
        band_match: BandMatch,
        spectra: np.ndarray,
        correct: bool,
        feedback: Feedback,
    ) -> AdaptationResult:
        """Load the file `model`, and call `Predictor.adapt` with the other arguments."""
        with self._engine.job(feedback) as job:
            predictor = load_model(job, model, read_card(model), "cpu", SILENT)
            return predictor.adapt(band_match, spectra, correct, feedback)


def prefetch_items(items: Iterable[Item], get_prefetch_count: Callable[[], int]) -> Iterator[Item]:
    """Yield items in order, while consuming the iterable ahead of the caller.

    Args:
        items: A lazy iterable, such as one that submits a task per item.
        get_prefetch_count: Returns how many later items to produce before one is yielded.
    """
    pending: deque[Item] = deque()
    for item in items:
        pending.append(item)
        while len(pending) > get_prefetch_count():
            yield pending.popleft()
    while pending:
        yield pending.popleft()
