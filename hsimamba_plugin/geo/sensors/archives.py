"""Extracting tar archives and nested zips, which GDAL's virtual file system reads too slowly."""

import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ...core.errors import UserError
from ...core.feedback import Feedback
from .product import make_damaged_error
from .readers.dlr import IMAGE_EXTENSIONS

_EXTRACTED_EXTENSIONS = (".zip", ".h5", ".he5", ".nc", ".xml", ".hdr", *IMAGE_EXTENSIONS)
_COPY_BLOCK_BYTES = 2**22


class _ArchiveEntry(NamedTuple):
    path: str
    byte_count: int
    stream: IO[bytes]


@contextmanager
def extract_archive(path: str, parent_directory: Path, feedback: Feedback) -> Iterator[list[str]]:
    """Extract the product files of a tar archive or a nested zip into a temporary directory.

    Args:
        path: Any file.
        parent_directory: Where to create the temporary directory, which is removed on exit.
        feedback: Polled for cancellation.

    Yields:
        The paths of the extracted files, or only `path` if it needs no extraction.

    Raises:
        UserError: The archive is damaged, or there is too little disk space.
    """
    is_tar = os.path.isfile(path) and path.lower().endswith((".tar", ".tgz", ".gz"))
    if not is_tar and not _is_nested_zip(path):
        yield [path]
        return
    with tempfile.TemporaryDirectory(dir=parent_directory, ignore_cleanup_errors=True) as directory:
        entries = _iterate_tar_entries(path) if is_tar else _iterate_zip_entries(path)
        try:
            for entry in entries:
                feedback.check_cancelled()
                _extract_entry(entry, Path(directory), feedback)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise make_damaged_error(path, "it cannot be extracted") from error
        finally:
            entries.close()
        yield sorted(map(str, Path(directory).iterdir()))


def _extract_entry(entry: _ArchiveEntry, directory: Path, feedback: Feedback) -> None:
    """Copy an entry into `directory`, unless it is hidden or cannot be part of a product."""
    # Only the last component is used, so that no entry is written outside the directory.
    filename = PurePosixPath(entry.path.replace("\\", "/").replace(":", "_")).name
    if filename.startswith(".") or not filename.lower().endswith(_EXTRACTED_EXTENSIONS):
        return
    if entry.byte_count > shutil.disk_usage(directory).free:
        raise UserError(
            f"Extracting {filename} needs {entry.byte_count / 1e9:.1f} GB. Free some disk space, "
            "or write the output to another disk."
        )
    with open(directory / filename, "wb") as file:
        while block := entry.stream.read(_COPY_BLOCK_BYTES):
            feedback.check_cancelled()
            file.write(block)


def _is_nested_zip(path: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.lower().endswith(".zip") for name in archive.namelist())


def _iterate_tar_entries(path: str) -> Generator[_ArchiveEntry, None, None]:
    with tarfile.open(path, "r|*") as archive:
        for info in archive:
            if info.isfile() and (stream := archive.extractfile(info)):
                yield _ArchiveEntry(info.name, info.size, stream)


def _iterate_zip_entries(path: str) -> Generator[_ArchiveEntry, None, None]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            with archive.open(info) as stream:
                yield _ArchiveEntry(info.filename, info.file_size, stream)
