"""Generation of the lines of a script's `read` function that repeat the reader's layout decisions."""

from collections.abc import Mapping
from typing import Any

from regstudio.data.dataset import Dataset
from regstudio.data.readers.layout.rows import COMMENT_PREFIXES
from regstudio.export.script.expressions import format_literal

# A key of the reader's metadata -> the comment, and the statement to run for each of its ranges.
_RANGE_STATEMENTS = {
    "cleared_ranges": ("Formulas without a stored value", 'cells.loc[first:last, column] = ""'),
    "filled_ranges": ("Merged cells", "cells.loc[first:last, column] = cells.loc[first, column]"),
}


def build_worksheet_lines(settings: Mapping[str, Any], read_call: str) -> list[str]:
    """Return the lines that select the data rows and the used columns of the whole sheet in `read_call`."""
    lines = [f"cells = without_blank_rows({read_call})"]
    for key, (comment, statement) in _RANGE_STATEMENTS.items():
        if ranges := settings.get(key):
            lines.append(f"# {comment} in the original file, by row and column index.")
            lines += [f"for first, last, column in {_format_ranges(ranges)}:", f"    {statement}"]
    if ranges := settings.get("skipped_ranges"):
        lines.append("# Hidden rows in the original file, by index.")
        lines.append(f"for first, last in {_format_ranges(ranges)}:")
        lines.append("    cells = cells.drop(cells.loc[first:last].index)")
    data_start, first_column = int(settings["rows_before_data"]), int(settings["first_column"])
    lines.append(f"cells = without_blank_rows(cells.loc[{data_start}:, {first_column}:])")
    return lines + [f"cells.columns -= {first_column}"] * bool(first_column)


def build_row_filter_lines(dataset: Dataset, settings: Mapping[str, Any], by_position: bool) -> list[str]:
    """Return the lines that drop repeated headers, comments and whatever follows the table."""
    lines, note_codes = [], {note.code for note in dataset.notes}
    if by_position and "repeated_header" in note_codes:
        last_index = int(settings["column_indices"][-1])
        lines.append(f"cells = cells[cells[{last_index}] != {format_literal(dataset.names[-1])}]")
    if by_position and "comment_rows" in note_codes:
        lines.append(f'cells = cells[~(cells[0] + " ").str.startswith({COMMENT_PREFIXES!r}, na=False)]')
    if "remarks" in note_codes and "column_boundaries" in settings:
        last_column = f"cells[{int(settings['column_indices'][-1])}]"
        lines += ["# Remarks follow the last column.", f"{last_column} = {last_column}.str.split().str[0]"]
    if note_codes & {"footer_rows", "total_row"} or settings.get("has_rows_below"):
        lines += ["# Notes, totals or another table follow.", f"cells = cells.head({dataset.row_count})"]
    return lines


def _format_ranges(ranges: list[list[int]]) -> str:
    return str([tuple(map(int, bounds)) for bounds in ranges])
