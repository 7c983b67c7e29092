"""Kernel logistic regression: the deviance plus `alpha` times the function's squared norm."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.batching import sample_rows
from regstudio.core.task import Task
from regstudio.models.common.inner_cv import group_dependent_rows, make_inner_folds, order_by_random_group
from regstudio.models.common.kernel_params import (
    INDUCING_POINT_COUNT,
    has_primal_form,
    permute_row_indices,
    validate_kernel_magnitude,
)
from regstudio.models.common.logistic_variant import PATH_TOLERANCE
from regstudio.models.spec import TrainingData
from regstudio.solvers.kernel.inducing_points import select_inducing_points
from regstudio.solvers.kernel.kernel_functions import Kernel, KernelExpansion
from regstudio.solvers.linalg.row_blocks import Matrix, map_blocks
from regstudio.solvers.linear.penalized_logistic import (
    DualLogisticSolver,
    LogisticSolver,
    PrimalLogisticSolver,
    compute_log_losses,
)
from regstudio.solvers.tie_breaking import find_first_minimum

# Lower than for least squares, because each Newton step factors the kernel matrix.
MAX_EXACT_ROWS = 2_000
# Larger feature matrices are recomputed in blocks on every pass.
_MAX_STORED_CELLS = 40_000_000
_TUNING_ROWS_PER_CLASS = 250
# The tuning sample is larger by this factor if the kernel has at most `_TUNING_ROWS_PER_CLASS` monomials.
_PRIMAL_SAMPLE_FACTOR = 6
_MIN_SAMPLED_GROUPS = 10
_RELATIVE_ALPHAS = np.logspace(2, -6, 17)
_MAX_LOSS_INCREASES = 2


@dataclass(frozen=True, eq=False)
class _LazyFeatures:
    x: Floats
    compute_features: Callable[[Floats], Floats]
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice, /) -> Floats:
        return self.compute_features(self.x[rows])


class KernelLogisticPath:
    """Fits successive alphas, each warm-started from the previous one. `problem` holds the scaled rows."""

    def __init__(self, kernel: Kernel, problem: TrainingData, has_intercept: bool, task: Task) -> None:
        x, self._problem, self._task = problem.x, problem, task.without_progress()
        validate_kernel_magnitude(kernel, x, 1e100)
        self._kernel, self._has_intercept = kernel, has_intercept
        self._centers: Floats | None = None
        self._whitening: Floats | None = None
        # A fit to a subsample, which initializes the solver if the features are not stored.
        self._pilot: LogisticSolver | None = None
        # Recomputing the features makes each pass costly, so such a fit stops at a looser tolerance.
        self._min_tolerance = 0.0
        self._solver: LogisticSolver
        if has_primal_form(kernel, *x.shape):
            self._solver = self._make_primal_solver(kernel.compute_monomials)
        elif len(x) <= MAX_EXACT_ROWS:
            self._centers = x
            self._solver = DualLogisticSolver(
                kernel.compute_matrix(x, x), problem.y, problem.row_weights, has_intercept, task
            )
        else:
            inducing = select_inducing_points(kernel, x, INDUCING_POINT_COUNT, problem.seed, task)
            self._centers, self._whitening = inducing.centers, inducing.whitening
            self._solver = self._make_primal_solver(inducing.compute_features)

    def _make_primal_solver(self, compute_features: Callable[[Floats], Floats]) -> PrimalLogisticSolver:
        feature_count = compute_features(self._problem.x[:1]).shape[1]
        max_stored_rows = _MAX_STORED_CELLS // max(feature_count, 1)

        def make_solver(problem: TrainingData) -> PrimalLogisticSolver:
            features: Matrix = _LazyFeatures(problem.x, compute_features, (len(problem.y), feature_count))
            if len(problem.y) <= max_stored_rows:
                features = map_blocks(features.__getitem__, features.shape, self._task, feature_count)
            return PrimalLogisticSolver(
                features, problem.y, problem.row_weights, self._has_intercept, self._task
            )

        if (row_count := len(self._problem.y)) > max_stored_rows:
            indices = sample_rows(row_count, max_stored_rows, self._problem.seed)
            self._pilot = make_solver(self._problem.take_rows(indices))
            self._min_tolerance = PATH_TOLERANCE
        return make_solver(self._problem)

    def solve_alpha(self, alpha: float, tolerance: float) -> tuple[float, KernelExpansion, bool]:
        """Return the intercept, the rest of the log odds and a convergence flag. May raise LinAlgError."""
        l2 = alpha / self._problem.row_weights.sum()
        if self._pilot:
            self._solver.set_initial_coefficients(self._pilot.solve_penalty(0, l2, PATH_TOLERANCE).coef)
            self._pilot = None
        solution = self._solver.solve_penalty(0, l2, max(tolerance, self._min_tolerance))
        coef = solution.coef[1:] if self._whitening is None else solution.coef[1:] @ self._whitening
        return float(solution.coef[0]), KernelExpansion(self._kernel, self._centers, coef), solution.converged


def _sample_by_class(problem: TrainingData, order: Ints, rows_per_class: int) -> TrainingData:
    """Return the first `rows_per_class` rows of each class in `order`.

    Sampling by class changes only the intercept of the log odds, and keeps the rows of a rare class.
    """
    indices = [order[problem.y[order] == label][:rows_per_class] for label in (0, 1)]
    return problem.take_rows(np.sort(np.concatenate(indices)))


def _draw_tuning_sample(kernel: Kernel, problem: TrainingData) -> TrainingData:
    has_few_monomials = kernel.count_monomials(problem.x.shape[1]) <= _TUNING_ROWS_PER_CLASS
    rows_per_class = _TUNING_ROWS_PER_CLASS * (_PRIMAL_SAMPLE_FACTOR if has_few_monomials else 1)
    if (grouped := group_dependent_rows(problem)) and grouped.groups is not None:
        sample = _sample_by_class(
            grouped, order_by_random_group(grouped.groups, problem.seed), rows_per_class
        )
        if len(np.unique(sample.groups if sample.groups is not None else [])) >= _MIN_SAMPLED_GROUPS:
            return sample
    return _sample_by_class(
        grouped or replace(problem, groups=None), permute_row_indices(problem), rows_per_class
    )


def select_logistic_alpha(kernel: Kernel, problem: TrainingData, task: Task) -> float:
    """Return the alpha with the lowest cross-validated log loss on a sample of the scaled rows.

    Alpha is the prior precision of the log odds, so it needs no adjustment for the sample size.
    """
    sample = _draw_tuning_sample(kernel, problem)
    alphas = _RELATIVE_ALPHAS * (
        float(np.mean(kernel.compute_diagonal(sample.x) * sample.row_weights)) or 1.0
    )
    folds = [
        (KernelLogisticPath(kernel, sample.take_rows(train), True, task), sample.take_rows(holdout))
        for train, holdout in make_inner_folds(sample)
    ]

    def compute_holdout_loss(path: KernelLogisticPath, holdout: TrainingData, alpha: float) -> float:
        intercept, expansion, _ = path.solve_alpha(alpha, 10 * PATH_TOLERANCE)
        log_odds = intercept + expansion.compute_basis(holdout.x) @ expansion.coef
        return float(compute_log_losses(holdout.y, log_odds) @ holdout.row_weights)

    losses: list[float] = []
    for alpha in alphas:
        task.report_progress(len(losses) / len(alphas))
        losses.append(sum(compute_holdout_loss(path, holdout, alpha) for path, holdout in folds))
        # Small increases among the largest alphas are noise around the constant model's loss.
        if len(losses) - 1 - np.argmin(losses) >= _MAX_LOSS_INCREASES and losses[-1] > 1.02 * min(losses):
            break
    return float(alphas[find_first_minimum(np.array(losses), 1e-6)])
