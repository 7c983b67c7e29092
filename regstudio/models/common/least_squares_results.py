"""Residual variance, fit statistics, intervals and leave-one-out predictions of least-squares fits."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from regstudio.core.arrays import Array, Floats
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.covariance import FULL_LEVERAGE, get_covariance_warnings, with_covariance
from regstudio.models.common.estimate import (
    Estimate,
    apply_weights,
    compute_mean_weight,
    count_used_rows,
    get_rank_warnings,
)
from regstudio.models.linearized import Linearization
from regstudio.models.spec import FittedModel, ModelInput, TrainingData
from regstudio.models.term import Term
from regstudio.solvers.linalg.row_blocks import Matrix, compute_linear_predictor
from regstudio.solvers.linear.least_squares import ALIAS_TOLERANCE, Solution, compute_qr_factor

_MAX_REFITS = 200


@dataclass(frozen=True, eq=False)
class DesignColumns:
    """The columns that a model regresses on."""

    x: Matrix
    names: tuple[str, ...]
    terms: tuple[Term, ...]


def subtract_offset(problem: TrainingData) -> Floats:
    return problem.y if problem.offset is None else problem.y - problem.offset


def build_gaussian_fit(
    problem: TrainingData, columns: DesignColumns, solution: Solution, params: Params, task: Task
) -> FittedModel:
    predictions = compute_linear_predictor(columns.x, solution.coef, task.without_progress())
    if problem.offset is not None:
        predictions += problem.offset
    residuals = problem.y - predictions
    row_count = count_used_rows(problem.y, problem.weights)
    df = row_count - solution.factor.rank
    rss = float(apply_weights(residuals, problem.weights) @ residuals)
    variance = rss / df if df else math.nan
    classical = Estimate(solution.coef, solution.factor, np.array(math.sqrt(variance)), df)
    estimate = with_covariance(classical, columns.x, residuals, problem.weights, problem, params, task)
    state: dict[str, Array] = {
        **estimate.to_state(),
        "rss": np.array(rss),
        "variance": np.array(variance),
        "mean_weight": np.array(compute_mean_weight(problem.weights)),
    }
    warnings = get_rank_warnings(columns.names, solution.factor, row_count)
    warnings += get_covariance_warnings(estimate, params, problem)
    return FittedModel(state, params, warnings, train_predictions=predictions)


def compute_gaussian_interval(
    fitted: FittedModel, inputs: ModelInput, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    return compute_gaussian_bounds(fitted, inputs.x, inputs.offset, level, kind)


def compute_gaussian_bounds(
    fitted: FittedModel, x: Matrix, offset: Floats | None, level: float, kind: Literal["mean", "prediction"]
) -> tuple[Floats, Floats] | None:
    """Return the lower and upper interval limits for `x`, or None if the fit has no covariance.

    A prediction interval assumes that a new row has the mean training weight.
    """
    estimate = Estimate.from_state(fitted.state)
    if not estimate.has_covariance:
        return None
    noise_variance = (
        float(fitted.state["variance"] / fitted.state["mean_weight"]) if kind == "prediction" else 0.0
    )
    center = compute_linear_predictor(x, estimate.coef, Task(jobs=1)) + (0.0 if offset is None else offset)
    half_width = estimate.compute_half_width(x, level, noise_variance)
    return center - half_width, center + half_width


def linearize_gaussian(
    problem: TrainingData, columns: DesignColumns, fitted: FittedModel, task: Task
) -> Linearization:
    estimate = Estimate.from_state(fitted.state)
    residuals = subtract_offset(problem) - compute_linear_predictor(columns.x, estimate.coef, task)
    variance = float(fitted.state["variance"])
    return Linearization(
        columns.x, columns.names, columns.terms, estimate, residuals, problem.weights, variance
    )


def compute_residual_statistics(
    problem: TrainingData, fitted: FittedModel, rank: int, intercept_df: int
) -> dict[str, float]:
    """Return the statistics that follow from the residual sum of squares and need no likelihood."""
    y, weights = subtract_offset(problem), problem.weights
    row_count = count_used_rows(y, weights)
    rss, variance = float(fitted.state["rss"]), float(fitted.state["variance"])
    centered = y - np.average(y, weights=weights) if intercept_df else y
    tss = float(apply_weights(centered, weights) @ centered) or math.nan
    return {
        "r2": 1 - rss / tss,
        "adj_r2": 1 - variance * (row_count - intercept_df) / tss,
        "sigma": math.sqrt(variance),
        "deviance": rss,
        "rank": rank,
        "df_residual": row_count - rank,
    }


def compute_gaussian_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    factor, row_count = Estimate.from_state(fitted.state).factor, count_used_rows(problem.y, problem.weights)
    rss, rank = float(fitted.state["rss"]), factor.rank
    return {
        **compute_residual_statistics(problem, fitted, rank, int(factor.retained[0])),
        "loglik": compute_gaussian_loglik(rss, row_count, problem.weights) if row_count > rank else math.nan,
        "aic_k": rank + 1,
    }


def compute_gaussian_loglik(rss: float, row_count: int, weights: Floats | None) -> float:
    if rss <= 0:
        return math.nan
    log_weights = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
    return (log_weights - row_count * (math.log(2 * math.pi * rss / row_count) + 1)) / 2


def predict_gaussian_loo(
    problem: TrainingData, x: Matrix, fit_intercept: bool, task: Task, tolerance: float = ALIAS_TOLERANCE
) -> Floats | None:
    """Return leave-one-out predictions, in closed form except for rows of leverage 1, which are refitted.

    With categorical terms those rows get NaN, because a refit would have to encode the levels again. Return
    None if there are more than `_MAX_REFITS` such rows.
    """
    y, weights = subtract_offset(problem), problem.weights
    qr_factor = compute_qr_factor(x, y, weights, task.without_progress(), fit_intercept)
    solution = qr_factor.solve_coefficients(task, tolerance)
    leverage = solution.factor.compute_leverage(x, weights, task.without_progress())
    refit_indices = np.flatnonzero(leverage > FULL_LEVERAGE - 1e-7)
    if len(refit_indices) > _MAX_REFITS:
        return None
    leverage[refit_indices] = 0.0
    residuals = (y - compute_linear_predictor(x, solution.coef, task.without_progress())) / (1 - leverage)
    if any(term.is_categorical for term in problem.terms):
        residuals[refit_indices] = np.nan
        return problem.y - residuals
    for refit_count, row in enumerate(refit_indices):
        task.report_progress(refit_count / len(refit_indices))
        loo_weights = np.ones(len(y)) if weights is None else weights.copy()
        loo_weights[row] = 0.0
        qr_factor = compute_qr_factor(x, y, loo_weights, task.without_progress(), fit_intercept)
        coef = qr_factor.solve_coefficients(task, tolerance).coef
        residuals[row] = y[row] - coef[0] - x[row : row + 1][0] @ coef[1:]
    return problem.y - residuals
