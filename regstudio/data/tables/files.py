"""Reads several tables to stack: the sheets of a workbook, a list of files, or a directory."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from regstudio.core.errors import InputError
from regstudio.core.notes import make_note
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset, normalize_name
from regstudio.data.readers import EXTENSIONS, ReadOptions, list_sheet_names, read_file
from regstudio.data.readers.schema_reuse import read_with_reference
from regstudio.data.tables.append import AppendRows
from regstudio.data.tables.base import format_names
from regstudio.data.tables.recipes import apply_operation

type Location = tuple[Path, ReadOptions]


def list_table_files(directory: Path) -> list[Path]:
    """Return the tables directly in `directory`, in natural order, without hidden or lock files."""
    try:
        paths = [
            path
            for path in directory.iterdir()
            if path.suffix.lower() in EXTENSIONS and not path.name.startswith((".", "~$")) and path.is_file()
        ]
    except OSError as error:
        raise InputError(
            f"'{directory}' cannot be read: {error.strerror}.", code="cannot_read_file"
        ) from None
    if not paths:
        raise InputError(f"The folder '{directory}' holds no tables.", code="file_not_found")
    return sorted(paths, key=lambda path: re.sub("[0-9]+", lambda m: m[0].zfill(20), path.name.casefold()))


def read_tables(locations: Sequence[Location], task: Task) -> list[Dataset]:
    """Read each table. One whose dates or numbers are ambiguous is parsed like one where they are not."""

    def read_location(index: int, options: ReadOptions) -> Dataset:
        subtask = task.create_subtask(index / len(locations), (index + 1) / len(locations))
        return read_file(locations[index][0], options, subtask)

    tables = [read_location(index, options) for index, (_, options) in enumerate(locations)]
    clear_tables = [table for table in tables if not any(column.ambiguity for column in table.columns)]
    conventions = {
        (table.source.reader_metadata.get("decimal"), table.source.reader_metadata.get("date_order"))
        for table in clear_tables
    }
    for index, table in enumerate(tables):
        if len(conventions) == 1 and table not in clear_tables:
            read = partial(read_location, index)
            tables[index] = read_with_reference(clear_tables[0], read, locations[index][1], table.names)
    return tables


def read_like_sheets(path: Path, options: ReadOptions, task: Task) -> tuple[list[Dataset], list[str]]:
    """Return the sheets with the columns of the sheet that `options` selects, and the others' names."""
    expected = set(map(normalize_name, read_file(path, options, task.without_progress()).names))
    names, locations, skipped = list_sheet_names(path), [], []
    tables = []
    for index, name in enumerate(names):
        sheet_options = replace(options, sheet=name)
        try:
            table = read_file(
                path, sheet_options, task.create_subtask(index / len(names), (index + 1) / len(names))
            )
        except InputError as error:
            if error.code not in ("empty_table", "missing_column"):
                raise
            skipped += [name] * (error.code != "empty_table")
            continue
        actual = set(map(normalize_name, table.names))
        # A sheet with a column more or less still belongs, unlike a summary or a lookup table.
        if 3 * len(actual & expected) >= 2 * len(actual | expected):
            tables.append(table)
            locations.append((path, sheet_options))
        else:
            skipped.append(name)
    is_ambiguous = any(column.ambiguity for table in tables for column in table.columns)
    return read_tables(locations, task.without_progress()) if is_ambiguous else tables, skipped


def stack_sheets(path: Path, options: ReadOptions, task: Task, source_column: str | None = None) -> Dataset:
    if not list_sheet_names(path):
        raise InputError(f"'{path.name}' has no sheets to stack.", code="invalid_option")
    tables, skipped = read_like_sheets(path, options, task.create_subtask(0, 0.9))
    stacked = apply_operation(AppendRows(source_column, all_sheets=True), tables, task.create_subtask(0.9, 1))
    note = make_note("skipped_sheets", t"Left out for having other columns: {format_names(skipped)}.")
    return replace(stacked, notes=(*[note] * bool(skipped), *stacked.notes))


def count_sheets(dataset: Dataset) -> int:
    """Return the number of sheets in the file of `dataset`, which is 0 without a file."""
    return len(dataset.source.reader_metadata.get("sheets", ())) if dataset.source.path else 0


def stack_sheets_like(dataset: Dataset, task: Task) -> Dataset:
    """Stack the sheets of the file of `dataset` that have its columns."""
    return stack_sheets(Path(str(dataset.source.path)), ReadOptions(**dataset.source.options), task)


def stack_directory(
    directory: Path, options: ReadOptions, task: Task, source_column: str | None = None
) -> Dataset:
    directory = directory.expanduser().absolute()
    tables = read_tables(
        [(path, options) for path in list_table_files(directory)], task.create_subtask(0, 0.9)
    )
    return apply_operation(AppendRows(source_column, str(directory)), tables, task.create_subtask(0.9, 1))
