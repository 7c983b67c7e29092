"""The saved state of a curve, and the estimates, intervals and statistics that follow from it."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.task import Task
from regstudio.models.common.estimate import build_wald_table, compute_critical_value
from regstudio.models.curves.comparison import compute_likelihood_statistics
from regstudio.models.curves.curve import bind_curve
from regstudio.models.curves.fitting import CurveFit, build_problem, get_fit_weights
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients, RowInfluence
from regstudio.models.spec import FittedModel, ModelInput, TrainingData
from regstudio.solvers.nonlinear.local_fit import Assessment, Solution
from regstudio.solvers.nonlinear.profile import find_profile_limit

# Rows × parameters². Above this, profiling takes seconds, and the intervals are Wald's.
_MAX_PROFILE_COST = 200_000
_MAX_PROFILED_PARAMETERS = 40


def build_state(fit: CurveFit) -> dict[str, Array]:
    assessment, solution = fit.assessment, fit.solution
    return {
        "parameters": solution.parameters,
        "cutoff": np.array(solution.cutoff),
        "covariance_root": assessment.covariance_root,
        "sigma": np.array(assessment.sigma),
        "df": np.array(assessment.df),
        "mean_weight": np.array(np.mean(fit.problem.root_weights**2)),
        "at_bound": assessment.at_bound,
        "unidentified": assessment.unidentified,
        "unconverged": assessment.unconverged,
    }


def restore_fit(data: TrainingData, fitted: FittedModel) -> CurveFit:
    state, curve = fitted.state, bind_curve(fitted.params, data.terms)
    problem = build_problem(curve, data)
    residuals = (problem.y - curve.compute_values(state["parameters"], problem.x)) * problem.root_weights
    assessment = Assessment(
        state["covariance_root"],
        float(state["sigma"]),
        int(state["df"]),
        state["at_bound"],
        state["unidentified"],
        state["unconverged"],
    )
    solution = Solution(state["parameters"], residuals, fitted.converged, float(state["cutoff"]))
    return CurveFit(curve, problem, solution, assessment)


def predict_values(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    curve = bind_curve(fitted.params, inputs.terms)
    return curve.compute_values(fitted.state["parameters"], curve.select_columns(inputs.x))


def predict_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    if not (df := float(fitted.state["df"])):
        return None
    curve = bind_curve(fitted.params, inputs.terms)
    values, jacobian = curve.evaluate(fitted.state["parameters"], curve.select_columns(inputs.x))
    return LinkPrediction(values.copy(), jacobian, fitted.state["covariance_root"], df)


def compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    """Return the delta-method interval, for a new row of mean weight if `kind` is "prediction"."""
    if (link := predict_link(fitted, inputs)) is None:
        return None
    with np.errstate(all="ignore"):
        variance = np.sum((link.jacobian @ link.covariance_root) ** 2, axis=1)
        if kind == "prediction":
            variance += fitted.state["sigma"] ** 2 / fitted.state["mean_weight"]
        half_width = compute_critical_value(level, link.df) * np.sqrt(variance)
        return link.values - half_width, link.values + half_width


def has_profile_intervals(fit: CurveFit) -> bool:
    parameter_count = len(fit.curve.entries)
    return (
        fit.is_reliable
        and math.isinf(fit.solution.cutoff)
        and fit.assessment.df > 0
        and fit.solution.sum_of_squares > fit.problem.rounding_error
        and parameter_count <= _MAX_PROFILED_PARAMETERS
        and len(fit.problem.y) * parameter_count**2 <= _MAX_PROFILE_COST
    )


def compute_coefficients(data: TrainingData, fitted: FittedModel, level: float, task: Task) -> Coefficients:
    fit = restore_fit(data, fitted)
    assessment, estimate, root = fit.assessment, fit.solution.parameters, fit.assessment.covariance_root
    has_error = fit.problem.free_mask & ~assessment.at_bound & ~assessment.unidentified
    se = np.where(has_error, np.linalg.norm(root, axis=1), np.nan)
    # The leading entries stand for the intercept, which an equation does not have.
    is_listed = np.arange(len(se) + 1) > 0
    table = build_wald_table(
        fit.curve.labels, np.append(0, estimate), np.append(0, se), is_listed, assessment.df, level
    )
    if not has_profile_intervals(fit):
        return table
    critical_value = compute_critical_value(level, assessment.df)
    threshold, profile_limits = (critical_value * assessment.sigma) ** 2, np.full((2, len(se)), np.nan)
    for index in np.flatnonzero(has_error).tolist():
        task.report_progress(index / len(se))
        step = critical_value * root @ root[index] / se[index]
        profile_limits[:, index] = [
            find_profile_limit(fit.problem, estimate, index, side * step, threshold, task) for side in (-1, 1)
        ]
    return replace(table, ci_low=profile_limits[0], ci_high=profile_limits[1])


def compute_statistics(data: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    fit = restore_fit(data, fitted)
    statistics = {"sigma": fit.assessment.sigma, "df_residual": fit.assessment.df}
    if math.isfinite(fit.solution.cutoff):
        return statistics
    return statistics | {"deviance": fit.solution.sum_of_squares} | compute_likelihood_statistics(fit)


def compute_influence(data: TrainingData, fitted: FittedModel, task: Task) -> RowInfluence | None:
    """Return the leverage in the tangent plane at the estimate, or None for a robust or exact fit."""
    fit = restore_fit(data, fitted)
    assessment, solution = fit.assessment, fit.solution
    if (
        math.isfinite(solution.cutoff)
        or not assessment.df
        or solution.sum_of_squares <= fit.problem.rounding_error
    ):
        return None
    whitened = fit.problem.linearize(solution.parameters)[1] @ assessment.covariance_root / assessment.sigma
    leverage, residuals = np.zeros((2, len(data.y)))
    is_used = get_fit_weights(fit.curve, data) > 0
    leverage[is_used], residuals[is_used] = np.sum(whitened**2, axis=1), solution.residuals
    return RowInfluence(leverage, residuals, residuals, whitened.shape[1], assessment.sigma**2, True)
