"""Stacks tables, matching their columns by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.notes import Note, make_column_names, make_note, merge_notes
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.name_matching import match_names
from regstudio.data.readers.schema_reuse import find_unit_conflict
from regstudio.data.tables.base import (
    Output,
    TableOperation,
    Tables,
    format_names,
    get_stem,
    get_title,
    require_size,
    require_unique_names,
)
from regstudio.data.tables.concatenation import (
    concatenate_columns,
    find_conversion,
    list_kind_nouns,
    make_label_column,
    merge_cell_formats,
)

# The exclusion reason of the column that names each row's table.
ROW_SOURCE = "row source"


@dataclass(frozen=True)
class AppendRows(TableOperation):
    # The column that names each row's table. None is "source", numbered if that is taken. "" adds none.
    source_column: str | None = None
    # Set if the tables are all the files of this directory, which a replay lists again.
    directory: str | None = None
    # The tables are all the like sheets of one workbook, which a replay lists again.
    all_sheets: bool = False

    kind = "append"
    input_count = None

    def resolve(self, tables: Tables) -> Self:
        if self.source_column is not None:
            return self
        name = next((c.name for table in tables for c in table.columns if _is_row_source(c)), "source")
        names = {c.name.casefold() for table in tables for c in table.columns if not _is_row_source(c)}
        candidates = (name, *(f"source_{number}" for number in range(2, len(names) + 3)))
        return replace(self, source_column=next(c for c in candidates if c.casefold() not in names))

    def compute(self, tables: Tables, task: Task) -> Output:
        matches = match_table_columns(tables)
        row_counts, labels = [table.row_count for table in tables], list_source_labels(tables)
        earlier_sources: dict[int, Column] = {}
        if self.source_column:
            if all(map(_is_row_source, matches.get(self.source_column, {}).values())):
                earlier_sources = matches.pop(self.source_column, {})
            require_unique_names([*matches, self.source_column], "Choose another name for the source column.")
        if len(tables) > 1 and not any(len(columns) > 1 for columns in matches.values()):
            raise InputError(
                f"{format_names(labels)} have no column name in common, so their rows cannot be stacked.",
                code="missing_column",
            )
        require_size(sum(row_counts), len(matches) + 1, "The stacked table", "Stack fewer tables.")
        notes = [note for name in matches for note in _check_column(name, matches[name], tables, labels)]

        def stack_column(name: str, _: Task) -> Column:
            return concatenate_columns(name, [matches[name].get(*item) for item in enumerate(row_counts)])

        columns = task.map(stack_column, matches)
        if name := self.source_column:
            parts = [
                earlier_sources.get(index) or make_label_column(name, [label], [row_counts[index]])
                for index, label in enumerate(labels)
            ]
            columns.append(replace(concatenate_columns(name, parts), exclusion_reason=ROW_SOURCE))
        return columns, merge_notes(notes)

    def describe(self, tables: Tables) -> str:
        titles = formatting.format_list((f"“{get_title(table)}”" for table in tables), 12)
        source_text = f" '{self.source_column}' names each row's table." if self.source_column else ""
        return f"Stack the rows of {titles}, matching columns by name.{source_text}"

    def make_name(self, tables: Tables) -> str:
        stem = PurePath(self.directory).name if self.directory else get_stem(tables[0])
        return f"{stem.removesuffix(' stacked')} stacked"


def match_table_columns(tables: Tables) -> dict[str, dict[int, Column]]:
    """Map each output name to its columns, by table index. Case and spacing are ignored if unambiguous."""
    matches: dict[str, dict[int, Column]] = {}
    for index, table in enumerate(tables):
        output_names = {name: known for known, name in match_names(list(matches), table.names).items()}
        for column in table.columns:
            matches.setdefault(output_names.get(column.name, column.name), {})[index] = column
    return matches


def list_source_labels(tables: Tables) -> list[str]:
    """Return a distinct label for each table: its sheet within one workbook, else its file's name."""
    paths = {table.source.path for table in tables}
    sheets = [table.source.reader_metadata.get("sheet") for table in tables]
    labels = list(map(str, sheets)) if len(paths) == 1 and all(sheets) else list(map(get_title, tables))
    if len(set(labels)) < len(labels) == len(paths) and None not in paths:
        parents = (formatting.format_file_name(PurePath(str(t.source.path)).parent.name) for t in tables)
        labels = [f"{parent}/{label}" for parent, label in zip(parents, labels, strict=True)]
    if len(set(labels)) < len(labels):
        return [f"{label} {number}" for number, label in enumerate(labels, 1)]
    return labels


def _is_row_source(column: Column) -> bool:
    return column.exclusion_reason == ROW_SOURCE


def _check_column(
    name: str, columns: dict[int, Column], tables: Sequence[Dataset], labels: list[str]
) -> list[Note]:
    notes, names = [], make_column_names(name)
    first, *others = (tables[index] for index in columns)
    shared_format = merge_cell_formats(list(columns.values()))
    if any(find_conversion(column, shared_format)[0] for column in columns.values()):
        notes.append(
            make_note(
                "shared_missing_codes", t"The codes for a missing value in {names} apply to every table."
            )
        )
    if shared_format.time_unit:
        notes.append(
            make_note("shared_time_unit", t"The durations in {names} are in {shared_format.time_unit}.")
        )
    elif units := next(filter(None, (find_unit_conflict(first, other, name) for other in others)), None):
        notes.append(
            make_note("mixed_units", t"The tables give {names} in {units[0]} and in {units[1]}, unconverted.")
        )
    if absent := [label for index, label in enumerate(labels) if index not in columns]:
        notes.append(
            make_note("absent_columns", t"The rows of {format_names(absent)} have no values for {names}.")
        )
    if len(nouns := list_kind_nouns(list(columns.values()))) > 1:
        notes.append(
            make_note(
                "mixed_kinds",
                t"The tables hold {formatting.format_list(nouns)} in {names}, so all of it became text.",
                "To prevent that, give it one type in every table first",
            )
        )
    return notes
