"""Batches on this machine: failures, resuming, map names and cancellation."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from osgeo import gdal

from hsimamba_plugin import api
from support import factories, trained_model
from support.trained_model import compute_agreement, snapshot_directory, write_scene

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained_model.write_model("model.hsimamba")
    write_scene("a.tif")
    write_scene("b.tif", flipped=True)


def run_batch(*images, output="maps", **options):
    return api.classify_many(images, "model.hsimamba", output, **options)


def run_for_statuses(*images, **options):
    return [outcome.status for outcome in run_batch(*images, **options)]


def test_batch_continues_past_invalid_scenes():
    Path("text.tif").write_text("not an image")
    factories.write_raster("five_bands.tif", factories.make_scene(bands=5)[0])

    first, text, five_bands, last = run_batch("a.tif", "text.tif", "five_bands.tif", "b.tif")

    assert "Cannot open" in text.error
    assert "5 bands" in five_bands.error
    for outcome in (text, five_bands):
        assert outcome.status == "failed"
        assert outcome.maps is None
    assert compute_agreement(first.maps.classes) > 0.9
    assert compute_agreement(last.maps.classes, flipped=True) > 0.9
    stems = {name.lstrip(".").partition(".")[0] for name in os.listdir("maps")}
    assert stems == {"a_map", "b_map", "summary"}


def test_summary_omits_directory_of_unreadable_mask(tmp_path):
    mask_directory = tmp_path / "private"
    mask_directory.mkdir()
    factories.write_raster(mask_directory / "a_mask.tif", factories.make_scene()[1])
    (mask_directory / "b_mask.tif").write_text("not an image")

    run_batch("a.tif", "b.tif", mask=mask_directory)

    summary = Path("maps/summary.csv").read_text("utf-8-sig")
    assert "Cannot open b_mask.tif" in summary
    assert "private" not in summary


def test_resume_classifies_only_missing_scenes():
    run_batch("a.tif", confidence=True)

    assert run_for_statuses("a.tif", "b.tif", device="cpu") == ["skipped", "classified"]
    assert run_for_statuses("a.tif", "b.tif", resume=False) == ["classified", "classified"]


def test_forked_process_starts_its_own_engine():
    program = """
import multiprocessing
from hsimamba_plugin import api
api.classify("a.tif", "model.hsimamba", "first.tif")
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(api.classify, ("a.tif", "model.hsimamba", "forked.tif"))
api.classify("a.tif", "model.hsimamba", "last.tif")
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)

    assert compute_agreement("forked.tif") == compute_agreement("last.tif") > 0.9


@pytest.fixture
def completed_options():
    """The options of a batch of a.tif that is complete, so that running it again skips it."""
    mask = factories.write_raster("mask.tif", factories.make_scene()[1])
    options = {"confidence": True, "mask": mask}
    assert run_for_statuses("a.tif", **options) == ["classified"]
    assert run_for_statuses("a.tif", **options) == ["skipped"]
    return options


def replace_image_keeping_size_and_mtime():
    stat = os.stat("a.tif")
    write_scene("a.tif", flipped=True)
    os.utime("a.tif", ns=(stat.st_atime_ns, stat.st_mtime_ns))


FILE_CHANGES = {
    "model": lambda: trained_model.write_model("model.hsimamba", seed=1),
    "image": replace_image_keeping_size_and_mtime,
    "mask": lambda: factories.write_raster("mask.tif", factories.make_scene()[1] - 1),
    "deleted_map": lambda: os.remove("maps/a_map.tif"),
    "truncated_confidence": lambda: os.truncate("maps/a_map_confidence.tif", 0),
    "damaged_manifest": lambda: Path("maps/.a_map.tif.receipt").write_text("[1"),
}


@pytest.mark.parametrize("change", FILE_CHANGES)
def test_resume_reclassifies_after_file_change(completed_options, change):
    FILE_CHANGES[change]()

    assert run_for_statuses("a.tif", **completed_options) == ["classified"]


@pytest.mark.parametrize(
    "changed_options",
    [
        {"min_confidence": 0.5},
        {"probabilities": True},
        {"extent": (500000, 5799800, 500200, 5800000)},
        {"mask": None},
    ],
)
def test_resume_reclassifies_after_option_change(completed_options, changed_options):
    assert run_for_statuses("a.tif", **completed_options | changed_options) == ["classified"]


def test_resume_reclassifies_after_vrt_source_change():
    gdal.BuildVRT("mosaic.vrt", ["a.tif"]).FlushCache()
    assert run_for_statuses("mosaic.vrt") == ["classified"]
    assert run_for_statuses("mosaic.vrt") == ["skipped"]

    write_scene("a.tif", flipped=True)
    (outcome,) = run_batch("mosaic.vrt")

    assert compute_agreement(outcome.maps.classes, flipped=True) > 0.9


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_images_with_same_name_keep_separate_maps(in_one_batch):
    paths = ["may/x/scene.tif", "june/x/scene.tif", "july/x/scene.tif", "july/x/SCENE.tiff"]
    heights = [20, 21, 22, 23]
    images = [write_scene(path, height) for path, height in zip(paths, heights, strict=True)]

    outcomes = run_batch(*images) if in_one_batch else [run_batch(image)[0] for image in images]
    resumed_outcomes = run_batch(*reversed(images))

    assert [len(factories.read_raster(outcome.maps.classes)) for outcome in outcomes] == heights
    for outcome, resumed in zip(outcomes, reversed(resumed_outcomes), strict=True):
        assert resumed.status == "skipped"
        assert resumed.maps == outcome.maps


def test_duplicate_paths_are_classified_once():
    factories.write_envi("c.bsq", factories.make_scene()[0])

    assert run_for_statuses("c.hdr", "./c.bsq", "c.bsq") == ["classified"]


def test_map_names_avoid_inputs_and_unrelated_files():
    write_scene("a_map.tif", flipped=True)
    Path("b_map_confidence.tif").write_text("a file of the user's")
    files_before = snapshot_directory(".")

    statuses = run_for_statuses("a.tif", "a_map.tif", "b.tif", output=".", confidence=True)

    assert statuses == ["classified"] * 3
    assert files_before.items() <= snapshot_directory(".").items()


def test_earlier_map_is_not_replaced_when_it_is_an_input():
    earlier_map = run_batch("a.tif")[0].maps.classes
    files_before = snapshot_directory("maps")

    assert "also an input" in run_batch("a.tif", earlier_map, min_confidence=0.5)[0].error
    assert "also an input" in run_batch("b.tif", output="b.tif")[0].error
    assert snapshot_directory("maps") == files_before


def test_cancellation_keeps_only_completed_scenes():
    class CancelAtSecondScene(api.Feedback):
        is_cancelled = False

        def info(self, text):
            self.is_cancelled |= text.startswith("b.tif")

        def cancelled(self):
            return self.is_cancelled

    with pytest.raises(api.Cancelled):
        run_batch("a.tif", "b.tif", feedback=CancelAtSecondScene())

    assert all("a_map" in name for name in os.listdir("maps"))
    assert run_for_statuses("a.tif", "b.tif") == ["skipped", "classified"]


def test_batch_rejects_one_output_file_for_several_images():
    with pytest.raises(api.UserError, match="^output='map.tif': .*Specify a directory"):
        run_batch("a.tif", "b.tif", output="map.tif")


def test_batch_rejects_damaged_model_before_any_scene():
    os.truncate("model.hsimamba", 500)

    with pytest.raises(api.UserError, match="damaged"):
        run_batch("a.tif", "b.tif")
