"""Time the engine on the GPU against the CPU. This needs only the engine's packages."""

import tempfile
import time
from pathlib import Path

import numpy as np

from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.protocol import OutputSelection
from hsimamba_plugin.runtime.job import Job
from hsimamba_plugin.runtime.local import LocalEngine
from support import engine_driver

from ..tables import print_table

_REPEAT_COUNT = 2  # the first repetition warms the device up, and the last is reported


def measure_training(
    job: Job, device: str, cube: np.ndarray, truth: np.ndarray, path: Path
) -> float:
    """Train on `cube` and `truth` on `device`, save the model to `path`, and return the seconds."""
    label_mask = engine_driver.make_random_mask(truth.shape)
    start_time = time.perf_counter()
    result = engine_driver.train_model(job, cube, truth, label_mask, device=device, epochs=None)
    job.wait()
    seconds = time.perf_counter() - start_time
    result.save(path)
    return seconds


def measure_inference(
    job: Job, device: str, cube: np.ndarray, path: Path
) -> tuple[float, np.ndarray]:
    """Classify `cube` on `device` with the model at `path`; return the seconds and the classes."""
    model = job.service.open_device(device).load_model(str(path))
    job.wait()
    start_time = time.perf_counter()
    classifier = engine_driver.create_loaded_classifier(model, cube, extras=OutputSelection())
    prediction = classifier.classify_window(Window(0, 0, *cube.shape[1:]))
    return time.perf_counter() - start_time, prediction.class_indices


def main() -> None:
    """Print each device's training time and throughput, and its agreement with the CPU's map."""
    cube, truth = engine_driver.make_field_scene(145, bands=200, classes=16)
    large_cube = np.tile(cube, (1, 8, 8))
    rows = []
    class_maps = {}
    with LocalEngine().job(SILENT) as job, tempfile.TemporaryDirectory() as directory:
        has_gpu = job.service.open_device("auto").get_info().kind != "cpu"
        for device in ("cpu", "gpu") if has_gpu else ("cpu",):
            for _ in range(_REPEAT_COUNT):
                training_seconds = measure_training(
                    job, device, cube, truth, Path(directory, device)
                )
                inference_seconds, class_maps[device] = measure_inference(
                    job, device, large_cube, Path(directory, "cpu")
                )
            device_info = job.service.open_device(device).get_info()
            rows.append(
                [
                    device_info.name or device_info.kind,
                    f"{training_seconds:.1f}",
                    f"{class_maps[device].size / inference_seconds / 1e6:.1f}",
                    f"{np.mean(class_maps[device] == class_maps['cpu']):.3%}",
                ]
            )
    header = ["Device", "Training, s", "Million pixels a second", "Agreement with the CPU"]
    print_table("The default network, 200 bands and 16 classes", header, rows)


if __name__ == "__main__":
    main()
