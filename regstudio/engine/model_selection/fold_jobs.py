"""Fold jobs, which fit a group of candidates on one split, on a local thread or a cluster worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.engine.fit_context import FitContext
from regstudio.engine.fold_fitting import predict_fold
from regstudio.engine.model_selection.cluster import run_on_cluster
from regstudio.engine.preprocessing.design import allocate_matrix_buffer
from regstudio.engine.splits import Folds

# Each job holds a copy of the design matrix, so jobs on a large table run sequentially with all cores.
_MAX_CONCURRENT_CELLS = 150_000_000


@dataclass(frozen=True, eq=False)
class FoldJob:
    candidates: Sequence[Params]
    folds: Folds
    repeat: int
    test_folds: tuple[int, ...]

    def get_split(self) -> tuple[Ints, Ints]:
        return self.folds.get_split(self.repeat, *self.test_folds)


@dataclass(frozen=True, eq=False)
class FoldResult:
    # Indices into the training rows. `predictions` has one row per candidate, NaN if its fit failed.
    test_indices: Ints
    predictions: Floats
    error_message: str | None = None
    # `predictions` without the retransformation, if there is one.
    uncorrected: Floats | None = None


def run_fold_job(context: FitContext, job: FoldJob, task: Task, buffer: Floats | None = None) -> FoldResult:
    train_indices, test_indices = job.get_split()
    try:
        fold_data = context.build_fold(
            context.rows.train[train_indices],
            context.rows.train[test_indices],
            task,
            buffer,
            params=job.candidates[0],
        )
        predictions, uncorrected = predict_fold(context, fold_data, job.candidates, task)
    except InputError as error:
        shape = len(job.candidates), len(test_indices), *context.prediction_shape
        return FoldResult(test_indices, np.full(shape, np.nan), str(error))
    return FoldResult(test_indices, predictions, uncorrected=uncorrected)


def run_fold_jobs(
    context: FitContext, jobs: Sequence[FoldJob], on_result: Callable[[int, FoldResult], None], task: Task
) -> None:
    """Run `jobs` and call `on_result(job_index, result)` for each, in any order and on any thread."""
    if task.scheduler:
        run_on_cluster(run_fold_job, context, jobs, on_result, task)
        return
    cell_count = context.data_summary.row_count * max(1, context.data_summary.column_count)
    max_concurrent = max(1, _MAX_CONCURRENT_CELLS // cell_count)
    # Sequential jobs reuse one buffer, because allocating a large matrix is slower than filling it.
    buffer = allocate_matrix_buffer(cell_count) if max_concurrent == 1 else None
    task.map(
        lambda index, subtask: on_result(index, run_fold_job(context, jobs[index], subtask, buffer)),
        range(len(jobs)),
        max_concurrent,
    )
