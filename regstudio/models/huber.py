"""Huber regression."""

import math
from collections.abc import Sequence

import numpy as np

from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.bounds import EXTRAPOLATION, build_return_script, get_bounds_outputs, with_bounds
from regstudio.models.common.design_script import build_design_script
from regstudio.models.common.estimate import Estimate, count_used_rows, get_rank_warnings
from regstudio.models.common.linear import FIT_INTERCEPT, compute_wald_coefficients, predict_linear
from regstudio.models.common.robust_linear import linearize_robust, make_linear_predictor, predict_bounded
from regstudio.models.outputs import LabeledValue, Output, ReferenceFits, RowWeights
from regstudio.models.spec import FittedModel, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linear.huber import HuberFit, compute_abs_residuals, compute_huber_weights, fit_huber
from regstudio.solvers.linear.least_squares import compute_qr_factor

_THRESHOLD = Param(
    "threshold",
    "float",
    1.345,
    "Threshold",
    "Rows more than this many standard deviations from the fit count for less; lower is more resistant.",
    min_value=0.1,
    slider_range=(0.5, 5),
    simpler_end="high",
)


def _estimate_sigma(problem: TrainingData, fit: HuberFit, threshold: float) -> float:
    """Return the scale factor of the coefficient covariance, with Huber's small-sample correction."""
    abs_residuals = compute_abs_residuals(fit.residuals, problem.weights)
    abs_residuals = abs_residuals if problem.weights is None else abs_residuals[problem.weights > 0]
    row_count, rank, cutoff = len(abs_residuals), fit.factor.rank, threshold * fit.scale
    inlier_fraction = float(np.mean(abs_residuals <= cutoff))
    if row_count <= rank or inlier_fraction == 0:
        return math.nan
    correction = 1 + rank / row_count * (1 - inlier_fraction) / inlier_fraction
    return (
        correction
        / inlier_fraction
        * math.sqrt(float(np.sum(np.minimum(abs_residuals, cutoff) ** 2)) / (row_count - rank))
    )


def _fit_huber(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    fit = fit_huber(problem.x, problem.y, problem.weights, params["threshold"], params["fit_intercept"], task)
    row_count = count_used_rows(problem.y, problem.weights)
    sigma = _estimate_sigma(problem, fit, params["threshold"])
    warnings = get_rank_warnings(problem.names, fit.factor, row_count)
    if (
        row_count > fit.factor.rank
        and fit.scale < 1e-5 * compute_abs_residuals(fit.residuals, problem.weights).mean()
    ):
        sigma = math.nan
        warnings += (
            "More than half of the rows lie exactly on the fit, so it ignores the rest and has no standard "
            "errors. Least squares or a generalised linear model suits such a target better.",
        )
    if not fit.converged:
        warnings += ("The fit did not converge, so its figures are unreliable. Try a higher threshold.",)
    estimate = Estimate(fit.coef, fit.factor, np.array(sigma), row_count - fit.factor.rank)
    state = {**estimate.to_state(), "scale": np.array(fit.scale)}
    return with_bounds(
        problem, FittedModel(state, params, warnings, fit.converged, problem.y - fit.residuals)
    )


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    abs_residuals = compute_abs_residuals(problem.y - predict_linear(fitted, problem, task), problem.weights)
    robust_weights = compute_huber_weights(
        abs_residuals, fitted.params["threshold"] * float(fitted.state["scale"])
    )
    ols_solution = compute_qr_factor(
        problem.x, problem.y, problem.weights, task, fitted.params["fit_intercept"]
    ).solve_coefficients(task)
    return (
        RowWeights(robust_weights),
        ReferenceFits("Against least squares", {"Least squares": make_linear_predictor(ols_solution.coef)}),
        LabeledValue(
            "Rows given less weight",
            int(np.sum(robust_weights < 1)),
            "Rows beyond the threshold, which pull less.",
        ),
        *get_bounds_outputs(fitted),
    )


def _compute_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    estimate = Estimate.from_state(fitted.state)
    return {"sigma": float(fitted.state["scale"]), "rank": estimate.factor.rank, "df_residual": estimate.df}


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    return ScriptTemplate(
        ("import statsmodels.api as sm",),
        build_design_script(fitted) + "root = np.ones(len(y)) if weights is None else np.sqrt(weights)\n"
        f"norm = sm.robust.norms.HuberT({fitted.params['threshold']})\n"
        "model = sm.RLM(y * root, design(X) * root[:, None], norm)\n"
        'result = model.fit(conv="coefs", tol=1e-10, maxiter=300)\n'
        + build_return_script(fitted, "design(X) @ result.params"),
    )


SPEC = ModelSpec(
    id="huber",
    name="Huber regression",
    family="Robust",
    description="A straight-line fit that a few wild target values cannot drag far. It does not resist rows "
    "with extreme predictors, or a large share of outliers: RANSAC does.",
    objective="Squared residuals up to the threshold and absolute ones beyond, in units of a scale from "
    "the median absolute residual.",
    complexity=18,
    params=(_THRESHOLD, FIT_INTERCEPT, EXTRAPOLATION),
    fit=_fit_huber,
    predict=predict_bounded,
    estimate_cost=lambda shape, params: (
        4e-3 + shape.row_count * (3e-7 + shape.column_count * (4e-8 + 5e-10 * shape.column_count))
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True, is_robust=True),
    get_search_space=lambda problem, params: {"threshold": [1.0, 1.345, 2.0, 3.0, 5.0]},
    compute_outputs=_compute_outputs,
    compute_coefficients=compute_wald_coefficients,
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
    compute_statistics=_compute_statistics,
    linearize=lambda problem, fitted, task: linearize_robust(
        problem, Estimate.from_state(fitted.state), f"huber {fitted.params['threshold']}"
    ),
)
