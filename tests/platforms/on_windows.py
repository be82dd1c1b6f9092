"""Checks that scripts/wine_run.sh runs in a Windows Python that simulates QGIS, without GDAL."""

import ctypes
import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hsimamba_plugin.accuracy.report.content import Report
from hsimamba_plugin.accuracy.report.export import report_to_dict
from hsimamba_plugin.core.atomic_outputs import AtomicOutputs, OutputKind
from hsimamba_plugin.core.errors import Cancelled, UserError
from hsimamba_plugin.core.feedback import SILENT, Feedback
from hsimamba_plugin.core.window import Window
from hsimamba_plugin.runtime.client import get_shared_engine, stop_engines
from hsimamba_plugin.runtime.environments import find_engine_python
from hsimamba_plugin.runtime.install.builds import CPU_BUILD
from hsimamba_plugin.workflows.setup import set_up_engine
from support import engine_driver

PROFILE_PATH = Path("QGIS", "QGIS3", "profiles", "Zoë M", "hsimamba")
ROAMING_DIRECTORY = Path(os.environ["APPDATA"], PROFILE_PATH)
LOCAL_DIRECTORY = Path(os.environ["LOCALAPPDATA"], PROFILE_PATH)
OUTPUT_DIRECTORY = Path(__file__).parent.parent / "Forêt de l'été"
MODEL_PATH = OUTPUT_DIRECTORY / "modèle 1.hsimamba"
ANY_OUTPUT = OutputKind("any file", lambda path: True)
CUBE, TRUTH = engine_driver.make_field_scene(noise=100)

# Arguments of CreateFileW.
GENERIC_READ = 0x80000000
FILE_SHARE_READ_WRITE = 3
OPEN_EXISTING = 3


@contextmanager
def assert_raises(error_type, expected_text=""):
    try:
        yield
    except error_type as error:
        assert expected_text in str(error), error
    else:
        raise AssertionError(f"{error_type.__name__} was not raised")


@contextmanager
def lock_file(path):
    """Open a file as GDAL does, which prevents its deletion and its replacement."""
    kernel32 = ctypes.windll.kernel32
    handle = kernel32.CreateFileW(
        str(path), GENERIC_READ, FILE_SHARE_READ_WRITE, None, OPEN_EXISTING, 0, None
    )
    assert handle > 0
    yield
    kernel32.CloseHandle(handle)


class CancellingFeedback(Feedback):
    """Cancels the job as soon as `condition` returns true."""

    def __init__(self, condition):
        self.cancelled = condition


def open_job(feedback=SILENT):
    return get_shared_engine(find_engine_python(ROAMING_DIRECTORY)).job(feedback)


def train_model(job, **options):
    label_mask = engine_driver.make_random_mask(TRUTH.shape)
    return engine_driver.train_model(job, CUBE, TRUTH, label_mask, **options)


def check_setup_leaves_no_files_when_cancelled(wheel_directory):
    feedback = CancellingFeedback(
        lambda: any(LOCAL_DIRECTORY.glob("engine-*/Lib/site-packages/pip"))
    )
    with assert_raises(Cancelled):
        set_up_engine(
            ROAMING_DIRECTORY, build=CPU_BUILD, wheel_directory=wheel_directory, feedback=feedback
        )
    assert not list(LOCAL_DIRECTORY.glob("*"))
    assert not (ROAMING_DIRECTORY / "python.txt").exists()


def check_setup_installs_outside_roaming_profile(wheel_directory):
    is_ready, diagnosis = set_up_engine(
        ROAMING_DIRECTORY, build=CPU_BUILD, wheel_directory=wheel_directory
    )
    print(diagnosis)
    assert is_ready
    assert Path(find_engine_python(ROAMING_DIRECTORY)).is_relative_to(LOCAL_DIRECTORY)
    assert [path.name for path in ROAMING_DIRECTORY.iterdir()] == ["python.txt"]


def check_both_networks_train_and_classify():
    for options in ({"architecture": "published", "patch_size": 3, "hidden_size": 32}, {}):
        with open_job() as job, AtomicOutputs() as outputs:
            result = train_model(job, **options)
            result.save(Path(outputs.stage_output(str(MODEL_PATH), ANY_OUTPUT)))
            prediction = engine_driver.classify_cube(result.model, CUBE)
            assert np.mean(prediction.class_indices == TRUTH) > 0.85


def check_saved_model_classifies_through_shared_buffer():
    with open_job() as job:
        band_match = engine_driver.make_identity_match(len(CUBE))
        full_window = Window(0, 0, *TRUTH.shape)
        model = job.service.open_device("auto").load_model(str(MODEL_PATH))
        classifier = model.create_classifier(band_match, band_match.band_indices)
        shared_cube = job.acquire_buffer(CUBE.nbytes).view(CUBE.dtype).reshape(CUBE.shape)
        shared_cube[:] = CUBE
        classifier.add_window(full_window, shared_cube, np.ones(TRUTH.shape, bool))
        assert np.mean(classifier.classify_window(full_window).class_indices == TRUTH) > 0.95


def check_training_stops_when_cancelled():
    poll_counter = itertools.count()
    feedback = CancellingFeedback(lambda: next(poll_counter) > 30)
    with assert_raises(Cancelled), open_job(feedback) as job:
        train_model(job, epochs=10**5).model.get_summary()


def check_locked_output_is_rejected_when_staged():
    map_path = OUTPUT_DIRECTORY / "carte.tif"
    map_path.write_text("old")
    with lock_file(map_path), assert_raises(UserError, "is open"), AtomicOutputs() as outputs:
        outputs.stage_output(str(map_path), ANY_OUTPUT)


def check_model_is_preserved_when_output_is_locked_after_staging():
    map_path = OUTPUT_DIRECTORY / "carte.tif"
    map_path.write_text("old")
    model_path = OUTPUT_DIRECTORY / "b.hsimamba"
    outputs = AtomicOutputs()
    staged_model_path = Path(outputs.stage_output(str(model_path), ANY_OUTPUT))
    staged_map_path = Path(outputs.stage_output(str(map_path), ANY_OUTPUT))
    with lock_file(map_path), assert_raises(UserError, "b.hsimamba was written"), outputs:
        staged_model_path.write_text("model")
        outputs.preserve_on_failure(str(staged_model_path))
        staged_map_path.write_text("new")
    assert map_path.read_text() == "old"
    assert model_path.read_text() == "model"
    assert not list(OUTPUT_DIRECTORY.glob(".*"))


def check_report_command_is_quoted_for_cmd():
    arguments = ["A=C:\\my scenes\\a.gpkg|layername=b", "B=x&y", "C=D:\\"]
    command = [sys.executable, "-c", "import sys; print(sys.argv[1:])", *arguments]
    command_line = report_to_dict(Report("a", [], None, command=command))["command"]
    stdout = subprocess.check_output(command_line, shell=True, stdin=subprocess.DEVNULL, text=True)
    assert stdout.strip() == str(arguments), stdout


def main(stage, wheel_directory=""):
    """Run all checks if `stage` is "first". Otherwise only reuse that run's engine and model."""
    # Reproduce the state that OSGeo4W's launcher creates.
    osgeo_root = Path(sys.prefix).parent.parent
    os.environ.update(OSGEO4W_ROOT=str(osgeo_root), PYTHONHOME=sys.prefix)
    os.environ["PYTHONEXECUTABLE"] = str(osgeo_root / "bin" / "python3.exe")
    os.environ["PATH"] += os.pathsep + sys.prefix
    real_python = sys.executable
    sys.executable = str(osgeo_root / "bin" / "qgis-bin.exe")
    if stage == "first":
        check_setup_leaves_no_files_when_cancelled(wheel_directory)
        check_setup_installs_outside_roaming_profile(wheel_directory)
        check_both_networks_train_and_classify()
        check_training_stops_when_cancelled()
        check_locked_output_is_rejected_when_staged()
        check_model_is_preserved_when_output_is_locked_after_staging()
        sys.executable = real_python
        check_report_command_is_quoted_for_cmd()
    check_saved_model_classifies_through_shared_buffer()
    stop_engines()


if __name__ == "__main__":
    main(*sys.argv[1:])
