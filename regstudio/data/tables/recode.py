"""Operations that map the values of one column to new values."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from regstudio.core import formatting, limits
from regstudio.core.arrays import Floats
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.conversion import format_exact_number, to_categorical
from regstudio.data.dataset import Column, Dataset
from regstudio.data.tables.base import (
    KIND_NOUNS,
    Output,
    TableOperation,
    Tables,
    format_names,
    get_column,
    require_choice,
    require_unique_names,
)

BIN_METHODS = {"quantile": "Equal numbers of rows", "width": "Equal widths"}
# A leading zero marks a code, such as "007".
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?")


@dataclass(frozen=True)
class ColumnOperation(TableOperation):
    """Writes a function of `column` to the column `name`, which is new unless it is `column` itself."""

    column: str = ""
    name: str | None = None

    is_row_wise = True

    def _resolve_names(self, table: Dataset, suffix: str) -> Self:
        column = get_column(table, self.column).name
        return replace(self, column=column, name=f"{column}_{suffix}" if self.name is None else self.name)

    def _add_column(self, table: Dataset, column: Column) -> Output:
        require_unique_names([*(name for name in table.names if name != self.column), column.name])
        return list(table.with_column(column).columns), []


@dataclass(frozen=True)
class RecodeColumn(ColumnOperation):
    """The result is numeric if the column is, or all its labels are mapped, and every value is a number."""

    # Old value -> new value, as text. "" is a missing value. Other values stay as they are.
    mapping: Mapping[str, str] = field(default_factory=dict)

    kind = "recode"

    def resolve(self, tables: Tables) -> Self:
        column, mapping = get_column(tables[0], self.column), dict(self.mapping)
        if not mapping:
            raise InputError("Give a new value for at least one value.", code="missing_selection")
        if column.kind == "numeric":
            mapping = {_normalize_number(old): new for old, new in mapping.items()}
            unknown = [
                old
                for old in filter(None, mapping)
                if not (_NUMBER.fullmatch(old) and float(old) in column.values)
            ]
        else:
            known = {"", *to_categorical(column).levels}
            unknown = [old for old in mapping if old not in known]
        if unknown:
            raise InputError(f"'{column.name}' has no value {format_names(unknown)}.", code="unknown_name")
        return replace(self._resolve_names(tables[0], "recoded"), mapping=mapping)

    def compute(self, tables: Tables, task: Task) -> Output:
        import pandas as pd

        column, name = get_column(tables[0], self.column), str(self.name)
        if column.kind == "numeric" and _are_numbers([*self.mapping, *self.mapping.values()]):
            old, new = _parse_numbers(list(self.mapping)), _parse_numbers(list(self.mapping.values()))
            values = pd.Series(column.values, copy=False).replace(old.tolist(), new.tolist()).to_numpy()
            return self._add_column(tables[0], Column(name, "numeric", values))
        column = to_categorical(column)
        # The last label is that of the code -1.
        labels = [self.mapping.get(level, level) for level in (*column.levels, "")]
        if self.mapping.keys() >= set(column.levels) and _are_numbers(labels):
            return self._add_column(tables[0], Column(name, "numeric", _parse_numbers(labels)[column.values]))
        levels = tuple(dict.fromkeys(filter(None, labels)))
        code_map = pd.Index(levels, dtype="str").get_indexer(pd.Index(labels)).astype(np.int32)
        return self._add_column(tables[0], Column(name, "categorical", code_map.take(column.values), levels))

    def describe(self, tables: Tables) -> str:
        pairs = (f"{old or 'missing'} → {new or 'missing'}" for old, new in self.mapping.items())
        return f"Recode '{self.column}' as '{self.name}': {formatting.format_list(pairs, 20)}."


@dataclass(frozen=True)
class BinColumn(ColumnOperation):
    """Each bin includes its lower edge. The first and last bins are unbounded, so no value is lost."""

    # The ascending edges between the bins. If empty, `resolve` finds them from `count` and `method`.
    edges: Sequence[float] = ()
    count: int = 4
    method: str = "quantile"
    labels: Sequence[str] = ()

    kind = "bin"

    def __post_init__(self) -> None:
        require_choice(self.method, BIN_METHODS, "binning method")
        if not isinstance(self.count, int) or not 2 <= self.count <= limits.MAX_CATEGORY_LEVELS:
            raise InputError(
                f"The number of bins is from 2 to {limits.MAX_CATEGORY_LEVELS:,}, not {self.count}.",
                code="invalid_option",
            )
        if not np.isfinite(self.edges).all() or any(low >= high for low, high in pairwise(self.edges)):
            raise InputError("The edges must be finite numbers in ascending order.", code="invalid_option")

    def resolve(self, tables: Tables) -> Self:
        edges = list(self.edges) or self._find_edges(self._get_numeric_column(tables[0]))
        return replace(self._resolve_names(tables[0], "bin"), edges=edges)

    def list_labels(self) -> list[str]:
        if self.labels:
            if not len(set(filter(None, self.labels))) == len(self.labels) == len(self.edges) + 1:
                raise InputError(
                    f"There are {len(self.edges) + 1} bins, so give as many distinct labels.",
                    code="invalid_option",
                )
            return list(self.labels)
        edges = list(map(format_exact_number, self.edges))
        inner_labels = (f"{low} to under {high}" for low, high in pairwise(edges))
        return [f"under {edges[0]}", *inner_labels, f"{edges[-1]} and over"]

    def compute(self, tables: Tables, task: Task) -> Output:
        column, labels = self._get_numeric_column(tables[0]), tuple(self.list_labels())
        codes = np.where(column.missing, -1, np.digitize(column.values, self.edges)).astype(np.int32)
        return self._add_column(tables[0], Column(str(self.name), "categorical", codes, labels))

    def describe(self, tables: Tables) -> str:
        edges = formatting.format_list(map(format_exact_number, self.edges), 20)
        return f"Bin '{self.column}' as '{self.name}', with a new bin starting at {edges}."

    def _get_numeric_column(self, table: Dataset) -> Column:
        if (column := get_column(table, self.column)).kind != "numeric":
            raise InputError(
                f"'{column.name}' holds {KIND_NOUNS[column.kind]}, and only numbers can be binned.",
                code="wrong_column_type",
            )
        return column

    def _find_edges(self, column: Column) -> list[float]:
        values = column.values[~column.missing]
        if not len(values) or (low := values.min()) == (high := values.max()):
            raise InputError(f"'{column.name}' does not vary, so it has no bins.", code="constant_column")
        fractions = np.arange(1, self.count) / self.count
        edges = (
            np.quantile(values, fractions) if self.method == "quantile" else low + fractions * (high - low)
        )
        if not len(edges := np.unique(edges[edges > low])):
            return [float(values[values > low].min())]
        # Round to a thousandth of the narrowest bin, so that the labels are both short and exact.
        widths = np.diff(np.unique([low, *edges, high]))
        return [round(float(edge), 3 - int(np.floor(np.log10(widths.min())))) for edge in edges]


def _normalize_number(text: str) -> str:
    with suppress(ValueError):
        return format_exact_number(float(text))
    return text


def _are_numbers(texts: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, filter(None, texts)))


def _parse_numbers(texts: Sequence[str]) -> Floats:
    return np.array([float(text) if text else np.nan for text in texts])
