"""Maximizes Cox's partial likelihood by Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints, Mask
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.survival.partial_likelihood import PartialLikelihood
from regstudio.solvers.survival.risk_sets import CensoredTimes, RiskSets

_MAX_ITERATIONS, _MAX_HALVINGS = 60, 30
# In standard deviations of a column.
_STEP_TOLERANCE, _DIVERGENT_STEP = 1e-8, 1e-3
# Per unit of event weight.
_GAIN_TOLERANCE, _PIVOT_TOLERANCE, _MIN_EIGENVALUE = 1e-10, 1e-11, 1e-14


class CoxProblem:
    """The columns in risk-set order, centered within each stratum and divided by `scales`."""

    def __init__(self, x: Floats, outcome: CensoredTimes, offset: Floats | None, task: Task) -> None:
        require_memory(24 * x.size + 40 * x.shape[1] ** 2, "The Cox model", "Use fewer rows or columns.")
        self.risk_sets = sets = RiskSets(outcome)
        self.offset = np.zeros(len(x)) if offset is None else offset[sets.order]
        self.event_weight = float(sets.weights @ sets.events)
        self.x, self.scales = np.empty(x.shape, order="F"), np.ones(x.shape[1])
        starts = np.flatnonzero(np.diff(sets.strata, prepend=-1))
        sizes = np.diff(starts, append=len(x))
        for column in range(x.shape[1]):
            task.check_cancelled()
            values = x[:, column].take(sets.order)
            # Subtracting a row first makes a column that is constant within strata exactly zero.
            values -= np.repeat(values[starts], sizes)
            values -= np.repeat(np.add.reduceat(values, starts) / sizes, sizes)
            self.scales[column] = np.sqrt(values @ values / len(values)) or 1.0
            np.divide(values, self.scales[column], out=self.x[:, column])

    def evaluate_likelihood(self, scaled_coef: Floats) -> PartialLikelihood:
        return PartialLikelihood(self.risk_sets, self.x @ scaled_coef + self.offset)


@dataclass(frozen=True, eq=False)
class CoxFit:
    # In the columns' own units, and 0 where a column is not retained.
    coef: Floats
    # False for a column that is aliased within the risk sets.
    retained: Mask
    # Columns × retained columns, upper triangular. The inverse of the information is `root @ root.T`.
    root: Floats
    # True where the likelihood is monotone, so that the estimate is infinite.
    diverging: Mask
    converged: bool
    loglik: float
    null_loglik: float


def fit_cox(problem: CoxProblem, task: Task) -> CoxFit:
    """Fit `problem`, which must have at least one event."""
    from scipy import linalg

    x, coef = problem.x, np.zeros(problem.x.shape[1])
    likelihood = problem.evaluate_likelihood(coef)
    null_loglik, converged, was_flat = likelihood.loglik, False, False
    for iteration in range(_MAX_ITERATIONS):
        task.report_progress(iteration / (iteration + 3))
        means = likelihood.compute_risk_set_means(x, task)
        score, information = likelihood.compute_derivatives(x, means, task)
        del means
        if not iteration:
            retained = find_independent_columns(information / problem.event_weight, None, task)
        eigenvalues, eigenvectors = np.linalg.eigh(information[np.ix_(retained, retained)])
        root = np.zeros((len(coef), len(eigenvalues)))
        root[retained] = eigenvectors / np.sqrt(
            np.maximum(eigenvalues, _MIN_EIGENVALUE * problem.event_weight)
        )
        step = root @ (score @ root)
        # Steps shrink quadratically near a maximum. If they stay large as the gain vanishes, there is none.
        is_flat = bool(score @ step < _GAIN_TOLERANCE * problem.event_weight)
        if converged := bool(np.abs(step).max(initial=0) < _STEP_TOLERANCE or (is_flat and was_flat)):
            break
        was_flat = is_flat
        for halving in range(_MAX_HALVINGS):
            task.check_cancelled()
            trial = problem.evaluate_likelihood(coef + step / 2**halving)
            if trial.loglik >= likelihood.loglik - 1e-12 * (abs(likelihood.loglik) + problem.event_weight):
                coef, likelihood = coef + step / 2**halving, trial
                break
        else:
            break
    if retained.any():
        root[retained] = linalg.rq(root[retained], mode="r")
    diverging = np.abs(step) > _DIVERGENT_STEP * max(np.abs(step).max(initial=0), 1)
    return CoxFit(
        (coef if diverging.any() else coef + step) / problem.scales,
        retained,
        root / problem.scales[:, None],
        diverging,
        converged and not diverging.any(),
        likelihood.loglik,
        null_loglik,
    )


def find_independent_columns(matrix: Floats, column_mask: Mask | None, task: Task) -> Mask:
    """Return the columns in `column_mask` that earlier ones do not determine, by Cholesky elimination.

    `matrix` is a covariance matrix with entries of the order of 1.
    """
    retained = np.ones(len(matrix), bool) if column_mask is None else column_mask.copy()
    lower = np.zeros_like(matrix)
    for column in np.flatnonzero(retained).tolist():
        task.check_cancelled()
        residual = matrix[column:, column] - lower[column:, :column] @ lower[column, :column]
        retained[column] = residual[0] > _PIVOT_TOLERANCE
        if retained[column]:
            lower[column:, column] = residual / np.sqrt(residual[0])
    return retained


def compute_sandwich_factor(problem: CoxProblem, fit: CoxFit, clusters: Sequence[Ints], task: Task) -> Floats:
    """Return F such that Lin and Wei's robust covariance is `(fit.root @ F) @ (fit.root @ F).T`.

    `clusters` holds the codes of up to two clusterings. Two are combined as by Cameron, Gelbach and Miller.
    """
    residuals = problem.evaluate_likelihood(fit.coef * problem.scales).compute_score_residuals(
        problem.x, task
    )

    def sum_cluster_products(codes: Ints) -> Floats:
        sums = np.column_stack(
            [np.bincount(codes[problem.risk_sets.order], column) for column in residuals.T]
        )
        products: Floats = sums.T @ sums
        return products

    products = (
        np.sum(list(map(sum_cluster_products, clusters)), axis=0) if clusters else residuals.T @ residuals
    )
    if len(clusters) == 2:
        cells = np.ravel_multi_index(clusters, [codes.max() + 1 for codes in clusters])
        products -= sum_cluster_products(np.unique(cells, return_inverse=True)[1])
    root = fit.root * problem.scales[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(root.T @ products @ root)
    factor: Floats = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    return factor
