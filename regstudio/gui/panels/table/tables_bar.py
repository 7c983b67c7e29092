"""The top of the Table tab: the project's tables and the Combine menu."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.readers import EXTENSIONS, ReadOptions
from regstudio.data.source_files import list_original_tables
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import get_title
from regstudio.data.tables.files import count_sheets, stack_directory, stack_sheets_like
from regstudio.gui.dialogs.table_import import import_table
from regstudio.gui.panels.table.combine_forms import AppendForm, JoinForm
from regstudio.gui.panels.table.derivation import adapt_draft_to_stack
from regstudio.gui.panels.table.form import OperationForm
from regstudio.gui.panels.table.operation_dialog import OperationDialog, add_current_table, format_notes
from regstudio.gui.panels.table.origin_dialog import open_origin_dialog
from regstudio.gui.panels.table.reshape_forms import (
    AggregateForm,
    BinForm,
    DuplicatesForm,
    PivotForm,
    RecodeForm,
    UnpivotForm,
)
from regstudio.gui.prepare.edits import make_initial_request
from regstudio.gui.prepare.menus import add_menu_item
from regstudio.gui.row_export import export_rows
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.files import prompt_directory, prompt_open_path
from regstudio.gui.widgets.layout import make_hbox, make_vbox
from regstudio.gui.widgets.panel import Panel
from regstudio.project.state import StoredTable
from regstudio.project.tables import list_tables, with_current_table, without_current_table

_STACK_JOB = "stack tables"
_RESHAPE_ITEMS: dict[str, type[OperationForm]] = {
    "Summarise by group or period…": AggregateForm,
    "Columns to rows (unpivot)…": UnpivotForm,
    "Rows to columns (pivot)…": PivotForm,
    "Remove duplicates…": DuplicatesForm,
    "Recode a column…": RecodeForm,
    "Bin a column…": BinForm,
}


class TablesBar(Panel):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals, signals.project_changed)
        # The dataset that the banner is about.
        self._banner_dataset: Dataset | None = None
        self.table_combo = ComboBox(name="Current table")
        self.table_combo.setToolTip("The project's tables. Models are fitted to the one chosen here.")
        self.table_combo.value_selected.connect(self._select_table)
        self.origin_button = make_button("How it was made", self._show_origin, "link")
        self.combine_button = make_button("Combine", tooltip="Stack, join, summarise or reshape tables.")
        self.combine_button.setMenu(menu := QMenu(self))
        menu.aboutToShow.connect(partial(self._fill_menu, menu))
        self.banner = Banner(closable=True)
        row = make_hbox((self.table_combo, 1), self.origin_button, self.combine_button)
        make_vbox(row, self.banner, parent=self)
        signals.opened.connect(lambda: self.jobs.cancel_jobs(_STACK_JOB))

    def refresh_view(self) -> None:
        dataset = self.session.dataset
        self.table_combo.set_options(
            (f"{get_title(table)} · {formatting.format_count(table.row_count, 'row')}", table)
            for table in (stored.dataset for stored in list_tables(self.session.project))
        )
        self.table_combo.set_value(dataset)
        self.origin_button.setVisible(bool(dataset and dataset.source.recipe))
        if dataset is not self._banner_dataset:
            self._banner_dataset = dataset
            self.banner.clear_message()
            if dataset and (recipe := dataset.source.recipe) and recipe.kind == AppendRows.kind:
                self._show_stacking_notes(dataset)

    def _fill_menu(self, menu: QMenu) -> None:
        menu.clear()
        dataset, preview = self.session.dataset, self.session.draft_preview
        if dataset is None:
            return

        def add_form_item(text: str, form_class: type[OperationForm]) -> None:
            add_menu_item(menu, text, partial(self._open_form, form_class)).setEnabled(preview is not None)

        if count_sheets(dataset) > 1:
            add_menu_item(menu, "Stack the sheets of this workbook", partial(self._stack_sheets, dataset))
        add_form_item("Stack tables or files…", AppendForm)
        add_menu_item(menu, "Stack a whole folder…", self._choose_directory)
        add_form_item("Look up columns (join)…", JoinForm)
        menu.addSeparator()
        for text, form_class in _RESHAPE_ITEMS.items():
            add_form_item(text, form_class)
        menu.addSeparator()
        add_menu_item(menu, "Add a table to the project…", self._choose_table)
        add_menu_item(menu, "Export this table…", self._export_table).setEnabled(preview is not None)
        if self.session.project.other_tables:
            add_menu_item(menu, "Remove this table", self._remove_table)

    def _open_form(self, form_class: type[OperationForm]) -> None:
        if (preview := self.session.draft_preview) is None:
            return
        if preview.failed_step_index is not None:
            return self.banner.show_message(f"Correct the preparation first. {preview.error_message}")
        OperationDialog(self.signals, self, form_class(self.signals, preview.table)).open()

    def _select_table(self, dataset: Dataset) -> None:
        project = self.session.project
        for table in project.other_tables:
            if table.dataset is dataset:
                self.session.edit_project("Switch table", with_current_table(project, dataset, table.draft))

    def _remove_table(self) -> None:
        self.session.edit_project("Remove table", without_current_table(self.session.project))

    def _show_origin(self) -> None:
        if self.session.dataset:
            open_origin_dialog(self.signals, self, self.session.dataset)

    def _export_table(self) -> None:
        if preview := self.session.draft_preview:
            table, kept_mask = preview.table, preview.prepared.kept_mask
            export_rows(
                self.signals, self, table, None if kept_mask.all() else kept_mask.nonzero()[0], "table"
            )

    def _choose_table(self) -> None:
        def add_table(dataset: Dataset) -> None:
            table = StoredTable(dataset, make_initial_request(dataset))
            add_current_table(self.signals, "Add a table", self.session.project, table)

        def import_path(path: Path) -> None:
            import_table(self.signals, self, path, add_table)

        prompt_open_path(self, "Add a table to the project", EXTENSIONS, import_path)

    def _choose_directory(self) -> None:
        def stack_files(directory: Path) -> None:
            source = self.session.dataset.source if self.session.dataset else None
            is_inside = source and source.path and Path(source.path).parent == directory
            options = ReadOptions(**source.options) if source and is_inside else ReadOptions()
            self._start_stacking("Stack a folder", partial(stack_directory, directory, options))

        prompt_directory(self, "Choose the folder whose tables to stack", stack_files)

    def _stack_sheets(self, dataset: Dataset) -> None:
        self._start_stacking("Stack sheets", partial(stack_sheets_like, dataset))

    def _start_stacking(self, label: str, work: Callable[[Task], Dataset]) -> None:
        self.jobs.start_job(
            _STACK_JOB, work, partial(self._add_stacked, label), self.banner.show_message, label=label
        )

    def _add_stacked(self, label: str, stacked: Dataset) -> None:
        project = self.session.project
        add_current_table(
            self.signals,
            label,
            project,
            StoredTable(stacked, adapt_draft_to_stack(list_tables(project)[0], stacked)),
        )

    def _show_stacking_notes(self, stacked: Dataset) -> None:
        """Show the notes on the stacked tables, which the user has not seen in a preview."""
        originals = list_original_tables(stacked)
        notes, count_text = format_notes(originals, stacked), formatting.format_count(len(originals), "table")
        text = f"Stacked {count_text} into {stacked.row_count:,} rows. {notes}"
        self.banner.show_message(text.strip(), "warning" if notes else "good")
