"""Runs Qt's event loop from synchronous test code."""

import time

from qgis.PyQt.QtCore import QEventLoop, QTimer


def run_event_loop(milliseconds=1):
    """Run the event loop for `milliseconds`. The default lets zero-interval timers fire."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(condition, timeout=120):
    """Run the event loop until `condition()` is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} s"
        run_event_loop(10)
