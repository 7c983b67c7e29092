"""Forecasts one series: backtests the candidates, selects a model and derives its interval."""

import math
from dataclasses import dataclass

import numpy as np

from regstudio.core import formatting
from regstudio.core.arrays import Floats, Ints
from regstudio.core.blas import limit_blas_threads
from regstudio.core.errors import InputError
from regstudio.core.task import Task
from regstudio.data.calendar import Calendar
from regstudio.engine.forecasting.candidates import MIN_FULL_COUNT, MIN_SMOOTHING_COUNT, forecast_candidates
from regstudio.engine.forecasting.history import History
from regstudio.engine.forecasting.models import Path
from regstudio.engine.forecasting.request import BASELINE, COMBINATION, MODEL_NAMES
from regstudio.engine.forecasting.result import SeriesForecast

_MAX_ORIGIN_COUNT = 5
# Seasonal cycles that the forecast needs, and that a backtest's training window needs.
_MIN_CYCLE_COUNT, _MIN_BACKTEST_CYCLE_COUNT = 2, 1.5
# A model replaces the default only with this fraction of its error, over at least so many backtest periods.
_MAX_ERROR_RATIO, _MIN_EVIDENCE_COUNT = 0.5, 8


@dataclass(frozen=True, eq=False)
class SeriesJob:
    history: History
    calendar: Calendar
    horizon: int
    level: float = 0.95
    model: str = "auto"
    # Both have one row per period of the history and the horizon.
    predictors: Floats | None = None
    exposure: Floats | None = None
    max_origin_count: int = _MAX_ORIGIN_COUNT


def forecast_series(job: SeriesJob, task: Task) -> SeriesForecast:
    values = job.history.values
    observed_count = int(np.count_nonzero(~np.isnan(values)))
    periods = [
        period
        for period in job.calendar.seasonal_periods
        if len(values) >= _MIN_CYCLE_COUNT * int(period)
        and observed_count > _MIN_BACKTEST_CYCLE_COUNT * period
    ]
    origins, backtest_horizon = _plan_origins(job, periods)
    windows = [*((origin, backtest_horizon) for origin in origins), (len(values), job.horizon)]
    window_paths = []
    for index, (count, horizon) in enumerate(windows):
        task.report_progress(index / len(windows))
        window_paths.append(_forecast_window(job, count, horizon, periods, task))
    *backtests, paths = window_paths
    models = tuple(name for name in MODEL_NAMES if backtests and all(name in item for item in window_paths))
    predictions = np.array([[backtest[name].mean for backtest in backtests] for name in models])
    predictions = predictions.reshape(len(models), len(origins), backtest_horizon)
    errors = np.abs(predictions - values[origins[:, None] + np.arange(backtest_horizon)])
    model = _select_model(job, paths, dict(zip(models, errors, strict=True)))
    lower, upper = _compute_interval(paths[model], job.level, observed_count, _find_floor(values))
    lag = round(periods[0]) if periods else 1
    differences = np.abs(values[lag:] - values[:-lag])
    error_scale = float(np.nansum(differences) / max(np.count_nonzero(~np.isnan(differences)), 1))
    return SeriesForecast(
        job.history.label,
        job.history.start,
        values,
        model,
        paths[model].mean,
        lower,
        upper,
        origins,
        models,
        predictions,
        error_scale,
        (*job.history.notes, *_describe_limits(job, periods, backtest_horizon)),
    )


def _plan_origins(job: SeriesJob, periods: list[float]) -> tuple[Ints, int]:
    """Return the training lengths of the backtests and their horizon, which a short history reduces."""
    count = len(job.history.values)
    min_count = MIN_FULL_COUNT if count >= MIN_FULL_COUNT else MIN_SMOOTHING_COUNT
    min_count = max(min_count, math.ceil(_MIN_BACKTEST_CYCLE_COUNT * max(periods, default=0)))
    horizon = min(job.horizon, count - min_count)
    if horizon < 1 or not job.max_origin_count:
        return np.zeros(0, np.int64), 0
    spacing = max(1, min((count - horizon - min_count) // (_MAX_ORIGIN_COUNT - 1), math.ceil(horizon / 2)))
    return np.arange(count - horizon, min_count - 1, -spacing)[: job.max_origin_count][::-1].copy(), horizon


def _find_floor(values: Floats) -> float:
    """A series that was never negative is assumed to stay so."""
    return 0.0 if np.nanmin(values) >= 0 else -np.inf


def _forecast_window(
    job: SeriesJob, count: int, horizon: int, periods: list[float], task: Task
) -> dict[str, Path]:
    values = job.history.values[:count]
    predictors, exposure = (
        None if array is None else array[: count + horizon] for array in (job.predictors, job.exposure)
    )
    with limit_blas_threads():
        paths = forecast_candidates(values, horizon, periods, task, predictors, exposure)
    floor = _find_floor(values)
    return {name: Path(np.maximum(path.mean, floor), path.variance) for name, path in paths.items()}


def _select_model(job: SeriesJob, paths: dict[str, Path], errors: dict[str, Floats]) -> str:
    """Keep the default unless the backtest is clear, because its few origins make its ranking noisy."""
    if job.model != "auto":
        if job.model not in paths:
            subject = f"the history of '{job.history.label}'" if job.history.label else "this history"
            length = formatting.format_count(len(job.history.values), job.calendar.noun)
            raise InputError(
                f"{MODEL_NAMES[job.model]} cannot be fitted to {subject} ({length}). Choose another model.",
                code="incompatible_model",
            )
        return job.model
    default = next(name for name in (COMBINATION, "ets", BASELINE) if name in paths)
    if default not in errors or np.count_nonzero(~np.isnan(errors[default])) < _MIN_EVIDENCE_COUNT:
        return default
    # The baseline ignores the predictors, so it cannot answer a scenario.
    names = [name for name in errors if name != BASELINE or job.predictors is None]
    totals = {name: np.nansum(errors[name], axis=1) for name in names}
    best = min(totals, key=lambda name: totals[name].sum())
    is_clear = totals[best].sum() < _MAX_ERROR_RATIO * totals[default].sum()
    return best if is_clear and (totals[best] <= totals[default]).all() else default


def _compute_interval(path: Path, level: float, count: int, floor: float) -> tuple[Floats, Floats]:
    from scipy.special import stdtrit

    deviations = np.maximum.accumulate(np.sqrt(path.variance))
    half_widths = stdtrit(max(count - 2, 1), (1 + level) / 2) * deviations
    return np.maximum(path.mean - half_widths, floor), path.mean + half_widths


def _describe_limits(job: SeriesJob, periods: list[float], backtest_horizon: int) -> list[str]:
    def format_periods(count: int) -> str:
        return formatting.format_count(count, job.calendar.noun)

    count, notes = len(job.history.values), []
    subject = f"The history has only {format_periods(count)}"
    if count < MIN_FULL_COUNT:
        method = "repeats the last value" if count < MIN_SMOOTHING_COUNT else "has no trend and no season"
        notes.append(f"{subject}, so the forecast {method}. The other models need {MIN_FULL_COUNT}.")
    elif omitted := [period for period in job.calendar.seasonal_periods if period not in periods]:
        required = format_periods(_MIN_CYCLE_COUNT * int(omitted[0]))
        if missing_count := np.count_nonzero(np.isnan(job.history.values)):
            subject = f"The history has only {format_periods(count - int(missing_count))} with a value"
        notes.append(
            f"{subject}, so the models leave out the {job.calendar.get_cycle_name(omitted[0])} season, "
            f"which needs two cycles ({required})."
        )
    if not backtest_horizon:
        notes.append("The history is too short for a backtest.")
    elif backtest_horizon < job.horizon:
        notes.append(f"The history allows a backtest only {format_periods(backtest_horizon)} ahead.")
    if job.horizon > count >= MIN_FULL_COUNT:
        notes.append("The horizon is longer than the history, so its later periods are very uncertain.")
    return notes
