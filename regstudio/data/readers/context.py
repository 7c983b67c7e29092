"""The state of one read operation: its options, and the notes and metadata that it collects."""

import hashlib
import io
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Array
from regstudio.core.errors import InputError
from regstudio.core.file_guard import get_file_id
from regstudio.core.notes import Note
from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset, Source
from regstudio.data.readers.options import ReadOptions

_CHUNK_BYTES = 2**23
_SIZE_HINT = "Save the part that you need as a file of its own."


@dataclass
class ReadContext:
    name: str
    path: Path | None
    options: ReadOptions
    task: Task
    reference_columns: Sequence[Column] = ()
    # Whether encoding of identifiers and free text may be deferred until first access.
    lazy: bool = False
    notes: list[Note] = field(default_factory=list)
    reader_metadata: dict[str, Any] = field(default_factory=dict)
    sha256: str | None = None
    file_status: os.stat_result | None = None

    def read_bytes(self, file: BinaryIO) -> Array:
        """Return the content of `file`. Parsing only this buffer ensures that the hash matches the data."""
        size = file.seek(0, io.SEEK_END)
        limits.require_memory(size, f"Reading '{self.name}'", _SIZE_HINT)
        if size <= _CHUNK_BYTES or (path := self.path) is None or not path.is_file():
            file.seek(0)
            return np.frombuffer(file.read(), np.uint8)
        content = np.empty(size, np.uint8)

        def read_chunk(start: int, _: Task) -> None:
            chunk = content[start : start + _CHUNK_BYTES]
            with path.open("rb") as chunk_file:
                chunk_file.seek(start)
                if chunk_file.readinto(chunk.data) < len(chunk):
                    raise InputError(
                        f"'{self.name}' changed while it was read. Open it again.", code="cannot_read_file"
                    )

        self.task.create_subtask(0, 0.1).map(read_chunk, range(0, size, _CHUNK_BYTES))
        return content

    def run_while_hashing[Result](
        self, content: Array, functions: Sequence[Callable[[Task], Result]], task: Task
    ) -> list[Result]:
        """Return the results of `functions`, and compute the SHA-256 of `content` in parallel."""

        def record_hash(task: Task) -> Any:
            digest = hashlib.sha256()
            for start in range(0, len(content), _CHUNK_BYTES):
                digest.update(content[start : start + _CHUNK_BYTES].data)
                task.report_progress(start / len(content))
            self.sha256 = digest.hexdigest()

        return task.map(operator.call, [record_hash, *functions])[1:]

    def record_file_hash(self, file: BinaryIO) -> None:
        file.seek(0)
        self.sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        file.seek(0)

    def require_size(self, row_count: int, column_count: int, bytes_per_cell: int = 16) -> None:
        limits.require_within_limit(column_count, limits.MAX_COLUMNS, "columns", _SIZE_HINT)
        limits.require_within_limit(row_count, limits.MAX_ROWS, "rows", _SIZE_HINT)
        limits.require_memory(row_count * column_count * bytes_per_cell, f"Reading '{self.name}'", _SIZE_HINT)

    def make_empty_error(self) -> InputError:
        return InputError(f"'{self.name}' is empty: it has no rows of data.", code="empty_table")

    def make_corrupt_error(self, format_name: str, error: Exception) -> InputError:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return InputError(
            f"'{self.name}' cannot be read as {format_name} ({reason}). Save or export it again.",
            code="damaged_file",
        )

    def make_dataset(self, columns: Sequence[Column]) -> Dataset:
        if not columns or not columns[0].row_count:
            raise self.make_empty_error()
        return Dataset(tuple(columns), self.make_source(self.reader_metadata), tuple(self.notes))

    def make_source(self, reader_metadata: dict[str, Any]) -> Source:
        path = str(self.path) if self.path else None
        source = Source(self.name, path, self.sha256, self.options.to_dict(), reader_metadata)
        if status := self.file_status:
            source = replace(source, file_id=get_file_id(status), size_bytes=status.st_size)
        return source

    def with_subtask(self, start: float, end: float) -> ReadContext:
        return replace(self, task=self.task.create_subtask(start, end))
