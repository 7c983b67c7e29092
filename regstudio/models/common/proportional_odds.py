"""Brant's (1990) test that an ordinal model's slopes are the same at every threshold."""

from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.models.common.class_likelihood import fit_whitening
from regstudio.models.spec import TrainingData

_MAX_SLOPES = 600


@dataclass(frozen=True)
class WaldTest:
    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True, eq=False)
class BrantTest:
    overall: WaldTest
    by_term: dict[str, WaldTest]
    # Rows × thresholds: P(class <= k) under a separate binary fit per threshold.
    cumulative_probabilities: Floats


def compute_brant_test(problem: TrainingData, link: str, task: Task) -> BrantTest | None:
    """Return None if a threshold's binary fit is separated, or the slopes are too many to compare."""
    from regstudio.solvers.classes.cumulative import compute_cdf, compute_density, fit_cumulative

    whitening, present = fit_whitening(problem, task), np.unique(problem.y)
    split_count, rank = len(present) - 1, whitening.basis.shape[1]
    if split_count < 2 or not 0 < split_count * rank <= _MAX_SLOPES:
        return None
    x = whitening.transform_rows(problem.x, task)
    fits = task.map(
        lambda code, subtask: fit_cumulative(x, (problem.y > code) * 1, problem.weights, link, subtask),
        present[:-1],
    )
    if any(fit.diverging_step is not None or not fit.converged for fit in fits):
        return None
    design = np.column_stack([np.ones(len(x)), -x])
    etas = np.array([design @ fit.parameters for fit in fits])
    below, above = (np.maximum(compute_cdf(link, sign * etas), 1e-300) for sign in (1, -1))
    # A row's score for a split is `factors` times its binary residual.
    factors = compute_density(link, etas) / (below * above)
    moments = np.empty((split_count, split_count, rank + 1, rank + 1))
    for first, second in combinations_with_replacement(range(split_count), 2):
        task.check_cancelled()
        weights = problem.row_weights * factors[first] * factors[second] * below[first] * above[second]
        moments[first, second] = moments[second, first] = (design.T * weights) @ design
    inverses = [np.linalg.pinv(moments[index, index])[1:] for index in range(split_count)]
    covariance = np.empty((split_count, rank, split_count, rank))
    for first, second in product(range(split_count), repeat=2):
        covariance[first, :, second] = inverses[first] @ moments[first, second] @ inverses[second].T
    slopes = np.concatenate([fit.parameters[1:] for fit in fits])

    def test_slopes(selection: Floats) -> WaldTest:
        from scipy import special

        contrasts = np.kron(np.diff(np.eye(split_count), axis=0), selection)
        differences = contrasts @ slopes
        variance = contrasts @ covariance.reshape(len(slopes), -1) @ contrasts.T
        statistic = max(float(differences @ np.linalg.pinv(variance, hermitian=True) @ differences), 0.0)
        return WaldTest(statistic, len(differences), float(special.chdtrc(len(differences), statistic)))

    by_term = {}
    for term in problem.terms:
        task.check_cancelled()
        rows = whitening.basis[list(term.columns)]
        if len(rows := rows[rows.any(axis=1)]):
            by_term[term.name] = test_slopes(np.linalg.qr(rows.T)[0].T)
    return BrantTest(test_slopes(np.eye(rank)), by_term, below.T)
