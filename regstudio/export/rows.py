"""Export of a dataset's rows to a CSV, TSV or Excel file."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.atomic import write_atomically
from regstudio.core.errors import InputError
from regstudio.core.file_guard import ProtectedFile
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.source_files import list_source_files
from regstudio.export.row_chunks import has_times, iter_row_chunks
from regstudio.report.table_text import escape_formula

ROW_FORMATS = {".csv": "CSV", ".tsv": "Tab-separated text", ".xlsx": "Excel"}


def write_rows(
    path: Path,
    dataset: Dataset,
    task: Task,
    rows: Ints | None = None,
    protected_files: Sequence[ProtectedFile] = (),
) -> None:
    """Write `dataset` in the format of the extension. With `rows`, write only those, with row numbers."""
    suffix = path.suffix.lower()
    if suffix not in ROW_FORMATS:
        raise InputError(
            f"Cannot write rows to '{path.name}'. End its name with {', '.join(ROW_FORMATS)}.",
            code="invalid_option",
        )
    columns = dataset.columns if rows is None else with_row_numbers(dataset.columns, rows)
    with write_atomically(
        path, [*protected_files, *list_source_files([dataset], "the source of these rows")]
    ) as temp_path:
        if suffix == ".xlsx":
            from regstudio.export.workbook import WorkbookWriter

            book = WorkbookWriter()
            book.add_rows("Rows", columns)
            book.save(temp_path, task)
        else:
            _write_text(temp_path, columns, "," if suffix == ".csv" else "\t", task)


def with_row_numbers(columns: Sequence[Column], rows: Ints) -> tuple[Column, ...]:
    """Return `rows` of `columns`, preceded by a column of 1-based row numbers."""
    name, used_names = "row", {column.name.casefold() for column in columns}
    while name in used_names:
        name = f"source {name}"
    return Column(name, "numeric", rows + 1.0), *(column.take(rows) for column in columns)


def _write_text(path: Path, columns: Sequence[Column], separator: str, task: Task) -> None:
    import pyarrow as pa
    from pyarrow import csv

    names = [escape_formula(column.name) for column in columns]
    levels = [[escape_formula(level) for level in column.levels] for column in columns]
    types = [_get_arrow_type(column) for column in columns]
    level_arrays = [pa.array(column_levels, pa.string()) for column_levels in levels]

    def convert_chunk(index: int, row_slice: slice) -> Any:
        chunk = columns[index].take(row_slice)
        if chunk.is_coded:
            return level_arrays[index].take(pa.array(chunk.values, mask=chunk.missing))
        if chunk.kind == "numeric":
            return pa.array(chunk.values, mask=chunk.missing)
        return pa.array(_to_milliseconds(chunk), pa.timestamp("ms"), mask=chunk.missing).cast(types[index])

    schema = pa.schema(zip(names, types, strict=True))
    with path.open("wb") as file:
        # Without a byte order mark, Excel decodes the file with the local code page.
        if not all(text.isascii() for texts in (names, *levels) for text in texts):
            file.write(codecs.BOM_UTF8)
        with csv.CSVWriter(file, schema, write_options=csv.WriteOptions(delimiter=separator)) as writer:
            for row_slice in iter_row_chunks(columns, task):
                arrays = [convert_chunk(index, row_slice) for index in range(len(columns))]
                writer.write(pa.record_batch(arrays, schema=schema))


def _get_arrow_type(column: Column) -> Any:
    import pyarrow as pa

    if column.kind != "datetime":
        return pa.string() if column.is_coded else pa.float64()
    if not has_times(column):
        return pa.date32()
    return pa.timestamp("ms" if (_to_milliseconds(column) % 1000).any() else "s")


def _to_milliseconds(dates: Column) -> Ints:
    milliseconds: Ints = np.round(np.nan_to_num(dates.values) * 86_400_000).astype(np.int64)
    return milliseconds
