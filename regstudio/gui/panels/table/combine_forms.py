"""The forms of the operations that take further tables: stacking and joining."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QCheckBox

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset, normalize_name
from regstudio.data.readers import EXTENSIONS, ReadOptions, read_file
from regstudio.data.source_files import list_ancestry
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import get_title
from regstudio.data.tables.files import read_tables
from regstudio.data.tables.join import JoinTables
from regstudio.data.tables.key_suggestion import suggest_keys
from regstudio.engine.request import Request
from regstudio.gui.dialogs.table_import import import_table
from regstudio.gui.panels.table.derivation import build_prepared_table
from regstudio.gui.panels.table.form import OperationForm, PairList, make_options
from regstudio.gui.prepare.edits import make_initial_request
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.files import prompt_open_path, prompt_open_paths
from regstudio.gui.widgets.layout import make_hbox
from regstudio.gui.widgets.text import make_label
from regstudio.project.state import Project, StoredTable

# A table of the project, or the name of another sheet of the current table's workbook.
type TableChoice = StoredTable | str

_JOIN_TYPES = {
    "left": "Every row of this table",
    "inner": "Only the rows that match",
    "right": "Every row of the other table",
    "outer": "Every row of both",
}


class _MultiTableForm(OperationForm):
    @property
    def dataset(self) -> Dataset:
        return self.signals.session.dataset or self.table

    def list_choices(self) -> list[tuple[str, TableChoice]]:
        """Return the other tables, and then the other sheets of the first workbook that was read."""
        project = self.signals.session.project
        choices: dict[str, TableChoice] = {}
        for table in project.other_tables:
            title = get_title(table.dataset)
            choices[f"{title} ({len(choices) + 1})" if title in choices else title] = table
        if workbook := _find_workbook(project):
            used_titles = {get_title(table) for table in list_ancestry(self.dataset)}
            for sheet in workbook.source.reader_metadata["sheets"]:
                if (title := f"{workbook.source.name}: {sheet}") not in used_titles:
                    choices.setdefault(title, sheet)
        return list(choices.items())

    def make_loader(self, choices: Sequence[TableChoice]) -> partial[list[StoredTable]]:
        return partial(_load_choices, _find_workbook(self.signals.session.project), choices)


def _find_workbook(project: Project) -> Dataset | None:
    tables = list_ancestry(project.dataset) if project.dataset else []
    return next((t for t in tables if t.source.path and t.source.reader_metadata.get("sheets")), None)


def _load_choices(workbook: Dataset | None, choices: Sequence[TableChoice], task: Task) -> list[StoredTable]:
    path = str(workbook and workbook.source.path)
    return [
        _store_table(read_file(path, ReadOptions(sheet=choice), task)) if isinstance(choice, str) else choice
        for choice in choices
    ]


def _store_table(dataset: Dataset) -> StoredTable:
    return StoredTable(dataset, make_initial_request(dataset))


class AppendForm(_MultiTableForm):
    title = "Stack tables"
    description = "Puts the rows of other tables below this one's. Columns are matched by name."

    def build_controls(self) -> None:
        choices = self.list_choices()
        self._choices = [choice for _, choice in choices]
        self.table_list = self.add_check_list("Tables to append", [title for title, _ in choices])
        self.table_list.changed.connect(self._load_sheets)
        self.body.addLayout(make_hbox(make_button("Add files…", self._choose_files, icon="open"), None))
        self.source_box = QCheckBox("Record each row's source in a column")
        self.source_box.setChecked(True)
        self.source_box.toggled.connect(lambda: self.changed.emit())
        self.body.addWidget(self.source_box)

    def build_operation(self) -> AppendRows:
        checked = [self._choices[index] for index in self.table_list.checked_indices]
        if not checked or any(isinstance(choice, str) for choice in checked):
            message = "Reading the sheets…" if checked else "Tick the tables to append, or add files."
            raise InputError(message, code="missing_selection")
        return AppendRows(None if self.source_box.isChecked() else "")

    def list_other_inputs(self) -> list[StoredTable]:
        checked = (self._choices[index] for index in self.table_list.checked_indices)
        return [choice for choice in checked if isinstance(choice, StoredTable)]

    def _load_sheets(self) -> None:
        indices = [
            index for index in self.table_list.checked_indices if isinstance(self._choices[index], str)
        ]

        def on_loaded(tables: list[StoredTable]) -> None:
            for index, table in zip(indices, tables, strict=True):
                self._choices[index] = table
            self.changed.emit()

        if indices:
            self.start_job(self.make_loader([self._choices[index] for index in indices]), on_loaded)

    def _choose_files(self) -> None:
        prompt_open_paths(self, "Choose the tables to append", EXTENSIONS, self._add_files)

    def _add_files(self, paths: Sequence[Path]) -> None:
        def on_loaded(tables: list[Dataset]) -> None:
            for table in tables:
                self._choices.append(StoredTable(table, Request()))
                self.table_list.add_name(get_title(table), True)
            self.changed.emit()

        # Selecting every file of a directory usually includes the one that is already open.
        own_paths = {table.source.path for table in list_ancestry(self.dataset)}
        paths = [path for path in paths if str(path) not in own_paths] or paths
        self.start_job(partial(read_tables, [(path, ReadOptions()) for path in paths]), on_loaded)


class JoinForm(_MultiTableForm):
    title = "Look up columns"
    description = "Adds columns from another table to the rows whose keys match, as VLOOKUP does."

    def build_controls(self) -> None:
        self._other: StoredTable | None = None
        self._other_table = Dataset(())
        self._choices = self.list_choices()
        self.table_combo = ComboBox(self._choices, "Other table")
        self.table_combo.setPlaceholderText("Choose a table")
        self.table_combo.setCurrentIndex(-1)
        self.table_combo.value_selected.connect(self._select_table)
        self.body.addWidget(make_label("Other table", "strong"))
        file_button = make_button("From a file…", self._choose_file, icon="open")
        self.body.addLayout(make_hbox((self.table_combo, 1), file_button))
        self.key_list = PairList("Keys that must match", "=", self._make_key_pair)
        self.key_list.changed.connect(self.changed)
        self.body.addWidget(self.key_list)
        self.column_list = self.add_check_list("Columns to add", ())
        self.how_combo = self.make_combo((text, how) for how, text in _JOIN_TYPES.items())
        self.suffix_edit = self.make_line_edit(placeholder="such as _2")
        self.add_fields(
            ("Keep", self.how_combo, "What happens to a row that has no match."),
            ("Suffix", self.suffix_edit, "Added to the name of a column that this table already has."),
        )
        # A table that the user added is likelier to be the lookup than an earlier stage of this one.
        ancestry = list_ancestry(self.dataset)
        paths = {table.source.path for table in ancestry} - {None}
        for _, choice in self._choices:
            if (
                isinstance(choice, StoredTable)
                and choice.dataset not in ancestry
                and choice.dataset.source.path not in paths
            ):
                self.table_combo.set_value(choice)
                return self._select_table(choice)

    def build_operation(self) -> JoinTables:
        if self._other is None:
            raise InputError("Choose the table that holds the columns to add.", code="missing_selection")
        keys, other_keys = ([pair[side] for pair in self.key_list.values] for side in (0, 1))
        return JoinTables(
            keys, other_keys, self.how_combo.value, self.column_list.checked_names, self.suffix_edit.text()
        )

    def list_other_inputs(self) -> list[StoredTable]:
        return [self._other] if self._other else []

    def _make_key_pair(self) -> tuple[ComboBox, ComboBox]:
        return (
            self.make_combo(make_options(self.table.names), name="Key in this table"),
            self.make_combo(make_options(self._other_table.names), name="Key in the other table"),
        )

    def _choose_file(self) -> None:
        def add_table(dataset: Dataset) -> None:
            self._choices.append((get_title(dataset), table := _store_table(dataset)))
            self.table_combo.set_options(self._choices)
            self.table_combo.set_value(table)
            self._select_table(table)

        def import_path(path: Path) -> None:
            import_table(self.signals, self, path, add_table, self.failed.emit)

        prompt_open_path(self, "Choose the table to look up", EXTENSIONS, import_path)

    def _select_table(self, choice: TableChoice) -> None:
        load, table = self.make_loader([choice]), self.table

        def load_table(task: Task) -> tuple[StoredTable, Dataset, list[tuple[str, str]]]:
            [other] = load(task)
            prepared = build_prepared_table(other.dataset, other.draft.steps, task)
            return other, prepared, suggest_keys(table, prepared, task)

        self._other = None
        self.changed.emit()
        self.start_job(load_table, lambda result: self._show_table(*result))

    def _show_table(self, other: StoredTable, prepared: Dataset, keys: list[tuple[str, str]]) -> None:
        self._other, self._other_table = other, prepared
        self.key_list.clear_pairs()
        for names in keys:
            for combo, name in zip(self.key_list.add_pair(), names, strict=True):
                combo.set_value(name)
        used_names = set(map(normalize_name, [*self.table.names, *(name for _, name in keys)]))
        new_names = [name for name in prepared.names if normalize_name(name) not in used_names]
        self.column_list.set_names(prepared.names, new_names)
        self.changed.emit()
