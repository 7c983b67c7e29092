"""Partition of columns into presorted columns and sparse dummies for the split search.

A row has a 1 in few of a category's dummies, so one pass over a node's rows judges them all.
"""

from typing import NamedTuple

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.task import Task

_PROBE_ROWS = 64
# Tallying this many ones in a row costs about as much as sorting and scanning one drawn column.
_ONES_PER_DRAW = 4


class ColumnLayout(NamedTuple):
    sorted_columns: Array
    # Each column's index in `sorted_columns`; for a dummy column, -1 minus its index among the dummies.
    slots: Array
    # The dummies that are 1 in row i are `ones[starts[i] : starts[i + 1]]`.
    starts: Array
    ones: Array


def build_column_layout(columns: Floats, max_features: int, task: Task) -> ColumnLayout:
    """Build the layout. Column 0 is always sorted, because its list also defines each node's rows."""
    width, rows = columns.shape
    counts = {}
    for column in np.flatnonzero(_is_binary(columns[:, :_PROBE_ROWS]).all(axis=1)).tolist():
        task.check_cancelled()
        if column and _is_binary(columns[column]).all():
            counts[column] = int(np.count_nonzero(columns[column] == 1))
    sparsest_first = sorted(counts, key=counts.__getitem__)
    within_budget = (
        np.cumsum([counts[column] for column in sparsest_first]) <= _ONES_PER_DRAW * max_features * rows
    )
    dummies = sparsest_first[: int(within_budget.sum())] if 2 * within_budget.sum() > len(counts) else []

    starts = np.zeros(rows + 1 if dummies else 1, np.int64)
    for column in dummies:
        task.check_cancelled()
        starts[1:][columns[column] == 1] += 1
    np.cumsum(starts, out=starts)
    ones, next_offsets = np.empty(starts[-1], np.uint32), starts[:-1].copy()
    for index, column in enumerate(dummies):
        task.check_cancelled()
        nonzero_rows = np.flatnonzero(columns[column] == 1)
        ones[next_offsets[nonzero_rows]] = index
        next_offsets[nonzero_rows] += 1

    sorted_columns, slots = (
        np.setdiff1d(np.arange(width), dummies).astype(np.uint32),
        np.empty(width, np.int32),
    )
    slots[sorted_columns], slots[dummies] = np.arange(len(sorted_columns)), ~np.arange(len(dummies))
    return ColumnLayout(sorted_columns, slots, starts, ones)


def _is_binary(values: Floats) -> Array:
    binary: Array = (values == 0) | (values == 1)
    return binary
