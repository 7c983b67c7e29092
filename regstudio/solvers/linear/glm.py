"""Maximum likelihood for generalised linear models: Newton steps, each a weighted least squares."""

import math
from dataclasses import dataclass, replace

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor, reduce_blocks
from regstudio.solvers.linear.families import Family, Link, make_negative_binomial
from regstudio.solvers.linear.least_squares import GramFactor, Solution, compute_qr_factor

_MAX_ITER = 200
# Shares of the deviance that a step promises to remove: one that rounding may hide, one that leaves the
# standard errors as they were, and one that leaves the coefficients as they were.
_ROUNDING_TOLERANCE = 1e-11
_SE_TOLERANCE = 1e-13
_COEF_TOLERANCE = 1e-18
_PILOT_ROWS_PER_COLUMN = 1500
MAX_THETA = 1e6


@dataclass(frozen=True, eq=False)
class IrlsState:
    """The least-squares problem whose solution is the next step."""

    deviance: float
    residuals: Floats
    weights: Floats
    # Whether the weights are the expected information, on which standard errors rest.
    is_expected_information: bool


@dataclass(frozen=True, eq=False)
class Glm:
    x: Floats
    y: Floats
    weights: Floats | None
    offset: Floats | None
    family: Family
    link: Link
    intercept: bool

    def sample_rows(self, stride: int) -> Glm:
        def slice_rows(values: Floats | None) -> Floats | None:
            return None if values is None else values[::stride]

        x = np.asfortranarray(self.x[::stride])
        return replace(
            self, x=x, y=self.y[::stride], weights=slice_rows(self.weights), offset=slice_rows(self.offset)
        )

    def compute_means(self, coef: Floats, task: Task) -> Floats:
        eta = compute_linear_predictor(self.x, coef, task)
        if self.offset is not None:
            eta += self.offset
        return self.link.mean(eta)

    def compute_irls_state(self, coef: Floats, task: Task, observed: bool = False) -> IrlsState:
        """Return the IRLS state at `coef`. The deviance is infinite if a mean is out of range."""
        residuals, weights = np.empty(len(self.y)), np.empty(len(self.y))
        deviations = [0.0]

        @np.errstate(all="ignore")
        def process_block(rows: slice) -> float:
            y, eta = self.y[rows], self.x[rows] @ coef[1:]
            eta += coef[0] if self.offset is None else coef[0] + self.offset[rows]
            mu = self.link.mean(eta)
            inside = self.family.low < mu.min() and mu.max() < self.family.high
            if not inside or (self.link.positive and eta.min() <= 0):
                return math.inf
            slope, curvature = self.link.derivatives(eta, mu)
            variance, variance_slope = self.family.variance(mu)
            residual, weight = (y - mu) / slope, slope / variance * slope
            if observed:
                # Observed over expected information, kept positive so that the step leads downhill.
                deviation = residual * (slope * variance_slope - curvature)
                deviations.append(float(np.abs(deviation).max()))
                ratio = np.maximum(1 + deviation, 0.01)
                residual, weight = residual / ratio, weight * ratio
            deviances = self.family.deviance(y, mu)
            if self.weights is not None:
                weight, deviances = weight * self.weights[rows], deviances * self.weights[rows]
            residuals[rows], weights[rows] = residual, weight
            return float(deviances.sum()) if weights[rows].sum() < 1e200 else math.inf

        deviance = reduce_blocks(
            process_block, lambda first, second: first + second, self.x.shape, task, 16_384
        )
        deviance = math.inf if math.isnan(deviance) else max(deviance, 0.0)
        return IrlsState(deviance, residuals, weights, max(deviations) < 1e-9)


@dataclass(frozen=True, eq=False)
class GlmFit:
    coef: Floats
    factor: GramFactor
    working: IrlsState
    converged: bool
    # Separation: a coefficient diverges because the predictors fit some targets exactly.
    separated: bool


def fit_glm(glm: Glm, task: Task, column_mask: Mask | None = None, start: Floats | None = None) -> GlmFit:
    silent_task = task.without_progress()
    coef, working = _initialize_coefficients(glm, silent_task, column_mask, start)
    initial_deviance, gain = working.deviance, 0.0
    converged, divergent_steps = False, 0
    for iteration in range(_MAX_ITER):
        task.report_progress(1 - 0.7**iteration)
        step = _compute_newton_step(glm, working, column_mask, silent_task)
        column_mask = step.factor.retained
        previous_gain, gain = gain, float(step.effects @ step.effects)
        is_negligible = gain < _ROUNDING_TOLERANCE * max(initial_deviance, working.deviance)
        divergent_steps = (
            divergent_steps + 1 if is_negligible and _is_diverging(glm, step.coef, silent_task) else 0
        )
        rounding = 1e-28 * float(working.weights.sum()) * _estimate_eta_magnitude(glm, coef) ** 2
        converged = not divergent_steps and _has_converged(gain - rounding, previous_gain, working.deviance)
        if (
            converged
            or divergent_steps == 3
            or not (updated := _run_step_halving(glm, coef, step.coef, working, is_negligible, silent_task))
        ):
            break
        coef, working = updated
    reusable = converged and working.is_expected_information
    if converged and math.isfinite((last := glm.compute_irls_state(coef + step.coef, silent_task)).deviance):
        coef, working = coef + step.coef, last
    else:
        working = glm.compute_irls_state(coef, silent_task)
    factor = step.factor if reusable else _compute_newton_step(glm, working, column_mask, silent_task).factor
    return GlmFit(coef, factor, working, converged, divergent_steps == 3)


def fit_negative_binomial(glm: Glm, task: Task) -> tuple[GlmFit, float]:
    """Estimate the coefficients and theta alternately from a Poisson start, as R's glm.nb does."""
    theta, start = MAX_THETA, None
    for iteration in range(50):
        task.report_progress(1 - 0.7**iteration)
        fit = fit_glm(
            replace(glm, family=make_negative_binomial(theta)), task.without_progress(), start=start
        )
        start = None if fit.separated else fit.coef
        new_theta = ThetaLikelihood(
            glm.y, glm.compute_means(fit.coef, task.without_progress()), glm.weights
        ).find_maximum(theta, task)
        if abs(new_theta - theta) <= 1e-8 * theta * (1 + theta):
            return fit, theta
        theta = new_theta
    return replace(fit, converged=False), theta


class ThetaLikelihood:
    """The negative binomial's log-likelihood as a function of theta, with the means held fixed."""

    def __init__(self, y: Floats, mu: Floats, weights: Floats | None) -> None:
        self._y, self._mu = y, mu
        self._weights = np.ones(len(y)) if weights is None else weights
        # Gamma functions are slow, and counts repeat.
        self._counts, indices = np.unique(y, return_inverse=True)
        self._count_weights = np.bincount(indices, weights)

    def compute_derivatives(self, theta: float) -> tuple[float, float]:
        from scipy.special import digamma, polygamma

        excess = (self._mu - self._y) / (self._mu + theta)
        first = self._count_weights @ (digamma(self._counts + theta) - digamma(theta))
        first += self._weights @ (excess - np.log1p(self._mu / theta))
        second = self._count_weights @ (polygamma(1, self._counts + theta) - polygamma(1, theta))
        second += self._weights @ ((self._mu / theta - excess) / (self._mu + theta))
        return float(first), float(second)

    def find_maximum(self, guess: float, task: Task) -> float:
        """Maximize over log theta by Newton's method, with bisection as a safeguard."""
        if self._weights @ ((self._y - self._mu) ** 2 - self._y) <= 0:
            return MAX_THETA
        low, high = math.log(1e-8), math.log(MAX_THETA)
        log_theta = math.log(guess) if guess < MAX_THETA else 0.0
        for _ in range(100):
            task.check_cancelled()
            theta = math.exp(log_theta)
            first, second = self.compute_derivatives(theta)
            low, high = (log_theta, high) if first > 0 else (low, log_theta)
            curvature = first + theta * second
            newton = log_theta - first / curvature if curvature < 0 else math.nan
            previous, log_theta = log_theta, newton if low <= newton <= high else (low + high) / 2
            if abs(log_theta - previous) < 1e-10:
                break
        return math.exp(log_theta)


def _initialize_coefficients(
    glm: Glm, task: Task, column_mask: Mask | None, start: Floats | None
) -> tuple[Floats, IrlsState]:
    """Return `start`, else a pilot fit to a subsample, else a constant mean, with its IRLS state."""
    stride = len(glm.y) // (_PILOT_ROWS_PER_COLUMN * (glm.x.shape[1] + 1))
    if start is None and stride >= 4:
        start = _fit_pilot(glm.sample_rows(stride), task, column_mask)
    if start is not None and math.isfinite(
        (working := glm.compute_irls_state(start, task, observed=True)).deviance
    ):
        return start, working
    mean = float(np.average(glm.y, weights=glm.weights))
    if not glm.family.low < mean < glm.family.high:
        mean = 0.01 if mean <= glm.family.low else 0.99
    with np.errstate(all="ignore"):
        eta = glm.link.forward(np.array([mean]))[0]
    coef = np.zeros(glm.x.shape[1] + 1)
    if glm.intercept:
        coef[0] = eta - (0.0 if glm.offset is None else np.average(glm.offset, weights=glm.weights))
    elif np.isfinite(eta):
        constant = np.full(len(glm.y), eta) - (0.0 if glm.offset is None else glm.offset)
        coef = (
            compute_qr_factor(glm.x, constant, glm.weights, task, False, column_mask)
            .solve_coefficients(task)
            .coef
        )
    # Expected information here, so that aliasing is judged on nearly the rows' own weights.
    working = glm.compute_irls_state(coef, task)
    if not (np.isfinite(eta) and math.isfinite(working.deviance)):
        raise InputError(
            "With this link, no starting values keep the mean within its range. Choose another link, and "
            "check that any offset is on the link's scale (a logarithm, for the log link).",
            code="numerical_failure",
        )
    return coef, working


def _fit_pilot(sample: Glm, task: Task, column_mask: Mask | None) -> Floats | None:
    try:
        fit = fit_glm(sample, task, column_mask)
    except InputError, ZeroDivisionError:
        return None
    return fit.coef if fit.converged else None


def _compute_newton_step(glm: Glm, working: IrlsState, column_mask: Mask | None, task: Task) -> Solution:
    """Solve one IRLS step. `column_mask` fixes aliasing, so vanishing weights drop no column."""
    qr = compute_qr_factor(glm.x, working.residuals, working.weights, task, glm.intercept, column_mask)
    return qr.solve_coefficients(task) if column_mask is None else qr.solve_coefficients(task, tolerance=0.0)


def _has_converged(gain: float, previous_gain: float, deviance: float) -> bool:
    """Test convergence from the predicted deviance decreases of the last two steps."""
    if gain <= _COEF_TOLERANCE * deviance:
        return True
    return gain <= _SE_TOLERANCE * deviance and gain * gain <= _COEF_TOLERANCE * deviance * previous_gain


def _run_step_halving(
    glm: Glm, coef: Floats, step: Floats, working: IrlsState, is_negligible: bool, task: Task
) -> tuple[Floats, IrlsState] | None:
    for halvings in range(40):
        updated = coef + step / 2**halvings
        trial = glm.compute_irls_state(updated, task, observed=True)
        if trial.deviance <= working.deviance or (is_negligible and math.isfinite(trial.deviance)):
            return updated, trial
    return None


def _estimate_eta_magnitude(glm: Glm, coef: Floats) -> float:
    """Estimate the summed magnitude of the linear predictor's terms, which sets its rounding error."""
    return abs(float(coef[0])) + float(np.abs(coef[1:]) @ np.abs(glm.x[0]))


def _is_diverging(glm: Glm, step: Floats, task: Task) -> bool:
    """Return whether `step` still changes the linear predictor of rows with a boundary target."""
    at_boundary = (glm.y == glm.family.low) | (glm.y == glm.family.high)
    if glm.weights is not None:
        at_boundary &= glm.weights > 0
    if not (glm.link.saturates and at_boundary.any()):
        return False
    return bool(np.abs(compute_linear_predictor(glm.x, step, task)[at_boundary]).max() > 0.01)
