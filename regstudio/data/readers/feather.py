"""Reads Feather files, the Arrow IPC file format."""

from typing import BinaryIO

import pyarrow as pa

from regstudio.data.dataset import Dataset
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.typed_sources import build_typed_dataset, from_arrow


def read_feather(file: BinaryIO, context: ReadContext) -> Dataset:
    content = context.read_bytes(file)
    try:
        reader = pa.ipc.open_file(pa.py_buffer(content))
        batches, row_count = [], 0
        for index in range(reader.num_record_batches):
            batches.append(batch := reader.get_batch(index))
            batch.validate(full=True)
            context.require_size(row_count := row_count + len(batch), batch.num_columns)
            context.task.report_progress(0.1 + 0.5 * index / reader.num_record_batches)
        table = pa.Table.from_batches(batches, reader.schema)
        if not row_count:
            raise context.make_empty_error()
        # pandas stores an index that has no name as a column of this name.
        columns = [
            (name, column)
            for name, column in zip(table.column_names, table.columns, strict=True)
            if not name.startswith("__index_level_")
        ]
        raw_columns = [from_arrow(name, column, context) for name, column in columns]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise context.make_corrupt_error("a Feather version 2 file", error) from None
    context.run_while_hashing(content, [], context.task.without_progress())
    context.reader_metadata["format"] = "feather"
    return build_typed_dataset([name for name, _ in columns], raw_columns, context.with_subtask(0.6, 1))
