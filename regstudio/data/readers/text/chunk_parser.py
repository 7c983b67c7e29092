"""Parses one chunk of rows of a text file."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.errors import InputError
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays, na_values
from regstudio.data.parsing.type_inference import truncate_text
from regstudio.data.readers.layout.raw_columns import drop_rows, find_matching_rows
from regstudio.data.readers.text.chunking import find_last_row_end
from regstudio.data.readers.text.dialect import Dialect, iter_lines
from regstudio.data.readers.text.fixed_width import has_text_cells

_END_SENTINEL = "\x1eend-of-block\x1e"
_MAX_EXACT_INTEGER = 2.0**53
_MIN_INTERNED_ROWS = 256
_SAMPLE_COLUMNS = 8
_SWAP_DECIMAL_MARKS = bytes.maketrans(b".,", b",.")
# Digits that may be a code rather than an amount.
_NUMERIC_CODE = r"^(?:0\d+|\d{16,})$"


@dataclass(frozen=True)
class ParsedChunk:
    # Shape (len(parser.numeric_indices), row_count).
    numbers: Floats
    # The columns that are not in `numeric_indices`.
    texts: list[arrow_arrays.Cells]
    # Per row: 0 if regular, -1 if too short, 1 if its cells cannot be assigned to columns, and 2 if the cause
    # may be spaces within a label. None if all rows are regular.
    row_length_status: Ints | None = None
    # The `numeric_indices` that hold other text in this chunk. Their rows of `numbers` are undefined.
    failed_indices: frozenset[int] = frozenset()


@dataclass(frozen=True)
class ChunkParser:
    """Tries three parsers, from the fastest to the most tolerant: a Numba kernel, Arrow, and Python's csv."""

    dialect: Dialect
    column_count: int
    decimal: str
    # The columns that have held nothing but plain numbers so far, which are converted as they are parsed.
    numeric_indices: tuple[int, ...]
    # True for prediction data, whose output must have one row per input row.
    keep_blank_rows: bool
    use_kernel: bool

    def parse(self, text: bytes) -> ParsedChunk:
        dialect = self.dialect
        has_quotes = dialect.quote.encode() in text
        if has_quotes and find_last_row_end(text, dialect) < len(text):
            return self._convert_columns(*self._parse_with_csv(text))
        chunk = self._parse_with_kernel(text) if self._can_use_kernel else None
        if chunk and (cleaned := self._drop_blank_rows(chunk, text)):
            return cleaned
        if has_quotes and (dialect.is_padded or dialect.separator == " "):
            return self._convert_columns(*self._parse_with_csv(text))
        normalized = _collapse_spaces(text) if dialect.separator == " " else text
        chunk = None if chunk else self._parse_numbers_with_arrow(normalized, has_quotes)
        if chunk and (cleaned := self._drop_blank_rows(chunk, normalized)):
            return cleaned
        try:
            return self._convert_columns(self._parse_with_arrow(normalized, (), has_quotes))
        except pa.ArrowInvalid:
            return self._convert_columns(*self._parse_with_csv(text))

    @property
    def _can_use_kernel(self) -> bool:
        dialect = self.dialect
        is_standard_dialect = dialect.separator in ",;\t| " and dialect.quote == '"' and not dialect.escape
        return self.use_kernel and is_standard_dialect and dialect.separator != self.decimal

    def _parse_with_kernel(self, text: bytes) -> ParsedChunk | None:
        from regstudio.data.readers.text.tokenizer import SCAN_FAILED, scan_rows

        text = text.replace(b"\t", b" ") if self.dialect.separator == " " else text
        data = np.frombuffer(text, np.uint8)
        max_rows = int(np.count_nonzero(data == ord("\n")))
        text_count = self.column_count - len(self.numeric_indices)
        if max_rows * self.column_count > 2 * len(text):
            return None
        slots = np.full(self.column_count, -1)
        slots[list(self.numeric_indices)] = np.arange(len(self.numeric_indices))
        slots[slots < 0] = ~np.arange(text_count)
        numbers = np.empty((len(self.numeric_indices), max_rows))
        spans = np.empty((text_count, max_rows, 2), np.uint32)
        fallback_cells = np.empty((8 + numbers.size // 50, 4), np.int64)
        is_short_row = np.zeros(max_rows, bool)
        row_count, fallback_count = scan_rows(
            data,
            ord(self.dialect.separator),
            ord(self.decimal),
            slots,
            numbers,
            spans,
            fallback_cells,
            is_short_row,
        )
        if row_count == SCAN_FAILED:
            return None
        if fallback_count:
            raw_cells = (
                text[start:end].decode() for start, end in fallback_cells[:fallback_count, 2:].tolist()
            )
            cells = arrow_arrays.make_strings(
                cell[1:-1] if cell[0] == cell[-1] == '"' != cell else cell for cell in raw_cells
            )
            if (values := self._parse_plain_numbers(cells)) is None:
                return None
            numbers[fallback_cells[:fallback_count, 0], fallback_cells[:fallback_count, 1]] = values
        texts = _extract_text_columns(text, spans, row_count)
        return ParsedChunk(
            numbers[:, :row_count],
            texts,
            -is_short_row[:row_count].view(np.int8) if is_short_row.any() else None,
        )

    def _parse_numbers_with_arrow(self, text: bytes, has_quotes: bool) -> ParsedChunk | None:
        if not self.numeric_indices or _has_leading_zeros(text, self.dialect, self.decimal):
            return None
        try:
            columns = self._parse_with_arrow(text, self.numeric_indices, has_quotes)
        except pa.ArrowInvalid:
            return None
        numbers = np.array(
            [arrow_arrays.to_numpy(columns[index], np.float64, np.nan) for index in self.numeric_indices]
        )
        return (
            None
            if (np.abs(numbers) >= _MAX_EXACT_INTEGER).any()
            else ParsedChunk(numbers, self._select_text_columns(columns))
        )

    def _parse_with_arrow(self, text: bytes, numeric_indices: tuple[int, ...], has_quotes: bool) -> list[Any]:
        names = [str(index) for index in range(self.column_count)]
        types = dict.fromkeys(names, pa.large_string()) | dict.fromkeys(
            map(str, numeric_indices), pa.float64()
        )
        table = arrow_csv.read_csv(
            pa.py_buffer(text),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quote,
                escape_char=self.dialect.escape or False,
                newlines_in_values=has_quotes,
            ),
            arrow_csv.ConvertOptions(
                column_types=types,
                null_values=na_values.STANDARD,
                decimal_point=self.decimal,
                check_utf8=False,
            ),
        )
        return [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
        ]

    def _parse_with_csv(self, text: bytes) -> tuple[list[arrow_arrays.Strings], Ints]:
        rows = [
            row for row in self.dialect.iter_rows(chain(iter_lines(text.decode()), [_END_SENTINEL])) if row
        ]
        if rows[-1] != [_END_SENTINEL]:
            excerpt = truncate_text(rows[-1][-1].partition("\n")[0])
            raise InputError(
                f"The quote that opens at '{excerpt}' is never closed. Close it or remove it.",
                code="unsupported_format",
            )
        rows = [row for row in rows[:-1] if len(row) > 1 or row[0].strip()]
        row_length_status = np.zeros(len(rows), np.int8)
        for index, row in enumerate(rows):
            if len(row) != self.column_count:
                # With a space separator, the position of the missing cell is unknown.
                is_misaligned = self.dialect.separator == " " or any(
                    cell.strip() for cell in row[self.column_count :]
                )
                row_length_status[index] = 1 if is_misaligned else -1 if len(row) < self.column_count else 0
                row_length_status[index] += (
                    self.dialect.separator == " " and len(row) > self.column_count and has_text_cells(row)
                )
                kept_cells = row[: 1 if is_misaligned else self.column_count]
                rows[index] = (kept_cells + [""] * self.column_count)[: self.column_count]
        columns = [
            arrow_arrays.make_strings(row[index] for row in rows) for index in range(self.column_count)
        ]
        return columns, row_length_status

    def _drop_blank_rows(self, chunk: ParsedChunk, text: bytes) -> ParsedChunk | None:
        """Drop blank rows, using `text` to distinguish them from all-NA rows. Return None if that fails."""
        columns = [
            *(Column("", "numeric", values) for values in chunk.numbers[:_SAMPLE_COLUMNS]),
            *chunk.texts,
        ]
        rows = find_matching_rows(columns, [""] * len(columns))
        rows = rows[np.isnan(chunk.numbers[:, rows]).all(axis=0)]
        if not len(rows):
            return chunk
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
        starts = np.append(0, ends[:-1] + 1)
        starts, ends = starts[starts < ends], ends[starts < ends]
        if len(ends) != chunk.numbers.shape[1] or chunk.row_length_status is not None:
            return None
        padding = f" {self.dialect.separator}".encode()
        stripped_lines = [
            text[start:end].strip(padding) for start, end in zip(starts[rows], ends[rows], strict=True)
        ]
        if not all(line[:1].isalpha() for line in stripped_lines if line):
            return None
        if self.keep_blank_rows or not len(blank_rows := rows[[not line for line in stripped_lines]]):
            return chunk
        return ParsedChunk(
            np.delete(chunk.numbers, blank_rows, 1),
            drop_rows(chunk.texts, blank_rows) if chunk.texts else [],
        )

    def _convert_columns(
        self, columns: list[arrow_arrays.Strings], row_length_status: Ints | None = None
    ) -> ParsedChunk:
        if not self.keep_blank_rows:
            blank_rows = find_matching_rows(columns, [""] * self.column_count)
            columns = drop_rows(columns, blank_rows)
            if row_length_status is not None:
                row_length_status = np.delete(row_length_status, blank_rows)
        numbers, failed_indices = np.empty((len(self.numeric_indices), len(columns[0]))), set()
        for slot, index in enumerate(self.numeric_indices):
            if (values := self._parse_plain_numbers(columns[index])) is None:
                failed_indices.add(index)
            else:
                numbers[slot] = values
        return ParsedChunk(
            numbers, self._select_text_columns(columns), row_length_status, frozenset(failed_indices)
        )

    def _select_text_columns(self, columns: list[Any]) -> list[arrow_arrays.Strings]:
        numeric_indices = set(self.numeric_indices)
        return [column for index, column in enumerate(columns) if index not in numeric_indices]

    def _parse_plain_numbers(self, cells: arrow_arrays.Strings) -> Floats | None:
        if self.decimal == ",":
            offsets, data = arrow_arrays.to_bytes(cells)
            cells = arrow_arrays.from_bytes(
                offsets, np.frombuffer(data.tobytes().translate(_SWAP_DECIMAL_MARKS), np.uint8)
            )
        cells = arrow_arrays.trim_whitespace(cells)
        if pc.any(pc.match_substring_regex(cells, _NUMERIC_CODE)).as_py():
            return None
        with suppress(pa.ArrowInvalid):
            return arrow_arrays.to_floats(
                arrow_arrays.mask_nulls(cells, arrow_arrays.is_in(cells, na_values.STANDARD))
            )
        return None


def _extract_text_columns(text: bytes, spans: Array, row_count: int) -> list[arrow_arrays.Cells]:
    """Return the text columns at the byte ranges `spans`. Repeated cells are dictionary-encoded."""
    from regstudio.data.readers.text.string_interning import HASH_SLOTS, intern_columns
    from regstudio.data.readers.text.tokenizer import copy_cells

    counts, codes = np.full(len(spans), row_count), np.empty((len(spans), row_count), np.int32)
    if len(spans) and row_count >= _MIN_INTERNED_ROWS:
        words, slots = np.ndarray(len(text) - 7, "<u8", text, strides=(1,)), np.empty(HASH_SLOTS, np.uint16)
        intern_columns(words, spans, slots, np.empty((row_count, 3), np.uint64), codes, counts)
    offsets, buffer = np.empty(counts.sum() + 1, np.int64), np.empty(len(text) * bool(len(spans)), np.uint8)
    copy_cells(np.frombuffer(text, np.uint8), spans, counts, offsets, buffer)
    cells = arrow_arrays.from_bytes(offsets, buffer[: offsets[-1]].copy())
    starts = accumulate(counts.tolist(), initial=0)
    return [
        cells.slice(start, count)
        if count == row_count
        else arrow_arrays.make_dictionary_array(column_codes, cells.slice(start, count))
        for start, count, column_codes in zip(starts, counts.tolist(), codes, strict=False)
    ]


def compile_scanner() -> None:
    ChunkParser(Dialect(","), 2, ".", (0,), keep_blank_rows=False, use_kernel=True).parse(
        b"1.5,a\n" * _MIN_INTERNED_ROWS
    )


def _has_leading_zeros(text: bytes, dialect: Dialect, decimal: str) -> bool:
    """Return whether a cell may have a leading zero, such as 02134, which Arrow would parse as a number."""
    data = np.frombuffer(b"\n" + text, np.uint8)
    is_digit = data - ord("0") < 10
    starts = (data[1:-1] == ord("0")) & is_digit[2:] & ~is_digit[:-2]
    if decimal != dialect.separator:
        starts &= data[:-2] != ord(decimal)
    if not starts.any():
        return False
    offsets = np.flatnonzero(starts) + 1
    offsets = offsets[np.isin(data[offsets - 1], list(f"\n {dialect.separator}{dialect.quote}".encode()))]
    # In a date or a time, one of these characters follows the two digits.
    return not np.isin(data[np.minimum(offsets + 2, len(data) - 1)], list(b"/:-")).all()


def _collapse_spaces(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
