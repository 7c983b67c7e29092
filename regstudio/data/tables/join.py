"""Adds the columns of a second table to the rows whose keys match."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Ints
from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.core.task import Task
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column
from regstudio.data.tables.base import (
    KIND_NOUNS,
    Output,
    TableOperation,
    Tables,
    format_names,
    get_column,
    get_stem,
    get_title,
    require_choice,
    require_size,
    require_unique_names,
    resolve_names,
    take_rows,
)
from regstudio.data.tables.concatenation import concatenate_columns, list_kind_nouns

JOIN_TYPES = {
    "left": "every row of the first table",
    "inner": "only the rows that match",
    "right": "every row of the second table",
    "outer": "every row of both tables",
}


@dataclass(frozen=True)
class MatchCounts:
    """What a join would do. The first three counts are of rows of the first table."""

    matched: int
    unmatched: int
    # Those of `matched` that match several rows, and so would be repeated.
    multiplied: int
    # The rows of the second table that no row matches.
    other_unmatched: int
    result_rows: int

    def __str__(self) -> str:
        total = formatting.format_count(self.matched + self.unmatched, "row")
        sentences = [
            f"Of {total}, {self.matched:,} match and {self.unmatched:,} do not.",
            f"Rows that match several, and so are repeated: {self.multiplied:,}."
            if self.multiplied
            else "None is repeated.",
            f"Rows of the other table that nothing matches: {self.other_unmatched:,}."
            * bool(self.other_unmatched),
            f"The result has {formatting.format_count(self.result_rows, 'row')}.",
        ]
        return " ".join(filter(None, sentences))


@dataclass(frozen=True, eq=False)
class _KeyMatch:
    # Each row's index among the second table's distinct keys, or -1 if its key is missing or not among them.
    codes: Ints
    other_codes: Ints
    other_unmatched_indices: Ints
    counts: MatchCounts


@dataclass(frozen=True)
class JoinTables(TableOperation):
    """Rows keep the first table's order, before the second's unmatched rows. Missing keys never match."""

    on: Sequence[str] = ()
    # The keys' names in the second table. None means the same as `on`.
    other_on: Sequence[str] | None = None
    how: str = "left"
    # The columns to take from the second table. None means all but its keys.
    columns: Sequence[str] | None = None
    # Appended to the names of the second table's columns that the first table also has.
    suffix: str = ""

    kind = "join"
    input_count = 2

    def __post_init__(self) -> None:
        require_choice(self.how, JOIN_TYPES, "join type")
        if not self.on:
            raise InputError("Choose the key columns that the tables share.", code="missing_selection")
        if len(self.other_keys) != len(self.on):
            raise InputError("Give the same number of keys for both tables.", code="invalid_option")

    @property
    def other_keys(self) -> Sequence[str]:
        return self.on if self.other_on is None else self.other_on

    def resolve(self, tables: Tables) -> Self:
        table, other = tables
        return replace(
            self,
            on=[get_column(table, name).name for name in self.on],
            other_on=[get_column(other, name).name for name in self.other_keys],
            columns=None if self.columns is None else resolve_names(other, self.columns),
        )

    def map_added_names(self, tables: Tables) -> dict[str, str]:
        """Map each column that is taken from the second table to its name in the result."""
        table, other = tables
        names = other.names if self.columns is None else resolve_names(other, self.columns)
        keys, used_names = resolve_names(other, self.other_keys), set(table.names)
        return {name: name + self.suffix * (name in used_names) for name in names if name not in keys}

    def count_matches(self, tables: Tables, task: Task) -> MatchCounts:
        return self._match_keys(tables, task).counts

    def list_unmatched_keys(self, tables: Tables, task: Task, max_count: int = 4) -> list[str]:
        """Return the first few distinct keys of the first table that have no match, as text."""
        rows = np.flatnonzero(self._match_keys(tables, task).codes < 0)[:1000]
        keys = (", ".join(format_cell(tables[0][name], row) for name in self.on) for row in rows)
        return list(dict.fromkeys(key or "(missing)" for key in keys))[:max_count]

    def validate_result(self, tables: Tables, counts: MatchCounts) -> None:
        """Raise InputError if names would clash, or if the result would not fit in memory."""
        table, added_names = tables[0], self.map_added_names(tables)
        if not self.suffix and (clashes := [name for name in added_names if name in table.names]):
            raise InputError(
                f"Both tables have {format_names(clashes)}. "
                "Leave that out of the columns to add, make it a key, or give a suffix.",
                code="name_clash",
            )
        require_unique_names([*table.names, *added_names.values()], "Give another suffix.")
        require_size(
            counts.result_rows,
            len(table.columns) + len(added_names),
            "The joined table",
            "Add a key, or first remove the duplicate keys of the second table.",
        )

    def compute(self, tables: Tables, task: Task) -> Output:
        table, other = tables
        match, added_names = self._match_keys(tables, task), self.map_added_names(tables)
        self.validate_result(tables, match.counts)
        indices, other_indices = self._pair_rows(match)
        columns = list(table.columns)
        if indices is not None:
            columns = take_rows(columns, indices, task.create_subtask(0.3, 0.7))
        if self.how in ("right", "outer") and len(extra_indices := match.other_unmatched_indices):
            other_indices = np.concatenate([other_indices, extra_indices])
            extra_keys = {
                table[name].name: other[other_name].take(extra_indices)
                for name, other_name in zip(self.on, self.other_keys, strict=True)
            }
            columns = [
                concatenate_columns(column.name, [column, extra_keys.get(column.name, len(extra_indices))])
                for column in columns
            ]
        added = [replace(other[name], name=new_name) for name, new_name in added_names.items()]
        columns += take_rows(added, other_indices, task.create_subtask(0.7, 1))
        code = "join_mismatches" if match.counts.unmatched or match.counts.multiplied else "join_matches"
        return columns, [make_note(code, t"{match.counts}")]

    def describe(self, tables: Tables) -> str:
        keys = formatting.format_list(
            f"'{name}'" if name == other_name else f"'{name}' = '{other_name}'"
            for name, other_name in zip(self.on, self.other_keys, strict=True)
        )
        added = format_names(self.map_added_names(tables).values()) or "no columns"
        return (
            f"Join “{get_title(tables[0])}” with “{get_title(tables[1])}” on {keys}, "
            f"adding {added} and keeping {JOIN_TYPES[self.how]}."
        )

    def make_name(self, tables: Tables) -> str:
        return f"{get_stem(tables[0])} + {get_stem(tables[1])}"

    def _match_keys(self, tables: Tables, task: Task) -> _KeyMatch:
        table, other = tables
        codes: Ints = np.zeros(0, np.int64)
        other_codes, key_count = codes, 0
        for index, (name, other_name) in enumerate(zip(self.on, self.other_keys, strict=True)):
            task.check_cancelled()
            key, other_key = get_column(table, name), get_column(other, other_name)
            if len(list_kind_nouns([key, other_key])) > 1:
                raise InputError(
                    f"The keys have different types: '{key.name}' of '{get_title(table)}' holds "
                    f"{KIND_NOUNS[key.kind]}, and '{other_key.name}' of '{get_title(other)}' holds "
                    f"{KIND_NOUNS[other_key.kind]}. Change the type of one of them.",
                    code="wrong_column_type",
                )
            if (
                all(units := (key.cell_format.time_unit, other_key.cell_format.time_unit))
                and units[0] != units[1]
            ):
                raise InputError(
                    f"The keys have different units: '{key.name}' is in {units[0]}, and '{other_key.name}' "
                    f"is in {units[1]}. Compute a column in the same unit, and use that as the key.",
                    code="wrong_column_type",
                )
            new_codes, new_other_codes, count = _encode_key(key, other_key)
            if index:
                new_codes, new_other_codes, count = _encode_values(
                    _combine_codes(codes, new_codes, count),
                    other_values := _combine_codes(other_codes, new_other_codes, count),
                    other_values >= 0,
                )
            codes, other_codes, key_count = new_codes, new_other_codes, count
        # Index 0 counts the rows whose code is -1.
        sizes = np.bincount(codes + 1, minlength=key_count + 1)
        other_sizes = np.bincount(other_codes + 1, minlength=key_count + 1)
        unmatched_count, sizes[0] = int(sizes[0]), 0
        other_unmatched_indices = np.flatnonzero((sizes == 0).take(other_codes + 1))
        result_row_count = (
            int(sizes @ other_sizes)
            + unmatched_count * (self.how in ("left", "outer"))
            + len(other_unmatched_indices) * (self.how in ("right", "outer"))
        )
        counts = MatchCounts(
            table.row_count - unmatched_count,
            unmatched_count,
            int(sizes[other_sizes > 1].sum()),
            len(other_unmatched_indices),
            result_row_count,
        )
        return _KeyMatch(codes, other_codes, other_unmatched_indices, counts)

    def _pair_rows(self, match: _KeyMatch) -> tuple[Ints | None, Ints]:
        """Return the row indices into both tables. The first is None if it is every row, once."""
        keeps_unmatched = self.how in ("left", "outer")
        keyed_indices = np.flatnonzero(match.other_codes >= 0)
        if not match.counts.multiplied:
            index_by_code = np.full(len(match.other_codes) + 1, -1)
            index_by_code[match.other_codes[keyed_indices]] = keyed_indices
            other_indices = index_by_code.take(match.codes)
            if keeps_unmatched or not match.counts.unmatched:
                return None, other_indices
            indices = np.flatnonzero(other_indices >= 0)
            return indices, other_indices[indices]
        # The second table's rows in key order, after a first entry for the rows without a match.
        keyed_codes = match.other_codes[keyed_indices]
        sorted_indices = np.append(-1, keyed_indices[np.argsort(keyed_codes, kind="stable")])
        sizes = np.append(1, np.bincount(keyed_codes))
        starts, sizes[0] = np.cumsum(sizes) - sizes, keeps_unmatched
        repeat_counts = sizes.take(match.codes + 1)
        indices = np.repeat(np.arange(len(match.codes)), repeat_counts)
        offsets = starts.take(match.codes + 1) - np.cumsum(repeat_counts) + repeat_counts
        return indices, sorted_indices.take(offsets.take(indices) + np.arange(len(indices)))


def _encode_key(key: Column, other_key: Column) -> tuple[Ints, Ints, int]:
    if not (key.is_coded and other_key.is_coded):
        values = np.full(key.row_count, np.nan) if key.is_coded else key.values
        return _encode_values(values, other_key.values, ~other_key.missing)
    return _encode_values(key.get_codes_in(other_key.levels), other_key.values, ~other_key.missing)


def _encode_values(values: Array, other_values: Array, other_mask: Array) -> tuple[Ints, Ints, int]:
    """Return both arrays as indices into the distinct `other_values[other_mask]`, and how many those are."""
    import pandas as pd

    other_codes = np.full(len(other_values), -1)
    other_codes[other_mask], uniques = pd.factorize(other_values[other_mask])
    return pd.Index(uniques).get_indexer(pd.Index(values, copy=False)), other_codes, len(uniques)


def _combine_codes(first: Ints, second: Ints, second_count: int) -> Ints:
    return np.where((first < 0) | (second < 0), -1, first * second_count + second)
