"""Widgets that display a report `Table`, with sorting, copying and linked row selection."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QGuiApplication, QKeyEvent, QKeySequence, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import QDialog, QMenu, QSizePolicy, QTableView, QWidget

from regstudio.gui import theme
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.controls import make_button, make_icon_button
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox
from regstudio.gui.widgets.text import format_tooltip, make_label, set_role
from regstudio.report.document import Cell, Table
from regstudio.report.table_text import to_latex, to_markdown, to_tsv

Index = QModelIndex | QPersistentModelIndex

_ROOT = QModelIndex()
_ROW_HEIGHT = 26
_PADDING = 18
_MAX_MEASURED_ROWS, _MAX_SCANNED_ROWS = 40, 4_000
_MIN_WRAPPED_WIDTH, _MAX_WRAPPED_COLUMNS = 210, 14
_MAX_INLINE_ROWS = 30
_COPY_FORMATTERS = {
    "Copy for a spreadsheet": to_tsv,
    "Copy as Markdown": to_markdown,
    "Copy as LaTeX": to_latex,
}


class _TableModel(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.table = Table("", "", (), ())
        self.order: Sequence[int] = ()
        # The titles that are displayed on two lines, by column.
        self.wrapped_titles: dict[int, str] = {}

    def set_table(self, table: Table, column: int, descending: bool) -> None:
        self.beginResetModel()
        self.table, self.order = table, range(len(table.rows))
        if 0 <= column < len(table.fields):
            keys = [_get_sort_key(row[column]) for row in table.rows]
            non_blank = sorted(
                (index for index in self.order if keys[index]), key=keys.__getitem__, reverse=descending
            )
            self.order = non_blank + [index for index in self.order if not keys[index]]
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.order)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return len(self.table.fields)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._get_alignment(index.column())
        if role == Qt.ItemDataRole.DisplayRole:
            return self.format_cell(index.row(), index.column())
        if (
            role == Qt.ItemDataRole.ToolTipRole
            and len(text := self.format_cell(index.row(), index.column())) > 20
        ):
            return format_tooltip(text)
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.table.fields):
            return None
        field = self.table.fields[section]
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(field.help or field.title)
        if role == Qt.ItemDataRole.TextAlignmentRole:
            return self._get_alignment(section)
        return self.wrapped_titles.get(section, field.title) if role == Qt.ItemDataRole.DisplayRole else None

    def format_cell(self, row: int, column: int) -> str:
        return self.table.fields[column].format_cell(self.table.rows[self.order[row]][column])

    def _get_alignment(self, column: int) -> Qt.AlignmentFlag:
        flag = Qt.AlignmentFlag
        return flag.AlignVCenter | (
            flag.AlignLeft if self.table.fields[column].style == "text" else flag.AlignRight
        )


def _get_sort_key(cell: Cell) -> tuple[()] | tuple[float, str]:
    """Return the sort key of `cell`, or () for a blank cell, which sorts last in both directions."""
    if isinstance(cell, str):
        return (math.inf, cell.casefold()) if cell else ()
    return () if cell is None or math.isnan(cell) else (cell, "")


def _get_width_class(cell: Cell) -> object:
    """Return a key that is equal for cells of approximately equal display width."""
    if isinstance(cell, str):
        return len(cell)
    return cell and (cell < 0, math.frexp(cell)[1])


def _compute_wrapped_widths(widths: list[int], min_widths: list[int], available_width: int) -> list[int]:
    """Cap the largest `widths` to fit `available_width`, but none below its entry in `min_widths`."""
    for max_width in range(min(max(widths), available_width), 0, -theme.XS):
        capped = np.minimum(widths, np.maximum(min_widths, max_width)).tolist()
        if sum(capped) <= available_width:
            return list(capped)
    return list(map(min, widths, min_widths, strict=True))


def _wrap_text(text: str) -> str:
    """Return `text` on two lines of similar length, if it has a space."""
    spaces = [index for index, character in enumerate(text) if character == " "]
    if not spaces:
        return text
    index = min(spaces, key=lambda index: abs(2 * index + 1 - len(text)))
    return f"{text[:index]}\n{text[index + 1 :]}"


class TableView(QTableView):
    """A table view whose height fits its rows, up to `max_rows`. It leaves the wheel to its page.

    With `max_rows` None, it fills its parent and scrolls.
    """

    # Emitted for user selections. Argument: the indices into `table.rows`.
    rows_selected = Signal(list)

    def __init__(self, max_rows: int | None = _MAX_INLINE_ROWS) -> None:
        super().__init__()
        self.table_model = _TableModel()
        self._max_rows = max_rows
        self._widths: list[int] = []
        self._is_selecting = False
        # Titles of the columns to hide, in this order, if the table is too wide. Copies include them.
        self.optional_columns: tuple[str, ...] = ("Standardised",)
        set_role(self, "report")
        self.setModel(self.table_model)
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        if max_rows:
            self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(self._on_sort_changed)
        self.selectionModel().selectionChanged.connect(self._emit_selection)

    @property
    def table(self) -> Table:
        return self.table_model.table

    @property
    def selected_rows(self) -> list[int]:
        spans = self.selectionModel().selection().toList()
        return sorted(
            {
                self.table_model.order[index]
                for span in spans
                for index in range(span.top(), span.bottom() + 1)
            }
        )

    def set_table(self, table: Table) -> None:
        header = self.horizontalHeader()
        descending = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder
        # Clear the old widths first, because the model reset can trigger `_fit_columns`.
        self._widths = []
        self.table_model.set_table(table, header.sortIndicatorSection(), descending)
        self.setAccessibleName(table.title)
        self._widths = [self._measure_column(column) for column in range(len(table.fields))]
        self._fit_columns()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if self._max_rows and abs(event.angleDelta().y()) >= abs(event.angleDelta().x()):
            event.ignore()
        else:
            super().wheelEvent(event)

    def select_rows(self, indices: Sequence[int]) -> None:
        """Select `indices` of `table.rows` without emitting `rows_selected`."""
        mask = np.isin(self.table_model.order, indices)
        edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
        selection, last_column = QItemSelection(), self.table_model.columnCount() - 1
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            selection.select(self.table_model.index(start, 0), self.table_model.index(end - 1, last_column))
        self._is_selecting = True
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_selecting = False

    def copy_rows(self, formatter: Callable[[Table], str] = to_tsv, indices: Sequence[int] = ()) -> None:
        selected = set(indices)
        rows = [
            self.table.rows[index] for index in self.table_model.order if index in selected or not selected
        ]
        QGuiApplication.clipboard().setText(formatter(replace(self.table, rows=rows)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_rows(indices=self.selected_rows)
        else:
            super().keyPressEvent(event)

    def sizeHint(self) -> QSize:
        rows_height = sum(map(self.rowHeight, range(min(len(self.table.rows), self._max_rows or 1))))
        needs_scroll_bar = self.horizontalHeader().length() > self.viewport().width()
        scroll_bar_height = self.horizontalScrollBar().sizeHint().height() if needs_scroll_bar else 0
        return QSize(
            sum(self._widths), self.horizontalHeader().sizeHint().height() + rows_height + scroll_bar_height
        )

    def minimumSizeHint(self) -> QSize:
        return QSize(0, 0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._fit_columns()

    def _measure_column(self, column: int, is_wrapped: bool = False) -> int:
        """Return the column's width, or if `is_wrapped` its least width with wrapped text and title."""
        measure = self.fontMetrics().horizontalAdvance
        rows = self.table.rows
        field = self.table.fields[column]
        cells = [row[column] for row in rows[:: 1 + len(rows) // _MAX_SCANNED_ROWS]]
        if len(cells) > _MAX_MEASURED_ROWS:
            cells = list({_get_width_class(cell): cell for cell in cells}.values())
        texts = [field.format_cell(cell) for cell in cells]
        if is_wrapped and field.style == "text" and len(rows) <= _MAX_MEASURED_ROWS:
            texts = [line for text in texts for line in _wrap_text(text).splitlines()]
        title_lines = (_wrap_text(field.title) if is_wrapped else field.title).split("\n")
        return max([round(1.1 * max(map(measure, title_lines))), *map(measure, texts)]) + _PADDING

    def _fit_columns(self) -> None:
        """Distribute extra width evenly. If the width is insufficient, wrap text before scrolling."""
        available_width, widths = self.viewport().width(), list(self._widths)
        if not widths:
            return
        titles = [field.title for field in self.table.fields]
        # The test statistic follows from the estimate and its standard error.
        statistic_titles = ("t", "z") if self.table.id == "coefficients" else ()
        for title in (*self.optional_columns, *statistic_titles):
            if sum(widths) > available_width and title in titles:
                widths[titles.index(title)] = 0
        min_widths = [
            min(width, _MIN_WRAPPED_WIDTH) if field.style == "text" else width
            for width, field in zip(widths, self.table.fields, strict=True)
        ]
        if sum(min_widths) > available_width and len(widths) <= _MAX_WRAPPED_COLUMNS:
            tight_widths = [
                min(width, self._measure_column(column, is_wrapped=True))
                for column, width in enumerate(min_widths)
            ]
            # A table that scrolls anyway is easier to read unwrapped.
            min_widths = tight_widths if sum(tight_widths) <= available_width else min_widths
        wrapped = _compute_wrapped_widths(widths, min_widths, available_width)
        extra_width = max(0, available_width - sum(wrapped)) // np.count_nonzero(wrapped)
        for column, width in enumerate(wrapped):
            self.setColumnHidden(column, not width)
            self.setColumnWidth(column, int(width + extra_width))
        narrowed = [column for column, width in enumerate(wrapped) if width < widths[column]]
        self._wrap_titles(narrowed)
        for row in range(len(self.table.rows) if len(self.table.rows) <= _MAX_MEASURED_ROWS else 0):
            self.setRowHeight(
                row, max([_ROW_HEIGHT, *(self._measure_wrapped_height(row, column) for column in narrowed)])
            )
        self.updateGeometry()

    def _wrap_titles(self, columns: Sequence[int]) -> None:
        """Display on two lines the titles of those `columns` that are too narrow for one."""
        measure, fields = self.fontMetrics().horizontalAdvance, self.table.fields
        titles = {
            column: _wrap_text(fields[column].title)
            for column in columns
            if round(1.1 * measure(fields[column].title)) + _PADDING > self.columnWidth(column)
        }
        if titles != self.table_model.wrapped_titles:
            self.table_model.wrapped_titles = titles
            self.table_model.headerDataChanged.emit(Qt.Orientation.Horizontal, 0, len(fields) - 1)
            self.updateGeometries()

    def _measure_wrapped_height(self, row: int, column: int) -> int:
        rect = QRect(0, 0, self.columnWidth(column) - _PADDING, 0)
        text = self.table_model.format_cell(row, column)
        return self.fontMetrics().boundingRect(rect, Qt.TextFlag.TextWordWrap, text).height() + theme.S

    def _on_sort_changed(self) -> None:
        selected = self.selected_rows
        self.set_table(self.table)
        self.select_rows(selected)

    def _emit_selection(self) -> None:
        if not self._is_selecting:
            self.rows_selected.emit(self.selected_rows)


class TableCard(Card):
    """A titled table. Rows past `max_rows` are paged, because a card is inside a page that scrolls."""

    def __init__(self, signals: SessionSignals, max_rows: int = _MAX_INLINE_ROWS) -> None:
        self._signals, self._max_rows = signals, max_rows
        self.view = TableView(max_rows)
        self._title, self._caption = make_label(role="strong", wrap=True), make_label(role="small", wrap=True)
        self.copy_button = make_icon_button("copy", "Copy the table")
        self.header = make_hbox((self._title, 1), self.copy_button)
        self.pager, self.page_label = QWidget(), make_label(role="small")
        self.previous_button = make_icon_button("left", "Previous rows", partial(self._scroll_page, -1))
        self.next_button = make_icon_button("right", "Next rows", partial(self._scroll_page, 1))
        self.show_all_button = make_button("Show all", self._open_dialog, "link")
        make_hbox(
            self.page_label,
            self.previous_button,
            self.next_button,
            None,
            self.show_all_button,
            parent=self.pager,
        )
        super().__init__(self.header, self.view, self.pager, self._caption, None)
        self.pager.hide()
        self.view.verticalScrollBar().valueChanged.connect(self._update_pager)
        self.body.setSpacing(theme.XS)
        self.body.setContentsMargins(theme.M, theme.S, theme.M, theme.M)
        self.menu = QMenu(self)
        for text, formatter in _COPY_FORMATTERS.items():
            self.menu.addAction(text, partial(self._copy_table, formatter))
        self.copy_button.setMenu(self.menu)
        self.view.addActions(self.menu.actions())
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.view.rows_selected.connect(self._on_rows_selected)
        signals.selection_changed.connect(self._sync_selection)

    def set_block(self, table: Table) -> None:
        if table is self.view.table:
            return
        self._title.setText(table.title)
        self._caption.setText(table.caption)
        self._caption.setVisible(bool(table.caption))
        self.view.set_table(table)
        self._update_pager()
        self._sync_selection()

    def _update_pager(self) -> None:
        row_count, start = len(self.view.table.rows), self.view.verticalScrollBar().value()
        end = min(start + self._max_rows, row_count)
        self.page_label.setText(f"{start + 1:,} to {end:,} of {row_count:,}")
        self.previous_button.setEnabled(start > 0)
        self.next_button.setEnabled(end < row_count)
        self.pager.setVisible(row_count > self._max_rows)

    def _scroll_page(self, direction: int) -> None:
        scroll_bar = self.view.verticalScrollBar()
        scroll_bar.setValue(scroll_bar.value() + direction * scroll_bar.pageStep())

    def _open_dialog(self) -> None:
        """Show the whole table in a dialog, and forward its selection to `view`."""
        table, dialog, full_view = self.view.table, QDialog(self), TableView(None)

        def forward_selection(indices: list[int]) -> None:
            if self.view.table is table:
                self.view.select_rows(indices)
                self.view.rows_selected.emit(indices)

        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle(table.title)
        make_vbox(full_view, margin=theme.S, parent=dialog)
        full_view.set_table(table)
        full_view.select_rows(self.view.selected_rows)
        full_view.rows_selected.connect(forward_selection)
        dialog.resize(self.window().size() * 0.8)
        dialog.open()

    def _copy_table(self, formatter: Callable[[Table], str]) -> None:
        self.view.copy_rows(formatter)
        self._signals.status_reported.emit("The table was copied.")

    def _on_rows_selected(self, indices: list[int]) -> None:
        if (rows := self.view.table.source_rows) is not None:
            self._signals.session.select_rows(np.unique(rows[indices]))

    def _sync_selection(self) -> None:
        if (rows := self.view.table.source_rows) is not None:
            indices = np.flatnonzero(np.isin(rows, self._signals.session.selection)).tolist()
            if indices != self.view.selected_rows:
                self.view.select_rows(indices)
