"""Converts between wide and long tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.tables.aggregate import FUNCTIONS, summarize_column
from regstudio.data.tables.base import (
    Output,
    TableOperation,
    Tables,
    format_names,
    get_column,
    get_missing_value,
    get_stem,
    require_choice,
    require_size,
    require_unique_names,
    resolve_names,
    take_rows,
)
from regstudio.data.tables.concatenation import concatenate_columns, list_kind_nouns, make_label_column
from regstudio.data.tables.grouping import find_groups

MISSING_LABEL = "(missing)"
_YEAR_NAME = re.compile(r"(\D*)((?:1[5-9]|2[01])[0-9]{2})(\D*)")
_NUMBER_NAME = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")


@dataclass(frozen=True)
class UnpivotColumns(TableOperation):
    """Stacks `columns`, one after another, and repeats the other columns beside each."""

    columns: Sequence[str] = ()
    names_to: str = "name"
    values_to: str = "value"

    kind = "unpivot"
    keeps_observations = False

    def resolve(self, tables: Tables) -> Self:
        return replace(self, columns=resolve_names(tables[0], self.columns))

    def adapt(self, tables: Tables, previous_tables: Tables) -> Self:
        # A newer export has further years, and may have dropped the oldest.
        if list(self.columns) == find_year_columns(previous_tables[0]):
            return replace(self, columns=find_year_columns(tables[0]) or self.columns)
        return self

    def compute(self, tables: Tables, task: Task) -> Output:
        table, count = tables[0], len(self.columns)
        if not count:
            raise InputError("Choose the columns to turn into rows.", code="missing_selection")
        stacked = [get_column(table, name) for name in self.columns]
        if len(nouns := list_kind_nouns(stacked)) > 1:
            raise InputError(
                f"The columns to unpivot hold {formatting.format_list(nouns)}. Choose columns of one type.",
                code="wrong_column_type",
            )
        stacked_columns = set(stacked)
        kept = [column for column in table.columns if column not in stacked_columns]
        require_unique_names([*(column.name for column in kept), self.names_to, self.values_to])
        require_size(table.row_count * count, len(kept) + 2, "The long table", "Unpivot fewer columns.")
        columns = task.map(lambda column, _: replace(column, values=np.tile(column.values, count)), kept)
        names = parse_column_names(self.names_to, [column.name for column in stacked])
        columns.append(replace(names, values=np.repeat(names.values, table.row_count)))
        return [*columns, replace(concatenate_columns(self.values_to, stacked), label="")], []

    def describe(self, tables: Tables) -> str:
        return (
            f"Unpivot {format_names(self.columns)}: their names go to '{self.names_to}', "
            f"and their values to '{self.values_to}'."
        )

    def make_name(self, tables: Tables) -> str:
        return f"{get_stem(tables[0])} long"


@dataclass(frozen=True)
class PivotColumn(TableOperation):
    """Makes a column for each value of `names_from`. Rows and new columns are sorted."""

    names_from: str = ""
    values_from: str = ""
    # The columns that identify a row of the result. None means all the others.
    by: Sequence[str] | None = None
    # The key of `FUNCTIONS` that merges the rows of one cell. With None, such rows are an error.
    function: str | None = None

    kind = "pivot"
    keeps_observations = False

    def __post_init__(self) -> None:
        if self.function is not None:
            require_choice(self.function, FUNCTIONS, "summary")

    def resolve(self, tables: Tables) -> Self:
        table = tables[0]
        names_from, values_from = (get_column(table, n).name for n in (self.names_from, self.values_from))
        if names_from == values_from:
            raise InputError("Choose different columns for the names and the values.", code="invalid_option")
        names = table.names if self.by is None else resolve_names(table, self.by)
        by = [name for name in names if name not in (names_from, values_from)]
        return replace(self, names_from=names_from, values_from=values_from, by=by)

    def compute(self, tables: Tables, task: Task) -> Output:
        table = tables[0]
        names, values = get_column(table, self.names_from), get_column(table, self.values_from)
        keys = [get_column(table, name) for name in self.by or ()]
        groups, rows = find_groups(keys, table.row_count, task)
        name_indices, name_rows = find_groups([names], table.row_count, task)
        hint = f"'{names.name}' has {len(name_rows):,} values: choose a column with fewer."
        require_size(len(rows), len(keys) + len(name_rows), "The wide table", hint)
        new_names = [format_cell(names, row) or MISSING_LABEL for row in name_rows]
        require_unique_names([*(key.name for key in keys), *new_names], "Rename or recode it first.")
        cells, cell_count = name_indices * len(rows) + groups, len(name_rows) * len(rows)
        filled_mask = np.zeros(cell_count, bool)
        filled_mask[cells] = True
        filled_count = int(np.count_nonzero(filled_mask))
        if self.function:
            values = summarize_column(
                values, self.function, (np.cumsum(filled_mask) - 1)[cells], filled_count
            )
            cells = np.flatnonzero(filled_mask)
        elif filled_count < table.row_count:
            raise InputError(
                f"{formatting.format_count(table.row_count - filled_count, 'row')} would share a cell with "
                f"another, having the same {format_names([*(key.name for key in keys), names.name])}. "
                "Choose a function that merges them, such as sum or mean.",
                code="ambiguous_data",
            )
        task.check_cancelled()
        matrix = np.full((len(name_rows), len(rows)), get_missing_value(values), values.values.dtype)
        matrix.ravel()[cells] = values.values
        columns = take_rows(keys, rows, task)
        columns += [
            replace(values, name=n, values=v, label="") for n, v in zip(new_names, matrix, strict=True)
        ]
        empty_text = formatting.format_count(cell_count - filled_count, "cell")
        note = make_note("empty_cells", t"No row gives a value for {empty_text}.")
        return columns, [note] * (filled_count < cell_count)

    def describe(self, tables: Tables) -> str:
        values = f"the {FUNCTIONS[self.function]}" if self.function else "the values"
        rows = f", with a row for each {format_names(self.by)}" if self.by else ""
        return f"Pivot {values} of '{self.values_from}' into a column for each '{self.names_from}'{rows}."

    def make_name(self, tables: Tables) -> str:
        return f"{get_stem(tables[0])} wide"


def find_year_columns(table: Dataset) -> list[str]:
    """Return the largest set of names that differ only in a year, such as "GDP 2023" and "GDP 2024"."""
    names_by_affixes: dict[tuple[str, ...], list[str]] = {}
    for name in table.names:
        if match := _YEAR_NAME.fullmatch(name):
            names_by_affixes.setdefault(match.group(1, 3), []).append(name)
    return max(names_by_affixes.values(), key=len, default=[])


def parse_column_names(name: str, names: Sequence[str]) -> Column:
    """Return a column of `names`: numeric if all are numbers or years, dates if all are, else labels."""
    from regstudio.data.parsing import arrow_arrays
    from regstudio.data.parsing.type_inference import ParseHints, infer_column

    years = list(filter(None, map(_YEAR_NAME.fullmatch, names)))
    if len(years) == len(names) and len({match.group(1, 3) for match in years}) == 1:
        return Column(name, "numeric", np.array([float(match[2]) for match in years]))
    if all(map(_NUMBER_NAME.fullmatch, names)):
        parsed = Column(name, "numeric", np.array(list(map(float, names))))
    else:
        parsed = infer_column(name, arrow_arrays.make_strings(names), ParseHints()).column
        if parsed.kind != "datetime" or parsed.ambiguity or parsed.missing_count:
            return make_label_column(name, names, [1] * len(names))
    is_lossless = len(np.unique(parsed.values)) == len(names)
    return parsed if is_lossless else make_label_column(name, names, [1] * len(names))
