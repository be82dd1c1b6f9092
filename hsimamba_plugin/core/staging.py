"""Hidden staging directories, in which outputs are written before they are committed.

A staging directory contains `new/` (the files being written), `old/` (the files that they replace,
during a commit) and `owner` (a lock file with the host name of the running job).
"""

import logging
import platform
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from .directories import create_unique_directory

log = logging.getLogger(__name__)

STAGING_PREFIX = ".hsimamba-staging-"
_STALE_AGE_SECONDS = 2 * 24 * 3600


@contextmanager
def open_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a new staging directory in `parent`, which is locked until it is removed on exit."""
    directory = create_unique_directory(parent, STAGING_PREFIX)
    try:
        (directory / "new").mkdir()
        with open(directory / "owner", "wb", buffering=0) as lock_file:
            if _try_lock(lock_file):
                lock_file.write(platform.node().encode())
            yield directory
    finally:
        _remove_staging_directory(directory)


def _remove_staging_directory(directory: Path) -> None:
    """Remove `directory`, unless a failed rollback left the only copy of a file in it."""
    if not any(directory.glob("old/*")):
        shutil.rmtree(directory, ignore_errors=True)


def remove_stale_staging_directories(parent: Path) -> None:
    """Remove the staging directories that killed jobs left in `parent`.

    The lock of a job on another host cannot be tested, so its directory is stale by age alone.
    """
    for directory in parent.glob(STAGING_PREFIX + "*"):
        with suppress(OSError):
            modified = max(path.stat().st_mtime for path in (directory, *directory.rglob("*")))
            if time.time() - modified > _STALE_AGE_SECONDS or _is_abandoned(directory):
                log.info("Removing %s, which an interrupted job left", directory)
                _remove_staging_directory(directory)


def _is_abandoned(directory: Path) -> bool:
    """Return whether a process on this host locked `directory` and has since exited."""
    with open(directory / "owner", "r+b") as lock_file:
        return lock_file.read() == platform.node().encode() and _try_lock(lock_file)


def _try_lock(file: IO[bytes]) -> bool:
    """Lock `file` until it is closed. Return False if it is locked or locks are unsupported."""
    with suppress(OSError):
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
