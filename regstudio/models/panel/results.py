"""Coefficients, statistics, influence and level effects of fits with absorbed effects or instruments."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.task import Task
from regstudio.models.common.estimate import Estimate, apply_weights, count_used_rows
from regstudio.models.common.glm_families import FAMILIES, LoglikInput, resolve_link
from regstudio.models.common.least_squares_results import (
    compute_gaussian_loglik,
    compute_residual_statistics,
    subtract_offset,
)
from regstudio.models.linearized import Linearization
from regstudio.models.outputs import Coefficients, RowInfluence
from regstudio.models.panel.fitting import compute_unit_deviances, find_zero_level_rows
from regstudio.models.panel.prediction import predict_absorbed
from regstudio.models.panel.regression import (
    Regression,
    build_regression,
    count_slopes,
    get_absorbed_terms,
    get_level_codes,
)
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.solvers.linalg.row_blocks import compute_linear_predictor


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """One absorbed factor. `effects` are on the link scale, as differences from the average level."""

    name: str
    levels: tuple[str, ...]
    # NaN for a level whose counts are all 0.
    effects: Floats
    row_counts: Ints


def list_level_effects(problem: TrainingData, fitted: FittedModel) -> list[LevelEffects]:
    if not (terms := get_absorbed_terms(problem)):
        return []
    bounds, effects = fitted.state["level_bounds"], fitted.state["level_effects"].copy()
    codes = get_level_codes(problem.x, bounds).ravel()
    if _is_poisson(fitted):
        effects[np.setdiff1d(codes, codes[np.tile(problem.y > 0, len(terms))])] = np.nan
    counts = np.bincount(codes, minlength=len(effects))
    return [
        LevelEffects(term.name, term.absorbed_levels, effects[i + 1 : j] - effects[i], counts[i + 1 : j])
        for term, i, j in zip(terms, bounds[:-1], bounds[1:], strict=True)
    ]


def compute_average_intercept(fitted: FittedModel) -> float:
    """Return the intercept of the average level, from which `LevelEffects.effects` are measured."""
    return float(fitted.state["level_effects"][fitted.state["level_bounds"][:-1]].sum())


def _is_poisson(fitted: FittedModel) -> bool:
    return resolve_link(fitted.params) == "log"


def rebuild_regression(problem: TrainingData, fitted: FittedModel, task: Task) -> Regression:
    """Return the regression that `fitted` solves, which for Poisson is that of the last iteration."""
    if not _is_poisson(fitted):
        return build_regression(problem, subtract_offset(problem), problem.weights, fitted.params, task)
    means, is_used = predict_absorbed(fitted, problem, task), ~find_zero_level_rows(problem)
    y = np.log(means) + problem.y / means - 1 - (0.0 if problem.offset is None else problem.offset)
    return build_regression(problem, y, problem.row_weights * means * is_used, fitted.params, task)


def compute_coefficients(
    problem: TrainingData, fitted: FittedModel, level: float, task: Task
) -> Coefficients:
    names = problem.names[: count_slopes(problem)]
    return Estimate.from_state(fitted.state).build_table(names, level, resolve_link(fitted.params))


def linearize_fit(problem: TrainingData, fitted: FittedModel, task: Task) -> Linearization:
    regression, estimate = rebuild_regression(problem, fitted, task), Estimate.from_state(fitted.state)
    absorbed_names = sorted(term.name for term in get_absorbed_terms(problem))
    return Linearization(
        regression.projected_x,
        problem.names[: count_slopes(problem)],
        tuple(term for term in problem.terms if not term.is_absorbed),
        estimate,
        regression.y - compute_linear_predictor(regression.x, estimate.coef, task),
        regression.weights,
        float(fitted.state["variance"]),
        f"{fitted.params.get('family')}, absorbed {absorbed_names}, instruments {problem.instrument_names}",
        is_least_squares=not (_is_poisson(fitted) or problem.endogenous_columns),
    )


def compute_influence(problem: TrainingData, fitted: FittedModel, task: Task) -> RowInfluence | None:
    """Return None for two stages, where deleting a row also changes the first stage."""
    state, estimate = fitted.state, Estimate.from_state(fitted.state)
    if problem.endogenous_columns or not state["variance"] > 0:
        return None
    regression = rebuild_regression(problem, fitted, task)
    leverage = estimate.factor.compute_leverage(regression.x, regression.weights, task)
    leverage = np.minimum(leverage + regression.compute_absorbed_leverage(), 1)
    pearson = regression.y - compute_linear_predictor(regression.x, estimate.coef, task)
    deviance = pearson = pearson if regression.weights is None else pearson * np.sqrt(regression.weights)
    if _is_poisson(fitted):
        deviances = compute_unit_deviances(problem.y, predict_absorbed(fitted, problem, task))
        deviance = np.copysign(np.sqrt(apply_weights(deviances, problem.weights)), pearson)
    rank, is_free = (
        estimate.factor.rank + int(state["absorbed_rank"]),
        fitted.params.get("family") != "poisson",
    )
    return RowInfluence(leverage, deviance, pearson, rank, float(state["variance"]), is_free)


def compute_least_squares_statistics(
    problem: TrainingData, fitted: FittedModel, task: Task
) -> dict[str, float]:
    state, weights = fitted.state, problem.weights
    row_count, absorbed_rank = count_used_rows(problem.y, weights), int(state["absorbed_rank"])
    rss, rank = float(state["rss"]), Estimate.from_state(state).factor.rank + absorbed_rank
    statistics = compute_residual_statistics(problem, fitted, rank, fitted.params["fit_intercept"])
    if absorbed_rank:
        within_r2 = 1 - rss / (float(state["within_tss"]) or math.nan)
        statistics |= {"within_r2": within_r2, "absorbed_df": absorbed_rank}
    # Two-stage least squares maximizes no likelihood.
    if not problem.endogenous_columns and row_count > rank:
        statistics |= {"loglik": compute_gaussian_loglik(rss, row_count, weights), "aic_k": rank + 1}
    return statistics


def compute_poisson_statistics(problem: TrainingData, fitted: FittedModel, task: Task) -> dict[str, float]:
    state, y, weights = fitted.state, problem.y, problem.row_weights
    deviance, absorbed_rank = float(state["deviance"]), int(state["absorbed_rank"])
    rank = Estimate.from_state(state).factor.rank + absorbed_rank
    exposures = np.ones(len(y)) if problem.offset is None else np.exp(problem.offset)
    null_means = exposures * (weights @ y) / (weights @ exposures)
    null_deviance = float(weights @ compute_unit_deviances(y, null_means))
    loglik_input = LoglikInput(y, predict_absorbed(fitted, problem, task), weights, deviance, fitted.params)
    return {
        "deviance": deviance,
        "null_deviance": null_deviance,
        "pseudo_r2": 1 - deviance / (null_deviance or math.nan),
        "dispersion": float(state["variance"]),
        "pearson_chi2": float(state["pearson_chi2"]),
        "loglik": FAMILIES[fitted.params["family"]].compute_loglik(loglik_input),
        "aic_k": rank,
        "rank": rank,
        "absorbed_df": absorbed_rank,
        "df_residual": count_used_rows(y, weights * ~find_zero_level_rows(problem)) - rank,
    }
