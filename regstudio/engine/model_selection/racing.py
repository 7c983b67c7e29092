"""Stops a model whose first folds show it clearly behind another run. No clock is read, so results repeat."""

from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.model_selection.cross_validation import SplitResults
from regstudio.engine.model_selection.fold_jobs import FoldJob, FoldResult, run_fold_jobs
from regstudio.engine.run import Run

# By how many standard errors a model must be behind after one fold, and after two, for it to be unlikely to
# tie with the leader over all folds, and for it to be unlikely to beat the leader.
_MIN_Z_SCORES_FOR_NO_TIE = (3.0, 3.0)
_MIN_Z_SCORES_FOR_NO_WIN = (2.0, 1.65)
_MIN_RELATIVE_GAP = 0.01
_MIN_INDEPENDENT_ROWS = 30
# The fraction of the loss differences that is clipped at each end for the standard error.
_WINSORIZED_FRACTION = 0.01
# From this many rows, a forest is first judged on one fold with this many trees.
_MIN_PILOT_ROWS = 2_000
_PILOT_TREE_COUNT = 16


@dataclass(frozen=True, eq=False)
class Race:
    # The best run of the comparison so far.
    leader: Run
    # The complexity of the simplest run that is tied with `leader`.
    recommended_complexity: int


def race_first_folds(context: FitContext, race: Race, task: Task) -> SplitResults:
    """Return the results of up to two folds, or raise InputError if the leader is clearly better on them."""
    leader, folds, results = race.leader, context.rows.folds, dict[tuple[int, int], FoldResult]()
    assert folds
    is_comparable = leader.classes == context.classes and np.array_equal(
        leader.rows.train, context.rows.train
    )
    if not is_comparable or len(context.rows.train) < _MIN_INDEPENDENT_ROWS * folds.count:
        return results
    is_recommended_if_tied = context.spec.complexity <= race.recommended_complexity
    min_z_scores = _MIN_Z_SCORES_FOR_NO_TIE if is_recommended_if_tied else _MIN_Z_SCORES_FOR_NO_WIN
    # The latest time-ordered folds have the most training rows, so they are the most like the final fit.
    order = range(folds.count)[:: -1 if folds.is_time_ordered else 1]
    if pilot_params := _list_pilot_params(context):
        jobs = (FoldJob([params], folds, 0, (order[0],)) for params in pilot_params)
        half, whole = (_run_job(context, job, task.without_progress()) for job in jobs)
        # An average's excess loss is inversely proportional to its size, so this estimates an infinite one.
        predicted = np.array([whole.predictions[0], half.predictions[0]])
        extent = f"{_PILOT_TREE_COUNT} trees on 1 fold"
        _raise_if_behind(context, leader, whole.test_indices, predicted, (2, -1), min_z_scores[0], extent)
    for index, (fold, min_z_score) in enumerate(zip(order, min_z_scores, strict=False)):
        job = FoldJob([context.params], folds, 0, (fold,))
        results[0, fold] = _run_job(context, job, task.create_subtask(index / 2, (index + 1) / 2))
        indices = np.concatenate([result.test_indices for result in results.values()])
        predicted = np.concatenate([result.predictions for result in results.values()], axis=1)
        if not np.isfinite(predicted).all():
            break
        extent = formatting.format_count(index + 1, "fold")
        _raise_if_behind(context, leader, indices, predicted, (1,), min_z_score, extent)
    return results


def _list_pilot_params(context: FitContext) -> list[Params]:
    """Return the parameters of two small forests, the second twice the first, or none if they save little."""
    is_large_forest = context.spec.tags.is_forest and context.params["n_estimators"] >= 4 * _PILOT_TREE_COUNT
    if not is_large_forest or len(context.rows.train) < _MIN_PILOT_ROWS:
        return []
    return [
        {**context.params, "n_estimators": count} for count in (_PILOT_TREE_COUNT // 2, _PILOT_TREE_COUNT)
    ]


def _raise_if_behind(
    context: FitContext,
    leader: Run,
    indices: Ints,
    predicted: Floats,
    coefficients: tuple[int, ...],
    min_z_score: float,
    extent: str,
) -> None:
    """Raise InputError if the loss on the training rows `indices` is clearly above that of `leader`.

    The loss is the linear combination, with `coefficients`, of the losses of the rows of `predicted`.
    """
    assert leader.cv_predicted is not None
    if not np.isfinite(predicted).all():
        return
    rows = context.rows.train[indices]
    weights = context.get_weights(rows)
    weights = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
    stacked = np.array([*predicted, leader.cv_predicted[0, indices]])
    all_losses = context.scorer.compute_losses(context.get_scored_targets(rows), stacked, weights)
    losses, leader_losses = np.array(coefficients) @ all_losses[:-1], all_losses[-1]
    loss, leader_loss = float(losses @ weights), float(leader_losses @ weights)
    groups = context.groups[rows] if context.groups is not None else np.arange(len(rows))
    has_gap = loss > (1 + _MIN_RELATIVE_GAP) * leader_loss
    if has_gap and _is_significant(losses - leader_losses, weights, groups, min_z_score):
        score, leader_score = (
            formatting.format_number(context.scorer.to_score(value), 3) for value in (loss, leader_loss)
        )
        raise InputError(
            f"Stopped after {extent}, as it is slow and clearly behind: "
            f"{context.scorer.label} {score} against {leader_score} for {leader.name}. "
            "Fit it alone to see its full score.",
            code="validation_failed",
        )


def _run_job(context: FitContext, job: FoldJob, task: Task) -> FoldResult:
    results: list[FoldResult] = []
    run_fold_jobs(context, [job], lambda _, result: results.append(result), task)
    return results[0]


def _is_significant(differences: Floats, weights: Floats, groups: Ints, min_z_score: float) -> bool:
    """Return whether the mean of `differences` exceeds `min_z_score` cluster-robust standard errors."""
    # Otherwise one extreme error would protect a model, by inflating the standard error.
    clipped = np.clip(
        differences, *np.quantile(differences, [_WINSORIZED_FRACTION, 1 - _WINSORIZED_FRACTION])
    )
    mean = clipped @ weights
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], (clipped - mean) * weights)
    return len(totals) >= _MIN_INDEPENDENT_ROWS and bool(mean > min_z_score * np.linalg.norm(totals))
