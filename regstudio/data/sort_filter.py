"""Searches and sorts rows for display. It does not affect fitting."""

import re
from contextlib import suppress

import numpy as np

from regstudio.core.arrays import Ints, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.column_types import parse_cell
from regstudio.data.dataset import Column, Dataset
from regstudio.data.steps import Step, apply_steps


def is_condition(query: str) -> bool:
    return bool(re.search(r"\S\s*[<>=]|missing\(", query))


def match_rows(table: Dataset, query: str, task: Task) -> Mask:
    """Return a mask of the rows that satisfy the condition `query`, or have a cell that matches it."""
    if is_condition(query):
        return apply_steps(table, [Step("filter", value=query)]).kept_mask
    mask, folded_query = np.zeros(table.row_count, bool), query.casefold()
    query_by_kind = {}
    for column in {column.kind: column for column in table.columns if not column.is_coded}.values():
        with suppress(InputError):
            query_by_kind[column.kind] = parse_cell(column, query).values[0]
    for column in table.columns:
        task.check_cancelled()
        if column.is_coded:
            level_mask = np.array([*(folded_query in level.casefold() for level in column.levels), False])
            mask |= level_mask[column.values]
        elif column.kind in query_by_kind:
            values = np.floor(column.values) if column.kind == "datetime" else column.values
            mask |= values == query_by_kind[column.kind]
    return mask


def sort_rows(column: Column, rows: Ints | None, descending: bool) -> Ints:
    """Return `rows` (default: all) stably sorted by `column`, with missing values last in both directions."""
    subset = column if rows is None else column.take(rows)
    keys = -subset.values if descending else subset.values
    if subset.is_coded:
        # NumPy uses radix sort for 16-bit integers.
        keys = np.where(subset.missing, len(subset.levels), keys).astype(
            np.int16 if len(subset.levels) < 2**15 else int
        )
    order = np.argsort(keys, kind="stable")
    return order if rows is None else rows[order]
