"""Summarizes the checks of the groups of a run with `Request.by`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from regstudio.core import formatting
from regstudio.core.task import Task
from regstudio.engine.diagnostics.checks.check import Check, SuggestedFix
from regstudio.engine.groups.group_runs import (
    format_group_name,
    get_group_run,
    list_fitted_groups,
    list_largest_groups,
)
from regstudio.engine.row_structure.series_terms import is_series_term_step, with_series_role
from regstudio.engine.run import Run

# The other groups are checked when they are opened.
MAX_CHECKED_GROUPS = 20
_SIGNIFICANCE_LEVEL = 0.01


def format_checked_groups(run: Run) -> str:
    count = len(list_fitted_groups(run))
    return (
        f"the {MAX_CHECKED_GROUPS} largest groups"
        if count > MAX_CHECKED_GROUPS
        else formatting.format_count(count, "group")
    )


def summarize_group_checks(
    run: Run, run_checks: Callable[[Run, Task], Sequence[Check]], task: Task
) -> list[Check]:
    """Return one check per id. It quotes the first group that warns, unless chance explains the warnings."""
    groups = list_largest_groups(run, MAX_CHECKED_GROUPS)
    scope = format_checked_groups(run)
    results: dict[str, list[tuple[str, Run, Check]]] = {}
    for index, group in enumerate(groups):
        subtask = task.create_subtask(index / len(groups), (index + 1) / len(groups))
        group_run = get_group_run(run, group, subtask)
        for check in run_checks(group_run, subtask):
            results.setdefault(check.id, []).append((format_group_name(run, group.level), group_run, check))
    checks = []
    for check_id, entries in results.items():
        warned = [entry for entry in entries if entry[2].level == "warn"]
        level, group_run, first = (warned or entries)[0]
        if not warned:
            checks.append(
                Check(check_id, "ok", f"Passed in {len(entries)} of {scope}. For {level}: {first.message}")
            )
            continue
        levels = formatting.format_list(entry[0] for entry in warned)
        if _is_chance_finding([entry[2] for entry in warned], len(entries)):
            message = f"Among {scope}, chance explains the warning for {levels}: {first.message}"
            checks.append(Check(check_id, "ok", message))
            continue
        subject = f"In {len(warned)} of {scope}" if len(warned) > 1 else f"For {level}"
        if any(check.message != first.message for _, _, check in warned):
            subject += f", such as {level}"
        rows = [check.rows for _, _, check in warned if check.rows is not None]
        checks.append(
            Check(
                check_id,
                "warn",
                f"{subject}: {first.message}",
                f"Found in {levels}." if len(warned) > 1 else first.evidence,
                "diagnostics",
                rows=np.concatenate(rows) if rows else None,
                suggested_fix=_apply_to_all_groups(first.suggested_fix, run, group_run),
            )
        )
    return checks


def _is_chance_finding(warnings: Sequence[Check], group_count: int) -> bool:
    """Return whether `warnings` are not significant by Simes' test over `group_count` groups."""
    p_values = sorted(check.p_value or 0.0 for check in warnings)
    return group_count > 1 and all(
        p_value * group_count / rank >= _SIGNIFICANCE_LEVEL for rank, p_value in enumerate(p_values, 1)
    )


def _apply_to_all_groups(fix: SuggestedFix | None, run: Run, group_run: Run) -> SuggestedFix | None:
    """Return `fix` for every group, or None if it depends on one group's rows or tuned parameters."""
    if fix is None or group_run.search:
        return None
    request, steps = run.request, group_run.request.steps
    added_steps = fix.request.steps[len(steps) :]
    if fix.request.steps[: len(steps)] != steps or not all(map(is_series_term_step, added_steps)):
        return None
    fixed = replace(
        fix.request, by=request.by, steps=request.steps + added_steps, target_type=request.target_type
    )
    return replace(fix, request=with_series_role(fixed, "by", str(request.by)) if added_steps else fixed)
