"""Entry point of `python -m hsimamba_plugin`, which runs the `hsimamba` command."""

import sys

from .cli import main

sys.exit(main())
