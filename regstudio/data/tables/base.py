"""The interface of a table operation, and the column handling that its implementations share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import ClassVar, Self

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.arrays import Array, Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.notes import Note
from regstudio.core.task import Task
from regstudio.data.column_screening import classify_column, find_used_levels
from regstudio.data.dataset import Column, Dataset

KIND_NOUNS = {"numeric": "numbers", "datetime": "dates", "categorical": "text", "text": "text"}
# The exclusion reasons that depend on the rows, and so are decided again for a new table.
_SCREENING_REASONS = ("identifier", "free text", "constant", "empty", "too many categories")
# The codes of the notes that only give counts, and need no attention.
ROUTINE_NOTE_CODES = ("join_matches", "removed_duplicates")
_BYTES_PER_CELL, _INDEX_BYTES_PER_ROW = 8, 48

type Tables = Sequence[Dataset]
type Output = tuple[list[Column], list[Note]]


@dataclass(frozen=True)
class TableOperation(ABC):
    """A subclass's fields are JSON values, saved as the `params` of a `Recipe`."""

    # The key under which the operation is saved.
    kind: ClassVar[str]
    # The number of input tables, or None for one or more.
    input_count: ClassVar[int | None] = 1
    # Each output row is an observation of the first input's kind, so the same model still applies.
    keeps_observations: ClassVar[bool] = True
    # It adds a column that depends only on the same row, so it can be applied to rows to predict.
    is_row_wise: ClassVar[bool] = False

    def resolve(self, tables: Tables) -> Self:
        """Return the operation to save: with exact column names, and with defaults taken from `tables`."""
        return self

    def adapt(self, tables: Tables, previous_tables: Tables) -> Self:
        """Return the operation to replay on `tables`, which are newer versions of `previous_tables`."""
        return self

    @abstractmethod
    def compute(self, tables: Tables, task: Task) -> Output: ...

    @abstractmethod
    def describe(self, tables: Tables) -> str:
        """Return a sentence that says what the operation does."""

    def make_name(self, tables: Tables) -> str:
        return get_stem(tables[0])


def get_stem(table: Dataset) -> str:
    """Return the name of `table` without a file's extension."""
    return PurePath(table.source.name).stem if table.source.path else table.source.name


def get_title(table: Dataset) -> str:
    """Return the name of `table`, with its sheet if its file has several."""
    metadata = table.source.reader_metadata
    has_sheets = len(metadata.get("sheets", ())) > 1
    return f"{table.source.name}: {metadata.get('sheet')}" if has_sheets else table.source.name


def format_names(names: Iterable[str]) -> str:
    return formatting.format_list(f"'{name}'" for name in names)


def get_column(table: Dataset, name: str) -> Column:
    """Return the column `name` for use in a computation, which requires that it is not ambiguous."""
    if (column := table.find_column(name)) is None:
        raise InputError(
            f"'{get_title(table)}' has no column '{name}'. {suggest_name(name, table.names)}",
            code="missing_column",
        )
    if column.ambiguity:
        raise InputError(column.ambiguity, code="ambiguous_data")
    return column


def resolve_names(table: Dataset, names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys((table.find_column(name) or get_column(table, name)).name for name in names))


def require_choice(value: object, choices: Iterable[str], noun: str) -> None:
    if value not in list(choices):
        raise InputError(
            f"There is no {noun} '{value}'. {suggest_name(str(value), choices)}", code="invalid_option"
        )


def require_unique_names(names: Sequence[str], hint: str = "Choose another name.") -> None:
    if not all(name.strip() for name in names):
        raise InputError("A new column needs a name.", code="invalid_option")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The result would have two columns named {format_names(repeated)}. {hint}", code="name_clash"
        )


def require_size(row_count: int, column_count: int, subject: str, hint: str) -> None:
    """Raise InputError if a table of this shape exceeds the limits or the free memory."""
    limits.require_within_limit(column_count, limits.MAX_COLUMNS, "columns", hint)
    byte_count = row_count * (column_count * _BYTES_PER_CELL + _INDEX_BYTES_PER_ROW)
    limits.require_memory(byte_count, f"{subject} would have {row_count:,} rows, which", hint)
    limits.require_within_limit(row_count, limits.MAX_ROWS, "rows", hint)


def get_missing_value(column: Column) -> float:
    return -1 if column.is_coded else np.nan


def take_rows(columns: Sequence[Column], indices: Ints, task: Task) -> list[Column]:
    """Return the rows `indices` of `columns`. The index -1 gives a missing value."""
    has_missing = bool(len(indices)) and indices.min() < 0

    def take_column(column: Column, _: Task) -> Column:
        values = column.values
        if has_missing:
            values = np.append(values, np.array(get_missing_value(column), values.dtype))
        return replace(column, values=values.take(indices))

    return task.map(take_column, columns)


def map_codes(codes: Array, code_map: Sequence[int] | Array) -> Array:
    """Return `code_map[codes]` as int32, keeping -1 for a missing value."""
    mapped: Array = np.append(code_map, -1).astype(np.int32).take(codes)
    return mapped


def reclassify_column(column: Column) -> Column:
    """Drop the unused levels of a new column, and decide again whether it is a predictor by default."""
    if column.is_coded and not (used_mask := find_used_levels(column.values, len(column.levels))).all():
        levels = tuple(column.levels[index] for index in np.flatnonzero(used_mask).tolist())
        column = replace(column, values=map_codes(column.values, np.cumsum(used_mask) - 1), levels=levels)
    if column.exclusion_reason not in (None, *_SCREENING_REASONS):
        return column
    kind = "categorical" if column.is_coded else column.kind
    return classify_column(replace(column, kind=kind, exclusion_reason=None))
