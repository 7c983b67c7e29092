"""Applies a worksheet's markup to its cells: merged cells, hidden rows and unevaluated formulas."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.errors import InputError
from regstudio.core.notes import ColumnNames, make_note
from regstudio.data.readers.context import ReadContext
from regstudio.data.readers.layout.rows import Row
from regstudio.data.readers.worksheet_markup import SheetMarkup


@dataclass
class SheetCells:
    # Each list starts at the sheet's first row. Blank cells are "".
    columns: list[list[Any]]
    # The 0-based sheet column of `columns[0]`.
    first_column: int
    markup: SheetMarkup

    def get_column(self, sheet_column: int) -> list[Any]:
        """Return the cells of `sheet_column`, or an empty list if it is outside the used range."""
        index = sheet_column - self.first_column
        return self.columns[index] if 0 <= index < len(self.columns) else []

    def is_blank_row(self, row: int) -> bool:
        return all(column[row] == "" for column in self.columns)


def clear_unevaluated_cells(cells: SheetCells, context: ReadContext) -> None:
    """Blank any placeholder value of a formula that was never evaluated, and add a note."""
    if not (unevaluated := sorted(cells.markup.unevaluated_cells)):
        return
    cleared_rows: dict[int, list[int]] = {}
    for row, sheet_column in unevaluated:
        if row < len(column := cells.get_column(sheet_column)) and column[row] != "":
            column[row] = ""
            cleared_rows.setdefault(sheet_column, []).append(row)
    if cleared_rows:
        context.reader_metadata["cleared_ranges"] = [
            [*run, sheet_column] for sheet_column, rows in cleared_rows.items() for run in _find_runs(rows)
        ]
    verb = "has" if len(unevaluated) == 1 else "have"
    references = formatting.format_list([_format_cell_reference(*cell) for cell in unevaluated], 3)
    note = make_note(
        "unevaluated_formulas",
        t"{formatting.format_count(len(unevaluated), 'formula')} {verb} no stored value, "
        t"so the result is missing: {references}.",
        "To calculate the values, open the workbook in Excel or LibreOffice, recalculate it and save it",
    )
    if sum(not cells.is_blank_row(row) for row in range(min(100, len(cells.columns[0])))) < 2:
        raise InputError(note, code="empty_table")
    context.notes.insert(0, note)


def fill_merged_cells(cells: SheetCells, rows: range, names: Row, context: ReadContext) -> None:
    """Copy the value of each vertically merged range that starts in `rows` to its other nonblank rows."""
    filled_ranges: list[list[int]] = []
    for first_row, last_row, sheet_column in cells.markup.merged_ranges:
        column, end = cells.get_column(sheet_column), min(last_row + 1, rows.stop)
        if first_row not in rows or not column or column[first_row] == "":
            continue
        context.task.check_cancelled()
        target_rows = [row for row in range(first_row + 1, end) if not cells.is_blank_row(row)]
        if target_rows:
            filled_ranges.append([first_row, target_rows[-1], sheet_column])
        for row in target_rows * (not context.options.ignore_merged_cells):
            column[row] = column[first_row]
    if not filled_ranges:
        return
    context.reader_metadata["has_merged_cells"] = True
    if not context.options.ignore_merged_cells:
        context.reader_metadata["filled_ranges"] = filled_ranges
        columns = _get_column_names(sorted({merged[2] for merged in filled_ranges}), cells, names)
        context.notes.append(
            make_note(
                "merged_cells",
                t"In {columns}, the value of a merged cell is read in each of its rows.",
                "It can be read in the first row only",
                "--ignore-merged-cells",
            )
        )


def find_skipped_rows(cells: SheetCells, rows: range, names: Row, context: ReadContext) -> Ints:
    """Report the hidden `rows` and columns. Return the indices within `rows` that the options skip."""
    used_columns = range(cells.first_column, cells.first_column + len(cells.columns))
    hidden_columns = [
        sheet_column
        for span in cells.markup.hidden_columns
        for sheet_column in _intersect_ranges(span, used_columns)
        if any(cell != "" for cell in cells.get_column(sheet_column)[rows.start : rows.stop])
    ]
    if hidden_columns:
        columns = _get_column_names(hidden_columns, cells, names)
        context.notes.append(make_note("hidden_columns", t"Hidden columns are read too: {columns}."))
    hidden_rows = [
        row
        for span in cells.markup.hidden_rows
        for row in _intersect_ranges(span, rows)
        if not cells.is_blank_row(row)
    ]
    if not hidden_rows:
        return np.empty(0, np.intp)
    context.reader_metadata["has_hidden_rows"] = True
    row_count = formatting.format_count(len(hidden_rows), "hidden row")
    row_numbers = formatting.format_list([str(row + 1) for row in hidden_rows], 5)
    if context.options.skip_hidden_rows:
        context.reader_metadata["skipped_ranges"] = _find_runs(hidden_rows)
        context.notes.append(make_note("hidden_rows", t"Skipped {row_count} of the sheet: {row_numbers}."))
        return np.array([row - rows.start for row in hidden_rows])
    context.notes.append(
        make_note(
            "hidden_rows",
            t"The data include {row_count} of the sheet: {row_numbers}.",
            "Rows that are hidden or filtered out can be skipped",
            "--skip-hidden-rows",
        )
    )
    return np.empty(0, np.intp)


def _intersect_ranges(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _find_runs(rows: Sequence[int]) -> list[list[int]]:
    """Return [first, last] of each run of consecutive `rows`."""
    runs = ([row for _, row in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0]))
    return [[run[0], run[-1]] for run in runs]


def _get_column_names(sheet_columns: Iterable[int], cells: SheetCells, names: Row) -> ColumnNames:
    name_by_column = dict(enumerate(names, cells.first_column))
    return ColumnNames(
        tuple(name_by_column.get(column) or _format_column_letters(column) for column in sheet_columns)
    )


def _format_column_letters(sheet_column: int) -> str:
    quotient, remainder = divmod(sheet_column, 26)
    return (_format_column_letters(quotient - 1) if quotient else "") + chr(ord("A") + remainder)


def _format_cell_reference(row: int, sheet_column: int) -> str:
    return f"{_format_column_letters(sheet_column)}{row + 1}"
