"""The Table tab: every row, to sort, search, select, edit, exclude and copy."""

import csv
import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QPoint, QSignalBlocker, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QLineEdit, QMenu

from regstudio.core import formatting
from regstudio.core.arrays import Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.sort_filter import is_condition, match_rows, sort_rows
from regstudio.data.steps import Step
from regstudio.engine.request_edits import exclude_rows, restore_rows
from regstudio.gui import theme
from regstudio.gui.panels.table.tables_bar import TablesBar
from regstudio.gui.prepare.dialogs import make_step_edit
from regstudio.gui.prepare.edits import with_cell_edit
from regstudio.gui.prepare.menus import StepActions, add_menu_item, make_popup_menu
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.data_table import DatasetView
from regstudio.gui.widgets.layout import Card, make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip
from regstudio.report.table_text import escape_formula
from regstudio.session.draft_preview import DraftPreview
from regstudio.session.row_filter import replace_filters

_ROW_FILTERS = {
    "all": "All rows",
    "used": "Rows used",
    "left_out": "Rows left out",
    "selected": "Selected rows",
}
_SORT_JOB = "table order"
_MAX_COPIED_CELLS = 5_000_000


class TablePanel(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(
            signals, signals.draft_preview_changed, signals.selection_changed, signals.theme_changed
        )
        # (column name, is_descending), or None if unsorted.
        self._sort: tuple[str, bool] | None = None
        # The inputs from which the displayed row order was computed.
        self._cache_key: tuple[object, ...] = ()
        # The last selection made in this table, and the selection that the "Selected rows" filter shows.
        self._local_selection = self._filter_selection = self.session.selection
        self.view, self.banner = DatasetView("Data table", editable=True), Banner(closable=True)
        self.search_edit = QLineEdit(
            placeholderText="Find text, or a condition such as age > 30", clearButtonEnabled=True
        )
        self.search_edit.setAccessibleName("Find rows")
        self.search_edit.setToolTip(
            format_tooltip("Changes which rows are shown here, and not which are fitted.")
        )
        self.row_filter = ComboBox(((text, key) for key, text in _ROW_FILTERS.items()), "Rows to show")
        self.row_filter.setMinimumContentsLength(10)
        self.status_label = ElidedLabel(role="muted")
        self.filter_button = make_button(
            "Fit only these",
            self._filter_and_fit,
            "link",
            tooltip="Fit the rows that meet this condition. Under All rows, it replaces earlier filters.",
        )
        self.exclude_button = make_button(
            "Exclude", self._exclude_rows, tooltip="Leave the selected rows out of the fit."
        )
        self.restore_button = make_button(
            "Restore", self._restore_rows, tooltip="Bring the selected excluded rows back."
        )
        self.tables_bar = TablesBar(signals)
        make_vbox(
            self.tables_bar,
            make_hbox((self.search_edit, 1), self.row_filter, self.exclude_button, self.restore_button),
            self.banner,
            (Card(self.view, margin=theme.XS), 1),
            make_hbox((self.status_label, 1), self.filter_button),
            margin=theme.M,
            parent=self,
        )
        self._connect_signals()

    def _connect_signals(self) -> None:
        view, header = self.view, self.view.horizontalHeader()
        self.search_edit.textChanged.connect(self.schedule_refresh)
        self.search_edit.returnPressed.connect(self._on_search_submitted)
        self.row_filter.value_selected.connect(self.schedule_refresh)
        self.signals.opened.connect(self._reset_state)
        view.table_model.cell_edited.connect(self._edit_cell)
        view.selectionModel().selectionChanged.connect(self._on_selection_changed)
        # Clicking a header sorts, so disconnect Qt's default column selection.
        header.sectionPressed.disconnect()
        header.sectionEntered.disconnect()
        header.sectionClicked.connect(self._cycle_sort)
        for widget, show_menu in ((header, self._show_column_menu), (view, self._show_cell_menu)):
            widget.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            widget.customContextMenuRequested.connect(show_menu)
        copy_action = QAction("Copy", view, shortcut=QKeySequence(QKeySequence.StandardKey.Copy))
        copy_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        copy_action.triggered.connect(lambda: self.copy_cells())
        view.addAction(copy_action)

    def refresh_view(self) -> None:
        draft_preview, selection = self.session.draft_preview, self.session.selection
        if selection is not self._local_selection and not np.array_equal(selection, self._local_selection):
            self._local_selection = self._filter_selection = selection
            self._clear_cell_selection()
        if draft_preview is None:
            self._cache_key = ()
            self.jobs.cancel_jobs(_SORT_JOB)
            self.view.show_table(Dataset(()))
        else:
            self._sort_and_filter(draft_preview.table, _get_used_mask(draft_preview))
        self._show_row_states()

    def _sort_and_filter(self, table: Dataset, used_mask: Mask, strict: bool = False) -> None:
        query, row_filter, sort = self.search_edit.text().strip(), self.row_filter.value, self._sort
        if row_filter != "selected":
            self._filter_selection = self.session.selection
        selected, sort_column = self._filter_selection, table.find_column(sort[0]) if sort else None
        candidate_rows = {"all": None, "selected": selected}.get(row_filter, used_mask)
        cache_key = (table, candidate_rows, row_filter, query, sort)
        if not strict and self._cache_key and all(map(_is_same, cache_key, self._cache_key, strict=True)):
            return
        self._cache_key = cache_key
        header = self.view.horizontalHeader()
        header.setSortIndicatorShown(sort_column is not None)
        if sort_column and sort:
            order = Qt.SortOrder.DescendingOrder if sort[1] else Qt.SortOrder.AscendingOrder
            header.setSortIndicator(table.columns.index(sort_column), order)

        def compute_row_order(task: Task) -> Ints | None:
            rows: Ints | None = None
            if row_filter == "selected":
                rows = selected
            elif row_filter != "all":
                rows = np.flatnonzero(used_mask == (row_filter == "used"))
            if query:
                match_mask = match_rows(table, query, task)
                rows = np.flatnonzero(match_mask) if rows is None else rows[match_mask[rows]]
            task.check_cancelled()
            return sort_rows(sort_column, rows, sort[1]) if sort_column and sort else rows

        if row_filter == "all" and not query and sort_column is None:
            self.jobs.cancel_jobs(_SORT_JOB)
            return self._show_rows(table, None)
        # An incomplete condition is reported in the status label; it is an error only after Enter.
        on_error = self.banner.show_message if strict else self.status_label.setText
        label = "Sorting" if sort_column and table.row_count > 200_000 else ""
        self.jobs.start_job(
            _SORT_JOB, compute_row_order, partial(self._show_rows, table), on_error, label=label
        )

    def _on_search_submitted(self) -> None:
        if draft_preview := self.session.draft_preview:
            self._sort_and_filter(draft_preview.table, _get_used_mask(draft_preview), strict=True)

    def _show_rows(self, table: Dataset, order: Ints | None) -> None:
        previous_order = self.view.table_model.order
        if order is not previous_order and (
            order is None or previous_order is None or not np.array_equal(order, previous_order)
        ):
            self._clear_cell_selection()
        self.view.show_table(table, order)
        self.banner.clear_message()
        self._show_row_states()

    def _show_row_states(self) -> None:
        draft_preview = self.session.draft_preview
        selection = self.session.selection
        model = self.view.table_model
        model.set_row_states(
            _get_used_mask(draft_preview) if draft_preview else None, selection, self.session.draft.target
        )
        self.view.repaint_all()
        retained_mask = draft_preview.prepared.kept_mask[selection] if draft_preview else np.zeros(0, bool)
        self.exclude_button.setEnabled(bool(retained_mask.any()))
        self.restore_button.setEnabled(
            not retained_mask.all() and any(step.kind == "exclude" for step in self.session.draft.steps)
        )
        self.filter_button.setVisible(is_condition(self.search_edit.text()))
        self.filter_button.setEnabled(model.rowCount() > 0)
        total_text = formatting.format_count(model.table.row_count, "row")
        parts = [
            total_text
            if model.rowCount() == model.table.row_count
            else f"{model.rowCount():,} of {total_text}"
        ]
        parts += [f"{len(selection):,} selected"] if len(selection) else []
        hint = "Double-click a cell to edit it. Right-click a name for more."
        self.status_label.setText(" · ".join([*parts, hint if model.rowCount() else "No row matches."]))

    def _reset_state(self) -> None:
        self._sort = None
        self.search_edit.clear()
        self.row_filter.set_value("all")

    def _clear_cell_selection(self) -> None:
        with QSignalBlocker(self.view.selectionModel()):
            self.view.clearSelection()

    def _get_selected_cells(self) -> tuple[Mask, list[Column]]:
        """Return a mask of the view rows that have a selected cell, and the selected columns."""
        model = self.view.table_model
        row_mask, column_mask = np.zeros(model.rowCount(), bool), np.zeros(model.columnCount(), bool)
        selection = self.view.selectionModel().selection()
        for cell_range in (selection.at(index) for index in range(selection.count())):
            row_mask[cell_range.top() : cell_range.bottom() + 1] = True
            column_mask[cell_range.left() : cell_range.right() + 1] = True
        return row_mask, [model.table.columns[index] for index in np.flatnonzero(column_mask)]

    def _on_selection_changed(self) -> None:
        model, (view_mask, _) = self.view.table_model, self._get_selected_cells()
        source_mask = view_mask
        if model.order is not None and np.count_nonzero(view_mask) < model.table.row_count:
            source_mask = np.zeros(model.table.row_count, bool)
            source_mask[model.order[view_mask]] = True
        self._local_selection = np.flatnonzero(source_mask)
        self.session.select_rows(self._local_selection)

    def _cycle_sort(self, section: int) -> None:
        name = self.view.table_model.table.columns[section].name
        self._set_sort(
            {(name, False): (name, True), (name, True): None}.get(self._sort or ("", False), (name, False))
        )

    def _set_sort(self, sort: tuple[str, bool] | None) -> None:
        self._sort = sort
        self.schedule_refresh()

    def _edit_cell(self, name: str, row_index: int, text: str) -> None:
        self.session.submit_draft_edit(
            "Edit cell",
            partial(with_cell_edit, name=name, row=row_index, text=text),
            self.banner.show_message,
        )

    def _exclude_rows(self) -> None:
        if draft_preview := self.session.draft_preview:
            rows = self.session.selection[draft_preview.prepared.kept_mask[self.session.selection]]
            self.session.submit_draft_edit("Exclude rows", partial(exclude_rows, rows=rows))

    def _restore_rows(self) -> None:
        self.session.submit_draft_edit("Restore rows", partial(restore_rows, rows=self.session.selection))

    def _filter_and_fit(self) -> None:
        if (dataset := self.session.dataset) is None:
            return
        condition, merge_key = self.search_edit.text().strip(), object()
        # Under "Rows used", the visible rows already pass the earlier filters, so the condition narrows them.
        change = (
            make_step_edit(Step("filter", value=condition))
            if self.row_filter.value == "used"
            else partial(replace_filters, condition=condition, dataset=dataset)
        )

        def fit_filtered_rows() -> None:
            self.search_edit.clear()
            self.signals.fit_controller.fit(merge_key)
            self.signals.command_requested.emit("tab_result")

        self.session.submit_draft_edit(
            "Filter rows", change, self.banner.show_message, fit_filtered_rows, merge_key
        )

    def copy_cells(self, include_header: bool = False) -> None:
        """Copy the selected cells, or else the session's selected rows, to the clipboard as TSV.

        The header is always included for whole columns and for the session's selection.
        """
        (view_mask, columns), order = self._get_selected_cells(), self.view.table_model.order
        rows = np.flatnonzero(view_mask) if order is None else order[view_mask]
        if not len(rows):
            rows = self.session.selection
            columns = list(self.view.table_model.table.columns)
            include_header = True
        if len(rows):
            format_cells = partial(
                _format_tsv,
                columns,
                rows,
                include_header or len(rows) == self.view.table_model.rowCount() > 1,
            )
            self.jobs.start_job(
                "copy cells", format_cells, partial(self._set_clipboard, len(rows)), label="Copying"
            )

    def _set_clipboard(self, row_count: int, text: str) -> None:
        QApplication.clipboard().setText(text)
        self.signals.status_reported.emit(f"Copied {formatting.format_count(row_count, 'row')}")

    def _add_column_items(self, menu: QMenu, section: int) -> None:
        table = self.view.table_model.table
        name = table.columns[section].name
        for title, sort in (("Sort ascending", (name, False)), ("Sort descending", (name, True))):
            add_menu_item(
                menu, title, partial(self._set_sort, None if sort == self._sort else sort), sort == self._sort
            )
        menu.addSeparator()
        StepActions(self.signals, table, self).add_column_items(menu, table.columns[section])

    def _show_column_menu(self, position: QPoint) -> None:
        header = self.view.horizontalHeader()
        if (section := header.logicalIndexAt(position)) >= 0:
            menu = make_popup_menu(self)
            self._add_column_items(menu, section)
            menu.popup(header.mapToGlobal(position))

    def _show_cell_menu(self, position: QPoint) -> None:
        if not (index := self.view.currentIndex()).isValid():
            return
        menu = make_popup_menu(self)
        add_menu_item(menu, "Copy", self.copy_cells)
        add_menu_item(menu, "Copy with column names", partial(self.copy_cells, True))
        add_menu_item(menu, "Edit cell", lambda: self.view.edit(self.view.currentIndex()))
        add_menu_item(menu, "Exclude rows", self._exclude_rows).setEnabled(self.exclude_button.isEnabled())
        add_menu_item(menu, "Restore rows", self._restore_rows).setEnabled(self.restore_button.isEnabled())
        menu.addSeparator()
        self._add_column_items(menu, index.column())
        menu.popup(self.view.viewport().mapToGlobal(position))


def _get_used_mask(draft_preview: DraftPreview) -> Mask:
    return (
        draft_preview.row_selection.mask if draft_preview.row_selection else draft_preview.prepared.kept_mask
    )


def _is_same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, str | tuple) and first == second)


def _format_tsv(columns: Sequence[Column], rows: Ints, include_header: bool, task: Task) -> str:
    if len(rows) * len(columns) > _MAX_COPIED_CELLS:
        raise InputError(
            f"That is more than {_MAX_COPIED_CELLS:,} cells, too many to copy. Export the rows instead.",
            code="limit_exceeded",
        )
    buffer = io.StringIO()
    writer = csv.writer(buffer, dialect="excel-tab", lineterminator="\n")
    if include_header:
        writer.writerow(escape_formula(column.name) for column in columns)
    for copied_count, row_index in enumerate(rows):
        task.report_progress(copied_count / len(rows))
        writer.writerow(escape_formula(format_cell(column, row_index)) for column in columns)
    return buffer.getvalue()
