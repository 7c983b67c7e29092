"""Coefficient tables, fit statistics and linearization of a fitted GLM, following R's conventions."""

import math
from dataclasses import replace

import numpy as np

from regstudio.core.arrays import Array, Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate, apply_weights, compute_mean_weight, count_used_rows
from regstudio.models.common.glm_families import FAMILIES, QUASI_FAMILIES, LoglikInput
from regstudio.models.linearized import Likelihood, Linearization
from regstudio.models.outputs import Coefficients
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.solvers.linear.families import LINKS
from regstudio.solvers.linear.glm import MAX_THETA, Glm, ThetaLikelihood, fit_glm


def build_glm(problem: TrainingData, params: Params) -> Glm:
    family, link = FAMILIES[params["family"]].build(params), LINKS[params["link"]]
    return Glm(problem.x, problem.y, problem.weights, problem.offset, family, link, params["fit_intercept"])


def build_family_state(
    glm: Glm, means: Floats, deviance: float, pearson_chi2: float, dispersion: float
) -> dict[str, Array]:
    """Return the entries of the fitted state that a GLM and an additive model share."""
    return {
        "deviance": np.array(deviance),
        "pearson_chi2": np.array(pearson_chi2),
        "variance": np.array(dispersion),
        "mean_weight": np.array(compute_mean_weight(glm.weights)),
        # Keeps the linear predictor within the domain of a link that needs it positive.
        "floor": np.array(glm.link.forward(means).min() * 1e-6 if glm.link.positive else -math.inf),
    }


def apply_inverse_link(fitted: FittedModel, eta: Floats) -> Floats:
    return LINKS[fitted.params["link"]].mean(np.maximum(eta, fitted.state["floor"]))


def compute_glm_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    """Return the Wald table. As in R's `confint.default`, intervals are normal even if p-values use t.

    With clustered standard errors, both use t.
    """
    estimate = Estimate.from_state(fitted.state)
    table = estimate.build_table(problem.names, level, fitted.params["link"])
    if fitted.params["covariance"] == "cluster":
        return table
    normal_table = replace(estimate, df=math.inf).build_table(problem.names, level)
    return replace(table, ci_low=normal_table.ci_low, ci_high=normal_table.ci_high)


def compute_glm_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    state, params = fitted.state, fitted.params
    glm, estimate, family = build_glm(problem, params), Estimate.from_state(state), FAMILIES[params["family"]]
    row_count = count_used_rows(glm.y, glm.weights)
    rank = estimate.factor.rank
    deviance = float(state["deviance"])
    means = glm.compute_means(estimate.coef, task.without_progress())
    loglik_input = LoglikInput(
        glm.y, means, np.ones(len(means)) if glm.weights is None else glm.weights, deviance, params
    )
    null_deviance = _compute_refit_deviance(replace(glm, x=glm.x[:, :0]), None, task)
    statistics = {
        "deviance": deviance,
        "null_deviance": null_deviance,
        "pseudo_r2": 1 - deviance / null_deviance if null_deviance > 0 else math.nan,
        "dispersion": float(state["variance"]),
        "pearson_chi2": float(state["pearson_chi2"]),
        "loglik": math.nan
        if family.has_free_dispersion and (deviance <= 0 or row_count <= rank)
        else family.compute_loglik(loglik_input),
        "aic_k": rank
        + int(family.has_free_dispersion and params["family"] not in QUASI_FAMILIES)
        + int(state["estimates_theta"]),
        "rank": rank,
        "df_residual": row_count - rank,
        "df_null": row_count - int(glm.intercept),
    }
    if params["family"] == "negative_binomial":
        statistics["theta"] = params["theta"]
    if state["estimates_theta"] and params["theta"] < MAX_THETA / 2:
        _, curvature = ThetaLikelihood(glm.y, means, glm.weights).compute_derivatives(params["theta"])
        statistics["theta_se"] = (-curvature) ** -0.5 if curvature < 0 else math.nan
    return statistics


def linearize_glm(problem: TrainingData, fitted: FittedModel, task: Task) -> Linearization:
    glm, estimate = build_glm(problem, fitted.params), Estimate.from_state(fitted.state)
    working, means = glm.compute_irls_state(estimate.coef, task), glm.compute_means(estimate.coef, task)
    deviances = np.maximum(apply_weights(glm.family.deviance(glm.y, means), glm.weights), 0.0)
    likelihood = Likelihood(
        np.copysign(np.sqrt(deviances), glm.y - means),
        fitted.params["family"] not in ("binomial", "poisson"),
        lambda column_mask, task: _compute_refit_deviance(glm, column_mask, task),
    )
    theta = "auto" if fitted.state["estimates_theta"] else fitted.params["theta"]
    criterion = "{family} {link} {power} {0}".format(theta, **fitted.params)
    return Linearization(
        problem.x,
        problem.names,
        problem.terms,
        estimate,
        working.residuals,
        working.weights,
        float(fitted.state["variance"]),
        criterion,
        likelihood,
    )


def _compute_refit_deviance(glm: Glm, column_mask: Mask | None, task: Task) -> float:
    """Return the deviance of a refit on `column_mask` (all columns if None), or NaN if the refit fails."""
    try:
        fit = fit_glm(glm, task, column_mask)
    except InputError:
        return math.nan
    return fit.working.deviance if fit.converged or fit.separated else math.nan
