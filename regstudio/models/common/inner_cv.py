"""Inner cross-validation, which a model runs within one fit to resolve an "auto" parameter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.models.spec import TrainingData

_FOLD_COUNT = 5
_TIME_BLOCK_COUNT = 20
# Larger data sets are subsampled, because more rows rarely change the selected value.
MAX_INNER_CV_ROWS = 100_000


def make_inner_folds(problem: TrainingData) -> list[tuple[Ints, Ints]]:
    """Return (train, test) row indices per fold, omitting zero-weight rows and never splitting a group."""
    indices = np.arange(len(problem.y)) if problem.weights is None else np.flatnonzero(problem.weights)
    rng = np.random.default_rng(problem.seed)
    if len(indices) > MAX_INNER_CV_ROWS:
        indices = np.sort(rng.choice(indices, MAX_INNER_CV_ROWS, replace=False))
    group_ids = np.arange(len(indices))
    if problem.groups is not None and np.ptp(problem.groups[indices]):
        group_ids = np.unique(problem.groups[indices], return_inverse=True)[1]
    group_count = int(group_ids.max()) + 1
    if group_count < 2:
        return []
    fold_ids = (rng.permutation(group_count) % _FOLD_COUNT)[group_ids]
    return [
        (indices[fold_ids != fold], indices[fold_ids == fold])
        for fold in range(min(_FOLD_COUNT, group_count))
    ]


def group_dependent_rows(problem: TrainingData) -> TrainingData | None:
    """Return `problem` with `groups` that inner folds must keep whole, or None if its rows are independent.

    Leave-one-out on dependent rows favors settings that memorize a group or the neighbors in time.
    Without a group column, the groups are blocks of consecutive times.
    """
    # A detected subject column may have missing values, with the code -1.
    groups = None if problem.groups is None else problem.groups + 1
    if groups is None and problem.times is not None:
        _, time_indices = np.unique(problem.times, return_inverse=True)
        groups = time_indices * _TIME_BLOCK_COUNT // (time_indices.max() + 1)
    if groups is None or not 1 < np.count_nonzero(np.bincount(groups)) < len(groups):
        return None
    return replace(problem, groups=groups)


def order_by_random_group(groups: Ints, seed: int) -> Ints:
    """Return a random order of the row indices in which each group is contiguous."""
    return np.argsort(np.random.default_rng(seed).permutation(groups.max() + 1)[groups], kind="stable")


def compute_inner_errors(
    problem: TrainingData, predict: Callable[[TrainingData, Floats], Floats], max_scored_rows: int
) -> Floats:
    """Return each candidate's weighted squared error over the inner folds, or infinity if it failed.

    `predict(training_problem, x)` returns one row of predictions per candidate.
    """
    errors, weights = [], problem.row_weights
    for train, test in make_inner_folds(problem):
        test = test[:: 1 + _FOLD_COUNT * len(test) // max_scored_rows]
        residuals = predict(problem.take_rows(train), problem.x[test]) - problem.y[test]
        errors.append(np.square(residuals) @ weights[test])
    total: Floats = np.nan_to_num(np.sum(errors, axis=0), nan=np.inf)
    return total
