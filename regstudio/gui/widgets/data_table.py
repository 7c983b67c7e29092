"""A table model and view for a `Dataset`. Only visible cells are formatted, so any size is fast."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelectionModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QIcon
from PySide6.QtWidgets import QHeaderView, QTableView

from regstudio.core import formatting
from regstudio.core.arrays import Ints, Mask
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.gui import theme
from regstudio.gui.widgets.text import format_tooltip

Index = QModelIndex | QPersistentModelIndex
NO_INDEX = QModelIndex()
KIND_NAMES = {"numeric": "Number", "categorical": "Category", "datetime": "Date", "text": "Text"}

_ROLE, _ALIGN = Qt.ItemDataRole, Qt.AlignmentFlag
_DISPLAY, _EDIT, _TOOLTIP = int(_ROLE.DisplayRole), int(_ROLE.EditRole), int(_ROLE.ToolTipRole)
_ALIGNMENT = int(_ROLE.TextAlignmentRole)
_FOREGROUND = int(_ROLE.ForegroundRole)
_BACKGROUND = int(_ROLE.BackgroundRole)
_SUPPORTED_ROLES = frozenset({_DISPLAY, _EDIT, _TOOLTIP, _ALIGNMENT, _FOREGROUND, _BACKGROUND})
_LEFT, _RIGHT = _ALIGN.AlignLeft | _ALIGN.AlignVCenter, _ALIGN.AlignRight | _ALIGN.AlignVCenter
_FLAGS = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
_MAX_DECIMALS, _MAX_MEASURED_COLUMNS, _MAX_CELL_LENGTH = 6, 60, 200


def get_column_icon(column: Column) -> QIcon:
    if column.ambiguity:
        return theme.get_icon("warning", "warning")
    return theme.get_icon("key" if column.exclusion_reason == "identifier" else column.kind)


def format_column_tooltip(column: Column) -> str:
    details = [KIND_NAMES[column.kind]]
    details += [formatting.format_count(len(column.levels), "level")] if column.is_coded else []
    details += [f"{column.missing_count:,} missing"] if column.missing_count else []
    reason = column.exclusion_reason and f"Left out by default: {column.exclusion_reason}"
    return "\n".join(filter(None, [column.name, column.label, " · ".join(details), reason]))


class DatasetModel(QAbstractTableModel):
    # Arguments: the column name, the dataset row index and the entered text.
    cell_edited = Signal(str, int, str)

    def __init__(self, parent: QObject, editable: bool) -> None:
        super().__init__(parent)
        self.table = Dataset(())
        # Dataset row indices in display order, or None for all rows in their original order.
        self.order: Ints | None = None
        self._flags = _FLAGS | Qt.ItemFlag.ItemIsEditable if editable else _FLAGS
        self._used_mask: Mask | None = None
        self._selection: Ints = np.zeros(0, np.int64)
        self._target = ""
        self._decimals: WeakKeyDictionary[Column, int | None] = WeakKeyDictionary()

    def set_table(self, table: Dataset, order: Ints | None = None) -> bool:
        """Set the table and row order, and return whether a change of shape reset the model."""
        row_count = table.row_count if order is None else len(order)
        if needs_reset := (row_count, len(table.columns)) != (self.rowCount(), self.columnCount()):
            self.beginResetModel()
        if table.row_count != self.table.row_count:
            self._used_mask = None
        self.table, self.order = table, order
        if needs_reset:
            self.endResetModel()
        return needs_reset

    def set_row_states(self, used_mask: Mask | None, selection: Ints, target: str) -> None:
        self._used_mask = (
            used_mask if used_mask is not None and len(used_mask) == self.table.row_count else None
        )
        self._selection, self._target = selection, target

    def to_source_row(self, view_row: int) -> int:
        return view_row if self.order is None else int(self.order[view_row])

    def rowCount(self, parent: Index = NO_INDEX) -> int:
        return 0 if parent.isValid() else self.table.row_count if self.order is None else len(self.order)

    def columnCount(self, parent: Index = NO_INDEX) -> int:
        return 0 if parent.isValid() else len(self.table.columns)

    def flags(self, index: Index) -> Qt.ItemFlag:
        return self._flags

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        if role not in _SUPPORTED_ROLES:
            return None
        column = self.table.columns[index.column()]
        if role == _ALIGNMENT:
            return _LEFT if column.is_coded else _RIGHT
        row = self.to_source_row(index.row())
        if role == _DISPLAY:
            # The padding separates a right-aligned number from left-aligned text in the next column.
            return f" {self.format_cell(column, row)} "
        if role == _FOREGROUND:
            return self._get_text_color(row)
        if role == _BACKGROUND:
            position = self._selection.searchsorted(row)
            is_selected = position < len(self._selection) and self._selection[position] == row
            return QColor(theme.get_colors().selected) if is_selected else None
        return (
            format_cell(column, row)
            if role == _EDIT
            else format_tooltip(format_cell(column, row)[:2000] or "Missing")
        )

    def setData(self, index: Index, value: Any, role: int = _EDIT) -> bool:
        column, row = self.table.columns[index.column()], self.to_source_row(index.row())
        if str(value) != format_cell(column, row):
            self.cell_edited.emit(column.name, row, str(value))
        return True

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation == Qt.Orientation.Vertical:
            if role not in (_DISPLAY, _TOOLTIP) or not 0 <= section < self.rowCount():
                return _RIGHT if role == _ALIGNMENT else None
            row = self.to_source_row(section)
            is_excluded = self._used_mask is not None and not self._used_mask[row]
            if role == _TOOLTIP:
                return "This row is left out of the fit." if is_excluded else None
            return f"{'× ' * is_excluded}{row + 1:,}"
        if not 0 <= section < len(self.table.columns):
            return None
        column = self.table.columns[section]
        if role == _ROLE.DecorationRole:
            return (
                theme.get_icon("target", "accent") if column.name == self._target else get_column_icon(column)
            )
        if role == _ALIGNMENT:
            return _LEFT
        if role == _TOOLTIP:
            return format_tooltip(format_column_tooltip(column))
        return column.name if role == _DISPLAY else None

    def format_cell(self, column: Column, row: int) -> str:
        """Return a cell's display text. A column's numbers have equal decimals, so that they align."""
        value = column.values[row]
        if column.kind != "numeric" or value != value:
            return format_cell(column, row)[:_MAX_CELL_LENGTH].replace("\n", " ") or formatting.MISSING
        if column not in self._decimals:
            self._decimals[column] = _infer_decimals(column)
        decimals = self._decimals[column]
        if decimals is None or abs(value) >= 1e15:
            return formatting.format_number(float(value), 6)
        text = f"{value:.{decimals}f}"
        return (
            text if abs(float(text) - value) <= 1e-3 * abs(value) else formatting.format_number(float(value))
        )

    def _get_text_color(self, row: int) -> QColor | None:
        return (
            QColor(theme.get_colors().faint_text)
            if self._used_mask is not None and not self._used_mask[row]
            else None
        )


def _infer_decimals(column: Column) -> int | None:
    sample = column.values[:: 1 + len(column.values) // 2000]
    magnitudes = np.abs(sample[~np.isnan(sample) & (sample != 0)])
    if not len(magnitudes):
        return 0
    if not 1e-4 <= (median := float(np.median(magnitudes))) <= magnitudes.max() < 1e15:
        return None
    for decimals in range(_MAX_DECIMALS + 1):
        if (np.round(magnitudes, decimals) == magnitudes).all():
            return decimals
    return max(2, 4 - int(np.floor(np.log10(median))))


class _Header(QHeaderView):
    def __init__(self, orientation: Qt.Orientation, view: QTableView) -> None:
        super().__init__(orientation, view)
        self.setSectionsClickable(True)
        self.setHighlightSections(True)

    def sizeHint(self) -> QSize:
        # All sections have the same size, so measure one instead of Qt's default of 2,000.
        return self.sectionSizeFromContents(0) if self.count() else QSize(0, 0)


class DatasetView(QTableView):
    def __init__(self, name: str, editable: bool = False) -> None:
        super().__init__()
        self.table_model = DatasetModel(self, editable)
        self.setHorizontalHeader(_Header(Qt.Orientation.Horizontal, self))
        self.setVerticalHeader(_Header(Qt.Orientation.Vertical, self))
        self.setModel(self.table_model)
        self.setAccessibleName(name)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        column_header, row_header = self.horizontalHeader(), self.verticalHeader()
        column_header.setDefaultSectionSize(110)
        column_header.setTextElideMode(Qt.TextElideMode.ElideRight)
        row_header.setDefaultSectionSize(self.fontMetrics().height() + theme.S)
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        for header in (column_header, row_header):
            # Give each header its own selection model. With the view's, each repaint queries every selected
            # cell.
            header.setSelectionModel(QItemSelectionModel(self.table_model, self))

    def show_table(self, table: Dataset, order: Ints | None = None) -> None:
        header, previous_table = self.horizontalHeader(), self.table_model.table
        previous_widths = {
            name: header.sectionSize(index)
            for index, name in enumerate(previous_table.names[:_MAX_MEASURED_COLUMNS])
        }
        scroll_position = self.horizontalScrollBar().value()
        needs_reset = self.table_model.set_table(table, order)
        if needs_reset or table.names != previous_table.names:
            self._fit_columns(previous_widths if table.source is previous_table.source else {})
            self.updateGeometries()
            self.horizontalScrollBar().setValue(
                scroll_position if table.source is previous_table.source else 0
            )
        self.verticalHeader().setFixedWidth(
            self.fontMetrics().horizontalAdvance(f"× {table.row_count:,}") + theme.L
        )
        self.repaint_all()

    def repaint_all(self) -> None:
        for widget in (self, self.horizontalHeader(), self.verticalHeader()):
            widget.viewport().update()

    def _fit_columns(self, previous_widths: Mapping[str, int]) -> None:
        measure, table = self.fontMetrics().horizontalAdvance, self.table_model.table
        rows = range(0, table.row_count, 1 + table.row_count // 12)
        for index, column in enumerate(table.columns[:_MAX_MEASURED_COLUMNS]):
            width = previous_widths.get(column.name) or max(
                int(1.12 * measure(column.name)) + 44,
                *(measure(self.table_model.format_cell(column, row)) + 24 for row in rows),
            )
            self.setColumnWidth(index, width if column.name in previous_widths else min(width, 260))
