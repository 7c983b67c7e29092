"""The page that predicts one row of typed values."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLineEdit, QWidget

from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.inspection.shapley import compute_shapley_values
from regstudio.engine.prediction.encoding import get_input_columns, get_subject_columns
from regstudio.engine.prediction.new_rows import get_optional_columns
from regstudio.engine.prediction.predict import Predictions, predict
from regstudio.engine.prediction.prediction_inputs import build_typed_row
from regstudio.engine.prediction.typical_values import summarize_inputs
from regstudio.engine.run import Run
from regstudio.gui import theme
from regstudio.gui.panels.predict.page import (
    MAX_CONTROLS,
    WEIGHT_HINT,
    PredictionCard,
    PredictionContext,
    PredictionPage,
)
from regstudio.gui.session_signals import SessionSignals
from regstudio.gui.widgets.async_blocks import AsyncBlocks
from regstudio.gui.widgets.controls import ComboBox, make_button
from regstudio.gui.widgets.layout import (
    Card,
    clear_layout,
    make_form_layout,
    make_hbox,
    make_scroll_area,
    make_vbox,
    show_contents,
)
from regstudio.gui.widgets.text import ElidedLabel, format_tooltip, make_label
from regstudio.plots.explain import plot_contributions
from regstudio.report.document import Block, Field, Paragraph, Table
from regstudio.report.survival import build_row_survival_blocks

_FORM_WIDTH, _NAME_WIDTH = 250, 110
_SUBJECT_HINT = "Optional. A known group is predicted with its own effects; leave it empty for a new group."
_MAX_LISTED_LEVELS = 2_000
_DEBOUNCE_MS = 120


@dataclass(frozen=True, eq=False)
class _InputField:
    column: Column
    default_text: str
    tooltip: str
    options: list[str] | None


class SinglePredictionPage(PredictionPage):
    def __init__(self, signals: SessionSignals) -> None:
        super().__init__(signals)
        self.controls: dict[str, QLineEdit | ComboBox] = {}
        self._fields: list[_InputField] = []
        # The project's `typed_values` as the controls show them. They carry over to other runs.
        self._typed_values = signals.session.project.prediction_inputs.typed_values
        self.reset_button = make_button("Back to typical values", self._clear_typed_values, "link")
        self.prediction_card, self.explanation = PredictionCard(), AsyncBlocks(signals)
        self._form, self._hint_label = make_form_layout(), make_label(role="small", wrap=True)
        inputs = make_scroll_area(Card(self._hint_label, self._form, self.reset_button, None))
        outputs = QWidget()
        inputs.setFixedWidth(_FORM_WIDTH)
        make_vbox(self.prediction_card, self.explanation, None, spacing=theme.M, parent=outputs)
        make_hbox(inputs, (make_scroll_area(outputs), 1), spacing=theme.M, parent=self)
        self._debounce_timer = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._predict_row)
        signals.project_changed.connect(self._load_typed_values)

    def rebuild_view(self, context: PredictionContext) -> None:
        self._fields = []
        self.explanation.clear_blocks()
        self.prediction_card.show_message("")
        self.jobs.start_job(self, partial(_build_fields, context), self._show_fields)

    def _show_fields(self, fields: list[_InputField]) -> None:
        clear_layout(self._form)
        self._fields, self.controls = fields, {}
        self._hint_label.setText(
            "Type over the typical values."
            if fields
            else f"This model needs over {MAX_CONTROLS} columns. Paste a row under Many rows instead."
        )
        for field in fields:
            name_label = ElidedLabel(field.column.name)
            name_label.setFixedWidth(min(_NAME_WIDTH, name_label.sizeHint().width()))
            self.controls[field.column.name] = control = self._build_control(field)
            control.setAccessibleName(field.column.name)
            control.setToolTip(format_tooltip(field.tooltip))
            self._form.addRow(name_label, control)
        show_contents(self._form)
        self.prediction_card.setVisible(bool(fields))
        self.reset_button.setVisible(bool(fields))
        self._predict_row()

    def _build_control(self, field: _InputField) -> QLineEdit | ComboBox:
        text = self._typed_values.get(field.column.name, field.default_text)
        on_edited = partial(self._on_value_edited, field.column.name)
        if field.options is None:
            line_edit = QLineEdit(text, placeholderText="missing")
            line_edit.textEdited.connect(on_edited)
            return line_edit
        # A level that was chosen for another run stays selected, and the prediction's note explains it.
        levels = dict.fromkeys(filter(None, [*field.options, text]))
        combo_box = ComboBox([*((level, level) for level in levels), ("(missing)", "")])
        combo_box.set_value(text)
        combo_box.value_selected.connect(on_edited)
        return combo_box

    def _on_value_edited(self, name: str, text: str) -> None:
        self._typed_values = {**self._typed_values, name: text}
        self.signals.session.edit_prediction_inputs(
            "Type a row to predict", self, typed_values=self._typed_values
        )
        self._debounce_timer.start()

    def _clear_typed_values(self) -> None:
        self.signals.session.edit_prediction_inputs("Clear the row to predict", typed_values={})

    def _load_typed_values(self) -> None:
        """Update the controls after an undo, a redo or a reset, or when another project is opened."""
        typed_values = self.signals.session.project.prediction_inputs.typed_values
        if typed_values != self._typed_values:
            self._typed_values = typed_values
            if self.context:
                self.rebuild_view(self.context)

    def _predict_row(self) -> None:
        if not (context := self.context) or not self._fields:
            return
        typed_values = self._typed_values

        def compute_prediction(task: Task) -> tuple[Dataset, Predictions]:
            table = build_typed_row(context.run, typed_values, task)
            return table, predict(
                context.run, table, context.level, task, context.method, times=context.times
            )

        def on_result(result: tuple[Dataset, Predictions]) -> None:
            table, predictions = result
            estimate = (
                float(predictions.prediction[0]),
                float(predictions.lower[0]),
                float(predictions.upper[0]),
            )
            self.prediction_card.show_prediction(context, estimate, format_cell(predictions.note, 0))
            self.explanation.request_blocks(
                table, partial(build_explanation_blocks, context, table, 0, "Why this prediction"), ""
            )

        self.jobs.start_job(self, compute_prediction, on_result, self._show_error)

    def _show_error(self, message: str) -> None:
        self.prediction_card.show_message("No prediction")
        self.explanation.request_blocks(message, lambda task: [Paragraph(message, "warning")], "")


def build_explanation_blocks(
    context: PredictionContext, table: Dataset, row: int, title: str, task: Task
) -> list[Block]:
    try:
        if context.run.target_type == "survival":
            return build_row_survival_blocks(context.run, table.take(np.array([row])), context.times, task)
        run = context.multiclass_run
        blocks = _build_class_blocks(run, table.take(np.array([row])), task) if run else []
        return [
            *blocks,
            plot_contributions(context.run, compute_shapley_values(context.run, table, row, task), title),
        ]
    except InputError as error:
        return [Paragraph(error.format_for_window(), "warning")]


def _build_class_blocks(run: Run, row: Dataset, task: Task) -> list[Block]:
    predictions = predict(run, row, run.request.level, task.without_progress())
    probabilities = np.array([column.values[0] for column in predictions.class_columns])
    if np.isnan(probabilities).any():
        return []
    fields = Field(run.request.target, "text"), Field("Probability", "percent")
    rows = list(zip(run.classes, probabilities.tolist(), strict=True))
    return [
        Table(
            "row_probabilities", f"Predicted class: {run.classes[int(probabilities.argmax())]}", fields, rows
        )
    ]


def _build_fields(context: PredictionContext, task: Task) -> list[_InputField]:
    run, fields = context.run, []
    for summary in summarize_inputs(run, task) if len(get_input_columns(run)) <= MAX_CONTROLS else ():
        input_column, options = summary.column, None
        if (
            input_column.is_coded
            and summary.level_codes is not None
            and len(summary.level_codes) <= _MAX_LISTED_LEVELS
        ):
            options = [
                summary.format_value(code) for code in np.sort(summary.level_codes) if not np.isnan(code)
            ]
        tooltip = (
            ""
            if input_column.is_coded
            else f"The training rows go from {summary.format_value(summary.min_value)} "
            f"to {summary.format_value(summary.max_value)}."
        )
        fields.append(
            _InputField(summary.column, summary.format_input(summary.typical_value), tooltip, options)
        )
    for source in get_optional_columns(run) if fields else ():
        hint = _SUBJECT_HINT if source in get_subject_columns(run) else WEIGHT_HINT
        fields.append(_InputField(source, "", hint, None))
    return fields
