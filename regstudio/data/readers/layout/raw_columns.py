"""Row operations on the raw columns of a table, before their types are inferred."""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.data.conversion import format_cell
from regstudio.data.dataset import Column
from regstudio.data.parsing import arrow_arrays
from regstudio.data.readers.layout.rows import Row
from regstudio.data.readers.schema_inference import RawColumn


def count_rows(raw: RawColumn) -> int:
    return len(raw.values if isinstance(raw, Column) else raw)


def take_rows(raw_columns: Sequence[RawColumn], rows: Ints | slice) -> list[RawColumn]:
    return [
        raw[rows] if isinstance(rows, slice) and not isinstance(raw, Column) else raw.take(rows)
        for raw in raw_columns
    ]


def find_matching_rows(raw_columns: Sequence[RawColumn], texts: Sequence[str]) -> Ints:
    """Return the indices of the rows whose cells equal `texts`, column by column."""
    rows: Ints | None = None
    for raw, text in zip(raw_columns, texts, strict=False):
        subset = raw if rows is None else take_rows([raw], rows)[0]
        if isinstance(subset, Column):
            matches: Ints = np.flatnonzero([] if text else np.isnan(subset.values))
        else:
            matches = arrow_arrays.find_rows_in(subset, [text])
        rows = matches if rows is None else rows[matches]
        if not len(rows):
            break
    assert rows is not None
    return rows


def drop_rows(raw_columns: Sequence[RawColumn], rows: Ints) -> list[RawColumn]:
    return (
        take_rows(raw_columns, np.delete(np.arange(count_rows(raw_columns[0])), rows))
        if len(rows)
        else list(raw_columns)
    )


def is_blank(raw: RawColumn) -> bool:
    return len(find_matching_rows([raw], [""])) == count_rows(raw)


def format_row(raw_columns: Sequence[RawColumn], row: int) -> Row:
    return [
        format_cell(raw, row) if isinstance(raw, Column) else raw[row].as_py().strip() for raw in raw_columns
    ]
