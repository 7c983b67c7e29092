"""Fits a generalized additive model by IRLS, selecting the smoothness of each working model by REML.

Only the cross products depend on the row count, and a Gaussian model with the identity link needs them once.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.solvers.additive.design import AdditiveDesign
from regstudio.solvers.additive.reml import RemlProblem, compute_regularized_cholesky
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linalg.cholesky import compute_cholesky, invert_lower
from regstudio.solvers.linear.families import GAUSSIAN, LINKS, make_negative_binomial
from regstudio.solvers.linear.glm import MAX_THETA, Glm, IrlsState, ThetaLikelihood, fit_glm

_MAX_ITER = 100
# From this iteration on the smoothing parameters and theta are fixed, which ends any cycling between them.
_MAX_SELECTION_ITER = 25
# The squared length of a negligible step, in standard errors.
_STEP_TOLERANCE = 1e-3
_LAST_STEP_TOLERANCE = 0.25
_MAX_QUADRATIC_CHANGE = 0.02
# A negligible step that changes a linear predictor by more than this indicates separation.
_DIVERGENT_CHANGE = 0.5
_ALIAS_TOLERANCE = 1e-10
_PILOT_ROWS = 10_000
# With more rows, the weights' dependence on the smoothing parameters is negligible and is ignored.
_MAX_LAPLACE_ROWS = 9_000
# The criterion is flat at an infinite penalty, so a search from an early solution could not leave it.
_COLD_START_COUNT = 5
# A working model describes the criterion only near its own solution, so for few rows the first iterations
# keep the initial smoothness. The search then starts from a flexible fit with converged weights.
_WARMUP_COUNT = 3


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    coef: Floats
    # False for aliased columns, whose coefficient is 0.
    retained: Mask
    # X'WX, and a square root of the inverse of X'WX plus the penalty.
    gram: Floats
    inverse_root: Floats
    # The diagonal of the total penalty.
    penalty: Floats
    means: Floats
    working: IrlsState
    theta: float
    converged: bool
    separated: bool


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    # Its `x` holds the raw columns that `design` expands.
    glm: Glm
    design: AdditiveDesign
    has_free_dispersion: bool
    # Whether `glm.family` is a negative binomial whose theta is to be estimated.
    estimates_theta: bool = False

    @property
    def row_count(self) -> int:
        return len(self.glm.y) if self.glm.weights is None else int(np.count_nonzero(self.glm.weights))


def compute_working_state(glm: Glm, eta: Floats, task: Task) -> IrlsState:
    """Return the IRLS state at the linear predictor `eta`, which includes the offset."""
    return replace(glm, x=glm.x[:, :0], offset=eta).compute_irls_state(np.zeros(1), task)


def fit_additive_model(model: AdditiveModel, task: Task) -> AdditiveFit:
    glm, design, silent_task = model.glm, model.design, task.without_progress()
    is_least_squares = glm.family is GAUSSIAN and glm.link is LINKS["identity"]
    penalties, theta = design.build_penalties(), MAX_THETA
    log_lambdas: Floats | None = None
    coef, eta = _initialize_coefficients(model, is_least_squares, silent_task)
    working = compute_working_state(glm, eta, silent_task)
    rounding = 1e-12 * working.deviance
    uses_laplace = not is_least_squares and len(penalties) > 0 and len(eta) <= _MAX_LAPLACE_ROWS
    warmup_count = _WARMUP_COUNT if uses_laplace else 0
    retained, converged, separated = None, False, False
    for iteration in range(_MAX_ITER):
        task.report_progress(1 - 0.7**iteration)
        selects_smoothness = iteration < _MAX_SELECTION_ITER
        if model.estimates_theta and selects_smoothness:
            theta = ThetaLikelihood(glm.y, glm.link.mean(eta), glm.weights).find_maximum(theta, silent_task)
            glm = replace(glm, family=make_negative_binomial(theta))
            working = compute_working_state(glm, eta, silent_task)
        gram, moments = design.compute_cross_products(
            glm.x, working.residuals, working.weights, task if is_least_squares else silent_task
        )
        if retained is None:
            retained = _find_retained_columns(gram, penalties.any(axis=0), silent_task)
        determinant_gradient = np.zeros(len(coef))
        if log_lambdas is not None and 0 < warmup_count <= iteration:
            root = _compute_inverse_root(gram, np.exp(log_lambdas) @ penalties, retained, silent_task)
            determinant_gradient = _compute_determinant_gradient(glm, design, eta, working, root, silent_task)
        system = _WorkingSystem(
            model, gram, moments, working, coef, penalties, retained, determinant_gradient
        )
        if iteration < warmup_count:
            log_lambdas = system.problem.compute_initial_smoothness()
        elif selects_smoothness or log_lambdas is None:
            start = None if iteration < _COLD_START_COUNT else log_lambdas
            log_lambdas = system.problem.select_smoothness(start, silent_task)
        step, penalty = system.solve_step(log_lambdas), np.exp(log_lambdas) @ penalties
        eta_step = design.compute_linear_predictor(glm.x, step, silent_task)
        dispersion = working.deviance / model.row_count if model.has_free_dispersion else 1.0
        gain = float(step @ gram @ step + penalty @ step**2)
        is_negligible = is_least_squares or gain < _STEP_TOLERANCE * dispersion + rounding
        # Newton's method converges quadratically, so the step after one this small would be negligible.
        is_negligible |= gain < _LAST_STEP_TOLERANCE * dispersion and _is_nearly_quadratic(glm, eta_step)
        objective = math.inf if is_negligible else working.deviance + penalty @ coef**2
        for fraction in 0.5 ** np.arange(30):
            trial = compute_working_state(glm, eta + fraction * eta_step, silent_task)
            if trial.deviance + penalty @ (coef + fraction * step) ** 2 < objective:
                coef, eta, working = coef + fraction * step, eta + fraction * eta_step, trial
                break
        else:
            break
        if is_negligible and iteration >= warmup_count:
            separated = _is_diverging(glm, eta_step)
            converged = not separated
            break
    assert retained is not None
    inverse_root = _compute_inverse_root(gram, penalty, retained, silent_task)
    return AdditiveFit(
        coef,
        retained,
        gram,
        inverse_root,
        penalty,
        glm.link.mean(eta),
        working,
        theta,
        converged,
        separated,
    )


def _compute_inverse_root(gram: Floats, penalty: Floats, retained: Mask, task: Task) -> Floats:
    information = (gram + np.diag(penalty))[np.ix_(retained, retained)]
    inverse_root = np.zeros((len(gram), len(information)))
    inverse_root[retained] = invert_lower(compute_regularized_cholesky(information), task).T
    return inverse_root


def _compute_determinant_gradient(
    glm: Glm, design: AdditiveDesign, eta: Floats, working: IrlsState, inverse_root: Floats, task: Task
) -> Floats:
    """Return the gradient of log|X'WX + S| in the coefficients, which completes Laplace's approximation."""
    task.check_cancelled()
    means, rows = glm.link.mean(eta), design.build_rows(glm.x)
    slope, curvature = glm.link.derivatives(eta, means)
    weight_slopes = working.weights * (2 * curvature - slope * glm.family.variance(means)[1])
    return np.asarray((compute_squared_norms(rows @ inverse_root) * weight_slopes) @ rows)


class _WorkingSystem:
    """One IRLS step, with the unpenalized columns eliminated so that their number does not slow REML."""

    def __init__(
        self,
        model: AdditiveModel,
        gram: Floats,
        moments: Floats,
        working: IrlsState,
        coef: Floats,
        penalties: Floats,
        retained: Mask,
        determinant_gradient: Floats,
    ) -> None:
        from scipy.linalg import cho_solve

        self._coef, self._penalized = coef, penalties.any(axis=0)
        self._free = free = retained & ~self._penalized
        if (df := model.row_count - int(free.sum())) < 1:
            raise InputError(
                f"An additive model of these terms needs over {model.row_count:,} rows. Use fewer terms.",
                code="too_few_rows",
            )
        cross = np.column_stack([gram[np.ix_(free, self._penalized)], moments[free]])
        self._regressions = cho_solve((compute_regularized_cholesky(gram[np.ix_(free, free)]), True), cross)
        explained = cross.T @ self._regressions
        projected_gram = gram[np.ix_(self._penalized, self._penalized)] - explained[:-1, :-1]
        projected_moments, current = moments[self._penalized] - explained[:-1, -1], coef[self._penalized]
        total = float((working.weights * working.residuals) @ working.residuals)
        # The target is the working residual plus the current penalized part of the linear predictor.
        total_moments = projected_moments + projected_gram @ current
        sum_of_squares = total - explained[-1, -1] + current @ (projected_moments + total_moments)
        self.problem = RemlProblem(
            projected_gram,
            total_moments,
            max(float(sum_of_squares), 0.0) + 1e-13 * total,
            penalties[:, self._penalized],
            df if model.has_free_dispersion else None,
            determinant_gradient[self._penalized] - determinant_gradient[free] @ self._regressions[:, :-1],
        )

    def solve_step(self, log_lambdas: Floats) -> Floats:
        step = np.zeros(len(self._coef))
        step[self._penalized] = self.problem.solve_coefficients(log_lambdas) - self._coef[self._penalized]
        step[self._free] = self._regressions[:, -1] - self._regressions[:, :-1] @ step[self._penalized]
        return step


def _initialize_coefficients(
    model: AdditiveModel, is_least_squares: bool, task: Task
) -> tuple[Floats, Floats]:
    """Return the coefficients of a fit to a subsample, else of a constant, and their linear predictor."""
    glm, design = model.glm, model.design
    offset = np.zeros(len(glm.y)) if glm.offset is None else glm.offset
    coef = np.zeros(design.column_count)
    if is_least_squares:
        coef[0] = np.average(glm.y - offset, weights=glm.weights)
        return coef, offset + coef[0]
    if (stride := len(glm.y) // max(_PILOT_ROWS, 100 * design.column_count)) >= 4:
        with suppress(InputError, ZeroDivisionError):
            pilot = fit_additive_model(replace(model, glm=glm.sample_rows(stride)), task)
            eta = design.compute_linear_predictor(glm.x, pilot.coef, task) + offset
            if pilot.converged and math.isfinite(compute_working_state(glm, eta, task).deviance):
                return pilot.coef, eta
    coef[0] = fit_glm(replace(glm, x=glm.x[:, :0]), task).coef[0]
    return coef, offset + coef[0]


def _find_retained_columns(gram: Floats, is_penalized: Mask, task: Task) -> Mask:
    """Return False for each unpenalized column that is a combination of earlier unpenalized ones."""
    indices, retained = np.flatnonzero(~is_penalized), np.ones(len(gram), bool)
    block, lower = gram[np.ix_(indices, indices)], np.zeros((len(indices), len(indices)))
    with suppress(np.linalg.LinAlgError):
        if (compute_cholesky(block, task).diagonal() ** 2 > _ALIAS_TOLERANCE * block.diagonal()).all():
            return retained
    for position, index in enumerate(indices):
        task.check_cancelled()
        remainder = block[position, position:] - lower[position:, :position] @ lower[position, :position]
        retained[index] = remainder[0] > _ALIAS_TOLERANCE * block[position, position]
        if retained[index]:
            lower[position:, position] = remainder / math.sqrt(remainder[0])
    return retained


def _is_nearly_quadratic(glm: Glm, eta_step: Floats) -> bool:
    """Whether the weights hardly change over `eta_step`. Only a unit-free link allows this test."""
    is_large = len(eta_step) > _MAX_LAPLACE_ROWS
    return is_large and glm.link.saturates and float(np.abs(eta_step).max()) < _MAX_QUADRATIC_CHANGE


def _is_diverging(glm: Glm, eta_step: Floats) -> bool:
    at_boundary = (glm.y == glm.family.low) | (glm.y == glm.family.high)
    if glm.weights is not None:
        at_boundary &= glm.weights > 0
    return glm.link.saturates and bool((np.abs(eta_step[at_boundary]) > _DIVERGENT_CHANGE).any())
