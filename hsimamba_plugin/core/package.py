"""The plugin's version, location and minimum Python version.

This module must also import on Python versions below that minimum.
"""

from pathlib import Path

__version__ = "0.2.0"  # equal to the version in metadata.txt

PACKAGE_DIRECTORY = Path(__file__).absolute().parents[1]
MIN_PYTHON_VERSION = (3, 11)  # docs/guide/install.md gives the reason
