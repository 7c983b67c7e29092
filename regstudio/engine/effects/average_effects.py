"""Average marginal effects: effects on the response scale, averaged over the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regstudio.core.arrays import Floats, Ints
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.engine.effects.grid import compute_difference_bounds, resolve_level
from regstudio.engine.effects.grid_prediction import average_predictions
from regstudio.engine.effects.predictors import Predictor, PredictorSet, get_predictors
from regstudio.engine.prediction.feature_summary import estimate_row_budget
from regstudio.engine.prediction.replicates import EffectModel, get_effect_model
from regstudio.engine.prediction.uncertainty import (
    Estimates,
    Quantities,
    concatenate_quantities,
    summarize_quantities,
)
from regstudio.engine.run import Run

# In seconds for all predictors, for `estimate_row_budget`.
_TIME_BUDGET = 0.5
_MIN_ROWS, _MAX_SPREAD_ROWS = 100, 2_000
# A model with a covariance averages over every row of a table up to this size.
_MIN_COVARIANCE_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class AverageEffects:
    """One row per numeric predictor, and one per level but the first of a categorical predictor."""

    model: EffectModel
    predictors: tuple[Predictor, ...]
    # The level that is compared with the predictor's first, or NaN for a slope per unit.
    values: Floats
    estimates: Estimates
    level: float
    # Per predictor, about the standard deviation of the prediction that it causes; 0 if not estimable.
    sizes: dict[Predictor, float]
    # The number of rows averaged over. If they are a sample, standard errors include the sampling error.
    row_count: int

    @property
    def labels(self) -> list[str]:
        """Each row's contrast, as "yes - no", or "slope"."""
        operator = "/" if self.estimates.is_ratio else "-"
        return [
            "slope"
            if key.levels is None
            else f"{key.format_value(value)} {operator} {key.format_value(key.levels[0])}"
            for key, value in zip(self.predictors, self.values, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class _PredictorEffects:
    values: Floats
    quantities: Quantities
    sampling_variance: Floats
    size: float


def compute_average_effects(
    run: Run,
    task: Task,
    *,
    terms: Sequence[str] | None = None,
    level: float | None = None,
    resample: bool = True,
) -> AverageEffects:
    """Return the average marginal effects of `terms`, by default of every predictor that varies."""
    predictors, level = get_predictors(run, task), resolve_level(run, level)
    focals = predictors.main if terms is None else [predictors[name] for name in terms]
    if not (focals := [focal for focal in focals if focal.min_value < focal.max_value]):
        raise InputError("Effects need a predictor that varies in the training rows.", code="constant_column")
    model = get_effect_model(run, task.create_subtask(0, 0.6), resample)
    evaluation_count = sum(2 if key.levels is None else len(key.levels) for key in predictors.main) or 2
    row_budget = estimate_row_budget(run, _TIME_BUDGET) // (evaluation_count * len(model.fits))
    is_cheap = bool(model.covariances) and evaluation_count * len(run.pipeline.design.names) < 20_000
    row_count = min(max(row_budget, _MIN_COVARIANCE_ROWS if is_cheap else _MIN_ROWS), len(predictors.rows))
    parts = task.create_subtask(0.6, 1).map(
        lambda focal, task: _compute_average_effect(run, model, predictors, focal, row_count, task), focals
    )
    quantities = concatenate_quantities([part.quantities for part in parts])
    sampling_variance = np.concatenate([part.sampling_variance for part in parts])
    estimates = summarize_quantities(model, quantities, level, sampling_variance)
    return AverageEffects(
        model,
        tuple(focal for focal, part in zip(focals, parts, strict=True) for _ in part.values),
        np.concatenate([part.values for part in parts]),
        estimates.to_ratios() if model.predicts_hazard else estimates,
        level,
        {focal: part.size for focal, part in zip(focals, parts, strict=True)},
        row_count,
    )


def _compute_average_effect(
    run: Run, model: EffectModel, predictors: PredictorSet, focal: Predictor, row_count: int, task: Task
) -> _PredictorEffects:
    weights = run.table[run.request.weights].values[predictors.rows] if run.request.weights else None
    is_eligible = np.ones(len(focal.sample), bool) if focal.is_categorical else ~np.isnan(focal.sample)
    is_eligible &= True if weights is None else weights > 0
    population_size = len(run.rows.train) * is_eligible.mean()
    indices = np.flatnonzero(is_eligible)[
        : 1 if _has_constant_effect(model, predictors, focal) else row_count
    ]
    if not len(indices):
        raise InputError(f"'{focal.name}' has too few values to average over.", code="too_few_rows")
    weights = np.ones(len(indices)) if weights is None else weights[indices]
    weights = weights / weights.sum()
    background = {key: key.sample[indices] for key in predictors.sources}
    if (levels := focal.levels) is not None:
        means, terms = average_predictions(
            model, background, weights, {focal: levels}, model.get_change_scale("response"), task
        )
        compared = np.arange(1, len(levels))
        values, quantities = levels[1:], means.subtract_pairs(compared, np.zeros_like(compared))
        row_effects = terms[1:] - terms[0]
        counts = np.bincount(
            np.searchsorted(levels, focal.sample[~np.isnan(focal.sample)]), minlength=len(levels)
        )
        shares = counts / max(int(counts.sum()), 1)
        size = float(np.sqrt(shares @ (terms - shares @ terms) ** 2 @ weights))
    else:
        lower, upper = compute_difference_bounds(model, predictors, focal, focal.sample[indices])
        background = {key: np.tile(column, 2) for key, column in background.items()}
        background[focal] = np.concatenate([lower, upper])
        # Estimability is judged for a change of one standard deviation.
        factors = weights * focal.sd / (upper - lower)
        change, terms = average_predictions(
            model, background, np.append(-factors, factors), {}, model.get_change_scale("response"), task
        )
        values, quantities = np.array([np.nan]), change.to_slopes(focal.sd, focal.sd)
        row_effects = np.diff(terms.reshape(2, -1), axis=0) / (upper - lower)
        size = focal.sd * float(np.abs(row_effects).max())
        if len(indices) > 1:
            size = measure_spread(run, predictors, focal, indices[:_MAX_SPREAD_ROWS], task)
    deviations = row_effects - (row_effects @ weights)[:, None]
    sampling_variance = deviations**2 @ weights**2 * max(1 - len(indices) / population_size, 0)
    is_estimable = np.isfinite(size) and quantities.estimable_mask.all()
    return _PredictorEffects(values, quantities, sampling_variance, size if is_estimable else 0.0)


def measure_spread(run: Run, predictors: PredictorSet, focal: Predictor, indices: Ints, task: Task) -> float:
    """Return the standard deviation that `focal` causes, from exchanging its values between rows.

    The average slope would miss a U shape, and overstate a logarithm.
    """
    background = {key: np.tile(key.sample[indices], 2) for key in predictors.sources}
    background[focal] = np.append(focal.sample[indices], focal.sample[np.roll(indices, 1)])
    model, weights = get_effect_model(run, task, resample=False), np.zeros(2 * len(indices))
    terms = average_predictions(model, background, weights, {}, model.get_change_scale("response"), task)[1]
    changes = np.nan_to_num(np.diff(terms.reshape(2, -1), axis=0))
    return float(np.sqrt(np.mean(changes**2) / 2))


def _has_constant_effect(model: EffectModel, predictors: PredictorSet, focal: Predictor) -> bool:
    """Return whether the effect of `focal` is the same in every row, so that one row suffices."""
    run = model.run
    if not (model.is_additive and model.is_response_linear) or run.request.offset or run.request.steps:
        return False
    terms = [
        term
        for term, sources in zip(run.pipeline.terms, predictors.term_sources, strict=True)
        if focal.name in sources
    ]
    return terms == [focal.name] and (
        focal.is_categorical or not run.pipeline.design.encoders[focal.name].periods
    )
