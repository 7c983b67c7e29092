"""Penalized logistic regression by iteratively reweighted least squares (IRLS).

The objective is the weighted mean log loss, plus `l1 * |b|`, plus `l2 / 2 * b²`. A solver keeps its
coefficients and Hessian between calls, so penalties in descending order share most of the work.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import accumulate_gram, make_spd_solver
from regstudio.solvers.linalg.cholesky import compute_cholesky, solve_factored
from regstudio.solvers.linalg.row_blocks import Matrix, sum_blocks
from regstudio.solvers.linear.standardized_problem import MAX_REDUCED_COLUMNS

_MAX_ITERATIONS = 100
_MAX_STEP_HALVINGS = 30
# The Hessian is reused while each Newton decrement is at most this fraction of the previous one.
_MAX_DECREMENT_RATIO = 0.02
# Keeps the step finite among linearly dependent columns.
_DAMPING = 1e-11
_MIN_WORKING_SET = 32
_PENALTY_RATIO = 2
_CONTINUATION_TOLERANCE = 1e-2


def compute_log_losses(y: Floats, linear_predictor: Floats) -> Floats:
    losses: Floats = np.logaddexp(0, (1 - 2 * y) * linear_predictor)
    return losses


@dataclass(frozen=True, eq=False)
class LogisticSolution:
    # `coef[0]` is the intercept.
    coef: Floats
    converged: bool
    log_loss: float
    # The weighted mean of p(1 - p) over the rows.
    mean_variance: float


@dataclass(frozen=True, eq=False)
class _Iterate:
    coef: Floats
    log_loss: float
    # The negative gradient of the log loss. In the dual form, it is with respect to the linear predictor.
    score: Floats
    working_weights: Floats
    squared_norm: float


class LogisticSolver(ABC):
    """Proximal Newton iterations with a backtracking line search. `y` holds 0 and 1."""

    def __init__(self, y: Floats, weights: Floats, has_intercept: bool, coef_count: int, task: Task) -> None:
        self._signs, self._weights = 2 * y - 1, weights / weights.sum()
        self._has_intercept, self._task = has_intercept, task.without_progress()
        self._is_hessian_current = False
        coef = np.zeros(1 + coef_count)
        positive_weight, negative_weight = self._weights @ y, self._weights @ (1 - y)
        self._has_one_class = has_intercept and not (positive_weight and negative_weight)
        if self._has_one_class:
            # The optimum is infinite, so the intercept counts half a row of each class in addition.
            coef[0] = math.copysign(math.log(2 * len(y) + 1), positive_weight - negative_weight)
        elif has_intercept:
            coef[0] = math.log(positive_weight / negative_weight)
        self._initial_coef = coef

    @cached_property
    def _iterate(self) -> _Iterate:
        return self._evaluate_coefficients(self._initial_coef)

    def set_initial_coefficients(self, coef: Floats) -> None:
        """Replace the constant model as the starting point. Call it before `solve_penalty`."""
        self._initial_coef = coef

    def solve_penalty(self, l1: float, l2: float, tolerance: float) -> LogisticSolution:
        """Iterate until the Newton decrement is at most `tolerance`² times the log loss."""
        if self._has_one_class:
            return self._build_solution(self._iterate.coef, True)
        previous_decrement = math.inf
        for _ in range(_MAX_ITERATIONS):
            self._task.check_cancelled()
            step, decrement = self._compute_step(l1, l2, tolerance)
            threshold = tolerance**2 * self._iterate.log_loss
            is_slow = decrement > max(threshold, _MAX_DECREMENT_RATIO * previous_decrement)
            if is_slow and not self._is_hessian_current:
                self._discard_hessian()
                step, decrement = self._compute_step(l1, l2, tolerance)
            if decrement <= threshold:
                return self._build_solution(self._iterate.coef + step, True)
            previous_decrement = decrement
            if not self._search_line(step, decrement, l1, l2):
                if self._is_hessian_current:
                    break
                self._discard_hessian()
                previous_decrement = math.inf
        return self._build_solution(self._iterate.coef, False)

    def _search_line(self, step: Floats, decrement: float, l1: float, l2: float) -> bool:
        """Advance along `step` and return True, unless no step length decreases the objective."""

        def compute_objective(iterate: _Iterate) -> float:
            l1_norm = float(np.abs(iterate.coef[1:]).sum())
            return iterate.log_loss + l1 * l1_norm + l2 / 2 * iterate.squared_norm

        # The margin accepts a step whose decrease is below the objective's rounding error.
        max_objective = compute_objective(self._iterate) * (1 + 1e-11) + 1e-15
        for halving_count in range(_MAX_STEP_HALVINGS if self._is_hessian_current else 1):
            length = 0.5**halving_count
            trial = self._evaluate_coefficients(self._iterate.coef + length * step)
            if compute_objective(trial) <= max_objective - 1e-4 * length * decrement:
                self._iterate, self._is_hessian_current = trial, False
                return True
        return False

    def _build_solution(self, coef: Floats, converged: bool) -> LogisticSolution:
        iterate = self._iterate
        return LogisticSolution(coef, converged, iterate.log_loss, float(iterate.working_weights.sum()))

    @abstractmethod
    def _evaluate_coefficients(self, coef: Floats) -> _Iterate: ...

    @abstractmethod
    def _discard_hessian(self) -> None: ...

    @abstractmethod
    def _compute_step(self, l1: float, l2: float, tolerance: float) -> tuple[Floats, float]:
        """Return the step to the optimum of the quadratic model, and its Newton decrement."""


@dataclass(frozen=True, eq=False)
class _Hessian:
    """The weighted Gram matrix of `columns`, centered at `means` if there is an intercept."""

    columns: Ints
    gram: Floats
    means: Floats
    total_weight: float


class PrimalLogisticSolver(LogisticSolver):
    """One coefficient per column of `x`, whose rows may be computed on demand."""

    def __init__(self, x: Matrix, y: Floats, weights: Floats, has_intercept: bool, task: Task) -> None:
        self._x = x
        self._hessian: _Hessian | None = None
        self._ridge_solvers: dict[float, Callable[[Floats], Floats]] = {}
        super().__init__(y, weights, has_intercept, x.shape[1], task)

    def solve_penalty(self, l1: float, l2: float, tolerance: float) -> LogisticSolution:
        if l1 and self._x.shape[1] > MAX_REDUCED_COLUMNS:
            # Intermediate penalties keep the working set small.
            penalty = np.abs(self._iterate.score[1:]).max()
            while (penalty := penalty / _PENALTY_RATIO) > l1:
                super().solve_penalty(penalty, l2, _CONTINUATION_TOLERANCE)
        return super().solve_penalty(l1, l2, tolerance)

    def _evaluate_coefficients(self, coef: Floats) -> _Iterate:
        from regstudio.solvers.linear.logistic_kernels import compute_row_terms

        slopes, working_weights = coef[1:], np.empty(self._x.shape[0])

        def evaluate_block(rows: slice) -> Floats:
            block = self._x[rows]
            values = block @ slopes
            sums = compute_row_terms(
                values, coef[0], self._signs[rows], self._weights[rows], working_weights[rows]
            )
            return np.concatenate([sums, values @ block])

        totals = sum_blocks(evaluate_block, self._x.shape, self._task)
        return _Iterate(coef, float(totals[0]), totals[1:], working_weights, float(slopes @ slopes))

    def _discard_hessian(self) -> None:
        self._hessian = None

    def _select_working_set(self, l1: float) -> Ints:
        """Return the active columns and those nearest to entering, or all columns if they are few."""
        slopes = self._iterate.coef[1:]
        if not l1 or len(slopes) <= MAX_REDUCED_COLUMNS:
            return np.arange(len(slopes))
        priorities = np.where(slopes != 0, np.inf, np.abs(self._iterate.score[1:]))
        size = _MIN_WORKING_SET + 3 * np.count_nonzero(slopes) // 2
        return np.sort(np.argsort(-priorities, kind="stable")[:size])

    def _compute_hessian(self, columns: Ints) -> _Hessian:
        row_count, column_count = self._x.shape
        sqrt_weights = np.sqrt(self._iterate.working_weights)
        selection = slice(None) if len(columns) == column_count else columns

        def get_weighted_rows(rows: slice) -> Floats:
            block = np.empty((len(sqrt_weights[rows]), 1 + len(columns)), order="F")
            block[:, 0] = sqrt_weights[rows]
            np.multiply(self._x[rows][:, selection], block[:, :1], out=block[:, 1:])
            return block

        gram = accumulate_gram(get_weighted_rows, (row_count, 1 + len(columns)), self._task)
        means = gram[0, 1:] / gram[0, 0] * self._has_intercept
        return _Hessian(columns, gram[1:, 1:] - np.outer(means, gram[0, 1:]), means, float(gram[0, 0]))

    def _get_hessian(self, l1: float) -> _Hessian:
        """Return the cached Hessian, recomputed if a column outside it violates the optimality conditions."""
        if self._hessian is not None:
            gradients = np.abs(self._iterate.score[1:])
            gradients[self._hessian.columns] = 0
            if gradients.max(initial=0) <= l1 * (1 + 1e-7):
                return self._hessian
        self._hessian = self._compute_hessian(self._select_working_set(l1))
        self._is_hessian_current, self._ridge_solvers = True, {}
        return self._hessian

    def _solve_ridge(self, gram: Floats, rhs: Floats, l2: float) -> Floats:
        if l2 not in self._ridge_solvers:
            damping = np.where(gram.diagonal() > 0, _DAMPING * gram.diagonal(), 1.0)
            self._ridge_solvers = {l2: make_spd_solver(gram + np.diag(l2 + damping), self._task)}
        return self._ridge_solvers[l2](rhs)

    def _compute_step(self, l1: float, l2: float, tolerance: float) -> tuple[Floats, float]:
        hessian, iterate = self._get_hessian(l1), self._iterate
        indices, gram = hessian.columns + 1, hessian.gram
        slopes, score = iterate.coef[indices], iterate.score[indices] - iterate.score[0] * hessian.means
        if l1:
            from regstudio.solvers.linear.coordinate_descent import solve_gram_path

            min_step = 1e-3 * tolerance**2 * iterate.log_loss
            penalties = np.array([l1]), np.array([l2])
            path, _ = solve_gram_path(
                gram, score + gram @ slopes, *penalties, slopes.copy(), min_step, self._task
            )
            change = path[0] - slopes
        else:
            change = self._solve_ridge(gram, score - l2 * slopes, l2)
        mean_change = self._has_intercept * iterate.score[0] / hessian.total_weight
        step = np.zeros(len(iterate.coef))
        step[0], step[indices] = mean_change - hessian.means @ change, change
        return step, float(change @ (gram @ change + l2 * change) + mean_change * iterate.score[0])


class DualLogisticSolver(LogisticSolver):
    """One coefficient per row of `kernel_matrix`. It requires `l1` = 0 and `l2` > 0."""

    def __init__(
        self, kernel_matrix: Floats, y: Floats, weights: Floats, has_intercept: bool, task: Task
    ) -> None:
        self._kernel_matrix = kernel_matrix
        # The `l2`, the square roots of the IRLS weights, and the Cholesky factor of the system for both.
        self._factorization: tuple[float, Floats, Floats] | None = None
        super().__init__(y, weights, has_intercept, len(y), task)

    def _evaluate_coefficients(self, coef: Floats) -> _Iterate:
        from regstudio.solvers.linear.logistic_kernels import compute_row_terms

        values, working_weights = self._kernel_matrix @ coef[1:], np.empty(len(self._signs))
        squared_norm = float(values @ coef[1:])
        log_loss, _ = compute_row_terms(values, coef[0], self._signs, self._weights, working_weights)
        return _Iterate(coef, log_loss, values, working_weights, squared_norm)

    def _discard_hessian(self) -> None:
        self._factorization = None

    def _compute_step(self, l1: float, l2: float, tolerance: float) -> tuple[Floats, float]:
        if self._factorization is None or self._factorization[0] != l2:
            # The lower bound avoids a division by zero for rows without weight.
            sqrt_weights = np.sqrt(np.maximum(self._iterate.working_weights, 1e-100))
            system = self._kernel_matrix * sqrt_weights
            system *= sqrt_weights[:, None]
            system[np.diag_indices_from(system)] += l2
            self._factorization = l2, sqrt_weights, compute_cholesky(system, self._task)
            self._is_hessian_current = True
        _, sqrt_weights, lower = self._factorization
        dual_coef = self._iterate.coef[1:]
        change = sqrt_weights * solve_factored(lower, (self._iterate.score - l2 * dual_coef) / sqrt_weights)
        change_per_intercept = sqrt_weights * solve_factored(lower, sqrt_weights)
        # With an intercept, the dual coefficients sum to zero.
        intercept_change = self._has_intercept * (dual_coef + change).sum() / change_per_intercept.sum()
        change = change - intercept_change * change_per_intercept
        value_change = self._kernel_matrix @ change
        decrement = np.sum((sqrt_weights * (value_change + intercept_change)) ** 2)
        return np.append(intercept_change, change), float(decrement + l2 * change @ value_change)
