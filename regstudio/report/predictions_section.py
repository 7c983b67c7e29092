"""The section on predictions for new rows."""

from collections.abc import Callable
from functools import partial

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.prediction.encoding import get_input_columns
from regstudio.engine.prediction.labels import move_column_first, select_label_column
from regstudio.engine.prediction.predict import CLASS_COLUMN_PREFIXES, predict, with_predictions
from regstudio.engine.prediction.prediction_inputs import PredictionInputs, build_typed_row, convert_table
from regstudio.engine.run import Run
from regstudio.report.document import Block, Cell, Field, Heading, Paragraph, Table
from regstudio.report.prediction_table import list_cells
from regstudio.report.survival import format_survival_title

_OUTPUT_COLUMN_TITLES = {
    "prediction": "Prediction",
    "predicted_class": "Predicted class",
    "lower": "Lower",
    "upper": "Upper",
    "extrapolation": "Extrapolation",
}
_MAX_ROWS = 100
_TABLE_TITLE = "Predicted rows"


def list_prediction_sets(run: Run, inputs: PredictionInputs) -> list[tuple[str, Callable[[Task], Dataset]]]:
    """Return the title of each set of rows in `inputs`, and a function that adds the run's predictions."""

    def predict_rows(saved_table: Dataset | None, task: Task) -> Dataset:
        rows = (
            convert_table(run, saved_table)
            if saved_table
            else build_typed_row(run, inputs.typed_values, task)
        )
        label = select_label_column(run, rows, inputs.label_column) if saved_table else None
        return with_predictions(
            move_column_first(rows, label),
            predict(run, rows, inputs.level, task, inputs.method, times=inputs.get_times(run)),
        )

    sets: list[tuple[str, Callable[[Task], Dataset]]] = []
    if inputs.typed_values:
        sets.append(("Typed row", partial(predict_rows, None)))
    if inputs.table:
        sets.append((_TABLE_TITLE, partial(predict_rows, inputs.table)))
    return sets


def build_predictions_section(
    run: Run, inputs: PredictionInputs, with_inputs: bool, task: Task
) -> list[Block]:
    blocks: list[Block] = []
    for title, predict_rows in list_prediction_sets(run, inputs):
        blocks.append(Heading(title))
        try:
            table = inputs.table if title == _TABLE_TITLE else None
            label = table and select_label_column(run, convert_table(run, table), inputs.label_column)
            blocks += build_prediction_blocks(
                predict_rows(task.without_progress()), inputs.level, with_inputs, label is not None
            )
        except InputError as error:
            # The error can quote a cell value, which a report without raw rows must not contain.
            names = formatting.format_list((column.name for column in get_input_columns(run)), 12)
            reason = str(error) if with_inputs else f"It needs valid values of {names}."
            blocks.append(Paragraph(f"This model cannot predict these rows. {reason}", "warning"))
    if blocks and run.fold_plan.time_column and run.target_type == "continuous":
        blocks.append(
            Paragraph(
                "A prediction after the last period assumes that the pattern continues. For later periods, "
                "Forecast tests that assumption on the history, and gives intervals that widen with time."
            )
        )
    if blocks and run.target_type == "survival":
        blocks.append(
            Paragraph("Each prediction is a relative risk: the hazard, where an average row has 1.")
        )
    elif blocks and inputs.method == "mean":
        blocks.append(Paragraph("These intervals are for the mean of such rows. Single rows vary more."))
    return blocks


def _list_output_names(predictions: Dataset) -> set[str]:
    """Return the names of the columns that `with_predictions` added, except for the note."""
    names = predictions.names
    if "predicted_class" in names:
        # A multiclass run's columns begin with this one, and an input can be named "prediction".
        added = names[names.index("predicted_class") : -1]
        if added[1:] and added[1].startswith(f"{CLASS_COLUMN_PREFIXES[0]}["):
            return set(added)
    return {name for name in names if name in _OUTPUT_COLUMN_TITLES or format_survival_title(name)}


def select_prediction_columns(predictions: Dataset, with_inputs: bool) -> list[Column]:
    output_names = _list_output_names(predictions)
    return [column for column in predictions.columns if with_inputs or column.name in output_names]


def build_prediction_blocks(
    predictions: Dataset, level: float, with_inputs: bool, has_label: bool = False
) -> list[Block]:
    """If `has_label`, the first column of `predictions` labels the rows. It is an input like any other."""
    output_names = _list_output_names(predictions)
    is_multiclass = "prediction" not in output_names
    values = (
        np.where(predictions["predicted_class"].missing, np.nan, 0)
        if is_multiclass
        else predictions["prediction"].values
    )
    valid_values, flags = values[~np.isnan(values)], predictions["extrapolation"]
    text = f"The model predicted {formatting.format_count(len(valid_values), 'new row')}"
    if len(valid_values) > 1 and not is_multiclass:
        minimum, median, maximum = map(formatting.format_number, np.quantile(valid_values, [0, 0.5, 1]))
        text += f", from {minimum} to {maximum} with a median of {median}"
    has_intervals = not is_multiclass and predictions["lower"].missing_count < predictions.row_count
    if has_intervals:
        text += f". Lower and upper are the ends of each prediction's {100 * level:g} % interval"
    blocks: list[Block] = [Paragraph(f"{text}.")]
    if failed_count := len(values) - len(valid_values):
        blocks.append(
            Paragraph(f"{formatting.format_count(failed_count, 'row')} could not be predicted.", "warning")
        )
    if extrapolated_count := int(np.count_nonzero(flags.get_codes_in(("true",)) == 0)):
        subject = formatting.format_count(extrapolated_count, "row lies", "rows lie")
        count_text = f"{subject} outside what the model has seen"
        caveat = "neither prediction nor interval can" if has_intervals else "a prediction cannot"
        blocks.append(Paragraph(f"{count_text}, where {caveat} be relied on.", "warning"))
    columns, row_count = select_prediction_columns(predictions, with_inputs), min(len(values), _MAX_ROWS)
    if not has_intervals:
        columns = [column for column in columns if column.name not in ("lower", "upper")]
    labels = columns[:1] if has_label and with_inputs else []
    # The outputs come first, so that they stay beside the label if the table is split to fit the page.
    columns = sorted(columns[len(labels) :], key=lambda column: column.name not in output_names)
    fields = [
        Field(
            _OUTPUT_COLUMN_TITLES.get(column.name) or format_survival_title(column.name) or column.name,
            "number" if column.kind == "numeric" else "text",
        )
        for column in columns
    ]
    cells = [_list_cells(column, row_count, column is flags) for column in columns]
    rows = [
        [
            *(format_cell(label, row) for label in labels),
            row + 1,
            *(column_cells[row] for column_cells in cells),
        ]
        for row in range(row_count)
    ]
    caption = f"The first {row_count} of {len(values):,} rows." if row_count < len(values) else ""
    if has_label and not with_inputs:
        caption = f"{caption} Labels are omitted, because this report has no raw rows.".strip()
    leading_fields = (*(Field(label.name, "text") for label in labels), Field("Row", "count"))
    return [*blocks, Table("predictions", "Predictions", (*leading_fields, *fields), rows, caption)]


def _list_cells(column: Column, row_count: int, is_flag: bool) -> list[Cell]:
    cells = list_cells(column, row_count)
    return ["yes" if cell == "true" else "no" for cell in cells] if is_flag else cells
