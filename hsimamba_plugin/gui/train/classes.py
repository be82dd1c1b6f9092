"""The table of classes, and the actions that edit them."""

import html
from enum import IntEnum
from functools import partial

from qgis.gui import QgsColorDialog
from qgis.PyQt.QtCore import QSignalBlocker, Qt
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import (
    QAbstractItemView,
    QFileDialog,
    QHeaderView,
    QMenu,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from ...workflows.labelling.legend import LegendEntry
from ...workflows.labelling.signatures import ClassSpectra
from ..state import DockState
from ..widgets.controls import create_action, create_row, create_swatch, create_tool_button

CLASS_SHORTCUTS = tuple("1234567890")  # the keys that select the first ten classes
_LEGEND_FILE_FILTER = (
    "Tables, maps and models (*.csv *.txt *.xlsx *.ods *.tif *.qml *.hsimamba);;All (*)"
)


class _Column(IntEnum):
    SHORTCUT = 0  # also shows the colour
    NAME = 1
    ROI_COUNT = 2
    PIXEL_COUNT = 3


class ClassPanel(QWidget):
    """Lists the classes with their ROI and pixel counts. The selected row is the current class.

    Args:
        state: The dock's state.
    """

    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state = state
        self._class_spectra = ClassSpectra()
        self.table = _create_table()

        self.add_action = create_action(self, "symbologyAdd.svg", "Add Class", self._add_class)
        self.delete_action = create_action(
            self, "symbologyRemove.svg", "Delete Class and Its ROIs", self._delete_class
        )
        self.rename_action = create_action(
            self, "mActionEditTable.svg", "Rename Class", self._edit_name
        )
        self.recolour_action = create_action(
            self, "mIconColorWheel.svg", "Change Colour…", self._choose_color
        )
        self.merge_action = create_action(
            self, "mActionMergeFeatures.svg", "Merge Into", lambda: None
        )
        self.merge_menu = QMenu(self)
        self.merge_action.setMenu(self.merge_menu)
        self.load_legend_action = create_action(
            self, "mActionFileOpen.svg", "Load a Legend…", self._load_legend
        )
        simple_actions = [
            self.add_action,
            self.delete_action,
            self.rename_action,
            self.recolour_action,
        ]
        self.table.addActions([*simple_actions, self.merge_action])

        buttons = [create_tool_button(action) for action in simple_actions]
        merge_button = create_tool_button(self.merge_action)
        merge_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        legend_button = create_tool_button(self.load_legend_action)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.table)
        layout.addLayout(create_row(*buttons, merge_button, None, legend_button))

        self.table.currentCellChanged.connect(self.select_class)
        self.table.cellChanged.connect(self._rename_class)
        self.table.cellDoubleClicked.connect(self._handle_double_click)
        self.merge_menu.aboutToShow.connect(self._populate_merge_menu)
        state.changed.connect(self._update_widgets)
        state.current_class_changed.connect(self._update_widgets)

    def select_class(self, row: int, *_: int) -> None:
        """Make the class in `row` the current class, if there is such a row."""
        classes = self._state.classes
        if 0 <= row < len(classes) and classes[row] != self._state.current_class:
            self._state.set_current_class(classes[row])

    def set_class_spectra(self, class_spectra: ClassSpectra) -> None:
        """Show the pixel counts of `class_spectra`."""
        self._class_spectra = class_spectra
        self._update_widgets()

    def _update_widgets(self) -> None:
        classes = self._state.classes
        current_class = self._state.current_class
        with QSignalBlocker(self.table):
            self.table.setRowCount(len(classes))
            for row, entry in enumerate(classes):
                self._update_row(row, entry)
            if current_class and self.table.currentRow() != classes.index(current_class):
                self.table.setCurrentCell(classes.index(current_class), _Column.NAME)
        for action in (self.add_action, self.load_legend_action):
            action.setEnabled(bool(self._state.image_layer))
        for action in (self.delete_action, self.rename_action, self.recolour_action):
            action.setEnabled(len(classes) >= 1)
        self.merge_action.setEnabled(len(classes) >= 2)

    def _update_row(self, row: int, entry: LegendEntry) -> None:
        """Update the existing cells, as replacing them would discard a name that is being typed."""
        shortcut_cell = self._get_cell(row, _Column.SHORTCUT)
        shortcut_cell.setText(CLASS_SHORTCUTS[row] if row < len(CLASS_SHORTCUTS) else "")
        if shortcut_cell.toolTip() != entry.color:
            shortcut_cell.setIcon(create_swatch(entry.color))
            shortcut_cell.setToolTip(entry.color)

        name_cell = self._get_cell(row, _Column.NAME)
        name_cell.setText(entry.name)
        name_cell.setToolTip(f"<p>{html.escape(entry.name)}</p>")

        signature = self._class_spectra.signatures.get(entry.key)
        pixel_count = signature.pixel_count if signature and entry.feature_ids else 0
        self._get_cell(row, _Column.ROI_COUNT).setText(f"{len(entry.feature_ids):,}")
        self._get_cell(row, _Column.PIXEL_COUNT).setText(f"{pixel_count:,}")

    def _get_cell(self, row: int, column: _Column) -> QTableWidgetItem:
        """Return a cell, after creating it if necessary."""
        cell = self.table.item(row, column)
        if cell is None:
            cell = QTableWidgetItem()
            if column != _Column.NAME:
                cell.setFlags(cell.flags() & ~Qt.ItemFlag.ItemIsEditable)
            if column in (_Column.ROI_COUNT, _Column.PIXEL_COUNT):
                cell.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            self.table.setItem(row, column, cell)
        return cell

    def _add_class(self) -> None:
        self.table.setFocus()  # commits a name that is being typed
        with self._state.report_errors():
            self._state.add_class()
            self._edit_name()

    def _load_legend(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Load a Legend", "", _LEGEND_FILE_FILTER)
        if path:
            with self._state.report_errors():
                self._state.load_legend(path)

    def _edit_name(self) -> None:
        self.table.editItem(self._get_cell(self.table.currentRow(), _Column.NAME))

    def _rename_class(self, row: int, column: int) -> None:
        state = self._state
        if state.roi_editor:
            name = self._get_cell(row, _Column.NAME).text()
            with state.report_errors():
                state.set_current_class(state.roi_editor.rename_class(state.classes[row], name))
        self._update_widgets()  # restores the old name if the new one was rejected

    def _handle_double_click(self, row: int, column: int) -> None:
        if column == _Column.SHORTCUT:
            self._choose_color()

    def _choose_color(self) -> None:
        state = self._state
        entry = state.current_class
        if entry is None:
            return
        color = QgsColorDialog.getColor(QColor(entry.color), self, "Class Colour")
        if color.isValid() and state.roi_editor:
            with state.report_errors():
                state.roi_editor.recolour_class(entry, color.name())

    def _delete_class(self) -> None:
        state = self._state
        if state.roi_editor and state.current_class:
            with state.report_errors():
                state.roi_editor.delete_class(state.current_class)

    def _populate_merge_menu(self) -> None:
        self.merge_menu.clear()
        for entry in self._state.classes:
            if entry != self._state.current_class:
                text = entry.name.replace("&", "&&")  # a single & would mark a mnemonic
                action = self.merge_menu.addAction(create_swatch(entry.color), text)
                action.triggered.connect(partial(self._merge_into, entry))

    def _merge_into(self, target: LegendEntry, *_: bool) -> None:
        state = self._state
        if state.roi_editor and state.current_class:
            with state.report_errors():
                state.roi_editor.merge_classes(state.current_class, target)
                state.set_current_class(target)


def _create_table() -> QTableWidget:
    table = QTableWidget(0, len(_Column), showGrid=False, wordWrap=False, tabKeyNavigation=False)
    table.setHorizontalHeaderLabels(["Key", "Class", "ROIs", "Pixels"])
    table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    triggers = QAbstractItemView.EditTrigger
    table.setEditTriggers(triggers.DoubleClicked | triggers.EditKeyPressed)
    table.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    row_height = table.fontMetrics().height() + 4
    table.verticalHeader().hide()
    table.verticalHeader().setMinimumSectionSize(row_height)
    table.verticalHeader().setDefaultSectionSize(row_height)
    table.setMinimumHeight(6 * row_height)
    table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)

    header = table.horizontalHeader()
    header.setHighlightSections(False)
    header.setMinimumSectionSize(row_height)
    widest_texts = {
        _Column.SHORTCUT: "00000",
        _Column.ROI_COUNT: "00000",
        _Column.PIXEL_COUNT: "000,000",
    }
    for column, text in widest_texts.items():
        header.resizeSection(column, table.fontMetrics().horizontalAdvance(text) + 6)
    header.setSectionResizeMode(_Column.NAME, QHeaderView.ResizeMode.Stretch)
    return table
