"""Splits rows into vertically stacked tables, and selects the one to read."""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from regstudio.core import formatting
from regstudio.core.errors import InputError
from regstudio.core.notes import CellText, make_note
from regstudio.data.dataset import normalize_name
from regstudio.data.parsing.categorical_encoding import TOTAL
from regstudio.data.parsing.type_inference import is_value
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.layout.rows import (
    FOOTNOTE,
    Row,
    count_text_cells,
    describe_skipped_rows,
    filter_nonempty,
    find_value_columns,
    get_present_cells,
    is_all_periods,
    is_comment,
    quote_rows,
)

_SAMPLE_ROWS = 20
_MAX_TITLE_ROWS = 5
_MAX_FOOTER_ROWS = 60
_MAX_CHECKED_BLOCKS = 300
_ROWS_PER_CANCEL_CHECK = 2**12
_TABLE_NAME = re.compile(r"(?:(?P<container>.*), )?table ?(?P<number>\d{1,6})", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|s\.?d|st(?:an)?d(?:ard|\.)? ?dev\w*|variance|count"
    r"|mittelwert|moyenne|promedio|平均)\W*",
    re.IGNORECASE,
)
# Text that starts like a number, such as '<5' or '12 b', is an annotated value and not a column name.
_ANNOTATED_VALUE = re.compile(r"[<>≤≥~]? ?[-+]?\d")


@dataclass(frozen=True)
class TableRange:
    """The rows `start` to `end` (0-based, exclusive) of a source. They include the table's title."""

    start: int = 0
    # None if the table extends to the last row.
    end: int | None = None


@dataclass
class _Block:
    """Consecutive rows of several cells each, between blank or single-cell rows."""

    start: int
    end: int
    # The (index, row) pairs of the single-cell rows since the previous block.
    titles: list[tuple[int, Row]]
    follows_blank: bool
    head: list[Row]
    tail: list[Row]


@dataclass
class _Table:
    start: int
    title: Row
    header: Row
    # A sample of the data rows.
    body: list[Row]
    row_count: int
    end: int | None = None
    # The last blocks that have no header of their own.
    trailing_blocks: deque[_Block] = field(default_factory=lambda: deque(maxlen=_MAX_FOOTER_ROWS))
    footer: list[Row] = field(default_factory=list)

    @property
    def width(self) -> int:
        return _compute_modal_width(self.body)


def split_table_name(name: str) -> tuple[str | None, int | None]:
    """Return the sheet and the 1-based table number in a `name` such as 'Sales, table 2' or 'Table 2'."""
    match = _TABLE_NAME.fullmatch(name.strip())
    return (match["container"], int(match["number"])) if match else (name, None)


def format_table_name(container: str | None, number: int) -> str:
    return f"{container}, table {number}" if container else f"Table {number}"


def select_table_range(
    rows: Iterable[Sequence[Any]],
    format_cell: Callable[[Any], str],
    context: ReadContext,
    container: str | None,
    number: int | None,
    row_offset: int = 0,
) -> TableRange:
    """Return the range of table `number` in `rows`, or of the default table if `number` is None.

    Blank cells are "". If there are several tables, they are listed in the metadata as sheets, in place of
    the worksheet `container`. The first `row_offset` rows of the source are not in `rows`.
    """
    tables, preamble = _group_blocks(_iter_blocks(rows, format_cell, context, row_offset), context)
    number = None if context.options.single_table else number
    if number is not None and not 1 <= number <= max(1, len(tables)):
        raise InputError(
            f"'{context.name}' has no '{format_table_name(container, number)}': "
            f"it has {formatting.format_count(max(1, len(tables)), 'table')} there.",
            code="unknown_name",
        )
    if not tables:
        return TableRange()
    index = _select_default_table(tables, context) if number is None else number - 1
    table = tables[index]
    if len(tables) > 1:
        _record_other_tables(tables, index, container, context, is_requested=number is not None)
    if preamble and not index:
        context.notes.append(describe_skipped_rows("preamble_rows", preamble, "above the table"))
    if table.footer:
        context.notes.append(describe_skipped_rows("footer_rows", table.footer, "below the table"))
    return TableRange(table.start, table.end)


def _iter_blocks(
    rows: Iterable[Sequence[Any]], format_cell: Callable[[Any], str], context: ReadContext, row_offset: int
) -> Iterator[_Block]:
    """Yield the blocks of `rows`. The last one is empty, and holds the trailing single-cell rows."""

    def format_row(row: Sequence[Any]) -> Row:
        return [format_cell(cell).strip() for cell in row]

    titles: list[tuple[int, Row]] = []
    head: list[Sequence[Any]] = []
    tail: deque[Sequence[Any]] = deque(maxlen=_SAMPLE_ROWS)
    block_titles: list[tuple[int, Row]] = []
    start, end, block_count = row_offset, row_offset, 0
    max_cell_count = 0
    has_blank = follows_blank = block_follows_blank = False

    def make_block() -> _Block:
        samples = [list(map(format_row, sample)) for sample in (head, tail)]
        return _Block(start, end, block_titles, block_follows_blank, *samples)

    def starts_block(row: Sequence[Any]) -> bool:
        """Tell a gap from sparse data rows cheaply, since a long table may have thousands of those."""
        is_checked = block_count < _MAX_CHECKED_BLOCKS
        if has_blank and is_checked:
            return True
        return (has_blank or is_checked) and not any(format_cell(cell)[:1].isdigit() for cell in row)

    for index, row in enumerate(rows, row_offset):
        if not index % _ROWS_PER_CANCEL_CHECK:
            context.task.check_cancelled()
        if (cell_count := len(row) - row.count("")) < 2:
            if cell_count and any(title := format_row(row)):
                titles.append((index, title))
            else:
                has_blank, follows_blank = True, follows_blank or not titles
            continue
        # A header may follow key-value metadata directly.
        ends_key_values = (
            index == end
            and block_count <= 1
            and len(head) == _SAMPLE_ROWS
            and max_cell_count == 2 < cell_count
            and _is_key_value_list(list(map(format_row, head)))
            and not any(map(is_value, format_row(row)))
        )
        max_cell_count = max(max_cell_count, cell_count)
        if index > end or ends_key_values:
            if not head or ends_key_values or starts_block(row):
                yield from [make_block()] if head else []
                start, head, block_count = index, [], block_count + 1
                block_titles, block_follows_blank = list(titles), follows_blank
                tail.clear()
            has_blank = follows_blank = False
            titles.clear()
        (head if len(head) < _SAMPLE_ROWS else tail).append(row)
        end = index + 1
    yield from [make_block()] if head else []
    yield _Block(end, end, list(titles), follows_blank, [], [])


def _group_blocks(blocks: Iterator[_Block], context: ReadContext) -> tuple[list[_Table], list[Row]]:
    """Return the tables, and the rows of any metadata above the first."""
    tables: list[_Table] = []
    preamble: list[Row] = []
    leading_rows: list[Row] = []
    for block in blocks:
        previous = tables[-1] if tables else None
        header_index = _find_header(block, previous)
        if previous is None and (header_index is None and not _is_headerless_table(block)):
            leading_rows += [*(title for _, title in block.titles), *block.head]
        elif previous is None:
            tables.append(_make_table(block, header_index, start=0))
            # Header detection skips a few titles by itself, but would take metadata with values for data.
            has_metadata = any(
                len(filter_nonempty(row)) > 1 and any(map(is_value, row)) for row in leading_rows
            )
            is_far_down = len(block.titles) > _SAMPLE_ROWS
            if (
                (has_metadata or is_far_down)
                and header_index is not None
                and context.options.header_row is None
            ):
                tables[0].start, preamble = block.start, leading_rows + [row for _, row in block.titles]
        elif header_index is None or _is_page_break(block, header_index, previous, context):
            previous.trailing_blocks.append(block)
            previous.row_count += block.end - block.start
        else:
            start = _find_title_start(block)
            notes = [(index, row) for index, row in block.titles if index < start]
            previous.end = notes[-1][0] + 1 if notes else _find_data_end(previous)
            if notes:
                previous.trailing_blocks.append(_Block(start, start, notes, block.follows_blank, [], []))
            tables.append(_make_table(block, header_index, start))
        if tables and tables[-1] is not previous:
            tables[-1].trailing_blocks.append(block)
    if not context.options.keep_totals:
        for table in tables:
            _split_footer(table)
    return tables, preamble


def _make_table(block: _Block, header_index: int | None, start: int) -> _Table:
    header_length = 0 if header_index is None else header_index + 1
    titles = [row for _, row in block.titles] + block.head[: header_index or 0]
    return _Table(
        start,
        titles[-1] if titles else [],
        [] if header_index is None else block.head[header_index],
        block.head[header_length:] + block.tail,
        block.end - block.start - header_length,
    )


def _find_data_end(table: _Table) -> int:
    return table.trailing_blocks[-1].end


def _find_title_start(block: _Block) -> int:
    """Return the index of the first title row of `block`. Earlier single-cell rows are notes of another."""
    if not block.titles:
        return block.start
    if block.follows_blank:
        return block.titles[0][0]
    # Single-cell rows directly below the previous table belong to it, up to the first blank row.
    indices = [index for index, _ in block.titles] + [block.start]
    gap_ends = (index for offset, index in enumerate(indices) if index > indices[0] + offset)
    return next(gap_ends, indices[-2])


def _compute_modal_width(rows: Sequence[Row]) -> int:
    width_counts = Counter(len(filter_nonempty(row)) for row in rows)
    return max(width_counts, key=lambda width: (width_counts[width], width), default=0)


def _is_headerless_table(block: _Block) -> bool:
    rows = block.head + block.tail
    return (
        len(rows) > 2
        and _is_rectangular(rows)
        and not _is_key_value_list(rows)
        and bool(find_value_columns(rows))
    )


def _is_rectangular(rows: Sequence[Row]) -> bool:
    """Return whether most `rows` have the same length, unlike prose that contains the separator."""
    return 3 * max(Counter(map(len, rows)).values()) >= 2 * len(rows)


def _is_key_value_list(rows: Sequence[Row]) -> bool:
    pairs = list(map(filter_nonempty, rows))
    return (
        len(pairs) <= 2 * _SAMPLE_ROWS
        and all(len(pair) == 2 and not is_value(pair[0]) for pair in pairs)
        and len({pair[0] for pair in pairs}) == len(pairs)
    )


def _find_header(block: _Block, previous: _Table | None) -> int | None:
    """Return the index in `block.head` of a row of column names that has data rows below it, or None."""
    rows = block.head + block.tail
    if len(rows) < 2:
        return None
    if previous and previous.header in rows[: min(_MAX_TITLE_ROWS, len(rows) - 1)]:
        return rows.index(previous.header)
    # A header with a single row is metadata, unless it follows a table and has several value columns.
    if len(rows) == 2 and (previous is None or len(find_value_columns(rows[1:])) < 2):
        return None
    sample = rows[max(1, len(rows) // 3) :]
    if not _is_rectangular(sample):
        return None
    value_columns, width = find_value_columns(sample), _compute_modal_width(sample)
    if not value_columns:
        return 0 if _is_text_table(rows, previous) else None
    for index, row in enumerate(rows[: min(_SAMPLE_ROWS, max(1, len(rows) - 2))]):
        cells = get_present_cells(row, value_columns)
        is_full = width - 1 <= len(filter_nonempty(row)) <= max(map(len, sample)) and not is_comment(row)
        names = [cell for cell in cells if not is_value(cell) and not _ANNOTATED_VALUE.match(cell)]
        is_period_header = (
            len(set(cells)) == len(cells) > 1
            and is_all_periods(cells)
            and not any(is_all_periods(get_present_cells(other, value_columns)) for other in sample)
        )
        if is_full and (is_period_header or len(names) == len(cells) >= max(1, len(value_columns) - 1)):
            if len(row) < len(rows[index + 1]) and not any(map(is_value, rows[index + 1])):
                continue
            # A marker such as 'absent' in several columns, or a recurring label, makes it a data row.
            is_header = previous is None or (
                (len(cells) == 1 or len(set(cells)) > 1)
                and not _has_recurring_cell(row, rows[index + 1 :] + previous.body[-3:])
            )
            return index if is_header else None
        if is_full and len(cells) >= 2 * len(names) and cells:
            break
    return None


def _has_recurring_cell(row: Row, other_rows: Sequence[Row]) -> bool:
    """Return whether a cell of `row` occurs in its column of `other_rows`, as a label or a marker would."""
    cells = {(index, cell) for index, cell in enumerate(row) if cell and not is_value(cell)}
    return any(cells.intersection(enumerate(other)) for other in other_rows if other != row)


def _is_text_table(rows: list[Row], previous: _Table | None) -> bool:
    """Return whether `rows`, which have no values, are a table and not prose or a part of `previous`."""
    widths = {len(filter_nonempty(row)) for row in rows}
    is_prose = any(map(is_comment, rows)) or " ".join(rows[0]).count(" ") >= 3 * len(rows[0])
    if len(widths) > 1 or is_prose:
        return False
    if previous is None:
        return len(rows) > 3
    value_columns = find_value_columns(previous.body)
    has_other_shape = len(rows[0]) != len(previous.body[-1]) or any(
        all(count_text_cells(row, [index]) for row in rows) for index in value_columns
    )
    return has_other_shape and not _has_recurring_cell(rows[0], rows + previous.body)


def _is_page_break(block: _Block, header_index: int, previous: _Table, context: ReadContext) -> bool:
    """Return whether `block` continues `previous`: it has no title, and repeats the header."""
    has_title = bool(block.titles or header_index)
    return context.options.single_table or (block.head[header_index] == previous.header and not has_title)


def _split_footer(table: _Table) -> None:
    """Move the trailing rows that follow a blank row, and do not fit the columns, to `table.footer`."""
    value_columns, width = find_value_columns(table.body), table.width
    min_width = min(len(filter_nonempty(row)) for row in table.body)

    def is_data(row: Row) -> bool:
        cells = filter_nonempty(row)
        if TOTAL.fullmatch(cells[0]):
            return True
        text_count = count_text_cells(row, value_columns)
        value_count = len(get_present_cells(row, value_columns)) - text_count
        if _STATISTIC.fullmatch(cells[0]) or (text_count and not value_count):
            return False
        if text_count:
            return len(cells) >= width and not FOOTNOTE.match(cells[0])
        return len(cells) > 1 and (len(cells) >= min_width or 2 * len(cells) > width)

    def is_note(row: Row) -> bool:
        text = filter_nonempty(row)[0]
        is_prose = bool(FOOTNOTE.match(text) or _STATISTIC.fullmatch(text)) or text.count(" ") >= 4
        return is_prose or bool(count_text_cells(row, value_columns))

    blocks, rows = list(table.trailing_blocks), list[Row]()
    while len(blocks) > 1:
        block = blocks.pop()
        rows[:0] = block_rows = [*(row for _, row in block.titles), *block.head, *block.tail]
        if any(map(is_data, block_rows)) or max(len(rows), block.end - block.start) > 2 * _SAMPLE_ROWS:
            return
        if block.follows_blank and any(map(is_note, rows)):
            table.end, table.footer = blocks[-1].end, rows.copy()


def _select_default_table(tables: Sequence[_Table], context: ReadContext) -> int:
    """Return the table with the requested header row or the reference columns, or else the first of data."""
    if header_row := context.options.header_row:
        return max(index for index, table in enumerate(tables) if table.start < header_row)
    known_names = {normalize_name(column.name) for column in context.reference_columns}

    def score_table(index: int) -> tuple[int, bool]:
        table = tables[index]
        is_metadata = _is_key_value_list(table.body) and any(
            other.row_count * other.width > 2 * table.row_count for other in tables[index + 1 :]
        )
        return len(known_names.intersection(map(normalize_name, table.header))), not is_metadata

    return max(range(len(tables)), key=score_table)


def _record_other_tables(
    tables: Sequence[_Table], index: int, container: str | None, context: ReadContext, is_requested: bool
) -> None:
    names = [format_table_name(container, number) for number in range(1, len(tables) + 1)]
    sheets = [
        name
        for sheet in context.reader_metadata.get("sheets") or [container]
        for name in (names if sheet == container else [sheet])
    ]
    context.reader_metadata.update(sheet=names[index], sheets=sheets, table_count=len(tables))
    if is_requested:
        return
    descriptions = formatting.format_list(
        [
            f"'{name}' ({quote_rows([table.title or table.header or table.body[0]])})"
            for name, table in zip(names, tables, strict=True)
            if table is not tables[index]
        ],
        3,
    )
    context.notes.append(
        make_note(
            "stacked_tables",
            t"There are {len(tables):,} tables, one below the other, and only '{names[index]}' is read"
            t"{CellText(f', not {descriptions}')}.",
            "Another can be chosen",
            "--sheet",
        )
    )
