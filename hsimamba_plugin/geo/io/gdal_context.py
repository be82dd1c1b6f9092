"""Scoped changes to GDAL's error handling and configuration, which other plugins share."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from osgeo import gdal, ogr, osr

from ...core.errors import UserError

log = logging.getLogger(__name__)


class _ProcessWideExceptions:
    """Enables exceptions before GDAL 3.7, where all threads share the setting.

    The context is reference-counted, so the last thread to exit restores the setting.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reference_count = 0
        self._restore_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._reference_count += 1
            for module in (gdal, ogr, osr):
                if not module.GetUseExceptions():
                    module.UseExceptions()
                    self._restore_stack.callback(module.DontUseExceptions)

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            self._reference_count -= 1
            if not self._reference_count:
                self._restore_stack.close()


_PROCESS_WIDE_EXCEPTIONS = _ProcessWideExceptions()


@contextmanager
def translate_gdal_errors(prefix: str) -> Iterator[None]:
    """Convert GDAL's failures to `UserError`, as a context manager or a decorator.

    Args:
        prefix: Start of the error message, such as "Cannot read a.tif". GDAL's reason follows it.
    """
    with ExitStack() as stack:
        if hasattr(gdal, "ExceptionMgr"):
            for module in (gdal, ogr, osr):
                stack.enter_context(module.ExceptionMgr(useExceptions=True))
        else:
            stack.enter_context(_PROCESS_WIDE_EXCEPTIONS)
        gdal.PushErrorHandler("CPLQuietErrorHandler")
        stack.callback(gdal.PopErrorHandler)
        try:
            yield
        except RuntimeError as error:
            log.debug("%s: %s", prefix, error)
            lines = str(error).strip().splitlines() or ["unknown error"]
            reason = lines[-1].removeprefix("May be caused by: ").rstrip(".")
            raise UserError(f"{prefix}: {reason}.") from error


@contextmanager
def suppress_gdal_errors() -> Iterator[None]:
    """Ignore GDAL's errors, for closing a dataset: a destructor can only print a traceback."""
    with ExitStack() as stack:
        if hasattr(gdal, "ExceptionMgr"):
            stack.enter_context(gdal.ExceptionMgr(useExceptions=False))
        gdal.PushErrorHandler("CPLQuietErrorHandler")
        stack.callback(gdal.PopErrorHandler)
        yield


@contextmanager
def override_gdal_options(**options: str) -> Iterator[None]:
    """Set GDAL configuration `options` for the current thread, and restore them on exit."""
    previous_options = {key: gdal.GetThreadLocalConfigOption(key, None) for key in options}
    try:
        for key, value in options.items():
            gdal.SetThreadLocalConfigOption(key, value)
        yield
    finally:
        for key, value in previous_options.items():
            gdal.SetThreadLocalConfigOption(key, value)


def list_vector_layers(dataset: gdal.Dataset) -> list[ogr.Layer]:
    """Return the vector layers of `dataset`, which are valid only while it stays open."""
    return [dataset.GetLayerByIndex(index) for index in range(dataset.GetLayerCount())]
