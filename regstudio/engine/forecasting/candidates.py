"""Forecasts one training window with every candidate model."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module

import numpy as np

from regstudio.core.arrays import Floats
from regstudio.core.task import Task
from regstudio.engine.forecasting import models
from regstudio.engine.forecasting.models import Path, average_paths
from regstudio.engine.forecasting.request import BASELINE, COMBINATION
from regstudio.engine.forecasting.seasonality import (
    build_fourier_terms,
    build_trend_terms,
    estimate_seasonality,
)

# Shorter histories get only the baseline and exponential smoothing.
MIN_FULL_COUNT = 10
MIN_SMOOTHING_COUNT = 4
# The models see at most this many recent periods. The season and the predictors' effects use all.
_MAX_FITTED_COUNT = 750
# Ratios and logarithms are unstable for values below this fraction of the mean.
_MIN_POSITIVE_FRACTION = 0.02
# Chosen on M3's monthly series, without those that benchmarks/forecasting.py scores.
COMBINATION_WEIGHTS = {"arima": 4, "ets": 3, "theta": 2, "regression": 1}

type Forecaster = Callable[[Floats, int], Path]


def forecast_candidates(
    values: Floats,
    horizon: int,
    seasonal_periods: Sequence[float],
    task: Task,
    predictors: Floats | None = None,
    exposure: Floats | None = None,
) -> dict[str, Path]:
    """Return the forecast of each model that `values` suffice for. NaN marks a missing period.

    `predictors` and `exposure` cover the history and the horizon. The models fit `values / exposure`.
    """
    # Importing statsmodels enables its warnings, so it must precede the filter.
    import_module("statsmodels.tools.sm_exceptions")
    count = len(values)
    unit = np.nanmean(np.abs(values)) or 1.0
    values = values / unit
    exposure = np.ones(count + horizon) if exposure is None else exposure / exposure[:count].mean()
    naive_period = round(seasonal_periods[0]) if seasonal_periods else 1
    with warnings.catch_warnings(action="ignore"):
        rates = _fill_missing(values / exposure[:count], seasonal_periods)
        paths = {BASELINE: models.forecast_seasonal_naive(rates * exposure[:count], horizon, naive_period)}
        if count >= MIN_SMOOTHING_COUNT:
            effect = _estimate_effect(rates, predictors, seasonal_periods, horizon)
            # Interpolated periods have no noise, so they make the models underestimate it.
            inflation = count / np.count_nonzero(~np.isnan(values))
            future_exposure = exposure[count:]
            fitted = _forecast_models(rates - effect.mean[:count], horizon, seasonal_periods, task)
            for name, path in fitted.items():
                paths[name] = Path(
                    (path.mean + effect.mean[count:]) * future_exposure,
                    (inflation * path.variance + effect.variance[count:]) * future_exposure**2,
                )
    if len(paths) > 2:
        weights = {name: weight for name, weight in COMBINATION_WEIGHTS.items() if name in paths}
        paths[COMBINATION] = average_paths([paths[name] for name in weights], list(weights.values()))
    return {name: Path(path.mean * unit, path.variance * unit**2) for name, path in paths.items()}


def interpolate_missing(values: Floats) -> Floats:
    is_known = ~np.isnan(values)
    filled: Floats = np.interp(np.arange(len(values)), np.flatnonzero(is_known), values[is_known])
    return filled


def _fill_missing(values: Floats, seasonal_periods: Sequence[float]) -> Floats:
    """Interpolate the seasonally adjusted series, so that a missing December is still a December."""
    filled = interpolate_missing(values)
    for _ in range(3 if np.isnan(values).any() else 0):
        shifts = estimate_seasonality(filled, seasonal_periods, 0, False).shifts
        filled = interpolate_missing(values - shifts) + shifts
    return filled


def _forecast_models(
    values: Floats, horizon: int, seasonal_periods: Sequence[float], task: Task
) -> dict[str, Path]:
    count = len(values)
    season = estimate_seasonality(values, seasonal_periods, horizon, _is_positive(values))
    adjusted = ((values - season.shifts[:count]) / season.factors[:count])[-_MAX_FITTED_COUNT:]
    factors, shifts = season.factors[count:], season.shifts[count:]
    # Estimating the season shrinks the residuals, and adds error to the forecast.
    inflation = (count + season.parameter_count) / max(count - season.parameter_count, 1)

    def try_forecast(forecast: Forecaster, is_logged: bool = False) -> list[Path]:
        task.check_cancelled()
        with suppress(np.linalg.LinAlgError, ValueError):
            path = _forecast_standardized(forecast, adjusted, horizon, is_logged)
            if np.isfinite(path).all() and path.variance.min() >= 0:
                return [Path(path.mean * factors + shifts, path.variance * factors**2 * inflation)]
        return []

    paths = {"ets": try_forecast(models.forecast_smoothing)}
    if count >= MIN_FULL_COUNT:
        is_logged = _should_use_logarithm(adjusted)
        paths["regression"] = try_forecast(models.forecast_regression)
        paths["theta"] = try_forecast(models.forecast_theta, is_logged)
        # An average of two orders is more accurate than the better of them by AICc.
        paths["arima"] = [
            *try_forecast(partial(models.forecast_arima, order=(0, 1, 1)), is_logged),
            *try_forecast(partial(models.forecast_arima, order=(1, 1, 1))),
        ]
    return {name: average_paths(members) for name, members in paths.items() if members}


def _is_positive(values: Floats) -> bool:
    return bool(values.min() > _MIN_POSITIVE_FRACTION * values.mean() > 0)


def _should_use_logarithm(values: Floats) -> bool:
    """Over a wide range, a logarithm would extrapolate linear growth exponentially, so it needs evidence."""
    if not _is_positive(values):
        return False
    logs = np.log(values)
    return bool(np.ptp(logs) < 1 or np.diff(logs).std() * np.exp(logs.mean()) < np.diff(values).std())


def _forecast_standardized(forecast: Forecaster, values: Floats, horizon: int, is_logged: bool) -> Path:
    """The optimizers' tolerances are absolute, so a large level would hide small variations."""
    inputs = np.log(values) if is_logged else values
    center, spread = inputs.mean(), inputs.std()
    if spread < 1e-10:
        return Path(np.full(horizon, values.mean()), np.zeros(horizon))
    mean, variance = forecast((inputs - center) / spread, horizon)
    mean, variance = mean * spread + center, variance * spread**2
    return Path(np.exp(mean), variance * np.exp(2 * mean)) if is_logged else Path(mean, variance)


def _estimate_effect(
    values: Floats, predictors: Floats | None, seasonal_periods: Sequence[float], horizon: int
) -> Path:
    """Return the predictors' contribution at every period, from a regression with ARIMA errors.

    Every model forecasts the remainder, so a scenario moves them all alike.
    """
    count = len(values)
    if predictors is None or not (is_varying := np.ptp(predictors[:count], axis=0) > 0).any():
        return Path(np.zeros(count + horizon), np.zeros(count + horizon))
    predictors = predictors[:, is_varying]
    scaled = (predictors - predictors[:count].mean(axis=0)) / predictors[:count].std(axis=0)
    # Principal components remove exact collinearity.
    _, singular_values, rotation = np.linalg.svd(scaled[:count], full_matrices=False)
    scaled = scaled @ rotation[singular_values > 1e-6 * singular_values[0]].T
    width = scaled.shape[1]
    terms = [build_fourier_terms(count, period, min(6, int(period / 2))) for period in seasonal_periods]
    seasonal_terms = np.hstack([np.empty((count, 0)), *terms])
    trend = build_trend_terms(count, max(seasonal_periods, default=count))
    design = np.hstack([scaled[:count], seasonal_terms, trend])
    inverse = np.linalg.pinv(design, rcond=1e-8)
    coefficients = inverse @ values
    residuals = values - design @ coefficients
    noise_variance = residuals @ residuals / max(count - np.linalg.matrix_rank(design), 1)
    if noise_variance > 1e-16 and count >= MIN_FULL_COUNT:
        with suppress(np.linalg.LinAlgError, ValueError):
            coefficients, inverse, noise_variance = _refit_with_arima_errors(values, design, residuals)
    # The models track the recent level, so only a departure from the recent values adds error.
    departures = scaled - scaled[max(count - 6, 0) : count].mean(axis=0)
    variance = noise_variance * np.sum((departures @ (inverse[:width] @ inverse[:width].T)) * departures, 1)
    return Path(scaled @ coefficients[:width], variance)


def _refit_with_arima_errors(
    values: Floats, design: Floats, residuals: Floats
) -> tuple[Floats, Floats, float]:
    """Feasible GLS. Return the coefficients, the whitened design's pseudoinverse and the noise variance."""
    from scipy.signal import lfilter

    recent = residuals[-_MAX_FITTED_COUNT:]
    ar, ma = models.fit_arima(recent / recent.std(), (1, 0, 1)).params
    whitened = lfilter([1, -ar], [1, np.clip(ma, -0.9, 0.9)], np.column_stack([values, design]), axis=0)[1:]
    inverse = np.linalg.pinv(whitened[:, 1:], rcond=1e-8)
    coefficients = inverse @ whitened[:, 0]
    errors = whitened[:, 0] - whitened[:, 1:] @ coefficients
    return coefficients, inverse, errors @ errors / max(len(errors) - np.linalg.matrix_rank(design), 1)
