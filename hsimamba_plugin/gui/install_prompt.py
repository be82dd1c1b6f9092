"""The prompt to install the engine, shown in the dock or in a dialog before an algorithm runs."""

import time
from typing import Any

from qgis.PyQt.QtCore import QObject, Qt, QThread, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QDialog, QProgressBar, QPushButton, QVBoxLayout, QWidget

from ..core.feedback import Feedback
from ..processing.algorithms.getting_started.setup import get_qgis_proxy_url
from ..processing.engine import get_plugin_data_directory
from ..runtime.environments import get_environments_directory
from ..runtime.install.builds import BUILDS, TorchBuild, find_nvidia_gpu, select_build
from ..workflows.setup import set_up_engine
from .jobs import JobQueue
from .widgets.controls import MessageLabel, create_row, load_icon

# How long a declined prompt suppresses further ones, so that a batch does not prompt for each row.
_COOLDOWN_SECONDS = 5


class InstallPrompt(QWidget):
    """States the size of the engine, lets the user choose a PyTorch build, and installs it.

    Args:
        dismissible: Whether the Cancel button is also shown while no installation runs.

    Attributes:
        jobs: Runs the installation.
        installed: Signal that the engine is ready.
        declined: Signal that the user pressed Cancel.
    """

    installed = pyqtSignal()
    declined = pyqtSignal()

    def __init__(self, *, dismissible: bool = False) -> None:
        super().__init__()
        self._dismissible = dismissible
        self._has_started_gpu_detection = False
        self._gpu_detection_jobs = JobQueue(self)
        self.jobs = JobQueue(self)

        self.description_label = MessageLabel()
        self.error_label = MessageLabel()
        self.build_combo = QComboBox()
        self.build_combo.addItems([build.title for build in BUILDS])
        self.progress_bar = QProgressBar()
        self.install_button = QPushButton(load_icon("setup"), "Set Up")
        self.cancel_button = QPushButton("Cancel")
        layout = QVBoxLayout(self)
        layout.addWidget(self.description_label)
        layout.addWidget(self.build_combo)
        layout.addWidget(self.progress_bar)
        layout.addWidget(self.error_label)
        layout.addLayout(create_row(None, self.install_button, self.cancel_button))

        self.build_combo.currentIndexChanged.connect(self._update_widgets)
        self.build_combo.activated.connect(self._gpu_detection_jobs.cancel)
        self.install_button.clicked.connect(self._start_installation)
        self.cancel_button.clicked.connect(self._cancel_installation)
        self.jobs.progress_changed.connect(self.progress_bar.setValue)
        self.jobs.busy_changed.connect(self._update_widgets)
        self.jobs.failed.connect(self.error_label.set_text)
        self._update_widgets()

    def showEvent(self, event: Any) -> None:
        """Preselect the build for this computer's GPU when the prompt is first shown."""
        if not self._has_started_gpu_detection:
            self._has_started_gpu_detection = True
            self._gpu_detection_jobs.start_job(
                lambda _: select_build(find_nvidia_gpu()), self._preselect_build
            )

    def shut_down(self) -> None:
        """Cancel any installation, which then removes its files."""
        self._gpu_detection_jobs.close()
        self.jobs.close()

    def _preselect_build(self, build: TorchBuild) -> None:
        self.build_combo.setCurrentIndex(BUILDS.index(build))

    def _update_widgets(self) -> None:
        build = BUILDS[self.build_combo.currentIndex()]
        self.description_label.set_text(
            "HSIMamba needs its engine, PyTorch, to train and classify. Setting it up, once, "
            f"downloads up to {build.download_mb / 1000:g} GB and takes up to "
            f"{build.disk_mb / 1000:g} GB in your user directory. QGIS itself is not changed."
        )
        directory = get_environments_directory(get_plugin_data_directory())
        self.description_label.setToolTip(str(directory))
        is_installing = self.jobs.is_busy
        self.progress_bar.setVisible(is_installing)
        self.cancel_button.setVisible(is_installing or self._dismissible)
        self.build_combo.setEnabled(not is_installing)
        self.install_button.setEnabled(not is_installing)

    def _start_installation(self) -> None:
        build = BUILDS[self.build_combo.currentIndex()]
        data_directory = get_plugin_data_directory()
        proxy_url = get_qgis_proxy_url()

        def install_engine(feedback: Feedback) -> None:
            set_up_engine(data_directory, build=build, proxy=proxy_url, feedback=feedback)

        self._gpu_detection_jobs.cancel()
        self.error_label.set_text("")
        self.progress_bar.setValue(0)
        self.jobs.start_job(install_engine, lambda _: self.installed.emit())

    def _cancel_installation(self) -> None:
        self.jobs.cancel()
        self.declined.emit()


class InstallDialogLauncher(QObject):
    """Shows the install prompt in a modal dialog, on behalf of a caller on any thread.

    Args:
        main_window: The parent of the dialog.
    """

    _dialog_requested = pyqtSignal()

    def __init__(self, main_window: Any) -> None:
        super().__init__(main_window)
        self._main_window = main_window
        self._cooldown_end = 0.0
        self._was_accepted = False
        self._dialog_requested.connect(self._run_dialog, Qt.ConnectionType.BlockingQueuedConnection)

    def prompt_user(self) -> bool:
        """Block until the dialog closes, and return whether the engine was installed."""
        if time.monotonic() < self._cooldown_end:
            return False
        if QThread.currentThread() == self.thread():
            self._run_dialog()
        else:
            self._dialog_requested.emit()
        return self._was_accepted

    def _run_dialog(self) -> None:
        dialog = QDialog(self._main_window, windowTitle="Set Up HSIMamba")
        prompt = InstallPrompt(dismissible=True)
        QVBoxLayout(dialog).addWidget(prompt)
        dialog.setMinimumWidth(dialog.fontMetrics().horizontalAdvance("0" * 56))
        prompt.installed.connect(dialog.accept)
        prompt.declined.connect(dialog.reject)
        self._was_accepted = bool(dialog.exec())
        prompt.shut_down()
        dialog.deleteLater()
        if not self._was_accepted:
            self._cooldown_end = time.monotonic() + _COOLDOWN_SECONDS
