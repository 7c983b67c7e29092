"""Minimizes from one starting point with SciPy's `least_squares`, and assesses the solution."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Mask
from regstudio.core.batching import make_batches
from regstudio.core.task import Task
from regstudio.solvers.nonlinear.problem import Problem, compute_sum_of_squares, normalize_columns

type Loss = Literal["squared_error", "huber", "cauchy"]

# In residual standard deviations. Each gives 95 % efficiency under normal errors.
TUNING_CONSTANTS = {"huber": 1.345, "cauchy": 2.385}
_NORMAL_MAD = 0.6745
_MAX_SCALE_UPDATES = 30
# A singular value of the column-normalized Jacobian below this is treated as zero.
_RANK_TOLERANCE = 1e-7
# The largest remaining Gauss-Newton step, in standard errors, at a converged solution.
_MAX_RELATIVE_STEP = 1e-3
# Enough from a searched start, so that a fit which diverges ends quickly.
MAX_EVALUATIONS = 100
_MIN_EVALUATIONS = 30
_EVALUATION_BUDGET_CELLS = 50_000_000
_MIN_COMPRESSED_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Solution:
    parameters: Floats
    # Weighted.
    residuals: Floats
    reached_tolerance: bool
    # The residual at which a robust loss departs from the squared error.
    cutoff: float = math.inf

    @property
    def sum_of_squares(self) -> float:
        return float(compute_sum_of_squares(self.residuals))


@dataclass(frozen=True, eq=False)
class Assessment:
    """The covariance and the defects of a solution. Each mask has one entry per parameter."""

    # The covariance is `covariance_root @ covariance_root.T`.
    covariance_root: Floats
    sigma: float
    df: int
    at_bound: Mask
    unidentified: Mask
    unconverged: Mask


def minimize_loss(
    problem: Problem,
    start: Floats,
    task: Task,
    loss: Loss = "squared_error",
    cutoff: float = math.inf,
    tolerance: float = 1e-15,
    max_evaluations: int = MAX_EVALUATIONS,
) -> Solution:
    """Return the local minimum near `start`, or `start` itself if the model is undefined there."""
    from scipy import optimize

    start, free = np.clip(start, problem.lower, problem.upper), problem.free_mask
    residuals, jacobian = problem.linearize(start)
    sum_of_squares = float(compute_sum_of_squares(residuals))
    if not free.any() or not 0 < sum_of_squares < math.inf:
        return Solution(start, residuals, math.isfinite(sum_of_squares), cutoff)
    # SciPy's step tolerance and bound offsets are absolute, so it gets parameters of order 1.
    residual_scale = math.sqrt(sum_of_squares / len(residuals))
    scales = np.where(start != 0, np.abs(start), residual_scale / normalize_columns(jacobian)[1])[free]

    def expand_parameters(scaled: Floats) -> Floats:
        parameters = start.copy()
        parameters[free] = scaled * scales
        return parameters

    # A robust loss needs each row's own residual.
    is_compressed = loss == "squared_error" and len(residuals) >= _MIN_COMPRESSED_ROWS

    # SciPy requests the residuals and the Jacobian separately, at the same point.
    @lru_cache(maxsize=1)
    def linearize_at(scaled: tuple[float, ...]) -> tuple[Floats, Floats]:
        task.check_cancelled()
        values, derivatives = problem.linearize(expand_parameters(np.array(scaled)))
        linearization = values, derivatives[:, free]
        return _compress_rows(*linearization) if is_compressed else linearization

    with np.errstate(all="ignore"):
        try:
            result = optimize.least_squares(
                lambda scaled: linearize_at(tuple(scaled))[0] / residual_scale,
                start[free] / scales,
                lambda scaled: linearize_at(tuple(scaled))[1] * (-scales / residual_scale),
                (problem.lower[free] / scales, problem.upper[free] / scales),
                ftol=max(tolerance, 1e-18 * len(residuals)),
                xtol=max(tolerance, 1e-13),
                gtol=None,
                x_scale="jac",
                loss="linear" if loss == "squared_error" else loss,
                f_scale=cutoff / residual_scale,
                max_nfev=int(
                    np.clip(_EVALUATION_BUDGET_CELLS // jacobian.size, _MIN_EVALUATIONS, max_evaluations)
                ),
            )
        except ValueError:
            # The Jacobian overflowed. LinAlgError is a ValueError too.
            return Solution(start, residuals, False, cutoff)
    parameters = expand_parameters(result.x)
    residuals = problem.linearize(parameters)[0] if is_compressed else result.fun * residual_scale
    for side, bounds in ((-1, problem.lower), (1, problem.upper)):
        is_active = np.zeros(len(start), bool)
        is_active[free] = (result.active_mask == side) | (np.abs(result.x - bounds[free] / scales) < 1e-9)
        parameters[is_active] = bounds[is_active]
    return Solution(parameters, residuals, result.status > 0, cutoff)


def _compress_rows(residuals: Floats, jacobian: Floats) -> tuple[Floats, Floats]:
    """Return a rotation of the rows with the same cross products, and at most one row per column.

    It works in blocks, because factoring a long matrix holds the GIL and would stall the window.
    """
    triangle = np.empty((0, 1 + jacobian.shape[1]))
    for rows in make_batches(len(residuals), 10 * triangle.shape[1]):
        block = np.vstack([residuals[rows], jacobian[rows].T])
        triangle = np.linalg.qr(np.hstack([triangle.T, block]).T, mode="r")
    return triangle[:, 0], triangle[:, 1:]


def estimate_robust_scale(residuals: Floats) -> float:
    return float(np.median(np.abs(residuals))) / _NORMAL_MAD


def minimize_robust_loss(problem: Problem, start: Floats, loss: Loss, task: Task) -> Solution:
    """Alternate between the M-estimate and the MAD scale of its residuals, as R's `rlm` does."""
    solution = Solution(start, problem.linearize(start)[0], False)
    min_scale = 1e-9 * float(np.abs(problem.y * problem.root_weights).max()) or 1.0
    for _ in range(_MAX_SCALE_UPDATES):
        cutoff = TUNING_CONSTANTS[loss] * max(estimate_robust_scale(solution.residuals), min_scale)
        if math.isclose(cutoff, solution.cutoff, rel_tol=1e-6):
            break
        solution = minimize_loss(problem, solution.parameters, task, loss, cutoff)
    return solution


def compute_robust_weights(residuals: Floats, loss: Loss, cutoff: float) -> Floats:
    """Return ψ(r) / r for each residual r."""
    ratios = np.abs(residuals) / cutoff
    weights: Floats = 1 / (1 + ratios**2) if loss == "cauchy" else 1 / np.maximum(ratios, 1)
    return weights


def assess_solution(problem: Problem, solution: Solution, loss: Loss, is_smooth: bool) -> Assessment:
    """Return the Wald covariance and the defects. The gradient need not vanish unless `is_smooth`."""
    parameters, free = solution.parameters, problem.free_mask
    at_bound = free & ((parameters == problem.lower) | (parameters == problem.upper))
    is_estimated = free & ~at_bound
    residuals, jacobian = problem.linearize(parameters)
    normalized, norms = normalize_columns(jacobian[:, is_estimated])
    # A relative change in such a parameter moves the curve by less than rounding error.
    normalized[:, (norms * np.maximum(np.abs(parameters[is_estimated]), 1)) ** 2 < problem.rounding_error] = 0
    weights = compute_robust_weights(residuals, loss, solution.cutoff)
    scores, normalized = _compress_rows(residuals * weights, normalized)
    left, singular_values, right = np.linalg.svd(normalized, full_matrices=False)
    is_retained = singular_values > _RANK_TOLERANCE
    rank = int(is_retained.sum())
    df = len(residuals) - rank
    sigma = math.sqrt(float(scores @ scores) / df) if df else math.nan
    if loss != "squared_error":
        # Huber's small-sample correction, from the mean and variance of ψ'.
        slopes = 2 * weights**2 - weights if loss == "cauchy" else (weights == 1).astype(float)
        mean_slope = float(slopes.mean())
        sigma *= (1 + rank / len(slopes) * float(slopes.var(ddof=1)) / mean_slope**2) / mean_slope
    inverse_root = right[is_retained].T / singular_values[is_retained]
    covariance_root = np.zeros((len(parameters), rank))
    covariance_root[is_estimated] = sigma * inverse_root / norms[:, None]
    unidentified, unconverged = np.zeros((2, len(parameters)), bool)
    unidentified[is_estimated] = 1 - np.sum(right[is_retained] ** 2, axis=0) > 1e-6
    projection = scores @ left[:, is_retained]
    tolerance = _MAX_RELATIVE_STEP**2 * float(scores @ scores) / max(df, 1) + problem.rounding_error
    if projection @ projection > rank * tolerance and (is_smooth or not solution.reached_tolerance):
        steps = np.abs(inverse_root @ projection) / np.maximum(np.linalg.norm(inverse_root, axis=1), 1e-300)
        unconverged[is_estimated] = steps >= 0.3 * steps.max()
    return Assessment(covariance_root, sigma, df, at_bound, unidentified, unconverged)
