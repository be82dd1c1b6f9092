"""Icons, actions, layouts and small widgets."""

from collections.abc import Callable
from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor, QIcon, QPixmap
from qgis.PyQt.QtWidgets import QAction, QComboBox, QHBoxLayout, QLabel, QToolButton, QWidget

from ...processing.algorithm import get_icon_path


def load_icon(name: str) -> QIcon:
    """Return the plugin's icon `name`, or that of QGIS's theme if `name` has a file extension."""
    return QgsApplication.getThemeIcon(name) if "." in name else QIcon(get_icon_path(name))


def create_swatch(color: str) -> QIcon:
    """Return a square icon filled with `color`."""
    pixmap = QPixmap(14, 14)
    pixmap.fill(QColor(color))
    return QIcon(pixmap)


def create_action(
    parent: Any, icon_name: str, text: str, on_triggered: Callable[[], object]
) -> QAction:
    """Return an action with an icon.

    Args:
        parent: The Qt owner.
        icon_name: A name that `load_icon` accepts.
        text: The menu text and default tooltip.
        on_triggered: Called without arguments when the action is triggered.
    """
    action = QAction(load_icon(icon_name), text, parent)
    action.triggered.connect(lambda: on_triggered())  # drops the `checked` argument
    return action


def create_tool_button(action: QAction) -> QToolButton:
    """Return a flat button that triggers `action`."""
    button = QToolButton(autoRaise=True)
    button.setDefaultAction(action)
    return button


def create_row(*widgets: QWidget | None) -> QHBoxLayout:
    """Return a horizontal layout of `widgets`, in which None inserts a stretch."""
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget)
    return layout


def make_shrinkable(combo_box: QComboBox) -> None:
    """Prevent long items of `combo_box` from widening the dock."""
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(6)


class MessageLabel(QLabel):
    """A label for plain, wrapped text that is hidden while it is empty."""

    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.PlainText, visible=False)
        self.setMinimumWidth(1)  # a long path must not widen the dock

    def set_text(self, text: str) -> None:
        """Show `text`, or hide the label if it is empty."""
        self.setText(text)
        self.setVisible(bool(text))
