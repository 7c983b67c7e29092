"""The lasso and the elastic net: half the mean squared error, plus `l1 * |b|`, plus `l2 / 2 * b²`."""

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.task import Task
from regstudio.solvers.jit import compile_kernel
from regstudio.solvers.linalg.blocked import compute_gram, compute_squared_norms, make_spd_solver
from regstudio.solvers.linear.spectral_shrinkage import compute_ridge_path
from regstudio.solvers.linear.standardized_problem import MAX_REDUCED_COLUMNS, StandardizedProblem

_MAX_ROUNDS = 300
_PENALTY_RATIO = 4
# Keeps the step finite among dependent columns.
_DAMPING = 1e-11
_MIN_WORKING_SET = 32


def compute_elastic_net_path(
    problem: StandardizedProblem, l1: Floats, l2: Floats, task: Task, tolerance: float = 1e-11
) -> tuple[Floats, Mask]:
    """Return scaled coefficients and a convergence flag for each pair of `l1` and `l2`.

    It has converged once no step moves the predictions by `tolerance` standard deviations of the target.
    """
    width = problem.x.shape[1]
    path, converged = np.zeros((len(l1), width)), np.ones(len(l1), dtype=bool)
    if (is_ridge := l1 == 0).any():
        path[is_ridge] = compute_ridge_path(problem, l2[is_ridge], task)
    # Warm start: order by penalty ratio, then by decreasing strength.
    order = np.flatnonzero(~is_ridge)
    order = order[np.lexsort((-l1[order], np.round(np.log1p(l2[order] / l1[order]), 6)))]
    min_step = tolerance**2 * problem.variance
    coef = np.zeros(width)
    if width <= min(MAX_REDUCED_COLUMNS, problem.df) or (len(order) > 1 and width <= len(problem.x)):
        gram, xty = compute_gram(problem.x, task), problem.y @ problem.x
        path[order], converged[order] = solve_gram_path(gram, xty, l1[order], l2[order], coef, min_step, task)
        return path, converged
    squared_norms = compute_squared_norms(problem.x.T)
    penalty = np.abs(problem.y @ problem.x).max()
    for position, index in enumerate(order):
        task.report_progress(position / len(order))
        # Lower the penalty gradually, or the active set could exceed the rank of `x`.
        while penalty > _PENALTY_RATIO * l1[index]:
            penalty /= _PENALTY_RATIO
            coarse_step = max(min_step, 1e-4 * penalty**2 / squared_norms.max())
            _solve_wide(problem, squared_norms, penalty, l2[index], coef, coarse_step, task)
        penalty = l1[index]
        converged[index] = _solve_wide(problem, squared_norms, l1[index], l2[index], coef, min_step, task)
        path[index] = coef
    return path, converged


def _solve_wide(
    problem: StandardizedProblem,
    squared_norms: Floats,
    l1: float,
    l2: float,
    coef: Floats,
    min_step: float,
    task: Task,
) -> bool:
    """Solve on a working set, adding the worst KKT violators until none remain. Return convergence."""
    x, y = problem.x, problem.y
    working = np.flatnonzero(coef)
    residuals = y - x[:, working] @ coef[working]
    exact, converged = not len(working), True
    for _ in range(_MAX_ROUNDS):
        excess = np.maximum(np.abs(residuals @ x) - l1, 0) ** 2
        excess[working] = 0
        violators = np.flatnonzero(excess > min_step * (squared_norms + l2))
        if exact and not len(violators):
            return converged
        active = np.flatnonzero(coef)
        violators = violators[
            np.argsort(-excess[violators] / squared_norms[violators])[: max(_MIN_WORKING_SET, len(active))]
        ]
        working = np.union1d(active, violators)
        columns, working_coef = x[:, working], coef[working]
        # While many columns are still joining, a rough solution tells as much about the next ones.
        exact = len(violators) <= 2 + len(active) // 16
        step = (
            min_step if exact else max(min_step, 1e-3 * np.max(excess[violators] / squared_norms[violators]))
        )
        _, (converged,) = solve_gram_path(
            compute_gram(columns, task), y @ columns, np.array([l1]), np.array([l2]), working_coef, step, task
        )
        coef[working] = working_coef
        residuals = y - columns @ working_coef
    return False


def solve_gram_path(
    gram: Floats, xty: Floats, l1: Floats, l2: Floats, coef: Floats, min_step: float, task: Task
) -> tuple[Floats, Mask]:
    path, converged = np.empty((len(l1), len(coef))), np.ones(len(l1), dtype=bool)
    sweeps = min(1000, 50 + 10**6 // (1 + len(coef) ** 2), 2 + 10**9 // (1 + len(coef) ** 2))
    index = rounds = 0
    while index < len(l1):
        task.check_cancelled()
        next_index = _run_coordinate_descent(gram, xty, l1, l2, coef, path, index, sweeps, min_step)
        rounds = rounds + 1 if next_index == index else 0
        index = next_index
        if rounds == _MAX_ROUNDS:
            path[index], converged[index] = coef, False
            index, rounds = index + 1, 0
        elif index < len(l1):
            _solve_active_set(gram, xty, l1[index], l2[index], coef, task)
    return path, converged


def _solve_active_set(gram: Floats, xty: Floats, l1: float, l2: float, coef: Floats, task: Task) -> None:
    """Take Newton steps with the signs fixed, since coordinate descent is slow on correlated columns.

    A coefficient that would change its sign on the way stops at zero and leaves.
    """
    while len(active := np.flatnonzero(coef)):
        task.check_cancelled()
        values, hessian = coef[active], gram[np.ix_(active, active)]
        neg_gradient = xty[active] - hessian @ values - l2 * values - l1 * np.sign(values)
        hessian[np.diag_indices_from(hessian)] += l2 + _DAMPING * hessian.diagonal()
        step = make_spd_solver(hessian, task)(neg_gradient)
        crossing = np.flatnonzero(values * (values + step) < 0)
        if not len(crossing):
            coef[active] += step
            return
        fractions = -values[crossing] / step[crossing]
        # A projected line search past the first zero crossing often saves many solves.
        fraction = 1.0
        while fraction > fractions.min():
            delta = fraction * step
            delta[crossing] = np.where(fractions <= fraction, -values[crossing], delta[crossing])
            if delta @ (hessian @ delta / 2 - neg_gradient) < 0:
                break
            fraction /= 2
        else:
            delta = fractions.min() * step
            delta[crossing[fractions.argmin()]] = -values[crossing[fractions.argmin()]]
        coef[active] += delta


@compile_kernel(fastmath={"contract"})
def _run_coordinate_descent(
    gram: Floats,
    xty: Floats,
    l1: Floats,
    l2: Floats,
    coef: Floats,
    path: Floats,
    first: int,
    sweeps: int,
    min_step: float,
) -> int:
    """Fill `path` from row `first`, and return the first row that `sweeps` sweeps did not settle."""
    width = len(coef)
    neg_gradient = np.empty(width)
    for index in range(first, len(l1)):
        for k in range(width):
            neg_gradient[k] = xty[k]
        for j in range(width):
            value = coef[j]
            if value != 0:
                for k in range(width):
                    neg_gradient[k] -= gram[j, k] * value
        max_change = 0.0
        for _ in range(sweeps):
            max_change = 0.0
            for j in range(width):
                square = gram[j, j]
                rho = neg_gradient[j] + square * coef[j]
                # The margin keeps out a copy of a column in use, whose slope is l1 but for rounding.
                excess = abs(rho) - l1[index]
                is_active = excess > 1e-12 * l1[index] and square > 0
                value = np.copysign(excess, rho) / (square + l2[index]) if is_active else 0.0
                change = value - coef[j]
                if change != 0:
                    coef[j] = value
                    max_change = max(max_change, change * change * square)
                    for k in range(width):
                        neg_gradient[k] -= gram[j, k] * change
            if max_change <= min_step:
                break
        if max_change > min_step:
            return index
        for k in range(width):
            path[index, k] = coef[k]
    return len(l1)
