"""Partial least squares for one target."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linear.standardized_problem import StandardizedProblem

_TOLERANCE = 1e-12


def compute_pls_path(problem: StandardizedProblem, components: int, task: Task) -> Floats:
    """Return scaled coefficients per component count. Rows repeat once the OLS fit is reached."""
    x, residuals = problem.x, problem.y.copy()
    noise = _TOLERANCE * np.sqrt(compute_squared_norms(x.T) * problem.variance)
    scores, directions = np.zeros((components, len(x))), np.zeros((components, x.shape[1]))
    y_loadings = np.zeros(components)
    for count in range(min(components, len(x), problem.df)):
        task.check_cancelled()
        direction = residuals @ x
        direction[np.abs(direction) <= noise] = 0.0
        score = x @ direction
        initial_norm = np.linalg.norm(score)
        # Twice, because one pass leaves rounding errors that grow with each component.
        for _ in range(2):
            projection = scores[:count] @ score
            score -= projection @ scores[:count]
            direction -= projection @ directions[:count]
        norm = np.linalg.norm(score)
        if norm <= _TOLERANCE * initial_norm:
            break
        scores[count], directions[count] = score / norm, direction / norm
        y_loadings[count] = scores[count] @ residuals
        residuals -= y_loadings[count] * scores[count]
    return np.cumsum(directions * y_loadings[:, None], axis=0)
