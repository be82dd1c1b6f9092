"""HSIMamba for QGIS: hyperspectral classification.

This module and plugin/unsupported.py must also run on Python versions below the minimum, in order
to report that they are unsupported.
"""

import sys
from typing import Any

from .core.package import MIN_PYTHON_VERSION, __version__

__all__ = ["__version__", "classFactory"]


def classFactory(iface: Any) -> Any:
    """Return the plugin object for the QGIS interface `iface`, which is None in qgis_process.

    This is QGIS's entry point. Its imports are deferred, as the package also runs without QGIS.
    """
    if sys.version_info < MIN_PYTHON_VERSION:
        from .plugin.unsupported import Unsupported

        return Unsupported(iface)
    from .plugin.main import Plugin

    return Plugin(iface)
