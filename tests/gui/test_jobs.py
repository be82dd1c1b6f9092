"""The dock's background jobs."""

import threading

import pytest
from qgis.PyQt.QtCore import QObject

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.gui.jobs import JobQueue
from support.desktop.events import wait_until


@pytest.fixture
def jobs(qgis_app):
    parent = QObject()
    queue = JobQueue(parent)
    yield queue
    queue.close()


def test_enqueue_job_delivers_results_in_order_on_main_thread(jobs):
    deliveries = []
    for number in range(3):
        jobs.enqueue_job(
            lambda _, number=number: number,
            lambda result: deliveries.append((result, threading.current_thread())),
        )
    wait_until(lambda: not jobs.is_busy)
    assert deliveries == [(number, threading.main_thread()) for number in range(3)]


def test_start_job_discards_earlier_results(jobs):
    results = []
    jobs.start_job(lambda _: "old", results.append)
    jobs.start_job(lambda _: "new", results.append)
    wait_until(lambda: not jobs.is_busy)
    assert results == ["new"]


def test_failed_signal_names_option_by_dock_label(jobs):
    def raise_error(feedback):
        raise UserError("There is no such class.", options={"keep": "Road"})

    messages = []
    jobs.failed.connect(messages.append)
    jobs.start_job(raise_error, messages.append)
    jobs.wait_for_results()
    assert messages == ['But keep "Road": There is no such class.']
