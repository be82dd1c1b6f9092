"""Speed and memory benchmarks. docs/methods/speed.md describes them."""

import sys
from pathlib import Path

# The benchmarks share the tests' factories and desktop driver, in the package `support`.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
