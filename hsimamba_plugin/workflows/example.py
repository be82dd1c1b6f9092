"""An editable copy of the example scene."""

import shutil
from pathlib import Path

from ..core.errors import UserError
from ..core.package import PACKAGE_DIRECTORY

# scripts/make_example.py generates these files.
EXAMPLE_DIRECTORY = PACKAGE_DIRECTORY / "resources" / "example"
EXAMPLE_FILES = ("indian_pines.tif", "indian_pines_labels.gpkg", "indian_pines.qml", "CREDITS.txt")


def copy_example(directory: Path) -> tuple[str, str]:
    """Copy the example's files to `directory`, keeping any that already exist there.

    Returns:
        The paths of the image and of the labels.

    Raises:
        UserError: If `directory` cannot be written.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for name in EXAMPLE_FILES:
            destination = directory / name
            if not destination.exists():
                # Copy atomically: the next call would keep a truncated file.
                partial_path = directory / f"{name}.part"
                shutil.copyfile(EXAMPLE_DIRECTORY / name, partial_path)
                partial_path.replace(destination)
    except OSError as error:
        raise UserError(
            f"Cannot copy the example ({error}). Choose another directory.",
            options={"folder": directory},
        ) from error
    image_name, labels_name = EXAMPLE_FILES[:2]
    return str(directory / image_name), str(directory / labels_name)
