"""Profile-likelihood confidence limits (Bates and Watts' profile t)."""

import math
from operator import itemgetter

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.nonlinear.local_fit import minimize_loss
from regstudio.solvers.nonlinear.problem import Problem

_MAX_STEPS = 60
_MAX_TRUSTED_STATISTIC = 1.3
# In Wald half-widths. A profile that stays below the critical value this far out has no limit.
_MAX_DISTANCE = 300.0


def find_profile_limit(
    problem: Problem, estimate: Floats, index: int, wald_step: Floats, threshold: float, task: Task
) -> float:
    """Return the value of parameter `index` at which the minimized sum of squares rises by `threshold`.

    `wald_step` moves `estimate` to the Wald limit on the side to search. Without a limit on that side, the
    result is the parameter's bound, which may be infinite.
    """
    residuals = problem.linearize(estimate)[0]
    minimum, step = float(residuals @ residuals), float(wald_step[index])
    bound = float((problem.upper if step > 0 else problem.lower)[index])
    max_distance = min(_MAX_DISTANCE, (bound - estimate[index]) / step)

    def compute_statistic(distance: float, start: Floats) -> tuple[float, Floats]:
        fixed_values = np.where(np.arange(len(estimate)) == index, estimate + distance * wald_step, np.nan)
        solution = minimize_loss(problem.with_fixed(fixed_values), start, task, tolerance=1e-9)
        return math.sqrt(max(solution.sum_of_squares - minimum, 0) / threshold), solution.parameters

    # Distances are in units of `wald_step`, and the statistic is 1 at the limit.
    inner, outer, previous = 0.0, math.inf, (0.0, 0.0)
    parameters, direction, distance = estimate, wald_step, min(1.0, max_distance)
    for _ in range(_MAX_STEPS):
        statistic, solved = compute_statistic(distance, parameters + (distance - inner) * direction)
        if statistic > _MAX_TRUSTED_STATISTIC:
            # Extrapolating the other parameters can leave their domain or their basin.
            statistic, solved = min(
                (statistic, solved), compute_statistic(distance, parameters), key=itemgetter(0)
            )
        if abs(statistic - 1) < 1e-5:
            break
        if statistic >= 1:
            outer = distance
        elif distance >= max_distance or (distance > 2 * inner > 6 and _is_flat(previous[1], statistic)):
            return bound
        else:
            direction, inner, parameters = (solved - parameters) / (distance - inner), distance, solved
            # A refit from this nearer start can show that `outer` was a local minimum inside the interval.
            if (
                outer < 2 * inner
                and compute_statistic(outer, parameters + (outer - inner) * direction)[0] < 1
            ):
                outer = math.inf
        if outer - inner < 1e-6 * inner:
            break
        slope = (statistic - previous[1]) / (distance - previous[0]) if distance != previous[0] else 0.0
        previous = (distance, statistic)
        secant = distance + (1 - statistic) / slope if 0 < slope < math.inf else math.inf
        if math.isinf(outer):
            distance = min(secant, 3 * inner, max_distance)
        else:
            distance = secant if inner < secant < outer and statistic < 10 else (inner + outer) / 2
    return float(estimate[index] + distance * step)


def _is_flat(previous_statistic: float, statistic: float) -> bool:
    """Return whether the profile has leveled off below 1, so that only overflow could end it."""
    return 0 <= statistic - previous_statistic < 0.1 * (1 - statistic)
