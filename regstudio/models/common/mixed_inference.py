"""Predictions, intervals, tests and statistics of a fitted mixed model."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate
from regstudio.models.common.glm_families import FAMILIES, LoglikInput, resolve_link
from regstudio.models.common.linear_link import build_linear_link_prediction
from regstudio.models.common.mixed_groupings import GroupingState, RandomDesign
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.outputs import Coefficients, GroupEffects, RowInfluence
from regstudio.models.random_block import RandomBlock
from regstudio.models.spec import FittedModel, ModelInput, TrainingData
from regstudio.solvers.linalg.blocked import compute_squared_norms
from regstudio.solvers.linear.families import LINKS


def _is_linear(fitted: FittedModel) -> bool:
    return bool(fitted.params["family"] == "gaussian")


def _iter_groupings(fitted: FittedModel, inputs: ModelInput) -> Iterator[tuple[RandomBlock, GroupingState]]:
    for index, block in enumerate(inputs.random):
        yield block, GroupingState.from_state(fitted.state, index)


def _mask_new_groups(block: RandomBlock) -> Floats:
    """Return `block.z` with zeros in the rows of new groups."""
    return block.z * (block.codes >= 0)[:, None]


def compute_mixed_eta(fitted: FittedModel, inputs: ModelInput) -> Floats:
    """Return the linear predictor, with the effects of known groups. Those of new groups are 0."""
    coef = Estimate.from_state(fitted.state).coef
    eta: Floats = inputs.x @ coef[1:] + coef[0]
    for block, grouping in _iter_groupings(fitted, inputs):
        eta += np.einsum("ij,ij->i", _mask_new_groups(block), grouping.effects[block.codes])
    return eta if inputs.offset is None else eta + inputs.offset


def _compute_satterthwaite_df(fitted: FittedModel, gradients: Floats) -> Floats:
    """Return the degrees of freedom of each row of `gradients`, which refer to the shifted columns."""
    estimate = Estimate.from_state(fitted.state)
    contrasts = gradients @ estimate.factor.root
    variances = compute_squared_norms(contrasts @ estimate.cov_factor)
    # The residual variance is profiled out, so it contributes its own term.
    df = estimate.df + estimate.factor.rank * (not fitted.params["reml"])
    relative_variances: Floats = np.full(len(contrasts), 2 / df)
    for derivative in fitted.state["covariance_derivatives"]:
        changes = np.einsum("ij,ij->i", contrasts @ derivative, contrasts)
        relative_variances += np.divide(changes, variances, np.zeros(len(changes)), where=variances > 0) ** 2
    return 2 / relative_variances


def predict_mixed_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    """Return the prediction for a typical group, whose random effects are 0."""
    estimate = Estimate.from_state(fitted.state)
    prediction = build_linear_link_prediction(estimate, inputs.x, inputs.offset, resolve_link(fitted.params))
    if prediction and _is_linear(fitted):
        return replace(prediction, compute_df=partial(_compute_satterthwaite_df, fitted))
    return prediction


def compute_mixed_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    from scipy import special

    estimate = Estimate.from_state(fitted.state)
    table = estimate.build_table(problem.names, level, resolve_link(fitted.params))
    if not _is_linear(fitted):
        return table
    assert table.se is not None and table.statistic is not None
    gradients = estimate.factor.unshift_coefficients(np.eye(len(estimate.coef)))[-len(table.terms) :]
    df = np.where(np.isnan(table.estimate), np.nan, _compute_satterthwaite_df(fitted, gradients))
    half_width = special.stdtrit(df, (1 + level) / 2) * table.se
    return replace(
        table,
        df=df,
        p_value=2 * special.stdtr(df, -np.abs(table.statistic)),
        ci_low=table.estimate - half_width,
        ci_high=table.estimate + half_width,
    )


def _compute_fixed_variances(fitted: FittedModel, inputs: ModelInput) -> Floats:
    """Return the variance that the coefficients give each row, net of what its groups' effects absorb."""
    estimate = Estimate.from_state(fitted.state)
    gradients = estimate.factor.whiten_rows(inputs.x)
    for block, grouping in _iter_groupings(fitted, inputs):
        for index, values in enumerate(_mask_new_groups(block).T):
            gradients -= values[:, None] * grouping.sensitivities[block.codes, index]
    return compute_squared_norms(gradients @ estimate.cov_factor)


def compute_mixed_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    """Return the interval for the mean of each row's group, or for the row. A new group adds its variance."""
    from scipy import special

    if kind == "prediction" and not _is_linear(fitted):
        return None
    variances, noise = (
        _compute_fixed_variances(fitted, inputs),
        fitted.state["variance"] / fitted.state["mean_weight"],
    )
    new_variances, df_terms = np.zeros(len(variances)), np.zeros(len(variances))
    for block, grouping in _iter_groupings(fitted, inputs):
        known = _mask_new_groups(block)
        variances += np.einsum("ij,ijk,ik->i", known, grouping.covariances[block.codes], known)
        group_variances = compute_squared_norms((block.z - known) @ grouping.root)
        new_variances += group_variances
        df_terms += group_variances**2 / (block.level_count - 1)
    # Satterthwaite's formula, with one degree of freedom per group for the variance between groups.
    df_terms += (variances + noise) ** 2 / fitted.state["df"]
    variances += new_variances
    df = (variances + noise) ** 2 / df_terms if _is_linear(fitted) else np.inf
    half_width = special.stdtrit(df, (1 + level) / 2) * np.sqrt(variances + noise * (kind == "prediction"))
    eta, link = compute_mixed_eta(fitted, inputs), LINKS[resolve_link(fitted.params)]
    return link.mean(eta - half_width), link.mean(eta + half_width)


def compute_mixed_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    """Return the likelihood, and the ICC and R² of Nakagawa et al. (2017) on the scale of the link."""
    state, params, weights = fitted.state, fitted.params, problem.row_weights
    family, estimate = FAMILIES[params["family"]], Estimate.from_state(state)
    fixed_eta = compute_mixed_eta(fitted, replace(problem, random=()))
    fixed_variance = float((problem.x @ estimate.coef[1:]).var(ddof=1))
    random_variance = sum(
        float(compute_squared_norms(block.z @ grouping.root).mean())
        for block, grouping in _iter_groupings(fitted, problem)
    )
    statistics, loglik = {}, -float(state["deviance"]) / 2
    if _is_linear(fitted):
        statistics["sigma"] = math.sqrt(state["variance"])
        residual_variance = float(state["variance"] * np.mean(1 / weights))
    else:
        means = LINKS[resolve_link(params)].mean(compute_mixed_eta(fitted, problem))
        deviance = statistics["deviance"] = float(weights @ family.build(params).deviance(problem.y, means))
        loglik += deviance / 2 + family.compute_loglik(
            LoglikInput(problem.y, means, weights, deviance, params)
        )
        statistics["pearson_chi2"] = float(
            weights @ ((problem.y - means) ** 2 / family.build(params).variance(means)[0])
        )
        mean_count = float(LINKS["log"].mean(fixed_eta + random_variance / 2).mean())
        residual_variance = math.pi**2 / 3 if params["family"] == "binomial" else math.log1p(1 / mean_count)
    total_variance = fixed_variance + random_variance + residual_variance
    variance_count = sum(math.comb(width + 1, 2) for block in problem.random for width in block.term_widths)
    if not _is_linear(fitted):
        statistics["df_residual"] = len(weights) - estimate.factor.rank - variance_count
    return statistics | {
        "icc": random_variance / (random_variance + residual_variance),
        "marginal_r2": fixed_variance / total_variance,
        "conditional_r2": 1 - residual_variance / total_variance,
        "loglik": loglik,
        "aic_k": estimate.factor.rank + variance_count + _is_linear(fitted),
        "rank": estimate.factor.rank,
    }


def compute_mixed_influence(problem: TrainingData, fitted: FittedModel, task: Task) -> RowInfluence:
    """Return the residuals given the groups' effects, and the leverages as in lme4's `hatvalues`."""
    from regstudio.solvers.mixed.factorization import Factorization

    params, y, weights = fitted.params, problem.y, problem.row_weights
    family, dispersion = FAMILIES[params["family"]].build(params), float(fitted.state["variance"])
    means = LINKS[resolve_link(params)].mean(compute_mixed_eta(fitted, problem))
    variances, task = family.variance(means)[0], task.without_progress()
    structure = RandomDesign(problem.random, task).structure
    factorization = Factorization(structure, fitted.state["relative_factor"], weights * variances, task)
    row_variances = (
        factorization.compute_row_variances() + _compute_fixed_variances(fitted, problem) / dispersion
    )
    leverage = np.minimum(weights * variances * row_variances, 1.0)
    return RowInfluence(
        leverage,
        np.copysign(np.sqrt(np.maximum(weights * family.deviance(y, means), 0)), y - means),
        (y - means) * np.sqrt(weights / variances),
        float(leverage.sum()),
        dispersion,
        _is_linear(fitted),
    )


def compute_group_effects(problem: TrainingData, fitted: FittedModel, task: Task) -> list[GroupEffects]:
    return [
        GroupEffects(
            block.name,
            block.effect_names,
            block.term_widths,
            grouping.root @ grouping.root.T,
            grouping.singular_mask,
            grouping.effects,
            np.sqrt(np.abs(grouping.covariances.diagonal(axis1=1, axis2=2))),
        )
        for block, grouping in _iter_groupings(fitted, problem)
    ]
