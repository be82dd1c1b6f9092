"""The wheel's contents. scripts/wheel_run.sh installs it and runs the main job."""

import subprocess
import sys
import zipfile

import pytest

from hsimamba_plugin import __version__

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", output_directory]
    subprocess.run(command, cwd=root, check=True)
    with zipfile.ZipFile(output_directory / f"hsimamba-{__version__}-py3-none-any.whl") as wheel:
        yield wheel


def test_wheel_excludes_files_that_only_qgis_needs(wheel):
    path_parts = {part for name in wheel.namelist() for part in name.split("/")}
    assert not path_parts & {"gui", "processing", "plugin", "icons", "example", "models", "tests"}
    assert {"page.html", "LICENSE"} <= path_parts


def test_wheel_modules_import_without_qgis(wheel, tmp_path):
    wheel.extractall(tmp_path)
    modules = [name[:-3].replace("/", ".") for name in wheel.namelist() if name.endswith(".py")]
    imports = [f"import {module}" for module in modules if not module.endswith("__")]
    code = "\n".join(["import sys; sys.modules['qgis'] = None; sys.path[:0] = '.'", *imports])
    subprocess.run([sys.executable, "-I", "-c", code], cwd=tmp_path, check=True)
