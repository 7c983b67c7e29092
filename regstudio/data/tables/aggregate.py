"""Summarizes rows by group and by calendar period."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.notes import Note, make_column_names, make_note, merge_notes
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column
from regstudio.data.tables.base import (
    KIND_NOUNS,
    Output,
    TableOperation,
    Tables,
    get_column,
    get_stem,
    require_choice,
    require_unique_names,
    resolve_names,
    take_rows,
)
from regstudio.data.tables.grouping import PERIODS, factorize_days, find_groups, floor_dates

# pandas' name of each function -> its name in a sentence. All of them skip missing values.
FUNCTIONS = {
    "sum": "sum",
    "mean": "mean",
    "median": "median",
    "min": "minimum",
    "max": "maximum",
    "std": "standard deviation",
    "count": "count",
    "nunique": "distinct count",
    "first": "first value",
    "last": "last value",
}
_ANY_KIND_FUNCTIONS = ("count", "nunique", "first", "last")


@dataclass(frozen=True)
class AggregateRows(TableOperation):
    by: Sequence[str] = ()
    # A date column, which the result holds as the first day of each `period`.
    time: str | None = None
    period: str | None = None
    # Column -> keys of `FUNCTIONS`.
    values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The name of a column that counts each group's rows, if any.
    count_column: str | None = None

    kind = "aggregate"
    keeps_observations = False

    def __post_init__(self) -> None:
        if (self.time is None) != (self.period is None):
            raise InputError("Give 'time' and 'period' together.", code="invalid_option")
        if self.period is not None:
            require_choice(self.period, PERIODS, "period")
        for _, function, _ in self.list_outputs():
            require_choice(function, FUNCTIONS, "summary")

    @property
    def key_names(self) -> list[str]:
        return [*self.by, *([] if self.time is None else [self.time])]

    def list_outputs(self) -> list[tuple[str, str, str]]:
        """Return (column, function, output name). The function is a suffix where the name alone clashes."""
        return [
            (name, function, f"{name}_{function}" if len(functions) > 1 or name in self.key_names else name)
            for name, functions in self.values.items()
            for function in functions
        ]

    def resolve(self, tables: Tables) -> Self:
        table = tables[0]
        time = None if self.time is None else get_column(table, self.time).name
        return replace(
            self,
            by=[name for name in resolve_names(table, self.by) if name != time],
            time=time,
            values={get_column(table, name).name: list(items) for name, items in self.values.items()},
        )

    def compute(self, tables: Tables, task: Task) -> Output:
        table, outputs = tables[0], self.list_outputs()
        count_names = [] if self.count_column is None else [self.count_column]
        if not outputs and not count_names:
            raise InputError("Choose at least one column to summarise.", code="missing_selection")
        require_unique_names([*self.key_names, *(name for *_, name in outputs), *count_names])
        keys = [get_column(table, name) for name in self.key_names]
        notes = [
            make_note("missing_group", t"Rows with no {make_column_names(key.name)} form their own group.")
            for key in keys
            if key.missing_count
        ]
        if self.period:
            if keys[-1].kind != "datetime":
                raise InputError(
                    f"'{self.time}' holds {KIND_NOUNS[keys[-1].kind]}, not dates. "
                    "Change its type, or use it as a group.",
                    code="wrong_column_type",
                )
            codes, days = factorize_days(keys[-1].values)
            keys[-1] = replace(keys[-1], values=np.append(floor_dates(days, self.period), np.nan).take(codes))
            notes += _check_periods(np.sort(days), self.period)
        groups, rows = find_groups(keys, table.row_count, task)
        columns = take_rows(keys, rows, task.without_progress())

        def summarize_output(output: tuple[str, str, str], _: Task) -> Column:
            name, function, output_name = output
            summary = summarize_column(get_column(table, name), function, groups, len(rows))
            return replace(summary, name=output_name)

        columns += task.map(summarize_output, outputs)
        columns += [Column(name, "numeric", np.bincount(groups).astype(float)) for name in count_names]
        return columns, merge_notes(notes)

    def describe(self, tables: Tables) -> str:
        summaries = [f"the {FUNCTIONS[function]} of '{name}'" for name, function, _ in self.list_outputs()]
        summaries += ["the number of rows"] * bool(self.count_column)
        period = "week (from Monday)" if self.period == "week" else self.period
        keys = [*(f"'{name}'" for name in self.by), *[f"{period} of '{self.time}'"] * bool(period)]
        scope = f"for each {formatting.format_list(keys)}" if keys else "over all rows"
        return f"Take {formatting.format_list(summaries, 20)} {scope}."

    def make_name(self, tables: Tables) -> str:
        keys = formatting.format_list([*self.by, *filter(None, [self.period])], 3)
        return f"{get_stem(tables[0])} {f'by {keys}' if keys else 'summary'}"


def list_functions(column: Column) -> Sequence[str]:
    """Return the keys of `FUNCTIONS` that apply to the kind of `column`."""
    if column.is_coded:
        return _ANY_KIND_FUNCTIONS
    return [name for name in FUNCTIONS if column.kind == "numeric" or name not in ("sum", "std")]


def summarize_column(column: Column, function: str, groups: Ints, group_count: int) -> Column:
    """Return `function` of `column` for each group. A group without values has none, not a sum of 0."""
    import pandas as pd

    if function not in (functions := list_functions(column)):
        raise InputError(
            f"'{column.name}' holds {KIND_NOUNS[column.kind]}, so it has no {FUNCTIONS[function]}. "
            f"Choose from: {', '.join(functions)}.",
            code="wrong_column_type",
        )
    series = pd.Series(
        np.where(column.missing, np.nan, column.values) if column.is_coded else column.values, copy=False
    )
    # A Categorical spares pandas from hashing the groups again.
    categories = pd.Categorical.from_codes(groups, pd.RangeIndex(group_count), validate=False)
    grouped = series.groupby(categories, observed=False)
    values = (grouped.sum(min_count=1) if function == "sum" else grouped.agg(function)).to_numpy(float)
    if function in ("count", "nunique"):
        return Column(column.name, "numeric", values)
    if column.is_coded:
        return replace(column, values=np.nan_to_num(values, nan=-1).astype(np.int32))
    if np.isinf(values).any():
        raise InputError(f"The {FUNCTIONS[function]} of '{column.name}' overflows.", code="numerical_failure")
    # A sum can equal a code that meant "missing" in a single row.
    return replace(column, values=values, cell_format=replace(column.cell_format, missing_codes=()))


def _check_periods(days: Floats, period: str) -> list[Note]:
    """Return notes on the periods that the sorted, distinct `days` leave empty or cover only in part."""
    if len(days) < 2:
        return []
    notes, starts = [], np.unique(floor_dates(days, period))
    if empty_count := len(np.unique(floor_dates(np.arange(days[0], days[-1] + 1), period))) - len(starts):
        count_text = formatting.format_count(empty_count, period)
        notes.append(make_note("empty_periods", t"The result omits {count_text} without any rows."))
    # A period is incomplete if even the longest gap between dates would not have led out of it.
    gap = np.diff(days).max()
    beyond_starts = floor_dates(np.array([days[0] - gap, days[-1] + gap]), period)
    for end, verb, index in (("first", "start", 0), ("last", "end", -1)):
        if beyond_starts[index] == starts[index]:
            date = format_date(days[index])
            notes.append(
                make_note(
                    "incomplete_period", t"The {end} {period} is incomplete: the rows {verb} on {date}."
                )
            )
    return notes
