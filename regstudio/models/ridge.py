"""Ridge regression."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.logistic_penalties import build_penalized_spec
from regstudio.models.spec import TrainingData
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import compute_qr_factor


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    """Return exact leave-one-out predictions, or None if the scaling or `alpha` is estimated."""
    x, y, weights = problem.x, problem.y, problem.weights
    if params["alpha"] == "auto" or problem.scale != "none":
        return None
    qr_factor = compute_qr_factor(x, y, weights, task, params["fit_intercept"])
    solution = qr_factor.with_ridge_penalty(params["alpha"], task).solve_coefficients(task)
    denominators = 1 - solution.factor.compute_leverage(x, weights, task)
    return (
        y - (y - compute_linear_predictor(x, solution.coef, task)) / denominators
        if np.all(denominators > 1e-8)
        else None
    )


SPEC = build_penalized_spec(
    "Ridge",
    id="ridge",
    name="Ridge",
    description="A linear fit that stays steady when predictors are many or correlated. It keeps every term, "
    "and gives no p-values.",
    objective="The weighted sum of squared errors, plus alpha times the sum of the squared scaled "
    "coefficients. For a yes/no target it is a logistic regression: the deviance replaces the squared "
    "errors, and alpha is that of scikit-learn's LogisticRegression.",
    complexity=16,
    predict_leave_one_out=_predict_leave_one_out,
)
