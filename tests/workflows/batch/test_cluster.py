"""Batches on two Dask worker processes on loopback, compared with local runs."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from functools import partial
from pathlib import Path
from threading import Timer

import numpy as np
import pytest
from distributed import Client, LocalCluster

from hsimamba_plugin import api
from hsimamba_plugin.workflows.batch import cluster as cluster_module
from support import factories, indian_pines, trained_model

ALL_OUTPUTS = {"confidence": True, "probabilities": True, "min_confidence": 0.6}
POLL_INTERVAL_SECONDS = 0.05

pytestmark = pytest.mark.slow


def create_cluster(worker_count):
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host="127.0.0.1",
        silence_logs=50,
        dashboard_address=None,
        # Without the dashboard Dask still serves its status pages, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    with create_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def working_directory(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers keep their own working directory
    trained_model.write_model("model.hsimamba")
    client.wait_for_workers(2)


def write_small_scenes():
    return [trained_model.write_scene(f"{index}.tif", 60 + index, seed=index) for index in range(6)]


def write_large_scene():
    cube = factories.make_scene(2000, 60)[0]
    cube[:, 500:1000] = 0
    return [factories.write_raster("large.tif", cube, nodata=0, options=["TILED=YES"])]


def run_on_cluster(images, client, **options):
    address = client.scheduler.address
    return api.classify_many(images, "model.hsimamba", "cluster", scheduler=address, **options)


def assert_equal_to_local_run(cluster_outcomes, images, **options):
    local_outcomes = api.classify_many(images, "model.hsimamba", "local", **options)
    assert sorted(os.listdir("cluster")) == sorted(os.listdir("local"))
    for actual, expected in zip(cluster_outcomes, local_outcomes, strict=True):
        assert actual.status == expected.status
        assert (actual.error is None) == (expected.error is None)
        assert actual.fit == expected.fit
        if actual.maps:
            assert_equal_maps(actual.maps, expected.maps)


def assert_equal_maps(actual_maps, expected_maps):
    for actual, expected in zip(astuple(actual_maps), astuple(expected_maps), strict=True):
        if actual:
            np.testing.assert_allclose(
                factories.read_raster(actual), factories.read_raster(expected), atol=1e-5
            )


def count_tasks_per_worker(client):
    counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    return np.array([counts[address] for address in sorted(counts)])


@pytest.mark.parametrize("tile_count", [1, 5])
def test_cluster_applies_same_correction_as_local_run(client, tile_count):
    indian_pines.write_model("model.hsimamba")
    cube = np.tile(indian_pines.apply_radiometric_shift(0)[:, :, :30], (1, 5, 1))
    images = [
        indian_pines.write_image(f"{index}.tif", tile, row=145 * index)
        for index, tile in enumerate(np.split(cube, tile_count, axis=1))
    ]

    outcomes = run_on_cluster(images, client, confidence=True)

    assert_equal_to_local_run(outcomes, images, confidence=True)
    assert all(outcome.fit.corrected for outcome in outcomes)


def test_cluster_distributes_scenes_and_reports_invalid_one(client):
    valid_images = write_small_scenes()
    images = [*valid_images, factories.write_raster("five.tif", factories.make_scene(bands=5)[0])]
    counts_before = count_tasks_per_worker(client)

    outcomes = run_on_cluster(images, client, **ALL_OUTPUTS)

    assert (count_tasks_per_worker(client) > counts_before).all()
    assert_equal_to_local_run(outcomes, images, **ALL_OUTPUTS)
    assert "5 bands" in outcomes[-1].error
    resumed_outcomes = run_on_cluster(valid_images, client, **ALL_OUTPUTS)
    assert [outcome.status for outcome in resumed_outcomes] == ["skipped"] * 6


def test_cluster_distributes_windows_of_large_scene(client):
    images = write_large_scene()
    mask = factories.write_raster("mask.tif", np.indices((2000, 60)).sum(axis=0) % 50)
    options = {**ALL_OUTPUTS, "mask": mask, "extent": (500030, 5780500, 500600, 5799900)}
    counts_before = count_tasks_per_worker(client)

    outcomes = run_on_cluster(images, client, **options)

    assert (count_tasks_per_worker(client) > counts_before).all()
    assert_equal_to_local_run(outcomes, images, **options)


@pytest.mark.parametrize("write_images", [write_small_scenes, write_large_scene])
def test_cluster_recovers_from_killed_worker(client, write_images):
    images = write_images()
    pid_path = Path("blocked_worker.pid").absolute()

    def block_next_classification():
        from hsimamba_plugin.engine.inference.classifier import TiledClassifier

        def write_pid_and_sleep(*args, **kwargs):
            pid_path.write_text(str(os.getpid()))
            time.sleep(120)

        TiledClassifier.classify_window = write_pid_and_sleep

    client.run(block_next_classification, workers=list(client.nthreads())[:1])
    with ThreadPoolExecutor(1) as executor:
        batch = executor.submit(run_on_cluster, images, client)
        while not (pid_path.exists() and pid_path.read_text()):
            assert not batch.done()
            time.sleep(POLL_INTERVAL_SECONDS)
        os.kill(int(pid_path.read_text()), signal.SIGKILL)

    assert_equal_to_local_run(batch.result(), images)


def test_cancellation_leaves_no_incomplete_scene(client):
    class CancelAfterFirstScene(api.Feedback):
        def cancelled(self):
            return os.path.exists("cluster/0_map.tif")

    with pytest.raises(api.Cancelled):
        run_on_cluster(write_small_scenes(), client, feedback=CancelAfterFirstScene())
    while any(client.run(lambda dask_worker: dask_worker.state.executing_count).values()):
        time.sleep(POLL_INTERVAL_SECONDS)

    assert all("0_map" in name for name in os.listdir("cluster"))


def test_worker_with_other_version_is_rejected(client, monkeypatch):
    monkeypatch.setattr(cluster_module, "__version__", "0.0")

    (outcome,) = run_on_cluster([trained_model.write_scene("a.tif")], client)

    assert "Install 0.0 on all workers" in outcome.error


def test_lost_scheduler_fails_remaining_scenes_without_output():
    class CloseClusterOnWarning(api.Feedback):
        def warn(self, text):
            assert "no workers" in text
            Timer(0.5, empty_cluster.close).start()

    with create_cluster(0) as empty_cluster:
        outcomes = api.classify_many(
            write_small_scenes(),
            "model.hsimamba",
            "maps",
            scheduler=empty_cluster.scheduler_address,
            feedback=CloseClusterOnWarning(),
        )

    assert all("scheduler was lost" in outcome.error for outcome in outcomes)
    assert not os.path.exists("maps") or not os.listdir("maps")


def test_unreachable_scheduler_raises_user_error(monkeypatch):
    connect_quickly = partial(cluster_module.connect_to_cluster, timeout=0.5)
    monkeypatch.setattr(cluster_module, "connect_to_cluster", connect_quickly)
    image = trained_model.write_scene("a.tif")

    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        with pytest.raises(api.UserError, match=f"Cannot reach a Dask scheduler at {address}"):
            api.classify(image, "model.hsimamba", "map.tif", scheduler=address)

    assert not os.path.exists("map.tif")
