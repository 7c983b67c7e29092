"""Exact quantile regression: an interior-point method on the dual, finished on a vertex.

The dual maximises y'a over 0 <= a <= 1 with Q'a = (1 - tau) Q'1, and its multipliers are the coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Array, Floats, Ints
from regstudio.core.limits import require_memory
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import accumulate_gram, compute_squared_norms, make_spd_solver
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor, map_blocks, sum_blocks
from regstudio.solvers.linear.least_squares import GramFactor, compute_qr_factor

_MAX_ITER = 200
_GAP_TOLERANCE = 1e-11
_STEP_FRACTION = 0.9995
_MIN_REDUCTION_ROWS = 4000
_SIGNS = np.array([[1], [-1]], np.int8)


@dataclass(frozen=True, eq=False)
class QuantileFit:
    coef: Floats
    # The least-squares factor for the squared weights, which determines the aliased columns.
    factor: GramFactor
    converged: bool


def compute_pinball_loss(residuals: Floats, tau: float) -> Floats:
    return residuals * (tau - (residuals < 0))


@dataclass(frozen=True, eq=False)
class _Basis:
    """The weighted rows in coordinates in which the columns are orthonormal, made on demand."""

    x: Floats
    weights: Floats | None
    factor: GramFactor

    def __getitem__(self, rows: slice) -> Floats:
        whitened = self.factor.whiten_rows(self.x[rows])
        return whitened if self.weights is None else whitened * self.weights[rows, None]

    def take_rows(self, rows: Ints, task: Task) -> Floats:
        require_memory(16 * len(rows) * (self.factor.rank + 12), "Quantile regression", "Use fewer columns.")
        subset = _Basis(self.x[rows], None if self.weights is None else self.weights[rows], self.factor)
        return map_blocks(subset.__getitem__, subset.x.shape, task.without_progress(), self.factor.rank)

    def multiply_vector(self, coef: Floats, task: Task) -> Floats:
        shift, beta = self.factor.shift, self.factor.root @ coef
        values = map_blocks(
            lambda rows: (self.x[rows] - shift) @ beta[1:] + beta[0], self.x.shape, task.without_progress()
        )
        return values if self.weights is None else values * self.weights


def fit_quantile(
    x: Floats, y: Floats, weights: Floats | None, tau: float, intercept: bool, task: Task
) -> QuantileFit:
    """Minimize the weighted pinball loss at quantile `tau`."""
    require_memory(64 * len(y), "Quantile regression", "Use fewer rows.")
    if weights is not None and not weights.all():
        x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
    silent_task = task.without_progress()
    start = compute_qr_factor(
        x, y, None if weights is None else weights**2, silent_task, intercept
    ).solve_coefficients(task)
    factor, basis = start.factor, _Basis(x, weights, start.factor)
    residuals = (y - compute_linear_predictor(x, start.coef, silent_task)) * (
        1.0 if weights is None else weights
    )
    scale = float(np.abs(residuals).mean())
    if scale == 0 or not 0 < factor.rank < len(residuals):
        return QuantileFit(start.coef, factor, True)
    residuals /= scale
    change, converged = _solve_reduced(basis, residuals, tau, task) or _solve_interior_point(
        basis.take_rows(np.arange(len(y)), task), residuals, tau, task
    )
    change = _find_nearest_vertex(basis, residuals, tau, change, task)
    return QuantileFit(
        start.coef + scale * factor.unshift_coefficients(factor.root @ change), factor, converged
    )


def _solve_reduced(basis: _Basis, y: Floats, tau: float, task: Task) -> tuple[Floats, bool] | None:
    """Solve a tall problem by aggregating the rows clearly above, and clearly below, a pilot fit.

    The answer is exact if those rows keep their sides (Portnoy and Koenker), which is checked.
    """
    rows, rank, silent_task = len(y), basis.factor.rank, task.without_progress()
    band_size = int(2 * rank**0.5 * rows ** (2 / 3))
    if rows < _MIN_REDUCTION_ROWS or 2 * band_size > rows:
        return None
    signs = _estimate_residual_signs(basis, y, tau, band_size, task.create_subtask(0, 0.3))
    for attempt in range(4):
        free = np.flatnonzero(signs == 0)
        sums = sum_blocks(
            lambda block: (signs[block] == _SIGNS) @ np.column_stack([basis[block], y[block]]),
            basis.x.shape,
            silent_task,
        )
        coef, converged = _solve_interior_point(
            np.vstack([basis.take_rows(free, task), sums[:, :-1]]),
            np.append(y[free], sums[:, -1]),
            tau,
            silent_task,
        )
        task.report_progress(0.6 + 0.1 * attempt)
        crossed = signs * (y - basis.multiply_vector(coef, task)) < 0
        if converged and not crossed.any():
            return coef, True
        if crossed.sum() > band_size:
            break
        signs[crossed] = 0
    return None


def _estimate_residual_signs(basis: _Basis, y: Floats, tau: float, band_size: int, task: Task) -> Array:
    """Return each residual's sign under a pilot fit, or 0 for the `band_size` least certain rows."""
    leverage = map_blocks(
        lambda rows: compute_squared_norms(basis[rows]), basis.x.shape, task.without_progress()
    )
    # Rows of high leverage, such as those of a rare level, must all be in the pilot.
    probability = np.minimum(1.0, band_size / 4 * (1 / len(y) + leverage / basis.factor.rank))
    sample = np.flatnonzero(np.random.default_rng(0).random(len(y)) < probability)
    probability = probability[sample]
    coef, _ = _solve_interior_point(
        basis.take_rows(sample, task) / probability[:, None], y[sample] / probability, tau, task, 1e-4
    )
    distance = (y - basis.multiply_vector(coef, task)) / np.maximum(np.sqrt(leverage), 1e-300)
    limit = np.partition(np.abs(distance), band_size)[band_size]
    signs: Array = (distance > limit).astype(np.int8) - (distance < -limit)
    return signs


def _solve_interior_point(
    basis: Floats, y: Floats, tau: float, task: Task, tolerance: float = _GAP_TOLERANCE
) -> tuple[Floats, bool]:
    """Run Mehrotra's predictor-corrector method. The residuals are `above - below`."""
    rows, rank = basis.shape
    coef = np.zeros(rank)
    dual, slack = np.full(rows, 1 - tau), np.full(rows, tau)
    above, below = np.maximum(y, 0) + 0.1, np.maximum(-y, 0) + 0.1
    for iteration in range(_MAX_ITER):
        task.report_progress(1 - 0.9**iteration)
        gap = dual @ below + slack @ above
        if gap < tolerance * rows * min(tau, 1 - tau):
            return coef, True
        low_rate, high_rate = below / dual, above / slack
        weights = 1 / (low_rate + high_rate)
        solve = make_spd_solver(_compute_weighted_gram(basis, weights, task.without_progress()), task)
        residuals = above - below

        _, delta = _compute_direction(basis, solve, weights, residuals)
        d_below, d_above = -below - low_rate * delta, high_rate * delta - above
        primal_step = _compute_max_step(dual, delta, slack, -delta)
        dual_step = _compute_max_step(below, d_below, above, d_above)
        affine_gap = (dual + primal_step * delta) @ (below + dual_step * d_below)
        affine_gap += (slack - primal_step * delta) @ (above + dual_step * d_above)
        mu = (affine_gap / gap) ** 3 * gap / (2 * rows)
        low_term, high_term = (mu - delta * d_below) / dual, (mu + delta * d_above) / slack

        change, delta = _compute_direction(basis, solve, weights, residuals + low_term - high_term)
        d_below, d_above = low_term - below - low_rate * delta, high_term - above + high_rate * delta
        primal_step = _compute_max_step(dual, delta, slack, -delta)
        dual_step = _compute_max_step(below, d_below, above, d_above)
        dual, slack = dual + primal_step * delta, slack - primal_step * delta
        below, above = below + dual_step * d_below, above + dual_step * d_above
        coef = coef + dual_step * change
    return coef, False


def _compute_weighted_gram(basis: Floats, weights: Floats, task: Task) -> Floats:
    sqrt_weights = np.sqrt(weights)
    gram = accumulate_gram(lambda rows: basis[rows] * sqrt_weights[rows, None], basis.shape, task)
    # Where the solution is not unique the matrix tends to a singular one.
    gram[np.diag_indices_from(gram)] += 1e-15 * gram.diagonal().max()
    return gram


def _compute_direction(
    basis: Floats, solve: Callable[[Floats], Floats], weights: Floats, target: Floats
) -> tuple[Floats, Floats]:
    change = solve((weights * target) @ basis)
    return change, weights * (target - basis @ change)


def _compute_max_step(first: Floats, first_delta: Floats, second: Floats, second_delta: Floats) -> float:
    """Return a step size of at most 1 that keeps `first` and `second` positive."""
    max_rate = -min(float((first_delta / first).min()), float((second_delta / second).min()))
    return _STEP_FRACTION / max(max_rate, _STEP_FRACTION)


def _find_nearest_vertex(basis: _Basis, y: Floats, tau: float, coef: Floats, task: Task) -> Floats:
    """Return the basic solution through the nearest rows, or `coef` if that has a lower loss."""
    residuals = y - basis.multiply_vector(coef, task)
    nearest = np.argpartition(np.abs(residuals), len(coef))[: len(coef)]
    qr = compute_qr_factor(
        basis.take_rows(nearest, task), residuals[nearest], None, task.without_progress(), intercept=False
    )
    vertex: Floats = coef + qr.solve_coefficients(task).coef[1:]
    loss = compute_pinball_loss(y - basis.multiply_vector(vertex, task), tau).sum()
    return vertex if loss <= compute_pinball_loss(residuals, tau).sum() else coef
