"""A read-only table of typed columns.

Rows are identified by their 0-based index in code and displayed 1-based. A Dataset never drops or reorders
rows, so the index is the row's position among the file's data rows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from regstudio.core.arrays import Array, Ints, Mask
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.formatting import format_file_name
from regstudio.core.notes import Note
from regstudio.data.cell_format import CellFormat

Kind = Literal["numeric", "categorical", "datetime", "text"]
# Returns a tuple whose first two items are the codes and the levels.
Encoder = Callable[[], tuple[Any, ...]]
_DEFAULT_CELL_FORMAT = CellFormat()


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    # numeric: finite float64, NaN if missing. datetime: the same, in days since 1970-01-01.
    # categorical and text: int32 indices into `levels`, -1 if missing.
    values: Array
    levels: tuple[str, ...] = field(default_factory=tuple)
    # Why it is not a predictor by default, such as "identifier", "constant" or "free text".
    exclusion_reason: str | None = None
    # The question that must be answered before the column is used, if it can be parsed in two ways.
    ambiguity: Note | None = None
    # The variable label of an SPSS, Stata or SAS file.
    label: str = ""
    cell_format: CellFormat = _DEFAULT_CELL_FORMAT

    def __post_init__(self) -> None:
        self.values.setflags(write=False)

    @classmethod
    def create_deferred(
        cls, name: str, exclusion_reason: str, row_count: int, missing_count: int, encode: Encoder
    ) -> Column:
        """Create a text column that calls `encode` on first access to `values` or `levels`, if ever."""
        column = object.__new__(cls)
        column.__dict__.update(
            name=name,
            kind="text",
            exclusion_reason=exclusion_reason,
            missing_count=missing_count,
            _pending=(row_count, encode),
        )
        return column

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            instance_dict = self.__dict__
            if name in ("values", "levels") and (pending := instance_dict.get("_pending")):
                values, instance_dict["levels"] = pending[1]()[:2]
                values.setflags(write=False)
                instance_dict["values"], instance_dict["_pending"] = values, None
            return object.__getattribute__(self, name)

    @property
    def is_deferred(self) -> bool:
        return bool(self.__dict__.get("_pending"))

    @property
    def row_count(self) -> int:
        return int(pending[0]) if (pending := self.__dict__.get("_pending")) else len(self.values)

    @property
    def is_coded(self) -> bool:
        return self.kind in ("categorical", "text")

    @property
    def missing(self) -> Mask:
        missing: Mask = self.values < 0 if self.is_coded else np.isnan(self.values)
        return missing

    @cached_property
    def missing_count(self) -> int:
        return int(np.count_nonzero(self.missing))

    def take(self, rows: Ints | slice) -> Column:
        return replace(self, values=self.values[rows])

    def get_codes_in(self, levels: tuple[str, ...]) -> Array:
        """Return each row's index in `levels`, or -1 if its value is missing or not in `levels`."""
        if levels == self.levels:
            return self.values
        index_by_level = {level: index for index, level in enumerate(levels)}
        code_map = np.array([*(index_by_level.get(level, -1) for level in self.levels), -1], np.int32)
        codes: Array = code_map[self.values]
        return codes


@dataclass(frozen=True)
class Recipe:
    """How a table was made from `inputs`. `kind` and `params` define an operation of `data.tables`."""

    kind: str
    params: Mapping[str, Any]
    inputs: tuple[Dataset, ...]


@dataclass(frozen=True)
class Source:
    """The origin of a table. `options` are the read options that the user set."""

    name: str = "Table"
    path: str | None = None
    sha256: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    # The layout and format that the reader detected, as JSON values.
    reader_metadata: Mapping[str, Any] = field(default_factory=dict)
    # These identify the file after it has moved: see `core.file_guard`.
    file_id: str | None = None
    size_bytes: int | None = None
    # Set on a table that was made from others, which has no `path`.
    recipe: Recipe | None = None

    def __post_init__(self) -> None:
        # `name` is for display and must encode as UTF-8. `path` keeps the exact bytes.
        object.__setattr__(self, "name", format_file_name(self.name))


@dataclass(frozen=True, eq=False)
class Dataset:
    columns: tuple[Column, ...]
    source: Source = field(default_factory=Source)
    # The reader's notes on its decisions and on anomalies in the data.
    notes: tuple[Note, ...] = ()
    # Set on a prepared table whose steps remove rows: True for the rows that remain. It is not saved.
    kept_mask: Mask | None = None

    @property
    def row_count(self) -> int:
        return self.columns[0].row_count if self.columns else 0

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._by_name)

    def find_column(self, name: str) -> Column | None:
        """Return the column `name`, or else the only column that matches it ignoring case and whitespace."""
        if name in self._by_name:
            return self._by_name[name]
        return self._by_normalized_name.get(normalize_name(name))

    def __getitem__(self, name: str) -> Column:
        if (column := self._by_name.get(name) or self.find_column(name)) is None:
            raise InputError(
                f"There is no column '{name}'. {suggest_name(name, self.names)}{self.format_encoding_hint()}",
                code="missing_column",
            )
        return column

    def format_encoding_hint(self) -> str:
        """Return the note on a guessed encoding, after a space, if a wrong guess could garble a name."""
        if all(map(str.isascii, self.names)):
            return ""
        return "".join(f" {note}" for note in self.notes if note.code == "encoding")

    def take(self, rows: Ints | slice) -> Dataset:
        """Return a new table of `rows`, reindexed from 0 and without the source and the notes."""
        return Dataset(tuple([column.take(rows) for column in self.columns]))

    def resolve_name(self, name: str) -> str:
        return self[name].name

    def with_column(self, column: Column, replaced_name: str | None = None) -> Dataset:
        """Return a copy in which `column` replaces `replaced_name` (default: its name) or is appended."""
        old_column = self._by_name.get(replaced_name or column.name)
        if old_column is None:
            return replace(self, columns=(*self.columns, column))
        return replace(
            self, columns=tuple(column if existing is old_column else existing for existing in self.columns)
        )

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _by_normalized_name(self) -> dict[str, Column | None]:
        """Map each normalized name to its column, or to None if several columns share it."""
        columns: dict[str, Column | None] = {}
        for column in self.columns:
            normalized = normalize_name(column.name)
            columns[normalized] = None if normalized in columns else column
        return columns


def normalize_name(name: str) -> str:
    return "".join(name.casefold().split())
