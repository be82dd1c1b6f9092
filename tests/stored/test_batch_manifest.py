"""A batch that version 0.1.0 wrote. Never regenerate it: later versions must read it."""

import json
import os
import shutil
from pathlib import Path

import pytest

from hsimamba_plugin import api
from hsimamba_plugin.workflows.batch import fingerprints

STORED_BATCH = Path(__file__).parent / "batch"
# The manifest holds a digest of the absolute path, and this path is valid in any directory.
IMAGE_PATH = "/proc/self/cwd/scene.tif"
MANIFEST_PATH = Path("maps/.scene_map.tif.receipt")
OPTIONS = {
    "confidence": True,
    "mask": "mask.tif",
    "mask_values": "3",
    "mask_buffer": 1,
    "min_confidence": 0.25,
    "extent": (500000, 5799640, 500380, 5800000),
    "device": "cpu",
}
# The real path, size, mtime and ctime that each input had. A checkout cannot restore a ctime.
INPUT_FILE_STATS = [
    ("/tmp/pinned-batch/scene.tif", 66462, 1799586474898594988, 1799586474898594988),
    ("/tmp/pinned-batch/mask.tif", 1960, 1799586474899435384, 1799586474899435384),
]
EXPECTED_FIT = api.SceneFit(
    fits=True, explained=1.0, corrected=True, light=1.241, colour=1.136, haze=0.029, shift=0.0
)

pytestmark = pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="requires procfs")


@pytest.fixture(autouse=True)
def stored_batch(tmp_path, monkeypatch):
    """Restore the batch in the working directory, with its original file timestamps."""
    shutil.copytree(STORED_BATCH, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name, (_, mtime_ns) in json.loads(MANIFEST_PATH.read_bytes())["maps"].items():
        os.utime(Path("maps", name), ns=(mtime_ns, mtime_ns))
    monkeypatch.setattr(fingerprints, "get_file_stats", lambda paths: INPUT_FILE_STATS)


def resume_batch(monkeypatch, version):
    """Run the stored batch again as the given plugin version, and return its only outcome."""
    monkeypatch.setattr(fingerprints, "__version__", version)
    (outcome,) = api.classify_many([IMAGE_PATH], "model.hsimamba", "maps", **OPTIONS)
    return outcome


def test_resume_skips_stored_scene_when_version_is_unchanged(monkeypatch):
    stored_summary = Path("maps/summary.csv").read_bytes()

    outcome = resume_batch(monkeypatch, "0.1.0")

    expected_maps = api.MapPaths("maps/scene_map.tif", "maps/scene_map_confidence.tif")
    assert outcome == api.Outcome(IMAGE_PATH, "skipped", expected_maps, None, EXPECTED_FIT)
    expected_summary = stored_summary.replace(b",classified,", b",skipped,")
    assert Path("maps/summary.csv").read_bytes() == expected_summary


def test_resume_replaces_stored_map_after_upgrade(monkeypatch):
    stored_names = set(os.listdir("maps"))
    stored_manifest = json.loads(MANIFEST_PATH.read_bytes())

    outcome = resume_batch(monkeypatch, "0.2.0")

    assert outcome.status == "classified"
    assert set(os.listdir("maps")) == stored_names
    manifest = json.loads(MANIFEST_PATH.read_bytes())
    assert list(manifest) == list(stored_manifest)
    assert manifest["image"] == stored_manifest["image"]
    assert manifest["origin"] != stored_manifest["origin"]
    assert manifest["fit"] == pytest.approx(stored_manifest["fit"], abs=0.002)
