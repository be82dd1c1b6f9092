"""Access to plain files and zip entries through GDAL's virtual file system (VSI)."""

import os

from osgeo import gdal

_ZIP_SIGNATURE = b"PK\x03\x04"


def read_first_bytes(path: str, byte_count: int) -> bytes:
    """Return up to `byte_count` bytes from the start of `path`, or none if it is unreadable."""
    stat = gdal.VSIStatL(path)
    if not stat or not stat.size or stat.IsDirectory():
        return b""
    file = gdal.VSIFOpenL(path, "rb")
    if file is None:
        return b""
    try:
        return bytes(gdal.VSIFReadL(1, min(byte_count, stat.size), file) or b"")
    finally:
        gdal.VSIFCloseL(file)


def is_readable_file(path: str) -> bool:
    """Return whether `path` is a readable file that is not empty."""
    return bool(read_first_bytes(path, 1))


def has_zip_signature(path: str) -> bool:
    """Return whether the file at `path` starts like a zip archive."""
    return read_first_bytes(path, len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE


def replace_filename(path: str, filename: str) -> str:
    """Return `path` with `filename` as its last component. Unlike pathlib, keep VSI's syntax."""
    return path.removesuffix(os.path.basename(path)) + filename


def list_sibling_files(path: str) -> list[str]:
    """Return the sorted paths in the directory of `path`, including `path` itself."""
    directory = replace_filename(path, "")
    return [directory + filename for filename in sorted(gdal.ReadDir(directory or ".") or [])]


def list_zip_entries(archive_path: str) -> list[str]:
    """Return the VSI paths of the files in the zip at `archive_path`, except hidden files."""
    root = f"/vsizip/{{{archive_path}}}"  # With braces, the archive may have any extension.
    entries = sorted(gdal.ReadDirRecursive(root) or [])
    return [
        f"{root}/{entry}"
        for entry in entries
        if not entry.endswith("/") and not os.path.basename(entry).startswith(".")
    ]
