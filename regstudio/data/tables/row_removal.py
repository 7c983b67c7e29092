"""Operations that keep some rows of one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.core.task import Task
from regstudio.data.steps import Step, apply_steps
from regstudio.data.tables.append import ROW_SOURCE
from regstudio.data.tables.base import (
    Output,
    TableOperation,
    Tables,
    format_names,
    get_stem,
    require_choice,
    resolve_names,
    take_rows,
)


@dataclass(frozen=True)
class RemoveDuplicates(TableOperation):
    # The columns to compare. None means all but the source column that stacking added.
    columns: Sequence[str] | None = None
    keep: str = "first"

    kind = "deduplicate"

    def __post_init__(self) -> None:
        require_choice(self.keep, ("first", "last"), "choice of row to keep")

    def list_compared_names(self, tables: Tables) -> list[str]:
        if self.columns is not None:
            return resolve_names(tables[0], self.columns)
        return [column.name for column in tables[0].columns if column.exclusion_reason != ROW_SOURCE]

    def compute(self, tables: Tables, task: Task) -> Output:
        import pandas as pd

        table = tables[0]
        if not (names := self.list_compared_names(tables)):
            raise InputError("Choose at least one column to compare.", code="missing_selection")
        # One column at a time, so that it can be cancelled.
        groups, group_count = np.zeros(table.row_count, np.int64), 1
        for index, name in enumerate(names):
            task.report_progress(0.8 * index / len(names))
            codes, uniques = pd.factorize(table[name].values, use_na_sentinel=False)
            if len(uniques) == table.row_count:
                groups = codes
                break
            if group_count * len(uniques) >= 2**63:
                groups, distinct_groups = pd.factorize(groups)
                group_count = len(distinct_groups)
            groups, group_count = groups * len(uniques) + codes, group_count * len(uniques)
        indices = np.flatnonzero(~pd.Index(groups).duplicated("first" if self.keep == "first" else "last"))
        count_text = formatting.format_count(table.row_count - len(indices), "duplicate row")
        columns = take_rows(table.columns, indices, task.create_subtask(0.8, 1))
        return columns, [make_note("removed_duplicates", t"Removed {count_text}.")]

    def describe(self, tables: Tables) -> str:
        names = self.list_compared_names(tables)
        compared = "every column" if len(names) == len(tables[0].columns) else format_names(names)
        return f"Keep the {self.keep} of the rows that are equal in {compared}."

    def make_name(self, tables: Tables) -> str:
        return f"{get_stem(tables[0])} distinct"


@dataclass(frozen=True)
class ApplySteps(TableOperation):
    """Applies preparation steps, so that a later operation reads the table as the window shows it."""

    # The fields of each `Step`, in order.
    step_fields: Sequence[Sequence[Any]] = ()

    kind = "prepare"

    @classmethod
    def from_steps(cls, steps: Sequence[Step]) -> Self:
        return cls([[step.kind, step.column, step.value, list(map(int, step.rows))] for step in steps])

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(Step(kind, column, value, tuple(rows)) for kind, column, value, rows in self.step_fields)

    def resolve(self, tables: Tables) -> Self:
        return self.from_steps(apply_steps(tables[0], self.steps).steps)

    def compute(self, tables: Tables, task: Task) -> Output:
        prepared = apply_steps(tables[0], self.steps)
        if prepared.kept_mask.all():
            return list(prepared.table.columns), []
        return take_rows(prepared.table.columns, np.flatnonzero(prepared.kept_mask), task), []

    def describe(self, tables: Tables) -> str:
        return " ".join(f"{step}." for step in self.steps)
