"""The dialog that previews a table operation and adds its result to the project."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.tables.base import ROUTINE_NOTE_CODES, TableOperation, format_names, get_title
from regstudio.data.tables.join import JoinTables
from regstudio.gui import theme
from regstudio.gui.dialogs.table_import import OPEN_JOB
from regstudio.gui.panels.table.derivation import derive_table, prepare_inputs
from regstudio.gui.panels.table.form import OperationForm
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.banner import Banner, Tone
from regstudio.gui.widgets.controls import make_button
from regstudio.gui.widgets.data_table import DatasetView
from regstudio.gui.widgets.layout import Card, make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.text import make_label
from regstudio.project.state import Project, StoredTable
from regstudio.project.tables import list_tables, with_current_table, with_other_table, with_unique_name

_PREVIEW_DELAY_MS = 120
# A join that repeats rows beyond this is only counted until the user applies it.
_MAX_PREVIEW_ROWS = 2_000_000
_MAX_SHOWN_NOTES = 4


@dataclass(frozen=True)
class _Preview:
    result: StoredTable | None
    message: str
    tone: Tone


class OperationDialog(QDialog):
    def __init__(self, signals: SessionSignals, parent: QWidget, form: OperationForm) -> None:
        super().__init__(parent.window())
        self._signals, self.form = signals, form
        self._current = list_tables(signals.session.project)[0]
        self._result: StoredTable | None = None
        # Whether Apply was pressed before the result was ready.
        self._is_applying = False
        self.setWindowTitle(form.title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.view, self.banner, self.size_label = DatasetView("Preview"), Banner(), make_label(role="muted")
        self.view.setSelectionMode(DatasetView.SelectionMode.NoSelection)
        self._progress_bar = QProgressBar(maximum=0)
        self._progress_bar.setFixedWidth(120)
        self.apply_button = make_button("Apply", self._apply_result, "primary")
        self.apply_button.setDefault(True)
        sidebar = make_scroll_area(form)
        sidebar.setFixedWidth(350)
        make_vbox(
            make_hbox(make_label(form.title, "title"), None, self._progress_bar, self.size_label),
            make_label(form.description, "muted", wrap=True),
            (
                make_hbox(
                    sidebar,
                    (make_vbox(self.banner, (Card(self.view, margin=theme.XS), 1)), 1),
                    spacing=theme.L,
                ),
                1,
            ),
            make_hbox(
                make_label("The result becomes a new table. The tables that it is made from stay.", "small"),
                None,
                make_button("Cancel", self.reject),
                self.apply_button,
            ),
            spacing=theme.M,
            margin=theme.XL,
            parent=self,
        )
        self.resize(1080, 640)
        self._timer = QTimer(self, singleShot=True, interval=_PREVIEW_DELAY_MS)
        self._timer.timeout.connect(self._start_preview)
        form.changed.connect(self._schedule_preview)
        form.failed.connect(self._show_error)
        signals.jobs_changed.connect(self._show_progress)
        signals.data_changed.connect(self.reject)
        signals.opened.connect(self.reject)
        self.finished.connect(self._stop_jobs)
        self._start_preview()

    @property
    def is_busy(self) -> bool:
        return self._timer.isActive() or any(map(self._signals.jobs.is_running, (self, self.form, OPEN_JOB)))

    def _stop_jobs(self) -> None:
        self._timer.stop()
        self._signals.jobs.cancel_jobs(self, self.form, OPEN_JOB)

    def _show_progress(self) -> None:
        self._progress_bar.setVisible(self.is_busy)

    def _schedule_preview(self) -> None:
        self._result, self._is_applying = None, False
        self.apply_button.setEnabled(True)
        self._timer.start()
        self._signals.jobs.cancel_jobs(self)

    def _start_preview(self) -> None:
        self._timer.stop()
        try:
            operation = self.form.build_operation()
        except InputError as error:
            return self._show_preview(_describe_error(error))
        others = self.form.list_other_inputs()
        work = partial(_compute_preview, operation, self._current, others, self._is_applying)
        self._signals.jobs.start_job(self, work, self._show_preview, self._show_error)

    def _show_error(self, message: str) -> None:
        self._show_preview(_Preview(None, message, "error"))

    def _show_preview(self, preview: _Preview) -> None:
        self._result, is_applying, self._is_applying = preview.result, self._is_applying, False
        if is_applying and preview.result:
            return self._apply_result()
        self.banner.show_message(preview.message, preview.tone)
        self.apply_button.setEnabled(preview.result is not None or preview.tone == "warning")
        self.view.setEnabled(preview.result is not None)
        self._show_progress()
        table = preview.result.dataset if preview.result else self.form.table
        self.view.show_table(table)
        self.size_label.setText(describe_size(table) if preview.result else "")
        if preview.result and table.names[: len(self.form.table.names)] == self.form.table.names:
            # The new columns are at the right.
            self.view.scrollTo(self.view.model().index(0, len(table.columns) - 1))

    def _apply_result(self) -> None:
        if (result := self._result) is None:
            self._is_applying = True
            return self._start_preview()
        project = self._signals.session.project
        if isinstance(self.form.build_operation(), JoinTables):
            for other in self.form.list_other_inputs():
                project = with_other_table(project, other.dataset, other.draft)
        self.accept()
        add_current_table(self._signals, self.form.title, project, result)


def add_current_table(signals: SessionSignals, label: str, project: Project, table: StoredTable) -> None:
    dataset = with_unique_name(project, table.dataset)
    signals.session.edit_project(label, with_current_table(project, dataset, table.draft))
    signals.status_reported.emit(f"{get_title(dataset)}: {describe_size(dataset)}")


def describe_size(table: Dataset) -> str:
    rows_text = formatting.format_count(table.row_count, "row")
    return f"{rows_text} · {formatting.format_count(len(table.columns), 'column')}"


def format_notes(tables: Sequence[Dataset], result: Dataset) -> str:
    """Return the notes of `result`, followed by the reader's notes on `tables`."""
    notes = [note.format_text(include_option=False) for note in result.notes]
    notes += [
        f"{get_title(table)}: {note.format_text(include_option=False)}"
        for table in tables
        if not table.source.recipe
        for note in table.notes
    ]
    if (omitted_count := len(notes) - _MAX_SHOWN_NOTES) > 0:
        notes[_MAX_SHOWN_NOTES:] = [f"“How it was made” lists {omitted_count:,} more."]
    return " ".join(notes)


def _describe_error(error: InputError, details: str = "") -> _Preview:
    tone: Tone = "info" if error.code == "missing_selection" else "error"
    return _Preview(None, f"{error.format_for_window()} {details}".strip(), tone)


def _compute_preview(
    operation: TableOperation,
    current: StoredTable,
    others: Sequence[StoredTable],
    is_applying: bool,
    task: Task,
) -> _Preview:
    match_text = ""
    try:
        inputs = prepare_inputs(operation, current, others, task)
        if isinstance(operation, JoinTables):
            counts = operation.count_matches(inputs, task)
            match_text = str(counts)
            if counts.unmatched:
                keys = format_names(operation.list_unmatched_keys(inputs, task))
                match_text += f" Keys without a match include {keys}."
            operation.validate_result(inputs, counts)
            if counts.multiplied and counts.result_rows > _MAX_PREVIEW_ROWS and not is_applying:
                return _Preview(None, f"{match_text} That is too many to preview.", "warning")
        result = derive_table(operation, current, inputs, task)
    except InputError as error:
        return _describe_error(error, match_text)
    is_routine = all(note.code in ROUTINE_NOTE_CODES for note in result.dataset.notes)
    message = match_text or format_notes(inputs[1:], result.dataset)
    return _Preview(result, message, "info" if is_routine else "warning")
