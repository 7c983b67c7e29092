"""Out-of-fold predictions for one set of parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core import limits
from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_fitting import needs_retransformation
from regstudio.engine.model_selection.fold_jobs import FoldJob, FoldResult, run_fold_job, run_fold_jobs
from regstudio.engine.preprocessing.retransformation import estimate_leave_one_out_means
from regstudio.engine.splits import Folds

# The closed form only approximates each fold's retransformation, so smaller tables are refitted per row.
_MAX_REFITTED_ROWS = 100

# Keyed by (repeat, fold).
type SplitResults = Mapping[tuple[int, int], FoldResult]


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Predictions per repeat and training row, in original units. NaN where a row is never held out."""

    predicted: Floats
    # `predicted` without the retransformation, if there is one.
    uncorrected: Floats | None

    @staticmethod
    def create_empty(context: FitContext, folds: Folds) -> OutOfFold:
        predicted = np.full((*folds.assignment.shape, *context.prediction_shape), np.nan)
        return OutOfFold(predicted, predicted.copy() if needs_retransformation(context) else None)

    def store_result(
        self, repeat: int, fold_result: FoldResult, candidates: Ints | int, columns: Ints | slice
    ) -> None:
        """Copy the entries of `fold_result` at (`candidates`, `columns`)."""
        indices = fold_result.test_indices[columns]
        self.predicted[repeat, indices] = fold_result.predictions[candidates, columns]
        if self.uncorrected is not None and fold_result.uncorrected is not None:
            self.uncorrected[repeat, indices] = fold_result.uncorrected[candidates, columns]


def cross_validate(context: FitContext, folds: Folds, params: Params, task: Task) -> Floats:
    """Return out-of-fold predictions in original units, with shape (repeats, training rows)."""
    return predict_out_of_fold(context, folds, params, task).predicted


def predict_out_of_fold(
    context: FitContext, folds: Folds, params: Params, task: Task, completed: SplitResults | None = None
) -> OutOfFold:
    """`completed` holds the splits that were already fitted with `params`."""
    if closed_form := predict_leave_one_out(context, folds, [params], task):
        result = OutOfFold.create_empty(context, folds)
        for repeat in range(len(folds.assignment)):
            result.store_result(repeat, closed_form, 0, slice(None))
        return result
    validate_fold_count(folds)
    return predict_splits(context, folds, [params] * len(folds.list_splits()), task, completed)


def predict_splits(
    context: FitContext,
    folds: Folds,
    split_params: Sequence[Params],
    task: Task,
    completed: SplitResults | None = None,
) -> OutOfFold:
    """Fit each of `folds.list_splits()` with its own entry of `split_params`."""
    result, completed = OutOfFold.create_empty(context, folds), completed or {}
    jobs = [
        FoldJob([params], folds, repeat, (fold,))
        for params, (repeat, fold) in zip(split_params, folds.list_splits(), strict=True)
        if (repeat, fold) not in completed
    ]

    def store_result(repeat: int, fold_result: FoldResult) -> None:
        if not np.isfinite(fold_result.predictions).all():
            raise InputError(
                fold_result.error_message or "Its predictions for held-out rows were not finite.",
                code="validation_failed",
            )
        result.store_result(repeat, fold_result, 0, slice(None))

    for (repeat, _), fold_result in completed.items():
        store_result(repeat, fold_result)
    run_fold_jobs(context, jobs, lambda index, outcome: store_result(jobs[index].repeat, outcome), task)
    return result


def predict_leave_one_out(
    context: FitContext, folds: Folds, candidates: Sequence[Params], task: Task
) -> FoldResult | None:
    """Return closed-form leave-one-out predictions from one fit per candidate, or None if unavailable."""
    train, is_corrected = context.rows.train, needs_retransformation(context)
    if (
        folds.count < len(train)
        or context.has_stateful_preprocessing
        or not context.spec.predict_leave_one_out
    ):
        return None
    if is_corrected and len(train) <= _MAX_REFITTED_ROWS:
        return None
    fold_data, values = context.build_fold(train, train[:0]), np.empty((len(candidates), len(train)))
    for index, params in enumerate(candidates):
        closed_form = context.spec.predict_leave_one_out(fold_data.training_data, params, task)
        if closed_form is None or np.isnan(closed_form).all():
            return None
        values[index] = closed_form
    predicted = uncorrected = fold_data.pipeline.to_original_units(values)
    if is_corrected and (transform := fold_data.pipeline.target_transform):
        observed, weights = context.observed[train], fold_data.training_data.row_weights
        predicted = uncorrected.copy()
        for index, is_finite in enumerate(np.isfinite(values)):
            predicted[index, is_finite] = estimate_leave_one_out_means(
                transform, observed[is_finite], values[index, is_finite], weights[is_finite]
            )
    # Rows without a closed form, such as the only row of a level, are refitted.
    for index, row in np.argwhere(np.isnan(values)).tolist():
        job = FoldJob([candidates[index]], folds, 0, (int(folds.assignment[0, row]),))
        fold_result = run_fold_job(context, job, task.without_progress())
        predicted[index, row] = fold_result.predictions[0, 0]
        if fold_result.uncorrected is not None:
            uncorrected[index, row] = fold_result.uncorrected[0, 0]
    if not np.isfinite(predicted).all():
        return None
    return FoldResult(np.arange(len(train)), predicted, uncorrected=uncorrected if is_corrected else None)


def validate_fold_count(folds: Folds) -> None:
    hint = "With these settings each fold is a fit of its own, so use 5 or 10 folds."
    limits.require_within_limit(len(folds.assignment) * folds.count, limits.MAX_FOLDS, "folds", hint)
