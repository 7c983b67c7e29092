"""Bayesian linear regression with a normal prior on the scaled slopes and a flat prior on the intercept."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.params import Param, Params
from regstudio.core.task import Task
from regstudio.models.common.estimate import build_wald_table, compute_critical_value
from regstudio.models.common.linear import build_linear_state, predict_linear
from regstudio.models.common.scaling import SCALING_IMPORT, build_scaling_script, fit_scaler, resolve_scaling
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients, LabeledValue, Output
from regstudio.models.spec import FittedModel, ModelInput, ModelSpec, ScriptTemplate, TrainingData
from regstudio.models.tags import Tags
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linalg.row_blocks import map_blocks
from regstudio.solvers.linear.bayesian_ridge import Evidence, optimize_variances
from regstudio.solvers.linear.spectral_shrinkage import compute_spectrum
from regstudio.solvers.linear.standardized_problem import standardize_problem


def _make_std_param(name: str, label: str, help: str) -> Param:
    return Param(
        name,
        "float",
        "auto",
        label,
        help,
        choices=("auto",),
        min_value=1e-100,
        max_value=1e100,
        slider_range=(1e-3, 1e3),
        log_scale=True,
    )


_PARAMS = (
    _make_std_param(
        "prior_sd",
        "Prior size of effects",
        "How large you expect the effect of one standard deviation of a predictor to be, in the target's "
        "units; auto takes what the data support best.",
    ),
    _make_std_param(
        "noise_sd",
        "Noise",
        "The standard deviation of the errors, in the target's units, if you know it; auto estimates it.",
    ),
)


def _fit_bayesian(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    x, y, weights = problem.x, problem.y, problem.weights
    scale = fit_scaler(x, resolve_scaling(problem, "standard"), task).scale
    reduced = standardize_problem(x, y, weights, True, scale, task, problem.categorical_mask)
    spectrum = compute_spectrum(reduced, task)
    row_count, total_weight = reduced.df + 1, reduced.total_weight
    eigenvalues = spectrum.variances * total_weight

    def compute_posterior_mean(ratio: float) -> tuple[float, Floats]:
        intercept, coef = reduced.unscale_coefficients(
            spectrum.compute_coefficients(eigenvalues / (eigenvalues + ratio))
        )
        return float(intercept), coef

    intercept, coef = compute_posterior_mean(0.0)
    rss = total_weight * float(np.average((y - intercept - x @ coef) ** 2, weights=weights))
    fixed_variances = (
        None if params[name] == "auto" else params[name] ** 2 for name in ("prior_sd", "noise_sd")
    )
    evidence = Evidence(eigenvalues, eigenvalues * spectrum.optimum**2, rss, row_count - 1)
    prior_variance, noise_variance = optimize_variances(evidence, *fixed_variances)
    state = {
        **build_linear_state(*compute_posterior_mean(noise_variance / prior_variance)),
        "centre": reduced.center,
        "spread": scale,
        "directions": spectrum.axes,
        "variances": 1 / (eigenvalues / noise_variance + 1 / prior_variance),
        "level_variance": np.array(noise_variance / total_weight),
        "mean_weight": np.array(total_weight / row_count),
        "df": np.array(row_count - 1 if params["noise_sd"] == "auto" else math.inf, dtype=float),
    }
    std_params = {
        "prior_sd": max(math.sqrt(prior_variance), 1e-100),
        "noise_sd": max(math.sqrt(noise_variance), 1e-100),
    }
    return FittedModel(state, {**params, **std_params})


def _compute_slope_variance(fitted: FittedModel, projections: Floats, squared_norm: Floats | float) -> Floats:
    """Return the posterior variance of linear combinations of the scaled slopes.

    `projections` holds their components along the principal axes of the training rows, and `squared_norm`
    their squared lengths. Components orthogonal to those axes keep the prior variance.
    """
    variance: Floats = projections**2 @ fitted.state["variances"]
    if projections.shape[1] < len(fitted.state["spread"]):
        variance += fitted.params["prior_sd"] ** 2 * np.maximum(
            squared_norm - compute_squared_norms(projections), 0
        )
    return variance


def _compute_mean_variance(fitted: FittedModel, x: Floats) -> Floats:
    scaled = (x - fitted.state["centre"]) / fitted.state["spread"]
    projections = scaled @ fitted.state["directions"].T
    slope_variance = _compute_slope_variance(fitted, projections, compute_squared_norms(scaled))
    return slope_variance + float(fitted.state["level_variance"])


def _compute_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    state = fitted.state
    slope_variances = _compute_slope_variance(fitted, state["directions"].T, 1.0) / state["spread"] ** 2
    intercept_variance = _compute_mean_variance(fitted, np.zeros((1, len(slope_variances))))
    posterior_std = np.sqrt(np.append(intercept_variance, slope_variances))
    coef = np.append(state["intercept"], state["coef"])
    table = build_wald_table(
        problem.names, coef, posterior_std, np.ones(len(coef), dtype=bool), float(state["df"]), level
    )
    return replace(table, statistic=None, p_value=None)


def _compute_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    if (df := float(fitted.state["df"])) < 1:
        return None
    variance = map_blocks(
        lambda rows: _compute_mean_variance(fitted, inputs.x[rows]), inputs.x.shape, Task(jobs=1)
    )
    if kind == "prediction":
        variance += fitted.params["noise_sd"] ** 2 / fitted.state["mean_weight"]
    center = predict_linear(fitted, inputs, Task())
    half_width = compute_critical_value(level, df) * np.sqrt(variance)
    return center - half_width, center + half_width


def _predict_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    """Return the Jacobian in coordinates in which the posterior covariance is the identity matrix."""
    state = fitted.state
    if (df := float(state["df"])) < 1:
        return None
    scaled = (inputs.x - state["centre"]) / state["spread"]
    projections = scaled @ state["directions"].T
    blocks = [
        np.full(len(scaled), np.sqrt(state["level_variance"])),
        projections * np.sqrt(state["variances"]),
    ]
    if projections.shape[1] < scaled.shape[1]:
        blocks.append(fitted.params["prior_sd"] * (scaled - projections @ state["directions"]))
    values = predict_linear(fitted, inputs, Task())
    return LinkPrediction(values, np.column_stack(blocks), np.array(1.0), df, is_posterior=True)


def _compute_outputs(problem: TrainingData, fitted: FittedModel, task: Task) -> Sequence[Output]:
    effective_df = float(np.sum(1 - fitted.state["variances"] / fitted.params["prior_sd"] ** 2))
    return (
        LabeledValue(
            "Effective number of slopes",
            max(effective_df, 0.0),
            "How many of the slopes the data settle, rather than the prior.",
        ),
    )


def _build_script(problem: TrainingData, fitted: FittedModel) -> ScriptTemplate:
    return ScriptTemplate(
        (SCALING_IMPORT, "from sklearn.linear_model import Ridge"),
        build_scaling_script(resolve_scaling(problem, "standard"))
        + "# The posterior mean is a ridge fit whose penalty is the noise variance over the prior's.\n"
        f"model = Ridge(alpha=({fitted.params['noise_sd']} / {fitted.params['prior_sd']}) ** 2)\n"
        "model.fit(scale(X), y, sample_weight=weights)\n"
        "return lambda X, offset: model.predict(scale(X))",
        "The script keeps the final fit's prior and noise in every fold.",
    )


SPEC = ModelSpec(
    id="bayesian",
    name="Bayesian linear",
    family="Regularised",
    description="A linear fit that decides by itself how far to shrink, and gives credible intervals even "
    "with few rows or more columns than rows. Like any line, it misses curves.",
    objective="The posterior under a normal prior on the standardised slopes, with the prior and the noise "
    "chosen to maximise the evidence unless they are given.",
    complexity=24,
    params=_PARAMS,
    fit=_fit_bayesian,
    predict=predict_linear,
    estimate_cost=lambda shape, params: (
        2e-3
        + shape.row_count * shape.column_count * (6e-9 + 1e-10 * min(shape.row_count, shape.column_count))
    ),
    build_script=_build_script,
    tags=Tags(supports_weights=True, is_linear=True),
    compute_outputs=_compute_outputs,
    compute_coefficients=_compute_coefficients,
    compute_interval=_compute_interval,
    predict_link=_predict_link,
    compute_statistics=lambda problem, fitted, task: {"sigma": fitted.params["noise_sd"]},
)
