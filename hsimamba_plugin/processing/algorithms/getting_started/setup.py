"""The algorithm hsimamba:setup."""

from typing import Any
from urllib.parse import quote

from qgis.core import (
    Qgis,
    QgsNetworkAccessManager,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputString,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFile,
)

from ....core.feedback import Feedback
from ....runtime.environments import get_environments_directory
from ....runtime.install.builds import BUILDS, TorchBuild, find_nvidia_gpu, select_build
from ...algorithm import Algorithm, Results
from ...engine import get_plugin_data_directory, get_python_override
from ...inputs import InputArguments
from ...outputs import OutputArguments
from ...parameters import add_help, create_file_parameter


class Setup(Algorithm):
    """Installs or checks the engine."""

    NAME = "setup"
    TITLE = "Set up the engine"
    GROUP = "Getting started"
    HELP = (
        "Installs or checks the engine: the PyTorch process that trains and classifies.",
        "With the default settings, this only checks the engine, and logs a diagnosis for bug"
        " reports.",
        "Installing needs no administrator rights and leaves QGIS's Python untouched. Install"
        " again to repair or upgrade: the old engine is kept until the new one has passed a test"
        " computation.",
    )

    def shortHelpString(self) -> str:
        """Return the help text, with the installation directory."""
        directory = get_environments_directory(get_plugin_data_directory())
        return f"{super().shortHelpString()}\nThe engine is installed in {directory}"

    def declare_parameters(self) -> list[Any]:
        """Return the parameter and output definitions."""
        choices = [
            "Nothing: only check",
            *(build.summary for build in BUILDS),
            "Whichever of those suits this computer's graphics card and driver",
        ]
        behavior = QgsProcessingParameterFile.Behavior.Folder
        return [
            QgsProcessingParameterEnum("INSTALL", "Install", choices, defaultValue=0),
            add_help(
                create_file_parameter("PYTHON", "Existing Python interpreter", optional=True),
                "An interpreter with torch, numpy, safetensors and spectral is used directly. When"
                " installing, the private environment is created from it instead.",
            ),
            add_help(
                QgsProcessingParameterFile("WHEELS", "Folder of wheels", behavior, optional=True),
                "Install from these files, and download nothing.",
            ),
            QgsProcessingOutputBoolean("READY", "The engine works"),
            QgsProcessingOutputString("DIAGNOSIS", "Diagnosis"),
        ]

    def read_inputs(self, arguments: InputArguments) -> None:
        """Read QGIS's proxy settings."""
        self.proxy_url = get_qgis_proxy_url()

    def run_workflow(self, arguments: OutputArguments, feedback: Feedback) -> Results:
        """Install or check the engine."""
        from ....workflows.setup import set_up_engine

        is_ready, diagnosis = set_up_engine(
            get_plugin_data_directory(),
            build=_resolve_build(arguments.get_choice_index("INSTALL")),
            python=arguments.get_file("PYTHON"),
            wheel_directory=arguments.get_file("WHEELS"),
            python_override=get_python_override(),
            proxy=self.proxy_url,
            host_description=f"QGIS {Qgis.version()}",
            feedback=feedback,
        )
        return {"READY": is_ready, "DIAGNOSIS": diagnosis}


def _resolve_build(choice_index: int) -> TorchBuild | None:
    """Return the build for a choice of INSTALL, whose first is none and whose last is automatic."""
    explicit_choices = (None, *BUILDS)
    if choice_index < len(explicit_choices):
        return explicit_choices[choice_index]
    return select_build(find_nvidia_gpu())


def get_qgis_proxy_url() -> str:
    """Return the URL of the proxy in QGIS's options, or "". Call this on the main thread."""
    return format_proxy_url(QgsNetworkAccessManager.instance().fallbackProxy())


def format_proxy_url(proxy: Any) -> str:
    """Return the `QNetworkProxy` `proxy` as a URL for pip, or "" if it is not an HTTP proxy."""
    http_types = (proxy.ProxyType.HttpProxy, proxy.ProxyType.HttpCachingProxy)
    if proxy.type() not in http_types or not proxy.hostName():
        return ""
    user = quote(proxy.user(), safe="")
    password = quote(proxy.password(), safe="")
    credentials = f"{user}:{password}@" if user else ""
    return f"http://{credentials}{proxy.hostName()}:{proxy.port()}"
