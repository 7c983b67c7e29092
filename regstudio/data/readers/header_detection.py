"""Detects the header, if any, and the first data row of a table in a text file or a worksheet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from regstudio.core.errors import InputError
from regstudio.core.notes import CellText, Note, make_note
from regstudio.data.dataset import normalize_name
from regstudio.data.parsing.type_inference import is_value, truncate_text
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.errors import ReadOptionError
from regstudio.data.readers.layout.header_block import join_names
from regstudio.data.readers.layout.header_row import locate_header
from regstudio.data.readers.layout.rows import Row, describe_skipped_rows, filter_nonempty

HEAD_ROWS = 200
_HEAD_CELLS = 2_000


@dataclass(frozen=True)
class TableLayout:
    # Empty if the table has no header.
    names: Row
    # The first row of the header: 1-based, or 0 if there is no header.
    header_row: int
    # The number of rows of the source before the first data row.
    data_start: int


def detect_layout(head: Sequence[Row], context: ReadContext, row_offset: int = 0) -> TableLayout:
    """Detect the layout from `head`, the rows (blank ones too) after the first `row_offset` of the source."""
    rows, options = [[cell.strip() for cell in row] for row in head], context.options
    if not any(map(any, rows)):
        raise context.make_empty_error()
    if options.header_row is None:
        known_names = {normalize_name(column.name) for column in context.reference_columns}
        header_index, start = locate_header(rows, known_names)
        if not options.separator:
            _reject_unsplit_rows(rows, context)
        if preamble := [row for row in rows[: start if header_index is None else header_index] if any(row)]:
            context.notes.append(describe_skipped_rows("preamble_rows", preamble, "above the table"))
        if header_index is None:
            context.notes.append(
                make_note("no_header", t"No row of column names was found, so the first row is data.")
            )
    elif options.header_row:
        header_index, start = options.header_row - 1 - row_offset, options.header_row - row_offset
        if not 0 <= header_index < len(rows) or not any(rows[header_index]):
            raise InputError(
                f"Row {options.header_row} of '{context.name}' is empty or outside the table, "
                "so it cannot be the header.",
                code="invalid_option",
            )
    else:
        header_index, start = None, 0
    if header_index is None:
        return TableLayout([], 0, row_offset + start)
    if options.header_row_count:
        start = header_index + options.header_row_count
    context.reader_metadata["header_row_count"] = start - header_index
    block = [row for row in rows[header_index:start] if any(row)]
    names = join_names(block) if len(block) > 1 else block[0]
    if len(block) > 1:
        context.notes.append(_describe_header_block(block, names))
    if names == block[0]:
        # Padding can be all that distinguishes two names, so repeated names keep it until they are numbered.
        name_counts = Counter(names)
        names = [
            cell if name and name_counts[name] > 1 else name
            for name, cell in zip(names, head[header_index], strict=True)
        ]
    return TableLayout(names, row_offset + header_index + 1, row_offset + start)


def _describe_header_block(block: list[Row], names: Row) -> Note:
    if names == block[0]:
        return describe_skipped_rows("subheader_rows", block[1:], "below the header")
    example = next(name for name in reversed(names) if name not in block[0] or name == names[0])
    return make_note("joined_header", t"The {len(block)} rows of the header are joined, as in '{example}'.")


def read_head_rows[Cells: Sequence[object]](
    rows: Iterator[Cells], context: ReadContext, skipped_row_count: int = 0
) -> list[Cells]:
    """Return enough leading `rows` for layout detection. Fewer are read from a wide table."""
    header_end = (context.options.header_row or 0) + (context.options.header_row_count or 0)
    head = list(islice(rows, skipped_row_count + header_end + 12))
    for row in islice(rows, HEAD_ROWS):
        head.append(row)
        if len(head) * len(row) > _HEAD_CELLS and len(head) > 40 * (len(row) < 500) and any(row):
            break
    return head


def _reject_unsplit_rows(rows: list[Row], context: ReadContext) -> None:
    """Raise ReadOptionError if each row is one cell that holds a whole delimited line.

    A spreadsheet saves such rows after it opens a file with the wrong separator.
    """
    if any(len(filter_nonempty(row)) > 1 for row in rows):
        return
    lines = [cell for row in rows for cell in filter_nonempty(row)][:20]
    for separator in ",;\t":
        counts = {line.count(separator) for line in lines}
        has_values = [any(map(is_value, line.split(separator))) for line in lines[:3]]
        if len(counts) == 1 and counts != {0} and has_values == [False, True, True]:
            raise ReadOptionError(
                make_note(
                    "single_cell_rows",
                    t"Each row of '{context.name}' is a single cell, "
                    t"such as '{CellText(truncate_text(lines[0]))}'. "
                    t"Split it in a spreadsheet (Text to Columns).",
                    "If it is one column, name its header row",
                    "--header-row",
                )
            )
