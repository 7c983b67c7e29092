"""The mutable table that steps write to."""

from collections.abc import Iterable
from dataclasses import replace

from regstudio.data.dataset import Column, Dataset


class TableBuilder:
    """Builds a Dataset on demand, because one after each of thousands of steps would take seconds."""

    def __init__(self, table: Dataset) -> None:
        self._table, self._is_modified = table, False
        self._columns = list(table.columns)
        self._index_by_name = {column.name: index for index, column in enumerate(table.columns)}

    def build_table(self) -> Dataset:
        if self._is_modified:
            self._table, self._is_modified = replace(self._table, columns=tuple(self._columns)), False
        return self._table

    def has_column(self, exact_name: str) -> bool:
        return exact_name in self._index_by_name

    def get_column(self, name: str) -> Column:
        """Return the column `name`. An inexact name is resolved as `Dataset` resolves it."""
        return self._columns[self._index_by_name[name]] if self.has_column(name) else self.build_table()[name]

    def resolve_name(self, name: str) -> str:
        return self.get_column(name).name

    def select_columns(self, names: Iterable[str]) -> Dataset:
        """Return the columns `names`. If there are none, return the first column, to retain the row count."""
        return Dataset(tuple(dict.fromkeys(map(self.get_column, names))) or tuple(self._columns[:1]))

    def set_column(self, column: Column, replaced_name: str | None = None) -> None:
        """Replace the column `replaced_name`, by default `column.name`. Append `column` if there is none."""
        index = self._index_by_name.pop(replaced_name or column.name, len(self._columns))
        self._index_by_name[column.name] = index
        self._columns[index : index + 1], self._is_modified = [column], True
