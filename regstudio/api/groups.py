"""The groups of a run that was fitted with `by`, as Python objects and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.groups.coefficients import VALUE_NAMES, compute_group_coefficients
from regstudio.engine.groups.differences import compute_group_test, compute_term_differences
from regstudio.engine.groups.group_runs import get_group_run, get_subset_run, list_fitted_groups
from regstudio.engine.run import Run
from regstudio.models.registry import DEFAULT_MODEL_ID, get_model


class GroupMapping[Value](Mapping[str, Value]):
    """Maps each fitted level to `wrap` of its run, which is built on access."""

    def __init__(self, run: Run, jobs: int, wrap: Callable[[Run], Value]) -> None:
        self._run, self._jobs, self._wrap = run, jobs, wrap
        self._groups = {group.level: group for group in list_fitted_groups(run)}

    def __getitem__(self, level: object) -> Value:
        # A number also selects the level that is written like it.
        text = level if isinstance(level, str) else str(level).removesuffix(".0")
        return self._wrap(get_group_run(self._run, self._groups[text], Task(jobs=self._jobs)))

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __repr__(self) -> str:
        return f"<{len(self):,} groups by {self._run.request.by!r}: {list(self)[:10]}>"


def get_group_coefficient_columns(run: Run, task: Task) -> dict[str, Any] | None:
    """Return the columns of a table with a row per group and term that has an estimate."""
    if (table := compute_group_coefficients(run, task)) is None:
        return None
    rows, columns = np.nonzero(~np.isnan(table.values["estimate"]))
    return {
        "level": [table.levels[row] for row in rows],
        "term": [table.terms[column] for column in columns],
        **{name: table.values[name][rows, columns] for name in VALUE_NAMES},
    }


def serialize_group_test(run: Run, task: Task) -> dict[str, Any] | None:
    result = compute_group_test(run, task) if run.groups else None
    return {"method": result.method, **asdict(result.test)} if result else None


def serialize_groups(
    run: Run, task: Task, serialize_estimates: Callable[[Run, Task], dict[str, Any]]
) -> dict[str, Any]:
    """Return the keys that `by` adds to a run's JSON document. `serialize_estimates` adds to a group's."""
    # Plain least squares has nothing to add that is worth refitting each group of a batch.
    has_estimates = run.spec is not get_model(DEFAULT_MODEL_ID)
    columns, records = get_group_coefficient_columns(run, task) or {}, dict[str, list[dict[str, Any]]]()
    for values in zip(*columns.values(), strict=True):
        record = dict(zip(columns, values, strict=True))
        records.setdefault(record.pop("level"), []).append(record)
    return {
        "by": run.request.by,
        "groups": [
            {
                "level": group.level,
                "rows": group.row_count,
                "reason": group.reason or None,
                "metrics": group.metrics and asdict(group.metrics, dict_factory=_drop_unset_scores),
                "params": None if group.reason else (group.run or run).fitted.params,
                "coefficients": records.get(group.level),
                **(
                    serialize_estimates(get_subset_run(run, group, task), task)
                    if has_estimates and group.run
                    else {}
                ),
                "warnings": group.run.warnings if group.run else (),
            }
            for group in run.groups
        ],
        "group_test": serialize_group_test(run, task),
        "group_term_tests": [
            {"term": term, "statistic": test.statistic, "df": test.df[0], "p_value": test.p_value}
            for term, test in compute_term_differences(run, task).items()
        ],
    }


def _drop_unset_scores(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in items if value is not None or name in ("cv", "test")}
