"""Creating a virtual environment for the engine with venv and pip."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import UserError
from ...core.feedback import Feedback
from ..environments import ENGINE_PACKAGES, get_venv_python
from .builds import TORCH_INDEX_URL, TorchBuild
from .command import CommandResult, run_command

_BYTES_PER_MB = 10**6
_NETWORK_ADVICE = "Check the network and QGIS's proxy settings, or select a directory of wheels."


class Installer:
    """Installs the engine's packages into one virtual environment.

    The user's pip configuration (mirrors, certificates, find-links) applies.
    """

    def __init__(
        self, venv_directory: Path, build: TorchBuild, proxy: str, feedback: Feedback
    ) -> None:
        """Prepare an installation.

        Args:
            venv_directory: An existing, empty directory for the environment.
            build: The PyTorch build, whose size sets the required space and the progress scale.
            proxy: URL of an HTTP proxy, or an empty string.
            feedback: Receives the progress and pip's output.
        """
        self._venv_directory = venv_directory
        self._python = get_venv_python(venv_directory)
        self._build = build
        self._feedback = feedback
        self._initial_free_bytes = shutil.disk_usage(venv_directory).free
        self._progress_fraction = 0.0
        # pip extracts inside the environment: /tmp is often small, and a cancelled installation
        # then leaves no files elsewhere.
        self._temporary_directory = venv_directory / "scratch"
        self._variables = {
            "TMPDIR": str(self._temporary_directory),
            "PIP_USER": "0",
            "PIP_NO_INPUT": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        if proxy:
            self._variables |= {"http_proxy": proxy, "https_proxy": proxy}

    def install_engine(
        self, base_python: str, version_tags: Sequence[str], wheel_directory: str = ""
    ) -> str:
        """Create the environment, install the packages, and return the path of its interpreter.

        Args:
            base_python: Path of the interpreter on which the environment is based.
            version_tags: Acceptable local version tags of torch, from `get_version_tags`.
            wheel_directory: If not empty, install only from the wheels in this directory.

        Raises:
            UserError: There is too little disk space, or venv or pip failed.
        """
        if self._initial_free_bytes < self._build.disk_mb * _BYTES_PER_MB:
            raise UserError(
                f"The engine needs up to {self._build.disk_mb} MB in "
                f"{self._venv_directory.parent}, where {self._initial_free_bytes // _BYTES_PER_MB} "
                "MB are free. Free some disk space."
            )
        self._temporary_directory.mkdir()
        self._create_venv(base_python)
        if wheel_directory:
            self._install_packages("--no-index", "--find-links", wheel_directory, *ENGINE_PACKAGES)
        else:
            if version_tags:
                self._install_tagged_torch(version_tags)
            self._install_packages(*ENGINE_PACKAGES)
        shutil.rmtree(self._temporary_directory)
        return self._python

    def _create_venv(self, base_python: str) -> None:
        # venv would run ensurepip without the PYTHONHOME that QGIS's Python needs on macOS.
        arguments = ["-m", "venv", "--without-pip", str(self._venv_directory)]
        result = self._run_python(base_python, arguments)
        if result.exit_code == 0:
            result = self._run_python(self._python, ["-m", "ensurepip"])
        if result.exit_code != 0:
            raise UserError(
                f"{base_python} cannot create a virtual environment ({result.error_line}). Select "
                "another interpreter or, on Debian and Ubuntu, install the package python3-venv."
            )

    def _install_tagged_torch(self, version_tags: Sequence[str]) -> None:
        """Install the newest torch that has one of the tags, which pip would not select itself."""
        # The configured sources come first, because PyTorch's index is unreachable behind a mirror.
        sources: list[list[str]] = [[]]
        sources += [["--index-url", TORCH_INDEX_URL + tag] for tag in version_tags]
        for source_arguments in sources:
            for version in self._list_torch_versions(source_arguments):
                if version.partition("+")[2] in version_tags:
                    self._install_packages("--no-deps", *source_arguments, f"torch=={version}")
                    return
        raise UserError(
            f"Found no {version_tags[0]} build of torch for this Python, at {TORCH_INDEX_URL} or "
            f"in pip's configured sources. {_NETWORK_ADVICE}"
        )

    def _list_torch_versions(self, source_arguments: Sequence[str]) -> list[str]:
        """Return the versions that a source offers, newest first."""
        result = self._run_pip("index", "versions", "torch", "--retries=1", *source_arguments)
        return [
            version
            for line in result.output_lines
            if line.startswith("Available versions: ")
            for version in line.partition(": ")[2].split(", ")
        ]

    def _install_packages(self, *arguments: str) -> None:
        # Source distributions are excluded, so that no compiler is needed.
        result = self._run_pip("install", "--only-binary=:all:", "--progress-bar=off", *arguments)
        if result.exit_code != 0:
            advice = _NETWORK_ADVICE
            if "--no-index" in arguments:
                advice = "Add the missing wheel for this Python to the directory of wheels."
            raise UserError(f"pip could not install the engine ({result.error_line}). {advice}")

    def _run_pip(self, *arguments: str) -> CommandResult:
        return self._run_python(self._python, ["-m", "pip", "--timeout=30", *arguments])

    def _run_python(self, python: str, arguments: list[str]) -> CommandResult:
        return run_command(
            python,
            arguments,
            on_poll=self._report_progress,
            on_output=self._feedback.info,
            env=self._variables,
        )

    def _report_progress(self) -> None:
        """Estimate the progress from disk usage: pip prints nothing while it downloads."""
        used_bytes = self._initial_free_bytes - shutil.disk_usage(self._venv_directory).free
        expected_bytes = (self._build.download_mb + self._build.disk_mb) * _BYTES_PER_MB
        fraction = min(used_bytes / expected_bytes, 0.99)
        self._progress_fraction = max(self._progress_fraction, fraction)
        self._feedback.report_progress(self._progress_fraction)
