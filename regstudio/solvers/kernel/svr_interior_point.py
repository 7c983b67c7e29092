"""Support vector regression on explicit features, by an interior-point method.

It takes a dozen or two Newton steps however badly the features are conditioned, where pairwise
optimisation takes millions.
"""

from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import accumulate_gram, make_spd_solver

_MAX_ITER = 100
_TARGET_GAP = 1e-9
_MAX_ACCEPTED_GAP = 1e-5
_SIGNS = np.array([[1.0], [-1.0]])


@dataclass(frozen=True, eq=False)
class LinearSvrFit:
    coef: Floats
    intercept: float
    predictions: Floats
    converged: bool


def fit_linear_svr(features: Floats, y: Floats, bound: Floats, epsilon: float, task: Task) -> LinearSvrFit:
    """Minimize ½‖coef‖² + Σ bound × max(|y − prediction| − epsilon, 0)."""
    center = features.mean(axis=0)
    design = np.ones((len(y), len(center) + 1), order="F")
    np.subtract(features, center, out=design[:, 1:])
    solution = np.zeros(design.shape[1])
    # For each side of the tube and each row: the slack inside it and the excess beyond it, then the
    # multipliers of those two, which add up to the bound.
    point = np.empty((2, 2, 2, len(y)))
    point[0, 1] = np.abs(y) + 1
    point[0, 0] = epsilon + point[0, 1] - _SIGNS * y
    point[1] = bound / 2
    objective_floor = 1e-6 * min(
        float(bound.mean()), 1 / max(float(np.vdot(design.T, design.T)) / len(y), 1.0)
    )
    gap = np.inf
    for step in range(_MAX_ITER):
        task.report_progress(step / (step + 10))
        objective = solution[1:] @ solution[1:] / 2 + np.vdot(point[0, 1].sum(axis=0), bound)
        gap = np.vdot(point[0], point[1]) / (objective + objective_floor)
        if not gap > _TARGET_GAP:
            break
        try:
            _take_newton_step(design, solution, point, task)
        except np.linalg.LinAlgError:
            break
    intercept = float(solution[0] - center @ solution[1:])
    return LinearSvrFit(solution[1:], intercept, design @ solution, bool(gap <= _MAX_ACCEPTED_GAP))


def _take_newton_step(design: Floats, solution: Floats, point: Floats, task: Task) -> None:
    """Apply one Mehrotra predictor-corrector step in place."""
    slack, multiplier = point
    ratio = slack / multiplier
    weights = 1 / (ratio[0] + ratio[1])
    sqrt_weights = np.sqrt(weights[0] + weights[1])

    hessian = accumulate_gram(
        lambda rows: design[rows] * sqrt_weights[rows, None], design.shape, task.without_progress()
    )
    diagonal = hessian.reshape(-1)[:: len(solution) + 1]
    diagonal[1:] += 1
    diagonal *= 1 + 1e-14
    penalty, solve = np.append(0.0, solution[1:]), make_spd_solver(hessian, task)

    def compute_direction(target: Floats) -> tuple[Floats, Floats, float]:
        dual_shift = weights * (target[0] - target[1])
        shifted_dual = multiplier[0] + dual_shift
        step = solve((shifted_dual[0] - shifted_dual[1]) @ design - penalty)
        change = np.empty(point.shape)
        change[1, 0] = dual_shift - weights * (_SIGNS * (design @ step))
        change[1, 1] = -change[1, 0]
        change[0] = target - ratio * change[1]
        return step, change, 1 / max(1.0, -float((change / point).min()) / 0.995)

    _, change, step_size = compute_direction(-slack)
    gap = np.vdot(slack, multiplier)
    affine_point = point + step_size * change
    centering = (np.vdot(affine_point[0], affine_point[1]) / gap) ** 3 * gap / slack.size
    step, change, step_size = compute_direction(
        (centering - step_size * change[0] * change[1]) / multiplier - slack
    )
    solution += step_size * step
    point += step_size * change
