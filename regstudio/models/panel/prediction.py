"""Predictions, intervals and estimability of a fit with absorbed effects."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Literal

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.models.aliasing import Aliasing
from regstudio.models.common.aliasing import compute_aliasing
from regstudio.models.common.estimate import Estimate, compute_critical_value
from regstudio.models.common.glm_families import resolve_link
from regstudio.models.link_prediction import LinkPrediction
from regstudio.models.panel.regression import compute_level_variances, get_level_codes
from regstudio.models.spec import FittedModel, ModelInput, TrainingData
from regstudio.solvers.linear.least_squares import solve_least_squares

# Up to this many levels, each has a parameter in the Jacobian. Beyond it, only their mean has.
_MAX_JACOBIAN_LEVELS = 200
_ALIASING_TOLERANCE = 1e-6


def _get_codes(fitted: FittedModel, x: Floats) -> Ints:
    return get_level_codes(x, fitted.state["level_bounds"])


def subtract_level_means(fitted: FittedModel, x: Floats) -> Floats:
    """Return the predictors in `x` as deviations from the training means of their levels."""
    means, codes = fitted.state["level_means"], _get_codes(fitted, x)
    deviations = x[:, : means.shape[1]].copy(order="F")
    for values, column_means in zip(deviations.T, means.T, strict=True):
        values -= column_means[codes].sum(axis=0)
    return deviations


def _compute_linear_predictor(fitted: FittedModel, inputs: ModelInput) -> Floats:
    slopes = np.nan_to_num(fitted.state["coef"])
    eta: Floats = inputs.x[:, : len(slopes)] @ slopes
    eta += fitted.state["level_effects"][_get_codes(fitted, inputs.x)].sum(axis=0)
    return eta if inputs.offset is None else eta + inputs.offset


def _invert_link(fitted: FittedModel, eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, 700)) if resolve_link(fitted.params) == "log" else eta


def predict_absorbed(fitted: FittedModel, inputs: ModelInput, task: Task) -> Floats:
    return _invert_link(fitted, _compute_linear_predictor(fitted, inputs))


def compute_absorbed_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    """Return interval limits, which for an unseen level include the variance between levels."""
    state, estimate = fitted.state, Estimate.from_state(fitted.state)
    if not estimate.has_covariance or (kind == "prediction" and resolve_link(fitted.params) == "log"):
        return None
    codes, eta = _get_codes(fitted, inputs.x), _compute_linear_predictor(fitted, inputs)
    variances = compute_level_variances(codes, state["level_variances"], state["level_root"])
    variances += (kind == "prediction") / state["mean_weight"]
    variances = state["variance"] * variances + state["new_level_variances"][codes].sum(axis=0)
    half_width = np.hypot(
        estimate.compute_half_width(subtract_level_means(fitted, inputs.x), level),
        compute_critical_value(level, estimate.df) * np.sqrt(variances),
    )
    return _invert_link(fitted, eta - half_width), _invert_link(fitted, eta + half_width)


def predict_absorbed_link(fitted: FittedModel, inputs: ModelInput) -> LinkPrediction | None:
    """The parameters are the slopes, and then the level effects in coordinates of unit variance."""
    from scipy.linalg import block_diag

    state, estimate = fitted.state, Estimate.from_state(fitted.state)
    if not estimate.has_covariance:
        return None
    variances = state["level_variances"]
    if len(variances) <= _MAX_JACOBIAN_LEVELS:
        table = np.hstack([np.diag(np.sqrt(variances))[:, variances > 0], state["level_root"]])
        level_jacobian = table[_get_codes(fitted, inputs.x)].sum(axis=0)
    else:
        level_jacobian = np.full((len(inputs.x), 1), state["total_weight"] ** -0.5)
    root = block_diag(
        estimate.compute_covariance_root()[1:], math.sqrt(state["variance"]) * np.eye(level_jacobian.shape[1])
    )
    jacobian = np.hstack([subtract_level_means(fitted, inputs.x), level_jacobian])
    eta = _compute_linear_predictor(fitted, inputs)
    return LinkPrediction(eta, jacobian, root, estimate.df, resolve_link(fitted.params))


def find_absorbed_aliasing(
    get_problem: Callable[[], TrainingData], fitted: FittedModel, task: Task
) -> Aliasing | None:
    if not (is_aliased := np.isnan(fitted.state["coef"])).any():
        return None
    problem, bounds = get_problem(), fitted.state["level_bounds"]

    def expand_rows(x: Floats) -> Floats:
        # A row of a level without an estimate says nothing about the relations, so it satisfies all.
        deviations = subtract_level_means(fitted, x)
        deviations[np.isin(_get_codes(fitted, x), bounds).any(axis=0)] = 0
        return deviations

    deviations = subtract_level_means(fitted, problem.x)
    factor = solve_least_squares(deviations * ~is_aliased, problem.y, None, task, False).factor
    if aliasing := compute_aliasing(expand_rows, problem.x, problem.terms, factor, None, task):
        tolerances = _ALIASING_TOLERANCE * np.ptp(problem.x[:, : len(is_aliased)], axis=0)
        is_constant = is_aliased & (np.abs(deviations).max(axis=0) <= tolerances)
        factor_counts = Counter(
            name for term in problem.terms if not term.is_absorbed for name in term.factors
        )
        for term in problem.terms:
            # Such a term is part of the fixed effects, so its values do not affect estimability.
            if all(factor_counts[name] == 1 for name in term.factors) and not term.is_absorbed:
                tolerances[list(term.columns)] += np.inf if is_constant[list(term.columns)].all() else 0
        aliasing.tolerances[:] += tolerances[~aliasing.independent_mask]
    return aliasing
