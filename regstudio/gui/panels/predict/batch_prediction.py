"""The page that predicts rows from a file or the clipboard and exports the predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QStackedWidget, QWidget

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.readers import EXTENSIONS, list_sheet_names, read_file, read_text
from regstudio.engine.diagnostics.checks.check import build_keep_rows_fix
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.labels import move_column_first, select_label_column
from regstudio.engine.prediction.new_rows import read_new_rows, select_input_columns
from regstudio.engine.prediction.predict import Predictions, predict, with_predictions
from regstudio.engine.prediction.prediction_inputs import convert_table, find_mismatched_columns
from regstudio.engine.request import resolve_na_action
from regstudio.export.rows import ROW_FORMATS, write_rows
from regstudio.gui import theme
from regstudio.gui.panels.predict.page import PredictionContext, PredictionPage
from regstudio.gui.panels.predict.single_prediction import build_explanation_blocks
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks
from regstudio.gui.widgets.banner import Banner, BannerAction, EmptyState
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.files import prompt_open_path, prompt_save_path
from regstudio.gui.widgets.layout import make_hbox, make_scroll_area, make_vbox
from regstudio.gui.widgets.tables import TableCard
from regstudio.gui.widgets.text import make_label
from regstudio.report.document import Table
from regstudio.report.prediction_table import build_prediction_table

_TITLE = "Predict a table of new rows"


@dataclass(frozen=True, eq=False)
class _BatchResult:
    rows: Dataset
    predictions: Predictions
    export_table: Dataset
    display_table: Table
    label: Column | None


class BatchPredictionPage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        # The last observed value of the project's `prediction_inputs.table`.
        self._table = signals.session.project.prediction_inputs.table
        self._label_name = signals.session.project.prediction_inputs.label_column
        # The last file or pasted text. It is reread for a run that expects other column types.
        self._source: Path | str | None = None
        # True until `_source` has been predicted successfully and has replaced `_table`.
        self._is_source_pending = False
        self._sheet: str | None = None
        self.result: _BatchResult | None = None
        self.open_button = make_button("Open a file…", self._choose_file, icon="open")
        self.paste_button = make_button(
            "Paste rows", self._paste_rows, icon="paste", tooltip="Copy the column names too."
        )
        self.export_button = make_button(
            "Export…", self._choose_export_path, icon="export", tooltip="As CSV or Excel."
        )
        self.clear_button = make_button(
            "Clear", self._clear_table, tooltip="Remove these rows from the project."
        )
        self.sheet_combo, self.banner = ComboBox(name="Sheet"), Banner()
        self.label_combo = ComboBox(name="Label column")
        self.label_combo.setToolTip(
            "The column that names each row. A report shows it only with rows of the data."
        )
        self.label_combo.setMinimumContentsLength(14)
        self.table, self.explanation = TableCard(signals, max_rows=8), AsyncBlocks(signals)
        self._empty_state, self._stack, results = EmptyState("table", _TITLE), QStackedWidget(), QWidget()
        label_layout = make_hbox(make_label("Label rows by"), self.label_combo, None)
        make_vbox(label_layout, self.table, self.explanation, None, spacing=theme.M, parent=results)
        self._stack.addWidget(self._empty_state)
        self._stack.addWidget(make_scroll_area(results))
        toolbar = make_hbox(
            self.open_button, self.paste_button, self.sheet_combo, None, self.clear_button, self.export_button
        )
        make_vbox(toolbar, self.banner, (self._stack, 1), parent=self)
        self.sheet_combo.hide()
        self.sheet_combo.value_selected.connect(lambda sheet: self.set_source(self._source, sheet))
        self.label_combo.value_selected.connect(
            lambda name: signals.session.edit_prediction_inputs("Label the predictions", label_column=name)
        )
        self.table.view.rows_selected.connect(
            lambda indices: self._explain_row(indices[0]) if indices else None
        )
        signals.opened.connect(lambda: self.set_source(None))
        signals.project_changed.connect(self._load_table)

    def rebuild_view(self, context: PredictionContext) -> None:
        names = formatting.format_list((column.name for column in get_input_columns(context.run)), 12)
        self._empty_state.show_message(
            _TITLE, f"Open a file or paste rows that have these columns, in any order: {names}."
        )
        self._predict_rows()

    def set_source(self, source: Path | str | None, sheet: str | None = None) -> None:
        if source != self._source:
            self.sheet_combo.hide()
        self._source, self._sheet, self._is_source_pending = source, sheet, source is not None
        self._predict_rows()

    def _predict_rows(self) -> None:
        self._show_result(None)
        self.jobs.cancel_jobs(self)
        source = self._source
        sheet, label_name = self._sheet, self._label_name
        saved_table = None if self._is_source_pending else self._table
        if not (context := self.context) or (source is None and saved_table is None):
            return

        def load_rows(task: Task) -> Dataset:
            if saved_table is not None and (
                source is None or not find_mismatched_columns(context.run, saved_table)
            ):
                return convert_table(context.run, saved_table)
            sheets = list_sheet_names(source) if isinstance(source, Path) else ()
            self.jobs.post(partial(self._show_sheets, source, sheets))
            read: Callable[..., Dataset] = read_file if isinstance(source, Path) else read_text
            rows = read_new_rows(context.run, partial(read, source, task=task), sheet)
            # Tables that are stacked within a sheet are known only after it is read.
            if "table_count" in (metadata := rows.source.reader_metadata):
                self.jobs.post(partial(self._show_sheets, source, tuple(metadata["sheets"])))
            return rows

        def predict_batch(task: Task) -> _BatchResult:
            rows = load_rows(task.create_subtask(0, 0.4))
            predictions = predict(
                context.whole_run,
                rows,
                context.level,
                task.create_subtask(0.4, 1),
                context.method,
                times=context.times,
            )
            label = select_label_column(context.run, rows, label_name)
            return _BatchResult(
                rows,
                predictions,
                with_predictions(move_column_first(rows, label if label_name else None), predictions),
                build_prediction_table(context.run, rows, predictions, label),
                label,
            )

        def on_result(result: _BatchResult) -> None:
            if source is not None:
                self._table, self._is_source_pending = result.rows, False
                self.signals.session.edit_prediction_inputs("Predict rows", table=result.rows)
            self._show_result(result)

        self.jobs.start_job(self, predict_batch, on_result, self.banner.show_message, label="Predicting")

    def _load_table(self) -> None:
        """Show the project's table after an undo, a redo or Clear, or when another project is opened."""
        inputs = self.signals.session.project.prediction_inputs
        previous_label_name, self._label_name = self._label_name, inputs.label_column
        if inputs.table is not self._table:
            self._table = inputs.table
            self.set_source(None)
        elif self._label_name != previous_label_name:
            self._predict_rows()

    def _clear_table(self) -> None:
        self.signals.session.edit_prediction_inputs("Clear the rows to predict", table=None)

    def export_predictions(self, path: Path) -> None:
        if result := self.result:
            message = f"Exported {formatting.format_count(result.rows.row_count, 'row')} to {path.name}."
            self.jobs.start_job(
                path,
                partial(
                    write_rows,
                    path,
                    result.export_table,
                    protected_files=self.signals.session.list_protected_files(),
                ),
                lambda _: self.signals.status_reported.emit(message),
                self.banner.show_message,
                label="Exporting the predictions",
            )

    def _show_sheets(self, source: Path | str | None, sheets: tuple[str, ...]) -> None:
        if source == self._source:
            self.sheet_combo.set_options((name, name) for name in sheets)
            self.sheet_combo.setVisible(len(sheets) > 1)

    def _show_result(self, result: _BatchResult | None) -> None:
        self.result = result
        self.clear_button.setEnabled(self._table is not None)
        self.export_button.setEnabled(result is not None)
        self._stack.setCurrentIndex(result is not None)
        self.explanation.clear_blocks()
        self.banner.clear_message()
        if result:
            predictions = result.predictions
            # An unknown label in a predictor has its own row note, and other columns do not matter here.
            notes = [note for note in result.rows.notes if note.code != "similar_labels"]
            note_texts = (note.format_text(include_option=False) for note in notes[:3])
            message = " ".join((predictions.summary, *note_texts))
            self.banner.show_message(
                message,
                "warning" if predictions.note.levels or notes else "good",
                *self._build_actions(result),
            )
            self.sheet_combo.set_value(result.rows.source.reader_metadata.get("sheet"))
            self.label_combo.set_options([("Row number", ""), *((name, name) for name in result.rows.names)])
            self.label_combo.set_value(result.label.name if result.label else "")
            self.table.set_block(result.display_table)
            self.table.view.select_rows([0])
            self._explain_row(0)

    def _build_actions(self, result: _BatchResult) -> list[BannerAction]:
        """Return an action that refits with `na_action="keep"`, if incomplete rows have no prediction."""
        if not self.context or resolve_na_action((run := self.context.whole_run).request) != "drop":
            return []
        is_failed = np.isnan(result.predictions.prediction)
        if not any(
            column.missing[is_failed].any() for column in select_input_columns(run, result.rows).columns
        ):
            return []
        fix = build_keep_rows_fix(run)
        return [
            (fix.label, partial(self.signals.fit_controller.fit_alternative, fix.label, fix.request, run))
        ]

    def _explain_row(self, row_index: int) -> None:
        if self.context and self.result:
            label = self.result.label and format_cell(self.result.label, row_index)
            build = partial(
                build_explanation_blocks,
                self.context,
                self.result.rows,
                row_index,
                f"Why this prediction for {label or f'row {row_index + 1}'}",
            )
            self.explanation.request_blocks((self.result, row_index), build, "")

    def _choose_file(self) -> None:
        prompt_open_path(self, "Rows to predict", EXTENSIONS, self.set_source)

    def _paste_rows(self) -> None:
        if text := QGuiApplication.clipboard().text():
            self.set_source(text)
        else:
            self.banner.show_message(
                "There is nothing to paste. Copy the rows with their column names first."
            )

    def _choose_export_path(self) -> None:
        source_path = self.result.rows.source.path if self.result else None
        source = Path(source_path) if source_path else Path.home() / "Pasted"
        default_path = source.with_name(f"{source.stem} predictions.csv")
        prompt_save_path(self, "Export the predictions", default_path, ROW_FORMATS, self.export_predictions)
