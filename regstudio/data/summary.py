"""Computes summary statistics and histograms of columns."""

from typing import Any

import numpy as np

from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.data.conversion import format_date
from regstudio.data.dataset import Column, Dataset
from regstudio.data.years import select_number_type

_MAX_TOP_LEVELS = 10
_MIN_PARALLEL_ROWS = 20_000


def describe_dataset(dataset: Dataset, task: Task | None = None) -> dict[str, Any]:
    """Return the JSON output of `regstudio inspect`."""
    # For short columns, thread contention outweighs the gain.
    max_workers = None if dataset.row_count > _MIN_PARALLEL_ROWS else 1
    columns = (task or Task()).map(lambda column, _: summarize_column(column), dataset.columns, max_workers)
    return {"rows": dataset.row_count, "columns": columns, "notes": list(map(str, dataset.notes))}


def summarize_column(column: Column) -> dict[str, Any]:
    """Return the statistics of `column`. Keys that do not apply are None, and dates are formatted as text."""
    summary: dict[str, Any] = {"name": column.name, "kind": column.kind, "missing": column.missing_count}
    summary |= dict.fromkeys(["mean", "sd", "min", "q1", "median", "q3", "max", "distinct", "levels"])
    summary |= _summarize_levels(column) if column.is_coded else _summarize_numbers(column)
    return summary | {
        "left_out": column.exclusion_reason,
        "ambiguity": column.ambiguity and str(column.ambiguity),
        "label": column.label or None,
    }


def count_levels(column: Column) -> Ints:
    return np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]


def _summarize_levels(column: Column) -> dict[str, Any]:
    counts = count_levels(column)
    top_codes = [code for code in np.argsort(-counts, kind="stable")[:_MAX_TOP_LEVELS] if counts[code]]
    levels = {column.levels[code]: int(counts[code]) for code in top_codes}
    return {"distinct": int(np.count_nonzero(counts)), "levels": levels}


def _summarize_numbers(column: Column) -> dict[str, Any]:
    values = np.sort(column.values)[: len(column.values) - column.missing_count]
    if not len(values):
        return {"distinct": 0}
    with np.errstate(over="ignore", invalid="ignore"):
        quartiles = np.quantile(values, (0, 0.25, 0.5, 0.75, 1))
        statistics = dict(zip(("min", "q1", "median", "q3", "max"), quartiles, strict=True))
        if column.kind == "numeric":
            statistics |= {"mean": values.mean(), "sd": values.std(ddof=1) if len(values) > 1 else np.nan}
    convert = format_date if column.kind == "datetime" else select_number_type(column.name, values)
    unique_count = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    finite_statistics = {key: convert(value) for key, value in statistics.items() if np.isfinite(value)}
    return finite_statistics | {"distinct": unique_count}


def compute_histogram(column: Column, bin_count: int) -> Ints:
    """Return histogram counts, or the counts of the most frequent levels, from at most 20,000 rows."""
    sample = column.take(slice(None, None, 1 + len(column.values) // 20_000))
    values = sample.values[~sample.missing]
    if not len(values):
        return np.zeros(0, np.int64)
    if column.is_coded:
        return np.sort(np.unique(values, return_counts=True)[1])[::-1][:bin_count]
    half_offsets = values / 2 - values.min() / 2
    positions = half_offsets / (half_offsets.max() or 1.0) * bin_count
    return np.bincount(np.minimum(positions.astype(np.intp), bin_count - 1), minlength=bin_count)
