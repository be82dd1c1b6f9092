"""Runs the real QGIS desktop under Xvfb."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run_desktop(script, directory, timeout=400, **environment):
    """Run `script` in QGIS, with a new profile in `directory`, until the script closes QGIS."""
    settings_directory = directory / "profiles" / "default" / "QGIS"
    settings_directory.mkdir(parents=True)
    shutil.copy(ROOT / "scripts" / "profile.ini", settings_directory / "QGIS3.ini")
    command = ["xvfb-run", "-a", "-s", "-screen 0 1400x1000x24", "timeout", str(timeout)]
    command += [ROOT / "dev", "qgis", "--profiles-path", directory, "--code", script]
    subprocess.run(command, env={**os.environ, **environment}, check=True)
