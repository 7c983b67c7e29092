"""Reads CSV, TSV and whitespace-separated text."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, tee
from typing import Any, BinaryIO, cast

from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.notes import CellText, make_note
from regstudio.data.dataset import Column, Dataset
from regstudio.data.parsing import na_values
from regstudio.data.parsing.numbers import THOUSANDS_SEPARATORS
from regstudio.data.parsing.type_inference import ParseHints
from regstudio.data.parsing.value_patterns import to_pattern
from regstudio.data.readers import table_cleanup
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.header_detection import HEAD_ROWS, TableLayout, detect_layout, read_head_rows
from regstudio.data.readers.layout.rows import Row, describe_skipped_rows, quote_rows
from regstudio.data.readers.layout.table_ranges import TableRange, split_table_name
from regstudio.data.readers.schema_inference import RawColumn, deduplicate_names, resolve_schemas
from regstudio.data.readers.text.chunk_parser import ChunkParser
from regstudio.data.readers.text.dialect import NO_SEPARATOR, Dialect, detect_dialect, iter_lines
from regstudio.data.readers.text.fixed_width import detect_fixed_width, is_space_separated_table
from regstudio.data.readers.text.line_ranges import LineRangeStream, has_early_gap
from regstudio.data.readers.text.parallel_parser import parse_rows
from regstudio.data.readers.text.preamble import count_preamble_lines, find_remark_pattern
from regstudio.data.readers.text.row_names import reconcile_header

_MAX_SEARCHED_BYTES = 2**20
_HEAD_CHARACTERS = 2**21
_SAMPLE_CELLS = 4_000
# From this file size, the compiled parser saves about as much time as loading Numba costs.
_MIN_KERNEL_BYTES = 2**25
_NUMBER = {mark: rf" *[-+]?(?:9+(?:[{mark}]9*)?|[{mark}]9+)(?:[eE][-+]?9+)? *" for mark in ".,"}
_PLAIN_NUMBERS = {mark: re.compile(rf"{number}(?:\n{number})*") for mark, number in _NUMBER.items()}
# Matches a mark that cannot be a thousands separator, unlike the one in 1.234.
_DECIMAL_EVIDENCE = {mark: re.compile(rf"[{mark}](?!999(?![9eE]))|9999[{mark}]") for mark in ".,"}


@dataclass(frozen=True)
class _TextTable:
    """The start of one table in a text file, after any preamble."""

    head: str
    dialect: Dialect
    # The numbers of rows and of lines of the file that precede `head`. A quoted cell may span several lines.
    row_offset: int
    first_line: int
    # The index of the first line below the table, or None.
    end_line: int | None
    preamble: list[Row]


@dataclass(frozen=True)
class _ParsedTable:
    layout: TableLayout
    raw_columns: list[RawColumn]
    hints: ParseHints
    row_length_status: Ints
    # True if every row has the cells and the numbers of the first ones, which rules out a second table.
    is_regular: bool


def read_delimited(file: BinaryIO, context: ReadContext) -> Dataset:
    stream = LineRangeStream(file, context)
    number = _parse_table_number(context)
    table = _locate_table(stream, context)
    separator, parsed = table.dialect.separator, None
    # Searching for further tables takes a pass over the file, so a large one must first show a sign of them.
    if number is None and stream.size > _MAX_SEARCHED_BYTES and not has_early_gap(table.head, separator):
        note_count = len(context.notes)
        parsed = _parse_table(stream, table, context)
        parse_notes, context.notes[note_count:] = context.notes[note_count:], []
    if number is not None or (not (parsed and parsed.is_regular) and stream.has_gap(separator)):
        table_range, lines = stream.select_table_lines(table.dialect, number, table.first_line)
        if table_range != TableRange():
            table, parsed = _locate_table(stream, context, table_range.start, *lines), None
            context.reader_metadata["has_rows_below"] = table_range.end is not None
    if parsed:
        context.notes += parse_notes
    parsed = parsed or _parse_table(stream, table, context)
    return table_cleanup.build_dataset(
        parsed.layout,
        parsed.raw_columns,
        context.with_subtask(0.8, 1),
        parsed.hints,
        parsed.row_length_status,
    )


def _parse_table_number(context: ReadContext) -> int | None:
    if (sheet := context.options.sheet) is None:
        return None
    container, number = split_table_name(str(sheet))
    if container is not None:
        raise InputError(
            f"'{context.name}' is not a workbook, so it has no sheet '{sheet}'. "
            "A second table in it is named 'Table 2'.",
            code="invalid_option",
        )
    return number


def _locate_table(
    stream: LineRangeStream,
    context: ReadContext,
    row_offset: int = 0,
    first_line: int = 0,
    end_line: int | None = None,
) -> _TextTable:
    """Skip the preamble of the table that starts at `first_line`, and detect its dialect."""
    stream.select_lines(first_line, end_line)
    head, header_row = _read_head(stream, context), context.options.header_row
    line_count = count_preamble_lines(head)
    if header_row is not None:
        line_count = max(0, min(line_count, header_row - 1 - row_offset))
    *lines, head = head.split("\n", line_count)
    dialect = detect_dialect(head, context.options.separator, is_pasted=context.path is None)
    if (
        dialect.separator in ("\t", NO_SEPARATOR)
        and not context.options.separator
        and is_space_separated_table(head)
    ):
        dialect = replace(dialect, separator=" ", is_padded=False)
    preamble = [[text] for line in lines if (text := line.strip(f" {dialect.separator}"))]
    return _TextTable(head, dialect, row_offset + line_count, first_line + line_count, end_line, preamble)


def _parse_table(stream: LineRangeStream, table: _TextTable, context: ReadContext) -> _ParsedTable:
    stream.select_lines(table.first_line, table.end_line)
    if table.preamble and context.options.header_row is None:
        context.notes.append(describe_skipped_rows("preamble_rows", table.preamble, "above the table"))
    head, dialect, boundaries = _install_line_transforms(stream, table, context)
    rows = read_head_rows(dialect.iter_rows(iter_lines(head)), context)
    context.require_size(0, max(map(len, rows), default=0))
    layout = detect_layout(rows, context, table.row_offset)
    header_length = layout.data_start - table.row_offset
    body = [row for row in rows[header_length:] if any(map(str.strip, row))]
    skip_bytes = _count_bytes_before(head, dialect, header_length)
    first_line = head.encode()[skip_bytes:].lstrip().partition(b"\n")[0].decode()
    layout, column_count = reconcile_header(layout, body, first_line, context)
    expected_rows = table.head.count("\n")
    if table.end_line is None:
        expected_rows = int(stream.size / len(table.head.encode()) * expected_rows)
    context.require_size(int(0.9 * expected_rows), column_count)
    sample = [row for row in body[: 3 + _SAMPLE_CELLS // column_count] if len(row) == column_count]
    decimal, numeric_indices, has_decimal_evidence = _detect_numeric_columns(layout, sample, dialect, context)
    parser = ChunkParser(
        dialect,
        column_count,
        decimal,
        numeric_indices,
        keep_blank_rows=bool(context.reference_columns),
        use_kernel=stream.size >= _MIN_KERNEL_BYTES,
    )
    raw_columns, row_length_status = parse_rows(
        stream, skip_bytes, parser, expected_rows, context.with_subtask(0, 0.8)
    )
    # R writes NA unquoted and quotes every label.
    is_r_export = head.startswith('"') and '"NA"' not in head
    na_is_missing = is_r_export or any(
        row[index] == "NA" for row in sample if "NA" in row for index in numeric_indices
    )
    decimal_marks = frozenset(decimal if has_decimal_evidence else "")
    hints = ParseHints(separator=dialect.separator, decimal_marks=decimal_marks, na_is_missing=na_is_missing)
    encoding = (stream.encoding or "utf-8") if context.path else None
    context.reader_metadata.update(
        format="text", encoding=encoding, separator=dialect.separator, quote=dialect.quote
    )
    if boundaries is not None:
        context.reader_metadata.update(separator=" ", column_boundaries=list(boundaries))
    numeric_count = sum(isinstance(raw, Column) for raw in raw_columns)
    is_regular = len(numeric_indices) == numeric_count and not row_length_status.any()
    if is_regular and not numeric_indices and stream.size > _MAX_SEARCHED_BYTES:
        # Among labels, the only trace of a second table is a blank line that the parser dropped.
        is_regular = stream.count_lines() <= header_length + len(row_length_status)
    return _ParsedTable(layout, raw_columns, hints, row_length_status, is_regular)


def _install_line_transforms(
    stream: LineRangeStream, table: _TextTable, context: ReadContext
) -> tuple[str, Dialect, tuple[int, ...] | None]:
    """Make `stream` drop remarks and delimit aligned columns. Return its head, dialect and boundaries."""
    head, dialect = table.head, table.dialect
    if dialect.separator == " " and (pattern := find_remark_pattern(head)):
        remarks = dict.fromkeys(match[2].decode() for match in pattern.finditer(head.encode()))
        cells = CellText(f": {quote_rows([[remark] for remark in remarks])}")
        context.notes.append(make_note("remarks", t"Skipped the remarks after the last column{cells}."))
        stream.add_line_transform(partial(pattern.sub, rb"\1"))
        head = _read_head(stream, context)
    fixed_width = detect_fixed_width(head, dialect.separator, is_explicit=bool(context.options.separator))
    if fixed_width is None:
        return head, dialect, None
    stream.add_line_transform(fixed_width.to_delimited)
    if fixed_width.boundaries is not None:
        dialect = Dialect("\t")
        context.notes.append(
            make_note("aligned_columns", t"The columns are told apart by how they are lined up.")
        )
    return _read_head(stream, context), dialect, fixed_width.boundaries


def _read_head(stream: LineRangeStream, context: ReadContext) -> str:
    """Return the leading complete lines of `stream`."""
    buffer = bytearray()
    header_row = context.options.header_row or 0
    for chunk in stream.iter_chunks():
        context.task.check_cancelled()
        buffer += chunk
        if (line_count := buffer.count(b"\n")) > header_row + HEAD_ROWS or (
            len(buffer) > _HEAD_CHARACTERS and line_count > header_row + 5
        ):
            del buffer[buffer.rfind(b"\n") + 1 :]
            break
        if len(buffer) > 32 * _HEAD_CHARACTERS:
            raise InputError(
                f"'{context.name}' has hardly any line ends, so it is not a table. Save it as CSV.",
                code="unsupported_format",
            )
    head = buffer.decode()
    if not head.strip():
        raise context.make_empty_error()
    if re.match(r'\s*(?:<[?!]|<html|<table|%PDF|\[?\s*\{\s*")', head, re.IGNORECASE):
        raise InputError(
            f"'{context.name}' is a web page, XML, JSON or PDF, not a table. Save it as CSV or xlsx.",
            code="unsupported_format",
        )
    return head


def _detect_numeric_columns(
    layout: TableLayout, sample: list[Row], dialect: Dialect, context: ReadContext
) -> tuple[str, tuple[int, ...], bool]:
    """Return the decimal mark, the indices of plain numeric columns, and whether `sample` proves the mark."""
    columns = [
        "\n".join(cell for cell in cells if cell not in na_values.STANDARD)
        for cells in zip(*sample, strict=True)
    ]
    columns = list(map(to_pattern, columns))
    candidates = [index for index, patterns in enumerate(columns) if patterns]
    if context.reference_columns or context.options.kinds:
        raw_names = [name.strip() for name in layout.names]
        names = deduplicate_names(raw_names + [""] * (len(columns) - len(layout.names)), [])
        schemas = resolve_schemas(names, context)
        candidates = [
            index
            for index in candidates
            if layout.names and schemas[index].kind in (None, "numeric", "datetime")
        ]
    numeric = {
        mark: [index for index in candidates if pattern.fullmatch(columns[index])]
        for mark, pattern in _PLAIN_NUMBERS.items()
    }
    evidence = {
        mark: [index for index in numeric[mark] if _DECIMAL_EVIDENCE[mark].search(columns[index])]
        for mark in numeric
    }
    decimal = context.options.decimal or max(evidence, key=lambda mark: len(evidence[mark]))
    # If points may be thousands separators, keep 1.234 as text until type inference sees all columns.
    is_ambiguous = dialect.separator == ";" or any("9,9" in patterns for patterns in columns)
    is_resolved = context.options.decimal or (
        evidence[decimal] and not evidence[THOUSANDS_SEPARATORS[decimal]]
    )
    selected = numeric[decimal] if is_resolved or not is_ambiguous else evidence[decimal]
    return decimal, tuple(selected), bool(evidence[decimal])


def _count_bytes_before(head: str, dialect: Dialect, row_count: int) -> int:
    lines, lines_copy = tee(iter_lines(head))
    reader = dialect.iter_rows(lines)
    for _ in islice(reader, row_count):
        pass
    return len("".join(islice(lines_copy, cast(Any, reader).line_num)).encode())
