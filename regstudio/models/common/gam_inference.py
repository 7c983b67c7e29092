"""Coefficients, smooths' tests, statistics and intervals of an additive model, from its posterior."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.models.common.bounds import clip_predictions, extend_interval
from regstudio.models.common.estimate import (
    apply_weights,
    build_wald_table,
    compute_critical_value,
    count_used_rows,
)
from regstudio.models.common.glm_families import FAMILIES, QUASI_FAMILIES, LoglikInput
from regstudio.models.common.glm_inference import apply_inverse_link, build_glm
from regstudio.models.common.smooth_terms import deserialize_design
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients, RowInfluence, SmoothCurve
from regstudio.models.spec import FittedModel, ModelInput, TrainingData
from regstudio.solvers.additive.design import Smooth
from regstudio.solvers.additive.penalized_irls import compute_working_state
from regstudio.solvers.linear.glm import Glm, fit_glm

_MAX_MEAN_ROWS = 5_000


def compute_eta(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    design = deserialize_design(fitted.state)
    eta = design.compute_linear_predictor(inputs.x, fitted.state["basis_coef"], task)
    return eta if inputs.offset is None else eta + inputs.offset


def _build_glm(problem: TrainingData, fitted: FittedModel) -> Glm:
    return build_glm(problem, {**fitted.params, "fit_intercept": True})


def _get_covariance_root(fitted: FittedModel) -> Floats:
    return np.asarray(fitted.state["inverse_root"] * np.sqrt(fitted.state["variance"]))


def _get_test_df(fitted: FittedModel) -> float:
    has_free_dispersion = FAMILIES[fitted.params["family"]].has_free_dispersion
    return float(fitted.state["df_residual"]) if has_free_dispersion else math.inf


def predict_gam_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction:
    jacobian = deserialize_design(fitted.state).build_rows(inputs.x)
    values = jacobian @ fitted.state["basis_coef"] + (0.0 if inputs.offset is None else inputs.offset)
    root = _get_covariance_root(fitted)
    return LinkPrediction(values, jacobian, root, _get_test_df(fitted), fitted.params["link"])


def compute_gam_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    state, task = fitted.state, Task(jobs=1)
    if kind == "prediction" and (fitted.params["family"], fitted.params["link"]) != ("gaussian", "identity"):
        return None
    variances = deserialize_design(state).compute_variances(inputs.x, _get_covariance_root(fitted), task)
    if kind == "prediction":
        variances += state["variance"] / state["mean_weight"]
    eta = compute_eta(fitted, inputs, task)
    half_width = compute_critical_value(level, _get_test_df(fitted)) * np.sqrt(variances)
    bounds = apply_inverse_link(fitted, eta - half_width), apply_inverse_link(fitted, eta + half_width)
    predictions = clip_predictions(fitted, apply_inverse_link(fitted, eta))
    return extend_interval((np.minimum(*bounds), np.maximum(*bounds)), predictions)


def compute_gam_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    """Return the table of the intercept and the linear terms."""
    design = deserialize_design(fitted.state)
    linear = slice(design.linear_count)
    values = np.column_stack([fitted.state["basis_coef"], _get_covariance_root(fitted)])[linear]
    values[1:] /= design.scales[:, None]
    values[0] -= design.centers @ values[1:]
    columns = design.linear_columns.tolist()
    table = build_wald_table(
        [problem.names[column] for column in columns],
        values[:, 0],
        np.linalg.norm(values[:, 1:], axis=1),
        fitted.state["retained"][linear],
        _get_test_df(fitted),
        level,
        fitted.params["link"],
    )
    curve_names = tuple(name for smooth in design.smooths for name in _get_curve_names(smooth, problem))
    return replace(table, products=tuple((column,) for column in columns), smooth_terms=curve_names)


def compute_gam_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    state, params, glm = fitted.state, fitted.params, _build_glm(problem, fitted)
    family, deviance, edf = FAMILIES[params["family"]], float(state["deviance"]), float(state["edf"].sum())
    means = apply_inverse_link(fitted, compute_eta(fitted, problem, task))
    null_deviance = fit_glm(replace(glm, x=glm.x[:, :0]), task).working.deviance or math.nan
    loglik_input = LoglikInput(glm.y, means, problem.row_weights, deviance, params)
    has_scale_parameter = family.has_free_dispersion and params["family"] not in QUASI_FAMILIES
    statistics = {
        "deviance": deviance,
        "loglik": math.nan
        if family.has_free_dispersion and deviance <= 0
        else family.compute_loglik(loglik_input),
        "aic_k": edf + has_scale_parameter + int(state["estimates_theta"]),
        "edf": edf,
        "df_residual": float(state["df_residual"]),
    }
    if (params["family"], params["link"]) == ("gaussian", "identity"):
        null_variance = null_deviance / (count_used_rows(glm.y, glm.weights) - 1)
        return statistics | {
            "r2": 1 - deviance / null_deviance,
            "adj_r2": 1 - float(state["variance"]) / null_variance,
            "sigma": math.sqrt(state["variance"]),
        }
    if params["family"] == "negative_binomial":
        statistics["theta"] = params["theta"]
    return statistics | {
        "null_deviance": null_deviance,
        "pseudo_r2": 1 - deviance / null_deviance,
        "dispersion": float(state["variance"]),
        "pearson_chi2": float(state["pearson_chi2"]),
    }


def compute_gam_influence(problem: TrainingData, fitted: FittedModel, task: Task) -> RowInfluence | None:
    state, glm, task = fitted.state, _build_glm(problem, fitted), task.without_progress()
    eta = compute_eta(fitted, problem, task)
    working, means = compute_working_state(glm, eta, task), glm.link.mean(eta)
    if not np.abs(glm.y - means).max() > 1e-7 * np.ptp(glm.y):
        return None
    deviances = np.maximum(apply_weights(glm.family.deviance(glm.y, means), glm.weights), 0.0)
    variances = deserialize_design(state).compute_variances(problem.x, state["inverse_root"], task)
    return RowInfluence(
        np.minimum(variances * working.weights, 1.0),
        np.copysign(np.sqrt(deviances), glm.y - means),
        np.copysign(working.residuals * np.sqrt(working.weights), glm.y - means),
        float(state["edf"].sum()),
        float(state["variance"]),
        FAMILIES[fitted.params["family"]].has_free_dispersion,
    )


def compute_smooth_curves(problem: TrainingData, fitted: FittedModel, task: Task) -> list[SmoothCurve]:
    state, design, root = fitted.state, deserialize_design(fitted.state), _get_covariance_root(fitted)
    working = compute_working_state(_build_glm(problem, fitted), compute_eta(fitted, problem, task), task)
    numeric_by_columns = {
        term.smooth.by_columns for term in problem.terms if term.smooth and term.smooth.has_numeric_by
    }
    curves = []

    @cache
    def compute_mean_row(level_column: int | None) -> Floats:
        mask = problem.row_weights > 0
        indices = np.flatnonzero(mask if level_column is None else mask & (problem.x[:, level_column] != 0))
        rows = design.build_rows(problem.x[indices[:: 1 + len(indices) // _MAX_MEAN_ROWS]])
        return np.asarray(rows.sum(axis=0) / max(len(rows), 1))

    for smooth, slices in zip(design.smooths, design.curve_slices, strict=True):
        by_columns = smooth.by_columns or (None,)
        is_coefficient = smooth.by_columns in numeric_by_columns
        for name, columns, by_column in zip(
            _get_curve_names(smooth, problem), slices, by_columns, strict=True
        ):
            task.check_cancelled()
            coef, edf = state["basis_coef"][columns], float(state["edf"][columns].sum())
            # Without the uncertainty of the overall mean, the band of a nearly straight curve would have
            # no width where it crosses 0 (Marra and Wood, 2012). All of it makes the band of a centered
            # curve too wide in simulation, so its variance is divided by 1 + edf.
            shared_root = np.zeros(root.shape[1])
            if not is_coefficient:
                mean_row = compute_mean_row(by_column)
                shared_root = (mean_row @ root - mean_row[columns] @ root[columns]) / math.sqrt(1 + edf)
            test_df = max(1.0, float(state["test_edf"][columns].sum()))
            gram = state["curve_gram"][:, columns][columns.start - design.linear_count :][: len(coef)]
            statistic, p_value = _test_curve(coef, root[columns], gram, test_df, _get_test_df(fitted))
            curves.append(
                SmoothCurve(
                    name,
                    smooth.columns,
                    by_column,
                    is_coefficient,
                    edf,
                    len(coef),
                    test_df,
                    _get_test_df(fitted),
                    statistic,
                    p_value,
                    partial(_compute_curve_values, smooth, coef),
                    partial(_compute_curve_errors, smooth, root[columns], shared_root),
                    working.residuals,
                    working.weights,
                )
            )
    return curves


def _get_curve_names(smooth: Smooth, problem: TrainingData) -> list[str]:
    name = f"s({', '.join(problem.names[column] for column in smooth.columns)})"
    return [problem.names[column] for column in smooth.by_columns] or [name]


def _compute_curve_values(smooth: Smooth, coef: Floats, variables: list[Floats]) -> Floats:
    return smooth.evaluate_curve(variables, coef[:, None])[:, 0]


def _compute_curve_errors(
    smooth: Smooth, root: Floats, shared_root: Floats, variables: list[Floats]
) -> Floats:
    return np.asarray(np.linalg.norm(smooth.evaluate_curve(variables) @ root + shared_root, axis=1))


def _test_curve(
    coef: Floats, root: Floats, gram: Floats, rank: float, residual_df: float
) -> tuple[float, float]:
    """Return the Wald statistic and p-value for a zero curve, after Wood (2013).

    The statistic sums the leading `rank` standardized principal components of the curve at the training
    rows, the last with a fractional weight. It is chi-square if `residual_df` is infinite, and F otherwise.
    """
    from scipy import special

    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    gram_root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    components, errors, _ = np.linalg.svd(gram_root @ root, full_matrices=False)
    is_estimable = errors > 1e-7 * errors[0]
    if not is_estimable.any():
        return math.nan, math.nan
    scores = (gram_root @ coef @ components)[is_estimable] / errors[is_estimable]
    weights = np.clip(rank - np.arange(len(scores)), 0, 1)
    statistic, mean = float(weights @ scores**2), float(weights.sum())
    # Satterthwaite's approximation of the weighted sum of chi-squares.
    df = mean**2 / float(weights @ weights)
    if math.isinf(residual_df):
        return statistic, float(special.chdtrc(df, statistic * df / mean))
    return statistic / mean, float(special.fdtrc(df, residual_df, statistic / mean))
