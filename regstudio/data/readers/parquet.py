"""Reads Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from regstudio.core.notes import Note
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.parsing import arrow_arrays
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.typed_sources import build_typed_dataset, from_arrow, from_strings

_CELLS_PER_BATCH = 4_000_000
_CELLS_PER_GROUP = 400_000
# A string column chunk with fewer bytes per value than this is assumed to be dictionary-encoded.
_BYTES_PER_CODE = 4
_MIN_DICTIONARY_ROWS = 5_000


def read_parquet(file: BinaryIO, context: ReadContext) -> Dataset:
    from pyarrow.parquet import ParquetFile

    try:
        content = context.read_bytes(file)
        buffer = pa.py_buffer(content)
        parquet_file = ParquetFile(pa.BufferReader(buffer))
        metadata, schema = parquet_file.metadata, parquet_file.schema_arrow
        # pandas stores an index that has no name as a column of this name.
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        context.require_size(metadata.num_rows, len(names))
        if not metadata.num_rows:
            raise context.make_empty_error()
        unique_names, group_size = list(dict.fromkeys(names)), max(1, _CELLS_PER_GROUP // metadata.num_rows)
        read_group = partial(
            _read_group, buffer, metadata, _find_dictionary_columns(schema, metadata), context
        )
        group_readers = [
            partial(read_group, unique_names[index : index + group_size])
            for index in range(0, len(unique_names), group_size)
        ]
        groups = context.run_while_hashing(content, group_readers, context.task.create_subtask(0.1, 0.8))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeError) as error:
        raise context.make_corrupt_error("a Parquet file", error) from None
    columns_by_name = {name: raw_columns for group, _ in groups for name, raw_columns in group.items()}
    context.notes += [note for _, notes in groups for note in notes]
    context.reader_metadata["format"] = "parquet"
    return build_typed_dataset(
        names, [columns_by_name[name].pop(0) for name in names], context.with_subtask(0.8, 1)
    )


def _find_dictionary_columns(schema: Any, metadata: Any) -> list[str]:
    """Return the names of the string columns that are dictionary-encoded in every row group."""
    text_columns = [
        (index, field.name)
        for index, field in enumerate(schema)
        if field.type in (pa.string(), pa.large_string())
    ]
    if (
        not text_columns
        or metadata.num_rows < _MIN_DICTIONARY_ROWS
        or len(set(schema.names)) != metadata.num_columns
    ):
        return []
    groups = [metadata.row_group(group_index) for group_index in range(metadata.num_row_groups)]
    return [
        name
        for index, name in text_columns
        if all(_is_dictionary_encoded(group.column(index)) for group in groups)
    ]


def _is_dictionary_encoded(chunk: Any) -> bool:
    is_small = chunk.total_uncompressed_size < _BYTES_PER_CODE * chunk.num_values + 2**16
    return (
        is_small
        and chunk.has_dictionary_page
        and not any("DELTA" in encoding for encoding in chunk.encodings)
    )


def _read_group(
    buffer: Any,
    metadata: Any,
    dictionary_names: list[str],
    context: ReadContext,
    names: Sequence[str],
    task: Task,
) -> tuple[dict[str, list[RawColumn]], list[Note]]:
    """Return the columns `names` and their notes. Reading few columns at once avoids most concatenation."""
    from pyarrow.parquet import ParquetFile

    dictionary_names = [name for name in dictionary_names if name in names]
    context = replace(context, notes=[])
    parquet_file = ParquetFile(
        pa.BufferReader(buffer), metadata=metadata, read_dictionary=dictionary_names, pre_buffer=False
    )
    batches = list(_iter_batches(parquet_file, names, max(1, _CELLS_PER_BATCH // len(names)), task))
    group: dict[str, list[RawColumn]] = {name: [] for name in names}
    column_chunks = zip(*(batch.columns for batch in batches), strict=True)
    for name, chunks in zip(batches[0].schema.names, column_chunks, strict=True):
        task.check_cancelled()
        if name in dictionary_names:
            group[name].append(from_strings(arrow_arrays.concatenate_cells(chunks)))
        elif name in group:
            group[name].append(from_arrow(name, arrow_arrays.concatenate_arrays(chunks), context))
    return group, context.notes


def _iter_batches(parquet_file: Any, names: Sequence[str], batch_size: int, task: Task) -> Iterator[Any]:
    rows_read, row_count = 0, parquet_file.metadata.num_rows
    for batch in parquet_file.iter_batches(batch_size, columns=names, use_threads=False):
        if rows_read + len(batch) <= row_count:
            yield batch
        task.report_progress((rows_read := rows_read + len(batch)) / row_count)
    if rows_read != row_count:
        raise pa.ArrowInvalid("it holds another number of rows than it says")
