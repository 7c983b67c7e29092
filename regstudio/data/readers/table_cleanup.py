"""Builds a Dataset from raw columns, dropping blank columns, repeated headers, comments, notes and totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.notes import Note, make_note
from regstudio.data.dataset import Column, Dataset
from regstudio.data.parsing.categorical_encoding import format_row_numbers
from regstudio.data.parsing.type_inference import ParseHints
from regstudio.data.readers.anomaly_detection import detect_anomalies
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.header_detection import TableLayout
from regstudio.data.readers.layout import footer
from regstudio.data.readers.layout.raw_columns import (
    count_rows,
    drop_rows,
    find_matching_rows,
    format_row,
    is_blank,
)
from regstudio.data.readers.layout.rows import COMMENT_PREFIXES, Row, describe_skipped_rows
from regstudio.data.readers.schema_inference import RawColumn, infer_columns, read_names
from regstudio.data.readers.text.fixed_width import make_unquoted_label_error


@dataclass(frozen=True)
class _RawTable:
    # "" for a column without a name.
    names: Row
    columns: list[RawColumn]
    # The index of each column in the source.
    column_indices: list[int]
    # See `ParsedChunk`.
    row_length_status: Ints

    def drop_rows(self, rows: Ints) -> _RawTable:
        status = np.delete(self.row_length_status, rows)
        return replace(self, columns=drop_rows(self.columns, rows), row_length_status=status)

    def replace_columns(self, columns: list[RawColumn]) -> _RawTable:
        """Return a table of `columns`, which are the leading rows of this one's."""
        status = self.row_length_status[: count_rows(columns[0])]
        return replace(self, columns=columns, row_length_status=status)


def build_dataset(
    layout: TableLayout,
    raw_columns: list[RawColumn],
    context: ReadContext,
    hints: ParseHints,
    row_length_status: Ints | None = None,
) -> Dataset:
    """Clean and parse `raw_columns`. See `ParsedChunk` for the values of `row_length_status`."""
    if not raw_columns or not (row_count := count_rows(raw_columns[0])):
        raise context.make_empty_error()
    table = _RawTable(
        layout.names + [""] * (len(raw_columns) - len(layout.names)),
        raw_columns,
        list(range(len(raw_columns))),
        np.zeros(row_count, np.int8) if row_length_status is None else row_length_status,
    )
    table = _drop_blank_columns(table, context)
    if layout.names:
        table = _drop_repeated_headers(table, context)
    if not context.options.keep_totals:
        table = _drop_comment_rows(table, context)
        table = table.replace_columns(footer.drop_footer(table.columns, table.row_length_status, context))
        table = _drop_blank_columns(table, context)
    if not context.options.separator and len(unquoted_rows := np.flatnonzero(table.row_length_status > 1)):
        raise make_unquoted_label_error(format_row_numbers(unquoted_rows))
    if not layout.names and len(context.reference_columns) == len(table.columns):
        table = replace(table, names=_sort_generated_names(context.reference_columns) or table.names)
    columns, inferred_hints = _parse_columns(table, context, hints)
    if layout.names:
        columns = _exclude_unnamed_columns(table.names, columns)
    if not context.reference_columns and not context.options.keep_totals:
        # Notes that require user action precede informational ones.
        context.notes[:0] = detect_anomalies(columns)
    context.reader_metadata.update(
        header_row=layout.header_row,
        rows_before_data=layout.data_start,
        column_indices=table.column_indices,
        decimal=context.options.decimal or ("," if inferred_hints.decimal_marks == {","} else "."),
        date_order=context.options.date_order or inferred_hints.default_date_order,
    )
    return context.make_dataset(columns)


def _drop_blank_columns(table: _RawTable, context: ReadContext) -> _RawTable:
    indices = [index for index, raw in enumerate(table.columns) if table.names[index] or not is_blank(raw)]
    if not indices:
        raise context.make_empty_error()
    return replace(
        table,
        names=[table.names[index] for index in indices],
        columns=[table.columns[index] for index in indices],
        column_indices=[table.column_indices[index] for index in indices],
    )


def _drop_repeated_headers(table: _RawTable, context: ReadContext) -> _RawTable:
    names = [name.strip() for name in table.names]
    if len(names) < 2 or not len(rows := find_matching_rows(table.columns, names)):
        return table
    if len(rows) == len(table.row_length_status):
        raise context.make_empty_error()
    repeat_count = formatting.format_count(len(rows), "repeat")
    context.notes.append(
        make_note("repeated_header", t"Skipped {repeat_count} of the header among the rows.")
    )
    return table.drop_rows(rows)


def _drop_comment_rows(table: _RawTable, context: ReadContext) -> _RawTable:
    """Drop the rows that start with a comment prefix and do not have one cell per column."""
    ragged_rows = np.flatnonzero(table.row_length_status)
    if not len(ragged_rows) or isinstance(first_column := table.columns[0], Column):
        return table
    texts = first_column.take(ragged_rows).to_pylist()
    rows = ragged_rows[[f"{text} ".startswith(COMMENT_PREFIXES) for text in texts]]
    if not 0 < len(rows) < len(table.row_length_status):
        return table
    comments = [format_row(table.columns[:60], row) for row in rows.tolist()]
    context.notes.append(describe_skipped_rows("comment_rows", comments, "of comments"))
    return table.drop_rows(rows)


def _parse_columns(
    table: _RawTable, context: ReadContext, hints: ParseHints
) -> tuple[list[Column], ParseHints]:
    """Infer the column types, without a last row that turns out to summarize the others."""
    names = read_names(table.names, context, trim_padding=True)
    columns, notes, inferred_hints = infer_columns(names, table.columns, context, hints)
    can_drop_total = not context.options.keep_totals and not context.reference_columns
    if can_drop_total and footer.has_summary_row(table.columns, columns):
        table = table.replace_columns(footer.drop_total_row(table.columns, context))
        columns, notes, inferred_hints = infer_columns(
            names, table.columns, replace(context, task=context.task.without_progress()), hints
        )
    context.notes += _make_ragged_row_notes(table.row_length_status) + notes
    return columns, inferred_hints


def _exclude_unnamed_columns(names: Row, columns: list[Column]) -> list[Column]:
    """Exclude an unnamed row index, and unnamed side notes, from the default predictors."""
    if not names[0] and _is_index_column(columns[0]):
        columns = [replace(columns[0], exclusion_reason="identifier"), *columns[1:]]
    return [
        column if name else _exclude_if_sparse(column) for name, column in zip(names, columns, strict=True)
    ]


def _sort_generated_names(reference_columns: Sequence[Column]) -> list[str]:
    """Return the names in column order if all are generated, or else []. Only those match by position."""
    names = [column.name for column in reference_columns]
    if not all(re.fullmatch(r"column_\d+", name) for name in names):
        return []
    return sorted(names, key=lambda name: (len(name), name))


def _exclude_if_sparse(column: Column) -> Column:
    """Exclude `column` if at least half of it is missing. As a predictor, it would drop those rows."""
    is_sparse = not column.exclusion_reason and 2 * column.missing_count >= len(column.values)
    return replace(column, exclusion_reason="side notes") if is_sparse else column


def _is_index_column(column: Column) -> bool:
    """Return whether `column` holds unique integers, like the row index that R and pandas write."""
    values = column.values
    return (
        column.kind == "numeric" and bool((values % 1 == 0).all()) and len(np.unique(values)) == len(values)
    )


def _make_ragged_row_notes(row_length_status: Ints) -> list[Note]:
    notes = []
    if len(rows := np.flatnonzero(row_length_status > 0)):
        notes.append(
            make_note(
                "long_rows",
                t"The cells of {format_row_numbers(rows)} do not match the columns, "
                t"so all but the first are read as missing. "
                t"In the file, put quotes around any value that holds the separator.",
            )
        )
    if len(rows := np.flatnonzero(row_length_status < 0)):
        notes.append(
            make_note(
                "short_rows",
                t"There are fewer cells than columns in {format_row_numbers(rows)}. "
                t"The last columns are missing there.",
            )
        )
    return notes
