"""Quantile regression."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.aliasing import find_linear_aliasing
from regstudio.models.common.bounds import (
    EXTRAPOLATION,
    build_return_script,
    extend_interval,
    get_bounds_outputs,
    with_bounds,
)
from regstudio.models.common.design_script import build_design_script
from regstudio.models.common.estimate import Estimate, apply_weights, count_used_rows, get_rank_warnings
from regstudio.models.common.least_squares_results import compute_gaussian_interval
from regstudio.models.common.linear import FIT_INTERCEPT, compute_wald_coefficients, predict_linear
from regstudio.models.common.robust_linear import linearize_robust, make_linear_predictor, predict_bounded
from regstudio.models.outputs import Output, ReferenceFits
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.blocked import compute_eigh
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor
from regstudio.solvers.linear.least_squares import GramFactor
from regstudio.solvers.linear.quantile import QuantileFit, compute_pinball_loss, fit_quantile
from regstudio.solvers.linear.sandwich import compute_hc_meat

_QUANTILE = Param(
    "quantile",
    "float",
    0.5,
    "Quantile",
    "The share of rows that should lie below the fit: 0.5 is the median, and 0.9 a high case.",
    min_value=0,
    max_value=1,
    exclusive="both",
    slider_range=(0.05, 0.95),
)


def _solve_quantile(problem: TrainingData, params: Params, tau: float, task: Task) -> QuantileFit:
    return fit_quantile(problem.x, problem.y, problem.weights, tau, params["fit_intercept"], task)


def _fit_quantile(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    tau, row_count = params["quantile"], count_used_rows(problem.y, problem.weights)
    bandwidth = _compute_bandwidth(tau, row_count)
    fit, lower_fit, upper_fit = task.map(
        lambda level, task: _solve_quantile(problem, params, level, task),
        (tau, tau - bandwidth, tau + bandwidth),
    )
    warnings = get_rank_warnings(problem.names, fit.factor, row_count)
    if not fit.converged:
        warnings += ("The fit did not converge, so its figures are unreliable. Try a less extreme quantile.",)
    cov_factor, df = np.array(math.nan), row_count - fit.factor.rank
    if df > 0:
        differences = make_linear_predictor(upper_fit.coef - lower_fit.coef)(problem.x)
        cov_factor = math.sqrt(tau * (1 - tau)) * _compute_inverse_hessian(
            problem, fit.factor, differences / (2 * bandwidth), task
        )
        if np.isnan(cov_factor).any():
            warnings += ("There are no standard errors: too few rows, or too many ties, lie near the fit.",)
    estimate = Estimate(fit.coef, fit.factor, cov_factor, df)
    predictions = compute_linear_predictor(problem.x, fit.coef, task.without_progress())
    return with_bounds(
        problem, FittedModel(estimate.to_state(), params, warnings, fit.converged, predictions)
    )


def _compute_bandwidth(tau: float, row_count: int) -> float:
    """Return the Hall-Sheather bandwidth, halved until `tau` ± bandwidth lies strictly between 0 and 1."""
    normal = NormalDist()
    z = normal.inv_cdf(tau)
    bandwidth = float(
        (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / row_count) ** (1 / 3)
    )
    while bandwidth >= min(tau, 1 - tau):
        bandwidth /= 2
    return bandwidth


def _compute_inverse_hessian(
    problem: TrainingData, factor: GramFactor, sparsity: Floats, task: Task
) -> Floats:
    """Return a square root of the inverse Hessian, or NaN if the Hessian is singular.

    As in R's `se = "nid"`, each row's density is 1 / `sparsity`, the difference quotient of the fits at two
    neighboring quantiles.
    """
    positive_mask = sparsity > 1e-7 * max(
        float(np.abs(sparsity).mean()), float(np.median(np.abs(np.diff(problem.y))))
    )
    density = np.divide(1.0, sparsity, out=np.zeros(len(sparsity)), where=positive_mask)
    # A weight scales a row, and so divides its density.
    hessian = compute_hc_meat(
        problem.x, factor, np.sqrt(apply_weights(density, problem.weights)), task.without_progress()
    )
    eigenvalues, eigenvectors = compute_eigh(hessian, task)
    return (
        eigenvectors / eigenvalues
        if len(eigenvalues) and eigenvalues[0] > 1e-12 * eigenvalues[-1]
        else np.array(math.nan)
    )


def _compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    """Return the confidence interval of the fitted quantile. The model has no prediction interval."""
    bounds = compute_gaussian_interval(fitted, inputs, level, kind) if kind == "mean" else None
    return bounds and extend_interval(bounds, predict_bounded(fitted, inputs, Task()))


def _compute_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    estimate, tau = Estimate.from_state(fitted.state), fitted.params["quantile"]
    null_prediction = np.quantile(problem.y, tau, weights=problem.weights, method="inverted_cdf")
    loss, null_loss = (
        float(apply_weights(compute_pinball_loss(problem.y - predictions, tau), problem.weights).sum())
        for predictions in (
            predict_linear(fitted, problem, task),
            null_prediction if estimate.factor.retained[0] else 0.0,
        )
    )
    row_count = count_used_rows(problem.y, problem.weights)
    has_loss = loss > 0 and estimate.df > 0
    return {
        "objective": loss,
        # The log-likelihood of the asymmetric Laplace distribution.
        "loglik": row_count * (math.log(tau * (1 - tau) * row_count / loss) - 1) if has_loss else math.nan,
        "aic_k": estimate.factor.rank,
        "pseudo_r2": 1 - loss / null_loss if null_loss else math.nan,
        "rank": estimate.factor.rank,
        "df_residual": estimate.df,
    }


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    levels = [tau for tau in (0.1, 0.25, 0.5, 0.75, 0.9) if tau != fitted.params["quantile"]]
    fits = task.map(lambda tau, task: _solve_quantile(problem, fitted.params, tau, task), levels)
    predictors = {
        f"Quantile {tau}": make_linear_predictor(fit.coef) for tau, fit in zip(levels, fits, strict=True)
    }
    return (ReferenceFits("Other quantiles", predictors), *get_bounds_outputs(fitted))


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    return ScriptTemplate(
        ("from sklearn.linear_model import QuantileRegressor",),
        build_design_script(fitted)
        + f"model = QuantileRegressor(quantile={fitted.params['quantile']}, alpha=0, fit_intercept=False)\n"
        "model.fit(design(X), y, sample_weight=weights)\n"
        + build_return_script(fitted, "model.predict(design(X))"),
        "Where several fits are equally good, the script may find another of them.",
    )


SPEC = ModelSpec(
    id="quantile",
    name="Quantile regression",
    family="Robust",
    description="Fits the median, or a low or high case, instead of the mean, and shrugs off wild target "
    "values. It will not win on R², which rewards the mean.",
    objective="The weighted sum of absolute residuals, those above the fit times the quantile and those "
    "below times its complement.",
    complexity=19,
    params=(_QUANTILE, FIT_INTERCEPT, EXTRAPOLATION),
    fit=_fit_quantile,
    predict=predict_bounded,
    estimate_cost=lambda shape, params: (
        5e-3 + shape.row_count * (8e-7 + shape.column_count * (6e-8 + 2e-9 * shape.column_count))
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True, is_robust=True, is_quantile=True),
    compute_outputs=_compute_outputs,
    compute_interval=_compute_interval,
    compute_coefficients=compute_wald_coefficients,
    get_coding_scheme=lambda params: "treatment",
    find_aliasing=find_linear_aliasing,
    compute_statistics=_compute_statistics,
    linearize=lambda problem, fitted, task: linearize_robust(
        problem, Estimate.from_state(fitted.state), f"quantile {fitted.params['quantile']}"
    ),
)
