"""Sandwich covariance estimators: heteroskedasticity-consistent, clustered and HAC.

Each function returns the meat matrix in a factor's whitened coordinates, where the bread is the
identity. A row's score is its whitened predictors times `scores`: its weight times its residual.
"""

from collections.abc import Sequence

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import accumulate_gram, compute_eigh, compute_gram
from regstudio.solvers.linalg.row_blocks import Matrix, map_blocks
from regstudio.solvers.linear.least_squares import GramFactor


def compute_hc_meat(x: Matrix, factor: GramFactor, scores: Floats, task: Task) -> Floats:
    shape = len(scores), factor.rank
    return accumulate_gram(lambda rows: factor.whiten_rows(x[rows]) * scores[rows, None], shape, task)


def compute_cluster_meat(
    x: Matrix, factor: GramFactor, scores: Floats, clusterings: Sequence[Ints], task: Task
) -> Floats:
    """Return the meat for one or two clusterings. For two, their intersection's is subtracted once."""
    # Whitening is linear, so a matrix in memory is summed by cluster first, which leaves fewer rows.
    is_whitened = not isinstance(x, np.ndarray)
    columns = _compute_score_rows(x, factor, scores, task) if is_whitened else x[:]

    def compute_meat(codes: Ints) -> Floats:
        codes = codes.astype(np.intp)
        shape = int(codes.max()) + 1, columns.shape[1]
        require_memory(8 * shape[0] * shape[1], "Clustering the standard errors", "Choose hc1 instead.")
        totals = np.empty(shape, order="F")
        for index, values in enumerate(columns.T):
            task.check_cancelled()
            values = values if is_whitened else (values - factor.shift[index]) * scores
            totals[:, index] = np.bincount(codes, values)
        if is_whitened:
            return compute_gram(totals, task)
        sums = np.bincount(codes, scores)
        return accumulate_gram(
            lambda rows: totals[rows] @ factor.root[1:] + np.outer(sums[rows], factor.root[0]),
            (len(totals), factor.rank),
            task,
        )

    meat: Floats = np.sum([compute_meat(codes) for codes in clusterings], axis=0)
    if len(clusterings) == 2:
        pairs = clusterings[0].astype(np.int64) * (int(clusterings[1].max()) + 1) + clusterings[1]
        meat -= compute_meat(np.unique(pairs, return_inverse=True)[1])
    return meat


def compute_hac_meat(
    x: Matrix, factor: GramFactor, scores: Floats, order: Ints | slice, lags: int, task: Task
) -> Floats:
    """Return the Newey-West meat. The Gram matrix of moving-window sums gives the Bartlett weights."""
    score_rows = _compute_score_rows(x, factor, scores, task)
    windows = np.empty((len(scores) + lags, factor.rank), order="F")
    for column, values in enumerate(score_rows.T):
        task.check_cancelled()
        cumulative = np.cumsum(np.pad(values[order], (lags + 1, lags)))
        windows[:, column] = cumulative[lags + 1 :] - cumulative[: -lags - 1]
    return compute_gram(windows, task) / (lags + 1)


def compute_matrix_root(matrix: Floats, task: Task) -> Floats:
    """Return `root` such that `root @ root.T` equals `matrix`, which may be singular."""
    values, vectors = compute_eigh(matrix, task)
    root: Floats = vectors * np.sqrt(np.where(values > 1e-14 * values.max(initial=0.0), values, 0.0))
    return root


def _compute_score_rows(x: Matrix, factor: GramFactor, scores: Floats, task: Task) -> Floats:
    require_memory(16 * len(scores) * factor.rank, "This kind of standard error", "Choose hc3 instead.")
    return map_blocks(
        lambda rows: factor.whiten_rows(x[rows]) * scores[rows, None], x.shape, task, factor.rank
    )
