"""Restricts a text stream to the lines of one of its tables."""

import re
from array import array
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, cast

import numpy as np

from regstudio.data.readers.header_detection import HEAD_ROWS
from regstudio.data.readers.layout.rows import Row
from regstudio.data.readers.layout.table_ranges import TableRange, select_table_range
from regstudio.data.readers.text.dialect import NO_SEPARATOR, Dialect, iter_lines
from regstudio.data.readers.text.encoding import Utf8Stream

_OVERLAP_BYTES = 2**14


def has_early_gap(head: str, separator: str) -> bool:
    """Return whether a blank line is among the lines of `head` from which the layout is detected."""
    lines = islice(iter_lines(head), HEAD_ROWS + 20)
    return not all(line.strip(f" \n{separator}") for line in lines)


class LineRangeStream(Utf8Stream):
    _first_line: int = 0
    _end_line: int | None = None

    def select_lines(self, first_line: int, end_line: int | None) -> None:
        """Yield only these lines (0-based, end exclusive) from now on, and remove the line transforms."""
        self._first_line, self._end_line, self.line_transform = first_line, end_line, None

    def add_line_transform(self, transform: Callable[[bytes], bytes]) -> None:
        previous = self.line_transform
        self.line_transform = (lambda lines: transform(previous(lines))) if previous else transform

    def iter_chunks(self) -> Iterator[bytes]:
        line_index = 0
        # The chunks below `_end_line` are read too, because the file's hash covers them.
        for chunk in super().iter_chunks():
            if self._end_line is None and line_index >= self._first_line:
                yield chunk
                continue
            start = _find_line_offset(chunk, self._first_line - line_index)
            end = (
                len(chunk)
                if self._end_line is None
                else _find_line_offset(chunk, self._end_line - line_index)
            )
            line_index += chunk.count(b"\n")
            yield chunk[start:end]

    def count_lines(self) -> int:
        chunks = (np.frombuffer(chunk, np.uint8) for chunk in self.iter_chunks())
        return sum(int(np.count_nonzero(chunk == ord("\n"))) for chunk in chunks)

    def has_gap(self, separator: str) -> bool:
        """Return whether the file has a blank or single-cell line that is neither its first nor its last."""
        if separator == NO_SEPARATOR:
            return False
        escaped = re.escape(separator)
        first_cell = "" if separator == " " else rf'(?:"[^"\n]*+"|[^{escaped}\n]*+)'
        pattern = re.compile(rf"\n{first_cell}[{escaped} ]*+\n[{escaped}\s]*+[^{escaped}\s]".encode())
        self.select_lines(0, None)
        overlap = b""
        for chunk in self.iter_chunks():
            self._context.task.check_cancelled()
            if pattern.search(chunk) or pattern.search(overlap + chunk[:_OVERLAP_BYTES]):
                return True
            overlap = chunk[-_OVERLAP_BYTES:]
        return False

    def select_table_lines(
        self, dialect: Dialect, number: int | None, preamble_length: int
    ) -> tuple[TableRange, tuple[int, int | None]]:
        """Return the rows of table `number`, as `select_table_range` does, and its first and end line."""
        self.select_lines(preamble_length, None)
        # The identity transform makes every chunk end at a line end.
        self.add_line_transform(bytes)
        reader = dialect.iter_rows(
            line for chunk in self.iter_chunks() for line in iter_lines(chunk.decode())
        )
        first_lines = array("q", range(preamble_length + 1))

        def iter_rows() -> Iterator[Row]:
            for row in reader:
                first_lines.append(preamble_length + cast(Any, reader).line_num)
                yield row

        rows = select_table_range(iter_rows(), str, self._context, None, number, preamble_length)
        return rows, (first_lines[rows.start], None if rows.end is None else first_lines[rows.end])


def _find_line_offset(chunk: bytes, line_index: int) -> int:
    """Return the offset of line `line_index`, clamped to the bounds of `chunk`."""
    if line_index <= 0:
        return 0
    return (
        len(chunk) - len(chunk.split(b"\n", line_index)[-1])
        if line_index <= chunk.count(b"\n")
        else len(chunk)
    )
