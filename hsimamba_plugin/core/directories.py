"""Directory creation and write checks that also work on Windows.

There, `os.access` ignores access control lists. `tempfile.mkdtemp` relies on `os.access`, and
creates a directory whose files only their owner can open, even after they are moved out of it.
"""

import os
from pathlib import Path


def create_unique_directory(parent: Path, prefix: str) -> Path:
    """Create a directory that inherits its parent's permissions, and return its path.

    Args:
        parent: The directory to create it in, which is created if it is missing.
        prefix: The start of its name. A random suffix follows.

    Raises:
        OSError: If the directory cannot be created.
    """
    directory = parent / f"{prefix}{os.urandom(4).hex()}"
    directory.mkdir(parents=True)
    return directory


def is_writable(directory: Path) -> bool:
    """Return whether entries can be created in `directory`, by creating and removing one."""
    try:
        create_unique_directory(directory, ".hsimamba-").rmdir()
    except OSError:
        return False
    return True
