"""Time the dock's responses to mouse events, in the real QGIS desktop."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from qgis.core import QgsRectangle
from qgis.PyQt.QtCore import Qt, QTimer

from support.desktop.events import run_event_loop, wait_until
from support.desktop.launcher import launch_desktop

from ..tables import print_table
from .tiled_example import LARGE_SIDE, write_tiled_example

EXAMPLE_SIDE = 145  # pixels
VIEW_SIDE = 500  # pixels
SCENE_SIDES = [EXAMPLE_SIDE, VIEW_SIDE, LARGE_SIDE]
# The upper left corners of ROIs in six fields of the example, as (row, col).
ROI_CORNERS = [(122, 92), (33, 30), (84, 36), (98, 56), (117, 28), (42, 126)]


class ActionTimer:
    """Records each action's durations, and the event loop's longest stall during it.

    Attributes:
        durations: Seconds of each repetition, by the action's name.
        stalls: The longest interval between two timer events, in seconds, by the action's name.
    """

    def __init__(self) -> None:
        self.durations: dict[str, list[float]] = defaultdict(list)
        self.stalls: dict[str, float] = defaultdict(float)
        self._action_name = ""
        self._last_tick = 0.0
        self._timer = QTimer(timerType=Qt.TimerType.PreciseTimer, interval=5)
        self._timer.timeout.connect(self._record_tick)

    @contextmanager
    def measure_action(self, name: str) -> Iterator[None]:
        """Record the block as one repetition of the action `name`."""
        self._action_name = name
        start_time = self._last_tick = time.perf_counter()
        self._timer.start()
        yield
        self.durations[name].append(time.perf_counter() - start_time)
        run_event_loop(100)
        self._timer.stop()

    def _record_tick(self) -> None:
        now = time.perf_counter()
        self.stalls[self._action_name] = max(self.stalls[self._action_name], now - self._last_tick)
        self._last_tick = now


def measure_scene(driver: Any, path: str, repeat_count: int) -> dict[str, dict]:
    """Label the image at `path` through `driver`, and return the durations and the stalls."""
    timer = ActionTimer()
    dock = driver.dock
    driver.project.setFileName(str(driver.directory / "project.qgz"))  # locates the ROI file
    driver.add_image(path, "scene")
    side = min(driver.state.spectrum_reader.cube.grid.width, VIEW_SIDE)
    offset = (
        EXAMPLE_SIDE if side == VIEW_SIDE else 2
    )  # to the same field in the example's next copy
    view = QgsRectangle(driver.to_map_point((0, 0)), driver.to_map_point((side, side)))
    driver.canvas.setExtent(view)
    with timer.measure_action("Composite"):
        driver.click_button(dock.source_panel.true_colour_action)
        wait_until(lambda: not driver.canvas.isDrawing())
    for class_index, (row, col) in enumerate(ROI_CORNERS):
        with timer.measure_action("New class"):
            driver.add_class(f"Field {class_index}")
        with timer.measure_action("Rectangle"):
            driver.draw_rectangle((row, col), (row + 7, col + 10))
    with timer.measure_action("First preview"):
        driver.wait_for_preview()
    for class_number, (row, col) in enumerate(ROI_CORNERS[:repeat_count], 1):
        driver.send_key(str(class_number))
        with timer.measure_action("Preview after an edit"):
            driver.draw_rectangle(
                (row + offset, col + offset), (row + offset + 7, col + offset + 10)
            )
            driver.wait_for_preview()
    with timer.measure_action("Where next"):
        driver.click_button(dock.preview_panel.suggestion_bar.suggest_button)
        wait_until(dock.preview_panel.suggestion_bar.marker.isVisible)
    driver.wait_for_preview()
    driver.canvas.setExtent(view)

    # Each click restarts the preview, so all but the first compete with it.
    slider = dock.roi_toolbar.tolerance_slider
    for tolerance_name, tolerance in (("default", slider.value()), ("maximum", 100)):
        slider.setValue(tolerance)
        for row, col in ROI_CORNERS[:repeat_count]:
            with timer.measure_action(f"Wand, {tolerance_name} tolerance"):
                driver.click_wand((row + 2 * offset + 3, col + 2 * offset + 5))
            with timer.measure_action("Undo"):
                driver.click_button(dock.roi_toolbar.undo_action)
            run_event_loop(200)
    with timer.measure_action("Preview of the full extent"):
        driver.canvas.zoomToFullExtent()
        driver.wait_for_preview()
    driver.discard_project()
    return {"durations": dict(timer.durations), "stalls": dict(timer.stalls)}


def run_in_desktop(driver: Any, paths: list[str], repeat_count: int) -> list[dict[str, dict]]:
    """Measure each of `paths`. `launch_desktop` calls this inside QGIS."""
    driver.click_button(driver.plugin.action)
    return [measure_scene(driver, path, repeat_count) for path in paths]


def main() -> None:
    """Print each action's median duration and longest stall, for each scene."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the scenes, 2 GB, between runs")
    parser.add_argument("--repeats", type=int, default=5, choices=range(1, len(ROI_CORNERS) + 1))
    parser.add_argument("--sides", type=int, nargs="+", default=SCENE_SIDES, help="in pixels")
    arguments = parser.parse_args()
    paths = [str(write_tiled_example(arguments.directory, side)) for side in arguments.sides]
    with tempfile.TemporaryDirectory() as profile:
        results = launch_desktop(__file__, profile, paths, arguments.repeats, timeout=900)
    rows = []
    for name in results[0]["durations"]:
        cells = [
            f"{median(result['durations'][name]):.2f} ({result['stalls'].get(name, 0):.2f})"
            for result in results
        ]
        rows.append([name, *cells])
    header = ["Action", *(f"{side} x {side} x 200" for side in arguments.sides)]
    print_table("Seconds: median duration (longest stall)", header, rows)


if __name__ == "__main__":
    main()
