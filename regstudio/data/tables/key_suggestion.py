"""Suggests the keys on which two tables can be joined."""

from itertools import product

import numpy as np

from regstudio.core.task import Task
from regstudio.data.dataset import Column, Dataset
from regstudio.data.tables.base import KIND_NOUNS
from regstudio.data.tables.grouping import find_groups

_MAX_COLUMNS, _SAMPLE_ROWS = 30, 500


def suggest_keys(table: Dataset, other: Dataset, task: Task) -> list[tuple[str, str]]:
    """Return pairs of names: shared names until they identify a row of `other`, else the best overlap."""
    shared = [
        (column, other_column)
        for column in table.columns
        if (other_column := other.find_column(column.name)) is not None
    ][:_MAX_COLUMNS]
    if not shared:
        pairs = product(table.columns[:_MAX_COLUMNS], other.columns[:_MAX_COLUMNS])
        shared = [max(pairs, key=lambda pair: _score_pair(pair[0], pair[1], task))]
    shared.sort(key=lambda pair: -_score_pair(pair[0], pair[1], task))
    for count in range(1, len(shared) + 1):
        group_rows = find_groups([column for _, column in shared[:count]], other.row_count, task)[1]
        if len(group_rows) == other.row_count:
            break
    else:
        count = 1
    return [(column.name, other_column.name) for column, other_column in shared[:count]]


def _score_pair(column: Column, other: Column, task: Task) -> float:
    """Return the share of sampled rows that match, times the share of distinct values in `other`."""
    task.check_cancelled()
    if KIND_NOUNS[column.kind] != KIND_NOUNS[other.kind]:
        return 0.0
    sample = column.take(slice(0, None, max(1, column.row_count // _SAMPLE_ROWS)))
    values = sample.get_codes_in(other.levels) if column.is_coded else sample.values
    other_values = other.values[:100_000]
    other_values = np.unique(other_values[~other.take(slice(100_000)).missing])
    return float(np.isin(values, other_values).mean()) * len(other_values) / min(other.row_count, 100_000)
