"""Parses the chunks of a text file in parallel and reassembles them in order."""

import threading
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.schema_inference import RawColumn
from regstudio.data.readers.text.chunk_parser import ChunkParser, ParsedChunk
from regstudio.data.readers.text.chunking import split_at_row_ends
from regstudio.data.readers.text.encoding import Utf8Stream

_CHUNK_BYTES = 2**20
_CHUNK_BYTES_PER_COLUMN = 2**12
_MAX_THREADS = 8
_MIN_PARALLEL_ROWS = 100_000


def parse_rows(
    stream: Utf8Stream, skip_bytes: int, parser: ChunkParser, expected_rows: int, context: ReadContext
) -> tuple[list[RawColumn], Ints]:
    """Return the raw columns and the row length status (see `ParsedChunk`).

    If a column that starts with plain numbers later holds other text, the file is parsed again with that
    column as text.
    """
    while True:
        parse_pass = _ParsePass(stream, skip_bytes, parser, expected_rows, context)
        thread_count = min(context.task.jobs, _MAX_THREADS, 1 + stream.size // _CHUNK_BYTES)
        context.task.without_progress().map(parse_pass.run_worker, range(thread_count))
        if parse_pass.parser is parser:
            return parse_pass.build_columns(), parse_pass.build_row_length_status()
        parser = parse_pass.parser


class _ParsePass:
    def __init__(
        self,
        stream: Utf8Stream,
        skip_bytes: int,
        parser: ChunkParser,
        expected_rows: int,
        context: ReadContext,
    ) -> None:
        self.parser = self._initial_parser = parser
        self._stream, self._context = stream, context
        size = max(_CHUNK_BYTES, parser.column_count * _CHUNK_BYTES_PER_COLUMN)
        self._pending = enumerate(
            split_at_row_ends(_skip_prefix(stream.iter_chunks(), skip_bytes), size, parser.dialect)
        )
        self._read_lock, self._store_lock = threading.Lock(), threading.Lock()
        self._reorder_buffer: dict[int, ParsedChunk] = {}
        # Overallocation is cheap: pages that are never written use no physical memory.
        self._numbers = np.empty((len(parser.numeric_indices), int(1.25 * expected_rows) + 1))
        self._texts: list[list[arrow_arrays.Cells]] = []
        self._ragged_chunks: list[tuple[int, Ints]] = []
        self._row_count = 0

    def run_worker(self, thread_index: int, task: Task) -> None:
        try:
            while True:
                with self._read_lock:
                    chunk_index, text = next(self._pending, (-1, b""))
                if chunk_index < 0:
                    return
                self._context.task.report_progress(self._stream.position / self._stream.size)
                chunk = self.parser.parse(text)
                with self._store_lock:
                    self._store_chunk(chunk_index, chunk)
        finally:
            # Empty the queue, so that the other threads stop after an exception.
            with self._read_lock:
                self._pending = enumerate(())

    def _store_chunk(self, chunk_index: int, chunk: ParsedChunk) -> None:
        if chunk.failed_indices:
            self.parser = replace(
                self.parser,
                numeric_indices=tuple(
                    index for index in self.parser.numeric_indices if index not in chunk.failed_indices
                ),
            )
        if self.parser is not self._initial_parser:
            return
        self._reorder_buffer[chunk_index] = chunk
        while next_chunk := self._reorder_buffer.pop(len(self._texts), None):
            start, end = self._row_count, self._row_count + next_chunk.numbers.shape[1]
            if end > self._numbers.shape[1]:
                self._context.require_size(end, self.parser.column_count)
                old_numbers, self._numbers = self._numbers, np.empty((len(self._numbers), 2 * end))
                self._numbers[:, :start] = old_numbers[:, :start]
            self._numbers[:, start:end], self._row_count = next_chunk.numbers, end
            self._texts.append(next_chunk.texts)
            if next_chunk.row_length_status is not None:
                self._ragged_chunks.append((start, next_chunk.row_length_status))

    def build_columns(self) -> list[RawColumn]:
        if not self._row_count:
            raise self._context.make_empty_error()
        self._context.require_size(self._row_count, self.parser.column_count, bytes_per_cell=0)
        numbers = dict(zip(self.parser.numeric_indices, self._numbers[:, : self._row_count], strict=True))
        column_chunks, task = zip(*self._texts, strict=True), self._context.task.without_progress()
        max_workers = None if self._row_count >= _MIN_PARALLEL_ROWS else 1
        texts = iter(
            task.map(lambda chunks, _: arrow_arrays.concatenate_cells(chunks), column_chunks, max_workers)
            if len(self._texts) > 1
            else self._texts[0]
        )
        return [
            Column("", "numeric", numbers[index]) if index in numbers else next(texts)
            for index in range(self.parser.column_count)
        ]

    def build_row_length_status(self) -> Ints:
        status = np.zeros(self._row_count, np.int8)
        for start, chunk_status in self._ragged_chunks:
            status[start : start + len(chunk_status)] = chunk_status
        return status


def _skip_prefix(chunks: Iterator[bytes], skip_bytes: int) -> Iterator[bytes]:
    for chunk in chunks:
        yield chunk[skip_bytes:]
        skip_bytes = max(0, skip_bytes - len(chunk))
