"""Fits least squares, two-stage least squares and Poisson regression with any absorbed effects."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Array, Floats, Mask
from regstudio.core.errors import InputError
from regstudio.core.params import Params
from regstudio.core.task import Task
from regstudio.models.common.covariance import get_covariance_warnings, resolve_covariance_params
from regstudio.models.common.estimate import (
    Estimate,
    compute_mean_weight,
    count_used_rows,
    get_aliasing_warnings,
)
from regstudio.models.common.least_squares_results import subtract_offset
from regstudio.models.glm import get_fit_warnings
from regstudio.models.panel.regression import (
    Regression,
    build_fixed_effects,
    build_regression,
    format_absorbed_names,
    quote_names,
)
from regstudio.models.spec import FittedModel, TrainingData
from regstudio.solvers.linear.least_squares import Solution

_MAX_ITERATIONS, _MAX_HALVINGS = 60, 30
_DEVIANCE_TOLERANCE = 1e-9
# Under separation, the linear predictor still moves by about 1 per iteration once the deviance is flat.
_SEPARATION_STEP = 0.1
# The effect of a level whose counts are all 0, relative to an average level. Its estimate is -inf.
_ZERO_LEVEL_EFFECT = -30.0
_MIN_MEAN = 1e-100


def fit_least_squares(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    params = resolve_covariance_params(problem, params)
    regression = build_regression(problem, subtract_offset(problem), problem.weights, params, task)
    task.report_progress(0.6)
    _require_instruments(regression)
    solution = regression.solve_columns(regression.projected_x, regression.y)
    _require_identification(regression, solution)
    # In two stages too, residuals come from the observed predictors.
    residuals = regression.compute_residuals(regression.x, regression.y, solution)
    estimate = regression.build_estimate(regression.projected_x, solution, residuals, params)
    variance = regression.estimate_variance(solution, residuals)
    state = _build_state(regression, estimate, variance) | {
        "rss": np.array(regression.sum_squares(residuals)),
        "within_tss": np.array(regression.sum_squares(regression.y)),
    }
    if regression.fixed_effects:
        state |= _build_level_state(regression, estimate, problem.row_weights, is_log=False)
    warnings = _get_warnings(regression, estimate, params)
    return FittedModel(state, params, warnings, train_predictions=problem.y - residuals)


def fit_poisson(problem: TrainingData, params: Params, task: Task) -> FittedModel:
    params = {**resolve_covariance_params(problem, params), "link": "log"}
    is_zero_level = find_zero_level_rows(problem)
    if is_zero_level.all():
        raise InputError("Poisson regression needs a count above 0, and all are 0.", code="constant_column")
    problem = replace(problem, weights=problem.row_weights * ~is_zero_level)
    y, weights, offset = problem.y, problem.row_weights, 0.0 if problem.offset is None else problem.offset
    means = (y + np.average(y, weights=weights)) / 2
    eta, deviance, flat_count = np.log(means), math.inf, 0
    for iteration in range(_MAX_ITERATIONS):
        task.report_progress(1 - 0.8**iteration)
        working_residuals = y / means - 1
        regression = build_regression(
            problem, eta - offset + working_residuals, weights * means, params, task
        )
        solution = regression.solve_columns(regression.x, regression.y)
        residuals = regression.compute_residuals(regression.x, regression.y, solution)
        step, previous = np.where(weights > 0, working_residuals - residuals, 0), deviance
        for _ in range(_MAX_HALVINGS):
            task.check_cancelled()
            with np.errstate(over="ignore", invalid="ignore"):
                means = np.maximum(np.exp(eta + step), _MIN_MEAN)
                deviance = float(weights @ compute_unit_deviances(y, means))
            if deviance < previous + _DEVIANCE_TOLERANCE * (previous + weights @ y):
                break
            step /= 2
        eta += step
        # The second flat iteration has the final weights, from which the covariance is computed.
        flat_count = flat_count + 1 if previous - deviance < _DEVIANCE_TOLERANCE * (deviance + 0.1) else 0
        if flat_count == 2:
            break
    _require_identification(regression, solution)
    has_unit_scale, has_converged = params["family"] == "poisson", flat_count == 2
    estimate = regression.build_estimate(regression.x, solution, residuals, params, has_unit_scale)
    is_separated = has_converged and bool((step[y == 0] < -_SEPARATION_STEP).any())
    variance = 1.0 if has_unit_scale else regression.estimate_variance(solution, residuals)
    state = _build_state(regression, estimate, variance) | {
        **_build_level_state(regression, estimate, weights * means, is_log=True),
        "deviance": np.array(deviance),
        "pearson_chi2": np.array(regression.sum_squares(residuals)),
        "separated": np.array(is_separated),
    }
    warnings = _get_warnings(regression, estimate, params)
    warnings += get_fit_warnings(params, is_separated, has_converged)
    if row_count := int(is_zero_level.sum()):
        warnings += (
            f"Levels of {format_absorbed_names(problem)} whose counts are all 0 hold "
            f"{formatting.format_count(row_count, 'row')}. Those are predicted as 0, and do not inform the "
            "coefficients.",
        )
    return FittedModel(state, params, warnings, has_converged)


def compute_unit_deviances(y: Floats, means: Floats) -> Floats:
    from scipy import special

    deviances: Floats = 2 * np.maximum(special.kl_div(y, means), 0)
    return deviances


def find_zero_level_rows(problem: TrainingData) -> Mask:
    """Return the rows in a level whose counts are all 0."""
    effects = build_fixed_effects(problem, problem.row_weights * problem.y)
    assert effects
    mask: Mask = (effects.level_weights == 0)[effects.codes].any(axis=0)
    return mask


def _build_state(regression: Regression, estimate: Estimate, variance: float) -> dict[str, Array]:
    problem = regression.problem
    return {
        **estimate.to_state(),
        "variance": np.array(variance),
        "mean_weight": np.array(compute_mean_weight(problem.weights)),
        "absorbed_rank": np.array(regression.absorbed_rank),
    }


def _build_level_state(
    regression: Regression, estimate: Estimate, row_totals: Floats, is_log: bool
) -> dict[str, Array]:
    """Return the tables per level. An unseen level gets the average, and the variance between levels.

    `row_totals` are the row weights, which under a log link are multiplied by the fitted means.
    """
    fixed_effects = regression.fixed_effects
    assert fixed_effects
    means, (variances, root) = regression.level_means[:, 1:].copy(), regression.level_covariance
    effects = regression.level_means[:, 0] - means @ estimate.coef[1:]
    bounds, new_variances = fixed_effects.bounds, np.zeros(len(effects))
    totals = np.bincount(fixed_effects.codes.ravel(), np.tile(row_totals, len(bounds) - 1), len(effects))
    for start, stop in pairwise(bounds):
        values, weights = effects[start:stop], totals[start:stop]
        is_fitted = weights > 0
        average = np.average(values, weights=weights)
        if is_log:
            # Given to every row, this effect preserves the total count.
            ratios = np.exp(average - values[is_fitted])
            average -= math.log(np.average(ratios, weights=weights[is_fitted]))
        values[~is_fitted] = average + _ZERO_LEVEL_EFFECT * is_log
        values[0], new_variances[start] = average, np.mean((values[is_fitted] - average) ** 2)
        for table in (means, root):
            table[start] = weights @ table[start:stop] / weights.sum()
        variances[start] = weights**2 @ variances[start:stop] / weights.sum() ** 2
    return {
        "level_bounds": bounds,
        "level_effects": effects,
        "level_means": means,
        "level_variances": variances,
        "level_root": root,
        "new_level_variances": new_variances,
        "total_weight": np.array(fixed_effects.weights.sum()),
    }


def _find_absorbed_columns(regression: Regression, solution: Solution | Estimate) -> list[int]:
    """Return the columns of `x` that the fixed effects determine."""
    aliased = np.flatnonzero(~solution.factor.retained[1:]).tolist() if regression.fixed_effects else []
    return [column for column in aliased if not regression.x[:, column].any()]


def _describe_absorbed_columns(problem: TrainingData, names: list[str]) -> str:
    verb = "is" if len(names) == 1 else "are"
    combination = ", or a sum of such parts" if sum(term.is_absorbed for term in problem.terms) > 1 else ""
    return (
        f"{quote_names(names)} {verb} constant within the absorbed levels of "
        f"{format_absorbed_names(problem)}{combination}"
    )


def _require_instruments(regression: Regression) -> None:
    problem = regression.problem
    if not (columns := problem.endogenous_columns):
        return
    if absorbed := [problem.names[index] for index in columns if not regression.x[:, index].any()]:
        cause = _describe_absorbed_columns(problem, absorbed)
        if regression.fixed_effects:
            raise InputError(f"{cause}, so there is nothing to instrument.", code="constant_column")
    if (usable_count := len(regression.instrument_indices)) >= len(columns):
        return
    retained = regression.first_stages[0].factor.retained[-len(problem.instrument_names) :]
    message = (
        f"Too few instruments: {usable_count} for {formatting.format_count(len(columns), 'endogenous term')} "
        f"({quote_names([problem.names[index] for index in columns])}). Each needs at least one."
    )
    if unusable := [name for name, keep in zip(problem.instrument_names, retained, strict=True) if not keep]:
        levels = f" within the levels of {format_absorbed_names(problem)}" if regression.fixed_effects else ""
        message += (
            f" Not counted, as constant{levels} or a combination of other columns: {quote_names(unusable)}."
        )
    raise InputError(message, code="too_few_instruments")


def _require_identification(regression: Regression, solution: Solution) -> None:
    problem = regression.problem
    if regression.fixed_effects and not solution.factor.rank:
        cause = _describe_absorbed_columns(problem, list(problem.names[: regression.x.shape[1]]))
        raise InputError(
            f"{cause}, so no effect can be estimated. Absorb another column, or add a predictor that varies "
            "within levels.",
            code="constant_column",
        )
    is_deficient = problem.endogenous_columns and not solution.factor.retained[1:].all()
    if (
        is_deficient
        and solution.factor.rank < regression.solve_columns(regression.x, regression.y).factor.rank
    ):
        names = quote_names([problem.names[index] for index in problem.endogenous_columns])
        raise InputError(
            f"The instruments do not predict {names} beyond the other predictors, so the effect is not "
            "identified. Choose other instruments.",
            code="too_few_instruments",
        )


def _get_warnings(regression: Regression, estimate: Estimate, params: Params) -> tuple[str, ...]:
    problem, absorbed = regression.problem, _find_absorbed_columns(regression, estimate)
    aliased = [index for index in np.flatnonzero(~estimate.factor.retained[1:]) if index not in absorbed]
    warnings = get_aliasing_warnings([problem.names[index] for index in aliased])
    if absorbed:
        cause = _describe_absorbed_columns(problem, [problem.names[index] for index in absorbed])
        warnings += (f"{cause}, so there is no coefficient to estimate.",)
    if count_used_rows(problem.y, problem.weights) <= regression.absorbed_rank + estimate.factor.rank:
        warnings += ("There are as many coefficients and levels as rows, so there are no standard errors.",)
    return warnings + get_covariance_warnings(estimate, params, problem)
