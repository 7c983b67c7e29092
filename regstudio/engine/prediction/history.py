"""Computes the series terms of new rows, with the earlier periods of the training table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.formula.expressions import RowNote
from regstudio.data.steps import apply_steps, find_upstream_indices, iter_series_steps, list_lagged_columns
from regstudio.data.steps.series_operation import SeriesHistory
from regstudio.data.steps.table_builder import TableBuilder
from regstudio.engine.run import Run, cache_per_run


@cache_per_run
def _get_histories(run: Run, task: Task) -> dict[int, Dataset]:
    """Map each series step's index to its input and output columns in the training table."""
    histories = {}
    for index, operation in iter_series_steps(run.request.steps):
        table = apply_steps(run.dataset, run.request.steps[: index + 1], run.rows.train).table
        columns = tuple(table[name] for name in (*operation.input_columns, operation.column))
        histories[index] = Dataset(columns, kept_mask=table.kept_mask)
    return histories


def get_series_columns(run: Run) -> dict[str, Column]:
    """Return the output of each series step in the training table, before later steps change it."""
    return {table.columns[-1].name: table.columns[-1] for table in _get_histories(run, Task(jobs=1)).values()}


def compute_series_columns(
    run: Run, names: Sequence[str], sources: Sequence[Column], absent_names: Sequence[str]
) -> list[Column]:
    """Return the series columns `names` of new rows, whose source columns are `sources`.

    `absent_names` are the source columns that the rows lack, so that only their history is known.
    """
    steps, histories = run.request.steps, _get_histories(run, Task(jobs=1))
    builder, absent = TableBuilder(Dataset(tuple(sources))), set(absent_names)
    for name in absent_names:
        column = run.dataset[name]
        values = np.full(sources[0].row_count, -1 if column.is_coded else np.nan, column.values.dtype)
        builder.set_column(replace(column, name=name, values=values))
    last_index = max(index for index in histories if steps[index].column in names)
    columns = []
    for index in find_upstream_indices(steps[: last_index + 1], names):
        operation = steps[index].operation
        is_known = absent.isdisjoint(operation.input_columns)
        if index in histories:
            operation.transform(builder, SeriesHistory(histories[index], is_known))
            columns.append(builder.get_column(operation.column))
        elif not operation.edits_cells:
            operation.transform(builder, run.pipeline.fitted_params.get(str(index)))
        if not absent.isdisjoint(operation.required_inputs):
            absent.add(operation.output_column)
    return [column for column in columns if column.name in names]


def find_missing_history(run: Run, prepared: Dataset, predictor_names: Sequence[str]) -> list[RowNote]:
    """Return a note for the rows of each lagged predictor whose earlier periods are unknown."""
    return [
        RowNote(
            prepared[name].missing, f"'{name}' needs a period without a value (Forecast can look further)"
        )
        for name in list_lagged_columns(run.request.steps, predictor_names)
        if prepared[name].missing_count
    ]
