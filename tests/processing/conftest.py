import pytest
from qgis.core import QgsProject


@pytest.fixture(autouse=True)
def clear_project(request):
    """Remove the layers that a test loaded into the global project."""
    yield
    if "qgis_app" in request.fixturenames:
        QgsProject.instance().clear()


@pytest.fixture(scope="session")
def build_qgis_process_command(root):
    """A function that returns the command line that runs an algorithm in qgis_process."""

    def build_command(algorithm_name, parameters, json_output=True):
        flags = ["--json"] if json_output else []
        assignments = [f"{name}={value}" for name, value in parameters.items()]
        algorithm_id = f"hsimamba:{algorithm_name}"
        return [root / "dev", "process", *flags, "run", algorithm_id, "--", *assignments]

    return build_command
