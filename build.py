#!/usr/bin/env python3
"""Assemble the plugin as QGIS installs it: as a zip, or as the same tree in a directory."""

import argparse
import configparser
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE_NAME = "hsimamba_plugin"
# Each source path, relative to the repository, and its installed path, relative to the package.
INSTALLED_PATHS = {
    PACKAGE_NAME: ".",
    "metadata.txt": "metadata.txt",
    "resources": "resources",
    "models": "models",
    "LICENSE": "LICENSE",
    "README.md": "README.md",
}
SIDECAR_SUFFIXES = (".aux.xml", "-wal", "-shm")  # QGIS creates these next to files that it opens


def iterate_files(path: Path) -> Iterator[Path]:
    """Yield the file `path`, or the files below it other than hidden files, caches and sidecars."""
    if path.is_file():
        yield path
    for directory, subdirectories, file_names in os.walk(path):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
        for name in file_names:
            if not name.startswith(".") and not name.endswith(SIDECAR_SUFFIXES):
                yield Path(directory, name)


def collect_files() -> dict[Path, Path]:
    """Return the source of each installed file, by its path relative to the plugins directory."""
    return {
        Path(PACKAGE_NAME, installed_path, file.relative_to(ROOT / source_path)): file
        for source_path, installed_path in INSTALLED_PATHS.items()
        for file in iterate_files(ROOT / source_path)
    }


def write_zip(output_directory: Path) -> Path:
    """Write a reproducible zip, named after the version, and return its path."""
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    output_directory.mkdir(parents=True, exist_ok=True)
    zip_path = output_directory / f"{PACKAGE_NAME}-{metadata['general']['version']}.zip"
    with zipfile.ZipFile(zip_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for installed_path, source in sorted(collect_files().items()):
            # The date and mode are fixed: the QGIS plugin repository rejects executable files.
            entry = zipfile.ZipInfo(installed_path.as_posix())
            entry.create_system = 3  # Unix, so that the mode also applies when built on Windows
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, source.read_bytes(), zipfile.ZIP_DEFLATED)
    return zip_path


def write_tree(output_directory: Path) -> Path:
    """Make the package in `output_directory` equal the zip's contents, and return its path.

    Unchanged files are not rewritten, so their bytecode stays valid.
    """
    sources = {output_directory / path: source for path, source in collect_files().items()}
    package_directory = output_directory / PACKAGE_NAME
    for stale_file in set(iterate_files(package_directory)) - sources.keys():
        stale_file.unlink()
    for destination, source in sources.items():
        if not destination.exists() or destination.stat().st_mtime_ns != source.stat().st_mtime_ns:
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, destination)
    return package_directory


def main() -> None:
    """Build what the command line requests, and print its path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", nargs="?", type=Path, default=ROOT / "dist")
    parser.add_argument("--tree", action="store_true", help="write a directory instead of a zip")
    arguments = parser.parse_args()
    write_plugin = write_tree if arguments.tree else write_zip
    print(write_plugin(arguments.output_directory))


if __name__ == "__main__":
    main()
