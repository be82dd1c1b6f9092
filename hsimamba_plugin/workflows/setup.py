"""Installing, selecting and testing the Python interpreter that runs the engine."""

import os
import platform
import shutil
import sys
from pathlib import Path

from ..core.directories import create_unique_directory
from ..core.errors import UserError
from ..core.feedback import SILENT, Feedback
from ..core.package import MIN_PYTHON_VERSION, __version__
from ..runtime.environments import (
    ENGINE_PACKAGES,
    ENVIRONMENT_PREFIX,
    INTERPRETER_FILENAME,
    find_engine_python,
    get_environments_directory,
)
from ..runtime.install.builds import (
    CPU_BUILD,
    CUDA_BUILD,
    TorchBuild,
    find_nvidia_gpu,
    get_version_tags,
)
from ..runtime.install.command import CommandResult, run_command
from ..runtime.install.installer import Installer
from ..runtime.interpreter import build_main_arguments, find_current_python

_SELF_TEST_MODULE = "engine.service.selftest"
_SELF_TEST_PASSED_PREFIX = "Test computation: passed on "  # followed by the device type
_OLD_PYTHON_EXIT_CODE = 39  # distinct from the interpreter's own exit codes


def set_up_engine(
    data_directory: Path,
    *,
    build: TorchBuild | None = None,
    python: str = "",
    wheel_directory: str = "",
    python_override: str = "",
    proxy: str = "",
    host_description: str = "",
    feedback: Feedback = SILENT,
) -> tuple[bool, str]:
    """Install the engine, adopt an existing interpreter, or only test the current engine.

    The current engine is replaced only by an interpreter that has passed the self-test.

    Args:
        data_directory: The plugin's directory in the QGIS profile.
        build: The PyTorch build to install into a new virtual environment.
        python: Path of an interpreter. It is the base of the new environment if `build` or
            `wheel_directory` is given, and is otherwise adopted as the engine.
        wheel_directory: A directory of wheels to install from, without network access.
        python_override: The value of HSIMAMBA_PYTHON, which overrides the recorded interpreter.
        proxy: URL of an HTTP proxy for pip.
        host_description: Name and version of the host application, for the diagnosis.
        feedback: Receives the progress, pip's output and the diagnosis.

    Returns:
        Whether the engine works, and a diagnosis for bug reports.

    Raises:
        UserError: Installing or adopting failed. A failed test alone raises nothing.
    """
    diagnosis_lines = _describe_system(data_directory, host_description)
    try:
        if build or wheel_directory:
            _install_engine(
                data_directory,
                build or CPU_BUILD,
                python,
                wheel_directory,
                proxy,
                diagnosis_lines,
                feedback,
            )
        elif python:
            _run_self_test(python, diagnosis_lines, feedback)
            _record_interpreter(data_directory, python)
        elif not _check_current_engine(data_directory, python_override, diagnosis_lines, feedback):
            return False, "\n".join(diagnosis_lines)
    except OSError as error:
        raise UserError(
            f"Cannot write to {data_directory} ({error.strerror}). Check that directory."
        ) from error
    finally:
        feedback.info("\n".join(["Diagnosis, for bug reports:", *diagnosis_lines]))
    if python_override and (build or wheel_directory or python):
        feedback.warn(f"HSIMAMBA_PYTHON is set, so {python_override} is used until you unset it.")
    feedback.info("The engine is ready.")
    return True, "\n".join(diagnosis_lines)


def _check_current_engine(
    data_directory: Path, python_override: str, diagnosis_lines: list[str], feedback: Feedback
) -> bool:
    """Return whether the engine that is in use passes the self-test."""
    try:
        python = find_engine_python(data_directory, python_override)
        _run_self_test(python, diagnosis_lines, feedback)
    except UserError as error:
        diagnosis_lines.append(f"Problem: {error.message}")
        feedback.warn("The engine does not work yet. Run this again with a build to install.")
        return False
    return True


def _install_engine(
    data_directory: Path,
    build: TorchBuild,
    base_python: str,
    wheel_directory: str,
    proxy: str,
    diagnosis_lines: list[str],
    feedback: Feedback,
) -> None:
    """Install, test and record a new environment, and then remove the earlier ones."""
    base_python = base_python or find_current_python() or ""
    if not base_python:
        raise UserError(
            "QGIS's Python interpreter was not found. Select an existing interpreter.",
            options={"python": None},
        )
    _check_python_version(base_python, feedback)
    if wheel_directory and not any(Path(wheel_directory).glob("*.whl")):
        raise UserError(
            "The directory contains no .whl files. Select the directory that has the wheels.",
            options={"wheels": wheel_directory},
        )
    gpu = find_nvidia_gpu()
    diagnosis_lines.append(f"NVIDIA GPU: {gpu}")
    version_tags = () if wheel_directory else get_version_tags(build, gpu)

    # A virtual environment cannot be moved, so it is created at its final path.
    environments_directory = get_environments_directory(data_directory)
    venv_directory = create_unique_directory(environments_directory, ENVIRONMENT_PREFIX)
    source = f"the wheels in {wheel_directory}" if wheel_directory else build.summary
    feedback.info(f"Installing into {venv_directory}: {source}")
    try:
        install_feedback = feedback.create_stage(0, 0.9, "Installing")
        installer = Installer(venv_directory, build, proxy, install_feedback)
        python = installer.install_engine(base_python, version_tags, wheel_directory)
        test_feedback = feedback.create_stage(0.9, 1, "Testing")
        device_type = _run_self_test(python, diagnosis_lines, test_feedback)
        _record_interpreter(data_directory, python)
    except BaseException:
        shutil.rmtree(venv_directory, ignore_errors=True)
        raise

    pattern = f"{ENVIRONMENT_PREFIX}*"
    all_environments = {*data_directory.glob(pattern), *environments_directory.glob(pattern)}
    for old_environment in all_environments - {venv_directory}:
        # On Windows, files that are in use remain until the next installation.
        shutil.rmtree(old_environment, ignore_errors=True)
    if build is CUDA_BUILD and device_type != "cuda":
        feedback.warn("PyTorch cannot use an NVIDIA GPU, and will use the CPU. Check the driver.")


def _run_self_test(python: str, diagnosis_lines: list[str], feedback: Feedback) -> str:
    """Run the self-test, append its output to the diagnosis, and return its device type."""
    diagnosis_lines.append(f"Engine: {python}")
    _check_python_version(python, feedback)
    result = run_command(
        python,
        build_main_arguments(_SELF_TEST_MODULE),
        on_poll=feedback.check_cancelled,
        timeout_seconds=300,
    )
    diagnosis_lines += result.output_lines
    if result.exit_code == 0:
        for line in result.output_lines:
            if line.startswith(_SELF_TEST_PASSED_PREFIX):
                return line.removeprefix(_SELF_TEST_PASSED_PREFIX)
    raise _make_self_test_error(python, result)


def _make_self_test_error(python: str, result: CommandResult) -> UserError:
    summary = f"The engine does not work in {python}"
    # A UserError in the traceback already has its cause and its next step.
    engine_message = result.error_line.partition(f"{UserError.__name__}: ")[2]
    if engine_message:
        return UserError(f"{summary}. {engine_message}.")
    if "WinError 126" in result.error_line:  # A DLL is missing.
        advice = "Install Microsoft's Visual C++ Redistributable (x64), and try again."
    else:
        advice = f"Install {', '.join(ENGINE_PACKAGES)} for it, or select a build to install."
    return UserError(f"{summary} ({result.error_line}). {advice}")


def _check_python_version(python: str, feedback: Feedback) -> None:
    """Raise `UserError` unless `python` is an interpreter that can run the plugin's code."""
    # The name is checked first, because running QGIS's own executable would open its windows.
    if "python" not in Path(python).name.lower():
        raise UserError(f"{python} is not a Python interpreter. Select python or python.exe.")
    script = (
        "import sys; "
        f"sys.exit({_OLD_PYTHON_EXIT_CODE} if sys.version_info < {MIN_PYTHON_VERSION} else 0)"
    )
    result = run_command(
        python, ["-c", script], on_poll=feedback.check_cancelled, timeout_seconds=60
    )
    if result.exit_code == _OLD_PYTHON_EXIT_CODE:
        min_version = ".".join(map(str, MIN_PYTHON_VERSION))
        raise UserError(
            f"{python} is older than Python {min_version}. Select a newer interpreter, or none to "
            "use QGIS's."
        )


def _record_interpreter(data_directory: Path, python: str) -> None:
    """Write the path of the engine's interpreter atomically."""
    data_directory.mkdir(parents=True, exist_ok=True)
    temporary_path = data_directory / f"{INTERPRETER_FILENAME}.part"
    # Symbolic links are not resolved: that of a virtual environment leads out of the environment.
    temporary_path.write_text(os.path.abspath(python), encoding="utf-8")
    temporary_path.replace(data_directory / INTERPRETER_FILENAME)


def _describe_system(data_directory: Path, host_description: str) -> list[str]:
    return [
        f"HSIMamba {__version__}, {host_description}",
        f"System: {platform.platform()}, {os.cpu_count()} processors",
        f"QGIS's Python: {platform.python_version()} in {sys.prefix}",
        f"Engine directory: {get_environments_directory(data_directory)}",
    ]
