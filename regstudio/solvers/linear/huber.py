"""Huber's M-estimate, with the scale taken from the median absolute residual as in R's `MASS::rlm`."""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import GramFactor, compute_qr_factor

_NORMAL_MEDIAN_DEVIATION = 0.6744897501960817
_MAX_ITER = 300


@dataclass(frozen=True, eq=False)
class HuberFit:
    coef: Floats
    # The factor of the initial least-squares fit.
    factor: GramFactor
    residuals: Floats
    scale: float
    converged: bool


def fit_huber(
    x: Floats, y: Floats, weights: Floats | None, threshold: float, intercept: bool, task: Task
) -> HuberFit:
    silent_task = task.without_progress()
    start = compute_qr_factor(x, y, weights, silent_task, intercept).solve_coefficients(task)
    coef, sample_weights = start.coef, 1.0 if weights is None else weights
    residuals = y - compute_linear_predictor(x, coef, silent_task)
    # Where most rows lie exactly on the fit the scale would shrink for ever.
    min_scale = 1e-7 * float(compute_abs_residuals(residuals, weights).mean())
    rounding = 1e-15 * float(np.sqrt(np.mean(sample_weights)) * (abs(coef[0]) + np.abs(y).max()))
    scale, converged, previous = 0.0, False, None
    # Reusing the initial factor is much cheaper than IRLS, so do it while steps shrink quickly.
    reweighting, step_norm = False, np.inf
    for iteration in range(_MAX_ITER):
        task.report_progress(1 - 0.8**iteration)
        abs_residuals = compute_abs_residuals(residuals, weights)
        median = float(np.median(abs_residuals if weights is None else abs_residuals[weights > 0]))
        scale = max(median / _NORMAL_MEDIAN_DEVIATION, min_scale)
        if scale <= rounding:
            converged = True
            break
        robust_weights = sample_weights * compute_huber_weights(abs_residuals, threshold * scale)
        if reweighting:
            step = compute_qr_factor(
                x, residuals, robust_weights, silent_task, intercept, start.factor.retained
            ).solve_coefficients(task, 0.0)
        else:
            step = start.factor.solve_target(x, robust_weights * residuals, silent_task)
        step_scale = 1.0 if previous is None else _compute_aitken_factor(previous, step.effects)
        previous = step.effects if step_scale == 1 and iteration < _MAX_ITER / 2 else None
        coef = coef + step_scale * step.coef
        residuals -= step_scale * compute_linear_predictor(x, step.coef, silent_task)
        previous_norm, step_norm = step_norm, float(np.linalg.norm(step.effects))
        if step_norm <= np.sqrt(len(y)) * 1e-9 * scale:
            converged = True
            break
        if not reweighting and step_norm > 0.75 * previous_norm:
            reweighting, previous = True, None
    return HuberFit(coef, start.factor, residuals, scale, converged)


def _compute_aitken_factor(previous: Floats, step: Floats) -> float:
    """Return the Aitken extrapolation factor if successive steps are nearly parallel, else 1."""
    dot_product, squared_norm = float(previous @ step), float(previous @ previous)
    if dot_product <= 0.99 * (squared_norm * float(step @ step)) ** 0.5:
        return 1.0
    return 1 / max(1 - dot_product / squared_norm, 0.05)


def compute_abs_residuals(residuals: Floats, weights: Floats | None) -> Floats:
    return np.abs(residuals) if weights is None else np.abs(residuals) * np.sqrt(weights)


def compute_huber_weights(abs_residuals: Floats, limit: float) -> Floats:
    return limit / np.maximum(abs_residuals, limit) if limit > 0 else np.ones(len(abs_residuals))
