"""Detection of a column that identifies repeatedly measured subjects. docs/validation.md has the criteria."""

import math
import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.data.dataset import Column, Dataset
from regstudio.engine.request import Request, get_role_columns
from regstudio.engine.row_structure.names import classify_name
from regstudio.engine.row_structure.sampling import (
    SAMPLE_SIZE,
    compute_autocorrelation,
    compute_ranks,
    has_enough_variation,
    sample_blocks,
    sample_strided,
)

_MIN_NAMED_SUBJECT_COUNT = 5
_MIN_UNNAMED_SUBJECT_COUNT = 10
# The fraction of rows that repeat an earlier row's subject.
_MIN_NAMED_REPEAT_FRACTION = 0.25
_MIN_UNNAMED_REPEAT_FRACTION = 0.45
_MIN_UNNAMED_CORRELATION = 0.2
# The largest subject's row count over the mean.
_MAX_SIZE_RATIO = 5
_MIN_Z_SCORE = 4.0
_MIN_NUMERIC_CODE_COUNT = 15
# In a smaller table, the means of a quantity can look irregular by chance.
_MIN_UNBALANCED_ROW_COUNT = 120
_NUMBERED_LABEL_PATTERN = re.compile(r"\D*\d+")
_MAX_NAMED_CANDIDATE_COUNT = 8
# Columns without a suggestive name are examined only this near either end of the table.
_EDGE_COLUMN_COUNT = 15


@dataclass(frozen=True)
class SubjectColumn:
    name: str
    # Intraclass correlation of the target's ranks; 0 unless it is statistically significant.
    correlation: float


@dataclass(frozen=True, eq=False)
class _Grouping:
    """A one-way analysis of variance over the levels that occur more than once, in ascending order."""

    sizes: Ints
    means: Floats
    within_variance: float
    total_variance: float

    @property
    def correlation(self) -> float:
        if not self.total_variance:
            return 0.0
        row_count, level_count = int(self.sizes.sum()), len(self.sizes)
        correlation = 1 - self.within_variance / self.total_variance
        standard_error = math.sqrt(2 * level_count / ((row_count - level_count) * row_count))
        return correlation if correlation >= _MIN_Z_SCORE * standard_error else 0.0


def detect_subject_column(table: Dataset, request: Request, row_indices: Ints) -> SubjectColumn | None:
    """Return the likeliest subject column, predictor or not. `request.group` takes precedence."""
    sample = sample_blocks(row_indices, 2 * SAMPLE_SIZE)
    sampled_fraction = len(sample) / len(row_indices)
    get_target_ranks = cache(lambda: compute_ranks(table[request.target].values[sample]))
    reserved_names = {request.target, *get_role_columns(request)}
    columns = [
        column for column in table.columns if column.name not in reserved_names and column.kind != "datetime"
    ]
    named = [column for column in columns if classify_name(column.name) in ("subject", "identifier")]
    edges = dict.fromkeys([*columns[:_EDGE_COLUMN_COUNT], *columns[-_EDGE_COLUMN_COUNT:]])
    unnamed = [column for column in edges if classify_name(column.name) in ("unknown", "location")]

    def evaluate_column(column: Column) -> SubjectColumn | None:
        name_class = "subject" if column.name == request.group else classify_name(column.name)
        is_named = name_class in ("subject", "identifier")
        if column.name != request.group and not _can_hold_codes(column, sample):
            return None
        sampled = column.take(sample)
        is_present = ~sampled.missing
        present = sample[is_present]
        min_count = _MIN_NAMED_SUBJECT_COUNT if name_class == "subject" else _MIN_UNNAMED_SUBJECT_COUNT
        min_fraction = _MIN_NAMED_REPEAT_FRACTION if is_named else _MIN_UNNAMED_REPEAT_FRACTION
        min_repeat_count = min_fraction * sampled_fraction * len(sample)
        grouping = _group_target(
            sampled.values[is_present], get_target_ranks()[is_present], min_count, min_repeat_count
        )
        if grouping is None:
            return None
        if name_class == "location":
            is_subject = grouping.correlation > 0 and _is_panel_unit(column, table, present)
        else:
            is_subject = is_named or _has_subject_structure(column, grouping, len(present) * sampled_fraction)
        return SubjectColumn(column.name, grouping.correlation) if is_subject else None

    if request.group and (declared := evaluate_column(table[request.group])):
        return declared
    subjects: list[SubjectColumn] = []
    for candidates in (named[:_MAX_NAMED_CANDIDATE_COUNT], unnamed):
        if not any(subject.correlation for subject in subjects):
            subjects += filter(None, map(evaluate_column, candidates))
    return max(subjects, key=lambda subject: subject.correlation, default=None)


def compute_intraclass_correlation(column: Column, row_indices: Ints, values: Floats) -> float:
    """Return the intraclass correlation of the ranks of `values` by `column`, or 0 if not significant.

    `values` has one element per entry of `row_indices`.
    """
    sample = sample_blocks(np.arange(len(row_indices)), 2 * SAMPLE_SIZE)
    subjects = column.take(row_indices[sample])
    is_valid = ~subjects.missing & np.isfinite(values[sample])
    grouping = _group_target(subjects.values[is_valid], compute_ranks(values[sample][is_valid]), 2, 0)
    return grouping.correlation if grouping else 0.0


def _can_hold_codes(column: Column, sample: Ints) -> bool:
    if column.is_deferred:
        # The reader defers only text that is nearly unique, and encoding it costs as much as a fit.
        return False
    if column.is_coded:
        return True
    values = column.values[sample_strided(sample, 200)]
    return not (np.floor(values) < values).any()


def _group_target(
    codes: Array, target_ranks: Floats, min_level_count: int, min_repeat_count: float
) -> _Grouping | None:
    """Return None if too few levels of `codes` repeat."""
    counts = np.unique(codes, return_counts=True)[1]
    sizes = counts[counts > 1]
    if len(sizes) < min_level_count or len(codes) - len(counts) < min_repeat_count:
        return None
    ranks = target_ranks[np.argsort(codes)[np.repeat(counts > 1, counts)]]
    if not has_enough_variation(ranks):
        ranks = np.zeros(len(ranks))
    means = np.add.reduceat(ranks, np.cumsum(sizes) - sizes) / sizes
    residuals = ranks - np.repeat(means, sizes)
    within_variance = float(np.square(residuals).sum()) / (len(ranks) - len(sizes))
    return _Grouping(sizes, means, within_variance, float(ranks.var(ddof=1)))


def _is_panel_unit(column: Column, table: Dataset, sample: Ints) -> bool:
    """Whether each level of `column` occurs at most once per value of a time column."""
    time_columns = [
        other
        for other in table.columns
        if other.kind == "datetime" or (other.kind == "numeric" and classify_name(other.name) == "time")
    ]
    for time_column in time_columns[:_MAX_NAMED_CANDIDATE_COUNT]:
        times = time_column.values[sample]
        pairs = column.values[sample] + 1j * times
        if 2 * len(np.unique(times)) <= len(sample) == len(np.unique(pairs)):
            return True
    return False


def _has_subject_structure(column: Column, grouping: _Grouping, expected_row_count: float) -> bool:
    """Whether the values alone suggest subjects: many levels of similar size, with correlated rows.

    `expected_row_count` is the least number of sampled rows in repeated levels if every level repeats.
    """
    sizes, means = grouping.sizes, grouping.means
    if grouping.correlation < _MIN_UNNAMED_CORRELATION or sizes.max() > _MAX_SIZE_RATIO * sizes.mean():
        return False
    has_many_levels = len(sizes) >= sizes.mean()
    if column.is_coded:
        return bool(has_many_levels) or all(map(_NUMBERED_LABEL_PATTERN.fullmatch, column.levels[:50]))
    # The effect of a quantity is smooth, whereas consecutive codes have unrelated effects.
    sampling_variance = grouping.within_variance * np.mean(1 / sizes)
    irregular_variance = np.mean(np.diff(means) ** 2) / 2 - sampling_variance
    return bool(
        (has_many_levels or len(sizes) >= _MIN_NUMERIC_CODE_COUNT)
        and sizes.sum() >= 0.9 * expected_row_count
        and (sizes.sum() >= _MIN_UNBALANCED_ROW_COUNT or sizes.min() == sizes.max())
        and grouping.within_variance > 1e-12
        and irregular_variance >= _MIN_UNNAMED_CORRELATION * grouping.total_variance
        and compute_autocorrelation(means - means.mean()) < 0.5
    )
