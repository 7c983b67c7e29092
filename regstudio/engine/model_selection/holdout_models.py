"""Held-out rows for evaluating a run, each set paired with a model that was fitted without it."""

from dataclasses import dataclass, replace

from regstudio.core.arrays import Ints
from regstudio.core.task import Task
from regstudio.data.dataset import Dataset
from regstudio.data.steps import apply_steps
from regstudio.engine.fold_fitting import fit_fold
from regstudio.engine.model_selection.learning_curve import get_folds
from regstudio.engine.run import Run
from regstudio.models.spec import DataSummary

_MAX_FOLDS = 10
_TARGET_ROW_COUNT = 2_000
_REFIT_TIME_BUDGET = 1.5


@dataclass(frozen=True, eq=False)
class Holdout:
    # The run itself, or a copy whose pipeline and model were refitted without `test_indices`.
    model: Run
    # All rows, after the preparation steps as fitted for `model`.
    table: Dataset
    test_indices: Ints
    train_indices: Ints


def build_holdouts(run: Run, task: Task) -> list[Holdout]:
    """Return the test set, or else refit folds up to `_TARGET_ROW_COUNT` rows or `_REFIT_TIME_BUDGET`."""
    if len(run.rows.test):
        return [Holdout(run, run.table, run.rows.test, run.rows.train)]
    context, train, params = run.context, run.rows.train, run.analysis_params
    folds = get_folds(context, _MAX_FOLDS)
    observed = run.observed[train]
    summary = DataSummary(
        len(train), len(run.pipeline.design.names), float(observed.min()), float(observed.max())
    )
    max_refits = int(_REFIT_TIME_BUDGET / (run.spec.estimate_cost(summary, params) + 1e-3))
    fold_count = max(1, min(folds.count, max_refits, -(-_TARGET_ROW_COUNT * folds.count // len(train))))

    def refit_fold(fold: int, subtask: Task) -> Holdout:
        train_indices, test_indices = (train[indices] for indices in folds.get_split(0, fold))
        fold_data = context.build_fold(train_indices, test_indices[:0], subtask, params=params)
        pipeline, fitted = fit_fold(context, fold_data, params, subtask)
        model = replace(run, pipeline=pipeline, fitted=fitted, cache={})
        return Holdout(
            model,
            apply_steps(run.dataset, run.request.steps, train_indices).table,
            test_indices,
            train_indices,
        )

    # Use the last folds, which have the most training rows under time-ordered validation.
    return task.map(refit_fold, range(folds.count - fold_count, folds.count))
