"""The substitute for the plugin on a Python that is too old. It must run on such versions."""

import sys
from typing import Any

from qgis.core import Qgis, QgsMessageLog

from ..core.package import MIN_PYTHON_VERSION


class Unsupported:
    """A plugin that only tells the user which QGIS to install.

    Args:
        iface: QGIS's interface, or None under qgis_process.
    """

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        current_version = ".".join(map(str, sys.version_info[:2]))
        required_version = ".".join(map(str, MIN_PYTHON_VERSION))
        self._message = (
            f"This QGIS has Python {current_version}, and HSIMamba needs {required_version} or "
            "later. Install QGIS 3.44 or later from qgis.org; on Linux, use Debian 12, Ubuntu "
            "24.04 or later, or the QGIS of conda-forge."
        )

    def initProcessing(self) -> None:
        """Write the message to the log."""
        QgsMessageLog.logMessage(self._message, "HSIMamba", Qgis.MessageLevel.Critical)

    def initGui(self) -> None:
        """Show the message in the message bar."""
        self._iface.messageBar().pushCritical("HSIMamba", self._message)

    def unload(self) -> None:
        """Do nothing, as nothing was added to QGIS."""
