"""The prompt to install the engine, in the real desktop."""

from pathlib import Path

import pytest

from support.desktop.launcher import launch_desktop


@pytest.mark.slow
def test_install_prompt_resumes_first_job_in_dialog_and_in_dock(tmp_path):
    script = Path(__file__).parent / "scenarios" / "install_scenario.py"
    accuracies = launch_desktop(script, tmp_path)
    assert accuracies["dialog"] > 0.97
    assert accuracies["dock"] > 0.97
