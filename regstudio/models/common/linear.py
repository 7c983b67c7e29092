"""State, prediction and coefficient tables of linear models. An aliased column's coefficient is NaN."""

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.params import Param
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate
from regstudio.models.outputs import INTERCEPT, Coefficients
from regstudio.models.spec import FittedModel, ModelInput, TrainingData

FIT_INTERCEPT = Param(
    "fit_intercept",
    "bool",
    True,
    "Intercept",
    "Turn it off only if the target must be zero when every predictor is zero.",
    is_advanced=True,
)


def build_linear_state(intercept: float, coef: Floats) -> dict[str, Array]:
    return {"intercept": np.array(intercept, dtype=float), "coef": coef}


def predict_linear(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    predictions: Floats = inputs.x @ np.nan_to_num(fitted.state["coef"]) + fitted.state["intercept"]
    return predictions if inputs.offset is None else predictions + inputs.offset


def compute_wald_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    return Estimate.from_state(fitted.state).build_table(problem.names, level)


def get_point_estimates(problem: TrainingData, fitted: FittedModel, level: float, task: Task) -> Coefficients:
    """Return the coefficients without standard errors, for models where those would be invalid."""
    if not fitted.params.get("fit_intercept", True):
        return Coefficients(problem.names, fitted.state["coef"])
    return Coefficients(
        (INTERCEPT, *problem.names), np.append(fitted.state["intercept"], fitted.state["coef"])
    )
