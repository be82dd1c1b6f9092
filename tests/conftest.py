import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).resolve().parent.parent
# For `benchmarks`. Last, so that the tree that ./dev assembles precedes the package's source.
sys.path.append(str(ROOT))

HAS_QGIS = find_spec("qgis") is not None
collect_ignore = [] if HAS_QGIS else ["gui", "processing"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def list_open_files():
    paths = set()
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):  # another thread may have closed it
            paths.add(os.readlink(descriptor))
    return paths


@pytest.fixture(autouse=True)
def forbid_moving_open_outputs(monkeypatch):
    """Fail if a staged output is still open when it is committed, which Windows would reject."""
    replace = os.replace

    def replace_if_closed(source, destination, **options):
        if ".hsimamba-staging-" in str(source):
            assert os.path.realpath(source) not in list_open_files(), f"{source} is still open"
        replace(source, destination, **options)

    monkeypatch.setattr(os, "replace", replace_if_closed)


@pytest.fixture(autouse=True)
def restore_denormals():
    """Undo the engine's flushing of denormal numbers, which crashes scipy's k-d tree."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture(scope="session")
def root():
    """The repository's root directory."""
    return ROOT


@pytest.fixture(scope="session")
def data():
    """The directory of real scenes, which are not part of the project."""
    directory = Path(os.environ.get("HSIMAMBA_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no real scenes: set HSIMAMBA_DATA")
    return directory


@pytest.fixture(scope="session")
def qgis_app(tmp_path_factory):
    """A headless QGIS with Processing, in a temporary profile."""
    if not HAS_QGIS:
        pytest.skip("no QGIS in this environment")
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = str(tmp_path_factory.mktemp("profile"))
    from qgis.core import QgsApplication, QgsProject
    from qgis.PyQt import sip

    app = QgsApplication([], True)
    app.initQgis()
    # It is never shut down: that would destroy GDAL's drivers under the datasets of other tests.
    sip.transferto(app, None)
    from processing.core.Processing import Processing

    Processing.initialize()
    yield app
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def provider(qgis_app):
    """The plugin's provider, registered as under qgis_process."""
    from hsimamba_plugin import classFactory

    plugin = classFactory(None)
    plugin.initProcessing()
    yield plugin.provider
    plugin.unload()


@pytest.fixture
def engine_job():
    """An engine job that runs in this process."""
    from hsimamba_plugin.core.feedback import SILENT
    from hsimamba_plugin.runtime.local import LocalEngine

    with LocalEngine().job(SILENT) as job:
        yield job
