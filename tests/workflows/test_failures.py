"""A run that fails or is cancelled changes no existing file, except to save a trained model."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from hsimamba_plugin.core.errors import Cancelled, UserError
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.runtime import serialization
from hsimamba_plugin.runtime.client import SubprocessEngine
from hsimamba_plugin.runtime.local import LocalEngine
from support.runner import TRUTH, WorkflowRunner, make_class_polygons
from support.trained_model import snapshot_directory

pytestmark = pytest.mark.slow

# Other class codes than the first model's, which shows whether the model was replaced.
NEW_LABELS = make_class_polygons((4, 5, 6)) + make_class_polygons((4, 5, 6), row=28)

READ_ONLY_SCRIPT = """
import sys, tempfile
from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.sources import RasterSource
from hsimamba_plugin.runtime import serialization
from support.runner import WorkflowRunner

serialization.SHARED_MEMORY_DIRECTORY = ""
read_only, image = sys.argv[1:]
for tempfile.tempdir, output_directory in [(None, read_only), (read_only, read_only + "/../new")]:
    try:
        WorkflowRunner(output_directory).train(RasterSource(image))
    except UserError as error:
        print(error)
"""


def train_with_folds(runner):
    runner.train(runner.scene, NEW_LABELS, folds=2, epochs=1)


def train_with_validation(runner):
    runner.train(runner.scene, validation=make_class_polygons(row=20), epochs=1)


def classify_scene(runner):
    runner.classify(runner.scene, min_confidence=0.5)


@pytest.fixture
def runner(tmp_path, monkeypatch):
    """A runner whose directory holds an earlier run's outputs and the temporary directory."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(serialization, "SHARED_MEMORY_DIRECTORY", "")
    runner = WorkflowRunner(tmp_path)
    runner.scene = runner.write_image()
    runner.train(runner.scene, epochs=2)
    return runner


@contextmanager
def assert_files_unchanged(runner, except_model=False):
    ignored = {Path(runner.model).name: None} if except_model else {}
    expected = snapshot_directory(runner.directory) | ignored
    yield
    assert snapshot_directory(runner.directory) | ignored == expected


@contextmanager
def limit_file_size(max_bytes):
    """Make larger writes fail as on a full disk, in GDAL too."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("run_job", [train_with_folds, train_with_validation, classify_scene])
def test_cancel_changes_no_file_at_any_progress(runner, run_job):
    fractions = []
    children = psutil.Process().children()
    runner.show = lambda fraction, text: fractions.append(fraction)
    for threshold in (0, 0.02, 0.045, 0.07, 0.1, 0.3, 0.7, 0.98):
        fractions.clear()
        runner.cancelled = lambda threshold=threshold: max(fractions, default=0) >= threshold
        with assert_files_unchanged(runner), pytest.raises(Cancelled):
            run_job(runner)
    assert psutil.Process().children() == children  # the engine process is reused


@pytest.mark.parametrize(
    "stage", ["Reading the training", "Training", "Measuring", "Classifying", "Writing"]
)
def test_train_saves_only_completed_model_when_engine_is_killed(runner, stage):
    def kill_engine_at_stage(fraction, text):
        if text.startswith(stage):
            for child in psutil.Process().children():
                child.kill()

    runner.show = kill_engine_at_stage
    expected_error = pytest.raises(UserError, match="stopped unexpectedly .it was kill")
    with assert_files_unchanged(runner, except_model=True), expected_error as caught:
        train_with_folds(runner)
    is_trained = stage in ("Measuring", "Classifying", "Writing")
    assert (f"Only {runner.model} was written" in str(caught.value)) == is_trained
    assert read_card(runner.model).classes[0].code == (4 if is_trained else 1)


def test_train_renames_model_when_destination_becomes_unavailable(runner):
    def replace_model_by_directory(fraction, text):
        if text.startswith("Writing") and os.path.isfile(runner.model):
            os.remove(runner.model)
            os.makedirs(f"{runner.model}/child")

    runner.show = replace_model_by_directory
    with pytest.raises(UserError, match="Only .*model_.* was written") as caught:
        runner.train(runner.scene, NEW_LABELS)
    (renamed_model,) = runner.directory.glob("model_*.hsimamba")
    assert str(renamed_model) in str(caught.value)
    assert read_card(str(renamed_model)).classes[0].code == 4


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_train_changes_no_file_when_disk_fills_at_any_output(runner, capfd):
    runner._engine = LocalEngine()
    output_sizes = {path.stat().st_size for path in runner.directory.glob("[cmpr]*")}
    for max_bytes in sorted({0, 100, *(size * 2 // 3 for size in output_sizes)}):
        with (
            assert_files_unchanged(runner, except_model=True),
            pytest.raises(UserError, match="free space"),
            limit_file_size(max_bytes),
        ):
            train_with_validation(runner)
        assert read_card(runner.model).classes
    assert "Traceback" not in capfd.readouterr().err


def test_train_names_full_temporary_directory_and_recovers(runner):
    runner._engine = SubprocessEngine(sys.executable)
    runner.engine.warm_up()
    expected_error = pytest.raises(UserError, match=f"scratch file in {runner.get_path('scratch')}")
    with assert_files_unchanged(runner), expected_error, limit_file_size(500_000):
        runner.train(runner.scene)
    assert (runner.train(runner.scene) == TRUTH).all()
    runner.engine.stop()


def test_train_names_read_only_output_and_temporary_directories(runner, root):
    read_only = runner.get_path("read_only")
    command = [sys.executable, "-P", "-c", READ_ONLY_SCRIPT, read_only, runner.scene.path]
    if os.geteuid() == 0:  # root ignores permissions unless it drops this capability
        setpriv = ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override"]
        if not shutil.which("setpriv") or subprocess.call([*setpriv, "true"]):
            pytest.skip("cannot make a directory read-only for root")
        command = setpriv + command
    os.mkdir(read_only, 0o555)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(root / "tests"), *sys.path])}
    with assert_files_unchanged(runner):
        stdout = subprocess.check_output(command, env=environment, text=True)
    output_error, scratch_error = stdout.splitlines()
    assert output_error.startswith(f"Cannot write to the directory {read_only}: Permission")
    assert scratch_error.startswith(f"Cannot make a scratch file in {read_only} (Permission")
