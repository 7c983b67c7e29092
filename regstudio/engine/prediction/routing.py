"""Predicts each new row with the model of its group."""

from collections.abc import Callable

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.group_fitting.subsets import split_rows_by_level, take_subset
from regstudio.engine.groups.group_runs import get_subset_run
from regstudio.engine.run import Run

_MAX_QUOTED_LEVELS = 1_000


class NoteBuilder:
    """Collects a text column of notes, for disjoint sets of rows."""

    def __init__(self, row_count: int) -> None:
        self._codes = np.full(row_count, -1, np.int32)
        self._code_by_text: dict[str, int] = {}

    def _get_code(self, text: str) -> int:
        return self._code_by_text.setdefault(text, len(self._code_by_text))

    def set_text(self, rows: Ints, text: str) -> None:
        if len(rows):
            self._codes[rows] = self._get_code(text)

    def set_column(self, rows: Ints, notes: Column) -> None:
        self._codes[rows] = np.array([*map(self._get_code, notes.levels), -1])[notes.values]

    def build_column(self) -> Column:
        return Column("note", "text", self._codes, tuple(self._code_by_text))


def route_rows[Result](
    run: Run,
    table: Dataset,
    by_column: Column,
    predict: Callable[[Run, Dataset, Task], Result],
    task: Task,
    *,
    cross_validate: bool,
) -> tuple[list[tuple[Ints, Result]], NoteBuilder]:
    """Call `predict` on each group's rows of `table`. The notes explain the rows without a result."""
    notes, by = NoteBuilder(table.row_count), run.request.by
    notes.set_text(np.flatnonzero(by_column.missing), f"{by} is missing, so no group's model applies")
    groups, rows_by_level = {group.level: group for group in run.groups}, split_rows_by_level(by_column)
    results = []
    for index, (level, rows) in enumerate(rows_by_level.items()):
        if (group := groups.get(level)) is None:
            subject = f"{by} '{level}'" if len(rows_by_level) <= _MAX_QUOTED_LEVELS else f"this {by}"
            notes.set_text(rows, f"{subject} was not in the training rows, so it has no model")
        elif group.reason:
            notes.set_text(rows, f"the model of {by} '{level}' could not be fitted")
        else:
            subtask = task.create_subtask(index / len(rows_by_level), (index + 1) / len(rows_by_level))
            subset_run = get_subset_run(run, group, subtask, cross_validate=cross_validate)
            results.append((rows, predict(subset_run, take_subset(table, rows), subtask)))
    return results, notes


def select_row_run(run: Run, by_column: Column, row: int, task: Task) -> Run:
    """Return the run that predicts `row`, or raise InputError if its group has none."""
    levels = split_rows_by_level(by_column.take(slice(row, row + 1)))
    for group in run.groups:
        if group.level in levels and not group.reason:
            return get_subset_run(run, group, task)
    raise InputError(f"This row's {run.request.by} has no model.", code="invalid_value")
