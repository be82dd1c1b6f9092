import errno
import itertools
import os
from pathlib import Path

import pytest

from hsimamba_plugin.core.atomic_outputs import AtomicOutputs, OutputKind
from hsimamba_plugin.core.errors import Cancelled, UserError

TEXT_KIND = OutputKind("a text", lambda file: file.read_text() in ("old", "new"))


def read_directory(directory):
    return {path.name: path.read_text() if path.is_file() else None for path in directory.iterdir()}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).write_text(text)
    return contents


def write_output(destination, sidecar=None, inputs=()):
    with AtomicOutputs(inputs) as outputs:
        staged_path = Path(outputs.stage_output(str(destination), TEXT_KIND))
        staged_path.write_text("new")
        if sidecar:
            staged_path.with_suffix(sidecar).write_text("new")


def test_commit_removes_stale_sidecars_of_replaced_map(tmp_path):
    write_files(
        tmp_path, dict.fromkeys(["m.tif", "m.qml", "m.tif.aux.xml", "m.tif.ovr", "m.html"], "old")
    )
    write_output(tmp_path / "m.tif")
    assert read_directory(tmp_path) == {"m.tif": "new", "m.html": "old"}


def test_commit_creates_directories_with_default_permissions(tmp_path):
    destination = tmp_path / "Forêt 森林" / "b" / "m.tif"
    write_output(destination, ".qml")
    assert read_directory(destination.parent) == {"m.tif": "new", "m.qml": "new"}
    write_files(tmp_path, {"plain": ""})
    assert destination.stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    "sibling, style", [("p.gpkg", "<renderer-v2/>"), ("p.hdr", "<rasterrenderer/>")]
)
def test_commit_preserves_style_of_sibling_dataset(tmp_path, sibling, style):
    before = write_files(tmp_path, {sibling: "data", "p.qml": style})
    for _ in range(2):
        write_output(tmp_path / "p.tif", ".qml")
        assert read_directory(tmp_path) == {**before, "p.tif": "new"}


def test_commit_replaces_map_style_when_polygons_share_its_stem(tmp_path):
    style = "<rasterrenderer><paletteEntry"
    write_files(
        tmp_path, {"m.tif": "old", "m.gpkg": "", "m.hsimamba": "", "m.json": "", "m.qml": style}
    )
    write_output(tmp_path / "m.tif", ".qml")
    assert read_directory(tmp_path)["m.qml"] == "new"


def test_commit_preserves_map_style_when_report_shares_its_stem(tmp_path):
    write_files(tmp_path, {"m.qml": "style", "m.html": "old"})
    write_output(tmp_path / "m.html")
    assert read_directory(tmp_path) == {"m.qml": "style", "m.html": "new"}


@pytest.mark.parametrize(
    "error, expected_error",
    [(Cancelled(), Cancelled), (OSError(errno.ENOSPC, "No space"), UserError)],
)
def test_outputs_are_unchanged_after_error(tmp_path, error, expected_error):
    before = write_files(tmp_path, {"m.tif": "old", "m.qml": "old"})
    with pytest.raises(expected_error), AtomicOutputs() as outputs:
        Path(outputs.stage_output(str(tmp_path / "m.tif"), TEXT_KIND)).write_text("new")
        outputs.stage_output(str(tmp_path / "sub" / "r.html"), TEXT_KIND)
        raise error
    assert read_directory(tmp_path) == before


@pytest.mark.parametrize("failing_call", range(5))
def test_commit_rolls_back_when_a_move_fails(tmp_path, monkeypatch, failing_call):
    before = write_files(tmp_path, {"m.tif": "old", "m.qml": "old", "r.html": "old"})
    replace = os.replace
    call_numbers = itertools.count()

    def replace_or_fail(source, destination):
        if next(call_numbers) == failing_call:
            raise PermissionError(errno.EACCES, "In use")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(UserError, match="In use"), AtomicOutputs() as outputs:
        for name in ("m.tif", "r.html"):
            Path(outputs.stage_output(str(tmp_path / name), TEXT_KIND)).write_text("new")
    assert read_directory(tmp_path) == before


def test_stage_output_rejects_invalid_destinations(tmp_path):
    write_files(tmp_path, {"in.tif": "data"})
    (tmp_path / "link.tif").symlink_to(tmp_path / "in.tif")
    for name, expected_message in [
        ("in.tif", "also an input"),
        ("link.tif", "also an input"),
        (".", "is a directory"),
        ("/vsimem/m.tif", "not on a disk"),
        ("in.tif/m.tif", "Cannot write to the directory"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            write_output(tmp_path / name, inputs=[str(tmp_path / "in.tif")])
    with pytest.raises(UserError, match="Two outputs"), AtomicOutputs() as outputs:
        outputs.stage_output(str(tmp_path / "m.tif"), TEXT_KIND)
        outputs.stage_output(str(tmp_path / "." / "m.tif"), TEXT_KIND)
    assert read_directory(tmp_path) == {"in.tif": "data", "link.tif": "data"}


def test_cleanup_preserves_staging_directory_of_running_job(tmp_path):
    with AtomicOutputs() as outputs:
        Path(outputs.stage_output(str(tmp_path / "slow.tif"), TEXT_KIND)).write_text("new")
        write_output(tmp_path / "quick.tif")
    assert read_directory(tmp_path) == {"slow.tif": "new", "quick.tif": "new"}


def test_cleanup_removes_only_stale_staging_directories(tmp_path):
    for name in (".hsimamba-staging-old", ".hsimamba-staging-busy"):
        (tmp_path / name).mkdir()
    (tmp_path / ".hsimamba-staging-busy" / "owner").write_text("another computer")
    os.utime(tmp_path / ".hsimamba-staging-old", (0, 0))
    write_output(tmp_path / "m.tif")
    assert set(read_directory(tmp_path)) == {".hsimamba-staging-busy", "m.tif"}


def test_preserved_output_is_committed_and_error_keeps_its_options(tmp_path):
    expected_error = pytest.raises(UserError, match="Only .*model.txt was written")
    with expected_error as caught, AtomicOutputs() as outputs:
        staged_model = outputs.stage_output(str(tmp_path / "model.txt"), TEXT_KIND)
        Path(staged_model).write_text("new")
        outputs.preserve_on_failure(staged_model)
        Path(outputs.stage_output(str(tmp_path / "m.tif"), TEXT_KIND)).write_text("new")
        raise UserError("Too many folds.", options={"folds": 9})
    assert read_directory(tmp_path) == {"model.txt": "new"}
    assert caught.value.options == {"folds": 9}
