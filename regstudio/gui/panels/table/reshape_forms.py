"""The forms of the operations on one table."""

from typing import Any

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QCheckBox,
    QHeaderView,
    QLineEdit,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.tables.aggregate import FUNCTIONS, AggregateRows, list_functions
from regstudio.data.tables.grouping import PERIODS, find_groups
from regstudio.data.tables.recode import BIN_METHODS, BinColumn, RecodeColumn
from regstudio.data.tables.reshape import PivotColumn, UnpivotColumns, find_year_columns
from regstudio.data.tables.row_removal import RemoveDuplicates
from regstudio.gui import theme
from regstudio.gui.panels.table.form import OperationForm, PairList, make_options
from regstudio.gui.widgets.controls import ComboBox, NumberSpinBox, PillBar
from regstudio.gui.widgets.layout import Card
from regstudio.gui.widgets.text import make_label

_FUNCTION_OPTIONS = [(text.capitalize(), function) for function, text in FUNCTIONS.items()]
_NAME_TOOLTIP = "The name of the new column. The column's own name replaces it."
_MAX_RECODED_VALUES = 500
_PROBE_ROW_COUNT = 1_000


class AggregateForm(OperationForm):
    title = "Summarise"
    description = "Makes one row for each group and period, with its sums, means or counts."

    def build_controls(self) -> None:
        self.summary_list = PairList("Summaries", "of", self._make_summary_pair)
        self.summary_list.changed.connect(self.changed)
        self.body.addWidget(self.summary_list)
        self.summary_list.add_pair()
        self.count_box = QCheckBox("Count the rows too")
        self.count_box.toggled.connect(lambda: self.changed.emit())
        self.body.addWidget(self.count_box)
        date_names = [column.name for column in self.table.columns if column.kind == "datetime"]
        self.time_combo = self.make_combo([*make_options(date_names), ("No period", None)])
        self.period_bar = PillBar((period.capitalize(), period) for period in PERIODS)
        self.period_bar.set_value("month")
        self.period_bar.value_selected.connect(lambda: self.changed.emit())
        self.time_combo.value_selected.connect(lambda name: self.period_bar.setEnabled(name is not None))
        if date_names:
            self.add_fields(
                ("Period of", self.time_combo, "Each date counts toward the period that it is in.")
            )
            self.body.addWidget(self.period_bar)
        self.group_list = self.add_check_list("For each", self.table.names)

    def build_operation(self) -> AggregateRows:
        values: dict[str, list[str]] = {}
        for function, name in dict.fromkeys(self.summary_list.values):
            values.setdefault(name, []).append(function)
        time, count_column = self.time_combo.value, "row count" if self.count_box.isChecked() else None
        period = self.period_bar.value if time else None
        return AggregateRows(self.group_list.checked_names, time, period, values, count_column)

    def _make_summary_pair(self) -> tuple[ComboBox, ComboBox]:
        used_names = {name for _, name in self.summary_list.values}
        target = self.signals.session.draft.target
        column = min(
            reversed(self.table.columns),
            key=lambda column: (column.kind != "numeric", column.name in used_names, column.name != target),
        )
        function_combo = self.make_combo(_FUNCTION_OPTIONS, list_functions(column)[0], "Summary")
        column_combo = self.make_combo(make_options(self.table.names), column.name, "Column to summarise")

        def adapt_function(name: str) -> None:
            if function_combo.value not in (functions := list_functions(self.table[name])):
                function_combo.set_value(functions[0])

        column_combo.value_selected.connect(adapt_function)
        return function_combo, column_combo


class UnpivotForm(OperationForm):
    title = "Columns to rows"
    description = "Turns a column for each year or item into one long column (unpivot)."

    def build_controls(self) -> None:
        years = find_year_columns(self.table)
        years = years if len(years) > 1 else []
        self.column_list = self.add_check_list("Columns to turn into rows", self.table.names, years)
        self.names_edit = self.make_line_edit(_make_unused_name("year" if years else "name", self.table))
        self.values_edit = self.make_line_edit(_make_unused_name("value", self.table))
        self.add_fields(
            ("Their names go to", self.names_edit, "The new column that holds the old columns' names."),
            ("Their values go to", self.values_edit, "The new column that holds their values."),
        )

    def build_operation(self) -> UnpivotColumns:
        names_to, values_to = self.names_edit.text().strip(), self.values_edit.text().strip()
        return UnpivotColumns(self.column_list.checked_names, names_to, values_to)


class PivotForm(OperationForm):
    title = "Rows to columns"
    description = "Makes a column for each value of one column, and fills it from another (pivot)."

    def build_controls(self) -> None:
        names, target = self.table.names, self.table.find_column(self.signals.session.draft.target)
        self.names_combo = self.make_combo(make_options(names))
        self.names_combo.setPlaceholderText("Choose a column")
        self.names_combo.setCurrentIndex(-1)
        self.values_combo = self.make_combo(make_options(names), target.name if target else names[-1])
        self.function_combo = self.make_combo([("Don't merge", None), *_FUNCTION_OPTIONS])
        self.add_fields(
            ("Names from", self.names_combo, "Each of its values becomes a column."),
            ("Values from", self.values_combo, "It fills the new columns."),
            ("Merge rows by", self.function_combo, "How to merge several rows that fall in one cell."),
        )
        self.group_list = self.add_check_list("One row for each", names, _list_key_columns(self.table))

    def build_operation(self) -> PivotColumn:
        if self.names_combo.value is None:
            raise InputError("Choose the column whose values name the new columns.", code="missing_selection")
        by = self.group_list.checked_names
        return PivotColumn(self.names_combo.value, self.values_combo.value, by, self.function_combo.value)


def _make_unused_name(name: str, table: Dataset) -> str:
    return f"{name}_2" if table.find_column(name) else name


def _list_key_columns(table: Dataset) -> list[str]:
    """Return the columns without fractions in their first rows. A measurement would make every row unique."""
    return [
        column.name
        for column in table.columns
        if column.kind != "numeric" or not (column.values[:_PROBE_ROW_COUNT] % 1 > 0).any()
    ]


class DuplicatesForm(OperationForm):
    title = "Remove duplicates"
    description = "Keeps one of each set of rows that are equal in the ticked columns."

    def build_controls(self) -> None:
        names = RemoveDuplicates().list_compared_names([self.table])
        self.column_list = self.add_check_list("Columns to compare", self.table.names, names)
        self.keep_combo = self.make_combo([("The first row", "first"), ("The last row", "last")])
        self.add_fields(("Keep", self.keep_combo, "The row of each set that stays."))

    def build_operation(self) -> RemoveDuplicates:
        return RemoveDuplicates(self.column_list.checked_names, self.keep_combo.value)


class _LiveEditDelegate(QStyledItemDelegate):
    """Commits each keystroke, because a click on Apply does not take the focus from the editor."""

    def createEditor(self, parent: QWidget, option: Any, index: Any) -> QWidget:
        editor = QLineEdit(parent)
        editor.textEdited.connect(lambda: self.commitData.emit(editor))
        return editor


class RecodeForm(OperationForm):
    title = "Recode a column"
    description = (
        "Replaces values. Give several the same new value to merge them, or none to make them missing."
    )

    def build_controls(self) -> None:
        column = min(self.table.columns, key=lambda column: column.kind != "categorical")
        self.column_combo = self.make_combo(make_options(self.table.names), column.name)
        self.column_combo.value_selected.connect(self._select_column)
        self.name_edit = self.make_line_edit()
        self.add_fields(("Column", self.column_combo, ""), ("New column", self.name_edit, _NAME_TOOLTIP))
        self.value_table = QTableWidget(0, 2)
        self.value_table.setAccessibleName("Old and new values")
        self.value_table.setHorizontalHeaderLabels(["Value", "New value"])
        self.value_table.setItemDelegate(_LiveEditDelegate(self))
        self.value_table.setEditTriggers(QTableWidget.EditTrigger.AllEditTriggers)
        self.value_table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.value_table.verticalHeader().hide()
        self.value_table.itemChanged.connect(lambda: self.changed.emit())
        self.body.addWidget(Card(self.value_table, margin=theme.XS), 1)
        self._limit_label = make_label(f"These are its {_MAX_RECODED_VALUES} commonest values.", "small")
        self.body.addWidget(self._limit_label)
        self._select_column(column.name)

    def build_operation(self) -> RecodeColumn:
        items = (self.value_table.item(row, 1) for row in range(len(self._old_values)))
        pairs = zip(self._old_values, (item.text() if item else "" for item in items), strict=True)
        mapping = {old: new.strip() for old, new in pairs if old != new}
        if not mapping:
            raise InputError("Click a new value to change it.", code="missing_selection")
        return RecodeColumn(self.column_combo.value, self.name_edit.text().strip(), mapping)

    def _select_column(self, name: str) -> None:
        self.name_edit.setText(f"{name}_recoded")
        self._show_values([])
        column = self.table[name]
        self.start_job(lambda task: _list_common_values(column, task), self._show_values)

    def _show_values(self, values: list[str]) -> None:
        self._old_values = values
        self._limit_label.setVisible(len(values) == _MAX_RECODED_VALUES)
        with QSignalBlocker(self.value_table):
            self.value_table.setRowCount(len(values))
            for row, value in enumerate(values):
                old_item = QTableWidgetItem(value or "(missing)")
                old_item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                self.value_table.setItem(row, 0, old_item)
                self.value_table.setItem(row, 1, QTableWidgetItem(value))
        self.changed.emit()


def _list_common_values(column: Column, task: Task) -> list[str]:
    groups, rows = find_groups([column], column.row_count, task)
    common_indices = np.sort(np.argsort(-np.bincount(groups), kind="stable")[:_MAX_RECODED_VALUES])
    return [format_cell(column, row) for row in rows[common_indices]]


class BinForm(OperationForm):
    title = "Bin a column"
    description = "Turns numbers into ranges. Each range includes its lower edge."

    def build_controls(self) -> None:
        names = [column.name for column in self.table.columns if column.kind == "numeric"]
        self.column_combo = self.make_combo(make_options(names))
        self.name_edit = self.make_line_edit(f"{names[0]}_bin" if names else "")
        self.column_combo.value_selected.connect(lambda name: self.name_edit.setText(f"{name}_bin"))
        methods = [(text, method) for method, text in BIN_METHODS.items()]
        self.method_combo = self.make_combo([*methods, ("My own edges", None)])
        self.count_box = NumberSpinBox(2, 100)
        self.count_box.set_value(4)
        self.count_box.value_selected.connect(lambda: self.changed.emit())
        self.edges_edit = self.make_line_edit(placeholder="18; 40; 65")
        self._fields = self.add_fields(
            ("Column", self.column_combo, ""),
            ("Ranges", self.method_combo, "How the edges between the ranges are chosen."),
            ("How many", self.count_box, "Tied values can leave fewer."),
            ("Edges", self.edges_edit, "The values at which a new range starts, with semicolons between."),
            ("New column", self.name_edit, _NAME_TOOLTIP),
        )
        self.body.addStretch(1)
        self.method_combo.value_selected.connect(self._show_method_fields)
        self._show_method_fields(self.method_combo.value)

    def build_operation(self) -> BinColumn:
        column, name, method = self.column_combo.value, self.name_edit.text().strip(), self.method_combo.value
        if column is None:
            raise InputError("This table has no numeric column to bin.", code="wrong_column_type")
        if method:
            return BinColumn(column, name, count=int(self.count_box.value()), method=method)
        try:
            edges = list(map(float, self.edges_edit.text().replace(", ", " ").replace(";", " ").split()))
        except ValueError:
            edges = []
        if not edges:
            raise InputError("Type the edges as numbers, such as 18; 40.5; 65.", code="missing_selection")
        return BinColumn(column, name, edges)

    def _show_method_fields(self, method: str | None) -> None:
        self._fields.setRowVisible(self.count_box, method is not None)
        self._fields.setRowVisible(self.edges_edit, method is None)
