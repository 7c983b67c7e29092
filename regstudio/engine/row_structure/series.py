"""Detection of rows that form a time series. docs/validation.md lists the criteria."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.row_structure.calendar_columns import combine_calendar_columns
from regstudio.engine.row_structure.names import classify_name
from regstudio.engine.row_structure.sampling import (
    SAMPLE_SIZE,
    compute_autocorrelation,
    compute_ranks,
    sample_blocks,
    sample_strided,
)

_MIN_TIME_COUNT = 20
_MAX_CANDIDATE_COUNT = 4
_MAX_MISSING_FRACTION = 0.1
# One-sided p = 0.001.
_MIN_Z_SCORE = 3.1
# The weaker the evidence that the order is temporal, the stronger the autocorrelation must be.
_MIN_REGULAR_CORRELATION = 0.3
_MIN_IRREGULAR_CORRELATION = 0.5
_MIN_FILE_ORDER_CORRELATION = 0.9
_TREND_DEGREE = 3
# Variance of lag-4 differences over that of lag-1 differences: 1 for a curve plus independent noise,
# 4 for a random walk, and 16 for a noiseless curve.
_VARIANCE_RATIO_LAG = 4
_VARIANCE_RATIO_RANGE = (1.8, 10.0)
_MAX_TIE_FRACTION = 0.3
_BLOCK_TEST_ROW_COUNT = 1_000
_MIN_JUMP_RATIO = 3


@dataclass(frozen=True)
class Series:
    # None for file order.
    time_column: str | None
    # The lag-1 autocorrelation of the target's ranks.
    autocorrelation: float


def detect_series(table: Dataset, target: str, row_indices: Ints) -> Series | None:
    """Return the order in which `target` is serially dependent among `row_indices`, if there is one."""
    if len(row_indices) < _MIN_TIME_COUNT:
        return None
    target_values = table[target].values
    columns = [column for column in table.columns if column.name != target]
    for column in _select_time_candidates(columns):
        if correlation := _test_time_column(column, columns, target_values, row_indices):
            return Series(column.name, correlation)
    correlation = _test_file_order(columns, target_values, row_indices)
    if correlation:
        return Series(None, correlation)
    return _detect_calendar_series(columns, target_values, row_indices)


def _detect_calendar_series(columns: list[Column], target_values: Array, row_indices: Ints) -> Series | None:
    """Test the order of a year column combined with a month, quarter or week column."""
    time_column = combine_calendar_columns(columns)
    if time_column is None:
        return None
    correlation = _test_time_column(time_column, columns, target_values, row_indices)
    if not correlation:
        return None
    times = time_column.values[row_indices]
    if (np.diff(times) >= 0).all():
        return Series(None, correlation)
    # The folds follow a column of the table, so they hold whole years.
    return Series(time_column.name, correlation) if np.floor(np.nanmax(times)) > np.nanmin(times) else None


def _select_time_candidates(columns: list[Column]) -> list[Column]:
    dates = [column for column in columns if column.kind == "datetime"]
    numbers = [
        column for column in columns if column.kind == "numeric" and classify_name(column.name) == "time"
    ]
    return [
        column
        for column in (*dates[:_MAX_CANDIDATE_COUNT], *numbers[:_MAX_CANDIDATE_COUNT])
        if not column.ambiguity
    ]


def _test_time_column(
    time_column: Column, columns: list[Column], target_values: Array, row_indices: Ints
) -> float | None:
    """Return the autocorrelation in the order of `time_column`, if it is that of a series."""
    times = time_column.values
    strided = sample_strided(row_indices)
    if np.isnan(times[strided]).mean() > _MAX_MISSING_FRACTION:
        return None
    strided = _sort_by_time(strided, times)
    # The earliest rows show the spacing and short-range dependence, the strided ones long-range dependence.
    samples = [strided]
    if len(row_indices) > SAMPLE_SIZE:
        end_time = times[strided[len(strided) * SAMPLE_SIZE // len(row_indices)]]
        earliest = row_indices[(times <= end_time)[row_indices]]
        samples.insert(0, _sort_by_time(earliest[: 2 * SAMPLE_SIZE], times))
    if _is_regular(np.diff(times[samples[0]])):
        correlations = (_test_regular_series(target_values[sample]) for sample in samples)
    elif time_column.kind == "datetime":
        correlations = (_test_irregular_series(times[sample], target_values[sample]) for sample in samples)
    else:
        # An irregular number named "time" or "year" is usually a duration or an attribute of the row.
        return None
    if correlation := next(filter(None, correlations), None):
        return correlation
    key_columns = _select_key_candidates(columns, times, samples[0])
    return _test_panel(times, key_columns, target_values, row_indices)


def _select_key_candidates(columns: list[Column], times: Floats, sorted_indices: Ints) -> list[Column]:
    """Return the columns that distinguish the rows of one time, as a panel's key does."""
    sorted_times = times[sorted_indices]
    tied_indices = sorted_indices[sorted_times == sorted_times[len(sorted_times) // 2]][:100]
    if len(tied_indices) < 2:
        return []
    candidates = (
        column
        for column in columns
        if column.kind == "categorical"
        or (column.kind == "numeric" and classify_name(column.name) in ("subject", "identifier", "location"))
    )
    keys = (column for column in candidates if len(set(column.values[tied_indices])) == len(tied_indices))
    return list(islice(keys, _MAX_CANDIDATE_COUNT))


def _sort_by_time(row_indices: Ints, times: Floats) -> Ints:
    row_indices = row_indices[~np.isnan(times[row_indices])]
    return row_indices[np.argsort(times[row_indices], kind="stable")]


def _is_regular(intervals: Floats) -> bool:
    """Whether times are distinct and mostly evenly spaced, allowing for weekends and month lengths."""
    if len(intervals) + 1 < _MIN_TIME_COUNT or (intervals == 0).mean() > 0.05:
        return False
    median_interval = np.median(intervals)
    return bool((np.abs(intervals - median_interval) <= 0.15 * median_interval).mean() >= 0.7)


def _filter_significant(correlation: float, pair_count: int, minimum: float) -> float | None:
    return correlation if correlation >= max(minimum, _MIN_Z_SCORE / math.sqrt(pair_count)) else None


def _test_regular_series(values: Array) -> float | None:
    correlation = compute_autocorrelation(compute_ranks(values))
    return _filter_significant(correlation, len(values), _MIN_REGULAR_CORRELATION)


def _test_irregular_series(sorted_times: Floats, values: Array) -> float | None:
    """Return the significant detrended autocorrelation, or None.

    The trend is removed because a date of birth or of sale also predicts independent rows.
    """
    _, time_indices, counts = np.unique(sorted_times, return_inverse=True, return_counts=True)
    if len(counts) < _MIN_TIME_COUNT:
        return None
    ranks = compute_ranks(values)
    basis = np.vander(2 * time_indices / len(counts) - 1, _TREND_DEGREE + 1)
    residuals = ranks - basis @ np.linalg.lstsq(basis, ranks)[0]
    if residuals.var() <= 1e-12:
        return None
    means = np.bincount(time_indices, residuals) / counts
    correlation = float(np.average(means[1:] * means[:-1], weights=counts[1:]) / residuals.var())
    return _filter_significant(min(correlation, 1.0), len(counts), _MIN_IRREGULAR_CORRELATION)


def _test_panel(
    times: Floats, key_columns: list[Column], target_values: Array, row_indices: Ints
) -> float | None:
    """Test for one regular series per level of a key column, such as daily sales per store."""
    for column in key_columns:
        sample = row_indices
        if len(row_indices) > SAMPLE_SIZE:
            sampled_keys = column.values[sample_strided(row_indices, 3)]
            is_sampled = np.logical_or.reduce([column.values == key for key in sampled_keys])
            sample = row_indices[is_sampled[row_indices]][:SAMPLE_SIZE]
        sample = _sort_by_time(sample, times)
        sample = sample[np.argsort(column.values[sample], kind="stable")]
        _, key_indices, counts = np.unique(column.values[sample], return_inverse=True, return_counts=True)
        intervals = np.diff(times[sample])[np.diff(key_indices) == 0]
        if len(sample) < _MIN_TIME_COUNT * len(counts) or not _is_regular(intervals):
            continue
        ranks = compute_ranks(target_values[sample])
        residuals = (ranks - (np.bincount(key_indices, ranks) / counts)[key_indices]).round(12)
        correlation = compute_autocorrelation(residuals)
        if _filter_significant(correlation, len(intervals), _MIN_IRREGULAR_CORRELATION):
            return correlation
    return None


def _test_file_order(columns: list[Column], target_values: Array, row_indices: Ints) -> float | None:
    """Without a time column, accept only a near random walk that no sort key explains."""
    sample = sample_blocks(row_indices)
    values = target_values[sample]
    correlation = compute_autocorrelation(compute_ranks(values))
    if correlation < _MIN_FILE_ORDER_CORRELATION or _is_monotonic(values):
        return None
    # One block only: a difference across a block boundary would dominate both variances.
    block = target_values[row_indices[:SAMPLE_SIZE]].astype(float)
    block /= np.abs(block).max() or 1.0
    short_variance = np.diff(block).var()
    long_variance = (block[_VARIANCE_RATIO_LAG:] - block[:-_VARIANCE_RATIO_LAG]).var()
    min_ratio, max_ratio = _VARIANCE_RATIO_RANGE
    if not min_ratio * short_variance < long_variance < max_ratio * short_variance:
        return None
    squared_steps = np.diff(block[:_BLOCK_TEST_ROW_COUNT]) ** 2
    if (squared_steps == 0).mean() > _MAX_TIE_FRACTION:
        return None
    strided, leading = sample_strided(row_indices, 500), row_indices[:_BLOCK_TEST_ROW_COUNT]
    for column in columns:
        if (
            column.kind in ("text", "datetime")
            or column.exclusion_reason
            or classify_name(column.name) == "time"
        ):
            continue
        if _is_sort_key(column, strided) or _has_block_jumps(column.values[leading], squared_steps):
            return None
    return correlation


def _has_block_jumps(values: Array, squared_steps: Floats) -> bool:
    """Whether the target jumps where runs of equal `values` end, as between the towns of a spatial table."""
    is_change = values[1:] != values[:-1]
    if not _MIN_TIME_COUNT <= np.count_nonzero(is_change) <= len(values) / 2:
        return False
    return bool(squared_steps[is_change].mean() > _MIN_JUMP_RATIO * squared_steps[~is_change].mean())


def _is_monotonic(values: Array) -> bool:
    differences = np.diff(values)
    return not ((differences > 0).any() and (differences < 0).any())


def _is_sort_key(column: Column, row_indices: Ints) -> bool:
    """Whether the file is sorted or grouped by `column`. A row counter is no sort key."""
    values = column.values[row_indices]
    is_change = values[1:] != values[:-1]
    if not is_change.any():
        return False
    if not column.is_coded and _is_monotonic(values):
        return not np.array_equal(np.abs(np.diff(values)), np.diff(row_indices))
    run_count = np.count_nonzero(is_change) + 1
    return bool(2 * run_count <= len(values) and run_count == len(np.unique(values)))
