"""Checks how many rows `na_action="drop"` omitted, and whether they differ from the rows used."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Column
from regstudio.data.formula.terms import get_term_columns
from regstudio.engine.diagnostics.checks.check import Check, build_fix, build_keep_rows_fix
from regstudio.engine.preprocessing.frequencies import read_frequencies, repeat_indices
from regstudio.engine.request import get_role_columns, resolve_na_action
from regstudio.engine.run import Run
from regstudio.engine.sampling import sample_indices

_MIN_DROPPED_FRACTION = 0.1
_SIGNIFICANCE_LEVEL = 0.01
# Cohen's small effect: a standardized mean difference of 0.2, or a Cramér's V of 0.1.
_MIN_MEAN_DIFFERENCE = 0.2
_MIN_CRAMERS_V = 0.1
_MIN_GROUP_SIZE = 5
_MAX_GROUP_SIZE = 5_000
_MAX_COLUMNS = 200


@dataclass(frozen=True)
class _Difference:
    name: str
    p_value: float
    is_large: bool
    description: str


def run_checks(run: Run, task: Task) -> list[Check | None]:
    if not run.rows.missing_counts or resolve_na_action(run.request) != "drop":
        return []
    table, used = run.table, np.concatenate([run.rows.train, run.rows.test])
    is_dropped = np.zeros(table.row_count, bool)
    for name, _ in run.rows.missing_counts:
        is_dropped |= table[name].missing
    if table.kept_mask is not None:
        is_dropped &= table.kept_mask
    is_dropped[used] = False
    dropped = repeat_indices(np.flatnonzero(is_dropped), read_frequencies(table, run.request.frequency))
    fraction = len(dropped) / (len(dropped) + len(used))
    message = (
        f"Missing values left out {len(dropped):,} of {len(dropped) + len(used):,} rows "
        f"({formatting.format_percent(fraction)})."
    )
    counts = sorted(run.rows.missing_counts, key=lambda pair: -pair[1])
    evidence = f"Missing: {formatting.format_list((f'{count:,} in {name}' for name, count in counts), 4)}."
    if fraction < _MIN_DROPPED_FRACTION:
        return [Check("rows_dropped", "ok", message, evidence)]
    for name in (run.request.target, *get_role_columns(run.request)):
        is_dropped &= ~table[name].missing
    message += f" {_compare_rows(run, dropped, used, task)}"
    check = Check("rows_dropped", "warn", message, evidence, rows=np.unique(dropped))
    if is_dropped.any():
        check = replace(check, suggested_fix=build_keep_rows_fix(run))
        if not run.request.event and run.spec.has_standard_errors(run.spec.complete_params(run.refit_params)):
            check = replace(
                check, alternative_fixes=(build_fix(run, "Use multiple imputation", na_action="multiple"),)
            )
    return [check]


def _compare_rows(run: Run, dropped: Ints, used: Ints, task: Task) -> str:
    """Return a sentence on whether the `dropped` rows differ from the `used` in the target or a predictor."""
    dropped, used = (
        rows[sample_indices(len(rows), _MAX_GROUP_SIZE, run.request.seed)] for rows in (dropped, used)
    )
    tests = []
    for name in [run.request.target, *get_term_columns(run.request.terms or ())][:_MAX_COLUMNS]:
        task.check_cancelled()
        first, second = (run.table[name].take(rows) for rows in (dropped, used))
        if min(group.row_count - group.missing_count for group in (first, second)) >= _MIN_GROUP_SIZE:
            tests.append(_compare_levels(first, second) if first.is_coded else _compare_means(first, second))
    if not tests:
        return "Too few of their values are known to tell whether they differ from the rest."
    differences = [
        test
        for test in sorted(tests, key=lambda test: (test.name != run.request.target, test.p_value))
        if test.is_large and test.p_value < _SIGNIFICANCE_LEVEL / len(tests)
    ]
    if not differences:
        return "They do not clearly differ from the rest in the values that they have."
    descriptions = formatting.format_list([difference.description for difference in differences], 3)
    return f"They differ from the rest in {descriptions}, so the results may not hold for them."


def _compare_means(dropped: Column, used: Column) -> _Difference:
    """Apply Welch's t test to the observed values of two numeric or datetime columns."""
    from scipy import stats

    groups = [column.values[~column.missing] for column in (dropped, used)]
    first, second = ((float(group.mean()), float(group.std(ddof=1)), len(group)) for group in groups)
    pooled_sd = math.hypot(first[1], second[1]) / math.sqrt(2)
    if pooled_sd:
        p_value = float(stats.ttest_ind_from_stats(*first, *second, equal_var=False).pvalue)
    else:
        p_value = float(first[0] == second[0])
    means = f" (mean {formatting.format_number(first[0])} against {formatting.format_number(second[0])})"
    is_large = abs(first[0] - second[0]) >= _MIN_MEAN_DIFFERENCE * pooled_sd
    return _Difference(used.name, p_value, is_large, used.name + means * (used.kind == "numeric"))


def _compare_levels(dropped: Column, used: Column) -> _Difference:
    """Apply Pearson's chi-squared test to the observed levels of two categorical columns."""
    from scipy import stats

    counts = np.array(
        [
            np.bincount(column.values[~column.missing], minlength=len(used.levels))
            for column in (dropped, used)
        ]
    )
    # The test is unreliable for small expected counts, so those levels are merged.
    is_rare = counts.sum(axis=0) * counts.sum(axis=1).min() < _MIN_GROUP_SIZE * counts.sum()
    counts = np.column_stack([counts[:, ~is_rare], counts[:, is_rare].sum(axis=1)])
    result = stats.chi2_contingency(counts[:, counts.any(axis=0)])
    is_large = math.sqrt(result.statistic / counts.sum()) >= _MIN_CRAMERS_V
    return _Difference(used.name, float(result.pvalue), is_large, used.name)
