"""Chooses the Box-Cox or Yeo-Johnson power of the target by its likelihood given the predictors."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.preprocessing.transforms import Transform, fit_transform_params
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import solve_least_squares

POWER_TRANSFORMS = ("boxcox", "yeojohnson")
# The power's standard error is below 0.01 at this sample size.
MAX_POWER_ROWS = 20_000
_MAX_COLUMNS = 500


def fit_target_power(
    name: str,
    x: Floats,
    observed: Floats,
    weights: Floats | None,
    offset: Floats | None,
    has_intercept: bool,
    task: Task,
) -> Transform:
    """Maximize the profile likelihood of a linear model with normal errors, as R's MASS::boxcox does."""
    row_count, column_count = x.shape
    if column_count > min(row_count // 2, _MAX_COLUMNS):
        # So many columns could fit the target under any power, which leaves the likelihood uninformative.
        marginal = fit_transform_params(name, observed).transform(observed)
        x = _select_correlated_columns(x, marginal, min(row_count // 10 + 1, _MAX_COLUMNS))
    factor = solve_least_squares(x, observed, weights, task, has_intercept).factor

    def compute_residual_variance(transformed: Floats) -> float:
        target = transformed if offset is None else transformed - offset
        if has_intercept:
            target = target - target[0]
        solution = factor.solve_target(x, target if weights is None else weights * target, task)
        return float(
            np.average((target - compute_linear_predictor(x, solution.coef, task)) ** 2, weights=weights)
        )

    return fit_transform_params(name, observed, compute_residual_variance)


def _select_correlated_columns(x: Floats, target: Floats, count: int) -> Floats:
    scores = np.abs((target - target.mean()) @ (x - x.mean(axis=0))) / np.maximum(x.std(axis=0), 1e-300)
    return np.asfortranarray(x[:, np.argsort(-scores, kind="stable")[:count]])
