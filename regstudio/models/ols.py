"""Ordinary and weighted least squares."""

from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.covariance import COVARIANCE_PARAMS, resolve_covariance_params
from regstudio.models.common.design_script import build_design_script
from regstudio.models.common.least_squares_results import (
    DesignColumns,
    build_gaussian_fit,
    compute_gaussian_interval,
    compute_gaussian_statistics,
    linearize_gaussian,
    predict_gaussian_loo,
    subtract_offset,
)
from regstudio.models.common.linear import FIT_INTERCEPT, compute_wald_coefficients, predict_linear
from regstudio.models.spec import FittedModel, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.least_squares import solve_least_squares


def _get_design_columns(problem: TrainingData) -> DesignColumns:
    return DesignColumns(problem.x, problem.names, problem.terms)


def _fit_ols(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    params = resolve_covariance_params(problem, params)
    solution = solve_least_squares(
        problem.x,
        subtract_offset(problem),
        problem.weights,
        task.create_subtask(0, 0.8),
        params["fit_intercept"],
    )
    return build_gaussian_fit(
        problem, _get_design_columns(problem), solution, params, task.create_subtask(0.8, 1)
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    minus_offset, plus_offset = ("", "") if problem.offset is None else (" - offset", " + offset")
    return ScriptTemplate(
        ("import statsmodels.api as sm",),
        build_design_script(fitted)
        + f"result = sm.WLS(y{minus_offset}, design(X), weights=1.0 if weights is None else weights).fit()\n"
        f"return lambda X, offset: result.predict(design(X)){plus_offset}",
    )


SPEC = ModelSpec(
    id="ols",
    name="Linear regression",
    family="Linear",
    description="Start here: it is quick, and gives each predictor an effect with an interval and a p-value. "
    "It misses curves that you do not name, and a few wild rows can pull it. "
    "For panel data or instruments, add the roles Fixed effects, Cluster, Endogenous or Instrument.",
    objective="The weighted sum of squared residuals.",
    complexity=10,
    params=(*COVARIANCE_PARAMS, FIT_INTERCEPT),
    fit=_fit_ols,
    predict=predict_linear,
    estimate_cost=lambda shape, params: (
        1e-3 + shape.row_count * shape.column_count * (2e-9 + 3e-11 * shape.column_count)
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, supports_offset=True, is_linear=True, is_least_squares=True),
    compute_coefficients=compute_wald_coefficients,
    compute_interval=compute_gaussian_interval,
    predict_leave_one_out=lambda problem, params, task: predict_gaussian_loo(
        problem, problem.x, params["fit_intercept"], task
    ),
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
    compute_statistics=compute_gaussian_statistics,
    linearize=lambda problem, fitted, task: linearize_gaussian(
        problem, _get_design_columns(problem), fitted, task
    ),
)
