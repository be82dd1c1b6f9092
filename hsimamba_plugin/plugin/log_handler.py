"""Forwards the package's log records to the HSIMamba tab of QGIS's Log Messages panel."""

import logging

from qgis.core import Qgis, QgsMessageLog

_PACKAGE_LOGGER = logging.getLogger(__name__.partition(".")[0])


class QgisLogHandler(logging.Handler):
    """A handler that is attached to the package's logger from its creation until `close`."""

    def __init__(self) -> None:
        super().__init__()
        _PACKAGE_LOGGER.addHandler(self)
        _PACKAGE_LOGGER.setLevel(logging.DEBUG)
        # Another plugin's handler on the root logger would repeat every record.
        _PACKAGE_LOGGER.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        """Write `record` to the panel, prefixed with its module's name."""
        is_warning = record.levelno >= logging.WARNING
        level = Qgis.MessageLevel.Warning if is_warning else Qgis.MessageLevel.Info
        module_name = record.name.partition(".")[2]
        text = f"{module_name}: {self.format(record)}"
        QgsMessageLog.logMessage(text, "HSIMamba", level, notifyUser=False)

    def close(self) -> None:
        """Detach the handler, and restore the logger's defaults."""
        _PACKAGE_LOGGER.removeHandler(self)
        _PACKAGE_LOGGER.setLevel(logging.NOTSET)
        _PACKAGE_LOGGER.propagate = True
        super().close()
