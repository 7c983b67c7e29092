"""The baseline: a model without predictors."""

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.null_model import INVERSE_LINK_CODE, solve_intercept
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.families import LINKS


def _fit_mean(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    if problem.events is not None:
        # Every row has the same relative risk.
        return FittedModel({"mean": np.array(1.0)}, params)
    state = {"mean": np.array(np.average(problem.y, weights=problem.weights))}
    if problem.offset is not None and params["link"] in INVERSE_LINK_CODE:
        state["intercept"] = np.array(
            solve_intercept(params["link"], problem.y, problem.offset, problem.weights)
        )
    return FittedModel(state, params)


def _predict_mean(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    # Runs from project formats 1 and 2, and runs under other links, were fitted without the offset.
    if inputs.offset is None or "intercept" not in fitted.state:
        return np.full(len(inputs.x), float(fitted.state["mean"]))
    return LINKS[fitted.params["link"]].mean(inputs.offset + fitted.state["intercept"])


def _predict_leave_one_out(problem: TrainingData, params: Params, task: Task) -> Floats | None:
    if problem.events is not None:
        return np.ones(len(problem.y))
    if problem.offset is not None and params["link"] != "identity":
        return None
    weights, offset = problem.row_weights, 0.0 if problem.offset is None else problem.offset
    y = problem.y - offset
    mean = np.average(y, weights=weights)
    predictions: Floats = offset + mean - weights * (y - mean) / (weights.sum() - weights)
    return predictions


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    if problem.events is not None:
        return ScriptTemplate((), "return lambda X, offset: np.ones(len(X))")
    if "intercept" not in fitted.state:
        return ScriptTemplate(
            (), "mean = np.average(y, weights=weights)\nreturn lambda X, offset: np.full(len(X), mean)"
        )
    lines = [
        "def inverse_link(eta):",
        f"    return {INVERSE_LINK_CODE[fitted.params['link']]}",
        "def mean_error(intercept):",
        "    return np.average(inverse_link(offset + intercept) - y, weights=weights)",
        f"intercept = optimize.newton(mean_error, {float(fitted.state['intercept'])!r})",
        "return lambda X, offset: inverse_link(offset + intercept)",
    ]
    return ScriptTemplate(("from scipy import optimize, special",), "\n".join(lines))


SPEC = ModelSpec(
    id="mean",
    name="Mean (baseline)",
    family="Baseline",
    description="Predicts the average for every row. It is the yardstick: a model that cannot beat it has "
    "learnt nothing.",
    objective="The weighted mean of the target. With an offset, the intercept that gives that mean.",
    complexity=0,
    params=(
        Param(
            "link",
            "choice",
            "identity",
            "Link",
            "The scale on which an offset is added; under the inverse and square-root links it is ignored.",
            choices=tuple(LINKS),
            is_advanced=True,
        ),
        Param(
            "positive_class",
            "text",
            None,
            "Event",
            "The class whose probability is modelled; by default the last in sorted order.",
            is_advanced=True,
        ),
    ),
    fit=_fit_mean,
    predict=_predict_mean,
    estimate_cost=lambda shape, params: 2e-9 * shape.row_count,
    build_script=_build_script,
    tags=Tags(target_types=("continuous", "binary", "survival"), supports_weights=True, supports_offset=True),
    predict_leave_one_out=_predict_leave_one_out,
)
