"""Atomic outputs: a job's files appear together, and replace only outputs of the same kind."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Self

from .errors import UserError
from .sidecars import is_same_file, is_style_of_sibling, list_sidecars
from .staging import STAGING_PREFIX, open_staging_directory, remove_stale_staging_directories

log = logging.getLogger(__name__)

_ERROR_SHARING_VIOLATION = 32  # Windows: another process has the file open


@dataclass(frozen=True)
class OutputKind:
    """A kind of file that a job writes.

    Attributes:
        title: Its name in error messages, such as "a class map".
        is_plugin_output: Returns whether an existing file is an earlier output of this kind.
        list_companions: Returns the other outputs that become stale when a file is replaced.
    """

    title: str
    is_plugin_output: Callable[[Path], bool]
    list_companions: Callable[[Path], Iterable[Path]] = lambda file: ()

    def can_replace(self, file: Path) -> bool:
        """Return whether `file` is missing, empty or an earlier output of this kind."""
        return not file.is_file() or not file.stat().st_size or self.is_plugin_output(file)

    def check_replaceable(self, file: Path) -> None:
        """Raise `UserError` if overwriting `file` would destroy anything but an earlier output."""
        if not self.can_replace(file):
            raise UserError(
                f"{file} exists and is not {self.title} that HSIMamba wrote, so it was left as "
                "it is. Choose another name, or delete it first."
            )


class AtomicOutputs:
    """A context manager that stages a job's outputs and commits all of them on success.

    After an error or a cancellation, the existing files are unchanged. An `OSError` in the block
    or during the commit is raised as a `UserError`.

    Args:
        inputs: Paths of the job's inputs, which no output may overwrite.
        cleaned_directories: Directories already cleared of stale staging directories. The set is
            updated, so that a batch that shares it lists each directory once.
    """

    def __init__(
        self, inputs: Iterable[str] = (), cleaned_directories: set[Path] | None = None
    ) -> None:
        self._inputs = [Path(path) for path in inputs if path]
        self._cleaned_directories = set() if cleaned_directories is None else cleaned_directories
        self._staging_directories: dict[Path, Path] = {}  # by destination
        self._stale_files: dict[Path, list[Path]] = {}  # by destination
        self._created_directories: list[Path] = []
        self._exit_stack = ExitStack()
        self._preserved_output: Path | None = None

    def stage_output(self, path: str, kind: OutputKind) -> str:
        """Register an output, and return the temporary path to write it to.

        Other files written to the same temporary directory are committed with it.

        Args:
            path: The output's destination.
            kind: Determines which existing file it may replace.

        Raises:
            UserError: If `path` is not a writable local file, is an input or another output, or
                holds a file of another kind.
        """
        if re.match(r"/vsi[a-z0-9_]+/", path):
            raise UserError(f"The output {path} is not on a disk. Give the path of a local file.")
        destination = Path(os.path.abspath(os.path.expanduser(path)))
        try:
            if destination.is_dir() or path.endswith(("/", os.sep)):
                raise UserError(f"The output {path} is a directory. Give a file name.")
            self._check_not_input(destination)
            if any(is_same_file(destination, other) for other in self._staging_directories):
                raise UserError(f"Two outputs are both set to {path}. Give each its own name.")
            kind.check_replaceable(destination)
            stale_files = self._list_stale_files(destination, kind)
            for existing_file in filter(Path.is_file, (destination, *stale_files)):
                _check_movable(existing_file)
            self._prepare_directory(destination.parent)
            staging_directory = self._exit_stack.enter_context(
                open_staging_directory(destination.parent)
            )
        except OSError as error:
            raise UserError(
                f"Cannot write to the directory {destination.parent}: {error.strerror}. Choose "
                "another, or check that it is writable and that the disk has free space."
            ) from error
        self._stale_files[destination] = stale_files
        self._staging_directories[destination] = staging_directory
        return str(staging_directory / "new" / destination.name)

    def preserve_on_failure(self, staged_path: str) -> None:
        """Commit the complete output at `staged_path` even if the job later fails."""
        self._preserved_output = Path(staged_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        preserved_path = None
        try:
            if error is None:
                try:
                    self._commit_outputs()
                except OSError as commit_error:
                    error = commit_error
            if isinstance(error, OSError | UserError):
                preserved_path = self._commit_preserved_output()
        finally:
            self._remove_temporary_directories()

        prefix = f"Only {preserved_path} was written. " if preserved_path else ""
        if isinstance(error, OSError):
            file_name = f" ({Path(str(error.filename)).name})" if error.filename else ""
            raise UserError(
                f"{prefix}The outputs could not be written: {error.strerror or error}{file_name}. "
                "Check that the disk has free space, and that the files are writable and not open "
                "elsewhere."
            ) from error
        if prefix and isinstance(error, UserError):
            raise UserError(prefix + error.message, error.hint, error.options) from error

    def _is_input(self, path: Path) -> bool:
        return any(is_same_file(path, input_path) for input_path in self._inputs)

    def _check_not_input(self, path: Path) -> None:
        if self._is_input(path):
            raise UserError(f"The output {path} is also an input. Choose another name for it.")

    def _list_stale_files(self, destination: Path, kind: OutputKind) -> list[Path]:
        """List the sidecars and companion outputs to remove when `destination` is replaced."""
        stale_files = list_sidecars(destination)
        for companion in kind.list_companions(destination):
            if not self._is_input(companion):
                stale_files += [companion, *list_sidecars(companion)]
        return stale_files

    def _prepare_directory(self, directory: Path) -> None:
        """Create `directory` if necessary, and remove stale staging directories from it."""
        ancestors = [*reversed(directory.parents), directory]
        self._created_directories += [path for path in ancestors if not path.exists()]
        directory.mkdir(parents=True, exist_ok=True)
        if directory not in self._cleaned_directories:
            remove_stale_staging_directories(directory)
            self._cleaned_directories.add(directory)

    def _commit_outputs(self) -> None:
        """Move the old files into the staging directories, and the new files out of them."""
        backup_moves = []
        commit_moves = []
        for destination, staging_directory in self._staging_directories.items():
            staged_files = {
                destination.with_name(file.name): file
                for file in (staging_directory / "new").iterdir()
            }
            if not staged_files:
                continue
            replaced_paths = {*staged_files, *self._stale_files[destination]}
            if is_style_of_sibling(destination):
                staged_files.pop(destination.with_suffix(".qml"), None)
                replaced_paths.discard(destination.with_suffix(".qml"))
            for path in staged_files:
                self._check_not_input(path)
            backup_directory = staging_directory / "old"
            backup_directory.mkdir()
            backup_moves += [
                (path, backup_directory / path.name) for path in sorted(replaced_paths)
            ]
            commit_moves += [(file, path) for path, file in staged_files.items()]

        _move_files(backup_moves + commit_moves)
        for staging_directory in self._staging_directories.values():
            shutil.rmtree(staging_directory / "old", ignore_errors=True)

    def _commit_preserved_output(self) -> Path | None:
        """Commit the preserved output, renamed if its destination is locked. Return its path."""
        if self._preserved_output is None:
            return None
        staging_directory = self._preserved_output.parent.parent
        destination = staging_directory.with_name(self._preserved_output.name)
        unique_suffix = staging_directory.name.removeprefix(STAGING_PREFIX)
        for path in (destination, destination.with_stem(f"{destination.stem}_{unique_suffix}")):
            with suppress(OSError):
                os.replace(self._preserved_output, path)
                return path
        return None

    def _remove_temporary_directories(self) -> None:
        self._exit_stack.close()
        for directory in reversed(self._created_directories):
            with suppress(OSError):  # it contains an output
                directory.rmdir()


def _move_files(moves: list[tuple[Path, Path]]) -> None:
    """Move each existing source to its destination, and roll all moves back if one fails."""
    completed_moves = []
    try:
        for source, destination in moves:
            if source.is_file():
                os.replace(source, destination)
                completed_moves.append((source, destination))
                log.debug("Moved %s to %s", source, destination)
    except BaseException:
        for source, destination in reversed(completed_moves):
            os.replace(destination, source)
        raise


def _check_movable(file: Path) -> None:
    """Raise `UserError` if `file` is read-only, or locked by another program on Windows."""
    try:
        file.rename(file)
    except PermissionError as error:
        if getattr(error, "winerror", None) == _ERROR_SHARING_VIOLATION:
            raise UserError(
                f"{file} is open, as a layer in QGIS or in another program, so it cannot be "
                "replaced. Remove or close it there, or choose another name."
            ) from error
        raise
    if not os.access(file, os.W_OK):
        raise UserError(f"The output {file} is read-only. Choose another name.")
