"""The editable table of the other predictors' future values."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QGuiApplication, QKeySequence, QShortcut
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from regstudio.core.errors import InputError
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column
from regstudio.data.readers import EXTENSIONS
from regstudio.engine.forecasting.predictors import parse_future_cell
from regstudio.engine.forecasting.request import FutureCell
from regstudio.gui import theme
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.files import prompt_open_path
from regstudio.gui.widgets.layout import Card, make_hbox
from regstudio.gui.widgets.text import make_label
from regstudio.session.forecast_draft import ForecastPreview

_MAX_CELL_COUNT, _MAX_VISIBLE_ROWS, _ROW_HEIGHT = 5_000, 6, 26


def _format_value(column: Column, row: int) -> str:
    return (
        format_cell(column, row) if column.is_coded or column.missing[row] else f"{column.values[row]:.10g}"
    )


class FutureValuesCard(Card):
    # A list of FutureCell.
    cells_edited = Signal(object)
    file_selected = Signal(object)
    cleared = Signal()

    def __init__(self) -> None:
        self._preview = ForecastPreview(None, ())
        self.table, self.banner = QTableWidget(), Banner()
        self.table.setAccessibleName("Future values")
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setMinimumSectionSize(90)
        self.table.verticalHeader().setDefaultSectionSize(_ROW_HEIGHT)
        self.table.setEditTriggers(
            QTableWidget.EditTrigger.AllEditTriggers ^ QTableWidget.EditTrigger.CurrentChanged
        )
        self._repeat_button = make_button(
            "Repeat the last values", self._repeat_last_values, "link", tooltip="Fills the empty cells."
        )
        header = make_hbox(
            (make_label("Future values", "strong"), 1),
            self._repeat_button,
            make_button("From a file…", self._choose_file, "link"),
            make_button("Clear", lambda: self.cleared.emit(), "link"),
        )
        super().__init__(header, self.banner, self.table, margin=theme.S)
        self.table.itemChanged.connect(
            lambda item: self._submit_texts({(item.row(), item.column()): item.text()})
        )
        shortcut = QShortcut(QKeySequence.StandardKey.Paste, self.table)
        shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
        shortcut.activated.connect(self._paste_cells)

    def show_preview(self, preview: ForecastPreview) -> None:
        self._preview, columns = preview, preview.future_columns
        row_count = min(len(preview.future_periods), _MAX_CELL_COUNT // max(len(columns), 1))
        message = preview.missing_message
        if row_count < len(preview.future_periods):
            message += f" The table shows the first {row_count:,} rows. Use a file for the others."
        self.banner.show_message(message.strip(), "warning")
        with QSignalBlocker(self.table):
            self.table.setRowCount(row_count)
            self.table.setColumnCount(len(columns))
            self.table.setHorizontalHeaderLabels([column.name for column in columns])
            labels = [" · ".join(filter(None, key)) for key in preview.future_periods[:row_count]]
            self.table.setVerticalHeaderLabels(labels)
            for index, column in enumerate(columns):
                for row in range(row_count):
                    # Replacing an unchanged item would close its open editor.
                    text, item = _format_value(column, row), self.table.item(row, index)
                    if item is None or item.text() != text:
                        item = QTableWidgetItem(text)
                        item.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
                        self.table.setItem(row, index, item)
        header_height = self.table.horizontalHeader().sizeHint().height()
        self.table.setFixedHeight(header_height + _ROW_HEIGHT * min(row_count, _MAX_VISIBLE_ROWS) + theme.XS)
        self._repeat_button.setEnabled(bool(preview.missing_message))

    def _submit_texts(self, texts: dict[tuple[int, int], str]) -> None:
        """Emit the cells at the (row, column) keys of `texts`, unless one of them is invalid."""
        preview, cells = self._preview, []
        try:
            for (row, index), text in texts.items():
                column = preview.future_columns[index]
                cells.append(FutureCell(*preview.future_periods[row], column.name, text.strip()))
                parse_future_cell(cells[-1], column)
        except InputError as error:
            self.show_preview(preview)
            return self.banner.show_message(error.format_for_window())
        self.cells_edited.emit(cells)

    def _repeat_last_values(self) -> None:
        preview, cells = self._preview, []
        for column, last_column in zip(preview.future_columns, preview.last_columns, strict=True):
            text, missing_mask = "", column.missing
            for row, key in enumerate(preview.future_periods):
                series_index, step = divmod(row, preview.horizon)
                text = text if step else _format_value(last_column, series_index)
                if missing_mask[row]:
                    cells.append(FutureCell(*key, column.name, text))
                else:
                    text = _format_value(column, row)
        self.cells_edited.emit(cells)

    def _paste_cells(self) -> None:
        top, left = max(self.table.currentRow(), 0), max(self.table.currentColumn(), 0)
        lines = QGuiApplication.clipboard().text().splitlines()[: self.table.rowCount() - top]
        self._submit_texts(
            {
                (row, column): text
                for row, line in enumerate(lines, top)
                for column, text in enumerate(line.split("\t")[: self.table.columnCount() - left], left)
            }
        )

    def _choose_file(self) -> None:
        prompt_open_path(self, "Future values", EXTENSIONS, self.file_selected.emit)
