"""The interface of a value parser: its inputs, its result, and the cell quotations in its notes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Mask
from regstudio.core.notes import CellText, Note
from regstudio.core.task import Task
from regstudio.data.cell_format import CellFormat
from regstudio.data.dataset import Column, Kind
from regstudio.data.parsing import arrow_arrays
from regstudio.data.parsing.categorical_encoding import format_row_numbers

# (name, cells, NA values) -> a lazily encoded column and the NA values found, or None to encode it now.
LabelDeferrer = Callable[[str, arrow_arrays.Cells, Collection[str]], tuple[Column, list[str]] | None]


@dataclass(frozen=True)
class ParseHints:
    """The table's formatting conventions, set by the user or inferred from its other columns."""

    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    separator: str | None = None
    decimal_marks: frozenset[str] = frozenset()
    default_date_order: str | None = None
    na_is_missing: bool = False
    defer_labels: LabelDeferrer | None = None
    duration_format: str | None = None
    swapped_dates: str | None = None
    time_zone: str | None = None
    # The format of the reference column, or None if the format is to be inferred.
    cell_format: CellFormat | None = None
    # Used only to check for cancellation while a long column is parsed.
    task: Task = field(default_factory=Task)


@dataclass
class InferredColumn:
    column: Column
    notes: list[Note] = field(default_factory=list)
    decimal_marks: set[str] = field(default_factory=set)
    date_order: str | None = None
    unit: str = ""
    decimal: str | None = None
    seen_na_values: list[str] = field(default_factory=list)
    # Whether hints from the other columns could change how this one is parsed.
    needs_second_pass: bool = False
    # The first row that holds a code such as 02134, which would change as a number.
    code_row: int | None = None


@dataclass(frozen=True)
class ValueParser:
    kind: Kind
    # Returns a truthy value if the digit pattern of a cell has this parser's syntax.
    match_pattern: Callable[[str], object]
    # (name, trimmed cells with nulls where missing, sample patterns, hints) -> values, NaN where invalid.
    parse_column: Callable[[str, arrow_arrays.Strings, Collection[str], ParseHints], InferredColumn]


def quote_cell(text: str) -> CellText:
    return CellText(f"'{text}'", "a value")


def quote_cells(cells: arrow_arrays.Strings, mask: Mask) -> CellText:
    rows = np.flatnonzero(mask)
    examples = [f"'{truncate_text(cells[row].as_py())}' (row {row + 1:,})" for row in rows[:3].tolist()]
    remainder = [f"{len(rows) - 3:,} more"] if len(rows) > 3 else []
    return CellText(formatting.format_list(examples + remainder), format_row_numbers(rows))


def truncate_text(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 50 else line[:49] + "…"
