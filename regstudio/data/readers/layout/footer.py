"""Drops the notes and the totals at the end of a table's raw columns."""

import math
import re

from regstudio.core.arrays import Floats, Ints
from regstudio.core.notes import CellText, make_note
from regstudio.data.dataset import Column
from regstudio.data.parsing import na_values
from regstudio.data.parsing.categorical_encoding import TOTAL
from regstudio.data.parsing.type_inference import is_value
from regstudio.data.readers.anomaly_detection import SUMMARY, compute_sum_and_count
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.layout.raw_columns import count_rows, find_matching_rows, format_row, take_rows
from regstudio.data.readers.layout.rows import (
    FOOTNOTE,
    Row,
    describe_skipped_rows,
    filter_nonempty,
    quote_rows,
)
from regstudio.data.readers.schema_inference import RawColumn

_TAIL_ROWS = 60


def _is_scattered_note(raw_columns: list[RawColumn], row: Row, value_mask: list[bool]) -> bool:
    """Return whether `row` lacks the first cell, which every data row has, and has text in a value column."""
    if row[0] or 2 * len(filter_nonempty(row)) > len(row) + 1:
        return False
    has_text = any(
        is_value_column and cell not in na_values.IN_NUMERIC_COLUMNS and not is_value(cell)
        for cell, is_value_column in zip(row, value_mask, strict=True)
    )
    return has_text and _has_complete_key(raw_columns)


def _has_complete_key(raw_columns: list[RawColumn]) -> bool:
    """Return whether the first column is blank only in its last rows."""
    blank_rows, row_count = find_matching_rows(raw_columns[:1], [""]), count_rows(raw_columns[0])
    return not len(blank_rows) or (blank_rows[0] > 2 and row_count - blank_rows[0] <= 2 * len(blank_rows) + 2)


def drop_footer(
    raw_columns: list[RawColumn], row_length_status: Ints, context: ReadContext
) -> list[RawColumn]:
    row_count = end = count_rows(raw_columns[0])
    if row_count < 2:
        return raw_columns
    body = [format_row(raw_columns[:60], row) for row in range(min((row_count + 1) // 2, 10))]
    value_mask = [
        2 * sum(map(is_value, cells)) > len(filter_nonempty(cells)) for cells in zip(*body, strict=True)
    ]
    for index in range(row_count - 1, max(0, row_count - _TAIL_ROWS), -1):
        row = format_row(raw_columns[:60], index)
        if not any(row):
            # Blank rows remain only in prediction data. Otherwise the row holds NA, or has values beyond the
            # formatted columns.
            end = (
                index
                if context.reference_columns and end == index + 1 and not any(format_row(raw_columns, index))
                else end
            )
            continue
        is_lone_label = len(row) > 1 and not any(row[1:]) and not is_value(row[0])
        is_stray_cell = not row[0] and len(filter_nonempty(row)) == 1 < len(row) - 1
        if (
            _is_footnote(raw_columns, row, value_mask)
            or _is_scattered_note(raw_columns, row, value_mask)
            or (is_lone_label and row_length_status[index] and _is_unique_value(raw_columns[0], row[0]))
        ):
            end = index
        # A lone cell is data, unless it follows a note.
        elif not (is_lone_label or is_stray_cell) or TOTAL.fullmatch(row[0]):
            break
    if footer_rows := [cells for row in range(end, row_count) if any(cells := format_row(raw_columns, row))]:
        context.notes.append(describe_skipped_rows("footer_rows", footer_rows, "below the table"))
    raw_columns = take_rows(raw_columns, slice(end)) if end < row_count else raw_columns
    while count_rows(raw_columns[0]) > 2 and _is_total(raw_columns, TOTAL):
        raw_columns = drop_total_row(raw_columns, context)
    return raw_columns


def _is_footnote(raw_columns: list[RawColumn], row: Row, value_mask: list[bool]) -> bool:
    first_index = next(index for index, cell in enumerate(row) if cell)
    text = row[first_index]
    if is_value(text) or text in na_values.IN_NUMERIC_COLUMNS or TOTAL.fullmatch(text):
        return False
    value_count = sum(
        is_value(cell) for cell, is_value_column in zip(row, value_mask, strict=True) if is_value_column
    )
    matches_note = bool(FOOTNOTE.match(text))
    if len(row) == 1:
        return value_mask[0] and matches_note
    if len(filter_nonempty(row)) == 1:
        is_free_text = matches_note or text.count(" ") >= 4 or len(text.encode()) > 40
        return (value_mask[first_index] and first_index == 0) or (
            is_free_text and _is_unique_value(raw_columns[first_index], text)
        )
    is_key_value = text.endswith((":", "：")) and len(filter_nonempty(row)) == 2
    return is_key_value or (
        any(value_mask)
        and not value_count
        and (matches_note or value_mask[first_index])
        and _is_unique_value(raw_columns[first_index], text)
    )


def _is_unique_value(raw: RawColumn, text: str) -> bool:
    return not isinstance(raw, Column) and len(find_matching_rows([raw], [text])) == 1


def _is_total(raw_columns: list[RawColumn], pattern: re.Pattern[str]) -> bool:
    """Return whether the last row has text cells, and each matches `pattern` and is unique in its column."""
    row = format_row(raw_columns[:60], count_rows(raw_columns[0]) - 1)
    text_indices = [
        index
        for index, cell in enumerate(row)
        if cell not in na_values.IN_NUMERIC_COLUMNS and not is_value(cell)
    ]
    return bool(text_indices) and all(
        pattern.fullmatch(row[index]) and _is_unique_value(raw_columns[index], row[index])
        for index in text_indices
    )


def drop_total_row(raw_columns: list[RawColumn], context: ReadContext) -> list[RawColumn]:
    last_row = count_rows(raw_columns[0]) - 1
    cells = CellText(f": {quote_rows([format_row(raw_columns, last_row)])}")
    context.notes.append(
        make_note(
            "total_row",
            t"Row {last_row + 1:,} sums up the others and is left out{cells}.",
            "It can be kept",
            "--keep-totals",
        )
    )
    return take_rows(raw_columns, slice(last_row))


def has_summary_row(raw_columns: list[RawColumn], columns: list[Column]) -> bool:
    """Return whether the last row holds the sums or the means of the other rows, regardless of its label."""
    numeric = [
        column.values for column in columns[:60] if column.kind == "numeric" and not column.exclusion_reason
    ]
    numeric = [values for values in numeric if len(values) > 3 and abs(values[-1]) > 0]
    if _is_total(raw_columns, SUMMARY):
        return any(_is_last_value_sum(values, allow_mean=True) for values in numeric)
    other_columns = [
        column for column in columns[:60] if column.kind != "numeric" and column.exclusion_reason != "empty"
    ]
    if other_columns and all(
        not column.is_deferred and column.take(slice(-1, None)).missing_count for column in other_columns
    ):
        return any(map(_is_last_value_sum, numeric))
    return (
        sum(map(_is_last_value_sum, numeric[:3])) >= 2
        and sum(map(_is_last_value_sum, numeric)) >= len(numeric) - 1
    )


def _is_last_value_sum(values: Floats, allow_mean: bool = False) -> bool:
    total, count = compute_sum_and_count(values[:-1])
    is_mean = allow_mean and count > 2 and math.isclose(values[-1], total / count, rel_tol=5e-3)
    return is_mean or (count > 2 and math.isclose(values[-1], total, rel_tol=1e-4))
