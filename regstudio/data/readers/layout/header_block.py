"""Extends a header row to a header of several rows, and derives one name per column from it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, zip_longest

from regstudio.data.parsing import na_values
from regstudio.data.parsing.numbers import UNITS
from regstudio.data.parsing.type_inference import is_value
from regstudio.data.readers.layout.rows import (
    HORIZONTAL_RULE,
    Row,
    count_text_cells,
    filter_nonempty,
    get_present_cells,
    is_all_periods,
    is_comment,
)

_UNIT = re.compile(
    rf"[(\[{{].*[)\]}}]|(?:in )?(?:{UNITS}|[%$€£sKlLhtNVA]|USD|EUR|GBP|units?|\w{{1,4}}/\w{{1,4}})"
)
_MAX_HEADER_ROWS = 6
_MIN_BODY_ROWS = 8
_SAMPLE_COLUMNS = 200


def find_header_block(rows: list[Row], header_index: int, value_columns: list[int]) -> tuple[int, int]:
    """Return the indices of the first header row and of the first data row, around `header_index`."""
    start, end = header_index, header_index + 1
    for index in range(end, len(rows) - 1):
        if any(rows[index]):
            if not _is_subheader(rows, start, index, value_columns):
                break
            end = index + 1
    while start and end - start < _MAX_HEADER_ROWS and _is_group_row(rows[start - 1], rows[start:end]):
        start -= 1
    if end - start > 1 and end < len(rows) - 1 and _is_index_name_row(rows[end], rows[start:end]):
        end += 1
    return start, end


def join_names(block: Sequence[Row]) -> Row:
    """Return each column's topmost name in `block`, followed by as many lower ones as make it unique."""
    levels = [row for row in block if not all(map(HORIZONTAL_RULE.fullmatch, filter_nonempty(row)))]
    columns = [list(cells) for cells in zip_longest(*levels, fillvalue="")]
    # A merged cell is stored in its leftmost column, so blank cells to its right inherit it.
    for level in range(len(levels) - 1):
        for left, column in pairwise(columns):
            has_children = any(left[level + 1 :]) and any(column[level + 1 :])
            if not column[level] and has_children and left[:level] == column[:level]:
                column[level] = left[level]
    names = [""] * len(columns)
    for level in range(len(levels)):
        name_counts = Counter(names)
        names = [
            f"{name} {column[level]}".strip()
            if not name or name_counts[name] > 1 or is_all_periods([column[level]])
            else name
            for name, column in zip(names, columns, strict=True)
        ]
    return names if _count_names(names) > _count_names(block[0]) else list(block[0])


def is_units_row(row: Row, value_columns: list[int]) -> bool:
    cells = get_present_cells(row, value_columns)
    if any(row) and all(map(HORIZONTAL_RULE.fullmatch, filter_nonempty(row))):
        return True
    return (
        bool(cells)
        and not any(map(is_value, cells))
        and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
    )


def is_heading(rows: list[Row], index: int, value_columns: list[int]) -> bool:
    """Return whether row `index` has only text in `value_columns`, and no cell that a later row repeats.

    At least two such cells are required, because a single one may be a data entry error.
    """
    row = rows[index]
    if not len(get_present_cells(row, value_columns)) == count_text_cells(row, value_columns) > 1:
        return False
    # A labeled row that lacks some of the values is an incomplete data row.
    is_labeled = bool(row[0]) and 0 not in value_columns
    if is_labeled and count_text_cells(row, value_columns) < len(value_columns):
        return False
    cells = {(column, cell) for column, cell in enumerate(row) if cell not in na_values.IN_NUMERIC_COLUMNS}
    return not any(
        cells.intersection(enumerate(other))
        for other in rows[index + 1 :]
        if other != row and any(map(is_value, get_present_cells(other, value_columns)))
    )


def _count_names(names: Row) -> int:
    return len(set(names) - {""})


def _is_subheader(rows: list[Row], header_index: int, index: int, value_columns: list[int]) -> bool:
    return (
        is_units_row(rows[index], value_columns)
        or is_heading(rows, index, value_columns)
        or (index == header_index + 1 and _is_choices_row(rows, index))
        or (index == header_index + 1 and _is_period_row(rows[header_index], rows[index], rows[index + 1 :]))
        or (index - header_index < _MAX_HEADER_ROWS and _is_description_row(rows, index, value_columns))
    )


def _is_period_row(upper: Row, row: Row, later_rows: list[Row]) -> bool:
    """Return whether `row` holds periods below merged names, such as 2023 and 2024 below 'Sales'."""
    if len(upper) != len(row):
        return False
    indices = [index for index, cell in enumerate(row) if is_value(cell)]
    return (
        len({upper[index] for index in indices} - {""}) < len(indices) > 1
        and is_all_periods(get_present_cells(row, indices))
        and not any(is_all_periods(get_present_cells(other, indices)) for other in later_rows[:20])
    )


def _is_choices_row(rows: list[Row], index: int) -> bool:
    """Return whether row `index` lacks the key that all rows below have, and holds only subordinate names.

    Such a name occurs nowhere below, or heads a tick-box column of a question that spans several columns.
    """
    header, row, body = rows[index - 1], rows[index], [other for other in rows[index + 1 :] if any(other)]
    if len(body) < 4 or not any(row) or row[0] or not header[0] or any(map(is_value, row)):
        return False
    keys, *columns = islice(zip_longest(*body, fillvalue=""), _SAMPLE_COLUMNS)
    if not all(keys) or len(set(keys)) < len(keys):
        return False
    has_spans = any(cell and not name for name, cell in zip(header, row, strict=False))
    named_columns = [(cell, set(cells)) for cell, cells in zip(row[1:], columns, strict=False) if cell]
    return (
        # Free text is novel in every row, so a column of repeated answers must provide the evidence.
        any(2 * len(cells) <= len(body) for _, cells in named_columns)
        and na_values.IN_NUMERIC_COLUMNS.isdisjoint(filter_nonempty(row))
        and all(cell not in cells or (has_spans and cells <= {cell, ""}) for cell, cells in named_columns)
    )


def _is_description_row(rows: list[Row], index: int, value_columns: list[int]) -> bool:
    """Return whether row `index` describes the columns, judging by how it differs from the rows below."""
    row, body = rows[index][:_SAMPLE_COLUMNS], [other for other in rows[index + 1 :] if any(other)]
    if len(body) < _MIN_BODY_ROWS or any(map(is_value, row)):
        return False
    # Further header rows may follow, so lengths are compared with the rows below those.
    settled_start = min(_MAX_HEADER_ROWS, len(body) // 4)
    # A novel cell is in a column of values or of few levels, and occurs nowhere below.
    novel_count, long_count, lacks_key = 0, 0, False
    for column_index, cell in enumerate(row):
        cells = [other[column_index] if column_index < len(other) else "" for other in body]
        if not cell:
            lacks_key |= (
                not column_index and all(cells[settled_start:]) and len(set(cells)) > 0.9 * len(cells)
            )
        elif cell in cells or cell in na_values.IN_NUMERIC_COLUMNS:
            return False
        else:
            is_long = len(cell) > 1.5 * max(map(len, cells[settled_start:])) + 4
            is_constrained = column_index in value_columns or 3 * len(set(cells[settled_start:])) <= len(
                cells
            )
            novel_count, long_count = novel_count + is_constrained, long_count + is_long
    if count_text_cells(row, value_columns):
        return long_count >= 2 or (novel_count >= 2 and (lacks_key or long_count > 0))
    return novel_count >= 2 and (lacks_key or long_count >= 2)


def _is_group_row(row: Row, block: list[Row]) -> bool:
    """Return whether `row` holds group names that distinguish repeated or blank names of `block`."""
    cells = filter_nonempty(row)
    if len(cells) <= bool(row and row[0]) or len(row) > len(block[0]) or is_comment(row):
        return False
    if any(is_value(cell) and not is_all_periods([cell]) for cell in cells):
        return False
    return _count_names(join_names([row, *block])) > _count_names(join_names(block))


def _is_index_name_row(row: Row, block: list[Row]) -> bool:
    """Return whether `row` only names the first column, as pandas writes it below multi-level names."""
    return (
        len(row) > 1
        and bool(row[0])
        and not any(row[1:])
        and not is_value(row[0])
        and join_names(block) != block[0]
    )
