"""Returns the run of one group, on the group's own rows or within the whole table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError, suggest_name
from regstudio.core.task import Task
from regstudio.data.formula.syntax import Constant, format_expression, quote_name
from regstudio.data.steps import Step
from regstudio.engine.fit import fit
from regstudio.engine.group_fitting.subsets import build_subset_request, split_rows_by_level, take_subset
from regstudio.engine.request import Validation
from regstudio.engine.run import GroupFit, Run, cache_per_run

# Each cached group run holds arrays as long as the whole table.
_MAX_CACHED_CELLS = 20_000_000
_CACHE_KEY = "group runs"


def list_fitted_groups(run: Run) -> list[GroupFit]:
    return [group for group in run.groups if not group.reason]


def list_largest_groups(run: Run, max_count: int) -> list[GroupFit]:
    """Return up to `max_count` fitted groups with the most rows, in the order of their levels."""
    groups = list_fitted_groups(run)
    largest = set(sorted(groups, key=lambda group: -group.row_count)[:max_count])
    return [group for group in groups if group in largest]


def format_group_name(run: Run, level: str) -> str:
    """Return `level`, after its column's name if it does not start with a letter, as in "stage = 2"."""
    return level if level[:1].isalpha() else f"{run.request.by} = {level}"


def find_group(run: Run, level: str) -> GroupFit:
    """Return the fitted group `level`, or raise InputError."""
    if not run.groups:
        raise InputError("This run has no groups: it was fitted without 'by'.", code="invalid_option")
    group = next((group for group in run.groups if group.level == level), None)
    if group is None:
        hint = suggest_name(level, [group.level for group in run.groups])
        raise InputError(f"'{run.request.by}' has no group '{level}'. {hint}", code="unknown_name")
    if group.reason:
        raise InputError(f"The group '{level}' was not fitted. {group.reason}", code="invalid_option")
    return group


@cache_per_run
def get_rows_by_level(run: Run, task: Task) -> dict[str, Ints]:
    assert run.request.by
    return split_rows_by_level(run.context.prepared_table[run.request.by])


def get_subset_run(run: Run, group: GroupFit, task: Task, *, cross_validate: bool = True) -> Run:
    """Return the run of `group` on a table of only its rows. Its row indices are not those of the file.

    A group of a batch fit is refitted. If `cross_validate` is False, that refit has no folds.
    """
    key = f"subset run {group.level}"
    omits_folds = not (cross_validate or group.run or key in run.cache)
    key = f"unvalidated {key}" if omits_folds else key
    if key not in run.cache:
        rows = get_rows_by_level(run, task)[group.level]
        subset = take_subset(run.dataset, rows)
        if group.run:
            run.cache[key] = replace(group.run, dataset=subset, cache={})
        else:
            request = build_subset_request(run.request, run.target_type, rows)
            if omits_folds:
                request = replace(request, validation=Validation("kfold", 0))
            run.cache[key] = fit(subset, request, task.without_progress())
    subset_run: Run = run.cache[key]
    return subset_run


def map_groups[Value](run: Run, compute: Callable[[Run], Value], task: Task) -> dict[str, Value]:
    """Map each fitted level to `compute` of its `get_subset_run`. An InputError names the level."""
    values = {}
    for group in list_fitted_groups(run):
        try:
            values[group.level] = compute(get_subset_run(run, group, task, cross_validate=False))
        except InputError as error:
            raise InputError(f"For {run.request.by} = {group.level}: {error}", code=error.code) from error
    return values


def get_group_run(run: Run, group: GroupFit, task: Task) -> Run:
    """Return the run of `group` as a run on the whole table with a filter, so that rows keep their number."""
    cached: dict[str, Run] = run.cache.setdefault(_CACHE_KEY, {})
    if (group_run := cached.get(group.level)) is None:
        if len(cached) * run.rows.total_count > _MAX_CACHED_CELLS:
            cached.clear()
        group_run = cached[group.level] = _expand_run(run, group, task)
    if group_run.request.threshold != run.request.threshold:
        return replace(group_run, request=replace(group_run.request, threshold=run.request.threshold))
    return group_run


def _expand_run(run: Run, group: GroupFit, task: Task) -> Run:
    subset_run, rows = get_subset_run(run, group, task), get_rows_by_level(run, task)[group.level]
    total_count, split = run.rows.total_count, subset_run.rows

    def expand_values(values: Floats) -> Floats:
        expanded = np.full((total_count, *values.shape[1:]), np.nan)
        expanded[rows] = values
        return expanded

    assert run.request.by
    is_numeric = run.context.prepared_table[run.request.by].kind == "numeric"
    value = format_expression(Constant(float(group.level) if is_numeric else group.level))
    step = Step("filter", value=f"{quote_name(run.request.by)} == {value}")
    dropped_counts = ((step.operation.removal_reason, total_count - len(rows)), *split.dropped_counts)
    uncorrected = subset_run.uncorrected_predicted
    return replace(
        subset_run,
        request=replace(subset_run.request, steps=(*run.request.steps, step)),
        dataset=run.dataset,
        rows=replace(
            split,
            total_count=total_count,
            train=rows[split.train],
            test=rows[split.test],
            dropped_counts=dropped_counts,
        ),
        observed=run.observed if subset_run.classes == run.classes else expand_values(subset_run.observed),
        predicted=expand_values(subset_run.predicted),
        uncorrected_predicted=None if uncorrected is None else expand_values(uncorrected),
        name=f"{subset_run.name} for {run.request.by} = {group.level}",
        id=f"{run.id}-{run.groups.index(group)}",
        cache={},
    )
