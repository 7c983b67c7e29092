"""The display table of predictions for new rows."""

import numpy as np

from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_columns
from regstudio.data.years import select_number_type
from regstudio.engine.prediction.encoding import get_input_columns, get_subject_columns
from regstudio.engine.prediction.predict import Predictions
from regstudio.engine.run import Run
from regstudio.report.document import Cell, Field, Table
from regstudio.report.redaction import find_identifying_columns
from regstudio.report.survival import format_survival_title

_MAX_ROWS = 2_000
_MAX_INPUT_COLUMNS = 30


def build_prediction_table(
    run: Run, dataset: Dataset, predictions: Predictions, label: Column | None = None
) -> Table:
    row_count = min(dataset.row_count, _MAX_ROWS)
    matches = match_columns(run.dataset, dataset)
    required_columns = [matches[column.name] for column in get_input_columns(run)]
    subject_names = {column.name for column in get_subject_columns(run)} - find_identifying_columns(run)
    required_columns += [
        column for name, column in matches.items() if name in subject_names and column not in required_columns
    ]
    inputs = [column for column in required_columns if column is not label][:_MAX_INPUT_COLUMNS]
    labels = list(filter(None, [label]))
    class_columns = list(filter(None, [predictions.predicted_class]))
    estimates = {"Relative risk" if run.request.event else "Prediction": predictions.prediction}
    probabilities = {
        column.name[0].upper() + column.name[1:]: column.values for column in predictions.class_columns
    }
    bounds = (
        {"Lower": predictions.lower, "Upper": predictions.upper}
        if predictions.interval.kind != "none"
        else {}
    )
    if probabilities:
        estimates, bounds = {}, probabilities
    fields = (
        *(Field(column.name, "text") for column in labels),
        Field("Row", "count"),
        *map(Field, estimates),
        *[Field("Predicted class", "text")] * len(class_columns),
        *(Field(title, help="" if probabilities else str(predictions.interval)) for title in bounds),
        *(Field(format_survival_title(column.name) or "") for column in predictions.survival_columns),
        Field("Extrapolation", "text", "The row is unlike those that the model learnt from."),
        *[Field("Note", "text")] * bool(predictions.note.levels),
        *(Field(column.name, "number" if column.kind == "numeric" else "text") for column in inputs),
    )
    columns = (
        *([format_cell(column, row) for row in range(row_count)] for column in labels),
        range(1, row_count + 1),
        *(values[:row_count].tolist() for values in estimates.values()),
        *(list_cells(column, row_count) for column in class_columns),
        *(values[:row_count].tolist() for values in bounds.values()),
        *(list_cells(column, row_count) for column in predictions.survival_columns),
        np.where(predictions.extrapolation[:row_count], "yes", "").tolist(),
        *(
            list_cells(column, row_count)
            for column in (*[predictions.note] * bool(predictions.note.levels), *inputs)
        ),
    )
    caption = "Pick a row to see what its prediction is made of."
    if run.request.event:
        caption = "Pick a row to see its survival curve."
    if row_count < dataset.row_count:
        caption = f"The first {row_count:,} of {dataset.row_count:,} rows; an export has them all. {caption}"
    return Table("new_rows", dataset.source.name, fields, list(zip(*columns, strict=True)), caption)


def list_cells(column: Column, row_count: int) -> list[Cell]:
    if column.kind == "numeric":
        values = column.values[:row_count]
        return list(map(select_number_type(column.name, values), values.tolist()))
    return [format_cell(column, row) for row in range(row_count)]
