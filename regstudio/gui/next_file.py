"""Commands that reuse the open analysis for a later file: scoring the run on it, and refitting."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMessageBox, QWidget

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.readers import EXTENSIONS
from regstudio.data.source_files import list_original_tables
from regstudio.gui.dialogs.table_import import OPEN_JOB
from regstudio.gui.project_files import ProjectFiles
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.files import prompt_open_path
from regstudio.project.next_table import build_evaluation_table, has_same_columns, read_next_table
from regstudio.project.rerun import refit_with_table

_Role = QMessageBox.ButtonRole


class NextFileActions:
    def __init__(self, signals: SessionSignals, files: ProjectFiles, window: QWidget) -> None:
        self._signals, self._session, self._files, self._window = signals, signals.session, files, window

    def offer_reuse(self, path: Path, open_as_new: Callable[[], object]) -> None:
        """Offer to reuse the analysis if `path` has the open table's columns. Otherwise `open_as_new`."""
        project, dataset = self._session.project, self._session.dataset
        has_analysis = project.runs or project.draft.steps or self._session.path or project.other_tables
        if dataset is None or not has_analysis:
            open_as_new()
            return

        def read_matching_table(task: Task) -> Dataset | None:
            try:
                new = read_next_table(dataset, path, task)
            except InputError:
                # The import dialog explains the error, and offers other reading options.
                return None
            is_known = any(t.source.sha256 == new.source.sha256 for t in list_original_tables(dataset))
            return new if has_same_columns(dataset, new) and not (is_known and new.source.sha256) else None

        def show_offer(new: Dataset | None) -> None:
            if new is None or self._session.dataset is not dataset:
                open_as_new()
                return
            has_run = self._session.run is not None and self._session.run.dataset is dataset
            self._files.show_prompt(
                "Reuse the analysis?",
                f"'{path.name}' has the same columns as the open table. Reuse the analysis?\n\n"
                + "Check the model: see how well it predicts the new rows, and whether to refit.\n" * has_run
                + "Rerun on this file: repeat the preparation and every run. The earlier runs are kept.",
                *[("Check the model", _Role.AcceptRole, partial(self._evaluate_table, lambda task: new))]
                * has_run,
                ("Rerun on this file", _Role.AcceptRole, partial(self._start_refit, dataset, new, False)),
                ("Open as a new project", _Role.ActionRole, open_as_new),
            )

        self._signals.jobs.start_job(OPEN_JOB, read_matching_table, show_offer, label=f"Reading {path.name}")

    def choose_file(self) -> None:
        if run := self._session.run:
            prompt_open_path(
                self._window,
                "Choose the newer data",
                EXTENSIONS,
                lambda path: self._evaluate_table(partial(read_next_table, run.dataset, path)),
            )

    def refit_runs(self, keeps_old_rows: bool) -> None:
        run, new = self._session.run, self._session.project.prediction_inputs.evaluation_source
        if run and new:
            self._start_refit(run.dataset, new, keeps_old_rows)

    def _evaluate_table(self, read: Callable[[Task], Dataset]) -> None:
        if (run := self._session.run) is None:
            return
        history = self._session.history

        def load_tables(task: Task) -> tuple[Dataset, Dataset]:
            new = read(task.create_subtask(0, 0.7))
            return new, build_evaluation_table(run, new, task.create_subtask(0.7, 1))

        def show_page(tables: tuple[Dataset, Dataset]) -> None:
            if self._session.history is history:
                self._session.edit_prediction_inputs(
                    "Check the model on new data", evaluation_source=tables[0], evaluation_table=tables[1]
                )
                self._signals.command_requested.emit("tab_predict")

        self._signals.jobs.start_job(self, load_tables, show_page, label="Reading the new rows")

    def _start_refit(self, dataset: Dataset, new: Dataset, keeps_old_rows: bool) -> None:
        self._files.start_rerun(
            f"Refit with {new.source.name}",
            lambda project, task: refit_with_table(project, dataset, new, keeps_old_rows, task),
        )
