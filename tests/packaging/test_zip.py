"""The zip's contents, checked against the rules of the QGIS plugin repository."""

import configparser
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath

import pytest

from hsimamba_plugin import __version__

REQUIRED_FILES = {
    "__init__.py",
    "LICENSE",
    "metadata.txt",
    "accuracy/report/templates/page.html",
    "models/classify_finish_assess.model3",
    "models/classify_sieve_polygonise.model3",
    "models/import_classify_assess.model3",
    "models/indian_pines.hsimamba",
    "resources/example/CREDITS.txt",
    "resources/example/indian_pines.qml",
    "resources/example/indian_pines.tif",
    "resources/example/indian_pines_labels.gpkg",
    "resources/icons/plugin.svg",
    "resources/icons/trainandclassify.svg",
    "resources/icons/wand.svg",
}


def run_build(root, *arguments):
    command = [sys.executable, "-I", "-S", root / "build.py", *arguments]
    return subprocess.check_output(command, text=True).strip()


def list_installed_files(archive):
    return {name.removeprefix("hsimamba_plugin/") for name in archive.namelist()}


@pytest.fixture(scope="module")
def archive(root, tmp_path_factory):
    with zipfile.ZipFile(run_build(root, tmp_path_factory.mktemp("dist"))) as archive:
        yield archive


def test_zip_contains_licence_example_icons_and_models(archive):
    assert list_installed_files(archive) >= REQUIRED_FILES
    assert b"Attribution 3.0" in archive.read("hsimamba_plugin/resources/example/CREDITS.txt")


def test_zip_resources_and_models_equal_tracked_files(archive, root):
    index = subprocess.check_output(["git", "ls-files", "-s"], cwd=root, text=True).splitlines()
    file_modes = {line.partition("\t")[2]: line[:6] for line in index}
    assert "120000" not in file_modes.values()  # a clone on Windows has no symbolic links
    prefixes = ("resources/", "models/")
    expected = {name for name in file_modes if name.startswith(prefixes)}
    assert {name for name in list_installed_files(archive) if name.startswith(prefixes)} == expected


def test_zip_is_below_size_limit_with_one_top_directory(archive):
    assert sum(entry.compress_size for entry in archive.infolist()) < 25e6
    assert {name.split("/")[0] for name in archive.namelist()} == {"hsimamba_plugin"}


def test_zip_has_no_binaries_caches_or_links(archive):
    for entry in archive.infolist():
        path = PurePosixPath(entry.filename)
        assert path.suffix not in {".pyc", ".so", ".dll", ".exe", ".dylib", ".whl", ".sh", ".pkl"}
        assert not any(part.startswith(".") or part == "__pycache__" for part in path.parts)
        assert entry.external_attr >> 16 == 0o100644


def test_metadata_has_required_keys_and_package_version(archive):
    parser = configparser.ConfigParser()
    parser.read_string(archive.read("hsimamba_plugin/metadata.txt").decode())
    metadata = parser["general"]
    assert metadata["version"] == __version__
    assert all(metadata[key] for key in ("name", "description"))
    assert all(key in metadata for key in ("author", "email", "tracker", "repository"))
    assert (metadata["qgisMinimumVersion"], metadata["qgisMaximumVersion"]) == ("3.22", "4.99")
    assert all(name in metadata["about"] for name in ("torch", "safetensors", "spectral"))
    assert metadata["icon"] in list_installed_files(archive)


def test_tree_equals_zip_after_rebuild_over_stale_files(archive, root, tmp_path):
    run_build(root, "--tree", tmp_path)
    (tmp_path / "hsimamba_plugin" / "removed_module.py").touch()
    (tmp_path / "hsimamba_plugin" / "metadata.txt").write_text("outdated")
    run_build(root, "--tree", tmp_path)
    actual = {
        path.relative_to(tmp_path).as_posix(): path.read_bytes()
        for path in tmp_path.rglob("*")
        if path.is_file()
    }
    assert actual == {name: archive.read(name) for name in archive.namelist()}
