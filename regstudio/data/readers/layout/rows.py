"""Classifies the cells and rows of a table's raw text, and quotes them in notes."""

import re
from collections.abc import Sequence

from regstudio.core import formatting
from regstudio.core.notes import CellText, Note, make_note
from regstudio.data.parsing import na_values
from regstudio.data.parsing.type_inference import is_value, truncate_text

Row = list[str]
# A bare '#' is not among them, because '#1' may be a label and '#' a column name.
COMMENT_PREFIXES = ("# ", "#\t", "##", "```", "//")
_SAMPLE_COLUMNS = 60
_PERIOD = re.compile(
    r"(?:19|20)\d\d(?:\.0|年|[-/]\d\d(?:[-/]\d\d)?)?|\d\d?/\d\d?/\d+|\w{3,9}[- ]\d{4}|[^\W\d]{3,9}-\d\d"
)
HORIZONTAL_RULE = re.compile(r"[-=:_+|– ]+")
FOOTNOTE = re.compile(
    r"[*#†©(\[]|```|\(?\d\) |.*(?:: |：|:$)|(?:sources?|notes?|quelle|end of|generated|exported|copyright)\b",
    re.IGNORECASE,
)


def filter_nonempty(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell]


def is_comment(row: Row) -> bool:
    first = filter_nonempty(row)[0]
    return first.startswith(COMMENT_PREFIXES) or (
        first.endswith((":", "：")) and len(filter_nonempty(row)) <= 2
    )


def is_all_periods(cells: list[str]) -> bool:
    return bool(cells) and all(map(_PERIOD.fullmatch, cells))


def find_value_columns(rows: list[Row]) -> list[int]:
    """Return the indices of the columns that mostly hold numbers or dates."""
    width = max(map(len, rows))
    sample_indices = (
        range(width)
        if width <= _SAMPLE_COLUMNS
        else [*range(_SAMPLE_COLUMNS - 10), *range(width - 10, width)]
    )
    columns = {
        index: [cell for row in rows[-20:] for cell in get_present_cells(row, [index])]
        for index in sample_indices
    }
    return [
        index for index, cells in columns.items() if cells and 2 * sum(map(is_value, cells)) >= len(cells)
    ]


def get_present_cells(row: Row, indices: Sequence[int]) -> list[str]:
    return [
        row[index] for index in indices if index < len(row) and row[index] not in na_values.IN_NUMERIC_COLUMNS
    ]


def count_text_cells(row: Row, value_columns: Sequence[int]) -> int:
    return sum(not is_value(cell) for cell in get_present_cells(row, value_columns))


def describe_skipped_rows(code: str, rows: Sequence[Row], location: str) -> Note:
    cells = CellText(f": {quote_rows(rows)}")
    return make_note(code, t"Skipped {formatting.format_count(len(rows), 'row')} {location}{cells}.")


def quote_rows(rows: Sequence[Row]) -> str:
    return formatting.format_list([f"'{truncate_text(', '.join(filter_nonempty(row)))}'" for row in rows], 3)
