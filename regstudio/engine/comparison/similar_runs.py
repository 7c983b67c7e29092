"""Finds linear models whose out-of-fold predictions are nearly identical, so that one row can list them."""

from collections.abc import Mapping

import numpy as np

from regstudio.core.task import Task
from regstudio.engine.comparison.leaderboard import Leaderboard
from regstudio.engine.run import Run
from regstudio.models.registry import BASELINE_MODEL_ID

# Each listed run, with the runs that it represents.
type SimilarRuns = Mapping[Run, tuple[Run, ...]]

# The root mean squared difference between two runs' predictions, relative to their RMSE.
_MAX_RELATIVE_DIFFERENCE = 0.1
_MIN_GROUP_SIZE = 3


def find_similar_runs(leaderboard: Leaderboard, task: Task) -> SimilarRuns:
    """The simplest run represents its group. The best and the recommended run are represented by no other."""
    prominent = (leaderboard.recommended, leaderboard.best)
    runs = [
        entry.run
        for entry in leaderboard.entries
        if entry.is_current and entry.run.spec.tags.is_linear and entry.run.request.model != BASELINE_MODEL_ID
    ]
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: (run not in prominent, run.spec.complexity)):
        task.check_cancelled()
        if run not in prominent and (group := next((g for g in groups if _is_group_member(run, g)), None)):
            group.append(run)
        else:
            groups.append([run])
    return {group[0]: tuple(group[1:]) for group in groups if len(group) >= _MIN_GROUP_SIZE}


def _is_group_member(run: Run, group: list[Run]) -> bool:
    """Runs with different formulas, or of the same model, were fitted to be compared and stay apart."""
    first = group[0]
    if run.request.terms != first.request.terms or any(run.request.model == r.request.model for r in group):
        return False
    assert run.cv_predicted is not None and first.cv_predicted is not None and first.metrics.cv
    mean_squared_difference = np.nanmean(np.square(run.cv_predicted - first.cv_predicted))
    return bool(mean_squared_difference <= (_MAX_RELATIVE_DIFFERENCE * first.metrics.cv.rmse) ** 2)
