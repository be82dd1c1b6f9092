"""The life cycle of the engine process: reuse, cancellation, failure and exit."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import psutil
import pytest

from hsimamba_plugin.core.errors import Cancelled, ErrorHint, UserError
from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.runtime import serialization
from hsimamba_plugin.runtime.client import SubprocessEngine, get_shared_engine, stop_engines
from hsimamba_plugin.runtime.local import LocalEngine
from support.runner import TRUTH, WorkflowRunner, make_class_polygons

pytestmark = pytest.mark.slow

# Reports its engine's process ID and whether it has imported torch, and dies during training.
KILLED_CLIENT_SCRIPT = """
import os, psutil, signal, sys
from support.runner import WorkflowRunner

class SelfKillingRunner(WorkflowRunner):
    def show(self, fraction, text):
        if text.startswith("Training, about"):
            (engine_process,) = psutil.Process().children()
            print(engine_process.pid, "torch" in sys.modules, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

runner = SelfKillingRunner(sys.argv[1])
runner.train(runner.write_image(), epochs=10**6)
"""

# Imported when the interpreter starts. It makes every remote call fail with options and a hint.
FAILING_HOST_MODULE = """
import sys
from pathlib import PurePosixPath

sys.path.append(sys.orig_argv[-1])
from hsimamba_plugin.core.errors import ErrorHint, UserError
from hsimamba_plugin.engine.service.host import JobHost

def raise_error(self, call):
    options = {"patch_size": 9, "base_model": PurePosixPath("a/森林.hsimamba"), "field": None}
    raise UserError("The options conflict.", ErrorHint.RETRY, options)

JobHost.run = raise_error
"""


def list_engine_pids():
    """Return the IDs of the running engine processes that this process has started."""
    return {
        child.pid
        for child in psutil.Process().children()
        if child.status() != psutil.STATUS_ZOMBIE and "runtime.child" in " ".join(child.cmdline())
    }


def get_engine_pid():
    """Return the ID of the only engine process."""
    (pid,) = list_engine_pids()
    return pid


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"The condition was not met within {timeout} s."
        time.sleep(0.05)


def query_device_type(engine):
    """Run a minimal job."""
    with engine.job(SILENT) as job:
        return job.service.open_device("cpu").get_info().kind


def write_fake_python(directory, shell_commands):
    path = directory / "python"
    path.write_text(f"#!/bin/sh\n{shell_commands}\n")
    path.chmod(0o755)
    return str(path)


def write_python_with_path(directory):
    """Return an interpreter for which the modules in `directory` shadow all others."""
    return write_fake_python(directory, f'PYTHONPATH={directory} exec {sys.executable} "$@"')


@pytest.fixture(scope="module", autouse=True)
def stop_earlier_engines():
    stop_engines()


@pytest.fixture
def engine():
    """The shared engine, with one idle process."""
    engine = get_shared_engine(sys.executable)
    query_device_type(engine)
    return engine


class InterruptingRunner(WorkflowRunner):
    """Calls `interrupt` once, as soon as training reports an estimate of its remaining time."""

    status_text = None

    def show(self, fraction, text):
        if self.status_text is None and text.startswith("Training, about"):
            self.status_text = text
            self.interrupt()

    def interrupt(self):
        self.cancelled = lambda: True

    def train_indefinitely(self):
        self.train(self.write_image(), epochs=10**6)


def test_subprocess_engine_matches_local_engine_and_reuses_process(engine, tmp_path):
    initial_pid = get_engine_pid()
    runner = WorkflowRunner(tmp_path, engine)
    np.testing.assert_array_equal(runner.train(runner.write_image()), TRUTH)
    assert "Computing on" in runner.log
    subprocess_confidence = runner.confidence

    local_runner = WorkflowRunner(tmp_path, LocalEngine())
    np.testing.assert_array_equal(local_runner.classify(runner.write_image()), TRUTH)
    np.testing.assert_allclose(local_runner.confidence, subprocess_confidence, atol=1e-4)
    assert get_engine_pid() == initial_pid


@pytest.mark.parametrize("is_local", [False, True], ids=["subprocess", "local"])
def test_training_reports_remaining_time_and_stops_when_cancelled(engine, tmp_path, is_local):
    initial_pid = get_engine_pid()
    runner = InterruptingRunner(tmp_path, LocalEngine() if is_local else engine)
    with pytest.raises(Cancelled):
        runner.train_indefinitely()
    assert runner.status_text.endswith("min left")
    assert os.listdir(tmp_path) == ["image.tif"]
    assert get_engine_pid() == initial_pid
    assert query_device_type(engine) == "cpu"


def test_cancellation_kills_unresponsive_process(tmp_path):
    pid_path = tmp_path / "pid"
    python = write_fake_python(tmp_path, f"echo $$ > {pid_path}; exec sleep 600")
    runner = WorkflowRunner(tmp_path, SubprocessEngine(python))
    runner.cancelled = lambda: pid_path.exists() and pid_path.stat().st_size > 0
    with pytest.raises(Cancelled):
        runner.train(runner.write_image())
    assert not is_running(int(pid_path.read_text()))


def test_job_raises_user_error_and_next_job_succeeds_when_process_is_killed(engine, tmp_path):
    pid = get_engine_pid()
    runner = InterruptingRunner(tmp_path, engine)
    runner.interrupt = lambda: os.kill(pid, signal.SIGKILL)
    with pytest.raises(UserError, match=r"engine stopped unexpectedly \(it was killed"):
        runner.train_indefinitely()
    assert os.listdir(tmp_path) == ["image.tif"]
    np.testing.assert_array_equal(runner.train(runner.write_image()), TRUTH)


def test_engine_runs_concurrent_jobs_in_separate_processes_and_keeps_one(engine, tmp_path):
    barrier = Barrier(2, timeout=120)
    observed_pids = set()

    class SynchronizedRunner(WorkflowRunner):
        def info(self, text):
            if text.startswith("Training on"):
                barrier.wait()
                observed_pids.update(list_engine_pids())

    def check_training(class_codes):
        directory = tmp_path / str(class_codes[0])
        directory.mkdir()
        runner = SynchronizedRunner(directory, engine)
        class_map = runner.train(runner.write_image(), make_class_polygons(class_codes))
        np.testing.assert_array_equal(class_map, np.take(class_codes, TRUTH - 1))

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(check_training, [(1, 2, 3), (9, 8, 7)]))
    assert len(observed_pids) == 2
    assert list(filter(is_running, observed_pids)) == [get_engine_pid()]


def test_engine_replaces_process_that_exited_while_idle(engine):
    pid = get_engine_pid()
    os.kill(pid, signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    assert query_device_type(engine) == "cpu"


def test_engine_discards_process_after_unexpected_exception(engine):
    pid = get_engine_pid()
    with pytest.raises(UserError, match=r"engine failed \(TypeError"), engine.job(SILENT) as job:
        job.service.open_device("cpu").load_model(None)
        job.wait()
    assert not is_running(pid)


def test_engine_keeps_process_but_fails_later_calls_after_user_error(engine, tmp_path):
    initial_pid = get_engine_pid()
    with engine.job(SILENT) as job:
        device = job.service.open_device("cpu")
        for _ in range(2):
            with pytest.raises(UserError, match="Cannot read the model"):
                device.load_model(str(tmp_path / "absent")).start_fine_tuning([], [], 0, False)
                device.get_info()
    assert query_device_type(engine) == "cpu"
    assert get_engine_pid() == initial_pid


def test_user_error_keeps_options_and_hint_across_processes(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAILING_HOST_MODULE, encoding="utf-8")
    engine = SubprocessEngine(write_python_with_path(tmp_path))
    with pytest.raises(UserError) as caught:
        query_device_type(engine)
    engine.stop()
    assert caught.value.message == "The options conflict."
    assert caught.value.hint is ErrorHint.RETRY
    expected_options = [("patch_size", 9), ("base_model", "a/森林.hsimamba"), ("field", None)]
    assert list(caught.value.options.items()) == expected_options


def test_engine_stops_process_after_idle_timeout():
    other_pids = list_engine_pids()
    engine = SubprocessEngine(sys.executable, idle_timeout_seconds=0.01)
    with engine.job(SILENT) as job:
        job.service.open_device("cpu").get_info()
        (pid,) = list_engine_pids() - other_pids
    wait_until(lambda: not is_running(pid))


@pytest.mark.parametrize("use_shared_memory", [False, True])
def test_buffer_files_are_unlinked_even_if_unused(tmp_path, monkeypatch, use_shared_memory):
    if use_shared_memory:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
        monkeypatch.setattr(serialization, "SHARED_MEMORY_DIRECTORY", str(tmp_path))
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
        monkeypatch.setattr(serialization, "SHARED_MEMORY_DIRECTORY", "")
    engine = SubprocessEngine(sys.executable)
    with engine.job(SILENT) as job:
        for byte_count in (1, 2**21, 2**22):
            job.acquire_buffer(byte_count)
        wait_until(lambda: not os.listdir(tmp_path))
    engine.stop()


def test_process_exits_and_next_run_removes_staging_files_when_client_is_killed(root, tmp_path):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    variables = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(root / "tests"), *sys.path]),
        "TMPDIR": str(temporary_directory),
    }
    command = [sys.executable, "-c", KILLED_CLIENT_SCRIPT, tmp_path]
    stdout = subprocess.run(command, env=variables, stdout=subprocess.PIPE, text=True).stdout
    engine_pid, client_imported_torch = stdout.split()
    assert client_imported_torch == "False"
    wait_until(lambda: not is_running(int(engine_pid)))
    assert not os.listdir(temporary_directory)
    assert list(tmp_path.glob(".hsimamba-*"))

    runner = WorkflowRunner(tmp_path)
    runner.train(runner.write_image())
    assert not list(tmp_path.glob(".hsimamba-*"))


@pytest.mark.parametrize("missing_package", ["torch", "numpy"])
def test_job_recommends_setup_when_package_is_missing(tmp_path, missing_package):
    (tmp_path / f"{missing_package}.py").write_text("import not_installed")
    runner = WorkflowRunner(tmp_path, SubprocessEngine(write_python_with_path(tmp_path)))
    with pytest.raises(UserError, match="cannot run in .*No module named") as caught:
        runner.train(runner.write_image())
    runner.engine.stop()
    assert caught.value.hint is ErrorHint.SET_UP_ENGINE


def test_engine_ignores_output_before_handshake(tmp_path):
    python = write_fake_python(tmp_path, f'printf "Hello\\n{{"; exec {sys.executable} "$@"')
    engine = SubprocessEngine(python)
    assert query_device_type(engine) == "cpu"
    engine.stop()


def test_job_reports_exit_code_when_process_crashes(tmp_path):
    engine = SubprocessEngine(write_fake_python(tmp_path, "ulimit -c 0; kill -SEGV $$"))
    with pytest.raises(UserError, match=r"unexpectedly \(exit code -11\)"):
        query_device_type(engine)


def test_engine_forwards_log_records_to_client(engine, caplog):
    with caplog.at_level("DEBUG", "hsimamba_plugin"):
        query_device_type(engine)
    (record,) = [
        record
        for record in caplog.records
        if record.name == "hsimamba_plugin.engine.service.remote_objects"
    ]
    assert record.getMessage().endswith("the device is cpu")
